"""Operators that make constants, or pick and rearrange elements."""

import numpy as np
from program import PADDLE_1, case


def sizes(m, *values):
    return [m.constant(value, "int32") for value in values]


@case()
def constants(m):
    x = m.x(2, 3)
    m.check("assign_value", shape=[2, 2], dtype=5, fp32_values=[1.5, 2.0, -3.0, 4.0])
    m.check("assign_value", shape=[2], dtype=3, int64_values=[2**60 + 1, -1])
    m.check("assign_value", shape=[1, 2], dtype=2, int32_values=[3, 4])
    m.check("assign_value", shape=[2], dtype=0, bool_values=[1, 0])
    m.check("fill_constant", shape=[2, 3], dtype=5, value=1.5)
    m.check("fill_constant", shape=[2], dtype=3, str_value=str(2**40 + 1))
    m.check("fill_constant", shape=[], dtype=5, str_value="-inf")
    m.check("fill_constant", shape=[2], dtype=0, value=1.0)
    m.check("fill_constant", ShapeTensor=m.op("shape", Input=x), ValueTensor=m.fixed([2.5]), dtype=5)
    m.check("fill_constant", ShapeTensorList=[m.fixed([2], "int32"), m.constant(3, "int32")], dtype=2, value=4.0)
    m.check("fill_constant_batch_size_like", Input=x, shape=[-1, 4], value=2.0)
    m.check("fill_constant_batch_size_like", Input=x, shape=[2, 1], input_dim_idx=1, output_dim_idx=1, dtype=3)
    m.check("fill_any_like", X=x, value=3.5)
    m.check("fill_any_like", X=x, value=3.0, dtype=3)
    m.check("fill_any_like", X=x, value=m.fixed([1.25]))
    m.check("fill_zeros_like", X=m.input(m.integers(2, 2)))
    m.check("shape", Input=x)
    m.check("is_empty", X=x)
    m.check("is_empty", X=m.input(np.zeros((0, 3), np.float32)))


@case()
def reshapes(m):
    x = m.x(2, 3, 1, 4)
    for kind in ("reshape", "reshape2"):
        m.check(kind, X=x, shape=[0, -1, 2])
        m.check(kind, X=x, Shape=m.fixed([4, 6], "int32"), shape=[-1, 6])
    m.check("reshape2", X=x, ShapeTensor=[m.fixed([3], "int32"), m.constant(-1, "int32")], shape=[-1, -1])
    m.check("reshape2", X=m.fixed([2.0]), shape=[])
    for axis in (0, 2):
        m.check("flatten2", X=x, axis=axis)
    m.check("flatten_contiguous_range", X=x, start_axis=1, stop_axis=-2)
    m.check("flatten_contiguous_range", X=m.fixed(1.0), start_axis=0, stop_axis=-1)
    m.check("squeeze2", X=x, axes=[-2, 1])
    m.check("squeeze2", X=m.fixed(m.normal(1, 3, 1)), axes=[])
    m.check("squeeze2", X=x, axes=m.constant(2))
    m.check("unsqueeze2", X=x, axes=[0, -1])
    m.check("unsqueeze2", X=x, AxesTensorList=sizes(m, 1, 1))
    m.check("unsqueeze2", X=x, AxesTensor=m.weight([4], "int32"))
    for kind in ("transpose", "transpose2"):
        m.check(kind, X=x, axis=[3, 0, 2, 1])


@case(PADDLE_1)
def movement_of_paddle_1(m):
    x = m.x(2, 3, 1, 4)
    m.check("flatten", X=x, axis=2)
    m.check("squeeze", X=x, axes=[2])
    m.check("unsqueeze", X=x, axes=[1, 5])
    m.check("expand_as", X=x, target_tensor=m.x(4, 3, 2, 8))
    m.check("one_hot", X=m.input([[1], [0], [3]]), depth=4)
    m.check("one_hot", X=m.input([[[1], [7]]], "int32"), depth=3, allow_out_of_range=True, dtype=3)
    m.check("one_hot", X=m.input([[1], [0]]), depth_tensor=m.fixed([3], "int32"))
    m.check("gather", X=x, Index=m.input([[1], [0], [1]]))
    m.check("slice", Input=m.x(4), axes=[0], starts=[1], ends=[2], decrease_axis=[0])
    image = m.x(1, 3, 4, 3)
    for mode in ("constant", "reflect", "edge"):
        for layout in ("NCHW", "NHWC"):
            m.check("pad2d", X=image, paddings=[1, 2, 2, 0], mode=mode, pad_value=0.5, data_format=layout)
    m.check("pad2d", X=image, Paddings=m.fixed([0, 1, 2, 1], "int32"), paddings=[0, 0, 0, 0])


