"""avocetd against Triton's own client and the avocet command."""

import os
import queue
import shutil
import signal
import socket
import subprocess

import cv2
import grpc
import numpy as np
import onnxruntime
import pytest
from conftest import BIN, ROOT
from daemon_support import (
    PATIENCE,
    Daemon,
    convert_colour_classifier,
    convert_text,
    json_lines,
    refusal,
    triton_inputs,
    wait_for,
)
from tritonclient.grpc import InferRequestedOutput, service_pb2, service_pb2_grpc

PAIR = """pair (float[N,4] a, float[N,4] b) => (float[N,4] sum, float[N,4] gate) {
    sum = Add(a, b)
    product = Mul(a, b)
    gate = Sigmoid(product)
}"""

# Its time grows with the cube of its input's length, so a small request can keep a worker busy.
SLOW = """slow (float[N,1] x) => (float y) {
    row = Transpose(x)
    square = Add(x, row)
    product = MatMul(square, square)
    y = ReduceMax<keepdims = 0>(product)
}"""

TYPES = {
    "FP64": ("double", np.float64, "fp64_contents"),
    "INT8": ("int8", np.int8, "int_contents"),
    "UINT8": ("uint8", np.uint8, "uint_contents"),
    "INT32": ("int32", np.int32, "int_contents"),
    "INT64": ("int64", np.int64, "int64_contents"),
    "BOOL": ("bool", np.bool_, "bool_contents"),
}


def pair_inputs(rows=3):
    random = np.random.default_rng(rows)
    return {name: random.standard_normal((rows, 4), dtype=np.float32) for name in "ab"}


def start_slow_request(daemon, outcomes, size=2500, **options):
    inputs = triton_inputs({"x": np.ones((size, 1), np.float32)})
    daemon.triton.async_infer("slow", inputs, lambda result, error: outcomes.put(error or result), **options)


def model_infer(daemon, **fields):
    return service_pb2_grpc.GRPCInferenceServiceStub(daemon.channel).ModelInfer(service_pb2.ModelInferRequest(**fields))


def run_avocetd(*arguments):
    return subprocess.run([BIN / "avocetd", *arguments], capture_output=True, text=True, timeout=PATIENCE)


