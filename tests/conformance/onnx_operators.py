"""Writes packs/onnx_operators.zip: every standard operator, with the attributes, types and open sizes that ONNX's own
suite leaves out."""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx_graph import Cases, Graph, f32, i64
from pack import PACKS, Case, Run, write_pack

cases = Cases()
one = cases.one
R = np.random.default_rng(1)
REFERENCE = {"source": "reference"}
OPEN = {"open_axes": (0, 2, 3)}
POSITIVE = {"low": 0.25}
UNIT = {"low": -0.9, "high": 0.9}
BOOL = {"dtype": np.bool_}
IMAGE = (2, 4, 7, 9, OPEN)


def weights(*shape):
    return (R.integers(-32, 33, shape) / 32).astype(np.float32)


def of(dtype, low=-9, high=9):
    return {"dtype": dtype, "low": low, "high": high}


def elementwise():
    for kind in """Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor HardSwish Identity Mish Neg Relu Round Sigmoid Sign Sin
            Sinh Softplus Softsign Tanh Elu Selu Celu HardSigmoid LeakyRelu ThresholdedRelu Gelu Shrink""".split():  # noqa: SIM905
        one(kind, (3, 7))
    for kind in ("Log", "Reciprocal", "Sqrt"):
        one(kind, (3, 7, POSITIVE))
    for kind in ("Acos", "Asin", "Atanh", "Tan"):
        one(kind, (3, 7, UNIT))
    one("Acosh", (9, {"low": 1, "high": 5}))
    for kind in ("Elu", "Celu", "LeakyRelu", "ThresholdedRelu", "Selu", "HardSigmoid"):
        one(kind, (19,), alpha=0.75)
    one("Gelu", (19,), approximate="tanh")
    one("Shrink", (19, of(np.int32)), lambd=2.5, bias=1.0)
    for kind in ("Expm1", "Log1p"):
        one(kind, (9, UNIT), opset=29, check=REFERENCE)
    one("Swish", (9,), opset=24, alpha=1.5, check=REFERENCE)
    one("SwiGLU", (9,), (9,), opset=28, alpha=1.5, check=REFERENCE)
    one("GeGLU", (9,), (9,), opset=29, approximate="tanh", check=REFERENCE)
    special = [f32(np.inf, -np.inf, np.nan, 0, 1)]
    one("IsNaN", special)
    for negative, positive in ((1, 1), (0, 1), (1, 0)):
        one("IsInf", special, detect_negative=negative, detect_positive=positive)

    for dtype in (np.float32, np.float64, np.int32, np.int64, np.float16):
        half = {"rtol": 2e-3} if dtype == np.float16 else {}
        for kind in "Add Sub Mul Div Min Max Mod Equal Less LessOrEqual Greater GreaterOrEqual".split():  # noqa: SIM905
            extra = {"fmod": 1} if kind == "Mod" and np.dtype(dtype).kind == "f" else {}
            one(kind, (2, 1, 5, of(dtype)), (3, 1, of(dtype, 1)), check=half, **extra)
        one("Clip", (9, of(dtype)), np.array(-2, dtype), [np.array(3, dtype)])
        one("Where", (2, 1, BOOL), (3, of(dtype)), (2, 3, of(dtype)))
        one("Pow", (7, of(dtype, 1, 4)), (7, of(dtype, 0, 3)), check=half)
    one("Add", [i64(2**62 + 1, -(2**53) - 1)], i64(2, -2))
    one("Mod", (20, of(np.int64)), i64(-4))
    one("Pow", (7, POSITIVE), i64(3))
    one("Clip", (19,), opset=10, min=-0.5, max=1.0)
    one("Clip", (19,), None, np.float32(0.5))
    one("PRelu", (2, 3, 4), weights(3, 1))
    for kind in ("Sum", "Mean", "Max", "Min"):
        one(kind, (2, 3), (3,), (2, 1))
    for kind in ("And", "Or", "Xor"):
        one(kind, (4, 1, BOOL), (5, BOOL))
    one("Not", (5, BOOL))
    for dtype in (np.int8, np.uint16, np.int64, np.uint64):
        one("BitwiseNot", (5, of(dtype)))
        for kind in ("BitwiseAnd", "BitwiseOr", "BitwiseXor"):
            one(kind, (3, 1, of(dtype, -99, 99)), (4, of(dtype, -99, 99)))
    for direction in ("LEFT", "RIGHT"):
        one("BitShift", (9, of(np.uint8, 0, 255)), (9, of(np.uint8, 0, 7)), direction=direction)
    for to in (1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13):
        one("Cast", (9, {"low": 0, "high": 100}), to=to)
    for real, whole in ((np.float16, np.uint16), (np.float32, np.int32), (np.float64, np.int64)):
        limits = np.finfo(real)
        edges = np.array(
            [0, -0.0, 1, -1.999, 1.5, 0.3, limits.max, limits.tiny, limits.smallest_subnormal, -np.inf], real
        )
        for source, to in ((edges, whole), (edges.view(whole), real)):
            exact = {"rtol": 0, "atol": 0, **REFERENCE}
            one("BitCast", [source], opset=26, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)), check=exact)
    for code, word in (({"bits": 5}, 2), ({"radix": 3, "group_size": 5}, 12)):

        @cases.add("Pack", 29, **REFERENCE)
        def _(g, code=code, word=word):
            packed = g.Pack(g.input(23, 2, dtype=np.uint8), axis=0, output_type=word, **code)
            return [packed, g.Unpack(packed, g.feed(np.int64(23)), axis=0, **code)]

    one("CastLike", (9,), (1, of(np.int32)))


