"""Float models give what Paddle, ONNX Runtime and OpenCV's Darknet reader give."""

import re

import cv2
import numpy as np
import onnxruntime
import pytest
from paddle_support import run_paddle


def assert_matches(actual, expected):
    """Each output has the same name, type and shape, and is within 1e-4 of its range."""
    assert actual.keys() == expected.keys()
    for name, want in expected.items():
        got = actual[name]
        assert (got.dtype, got.shape) == (want.dtype, want.shape), name
        assert np.isfinite(want).all(), name
        # ONNX Runtime's own sigmoid is off by up to 1e-7, which matters when every score is near zero.
        tolerance = max(1e-4 * np.ptp(want.astype(float)), 2e-7) if want.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, err_msg=name)


def photo(data, name, shape, mean=0.0, std=255.0):
    """A batch in BGR order, in which every second image is mirrored."""
    batch, _, height, width = shape
    image = (cv2.resize(cv2.imread(str(data / "images/demo" / name)), (width, height)) - np.float32(mean)) / std
    images = [image[:, :: 1 if i % 2 == 0 else -1] for i in range(batch)]
    return np.ascontiguousarray(np.transpose(images, (0, 3, 1, 2)), np.float32)


def run_onnx(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(model), options)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))


def run_darknet(config, weights, image):
    # OpenCV zeroes the class scores below "thresh".
    text = re.sub(r"(?m)^thresh\s*=.*$", "", config.read_text())
    text = re.sub(r"\[(yolo|region)\]", r"[\1]\nthresh=0", text)
    network = cv2.dnn.readNetFromDarknet(np.frombuffer(text.encode(), np.uint8), np.fromfile(weights, np.uint8))
    network.enableWinograd(False)
    network.setInput(image)
    names = network.getUnconnectedOutLayersNames()
    return dict(zip(names, network.forward(names), strict=True))


@pytest.mark.parametrize(
    ("model", "name", "image", "shape"),
    [
        ("shufflenet_v2_imagenet", "image", "darknet/eagle.jpg", (2, 3, 224, 224)),
        ("facemask", "data", "facemask/demo2.jpg", (2, 3, 260, 260)),
        ("ppocr_v2_cls", "x", "text/7.jpg", (3, 3, 32, 100)),
        ("ppocr_v3_det", "x", "text/7.jpg", (1, 3, 320, 480)),
        ("ppocr_v3_det", "x", "text/7.jpg", (2, 3, 224, 160)),
    ],
)
def test_paddle_models_match_paddle(avocet, data, model, name, image, shape):
    folder = data / "models/paddle" / model
    inputs = {name: photo(data, image, shape, 120, 58)}
    assert_matches(avocet.tensors(folder, inputs), run_paddle(folder, inputs))


def test_a_declared_shape_can_be_replaced(avocet, data):
    folder = data / "models/paddle/ppocr_v2_cls"
    inputs = {"x": photo(data, "text/7.jpg", (2, 3, 48, 192), 127.5, 127.5)}
    avocet("convert", folder, "-o", avocet.scratch / "wide.avm", "--shape", "x=?x3x48x192")
    assert_matches(avocet.tensors(avocet.scratch / "wide.avm", inputs), run_paddle(folder, inputs))


@pytest.mark.parametrize("shape", [(1, 3, 240, 320), (2, 3, 333, 250)])
def test_blazeface_keeps_the_boxes_that_paddle_keeps(avocet, data, shape):
    folder = data / "models/paddle/blazeface"
    inputs = {"image": photo(data, "faces/1.jpg", shape, (104, 117, 123), 127.502231)}
    ((name, expected),) = run_paddle(folder, inputs).items()
    assert (expected[:, 1] > 0.9).any()
    actual = avocet.tensors(folder, inputs)[name]
    assert_matches({name: actual[:, :2]}, {name: expected[:, :2]})
    # Boxes whose scores differ only by rounding may come in either order, so each is paired with the nearest.
    nearest = np.abs(expected[:, None] - actual).max(axis=2).argmin(axis=1)
    assert len(set(nearest)) == len(actual)
    assert_matches({name: actual[nearest]}, {name: expected})


@pytest.mark.parametrize(
    ("model", "name", "image", "shape", "mean", "std"),
    [
        ("ultraface/version-RFB-320.onnx", "input", "faces/1.jpg", (1, 3, 240, 320), 127, 128),
        ("ultraface/version-slim-320.onnx", "input", "faces/1.jpg", (1, 3, 240, 320), 127, 128),
        ("ultraface/version-slim-320_without_postprocessing.onnx", "input", "faces/1.jpg", (1, 3, 240, 320), 127, 128),
        ("yolox_nano/yolox_nano_224.onnx", "images", "darknet/dog.jpg", (1, 3, 224, 224), 120, 58),
        ("yunet/yunet_n_320_320.onnx", "input", "faces/2.jpg", (1, 3, 320, 320), 0, 1),
        ("yunet/yunet_n_dynamic.onnx", "input", "faces/2.jpg", (1, 3, 160, 256), 0, 1),
        ("yunet/yunet_n_dynamic.onnx", "input", "faces/2.jpg", (2, 3, 192, 96), 0, 1),
        ("ppocr_v2_cls/model.onnx", "x", "text/7.jpg", (2, 3, 48, 192), 127.5, 127.5),
        ("ppocr_v2_cls/model.onnx", "x", "text/7.jpg", (1, 3, 32, 100), 127.5, 127.5),
        ("ppocr_v3_det/model.onnx", "x", "text/7.jpg", (1, 3, 320, 480), 120, 58),
        ("ppocr_v3_det/model.onnx", "x", "text/7.jpg", (2, 3, 224, 160), 120, 58),
    ],
)
def test_onnx_models_match_onnx_runtime(avocet, data, model, name, image, shape, mean, std):
    path = data / "models/onnx" / model
    inputs = {name: photo(data, image, shape, mean, std)}
    assert_matches(avocet.tensors(path, inputs), run_onnx(path, inputs))


