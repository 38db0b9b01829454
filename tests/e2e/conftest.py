"""Fixtures for tests that drive the built programs as a user does."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("AVOCET_BUILD", ROOT / "build")) / "bin"
IMAGENET_FLAGS = ["--task", "classify", "--color", "rgb", "--resize", "center-crop"]
IMAGENET_FLAGS += ["--mean", "123.675,116.28,103.53", "--std", "58.395,57.12,57.375"]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and "CI" in os.environ:
        report.outcome = "failed"
        report.longrepr = f"a skipped test is a failure under CI: {report.longrepr}"
    return report


class Avocet:
    """The avocet command."""

    def __init__(self, scratch):
        self.scratch = scratch

    def __call__(self, *arguments, status=0, timeout=900):
        command = [BIN / "avocet", *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout)
        assert done.returncode == status, f"{command} ended with {done.returncode}:\n{done.stderr}"
        return done

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    def tensors(self, model, inputs, *arguments):
        """The model's outputs by name."""
        np.savez(self.scratch / "in.npz", **inputs)
        self("run", model, "--tensors", self.scratch / "in.npz", "--save", self.scratch / "out.npz", *arguments)
        with np.load(self.scratch / "out.npz") as outputs:
            return dict(outputs)


@pytest.fixture(scope="session")
def avocet(tmp_path_factory):
    return Avocet(tmp_path_factory.mktemp("avocet"))


@pytest.fixture(scope="session")
def bin_folder():
    return BIN


@pytest.fixture(scope="session")
def data():
    """The real models, photos and video."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs ../shared/data, which is absent")
    return folder


@pytest.fixture(scope="session")
def shufflenet_int8(avocet, data):
    model = avocet.scratch / "shufflenet.avm"
    source = data / "models/paddle/shufflenet_v2_imagenet"
    avocet("convert", source, "-o", model, *IMAGENET_FLAGS, "--calibrate", data / "images/imagenet/calibration")
    return model


@pytest.fixture(scope="session")
def yolo_int8(avocet, data):
    model = avocet.scratch / "yolo.avm"
    source = data / "models/darknet/yolo_fastest_1.1"
    avocet("convert", source, "-o", model, "--calibrate", data / "images/coco-val128")
    return model
