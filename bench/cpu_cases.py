"""The models on which the CPU driver is timed, as files with sample inputs."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import models
import numpy as np

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
FOLDER = models.FOLDER / "cpu"
IMAGENET = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}
CENTRED = {"mean": [127] * 3, "std": [128] * 3}
UNIT = {"mean": [0] * 3, "std": [255] * 3}
RAW = {"mean": [0] * 3, "std": [1] * 3}


class Case(NamedTuple):
    name: str
    source: Path
    samples: list[Path]  # all in one folder
    precisions: tuple[str, ...] = ("float", "INT8")
    picture: dict[str, Any] | None = None  # the JPEG file that is timed, with the mean, std and Avocet's flags
    single: "Case | None" = None  # the same with a batch of one

    @property
    def format(self) -> str:
        return "onnx" if self.source.suffix == ".onnx" else self.source.parent.name


def network(name: str) -> Case:
    return Case(name, models.onnx_file(name), models.samples(models.NETWORKS[name].side))


def write_samples(name: str, count: int, make: Callable[[int], dict[str, Any]]) -> list[Path]:
    paths = [FOLDER / name / "samples" / f"{i}.npz" for i in range(count)]
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    for i, path in enumerate(paths):
        if not path.exists():
            np.savez(path, **make(i))
    return paths


def photo(path: Path) -> Any:
    image = cv2.imread(str(path))
    assert image is not None
    return image


def text_line(index: int) -> Any:
    """Every other one is upside down."""
    line = np.full((48, 192, 3), 150 + 12 * index, np.uint8)
    cv2.putText(line, f"Page {137 * index} top", (4, 34), index % 5, 0.9, (8 * index, 20, 40), 2, cv2.LINE_AA)
    return cv2.rotate(line, cv2.ROTATE_180) if index % 2 else line


# The path under models/, the input's name, its width and height, and its scaling.
TRAINED: dict[str, tuple[str, str, tuple[int, int], dict[str, Any]]] = {
    "ultraface_rfb": ("onnx/ultraface/version-RFB-320.onnx", "input", (320, 240), CENTRED),
    "ultraface_slim": ("onnx/ultraface/version-slim-320.onnx", "input", (320, 240), CENTRED),
    "yolox_nano": ("onnx/yolox_nano/yolox_nano_224.onnx", "images", (224, 224), IMAGENET),
    "yunet": ("onnx/yunet/yunet_n_320_320.onnx", "input", (320, 320), RAW),
    "ppocr_det": ("onnx/ppocr_v3_det/model.onnx", "x", (640, 480), IMAGENET),
    "ppocr_cls": ("onnx/ppocr_v2_cls/model.onnx", "x", (192, 48), CENTRED),
    "mobilenet_v2_quant": ("onnx/mobilenet_v2_quant_imagenet/mobilenet_v2_quant.onnx", "input", (224, 224), IMAGENET),
    "paddle_shufflenet": ("paddle/shufflenet_v2_imagenet", "image", (224, 224), IMAGENET),
    "paddle_blazeface": ("paddle/blazeface", "image", (320, 240), CENTRED),
    "paddle_facemask": ("paddle/facemask", "data", (260, 260), UNIT),
    "paddle_ppocr_det": ("paddle/ppocr_v3_det", "x", (640, 480), IMAGENET),
    "paddle_ppocr_cls": ("paddle/ppocr_v2_cls", "x", (192, 48), CENTRED),
    "yolo_fastest": ("darknet/yolo_fastest_1.1", "data", (320, 320), UNIT),
}


def trained(name: str) -> Case:
    path, port, size, scaling = TRAINED[name]
    photos = [
        *sorted((DATA / "images/demo/faces").glob("*.jpg")),
        *sorted((DATA / "images/demo/darknet").glob("*.jpg")),
    ]
    photos.insert(0 if "ocr" in name else len(photos), DATA / "images/demo/text/7.jpg")

    def sample(i: int) -> dict[str, Any]:
        image = text_line(i) if name.endswith("_cls") else photo(photos[i])
        pixels = (cv2.resize(image, size)[..., ::-1] - np.array(scaling["mean"])) / scaling["std"]
        return {port: np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)}

    # BlazeFace ends in suppression, after which an INT8 model's rows cannot be compared one by one.
    precisions = {"mobilenet_v2_quant": ("quantised",), "paddle_blazeface": ("float",)}.get(name, ("float", "INT8"))
    return Case(name, DATA / "models" / path, write_samples(name, 8, sample), precisions)


CLASSIFY = ["--task", "classify"]
FIND_FACES = ["--decoder", "boxes", "--parameter", "background=0"]
PICTURES = {
    "ultraface_slim": ("faces/1.jpg", FIND_FACES),
    "ultraface_rfb": ("faces/1.jpg", FIND_FACES),
    "mobilenet_v2_quant": ("darknet/eagle.jpg", CLASSIFY),
}


def picture(name: str) -> Case:
    """A photo at 1080p, with a sensor's noise, since the time to decode it goes by its size as a file."""
    case, (source, flags) = trained(name), PICTURES[name]
    jpeg = FOLDER / name / "1080p.jpg"
    large = cv2.resize(photo(DATA / "images/demo" / source), (1920, 1080), interpolation=cv2.INTER_CUBIC)
    noisy = large + np.random.default_rng(1).normal(0, 2, (1080, 1920, 1))
    cv2.imwrite(str(jpeg), noisy.clip(0, 255).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, 85])
    return case._replace(picture={"jpeg": str(jpeg), "flags": flags, **TRAINED[name][3]})


EXPORTED = [
    "torchvision/squeezenet1_1",
    "torchvision/shufflenet_v2_x1_0",
    "torchvision/mnasnet1_0",
    "torchvision/regnet_y_400mf",
    "torchvision/googlenet",
    "timm/mobilenetv4_conv_small",
    "timm/ghostnet_100",
    "timm/lcnet_100",
    "timm/convnext_atto",
    "timm/mobilevit_xxs",
    "timm/vit_tiny_patch16_224",
    "text/minilm",
    "text/lstm",
]


def exported(path: str, batch: int) -> Case:
    name = f"{Path(path).name}{f'_x{batch}' if batch > 1 else ''}"
    source = FOLDER / name / "model.onnx"
    if not source.exists():
        subprocess.run([sys.executable, Path(__file__).with_name("export.py"), path, FOLDER], check=True)
    samples = sorted(source.with_name("samples").iterdir())
    if batch == 1:
        return Case(name, source, samples)
    return Case(name, source, samples, ("float",), single=exported(path, 1))


TABLE = ["resnet50", "resnet18", "mobilenet_v1", "mobilenet_v2", "ssd_mobilenet_v1", "yolov3_tiny", "yolov3", "yolov5n"]
SUITES: dict[str, dict[str, Callable[[], Case]]] = {
    "networks": {name: partial(network, name) for name in TABLE},
    "trained": {name: partial(trained, name) for name in TRAINED},
    "exported": {Path(path).name: partial(exported, path, 1) for path in EXPORTED},
    "batches": {f"{Path(path).name}_x8": partial(exported, path, 8) for path in EXPORTED},
    "pictures": {f"{name}_jpeg": partial(picture, name) for name in PICTURES},
}
NEED_DATA = ("trained", "pictures")
