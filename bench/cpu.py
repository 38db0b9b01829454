"""The CPU driver beside ONNX Runtime, float and INT8, on one thread and on two. Prints the worst ratio first."""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any, NamedTuple

import models
import numpy as np
import onnxruntime
from onnxruntime import quantization

ROUNDS = 4
RUNS = 10  # in each round


class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        self.paths = iter(models.samples())

    def get_next(self) -> dict[str, Any] | None:
        path = next(self.paths, None)
        return dict(np.load(path)) if path else None


def peer_file(name: str, int8: bool) -> Path:
    """For INT8, uint8 activations and per-channel int8 weights, which is ONNX Runtime's fast form on x86."""
    source = models.onnx_file(name)
    quantised = source.with_name(f"{name}_int8.onnx")
    if int8 and not quantised.exists():
        types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QInt8}
        quantization.quantize_static(
            source, quantised, Samples(), quantization.QuantFormat.QOperator, per_channel=True, **types
        )
    return quantised if int8 else source


def open_peer(path: Path, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def time_peer(path: Path, threads: int, inputs: dict[str, Any]) -> float:
    """The median in milliseconds. The session ends here, so its spinning threads do not slow our turn."""
    session = open_peer(path, threads)
    times = []
    for _ in range(RUNS + 2):
        start = time.perf_counter()
        session.run(None, inputs)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[2:])


class Case(NamedTuple):
    name: str
    int8: bool
    source: Path  # the float model, whose outputs ours must match
    ours: Path
    theirs: Path
    sample: Path


def network_cases(name: str) -> list[Case]:
    source, sample = models.onnx_file(name), models.samples()[0]
    return [
        Case(name, int8, source, models.avm_file(name, int8), peer_file(name, int8), sample) for int8 in (False, True)
    ]


def file_cases(argument: str) -> list[Case]:
    """Float only: without real samples, a trained model's INT8 form would be checked against nothing."""
    name, _, sizes = argument.partition("=")
    source = Path(name)
    port = open_peer(source, 1).get_inputs()[0]
    shape = [int(size) for size in sizes.split("x")] if sizes else port.shape
    if not all(isinstance(size, int) for size in shape):
        raise SystemExit(f"{source} has an input of open size; give one, as in {source}=1x3x224x224")
    stem = f"{source.parent.name}_{source.stem}"
    ours, sample = models.FOLDER / f"{stem}.avm", models.FOLDER / f"{stem}.npz"
    models.FOLDER.mkdir(parents=True, exist_ok=True)
    inputs: dict[str, Any] = {port.name: np.random.default_rng(1).random(shape, np.float32)}
    np.savez(sample, **inputs)
    models.avocet("convert", source, "-o", ours, "--shape", f"{port.name}={'x'.join(map(str, shape))}")
    return [Case(stem, False, source, ours, source, sample)]


def check_outputs(case: Case) -> None:
    peer = open_peer(case.source, 1)
    saved = models.FOLDER / "out.npz"
    models.avocet("run", case.ours, "--tensors", case.sample, "--save", saved, "--device", "cpu")
    for port, expected in zip(peer.get_outputs(), peer.run(None, dict(np.load(case.sample))), strict=True):
        # Noise shows a detector nothing, so its scores may span almost no range.
        error = np.abs(np.load(saved)[port.name] - expected).max() / max(np.ptp(expected), 0.01)
        if not error <= (0.15 if case.int8 else 1e-4):
            raise SystemExit(f"{case.ours.name} differs from ONNX Runtime's float result by {error:.2g} of its range")


def time_both(case: Case, threads: int) -> tuple[float, float]:
    """Our median and theirs, in milliseconds, taking turns."""
    ours, theirs = [], []
    for _ in range(ROUNDS):
        report = models.avocet(
            "bench", case.ours, "--tensors", case.sample, "--device", "cpu", "--threads", threads, "--runs", RUNS
        )
        ours.append(report["latency_ms"]["median"])
        theirs.append(time_peer(case.theirs, threads, dict(np.load(case.sample))))
    return statistics.median(ours), statistics.median(theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = f"{', '.join(models.NETWORKS)}; or FILE.onnx[=1x3x224x224] with one input, in float only"
    parser.add_argument("networks", nargs="*", default=["mobilenet_v2", "resnet50"], help=choices)
    rows = []
    for name in parser.parse_args().networks:
        for case in network_cases(name) if name in models.NETWORKS else file_cases(name):
            check_outputs(case)
            for threads in (1, 2):
                us, them = time_both(case, threads)
                rows.append((them / us, case.name, "INT8" if case.int8 else "float", threads, us, them))

    lines = Path("/proc/cpuinfo").read_text().splitlines()
    processor = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), "this processor")
    print(
        f"Measured on {processor}, beside ONNX Runtime {onnxruntime.__version__}; medians of {ROUNDS} x {RUNS} runs.\n"
    )
    print(
        "| Model | Type | Threads | Avocet, ms | ONNX Runtime, ms | Our speed over theirs |\n|---|---|---|---|---|---|"
    )
    for ratio, name, kind, threads, us, them in sorted(rows):
        print(f"| {name} | {kind} | {threads} | {us:.2f} | {them:.2f} | {ratio:.2f} |")
    print(f"\nGeometric mean: {statistics.geometric_mean(row[0] for row in rows):.2f}")


if __name__ == "__main__":
    main()
