"""A small model for each of Paddle's Python calls that the `paddle-api` table lists. Paddle 2 and 3 both run this."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F

RANDOM = np.random.default_rng(5)
MAJOR = int(paddle.__version__.split(".")[0])


@dataclass
class Model:
    """`compute` takes the inputs and gives a list of results. `rows` are the calls that it uses."""

    name: str
    rows: list[str]
    compute: Callable[..., Any]
    inputs: list[np.ndarray]
    layers: list[Any]
    is_random: bool = False
    open_batch: bool = False
    further_inputs: list[list[np.ndarray]] = field(default_factory=list)


def call(rows: str, compute: Callable[..., Any], *inputs: np.ndarray, **options: bool) -> Model:
    return Model(rows, ["paddle." + row for row in rows.split()], compute, list(inputs), [], **options)


def layers(rows: str, built: list[Any], *inputs: np.ndarray, open_batch: bool = True) -> Model:
    """Applies each layer to the inputs, with weights and statistics that differ from the defaults."""
    for layer in built:
        for weights in layer.state_dict().values():
            weights.set_value(positive(*weights.shape) if weights.stop_gradient else real(*weights.shape) / 2)
    model = call(rows, lambda *x: [layer(*x) for layer in built], *inputs, open_batch=open_batch)
    model.layers = built
    return model


def real(*shape: int) -> np.ndarray:
    return (RANDOM.integers(-192, 192, shape) / 64 + 1 / 128).astype("float32")


def positive(*shape: int) -> np.ndarray:
    return np.asarray(np.abs(real(*shape)) / 2 + 0.25)


def whole(low: int, high: int, *shape: int, dtype: str = "int64") -> np.ndarray:
    return RANDOM.integers(low, high, shape).astype(dtype)


def distinct(*shape: int) -> np.ndarray:
    return (RANDOM.permutation(int(np.prod(shape))).reshape(shape) / 4 - 3).astype("float32")


def large(*shape: int) -> np.ndarray:
    """Integers that a double cannot hold."""
    return whole(-5, 5, *shape) + 2**55


def count_up(x: Any, n: Any) -> list[Any]:
    """In a loop, because outside one Paddle 3 leaves the call out of the exported program."""
    step = lambda x, n: [paddle.increment(x * 1, 2.5), paddle.increment(n * 1)]  # noqa: E731
    return list(paddle.static.nn.while_loop(lambda _, n: n < 5, step, [x * 2, n * 2]))


def fill(x: Any, value: float) -> Any:
    """Tensor.fill_ exists only in eager mode. An exported model holds the operator that it runs."""
    if paddle.in_dynamic_mode():
        return x.fill_(value)
    if MAJOR == 3:
        return paddle._C_ops.fill(x, value)
    x.block.append_op(type="fill_any", inputs={"X": x}, outputs={"Out": x}, attrs={"value": value})
    return x


def element_wise() -> Iterator[Model]:
    for name in ("atan", "cos", "exp", "floor", "reciprocal", "tanh"):
        apply = getattr(paddle, name)
        yield call(name, lambda x, y, f=apply: [f(x), f(y)], real(2, 5), real(3).astype("float64"), open_batch=True)
    for name in ("abs", "neg"):
        apply = getattr(paddle, name)
        yield call(name, lambda x, n, f=apply: [f(x), f(n)], real(2, 5), whole(-9, 9, 4))
    for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum"):
        apply = getattr(paddle, name)
        yield call(
            name,
            lambda x, y, m, n, f=apply: [f(x, y), f(y, x), f(x, y[0, 0]), f(m, n)],
            *(real(2, 1, 4), real(3, 1), whole(-50, 50, 2, 3), whole(1, 7, 3)),
        )
    for name in ("equal", "not_equal", "greater_than", "less_than", "less_equal"):
        apply = getattr(paddle, name)
        yield call(
            name,
            lambda x, y, m, n, f=apply: [f(x, y), f(m, n)],
            *(np.round(real(3, 4)), np.round(real(4)), large(2, 6), large(2, 1)),
        )
    yield call("add_n", lambda x, y: [paddle.add_n([x, y, x]), paddle.add_n(x)], real(2, 3), real(2, 3))
    types = ("int32", "int64", "bool", "float64", "uint8")
    yield call("cast", lambda x: [paddle.cast(x, to) for to in types], positive(2, 6) * 9)
    yield call(
        "clip",
        lambda x, low, n: [
            paddle.clip(x, -1, 0.5),
            paddle.clip(x, max=1.0),
            paddle.clip(x, low),
            paddle.clip(n, -2, 3),
        ],
        *(real(3, 4), real(1), whole(-9, 9, 8)),
    )
    yield call("increment", count_up, real(1), whole(0, 3, 1))
    yield call(
        "pow",
        lambda x, y, n: [paddle.pow(x, 2), paddle.pow(x, -0.5), paddle.pow(x, y), paddle.pow(n, 3)],
        *(positive(2, 3), real(3), whole(-9, 9, 5)),
    )
    yield call(
        "scale",
        lambda x, s: [paddle.scale(x, 2, 1), paddle.scale(x, 3, -1, False), paddle.scale(x, s, act="relu")],
        *(real(2, 3), real(1)),
    )


def in_place() -> Iterator[Model]:
    x = real(2, 1, 6)
    yield call("reshape_", lambda x: [paddle.reshape_(x * 2, [3, -1])], x)
    yield call("squeeze_", lambda x: [paddle.squeeze_(x * 2, 1)], x)
    yield call("unsqueeze_", lambda x: [paddle.unsqueeze_(x * 2, [0, -1])], x)
    yield call("tanh_", lambda x: [paddle.tanh_(x * 2)], x)
    yield call("nn.functional.relu_", lambda x: [F.relu_(x * 2)], x)
    yield call("nn.functional.softmax_", lambda x: [F.softmax_(x * 2), F.softmax_(x * 2, 0)], x)
    yield call("Tensor.fill_", lambda x: [fill(x * 2, 1.5) + x], x)
    yield call("Tensor.lerp_", lambda x, y, w: [(x * 2).lerp_(y, 0.25), (x * 2).lerp_(y, w)], x, real(6), real(2, 1, 1))


def makers() -> Iterator[Model]:
    x, n = real(2, 3), np.array([4], "int32")
    yield call(
        "eye",
        lambda x: [paddle.eye(1, 3) + x, paddle.eye(4, dtype="int64"), paddle.eye(paddle.shape(x)[:1], 5)],
        *(x,),
        open_batch=True,
    )
    yield call(
        "full",
        lambda x, n: [paddle.full([2, 3], 1.5) + x, paddle.full([n, 2], 7, "int64"), paddle.full([3], x[0, 0])],
        *(x, n),
    )
    yield call("full_like", lambda x: [paddle.full_like(x, 2.5), paddle.full_like(x, 3, "int32")], x, open_batch=True)
    for name in ("ones", "zeros"):
        apply = getattr(paddle, name)
        yield call(name, lambda x, n, f=apply: [f([2, 3]) + x, f([n], "int64"), f([2, n], "bool")], x, n)
    yield call(
        "linspace",
        lambda x, n: [
            paddle.linspace(0, 1, 3) + x,
            paddle.linspace(x[0, 0], x[1, 1], n),
            paddle.linspace(9, 0, 4, "int32"),
        ],
        *(x, n),
    )


def movements() -> Iterator[Model]:
    x = real(2, 3, 4)
    on_x = partial(call, open_batch=True)
    yield on_x("flatten", lambda x: [paddle.flatten(x), paddle.flatten(x, 1), paddle.flatten(x, 0, -2)], x)
    yield on_x("flip", lambda x: [paddle.flip(x, 0), paddle.flip(x, [1, -1])], x)
    yield on_x("moveaxis", lambda x: [paddle.moveaxis(x, 0, -1), paddle.moveaxis(x, [0, 1], [1, 2])], x)
    yield on_x("Tensor.moveaxis", lambda x: [x.moveaxis(2, 0)], x)
    yield on_x("transpose", lambda x: [paddle.transpose(x, [2, 0, 1]), paddle.transpose(x, [0, 1, 2])], x)
    yield on_x(
        "reshape",
        lambda x: [paddle.reshape(x, [0, -1]), paddle.reshape(x, [paddle.shape(x)[0], 2, 6]), paddle.reshape(x, [-1])],
        x,
    )
    yield call(
        "squeeze", lambda x: [paddle.squeeze(x), paddle.squeeze(x, -2), paddle.squeeze(x, [0, 1])], real(1, 3, 1, 2)
    )
    yield on_x("unsqueeze", lambda x: [paddle.unsqueeze(x, 0), paddle.unsqueeze(x, [1, -1])], x)
    yield call(
        "gather",
        lambda x, i: [paddle.gather(x, i), paddle.gather(x, i, 2), paddle.gather(x, i[0], 1)],
        x,
        whole(0, 2, 5),
    )
    yield call("gather_nd", lambda x, i: [paddle.gather_nd(x, i), paddle.gather_nd(x, i[:, :1])], x, whole(0, 2, 4, 3))
    yield call(
        "index_select", lambda x, i: [paddle.index_select(x, i), paddle.index_select(x, i, -1)], x, whole(0, 2, 3)
    )
    yield call(
        "diff",
        lambda x, y: [paddle.diff(x), paddle.diff(x, axis=1, prepend=y, append=y), paddle.diff(x > 0, axis=0)],
        *(x, real(2, 1, 4)),
    )
    yield on_x("Tensor.diff", lambda x: [x.diff(axis=1)], x)


def reductions() -> Iterator[Model]:
    x, ties = distinct(3, 4, 5), whole(0, 3, 3, 4, 7)
    yield call(
        "argmin",
        lambda x, n: [paddle.argmin(x), paddle.argmin(x, 1, True), paddle.argmin(n, -1, dtype="int32")],
        *(x, ties),
    )
    yield call("argsort", lambda x: [paddle.argsort(x), paddle.argsort(x, 0, True)], x, open_batch=True)
    yield call("sort", lambda x, n: [paddle.sort(x), paddle.sort(n, 1, True)], x, large(2, 5))
    yield call(
        "topk",
        lambda x, k: [*paddle.topk(x, 2), *paddle.topk(x, 1, 0, False), *paddle.topk(x, k, 1)],
        *(x, np.array([3], "int32")),
    )
    yield call(
        "cumsum", lambda x, n: [paddle.cumsum(x), paddle.cumsum(x, 1, "float64"), paddle.cumsum(n, -1)], x, large(2, 3)
    )
    yield call("mean", lambda x: [paddle.mean(x), paddle.mean(x, [0, -1], True), paddle.mean(x, 1)], x, open_batch=True)
    yield call(
        "sum",
        lambda x, n: [paddle.sum(x), paddle.sum(x, [0, 2], keepdim=True), paddle.sum(x > 0, 1), paddle.sum(n, -1)],
        *(x, large(2, 3)),
    )
    yield call("median", lambda x: [paddle.median(x), paddle.median(x, 1, True), paddle.median(x, -1)], x)
    yield call("mode", lambda x, n: [*paddle.mode(x), *paddle.mode(n, 1, True)], ties.astype("float32"), ties)
    yield call("renorm", lambda x: [paddle.renorm(x, 2.0, 0, 25.0), paddle.renorm(x, 1.0, -1, 60.0)], x)
    yield call(
        "metric.accuracy",
        lambda x, n: [paddle.metric.accuracy(x, n), paddle.metric.accuracy(x, n, k=3)],
        *(distinct(12, 5), whole(0, 5, 12, 1)),
    )


def products() -> Iterator[Model]:
    yield call(
        "matmul",
        lambda a, b, v: [
            paddle.matmul(a, b),
            paddle.matmul(b, a, True, True),
            paddle.matmul(a, v),
            paddle.matmul(v, v),
        ],
        *(real(2, 3, 4), real(4, 5), real(4)),
    )
    yield call("mm", lambda a, b: [paddle.mm(a, b)], real(3, 4), real(4, 2))
    yield call("inner", lambda a, b: [paddle.inner(a, b), paddle.inner(b[0], b[1])], real(2, 3, 4), real(5, 4))
    yield call("Tensor.inner", lambda a, b: [a.inner(b)], real(3, 4), real(2, 4))
    yield call("outer", lambda a, b: [paddle.outer(a, b)], real(2, 2), real(3))
    yield call("Tensor.outer", lambda a, b: [a.outer(b)], real(4), real(3))
    yield call(
        "tensordot",
        lambda a, b: [
            paddle.tensordot(a, b),
            paddle.tensordot(a, b, [[1, 0], [0, 2]]),
            paddle.tensordot(a[0], b[0], 0),
        ],
        *(real(2, 3, 4), real(3, 4, 2)),
    )


def activations() -> Iterator[Model]:
    x = real(2, 6, 2, 3) * 3
    same_in_both_forms: list[tuple[str, str, list[tuple[Any, ...]]]] = [
        ("GELU", "gelu", [(), (True,)]),
        ("Hardswish", "hardswish", [()]),
        ("LogSoftmax", "log_softmax", [(), (1,)]),
        ("Maxout", "maxout", [(2,), (3, -1)]),
        ("ReLU", "relu", [()]),
        ("ReLU6", "relu6", [()]),
        ("SELU", "selu", [(), (1.5, 0.5)]),
        ("Sigmoid", "sigmoid", [()]),
        ("Silu", "silu", [()]),
        ("Softmax", "softmax", [(), (1,)]),
    ]
    for layer, function, settings in same_in_both_forms:
        yield layers(f"nn.{layer}", [getattr(nn, layer)(*each) for each in settings], x)
        apply = getattr(F, function)
        yield call(f"nn.functional.{function}", lambda x, f=apply, s=settings: [f(x, *each) for each in s], x)
    yield layers("nn.Hardsigmoid", [nn.Hardsigmoid()], x)
    yield layers("nn.Identity", [nn.Identity()], x)
    yield layers("nn.Flatten", [nn.Flatten(), nn.Flatten(0, 2)], x)
    yield call("nn.functional.softshrink", lambda x: [F.softshrink(x), F.softshrink(x, 2.0)], x)


def pools() -> Iterator[Model]:
    line, image, volume = distinct(2, 2, 11), distinct(1, 2, 7, 10), distinct(1, 2, 4, 5, 6)
    for axes, x, size in ((1, line, 4), (2, image, (3, None)), (3, volume, (3, 2, 4))):
        average, largest = getattr(nn, f"AdaptiveAvgPool{axes}D"), getattr(nn, f"AdaptiveMaxPool{axes}D")
        yield layers(f"nn.AdaptiveAvgPool{axes}D", [average(size), average(1)], x)
        yield layers(f"nn.AdaptiveMaxPool{axes}D", [largest(size), largest(2, return_mask=True)], x)
    yield call("nn.functional.adaptive_avg_pool1d", lambda x: [F.adaptive_avg_pool1d(x, 3)], line)
    yield call(
        "nn.functional.adaptive_avg_pool2d",
        lambda x: [F.adaptive_avg_pool2d(x, [2, 3]), F.adaptive_avg_pool2d(x, [1, 4], "NHWC")],
        image,
    )
    windows: list[dict[str, Any]] = [
        {"kernel_size": 2},
        {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True},
        {"kernel_size": 4, "stride": 3, "padding": "SAME"},
    ]
    uneven = {"kernel_size": (3, 2), "stride": (2, 3), "padding": [0, 1, 1, 0]}
    counted = {"kernel_size": 3, "stride": 2, "padding": 1, "exclusive": False}
    masked = {"kernel_size": 3, "stride": 2, "padding": 1, "return_mask": True}
    for layer, function, x, settings in (
        ("AvgPool1D", "avg_pool1d", line, [*windows, counted]),
        ("AvgPool2D", "avg_pool2d", image, [*windows, uneven, counted, {"kernel_size": 2, "divisor_override": 3}]),
        ("layer.MaxPool1D", "max_pool1d", line, [*windows, masked]),
        ("layer.MaxPool2D", "max_pool2d", image, [*windows, uneven, masked, {"kernel_size": 2, "data_format": "NHWC"}]),
    ):
        yield layers(f"nn.{layer}", [getattr(nn, layer.split(".")[-1])(**each) for each in settings], x)
        apply = getattr(F, function)
        yield call(f"nn.functional.{function}", lambda x, f=apply, s=settings: [f(x, **each) for each in s], x)
    resizes: list[dict[str, Any]] = [
        {"scale_factor": 2},
        {"size": [5, 4], "mode": "nearest"},
        {"size": [9, 6], "mode": "bilinear", "align_corners": True},
        {"scale_factor": [1.5, 0.7], "mode": "bilinear"},
        {"size": [4, 11], "mode": "bilinear", "align_mode": 1},
        {"size": [5, 12], "mode": "bicubic"},
        {"size": [2, 3], "mode": "area"},
    ]
    yield call(
        "nn.functional.upsample",
        lambda line, image, volume: [
            F.upsample(line, [7], mode="linear", data_format="NCW"),
            *(F.upsample(image, **each) for each in resizes),
            F.upsample(volume, [2, 3, 7], mode="trilinear", data_format="NCDHW"),
        ],
        *(line, image[:, :1], volume[:, :1]),
    )


def convolutions() -> Iterator[Model]:
    plain: list[dict[str, Any]] = [{}, {"stride": 2, "padding": "SAME"}, {"padding": 2, "dilation": 2, "groups": 2}]
    backward: list[dict[str, Any]] = [
        {},
        {"stride": 2, "padding": 1, "output_padding": 1},
        {"dilation": 2, "groups": 2},
    ]
    line, image = real(2, 4, 9), real(1, 4, 6, 4)
    uneven = [{"stride": (2, 1), "padding": [0, 1, 2, 0]}, {"data_format": "NHWC", "stride": 2}]
    for name, x, settings in (
        ("Conv1D", line, plain),
        ("Conv2D", image, plain + uneven),
        ("Conv3D", real(1, 4, 3, 4, 5), plain),
        ("Conv1DTranspose", line, backward),
        ("Conv2DTranspose", image, backward + uneven),
    ):
        yield layers(f"nn.{name}", [getattr(nn, name)(4, 2, 3, **each) for each in settings], x)
    yield layers(
        "nn.Conv2D", [nn.Conv2D(4, 4, 3, padding=1, groups=4, padding_mode=m) for m in ("reflect", "circular")], image
    )
    for name, x, settings in (
        ("conv1d", line, plain),
        ("conv2d", image, plain + uneven),
        ("conv1d_transpose", line, backward),
        ("conv2d_transpose", image, backward + uneven + [{"stride": 2, "output_size": [14, 10]}]),
    ):
        apply = getattr(F, name)
        yield call(
            f"nn.functional.{name}",
            lambda x, w, b, f=apply, s=settings: [f(x, w[:, : 4 // e.get("groups", 1)], b, **e) for e in s],
            *(x, real(4, 4, *[3] * (x.ndim - 2)), real(4)),
        )


class Doubling(nn.RNNCellBase):
    """A user's own cell, which takes its first state from the base class."""

    state_shape = (3,)

    def forward(self, x: Any, state: Any = None) -> Any:
        state = x + 2 * (self.get_initial_states(x, self.state_shape, x.dtype) if state is None else state)
        return state, state


