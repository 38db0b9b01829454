"""EdgeBoard's model folder, and the YAML files beside Paddle's models, give recipes."""

import json
import shutil
import tomllib
import zipfile

import cv2
import numpy as np
import paddle
import pytest
from paddle_support import assert_finds, run_paddle

FACE_CONFIG = {
    "model_file_name": "__model__",
    "labels_file_name": "label_list.txt",
    "network_type": "SSD",
    "format": "BGR",
    "input_width": 320,
    "input_height": 240,
    "mean": [104, 117, 123],
    "scale": [0.007843, 0.007843, 0.007843],
    "threshold": 0.6,
}

DETECTION_YAML = """\
mode: paddle
draw_threshold: 0.4
arch: YOLO
Preprocess:
- interp: 2
  keep_ratio: false
  target_size: [32, 48]
  type: Resize
- {type: NormalizeImage, is_scale: true, mean: [0.4, 0.6, 0.2], std: [0.2, 0.4, 0.8]}
- type: Permute
label_list: [cat, 'no', 猫]
"""

CLASSES_YAML = """\
PreProcess:
  transform_ops:
  - ResizeImage: {resize_short: 64, interpolation: bicubic, backend: pil}
  - CropImage: {size: 48}
  - NormalizeImage: {scale: 1.0/255.0, mean: [0.4, 0.6, 0.2], std: [0.2, 0.4, 0.8], order: ''}
  - ToCHWImage: null
PostProcess:
  Topk: {topk: 2, class_id_map_file: ../utils/names.txt}
"""

TEXT_YAML = """\
PreProcess:
  transform_ops:
  - DecodeImage: {img_mode: BGR, channel_first: false}
  - MultiLabelEncode: null
  - RecResizeImg: {image_shape: [3, 48, 320]}
  - KeepKeys: {keep_keys: [image]}
PostProcess:
  name: CTCLabelDecode
  character_dict: [a, '''', '~', 1]
"""


class Detector(paddle.nn.Layer):
    """Finds one box, the middle half of the image, scaled as PaddleDetection's models scale theirs."""

    def forward(self, image, im_shape, scale_factor):
        size = paddle.flip(im_shape / scale_factor, 1)
        score = paddle.nn.functional.sigmoid(image.mean([1, 2, 3]) + 9).unsqueeze(1)
        return paddle.concat([score * 0 + 2, score, size * 0.25, size * 0.75], 1)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    paddle.disable_static()
    folder = tmp_path_factory.mktemp("programs")
    image = paddle.static.InputSpec([None, 3, None, None], name="image")
    sizes = [paddle.static.InputSpec([None, 2], name=name) for name in ("im_shape", "scale_factor")]
    classifier = paddle.nn.Sequential(paddle.nn.AdaptiveAvgPool2D(1), paddle.nn.Flatten(), paddle.nn.Softmax())
    paddle.jit.save(Detector(), str(folder / "detector"), [image, *sizes])
    paddle.jit.save(classifier, str(folder / "classifier"), [image])
    cv2.imwrite(str(folder / "photo.png"), np.full((120, 400, 3), (200, 10, 90), np.uint8))
    return folder


def convert(avocet, folder, program, files, status=0):
    shutil.copy(program, folder / "model.pdmodel")
    for name, text in files.items():
        (folder / name).write_bytes(text.encode())
    return avocet("convert", folder, "-o", folder / "model.avm", status=status)


def recipe_of(avocet, model):
    return tomllib.loads(avocet.json("convert", model, "-o", avocet.scratch / "copy.avm")["recipe"])


@pytest.mark.parametrize(
    "text", [DETECTION_YAML, "\ufeff" + DETECTION_YAML.replace("\n", " \r\n")], ids=["plain", "windows"]
)
def test_a_detector_is_fed_its_sizes_and_its_boxes_are_scaled_once(avocet, programs, tmp_path, text):
    convert(avocet, tmp_path, programs / "detector.pdmodel", {"infer_cfg.yml": text})
    recipe = recipe_of(avocet, tmp_path / "model.avm")
    steps = recipe["preprocessing"]
    assert (steps["color"], steps["filter"], steps["height"], steps["width"]) == ("rgb", "cubic", 32, 48)
    assert steps["mean"] + steps["std"] == pytest.approx([102, 153, 51, 51, 102, 204])
    assert recipe["decoding"]["threshold"] == pytest.approx(0.4)
    [found] = avocet.json("run", tmp_path / "model.avm", programs / "photo.png")["detections"]
    assert (found["label"], found["box"]) == ("猫", pytest.approx([100, 30, 300, 90]))


def test_sizes_are_fed_without_any_metadata_too(avocet, programs):
    flags = ["--decoder", "rows", "--color", "rgb", "--std", "255", "--resize", "stretch"]
    [found] = avocet.json("run", programs / "detector.pdmodel", programs / "photo.png", *flags)["detections"]
    assert found["box"] == pytest.approx([100, 30, 300, 90])


