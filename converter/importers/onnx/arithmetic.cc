// ONNX's element-wise operators.
#include "converter/importers/onnx/operators.h"

namespace avocet::importers::onnx {
namespace {

using namespace lowering;

template <UnaryKind kKind>
Results plain(Builder& b, Operation& node) {
  return unary(b, kKind, node.input(0));
}

// Before operator set 7, the second operand may be aligned at an axis rather than at the end.
std::vector<ValueId> broadcast_operands(Builder& b, Operation& node) {
  std::vector<ValueId> operands = node.inputs();
  if (node.version() < 7 && node.flag("broadcast") && node.has("axis") && operands.size() == 2) {
    operands[1] = align_at(b, operands[1], node.integer("axis"), rank_of(b, operands[0]));
  }
  return operands;
}

template <BinaryKind kKind>
Results variadic(Builder& b, Operation& node) {
  return combine(b, kKind, broadcast_operands(b, node));
}

template <CompareKind kKind, size_t kLeft = 0>
Results comparison(Builder& b, Operation& node) {
  return b.add(Compare{kKind}, {node.input(kLeft), node.input(1 - kLeft)});
}

Results differ(Builder& b, ValueId x, ValueId y) { return logical_not(b, equal(b, x, y)); }

Results mean(Builder& b, Operation& node) {
  const std::vector<ValueId> inputs = node.inputs();
  const ValueId sum = combine(b, BinaryKind::kAdd, inputs);
  return divide(b, sum, number(b, sum, static_cast<double>(inputs.size())));
}

Results mod(Builder& b, Operation& node) {
  return binary(b, node.flag("fmod") ? BinaryKind::kRemainder : BinaryKind::kModulo, node.input(0), node.input(1));
}

Results bit_shift(Builder& b, Operation& node) {
  const bool is_left = node.choice("direction", {"LEFT", "RIGHT"}) == 0;
  return binary(b, is_left ? BinaryKind::kShiftLeft : BinaryKind::kShiftRight, node.input(0), node.input(1));
}

Results bitwise_not(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  return binary(b, BinaryKind::kBitXor, x, cast(b, b.constant(Tensor::of<int64_t>({}, {-1})), b.type(x).dtype));
}

// The result is rounded to float16 if it is asked to be, though it is held as float32.
Results convert(Builder& b, Operation& node) {
  const int64_t to = node.integer("to");
  return cast(b, cast(b, node.input(0), stored_type(to)), element_type(to));
}

Results is_infinite(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const auto is = [&](std::string_view option, double value) {
    return logical_and(b, equal(b, x, number(b, x, value)), truth(b, node.flag(option, true)));
  };
  const ValueId positive = is("detect_positive", INFINITY);
  return logical_or(b, positive, is("detect_negative", -INFINITY));
}

Results error_function(Builder& b, Operation& node) {
  return as_real(b, node.input(0), [&](ValueId x) { return unary(b, UnaryKind::kErf, x); });
}

Results shrink(Builder& b, Operation& node) {
  return as_real(b, node.input(0), [&](ValueId x) {
    const ValueId moved = subtract(b, x, scale(b, unary(b, UnaryKind::kSign, x), node.real("bias", 0)));
    const ValueId is_large = less(b, number(b, x, node.real("lambd", 0.5)), unary(b, UnaryKind::kAbs, x));
    return select(b, is_large, moved, number(b, x, 0));
  });
}

ValueId gelu_of(Builder& b, Operation& node) {
  return gelu(b, node.input(0), node.choice("approximate", {"none", "tanh"}) == 1);
}

ValueId swish_of(Builder& b, Operation& node) { return swish(b, node.input(0), node.real("alpha", 1)); }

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
  const ValueId x = node.input(0);
  require(alpha != 0, "its alpha is zero");
  const ValueId below = scale(b, unary(b, UnaryKind::kExpm1, scale(b, x, 1 / alpha)), alpha);
  return add(b, relu(b, x), clamp(b, below, std::nullopt, number(b, x, 0)));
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

}  // namespace

std::vector<Operator> arithmetic_operators() {
  using Node = Operation;
  return {
      {"Abs", plain<UnaryKind::kAbs>, kFpga},
      {"Acos", plain<UnaryKind::kAcos>, kFpga},
      {"Acosh", plain<UnaryKind::kAcosh>, kFpga},
      {"Add", variadic<BinaryKind::kAdd>, kFpga},
      {"And", variadic<BinaryKind::kMin>},
      {"Asin", plain<UnaryKind::kAsin>, kFpga},
      {"Asinh", plain<UnaryKind::kAsinh>, kFpga},
      {"Atan", plain<UnaryKind::kAtan>, kFpga},
      {"Atanh", plain<UnaryKind::kAtanh>, kFpga},
      {"BitShift", bit_shift},
      {"BitwiseAnd", variadic<BinaryKind::kBitAnd>},
      {"BitwiseNot", bitwise_not},
      {"BitwiseOr", variadic<BinaryKind::kBitOr>},
      {"BitwiseXor", variadic<BinaryKind::kBitXor>},
      {"Cast", convert, kFloat, "saturate round_mode"},
      {"CastLike", [](Builder& b, Node& n) -> Results { return cast(b, n.input(0), b.type(n.input(1)).dtype); }, kFloat,
       "saturate round_mode"},
      {"Ceil", plain<UnaryKind::kCeil>, kFpga},
      {"Celu", celu, kFpga},
      {"Clip", clip, kFpga},
      {"Cos", plain<UnaryKind::kCos>, kFpga},
      {"Cosh", plain<UnaryKind::kCosh>, kFpga},
      {"Div", variadic<BinaryKind::kDiv>},
      {"Elu", elu, kFpga},
      {"Equal", comparison<CompareKind::kEqual>},
      {"Erf", error_function, kFpga},
      {"Exp", plain<UnaryKind::kExp>, kFpga},
      {"Floor", plain<UnaryKind::kFloor>, kFpga},
      {"Expm1", plain<UnaryKind::kExpm1>, kFpga},
      {"GeGLU", [](Builder& b, Node& n) -> Results { return multiply(b, gelu_of(b, n), n.input(1)); }, kFpga},
      {"Gelu", [](Builder& b, Node& n) -> Results { return gelu_of(b, n); }, kFpga},
      {"Greater", comparison<CompareKind::kLess, 1>},
      {"GreaterOrEqual", comparison<CompareKind::kLessEqual, 1>},
      {"HardSigmoid", hard_sigmoid, kFpga},
      {"HardSwish", hard_swish, kFpga},
      {"Identity", [](Builder& /*b*/, Node& n) -> Results { return n.variable(size_t{0}); }, kFpga},
      {"IsInf", is_infinite},
      {"IsNaN", [](Builder& b, Node& n) { return differ(b, n.input(0), n.input(0)); }},
      {"LeakyRelu", leaky_relu, kFpga},
      {"Less", comparison<CompareKind::kLess>},
      {"LessOrEqual", comparison<CompareKind::kLessEqual>},
      {"Log", plain<UnaryKind::kLog>, kFpga},
      {"Log1p", plain<UnaryKind::kLog1p>, kFpga},
      {"Max", variadic<BinaryKind::kMax>, kFpga},
      {"Mean", mean},
      {"Min", variadic<BinaryKind::kMin>, kFpga},
      {"Mish", plain<UnaryKind::kMish>, kFpga},
      {"Mod", mod},
      {"Mul", variadic<BinaryKind::kMul>, kFpga},
      {"Neg", plain<UnaryKind::kNeg>, kFpga},
      {"Not", plain<UnaryKind::kNot>},
      {"Or", variadic<BinaryKind::kMax>},
      {"PRelu", prelu, kFpga},
      {"Pow", [](Builder& b, Node& n) -> Results { return power(b, n.input(0), n.input(1)); }},
      {"Reciprocal", plain<UnaryKind::kReciprocal>, kFpga},
      {"Relu", [](Builder& b, Node& n) -> Results { return relu(b, n.input(0)); }, kFpga},
      {"Round", plain<UnaryKind::kRound>, kFpga},
      {"Selu", selu, kFpga},
      {"Shrink", shrink, kFpga},
      {"Sigmoid", plain<UnaryKind::kSigmoid>, kFpga},
      {"Sign", plain<UnaryKind::kSign>, kFpga},
      {"Sin", plain<UnaryKind::kSin>, kFpga},
      {"Sinh", plain<UnaryKind::kSinh>, kFpga},
      {"Softplus", plain<UnaryKind::kSoftplus>, kFpga},
      {"Softsign", softsign, kFpga},
      {"Sqrt", plain<UnaryKind::kSqrt>, kFpga},
      {"Sub", variadic<BinaryKind::kSub>, kFpga},
      {"Sum", variadic<BinaryKind::kAdd>, kFpga},
      {"SwiGLU", [](Builder& b, Node& n) -> Results { return multiply(b, swish_of(b, n), n.input(1)); }, kFpga},
      {"Swish", [](Builder& b, Node& n) -> Results { return swish_of(b, n); }, kFpga},
      {"Tan", plain<UnaryKind::kTan>, kFpga},
      {"Tanh", plain<UnaryKind::kTanh>, kFpga},
      {"ThresholdedRelu", thresholded_relu, kFpga},
      {"Where", [](Builder& b, Node& n) -> Results { return b.add(Select{}, n.inputs()); }},
      {"Xor", [](Builder& b, Node& n) { return differ(b, n.input(0), n.input(1)); }},
  };
}

}  // namespace avocet::importers::onnx
