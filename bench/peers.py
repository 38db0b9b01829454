"""The other runtimes. Each runs in a process of its own: `peers.py convert|serve JOB`, where JOB is a Job as JSON.

A server answers on its standard output, first when it has saved its outputs, and then with a list of times in
milliseconds for each count of runs that it reads. Only NumPy is imported up front, so that the memory which a peer
adds can be told apart."""

import importlib.util
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Arrays = dict[str, Any]
Run = Callable[[Arrays], list[Any]]

# A benchmark reports to nobody.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", HF_HUB_DISABLE_TELEMETRY="1")


class Job(NamedTuple):
    peer: str
    source: str  # an ONNX file or a Paddle model
    file: str  # the peer's own form of it
    int8: bool
    samples: list[str]  # the first is timed, and all of them calibrate
    outputs: list[str]
    threads: int = 1
    saved: str = ""  # where the outputs go
    picture: dict[str, Any] | None = None  # to time a JPEG file to its result instead

    def inputs(self, index: int = 0) -> Arrays:
        return dict(np.load(self.samples[index]))


def simplify_onnx(job: Job) -> None:
    """Writes the source to the job's file with fixed shapes, and with constants and batch norms folded."""
    import onnx
    import onnxruntime

    model, inputs = onnx.load(job.source), job.inputs()
    for port in list(model.graph.input):
        if port.name not in inputs:
            model.graph.input.remove(port)
            continue
        for dimension, size in zip(port.type.tensor_type.shape.dim, inputs[port.name].shape, strict=True):
            dimension.dim_value = size
    model.ir_version = max(model.ir_version, 7)
    if model.opset_import[0].version < 13:
        model = onnx.version_converter.convert_version(model, 13)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = job.file
    onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def quantise_onnx(job: Job) -> None:
    """With uint8 activations and per-channel int8 weights, which is the fast form on x86."""
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):  # type: ignore[misc]
        rest = map(job.inputs, range(len(job.samples)))

        def get_next(self) -> Arrays | None:
            return next(self.rest, None)

    simplify_onnx(job)
    types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QInt8}
    quantization.quantize_static(job.file, job.file, Samples(), per_channel=True, **types)


def open_onnx_runtime(job: Job) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = job.threads
    session = onnxruntime.InferenceSession(job.file, options, providers=["CPUExecutionProvider"])
    return lambda inputs: list(session.run(None, inputs))


def paddle_files(source: str) -> tuple[Path, Path | None]:
    folder = Path(source)
    program = next(path for path in [*folder.glob("*.pdmodel"), folder / "__model__"] if path.exists())
    return program, next((path for path in [*folder.glob("*.pdiparams"), folder / "__params__"] if path.exists()), None)


