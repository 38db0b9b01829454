"""INT8 models for the accelerator's benchmarks: converting them, planning them and running them on the RTL."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import models
import numpy as np

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("AVOCET_CACHE", Path.home() / ".cache" / "avocet"))
FOLDER = models.FOLDER / "fpga"
PROFILES = ["fz3", "fz5", "fz9", "kv260-video"]
Size = tuple[int, int]  # height and width


class Source(NamedTuple):
    make: Callable[[], Path]
    input: str = "image"
    flags: tuple[str, ...] = ()
    calibration: Size | None = None  # if set, one conversion with open sides serves every size
    photos: bool = False  # it is trained, and collapses in INT8 without a photo and the quantiser's repairs


class Case(NamedTuple):
    name: str
    source: Source
    size: Size

    def shape(self, size: tuple[object, object] | None = None) -> list[str]:
        return ["--shape", "{}=1x3x{}x{}".format(self.source.input, *(size or self.size))]


def exported(name: str, suffix: str = ".onnx") -> Path:
    """What bench/exports.py writes. Its libraries go into a folder of the cache."""
    path = FOLDER / f"{name}{suffix}"
    if path.exists():
        return path
    libraries = CACHE / "exporters"
    if not libraries.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(libraries)]
        subprocess.run([*pip, "--requirement", ROOT / "bench" / "exporters.txt"], check=True)
    FOLDER.mkdir(parents=True, exist_ok=True)
    settings = {"PYTHONPATH": str(libraries), "YOLO_CONFIG_DIR": str(libraries), "YOLO_OFFLINE": "1"}
    python = Path("/usr/bin/python3") if suffix == ".onnx" else CACHE / "venv" / "bin" / "python"
    command: list[str | Path] = [python, ROOT / "bench" / "exports.py", name, path]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{done.stderr}error: cannot export {name}\nhint: deploy/install-deps.sh test bench")
    return path


def shared(name: str) -> Path:
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        sys.exit(f"error: {path} is missing")
    return path


def sample(name: str, size: Size) -> Path:
    """A seeded input, alone in its folder. One is enough to set INT8 scales, on which speed does not depend."""
    path = FOLDER / f"{name}_{size[0]}x{size[1]}" / "sample.npz"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(2)
        patches = np.kron(random.normal(0, 1, (1, 3, size[0] // 16 + 1, size[1] // 16 + 1)), np.ones((16, 16)))
        image = patches[..., : size[0], : size[1]] + random.normal(0, 0.2, (1, 3, *size))
        arrays: dict[str, Any] = {name: image.astype(np.float32)}
        np.savez(path, **arrays)
    return path


def add_options(parser: argparse.ArgumentParser, simulate_up_to: int) -> None:
    parser.add_argument("--profile", action="append", choices=PROFILES, help="may be repeated; by default all")
    parser.add_argument(
        "--simulate-up-to",
        type=int,
        default=simulate_up_to,
        metavar="CYCLES",
        help="leave longer runs to the cycle model; a million cycles take 5 to 20 seconds to simulate",
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="simulations at once")
    parser.add_argument("--keep", action="store_true", help="use converted models even if the converter has changed")


class Runner:
    """Keeps converted models, and the reference driver's outputs, until a source of the converter changes."""

    def __init__(self, keep: bool) -> None:
        sources = [path for folder in ("converter", "graph") for path in (ROOT / folder).rglob("*")]
        self.changed = 0 if keep else max(path.stat().st_mtime for path in sources)

    def model(self, case: Case) -> Path:
        source = case.source
        path = FOLDER / (f"{case.name}.avm" if source.calibration else "{}_{}x{}.avm".format(case.name, *case.size))
        if not path.exists() or path.stat().st_mtime < self.changed:
            samples = sample(source.input, source.calibration or case.size).parent
            samples = shared("images/demo/darknet") if source.photos else samples
            shape = case.shape(("?", "?") if source.calibration else None)
            # Repairs would add layers to the architecture, to no purpose where the weights or the sample are made up.
            flags = [*shape, *source.flags, "--max-samples", "1", *([] if source.photos else ["--no-repairs"])]
            models.avocet("convert", source.make(), "-o", path, "--calibrate", samples, *flags)
        return path

    def run(self, case: Case, device: str) -> tuple[Any, Path]:
        """What the command prints, and the file of outputs."""
        saved = FOLDER / "{}_{}x{}.{}.npz".format(case.name, *case.size, device.removeprefix("sim:"))
        model = self.model(case)
        if device == "reference" and saved.exists() and saved.stat().st_mtime > model.stat().st_mtime:
            return None, saved
        inputs = sample(case.source.input, case.size)
        return models.avocet("run", model, "--tensors", inputs, "--save", saved, "--device", device), saved

    def simulate(self, case: Case, profile: str) -> int:
        """The counted cycles of a run whose outputs equal the reference driver's."""
        expected = np.load(self.run(case, "reference")[1])
        report, saved = self.run(case, f"sim:{profile}")
        for output, values in np.load(saved).items():
            # Float layers behind the accelerator may round differently, but by far less than one INT8 step.
            if np.abs(expected[output] - values).max() > 1e-5 * np.abs(values).max():
                sys.exit(f"{case.name}: on {profile}, {output} differs from the reference's")
        if all(np.ptp(values) == 0 for values in expected.values()):
            sys.exit(f"{case.name}: its outputs are constant, so they prove nothing")
        print(f"{case.name} on {profile}: {report['fpga_cycles']} cycles", file=sys.stderr, flush=True)
        return int(report["fpga_cycles"])


class Result(NamedTuple):
    case: Case
    profile: str
    plan: Any  # what inspect prints
    seconds: float  # of processor time that it took
    counted: int = 0  # in the RTL, unless it was not simulated


def measure(work: list[tuple[Case, str]], arguments: argparse.Namespace) -> list[Result]:
    """Plans each case for its profile, and simulates those that are short enough, the longest first."""
    runner = Runner(arguments.keep)
    results = []
    for case, profile in work:
        model, before = runner.model(case), sum(os.times()[2:4])
        plan = models.avocet("inspect", model, "--board", profile, *case.shape())
        results.append(Result(case, profile, plan, sum(os.times()[2:4]) - before))
    longest_first = sorted(range(len(results)), key=lambda i: -results[i].plan["fpga_cycles"])
    chosen = [i for i in longest_first if results[i].plan["fpga_cycles"] <= arguments.simulate_up_to]
    for i in chosen:
        runner.run(results[i].case, "reference")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for i, counted in zip(chosen, pool.map(lambda i: runner.simulate(*work[i]), chosen), strict=True):
            results[i] = results[i]._replace(counted=counted)
    return results


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heads(*heads: str) -> None:
    print_row(*heads)
    print_row(*["---"] * len(heads))
