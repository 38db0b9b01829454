"""Well-known networks as ONNX. The ResNets are trained; the others have their real architecture and seeded random
weights, and the detectors among them end before their decoding."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx

sys.path.append(str(Path(__file__).resolve().parents[1] / "deploy"))
import zoo  # noqa: E402

write_whole = zoo.write_whole

# What keeps the signal's variance through each activation.
GAINS = {"linear": 1.0, "relu": 2.0, "relu6": 2.0, "leaky": 1.9, "silu": 2.2}


class Map(NamedTuple):
    name: str
    channels: int


class Network(zoo.Classifier):
    def __init__(self, activation: str) -> None:
        super().__init__()
        self.random = np.random.default_rng(1)
        self.activation = activation
        self.image = Map("image", 3)

    def activate(self, x: str, activation: str) -> str:
        match activation:
            case "relu":
                return self.add("Relu", x)
            case "relu6":
                return self.add("Clip", x, np.array(0), np.array(6))
            case "leaky":
                return self.add("LeakyRelu", x, alpha=0.1)
            case "silu":
                return self.add("Mul", x, self.add("Sigmoid", x))
        return x

    def layer(
        self, x: Map, channels: int, size: int = 1, stride: int = 1, groups: int = 1, to: str = "", gain: float = 1
    ) -> Map:
        """A convolution, and the activation `to` or else the network's own."""
        to = to or self.activation
        shape = (channels, x.channels // groups, size, size)
        weights = self.random.normal(0, gain * np.sqrt(GAINS[to] / np.prod(shape[1:])), shape)
        window: dict[str, Any] = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [(size - 1) // 2] * 4}
        y = self.add("Conv", x.name, weights, self.random.normal(0, 0.05, channels), group=groups, **window)
        return Map(self.activate(y, to), channels)

    def depthwise(self, x: Map, size: int, stride: int) -> Map:
        return self.layer(x, x.channels, size, stride, x.channels)

    def residual(self, x: Map, narrow: int) -> Map:
        """The branch is weak, or a deep stack of these would grow without bound."""
        return self.sum(x, self.layer(self.layer(x, narrow), x.channels, 3, gain=0.3))

    def sum(self, a: Map, b: Map) -> Map:
        return Map(self.add("Add", a.name, b.name), a.channels)

    def concat(self, *parts: Map) -> Map:
        return Map(self.add("Concat", *(part.name for part in parts), axis=1), sum(part.channels for part in parts))

    def max_pool(self, x: Map, size: int, stride: int) -> Map:
        window: dict[str, Any] = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "auto_pad": "SAME_UPPER"}
        return Map(self.add("MaxPool", x.name, **window), x.channels)

    def upsample(self, x: Map, mode: str = "nearest") -> Map:
        return Map(self.add("Resize", x.name, "", np.array([1, 1, 2, 2]), mode=mode), x.channels)

    def inverted(self, x: Map, wide: int, channels: int, stride: int) -> Map:
        y = self.layer(
            self.depthwise(x if wide == x.channels else self.layer(x, wide), 3, stride), channels, to="linear"
        )
        return self.sum(x, y) if stride == 1 and channels == x.channels else y

    def classify(self, x: Map) -> bytes:
        return self.finish(x.name, self.random.normal(0, x.channels**-0.5, (1000, x.channels)), np.zeros(1000))

    def give(self, side: int, *outputs: Map) -> bytes:
        image = onnx.helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, side, side])
        results = [onnx.helper.make_tensor_value_info(x.name, onnx.TensorProto.FLOAT, None) for x in outputs]
        graph = onnx.helper.make_graph(self.nodes, "network", [image], results, self.constants)
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 13)], ir_version=7)
        return bytes(model.SerializeToString())


def mobilenet_v1_levels(net: Network) -> list[Map]:
    x, levels = net.layer(net.image, 32, 3, 2), []
    for channels, repeats, stride in [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)]:
        for i in range(repeats):
            x = net.layer(net.depthwise(x, 3, stride if i == 0 else 1), channels)
        levels.append(x)
    return levels


def mobilenet_v1(_side: int) -> bytes:
    net = Network("relu6")
    return net.classify(mobilenet_v1_levels(net)[-1])


