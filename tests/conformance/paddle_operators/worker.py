"""Runs the cases of some oracles, and leaves each one's model, inputs and outputs in a folder.

usage: worker.py FOLDER PATTERN ORACLE...
"""

import importlib
import json
import multiprocessing
import re
import sys
from pathlib import Path

import numpy as np
import paddle
from program import CASES, IS_PADDLE_1, LITE, NUMPY, Model, fluid

FAMILIES = ["arithmetic", "control", "detection", "exported", "layers", "lite", "movement", "quantisation", "sequences"]
# A model that has one of these gives the offsets of its outputs too.
SEQUENCE_OPERATORS = (
    "sequence|search|_lod_|lod_reset|^(attention_padding_mask|crf_decoding|ctc_align|gru|lstm|match_matrix_tensor)$"
)


def save(m, folder):
    """As save_inference_model does, but that prunes and reorders a program, and refuses Lite's operators."""
    block = m.program.global_block()
    kinds = fluid.core.VarDesc.VarType
    feed = block.create_var(name="feed", type=kinds.FEED_MINIBATCH, persistable=True)
    fetch = block.create_var(name="fetch", type=kinds.FETCH_LIST, persistable=True)
    for column, variable in reversed(list(enumerate(m.feeds))):
        block._prepend_op(type="feed", inputs={"X": feed}, outputs={"Out": variable}, attrs={"col": column})
    for column, variable in enumerate(m.results):
        block.append_op(type="fetch", inputs={"X": variable}, outputs={"Out": fetch}, attrs={"col": column})
    for each in m.program.blocks:
        for op in each.ops:
            op.desc.remove_attr("op_callstack")
    schema = fluid.proto.framework_pb2
    program = schema.ProgramDesc.FromString(m.program.desc.serialize_to_string())
    for op in [op for each in program.blocks for op in each.ops]:
        for attribute in op.attrs:
            if (op.type, attribute.name) in m.flags and attribute.type == schema.INT:
                attribute.type, attribute.b = schema.BOOLEAN, bool(attribute.i)
    (folder / "__model__").write_bytes(program.SerializeToString())
    weights = [v for v in m.program.list_vars() if v.persistable and v.type == kinds.LOD_TENSOR]
    if weights:
        io = fluid.io if IS_PADDLE_1 else paddle.static
        io.save_vars(fluid.Executor(fluid.CPUPlace()), str(folder), vars=weights, filename="__params__")


def run_paddle(m):
    feed = {}
    for variable in m.feeds:
        tensor = feed[variable.name] = fluid.core.LoDTensor()
        tensor.set(m.value(variable), fluid.CPUPlace())
        tensor.set_lod(m.offsets[variable.name])
    tensors = fluid.Executor(fluid.CPUPlace()).run(m.program, feed, m.results, return_numpy=False)
    return [(np.array(tensor), tensor.lod()) for tensor in tensors]


def run_lite(m, folder):
    lite = importlib.import_module("paddlelite.lite")
    config = lite.CxxConfig()
    if (folder / "__params__").exists():
        config.set_model_file(str(folder / "__model__"))
        config.set_param_file(str(folder / "__params__"))
    else:
        config.set_model_dir(str(folder))
    targets = (lite.TargetType.X86, lite.TargetType.Host)
    config.set_valid_places([lite.Place(target, lite.PrecisionType.FP32) for target in targets])
    predictor = lite.create_paddle_predictor(config)
    for column, variable in enumerate(m.feeds):
        predictor.get_input(column).from_numpy(m.value(variable))
        predictor.get_input(column).set_lod(m.offsets[variable.name])
    predictor.run()
    tensors = [predictor.get_output(column) for column in range(len(m.results))]
    return [(np.array(tensor.numpy()), tensor.lod()) for tensor in tensors]


def prune(m, folder):
    optimiser = importlib.import_module("paddlelite.lite").Opt()
    optimiser.set_model_file(str(folder / "__model__"))
    optimiser.set_param_file(str(folder / "__params__"))
    optimiser.set_valid_places("arm")
    optimiser.set_sparse_model(True)
    optimiser.set_sparse_threshold(0.4)
    optimiser.set_optimize_out(str(folder / "model"))
    optimiser.run()
    assert (folder / "model.nb").read_bytes().count(b"_ic_diffs") >= m.pruned_layers
    for name in ("__model__", "__params__"):
        (folder / name).unlink()


def with_offsets(name, array, lod):
    levels = {f"{name}.lod{level or ''}": np.array(offsets, np.int64) for level, offsets in enumerate(lod)}
    return {name: array, **levels}


def run_case(function, oracle, tolerance, folder):
    folder.mkdir()
    m = Model(function.__name__)
    function(m)
    save(m, folder)
    if m.refusal:
        results = [(np.zeros(0), [])] * len(m.results)
    elif oracle == NUMPY:
        results = [m.expected[variable.name] for variable in m.results]
    else:
        results = run_lite(m, folder) if oracle == LITE else run_paddle(m)
    operators = {op.type for block in m.program.blocks for op in block.ops}
    has_offsets = any(re.search(SEQUENCE_OPERATORS, kind) for kind in operators)
    if m.pruned_layers:
        prune(m, folder)
        operators = {"sparse_conv2d"}
    if "write_to_array" in operators:
        operators.add("create_array")
    inputs, outputs = {}, {}
    for variable in m.feeds:
        inputs.update(with_offsets(variable.name, m.value(variable), m.offsets[variable.name]))
    for column, variable in enumerate(m.results):
        array, lod = results[column]
        outputs.update(with_offsets(variable.name, array, lod if has_offsets else []))
    np.savez(folder / "inputs.npz", **inputs)
    np.savez(folder / "outputs.npz", **outputs)
    facts = {"family": function.__module__, "oracle": oracle, "operators": sorted(operators), "tolerance": tolerance}
    (folder / "case.json").write_text(json.dumps({**facts, "refusal": m.refusal}))


def main(folder, pattern, *oracles):
    if not IS_PADDLE_1:
        paddle.enable_static()
    for family in FAMILIES:
        importlib.import_module(family)
    failed = []
    for function, oracle, tolerance in CASES:
        if oracle in oracles and re.search(pattern, f"{function.__module__}/{function.__name__}"):
            # A process for each case gives it a fresh program and scope, and outlives Lite's aborts.
            arguments = (function, oracle, tolerance, Path(folder) / function.__name__)
            process = multiprocessing.Process(target=run_case, args=arguments)
            process.start()
            process.join()
            failed += [function.__name__] if process.exitcode else []
    return f"these cases failed: {' '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
