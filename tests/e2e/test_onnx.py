"""ONNX models that arrive quantised, or with their preprocessing."""

import json

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import IMAGENET_FLAGS
from onnx import helper, numpy_helper


def test_a_quantised_model_keeps_its_answers_and_runs_on_the_fpga(avocet, data, tmp_path):
    source = data / "models/onnx/mobilenet_v2_quant_imagenet/mobilenet_v2_quant.onnx"
    model = tmp_path / "m.avm"
    assert avocet.json("convert", source, "-o", model, *IMAGENET_FLAGS)["precision"] == "int8"
    plan = avocet.json("inspect", model, "--board", "fz3")
    assert (plan["fpga_segments"], plan["fpga_mac_share"]) == (1, 1)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(source, options)
    photos = sorted((data / "images/imagenet/evaluation").iterdir())
    crops, theirs = [tmp_path / f"{photo.stem}.bmp" for photo in photos], []
    for photo, crop in zip(photos, crops, strict=True):
        pixels = cv2.imread(str(photo))
        top, left = (np.array(pixels.shape[:2]) - 224) // 2
        pixels = pixels[top : top + 224, left : left + 224]
        cv2.imwrite(str(crop), pixels)
        image = (pixels[..., ::-1] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        theirs.append(session.run(None, {"input": image.transpose(2, 0, 1)[None].astype(np.float32)})[0].argmax())
    lines = avocet("run", model, *crops, "--threads", 1).stdout.splitlines()
    ours = np.array([json.loads(line)["classes"][0]["index"] for line in lines])
    truth = np.array([int(photo.name[:3]) for photo in photos])
    print(f"top-1: {np.mean(ours == truth):.1%}, and {np.mean(theirs == truth):.1%} in ONNX Runtime")
    assert np.mean(ours == truth) >= np.mean(theirs == truth) - 0.025 > 0.6
    assert np.mean(ours == theirs) > 0.75
    assert avocet.json("check", model, crops[0], "--device", "sim:fz3")["passed"]


def save(path, nodes, input_shape, constants=None, **metadata):
    image = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, input_shape)
    weights = [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()]
    model = helper.make_model(helper.make_graph(nodes, "g", [image], [onnx.ValueInfoProto(name="y")], weights))
    helper.set_model_props(model, metadata)
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("geometry", "corner"),
    [
        ({"size": {"height": 8, "width": 8}}, 1),
        ({"size": 8}, 1),
        ({"size": {"shortest_edge": 16}, "do_center_crop": True, "crop_size": {"height": 8, "width": 8}}, 0),
        ({"size": 8, "crop_pct": 0.5}, 0),
    ],
)
def test_hugging_face_files_give_the_preprocessing_and_labels(avocet, tmp_path, geometry, corner):
    """The model gives the top left pixel that it sees: the picture's frame if it is stretched, else its middle."""
    constants = {"start": np.int64([0, 0]), "end": np.int64([1, 1]), "axes": np.int64([2, 3])}
    nodes = [helper.make_node("Slice", ["x", *constants], ["p"]), helper.make_node("Flatten", ["p"], ["y"])]
    model = save(tmp_path / "onnx/model.onnx", nodes, [None, 3, None, None], constants)
    processor = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.25, 0.5], "do_normalize": True, "resample": 0}
    (tmp_path / "preprocessor_config.json").write_text("\ufeff" + json.dumps({**processor, **geometry}))
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"0": "red", "2": "blue", "1": "grün"}}))
    colors = np.array([[10, 250, 30], [200, 20, 90]], np.uint8)
    picture = np.full((64, 96, 3), colors[1])
    picture[10:-10, 10:-10] = colors[0]
    cv2.imwrite(str(tmp_path / "p.png"), picture[..., ::-1])
    scores = np.exp((colors[corner] / 255 - processor["image_mean"]) / processor["image_std"])
    found = {entry["label"]: entry["score"] for entry in avocet.json("run", model, tmp_path / "p.png")["classes"]}
    assert found == pytest.approx(dict(zip(["red", "grün", "blue"], scores / scores.sum(), strict=True)), abs=1e-3)

    (tmp_path / "config.json").write_text("{")
    assert "config.json beside it cannot be read" in avocet("inspect", model, status=1).stderr


@pytest.mark.parametrize(
    ("rows", "metadata"),
    [
        ([[32], [24], [20], [10], [0.1], [0.9]], {"task": "detect", "args": "{'batch': 1, 'nms': False}"}),
        ([[22, 19, 42, 29, 0.9, 1]], {"task": "detect", "args": "{'batch': 1, 'nms': True}"}),
        ([[32, 24, 20, 10, 1, 0.1, 0.9]], {}),
    ],
    ids=["yolov8", "with suppression", "yolov5"],
)
def test_ultralytics_metadata_gives_the_letterbox_decoder_and_labels(avocet, tmp_path, rows, metadata):
    nodes = [helper.make_node("Identity", ["rows"], ["y"])]
    metadata = {"stride": "16", "names": str({0: "a, b", 1: "driver's seat"}), **metadata}
    model = save(tmp_path / "m.onnx", nodes, [1, 3, 48, 64], {"rows": np.float32([rows])}, **metadata)
    cv2.imwrite(str(tmp_path / "p.png"), np.zeros((64, 128, 3), np.uint8))
    (box,) = avocet.json("run", model, tmp_path / "p.png")["detections"]
    assert (box["label"], box["score"]) == ("driver's seat", pytest.approx(0.9, abs=1e-3))
    assert box["box"] == pytest.approx([44, 22, 84, 42])
