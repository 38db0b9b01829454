"""deploy/demo.sh with a user's own model and video, on the build that is being tested."""

import os
import signal
import subprocess

import cv2
import numpy as np
import pytest
from conftest import BIN, ROOT
from daemon_support import PATIENCE, convert_text

MODEL = """colour (float[1,3,16,16] image) => (float[1,3] scores)
<float[3,3,1,1] identity = {1, 0, 0, 0, 1, 0, 0, 0, 1}> {
    same = Conv(image, identity)
    means = GlobalAveragePool(same)
    scores = Flatten(means)
}"""


@pytest.fixture
def start_demo(avocet, tmp_path):
    """Starts it in a session of its own, as a terminal would, and checks afterwards that it left no file."""
    model = convert_text(avocet, MODEL, tmp_path / "my model.avm")
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue\n")
    (tmp_path / "temporary").mkdir()
    writer = cv2.VideoWriter(str(tmp_path / "my clip.avi"), cv2.VideoWriter_fourcc(*"MJPG"), 20, (64, 48))
    for _ in range(10):
        writer.write(np.full((48, 64, 3), (20, 220, 60), np.uint8))
    writer.release()
    flags = ["--task", "classify", "--color", "rgb", "--resize", "stretch", "--mean", "0,0,0", "--std", "32,32,32"]
    environment = os.environ | {"AVOCET_BUILD": str(BIN.parent), "TMPDIR": str(tmp_path / "temporary")}

    def start(*options):
        command = [ROOT / "deploy/demo.sh", "--model", model, "--source", "my clip.avi", "--port", "0", *options]
        command += ["--", *flags, "--labels", "labels.txt"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        # A shell's background job ignores Ctrl-C, and would pass that on.
        command = ["env", "--default-signal=INT", *command]
        return subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, start_new_session=True, **pipes)

    yield start
    assert not list((tmp_path / "temporary").iterdir())


def test_the_demo_shows_live_results_and_stops_by_itself(start_demo):
    demo = start_demo("--seconds", "2")
    output, errors = demo.communicate(timeout=PATIENCE)
    assert demo.returncode == 0, errors
    frames = [line for line in output.splitlines() if line.startswith("frame ")]
    assert frames and all(" ms  green " in line for line in frames)


def test_ctrl_c_stops_the_demo_and_its_daemon(start_demo, avocet):
    demo = start_demo("--seconds", str(10 * PATIENCE))
    server = next(line for line in demo.stderr if "--server" in line).split()[-1]
    assert any(line.startswith("frame ") for line in demo.stdout)
    os.killpg(demo.pid, signal.SIGINT)
    assert demo.communicate(timeout=PATIENCE)[1] == "" and demo.returncode == 0
    assert "no connection" in avocet("status", "--server", server, status=1).stderr
