"""Operators on sequences of different lengths, which LoD offsets describe."""

import numpy as np
from program import PADDLE_1, case

LOD = [[0, 3, 4, 8]]
GAPS = [[0, 0, 3, 3, 8, 8]]
NESTED = [[0, 2, 3], [0, 3, 4, 8]]


@case()
def sequence_pools(m):
    for lod in (LOD, GAPS, NESTED):
        x = m.x(8, 2, lod=lod)
        for kind in ("AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"):
            m.check("sequence_pool", X=x, pooltype=kind, pad_value=0.5, is_test=True)
    m.check("sequence_pool", "Out MaxIndex", X=m.x(8, 2, 2, lod=GAPS), pooltype="MAX")


@case()
def sequence_rearrangements(m):
    x = m.x(8, 4, lod=LOD)
    m.check("sequence_reverse", "Y", X=x)
    m.check("sequence_reverse", "Y", X=m.input(m.integers(8, 1), lod=GAPS))
    m.check("sequence_softmax", X=m.x(8, 1, lod=LOD))
    m.check("sequence_softmax", X=m.input(m.normal(8) * 90, lod=GAPS))
    m.check("sequence_reshape", X=x, new_dim=2)
    m.check("sequence_reshape", X=m.x(6, 2, lod=[[0, 2, 6]]), new_dim=4)
    m.check("sequence_concat", X=[x, m.x(3, 4, lod=[[0, 1, 1, 3]]), x])


@case()
def sequence_expansions(m):
    x = m.x(3, 2)
    m.check("sequence_expand", X=x, Y=m.x(8, 1, lod=LOD))
    m.check("sequence_expand", X=m.x(2, 2), Y=m.x(8, 1, lod=NESTED), ref_level=0)
    m.check("sequence_expand", X=m.x(8, 2, lod=LOD), Y=m.x(3, 1, lod=[[0, 2, 2, 3]]))
    m.check("sequence_expand_as", X=x, Y=m.x(8, 1, lod=LOD))
    m.check("sequence_expand_as", X=m.x(5, 2), Y=m.x(8, 1, lod=GAPS))


@case()
def sequence_padding(m):
    x = m.x(8, 2, lod=LOD)
    m.check("sequence_pad", "Out Length", X=x, PadValue=m.weight([0.5]))
    m.check("sequence_pad", "Out Length", X=m.x(8, 2, lod=GAPS), PadValue=m.w(2), padded_length=6)
    lengths = m.input([2, 0, 4])
    m.check("sequence_unpad", X=m.x(3, 4, 2), Length=lengths)
    m.check("sequence_unpad", X=m.x(3, 4), Length=lengths)
    m.check("sequence_mask", "Y", X=lengths, out_dtype=3)
    m.check("sequence_mask", "Y", X=m.input([[1, 3]], "int32"), out_dtype=5, maxlen=5)
    m.check("sequence_mask", "Y", X=lengths, out_dtype=0, MaxLenTensor=m.fixed([3], "int32"))


@case()
def new_offsets(m):
    x = m.x(8, 2, lod=LOD)
    for how in ({"target_lod": [0, 5, 8]}, {"Y": m.input([0, 2, 8], "int32")}, {"Y": m.x(8, 1, lod=NESTED)}):
        m.check("sequence_pool", X=m.check("lod_reset", X=x, **how), pooltype="SUM")
    m.check("lod_reset", X=x, target_lod=list(range(9)), append=True)


@case()
def sequence_convolutions(m):
    for lod, length, start in ((LOD, 3, -1), (GAPS, 2, 1), (LOD, 4, -3)):
        how = {"X": m.x(8, 2, lod=lod), "Filter": m.w(2 * length, 3), "contextLength": length, "contextStart": start}
        m.check("sequence_conv", **how)
        rows = max(-start, 0) + max(start + length - 1, 0)
        m.check("sequence_conv", PaddingData=m.w(rows, 2), paddingTrainable=True, **how)


@case()
def images_to_sequences(m):
    x = m.x(2, 2, 4, 5, lod=[[0, 1, 2]])
    m.check("im2sequence", X=x, kernels=[2, 3], strides=[2, 1], paddings=[1, 0, 1, 1])
    m.check("im2sequence", X=x, Y=m.input([[8.0, 10.0], [5.0, 7.0]]), kernels=[2, 2], out_stride=[2, 2])


@case()
def sequence_grus(m):
    tensors = {"Input": m.x(8, 9, lod=LOD), "Weight": m.w(3, 9)}
    m.check("gru", "Hidden", **tensors)
    m.check("gru", "Hidden", H0=m.x(3, 3), Bias=m.w(1, 9), is_reverse=True, origin_mode=True, **tensors)
    m.check("gru", "Hidden", activation="relu", gate_activation="tanh", **tensors)
    m.check("gru", "Hidden", Input=m.x(8, 9, lod=GAPS), Weight=m.w(3, 9), activation="identity")


