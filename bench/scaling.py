"""How time grows with the work, on one thread: a detector and the image path from 224x224 to 4K, and suppression up to
100,000 candidates. Then where a frame's time would go on a board."""

from pathlib import Path

import cpu_cases
import cv2
import models
import numpy as np
import onnx

FOLDER = models.FOLDER / "scaling"
SIZES = [(224, 224), (640, 640), (1920, 1088), (3840, 2176)]
# Assumed, of a 1.2 GHz Cortex-A53 against a 3 GHz desktop core: a third of the instructions in each cycle, and vectors
# half as wide.
SCALAR_SLOWDOWN = 2.5 * 3
VECTOR_SLOWDOWN = 2 * SCALAR_SLOWDOWN
PIXELS = ["--color=rgb", "--mean=0", "--std=1", "--resize=letterbox"]


def milliseconds(*arguments: str | Path, runs: int = 5) -> float:
    return float(
        models.avocet("bench", *arguments, "--device=cpu", "--threads=1", f"--runs={runs}")["latency_ms"]["min"]
    )


def write_model(name: str, text: str) -> Path:
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> model {text}'), FOLDER / name)
    return FOLDER / name


def images() -> None:
    detector = onnx.load(models.onnx_file("yolov5n"))
    for axis, name in ((2, "height"), (3, "width")):
        detector.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = name
    onnx.save(detector, FOLDER / "open.onnx")
    models.avocet("convert", FOLDER / "open.onnx", "-o", FOLDER / "float.avm")
    models.avocet("convert", FOLDER / "open.onnx", "-o", FOLDER / "int8.avm", "--calibrate", models.samples()[0].parent)
    idle = write_model("idle.onnx", "(uint8[1,640,640,3] x) => (int64[4] y) { y = Shape(x) }")
    print("| Size | YOLOv5n, float | YOLOv5n, INT8 | JPEG to a 640x640 input |\n|---|---|---|---|")
    for width, height in SIZES:
        random = np.random.default_rng(1)
        coarse = random.integers(0, 256, (height // 16, width // 16, 3), np.uint8)
        cv2.imwrite(str(FOLDER / "a.jpg"), cv2.resize(coarse, (width, height)), [cv2.IMWRITE_JPEG_QUALITY, 85])
        shape, runs = f"--shape=image=1x3x{height}x{width}", 5 if width < 1000 else 2
        times = [milliseconds(FOLDER / f"{kind}.avm", shape, runs=runs) for kind in ("float", "int8")]
        times.append(milliseconds(idle, FOLDER / "a.jpg", *PIXELS))
        print(f"| {width}x{height} |", " | ".join(f"{ms:.1f} ({ms * 1e6 / width / height:.0f})" for ms in times), "|")
    print("\nIn milliseconds, with nanoseconds for each pixel in brackets.\n")


def suppression() -> None:
    model = write_model(
        "nms.onnx",
        """(float[1,N,4] boxes, float[1,1,N] scores) => (int64[M,3] kept)
        <int64[1] most = {1000000}, float[1] iou = {0.5}> { kept = NonMaxSuppression(boxes, scores, most, iou) }""",
    )
    print("| Candidates | Boxes | Kept | Avocet, ms |\n|---|---|---|---|")
    for count in (1_000, 10_000, 100_000):
        random = np.random.default_rng(1)
        for kind, objects, jitter in (("around 100 objects", 100, 0.1), ("scattered", count, 0)):
            which = np.arange(count) % objects
            sides = np.exp(random.uniform(np.log(8), np.log(300), (objects, 2)))[which]
            centres = random.uniform(0, 4000, (objects, 2))[which] + jitter * sides * random.normal(size=(count, 2))
            boxes = np.hstack([centres - sides / 2, centres + sides / 2])[None].astype(np.float32)
            np.savez(FOLDER / "in.npz", boxes=boxes, scores=random.random((1, 1, count), np.float32))
            given: list[str | Path] = [model, "--tensors", FOLDER / "in.npz"]
            models.avocet("run", *given, "--save", FOLDER / "out.npz", "--device=cpu")
            print(f"| {count:,} | {kind} | {len(np.load(FOLDER / 'out.npz')['kept']):,} | {milliseconds(*given):.1f} |")


def frame_budget() -> None:
    """The CPU's stages are timed here, and scaled to the board."""
    case = cpu_cases.picture("ultraface_slim")
    assert case.picture
    source, model = cpu_cases.DATA / "models/darknet/yolo_fastest_1.1", FOLDER / "detector.avm"
    models.avocet("convert", source, "-o", model, "--calibrate", cpu_cases.DATA / "images/demo/darknet")
    plan = models.avocet("inspect", model, "--board=fz5")["modelled_time"][0]
    timed = models.avocet("bench", model, case.picture["jpeg"], "--device=cpu", "--threads=1", "--runs=30", "--profile")
    stages = {layer["primitive"]: layer["ms"] for layer in timed["layers"]}
    decoding = 1000 / timed["fps"] - sum(layer["ms"] for layer in timed["layers"])
    print("\n| YOLO-Fastest, 320x320, on a 1080p JPEG | Measured here, ms | Modelled on `fz5`, ms |\n|---|---|---|")
    print(f"| Decode, one core | {decoding:.2f} | {decoding * SCALAR_SLOWDOWN:.0f} |")
    print(f"| Preprocess, one core | {stages['preprocessing']:.2f} | {stages['preprocessing'] * VECTOR_SLOWDOWN:.0f} |")
    print(f"| FPGA, at {plan['clock_mhz']} MHz | | {plan['fpga_ms']:.1f} |")
    print(f"| The layers that it leaves, four cores | | {plan['cpu_ms']:.1f} |")
    print(
        f"| Postprocess, one core | {stages['postprocessing']:.3f} | {stages['postprocessing'] * SCALAR_SLOWDOWN:.1f} |"
    )


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(f"Measured on {models.processor()}; the best of a few runs.\n")
    images()
    suppression()
    if cpu_cases.DATA.exists():
        frame_budget()


if __name__ == "__main__":
    main()
