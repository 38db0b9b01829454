"""Fake quantisation, alone and as Paddle's tools arrange it around layers."""

import numpy as np
from program import PADDLE_1, case


@case()
def quantisers_with_stored_scales(m):
    x, scale = m.x(2, 3, 4), m.weight([1.7])
    for bits in (8, 4, 12):
        for kind in ("range_abs_max", "moving_average_abs_max", "dequantize_moving_average_abs_max"):
            m.check(f"fake_quantize_{kind}", X=x, InScale=scale, bit_length=bits, is_test=True)
    m.check("moving_average_abs_max_scale", X=x, is_test=True)


@case()
def quantisers_that_measure(m):
    for x in (m.x(2, 3, 4), m.w(2, 3, 4)):
        for bits in (8, 5):
            m.check("fake_quantize_abs_max", "Out OutScale", X=x, bit_length=bits)
            m.check("fake_quantize_dequantize_abs_max", "Out OutScale", X=x, bit_length=bits)
            for axis in (0, 1):
                for kind in ("quantize", "quantize_dequantize"):
                    m.check(f"fake_channel_wise_{kind}_abs_max", "Out OutScale", X=x, quant_axis=axis, bit_length=bits)


@case()
def dequantisers(m):
    x = m.input(m.integers(2, 3, 4, low=-127, high=128), "float32")
    m.check("fake_dequantize_max_abs", X=x, Scale=m.weight([1.5]), max_range=127.0)
    m.check("fake_dequantize_max_abs", X=x, Scale=m.fixed([1.5]), max_range=900.0)
    kind = "fake_channel_wise_dequantize_max_abs"
    m.check(kind, X=x, Scales=[m.weight(m.uniform(2))], quant_bits=[8])
    m.check(kind, X=x, Scales=[m.weight(m.uniform(3))], quant_bits=[6], quant_axis=1)
    m.check(kind, X=x, Scales=[m.weight(m.uniform(3)), m.weight([2.0])], quant_bits=[8, 7])
    m.check(kind, X=x, Scales=[m.weight(m.uniform(4)), m.weight([2.0])], quant_bits=[8, 8], x_num_col_dims=2)


def linear(m, scale, **how):
    scale = np.array(scale, np.float32)
    return {"Scale": m.weight(scale), "ZeroPoint": m.weight(np.zeros(scale.shape, np.int32)), **how}


@case()
def linear_quantisers(m):
    x = m.x(2, 3, 4)
    for how in (
        linear(m, [1.3], quant_axis=-1),
        linear(m, [1.3], quant_axis=-1, round_type=1),
        linear(m, [1.3], quant_axis=-1, bit_length=4),
        linear(m, [1.3], quant_axis=-1, only_observer=True),
        linear(m, [1.3, 0.4, 2.0], quant_axis=1),
        {**linear(m, [1.3], quant_axis=-1), "Scale": m.fixed([0.9])},
    ):
        m.check("dequantize_linear", "Y", X=m.check("quantize_linear", "Y", X=x, **how), **how)
    stored = m.weight(m.integers(3, 2, low=-128, high=128), "int8")
    m.check("dequantize_linear", "Y", X=stored, **linear(m, [1.0, 2.0, 0.0], quant_axis=0))
    ties = m.weight([-200.0, -2.5, -0.5, 0.5, 1.5, 2.5, 200.0])
    for rounding in (0, 1):
        m.check("quantize_linear", "Y", X=ties, **linear(m, [127.0], quant_axis=-1, round_type=rounding))


def levels(m, *shape):
    return m.integers(*shape, low=-100, high=100).astype(np.float32)


@case(tolerance=0.04)
def network_with_linear_quantisers(m):
    def pair(x, scale):
        how = linear(m, [scale], quant_axis=-1)
        return m.op("dequantize_linear", "Y", X=m.op("quantize_linear", "Y", X=x, **how), **how)

    def layer(x, *shape):
        weights = m.op("dequantize_linear", "Y", X=m.weight(levels(m, *shape)), **linear(m, m.uniform(shape[0]) / 2))
        return m.op("conv2d", "Output", Input=x, Filter=weights, paddings=[shape[2] // 2] * 2)

    hidden = pair(m.op("relu", X=layer(pair(m.x(1, 3, 6, 6), 3.0), 4, 3, 3, 3)), 3.0)
    m.fetch(pair(m.op("elementwise_add", X=pair(layer(hidden, 4, 4, 1, 1), 2.0), Y=hidden), 4.0))


@case(PADDLE_1, tolerance=0.04)
def frozen_network(m):
    """The layers multiply whole numbers, and one operator after each undoes both scales."""

    def quantise(x, kind, scale):
        scale = m.weight([scale])
        return m.op(f"fake_quantize_{kind}", X=x, InScale=scale, is_test=True), scale

    x, scale = quantise(m.x(1, 3, 6, 6), "moving_average_abs_max", 3.0)
    x = m.op("conv2d", "Output", Input=x, Filter=m.weight(levels(m, 4, 3, 3, 3)), paddings=[1, 1])
    x = m.op("fake_channel_wise_dequantize_max_abs", X=x, Scales=[m.weight(m.uniform(4) / 2), scale], quant_bits=[8, 8])
    x, scale = quantise(m.op("relu", X=x), "range_abs_max", 3.0)
    x = m.op("conv2d", "Output", Input=x, Filter=m.weight(levels(m, 4, 4, 1, 1)))
    x = m.op("fake_dequantize_max_abs", X=x, Scale=scale, max_range=127.0 * 127 / 0.5)
    m.fetch(quantise(x, "dequantize_moving_average_abs_max", 3.0)[0])
