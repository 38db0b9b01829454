"""Starts avocetd on a free loopback port, and reaches it as its users do."""

import functools
import json
import re
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import grpc
import onnx
import pytest
import tritonclient.grpc
from conftest import BIN, ROOT
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

PATIENCE = 60


def wait_for(condition, what):
    limit = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < limit, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


@functools.cache
def avocet_service():
    """The service as protoc reads it. The Python that Debian's protoc writes does not suit every protobuf."""
    command = ["protoc", f"--proto_path={ROOT}", "--descriptor_set_out=/dev/stdout", ROOT / "proto/avocet.proto"]
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString(subprocess.check_output(command)).file[0])
    return pool.FindServiceByName("avocet.v1.Avocet")


def refusal(call):
    """The status code's name and the message of a call that must fail."""
    with pytest.raises((grpc.RpcError, tritonclient.grpc.InferenceServerException)) as caught:
        call()
    error = caught.value
    if isinstance(error, grpc.RpcError):
        return error.code().name, error.details()
    return error.status().removeprefix("StatusCode."), error.message()


class Daemon:
    """A running avocetd. Leaving the `with` block stops it, and checks that it stopped cleanly."""

    def __init__(self, *arguments, environment=None):
        self.folder = tempfile.TemporaryDirectory()
        self.log_file = Path(self.folder.name) / "log"
        command = [BIN / "avocetd", "--grpc", "127.0.0.1:0", *map(str, arguments)]
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(command, stderr=log, env=environment)
        try:
            self.server = wait_for(self.address, "the daemon to listen")
        except BaseException:
            self.process.kill()
            raise
        self.channel = self.open_channel()
        self.triton = tritonclient.grpc.InferenceServerClient(self.server)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            self.process.kill()
            self.channel.close()
            self.triton.close()
            self.folder.cleanup()

    def address(self):
        assert self.process.poll() is None, self.log
        found = re.search(r"listening for gRPC on (\S+)\n", self.log)
        return found and found[1]

    def open_channel(self, **options):
        options |= {"max_receive_message_length": -1, "enable_http_proxy": 0}
        return grpc.insecure_channel(self.server, [(f"grpc.{key}", value) for key, value in options.items()])

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def stop(self, number=signal.SIGTERM):
        """How many seconds it took."""
        start = time.monotonic()
        self.process.send_signal(number)
        assert self.process.wait(PATIENCE) == 0, self.log
        return time.monotonic() - start

    def call(self, name, channel=None, /, **fields):
        """One call of Avocet's own service. That of a stream returns an iterator."""
        method = avocet_service().methods_by_name[name]
        request = message_factory.GetMessageClass(method.input_type)
        reply = message_factory.GetMessageClass(method.output_type)
        channel = channel or self.channel
        make = channel.unary_stream if method.server_streaming else channel.unary_unary
        stub = make(f"/avocet.v1.Avocet/{name}", request.SerializeToString, reply.FromString)
        return stub(request(**fields), timeout=10 * PATIENCE)

    def infer(self, model, inputs, **options):
        return self.triton.infer(model, triton_inputs(inputs), **options)


def triton_inputs(arrays):
    return [
        tritonclient.grpc.InferInput(name, x.shape, tritonclient.utils.np_to_triton_dtype(x.dtype)).set_data_from_numpy(
            x
        )
        for name, x in arrays.items()
    ]


def json_lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def convert_text(avocet, text, path, *flags):
    """Converts a graph in ONNX's text form to the .avm at `path`, and returns the ONNX file beside it."""
    source = path.with_suffix(".onnx")
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(f'<ir_version: 7, opset_import: ["" : 13]> {text}'), source)
    avocet("convert", source, "-o", path, *flags)
    return source


def convert_colour_classifier(avocet, folder):
    """Writes colour.avm, whose best class is an image's strongest colour."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "labels.txt").write_text("red\ngreen\nblue\n")
    text = """colour (float[1,3,32,32] image) => (float[1,3] scores) {
        means = GlobalAveragePool(image)
        flat = Flatten(means)
        scores = Softmax(flat)
    }"""
    flags = ["--task", "classify", "--color", "rgb", "--resize", "stretch", "--mean", "0,0,0", "--std", "32,32,32"]
    convert_text(avocet, text, folder / "colour.avm", *flags, "--labels", folder / "labels.txt")
