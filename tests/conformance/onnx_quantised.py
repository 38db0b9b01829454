"""Writes packs/onnx_quantised.zip: quantised operators and models, and the operators of Caffe2 and MindSpore Lite.

Nothing that installs today runs those two dialects from ONNX, so NumPy stands in for them.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx_graph import Cases, Graph, f32, run_onnx_runtime
from onnxruntime import __version__, quantization
from pack import PACKS, Case, Run, write_pack

cases = Cases()
one = cases.one
R = np.random.default_rng(2)
MICROSOFT = {"domain": "com.microsoft", "check": {"steps": 1}}


def stored(dtype, *shape, reach=127):
    """Within `reach` of the middle, since ONNX Runtime's x86 kernels saturate on larger products."""
    middle = 128 if dtype == np.uint8 else 0
    return R.integers(middle - reach, middle + reach + 1, shape).astype(dtype)


def levels(dtype, scale, zero=0):
    return np.float32(scale), dtype(zero + (128 if dtype == np.uint8 else 0))


def operators():
    for dtype in (np.uint8, np.int8):
        x, y = levels(dtype, 0.05, -9), levels(dtype, 0.125, 7)
        ties = [np.arange(-700, 700, 7, dtype=np.float32) / 16]
        image = [stored(dtype, 2, 4, 5, 6)]
        for domain in ("", "com.microsoft"):
            one("QuantizeLinear", ties, *y, domain=domain)
            one("DequantizeLinear", image, *x, domain=domain)
        scales, zeros = f32(0.01, 0.02, 0.03, 0.04), stored(dtype, 4, reach=5)
        one("QuantizeLinear", (3, 4), scales, zeros, axis=-1)
        one("DequantizeLinear", image, [scales], [zeros])
        one("DequantizeLinear", [stored(dtype, 2, 7)], scales.reshape(2, 2), zeros.reshape(2, 2), block_size=4)
        kernel = [stored(dtype, 4, 2, 3, 2, reach=60), scales / 8, np.full(4, levels(dtype, 1)[1])]
        window = {"group": 2, "pads": [1, 0, 1, 1], "strides": [1, 2]}
        one("QLinearConv", image, *x, *kernel, *y, np.int32([900, -900, 0, 5]), check={"steps": 1}, **window)
        matrix = [stored(dtype, 6, 4, reach=60), *levels(dtype, 0.01, 3)]
        one("QLinearMatMul", image, *x, *matrix, *y, check={"steps": 1})
        one("QGemm", [stored(dtype, 3, 4)], *x, *matrix, np.int32(range(6)) * 99, *y, transB=1, alpha=0.5, **MICROSOFT)
        one("QLinearAdd", image, *x, [stored(dtype, 5, 1)], *y, *y, **MICROSOFT)
        one("QLinearMul", image, *x, stored(dtype, 6), *x, *y, **MICROSOFT)
        one("QLinearConcat", *y, image, *x, image, *y, axis=1, **MICROSOFT)
        one("QLinearLeakyRelu", image, *x, *y, alpha=0.25, **MICROSOFT)
        fine = levels(dtype, 1 / 256, -128)
        one("QLinearSigmoid", image, *x, *fine, **MICROSOFT)
        cases.add("QLinearSoftmax", steps=1)(lambda g, a=(image[0], *x, *fine): softmax(g, *a))
        for last in (0, 1):
            one("QLinearGlobalAveragePool", image, *x, *x, channels_last=last, **MICROSOFT)
            one("QLinearAveragePool", image, *x, *x, kernel_shape=[2, 3], pads=[1] * 4, channels_last=last, **MICROSOFT)
    one("QuantizeLinear", (9,), np.float32(1e-4), np.int16(-5))
    one("DynamicQuantizeLinear", (3, 7), outputs=3)
    one("DynamicQuantizeLinear", [np.zeros(3, np.float32)], outputs=3)
    # These sums pass 2^24, where float32 would round them.
    large = R.integers(200, 256, (2, 700)).astype(np.uint8)
    one("MatMulInteger", [large], large.T.copy(), np.uint8(1), np.uint8([2, 3]))
    one(
        "ConvInteger",
        [stored(np.uint8, 2, 4, 5, 6)],
        stored(np.uint8, 6, 2, 3, 2),
        np.uint8(3),
        np.uint8(120),
        group=2,
        auto_pad="SAME_LOWER",
        strides=[2, 1],
    )

    @cases.add()
    def four_bit_weights(g):
        packed = helper.make_tensor("", TensorProto.INT4, [3, 3], list(range(-8, 8, 2)) + [7])
        zero = g.constant(helper.make_tensor("", TensorProto.INT4, [], [1]))
        x = g.DequantizeLinear(g.QuantizeLinear(g.input(2, 3), np.float32(0.125), zero), np.float32(0.125), zero)
        return g.MatMul(x, g.DequantizeLinear(packed, f32(0.5, 1, 2)))


def softmax(g, x, *parameters):
    return g.QLinearSoftmax(g.feed(x), *parameters, domain="com.microsoft", axis=1, opset=13)


