"""The time and memory that converting Paddle's ResNet-50 takes, and how time grows with a program's size."""

from pathlib import Path

import models
import paddle
from convert import convert
from paddle.base.proto import framework_pb2

FOLDER = models.FOLDER / "paddle"


def write_chain(path: Path, count: int) -> None:
    """A program of `count` operators, each of which reads the one before."""
    program = framework_pb2.ProgramDesc()
    block = program.blocks.add(idx=0, parent_idx=-1)
    kinds = ["feed", *(("tanh", "sigmoid")[i % 2] for i in range(count)), "fetch"]
    for i, kind in enumerate(kinds):
        variable = block.vars.add(name=f"x{i}", type={"type": framework_pb2.VarType.LOD_TENSOR})
        variable.type.lod_tensor.tensor.MergeFrom(framework_pb2.VarType.TensorDesc(data_type=5, dims=[-1, 8]))
        slots = {
            "inputs": [{"parameter": "X", "arguments": [f"x{i - 1}"]}],
            "outputs": [{"parameter": "Out", "arguments": [f"x{i}"]}],
        }
        block.ops.add(
            type=kind, attrs=[{"name": "col", "type": 0, "i": 0}] if kind in ("feed", "fetch") else [], **slots
        )
    path.write_bytes(program.SerializeToString())


def main() -> None:
    resnet = FOLDER / "resnet50.pdmodel"
    if not resnet.exists():
        paddle.jit.save(
            paddle.vision.models.resnet50(), str(FOLDER / "resnet50"), [paddle.static.InputSpec([None, 3, 224, 224])]
        )
    size = resnet.stat().st_size + resnet.with_suffix(".pdiparams").stat().st_size
    seconds, memory = convert(resnet, FOLDER)
    print("| Paddle model | Processor time | Peak memory |\n|---|---|---|")
    print(f"| ResNet-50, {size / 1e6:.0f} MB | {seconds:.2f} s | {memory / 1e6:.0f} MB ({memory / size:.1f} times) |")
    for count in (10_000, 100_000):
        write_chain(FOLDER / "chain.pdmodel", count)
        seconds, memory = convert(FOLDER / "chain.pdmodel", FOLDER)
        print(f"| A chain of {count:,} operators | {seconds:.2f} s | {memory / 1e6:.0f} MB |")


if __name__ == "__main__":
    main()
