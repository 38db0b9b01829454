"""Convolutions, pools, products, normalisations, interpolation and sampling."""

import numpy as np
from program import LITE, NUMPY, PADDLE_1, case

PADDINGS = [{"padding_algorithm": "SAME"}, {"padding_algorithm": "VALID"}, {"paddings": [1, 0, 2, 1]}]


@case()
def convolutions(m):
    x = m.x(2, 4, 6, 7, open_axes=(0, 2, 3))
    for padding in PADDINGS:
        how = {"strides": [2, 3], "dilations": [2, 1], "groups": 2}
        m.check("conv2d", "Output", Input=x, Filter=m.w(6, 2, 3, 4), **how, **padding)
    m.check("depthwise_conv2d", "Output", Input=x, Filter=m.w(8, 1, 3, 3), groups=4, paddings=[1, 0], strides=[2, 2])
    m.check("conv2d", "Output", Input=m.x(1, 4, 5, 3), Filter=m.w(2, 3, 3, 2), data_format="NHWC")
    m.check("conv2d", "Output", Input=x, Filter=m.fixed(m.normal(1, 4, 4, 4)))
    doubles = {"Input": m.input(m.normal(1, 2, 3, 3), "float64"), "Filter": m.weight(m.normal(2, 2, 2, 2), "float64")}
    m.check("conv2d", "Output", **doubles)
    volume = m.x(1, 2, 4, 5, 4)
    m.check("conv3d", "Output", Input=volume, Filter=m.w(4, 1, 2, 3, 2), groups=2, paddings=[1, 0, 0, 1, 1, 1])
    m.check("conv3d", "Output", Input=volume, Filter=m.w(2, 2, 2, 2, 2), strides=[2, 1, 2], dilations=[1, 2, 1])
    m.check("conv3d", "Output", Input=volume, Filter=m.w(2, 4, 2, 2, 2), data_format="NDHWC", **PADDINGS[0])


@case()
def transposed_convolutions(m):
    x = m.x(2, 4, 3, 4)
    unsized = m.x(1, 4, 3, 4, open_axes=(0, 2, 3))
    for padding in PADDINGS:
        for each in (x, unsized):
            m.check(
                "conv2d_transpose", "Output", Input=each, Filter=m.w(4, 1, 3, 4), strides=[2, 2], groups=2, **padding
            )
    how = {"Filter": m.w(4, 1, 3, 3), "strides": [2, 2]}
    m.check("depthwise_conv2d_transpose", "Output", Input=x, groups=4, paddings=[1, 1], output_padding=[1, 0], **how)
    m.check("conv2d_transpose", "Output", Input=x, output_size=[8, 9], **how)
    m.check("conv2d_transpose", "Output", Input=unsized, output_size=[7, 10], **how)
    m.check("conv2d_transpose", "Output", Input=unsized, output_size=m.fixed([8, 10], "int32"), **how)
    m.check("conv2d_transpose", "Output", Input=x, dilations=[2, 1], data_format="NHWC", **how)
    m.check("conv3d_transpose", "Output", Input=m.x(1, 2, 2, 3, 2), Filter=m.w(2, 2, 2, 2, 3), strides=[2, 1, 2])


@case()
def pools(m):
    x = m.x(2, 2, 7, 10)
    unsized = m.x(1, 2, 7, 10, open_axes=(0, 2, 3))
    window = {"ksize": [3, 3], "strides": [2, 2]}
    for kind in ("max", "avg"):
        for padding in PADDINGS:
            m.check("pool2d", X=x, pooling_type=kind, **window, **padding)
        m.check("pool2d", X=x, pooling_type=kind, ksize=[2, 2], strides=[2, 2], ceil_mode=True)
        m.check("pool2d", X=unsized, pooling_type=kind, ksize=[9, 9], paddings=[1, 1], global_pooling=True)
        m.check("pool2d", X=x, pooling_type=kind, ksize=[2, 3], data_format="NHWC")
        volume = m.x(1, 2, 4, 5, 3)
        m.check("pool3d", X=volume, pooling_type=kind, ksize=[2, 3, 2], strides=[2, 2, 1], paddings=[0, 1, 1])
    for size in ([1, 1], [7, 5], [3, 4], [9, 1]):
        for each in (x, unsized):
            m.check("pool2d", X=each, pooling_type="avg", ksize=size, adaptive=True)
    m.check("pool2d", X=x, pooling_type="avg", ksize=m.fixed([2, 3], "int32"), adaptive=True)
    m.check("pool3d", X=volume, pooling_type="avg", ksize=[3, 2, 2], adaptive=True)
    for exclusive in (False, True):
        for ceil_mode in (False, True):
            m.check(
                "pool2d", X=x, pooling_type="avg", paddings=[1, 1], exclusive=exclusive, ceil_mode=ceil_mode, **window
            )
    m.check("pool2d", X=m.x(1, 2, 1, 4), pooling_type="max", ksize=[2, 2], strides=[2, 2])