def whole_models():
    """A small network, as ONNX Runtime's quantiser writes it in each form."""
    g = Graph("network", 17)
    x = g.input(1, 3, 12, 10, open_axes=(0,))
    y = g.Relu(g.Conv(x, g.values(8, 3, 3, 3) / 8, g.values(8), pads=[1] * 4))
    y = g.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2])
    y = g.Add(y, g.Conv(y, g.values(8, 1, 3, 3) / 4, group=8, pads=[1] * 4))
    y = g.Concat(g.Mul(y, g.Sigmoid(y)), g.LeakyRelu(y, alpha=0.1), axis=1)
    y = g.Gemm(g.Flatten(g.GlobalAveragePool(y)), g.values(5, 16) / 4, g.values(5), transB=1)
    feeds = [{x: g.values(2, 3, 12, 10)} for _ in range(4)]

    class Samples(quantization.CalibrationDataReader):
        def __init__(self):
            self.left = iter(feeds)

        def get_next(self):
            return next(self.left, None)

    kinds = quantization.QuantType
    for form, kind, per_channel in itertools.product(quantization.QuantFormat, (kinds.QInt8, kinds.QUInt8), (0, 1)):
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            onnx.save(g.model(y, [np.float32]), source)
            options = {"activation_type": kind, "weight_type": kind, "per_channel": per_channel, "reduce_range": True}
            quantization.quantize_static(source, target, Samples(), quant_format=form, **options)
            model = onnx.load(target)
        (expected,) = run_onnx_runtime(model, feeds[:1])
        step = next(onnx.numpy_helper.to_array(t) for t in model.graph.initializer if t.name == f"{y}_scale")
        name = f"network_{form.name}_{kind.name}_{per_channel}"
        files = {"model.onnx": model.SerializeToString()}
        cases.append(
            Case(name, [], f"onnxruntime {__version__}", files, [Run(feeds[0], expected)], atol=1.01 * step.item())
        )


def windows(x, kernel, stride, pad, fill=0):
    """[N, rows, columns, C, kernel, kernel] of a channels-last x."""
    x = np.pad(x, [(0, 0), (pad, pad), (pad, pad), (0, 0)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(x, (kernel, kernel), (1, 2))[:, ::stride, ::stride]


def caffe2():
    def rounded(real, scale, zero):
        return (np.clip(np.rint(real / scale) + zero, 0, 255) - zero) * scale

    def fill(g, kind, values, scale, zero):
        content = values.tobytes() if values.dtype == np.uint8 else values.tolist()
        return g.node(kind, values=content, shape=values.shape, Y_scale=scale, Y_zero_point=zero)

    kernel, bias = stored(np.uint8, 4, 3, 3, 3, reach=100), R.integers(-4000, 4000, 4)
    for kind in ("Int8Conv", "Int8ConvRelu", "Int8Add", "Int8AveragePool"):
        g = Graph(kind, 9)
        x = g.Int8Transpose(g.Int8Quantize(g.input(2, 3, 6, 7), Y_scale=1 / 32, Y_zero_point=100), axes=[0, 2, 3, 1])
        real = rounded(g.feeds["v0"], 1 / 32, 100).transpose(0, 2, 3, 1)
        result = {"Y_scale": 0.0625, "Y_zero_point": 90}
        if kind == "Int8Add":
            other = stored(np.uint8, 2, 6, 7, 3)
            y = g.Int8Add(x, fill(g, "Int8GivenTensorFill", other, 0.02, 130), **result)
            real = real + (other - 130.0) * 0.02
        elif kind == "Int8AveragePool":
            y = g.Int8AveragePool(x, kernel=3, stride=2, pad=1, order="NHWC", **result)
            real = np.nanmean(windows(real, 3, 2, 1, np.nan), (4, 5))
        else:
            operands = (
                fill(g, "Int8GivenTensorFill", kernel, 1 / 128, 125),
                fill(g, "Int8GivenIntTensorFill", bias, 1 / 4096, 0),
            )
            y = g.node(kind, x, *operands, kernels=[3, 3], strides=[2, 2], pads=[1] * 4, order="NHWC", **result)
            real = np.einsum("nhwcij,oijc->nhwo", windows(real, 3, 2, 1), (kernel - 125.0) / 128) + bias / 4096
            real = np.maximum(real, 0) if kind == "Int8ConvRelu" else real
        cases.append(g.case(g.Int8Dequantize(y), expected=[rounded(real, 0.0625, 90).astype(np.float32)], atol=0.063))


def mindspore():
    def stand_in(kind, shape, operands, function, **attributes):
        g = Graph(kind, 11)
        y = g.node(kind, g.input(*shape), *operands, **attributes)
        cases.append(g.case(y, expected=[function(g.feeds["v0"]).astype(np.float32)]))

    def scattered(x):
        x = x.copy()
        x[[2, 0]] = kernel[:2, 0]
        return x

    def patches(x):
        return windows(x.transpose(0, 2, 3, 1), 3, 2, 1)[:, None]

    kernel, bias = R.normal(size=(4, 2, 3, 3)).astype(np.float32), f32(1, -1, 0.5, 0)
    each, column, window = kernel[:, None, None], bias[:, None, None], {"strides": [2, 2], "pads": [1] * 4}
    stand_in(
        "ConvRelu",
        (2, 2, 5, 6),
        (kernel, bias),
        lambda x: np.maximum((patches(x) * each).sum((4, 5, 6)) + column, 0),
        **window,
    )
    stand_in(
        "adder_f", (2, 2, 5, 6), (kernel, bias), lambda x: column - np.abs(patches(x) - each).sum((4, 5, 6)), **window
    )
    stand_in("BiasAdd", (2, 4, 3, 5), (bias,), lambda x: x + column)
    stand_in("BiasAdd", (3, 4), (bias,), lambda x: x + bias)
    stand_in("ScatterNdUpdate", (3, 3, 3), (np.int64([[2], [0]]), kernel[:2, 0]), scattered)
    frames = [0, 0, 1, 0, 1, 2, 2, 3, 4]
    stand_in(
        "Splice",
        (1, 5, 2),
        (),
        lambda x: x[:, frames].reshape(1, 3, 6),
        context=[-1, 0, 1],
        forward_indexes=frames,
        output_dim=6,
    )


if __name__ == "__main__":
    for family in (operators, whole_models, caffe2, mindspore):
        family()
    write_pack(PACKS / "onnx_quantised.zip", cases)
