"""The CPU driver beside ONNX Runtime, float and INT8, on one thread and on two. Prints the worst ratio first."""

import argparse
import statistics
import time
from pathlib import Path
from typing import Any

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


def check_outputs(name: str, ours: Path, int8: bool, sample: Path) -> None:
    expected = open_peer(models.onnx_file(name), 1).run(None, dict(np.load(sample)))[0]
    saved = models.FOLDER / "out.npz"
    models.avocet("run", ours, "--tensors", sample, "--save", saved, "--device", "cpu")
    error = np.abs(np.load(saved)["logits"] - expected).max() / np.ptp(expected)
    if not error <= (0.15 if int8 else 1e-4):
        raise SystemExit(f"{ours.name} differs from ONNX Runtime's float result by {error:.2g} of its range")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=["mobilenet_v2", "resnet50"], help=", ".join(models.NETWORKS))
    sample = models.samples()[0]
    rows = []
    for name in parser.parse_args().networks:
        for int8 in (False, True):
            ours, theirs = models.avm_file(name, int8), peer_file(name, int8)
            check_outputs(name, ours, int8, sample)
            for threads in (1, 2):
                our_times, their_times = [], []
                for _ in range(ROUNDS):
                    report = models.avocet("bench", ours, "--device", "cpu", "--threads", threads, "--runs", RUNS)
                    our_times.append(report["latency_ms"]["median"])
                    their_times.append(time_peer(theirs, threads, dict(np.load(sample))))
                us, them = statistics.median(our_times), statistics.median(their_times)
                rows.append((them / us, name, "INT8" if int8 else "float", threads, us, them))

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
