"""Cycles for each multiply-add in the matrix kernels' inner loops on a Cortex-A53, beside XNNPACK's, by llvm-mca.

Both sides are disassembled from object files: ours from the arm64 build, and XNNPACK's from Debian's source package.
Everything is taken to be in the first-level cache."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
XNNPACK = Path(os.environ.get("AVOCET_BUILD", ROOT / "build")) / "bench" / "xnnpack"
OURS = "drivers/cpu/CMakeFiles/avocet_cpu_neon.dir/kernels/matrix.cc.o"
ITERATIONS = 200
PRODUCTS = {"4s": 4, "2s": 2, "8h": 8}  # by the lanes of the result


class Loop(NamedTuple):
    name: str
    lines: list[str]

    def multiply_adds(self) -> int:
        found = (re.match(r"(?:fmla|smull2?|smlal2?)\s+v\d+\.(\w+)", line) for line in self.lines)
        return sum(PRODUCTS[match[1]] for match in found if match)

    def by_mca(self) -> float:
        flags = ["-mtriple=aarch64", "-mcpu=cortex-a53", f"-iterations={ITERATIONS}", "-all-views=0", "-summary-view"]
        report = run("llvm-mca", *flags, given="\n".join(["again:", *self.lines]))
        return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / ITERATIONS / self.multiply_adds()

    def by_slots(self) -> float:
        """A second opinion, since LLVM's model has both sides stall far more than their schedules intend.
        Two instructions issue in a cycle, in order, unless they need the same unit; latencies are ignored."""
        cycles, free = 0, set[str]()
        for line in self.lines:
            units, length = needs(line)
            if not free or not units <= free:
                cycles, free = cycles + length, {"memory", "half", "other half", "branch"} - units | {"second"}
            else:
                cycles, free = cycles + length - 1, set()
        return cycles / self.multiply_adds()


def needs(line: str) -> tuple[set[str], int]:
    """The units that an instruction takes, and for how many cycles. The vector unit and the loads are 64 bits wide."""
    name, _, operands = line.replace("\t", " ").partition(" ")
    if name.startswith(("ld", "prfm")):
        words = 2 * len(re.findall(r"\bq\d|\.(?:16b|8h|4s|2d)", operands)) + len(re.findall(r"\bd\d|\.8b", operands))
        return ({"memory", "half"}, words) if words else ({"memory"}, 2 if name == "ldp" else 1)
    if re.match(r"v\d+\.\w\[", operands):
        return {"other half"}, 1
    if operands.startswith("v"):
        return {"half", "other half"}, 1
    return {"branch"} if name.startswith(("b", "cb", "tb")) else set(), 1


def run(*command: str | Path, given: str = "") -> str:
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, text=True, check=True, cwd=ROOT).stdout


def main_loop(name: str, file: Path, function: str = "") -> Loop:
    """Of the function's loops that hold no other, the one that multiplies most."""
    listing = run("aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", file)
    body = next(part for part in listing.split("\n\n") if re.match(rf"[0-9a-f]+ <.*{function}", part))
    code = {int(at, 16): text.split("//")[0].strip() for at, text in re.findall(r"^ *([0-9a-f]+):\t(.*)", body, re.M)}
    jumps = {at: int(target[1], 16) for at, text in code.items() if (target := re.search(r"([0-9a-f]+) <", text))}
    spans = [(first, last) for last, first in jumps.items() if first <= last]
    inner = [span for span in spans if not any(span[0] <= last < span[1] for _, last in spans)]
    loops = (
        Loop(name, [re.sub(r"[0-9a-f]+ <.*", "again", text) for at, text in code.items() if first <= at <= last])
        for first, last in inner
    )
    return max(loops, key=Loop.multiply_adds)


def xnnpack_loops(family: str) -> list[Loop]:
    loops = []
    for source in sorted(XNNPACK.rglob(f"src/{family}/gen/*.S")):
        run("aarch64-linux-gnu-gcc", "-c", f"-I{source.parents[2]}", source, "-o", source.with_suffix(".o"))
        loops.append(main_loop(source.stem, source.with_suffix(".o")))
    return loops


def main() -> None:
    if not any(XNNPACK.rglob("*.S")):
        run("deploy/debian-tarball.sh", "xnnpack", XNNPACK, "*src/xnnpack/assembly.h", "*-gemm/*aarch64*cortex-a53.S")
    run("cmake", "--preset", "arm64")
    run("cmake", "--build", "--preset", "arm64", "--target", OURS)
    print("| Type | Method | Avocet | XNNPACK's best | Its kernel | Our speed over its |\n|---|---|---|---|---|---|")
    for kind, function, family in (
        ("float", "multiply_whole_tiles", "f32-gemm"),
        ("INT8", "multiply_integers", "qc8-gemm"),
    ):
        ours, theirs = main_loop("", ROOT / "build-arm64" / OURS, function), xnnpack_loops(family)
        for method, cycles in (("llvm-mca", Loop.by_mca), ("issue slots", Loop.by_slots)):
            best = min(theirs, key=cycles)
            us, them = cycles(ours), cycles(best)
            print(f"| {kind} | {method} | {us:.3f} | {them:.3f} | `{best.name}` | {them / us:.2f} |")


if __name__ == "__main__":
    main()