def reductions():
    for kind in "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare".split():  # noqa: SIM905
        x = (2, 3, 4, {**POSITIVE, "open_axes": (0, 2)})
        one(f"Reduce{kind}", x, opset=11, axes=[-1, 0], keepdims=0)
        one(f"Reduce{kind}", x)
        one(f"Reduce{kind}", x, [i64(2, -3)], keepdims=0)
        if kind != "LogSumExp":  # ONNX Runtime truncates each exponential
            one(f"Reduce{kind}", (3, 4, of(np.int32, 1, 5)), i64(1))
    for kind, last in itertools.product(("ArgMax", "ArgMin"), (0, 1)):
        one(kind, (3, 9, 2, of(np.int32, 0, 2)), axis=-2, keepdims=last, select_last_index=last)
    for exclusive, reverse in itertools.product((0, 1), (0, 1)):
        one("CumSum", (2, 5, 3, of(np.int64)), np.int32(1), exclusive=exclusive, reverse=reverse)
        one("CumProd", (2, 5), [np.int64(-1)], opset=26, exclusive=exclusive, reverse=reverse, check=REFERENCE)
    one("LogCumSumExp", (2, 7, {"low": -200, "high": 200}), opset=29, axis=1, check=REFERENCE)
    for kind, opset in itertools.product(("Softmax", "LogSoftmax", "Hardmax"), (11, 13)):
        one(kind, (2, 3, 4, {"open_axes": (0, 2)}), opset=opset, axis=1)
    one("Softmax", (2, 5, {"dtype": np.float64}), check={"rtol": 1e-12, "atol": 0})
    for kind, how in itertools.product(("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"), ("mean", "none")):
        one(kind, (3, 4, 5), (3, 5, of(np.int64, 0, 3)), (4, POSITIVE), reduction=how, ignore_index=2)
    for largest in (0, 1):
        one("TopK", (3, 9, 2, of(np.int64, 0, 4)), [i64(4)], axis=1, largest=largest, outputs=2)
    one("TopK", (3, 9), opset=9, k=2, outputs=2)
    for axis, is_sorted in itertools.product(({}, {"axis": 0}, {"axis": -1}), (0, 1)):
        one("Unique", (6, 2, 5, of(np.float32, 0, 1 / 64)), outputs=4, sorted=is_sorted, **axis)


