"""Operators as Paddle's Python interface and its translator of Python write them, and as whole networks join them."""

import importlib

import numpy as np
import paddle
from program import IS_PADDLE_1, PADDLE_1, case, fluid

F = None if IS_PADDLE_1 else paddle.nn.functional


@case()
def arithmetic_calls(m):
    x = m.x(2, 4, 2, 3)
    positive = x.abs() + 0.5
    m.fetch(*(f(x * 3) for f in (F.relu6, F.elu, F.gelu, F.hardsigmoid, F.hardswish, F.mish, F.silu, F.swish)))
    m.fetch(*(f(positive, m.w(3)) for f in (paddle.subtract, paddle.divide, paddle.maximum, paddle.minimum)))
    m.fetch(positive ** m.w(3), positive**1.5, paddle.add_n([x, positive, x]), x.clip(-0.5, 0.25), x.clip(min=0.1))
    m.fetch(F.leaky_relu(x, 0.3), F.gelu(x, True), F.prelu(x, m.w(4)), F.prelu(x, m.w(1)), F.normalize(x))
    m.fetch(F.softmax(x, 1), F.log_softmax(x, 2), (x * 9).astype("int32"), paddle.scale(x, 2, 3, False))
    m.fetch(x.mean([2, 3]), x.sum(1, keepdim=True), x.max(-1), x.min([0, 2]), x.prod(1), x.argmax(1))
    m.fetch(paddle.argmin(x, -1, keepdim=True, dtype="int32"), (x > 0).any(), paddle.where(x > 0, x, -x))


@case()
def movement_calls(m):
    x = m.x(2, 8, 4, 6)
    batch = paddle.shape(x)[0]
    m.fetch(x.reshape([0, -1, 6]), x.reshape([batch, 4, -1]), x.transpose([0, 3, 1, 2]), x.flatten(1, 2))
    m.fetch(x.unsqueeze([0, 2]), x[:, :1].squeeze([1, 2]), paddle.stack([x, -x], -1), paddle.concat([x, -x], 2))
    m.fetch(x[:, -1], x[:, 2:-1, :, 5], x[:, ::2, 1::3], x[:, :, ::-1], x[batch - 1], paddle.assign(x))
    m.fetch(*paddle.split(x, [3, -1, 1], -3), *paddle.split(x, 2, 2))
    m.fetch(*(F.pad(x[:, :1], [1, 2, 3, 0], mode, 0.5) for mode in ("constant", "reflect", "replicate", "circular")))
    m.fetch(F.channel_shuffle(x, 2), F.pixel_shuffle(x, 2), F.pad(x, [1, 2, 3, 0], data_format="NHWC"))
    m.fetch(paddle.gather(x, paddle.assign(np.array([3, 0, 3])), 1), x[:, :1].expand([-1, 3, -1, -1]))
    m.fetch(paddle.full([batch, 2], 2**40 + 1, "int64") + x[:, 0, 0, :2].astype("int64"))


@case()
def layer_calls(m):
    x = m.x(2, 4, 6, 7)
    for padding in ("SAME", "VALID", [1, 0, 2, 1]):
        m.fetch(F.conv2d(x, m.w(2, 2, 3, 4), m.w(2), stride=(2, 3), padding=padding, dilation=(2, 1), groups=2))
        m.fetch(F.conv2d_transpose(x, m.w(4, 1, 3, 4), stride=2, padding=padding, groups=2))
        m.fetch(F.max_pool2d(x, 3, 2, padding))
    m.fetch(F.conv2d_transpose(x, m.w(4, 1, 3, 3), stride=2, output_size=[14, 15]))
    m.fetch(*(F.adaptive_avg_pool2d(x, size) for size in (1, (3, 1), (4, 3))))
    m.fetch(F.linear(x, m.w(7, 2), m.w(2)), paddle.matmul(x, x, transpose_y=True), x @ m.w(7))
    m.fetch(F.layer_norm(x, [6, 7], m.w(42), m.w(42)), F.local_response_norm(x, 3))
    m.fetch(F.interpolate(x[:, :1], size=paddle.shape(x)[2:] * 2), F.interpolate(x, None, [1.7, 0.6], "bilinear"))
    m.fetch(paddle.vision.ops.deform_conv2d(x, m.x(2, 8, 5, 6), m.w(2, 4, 2, 2), m.w(2)))