@case()
def sequence_lstms(m):
    tensors = {"Input": m.x(8, 12, lod=LOD), "Weight": m.w(3, 12)}
    states = {"H0": m.x(3, 3), "C0": m.x(3, 3)}
    m.check("lstm", "Hidden Cell", Bias=m.w(1, 21), **tensors)
    m.check("lstm", "Hidden Cell", Bias=m.w(1, 12), use_peepholes=False, is_reverse=True, **states, **tensors)
    m.check("lstm", "Hidden", Bias=m.w(1, 12), use_peepholes=False, **tensors)
    how = {"gate_activation": "tanh", "cell_activation": "identity", "candidate_activation": "relu"}
    m.check("lstm", "Hidden Cell", Bias=m.w(1, 21), is_reverse=True, **how, **states, **tensors)


@case(PADDLE_1)
def text_classifier(m):
    """Offsets pass through the layers that treat rows alike."""
    words = m.op("lookup_table", W=m.w(10, 4), Ids=m.input(m.integers(8, 1), lod=LOD))
    gates = m.op("elementwise_add", X=m.op("mul", X=words, Y=m.w(4, 12)), Y=m.w(12), axis=1)
    hidden = m.op("lstm", "Hidden", Input=m.op("tanh", X=gates), Weight=m.w(3, 12), Bias=m.w(1, 21))
    joined = m.check("concat", X=[hidden, words], axis=1)
    pooled = m.op("sequence_pool", X=m.op("dropout", X=joined, is_test=True), pooltype="MAX", is_test=True)
    m.check("softmax", X=m.op("mul", X=pooled, Y=m.w(7, 2)))


@case()
def ctc_alignment(m):
    tokens = np.array([[0, 1, 1, 0, 2, 2, 1, 1]], np.int32).T
    for merge in (False, True):
        m.check("ctc_align", "Output", Input=m.input(tokens, lod=[[0, 2, 7, 8]]), merge_repeated=merge)
        padded = {"Input": m.input(tokens.reshape(2, 4), "int64"), "InputLength": m.input([[4], [3]])}
        m.check("ctc_align", "Output OutputLength", blank=2, padding_value=-7, merge_repeated=merge, **padded)
    m.check("ctc_align", "Output", Input=m.input([[3], [3]], lod=[[0, 2]]), blank=3)


@case()
def viterbi_decoding(m):
    transition = m.w(6, 4)
    for lod in (LOD, GAPS):
        how = {"Emission": m.x(8, 4, lod=lod), "Transition": transition}
        m.check("crf_decoding", "ViterbiPath", **how)
        m.check("crf_decoding", "ViterbiPath", Label=m.input(m.integers(8, 1, high=4), lod=lod), **how)
    how = {"Emission": m.x(3, 5, 4), "Transition": transition, "Length": m.input([5, 0, 3])}
    m.check("crf_decoding", "ViterbiPath", **how)
    m.check("crf_decoding", "ViterbiPath", Label=m.input(m.integers(3, 5, high=2)), **how)


@case()
def beam_ancestry(m):
    m.check("gather_tree", Ids=m.input(m.integers(4, 2, 3)), Parents=m.input(m.integers(4, 2, 3, high=3)))


@case()
def beam_step(m):
    lod = [[0, 2, 4, 6], list(range(7))]
    before = {
        "pre_ids": m.input([[1], [0], [2], [3], [0], [0]], lod=lod),
        "pre_scores": m.input(m.uniform(6, 1), lod=lod),
    }
    how = {"scores": m.input(m.uniform(6, 3), lod=lod), "level": 0, "beam_size": 2, "end_id": 0, **before}
    slots = "selected_ids selected_scores parent_idx"
    m.check("beam_search", slots, ids=m.input(m.integers(6, 3), lod=lod), **how)
    m.check("beam_search", slots, is_accumulated=False, **how)


def pairs(m):
    return m.x(5, 3, lod=[[0, 2, 5]]), m.x(7, 3, lod=[[0, 4, 7]])


@case(PADDLE_1)
def text_matching(m):
    left, right = pairs(m)
    matches = m.check("match_matrix_tensor", "Out Tmp", X=left, Y=right, W=m.w(3, 2, 3), dim_t=2)[0]
    sides = {"ROW": left, "COLUMN": right}
    for kernel, stride in (((3, 3), (1, 1)), ((2, 3), (2, 3))):
        window = {"KernelH": kernel[0], "KernelW": kernel[1], "StrideH": stride[0], "StrideW": stride[1]}
        weights = m.w(3, 2 * kernel[0] * kernel[1])
        m.check("var_conv_2d", X=matches, W=weights, InputChannel=2, OutputChannel=3, **window, **sides)
    m.check("sequence_topk_avg_pooling", X=matches, channel_num=2, topks=[1, 3, 5], **sides)


def bad_offsets(m, offsets):
    m.check("sequence_pool", X=m.x(8, 2, lod=[offsets]), pooltype="SUM")
    m.refusal = "offsets of sequences must rise from 0 to the number of rows"


@case()
def offsets_that_fall(m):
    bad_offsets(m, [0, 5, 3, 8])


@case()
def offsets_past_the_end(m):
    bad_offsets(m, [0, 3, 2**40])


@case()
def missing_offsets(m):
    m.check("sequence_reverse", "Y", X=m.x(8, 2))
    m.refusal = "has no sequence offsets (LoD)"