@case()
def pools_with_indices(m):
    for x in (m.x(2, 2, 5, 7), m.input(m.integers(1, 2, 5, 7, high=3), "float32", open_axes=(0, 2, 3))):
        m.check("max_pool2d_with_index", "Out Mask", X=x, ksize=[3, 2], strides=[2, 2], paddings=[1, 1])
        m.check("max_pool2d_with_index", "Out Mask", X=x, ksize=[1, 1], global_pooling=True)
        m.check("max_pool2d_with_index", "Out Mask", X=x, ksize=[3, 4], adaptive=True)
    volume = m.x(1, 2, 4, 5, 3)
    m.check("max_pool3d_with_index", "Out Mask", X=volume, ksize=[2, 2, 2], strides=[2, 2, 1], paddings=[0, 1, 0])
    m.check("max_pool3d_with_index", "Out Mask", X=volume, ksize=[3, 2, 1], adaptive=True)


@case()
def products(m):
    x = m.x(2, 3, 4)
    m.check("mul", X=x, Y=m.w(12, 5))
    m.check("mul", X=x, Y=m.w(2, 2, 3, 2), x_num_col_dims=2, y_num_col_dims=2)
    m.check("matmul", X=x, Y=x, transpose_X=True, alpha=0.5)
    m.check("matmul", X=x, Y=m.w(5, 4), transpose_Y=True)
    m.check("matmul", X=x, Y=m.w(4))
    m.check("matmul", X=x, Y=m.x(2, 4, 5), head_number=2)
    m.check("matmul", X=x, Y=m.x(2, 2, 6), head_number=2, alpha=0.5)
    m.check("matmul", X=x, Y=x, head_number=2, transpose_Y=True)
    m.check("matmul_v2", X=x, Y=m.x(3, 1, 2, 4), trans_y=True)
    m.check("matmul_v2", X=m.w(4), Y=x, trans_x=True, trans_y=True)
    m.check("matmul_v2", X=m.x(4), Y=m.x(4))
    m.check("matmul_v2", X=m.input(m.integers(2, 3)), Y=m.weight(m.integers(3, 2)))
    m.check("fc", Input=x, W=m.w(12, 5), Bias=m.w(5))
    m.check("fc", Input=x, W=m.w(4, 5), Bias=m.w(1, 5), in_num_col_dims=2, activation_type="relu")
    m.check("fc", Input=x, W=m.w(8, 9), in_num_col_dims=2, padding_weights=True)


def statistics(m, channels):
    return {"Mean": m.w(channels), "Variance": m.weight(m.uniform(channels)), "is_test": True}


def batch_norm(m, kind, **arguments):
    return m.op(
        kind,
        "Y ~ReserveSpace",
        into={"MeanOut": [arguments["Mean"]], "VarianceOut": [arguments["Variance"]]},
        **arguments,
    )


@case()
def normalisations(m):
    x = m.x(2, 4, 3, 6)
    for layout, channels in (("NCHW", 4), ("NHWC", 6)):
        affine = {"Scale": m.w(channels), "Bias": m.w(channels), "data_layout": layout}
        m.fetch(batch_norm(m, "batch_norm", X=x, epsilon=0.001, **affine, **statistics(m, channels)))
        m.check("affine_channel", X=x, **affine)
        m.check("group_norm", "Y Mean Variance", X=x, groups=2, **affine)
        m.check("lrn", "Out", X=x, n=3, k=1.5, alpha=0.3, beta=0.6, data_format=layout)
    m.check("affine_channel", X=x, Scale=m.w(6), Bias=m.w(6))
    m.fetch(batch_norm(m, "batch_norm", X=m.x(3, 4), Scale=m.w(4), Bias=m.w(4), **statistics(m, 4)))
    own = {"Scale": m.w(4), "Bias": m.w(4), "trainable_statistics": True, **statistics(m, 4)}
    m.fetch(batch_norm(m, "batch_norm", X=x, **own))
    m.check("group_norm", "Y", X=m.x(2, 6, 5), groups=3, epsilon=0.01)
    m.check("instance_norm", "Y SavedMean SavedVariance", X=x, Scale=m.w(4), Bias=m.w(4), epsilon=0.001)
    m.check("instance_norm", "Y", X=m.x(2, 3, 5))
    m.check("layer_norm", "Y Mean Variance", X=x, Scale=m.w(18), Bias=m.w(18), begin_norm_axis=2)
    m.check("layer_norm", "Y", X=x, Bias=m.w(6), begin_norm_axis=3, epsilon=0.001)
    m.check("lrn", X=x)


