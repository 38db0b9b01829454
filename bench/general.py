"""Models that the compiler was not designed around, at their usual, odd and large sizes, against their own bounds."""

import argparse
import sys
from functools import partial
from pathlib import Path

import fpga_cases
import networks
from fpga_cases import Case, Result, Size, Source, exported, print_heads, print_row, shared

HD = (1080, 1920)
PADDED_HD = (1088, 1920)  # for models whose sides must be multiples of 32
SMALL = (128, 128)
YOLOX_FLAGS: tuple[str, ...] = (
    "--output",
    "1066",
    "--output",
    "1108",
    "--output",
    "1150",
)  # past these heads, its file fixes the size
YOLOX_FLAGS += ("--task", "raw", "--color", "rgb", "--resize", "stretch", "--mean", "122", "--std", "57")


def library(name: str, calibration: Size = SMALL) -> Source:
    return Source(partial(exported, name), calibration=calibration)


def unet() -> Path:
    path = fpga_cases.FOLDER / "unet.onnx"
    networks.write_whole(path, networks.unet(256))
    return path


MODELS: dict[str, tuple[Source, list[Size]]] = {
    "inception_v3": (library("inception_v3"), [(299, 299), (331, 467), HD]),
    "densenet121": (library("densenet121"), [(224, 224), (321, 427), HD]),
    "vgg16": (library("vgg16", (224, 224)), [(224, 224), (227, 251)]),
    "shufflenet_v2": (library("shufflenet_v2_x1_0"), [(224, 224), (321, 427), HD]),
    "mobilenet_v3": (library("mobilenet_v3_large"), [(224, 224), (321, 427), HD]),
    "efficientnet_b0": (library("efficientnet_b0"), [(224, 224), (321, 427), HD]),
    "yolov4_tiny": (
        Source(partial(shared, "arch/darknet/yolov4-tiny.cfg"), "data", ("--random-weights",), SMALL),
        [(416, 416), (352, 608), PADDED_HD],
    ),
    "yolox_nano": (
        Source(partial(shared, "models/onnx/yolox_nano/yolox_nano_224.onnx"), "images", YOLOX_FLAGS, photos=True),
        [(416, 416), (352, 608), PADDED_HD],
    ),
    "yolov8n": (library("yolov8n"), [(640, 640), (352, 608), PADDED_HD]),
    "picodet_s": (
        Source(partial(exported, "picodet_s", ".pdmodel"), calibration=SMALL),
        [(416, 416), (352, 608), PADDED_HD],
    ),
    "ppocr_v3_det": (
        Source(partial(shared, "models/onnx/ppocr_v3_det/model.onnx"), "x", calibration=SMALL),
        [(640, 640), (352, 608), PADDED_HD],
    ),
    "unet": (Source(unet, calibration=SMALL), [(256, 256), (368, 496), PADDED_HD]),
}


def report(result: Result) -> bool:
    """Prints a row. True if the model is one segment with all the multiply-adds, within twice its bound."""
    case, _, plan, seconds, counted = result
    limit, bound = max(plan["fpga_bound"].items(), key=lambda item: item[1])
    ratio = (counted or plan["fpga_cycles"]) / bound
    cells = [f"{plan['fpga_segments']}", f"{plan['fpga_mac_share']:.1%}", f"{plan['fpga_cycles']:,}"]
    cells += [f"{counted:,}" if counted else "", f"{bound:,} ({limit})", f"{ratio:.2f}", f"{seconds:.2f}"]
    print_row(case.name, "{} x {}".format(*case.size), *cells)
    return bool(plan["fpga_segments"] == 1 and plan["fpga_mac_share"] > 0.99 and ratio <= 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"of {', '.join(MODELS)}; by default all")
    fpga_cases.add_options(parser, simulate_up_to=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(MODELS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    cases = [Case(name, MODELS[name][0], size) for name in arguments.models or MODELS for size in MODELS[name][1]]
    missed = []
    for profile in arguments.profile or fpga_cases.PROFILES:
        print(f"\nOn {profile}:\n")
        heads = [
            "Model",
            "Height x width",
            "Segments",
            "Multiply-adds on the FPGA",
            "Cycle model",
            "Counted in the RTL",
        ]
        print_heads(*heads, "Bound", "Cycles over bound", "`inspect`, core-seconds")
        for result in fpga_cases.measure([(case, profile) for case in cases], arguments):
            if not report(result):
                missed.append("{} at {} x {} on {}".format(result.case.name, *result.case.size, profile))
    if missed:
        sys.exit(f"split, or over twice the bound: {', '.join(missed)}")


if __name__ == "__main__":
    main()