def open_openvino(job: Job) -> Run:
    import openvino
    import openvino.frontend

    core = openvino.Core()
    if not Path(job.file).is_dir():
        model = core.read_model(job.file)
    else:
        # It knows a program and its weights by their suffixes alone. A folder holds a file for each weight.
        path, files = Path(job.file), paddle_files(job.file)
        if files[1]:
            path = Path(job.saved).with_suffix(".pdmodel")
            for name, target in zip((path, path.with_suffix(".pdiparams")), files, strict=True):
                name.unlink(missing_ok=True)
                name.symlink_to(str(target))
        reader = openvino.frontend.FrontEndManager().load_by_framework("paddle")
        model = reader.convert(reader.load(str(path)))
    model.reshape({name: list(array.shape) for name, array in job.inputs().items()})
    settings = {
        "INFERENCE_NUM_THREADS": job.threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": job.threads > 1,
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda inputs: list(request.infer(inputs, share_inputs=True, share_outputs=True).values())


def convert_for_ncnn(job: Job) -> None:
    package = importlib.util.find_spec("pnnx")
    assert package and package.origin
    folder = Path(job.file)
    folder.mkdir()
    (folder / "model.onnx").symlink_to(job.source)
    kinds = {"float32": "f32", "int64": "i64"}
    shapes = ",".join(f"{list(x.shape)}{kinds[x.dtype.name]}".replace(" ", "") for x in job.inputs().values())
    tool = Path(package.origin).with_name("pnnx")
    if subprocess.run([tool, "model.onnx", f"inputshape={shapes}", "fp16=0"], cwd=folder).returncode != 0:
        raise RuntimeError("its converter fails")
    for path in folder.iterdir():
        if path.name not in ("model.ncnn.param", "model.ncnn.bin"):
            path.unlink()


def open_ncnn(job: Job) -> Run:
    """It takes one image at a time."""
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = job.threads
    net.opt.use_vulkan_compute = net.opt.use_fp16_storage = net.opt.use_bf16_storage = False
    if net.load_param(f"{job.file}/model.ncnn.param") or net.load_model(f"{job.file}/model.ncnn.bin"):
        raise RuntimeError("it lacks a layer of the converted model")

    def one(arrays: list[Any]) -> list[Any]:
        arrays = [x.astype(np.int32) if x.dtype == np.int64 else x for x in arrays]
        with net.create_extractor() as extractor:
            for i, array in enumerate(arrays):
                extractor.input(f"in{i}", ncnn.Mat(array).clone())
            return [np.array(extractor.extract(f"out{i}")[1]) for i in range(len(job.outputs))]

    def run(inputs: Arrays) -> list[Any]:
        results = [one(list(item)) for item in zip(*inputs.values(), strict=True)]
        return results[0] if len(results) == 1 else [np.stack(parts) for parts in zip(*results, strict=True)]

    return run


def convert_for_mnn(job: Job) -> None:
    import _tools  # the converter itself; the mnnconvert command around it also sends usage reports

    # Its static quantiser aborts in the wheel. With 8-bit weights and "low" memory, it quantises as it runs.
    options = ["--weightQuantBits", "8"] if job.int8 else []
    _tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", job.source, "--MNNModel", job.file, *options])


def open_mnn(job: Job) -> Run:
    import MNN

    settings = {"backend": 0, "precision": "high", "numThread": job.threads, "memory": "low" if job.int8 else "normal"}
    manager = MNN.nn.create_runtime_manager((settings,))
    MNN.expr.set_global_executor_config(0, 1, job.threads)
    module = MNN.nn.load_module_from_file(
        job.file, list(job.inputs()), job.outputs, runtime_manager=manager, shape_mutable=False, rearrange=True
    )

    def variable(x: Any) -> Any:
        x, kind = (x, MNN.expr.float) if x.dtype == np.float32 else (x.astype(np.int32), MNN.expr.int)
        return MNN.expr.const(x, list(x.shape), MNN.expr.NCHW, kind)

    def run(inputs: Arrays, _alive: Any = manager) -> list[Any]:
        results = [MNN.expr.convert(y, MNN.expr.NCHW) for y in module.forward([variable(x) for x in inputs.values()])]
        return [y.read().copy() for y in results]

    return run


def convert_for_litert(job: Job) -> None:
    import tflite_writer

    samples = [list(job.inputs(i).values()) for i in range(len(job.samples))]
    simplify_onnx(job)
    content = tflite_writer.translate(job.file, job.inputs())
    Path(job.file).write_bytes(tflite_writer.quantise(content, samples) if job.int8 else content)


def open_litert(job: Job) -> Run:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(job.file, num_threads=job.threads)
    interpreter.allocate_tensors()
    ports, results = interpreter.get_input_details(), interpreter.get_output_details()

    def run(inputs: Arrays) -> list[Any]:
        for port, array in zip(ports, inputs.values(), strict=True):
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(port["index"]) for port in results]

    return run


