// ONNX's element-wise operators and reductions.
#include "converter/importers/onnx/operators.h"

namespace avocet::importers::onnx {
namespace {

using namespace lowering;

template <UnaryKind kKind>
Results plain(Builder& b, Operation& node) {
  return unary(b, kKind, node.input(0));
}

template <BinaryKind kKind>
Results variadic(Builder& b, Operation& node) {
  return combine(b, kKind, node.inputs());
}

template <CompareKind kKind, size_t kLeft = 0>
Results comparison(Builder& b, Operation& node) {
  return b.add(Compare{kKind}, {node.input(kLeft), node.input(1 - kLeft)});
}

Results differ(Builder& b, ValueId x, ValueId y) { return unary(b, UnaryKind::kNot, b.add(Compare{}, {x, y})); }

Results mean(Builder& b, Operation& node) {
  const std::vector<ValueId> inputs = node.inputs();
  const ValueId sum = combine(b, BinaryKind::kAdd, inputs);
  return divide(b, sum, number(b, sum, static_cast<double>(inputs.size())));
}

// The remainder takes the sign of the divisor or, with "fmod", of the dividend.
Results mod(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const ValueId y = node.input(1);
  require(!is_float(b.type(x).dtype), "only integers are supported");
  const ValueId remainder = subtract(b, x, multiply(b, divide(b, x, y), y));
  if (node.flag("fmod")) return remainder;
  const ValueId signs = multiply(b, unary(b, UnaryKind::kSign, remainder), unary(b, UnaryKind::kSign, y));
  const ValueId opposed = b.add(Compare{CompareKind::kLess}, {signs, number(b, x, 0)});
  return b.add(Select{}, {opposed, add(b, remainder, y), remainder});
}

Results clip(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const auto bound = [&](std::string_view name, size_t position) {
    return node.has(name) ? number(b, x, node.real(name)) : node.optional_input(position);
  };
  const std::optional<ValueId> low = bound("min", 1);
  return clamp(b, x, low, bound("max", 2));
}

Results leaky_relu(Builder& b, Operation& node) {
  return b.add(Unary{UnaryKind::kLeakyRelu, node.single("alpha", 0.01)}, {node.input(0)});
}

Results prelu(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const ValueId slope = node.input(1);
  // Before operator set 7 nothing broadcast, and a list had a slope for each channel.
  const bool per_channel = node.version() < 7 && rank_of(b, slope) == 1 && rank_of(b, x) > 1;
  return binary(b, BinaryKind::kPrelu, x, per_channel ? align_at(b, slope, 1, rank_of(b, x)) : slope);
}

Results elu(Builder& b, Operation& node) {
  return b.add(Unary{UnaryKind::kElu, node.single("alpha", 1)}, {node.input(0)});
}

Results selu(Builder& b, Operation& node) {
  const ValueId y = b.add(Unary{UnaryKind::kElu, node.single("alpha", 1.6732632423543772)}, {node.input(0)});
  return scale(b, y, node.real("gamma", 1.0507009873554805));
}

Results celu(Builder& b, Operation& node) {
  const double alpha = node.real("alpha", 1);
  require(alpha > 0, "alpha = {} is not supported", alpha);
  return scale(b, b.add(Unary{UnaryKind::kElu, 1}, {scale(b, node.input(0), 1 / alpha)}), alpha);
}

Results hard_sigmoid(Builder& b, Operation& node) {
  return b.add(Unary{UnaryKind::kHardSigmoid, node.single("alpha", 0.2), node.single("beta", 0.5)}, {node.input(0)});
}

Results hard_swish(Builder& b, Operation& node) {
  return b.add(Unary{UnaryKind::kHardSwish, 1.0F / 6, 0.5F}, {node.input(0)});
}

Results softsign(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  return divide(b, x, scale(b, unary(b, UnaryKind::kAbs, x), 1, 1));
}

Results thresholded_relu(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const ValueId passes = b.add(Compare{CompareKind::kLess}, {number(b, x, node.real("alpha", 1)), x});
  return b.add(Select{}, {passes, x, number(b, x, 0)});
}

Results dropout(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  node.optional_input(1);  // the ratio, which matters only in training
  const std::optional<ValueId> training = node.optional_input(2);
  require(!training || constant_number(b, *training, "training mode") == 0, "training mode is not supported");
  if (node.output_count() < 2 || node.version() < 10) return x;
  const ValueId mask = b.add(Broadcast{}, {cast(b, b.scalar(1), DType::kBool), b.add(ShapeOf{}, {x})});
  return std::vector{x, mask};
}

// Before operator set 13, all axes from `axis` on count as one.
template <ValueId (*kFunction)(Builder&, ValueId, int64_t)>
Results along_axis(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const int64_t axis = resolve_axis_index(node.integer("axis", node.version() < 13 ? 1 : -1), rank_of(b, x));
  const bool rest_is_one = std::all_of(b.shape(x).begin() + axis + 1, b.shape(x).end(), [](auto n) { return n == 1; });
  if (node.version() >= 13 || rest_is_one) return kFunction(b, x, axis);
  return b.add(Reshape{.copy_zeros = false}, {kFunction(b, flatten(b, x, axis), 1), b.add(ShapeOf{}, {x})});
}

Shape reduced_axes(const Builder& b, Operation& node) {
  const Shape axes = read_axes(b, node, 1).value_or(Shape{});
  return node.flag("noop_with_empty_axes") || !axes.empty() ? axes : axis_range(0, rank_of(b, node.input(0)));
}

ValueId reduce_as_told(Builder& b, Operation& node, ReduceKind kind, ValueId x) {
  return reduce(b, kind, x, reduced_axes(b, node), node.flag("keepdims", true));
}

template <ReduceKind kKind>
Results reduction(Builder& b, Operation& node) {
  return reduce_as_told(b, node, kKind, node.input(0));
}

Results reduce_l1(Builder& b, Operation& node) {
  return reduce_as_told(b, node, ReduceKind::kSum, unary(b, UnaryKind::kAbs, node.input(0)));
}

Results reduce_sum_square(Builder& b, Operation& node) {
  return reduce_as_told(b, node, ReduceKind::kSum, multiply(b, node.input(0), node.input(0)));
}

Results reduce_l2(Builder& b, Operation& node) {
  return unary(b, UnaryKind::kSqrt, reduce_sum_square(b, node).values[0].tensor());
}

Results reduce_log_sum(Builder& b, Operation& node) {
  return unary(b, UnaryKind::kLog, reduce_as_told(b, node, ReduceKind::kSum, node.input(0)));
}

Results reduce_log_sum_exp(Builder& b, Operation& node) {
  return log_sum_exp(b, node.input(0), reduced_axes(b, node), node.flag("keepdims", true));
}

template <ReduceKind kKind>
Results arg_reduction(Builder& b, Operation& node) {
  return arg_reduce(b, node.input(0),
                    {kKind, node.integer("axis", 0), node.flag("keepdims", true), node.flag("select_last_index")});
}

}  // namespace

std::vector<Operator> arithmetic_operators() {
  using Node = Operation;
  return {
      {"Abs", plain<UnaryKind::kAbs>, kFpga},
      {"Add", variadic<BinaryKind::kAdd>, kFpga},
      {"And", variadic<BinaryKind::kMin>},
      {"ArgMax", arg_reduction<ReduceKind::kMax>},
      {"ArgMin", arg_reduction<ReduceKind::kMin>},
      {"Cast", [](Builder& b, Node& n) -> Results { return cast(b, n.input(0), element_type(n.integer("to"))); },
       kFloat, "saturate round_mode"},
      {"CastLike", [](Builder& b, Node& n) -> Results { return cast(b, n.input(0), b.type(n.input(1)).dtype); }, kFloat,
       "saturate round_mode"},
      {"Ceil", plain<UnaryKind::kCeil>, kFpga},
      {"Celu", celu, kFpga},
      {"Clip", clip, kFpga},
      {"Div", variadic<BinaryKind::kDiv>},
      {"Dropout", dropout, kFpga, "ratio seed is_test"},
      {"Elu", elu, kFpga},
      {"Equal", comparison<CompareKind::kEqual>},
      {"Erf", plain<UnaryKind::kErf>, kFpga},
      {"Exp", plain<UnaryKind::kExp>, kFpga},
      {"Floor", plain<UnaryKind::kFloor>, kFpga},
      {"Gelu",
       [](Builder& b, Node& n) -> Results {
         return gelu(b, n.input(0), n.choice("approximate", {"none", "tanh"}) == 1);
       },
       kFpga},
      {"Greater", comparison<CompareKind::kLess, 1>},
      {"GreaterOrEqual", comparison<CompareKind::kLessEqual, 1>},
      {"HardSigmoid", hard_sigmoid, kFpga},
      {"HardSwish", hard_swish, kFpga},
      {"Identity", [](Builder& /*b*/, Node& n) -> Results { return n.input(0); }, kFpga},
      {"IsNaN", [](Builder& b, Node& n) { return differ(b, n.input(0), n.input(0)); }},
      {"LeakyRelu", leaky_relu, kFpga},
      {"Less", comparison<CompareKind::kLess>},
      {"LessOrEqual", comparison<CompareKind::kLessEqual>},
      {"Log", plain<UnaryKind::kLog>, kFpga},
      {"LogSoftmax", along_axis<log_softmax>},
      {"Max", variadic<BinaryKind::kMax>},
      {"Mean", mean},
      {"Min", variadic<BinaryKind::kMin>},
      {"Mish", plain<UnaryKind::kMish>, kFpga},
      {"Mod", mod},
      {"Mul", variadic<BinaryKind::kMul>, kFpga},
      {"Neg", plain<UnaryKind::kNeg>, kFpga},
      {"Not", plain<UnaryKind::kNot>},
      {"Or", variadic<BinaryKind::kMax>},
      {"PRelu", prelu},
      {"Pow", [](Builder& b, Node& n) -> Results { return power(b, n.input(0), n.input(1)); }},
      {"Reciprocal", plain<UnaryKind::kReciprocal>, kFpga},
      {"ReduceL1", reduce_l1},
      {"ReduceL2", reduce_l2},
      {"ReduceLogSum", reduce_log_sum},
      {"ReduceLogSumExp", reduce_log_sum_exp},
      {"ReduceMax", reduction<ReduceKind::kMax>},
      {"ReduceMean", reduction<ReduceKind::kMean>},
      {"ReduceMin", reduction<ReduceKind::kMin>},
      {"ReduceProd", reduction<ReduceKind::kProduct>},
      {"ReduceSum", reduction<ReduceKind::kSum>},
      {"ReduceSumSquare", reduce_sum_square},
      {"Relu", [](Builder& b, Node& n) -> Results { return relu(b, n.input(0)); }, kFpga},
      {"Round", plain<UnaryKind::kRound>, kFpga},
      {"Selu", selu, kFpga},
      {"Sigmoid", plain<UnaryKind::kSigmoid>, kFpga},
      {"Sign", plain<UnaryKind::kSign>, kFpga},
      {"Softmax", along_axis<softmax>},
      {"Softplus", plain<UnaryKind::kSoftplus>, kFpga},
      {"Softsign", softsign, kFpga},
      {"Sqrt", plain<UnaryKind::kSqrt>, kFpga},
      {"Sub", variadic<BinaryKind::kSub>, kFpga},
      {"Sum", variadic<BinaryKind::kAdd>, kFpga},
      {"Swish", [](Builder& b, Node& n) -> Results { return swish(b, n.input(0), n.real("alpha", 1)); }, kFpga},
      {"Tanh", plain<UnaryKind::kTanh>, kFpga},
      {"ThresholdedRelu", thresholded_relu},
      {"Where", [](Builder& b, Node& n) -> Results { return b.add(Select{}, n.inputs()); }},
      {"Xor", [](Builder& b, Node& n) { return differ(b, n.input(0), n.input(1)); }},
  };
}

}  // namespace avocet::importers::onnx
