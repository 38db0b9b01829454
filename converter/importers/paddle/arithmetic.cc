// Paddle's element-wise operators and reductions.
#include "converter/importers/paddle/operators.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

template <UnaryKind kKind>
Results plain(Builder& b, Operation& node) {
  return unary(b, kKind, node.input("X"));
}

// The operand of lower rank lines up with the other from "axis" on; -1 is NumPy's rule.
template <BinaryKind kKind>
Results elementwise(Builder& b, Operation& node) {
  ValueId x = node.input("X");
  ValueId y = node.input("Y");
  if (const int64_t axis = node.integer("axis", -1); axis != -1 && rank_of(b, x) != rank_of(b, y)) {
    const int64_t rank = std::max(rank_of(b, x), rank_of(b, y));
    ValueId& lower = rank_of(b, x) < rank ? x : y;
    const int64_t fitting = rank - resolve_axis_index(axis, rank);
    lower = align_at(b, squeeze(b, lower, axis_range(fitting, rank_of(b, lower))), axis, rank);
  }
  return binary(b, kKind, x, y);
}

ValueId number_or_tensor(Builder& b, Operation& node, std::string_view name, std::string_view slot) {
  const ValueId x = node.input("X");
  const ValueId attribute = number(b, x, node.real(name, 1));
  const std::optional<ValueId> tensor = node.optional_input(slot);
  return tensor ? cast(b, reshape(b, *tensor, {}), b.type(x).dtype) : attribute;
}

Results scale_and_bias(Builder& b, Operation& node) {
  const double bias = node.real("bias", 0);
  const bool bias_is_last = node.flag("bias_after_scale", true);
  ValueId x = scale(b, node.input("X"), 1, bias_is_last ? 0 : bias);
  const ValueId factor = number_or_tensor(b, node, "scale", "ScaleTensor");
  if (b.constant_of(factor) == nullptr || constant_number(b, factor, "scale") != 1) x = multiply(b, x, factor);
  return scale(b, x, 1, bias_is_last ? bias : 0);
}

Results raise(Builder& b, Operation& node) {
  return power(b, node.input("X"), number_or_tensor(b, node, "factor", "FactorTensor"));
}

Results clip(Builder& b, Operation& node) {
  const ValueId low = number_or_tensor(b, node, "min", "Min");
  return clamp(b, node.input("X"), low, number_or_tensor(b, node, "max", "Max"));
}

Results relu6(Builder& b, Operation& node) { return b.add(Clamp{0, node.single("threshold", 6)}, {node.input("X")}); }

Results leaky_relu(Builder& b, Operation& node) {
  return b.add(Unary{UnaryKind::kLeakyRelu, node.single("alpha", 0.02)}, {node.input("X")});
}

Results elu(Builder& b, Operation& node) {
  return b.add(Unary{UnaryKind::kElu, node.single("alpha", 1)}, {node.input("X")});
}

Results hard_sigmoid(Builder& b, Operation& node) {
  return b.add(Unary{UnaryKind::kHardSigmoid, node.single("slope", 0.2), node.single("offset", 0.5)},
               {node.input("X")});
}

// x * clamp(x + offset, 0, threshold) / scale.
Results hard_swish(Builder& b, Operation& node) {
  const float threshold = node.single("threshold", 6);
  require(threshold > 0, "its threshold must be positive");
  const Unary op{UnaryKind::kHardSwish, 1 / threshold, node.single("offset", 3) / threshold};
  return scale(b, b.add(op, {node.input("X")}), threshold / node.real("scale", 6));
}

// Past the threshold Paddle takes softplus(x) to be x, which in float it is.
Results mish(Builder& b, Operation& node) {
  node.expect("threshold", 20);
  return unary(b, UnaryKind::kMish, node.input("X"));
}

Results prelu(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  ValueId slope = node.input("Alpha");
  const int64_t axis = channel_axis(node);
  const size_t mode = node.choice("mode", {"all", "channel", "element"});
  if (mode == 0) slope = reshape(b, slope, {});
  if (mode == 1) slope = align_at(b, reshape(b, slope, {-1}), axis, rank_of(b, x));
  return binary(b, BinaryKind::kPrelu, x, slope);
}

Results dropout(Builder& b, Operation& node) {
  const double kept = 1 - node.real("dropout_prob", 0.5);
  const bool shrinks = node.choice("dropout_implementation", {"downgrade_in_infer", "upscale_in_train"}) == 0;
  return scale(b, node.input("X"), shrinks ? kept : 1);
}

template <ReduceKind kKind>
Results reduction(Builder& b, Operation& node) {
  ValueId x = node.input("X");
  Shape axes = node.integers("dim");
  if (node.flag("reduce_all") || axes.empty()) axes = axis_range(0, rank_of(b, x));
  if (const int64_t type = node.integer("out_dtype", -1); type >= 0) {
    x = cast(b, x, element_type(type));
  } else if (kKind == ReduceKind::kSum && (b.type(x).dtype == DType::kBool || b.type(x).dtype == DType::kInt32)) {
    x = cast(b, x, DType::kInt64);
  }
  return reduce(b, kKind, x, axes, node.flag("keep_dim"));
}

