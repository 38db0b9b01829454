"""Whole models, exported by the Paddle that runs this, give its results. run.sh runs it with Paddle 2 and 3."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import paddle
import pytest
from export import DETECTORS, IS_PADDLE3
from paddle_support import assert_finds, run_paddle

PHOTO = "images/demo/darknet/dog.jpg"


def exported(name, data):
    folder = Path(os.environ["AVOCET_EXPORTS"]) / name
    if not (folder / "done").exists():
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([sys.executable, Path(__file__).with_name("export.py"), name, folder, data / PHOTO], check=True)
        (folder / "done").touch()
    return folder


def converted(avocet, folder):
    """The .avm, and the names of its inputs."""
    model = avocet.scratch / "model.avm"
    return model, [port["name"] for port in avocet.json("convert", folder, "-o", model)["inputs"]]


def assert_close(ours, theirs):
    for got, want in zip(ours.values(), theirs.values(), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert np.ptp(want) > 0
        np.testing.assert_allclose(got, want, rtol=0, atol=5e-4 * np.ptp(want))


@pytest.mark.parametrize(("name", "form"), [(name, form) for name, forms in DETECTORS.items() for form in forms])
def test_a_detector_matches_on_tensors_and_from_a_jpeg(avocet, data, name, form):
    folder = exported(name, data)
    inputs = dict(np.load(folder / "inputs.npz"))
    # Pixels are within a level of PaddleDetection's. An untrained model magnifies even that, so Paddle gets ours.
    avocet("run", folder / form, data / PHOTO, "--output", "image", "--save", avocet.scratch / "image.npz")
    image = np.load(avocet.scratch / "image.npz")["image"]
    level = np.ptp(inputs["image"]) / 255
    np.testing.assert_allclose(image, inputs["image"], rtol=0, atol=1.5 * level)
    inputs["image"] = image
    model, names = converted(avocet, folder / form)
    ours = avocet.tensors(model, {key: inputs[key] for key in names}, "--threads", 1)
    rows, count = run_paddle(folder / "nms", inputs).values()
    least = np.sort(rows[:, 1])[-30:][0]
    if form == "nms":
        our_rows, our_count = ours.values()
        assert our_count == count
        as_found = [{"index": row[0], "score": row[1], "box": row[2:]} for row in our_rows]
        assert_finds(as_found, rows, rows[:, 1].min(), pixels=0.2, score_error=2e-4)
    else:
        assert_close(ours, run_paddle(folder / form, inputs))

    height, width = cv2.imread(str(data / PHOTO)).shape[:2]
    rows[:, 2:] = rows[:, 2:].clip(0, [width, height, width, height])
    flags = ["--threshold", least, "--threads", 1]
    if form != "nms":
        # That of detectors.yml. The exported settings give none for PP-YOLOE, and always 0.5 for PicoDet.
        flags += ["--parameter", "iou=0.7" if name == "ppyoloe" else "iou=0.6"]
    found = avocet.json("run", model, data / PHOTO, *flags)["detections"]
    # yolo_box stops a box one pixel short of the far edges, and here that is a pixel of the model's input.
    pixels = width / image.shape[3] if name == "yolov3" else 0.5
    assert_finds(found, rows, least, pixels=pixels, score_error=1e-3)


@pytest.mark.parametrize("name", ["resnet50", "mobilenet_v1", "mobilenet_v2", "mobilenet_v3_small"])
def test_a_classifier_matches_at_two_sizes(avocet, data, name):
    folder = exported(name, data)
    model, _ = converted(avocet, folder)
    for shape in ((1, 3, 224, 224), (2, 3, 65, 97)):
        inputs = {"x": np.random.default_rng(0).standard_normal(shape, "float32")}
        assert_close(avocet.tensors(model, inputs, "--threads", 1), run_paddle(folder, inputs))


def with_seeded_weights(source, folder):
    """A real Paddle 3 program that came without its weights."""
    folder.mkdir()
    shutil.copy(source / "inference.json", folder)
    random = np.random.default_rng(0)
    operations = json.loads((source / "inference.json").read_text())["program"]["regions"][0]["blocks"][0]["ops"]
    shapes = {each["A"][3]: each["O"]["TT"]["D"][1] for each in operations if each["#"] == "p"}
    with (folder / "inference.pdiparams").open("wb") as file:
        for name, shape in sorted(shapes.items()):
            if len(shape) > 1:
                values = random.normal(0, (shape[0] if len(shape) == 2 else np.prod(shape[1:])) ** -0.5, shape)
            else:
                values = (
                    random.normal(0, 0.1, shape) if ".b_" in name or ".w_1" in name else random.uniform(1, 1.5, shape)
                )
            paddle.save(paddle.to_tensor(values, "float32"), str(folder / "one"), use_binary_format=True)
            file.write((folder / "one").read_bytes())
    return folder


PAGES = [(1, 3, 96, 160), (2, 3, 224, 64), (1, 3, 320, 480)]
LINES = [(1, 3, 48, 320), (3, 3, 48, 104), (1, 3, 48, 517)]
OCR_MODELS = [("models/paddle/ppocr_v3_det", PAGES)]
if IS_PADDLE3:
    OCR_MODELS = [
        ("arch/paddle/pir_ppocr_mobile_det", PAGES),
        ("arch/paddle/pir_ppocr_mobile_rec", LINES),
        ("arch/paddle/pir_lcnet_textline_ori", [(2, 3, 80, 160)]),
    ]


@pytest.mark.parametrize(("name", "shapes"), OCR_MODELS, ids=[Path(name).name for name, _ in OCR_MODELS])
def test_pp_ocr_matches_at_several_sizes_from_one_file(avocet, data, tmp_path, name, shapes):
    folder = with_seeded_weights(data / name, tmp_path / "model") if name.startswith("arch") else data / name
    model, _ = converted(avocet, folder)
    text = cv2.imread(str(data / "images/demo/text/7.jpg"))
    for batch, _, height, width in shapes:
        images = [cv2.resize(text[20 * i :], (width, height)).transpose(2, 0, 1) for i in range(batch)]
        inputs = {"x": np.float32(images) / 64 - 2}
        assert_close(avocet.tensors(model, inputs, "--threads", 1), run_paddle(folder, inputs))


@pytest.mark.parametrize("name", ["resnet50_fluid", "resnet50_int8_fluid", "resnet50_pdmodel"])
def test_real_resnet_programs_run_with_random_weights(avocet, data, name):
    assert avocet.json("bench", data / "arch/paddle" / name, "--random-weights", "--runs", "1")["fps"] > 0
