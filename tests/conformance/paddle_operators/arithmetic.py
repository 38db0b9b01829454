"""Element-wise operators, comparisons, reductions and random numbers."""

import numpy as np
from program import PADDLE_1, TYPES, case


@case()
def functions(m):
    x = m.input(m.normal(2, 7) * 3)
    kinds = "abs asinh atan ceil cos cosh elu erf exp expm1 floor gelu hard_sigmoid hard_swish leaky_relu mish relu "
    kinds += "relu6 round sigmoid sign silu sin sinh softplus softsign square swish tanh"
    for kind in kinds.split():
        m.check(kind, X=x)
    fraction = m.input(m.uniform(2, 7))
    for kind in ["acos", "asin", "atanh", "log", "log10", "log1p", "log2", "reciprocal", "rsqrt", "sqrt", "tan"]:
        m.check(kind, X=fraction)
    m.check("acosh", X=m.input(m.uniform(5, low=1, high=4)))
    m.check("round", X=m.input([-2.5, -0.5, 0.5, 1.5, 2.5, 0.49999997, 8388609.0]))


@case()
def functions_of_other_types(m):
    for dtype in ("int32", "int64", "float64"):
        x = m.input(m.integers(2, 5, low=-9, dtype=dtype))
        for kind in ("abs", "square", "sign", "assign"):
            m.check(kind, X=x)
        m.check("scale", X=x, scale=3.0, bias=2.0)
        m.check("scale", X=x, scale=2.5, bias=1.5, bias_after_scale=False)
        m.check("clip", X=x, min=-3.0, max=4.0)
        m.check("pow", X=x, factor=3.0)
        m.check("increment", X=m.fixed([4], dtype), step=2.0)
    x = m.input(m.uniform(2, 5), "float64")
    for kind in ("exp", "tanh", "sigmoid", "relu", "softmax", "log_softmax", "gelu", "mean"):
        m.check(kind, X=x)
    m.check("exp", X=m.input(m.integers(4, high=4)))


@case()
def activations(m):
    x = m.input(m.normal(2, 3, 4) * 3)
    m.check("elu", X=x, alpha=0.4)
    m.check("gelu", X=x, approximate=True)
    m.check("hard_sigmoid", X=x, slope=0.3, offset=0.4)
    m.check("leaky_relu", X=x, alpha=0.3)
    m.check("mish", X=x, threshold=1.5)
    m.check("softplus", X=x, beta=2.0, threshold=3.0)
    m.check("thresholded_relu", X=x, threshold=0.7)
    m.check("prelu", X=x, Alpha=m.w(1), mode="all")
    m.check("prelu", X=x, Alpha=m.w(3), mode="channel")
    m.check("prelu", X=x, Alpha=m.w(4), mode="channel", data_format="NHWC")
    m.check("prelu", X=x, Alpha=m.w(1, 3, 4), mode="element")
    for axis in (0, 1, -1):
        m.check("softmax", X=x, axis=axis)
    m.check("log_softmax", X=x, axis=1)
    for how in ("downgrade_in_infer", "upscale_in_train"):
        m.check("dropout", X=x, dropout_prob=0.25, is_test=True, dropout_implementation=how)
    m.check("dropout", X=x, dropout_prob=m.fixed([0.4]), is_test=True)


@case(PADDLE_1)
def activations_of_paddle_1(m):
    x = m.input(m.normal(2, 3, 4) * 3)
    m.check("relu6", X=x, threshold=2.0)
    m.check("swish", X=x, beta=1.7)
    m.check("hard_swish", X=x, threshold=5.0, scale=4.0, offset=2.0)
    m.check("softplus", X=x)
    m.check("softmax", X=x, axis=1)
    m.check("prelu", X=x, Alpha=m.w(1, 3, 4), mode="element")
    m.check("mean", X=x)
    m.check("reduce_sum", X=m.input(m.integers(2, 3, dtype="int32")), dim=[1])
    m.check("reduce_max", X=x, reduce_all=True)
    m.check("arg_max", X=x, axis=1)
    m.check("less_than", X=x, Y=m.w(3), axis=1)
    m.check("elementwise_floordiv", X=m.input([7, 9, 4], "int64"), Y=m.input([2, 3, 5], "int64"))
    m.check("elementwise_add", X=x, Y=m.w(3, 1), axis=1)
    m.check("linspace", Start=m.fixed([1.0]), Stop=m.fixed([4.0]), Num=m.fixed([7], "int32"))