def weighted() -> Iterator[Model]:
    x = real(2, 3, 4, 3)
    yield layers("nn.BatchNorm2D", [nn.BatchNorm2D(3), nn.BatchNorm2D(3, epsilon=1e-3, data_format="NHWC")], x)
    yield call(
        "nn.functional.batch_norm",
        lambda x, *p: [F.batch_norm(x, *p, epsilon=1e-3)],
        *(x, real(3), positive(3), real(3), real(3)),
    )
    yield layers("nn.LayerNorm", [nn.LayerNorm(3), nn.LayerNorm([4, 3], 1e-3, bias_attr=False)], x)
    yield call(
        "nn.functional.layer_norm",
        lambda x, p: [F.layer_norm(x, 3, p[0], p[1]), F.layer_norm(x, [4, 3])],
        x,
        real(2, 3),
    )
    yield layers("nn.Linear", [nn.Linear(3, 5), nn.Linear(3, 2, bias_attr=False)], x)
    yield layers("nn.Embedding", [nn.Embedding(6, 3), nn.Embedding(6, 2, padding_idx=-2)], whole(0, 6, 2, 9))
    sequences = real(2, 4, 3)
    for name in ("GRU", "LSTM"):
        kind = getattr(nn, name)
        yield layers(f"nn.{name}", [kind(3, 2), kind(3, 2, 2, "bidirect"), kind(3, 2, time_major=True)], sequences)
        model = layers(f"nn.{name}", [kind(3, 2, direction="bidirect")], sequences, np.array([4, 2]))
        model.compute = lambda x, n, layer=model.layers[0]: [layer(x, sequence_length=n)]
        yield model
        cell = getattr(nn, f"{name}Cell")
        model = layers(f"nn.{name}Cell", [cell(3, 4)], real(2, 3))
        model.compute = lambda x, layer=model.layers[0]: [layer(x, layer(x)[1])[1]]
        yield model
        yield layers(f"nn.{name}Cell", [nn.RNN(cell(3, 2))], sequences)
    yield layers("nn.RNNCellBase", [nn.RNN(Doubling()), nn.RNN(Doubling(), is_reverse=True)], sequences)