@pytest.fixture(scope="module")
def models(avocet, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    convert_text(avocet, PAIR, folder / "pair.avm")
    convert_text(avocet, SLOW, folder / "slow.avm")
    convert_colour_classifier(avocet, folder)
    for name, (element, _, _) in TYPES.items():
        text = f"flip ({element}[2,3] x) => ({element}[3,2] y) {{ y = Transpose(x) }}"
        convert_text(avocet, text, folder / f"{name}.avm")
    for version, operator in ((2, "Neg"), (10, "Abs")):
        text = f"one (float[1] x) => (float[1] y) {{ y = {operator}(x) }}"
        convert_text(avocet, text, folder / f"versioned/{version}/model.avm")
    (folder / "truncated.avm").write_bytes((folder / "pair.avm").read_bytes()[:-20])
    return folder


@pytest.fixture(scope="module")
def running(models):
    with Daemon("--models", models, "--device", "cpu") as daemon:
        yield daemon


@pytest.fixture
def daemon(running):
    """The shared daemon, which must still serve whatever the test did to it."""
    yield running
    inputs = pair_inputs()
    np.testing.assert_array_equal(running.infer("pair", inputs).as_numpy("sum"), inputs["a"] + inputs["b"])


def test_health_and_metadata(daemon):
    triton = daemon.triton
    assert triton.is_server_live() and triton.is_server_ready() and triton.is_model_ready("pair")
    assert not triton.is_model_ready("absent") and not triton.is_model_ready("pair", "2")
    assert triton.get_server_metadata().name == "avocet"
    metadata = triton.get_model_metadata("pair")
    assert [(x.name, x.datatype, list(x.shape)) for x in metadata.inputs] == [(n, "FP32", [-1, 4]) for n in "ab"]
    assert [x.name for x in metadata.outputs] == ["sum", "gate"]
    assert refusal(lambda: triton.get_model_metadata("absent"))[0] == "NOT_FOUND"


@pytest.mark.parametrize("rows", [1, 3, 1_500_000])
def test_answers_as_onnx_runtime_does_at_any_size(daemon, models, rows):
    inputs = pair_inputs(rows)
    reply = daemon.infer("pair", dict(reversed(inputs.items())), request_id="mine")
    assert reply.get_response().id == "mine"
    expected = onnxruntime.InferenceSession(models / "pair.onnx").run(["sum", "gate"], inputs)
    for name, values in zip(["sum", "gate"], expected, strict=True):
        assert reply.as_numpy(name).shape == values.shape
        assert np.abs(reply.as_numpy(name) - values).max() < 1e-6


def test_a_real_model_answers_as_onnx_runtime_does(avocet, data, tmp_path):
    source = data / "models/onnx/ultraface/version-RFB-320.onnx"
    avocet("convert", source, "-o", tmp_path / "faces.avm")
    photo = cv2.imread(str(data / "images/demo/faces/1.jpg"))
    inputs = {"input": cv2.dnn.blobFromImage(photo, 1 / 128, (320, 240), (127, 127, 127), swapRB=True)}
    expected = onnxruntime.InferenceSession(source).run(["scores", "boxes"], inputs)
    with Daemon("--models", tmp_path) as daemon:
        reply = daemon.infer("faces", inputs)
    for name, values in zip(["scores", "boxes"], expected, strict=True):
        assert np.abs(reply.as_numpy(name) - values).max() < 1e-4 * np.ptp(values)


def test_only_requested_outputs_are_returned(daemon):
    reply = daemon.infer("pair", pair_inputs(), outputs=[InferRequestedOutput("gate")]).get_response()
    assert [x.name for x in reply.outputs] == ["gate"] and len(reply.raw_output_contents) == 1


@pytest.mark.parametrize("name", TYPES)
def test_typed_and_raw_contents_agree(daemon, name):
    _, dtype, field = TYPES[name]
    x = np.array([[0, 1, -2], [3, -100, 127]]).astype(dtype)
    np.testing.assert_array_equal(daemon.infer(name, {"x": x}).as_numpy("y"), x.T, strict=True)
    tensor = {"name": "x", "datatype": name, "shape": x.shape, "contents": {field: x.ravel().tolist()}}
    assert model_infer(daemon, model_name=name, inputs=[tensor]).raw_output_contents == [x.T.tobytes()]


def test_the_newest_version_is_the_default(daemon):
    inputs = {"x": np.float32([3])}
    assert daemon.triton.get_model_metadata("versioned").versions == ["2", "10"]
    assert daemon.infer("versioned", inputs).get_response().model_version == "10"
    assert daemon.infer("versioned", inputs, model_version="2").as_numpy("y") == [-3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": np.zeros((3, 5), np.float32)}, "its shape is 3x5, but the model takes ?x4"),
        ({"a": np.zeros(12, np.float32)}, "its shape is 12"),
        ({"a": np.zeros((3, 4), np.float16)}, "but the model takes FP32"),
        ({"a": np.zeros((2, 4), np.float32)}, "2x4"),
        ({"c": np.zeros((3, 4), np.float32)}, 'no input "c"; it has "a", "b"'),
        ({"a": None}, 'input "a" is missing'),
    ],
)
def test_a_wrong_tensor_is_an_invalid_argument(daemon, change, message):
    inputs = {name: x for name, x in (pair_inputs() | change).items() if x is not None}
    code, text = refusal(lambda: daemon.infer("pair", inputs))
    assert code == "INVALID_ARGUMENT" and message in text