@case(LITE)
def synchronised_batch_norm(m):
    slots = "Y ~MeanOut ~VarianceOut ~SavedMean ~SavedVariance"
    how = {"epsilon": 0.001, "momentum": 0.9, "data_layout": "NCHW", "use_global_stats": True}
    m.check("sync_batch_norm", slots, X=m.x(2, 4, 3, 2), Scale=m.w(4), Bias=m.w(4), **statistics(m, 4), **how)


def interpolations(m, x, method, suffix, targets):
    modes = [{"align_corners": True}, {"align_corners": False, "align_mode": 0}, {"align_corners": False}]
    for target in targets:
        for mode in modes:
            m.check(f"{method}_interp{suffix}", X=x, interp_method=method, **target, **mode)


@case()
def interpolation(m):
    x = m.x(1, 2, 4, 5, open_axes=(0, 2, 3))
    targets = [{"out_h": 7, "out_w": 3}, {"out_h": 1, "out_w": 6}, {"scale": [2.0, 2.0]}, {"scale": [1.7, 0.7]}]
    for method in ("nearest", "bilinear", "bicubic"):
        interpolations(m, x, method, "_v2", targets)
        interpolations(m, x, method, "", [{"out_h": 7, "out_w": 3}, {"scale": 1.5}])
    interpolations(m, m.x(1, 2, 5), "linear", "_v2", [{"out_w": 8}, {"scale": [1.5]}])
    interpolations(m, m.x(1, 2, 5), "linear", "", [{"out_w": 8}])
    volume = m.x(1, 1, 2, 3, 4)
    interpolations(m, volume, "trilinear", "_v2", [{"out_d": 3, "out_h": 2, "out_w": 5}, {"scale": [2.0, 1.5, 0.5]}])
    interpolations(m, volume, "trilinear", "", [{"scale": 1.5}])
    interpolations(m, volume, "nearest", "_v2", [{"out_d": 3, "out_h": 2, "out_w": 5}])


@case()
def interpolation_to_computed_sizes(m):
    x = m.x(1, 3, 4, 5)
    targets = [
        {"OutSize": m.fixed([6, 3], "int32")},
        {"SizeTensor": [m.fixed([5], "int32"), m.constant(7, "int32")]},
        {"Scale": m.fixed([1.7])},
        {"Scale": m.weight([1.3])},
        {"out_h": 5, "out_w": 2, "data_layout": "NHWC"},
    ]
    for method in ("nearest", "bilinear"):
        interpolations(m, x, method, "", targets)
        interpolations(m, x, method, "_v2", [*targets, {"Scale": m.fixed([0.7, 1.5])}])


@case()
def grids(m):
    for corners in (False, True):
        theta = m.x(2, 2, 3)
        m.check("affine_grid", "Output", Theta=theta, output_shape=[2, 1, 3, 4], align_corners=corners)
        m.check("affine_grid", "Output", Theta=theta, OutputShape=m.fixed([2, 1, 2, 3], "int32"), align_corners=corners)
        m.check("affine_grid", "Output", Theta=m.x(1, 3, 4), output_shape=[1, 1, 2, 3, 2], align_corners=corners)
        for x, grid in ((m.x(2, 2, 4, 5), m.x(2, 3, 4, 2)), (m.x(1, 2, 3, 4, 2), m.x(1, 2, 2, 3, 3))):
            for mode in ("bilinear", "nearest"):
                # On volumes, Paddle's CPU kernel looks for the edge before it rounds; its GPU kernel and Avocet do not.
                for padding in ("zeros", "border", "reflection")[mode == "nearest" and len(x.shape) == 5 :]:
                    m.check(
                        "grid_sampler", "Output", X=x, Grid=grid, mode=mode, padding_mode=padding, align_corners=corners
                    )


@case()
def deformable_convolutions(m):
    x = m.x(2, 4, 5, 6)
    plain = {"Input": x, "Filter": m.w(3, 4, 2, 3), "Offset": m.x(2, 12, 4, 4), "im2col_step": 1}
    m.check("deformable_conv", "Output", Mask=m.input(m.uniform(2, 6, 4, 4)), **plain)
    m.check("deformable_conv_v1", "Output", **plain)
    how = {"strides": [2, 1], "paddings": [1, 0], "dilations": [1, 2], "groups": 2, "deformable_groups": 2}
    tensors = {"Filter": m.w(4, 2, 2, 2), "Offset": m.x(2, 16, 3, 4), "Mask": m.input(m.uniform(2, 8, 3, 4))}
    m.check("deformable_conv", "Output", Input=x, im2col_step=2, **tensors, **how)