@pytest.mark.parametrize("shape", [(1, 3, 320, 320), (2, 3, 160, 256)])
def test_yolo_fastest_matches_opencv(avocet, data, shape):
    config = data / "models/darknet/yolo_fastest_1.1/yolo-fastest-1.1.cfg"
    image = photo(data, "darknet/dog.jpg", shape)
    avocet(
        "convert",
        config,
        "-o",
        avocet.scratch / "open.avm",
        "--shape",
        "data=1x3x?x?" if shape[0] == 1 else "data=?x3x?x?",
    )
    actual = avocet.tensors(avocet.scratch / "open.avm", {"data": image})
    assert_matches(actual, run_darknet(config, config.with_suffix(".weights"), image))


DARKNET_LAYERS = """
[net]
width=48
height=32
channels=3
[convolutional]
batch_normalize=1
filters=8
size=3
stride=2
pad=1
activation=mish
[route]
layers=-1
groups=2
group_id=1
[convolutional]
filters=8
size=3
padding=1
groups=2
activation=swish
[shortcut]
from=0
activation=leaky
[avgpool]
[convolutional]
filters=8
size=1
activation=logistic
[scale_channels]
from=3
[maxpool]
size=2
stride=1
[maxpool]
size=5
stride=1
[maxpool]
size=2
stride=2
[upsample]
stride=2
[sam]
from=6
[reorg]
stride=2
[route]
layers=-1,9
"""
DARKNET_ANCHORS = "anchors=1,2,3,1.5,4,5\nnum=3\nclasses=2\n"


@pytest.mark.parametrize(
    ("head", "outputs"),
    [
        (
            "[convolutional]\nsize=1\nfilters=14\nactivation=linear\n[yolo]\nmask=0,2\nscale_x_y=1.2\n"
            + DARKNET_ANCHORS,
            14,
        ),
        (
            "[convolutional]\nsize=1\nfilters=7\nactivation=logistic\n[yolo]\nmask=1\nscale_x_y=2\nnew_coords=1\n"
            + DARKNET_ANCHORS,
            7,
        ),
        ("[convolutional]\nsize=1\nfilters=21\nactivation=linear\n[region]\nsoftmax=1\n" + DARKNET_ANCHORS, 21),
        ("[avgpool]\n[connected]\noutput=5\nactivation=relu\n[softmax]\n", 5),
    ],
    ids=["yolov4", "scaled-yolov4", "yolov2", "classifier"],
)
def test_each_darknet_layer_matches_opencv(avocet, tmp_path, head, outputs):
    random = np.random.default_rng(1)
    parts = [np.array([0, 2, 5, 0, 0], np.int32)]
    for lists, filters, inputs in [(4, 8, 27), (1, 8, 18), (1, 8, 8), (1, outputs, 40)]:
        parts.append(random.uniform(0.2, 0.6, lists * filters).astype(np.float32))
        parts.append(random.normal(0, inputs**-0.5, filters * inputs).astype(np.float32))
    (tmp_path / "m.weights").write_bytes(b"".join(part.tobytes() for part in parts))
    (tmp_path / "m.cfg").write_text(DARKNET_LAYERS + head)
    image = random.random((1, 3, 32, 48), np.float32)
    expected = run_darknet(tmp_path / "m.cfg", tmp_path / "m.weights", image)
    actual = avocet.tensors(tmp_path, {"data": image})
    if "[region]" in head:
        # In this layer OpenCV also suppresses overlapping boxes, by zeroing their scores.
        suppressed = expected["detection_out"] == 0
        assert suppressed[:, 5:].mean() < 0.8
        actual["detection_out"][suppressed] = 0
    assert_matches(actual, expected)


def test_architectures_convert_with_random_weights(avocet, data):
    sources = ["paddle/gesture_detect", "paddle/resnet50_fluid", "paddle/resnet50_pdmodel", "darknet/resnet50.cfg"]
    sources += ["darknet/yolov2-tiny.cfg", "darknet/yolov4-tiny.cfg", "onnx/light/light_inception_v1.onnx"]
    for source in sources:
        avocet("convert", data / "arch" / source, "-o", avocet.scratch / "random.avm", "--random-weights")
