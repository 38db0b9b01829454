"""Small models for what common Paddle 2 and 3 models use beyond the listed calls: indexing, control flow, detection."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F
from paddle.vision import ops
from paddle_call_models import MAJOR, Model, distinct, layers, positive, real, whole


def model(name: str, compute: Callable[..., Any], *inputs: np.ndarray, **options: Any) -> Model:
    return Model(name, [], compute, list(inputs), [], **options)


def each_of(module: Any, names: str) -> Callable[..., list[Any]]:
    return lambda *x: [getattr(module, name)(*x) for name in names.split()]


def functions() -> Iterator[Model]:
    x = real(3, 8)
    yield model(
        "unary", each_of(paddle, "asinh atan ceil cosh erf expm1 round sign sin sinh square stanh tan trunc"), x
    )
    yield model("domains", each_of(paddle, "acos asin atanh log log10 log1p log2 rsqrt sqrt"), positive(6) / 2)
    yield model("detach", lambda x: [x.detach() + x], x)
    yield model("acosh", each_of(paddle, "acosh"), positive(6) + 1)
    names = (
        "celu elu hardshrink hardtanh leaky_relu log_sigmoid mish softplus softsign swish tanhshrink thresholded_relu"
    )
    yield model("activations", each_of(F, names), x)
    yield model(
        "activation_settings",
        lambda x, a: [
            F.celu(x, 0.5),
            F.elu(x, 2),
            F.hardshrink(x, 1),
            F.hardtanh(x, -2, 0.5),
            F.softplus(x, 2, 3),
            F.prelu(x, a),
        ],
        *(x, real(8)),
    )
    yield model(
        "dropout",
        lambda x: [F.dropout(x, 0.25, training=False, mode=m) for m in ("upscale_in_train", "downscale_in_infer")],
        x,
    )
    yield model(
        "classes_of_float", each_of(paddle, "isnan isinf isfinite"), np.array([1, np.nan, np.inf, -np.inf], "float32")
    )
    bitwise = each_of(paddle, "bitwise_and bitwise_or bitwise_xor")
    yield model(
        "bitwise",
        lambda m, n: [*bitwise(m, n), *bitwise(m > 0, n > 0), ~m, ~(m > 0), m // n, m % n, m >= n],
        *(whole(0, 99, 2, 4, dtype="int32"), whole(1, 9, 4, dtype="int32")),
    )
    logical = each_of(paddle, "logical_and logical_or logical_xor")
    yield model(
        "binary",
        lambda x, y: [paddle.atan2(x, y), paddle.where(x > y, x, y), *logical(x > 0, y > 0), paddle.logical_not(x > 0)],
        *(x, real(3, 8)),
    )
    yield model(
        "products",
        lambda a, b, v: [
            paddle.bmm(a, b),
            paddle.dot(a[0], a[1]),
            paddle.mv(a[0], v),
            paddle.addmm(v[:3], a[0], b[0], 0.5, 2),
            paddle.einsum("bij,bjk->ik", a, b),
            paddle.inverse(paddle.eye(3) * 30 + a[0] @ b[0]),
        ],
        *(real(2, 3, 4), real(2, 4, 3), real(4)),
    )
    yield model(
        "binary_cross_entropy",
        lambda p, q: [F.binary_cross_entropy(p, q, reduction="none")],
        positive(6) / 2,
        positive(6) / 2,
    )
    yield model(
        "cross_entropy",
        lambda x, n: [F.cross_entropy(x, n), F.cross_entropy(x.abs(), n, use_softmax=False)],
        x,
        whole(0, 8, 3),
    )


def statistics() -> Iterator[Model]:
    x = distinct(2, 3, 4) / 2 + 0.01
    yield model("whole_reductions", each_of(paddle, "max min prod logsumexp argmax numel std"), x)
    yield model(
        "reductions",
        lambda x: [
            *(
                reduce(x, axis=[0, 2], keepdim=True)
                for reduce in (paddle.max, paddle.min, paddle.prod, paddle.logsumexp)
            ),
            *(reduce(x > 0, axis=1) for reduce in (paddle.all, paddle.any)),
            *paddle.kthvalue(x, 2, 1),
            paddle.cumprod(x, -1),
            paddle.linalg.norm(x, "fro", [1, 2]),
            paddle.linalg.norm(x, 3, 1),
            F.normalize(x),
        ],
        x,
    )
    holes = distinct(3, 6)
    holes[1, 2] = np.nan
    if MAJOR == 3:
        yield model(
            "median_modes",
            lambda x, n: [
                paddle.median(x, 1),
                *paddle.median(x, 1, mode="min"),
                paddle.median(n, 0),
                paddle.amax(n, 1),
            ],
            *(holes, whole(0, 50, 4, 3)),
        )


def assignments(x: Any, y: Any, i: Any) -> list[Any]:
    z = x * 1
    z[0] = 1.5
    z[:, 1:, ::2] = y[:2]
    z[-1, None, 0] = y
    z[i[0] :, ::-2, 1] = -2.0
    return [z]


def masked_assignments(x: Any, y: Any, i: Any) -> list[Any]:
    z = x * 1
    z[x > 1] = 0.0
    z[i, 1] = y
    return [z, paddle.index_put(x, (i, i), y, accumulate=True)]


def movements() -> Iterator[Model]:
    x, i = real(2, 3, 4), np.array([1, 0])
    yield model("assignment", assignments, x, real(4), i)
    yield model("masked_assignment", masked_assignments, x, real(4), i)
    yield model(
        "indexing",
        lambda x, i: [x[::-1, 1:, ::2], x[..., -1], x[:, None], x[i], x[:, i, i], x[x > 0], x[:, i[0] :]],
        x,
        i,
    )
    yield model(
        "along_axes",
        lambda x, i: [
            paddle.take_along_axis(x, i, 2),
            *(paddle.put_along_axis(x, i, x[..., :1] + 1, 2, reduce) for reduce in ("assign", "add", "mul")),
            paddle.index_sample(x[0], i[0]),
        ],
        *(x, whole(0, 4, 2, 3, 1)),
    )
    yield model(
        "masks",
        lambda x: [
            paddle.masked_select(x, x > 0),
            paddle.masked_fill(x, x[0] > 0, 7),
            paddle.nonzero(x > 1),
            paddle.tril(x),
            paddle.triu(x, 1),
        ],
        x,
    )
    yield model(
        "scatters",
        lambda x, i: [
            paddle.scatter(x, i, x * 2),
            paddle.scatter(x, i * 0, x, False),
            paddle.scatter_nd_add(x, i[:, None], x),
        ],
        *(x, i),
    )
    yield model(
        "repeats",
        lambda x, n: [
            paddle.roll(x, 5),
            paddle.roll(x, [1, -1], [1, 2]),
            paddle.repeat_interleave(x, 2, 1),
            paddle.repeat_interleave(x, n, 1),
            paddle.tile(x, [2, 1]),
            paddle.expand(x[:, :1], [3, -1, 2, 4]),
            paddle.expand_as(x[0, 0], x),
            *paddle.broadcast_tensors([x[:, :1], x[0]]),
            *paddle.meshgrid(x[0, 0], x[0, :, 0]),
        ],
        *(x, np.array([2, 0, 1])),
    )
    yield model(
        "parts",
        lambda x: [
            *paddle.split(x, [1, -1], 2),
            *paddle.chunk(x, 2, -1),
            *paddle.unstack(x, 1),
            paddle.crop(x, [1, 2, 2], [0, 1, 1]),
            paddle.arange(1, paddle.shape(x)[0] * 3, 2, "int32"),
            F.pad(x, [0, 1, 1, 0, 2, 1], value=0.5),
            F.pad(x, [2, 1], "replicate", data_format="NCL"),
        ],
        x,
        open_batch=True,
    )
    yield model("sequence_mask", lambda n: [F.sequence_mask(n, 5), F.sequence_mask(n, dtype="float32")], whole(1, 5, 3))


def vision() -> Iterator[Model]:
    x = real(1, 4, 4, 6)
    yield model(
        "pixels",
        lambda x: [
            F.pixel_shuffle(x, 2),
            F.pixel_unshuffle(x, 2),
            F.channel_shuffle(x, 2),
            F.unfold(x, 2, 2),
            F.local_response_norm(x, 3),
        ],
        x,
    )
    yield model(
        "warp",
        lambda x, t: [F.grid_sample(x, F.affine_grid(t, [1, 4, 3, 5], False), "bilinear", "border", False)],
        x,
        real(1, 2, 3) / 3,
    )
    yield model(
        "resize_like", lambda x, y: [F.interpolate(x, paddle.shape(y), mode="bilinear")], x, real(5, 3), open_batch=True
    )
    built = layers("", [nn.GroupNorm(2, 4), nn.InstanceNorm2D(4), nn.Conv2DTranspose(4, 4, 2, 2, groups=4)], x)
    yield Model("normalisations", [], built.compute, built.inputs, built.layers)
    built = layers("", [nn.TransformerEncoderLayer(4, 2, 6), nn.SimpleRNN(4, 3)], real(2, 3, 4))
    yield Model("attention", [], built.compute, built.inputs, built.layers, open_batch=True)
    yield model(
        "deformable",
        lambda x, o, m, w: [ops.deform_conv2d(x, o, w), ops.deform_conv2d(x, o, w, mask=m)],
        *(x, real(1, 8, 3, 5) / 2, positive(1, 4, 3, 5), real(2, 4, 2, 2)),
    )
    yield model(
        "yolo_box",
        lambda x, size: ops.yolo_box(x, size, [4, 6, 9, 7], 2, 0.2, 8),
        *(real(1, 14, 2, 3), np.array([[40, 70]], "int32")),
    )
    corners = np.concatenate([positive(8, 2), positive(8, 2) + 1.75], 1)
    scores = (distinct(1, 3, 8) + 3.1) / 7
    yield model(
        "suppression",
        lambda b, s: [ops.nms(b, 0.5), *ops.matrix_nms(b[None], s, 0.2, 0.3, 6, 9, return_index=True)],
        *(corners, scores),
    )
    yield model(
        "regions",
        lambda x, b, n: [ops.roi_align(x, b, n, (2, 3)), ops.roi_pool(x, b, n, 2)],
        *(x, corners[:3], np.array([3], "int32")),
    )

    def priors(x: Any, image: Any, offsets: Any) -> list[Any]:
        boxes, variances = (each.reshape([-1, 4]) for each in ops.prior_box(x, image, [4.0], [6.0], [2.0]))
        return [boxes, ops.box_coder(boxes, variances, offsets, "decode_center_size")]

    yield model("priors", priors, real(1, 1, 2, 3), real(1, 3, 8, 12), real(1, 18, 4) / 3)


def branches(x: Any) -> list[Any]:
    if x.sum() > 0:
        y, z = x * 2, x[:1]
        if x.max() > 100:
            y = y - 100
    else:
        y, z = -x, x[1:] + 1
    return [y, z]


def loops(x: Any) -> list[Any]:
    a, b, steps = x, x + 1, paddle.zeros([], "int64")
    while a.abs().sum() < 500:
        # Paddle 2 exports a plain swap as two assignments in either order, which may not be a swap.
        a, b = b if MAJOR == 3 else b + 0, a + b.abs()
        steps = steps + 1
        if steps > 6:
            break
    return [a, b, steps]


def lists(x: Any) -> list[Any]:
    found = []
    for i in range(paddle.shape(x)[0]):
        total = x[i]
        for _ in range(i):
            total = total * 0.5 + 1
        found.append(total)
    return [paddle.concat(found), paddle.stack(found, 1), found[1]]


def control_flow() -> Iterator[Model]:
    x = positive(3, 2)
    for function in (branches, loops, lists):
        yield model(
            function.__name__, function, x, open_batch=True, further_inputs=[[-x[:2]], [np.tile(x, (2, 1)) * 90]]
        )


def random_operators() -> Iterator[Model]:
    def draws(p: Any) -> list[Any]:
        many = paddle.tile(p, [4000, 1])
        return [
            paddle.randint(-2, 5, [4000]),
            paddle.uniform([4000], min=-1.0, max=3.0),
            paddle.normal(2.0, 0.5, [4000]),
            paddle.multinomial(p, 4000, True),
            *paddle.unbind(paddle.multinomial(many, 2), 1),
        ]

    yield model("random", draws, np.array([[1, 5, 0, 2]], "float32"), is_random=True)


def models() -> Iterator[Model]:
    for family in (functions, statistics, movements, vision, control_flow, random_operators):
        yield from family()