def movement():
    x = (2, 3, 4, {"open_axes": (0, 1)})
    one("Concat", x, x, axis=-2)
    one("Constant", value=numpy_helper.from_array(i64(1, 2)))
    one("Constant", value_floats=[1.0, 2.5])
    one("ConstantOfShape", [i64(2, 0, 3)], value=numpy_helper.from_array(np.int32([7])))
    one("Expand", (3, 1), [i64(2, 1, 4)])
    one("EyeLike", (3, 5, {"open_axes": (1,)}), k=-1, dtype=7)
    one("Flatten", x, axis=-1)
    one("Range", [np.float32(5)], np.float32(-1), np.float32(-1.5))
    one("Reshape", x, i64(0, -1, 2))
    one("Reshape", (0, 3), [i64(3, 0)], allowzero=1)
    one("Shape", x, start=-2)
    one("Size", x)
    one("Transpose", x)
    one("Tile", x, [i64(2, 1, 3)])
    one("Split", (7, 2), num_outputs=3, outputs=3)
    one("Split", x, opset=11, axis=2, split=[1, 3], outputs=2)
    one("Squeeze", (1, 3, 1))
    one("Squeeze", (1, 3, 1, 2), [i64(-2, 0)])
    one("Unsqueeze", x, [i64(-1, 1)])
    one("Unsqueeze", x, opset=11, axes=[3, 0])
    for wrap in (lambda a: a, lambda a: [a]):
        one("Slice", x, wrap(i64(-1, 9)), wrap(i64(-(2**63), 0)), wrap(i64(2, -2)), wrap(i64(-2, -1)))
        one("Slice", x, wrap(np.int32([1])), np.int32([99]), wrap(np.int32([-1])))
        for mode in ("constant", "reflect", "edge", "wrap"):
            one("Pad", x, wrap(i64(2, 1, 3, 0)), wrap(np.float32(1.5)), wrap(i64(-1, 1)), mode=mode)
    one("Slice", x, opset=9, starts=[1], ends=[-1], axes=[2])
    one("DynamicSlice", x, [i64(1, 0)], [i64(3, -1)], i64(2, 1), opset=9)
    one("Pad", x, opset=10, pads=[0, -1, 2, 1, 0, -1], value=2.0)
    one("Pad", (3, of(np.int64)), i64(1, 1), np.int64(2**62 + 1))
    one("CenterCropPad", (5, 4, 3), [i64(2, 7)], axes=[0, -2])
    for mode in ("DCR", "CRD"):
        one("DepthToSpace", (2, 8, 2, 3, OPEN), blocksize=2, mode=mode)
    one("DepthToSpace", (1, 8, 2, 3, {"open_axes": (1,)}), blocksize=2)
    one("SpaceToDepth", (2, 2, 4, 6, OPEN), blocksize=2)
    one("Compress", x, [np.array([False, True, True])], axis=-1)
    one("NonZero", (2, 3, 4, BOOL))
    one("NonZero", [np.zeros((2, 2), np.float32)])
    one("OneHot", [i64(0, -1, 7, 2).reshape(2, 2)], [np.int64(4)], f32(-1, 3), axis=1)
    one("Gather", x, (2, 2, of(np.int32, -4, 3)), axis=2)
    one("GatherElements", x, (2, 5, 3, of(np.int64, -3, 2)), axis=1)
    one("GatherND", x, (5, 2, of(np.int64, -2, 1)))
    one("GatherND", x, (2, 3, 2, 1, of(np.int64, -4, 3)), batch_dims=2)
    one("Scatter", (3, 2), i64(2, 0)[None], (1, 2), opset=10)
    for how in ("none", "add", "mul", "max", "min", "mean"):
        rows = i64(2, 0, -3 if how != "none" else 1)
        options = {"opset": 29, "check": REFERENCE} if how == "mean" else {}
        one("ScatterElements", (2, 3), [np.stack([rows, rows])], (2, 3), axis=1, reduction=how, **options)
        one("ScatterND", (3, 2, 2), [rows[:, None]], (3, 2, 2), reduction=how, **options)
    one("TensorScatter", (2, 2, 4, 3), (2, 2, 2, 3), [i64(3, 1)], opset=24, mode="circular", check=REFERENCE)
    one("ReverseSequence", (2, 4, 3), [i64(3, 1)], time_axis=1, batch_axis=0)
    for upper in (0, 1):
        one("Trilu", x, [np.int64(-1)], upper=upper)