@pytest.mark.parametrize(
    ("tensor", "fields", "message"),
    [
        ({}, {"raw_input_contents": [b"12345"]}, "it has 5 bytes"),
        ({}, {"raw_input_contents": [b"123456"] * 2}, "1 inputs but 2 raw_input_contents"),
        ({"shape": [-1, 3]}, {"raw_input_contents": [b"123456"]}, "negative"),
        ({"contents": {"int_contents": [1]}}, {}, "int_contents has 1 elements"),
        ({"contents": {"int_contents": [128] * 6}}, {}, "128 does not fit INT8"),
        ({"contents": {"int_contents": [1] * 6}}, {"raw_input_contents": [b"123456"]}, "although"),
        ({}, {"raw_input_contents": [b"123456"], "outputs": [{"name": "z"}]}, 'no output "z"'),
        ({"parameters": {"shared_memory_region": {"string_param": "r"}}}, {}, "not supported"),
    ],
)
def test_a_malformed_request_is_an_invalid_argument(daemon, tensor, fields, message):
    tensor = {"name": "x", "datatype": "INT8", "shape": [2, 3]} | tensor
    code, text = refusal(lambda: model_infer(daemon, model_name="INT8", inputs=[tensor], **fields))
    assert code == "INVALID_ARGUMENT" and message in text


def test_a_truncated_model_is_logged_and_not_ready(daemon, avocet):
    assert not daemon.triton.is_model_ready("truncated")
    code, text = refusal(lambda: daemon.infer("truncated", pair_inputs()))
    assert code == "UNAVAILABLE" and "truncated" in text.partition("not ready")[2]
    assert 'model "truncated" version 1 is not ready' in daemon.log
    listed = {x["name"]: x for x in avocet.json("model", "list", "--server", daemon.server)}
    assert not listed["truncated"]["ready"] and listed["truncated"]["error"] and listed["pair"]["ready"]


def test_status_tells_a_float_model_to_calibrate(daemon, avocet):
    assert avocet.json("status", "--server", daemon.server)["device"] == "cpu"
    assert "cannot use the FPGA; convert it with --calibrate" in avocet("status", "--server", daemon.server).stdout


def test_infer_prints_what_run_prints_and_outlasts_unreadable_images(daemon, avocet, models, tmp_path):
    blue, cut, absent = tmp_path / "blue.jpg", tmp_path / "cut.jpg", tmp_path / "absent.jpg"
    cv2.imwrite(str(blue), np.full((90, 120, 3), (200, 30, 30), np.uint8))
    cut.write_bytes(blue.read_bytes()[:200])
    done = avocet("infer", "colour", cut, absent, blue, "--server", daemon.server, status=1)
    assert f"{cut}: " in done.stderr and str(absent) in done.stderr and "2 of 3" in done.stderr
    assert json_lines(done) == json_lines(avocet("run", models / "colour.avm", blue))
    assert json_lines(done)[0]["classes"][0]["label"] == "blue"

    assert refusal(lambda: daemon.call("InferImage", model="colour", image=b"text"))[0] == "INVALID_ARGUMENT"
    assert "takes tensors" in avocet("infer", "pair", blue, "--server", daemon.server, status=1).stderr
    assert 'no model "absent"' in avocet("infer", "absent", blue, "--server", daemon.server, status=1).stderr


def test_a_command_says_when_no_daemon_answers(avocet):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        server = f"127.0.0.1:{silent.getsockname()[1]}"
        assert f"no connection to a daemon at {server}" in avocet("status", "--server", server, status=1).stderr
    assert "HOST:PORT" in avocet("status", "--server", "8001", status=2).stderr


