#!/usr/bin/env python3
"""Synthesises profiles with Yosys, and checks that each fits its chip and keeps the rules for 300 and 600 MHz.

Needs Yosys 0.69 or later, with read_slang. run.sh installs it, and then runs this.
"""

import argparse
import shutil
import sys
from pathlib import Path

from netlist import Netlist
from synthesis import Synthesiser

ROOT = Path(__file__).resolve().parents[2]
BOARDS = ["fz3", "fz5", "fz9", "kv260-video"]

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


def report(name: str, value: float, limit: float) -> bool:
    """Prints one rule's row, and returns whether it holds."""
    print(f"{name:22}{value:10,g}{limit:10,g}  {'ok' if value <= limit else 'FAILED'}")
    return value <= limit


def check(profile: str, netlist: Netlist) -> bool:
    """Prints every rule, with the signals that break it."""
    print(f"{profile:22}{'netlist':>10}{'limit':>10}")
    chip = CHIPS[profile]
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
    parser.add_argument("profiles", nargs="*", metavar="PROFILE", help=f"of {', '.join(CHIPS)}; every board's if none")
    parser.add_argument("--whole", action="store_true", help="synthesise the kernel in one piece, which is far slower")
    parser.add_argument("--yosys", default="yosys", help="the program to run")
    parser.add_argument("--cache", type=Path, default=ROOT / "build" / "synth", help="where netlists are kept")
    arguments = parser.parse_args()
    yosys = shutil.which(arguments.yosys)
    if yosys is None:
        sys.exit(f"error: there is no program `{arguments.yosys}`; --help says how to get Yosys")
    if unknown := set(arguments.profiles) - set(CHIPS):
        parser.error(f"there is no profile {min(unknown)}")
    synthesiser = Synthesiser(Path(yosys).resolve(), arguments.cache.resolve())
    passed = True
    for profile in arguments.profiles or BOARDS:
        passed &= check(profile, Netlist(synthesiser.kernel(profile, whole=arguments.whole)))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