def test_paddleclas_gives_the_crop_the_filter_and_the_labels(avocet, programs, tmp_path):
    files = {"inference_cls.yaml": CLASSES_YAML, "names.txt": "0 red, crimson\r\n1 green\r\n2\tblue\r\n"}
    convert(avocet, tmp_path, programs / "classifier.pdmodel", files)
    steps = recipe_of(avocet, tmp_path / "model.avm")["preprocessing"]
    assert (steps["resize"], steps["filter"], steps["crop_fraction"]) == ("center-crop", "smooth-cubic", 0.75)
    classes = avocet.json("run", tmp_path / "model.avm", programs / "photo.png")["classes"]
    odds = np.exp((np.array([90, 10, 200]) / 255 - [0.4, 0.6, 0.2]) / [0.2, 0.4, 0.8])
    assert [c["label"] for c in classes] == ["blue", "red, crimson"]
    assert [c["score"] for c in classes] == pytest.approx(odds[[2, 0]] / odds.sum(), abs=1e-4)


def test_paddleocr_gives_a_line_its_height_and_its_characters(avocet, programs, tmp_path):
    done = convert(avocet, tmp_path, programs / "classifier.pdmodel", {"inference.yml": TEXT_YAML})
    assert "only approximate" in done.stderr
    steps = recipe_of(avocet, tmp_path / "model.avm")["preprocessing"]
    assert (steps["color"], steps["height"], steps["mean"]) == ("bgr", 48, [127.5] * 3)
    assert avocet.json("convert", tmp_path, "-o", tmp_path / "again.avm")["labels"] == 6


def test_a_step_that_no_recipe_can_do_is_named_and_not_guessed(avocet, programs, tmp_path):
    text = DETECTION_YAML.replace("type: Permute", "type: WarpAffine")
    done = convert(avocet, tmp_path, programs / "detector.pdmodel", {"infer_cfg.yml": text})
    assert "WarpAffine" in done.stderr
    assert "takes tensors only" in done.stdout


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("infer_cfg.yml", DETECTION_YAML.replace("[32, 48]", "[32, wide]"), "line 7: target_size must be a number"),
        ("infer_cfg.yml", DETECTION_YAML.replace("0.6, 0.2]", "0.6]"), "line 9: mean must be a list of 3"),
        ("infer_cfg.yml", "Preprocess: [", "infer_cfg.yml: line"),
        ("infer_cfg.yml", "Preprocess: " + "[" * 100_000, "infer_cfg.yml: line"),
        ("config.json", '{"model_file_name": "model.pdmodel",\n}', "line 2"),
        ("config.json", '{"model_file_name": "other"}', '"other", which is not in its folder'),
        ("config.json", '{"model_file_name": "model.pdmodel", "format": "YUV"}', "must be RGB or BGR"),
    ],
    ids=range(7),
)
def test_a_faulty_file_is_refused_with_its_place(avocet, programs, tmp_path, name, text, message):
    assert message in convert(avocet, tmp_path, programs / "detector.pdmodel", {name: text}, status=1).stderr


@pytest.mark.parametrize("form", ["beside", "under config", "zip"])
def test_edgeboards_folder_finds_the_faces_that_paddle_finds(avocet, data, tmp_path, form):
    source, root = data / "models/paddle/blazeface", tmp_path / "faces"
    shutil.copytree(source, root if form == "beside" else root / "model")
    (root / "label_list.txt").write_text("background\nface\n")
    if form == "beside":
        (root / "config.json").write_text(json.dumps(FACE_CONFIG))
    else:
        config = {key: value for key, value in FACE_CONFIG.items() if key != "model_file_name"}
        (root / "config").mkdir()
        (root / "config/config.json").write_text(json.dumps(config | {"model_dir": "../model"}))
    model = shutil.make_archive(root, "zip", tmp_path, "faces") if form == "zip" else root

    pixels = cv2.imread(str(data / "images/demo/faces/1.jpg"))
    cv2.imwrite(str(tmp_path / "faces.png"), pixels)
    image = (cv2.resize(pixels, (320, 240)) - np.float32([104, 117, 123])) * np.float32(0.007843)
    [rows] = run_paddle(source, {"image": image.transpose(2, 0, 1)[None]}).values()
    rows[:, 2:] = rows[:, 2:].clip(0, 1) * np.tile(pixels.shape[1::-1], 2)
    found = avocet.json("run", model, tmp_path / "faces.png")["detections"]
    assert {d["label"] for d in found} == {"face"}
    assert min(d["score"] for d in found) >= 0.6
    assert_finds(found, rows, 0.6, pixels=1, score_error=0.02)


def test_a_zip_is_whole_and_stays_in_its_folder(avocet, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("../model.pdmodel", "text")
    assert "outside its folder" in avocet("inspect", tmp_path / "model.zip", status=1).stderr
    (tmp_path / "half.zip").write_bytes((tmp_path / "model.zip").read_bytes()[:40])
    assert "truncated or corrupt" in avocet("inspect", tmp_path / "half.zip", status=1).stderr


@pytest.mark.parametrize(
    "name", ["pir_lcnet_textline_ori", "pir_ppocr_mobile_det", "pir_ppocr_mobile_rec", "gesture_detect"]
)
def test_real_programs_run_with_random_weights(avocet, data, tmp_path, name):
    described = avocet.json("convert", data / "arch/paddle" / name, "-o", tmp_path / "model.avm", "--random-weights")
    [image] = described["inputs"]
    shape = [size if size > 0 else usual for size, usual in zip(image["shape"], (1, 3, 64, 96), strict=True)]
    outputs = avocet.tensors(tmp_path / "model.avm", {image["name"]: np.ones(shape, np.float32)})
    assert outputs
    assert all(output.size > 0 and np.isfinite(output).all() for output in outputs.values())