def open_paddle_lite(job: Job) -> Run:
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(job.threads)
    from paddlelite import lite

    config = lite.CxxConfig()
    program, weights = paddle_files(job.file)
    if weights:
        config.set_model_file(str(program))
        config.set_param_file(str(weights))
    else:
        config.set_model_dir(job.file)
    places = [(lite.TargetType.X86, lite.PrecisionType.FP32), (lite.TargetType.Host, lite.PrecisionType.FP32)]
    config.set_valid_places([lite.Place(*place) for place in places])
    config.set_threads(job.threads)
    predictor = lite.create_paddle_predictor(config)

    def run(inputs: Arrays) -> list[Any]:
        for i, array in enumerate(inputs.values()):
            predictor.get_input(i).from_numpy(array)
        predictor.run()
        return [predictor.get_output(i).numpy() for i in range(len(job.outputs))]

    return run


class Peer(NamedTuple):
    package: str
    formats: tuple[str, ...]
    open: Callable[[Job], Run]
    convert: Callable[[Job], None] | None = None
    int8: str = ""  # "onnx" if it takes ONNX Runtime's quantised file; "own" if its conversion quantises


PEERS = {
    "ONNX Runtime": Peer("onnxruntime", ("onnx",), open_onnx_runtime, int8="onnx"),
    "OpenVINO": Peer("openvino", ("onnx", "paddle"), open_openvino, int8="onnx"),
    "ncnn": Peer("ncnn", ("onnx",), open_ncnn, convert_for_ncnn),
    "MNN": Peer("MNN", ("onnx",), open_mnn, convert_for_mnn, "own"),
    "LiteRT": Peer("ai-edge-litert", ("onnx",), open_litert, convert_for_litert, "own"),
    "Paddle Lite": Peer("paddlelite", ("paddle",), open_paddle_lite),
}
QUANTISER = "quantiser"


def from_picture(job: Job, run: Run) -> Run:
    """The usual OpenCV program: decode, make a blob, run, and pick the best classes or suppress the boxes."""
    import cv2

    assert job.picture
    cv2.setNumThreads(job.threads)
    file, mean, std = np.fromfile(job.picture["jpeg"], np.uint8), job.picture["mean"], job.picture["std"]
    ((name, sample),) = job.inputs().items()
    shift, scale = (np.array(x, np.float32).reshape(3, 1, 1) for x in (mean, np.reciprocal(np.array(std, float))))

    def whole(_inputs: Arrays) -> list[Any]:
        image = cv2.imdecode(file, cv2.IMREAD_COLOR)
        assert image is not None
        blob: Any = cv2.dnn.blobFromImage(image, size=sample.shape[:1:-1], swapRB=True)
        blob -= shift
        blob *= scale
        results = run({name: blob})
        if len(results) == 1:
            return [np.argsort(-results[0].ravel())[:5]]
        scores, boxes = results[0].reshape(-1, 2)[:, 1], results[1].reshape(-1, 4)
        scores, boxes = scores[scores > 0.5], boxes[scores > 0.5] * np.tile(image.shape[1::-1], 2)
        sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
        return [boxes[list(cv2.dnn.NMSBoxes(sized.tolist(), scores.tolist(), 0.5, 0.45))]]

    return whole


def resident_mib(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def serve(job: Job) -> None:
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # the peers print as they please
    before = resident_mib("VmRSS")
    inputs = job.inputs()
    run = PEERS[job.peer].open(job)
    run = from_picture(job, run) if job.picture else run
    np.savez(job.saved, *run(inputs))
    print("{}", file=answers)
    for line in sys.stdin:
        times = []
        for _ in range(int(line)):
            start = time.perf_counter()
            run(inputs)
            times.append(1000 * (time.perf_counter() - start))
        print(json.dumps({"ms": times, "mib": resident_mib("VmHWM"), "python_mib": before}), file=answers)


def main() -> None:
    job = Job(**json.loads(sys.argv[2]))
    convert = quantise_onnx if job.peer == QUANTISER else PEERS[job.peer].convert
    action = serve if sys.argv[1] == "serve" else convert
    assert action
    action(job)


if __name__ == "__main__":
    main()
