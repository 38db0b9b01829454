"""Whole models, as export_onnx.py leaves them, against ONNX Runtime and their own libraries. onnx.sh runs this."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from export_onnx import FOLDER, PICTURE, WIDE_PICTURE

AVOCET = Path(os.environ.get("AVOCET_BUILD", Path(__file__).parents[2] / "build")) / "bin/avocet"


def avocet(*arguments):
    done = subprocess.run([AVOCET, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def images(name):
    return lambda random, *shape: {name: random.random((shape[0], 3, *shape[1:]), np.float32)}


def tokens(random, batch, length):
    mask = np.arange(length) < random.integers(2, length, (batch, 1), endpoint=True)
    ids = random.integers(1000, 30_000, (batch, length))
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": np.zeros_like(ids)}


@pytest.mark.parametrize(
    ("model", "make_inputs", "sizes"),
    [
        ("minilm/model.onnx", tokens, [(1, 7), (3, 40)]),
        ("yolov5n/open.onnx", images("images"), [(1, 160, 256), (2, 96, 64)]),
        ("yolov8n/open.onnx", images("images"), [(1, 160, 256), (2, 96, 64)]),
        ("resnet50/model.onnx", images("pixel_values"), [(2, 224, 224)]),
        ("vit/model.onnx", images("pixel_values"), [(1, 224, 224), (2, 224, 224)]),
        ("detr/model.onnx", images("pixel_values"), [(1, 200, 310), (2, 160, 96)]),
    ],
)
def test_one_avm_matches_onnx_runtime_at_each_size(tmp_path, model, make_inputs, sizes):
    avocet("convert", FOLDER / model, "-o", tmp_path / "m.avm")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(FOLDER / model, options)
    for size in sizes:
        inputs = make_inputs(np.random.default_rng(1), *size)
        np.savez(tmp_path / "in.npz", **inputs)
        avocet(
            "run", tmp_path / "m.avm", "--threads", 1, "--tensors", tmp_path / "in.npz", "--save", tmp_path / "out.npz"
        )
        actual = np.load(tmp_path / "out.npz")
        for port, expected in zip(session.get_outputs(), session.run(None, inputs), strict=True):
            np.testing.assert_allclose(actual[port.name], expected, rtol=1e-3, atol=1e-3, strict=True)


def result_and_expected(name, picture, *flags):
    result = json.loads(avocet("run", FOLDER / name / "model.onnx", picture, "--threads", 1, *flags))
    return result, json.loads((FOLDER / name / "expected.json").read_text())


@pytest.mark.parametrize("name", ["vit", "resnet50"])
def test_a_hugging_face_classifier_needs_no_flags(name):
    result, expected = result_and_expected(name, WIDE_PICTURE)
    scores = {found["label"]: found["score"] for found in result["classes"]}
    assert result["classes"][0]["label"] == expected[0][0]
    for label, score in expected:
        assert scores[label] == pytest.approx(score, abs=0.03)


@pytest.mark.parametrize("name", ["yolov5n", "yolov8n"])
def test_an_ultralytics_detector_needs_no_flags(name):
    result, expected = result_and_expected(name, PICTURE, "--threshold", 0.05)
    found = np.array([[*box["box"], box["score"], box["index"]] for box in result["detections"]])
    assert len(expected) >= 5
    for box in expected[:20]:
        assert (np.abs(found - box) <= [1, 1, 1, 1, 0.01, 0]).all(axis=1).any(), box