def test_overload_and_oversized_messages_are_refused(models, tmp_path):
    config = tmp_path / "avocetd.toml"
    config.write_text(f'models = "{models}"\nthreads = 1\n[limits]\nworkers = 2\nqueued_requests = 1\nmessage_mib = 1')
    with Daemon("--config", config) as daemon:
        assert refusal(lambda: daemon.infer("pair", pair_inputs(100_000)))[0] == "RESOURCE_EXHAUSTED"
        outcomes = queue.Queue()
        for _ in range(3):
            start_slow_request(daemon, outcomes)
        first = outcomes.get(timeout=PATIENCE)
        assert first.status() == "StatusCode.RESOURCE_EXHAUSTED" and "overloaded" in first.message()
        assert daemon.infer("pair", pair_inputs()).as_numpy("sum").shape == (3, 4)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_a_running_request_finish_and_fails_the_queued(models, tmp_path, number):
    config = tmp_path / "avocetd.toml"
    config.write_text(f'models = "{models}"\nthreads = 1\nlimits.workers = 1')
    with Daemon("--config", config) as daemon:
        outcomes = queue.Queue()
        for _ in range(50):
            start_slow_request(daemon, outcomes, size=1000)
        wait_for(lambda: daemon.call("GetStatus").queued_requests > 20, "requests to queue")
        assert daemon.stop(number) < 5
        replies = [outcomes.get(timeout=PATIENCE) for _ in range(50)]
        assert daemon.log.endswith("stopped\n")
    answers = [x.as_numpy("y") for x in replies if not isinstance(x, Exception)]
    assert answers and all(y == 4000 for y in answers)
    assert "the daemon is stopping" in [x.message() for x in replies if isinstance(x, Exception)]


def test_a_run_that_will_not_end_does_not_hold_up_the_stop(models, tmp_path):
    config = tmp_path / "avocetd.toml"
    config.write_text(f'models = "{models}"\ndevice = "reference"\nlimits.workers = 1')
    with Daemon("--config", config) as daemon:
        outcomes = queue.Queue()
        for _ in range(2):
            start_slow_request(daemon, outcomes, size=4000)
        wait_for(lambda: daemon.call("GetStatus").queued_requests == 1, "a request to queue")
        assert daemon.stop() < 6
        assert all(outcomes.get(timeout=PATIENCE).status() == str(grpc.StatusCode.UNAVAILABLE) for _ in range(2))


def test_a_port_in_use_is_an_error(daemon, models):
    second = run_avocetd("--models", models, "--grpc", daemon.server)
    assert second.returncode == 1 and f"cannot listen on {daemon.server}" in second.stderr


def test_wrong_settings_end_the_daemon_before_it_listens(tmp_path):
    (tmp_path / "bad.toml").write_text('device = "cpu"\nmodel = "x"\n')
    start = ["--grpc", "127.0.0.1:0", "--models"]
    for arguments, status, message in [
        ([], 2, "--models"),
        ([*start, tmp_path / "absent"], 1, "cannot read the folder"),
        ([*start, tmp_path, "--device", "gpu"], 1, "gpu"),
        ([*start, tmp_path, "--camera", "door", "clip.mp4"], 2, "NAME SOURCE MODEL"),
        ([*start, tmp_path, "--camera", "door", "clip.mp4", "absent"], 1, 'no model "absent"'),
        (["--config", tmp_path / "bad.toml"], 1, 'line 2: unknown key "model"'),
        # Even without the check, the absent folder would keep this from listening.
        (["--models", tmp_path / "absent", "--grpc", "0.0.0.0:0"], 2, "--insecure-open-network"),
    ]:
        done = run_avocetd(*arguments)
        assert done.returncode == status and message in done.stderr, arguments


def test_systemd_is_told_of_the_start_and_the_stop(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(PATIENCE)
        with Daemon("--models", tmp_path, environment=os.environ | {"NOTIFY_SOCKET": str(tmp_path / "notify")}):
            assert manager.recv(100) == b"READY=1"
        assert manager.recv(100) == b"STOPPING=1"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "avocetd.service"
    unit.write_text((ROOT / "deploy/avocetd.service").read_text().replace("/usr/local/bin", str(BIN)))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0 and "avocetd.service" not in done.stderr, done.stderr
