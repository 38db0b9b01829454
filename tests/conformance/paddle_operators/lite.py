"""Operators that only Paddle Lite has. Its x86 build, the only one on PyPI, lacks some: NumPy stands in for those."""

import numpy as np
from program import LITE, NUMPY, PADDLE_1, case

LOD = [[0, 3, 4, 8]]


@case(LITE)
def fused_elementwise(m):
    x, y = m.input(m.uniform(2, 3, 4, high=2)), m.w(3)
    for kind in ["add", "sub", "mul", "div", "max", "min"]:
        for activation in ("relu", "tanh", "sigmoid"):
            m.check(f"fusion_elementwise_{kind}_activation", X=x, Y=y, axis=1, act_type=activation)


@case(LITE)
def clipped_relu(m):
    m.check("relu_clipped", X=m.x(2, 6), Relu_clipped_coef=0.5)


@case(LITE)
def search_layers(m):
    x = m.x(8, 3, lod=LOD)
    m.check("search_fc", X=x, W=m.w(4, 3), b=m.w(4), out_size=4)
    m.check("search_seq_fc", X=x, W=m.w(4, 3), b=m.w(4), out_size=4, has_bias=True)
    m.check("search_seq_fc", X=x, W=m.w(2, 3), out_size=2, has_bias=False)
    m.check("search_seq_softmax", X=x, alg=0)
    slots = "Out ~tmp_buffer ~idx_sorted_by_width ~layout_input"
    m.check("search_grnn", slots, X=x, Wi=m.w(3, 4, 3), Wh=m.w(3, 4, 4), num_input=3, num_hidden=4)


@case(LITE)
def search_arithmetic(m):
    x, y = m.x(8, 2, lod=LOD), m.x(8, 2, lod=[[0, 1, 4, 8]])
    for kind in ("sequence_arithmetic", "search_seq_arithmetic"):
        for operation in (1, 2, 3):
            m.check(kind, X=x, Y=y, op_type=operation)


@case(LITE)
def search_attention(m):
    x = m.x(8, 3, lod=LOD)
    padded, empty, marks = m.check("search_group_padding", "Out_emb_padding Out_new Out_padding", X=x, pad_id=-1)
    plain = {"transpose_X": False, "transpose_Y": False, "alpha": 1.0}
    scores = m.check("search_aligned_mat_mul", X=padded, Y=padded, **{**plain, "transpose_Y": True, "alpha": 0.5})
    m.check("search_aligned_mat_mul", X=padded, Y=scores, **{**plain, "transpose_X": True})
    masked = m.check("search_attention_padding_mask", "Out pad_begin", X=scores, Y=marks, pad_id=-1, mask=-9.0)[0]
    m.check("search_seq_depadding", Pad=m.op("search_aligned_mat_mul", X=masked, Y=padded, **plain), Src=empty)


@case(NUMPY)
def attention_mask(m):
    """Two heads attend to two sentences. Only the padding at a sentence's end counts."""
    lod = [0, 3, 6, 9, 12]
    x, tokens = m.x(12, 3, lod=[lod]), m.input([[5.0], [0.0], [0.0], [0.0], [7.0], [0.0]], lod=[[0, 3, 6]])
    masked, lengths = m.op("attention_padding_mask", "Out pad_begin", X=x, Y=tokens, pad_id=0, mask=-9.0)
    m.expect(
        masked, np.where(np.arange(3) < np.repeat([1, 2, 1, 2], 3)[:, None], m.value(x), np.float32(-9)), lod=[lod]
    )
    m.expect(lengths, [1, 2], "int32")


@case(LITE)
def search_matching(m):
    """Here the offsets of both sentences travel with their matrix."""
    left, right = m.x(5, 3, lod=[[0, 2, 5]]), m.x(7, 3, lod=[[0, 4, 7]])
    matches = m.op("match_matrix_tensor", "Out ~Tmp", X=left, Y=right, W=m.w(3, 2, 3), dim_t=2)
    window = {"KernelH": 3, "KernelW": 2, "StrideH": 1, "StrideW": 1, "InputChannel": 2, "OutputChannel": 2}
    maps = m.check("var_conv_2d", "Out ~Col", X=matches, W=m.w(2, 12), verbatim=True, **window)
    how = {"channel_num": 2, "topks": [1, 2], "verbatim": True}
    m.check("sequence_topk_avg_pooling", "Out ~pos", X=maps, ROW=left, COLUMN=right, **how)


