#!/usr/bin/env python3
"""Downloads one of timm's trained ResNets from Hugging Face and writes it as ONNX, without needing PyTorch."""

import argparse
import hashlib
import os
import sys
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
from numpy.typing import NDArray

Array = NDArray[Any]

CACHE = Path(os.environ.get("AVOCET_CACHE", Path.home() / ".cache" / "avocet"))

# The repository, and the SHA-256 of its model.safetensors. Both models are under Apache-2.0.
RESNETS = {
    "resnet18": ("timm/resnet18.a1_in1k", "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"),
    "resnet50": ("timm/resnet50.a1_in1k", "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"),
}


def download(repository: str, name: str, sha256: str) -> bytes:
    """A file from Hugging Face, kept in the cache once its checksum is right."""
    cached = CACHE / "downloads" / sha256
    if cached.exists() and hashlib.sha256(content := cached.read_bytes()).hexdigest() == sha256:
        return content
    url = f"https://huggingface.co/{repository}/resolve/main/{name}"
    try:
        with urllib.request.urlopen(url, timeout=300) as reply:
            content = bytes(reply.read())
    except OSError as error:
        sys.exit(f"error: cannot download {url}: {error}")
    if hashlib.sha256(content).hexdigest() != sha256:
        sys.exit(
            f"error: {url} does not have the SHA-256 {sha256}\nhint: the download may have been cut short; try again"
        )
    write_whole(cached, content)
    return content


def write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(path)


class Classifier:
    """An ONNX graph from a 1x3x224x224 "image" to "logits", written layer by layer."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, operator: str, *operands: str | Array, name: str = "", **attributes: Any) -> str:
        name = name or f"{operator.lower()}{len(self.nodes)}"
        names = [x if isinstance(x, str) else self.constant(f"{name}.{i}", x) for i, x in enumerate(operands)]
        self.nodes.append(onnx.helper.make_node(operator, names, [name], name, **attributes))
        return name

    def constant(self, name: str, values: Array) -> str:
        self.constants.append(onnx.numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def conv(self, x: str, weights: Array, bias: Array, stride: int = 1, groups: int = 1, name: str = "") -> str:
        size = weights.shape[-1]
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        return self.add("Conv", x, weights, bias, name=name, group=groups, **window)

    def finish(self, x: str, weights: Array, bias: Array) -> bytes:
        self.add("Gemm", self.add("Flatten", self.add("GlobalAveragePool", x)), weights, bias, name="logits", transB=1)
        image = onnx.helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])
        logits = onnx.helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [1, len(bias)])
        graph = onnx.helper.make_graph(self.nodes, "classifier", [image], [logits], self.constants)
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)], ir_version=7)
        return bytes(model.SerializeToString())


def resnet(name: str) -> bytes:
    """The ONNX file, with batch norm folded in as PyTorch's exporter does. The weights' names give the structure."""
    repository, sha256 = RESNETS[name]
    state = safetensors.numpy.load(download(repository, "model.safetensors", sha256))
    net = Classifier()

    def conv(x: str, layer: str, norm: str, stride: int = 1) -> str:
        gain = state[f"{norm}.weight"] / np.sqrt(state[f"{norm}.running_var"] + 1e-5)
        bias = state[f"{norm}.bias"] - gain * state[f"{norm}.running_mean"]
        return net.conv(x, state[f"{layer}.weight"] * gain[:, None, None, None], bias, stride, name=layer)

    x = net.add("Relu", conv("image", "conv1", "bn1", 2))
    x = net.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in sorted(key.removesuffix(".conv1.weight") for key in state if key.endswith(".conv1.weight")):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        depth = 3 if f"{block}.conv3.weight" in state else 2
        y = x
        for i in range(1, depth + 1):
            y = conv(
                y if i == 1 else net.add("Relu", y),
                f"{block}.conv{i}",
                f"{block}.bn{i}",
                stride if i == depth - 1 else 1,
            )
        if f"{block}.downsample.0.weight" in state:
            x = conv(x, f"{block}.downsample.0", f"{block}.downsample.1", stride)
        x = net.add("Relu", net.add("Add", y, x))
    return net.finish(x, state["fc.weight"], state["fc.bias"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=RESNETS)
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    write_whole(arguments.output, resnet(arguments.model))


if __name__ == "__main__":
    main()
