"""Triton's client, the daemon, XRT and the RTL together."""

import shutil

import cv2
import numpy as np
from daemon_support import Daemon


def test_tritons_client_gets_the_cpus_bytes_from_the_simulated_fpga(avocet, data, shufflenet_int8, tmp_path):
    shutil.copy(shufflenet_int8, tmp_path / "shufflenet.avm")
    photo = sorted((data / "images/imagenet/evaluation").iterdir())[0]
    pixels = cv2.dnn.blobFromImage(cv2.imread(str(photo)), 1 / 255, (224, 224), swapRB=True, crop=True)
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).reshape(2, 1, 3, 1, 1)
    inputs = {"image": (pixels - mean) / deviation}
    ((name, expected),) = avocet.tensors(shufflenet_int8, inputs, "--device", "cpu").items()

    with Daemon("--models", tmp_path, "--device", "sim:fz3") as daemon:
        reply = daemon.infer("shufflenet", inputs)
        status = avocet.json("status", "--server", daemon.server)

    assert reply.as_numpy(name).argmax() == int(photo.name.split("_")[0])
    np.testing.assert_array_equal(reply.as_numpy(name), expected)
    (model,) = status["models"]
    assert status["device"] == "sim:fz3" and model["fail_overs"] == 0 and model["fpga_mac_share"] > 0.99
    assert reply.get_response().parameters["fpga_cycles"].int64_param == model["fpga_cycles"] > 0