template <ReduceKind kKind>
Results arg_reduction(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  ArgReduction how{kKind, node.integer("axis", -1), node.flag("keepdims")};
  ValueId index = 0;
  if (node.flag("flatten")) {
    index = reshape(b, arg_reduce(b, reshape(b, x, {-1}), {kKind}), Shape(how.keep_axis ? rank_of(b, x) : 0, 1));
  } else {
    index = arg_reduce(b, x, how);
  }
  const int64_t type = node.integer("dtype", -1);
  return type < 0 ? index : cast(b, index, element_type(type));
}

template <ValueId (*kFunction)(Builder&, ValueId, int64_t)>
Results along_axis(Builder& b, Operation& node) {
  return kFunction(b, node.input("X"), node.integer("axis", -1));
}

}  // namespace

std::vector<Operator> arithmetic_operators() {
  using Node = Operation;
  return {
      {"abs", plain<UnaryKind::kAbs>, kFpga},
      {"arg_max", arg_reduction<ReduceKind::kMax>},
      {"arg_min", arg_reduction<ReduceKind::kMin>},
      {"assign", [](Builder& /*b*/, Node& n) -> Results { return n.input("X"); }, kFpga},
      {"cast",
       [](Builder& b, Node& n) -> Results { return cast(b, n.input("X"), element_type(n.integer("out_dtype"))); },
       kFloat, "in_dtype"},
      {"ceil", plain<UnaryKind::kCeil>, kFpga},
      {"clip", clip, kFpga},
      {"dropout", dropout, kFpga, "fix_seed seed"},
      {"elementwise_add", elementwise<BinaryKind::kAdd>, kFpga},
      {"elementwise_div", elementwise<BinaryKind::kDiv>},
      {"elementwise_max", elementwise<BinaryKind::kMax>},
      {"elementwise_min", elementwise<BinaryKind::kMin>},
      {"elementwise_mul", elementwise<BinaryKind::kMul>, kFpga},
      {"elementwise_pow", elementwise<BinaryKind::kPow>},
      {"elementwise_sub", elementwise<BinaryKind::kSub>, kFpga},
      {"elu", elu, kFpga},
      {"erf", plain<UnaryKind::kErf>, kFpga},
      {"exp", plain<UnaryKind::kExp>, kFpga},
      {"floor", plain<UnaryKind::kFloor>, kFpga},
      {"gelu", [](Builder& b, Node& n) -> Results { return gelu(b, n.input("X"), n.flag("approximate")); }, kFpga},
      {"hard_sigmoid", hard_sigmoid, kFpga},
      {"hard_swish", hard_swish, kFpga},
      {"leaky_relu", leaky_relu, kFpga},
      {"log", plain<UnaryKind::kLog>, kFpga},
      {"log_softmax", along_axis<log_softmax>},
      {"mish", mish, kFpga},
      {"pow", raise},
      {"prelu", prelu},
      {"reciprocal", plain<UnaryKind::kReciprocal>, kFpga},
      {"reduce_max", reduction<ReduceKind::kMax>, kFloat, "in_dtype"},
      {"reduce_mean", reduction<ReduceKind::kMean>, kFloat, "in_dtype"},
      {"reduce_min", reduction<ReduceKind::kMin>, kFloat, "in_dtype"},
      {"reduce_prod", reduction<ReduceKind::kProduct>, kFloat, "in_dtype"},
      {"reduce_sum", reduction<ReduceKind::kSum>, kFloat, "in_dtype"},
      {"relu", [](Builder& b, Node& n) -> Results { return relu(b, n.input("X")); }, kFpga},
      {"relu6", relu6, kFpga},
      {"scale", scale_and_bias, kFpga},
      {"sigmoid", plain<UnaryKind::kSigmoid>, kFpga},
      {"silu", plain<UnaryKind::kSilu>, kFpga},
      {"softmax", along_axis<softmax>, kFloat, "data_format"},
      {"sqrt", plain<UnaryKind::kSqrt>, kFpga},
      {"square", [](Builder& b, Node& n) -> Results { return multiply(b, n.input("X"), n.input("X")); }, kFpga},
      {"sum", [](Builder& b, Node& n) -> Results { return combine(b, BinaryKind::kAdd, n.inputs("X")); }, kFpga},
      {"swish", [](Builder& b, Node& n) -> Results { return swish(b, n.input("X"), n.real("beta", 1)); }, kFpga},
      {"tanh", plain<UnaryKind::kTanh>, kFpga},
  };
}

}  // namespace avocet::importers::paddle
