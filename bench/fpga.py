"""The accelerator's cycles, from the RTL's own counter in simulation, beside published figures for the same chip."""

import argparse
import statistics
from typing import NamedTuple

import models
import numpy as np


class Anchor(NamedTuple):
    source: str
    cycles: int  # its published frame rate, at 300 MHz


PROFILE = "fz3"
ANCHORS = {
    "resnet18": Anchor("Vitis AI DPU B1600 on Ultra96, 77.8 fps", 3_860_000),
    "mobilenet_v1": Anchor("Vitis AI DPU B1600 on Ultra96, 187 fps", 1_600_000),
    "mobilenet_v2": Anchor("Wu et al. 2019 on ZU2EG, 205 fps", 1_460_000),
    "resnet50": Anchor("EdgeBoard FZ3A, 34.05 ms", 10_200_000),
}


def simulate(name: str) -> tuple[int, int]:
    """The counted cycles and the cycle model's, from a run whose outputs equal the reference driver's."""
    model = models.avm_file(name, int8=True)
    sample, saved = models.samples()[0], models.FOLDER / "out.npz"
    models.avocet("run", model, "--tensors", sample, "--save", saved, "--device", "reference")
    expected = dict(np.load(saved))
    cycles = models.avocet("run", model, "--tensors", sample, "--save", saved, "--device", f"sim:{PROFILE}")[
        "fpga_cycles"
    ]
    if any(not np.array_equal(values, expected[output]) for output, values in np.load(saved).items()):
        raise SystemExit(f"{name}: the RTL's outputs differ from the reference's")
    plan = models.avocet("inspect", model, "--board", PROFILE)
    if plan["fpga_mac_share"] != 1:
        raise SystemExit(f"{name}: only {plan['fpga_mac_share']:.1%} of its multiply-adds run on the FPGA")
    return cycles, plan["fpga_cycles"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(ANCHORS), help=", ".join(ANCHORS))
    print(
        f"Simulated on {PROFILE}. Frame rates count the FPGA alone, and assume a clock that no board has confirmed.\n"
    )
    print(
        "| Model | Cycles | Cycle model | Anchor | Anchor's cycles | Theirs over ours | fps at 300 MHz | at 250 MHz |"
    )
    print("|---|---|---|---|---|---|---|---|")
    ratios = []
    for name in parser.parse_args().networks:
        cycles, modelled = simulate(name)
        anchor = ANCHORS[name]
        ratios.append(anchor.cycles / cycles)
        ours = f"{name} | {cycles:,} | {modelled:,}"
        rates = f"{300e6 / cycles:.0f} | {250e6 / cycles:.0f}"
        print(f"| {ours} | {anchor.source} | {anchor.cycles:,} | {ratios[-1]:.2f} | {rates} |", flush=True)
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
