"""Writes seeded random graphs with ONNX Runtime's results: `onnx_random.py [FIRST_SEED COUNT FILE.zip]`.

They mix layers, layouts, broadcasts and computed shapes so as to meet the optimiser's patterns and near misses. Half
have open sizes and run at two of them. No step has a jump, at which rounding could change a result by much.
"""

import sys
from pathlib import Path

import numpy as np
from onnx_graph import Graph, f32, i64, run_onnx_runtime
from onnxruntime.capi import onnxruntime_pybind11_state as errors
from pack import PACKS, write_pack

MOST_ELEMENTS = 3000
REFUSALS = (errors.Fail, errors.InvalidArgument, errors.InvalidGraph, errors.RuntimeException, errors.NotImplemented)


class RandomGraph(Graph):
    """Each `step_` method takes a value and its shape, and adds nodes. ONNX Runtime decides whether they are valid."""

    def __init__(self, seed):
        super().__init__(f"seed_{seed}")
        self.opset = self.pick(13, 17, 21)
        shape = [self.pick(1, 2), self.pick(1, 3, 4, 8), self.between(3, 9), self.between(3, 9)]
        is_open = self.pick(False, True)
        x = self.input(*shape, open_axes=(0, 2, 3) if is_open else ())
        other = {x: self.values(3 - shape[0], shape[1], shape[2] + 2, shape[3] + 1)}
        self.all_feeds = [self.feeds, other] if is_open else [self.feeds]
        self.shapes = {x: tuple(shape)}
        self.unread = [x]

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high, count=None):
        return self.random.integers(low, high, count, endpoint=True).tolist()

    def axis(self, shape):
        return self.between(-len(shape), len(shape) - 1)

    def axes(self, shape):
        return self.random.permutation(len(shape))[: self.between(1, len(shape))].astype(np.int64)

    def weights(self, *shape):
        return self.values(*shape) / np.float32(2 ** round(np.log2(max(np.prod(shape[1:]), 1)) / 2))

    def window(self, shape):
        kernel = self.between(1, 3, max(len(shape) - 2, 1))
        window = {"kernel_shape": kernel, "strides": [self.between(1, k) for k in kernel]}
        if self.pick(True, False, False):
            return {**window, "auto_pad": self.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
        return {**window, "pads": [self.between(0, k - 1) for k in kernel * 2]}

    def step_conv(self, x, shape):
        window = self.window(shape)
        channels = shape[min(1, len(shape) - 1)]
        groups = self.pick(1, 1, channels, 2 - channels % 2)
        outputs = groups * self.pick(1, 2, 4)
        bias = self.pick(None, self.values(outputs))
        if self.pick(True, False, False, False):
            kernel = self.weights(channels, outputs // groups, *window["kernel_shape"])
            return self.ConvTranspose(x, kernel, bias, group=groups, **window)
        if "pads" in window:
            window["dilations"] = self.between(1, 2, len(window["strides"]))
        kernel = self.weights(outputs, channels // groups, *window["kernel_shape"])
        return self.Conv(x, kernel, bias, group=groups, **window)

    step_another_conv = step_conv

    def step_pool(self, x, shape):
        window = self.window(shape)
        if "pads" in window:
            window["ceil_mode"] = self.pick(0, 1)
        # ONNX Runtime's kernels disagree on the divisor of a window that is larger than the padded input.
        may_count = min(shape[2:], default=0) >= 3
        return self.pick(
            lambda: self.MaxPool(x, **window),
            lambda: self.AveragePool(x, count_include_pad=self.pick(0, int(may_count)), **window),
            lambda: self.Mul(x, self.Sigmoid(self.node(self.pick("GlobalAveragePool", "GlobalMaxPool"), x))),
        )()

    def step_activation(self, x, _):
        three, six, half = (np.float32(v) for v in (self.pick(3, 3, 2), 6, self.pick(0.5, 0.5, 0.25)))
        return self.pick(
            lambda: self.node(self.pick("Relu", "Tanh", "Sigmoid", "Abs", "Neg", "Elu", "Softplus", "Sin"), x),
            lambda: self.LeakyRelu(x, alpha=self.pick(0.1, -0.5, 2.0)),
            lambda: self.Clip(x, np.float32(self.pick(-1, 0, 0.5)), self.pick(None, six, half)),
            lambda: self.Mul(x, self.node(self.pick("Sigmoid", "HardSigmoid"), x)),
            lambda: self.Div(self.Mul(x, self.Clip(self.Add(x, three), np.float32(0), six)), six),
            lambda: self.Mul(self.Mul(x, self.Add(self.Erf(self.Div(x, np.float32(2**0.5))), np.float32(1))), half),
            lambda: self.Where(self.Less(x, np.float32(0)), self.Mul(x, half), x),
        )()

    def step_constant(self, x, shape):
        sizes = [self.pick(1, 1, size) for size in shape][self.between(0, len(shape)) :]
        kind = self.pick("Add", "Sub", "Mul", "Div", "Max", "PRelu")
        constant = self.values(*sizes, low=0.5 if kind == "Div" else -2)
        return self.node(
            kind, *((x, constant) if kind in ("Div", "PRelu") else self.pick((x, constant), (constant, x)))
        )

    def step_join(self, x, shape):
        other = self.pick(*(name for name, sizes in self.shapes.items() if len(sizes) == len(shape)))
        if self.pick(True, False):
            return self.Concat(x, other, axis=self.pick(1, self.axis(shape)))
        return self.node(self.pick("Add", "Sub", "Mul", "Min"), other, x)

    def step_normalise(self, x, shape):
        channel = [self.values(shape[min(1, len(shape) - 1)], low=low) for low in (-2, -2, -2, 0.5)]
        return self.pick(
            lambda: self.BatchNormalization(x, *channel),
            lambda: self.InstanceNormalization(x, *channel[:2], epsilon=0.1),
            lambda: self.LayerNormalization(x, self.values(shape[-1]), self.values(shape[-1]), epsilon=0.1),
            lambda: self.node(self.pick("Softmax", "LogSoftmax"), x, axis=self.axis(shape)),
        )()

    def step_reduce(self, x, shape):
        kind, axes, keep = self.pick("Mean", "Max", "Min", "L2"), self.axes(shape)[:2], self.pick(0, 1, 1)
        if self.opset >= 18:
            return self.node(f"Reduce{kind}", x, axes, keepdims=keep)
        return self.node(f"Reduce{kind}", x, axes=axes.tolist(), keepdims=keep)

    def step_product(self, x, shape):
        swapped = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        return self.pick(
            lambda: self.MatMul(x, self.weights(self.between(1, 6), shape[-1]).T),
            lambda: self.Gemm(self.Flatten(x), self.weights(3, int(np.prod(shape[1:]))), self.values(3), transB=1),
            lambda: self.MatMul(self.Softmax(self.MatMul(self.Tanh(x), self.Transpose(x, perm=swapped))), x),
        )()

    def step_transpose(self, x, shape):
        order = self.pick([0, *range(2, len(shape)), 1], self.random.permutation(len(shape)).tolist())
        return self.Transpose(x, perm=order)

    def step_reshape(self, x, shape):
        def shuffle():
            sizes = self.Shape(x)
            parts = self.Concat(
                self.Slice(sizes, i64(0), i64(1)), i64(2, -1), self.Slice(sizes, i64(2), i64(9)), axis=0
            )
            order = [0, 2, 1, *range(3, len(shape) + 1)]
            return self.Reshape(self.Transpose(self.Reshape(x, parts), perm=order), sizes)

        return self.pick(
            shuffle,
            lambda: self.Reshape(x, i64(*[0] * self.between(0, len(shape) - 1), -1)),
            lambda: self.Reshape(x, i64(0, -1, self.pick(1, 2, 3), self.pick(1, 2))),
            lambda: self.Unsqueeze(x, i64(self.axis(shape))),
            lambda: self.Squeeze(x, i64(self.axis(shape))),
            lambda: self.DepthToSpace(x, blocksize=2, mode=self.pick("DCR", "CRD")),
            lambda: self.SpaceToDepth(x, blocksize=2),
        )()

    def step_move(self, x, shape):
        axis, step = self.axis(shape), self.pick(1, 1, 2, -1)
        bounds = (self.between(-2, 1), self.pick(-1, 99)) if step > 0 else (-1, -99)
        pads = i64(*[self.pick(0, 1, 2) if i % len(shape) > 1 else 0 for i in range(2 * len(shape))])
        return self.pick(
            lambda: self.Slice(x, i64(bounds[0]), i64(bounds[1]), i64(axis), i64(step)),
            lambda: self.Pad(x, pads, np.float32(self.pick(0, 0, 1)), mode=self.pick("constant", "edge", "reflect")),
            lambda: self.Gather(x, self.values(*self.pick((), (3,), (2, 2)), dtype=np.int64, high=1), axis=axis),
            lambda: self.Tile(x, i64(*[self.pick(1, 1, 2) for _ in shape])),
            lambda: self.CumSum(x, np.int64(axis), reverse=self.pick(0, 1)),
            lambda: self.TopK(x, i64(2), axis=axis, outputs=2)[0],
        )()

    def step_resize(self, x, shape):
        coordinates = self.pick("half_pixel", "asymmetric", "pytorch_half_pixel")
        how = {"mode": self.pick("nearest", "linear"), "coordinate_transformation_mode": coordinates}
        if how["mode"] == "nearest" or len(shape) != 4:
            return self.Resize(x, None, f32(1, 1, *[self.pick(0.5, 1.5, 2) for _ in shape[2:]]), mode="nearest")
        sizes = self.Concat(self.Slice(self.Shape(x), i64(0), i64(2)), i64(*self.between(2, 9, 2)), axis=0)
        return self.Resize(x, None, None, sizes, **how)

    def grow(self):
        """Tries one step, and takes it back unless its result is valid and of a moderate size."""
        x = self.pick(*list(self.shapes)[-2:], self.unread[-1])
        nodes, initializers = len(self.nodes), len(self.initializers)
        y = getattr(self, self.pick(*(name for name in dir(self) if name.startswith("step_"))))(x, self.shapes[x])
        try:
            results = [outputs[0] for outputs in run_onnx_runtime(self.model(y), self.all_feeds)]
        except REFUSALS:
            results = []
        if results and all(0 < r.size <= MOST_ELEMENTS and 0 < r.ndim < 7 and np.abs(r).max() < 100 for r in results):
            self.shapes[y] = results[0].shape
            self.unread = [name for name in self.unread if name != x] + [y]
        else:
            del self.nodes[nodes:], self.initializers[initializers:]


def random_case(seed):
    g = RandomGraph(seed)
    length = g.between(4, 14)
    while len(g.shapes) <= length:
        g.grow()
    case = g.case(g.unread[-2:], more_feeds=g.all_feeds[1:], rtol=1e-3, atol=5e-4)
    case.rows = []
    return case


if __name__ == "__main__":
    first, count, path = sys.argv[1:] or (0, 150, PACKS / "onnx_random.zip")
    write_pack(Path(path), [random_case(seed) for seed in range(int(first), int(first) + int(count))])