@case(NUMPY)
def arm_arithmetic(m):
    x, scale, bias = m.x(2, 3, 2, 2), m.x(2, 3), m.x(2, 3, 2, 2)
    m.expect(m.op("negative", X=x), -m.value(x))
    base = m.input(m.uniform(2, 3, 2, 2))
    fused = m.op("fusion_elementwise_pow_activation", X=base, Y=scale, axis=0, act_type="tanh")
    m.expect(fused, np.tanh(m.value(base) ** m.value(scale)[..., None, None]))
    m.expect(m.op("axpy", X=x, Scale=scale, Bias=bias), m.value(scale)[..., None, None] * m.value(x) + m.value(bias))


@case(NUMPY)
def copies_between_devices(m):
    x = m.x(2, 3, 2, 4)
    for kind in ("io_copy", "io_copy_once", "layout", "layout_once"):
        m.expect(m.op(kind, Input=x, process_type=0), m.value(x))
    target = m.op("abs", X=x)
    m.op("write_back", "", Src_LoDTensor=m.op("negative", X=x), Dst_LoDTensor=target)
    m.expect(target, -m.value(x))
    result = m.variable("result", dtype="float32")
    with m.block() as block:
        m.op("square", X=m.op("relu", X=x), into={"Out": [result]})
    names = {"input_data_names": [x.name], "output_data_names": [result.name]}
    m.op("subgraph", "Outputs", Inputs=x, into={"Outputs": [result]}, sub_block=block, **names)
    m.expect(result, np.maximum(m.value(x), 0) ** 2)


@case(NUMPY)
def calibration(m):
    x = m.x(2, 9)
    steps = np.clip(np.round(m.value(x) / np.float32(0.01)), -127, 127)
    for kind in ("calib", "calib_once"):
        stored = m.op(kind, Input=x, scale=0.01, into={"Out": [m.variable("stored", dtype="int8")]})
        m.expect(stored, steps, "int8")
        real = m.op(kind, Input=stored, scale=0.01, into={"Out": [m.variable("real", dtype="float32")]})
        m.expect(real, steps * np.float32(0.01))


@case(NUMPY)
def decode_bboxes(m):
    """As Caffe's SSD defines it."""
    corner = m.uniform(5, 2)
    priors, variances = np.hstack([corner, corner + m.uniform(5, 2)]), m.uniform(5, 4)
    sides, centres = priors[:, 2:] - corner, (priors[:, 2:] + corner) / 2
    prior = m.weight(np.stack([priors, variances]).reshape(1, 2, 20))
    for classes in (1, 2):
        offsets = m.x(2, 20 * classes)
        for encoded in (False, True):
            d = np.moveaxis(m.value(offsets).reshape(2, 5, classes, 4), 2, 1) * (1 if encoded else variances)
            middle, half = centres + d[..., :2] * sides, np.exp(d[..., 2:]) * sides / 2
            decoded = {
                "corner": priors + d,
                "corner_size": priors + d * np.tile(sides, 2),
                "center_size": np.concatenate([middle - half, middle + half], -1),
            }
            how = {"batch_num": 2, "num_priors": 5, "num_loc_classes": classes, "share_location": classes == 1}
            for code, boxes in decoded.items():
                how.update(code_type=code, variance_encoded_in_target=encoded)
                result = m.op("decode_bboxes", "Bbox", Loc=offsets, Prior=prior, **how)
                m.expect(result, np.moveaxis(boxes, 1, 2).reshape(2, -1))


@case(PADDLE_1)
def pruned_convolutions(m):
    """Lite stores rows in pairs if they mostly share their zeros. The results are Paddle's, for the dense program."""
    x = m.fixed(m.normal(1, 9, 3, 2))
    for is_paired in (False, True):
        used = m.uniform(4, 9) > 0.6 if is_paired else m.uniform(7, 9) > 0.6
        used[2] = False
        weights = m.normal(7, 9) * (np.repeat(used, 2, 0)[:7] if is_paired else used)
        y = m.op("conv2d", "Output", Input=x, Filter=m.weight(weights.reshape(7, 9, 1, 1)))
        m.check("relu", X=m.op("elementwise_add", X=y, Y=m.w(7), axis=1))
        m.pruned_layers += 1
