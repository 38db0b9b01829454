"""Each operator that EdgeBoard runs on its FPGA, and those that Avocet adds, between two convolutions in INT8."""

import csv
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from paddle.static.io import append_fetch_ops, prepend_feed_ops

SHAPE = (2, 8, 6, 10)
BOARD = "tiny"
# Box decoding and suppression follow the threshold, on the CPU.
DECODERS = {"box_coder", "multiclass_nms", "multiclass_nms2", "yolo_box"}
BEYOND_EDGEBOARD = {"affine_channel", "depthwise_conv2d_transpose", "elementwise_max", "elementwise_sub", "elu"}
BEYOND_EDGEBOARD |= {"expand", "matmul", "pad2d", "prelu", "shuffle_channel", "stack", "tanh", "thresholded_relu"}
BEYOND_EDGEBOARD |= {f"fusion_elementwise_{kind}_activation" for kind in ("max", "mul", "sub")}


def weights(*shape, spread=1.0):
    return paddle.assign(np.random.default_rng(shape).normal(0, spread, shape).astype(np.float32))


def conv(x, channels=8, kernel=1):
    inputs = x.shape[1]
    return F.conv2d(x, weights(channels, inputs, kernel, kernel, spread=inputs**-0.5 / kernel), padding=kernel // 2)


def other(x):
    return conv(x, kernel=3)


def gate(x):
    return F.hardsigmoid(conv(F.relu(conv(F.adaptive_avg_pool2d(x, 1), 4))))


def attend(x):
    queries, keys, values = (y.flatten(2) for y in (x, other(x), conv(x, 5)))
    shares = F.softmax(paddle.matmul(queries, keys, transpose_x=True) * 0.3)
    return paddle.matmul(values, shares, transpose_y=True).reshape([2, 5, 6, 10])


def normalise(x):
    return F.batch_norm(F.relu(x), weights(8), weights(8).abs() + 0.5, weights(8) + 2, weights(8))


def per_channel(values):
    return values.reshape([1, -1, 1, 1])


class Old(NamedTuple):
    """An operator that Paddle 2.6 no longer writes or runs, and its meaning in those that it does."""

    meaning: Callable
    attributes: dict
    inputs: Callable = lambda x: {"X": x}


def fused(function):
    return Old(
        lambda x: F.relu(function(x, other(x))), {"axis": -1, "act_type": "relu"}, lambda x: {"X": x, "Y": other(x)}
    )


def interpolation(mode, corners):
    attributes = {"interp_method": mode, "out_h": 12, "out_w": 20, "align_corners": corners, "align_mode": 0}
    return Old(lambda x: F.interpolate(x, [12, 20], mode=mode, align_corners=corners), attributes)


def padding(mode, new_name):
    attributes = {"paddings": [1, 2, 3, 0], "mode": mode, "pad_value": 0.5}
    return Old(lambda x: F.pad(x, [3, 0, 1, 2], new_name, 0.5), attributes)


COPY = Old(paddle.assign, {}, lambda x: {"Input": x})
FLATTEN = Old(lambda x: x.reshape([16, 60]), {"axis": 2})
ORDERS = [[0, 2, 3, 1], [0, 1, 3, 2], [3, 2, 1, 0], [1, 0, 2, 3]]
AXES = [[2, 3], [1], [3], [0, 2], [1, 2, 3]]

# The forms of each operator. Each gets a layer with weights after it, unless it gives indices.
OPERATORS = {
    "affine_channel": [
        Old(
            lambda x: F.relu(x) * per_channel(weights(8)) + per_channel(weights(8)),
            {"data_layout": "NCHW"},
            lambda x: {"X": F.relu(x), "Scale": weights(8), "Bias": weights(8)},
        )
    ],
    "arg_max": [
        lambda x: F.softmax(F.interpolate(x, scale_factor=2, mode="bilinear"), 1).argmax(1),
        lambda x: x.argmax(3, keepdim=True, dtype="int32"),
        lambda x: F.softmax(x, 1).argmax(2),
    ],
    "batch_norm": [normalise],
    "bilinear_interp": [interpolation("bilinear", corners) for corners in (False, True)],
    "calib": [COPY._replace(attributes={"__@kernel_type_attr@__": "calib/fp32_to_fp16/7/5/2"})],
    "concat": [lambda x, axis=axis: paddle.concat([x, other(x)], axis) for axis in range(4)],
    "conv2d": [other],
    "conv2d_transpose": [lambda x: F.conv2d_transpose(x, weights(8, 3, 4, 4), stride=2, padding=1)],
    "depthwise_conv2d": [
        Old(
            lambda x: F.conv2d(x, weights(8, 1, 3, 3), groups=8),
            {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 8},
            lambda x: {"Input": x, "Filter": weights(8, 1, 3, 3)},
        )
    ],
    "depthwise_conv2d_transpose": [lambda x: F.conv2d_transpose(x, weights(8, 1, 3, 3), stride=2, groups=8)],
    "dropout": [
        Old(lambda x: x * 0.75, {"dropout_prob": 0.25, "is_test": True, "dropout_implementation": "downgrade_in_infer"})
    ],
    "elementwise_add": [lambda x: x + other(x), lambda x: x + weights(8, 6, 10), lambda x: x + other(x)[:1]],
    "elementwise_max": [lambda x: paddle.maximum(x, other(x)), lambda x: paddle.maximum(x, weights(6, 10))],
    "elementwise_mul": [
        lambda x: x * gate(x),
        lambda x: x * F.sigmoid(x),
        lambda x: x * F.sigmoid(conv(x, 1)),
        lambda x: x.mean(2, keepdim=True) * other(x).mean(3, keepdim=True),
    ],
    "elementwise_sub": [lambda x: x - other(x), lambda x: x.mean(1, keepdim=True) - x],
    "elu": [F.elu],
    "expand": [
        Old(lambda x, times=times: x.tile(times), {"expand_times": times}) for times in ([1, 2, 1, 3], [2, 1, 1, 1])
    ],
    "expand_v2": [lambda x: x[:, :1].expand([2, 3, 6, 10]), lambda x: x[:1, :, :1].expand([3, 8, 4, 10])],
    "fc": [
        Old(
            lambda x: F.linear(x.flatten(1), weights(480, 7), weights(7)),
            {"in_num_col_dims": 1},
            lambda x: {"Input": x, "W": weights(480, 7), "Bias": weights(7)},
        )
    ],
    "feed": [other],
    "fetch": [other],
    "fill_constant": [lambda x: paddle.concat([x, paddle.full([2, 1, 6, 10], 1.5)], 1)],
    "flatten": [FLATTEN],
    "flatten2": [FLATTEN],
    "fusion_elementwise_add_activation": [fused(paddle.add)],
    "fusion_elementwise_max_activation": [fused(paddle.maximum)],
    "fusion_elementwise_mul_activation": [fused(paddle.multiply)],
    "fusion_elementwise_sub_activation": [fused(paddle.subtract)],
    "hard_swish": [F.hardswish],
    "io_copy": [COPY],
    "io_copy_once": [COPY],
    "layout": [COPY],
    "leaky_relu": [lambda x: F.leaky_relu(x, 0.1)],
    "matmul": [
        Old(
            lambda x: paddle.matmul(x, other(x), transpose_y=True) * 0.5,
            {"transpose_X": False, "transpose_Y": True, "alpha": 0.5},
            lambda x: {"X": x, "Y": other(x)},
        )
    ],
    "matmul_v2": [attend],
    "mul": [
        Old(lambda x: x.flatten(2) @ weights(60, 7), {"x_num_col_dims": 2}, lambda x: {"X": x, "Y": weights(60, 7)})
    ],
    "nearest_interp": [interpolation("nearest", False)],
    "pad2d": [padding("constant", "constant"), padding("reflect", "reflect"), padding("edge", "replicate")],
    "pool2d": [lambda x: F.max_pool2d(x, 3, 2, 1), lambda x: F.avg_pool2d(x, 2), lambda x: F.adaptive_avg_pool2d(x, 1)],
    "prelu": [lambda x: F.prelu(x, weights(8)), lambda x: F.prelu(x, weights(1))],
    "prior_box": [lambda x: x + paddle.vision.ops.prior_box(x, x, [2.0])[0][:, :, 0, 0]],
    "reduce_mean": [lambda x, axes=axes: x.mean(axes, keepdim=len(axes) != 2) for axes in AXES],
    "relu": [F.relu],
    "relu6": [lambda x: F.relu6(x * 3)],
    "reshape": [Old(lambda x: x.reshape([2, 4, 20, 6]), {"shape": [0, 4, -1, 6]})],
    "reshape2": [lambda x: x.reshape([2, 4, 20, 6]), lambda x: x.reshape([2, 8, 60])],
    "scale": [lambda x: paddle.scale(F.relu(x), -2, 0.5)],
    "shuffle_channel": [Old(lambda x: F.channel_shuffle(x, 2), {"group": 2})],
    "sigmoid": [F.sigmoid],
    "silu": [F.silu],
    "slice": [lambda x: x[:, 2:5], lambda x: x[:, :, 1:-1, 3:], lambda x: x[1:], lambda x: x[:, :, 2]],
    "softmax": [lambda x, axis=axis: F.softmax(x, axis) for axis in (1, 2, 3)],
    "split": [lambda x, axis=axis: paddle.subtract(*x.split(2, axis)) for axis in range(4)],
    "squeeze": [Old(lambda x: x[:, :, :1].squeeze(2), {"axes": [2]}, lambda x: {"X": x[:, :, :1]})],
    "squeeze2": [lambda x: x[:, :1].squeeze(1)],
    "stack": [lambda x, axis=axis: paddle.stack([x, other(x)], axis) for axis in (0, 2, 4)],
    "tanh": [paddle.tanh],
    "thresholded_relu": [lambda x: F.thresholded_relu(x, 0.3)],
    "transpose": [Old(lambda x: x.transpose(ORDERS[0]), {"axis": ORDERS[0]})],
    "transpose2": [lambda x, order=order: x.transpose(order) for order in ORDERS],
    "unsqueeze": [Old(lambda x: x.unsqueeze(2), {"axes": [2]})],
    "unsqueeze2": [lambda x: x.unsqueeze(1)],
}


def append_old(name, form, x, shape):
    """Writes the operator straight into the program's description, which Paddle does not check."""
    inputs = form.inputs(x)
    block = x.block
    result = block.create_var(dtype="float32", shape=shape)
    operator = block.desc.append_op()
    operator.set_type(name)
    for slot, value in inputs.items():
        operator.set_input(slot, [value.name])
    operator.set_output("Output" if "conv" in name else "Out", [result.name])
    for attribute, value in form.attributes.items():
        operator._set_attr(attribute, value)
    return result


def build(name, forms, shapes=None):
    """Returns a program, its results, and each form's shape. With those `shapes`, old operators appear as such."""
    paddle.enable_static()
    program = paddle.static.Program()
    with paddle.static.program_guard(program, paddle.static.Program()):
        x = conv(paddle.static.data("x", SHAPE), kernel=3) + per_channel(weights(8, spread=0.5))
        values = []
        for index, form in enumerate(forms):
            if isinstance(form, Old):
                values.append(append_old(name, form, x, shapes[index]) if shapes else form.meaning(x))
            else:
                values.append(form(x))
        results = [
            y if name == "arg_max" else conv(y, 4) if y.ndim == 4 else F.linear(y, weights(y.shape[-1], 4))
            for y in values
        ]
    return program, results, [y.shape for y in values]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    for index in range(4):
        np.savez(folder / f"{index}.npz", x=np.random.default_rng(index).normal(size=SHAPE).astype(np.float32))
    return folder


def programs():
    """Only a tiny model goes to the FPGA whatever it costs, so the slowest operators have a program for each form."""
    for name, forms in OPERATORS.items():
        for part in [[form] for form in forms] if name in ("expand", "transpose2") else [forms]:
            yield pytest.param(name, part, id=name)


@pytest.mark.parametrize(("name", "forms"), list(programs()))
def test_the_operator_stays_in_one_fpga_segment_and_gives_the_reference_bytes(avocet, tmp_path, samples, name, forms):
    inputs = dict(np.load(samples / "0.npz"))
    meaning, results, shapes = build(name, forms)
    expected = paddle.static.Executor(paddle.CPUPlace()).run(meaning, inputs, results)

    program, results, _ = build(name, forms, shapes)
    prepend_feed_ops(program, ["x"])
    append_fetch_ops(program, [result.name for result in results])
    block = program.global_block().desc
    assert name in [block.op(index).type() for index in range(block.op_size())]
    (tmp_path / "m.pdmodel").write_bytes(program.desc.serialize_to_string())
    model = tmp_path / "m.avm"
    avocet("convert", tmp_path / "m.pdmodel", "-o", model, "--calibrate", samples)

    plan = avocet.json("inspect", model, "--board", BOARD)
    assert (plan["fpga_segments"], plan["fpga_mac_share"]) == (1, 1)
    on_cpu = {layer["primitive"] for layer in plan["layers"] if layer["driver"] == "cpu"}
    assert on_cpu <= {"Quantize", "Dequantize", "Transpose", "Reshape", "Cast"}

    actual = avocet.tensors(model, inputs, "--device", f"sim:{BOARD},seed=1")
    reference = avocet.tensors(model, inputs, "--device", "reference")
    for result, want in zip(results, expected, strict=True):
        got = actual[result.name]
        assert np.array_equal(got, reference[result.name])
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        if name == "arg_max":
            assert np.mean(got == want) > 0.9
        else:
            assert np.mean((got - want) ** 2) < np.mean(want**2) / 100


def test_ops_marks_these_operators_as_int8_and_fpga_and_the_decoders_as_neither(avocet):
    marks = {row["operator"]: (row["int8"], row["fpga"]) for row in avocet.json("ops") if row["format"] == "paddle"}
    assert [name for name in OPERATORS if marks.get(name) != (True, True)] == []
    assert [name for name in DECODERS if marks.get(name) != (False, False)] == []


def test_every_row_that_edgeboard_runs_on_its_fpga_has_a_case(data):
    with (data.parent / "spec" / "operators.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["table"] == "edgeboard"]
    on_fpga = {row["operator"] for row in rows if row["mark"] == "Y"} - DECODERS
    assert on_fpga
    assert on_fpga | BEYOND_EDGEBOARD <= OPERATORS.keys()