@case()
def patches(m):
    x = m.x(2, 2, 5, 6, open_axes=(0, 2, 3))
    m.check("unfold", "Y", X=x, kernel_sizes=[2, 3], strides=[2, 1], paddings=[1, 0, 2, 1], dilations=[1, 2])
    m.check("unfold", "Y", X=x, kernel_sizes=[3, 3], strides=[1, 2], paddings=[0, 0, 0, 0], dilations=[1, 1])


@case(LITE)
def correlation(m):
    x, y = m.x(2, 3, 7, 8), m.x(2, 3, 7, 8)
    for pad, kernel, reach, step in ((2, 1, 2, 1), (4, 3, 3, 2), (1, 1, 2, 2)):
        how = {"pad_size": pad, "kernel_size": kernel, "max_displacement": reach, "stride1": 1, "stride2": step}
        m.check("correlation", "Output", Input1=x, Input2=y, corr_type_multiply=1, **how)


@case(NUMPY)
def strided_correlation(m):
    """Only Paddle's GPU kernel defines this: Lite's multiplies the padding by the stride."""
    x, y = m.x(1, 2, 7, 8), m.x(1, 2, 7, 8)
    a, b = (np.pad(m.value(each)[0], [(0, 0), (1, 1), (1, 1)]) for each in (x, y))
    shifted = [np.roll(b, (-down, -right), (1, 2)) for down in (-1, 0, 1) for right in (-1, 0, 1)]
    how = {"pad_size": 1, "kernel_size": 1, "max_displacement": 1, "stride1": 2, "stride2": 1}
    result = m.op("correlation", "Output", Input1=x, Input2=y, **how)
    m.expect(result, np.array([[(a * each).mean(0)[1:-1:2, 1:-1:2] for each in shifted]]))


@case(PADDLE_1)
def layers_of_paddle_1(m):
    x = m.x(2, 4, 5, 6)
    m.check("conv2d", "Output", Input=x, Filter=m.w(3, 4, 3, 3), paddings=[1, 1], strides=[2, 2])
    m.check("conv2d_transpose", "Output", Input=x, Filter=m.w(4, 1, 2, 2), strides=[2, 2])
    m.check("pool2d", X=x, pooling_type="avg", ksize=[3, 3], strides=[2, 2], paddings=[1, 1])
    m.fetch(batch_norm(m, "batch_norm", X=x, Scale=m.w(4), Bias=m.w(4), **statistics(m, 4)))
    m.check("fc", Input=x, W=m.w(120, 2), Bias=m.w(2))
    m.check("matmul", X=m.x(4), Y=m.x(4))
    m.check("layer_norm", "Y", X=x)
    m.check("grid_sampler", "Output", X=x, Grid=m.x(2, 5, 6, 2))
    for method in ("nearest", "bilinear"):
        interpolations(m, m.x(1, 1, 4, 5), method, "", [{"scale": 1.5}])


@case()
def recurrent_layers(m):
    x, lengths = m.x(5, 3, 2, open_axes=(0, 1)), m.input([5, 2, 4], "int32")
    for mode, parts in (("RNN_TANH", 1), ("RNN_RELU", 1), ("GRU", 3), ("LSTM", 4)):
        for layers, directions, extra in ((1, 1, {}), (2, 2, {}), (2, 2, {"SequenceLength": lengths})):
            cells = range(layers * directions)
            widths = [2 if cell < directions else 3 * directions for cell in cells]
            weights = [m.w(parts * 3, size) for width in widths for size in (width, 3)]
            weights += [m.w(parts * 3) for _ in range(2 * len(cells))]
            states = [m.x(len(cells), 3, 3, open_axes=(1,)) for _ in range(2 if mode == "LSTM" else 1)]
            how = {"mode": mode, "num_layers": layers, "is_bidirec": directions == 2, "input_size": 2, "hidden_size": 3}
            slots = f"Out State*{len(states)} ~DropoutState"
            m.check("rnn", slots, Input=x, WeightList=weights, PreState=states, is_test=True, **how, **extra)


@case()
def gru_unit(m):
    tensors = {"Input": m.x(2, 9), "HiddenPrev": m.x(2, 3), "Weight": m.w(3, 9)}
    m.check("gru_unit", "Hidden Gate ResetHiddenPrev", Bias=m.w(1, 9), **tensors)
    m.check("gru_unit", "Hidden", origin_mode=True, activation=3, gate_activation=2, **tensors)
    m.check("gru_unit", "Hidden", activation=0, **tensors)
