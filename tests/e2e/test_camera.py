"""Cameras in avocetd: files, RTSP streams, and what happens when they or their watchers misbehave."""

import contextlib
import itertools
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from daemon_support import Daemon, convert_colour_classifier, convert_text, json_lines, refusal, wait_for

RUNNING, DOWN, ENDED = 2, 3, 4
PASSWORD = "s3cr3t-word"
COLOURS = {"red": (0, 0, 255), "green": (0, 255, 0), "blue": (255, 0, 0)}
RATE, FRAMES = 20, 30


def colour_of_frame(number):
    return list(COLOURS)[number % FRAMES // 10]


def frames_of(stream, count=None):
    return list(itertools.islice((x.frame for x in stream if x.HasField("frame")), count))


def camera_named(daemon, name):
    return next(x for x in daemon.call("ListCameras").cameras if x.name == name)


@contextlib.contextmanager
def rtsp_server(pattern, port=0):
    """Yields the process and the port of a server whose picture is all one colour."""
    pipeline = (
        f"videotestsrc is-live=true pattern={pattern} ! video/x-raw,format=I420,width=160,height=120,framerate=20/1"
        " ! jpegenc ! rtpjpegpay name=pay0"
    )
    command = ["/usr/bin/python3", Path(__file__).with_name("rtsp_server.py"), str(port), "user", PASSWORD, pipeline]
    if subprocess.run([command[0], "-c", "import gi; gi.require_version('GstRtspServer', '1.0')"]).returncode != 0:
        pytest.skip("needs GStreamer's RTSP server: deploy/install-deps.sh test")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, int(process.stdout.readline())
        finally:
            process.kill()


def rtsp_url(port, password=PASSWORD):
    return f"rtsp://user:{password}@127.0.0.1:{port}/live"


@pytest.fixture(scope="module")
def folder(avocet, tmp_path_factory):
    """Holds models/, and media/ with a clip that is red, then green, then blue."""
    folder = tmp_path_factory.mktemp("cameras")
    convert_colour_classifier(avocet, folder / "models")
    text = "bulky (float[1,3,256,256] x) => (float[1,3,256,256] y) { y = Neg(x) }"
    flags = ["--task", "raw", "--color", "rgb", "--resize", "stretch", "--mean", "0,0,0", "--std", "1,1,1"]
    convert_text(avocet, text, folder / "models/bulky.avm", *flags)
    (folder / "media").mkdir()
    for name, rate in (("clip.avi", RATE), ("quick.avi", 100)):
        writer = cv2.VideoWriter(str(folder / "media" / name), cv2.VideoWriter_fourcc(*"MJPG"), rate, (64, 48))
        for number in range(FRAMES):
            writer.write(np.full((48, 64, 3), COLOURS[colour_of_frame(number)], np.uint8))
        writer.release()
    return folder


@pytest.fixture
def daemon(folder):
    with Daemon("--models", folder / "models", "--media", folder / "media", "--log-level", "debug") as daemon:
        yield daemon


def test_a_file_plays_at_its_own_rate_and_in_a_loop(daemon):
    daemon.call("AddCamera", name="clip", source="clip.avi", model="colour")
    frames = frames_of(daemon.call("WatchCamera", name="clip"), FRAMES + 5)
    assert [x.result.classes[0].label for x in frames] == [colour_of_frame(x.number) for x in frames]
    periods = np.diff([x.unix_time_us for x in frames]) / np.diff([x.number for x in frames]) / 1e6
    assert np.median(periods) == pytest.approx(1 / RATE, rel=0.25)


def test_the_stream_of_a_file_played_once_ends_with_its_last_frame(daemon):
    daemon.call("AddCamera", name="clip", source="clip.avi", model="colour", once=True)
    assert frames_of(daemon.call("WatchCamera", name="clip"))[-1].number == FRAMES - 1
    assert camera_named(daemon, "clip").state == ENDED


def test_the_commands_add_list_watch_and_remove(daemon, avocet, folder):
    server = ["--server", daemon.server]
    add = ["camera", "add", "front door", folder / "media/clip.avi", "--model", "colour", *server]
    assert avocet.json(*add)["state"] == "running"
    assert "already is a camera" in avocet(*add, status=1).stderr
    assert [x["name"] for x in avocet.json("camera", "list", *server)] == ["front door"]

    lines = json_lines(avocet("camera", "watch", "front door", "--frames", 3, "--json", *server))
    assert len(lines) == 3 and all(x["classes"][0]["label"] == colour_of_frame(x["frame"]) for x in lines)
    assert avocet("camera", "watch", "front door", "--seconds", 1, *server).stdout.startswith("frame ")
    wait_for(lambda: camera_named(daemon, "front door").watchers == 0, "the watchers to be forgotten")

    stream = daemon.call("WatchCamera", name="front door")
    next(stream)
    avocet("camera", "remove", "front door", *server)
    frames_of(stream)
    assert avocet.json("camera", "list", *server) == []
    assert "no camera" in avocet("camera", "watch", "front door", *server, status=1).stderr


def test_a_missing_or_forbidden_camera_is_refused_and_the_daemon_serves_on(daemon, folder, tmp_path):
    (folder / "media/text.mp4").write_text("not a video")
    shutil.copy(folder / "media/clip.avi", tmp_path)
    for source, expected in [
        ("/dev/video987", "UNAVAILABLE"),
        ("text.mp4", "UNAVAILABLE"),
        ("absent.mp4", "NOT_FOUND"),
        (str(tmp_path / "clip.avi"), "PERMISSION_DENIED"),
    ]:
        code, text = refusal(lambda source=source: daemon.call("AddCamera", name="a", source=source, model="colour"))
        assert code == expected and source in text
    assert refusal(lambda: daemon.call("AddCamera", name="a", source="clip.avi", model="absent"))[0] == "NOT_FOUND"
    assert not daemon.call("ListCameras").cameras
    daemon.call("AddCamera", name="a", source="clip.avi", model="colour")
    assert frames_of(daemon.call("WatchCamera", name="a"), 1)


def test_a_configured_camera_that_is_missing_says_so_and_starts_when_it_appears(avocet, folder, tmp_path):
    config = tmp_path / "avocetd.toml"
    config.write_text('[[camera]]\nname = "late"\nsource = "late.avi"\nmodel = "colour"\n')
    other = ["--camera", "other", folder / "media/clip.avi", "colour"]
    with Daemon("--config", config, "--models", folder / "models", *other) as daemon:
        error = avocet("camera", "watch", "late", "--server", daemon.server, status=1).stderr
        assert 'camera "late" is down' in error and "late.avi" in error
        assert frames_of(daemon.call("WatchCamera", name="other"), 1)
        (tmp_path / "late.avi").symlink_to(folder / "media/clip.avi")
        wait_for(lambda: camera_named(daemon, "late").state == RUNNING, "the camera to start")
        assert frames_of(daemon.call("WatchCamera", name="late"), 1)


def test_a_camera_whose_certificate_cannot_be_checked_is_refused(folder):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        camera = ["--camera", "door", f"rtsps://127.0.0.1:{unused.getsockname()[1]}/live", "colour"]
        with Daemon("--models", folder / "models", *camera) as daemon:
            assert (
                "certificate could not be checked" in refusal(lambda: list(daemon.call("WatchCamera", name="door")))[1]
            )


def test_a_slow_watcher_loses_only_its_own_results_and_does_not_hold_up_the_stop(daemon):
    daemon.call("AddCamera", name="clip", source="quick.avi", model="bulky")
    with daemon.open_channel(use_local_subchannel_pool=1, **{"http2.bdp_probe": 0}) as channel:
        slow = daemon.call("WatchCamera", channel, name="clip")
        next(slow)
        quick = daemon.call("WatchCamera", name="clip")
        assert sum(x.lost for x in itertools.islice(quick, 60)) == 0
        assert any(x.lost > 0 for x in itertools.islice(slow, 30))
        assert daemon.stop() < 3
        assert daemon.log.endswith("stopped\n")


def test_sigterm_ends_open_streams_with_its_reason(daemon):
    daemon.call("AddCamera", name="clip", source="clip.avi", model="colour")
    stream = daemon.call("WatchCamera", name="clip")
    next(stream)
    assert daemon.stop() < 3
    assert refusal(lambda: list(stream)) == ("UNAVAILABLE", "the daemon is stopping")


def test_an_rtsp_stream_that_drops_is_reconnected_and_its_password_never_shown(daemon):
    with rtsp_server("red") as (_, port):
        wrong = rtsp_url(port, f"not-{PASSWORD}")
        code, text = refusal(lambda: daemon.call("AddCamera", name="door", source=wrong, model="colour"))
        assert code == "UNAVAILABLE" and f"127.0.0.1:{port}" in text and "401" in text
        added = daemon.call("AddCamera", name="door", source=rtsp_url(port), model="colour")
        stream = daemon.call("WatchCamera", name="door")
        assert frames_of(stream, 1)[0].result.classes[0].label == "red"
    down = next(x.camera for x in stream if x.HasField("camera"))
    assert down.state == DOWN and down.error
    with rtsp_server("blue", port):
        assert next(x.camera for x in stream if x.camera.state == RUNNING).reconnections == 1
        assert frames_of(stream, 2)[1].result.classes[0].label == "blue"
    assert PASSWORD not in f"{text} {added} {down} {daemon.call('GetStatus')} {daemon.log}"


def test_a_frozen_camera_holds_up_neither_another_nor_its_removal_nor_the_stop(daemon):
    with rtsp_server("red") as (server, port), ThreadPoolExecutor() as pool:
        daemon.call("AddCamera", name="frozen", source=rtsp_url(port), model="colour")
        server.send_signal(signal.SIGSTOP)
        opening = pool.submit(daemon.call, "AddCamera", name="opening", source=rtsp_url(port), model="colour")
        wait_for(lambda: len(daemon.call("ListCameras").cameras) == 2, "the second camera to be tried")
        start = time.monotonic()
        daemon.call("AddCamera", name="clip", source="clip.avi", model="colour")
        assert len(frames_of(daemon.call("WatchCamera", name="clip"), 5)) == 5
        daemon.call("RemoveCamera", name="frozen")
        daemon.stop()
        assert time.monotonic() - start < 4
        assert "closed before its first frame" in refusal(opening.result)[1]


def overlap(a, b):
    """Intersection over union."""
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def opencv_best_boxes(data, numbers):
    """The surest box in each of these frames, by OpenCV's own run of the float model."""
    stem = data / "models/darknet/yolo_fastest_1.1/yolo-fastest-1.1"
    net = cv2.dnn.readNetFromDarknet(f"{stem}.cfg", f"{stem}.weights")
    video = cv2.VideoCapture(str(data / "video/car-detection.mp4"))
    for number in range(max(numbers) + 1):
        picture = video.read()[1]
        if number in numbers:
            net.setInput(cv2.dnn.blobFromImage(picture, 1 / 255, (320, 320), swapRB=True))
            rows = np.vstack(net.forward(net.getUnconnectedOutLayersNames()))
            centre, size = rows[rows[:, 5:].max(axis=1).argmax(), :4].reshape(2, 2) * picture.shape[1::-1]
            yield number, np.concatenate([centre - size / 2, centre + size / 2])


@pytest.fixture(scope="module")
def road(avocet, data, yolo_int8, tmp_path_factory):
    """For each of two detectors, the detections that a client receives from car-detection.mp4, by frame."""
    models = tmp_path_factory.mktemp("road")
    shutil.copy(yolo_int8, models / "yolo.avm")
    flags = ["--task", "detect", "--decoder", "yolox", "--resize", "letterbox", "--align", "top-left", "--color", "rgb"]
    flags += ["--mean", "123.675,116.28,103.53", "--std", "58.395,57.12,57.375"]
    flags += ["--labels", data / "images/labels/detection/coco.names"]
    avocet("convert", data / "models/onnx/yolox_nano/yolox_nano_224.onnx", "-o", models / "yolox.avm", *flags)

    def receive(model):
        daemon.call("AddCamera", name=model, source="car-detection.mp4", model=model, once=True)
        stream = (x.frame for x in daemon.call("WatchCamera", name=model))
        return model, {x.number: x.result.detections for x in itertools.takewhile(lambda x: x.number < 240, stream)}

    with (
        ThreadPoolExecutor() as pool,
        Daemon("--models", models, "--media", data / "video", "--device", "cpu") as daemon,
    ):
        return dict(pool.map(receive, ["yolo", "yolox"]))


# Model-labelled from the frames: a white car passes, the road is empty, then a red and a silver car pass.
WHITE_CAR, EMPTY_ROAD, TWO_CARS = range(56, 112), range(120, 175), range(184, 240)


def test_a_client_receives_the_cars_as_a_stream(road):
    with_car = {number for number, found in road["yolox"].items() if any(x.label == "car" for x in found)}
    assert with_car & set(WHITE_CAR) and with_car & set(TWO_CARS)
    assert with_car <= {*WHITE_CAR, *TWO_CARS}


def test_the_streams_boxes_are_those_that_opencv_finds_on_the_cars(road, data):
    """Seen from above, these cars are mostly "cell phone" to YOLO-Fastest, in OpenCV too. So boxes are compared."""
    found = road["yolo"]
    empty, whole_white, whole_two = (found.keys() & span for span in (EMPTY_ROAD, range(76, 96), range(204, 220)))
    assert empty and whole_white and whole_two
    assert not any(found[number] for number in empty)
    for number, expected in opencv_best_boxes(data, whole_white | whole_two):
        boxes = [np.array([x.box.x1, x.box.y1, x.box.x2, x.box.y2]) for x in found[number]]
        assert max((overlap(box, expected) for box in boxes), default=0) > 0.6, number
