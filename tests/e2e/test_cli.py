"""The avocet command, against NumPy, Pillow and the shared models."""

import io
import json
import os
import pty
import shutil
import subprocess

import cv2
import numpy as np
import onnx
import pytest
from PIL import Image, ImageOps

PIXELS = ["--color", "rgb", "--mean", "0", "--std", "1"]
IMAGENET = ["--color", "rgb", "--mean", "123.675,116.28,103.53", "--std", "58.395,57.12,57.375"]


def save_model(path, signature, body, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 13]> model {signature} {{ {body} }}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, path)
    return path


def identity(folder, shape, element="float"):
    return save_model(folder / "identity.onnx", f"({element}[{shape}] x) => ({element}[{shape}] y)", "y = Identity(x)")


def photo(width, height, seed=0):
    """Smooth, with colours that differ from place to place."""
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def model_input(avocet, image, width, height, *flags):
    """The pixels that a model of this size gets from the file."""
    folder = image.parent
    avocet("run", identity(folder, f"1,3,{height},{width}"), image, "--save", folder / "seen.npz", *PIXELS, *flags)
    return np.load(folder / "seen.npz")["y"][0].transpose(1, 2, 0)


@pytest.fixture
def classifier(tmp_path):
    """A small network, with the flags that describe it."""
    random = np.random.default_rng(0)
    source = save_model(
        tmp_path / "net.onnx",
        "(float[1,3,12,16] x) => (float[1,6] y)",
        "a = Conv(x, w) b = Relu(a) c = Conv(b, v) d = GlobalAveragePool(c) y = Flatten(d)",
        w=random.normal(0, 0.3, (8, 3, 3, 3)).astype("f"),
        v=random.normal(0, 0.3, (6, 8, 1, 1)).astype("f"),
    )
    return [source, "--task", "classify", *IMAGENET, "--resize", "stretch"]


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    for seed in range(12):
        photo(40, 30, seed).save(folder / f"{seed}.jpg")
    return folder


@pytest.mark.parametrize("source", [(1003, 601), (70, 45), (20, 90)])
def test_resizing_agrees_with_pillow(avocet, tmp_path, source):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (source[1], source[0], 3), np.uint8))
    image.save(tmp_path / "noise.png")
    seen = model_input(avocet, tmp_path / "noise.png", 64, 48, "--resize", "stretch")
    assert np.abs(seen - np.array(image.resize((64, 48), Image.Resampling.BILINEAR))).max() <= 1
    seen = model_input(avocet, tmp_path / "noise.png", 64, 48, "--resize", "center-crop")
    assert np.abs(seen - np.array(ImageOps.fit(image, (64, 48), Image.Resampling.BILINEAR))).max() <= 1


@pytest.mark.parametrize(("name", "orientation"), [*(("a.jpg", n) for n in range(2, 9)), ("a.png", 6), ("a.webp", 8)])
def test_large_photos_are_turned_upright_as_pillow_turns_them(avocet, tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    photo(800, 480).save(tmp_path / name, exif=exif, quality=95)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / name))
    seen = model_input(avocet, tmp_path / name, 64, 48, "--resize", "stretch")
    assert np.abs(seen - np.array(upright.resize((64, 48), Image.Resampling.BILINEAR))).mean() < 1


@pytest.mark.parametrize(
    ("mode", "name"),
    [("L", "a.jpg"), ("CMYK", "a.jpg"), ("LA", "a.png"), ("RGBA", "a.png"), ("P", "a.png"), ("RGBA", "a.tiff")],
)
def test_other_colour_modes_become_pillows_rgb(avocet, tmp_path, mode, name):
    photo(64, 48).convert(mode).save(tmp_path / name, progressive=True)
    seen = model_input(avocet, tmp_path / name, 64, 48, "--resize", "stretch")
    assert np.abs(seen - np.array(Image.open(tmp_path / name).convert("RGB"))).max() <= 1


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_sixteen_bits_are_scaled_to_eight(avocet, tmp_path, name):
    gray = np.array(photo(64, 48).convert("L"))
    Image.fromarray(gray.astype(np.uint16) * 257).save(tmp_path / name)
    assert np.abs(model_input(avocet, tmp_path / name, 64, 48, "--resize", "stretch") - gray[..., None]).max() <= 1


