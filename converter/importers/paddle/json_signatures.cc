#include "converter/importers/paddle/json_signatures.h"

#include "converter/importers/attributes.h"

namespace avocet::importers::paddle {
namespace {

// Here `type` lists the operators that share a signature, as "name" or, if Paddle 2 has another, as "name>type".
constexpr auto kSignatures = std::to_array<Signature>({
    // Element-wise
    {"abs acos acosh asin asinh assign assign_array>assign atan atanh bernoulli bitwise_not ceil celu cos cosh elu erf "
     "exp expm1 floor gelu hardshrink>hard_shrink hardsigmoid>hard_sigmoid hardswish>hard_swish hardtanh>brelu "
     "isfinite>isfinite_v2 isinf>isinf_v2 isnan>isnan_v2 log log10 log1p log2 logical_not logsigmoid reciprocal relu "
     "relu6 rsqrt selu share_data sigmoid sign silu sin sinh softplus softsign sqrt square stanh swish tan tanh "
     "tanh_shrink thresholded_relu trunc",
     "X"},
    {"add>elementwise_add divide>elementwise_div elementwise_pow floor_divide>elementwise_floordiv "
     "maximum>elementwise_max minimum>elementwise_min multiply>elementwise_mul remainder>elementwise_mod "
     "subtract>elementwise_sub bitwise_and bitwise_or bitwise_xor equal greater_equal greater_than less_equal "
     "less_than logical_and logical_or logical_xor not_equal",
     "X Y"},
    {"add_n>sum", "X"},
    {"atan2", "X1 X2"},
    {"cast", "X", "dtype>out_dtype"},
    {"clip", "X Min Max"},
    {"dropout", "X - dropout_prob", "p>dropout_prob mode>dropout_implementation", "Out Mask"},
    {"increment", "X", "value>step"},
    {"leaky_relu", "X", "negative_slope>alpha"},
    {"lerp", "X Y Weight"},
    {"memcpy>assign memcpy_d2h>assign memcpy_h2d>assign", "X", "dst_place_type>"},
    {"mish", "X", "lambda>threshold"},
    {"pow", "X", "y>factor"},
    {"prelu", "X Alpha"},
    {"print", "In"},
    {"round", "X"},
    {"scale", "X ScaleTensor"},
    {"softshrink", "X", "threshold>lambda"},
    {"where", "Condition X Y"},

    // Reductions and orders
    {"all>reduce_all any>reduce_any amax>reduce_max amin>reduce_min", "X", "axis>dim keepdim>keep_dim"},
    {"max>reduce_max mean>reduce_mean min>reduce_min prod>reduce_prod sum>reduce_sum", "X dim",
     "axis>dim keepdim>keep_dim dtype>out_dtype"},
    {"frobenius_norm", "X dim"},
    {"argmax>arg_max argmin>arg_min cumsum", "X axis"},
    {"argsort", "X", "stable>", "Out Indices"},
    {"cumprod gumbel_softmax log_softmax logsumexp maxout mean_all>mean p_norm renorm softmax", "X"},
    {"kthvalue median mode", "X", "", "Out Indices"},
    {"norm", "X", "", "Out Norm"},
    {"topk>top_k_v2", "X K", "", "Out Indices"},

    // Products
    {"addmm", "Input X Y", "alpha>Alpha beta>Beta"},
    {"bmm dot", "X Y"},
    {"einsum", "Operands", "", "Out InnerCache XShape"},
    {"fc", "Input W Bias"},
    {"inverse", "Input", "", "Output"},
    {"legacy_matmul>matmul", "X Y", "transpose_x>transpose_X transpose_y>transpose_Y"},
    {"matmul>matmul_v2", "X Y", "transpose_x>trans_x transpose_y>trans_y"},
    {"matmul_with_flatten>mul", "X Y"},
    {"mv", "X Vec"},

    // New tensors
    {"arange>range range_v2>range", "Start End Step", "dtype>"},
    {"assign_value", ""},
    {"create_array", "", "dtype>"},
    {"empty>fill_constant", "ShapeTensor"},
    {"empty_like>fill_any_like full_like>fill_any_like", "X value"},
    {"eye", "num_rows num_columns"},
    {"fill>fill_any", "X value"},
    {"full>fill_constant", ""},
    {"full_batch_size_like>fill_constant_batch_size_like", "Input"},
    {"full_int_array>assign_value", "", "value>values"},
    {"full_with_tensor>fill_constant", "ValueTensor ShapeTensor"},
    {"gaussian>gaussian_random randint", "ShapeTensor"},
    {"linspace", "Start Stop Num"},
    {"multinomial", "X num_samples"},
    {"numel>size shape shape64", "Input"},
    {"one_hot>one_hot_v2", "X depth_tensor"},
    {"sequence_mask", "X MaxLenTensor", "", "Y"},
    {"uniform>uniform_random", "ShapeTensor min max"},

    // Movements
    {"broadcast_tensors channel_shuffle flip is_empty meshgrid pixel_shuffle pixel_unshuffle shuffle_channel unbind",
     "X"},
    {"concat", "X AxisTensor"},
    {"crop>crop_tensor", "X Shape Offsets"},
    {"expand>expand_v2", "X Shape"},
    {"expand_as>expand_as_v2", "X Y"},
    {"flatten>flatten_contiguous_range", "X", "", "Out XShape"},
    {"pad", "X pad_value"},
    {"pad3d", "X Paddings", "pad_value>value"},
    {"repeat_interleave repeat_interleave_with_tensor_index>repeat_interleave", "X RepeatsTensor",
     "repeats>Repeats axis>dim output_size>"},
    {"legacy_reshape>reshape2 reshape>reshape2", "X ShapeTensor", "", "Out XShape"},
    {"reverse", "X axis"},
    {"roll", "X ShiftsTensor"},
    {"slice strided_slice", "Input StartsTensor EndsTensor StridesTensor"},
    {"split", "X SectionsTensorList AxisTensor"},
    {"split_with_num>split", "X AxisTensor"},
    {"squeeze>squeeze2", "X axes", "", "Out XShape"},
    {"stack unfold unstack", "X", "", "Y"},
    {"tile", "X RepeatTimes"},
    {"transpose>transpose2", "X", "perm>axis"},
    {"tril>tril_triu", "X", "lower=1"},
    {"triu>tril_triu", "X", "lower=0"},
    {"unsqueeze>unsqueeze2", "X AxesTensor", "", "Out XShape"},

    // Indices
    {"embedding>lookup_table_v2", "Ids W", "sparse>"},
    {"gather", "X Index Axis"},
    {"gather_nd index_sample", "X Index"},
    {"gather_tree", "Ids Parents"},
    {"index_put", "x indices value", "", "out"},
    {"index_select", "X Index", "axis>dim"},
    {"masked_fill", "X Mask Value"},
    {"masked_select", "X Mask", "", "Y"},
    {"nonzero>where_index", "Condition"},
    {"put_along_axis", "Input Index Value", "axis>Axis reduce>Reduce include_self>Include_self", "Result"},
    {"scatter", "X Ids Updates"},
    {"scatter_nd_add", "X Index Updates"},
    {"set_value", "Input StartsTensorList EndsTensorList StepsTensorList"},
    {"set_value_with_tensor>set_value", "Input ValueTensor StartsTensorList EndsTensorList StepsTensorList"},
    {"take_along_axis", "Input Index", "axis>Axis", "Result"},

    // Arrays
    {"array_length>lod_array_length", "X"},
    {"array_read>read_from_array slice_array_dense>read_from_array", "X I"},
    {"array_to_tensor>tensor_array_to_tensor", "X", "", "Out OutIndex"},
    {"array_write>write_to_array", "- X I"},
    {"select_input", "Mask X X"},

    // Layers
    {"affine_channel", "X Scale Bias"},
    {"affine_grid", "Theta OutputShape", "", "Output"},
    {"batch_norm batch_norm_>batch_norm sync_batch_norm_>sync_batch_norm", "X Mean Variance Scale Bias",
     "data_format>data_layout", "Y"},
    {"bicubic_interp>bicubic_interp_v2 bilinear_interp>bilinear_interp_v2 linear_interp>linear_interp_v2 "
     "nearest_interp>nearest_interp_v2 trilinear_interp>trilinear_interp_v2",
     "X OutSize SizeTensor Scale", "data_format>data_layout"},
    {"conv2d conv3d conv3d_transpose depthwise_conv2d", "Input Filter", "", "Output"},
    {"conv2d_transpose depthwise_conv2d_transpose", "Input Filter output_size", "", "Output"},
    {"correlation", "Input1 Input2", "", "Output"},
    {"deformable_conv", "Input Offset Filter Mask", "", "Output"},
    {"grid_sample>grid_sampler", "X Grid", "", "Output"},
    {"group_norm instance_norm layer_norm", "X Scale Bias", "data_format>data_layout", "Y"},
    {"lrn", "X"},
    {"max_pool2d_with_index max_pool3d_with_index", "X", "kernel_size>ksize", "Out Mask"},
    {"pool2d pool3d", "X ksize", "kernel_size>ksize"},
    {"rnn", "Input PreState WeightList SequenceLength -", "", "Out DropoutState State Reserve"},

    // Detection
    {"box_clip", "Input ImInfo", "", "Output"},
    {"box_coder", "PriorBox PriorBoxVar TargetBox", "", "OutputBox"},
    {"collect_fpn_proposals", "MultiLevelRois MultiLevelScores MultiLevelRoIsNum", "post_nms_topn>post_nms_topN",
     "FpnRois RoisNum"},
    {"distribute_fpn_proposals", "FpnRois RoisNum", "", "MultiFpnRois MultiLevelRoIsNum RestoreIndex"},
    {"generate_proposals>generate_proposals_v2", "Scores BboxDeltas ImShape Anchors Variances",
     "pre_nms_top_n>pre_nms_topN post_nms_top_n>post_nms_topN", "RpnRois RpnRoiProbs RpnRoisNum"},
    {"matrix_nms", "BBoxes Scores", "", "Out Index RoisNum"},
    {"multiclass_nms3", "BBoxes Scores RoisNum", "", "Out Index NmsRoisNum"},
    {"nms", "Boxes", "threshold>iou_threshold", "KeepBoxesIdxs"},
    {"prior_box", "Input Image", "", "Boxes Variances"},
    {"roi_align roi_pool", "X ROIs RoisNum"},
    {"yolo_box", "X ImgSize", "", "Boxes Scores"},

    // Quantisation and losses
    {"dequantize_linear dequantize_linear_>dequantize_linear quantize_linear quantize_linear_>quantize_linear",
     "X Scale ZeroPoint - -", "", "Y"},
    {"accuracy", "Out Indices Label", "", "Accuracy Correct Total"},
    {"bce_loss", "X Label"},
    {"cross_entropy_with_softmax>softmax_with_cross_entropy", "Logits Label", "", "Softmax Loss"},
    {"label_smooth", "X PriorDist"},
    {"sigmoid_cross_entropy_with_logits", "X Label pos_weight"},
});

}  // namespace

std::optional<Signature> find_signature(std::string_view name) {
  static const std::map<std::string_view, Signature> signatures = [] {
    std::map<std::string_view, Signature> all;
    for (const Signature& row : kSignatures) {
      for (const std::string_view word : split_text(row.type, ' ')) {
        const std::vector<std::string_view> names = split_text(word, '>');
        all[names.front()] = {names.back(), row.inputs, row.attributes, row.outputs};
      }
    }
    return all;
  }();
  const auto found = signatures.find(name);
  return found == signatures.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace avocet::importers::paddle
