"""Real models through XRT on the simulated RTL."""

import itertools
import json

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

DEVICE = "sim:fz3"


def is_convolution(layer):
    return layer["primitive"].startswith("Conv")


@pytest.fixture(params=["shufflenet_int8", "yolo_int8"])
def model(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def photo(data):
    return data / "images/demo/darknet/dog.jpg"


def test_a_model_is_one_segment_with_every_convolution_on_the_fpga(avocet, model):
    plan = avocet.json("inspect", model, "--board", "fz3")
    assert plan["fpga_segments"] == 1
    assert plan["fpga_mac_share"] == 1
    assert {layer["driver"] for layer in plan["layers"] if is_convolution(layer)} == {"fpga"}
    on_cpu = [layer for layer in plan["layers"] if layer["driver"] == "cpu"]
    assert on_cpu
    assert all(layer["reason"] for layer in on_cpu)


def test_every_layer_on_the_rtl_gives_the_reference_bytes(avocet, model, photo):
    report = avocet.json("check", model, photo, "--device", DEVICE)
    assert report["passed"]
    on_fpga = [layer for layer in report["layers"] if layer["driver"] == "fpga"]
    assert sum(map(is_convolution, on_fpga)) > 50
    assert all(layer["exact"] and layer["mismatches"] == 0 for layer in on_fpga)


def test_the_rtl_gives_the_cpus_result_in_the_predicted_cycles(avocet, model, photo):
    on_cpu = avocet.json("run", model, photo, "--device", "cpu")
    on_fpga = avocet.json("run", model, photo, "--device", DEVICE)
    key = "classes" if "classes" in on_cpu else "detections"
    assert on_cpu[key]
    assert on_fpga[key] == on_cpu[key]
    predicted = avocet.json("inspect", model, "--board", "fz3")["fpga_cycles"]
    assert predicted == pytest.approx(on_fpga["fpga_cycles"], rel=0.05)


def save_convolutions_around_a_softmax(path, shape, random):
    def weights(name, outputs, inputs):
        return numpy_helper.from_array(random.normal(0, 0.2, (outputs, inputs, 3, 3)).astype(np.float32), name)

    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["x", "w1"], ["a"], pads=[1] * 4),
            helper.make_node("Softmax", ["a"], ["b"], axis=1),
            # A quotient of two activations has no integer form, which keeps the softmax in float too.
            helper.make_node("Exp", ["b"], ["e"]),
            helper.make_node("Div", ["a", "e"], ["c"]),
            helper.make_node("Conv", ["c", "w2"], ["y"], pads=[1] * 4),
        ],
        "sandwich",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 5, *shape[2:]])],
        [weights("w1", 8, shape[1]), weights("w2", 5, 8)],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)


def test_a_cpu_only_layer_in_the_middle_runs_between_two_fpga_segments(avocet, tmp_path):
    random, shape = np.random.default_rng(1), [1, 3, 20, 24]
    save_convolutions_around_a_softmax(tmp_path / "sandwich.onnx", shape, random)
    samples = tmp_path / "samples"
    samples.mkdir()
    for index in range(8):
        np.savez(samples / f"{index}.npz", x=random.normal(size=shape).astype(np.float32))
    model = tmp_path / "sandwich.avm"
    avocet("convert", tmp_path / "sandwich.onnx", "-o", model, "--calibrate", samples)

    plan = avocet.json("inspect", model, "--board", "fz3")
    work = [layer for layer in plan["layers"] if is_convolution(layer) or layer["primitive"] == "Softmax"]
    assert [driver for driver, _ in itertools.groupby(layer["driver"] for layer in work)] == ["fpga", "cpu", "fpga"]
    assert plan["fpga_segments"] == 2

    inputs = {"x": random.normal(size=shape).astype(np.float32)}
    on_fpga = avocet.tensors(model, inputs, "--device", DEVICE)["y"]
    assert np.array_equal(on_fpga, avocet.tensors(model, inputs, "--device", "cpu")["y"])
    assert np.ptp(on_fpga) > 0
    assert avocet.json("check", model, "--device", DEVICE)["passed"]


@pytest.fixture(scope="module")
def small_models(avocet):
    """Two that differ in their input."""
    paths = []
    for shape in ([1, 3, 20, 24], [1, 6, 32, 16]):
        random, folder = np.random.default_rng(1), avocet.scratch / f"small_{shape[1]}"
        folder.mkdir()
        np.savez(folder / "sample.npz", x=random.normal(size=shape).astype(np.float32))
        weights = numpy_helper.from_array(random.normal(0, 0.2, (24, shape[1], 5, 5)).astype(np.float32), "w")
        graph = helper.make_graph(
            [helper.make_node("Conv", ["x", "w"], ["y"], name="only")],
            "small",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
            [weights],
        )
        paths.append(folder.with_suffix(".avm"))
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), folder.with_suffix(".onnx"))
        avocet("convert", folder.with_suffix(".onnx"), "-o", paths[-1], "--calibrate", folder)
    return paths


def test_models_share_the_fpga_and_requests_wait_in_its_queue(avocet, small_models):
    ours, other = small_models
    alone = avocet.json("bench", ours, "--device", DEVICE, "--runs", 3)
    assert (alone["fpga_queue"]["runs"], alone["fpga_queue"]["waiting_runs"]) == (3, 0)
    shared = avocet.json("bench", ours, "--device", DEVICE, "--runs", 12, "--in-flight", 3, "--beside", other)
    assert shared["runs"] == 12 and shared["fpga_cycles"] == alone["fpga_cycles"]
    assert shared["fpga_queue"]["runs"] > 12 and shared["fpga_queue"]["waiting_runs"] >= 6


def test_a_profile_writes_a_trace_whose_slices_nest(avocet, small_models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = avocet.json("bench", small_models[0], "--device", DEVICE, "--runs", 4, "--in-flight", 2, "--profile")
    assert report["trace"] == "small_3.trace.json"
    events = json.loads((tmp_path / report["trace"]).read_text())["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    tracks = {name: [e for e in events if e["ph"] == "X" and e["tid"] == tid] for tid, name in names.items()}
    assert {event["name"] for event in tracks["fpga matrix (modelled)"]} == {"only"}
    assert sum(event["name"] == "run" for event in events) == 4
    for slices in tracks.values():
        for a, b in itertools.combinations(sorted(slices, key=lambda event: (event["ts"], -event["dur"])), 2):
            assert a["ts"] + a["dur"] <= b["ts"] or a["ts"] + a["dur"] >= b["ts"] + b["dur"]


def test_inspect_bounds_each_layer_and_no_model_beats_its_bound(avocet, model):
    plan = avocet.json("inspect", model, "--board", "fz5")
    assert sum(layer["cycles"] for layer in plan["layers"]) == plan["fpga_cycles"]
    assert all(max(layer["bound"].values()) > 0 for layer in plan["layers"] if is_convolution(layer))
    assert plan["fpga_cycles"] / 3 < max(plan["fpga_bound"].values()) < plan["fpga_cycles"]