def ssd_mobilenet_v1(side: int) -> bytes:
    net = Network("relu6")
    levels = mobilenet_v1_levels(net)[-2:]
    for channels in (512, 256, 256, 128):
        levels.append(net.layer(net.layer(levels[-1], channels // 2), channels, 3, 2))
    anchors = zip(levels, (3, 6, 6, 6, 6, 6), strict=True)
    return net.give(side, *(net.layer(x, count * size, to="linear") for x, count in anchors for size in (4, 91)))


def mobilenet_v2(_side: int) -> bytes:
    net = Network("relu6")
    x = net.layer(net.image, 32, 3, 2)
    for channels, repeats, stride in [
        (16, 1, 1),
        (24, 2, 2),
        (32, 3, 2),
        (64, 4, 2),
        (96, 3, 1),
        (160, 3, 2),
        (320, 1, 1),
    ]:
        for i in range(repeats):
            x = net.inverted(x, x.channels * (1 if channels == 16 else 6), channels, stride if i == 0 else 1)
    return net.classify(net.layer(x, 1280))


def yolov3_tiny(side: int) -> bytes:
    net = Network("leaky")
    x = net.image
    for channels in (16, 32, 64, 128, 256):
        skip = net.layer(x, channels, 3)
        x = net.max_pool(skip, 2, 2)
    x = net.layer(net.layer(net.max_pool(net.layer(x, 512, 3), 2, 1), 1024, 3), 256)
    coarse = net.layer(net.layer(x, 512, 3), 255, to="linear")
    x = net.layer(net.concat(net.upsample(net.layer(x, 128)), skip), 256, 3)
    return net.give(side, coarse, net.layer(x, 255, to="linear"))


def yolov3(side: int) -> bytes:
    net = Network("leaky")
    x, levels = net.layer(net.image, 32, 3), []
    for repeats in (1, 2, 8, 8, 4):
        x = net.layer(x, 2 * x.channels, 3, 2)
        for _ in range(repeats):
            x = net.residual(x, x.channels // 2)
        levels.append(x)
    outputs: list[Map] = []
    for narrow, skip in zip((512, 256, 128), reversed(levels), strict=False):
        x = net.layer(net.concat(net.upsample(net.layer(x, narrow)), skip) if outputs else skip, narrow)
        for _ in range(2):
            x = net.layer(net.layer(x, 2 * narrow, 3), narrow)
        outputs.append(net.layer(net.layer(x, 2 * narrow, 3), 255, to="linear"))
    return net.give(side, *outputs)


def yolov5n(side: int) -> bytes:
    net = Network("silu")

    def c3(x: Map, channels: int, repeats: int, shortcut: bool) -> Map:
        y = net.layer(x, channels // 2)
        for _ in range(repeats):
            y = net.residual(y, y.channels) if shortcut else net.layer(net.layer(y, y.channels), y.channels, 3)
        return net.layer(net.concat(y, net.layer(x, channels // 2)), channels)

    x, levels = net.layer(net.image, 16, 6, 2), []
    for count in (1, 2, 3, 1):
        x = c3(net.layer(x, 2 * x.channels, 3, 2), 2 * x.channels, count, True)
        levels.append(x)
    pyramid = [net.layer(x, 128)]
    for _ in range(3):
        pyramid.append(net.max_pool(pyramid[-1], 5, 1))
    x, laterals = net.layer(net.concat(*pyramid), 256), []
    for skip in (levels[2], levels[1]):
        laterals.append(net.layer(x, skip.channels))
        x = c3(net.concat(net.upsample(laterals[-1]), skip), skip.channels, 1, False)
    outputs = [x]
    for lateral in reversed(laterals):
        x = c3(net.concat(net.layer(x, x.channels, 3, 2), lateral), 2 * x.channels, 1, False)
        outputs.append(x)
    return net.give(side, *(net.layer(x, 255, to="linear") for x in outputs))


def unet(side: int) -> bytes:
    """With a quarter of the original's channels. It grows by transposed convolution and linear resizing in turn."""
    net = Network("relu")
    x = net.image
    skips: list[Map] = []
    for channels in (16, 32, 64, 128, 256):
        x = net.layer(net.layer(net.max_pool(x, 2, 2) if skips else x, channels, 3), channels, 3)
        skips.append(x)
    for level, skip in enumerate(reversed(skips[:-1])):
        if level % 2 == 0:
            weights = net.random.normal(0, x.channels**-0.5, (x.channels, skip.channels, 2, 2))
            x = Map(net.add("ConvTranspose", x.name, weights, strides=[2, 2]), skip.channels)
        else:
            x = net.upsample(x, "linear")
        x = net.layer(net.layer(net.concat(skip, x), skip.channels, 3), skip.channels, 3)
    return net.give(side, net.layer(x, 2, to="linear"))


class Entry(NamedTuple):
    build: Callable[[int], bytes]
    side: int = 224


NETWORKS = {
    "resnet18": Entry(lambda _side: zoo.resnet("resnet18")),
    "resnet50": Entry(lambda _side: zoo.resnet("resnet50")),
    "mobilenet_v1": Entry(mobilenet_v1),
    "mobilenet_v2": Entry(mobilenet_v2),
    "ssd_mobilenet_v1": Entry(ssd_mobilenet_v1, 300),
    "yolov3_tiny": Entry(yolov3_tiny, 416),
    "yolov3": Entry(yolov3, 416),
    "yolov5n": Entry(yolov5n, 640),
    "unet": Entry(unet, 256),
}