@pytest.mark.parametrize(
    ("element", "dtype"), [("float", ">f4"), ("double", "<f8"), ("int64", ">i8"), ("uint8", "u1"), ("bool", "?")]
)
@pytest.mark.parametrize(("save", "order"), [(np.savez, "F"), (np.savez_compressed, "C")])
def test_tensors_pass_as_numpy_wrote_them(avocet, tmp_path, element, dtype, save, order):
    array = (np.arange(24).reshape(2, 3, 4) % 7).astype(dtype, order=order)
    save(tmp_path / "in.npz", x=array)
    avocet("run", identity(tmp_path, "2,3,4", element), "--tensors", tmp_path / "in.npz", "--save", tmp_path / "o.npz")
    result = np.load(tmp_path / "o.npz")["y"]
    assert result.dtype == array.dtype.newbyteorder("=")
    assert np.array_equal(result, array)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.zeros((3, 2), "f")}, "must be float32 2x3, not float32 3x2"),
        ({"x": np.zeros((2, 3))}, "not float64"),
        ({"x": np.zeros((2, 3), "complex64")}, "astype"),
        ({"x": np.array([{}])}, "astype"),
        ({"input": np.zeros((2, 3), "f")}, 'holds "input", but the model takes "x"'),
    ],
)
def test_wrong_tensors_are_refused_and_nothing_is_written(avocet, tmp_path, arrays, message):
    np.savez(tmp_path / "in.npz", **arrays)
    model = identity(tmp_path, "2,3")
    done = avocet("run", model, "--tensors", tmp_path / "in.npz", "--save", tmp_path / "out.npz", status=1)
    assert done.stderr.startswith("error: ")
    assert message in done.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["identity.onnx", "in.npz"]


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "frobnicate",
        "convert m.onnx",
        "convert m.onnx -o m.avm --color purple",
        "convert m.onnx -o m.avm --mean 1,2",
        "convert m.onnx -o m.avm --shape 1x3",
        "run m.avm",
        "run m.avm a.jpg --threshold 7",
        "run m.avm a.jpg --device gpu",
        "run m.avm a.jpg b.jpg --draw out.jpg",
        "bench m.avm --runs 0",
        "inspect m.avm --board nonesuch",
    ],
)
def test_wrong_usage_ends_with_status_two(avocet, arguments):
    done = avocet(*arguments.split(), status=2)
    assert done.stderr.startswith("error: ")
    assert "\nhint: " in done.stderr
    assert not done.stdout


def test_convert_prints_the_recipe_and_stores_it(avocet, tmp_path, classifier, photos):
    (tmp_path / "labels.txt").write_text("a\nb\nc\nd\ne\nf\n")
    done = avocet("convert", *classifier, "--labels", tmp_path / "labels.txt", "-o", tmp_path / "m.avm")
    assert "mean = [123.675, 116.28, 103.53]" in done.stdout
    assert "--calibrate" in done.stderr
    result = avocet.json("run", tmp_path / "m.avm", photos / "0.jpg", "--save", tmp_path / "raw.npz")
    logits = np.load(tmp_path / "raw.npz")["y"][0]
    best = np.argsort(-logits)[:5]
    assert [found["label"] for found in result["classes"]] == ["abcdef"[index] for index in best]
    expected = np.exp(logits[best]) / np.exp(logits).sum()
    assert [found["score"] for found in result["classes"]] == pytest.approx(expected, abs=1e-5)


def test_a_failed_conversion_leaves_the_old_file(avocet, tmp_path, classifier):
    (tmp_path / "m.avm").write_text("old")
    (tmp_path / "none").mkdir()
    for flags, message in [
        (["--calibrate", tmp_path / "none"], "no photos"),
        (["--calibrate", "/dev/video987"], "no such camera"),
        (["--decoder", "yolo"], "needs one of the decoders classify"),
    ]:
        assert message in avocet("convert", *classifier, *flags, "-o", tmp_path / "m.avm", status=1).stderr
    assert "would replace" in avocet("convert", *classifier, "-o", classifier[0], status=1).stderr
    assert (tmp_path / "m.avm").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.avm", "net.onnx", "none"]


def test_a_truncated_model_is_named_as_such(avocet, tmp_path, classifier, photos):
    avocet("convert", *classifier, "-o", tmp_path / "m.avm")
    os.truncate(tmp_path / "m.avm", 500)
    assert "truncated" in avocet("run", tmp_path / "m.avm", photos / "0.jpg", status=1).stderr


def test_an_unreadable_image_does_not_stop_the_others(avocet, tmp_path, classifier, photos):
    os.truncate(photos / "1.jpg", 700)
    (tmp_path / "drawn").mkdir()
    images = [photos / f"{number}.jpg" for number in range(3)]
    done = avocet("run", *classifier, *images, "--draw", tmp_path / "drawn", status=1)
    assert [json.loads(line)["input"] for line in done.stdout.splitlines()] == [str(images[0]), str(images[2])]
    assert "1.jpg: the JPEG image is truncated" in done.stderr
    assert sorted(path.name for path in (tmp_path / "drawn").iterdir()) == ["0-drawn.jpg", "2-drawn.jpg"]


