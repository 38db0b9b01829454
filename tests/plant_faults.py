#!/usr/bin/env python3
"""Shows that the accelerator's tests can fail: plants one fault at a time in a copy of the tree, and runs them.

It rebuilds after every fault, so it takes minutes and is no part of CI.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
RTL = "fpga_kernels/rtl"

# A test program and its filter.
RANDOM_PROGRAMS = ("rtl_test", "Rtl.*Tiny")
CONTAINMENT = ("containment_test", "*")
LAYERS = ("fpga_test", "Layers.*/emulated_tiny")
LAYERS_ON_RTL = ("fpga_test", "Layers.*/rtl_tiny")
FAULTS_AND_RESETS = ("rtl_test", "RtlFaults.*:ShortRun.*")
QUEUE = ("accelerator_test", "*")


class Fault(NamedTuple):
    name: str
    file: str
    sound: str
    faulty: str
    test: tuple[str, str]


FAULTS = [
    Fault("truncation", f"{RTL}/compute/avocet_rescale_lane.sv", " + 10'(halves_6[0])", "", LAYERS_ON_RTL),
    Fault("bottom-padding", f"{RTL}/compute/avocet_window.sv", "row_1 < addr", "row_1 <= addr", RANDOM_PROGRAMS),
    Fault("packed-borrow", f"{RTL}/compute/avocet_array.sv", "high - 8'(low[7])", "high", RANDOM_PROGRAMS),
    Fault("ignored-wready", f"{RTL}/transfer/avocet_write_port.sv", "if (axi_i.w_ready) beat", "beat", CONTAINMENT),
    Fault("one-byte-over", f"{RTL}/transfer/avocet_burst_checker.sv", ".size)", ".size) + 1", CONTAINMENT),
    Fault("undrained-reset", f"{RTL}/control/avocet_control.sv", " && bus_idle_i;", ";", FAULTS_AND_RESETS),
    Fault("overwrite-hazard", "drivers/fpga/assembler.cc", "first.writes || second.writes", "first.writes", LAYERS),
    Fault("stale-weights", "drivers/fpga/assembler.cc", "ring_head_ - profile_.weight_bytes", "0", LAYERS),
    Fault("max-pads-zero", "drivers/fpga/lowering.cc", ".padding = INT8_MIN", ".padding = 0", LAYERS),
    Fault("unannounced-store", "drivers/fpga/streamer.cc", " || is_last", " || (is_last && false)", LAYERS),
    Fault("clipped-term", "drivers/fpga/product.cc", "zero_point - INT8_MIN)", "zero_point + INT8_MAX)", LAYERS),
    Fault("truncated-peak", "drivers/fpga/comparisons.cc", "(2 * peak - 1)", "(2 * peak)", LAYERS),
    Fault("wrong-tie", "drivers/fpga/comparisons.cc", "groups), last);", "groups), false);", LAYERS),
    Fault("unsynced-inputs", "drivers/fpga/xrt/accelerator.cc", "if (run.inputs) on", "if (false) on", QUEUE),
]


def first_failure(tree: Path, test: tuple[str, str]) -> str | None:
    """Builds and runs a test program. Returns how it failed, if it did."""
    program, pattern = test
    subprocess.run(["ninja", "--quiet", "-j2", program], cwd=tree / "build", check=True)
    command = [f"{tree}/build/bin/{program}", f"--gtest_filter={pattern}", "--gtest_fail_fast"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode == 0:
        return None
    failed = re.search(r"^\[  FAILED  \] ([\w./]+)", done.stdout, re.MULTILINE)
    return failed[1] if failed else f"the exit status {done.returncode} of {program}"


def is_caught(tree: Path, fault: Fault) -> bool:
    file = tree / fault.file
    source = file.read_text()
    file.write_text(source.replace(fault.sound, fault.faulty))
    failure = first_failure(tree, fault.test)
    file.write_text(source)
    print(f"{fault.name:18}", f"caught by {failure}" if failure else "NOT CAUGHT", flush=True)
    return failure is not None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=[fault.name for fault in FAULTS])
    parser.add_argument("--dry-run", action="store_true", help="only check that every fault can still be planted")
    arguments = parser.parse_args()
    chosen = arguments.only
    faults = [fault for fault in FAULTS if not chosen or fault.name in chosen]
    for fault in faults:
        if (ROOT / fault.file).read_text().count(fault.sound) != 1:
            sys.exit(f"error: {fault.file} no longer has `{fault.sound}` exactly once; update the fault {fault.name}")
    if arguments.dry_run:
        return

    with tempfile.TemporaryDirectory() as folder:
        tree = Path(folder) / "avocet"
        shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns(".git", "build", "build-*"))
        configure = ["cmake", "--preset", "release", "-DAVOCET_INFERENCE_ONLY=ON", "-DAVOCET_SIMULATED_PROFILES=tiny"]
        subprocess.run(configure, cwd=tree, check=True, stdout=subprocess.DEVNULL)
        for test in sorted({fault.test for fault in faults}):
            if failure := first_failure(tree, test):
                sys.exit(f"error: {failure} fails with no fault planted")
        caught = [is_caught(tree, fault) for fault in faults]
    sys.exit(0 if all(caught) else 1)


if __name__ == "__main__":
    main()