@case()
def scalings(m):
    x = m.x(2, 5)
    m.check("scale", X=x, scale=2.0, bias=3.0)
    m.check("scale", X=x, scale=2.0, bias=3.0, bias_after_scale=False)
    m.check("scale", X=x, ScaleTensor=m.fixed([1.5]), bias=1.0)
    m.check("clip", X=x, min=-0.5, max=0.25)
    m.check("clip", X=x, Min=m.fixed([-0.2]), Max=m.fixed([0.6]), min=0.0, max=1.0)
    m.check("pow", X=m.input(m.uniform(5)), factor=1.5)
    m.check("pow", X=x, FactorTensor=m.fixed([3.0]))
    m.check("sum", X=[x, m.x(2, 5), x])
    m.check("increment", X=m.fixed([0.5]), step=-2.0)
    m.check("print", In=x, first_n=1, message="", summarize=0)


@case()
def casts(m):
    for source in ("float32", "float64", "int32", "int64", "bool", "uint8"):
        x = m.input([0, 1.75, 3, 100.5], source)
        for target in TYPES:
            m.check("cast", X=x, in_dtype=TYPES[source], out_dtype=TYPES[target])
    half = m.op("cast", X=m.input([1.5, -0.375, 2048.0, 1e6]), in_dtype=5, out_dtype=4)
    m.check("cast", X=half, in_dtype=4, out_dtype=5)


@case()
def elementwise(m):
    x = m.input(m.uniform(2, 3, 4, high=3))
    for kind in ["add", "sub", "mul", "div", "max", "min", "pow", "mod"]:
        m.check(f"elementwise_{kind}", X=x, Y=m.input(m.uniform(2, 1, 4)))
        m.check(f"elementwise_{kind}", X=x, Y=m.weight(m.uniform(3)), axis=1)
        m.check(f"elementwise_{kind}", X=m.weight(m.uniform(4)), Y=x)
    m.check("elementwise_mod", X=m.input([-5.5, 5.5, -5.5, 4.0]), Y=m.input([2.0, -2.0, -2.0, -2.0]))
    m.check("elementwise_add", X=m.fixed(2.0), Y=x)


@case()
def elementwise_on_integers(m):
    for dtype in ("int32", "int64"):
        x, y = m.input([7, -7, 7, -7, 6, 0], dtype), m.input([2, 2, -2, -2, -3, 5], dtype)
        for kind in ["add", "sub", "mul", "div", "max", "min", "mod", "floordiv"]:
            m.check(f"elementwise_{kind}", X=x, Y=y)
        m.check("elementwise_pow", X=x, Y=m.weight([2], dtype))
    m.check("elementwise_add", X=m.input([2**60 + 1]), Y=m.input([2]))


@case()
def comparisons(m):
    for dtype in ("float32", "int64", "bool"):
        x, y = (m.input(m.integers(*shape, high=3), dtype) for shape in ((2, 3, 4), (3, 1)))
        for kind in ["equal", "not_equal", "less_than", "less_equal", "greater_than", "greater_equal"]:
            m.check(kind, X=x, Y=y)
        for kind in ("logical_and", "logical_or", "logical_xor"):
            m.check(kind, X=x, Y=y)
        m.check("logical_not", X=x)
    x, y = m.input([np.nan, 1.0, np.inf, 1e-9]), m.input([np.nan, np.nan, np.inf, 2e-9])
    for kind in ("equal", "not_equal", "greater_equal", "less_equal"):
        m.check(kind, X=x, Y=y)
    m.check("where", Condition=m.input(m.normal(2, 3) > 0), X=m.x(2, 3), Y=m.x(2, 3))


@case()
def reductions(m):
    x = m.x(2, 3, 4, 2)
    truths = m.input(m.normal(2, 3, 4, 2) > 0)
    for kind in ["sum", "mean", "max", "min", "prod", "all", "any"]:
        operand = truths if kind in ("all", "any") else x
        m.check(f"reduce_{kind}", X=operand, dim=[1])
        m.check(f"reduce_{kind}", X=operand, dim=[-1, 0], keep_dim=True)
        m.check(f"reduce_{kind}", X=operand, reduce_all=True)
    m.check("reduce_mean", X=x, dim=[2, 3])
    m.check("reduce_sum", X=x, dim=[], keep_dim=True)
    m.check("reduce_sum", X=x, dim=m.constant(2))
    m.check("reduce_sum", X=truths, dim=[2], in_dtype=0, out_dtype=3)
    m.check("reduce_max", X=m.fixed(3.0), dim=[0])
    for dtype in ("int32", "int64"):
        for kind in ("sum", "max", "prod", "mean"):
            m.check(f"reduce_{kind}", X=m.input(m.integers(2, 3, low=-4), dtype), dim=[1])
    m.check("mean", X=x)