def post_processing(boxes, counts):
    """Has variables that only some paths assign, an early return, and a list that may stay empty."""
    parts = []
    start = paddle.zeros([1], "int64")
    for i in range(counts.shape[0]):
        end = start + counts[i]
        if counts[i] > 0:
            part = boxes[start:end] * (i + 1)
            parts.append(part)
        start = end
    if len(parts) == 0:
        return paddle.full([1, 4], -1.0)
    joined = paddle.concat(parts)
    while joined.abs().max() > 0.5:
        halved = joined / 2
        joined = halved
    return joined


@case()
def translated_python(m):
    translate = importlib.import_module("paddle.jit.dy2static.program_translator").convert_to_static
    with fluid.dygraph.base._to_static_mode_guard_(True):
        for counts in ([2, 0, 3], [0, 0]):
            m.fetch(translate(post_processing)(m.x(5, 4), m.input(counts)))


@case(PADDLE_1)
def faster_rcnn_with_a_pyramid(m):
    layers = fluid.layers
    info = m.input([[48.0, 64.0, 1.0], [40.0, 64.0, 1.5]])
    maps = [m.x(2, 3, 48 // stride, 64 // stride, open_axes=(0, 2, 3)) for stride in (8, 16)]
    proposed = []
    for level, stride in enumerate((8.0, 16.0)):
        scores, offsets = (m.op("conv2d", "Output", Input=maps[level], Filter=m.w(n, 3, 1, 1)) for n in (2, 8))
        anchors = layers.anchor_generator(maps[level], [2 * stride], [0.5, 2.0], [0.2] * 4, [stride] * 2)
        proposed.append(layers.generate_proposals(layers.sigmoid(scores), offsets, info, *anchors, 20, 8)[:2])
    rois = layers.collect_fpn_proposals([each[0] for each in proposed], [each[1] for each in proposed], 3, 4, 20)
    by_level, order = layers.distribute_fpn_proposals(rois, 3, 4, 4, 24)
    pooled = [layers.roi_align(maps[level], by_level[level], 2, 2, 0.125 / (level + 1), 2) for level in (0, 1)]
    features = layers.lod_reset(layers.gather(layers.concat(pooled), order), rois)
    offsets = layers.reshape(layers.mul(features, m.w(12, 12)), [-1, 3, 4])
    boxes = layers.box_coder(rois, [0.1, 0.1, 0.2, 0.2], offsets, "decode_center_size", False, axis=1)
    scores = layers.softmax(layers.mul(features, m.w(12, 3)))
    m.fetch(layers.multiclass_nms(layers.box_clip(boxes, info), scores, 0.2, -1, 10, 0.4, False))


@case(PADDLE_1)
def text_recogniser(m):
    """A CRNN, whose sequences come from its images rather than from its caller."""
    layers = fluid.layers
    columns = layers.im2sequence(m.x(2, 2, 3, 7), filter_size=[3, 1])
    gates = layers.mul(columns, m.w(6, 9))
    both = [m.op("gru", "Hidden", Input=gates, Weight=m.w(3, 9), is_reverse=back) for back in (False, True)]
    m.fetch(layers.ctc_greedy_decoder(layers.sums([layers.mul(each, m.w(3, 4)) for each in both]), blank=3))


@case()
def nothing_to_work_on(m):
    none, counts = m.input(np.zeros((0, 4), np.float32)), m.input([0, 0], "int32")
    m.check("roi_align", X=m.x(2, 2, 3, 3), ROIs=none, RoisNum=counts, pooled_height=2, pooled_width=2)
    how = {"min_level": 2, "max_level": 3, "refer_level": 3, "refer_scale": 14}
    small = {"FpnRois": m.input([[0.0, 0.0, 2.0, 2.0]]), "RoisNum": m.input([1], "int32")}
    m.check("distribute_fpn_proposals", "MultiFpnRois*2 RestoreIndex MultiLevelRoIsNum*2", **small, **how)
    limits = {"score_threshold": 1.0, "nms_top_k": -1, "keep_top_k": -1}
    regions = {"BBoxes": m.x(3, 2, 4), "Scores": m.input(m.uniform(3, 2)), "RoisNum": m.input([3], "int32")}
    m.check("multiclass_nms3", "Out Index NmsRoisNum", **regions, **limits)
    m.check(
        "multiclass_nms3", "Out Index NmsRoisNum", BBoxes=m.x(1, 3, 8), Scores=m.input(m.uniform(1, 2, 3)), **limits
    )
    m.check("concat", X=[m.op("relu", X=none), m.x(1, 4)])