def calibrated(avocet, classifier, source):
    """The file, and how many samples went into it."""
    model = classifier[0].with_suffix(".avm")
    report = avocet.json("convert", *classifier, "-o", model, "--calibrate", source)["quantisation"]
    return model.read_bytes(), report["calibration_samples"] + report["held_out"] * report["checked_samples"]


def test_a_folder_as_people_keep_it_calibrates_like_a_tidy_one(avocet, tmp_path, classifier, photos):
    messy = tmp_path / "messy"
    for folder in "2024/day one", ".thumbnails":
        (messy / folder).mkdir(parents=True)
    for path in photos.iterdir():
        shutil.copy(path, messy / "2024/day one" / path.name.upper())
    photo(8, 8).save(messy / ".thumbnails/0.png")
    (messy / "._0.jpg").write_bytes(b"\0\5\26\7")
    (messy / "notes.txt").write_text("holiday")
    (messy / "cut.jpg").write_bytes((photos / "0.jpg").read_bytes()[:700])
    (messy / "loop").symlink_to(messy)
    os.mkfifo(messy / "pipe.jpg")
    model, samples = calibrated(avocet, classifier, messy)
    assert samples == 12
    assert model == calibrated(avocet, classifier, photos)[0]


def test_calibration_uses_the_stored_preprocessing(avocet, tmp_path, classifier):
    (tmp_path / "images").mkdir()
    pixels = np.stack([np.array(photo(16, 12, seed)) for seed in range(10)])
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"images/{number}.png")
    mean, std = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])
    np.savez(tmp_path / "stack.npz", x=((pixels - mean) / std).transpose(0, 3, 1, 2))
    assert calibrated(avocet, classifier, tmp_path / "images") == calibrated(avocet, classifier, tmp_path / "stack.npz")


def test_a_video_calibrates_on_frames_from_all_of_it(avocet, tmp_path, classifier):
    video = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 10, (64, 48))
    for seed in range(100):
        video.write(np.array(photo(64, 48, seed)))
    video.release()
    assert calibrated(avocet, classifier, tmp_path / "clip.avi")[1] == 64


def test_progress_shows_only_on_a_terminal(avocet, bin_folder, tmp_path, classifier, photos):
    arguments = ["convert", *classifier, "-o", tmp_path / "m.avm", "--calibrate", photos]
    assert "\r" not in avocet(*arguments).stderr
    terminal, device = pty.openpty()
    subprocess.run([bin_folder / "avocet", *arguments], stdout=subprocess.PIPE, stderr=device, check=True, timeout=60)
    with io.FileIO(terminal) as screen, io.FileIO(device):
        assert b"\r\x1b[K" in screen.read(4096)


def test_inspect_models_a_board_and_says_what_it_assumes(avocet, classifier, photos):
    plan = avocet.json("inspect", *classifier, "--calibrate", photos, "--board", "fz3")
    assert (plan["fpga_segments"], plan["fpga_mac_share"]) == (1, 1)
    assert sum(layer["multiply_adds"] for layer in plan["layers"]) == 10 * 14 * 8 * (27 + 6)
    times = {time["clock_mhz"]: time["fpga_ms"] for time in plan["modelled_time"]}
    assert times == pytest.approx({300: plan["fpga_cycles"] / 300e3, 250: plan["fpga_cycles"] / 250e3})
    done = avocet("inspect", *classifier, "--board", "fz3")
    assert "modelled" in done.stdout
    assert "assumption" in done.stdout
    assert "--calibrate" in done.stderr


def test_check_and_bench_report_on_every_layer(avocet, classifier, photos):
    report = avocet.json("check", *classifier, photos / "0.jpg", "--calibrate", photos, "--device", "cpu")
    assert report["passed"]
    assert any(layer["exact"] and layer["primitive"] == "Conv" for layer in report["layers"])
    trace = ["--trace", avocet.scratch / "trace.json"]
    timing = avocet.json("bench", *classifier, "--runs", 7, "--threads", 1, "--profile", *trace, "--device", "cpu")
    assert (timing["runs"], timing["fpga_cycles"]) == (7, 0)
    latency = timing["latency_ms"]
    assert 0 < latency["min"] <= latency["median"] <= latency["p99"]
    assert 1e3 / latency["p99"] <= timing["fps"] <= 1e3 / latency["min"]
    assert any("Conv" in layer["primitive"] for layer in timing["layers"])


