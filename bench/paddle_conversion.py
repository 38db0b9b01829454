"""The time and memory that converting Paddle's ResNet-50 takes, and how time grows with a program's size."""

import subprocess
from pathlib import Path

import models
import paddle
from paddle.base.proto import framework_pb2

FOLDER = models.FOLDER / "paddle"


def convert(source: Path) -> tuple[float, int]:
    """The least processor time of three runs, in seconds, and the peak resident memory in bytes."""
    times, memory = [], 0
    for _ in range(3):
        # A child's peak starts at its parent's size, so a small program stands in between.
        command = [
            "/usr/bin/time",
            "-f",
            "%U %S %M",
            models.BUILD / "bin/avocet",
            "convert",
            source,
            "-o",
            FOLDER / "out.avm",
        ]
        user, system, kibibytes = subprocess.run(
            [str(word) for word in command], capture_output=True, check=True
        ).stderr.split()[-3:]
        times.append(float(user) + float(system))
        memory = max(memory, int(kibibytes) * 1024)
    return min(times), memory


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
    seconds, memory = convert(resnet)
    print("| Paddle model | Processor time | Peak memory |\n|---|---|---|")
    print(f"| ResNet-50, {size / 1e6:.0f} MB | {seconds:.2f} s | {memory / 1e6:.0f} MB ({memory / size:.1f} times) |")
    for count in (10_000, 100_000):
        write_chain(FOLDER / "chain.pdmodel", count)
        seconds, memory = convert(FOLDER / "chain.pdmodel")
        print(f"| A chain of {count:,} operators | {seconds:.2f} s | {memory / 1e6:.0f} MB |")


if __name__ == "__main__":
    main()
