"""Writes the pack of Paddle's Python calls for the Paddle that runs it: paddle2_calls or paddle3_calls.

Each model is exported with paddle.jit.save, and its expected values are those of the same code run eagerly.
"""

import json
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import paddle
import paddle_call_models
import paddle_extra_models
from pack import PACKS, Case, Distribution, Run, write_pack
from paddle_call_models import MAJOR, Model

# The rows of the operator table that only Paddle 3 exports.
ONLY_IN_PADDLE3 = {"create_array", "masked_fill", "median", "shape64"}


class Network(paddle.nn.Layer):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.parts = paddle.nn.LayerList(model.layers)
        self.compute = model.compute

    def forward(self, inputs: list[Any]) -> list[Any]:
        return paddle.utils.flatten(self.compute(*inputs))


def json_operators(block: dict[str, Any]) -> Iterator[str]:
    for operation in block["ops"]:
        yield operation["#"].removeprefix("1.")
        for region in operation.get("regions", []):
            for inner in region["blocks"]:
                yield from json_operators(inner)


def read_program(stem: Path) -> tuple[str, bytes, set[str]]:
    """Its name, its content without the call stacks that made it, and the rows of the operator table that it uses."""
    if MAJOR == 3:
        content = stem.with_suffix(".json").read_bytes()
        block = json.loads(content)["program"]["regions"][0]["blocks"][0]
        return "model.json", content, set(json_operators(block)) & ONLY_IN_PADDLE3
    program = paddle.base.proto.framework_pb2.ProgramDesc.FromString(stem.with_suffix(".pdmodel").read_bytes())
    operators = [operator for block in program.blocks for operator in block.ops]
    for operator in operators:
        for attribute in operator.attrs:
            if attribute.name == "op_callstack":
                attribute.ClearField("strings")
    return "model.pdmodel", program.SerializeToString(), {operator.type for operator in operators}


def make_case(model: Model, folder: Path) -> Case:
    network = Network(model)
    network.eval()
    runs = []
    for inputs in (model.inputs, *model.further_inputs):
        outputs = [np.array(result) for result in network([paddle.to_tensor(x) for x in inputs])]
        named = {f"x{i}": x for i, x in enumerate(inputs)}
        runs.append(Run(named, [Distribution(y) for y in outputs] if model.is_random else outputs))
    specs = [
        paddle.static.InputSpec([None, *x.shape[1:]] if model.open_batch else x.shape, x.dtype, name)
        for name, x in runs[0].inputs.items()
    ]
    paddle.jit.save(paddle.jit.to_static(network, [specs], full_graph=True), str(folder / "model"))
    name, content, operators = read_program(folder / "model")
    files = {name: content} | {path.name: path.read_bytes() for path in folder.glob("*.pdiparams")}
    rows = [f"paddle-api:{row}" for row in model.rows] + [f"paddle:{operator}" for operator in operators]
    return Case(f"paddle{MAJOR} {model.name}", rows, f"paddle {paddle.__version__}", files, runs, atol=2e-5)


def main() -> None:
    warnings.simplefilter("ignore")
    paddle.seed(1)
    cases = []
    for model in (*paddle_call_models.models(), *paddle_extra_models.models()):
        with tempfile.TemporaryDirectory() as folder:
            cases.append(make_case(model, Path(folder)))
    write_pack(PACKS / f"paddle{MAJOR}_calls.zip", cases)


if __name__ == "__main__":
    main()