@case()
def joins_and_splits(m):
    x, y = m.x(2, 6, 3), m.x(2, 6, 3)
    m.check("concat", X=[x, y, x], axis=-1)
    m.check("concat", X=[x, y], AxisTensor=m.constant(1, "int32"))
    m.check("concat", X=[m.input([1, 2]), m.input(np.zeros(0, np.int64)), m.input([3])])
    m.check("stack", "Y", X=[x, y], axis=-1)
    m.check("stack", "Y", X=[m.fixed(1), m.fixed(2)])
    m.check("split", "Out*3", X=x, num=3, axis=1)
    m.check("split", "Out*3", X=x, sections=[3, -1, 1], axis=1)
    m.check("split", "Out*2", X=x, SectionsTensorList=[m.fixed([2], "int32"), *sizes(m, -1)], sections=[-1, -1], axis=1)
    m.check("split", "Out*3", X=x, num=3, AxisTensor=m.constant(2, "int32"))
    m.check("unbind", "Out*3", X=x, axis=-1)
    m.check("unstack", "Y*2", X=x, axis=0, num=2)
    m.check("meshgrid", "Out*3", X=[m.x(2), m.x(3), m.fixed(m.normal(2))])


@case()
def slices(m):
    x = m.x(3, 5, 4)
    m.check("slice", Input=x, axes=[1, 2], starts=[1, -3], ends=[-1, 99])
    m.check("slice", Input=x, axes=[0, 1], starts=[-1, 2], ends=[2**31 - 1, 3], decrease_axis=[0, 1])
    m.check("slice", Input=x, axes=[1], starts=[3], ends=[3])
    open_bounds = {"axes": [1], "starts": [-1], "ends": [-1], "infer_flags": [-1]}
    m.check("slice", Input=x, StartsTensor=m.fixed([1], "int32"), EndsTensorList=[m.fixed([4])], **open_bounds)
    last = {"StartsTensorList": [m.fixed([-1])], "EndsTensorList": [m.fixed([0])], "decrease_axis": [1]}
    m.check("slice", Input=x, **last, **open_bounds)
    m.check("strided_slice", Input=x, axes=[1, 2], starts=[0, 1], ends=[5, 4], strides=[2, 3], infer_flags=[1, 1])
    for start, end in ((3, 0), (-1, -5), (99, -1), (4, -99)):
        m.check("strided_slice", Input=x, axes=[1], starts=[start], ends=[end], strides=[-2], infer_flags=[1])
    for bounds in ((0, 5, 2), (4, 0, -3)):
        start, end, step = (m.fixed([bound], "int32") for bound in bounds)
        m.check("strided_slice", Input=x, StartsTensor=start, EndsTensor=end, StridesTensor=step, **open_bounds)
    m.check("flip", X=x, axis=[0, -1])
    m.check("reverse", X=x, axis=[1])


@case()
def crops(m):
    x = m.x(3, 5, 4)
    m.check("crop", X=x, shape=[2, 2, 3], offsets=[1, 2, 0])
    m.check("crop", X=x, shape=[-1, 2, 3], Offsets=m.fixed([0, 1, 1], "int32"))
    m.check("crop", X=x, Y=m.fixed(m.normal(1, 4, 2)), offsets=[0, 0, 0])
    m.check("crop_tensor", X=x, shape=[2, -1, 3], offsets=[1, 2, 0])
    m.check("crop_tensor", X=x, Shape=m.fixed([1, 3, -1], "int32"), Offsets=m.fixed([2, 1, 1], "int32"))
    m.check("crop_tensor", X=x, ShapeTensor=sizes(m, 2, 2, 2), OffsetsTensor=sizes(m, 0, 3, 1), shape=[2, 2, 2])


@case()
def repeats(m):
    x = m.x(2, 1, 3)
    m.check("expand", X=x, expand_times=[2, 3, 1])
    m.check("expand", X=x, ExpandTimes=m.fixed([1, 2, 2], "int32"))
    m.check("expand", X=x, expand_times_tensor=sizes(m, 1, 2, 1), expand_times=[-1, -1, -1])
    m.check("expand_v2", X=x, shape=[2, -1, 4, 3])
    m.check("expand_v2", X=x, Shape=m.fixed([2, 5, -1], "int32"))
    m.check("expand_v2", X=x, expand_shapes_tensor=sizes(m, -1, 2, 3), shape=[-1, 2, 3])
    m.check("expand_as_v2", X=x, target_shape=[2, 2, 4, 3])
    m.check("expand_as_v2", X=x, Y=m.x(2, 4, 3), target_shape=[-1, 4, 3])
    m.check("tile", X=x, repeat_times=[2, 2])
    m.check("tile", X=x, repeat_times=[2, 1, 2, 1])
    m.check("tile", X=m.input([True, False]), RepeatTimes=m.fixed([2, 3], "int32"))
    m.check("tile", X=x, repeat_times_tensor=sizes(m, 1, 3, 1), repeat_times=[-1, -1, -1])


