"""Saves small models with Paddle 1.8, each with its inputs and Paddle's results. It runs on Python 3.7.

usage: paddle1_models.py FOLDER
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from paddle import fluid
from paddle.fluid import layers
from paddle.fluid.contrib.slim import quantization
from paddle.fluid.framework import IrGraph

RANDOM = np.random.RandomState(1)
PLACE = fluid.CPUPlace()


def normal(scale: float, around: float = 0) -> Any:
    return fluid.ParamAttr(initializer=fluid.initializer.Normal(around, scale, int(RANDOM.randint(1, 10000))))


def convolve(x: Any, channels: int, size: int = 3, groups: int = 1, stride: int = 1) -> Any:
    return layers.conv2d(
        x, channels, size, stride, size // 2, 1, groups, normal(0.3), normal(0.3), use_cudnn=groups == 1
    )


def normalised(x: Any, channels: int, size: int = 3, groups: int = 1, stride: int = 1) -> Any:
    y = layers.conv2d(x, channels, size, stride, size // 2, 1, groups, normal(0.3), False, use_cudnn=groups == 1)
    return layers.batch_norm(y, is_test=True, param_attr=normal(0.1, 1), bias_attr=normal(0.3))


def classifier(x: Any) -> list[Any]:
    y = layers.relu(normalised(x, 8, stride=2))
    z = normalised(layers.relu6(normalised(y, 8, groups=8)), 8, 1)
    y = layers.pool2d(layers.elementwise_add(y, z, act="relu"), 2, "max", 2)
    y = layers.concat([layers.leaky_relu(convolve(y, 4), 0.1), layers.hard_swish(convolve(y, 4, 1))], 1)
    y = layers.fc(layers.pool2d(y, pool_type="avg", global_pooling=True), 12, 1, normal(0.3), normal(0.3), "relu")
    return [layers.fc(y, 5, 1, normal(0.3), normal(0.3))]


def fusions(x: Any) -> list[Any]:
    """Each result is a pattern that Paddle Lite's optimiser makes one operator of."""
    activations = [layers.relu, layers.relu6, layers.leaky_relu, layers.hard_swish, layers.hard_sigmoid, layers.sigmoid]
    activations += [layers.tanh, layers.swish, layers.abs, lambda y: layers.prelu(y, "channel", normal(0.3))]
    y = convolve(x, 4, stride=2)
    results = [activation(convolve(y, 2, 1)) for activation in activations]
    results += [activation(layers.scale(y, 3, -0.5)) for activation in activations[:3]]
    for combine in (layers.elementwise_add, layers.elementwise_sub, layers.elementwise_mul):
        results.append(combine(y, layers.tanh(y), act="relu"))
    shuffled = layers.reshape(layers.transpose(layers.reshape(y, [0, 2, 2, 4, 6]), [0, 2, 1, 3, 4]), [0, 4, 4, 6])
    return [
        *results,
        shuffled,
        layers.relu6(layers.scale(layers.elementwise_mul(y, layers.tanh(y)), 4, 1)),
        layers.scale(layers.relu6(layers.scale(y, 2, 3)), 0.5, 1),
        layers.elementwise_add(convolve(y, 4, 1), convolve(y, 4, 1)),
        layers.scale(convolve(y, 2), 2, 1),
        convolve(convolve(y, 3, 1), 2, 1),
        layers.relu(layers.instance_norm(y)),
        layers.conv2d_transpose(y, 2, None, 2, 0, 2, param_attr=normal(0.3), bias_attr=normal(0.3), act="relu"),
        layers.softmax(layers.transpose(y, [0, 2, 3, 1])),
        layers.resize_nearest(layers.dropout(y, 0.25, True), scale=2.0),
    ]


def detector(x: Any) -> list[Any]:
    maps = [layers.relu(convolve(x, 4, stride=2))]
    maps.append(layers.relu(convolve(maps[0], 4, stride=2)))
    offsets, scores, priors, variances = layers.multi_box_head(
        maps, x, 8, 3, [[2.0], [2.0]], min_sizes=[2.0, 4.0], max_sizes=[4.0, 6.0]
    )
    return [layers.detection_output(offsets, scores, priors, variances, keep_top_k=8, score_threshold=0.4)]


def entropy(x: Any) -> list[Any]:
    labels = layers.clip(layers.round(x), -1, 1)
    loss = layers.sigmoid_cross_entropy_with_logits
    return [loss(x * 30, layers.sigmoid(x)), loss(x, labels, ignore_index=-1, normalize=True)]


def fill(x: Any) -> list[Any]:
    rows = layers.shape(x)[0]
    return [layers.fill_constant([1], "float32", 2.5) * x, layers.fill_constant([rows, 3], "int64", 2**40 + 1)]


def reduce(reduction: Any) -> Callable[[Any], list[Any]]:
    return lambda x: [reduction(x), reduction(x, [1, -1]), reduction(x, 0, keep_dim=True)]


def remove_call_stacks(path: Path) -> None:
    program = fluid.proto.framework_pb2.ProgramDesc.FromString(path.read_bytes())
    for operator in program.blocks[0].ops:
        for attribute in operator.attrs:
            if attribute.name == "op_callstack":
                attribute.ClearField("strings")
    path.write_bytes(program.SerializeToString())


def save(folder: Path, build: Callable[[Any], list[Any]], weights_scales: str | None = None) -> None:
    """With `weights_scales`, the model is quantised as Paddle's quantisation-aware training leaves it."""
    feed: dict[str, Any] = {"x": RANDOM.uniform(-2, 2, (2, 3, 8, 12)).astype("float32")}
    program, startup, scope = fluid.Program(), fluid.Program(), fluid.Scope()
    startup.random_seed = 1
    executor = fluid.Executor(PLACE)
    with fluid.program_guard(program, startup), fluid.scope_guard(scope), fluid.unique_name.guard():
        outputs = build(fluid.data("x", [-1, 3, 8, 12]))
        executor.run(startup)
        if weights_scales:
            transform = quantization.QuantizationTransformPass(
                scope, PLACE, activation_quantize_type="moving_average_abs_max", weight_quantize_type=weights_scales
            )
            training, testing = (
                IrGraph(fluid.core.Graph(program.clone().desc), for_test) for for_test in (False, True)
            )
            transform.apply(training)
            transform.apply(testing)
            calibration = training.to_program()
            for _ in range(30):
                executor.run(calibration, feed, outputs)
            quantization.QuantizationFreezePass(scope, PLACE, weight_quantize_type=weights_scales).apply(testing)
            program = testing.to_program()
        fluid.io.save_inference_model(str(folder), ["x"], outputs, executor, program, "model", "params")
    remove_call_stacks(folder / "model")
    with fluid.scope_guard(fluid.Scope()):
        weights = "params" if (folder / "params").exists() else None
        program, _, outputs = fluid.io.load_inference_model(str(folder), executor, "model", weights)
        results = executor.run(program, feed, outputs, return_numpy=False)
    np.savez(folder / "inputs.npz", **feed)
    np.savez(folder / "outputs.npz", **{outputs[i].name: np.array(result) for i, result in enumerate(results)})


def main(folder: Path) -> None:
    save(folder / "fill_constant", fill)
    save(folder / "reduce_mean", reduce(layers.reduce_mean))
    save(folder / "reduce_sum", reduce(layers.reduce_sum))
    save(folder / "sigmoid_cross_entropy_with_logits", entropy)
    for build in (classifier, fusions, detector):
        save(folder / build.__name__, build)
    save(folder / "int8_per_tensor", classifier, "abs_max")
    save(folder / "int8_per_channel", classifier, "channel_wise_abs_max")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