def layers():
    paddings = [{"pads": [0, 2, 1, 0]}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}, {"auto_pad": "VALID"}]
    for padding in paddings:
        one("Conv", IMAGE, weights(6, 2, 2, 3), weights(6), group=2, strides=[2, 3], **padding)
        one("ConvTranspose", (1, 4, 3, 4, OPEN), weights(4, 3, 3, 4), group=2, strides=[2, 3], **padding)
        window = {"kernel_shape": [2, 4], "strides": [2, 3], **padding}
        one("MaxPool", IMAGE, outputs=2, storage_order="pads" in padding, **window)
        one("LpPool", IMAGE, p=3, **window)
        for count in (0, 1):
            one("AveragePool", IMAGE, count_include_pad=count, **window)
    for size in (7, 8, 9):
        window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1], "ceil_mode": 1}
        one("MaxPool", (1, 2, size, size + 2), dilations=[1, 2], **window)
        for count in (0, 1):
            one("AveragePool", (1, 2, size, size + 2), count_include_pad=count, **window)
    one("AveragePool", (1, 2, 1, 6), kernel_shape=[3, 3], strides=[3, 2], pads=[1, 1, 0, 0], count_include_pad=1)
    one("Conv", (1, 2, 9), (3, 2, 3), dilations=[2])
    one("Conv", (1, 2, 4, 5, 3), weights(3, 2, 2, 3, 1), pads=[1, 0, 0, 0, 1, 1])
    one("ConvTranspose", (1, 2, 3, 4), (2, 2, 3, 3), (2,), strides=[2, 2], output_padding=[1, 0], dilations=[1, 2])
    one("ConvTranspose", (1, 2, 3, 4), weights(2, 2, 3, 3), strides=[2, 2], output_shape=[6, 8])
    one("MaxPool", (1, 2, 5, 4, 3, of(np.uint8, 0, 1)), kernel_shape=[2, 2, 2], pads=[1] * 6, outputs=2)
    for kind in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        one(kind, IMAGE)
    one(
        "DeformConv",
        (2, 4, 5, 6),
        weights(6, 2, 2, 3),
        (2, 24, 3, 4),
        weights(6),
        (2, 12, 3, 4),
        opset=22,
        group=2,
        offset_group=2,
        strides=[2, 1],
        pads=[1, 0, 1, 0],
        check=REFERENCE,
    )
    one(
        "CausalConvWithState",
        (2, 3, 5),
        weights(3, 1, 3),
        weights(3),
        (2, 3, 4),
        opset=29,
        dilation=2,
        activation="silu",
        outputs=2,
        check=REFERENCE,
    )
    one("Col2Im", (2, 12, 9), i64(5, 6), i64(2, 3), strides=[2, 1], pads=[1, 0, 0, 1], dilations=[1, 2])
    cases.add("MaxUnpool")(lambda g: g.MaxUnpool(*g.MaxPool(g.input(2, 2, 4, 6), outputs=2, **pool), **pool))

    for a, b in (((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 4, 3)), ((2, 3, 4), weights(4, 5)), ((3, 4), weights(4))):
        one("MatMul", a, b)
    one("MatMul", (3, 4, of(np.int64)), (4, 2, of(np.int64)))
    one("Gemm", (4, 3), weights(5, 4), (3, 1), transA=1, transB=1, alpha=0.5, beta=-2.0)
    one("Det", (2, 4, 4))
    one("Det", [f32(0, 1, 0, 2).reshape(2, 2)])
    one("Einsum", (2, 3, 4, {"open_axes": (0, 1)}), (2, 4, 5), (5,), equation="bij, bjk, k -> ib")
    one("Einsum", (2, 3, 3), (1, 3), equation="...ii,...j")
    one("Einsum", (2, 3, 2, 4), (2, 5, 2, 4), equation="bqhd,bkhd->bhqk")

    channel = [weights(4) for _ in range(3)] + [np.abs(weights(4))]
    one("BatchNormalization", IMAGE, *channel, epsilon=0.01)
    one("BatchNormalization", IMAGE, *channel, training_mode=1, momentum=0.7, outputs=3)
    one("InstanceNormalization", IMAGE, *channel[:2], epsilon=0.01)
    one("GroupNormalization", IMAGE, *channel[:2], num_groups=2)
    one("LayerNormalization", (2, 3, 4), weights(3, 4), weights(3, 4), axis=1, outputs=3)
    one("RMSNormalization", (2, 3, 4), weights(4), opset=23)
    one("MeanVarianceNormalization", IMAGE, axes=[2, 3])
    one("LRN", IMAGE, size=3, alpha=0.5, beta=0.6, bias=2.0)
    for p in (1, 2):
        one("LpNormalization", (2, 3, 4), axis=1, p=p)


