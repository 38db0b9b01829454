"""The accelerator's cycles, from the RTL's own counter in simulation, beside published figures for the same chip."""

import argparse
import statistics
import sys
from functools import partial
from typing import NamedTuple

import fpga_cases
import models
from fpga_cases import Case, Result, Source, print_heads, print_row
from models import NETWORKS


class Anchor(NamedTuple):
    source: str
    cycles: int  # its published frame rate, at 300 MHz
    floor: int  # ours
    goal: int


ULTRA96 = "Vitis AI DPU B1600 on Ultra96"
KV260 = "Vitis AI DPU B4096 on KV260"
SMALL_CHIP = {
    "resnet18": Anchor(f"{ULTRA96}, 77.8 fps", 3_860_000, 2_570_000, 1_930_000),
    "mobilenet_v1": Anchor(f"{ULTRA96}, 187 fps", 1_600_000, 1_070_000, 780_000),
    "mobilenet_v2": Anchor("Wu et al. 2019 on ZU2EG, 205 fps", 1_460_000, 975_000, 640_000),
    "resnet50": Anchor("EdgeBoard FZ3A, 34.05 ms", 10_200_000, 6_800_000, 4_700_000),
    "yolov3": Anchor(f"{ULTRA96}, 5.5 fps", 54_500_000, 41_000_000, 33_500_000),
}
LARGE_CHIP = {
    "resnet18": Anchor(f"{KV260}, 214 fps", 1_400_000, 935_000, 640_000),
    "mobilenet_v1": Anchor(f"{KV260}, 431 fps", 696_000, 464_000, 260_000),
    "mobilenet_v2": Anchor(f"{KV260}, 338 fps", 888_000, 444_000, 280_000),
    "resnet50": Anchor(f"{KV260}, 88.7 fps", 3_380_000, 2_250_000, 1_450_000),
    "ssd_mobilenet_v1": Anchor(f"{KV260}, 172 fps", 1_740_000, 872_000, 520_000),
    "yolov3_tiny": Anchor(f"{KV260}, 166 fps", 1_810_000, 1_200_000, 830_000),
    "yolov5n": Anchor(f"{KV260}, 138 fps", 2_170_000, 1_450_000, 930_000),
    "yolov3": Anchor(f"{KV260}, 14.9 fps", 20_100_000, 13_400_000, 8_700_000),
}
ANCHORS = {"fz3": SMALL_CHIP, "fz5": LARGE_CHIP, "fz9": LARGE_CHIP, "kv260-video": LARGE_CHIP}
ONLY_REPORTED = "kv260-video"  # it has no floors or goals

# What fpga_kernels/synth/check.py counts in each whole kernel.
DSPS = {"fz3": 320, "fz5": 1152, "fz9": 1152, "kv260-video": 608}


def case_of(name: str) -> Case:
    return Case(name, Source(partial(models.onnx_file, name)), (NETWORKS[name].side,) * 2)


def report(profile: str, results: list[Result]) -> list[str]:
    """Prints a profile's table, and returns what it misses."""
    print(f"\nOn {profile}. Frame rates count the FPGA alone, and assume clocks that no board has confirmed.\n")
    heads = ["Model", "Counted in the RTL", "Cycle model", "Floor", "Goal", "Anchor", "Its cycles over ours"]
    print_heads(*heads, "Multiply-adds per DSP and cycle", "fps at 300/600 MHz", "at 250/500 MHz")
    ratios, missed = [], []
    for case, _, plan, _, counted in results:
        name, anchor, modelled = case.name, ANCHORS[profile][case.name], plan["fpga_cycles"]
        cycles = counted or modelled
        ratios.append(anchor.cycles / cycles)
        targets = ["", ""] if profile == ONLY_REPORTED else [f"{anchor.floor:,}", f"{anchor.goal:,}"]
        ours = [f"{counted:,}", f"{modelled / counted - 1:+.1%}"] if counted else ["not simulated", f"{modelled:,}"]
        rates = [
            f"{plan['multiply_adds'] / DSPS[profile] / cycles:.2f}",
            *(f"{hz / cycles:.1f}" for hz in (3e8, 2.5e8)),
        ]
        print_row(name, *ours, *targets, anchor.source, f"{ratios[-1]:.2f}", *rates)
        checks = {
            "is not wholly on the FPGA": plan["fpga_mac_share"] == 1,
            "misses its floor": cycles <= anchor.floor or profile == ONLY_REPORTED,
            "is over 5% from the cycle model": abs(modelled - cycles) <= 0.05 * cycles,
        }
        missed += [f"{name} on {profile} {fault}" for fault, holds in checks.items() if not holds]
    if ratios:
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")
    if len(results) == len(ANCHORS[profile]) and profile != ONLY_REPORTED and statistics.geometric_mean(ratios) < 2:
        missed.append(f"the geometric mean on {profile} is under 2")
    return missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", help=f"of {', '.join(LARGE_CHIP)}; by default all")
    fpga_cases.add_options(parser, simulate_up_to=10**9)
    arguments = parser.parse_args()
    if unknown := set(arguments.networks) - set(LARGE_CHIP):
        parser.error(f"there is no network {', '.join(sorted(unknown))}")
    profiles, names = arguments.profile or fpga_cases.PROFILES, arguments.networks or LARGE_CHIP
    work = [(case_of(name), profile) for profile in profiles for name in ANCHORS[profile] if name in names]
    results = fpga_cases.measure(work, arguments)
    missed = [fault for profile in profiles for fault in report(profile, [r for r in results if r.profile == profile])]
    if missed:
        sys.exit("\n".join(missed))


if __name__ == "__main__":
    main()
