"""INT8 with default flags, on trained models and real photos."""

import re

import pytest
from conftest import IMAGENET_FLAGS

IMAGENET = ["--mean", "123.675,116.28,103.53", "--std", "58.395,57.12,57.375"]
HALVED = ["--mean", "127.5", "--std", "127.5"]
BYTES = ["--mean", "0", "--std", "1"]

# Each float model, its preprocessing, and the least signal over error, in dB, at any of its heads. The figures guard
# against regressions. They are low where the photos hardly stir a head, as with the face and text detectors.
MODELS = {
    "darknet/yolo_fastest_1.1": ([], 13),
    "paddle/shufflenet_v2_imagenet": (IMAGENET, 20),
    "paddle/blazeface": (
        ["--color", "bgr", "--mean", "104,117,123", "--std", "127.5", "--shape", "image=1x3x256x256"],
        10,
    ),
    "paddle/facemask": (["--mean", "0", "--std", "255"], 15),
    "paddle/ppocr_v3_det": (["--color", "bgr", *IMAGENET, "--shape", "x=1x3x256x256"], 6),
    "paddle/ppocr_v2_cls": (["--color", "bgr", *HALVED, "--shape", "x=1x3x48x192"], 10),
    "onnx/ppocr_v3_det/model.onnx": (["--color", "bgr", *IMAGENET, "--shape", "x=1x3x256x256"], 6),
    "onnx/ppocr_v2_cls/model.onnx": (["--color", "bgr", *HALVED, "--shape", "x=1x3x48x192"], 10),
    "onnx/ultraface/version-RFB-320.onnx": (HALVED, 8),
    "onnx/ultraface/version-slim-320.onnx": (HALVED, 8),
    "onnx/ultraface/version-slim-320_without_postprocessing.onnx": (HALVED, 8),
    "onnx/yolox_nano/yolox_nano_224.onnx": (IMAGENET, 8),
    "onnx/yunet/yunet_n_320_320.onnx": (["--color", "bgr", *BYTES], 15),
    "onnx/yunet/yunet_n_dynamic.onnx": (["--color", "bgr", *BYTES, "--shape", "input=1x3x256x256"], 15),
}


def labels_found(avocet, model, photo):
    return {detection["label"] for detection in avocet.json("run", model, photo)["detections"]}


def top1(avocet, model, photos):
    lines = avocet("run", model, *photos).stdout.splitlines()
    best = [int(re.search(r'"index":\s*(\d+)', line)[1]) for line in lines]
    return sum(index == int(photo.name.split("_")[0]) for index, photo in zip(best, photos, strict=True)) / len(photos)


@pytest.mark.parametrize("folder", ["coco-val128", "imagenet/calibration", "demo/darknet"])
def test_yolo_finds_the_dog_the_bicycle_and_the_car_whatever_calibrated_it(avocet, data, tmp_path, folder):
    model = tmp_path / "yolo.avm"
    avocet("convert", data / "models/darknet/yolo_fastest_1.1", "-o", model, "--calibrate", data / "images" / folder)
    assert labels_found(avocet, model, data / "images/demo/darknet/dog.jpg") >= {"dog", "bicycle", "car"}


def test_shufflenet_keeps_its_top1(avocet, data, tmp_path, shufflenet_int8):
    exact = tmp_path / "float.avm"
    avocet("convert", data / "models/paddle/shufflenet_v2_imagenet", "-o", exact, *IMAGENET_FLAGS)
    photos = sorted((data / "images/imagenet/evaluation").iterdir())
    before, after = top1(avocet, exact, photos), top1(avocet, shufflenet_int8, photos)
    print(f"top-1 on {len(photos)} photos: {before:.4f} in float, {after:.4f} in INT8")
    assert before > 0.7
    assert after >= before - 0.025


def test_the_same_photos_give_the_same_file(avocet, data, tmp_path):
    source, photos = data / "models/darknet/yolo_fastest_1.1", data / "images/demo/darknet"
    for name in ("first.avm", "second.avm"):
        avocet("convert", source, "-o", tmp_path / name, "--calibrate", photos)
    assert (tmp_path / "first.avm").read_bytes() == (tmp_path / "second.avm").read_bytes()


@pytest.mark.parametrize("name", MODELS)
def test_every_float_model_follows_float_in_one_fpga_segment(avocet, data, tmp_path, name):
    flags, least = MODELS[name]
    if flags:
        flags = ["--task", "raw", "--resize", "stretch", *([] if "--color" in flags else ["--color", "rgb"]), *flags]
    model = tmp_path / "model.avm"
    calibration = ["--calibrate", data / "images/coco-val128", "--max-samples", "40"]
    done = avocet("convert", data / "models" / name, "-o", model, *flags, *calibration)
    report = done.stdout + done.stderr
    worst = min(map(float, re.findall(r"^ +(-?[\d.]+) dB", report, re.MULTILINE)))
    segments = avocet.json("inspect", model, "--board", "fz3")["fpga_segments"]
    print(f"{name}: {worst} dB, {segments} FPGA segments")
    assert "other samples" in report
    assert worst >= least
    assert segments == 1
