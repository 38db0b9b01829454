"""The benchmark networks: trained ResNets, and MobileNets with their real architecture and seeded random weights."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "deploy"))
import zoo  # noqa: E402

BUILD = Path(os.environ.get("AVOCET_BUILD", ROOT / "build"))
FOLDER = BUILD / "bench"


class MobileNet(zoo.Classifier):
    def __init__(self) -> None:
        super().__init__()
        self.random = np.random.default_rng(1)
        self.channels = 3

    def layer(
        self, x: str, channels: int, size: int, stride: int = 1, depthwise: bool = False, linear: bool = False
    ) -> str:
        shape = (channels, 1 if depthwise else self.channels, size, size)
        weights = self.random.normal(0, np.sqrt((1 if linear else 2) / np.prod(shape[1:])), shape)
        x = self.conv(x, weights, self.random.normal(0, 0.05, channels), stride, channels if depthwise else 1)
        self.channels = channels
        return x if linear else self.add("Clip", x, np.array(0), np.array(6))

    def classify(self, x: str) -> bytes:
        return self.finish(x, self.random.normal(0, self.channels**-0.5, (1000, self.channels)), np.zeros(1000))


def mobilenet_v1() -> bytes:
    net = MobileNet()
    x = net.layer("image", 32, 3, 2)
    for channels, repeats, stride in [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)]:
        for i in range(repeats):
            x = net.layer(net.layer(x, net.channels, 3, stride if i == 0 else 1, depthwise=True), channels, 1)
    return net.classify(x)


def mobilenet_v2() -> bytes:
    net = MobileNet()
    x = net.layer("image", 32, 3, 2)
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
            y = x if channels == 16 else net.layer(x, 6 * net.channels, 1)
            y = net.layer(
                net.layer(y, net.channels, 3, stride if i == 0 else 1, depthwise=True), channels, 1, linear=True
            )
            x = y if i == 0 else net.add("Add", x, y)
    return net.classify(net.layer(x, 1280, 1))


NETWORKS: dict[str, Callable[[], bytes]] = {
    "resnet18": lambda: zoo.resnet("resnet18"),
    "resnet50": lambda: zoo.resnet("resnet50"),
    "mobilenet_v1": mobilenet_v1,
    "mobilenet_v2": mobilenet_v2,
}


def avocet(*arguments: str | int | Path) -> Any:
    """What the command prints with --json."""
    done = subprocess.run([BUILD / "bin" / "avocet", *map(str, arguments), "--json"], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"avocet {' '.join(map(str, arguments))} failed:\n{done.stdout}{done.stderr}")
    return json.loads(done.stdout)


def onnx_file(name: str) -> Path:
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        zoo.write_whole(path, NETWORKS[name]())
    return path


def samples() -> list[Path]:
    """Seeded inputs as .npz files, all in one folder. They set the INT8 scales, on which speed does not depend."""
    folder = FOLDER / "samples"
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(2)
    paths = [folder / f"{i}.npz" for i in range(8)]
    for path in paths:
        patches = np.kron(random.normal(0, 1, (1, 3, 14, 14)), np.ones((16, 16)))
        np.savez(path, image=(patches + random.normal(0, 0.2, patches.shape)).astype(np.float32))
    return paths


def avm_file(name: str, int8: bool) -> Path:
    """Converted again whenever the command is newer than the file."""
    path = FOLDER / f"{name}{'_int8' if int8 else ''}.avm"
    if not path.exists() or path.stat().st_mtime < (BUILD / "bin" / "avocet").stat().st_mtime:
        avocet("convert", onnx_file(name), "-o", path, *(["--calibrate", samples()[0].parent] if int8 else []))
    return path