pool = {"kernel_shape": [2, 2], "strides": [2, 2]}


def sampling():
    x = (1, 2, 4, 5, OPEN)
    modes = ["half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners", "half_pixel_symmetric"]
    methods = [{"nearest_mode": rounding} for rounding in ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")]
    methods += [{"mode": "linear"}, {"mode": "cubic"}, {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5}]
    for mode, method in itertools.product(modes, methods):
        how = {"coordinate_transformation_mode": mode, **method}
        one("Resize", x, None, f32(1, 1, 0.5, 2), **how)
        if mode != "half_pixel_symmetric":  # it differs from half_pixel only with scales
            one("Resize", x, None, None, i64(1, 2, 7, 3), **how)
        if mode != "align_corners":
            one("Resize", x, None, f32(1, 1, 1.7, 0.75), **how)
    for mode in ("linear", "cubic"):
        one("Resize", (1, 2, 9, 12), None, None, i64(4, 5), axes=[2, 3], mode=mode, antialias=1)
    one("Resize", x, None, None, i64(6, 6), axes=[2, 3], mode="linear", keep_aspect_ratio_policy="not_larger")
    one(
        "Resize",
        x,
        f32(0, 0, 0.2, -0.1, 1, 1, 0.9, 1.2),
        None,
        i64(1, 2, 3, 6),
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0,
    )
    one("Resize", x, f32(), f32(1, 1, 1.5, 2), opset=11, coordinate_transformation_mode="tf_half_pixel_for_nn")
    one("Resize", (1, 4, 5, 2), None, f32(1, 2, 1.5, 1), mode="linear")
    one("Resize", (4, 5, of(np.int32)), None, [f32(2, 0.6)])
    one("Resize", x, f32(1, 1, 0.6, 1.5), opset=10)
    for mode in ("nearest", "linear"):
        one("Upsample", x, opset=7, scales=[1.0, 1.0, 2.0, 1.5], mode=mode)
        one("Upsample", x, [f32(1, 1, 3, 2)], opset=9, mode=mode)
    for mode, padding, align in itertools.product(
        ("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)
    ):
        one(
            "GridSample",
            (2, 2, 4, 5),
            (2, 3, 4, 2),
            mode=mode,
            padding_mode=padding,
            align_corners=align,
        )
    one("GridSample", (1, 2, 3, 4, 5), (1, 2, 3, 2, 3, UNIT))
    for align in (0, 1):
        one("AffineGrid", (2, 2, 3), i64(2, 1, 3, 4), align_corners=align)
        one("AffineGrid", (1, 3, 4), [i64(1, 1, 2, 3, 4)], align_corners=align)
    boxes = f32(0, 0, 17, 13, 2.5, 3, 9, 7.5, 11, 9, 22, 16, 4, 4, 4.5, 4.5).reshape(4, 4)
    for mode, shift, ratio in itertools.product(("avg", "max"), ("half_pixel", "output_half_pixel"), (0, 2)):
        one(
            "RoiAlign",
            IMAGE,
            [boxes],
            i64(0, 1, 1, 0),
            mode=mode,
            coordinate_transformation_mode=shift,
            sampling_ratio=ratio,
            output_height=2,
            output_width=3,
            spatial_scale=0.5,
        )
    one("MaxRoiPool", IMAGE, [np.c_[f32(0, 1, 1, 0), boxes]], pooled_shape=[2, 3], spatial_scale=0.5)
    scores = [(R.permutation(120) / 120).astype(np.float32).reshape(2, 3, 20)]
    for centred, wrap in itertools.product((0, 1), (lambda a: a, lambda a: [a])):
        limits = [wrap(limit) for limit in (i64(6), f32(0.2), f32(0.4))]
        one("NonMaxSuppression", (2, 20, 4, POSITIVE), scores, *limits, center_point_box=centred)


def sequences():
    extras = {
        "RNN": [
            {"activations": ["Relu", "Relu"]},
            {"activations": ["Affine", "Softsign"], "activation_alpha": [0.5], "activation_beta": [0.1]},
        ],
        "GRU": [{"linear_before_reset": 1}, {"clip": 0.5}],
        "LSTM": [
            {"input_forget": 1},
            {
                "activations": ["HardSigmoid", "Tanh", "Relu"] * 2,
                "activation_alpha": [0.3] * 2,
                "activation_beta": [0.4] * 2,
            },
        ],
    }
    for kind, parts in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        states = 2 if kind == "LSTM" else 1
        common = {"hidden_size": 3, "outputs": 1 + states}
        x = (5, 2, 4, {"open_axes": (0, 1)})
        both = [weights(2, 3 * parts, 4), weights(2, 3 * parts, 3), weights(2, 6 * parts)]
        for extra in ({}, *extras[kind]):
            one(kind, x, *both, [np.int32([3, 5])], *[(2, 2, 3)] * states, direction="bidirectional", **common, **extra)
        one(kind, x, both[0][:1], both[1][:1], direction="reverse", **common)
        one(kind, x, both[0][:1], both[1][:1], layout=1, check=REFERENCE, **common)
    one("LSTM", x, both[0][:1], both[1][:1], None, None, None, None, weights(1, 9), **common)
    queries, keys, past = (2, 4, 3, 4), (2, 2, 5, 4), (2, 2, 2, 4)
    one("Attention", (2, 3, 16), (2, 5, 8), (2, 5, 6), (3, 5), opset=23, q_num_heads=4, kv_num_heads=2)
    newest = {"opset": 25, "check": REFERENCE, "is_causal": 1}
    for mode in range(4):
        one(
            "Attention",
            queries,
            keys,
            keys,
            (3, 7, BOOL),
            past,
            past,
            softcap=0.75 * mode,
            qk_matmul_output_mode=mode,
            outputs=4,
            **newest,
        )
    one("Attention", queries, keys, keys, None, None, None, [i64(4, 5)], left_window_size=1, scale=0.3, **newest)
    linear = {"opset": 29, "check": REFERENCE, "q_num_heads": 4, "kv_num_heads": 2}
    tokens, decay = [(2, 3, 12), (2, 3, 6), (2, 3, 4)], (2, 3, 6, {"high": 0})
    one("LinearAttention", *tokens, (2, 2, 3, 2), decay, (2, 3, 1, UNIT), outputs=3, **linear)
    one("LinearAttention", *tokens, update_rule="linear", scale=0.3, outputs=2, **linear)
    linear.update(q_num_heads=2, v_num_heads=4, update_rule="gated")
    one("LinearAttention", tokens[1], tokens[1], tokens[0], None, (2, 3, 4, {"high": 0}), outputs=2, **linear)
    one(
        "GroupedMatMul",
        (3, 4),
        weights(2, 5, 4),
        (3, 2, of(np.int64, 0, 1)),
        weights(2, 5),
        opset=29,
        transB=1,
        check=REFERENCE,
    )
    for interleaved in (0, 1):
        one(
            "RotaryEmbedding",
            (2, 3, 12),
            weights(9, 2),
            weights(9, 2),
            (2, 3, of(np.int64, 0, 8)),
            opset=23,
            num_heads=2,
            rotary_embedding_dim=4,
            interleaved=interleaved,
        )


def signals():
    for kind, periodic in itertools.product(("HannWindow", "HammingWindow", "BlackmanWindow"), (0, 1)):
        one(kind, [np.int64(9)], periodic=periodic)
    one("HammingWindow", np.int64(9), opset=29, alpha=0.6, beta=0.4, check=REFERENCE)
    one("DFT", (2, 6, 3, 1), opset=17, onesided=1)
    one("DFT", (2, 3, 5, 2), np.int64(8), np.int64(2), inverse=1)
    one("DFT", (2, 4, 2), None, np.int64(1), inverse=1, onesided=1, check=REFERENCE)
    one("STFT", (2, 30, 1), np.int64(4), weights(8), np.int64(8))
    one("MelWeightMatrix", np.int64(6), [np.int64(64)], np.int64(8000), np.float32(50), np.float32(3900))
    random = {"is_random": True}
    zeros = [np.zeros((40, 50), np.float32)]
    one("RandomNormal", shape=[40, 50], mean=2.0, scale=0.5, seed=1.0, check=random)
    one("RandomUniform", shape=[40, 50], low=-1.0, high=3.0, seed=1.0, dtype=11, check=random)
    one("RandomNormalLike", zeros, seed=1.0, check=random)
    one("RandomUniformLike", zeros, seed=1.0, check=random)
    # ONNX Runtime gives ones with the probability 1 - p.
    one("Bernoulli", [zeros[0] + 0.2], seed=1.0, check={**random, **REFERENCE})
    one("Multinomial", [f32(0, 1, -1, 2)[None]], sample_size=2000, seed=1.0, check=random)
    one("Dropout", [zeros[0] + 1], np.float32(0.25), np.bool_(True), seed=1, outputs=2, check=random)
    one("Dropout", (3, 4), outputs=2)


def control_flow():
    counter = [(np.int64, []), (np.bool_, [])]
    for taken in (True, False):

        @cases.add("If")
        def _(g, taken=taken):
            x = g.input(2, 3, open_axes=(0,))
            first = g.subgraph(lambda s: s.Concat(x, s.Mul(x, f32(2)), axis=0))
            second = g.subgraph(lambda s: s.MatMul(x, weights(3, 4)))
            return g.If(g.feed(np.array(taken)), then_branch=first, else_branch=second)

    for count in (0, 3, 99):

        @cases.add("Loop")
        def _(g, count=count):
            """A carried value grows, a nested branch reads the outermost graph, and a condition ends it."""
            x = g.input(2)

            def body(s, i, _, grown):
                odd = s.Cast(s.Mod(i, np.int64(2)), to=9)
                sides = {"then_branch": s.subgraph(lambda t: t.Neg(x)), "else_branch": s.subgraph(lambda t: t.Abs(x))}
                grown = s.Concat(grown, s.If(odd, **sides), axis=0)
                return [s.Less(i, np.int64(4)), grown, s.ReduceSum(grown, keepdims=0)]

            loop = g.subgraph(body, *counter, (np.float32, [None]))
            return g.Loop(g.feed(np.int64(count)), np.bool_(True), x, body=loop, outputs=2)

    @cases.add()
    def scan(g):
        body = g.subgraph(lambda s, total, a, b: [s.Add(total, s.Mul(a, b)), s.Sub(total, a)], *[(np.float32, [2])] * 3)
        return g.Scan(
            g.input(2),
            g.input(4, 2),
            g.input(2, 4),
            body=body,
            num_scan_inputs=2,
            outputs=2,
            scan_input_axes=[0, 1],
            scan_input_directions=[1, 0],
            scan_output_axes=[1],
            scan_output_directions=[1],
        )

    @cases.add()
    def ragged_sequences(g):
        parts = g.SplitToSequence(g.input(2, 7, open_axes=(1,)), g.feed(np.int64(3)), axis=1)
        parts = g.SequenceErase(g.SequenceInsert(parts, g.input(2, 5), g.feed(np.int64(-1))), np.int64(0))
        body = g.subgraph(lambda s, part: s.Softmax(part), (np.float32, [2, None]))
        body.output[0].type.CopyFrom(body.input[0].type)
        mapped = g.SequenceMap(parts, body=body)
        stacked = g.ConcatFromSequence(g.SequenceConstruct(g.input(3), g.input(3)), axis=1, new_axis=1)
        return [
            g.SequenceLength(parts),
            g.SequenceAt(parts, g.feed(np.int64(1))),
            g.ConcatFromSequence(mapped, axis=1),
            stacked,
        ]

    @cases.add()
    def sequence_in_loop(g):
        x = g.input(5)

        def body(s, i, again, parts):
            return [s.Identity(again), s.SequenceInsert(parts, s.Slice(x, i64(0), s.Unsqueeze(i, i64(0))))]

        parts = g.Loop(np.int64(4), np.bool_(True), g.SequenceEmpty(), body=g.subgraph(body, *counter, ()))
        return g.ConcatFromSequence(parts, axis=0)

    @cases.add(opset=18)
    def optional(g):
        full = g.Optional(g.input(3))
        empty = g.Optional(type=helper.make_tensor_type_proto(TensorProto.FLOAT, [3]))
        return [g.OptionalHasElement(full), g.OptionalHasElement(empty), g.OptionalGetElement(full)]

    @cases.add()
    def functions(g):
        """One calls another, with an attribute passed on, a default, an absent input and names that the caller uses."""
        leaky = helper.make_node("LeakyRelu", ["v0"], ["v1"])
        leaky.attribute.append(helper.make_attribute_ref("alpha", 1, ref_attr_name="slope"))
        clip = helper.make_node("Clip", ["v1", "", "top"], ["y"])
        call = helper.make_node("Inner", ["a", "b"], ["c"], domain="local")
        call.attribute.append(helper.make_attribute_ref("slope", 1, ref_attr_name="outer"))
        sets = [helper.make_opsetid("", g.opset), helper.make_opsetid("local", 1)]
        default = [helper.make_attribute("slope", 0.5)]
        g.functions += [
            helper.make_function("local", "Inner", ["v0", "top"], ["y"], [leaky, clip], sets, attribute_protos=default),
            helper.make_function("local", "Outer", ["a", "b"], ["c"], [call], sets, ["outer"]),
        ]
        x = g.input(12)
        outputs = [g.Inner(g.Neg(x), domain="local"), g.Outer(x, np.float32(1), domain="local", outer=0.25)]
        g.rows -= {"onnx:Inner", "onnx:Outer"}
        g.rows.add("onnx:function")
        return outputs

    @cases.add(rtol=2e-3, atol=2e-3)
    def float16_throughout(g):
        y = g.Conv(g.input(1, 2, 5, 6, dtype=np.float16), weights(3, 2, 3, 3).astype(np.float16))
        return [g.Softmax(y, axis=1), g.Cast(y, to=1)]

    @cases.add()
    def sparse_weights(g):
        sparse = helper.make_sparse_tensor(*map(numpy_helper.from_array, (f32(2, 3), i64(1, 5))), [2, 3])
        return g.Add(g.input(2, 3), g.Constant(sparse_value=sparse))


def refusals():
    def refuse(message, build):
        g = Graph(f"refusal_{len(cases)}")
        files = {"model.onnx": g.model(build(g)).SerializeToString()}
        cases.append(Case(g.name, [], "", files, [Run(g.feeds, [None])], refusal=message))

    def either(g, first, second):
        return g.If(g.feed(np.array(True)), then_branch=g.subgraph(first), else_branch=g.subgraph(second))

    def nested(g, x, depth):
        if depth == 0:
            return g.Neg(x)
        return g.If(
            x + "_flag",
            then_branch=g.subgraph(lambda s: nested(s, x, depth - 1)),
            else_branch=g.subgraph(lambda s: s.Abs(x)),
        )

    def too_deep(g):
        x = g.input(2)
        g.nodes.append(helper.make_node("Identity", [g.feed(np.array(True))], [x + "_flag"]))
        return nested(g, x, 18)

    def endless(g):
        call = helper.make_node("Again", ["a"], ["b"], domain="local")
        g.functions.append(helper.make_function("local", "Again", ["a"], ["b"], [call], []))
        return g.Again(g.input(2), domain="local")

    refuse("com.acme.Warp", lambda g: either(g, lambda s: s.Warp(f32(1), domain="com.acme"), lambda s: s.Neg(f32(1))))
    refuse("its rank must be fixed", lambda g: either(g, lambda s: s.Neg(f32(1)), lambda s: s.Neg(np.float32(1))))
    refuse("nested more than 16 deep", too_deep)
    refuse("call each other more than", endless)
    refuse("only tensors are supported", lambda g: g.SequenceConstruct(g.input(2)))
    refuse("bfloat16 is not supported", lambda g: g.Cast(g.input(2), to=16))
    refuse("outside its axis", lambda g: g.GatherND(g.input(2, 3), g.feed(i64(0, 3))))
    refuse("outside an axis of 3", lambda g: g.ScatterElements(g.input(3), g.feed(i64(-4)), f32(1)))
    refuse("no operand has the label k", lambda g: g.Einsum(g.input(2, 3), equation="ij->ik"))


if __name__ == "__main__":
    for family in (elementwise, reductions, movement, layers, sampling, sequences, signals, control_flow, refusals):
        family()
    write_pack(PACKS / "onnx_operators.zip", cases)
