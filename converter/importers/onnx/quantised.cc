// ONNX's quantised operators, ONNX Runtime's, and those of Caffe2 and MindSpore Lite. A quantised layer is lowered as
// the float one between a dequantisation and a quantisation.
#include "converter/importers/onnx/operators.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/layers.h"
#include "converter/lowering/patches.h"
#include "converter/lowering/quantisation.h"

namespace avocet::importers::onnx {
namespace {

using namespace lowering;

// The scale is at `position`, and the zero point after it.
Levels levels_at(Operation& node, size_t position, int64_t axis = 1) {
  return {node.input(position), node.optional_input(position + 1), axis};
}

Levels read_levels(Operation& node) {
  Levels levels = levels_at(node, 1, node.integer("axis", 1));
  levels.block = node.integer("block_size", 0);
  return levels;
}

Results quantize_as_told(Builder& b, Operation& node) {
  const Levels levels = read_levels(node);
  const int64_t type = node.integer("zero_point_type", node.integer("output_dtype", 0));
  if (type == kInt4 || type == kUint4) {
    const ValueId bytes = quantize_linear(b, node.input(0), levels, type == kInt4 ? DType::kInt8 : DType::kUint8);
    return clamp(b, bytes, number(b, bytes, type == kInt4 ? -8 : 0), number(b, bytes, type == kInt4 ? 7 : 15));
  }
  const DType to = type != 0           ? element_type(type)
                   : levels.zero_point ? b.type(*levels.zero_point).dtype
                                       : DType::kUint8;
  return quantize_linear(b, node.input(0), levels, to);
}

Results dequantize_as_told(Builder& b, Operation& node) {
  const ValueId y = dequantize_linear(b, node.input(0), read_levels(node));
  const int64_t type = node.integer("output_dtype", 0);
  return type != 0 ? cast(b, y, element_type(type)) : y;
}

Results dynamic_quantize(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const auto extreme = [&](ReduceKind kind) { return reduce(b, kind, x, axis_range(0, rank_of(b, x)), false); };
  const ValueId low = clamp(b, extreme(ReduceKind::kMin), std::nullopt, b.scalar(0));
  const ValueId range = subtract(b, relu(b, extreme(ReduceKind::kMax)), low);
  const ValueId step = select(b, equal(b, range, b.scalar(0)), b.scalar(1), divide(b, range, b.scalar(255)));
  const ValueId zero = quantize_linear(b, scale(b, low, -1), {step}, DType::kUint8);
  return std::vector{quantize_linear(b, x, {step, zero}, DType::kUint8), step, zero};
}

// The input at `position`, whose scale and zero point follow it.
ValueId real_input(Builder& b, Operation& node, size_t position, int64_t axis = 1) {
  return dequantize_linear(b, node.input(position), levels_at(node, position + 1, axis));
}

// With no zero point, the result has the type of the first input.
ValueId quantised_result(Builder& b, Operation& node, ValueId y, size_t position) {
  const Levels levels = levels_at(node, position);
  return quantize_linear(b, y, levels, b.type(levels.zero_point.value_or(node.input(0))).dtype);
}

ValueId real_bias(Builder& b, ValueId bias, ValueId input_scale, ValueId weight_scale) {
  return multiply(b, cast(b, bias, DType::kFloat32), multiply(b, input_scale, weight_scale));
}

// Calls layer(x) with x channels-first.
template <typename Layer>
ValueId in_layout(Builder& b, ValueId x, bool channels_last, const Layer& layer) {
  return channels_last ? to_channels_last(b, layer(to_channels_first(b, x))) : layer(x);
}

Results linear_conv(Builder& b, Operation& node) {
  const ValueId weights = real_input(b, node, 3, 0);
  std::optional<ValueId> bias = node.optional_input(8);
  if (bias) bias = real_bias(b, *bias, node.input(1), node.input(4));
  const ValueId y = convolve(b, real_input(b, node, 0), weights, bias, read_window(node, kernel_of(b, weights)),
                             node.integer("group", 1));
  return quantised_result(b, node, y, 6);
}

Results linear_matmul(Builder& b, Operation& node) {
  return quantised_result(b, node, matrix_product(b, real_input(b, node, 0, -2), real_input(b, node, 3, -1)), 6);
}

Results linear_gemm(Builder& b, Operation& node) {
  const Transposed transposed{node.flag("transA"), node.flag("transB")};
  ValueId y = matrix_product(b, real_input(b, node, 0), real_input(b, node, 3, transposed.right ? 0 : 1), transposed);
  if (const auto bias = node.optional_input(6)) y = add(b, y, real_bias(b, *bias, node.input(1), node.input(4)));
  y = scale(b, y, node.real("alpha", 1));
  return node.optional_input(7) ? quantised_result(b, node, y, 7) : y;
}

template <BinaryKind kKind>
Results linear_binary(Builder& b, Operation& node) {
  return quantised_result(b, node, binary(b, kKind, real_input(b, node, 0), real_input(b, node, 3)), 6);
}

template <ValueId (*kLayer)(Builder& b, Operation& node, ValueId x)>
Results linear_layer(Builder& b, Operation& node) {
  const ValueId y =
      in_layout(b, real_input(b, node, 0), node.flag("channels_last"), [&](ValueId x) { return kLayer(b, node, x); });
  return quantised_result(b, node, y, 3);
}

ValueId sigmoid_of(Builder& b, Operation& /*node*/, ValueId x) { return unary(b, UnaryKind::kSigmoid, x); }
ValueId leaky_relu_of(Builder& b, Operation& node, ValueId x) {
  return b.add(Unary{UnaryKind::kLeakyRelu, node.single("alpha", 0.01)}, {x});
}
ValueId average_of(Builder& b, Operation& node, ValueId x) { return pool(b, x, read_pool(node, PoolKind::kAverage)); }
ValueId whole_average_of(Builder& b, Operation& /*node*/, ValueId x) { return global_pool(b, x, PoolKind::kAverage); }

ValueId softmax_of(Builder& b, Operation& node, ValueId x) {
  const int64_t axis = node.integer("axis", -1);
  return node.integer("opset") >= 13 ? softmax(b, x, axis) : reshape_like(b, softmax(b, flatten(b, x, axis), 1), x);
}

Results linear_concat(Builder& b, Operation& node) {
  std::vector<ValueId> parts;
  for (size_t i = 2; i < node.source().inputs.size(); i += 3) parts.push_back(real_input(b, node, i));
  return quantised_result(b, node, concat(b, std::move(parts), node.integer("axis")), 0);
}

// float32 [...]: the input at `position` less its zero point, which is two inputs on.
ValueId centred(Builder& b, Operation& node, size_t position, int64_t axis) {
  return dequantize_linear(b, cast(b, node.input(position), DType::kFloat32),
                           {b.scalar(1), node.optional_input(position + 2), axis});
}

// Of whole numbers below 256 in size. float32 holds a sum of 256 such products exactly, and is much the faster.
ValueId exact_product(Builder& b, ValueId left, ValueId right) {
  constexpr int64_t kExactTerms = 256;
  constexpr int64_t kMostParts = 256;
  require(rank_of(b, left) > 0 && rank_of(b, right) > 0, "it cannot multiply scalars");
  const int64_t axis = rank_of(b, right) == 1 ? 0 : -2;
  const int64_t depth = b.shape(right)[resolve_axis_index(axis, rank_of(b, right))];
  if (depth <= 0 || depth > kExactTerms * kMostParts)
    return matrix_product(b, cast(b, left, DType::kInt32), cast(b, right, DType::kInt32));
  std::vector<ValueId> sums;
  for (int64_t first = 0; first < depth; first += kExactTerms) {
    const int64_t end = first + kExactTerms < depth ? first + kExactTerms : kEnd;
    sums.push_back(
        cast(b, matrix_product(b, slice(b, left, -1, first, end), slice(b, right, axis, first, end)), DType::kInt32));
  }
  return combine(b, BinaryKind::kAdd, sums);
}

// [N, groups, C / groups * taps, outputs], and the function that gives [N, channels, outputs] its spatial axes.
auto grouped_patches(Builder& b, Operation& node, ValueId x, ValueId weights, int64_t groups) {
  const ValueId patches = extract_patches(b, x, read_window(node, kernel_of(b, weights)));
  const ValueId sizes = sizes_of(b, patches, axis_range(3, rank_of(b, patches)));
  const ValueId columns = reshape(b, patches, {0, groups, element_count(std::span(b.shape(weights)).subspan(1)), -1});
  return std::pair(columns,
                   [&b, sizes](ValueId y) { return reshape_to(b, y, join_sizes(b, {sizes_of(b, y, {0, 1}), sizes})); });
}

// [groups, O / groups, C / groups * taps].
ValueId grouped_weights(Builder& b, ValueId weights, int64_t groups) {
  return reshape(b, weights, {groups, -1, fixed_size(b, flatten(b, weights, 1), 1)});
}

Results conv_integer(Builder& b, Operation& node) {
  const ValueId weights = centred(b, node, 1, 0);
  const int64_t groups = node.integer("group", 1);
  const auto [columns, as_images] = grouped_patches(b, node, centred(b, node, 0, 1), weights, groups);
  return as_images(merge_axes(b, exact_product(b, grouped_weights(b, weights, groups), columns), 1, 3));
}

// AdderNet's layer: a convolution with minus the distance of input and weight in place of their product.
Results adder(Builder& b, Operation& node) {
  const ValueId weights = node.input(1);
  const int64_t groups = node.integer("group", 1);
  const auto [columns, as_images] = grouped_patches(b, node, node.input(0), weights, groups);
  const ValueId differences =
      subtract(b, unsqueeze(b, columns, {2}), unsqueeze(b, grouped_weights(b, weights, groups), {3}));
  const ValueId y = scale(b, merge_axes(b, p_norm(b, differences, 1, {3}, false), 1, 3), -1);
  return as_images(scale_channels(b, y, std::nullopt, node.optional_input(2)));
}

Results bias_add(Builder& b, Operation& node) {
  return scale_channels(b, node.input(0), std::nullopt, node.input(1), rank_of(b, node.input(0)) == 4 ? 1 : -1);
}

// Kaldi's layer: each output frame joins the input frames that the next few indices name.
Results splice(Builder& b, Operation& node) {
  const ValueId frames =
      reshape(b, b.integers(node.integers("forward_indexes")), {-1, std::ssize(node.integers("context"))});
  const ValueId y = merge_axes(b, take(b, node.input(0), frames, 1), 2, 4);
  if (b.shape(y)[2] != kOpen) node.expect("output_dim", static_cast<double>(b.shape(y)[2]));
  return y;
}

// A tensor of Caffe2 carries its scale and zero point, which are its two sides.
Levels own_levels(Builder& b, Operation& node) {
  return {b.scalar(node.single("Y_scale", 1)), b.scalar(static_cast<float>(node.integer("Y_zero_point", 0)))};
}

Variable with_levels(ValueId stored, const Levels& levels) { return {stored, {levels.scale, *levels.zero_point}}; }

Variable int8_result(Builder& b, Operation& node, ValueId y) {
  const Levels levels = own_levels(b, node);
  return with_levels(quantize_linear(b, y, levels, DType::kUint8), levels);
}

ValueId int8_input(Builder& b, Operation& node, size_t position) {
  const Variable x = node.variable(position);
  require(x.sides.size() == 2, "its input {} must come from an Int8 operator", position);
  return dequantize_linear(b, x.tensor(), {x.sides[0].tensor(), x.sides[1].tensor()});
}

Results int8_fill(Builder& b, Operation& node) {
  const std::string bytes = node.text("values");
  const Tensor values({DType::kUint8, node.integers("shape")}, Bytes::copy_of(bytes.data(), bytes.size()));
  return with_levels(b.constant(values), own_levels(b, node));
}

Results int32_fill(Builder& b, Operation& node) {
  return with_levels(cast(b, reshape(b, b.integers(node.integers("values")), node.integers("shape")), DType::kInt32),
                     own_levels(b, node));
}

// Caffe2 names a window's lists in the singular when all entries are the same, and calls its kernel_shape `kernels`.
void expand_caffe2_window(Operation& node, size_t rank) {
  if (node.has("kernels")) node.set("kernel_shape", node.integers("kernels"));
  if (node.has("kernel")) node.set("kernel_shape", Shape(rank, node.integer("kernel")));
  if (node.has("stride")) node.set("strides", Shape(rank, node.integer("stride")));
  if (node.has("dilation")) node.set("dilations", Shape(rank, node.integer("dilation")));
  if (node.has("pad")) node.set("pads", Shape(2 * rank, node.integer("pad")));
}

bool is_nhwc(Operation& node) { return node.choice("order", {"NCHW", "NHWC"}) == 1; }

ValueId caffe2_conv(Builder& b, Operation& node, ValueId x, ValueId weights, std::optional<ValueId> bias) {
  if (is_nhwc(node)) weights = to_channels_first(b, weights);
  const Shape kernel = kernel_of(b, weights);
  expand_caffe2_window(node, kernel.size());
  return in_layout(b, x, is_nhwc(node), [&](ValueId image) {
    return convolve(b, image, weights, bias, read_window(node, kernel), node.integer("group", 1));
  });
}

Results conv_relu(Builder& b, Operation& node) {
  return relu(b, caffe2_conv(b, node, node.input(0), node.input(1), node.optional_input(2)));
}

template <bool kRelu>
Results int8_conv(Builder& b, Operation& node) {
  const std::optional<ValueId> bias = node.optional_input(2) ? std::optional(int8_input(b, node, 2)) : std::nullopt;
  const ValueId y = caffe2_conv(b, node, int8_input(b, node, 0), int8_input(b, node, 1), bias);
  return int8_result(b, node, kRelu ? relu(b, y) : y);
}

Results int8_average_pool(Builder& b, Operation& node) {
  return int8_result(b, node, in_layout(b, int8_input(b, node, 0), is_nhwc(node), [&](ValueId x) {
                       if (node.flag("global_pooling")) return whole_average_of(b, node, x);
                       expand_caffe2_window(node, axis_range(2, rank_of(b, x)).size());
                       return average_of(b, node, x);
                     }));
}

Results int8_transpose(Builder& b, Operation& node) {
  const Variable x = node.variable(size_t{0});
  Shape reversed = axis_range(0, rank_of(b, x.tensor()));
  std::ranges::reverse(reversed);
  return Variable(transpose(b, x.tensor(), node.integers(node.has("perm") ? "perm" : "axes", reversed)), x.sides);
}

}  // namespace

std::vector<Operator> quantised_operators() {
  using Node = Operation;
  constexpr std::string_view kFloat8 = "saturate precision";
  return {
      {"ConvInteger", conv_integer},
      {"DequantizeLinear", dequantize_as_told, kFpga},
      {"DynamicQuantizeLinear", dynamic_quantize},
      {"MatMulInteger",
       [](Builder& b, Node& n) -> Results { return exact_product(b, centred(b, n, 0, -2), centred(b, n, 1, -1)); }},
      {"QLinearConv", linear_conv, kFpga},
      {"QLinearMatMul", linear_matmul, kFpga},
      {"QuantizeLinear", quantize_as_told, kFpga, kFloat8},

      {"com.microsoft.DequantizeLinear", dequantize_as_told, kFpga},
      {"com.microsoft.QGemm", linear_gemm, kFpga},
      {"com.microsoft.QLinearAdd", linear_binary<BinaryKind::kAdd>, kFpga},
      {"com.microsoft.QLinearAveragePool", linear_layer<average_of>, kFpga},
      {"com.microsoft.QLinearConcat", linear_concat, kFpga},
      {"com.microsoft.QLinearGlobalAveragePool", linear_layer<whole_average_of>, kFpga},
      {"com.microsoft.QLinearLeakyRelu", linear_layer<leaky_relu_of>, kFpga},
      {"com.microsoft.QLinearMul", linear_binary<BinaryKind::kMul>, kFpga},
      {"com.microsoft.QLinearSigmoid", linear_layer<sigmoid_of>, kFpga},
      {"com.microsoft.QLinearSoftmax", linear_layer<softmax_of>, kFpga},
      {"com.microsoft.QuantizeLinear", quantize_as_told, kFpga},

      {"Int8Add",
       [](Builder& b, Node& n) -> Results {
         return int8_result(b, n, add(b, int8_input(b, n, 0), int8_input(b, n, 1)));
       },
       kFpga},
      {"Int8AveragePool", int8_average_pool, kFpga},
      {"Int8Conv", int8_conv<false>, kFpga},
      {"Int8ConvRelu", int8_conv<true>, kFpga},
      {"Int8Dequantize", [](Builder& b, Node& n) -> Results { return int8_input(b, n, 0); }, kFpga},
      {"Int8GivenIntTensorFill", int32_fill},
      {"Int8GivenTensorFill", int8_fill},
      {"Int8Quantize", [](Builder& b, Node& n) -> Results { return int8_result(b, n, n.input(0)); }, kFpga},
      {"Int8Transpose", int8_transpose, kFpga, "Y_scale Y_zero_point"},

      {"BiasAdd", bias_add, kFpga},
      {"ConvRelu", conv_relu, kFpga},
      {"Splice", splice, kInt8, "output_dim"},
      {"adder_f", adder},
  };
}

}  // namespace avocet::importers::onnx
