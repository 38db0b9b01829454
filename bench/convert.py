"""Times `avocet convert`: ResNet-50 with its peak memory, and ONNX graphs of several forms as they grow tenfold."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

AVOCET = Path(__file__).resolve().parents[1] / "build/bin/avocet"
Nodes = list[onnx.NodeProto]

# A child starts with its parent's peak memory, so a small process stands between this one and the converter.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)"""


def convert(source: Path, folder: Path) -> tuple[float, float]:
    """Seconds of processor time, and peak bytes."""
    command = [sys.executable, "-c", MEASURE, str(AVOCET), "convert", str(source), "-o", str(folder / "model.avm")]
    seconds, peak = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    return float(seconds), float(peak)


def layers(count: int) -> Nodes:
    """Residual blocks, in which every pass finds work."""
    nodes = []
    for i in range(count // 5):
        nodes += [
            helper.make_node("Conv", [f"t{i}", "w"], [f"a{i}"]),
            helper.make_node("Mul", [f"a{i}", "k"], [f"b{i}"]),
            helper.make_node("Sigmoid", [f"b{i}"], [f"c{i}"]),
            helper.make_node("Mul", [f"b{i}", f"c{i}"], [f"d{i}"]),
            helper.make_node("Add", [f"t{i}", f"d{i}"], [f"t{i + 1}"]),
        ]
    return nodes


def moves(count: int) -> Nodes:
    """One run of transposes and reshapes, with sizes that are computed."""
    nodes = []
    for i in range(count // 4):
        nodes += [
            helper.make_node("Shape", [f"t{i}"], [f"a{i}"]),
            helper.make_node("Transpose", [f"t{i}"], [f"b{i}"], perm=[0, 2, 3, 1]),
            helper.make_node("Flatten", [f"b{i}"], [f"c{i}"]),
            helper.make_node("Reshape", [f"c{i}", f"a{i}"], [f"t{i + 1}"]),
        ]
    return nodes


def fan(count: int) -> Nodes:
    """One value with many readers, and one node with many operands."""
    nodes = [helper.make_node("LeakyRelu", ["t0"], [f"a{i}"], alpha=i / count) for i in range(count)]
    return [*nodes, helper.make_node("Concat", [node.output[0] for node in nodes], ["y"], axis=1)]


def save(form: Callable[[int], Nodes], count: int, path: Path) -> Path:
    nodes = form(count)
    shapes = {"w": (4, 4, 1, 1), "k": (4, 1, 1)}
    weights = [numpy_helper.from_array(np.full(shape, 0.1, np.float32), name) for name, shape in shapes.items()]
    first = helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, [None, 4, 3, 5])
    graph = helper.make_graph(nodes, "g", [first], [onnx.ValueInfoProto(name=nodes[-1].output[0])], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def main() -> None:
    """The argument is ResNet-50's ONNX file."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for source in map(Path, sys.argv[1:]):
            seconds, peak = convert(source, folder)
            print(f"{source}: {seconds:.2f} s, peak memory {peak / source.stat().st_size:.2f} times its size\n")
        print("| Graph | 10,000 nodes | 100,000 nodes | Ratio |\n|---|---|---|---|")
        for form in (layers, moves, fan):
            small, large = (convert(save(form, n, folder / "model.onnx"), folder)[0] for n in (10_000, 100_000))
            print(f"| {form.__name__} | {small:.2f} s | {large:.2f} s | {large / small:.1f} |", flush=True)


if __name__ == "__main__":
    main()
