#!/usr/bin/env python3
"""Synthesises a profile with Yosys, and checks that it fits its chip and keeps the rules for 300 and 600 MHz.

Needs Yosys 0.69 or later, with read_slang: micromamba create -p DIR -c conda-forge yosys, then --yosys DIR/bin/yosys.
"""

import argparse
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from netlist import Netlist

ROOT = Path(__file__).resolve().parents[2]
RTL = ROOT / "fpga_kernels" / "rtl"
TOP = "avocet_kernel"

ZU3EG = {"LUT": 70_560, "flip-flop": 141_120, "BRAM36": 216, "URAM": 0, "DSP": 360}
CHIPS = {
    "tiny": ZU3EG,
    "fz3": ZU3EG,
    "fz5": {"LUT": 117_120, "flip-flop": 234_240, "BRAM36": 144, "URAM": 64, "DSP": 1_248},
    "fz9": {"LUT": 274_080, "flip-flop": 548_160, "BRAM36": 912, "URAM": 0, "DSP": 2_520},
    # What a Kria K26 has left beside AMD's camera platform. The flip-flops are an assumption.
    "kv260-video": {"LUT": 98_486, "flip-flop": 197_000, "BRAM36": 124, "URAM": 56, "DSP": 1_248},
}
SHARES = {"LUT": 0.8, "flip-flop": 0.8, "BRAM36": 0.9, "URAM": 1.0, "DSP": 0.95}
CLOCK_RULES = {
    "fabric LUT levels": 6,
    "fabric carry bits": 48,
    "fabric fan-out": 256,
    "fast LUT levels": 1,
    "fast carry bits": 0,
    "fast fan-out": 16,
}
OFFENDERS_SHOWN = 20


def synthesise(yosys: str, profile: str, folder: Path) -> Path:
    """Returns the netlist's file. It is made again only if the sources, the script or Yosys have changed."""
    # read_slang sees a primitive's parameters only if it reads the declaration itself.
    primitives = Path(yosys).parents[1] / "share" / "yosys" / "xilinx" / "cells_xtra.v"
    options = "--ignore-assertions --no-implicit-memories -Wno-unconnected-input-port -Wno-unconnected-output-port"
    options += " --blackboxed-module DSP48E2 --blackboxed-module RAMB36E2 --blackboxed-module URAM288"
    macro = "AVOCET_PROFILE_" + profile.upper().replace("-", "_")
    script = [
        "read_verilog -lib +/xilinx/cells_sim.v",
        f"read_slang {options} -v {primitives} -D {macro} --top {TOP} -F files.f",
        f"synth_xilinx -family xcup -top {TOP} -flatten -noiopad -noclkbuf",
    ]
    digest = hashlib.sha256(subprocess.run([yosys, "-V"], capture_output=True, check=True).stdout)
    digest.update(" ".join(script).encode())
    for source in (RTL / "files.f").read_text().split():
        digest.update((RTL / source).read_bytes())
    netlist = folder / f"{profile}-{digest.hexdigest()[:16]}.json"
    if not netlist.exists():
        folder.mkdir(parents=True, exist_ok=True)
        log, partial = folder / f"{profile}.log", folder / f"{profile}.partial"
        print(f"Synthesising {profile}, which takes minutes. The log is {log}", file=sys.stderr)
        command = [
            yosys,
            "-qq",
            "-e",
            "no driver",
            "-l",
            str(log),
            "-p",
            "; ".join(script),
            "-b",
            "json",
            "-o",
            str(partial),
        ]
        if subprocess.run(command, cwd=RTL, check=False).returncode != 0:
            sys.exit(f"error: Yosys failed; see {log}")
        for stale in folder.glob(f"{profile}-*.json"):
            stale.unlink()
        partial.rename(netlist)
    return netlist


def report(name: str, value: float, limit: float) -> bool:
    """Prints one rule's row, and returns whether it holds."""
    print(f"{name:22}{value:10,g}{limit:10,g}  {'ok' if value <= limit else 'FAILED'}")
    return value <= limit


def check(netlist: Netlist, chip: dict[str, int]) -> bool:
    """Prints every rule, with the signals that break it."""
    print(f"{'':22}{'netlist':>10}{'limit':>10}")
    used = netlist.usage()
    results = [report(name, used[name], int(chip[name] * share)) for name, share in SHARES.items()]
    results.append(report("unregistered blocks", len(netlist.unregistered_blocks()), 0))
    measures = netlist.measures()
    for name, limit in CLOCK_RULES.items():
        results.append(report(name, measures[name].maximum, limit))
        for signal, value in sorted(measures[name].values.items(), key=lambda item: -item[1])[:OFFENDERS_SHOWN]:
            if value > limit:
                print(f"  {value:5} {signal}")
    return all(results)


def main() -> None:
    """Exits with status 1 if a rule is broken."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("profile", choices=CHIPS)
    parser.add_argument("--yosys", default="yosys", help="the program to run")
    parser.add_argument("--cache", type=Path, default=ROOT / "build" / "synth", help="where netlists are kept")
    arguments = parser.parse_args()
    yosys = shutil.which(arguments.yosys)
    if yosys is None:
        sys.exit(f"error: there is no program `{arguments.yosys}`; --help says how to get Yosys")
    netlist = synthesise(str(Path(yosys).resolve()), arguments.profile, arguments.cache.resolve())
    sys.exit(0 if check(Netlist(netlist, TOP), CHIPS[arguments.profile]) else 1)


if __name__ == "__main__":
    main()
