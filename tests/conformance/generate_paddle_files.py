"""Writes the pack of Paddle 1 programs and Paddle Lite files. Paddle 1.8 gives the expected values.

usage: generate_paddle_files.py PYTHON OPT...

PYTHON has paddlepaddle 1.8. Each OPT is the paddle_lite_opt of a release of paddlelite, the newest first.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pack import PACKS, Case, Run, write_pack

SOURCE = "paddle 1.8"
FLUID_CALLS = ("fill_constant", "reduce_mean", "reduce_sum", "sigmoid_cross_entropy_with_logits")


def runs_of(model: Path) -> list[Run]:
    return [Run(dict(np.load(model / "inputs.npz")), list(np.load(model / "outputs.npz").values()))]


def program_files(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in ("model", "params") if (folder / name).exists()}


def optimise(tool: str, model: Path, *flags: str, **settings: str) -> Path:
    command = [tool, f"--model_file={model}/model", f"--param_file={model}/params", f"--optimize_out={model}/lite"]
    command += ["--valid_targets=arm", "--optimize_out_type=naive_buffer", *flags]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | settings)
    return model / "lite.nb"


def lite_case(name: str, model: Path, file: Path, atol: float = 2e-5) -> Case:
    content = file.read_bytes()
    release = content[2:18].split(b"\0")[0].decode()
    name = f"lite {release} format {content[0]} {model.name} {name}".strip()
    return Case(name, [], SOURCE, {"model.nb": content}, runs_of(model), atol=atol)


def cases(folder: Path, tools: list[str]) -> Iterator[Case]:
    for model in sorted(folder.iterdir()):
        rows = [f"paddle-api:paddle.fluid.layers.{model.name}"] if model.name in FLUID_CALLS else []
        # A sum that lies on a tie may round the other way, which moves a quantised model's results by a step.
        atol = 0.02 if model.name.startswith("int8") else 2e-5
        yield Case(f"paddle1 {model.name}", rows, SOURCE, program_files(model), runs_of(model), atol=atol)
        for tool in tools if not rows else []:
            yield lite_case("", model, optimise(tool, model), atol)

    newest, model = tools[0], folder / "classifier"
    yield lite_case("", model, optimise(newest, model, PADDLE_LITE_MODEL_VERSION1="1"))
    yield lite_case("fp16", model, optimise(newest, model, "--enable_fp16=true"))
    yield lite_case("x86", model, optimise(newest, model, "--valid_targets=x86"))
    for bits, atol in ((8, 0.1), (16, 1e-3)):
        shrunk = optimise(newest, model, "--quant_model=true", f"--quant_type=QUANT_INT{bits}")
        yield lite_case(f"{bits}-bit weights", model, shrunk, atol)
    optimise(newest, model, "--optimize_out_type=protobuf")
    yield Case("lite protobuf classifier", [], SOURCE, program_files(model / "lite"), runs_of(model), atol=2e-5)

    whole = optimise(newest, model).read_bytes()
    yield Case("lite truncated", [], SOURCE, {"model.nb": whole[:-9]}, refusal="truncated or corrupt")
    yield Case("lite unknown version", [], SOURCE, {"model.nb": b"\3" + whole[1:]}, refusal="version 3 of Paddle Lite")


def main(python: str, *tools: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([python, "-W", "ignore", Path(__file__).with_name("paddle1_models.py"), folder], check=True)
        write_pack(PACKS / "paddle_files.zip", cases(Path(folder), list(tools)))


if __name__ == "__main__":
    main(*sys.argv[1:])