@case()
def extremes_and_sorting(m):
    x = m.x(2, 5, 3)
    ties = m.input([[1, 3, 3, 0, 0], [2, 2, 2, 2, 2]])
    for kind in ("arg_max", "arg_min"):
        m.check(kind, X=x, axis=1)
        m.check(kind, X=x, axis=-1, keepdims=True, dtype=2)
        m.check(kind, X=x, axis=0, flatten=True)
        m.check(kind, X=x, axis=0, flatten=True, keepdims=True)
        m.check(kind, X=ties, axis=1)
    m.check("argsort", "Out Indices", X=x)
    m.check("argsort", "Out Indices", X=x, axis=1, descending=True)
    m.check("top_k", "Out Indices", X=x, k=2)
    m.check("top_k", "Out Indices", X=x, K=m.fixed([3], "int32"))
    m.check("top_k_v2", "Out Indices", X=x, k=3, axis=1, largest=False)
    m.check("top_k_v2", "Out Indices", X=m.input([4, 9, -2, 7]), K=m.fixed([2], "int32"))


@case()
def cumulative_sums(m):
    x = m.x(2, 4, 3)
    for exclusive in (False, True):
        for reverse in (False, True):
            m.check("cumsum", X=x, axis=1, exclusive=exclusive, reverse=reverse)
    m.check("cumsum", X=x, flatten=True)
    m.check("cumsum", X=m.input(m.integers(2, 3)), axis=0)


@case()
def norms(m):
    x = m.x(2, 3, 4)
    m.check("norm", "Out Norm", X=x, axis=1, epsilon=0.01)
    m.check("norm", X=x, axis=-1, is_test=True)
    for order in (0.0, 1.0, 2.0, 3.5, -1.0, np.inf, -np.inf):
        m.check("p_norm", X=x, porder=order, axis=1)
    m.check("p_norm", X=x, axis=-1, keepdim=True)
    m.check("p_norm", X=x, asvector=True)
    m.check("p_norm", X=x, asvector=True, keepdim=True, porder=1.0)


@case(PADDLE_1)
def cosine_similarity(m):
    m.check("cos_sim", "Out XNorm YNorm", X=m.x(3, 5), Y=m.x(3, 5))
    m.check("cos_sim", "Out XNorm YNorm", X=m.x(3, 2, 4), Y=m.w(1, 2, 4))


@case()
def matrix_inverse(m):
    m.check("inverse", "Output", Input=m.input(m.normal(2, 3, 4, 4) + 3 * np.eye(4, dtype=np.float32)))
    m.check("inverse", "Output", Input=m.fixed([[0, 2, 1], [0, 0, 3], [4, 1, 0]], "float64"))


@case()
def ranges(m):
    for dtype, bounds in (("float32", (0.5, 3, 0.75)), ("int32", (9, 0, -2)), ("int64", (2, 7, 2))):
        start, end, step = (m.fixed([bound], dtype) for bound in bounds)
        m.check("range", Start=start, End=end, Step=step)
        for count in (1, 6):
            m.check("linspace", Start=start, Stop=end, Num=m.fixed([count], "int32"), dtype=TYPES[dtype])
    m.check("range", Start=m.constant(0), End=m.constant(4), Step=m.constant(1))


def check_distribution(m, x, *bounds):
    """The outputs are the share of x that lies below each bound."""
    x = m.op("cast", X=x, in_dtype=x.dtype, out_dtype=5)
    for bound in bounds:
        below = m.op("less_than", X=x, Y=m.constant(bound, "float32"))
        m.check("mean", X=m.op("cast", X=below, in_dtype=0, out_dtype=5))


@case(tolerance=0.02)
def random_numbers(m):
    shape = m.fixed([100, 200], "int64")
    check_distribution(m, m.op("gaussian_random", shape=[20000], mean=1.0, std=2.0, seed=3), -3, -1, 1, 2, 4)
    check_distribution(m, m.op("gaussian_random", ShapeTensor=shape, seed=4, dtype=6), -1, 0, 2)
    check_distribution(m, m.op("uniform_random", shape=[20000], min=2.0, max=6.0, seed=5), 2, 3, 5, 6)
    diagonal = m.op("uniform_random", ShapeTensor=shape, seed=6, diag_num=5000, diag_step=2, diag_val=7.0)
    check_distribution(m, diagonal, 0, 6)
    m.check("slice", Input=diagonal, axes=[0, 1], starts=[0, 3], ends=[1, 4])
    chances = m.op("tile", X=m.fixed([[0.1, 0.0, 0.6, 0.3]]), repeat_times=[20000, 1])
    check_distribution(m, m.op("sampling_id", X=chances, seed=7), 1, 2, 3, 4)
    check_distribution(m, m.op("sampling_id", X=chances, min=0.5, max=1.5, seed=8), 1, 3, 4)


@case()
def singular_matrix(m):
    m.check("inverse", "Output", Input=m.fixed([[1.0, 2.0], [2.0, 4.0]]))
    m.refusal = "a matrix has no inverse"