@case()
def pads(m):
    x = m.x(1, 2, 3, 3, 3)
    for mode in ("constant", "reflect", "replicate", "circular"):
        m.check("pad3d", X=x, paddings=[1, 2, 0, 1, 1, 0], mode=mode, value=0.5)
    m.check("pad3d", X=x, Paddings=m.fixed([1, 0, 0, 1, 1, 0], "int32"), paddings=[0] * 6, data_format="NDHWC")
    m.check("pad", X=m.x(2, 3), paddings=[1, 0, 2, 1], pad_value=-1.0)


@case()
def shuffles(m):
    x = m.x(2, 8, 2, 4)
    m.check("shuffle_channel", X=x, group=4)
    for layout in ("NCHW", "NHWC"):
        m.check("channel_shuffle", X=x, groups=2, data_format=layout)
        m.check("pixel_shuffle", X=x, upscale_factor=2, data_format=layout)
    for lower in (False, True):
        for diagonal in (-1, 0, 2):
            m.check("tril_triu", X=m.x(2, 3, 4), lower=lower, diagonal=diagonal)


@case()
def gathers(m):
    x = m.x(4, 3, 2)
    m.check("gather", X=x, Index=m.input([3, 0, 3]))
    m.check("gather", X=x, Index=m.input([[2], [0]], "int32"), axis=1)
    m.check("gather", X=x, Index=m.fixed(1), Axis=m.constant(2))
    m.check("index_select", X=x, Index=m.input([1, 1, 0], "int32"), dim=-2)
    m.check("gather_nd", X=x, Index=m.input([[[3, 1], [0, 2]]]))
    m.check("gather_nd", X=x, Index=m.fixed([1, 2, 0], "int32"))
    m.check("where_index", Condition=m.input(m.normal(2, 3, 2) > 0))
    m.check("where_index", Condition=m.input([0.0, 2.0, 0.0, -1.0]))
    m.check("where_index", Condition=m.input([[False, False]]))
    m.check("one_hot_v2", X=m.input([[1, 0], [3, 3]]), depth=4)
    m.check("one_hot_v2", X=m.input([1, 2], "int32"), depth_tensor=m.fixed([3], "int32"))
    for dtype in (2, 3):
        m.check("unique_with_counts", "Out Index Count", X=m.input([5, 2, 5, 9, 2, 5, -1]), dtype=dtype)
    m.check("unique_with_counts", "Out Index Count", X=m.input([0.5, 0.25, 0.5]), dtype=2)


@case()
def scatters(m):
    x = m.x(4, 3)
    for overwrite in (False, True):
        m.check("scatter", X=x, Ids=m.input([2, 0, 2]), Updates=m.x(3, 3), overwrite=overwrite)
    m.check("scatter", X=m.input([1, 2, 3]), Ids=m.input([[1]], "int32"), Updates=m.input([9]))
    m.check("scatter", X=x, Ids=m.fixed(1), Updates=m.fixed(m.normal(3)))
    m.check("scatter_nd_add", X=x, Index=m.fixed([[1], [3], [1]]), Updates=m.fixed(m.normal(3, 3)))
    m.check("scatter_nd_add", X=x, Index=m.fixed([[[1, 2], [1, 2]]], "int32"), Updates=m.fixed(m.normal(1, 2)))


@case()
def embeddings(m):
    table = m.w(6, 3)
    for padding in (-1, 2):
        m.check("lookup_table", W=table, Ids=m.input([[[1], [2]], [[5], [0]]]), padding_idx=padding)
        m.check("lookup_table_v2", W=table, Ids=m.input([[1, 2], [5, 0]], "int32"), padding_idx=padding)
        # Each row is its least and greatest value, and then four bytes to a float.
        rows = [m.uniform(6, 1) - 1, m.uniform(6, 1), m.integers(6, 8, high=256, dtype="uint8").view(np.float32)]
        m.check("lookup_table_dequant", W=m.weight(np.hstack(rows)), Ids=m.input([[4], [2], [0]]), padding_idx=padding)


@case()
def id_outside_the_table(m):
    m.check("lookup_table_v2", W=m.w(6, 3), Ids=m.input([1, -1]))
    m.refusal = "an id lies outside its table"
