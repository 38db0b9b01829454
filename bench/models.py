"""The benchmark networks as files, converted by the avocet command."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import networks
import numpy as np

NETWORKS = networks.NETWORKS
BUILD = Path(os.environ.get("AVOCET_BUILD", Path(__file__).resolve().parents[1] / "build"))
FOLDER = BUILD / "bench"
COMMAND = BUILD / "bin" / "avocet"


def avocet(*arguments: str | int | Path) -> Any:
    """What the command prints with --json."""
    done = subprocess.run([COMMAND, *map(str, arguments), "--json"], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"avocet {' '.join(map(str, arguments))} failed:\n{done.stdout}{done.stderr}")
    return json.loads(done.stdout)


def onnx_file(name: str) -> Path:
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        networks.write_whole(path, NETWORKS[name].build(NETWORKS[name].side))
    return path


def samples(side: int = 224) -> list[Path]:
    """Seeded inputs as .npz files, all in one folder. They set the INT8 scales, on which speed does not depend."""
    folder = FOLDER / f"samples_{side}"
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(2)
    paths = [folder / f"{i}.npz" for i in range(8 if side <= 224 else 2)]
    for path in paths:
        patches = np.kron(random.normal(0, 1, (1, 3, side // 16 + 1, side // 16 + 1)), np.ones((16, 16)))
        patches = patches[..., :side, :side]
        np.savez(path, image=(patches + random.normal(0, 0.2, patches.shape)).astype(np.float32))
    return paths


def is_stale(path: Path) -> bool:
    """A model is converted again whenever the command is newer than its file."""
    return not path.exists() or path.stat().st_mtime < COMMAND.stat().st_mtime


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), "this processor")


def avm_file(name: str, int8: bool) -> Path:
    path = FOLDER / f"{name}{'_int8' if int8 else ''}.avm"
    if is_stale(path):
        calibration: list[str | Path] = ["--calibrate", samples(NETWORKS[name].side)[0].parent] if int8 else []
        avocet("convert", onnx_file(name), "-o", path, *calibration)
    return path