def losses() -> Iterator[Model]:
    logits, classes = real(4, 5), whole(0, 4, 4, 1)
    classes[0] = 2
    soft = positive(4, 5)
    soft /= soft.sum(1, keepdims=True)
    entropy = F.softmax_with_cross_entropy
    yield call(
        "nn.functional.softmax_with_cross_entropy",
        lambda x, n, p: [
            *entropy(x, n, return_softmax=True),
            entropy(x, n, ignore_index=2),
            entropy(x, p, soft_label=True),
            entropy(x.T, n.T, axis=0),
        ],
        *(logits, classes, soft),
    )
    yield call(
        "nn.functional.label_smooth", lambda p, q: [F.label_smooth(p), F.label_smooth(p, q, 0.3)], soft, soft[:1]
    )
    yield call("nn.functional.one_hot", lambda n: [F.one_hot(n, 5), F.one_hot(n[:, 0].astype("int32"), 4)], classes)


def successors_of_fluid() -> Iterator[Model]:
    """Paddle 2.5 removed `paddle.fluid.layers`, and these took its place. paddle1_models.py has the originals."""
    x = real(3, 4)
    yield call("fluid.layers.fill_constant", lambda x: [paddle.tensor.fill_constant([3, 1], "float32", 2.5) * x], x)
    yield call("fluid.layers.reduce_mean", lambda x: [x.mean(-1, keepdim=True)], x)
    yield call("fluid.layers.reduce_sum", lambda x: [x.sum(0)], x)
    entropy = F.binary_cross_entropy_with_logits
    yield call(
        "fluid.layers.sigmoid_cross_entropy_with_logits",
        lambda x, p: [
            entropy(x * 20, p, reduction="none"),
            entropy(x, p),
            entropy(x, p, pos_weight=p[0], reduction="sum"),
        ],
        *(x, positive(3, 4) / 2),
    )


def random_calls() -> Iterator[Model]:
    """Each result is 4,000 draws from one distribution."""

    def columns(x: Any) -> list[Any]:
        return list(paddle.unbind(x, 1))

    def repeated(x: Any) -> Any:
        return paddle.tile(x, [4000, 1])

    yield call(
        "bernoulli",
        lambda p: columns(paddle.bernoulli(repeated(p))),
        np.array([[0.1, 0.5, 0.8]], "float32"),
        is_random=True,
    )
    yield call(
        "nn.functional.gumbel_softmax",
        lambda x: (
            columns(F.gumbel_softmax(repeated(x), 0.5)) + columns(F.gumbel_softmax(repeated(x).T, 2.0, True, 0).T)
        ),
        np.array([[0.0, 1.0, -0.5]], "float32"),
        is_random=True,
    )


def models() -> Iterator[Model]:
    families = (element_wise, in_place, makers, movements, reductions, products, activations, pools, convolutions)
    for family in (*families, weighted, losses, successors_of_fluid, random_calls):
        yield from family()