def test_open_sizes_need_a_shape_to_be_timed(avocet, tmp_path):
    avocet("convert", identity(tmp_path, "N,3,H,W"), "-o", tmp_path / "m.avm")
    assert "--shape 'x=?x3x?x?'" in avocet("bench", tmp_path / "m.avm", status=1).stderr
    assert avocet.json("inspect", tmp_path / "m.avm", "--shape", "x=1x3x4x5")["outputs"][0]["shape"] == [1, 3, 4, 5]


def test_ops_lists_each_formats_operators(avocet):
    listed = {(row["format"], row["operator"]): row for row in avocet.json("ops")}
    for key in ("onnx", "Conv"), ("paddle", "conv2d"), ("darknet", "convolutional"):
        assert [listed[key][column] for column in ("supported", "int8", "fpga")] == [True, True, True]
    assert not listed["paddle", "multiclass_nms"]["fpga"]
    assert listed["paddle", "multiclass_nms"]["reason"]


def overlap(a, b):
    low, high = np.maximum(a[:2], b[:2]), np.minimum(a[2:], b[2:])
    shared = np.prod(np.clip(high - low, 0, None))
    return shared / (np.prod(np.subtract(a[2:], a[:2])) + np.prod(np.subtract(b[2:], b[:2])) - shared)


def test_yolox_finds_the_same_things_in_a_photo_that_lies_on_its_side(avocet, data, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    dog = Image.open(data / "images/demo/darknet/dog.jpg").resize((3072, 2304))
    dog.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "dog.jpg", exif=exif)
    flags = [*IMAGENET, "--decoder", "yolox", "--resize", "letterbox", "--align", "top-left"]
    flags += ["--labels", data / "images/labels/detection/coco.names", "--draw", tmp_path / "drawn.jpg"]
    result = avocet.json("run", data / "models/onnx/yolox_nano", tmp_path / "dog.jpg", *flags)
    found = {each["label"]: np.divide(each["box"], 4) for each in result["detections"]}
    # Model-labelled, in the pixels of the original.
    expected = {"dog": [130, 220, 315, 540], "bicycle": [120, 130, 570, 440], "car": [465, 75, 690, 170]}
    assert found.keys() == expected.keys()
    assert min(overlap(found[label], box) for label, box in expected.items()) > 0.65
    assert Image.open(tmp_path / "drawn.jpg").size == (3072, 2304)


def test_yunet_agrees_with_opencvs_face_detector(avocet, data, tmp_path):
    model = data / "models/onnx/yunet/yunet_n_320_320.onnx"
    Image.open(data / "images/demo/faces/1.jpg").crop((200, 0, 520, 320)).save(tmp_path / "faces.png")
    _, faces = cv2.FaceDetectorYN.create(str(model), "", (320, 320), 0.8).detect(cv2.imread(tmp_path / "faces.png"))
    flags = ["--color", "bgr", "--std", "1", "--resize", "stretch", "--parameter", "geometric_mean=true"]
    found = avocet.json("run", model, tmp_path / "faces.png", "--decoder", "yunet", "--threshold", 0.8, *flags)
    assert len(faces) > 10
    assert [each["score"] for each in found["detections"]] == pytest.approx(faces[:, 14], abs=1e-4)
    keypoints = np.array([each["keypoints"] for each in found["detections"]])
    assert np.abs(keypoints.reshape(-1, 10) - faces[:, 4:14]).max() < 0.05


def test_the_ssd_decoder_agrees_with_the_same_model_decoding_for_itself(avocet, data):
    def detect(name, *flags):
        flags = ["--color", "rgb", "--mean", 127, "--std", 128, "--resize", "stretch", *flags]
        model, image = data / "models/onnx/ultraface" / name, data / "images/demo/faces/1.jpg"
        result = avocet.json("run", model, image, "--parameter", "background=0", *flags)
        return np.array([each["box"] for each in result["detections"]])

    sizes = ",".join(f"{size},{size}" for size in (10, 16, 24, 32, 48, 64, 96, 128, 192, 256))
    anchors = ["strides=8,16,32,64", "anchor_counts=3,2,2,3", f"anchor_sizes={sizes}"]
    ours = detect(
        "version-slim-320_without_postprocessing.onnx", "--decoder=ssd", *(f"--parameter={a}" for a in anchors)
    )
    theirs = detect("version-slim-320.onnx", "--decoder=boxes")
    assert len(theirs) > 30
    assert np.abs(ours - theirs).max() < 0.05
