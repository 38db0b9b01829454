"""The accelerator's cycles, from the RTL's own counter in simulation, beside published figures for the same chip."""

import argparse
import statistics
from typing import Any, NamedTuple

import models
import numpy as np
from models import NETWORKS


class Anchor(NamedTuple):
    source: str
    cycles: int  # its published frame rate, at 300 MHz
    goal: int  # ours


ULTRA96 = "Vitis AI DPU B1600 on Ultra96"
KV260 = "Vitis AI DPU B4096 on KV260"
SMALL_CHIP = {
    "resnet18": Anchor(f"{ULTRA96}, 77.8 fps", 3_860_000, 1_930_000),
    "mobilenet_v1": Anchor(f"{ULTRA96}, 187 fps", 1_600_000, 780_000),
    "mobilenet_v2": Anchor("Wu et al. 2019 on ZU2EG, 205 fps", 1_460_000, 640_000),
    "resnet50": Anchor("EdgeBoard FZ3A, 34.05 ms", 10_200_000, 4_700_000),
    "yolov3": Anchor(f"{ULTRA96}, 5.5 fps", 54_500_000, 33_500_000),
}
LARGE_CHIP = {
    "resnet18": Anchor(f"{KV260}, 214 fps", 1_400_000, 640_000),
    "mobilenet_v1": Anchor(f"{KV260}, 431 fps", 696_000, 260_000),
    "mobilenet_v2": Anchor(f"{KV260}, 338 fps", 888_000, 280_000),
    "resnet50": Anchor(f"{KV260}, 88.7 fps", 3_380_000, 1_450_000),
    "ssd_mobilenet_v1": Anchor(f"{KV260}, 172 fps", 1_740_000, 520_000),
    "yolov3_tiny": Anchor(f"{KV260}, 166 fps", 1_810_000, 830_000),
    "yolov5n": Anchor(f"{KV260}, 138 fps", 2_170_000, 930_000),
    "yolov3": Anchor(f"{KV260}, 14.9 fps", 20_100_000, 8_700_000),
}
ANCHORS = {"fz3": SMALL_CHIP, "fz5": LARGE_CHIP, "fz9": LARGE_CHIP, "kv260-video": LARGE_CHIP}


def plan_of(name: str, profile: str) -> Any:
    plan = models.avocet("inspect", models.avm_file(name, int8=True), "--board", profile)
    if plan["fpga_mac_share"] != 1:
        raise SystemExit(f"{name}: only {plan['fpga_mac_share']:.1%} of its multiply-adds run on the FPGA")
    return plan


def simulate(name: str, profile: str) -> int:
    """The counted cycles of a run whose outputs equal the reference driver's."""
    saved = models.FOLDER / "out.npz"
    run = [
        "run",
        models.avm_file(name, int8=True),
        "--tensors",
        models.samples(NETWORKS[name].side)[0],
        "--save",
        saved,
    ]
    models.avocet(*map(str, run), "--device", "reference")
    expected = dict(np.load(saved))
    cycles = int(models.avocet(*map(str, run), "--device", f"sim:{profile}")["fpga_cycles"])
    if any(not np.array_equal(values, expected[output]) for output, values in np.load(saved).items()):
        raise SystemExit(f"{name}: the RTL's outputs differ from the reference's")
    return cycles


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", help=f"of {', '.join(NETWORKS)}; by default those with an anchor")
    parser.add_argument("--profile", default="fz3", choices=ANCHORS)
    parser.add_argument(
        "--simulate-up-to",
        type=int,
        default=10**9,
        metavar="CYCLES",
        help="leave longer runs to the cycle model; a million cycles take ten seconds or more to simulate",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.networks) - set(NETWORKS):
        parser.error(f"there is no network {', '.join(sorted(unknown))}")
    anchors = ANCHORS[arguments.profile]

    print(
        f"On {arguments.profile}. Frame rates count the FPGA alone, and assume a clock that no board has confirmed.\n"
    )
    heads = ["Model", "G multiply-adds", "Counted in the RTL", "Cycle model", "fps at 300 MHz", "at 250 MHz"]
    heads += ["Goal", "Anchor", "Anchor's cycles", "Theirs over ours"]
    print_row(*heads)
    print_row(*["---"] * len(heads))
    ratios = []
    for name in arguments.networks or anchors:
        plan = plan_of(name, arguments.profile)
        simulated = plan["fpga_cycles"] <= arguments.simulate_up_to
        cycles = simulate(name, arguments.profile) if simulated else plan["fpga_cycles"]
        ours = [name, f"{plan['multiply_adds'] / 1e9:.2f}", f"{cycles:,}" if simulated else "not simulated"]
        ours += [f"{plan['fpga_cycles']:,}", f"{300e6 / cycles:.1f}", f"{250e6 / cycles:.1f}"]
        theirs = [""] * 4
        if anchor := anchors.get(name):
            ratios.append(anchor.cycles / cycles)
            theirs = [f"{anchor.goal:,}", anchor.source, f"{anchor.cycles:,}", f"{ratios[-1]:.2f}"]
        print_row(*ours, *theirs)
    if ratios:
        print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
