// Paddle's element-wise operators, comparisons and reductions.
#include "converter/importers/paddle/operators.h"
#include "converter/lowering/matrices.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

// Integers become float32.
ValueId real_input(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  return is_float(b.type(x).dtype) ? x : cast(b, x, DType::kFloat32);
}

template <UnaryKind kKind>
Results real_function(Builder& b, Operation& node) {
  return unary(b, kKind, real_input(b, node));
}

template <UnaryKind kKind>
Results exact_function(Builder& b, Operation& node) {
  return unary(b, kKind, node.input("X"));
}

template <UnaryKind kKind>
Results rounding(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  return is_float(b.type(x).dtype) ? unary(b, kKind, x) : x;
}

// Ties go away from zero until Paddle 3, and to the even number from then on.
Results round_to_decimals(Builder& b, Operation& node) {
  const double unit = std::pow(10.0, node.real("decimals", 0));
  const ValueId x = scale(b, real_input(b, node), unit);
  const ValueId whole = node.version() >= kPaddle3 ? unary(b, UnaryKind::kRound, x) : round_half_away(b, x);
  return cast(b, scale(b, whole, 1 / unit), b.type(node.input("X")).dtype);
}

template <int kBase>
Results logarithm(Builder& b, Operation& node) {
  return scale(b, unary(b, UnaryKind::kLog, real_input(b, node)), 1 / std::log(kBase));
}

Results rsqrt(Builder& b, Operation& node) {
  return unary(b, UnaryKind::kReciprocal, unary(b, UnaryKind::kSqrt, real_input(b, node)));
}

template <BinaryKind kKind>
Results elementwise(Builder& b, Operation& node) {
  const auto [x, y] = aligned_operands(b, node);
  return binary(b, kKind, x, y);
}

Results floor_divide(Builder& b, Operation& node) {
  const auto [x, y] = aligned_operands(b, node);
  const ValueId rest = binary(b, BinaryKind::kModulo, x, y);
  const ValueId quotient = divide(b, subtract(b, x, rest), y);
  return is_float(b.type(x).dtype) ? unary(b, UnaryKind::kRound, quotient) : quotient;
}

template <ValueId (*kCompare)(Builder&, ValueId, ValueId), bool kSwapped>
Results ordering(Builder& b, Operation& node) {
  const auto [x, y] = aligned_operands(b, node);
  return kSwapped ? kCompare(b, y, x) : kCompare(b, x, y);
}

// Floats within 1e-8 of each other are equal.
template <bool kWanted>
Results equality(Builder& b, Operation& node) {
  const auto [x, y] = aligned_operands(b, node);
  ValueId same = equal(b, x, y);
  if (is_float(b.type(x).dtype)) {
    same = logical_or(b, same, less(b, unary(b, UnaryKind::kAbs, subtract(b, x, y)), number(b, x, 1e-8)));
  }
  return kWanted ? same : logical_not(b, same);
}

ValueId truths(Builder& b, Operation& node, std::string_view slot) { return cast(b, node.input(slot), DType::kBool); }

ValueId exclusive_or(Builder& b, ValueId x, ValueId y) { return logical_not(b, equal(b, x, y)); }

template <ValueId (*kConnective)(Builder&, ValueId, ValueId)>
Results logical(Builder& b, Operation& node) {
  return kConnective(b, truths(b, node, "X"), truths(b, node, "Y"));
}

ValueId number_like_x(Builder& b, Operation& node, std::string_view name, double fallback, std::string_view slot = {}) {
  return read_number(b, node, name, fallback, b.type(node.input("X")).dtype, slot);
}

Results scale_and_bias(Builder& b, Operation& node) {
  const auto apply = [&](BinaryKind kind, ValueId x, ValueId operand, double identity) {
    const bool is_idle = b.constant_of(operand) != nullptr && constant_number(b, operand, "scale") == identity;
    return is_idle ? x : binary(b, kind, x, operand);
  };
  const ValueId factor = number_like_x(b, node, "scale", 1, "ScaleTensor");
  const ValueId bias = number_like_x(b, node, "bias", 0);
  const ValueId x = node.input("X");
  if (node.flag("bias_after_scale", true))
    return apply(BinaryKind::kAdd, apply(BinaryKind::kMul, x, factor, 1), bias, 0);
  return apply(BinaryKind::kMul, apply(BinaryKind::kAdd, x, bias, 0), factor, 1);
}

Results raise(Builder& b, Operation& node) {
  return power(b, node.input("X"), number_like_x(b, node, "factor", 1, "FactorTensor"));
}

Results clip(Builder& b, Operation& node) {
  constexpr double kAny = std::numeric_limits<double>::infinity();
  const ValueId low = number_like_x(b, node, "min", -kAny, "Min");
  return clamp(b, node.input("X"), low, number_like_x(b, node, "max", kAny, "Max"));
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

// From here on, softplus(x) is x in float32 anyway.
constexpr double kLinearSoftplus = 20;

// Past the threshold, Paddle takes softplus(x) to be x.
ValueId soften(Builder& b, ValueId x, double threshold) {
  const ValueId soft = unary(b, UnaryKind::kSoftplus, x);
  return threshold >= kLinearSoftplus ? soft : select(b, less(b, number(b, x, threshold), x), x, soft);
}

Results softplus(Builder& b, Operation& node) {
  const double beta = node.real("beta", 1);
  return scale(b, soften(b, scale(b, node.input("X"), beta), node.real("threshold", kLinearSoftplus)), 1 / beta);
}

Results mish(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const double threshold = node.real("threshold", kLinearSoftplus);
  if (threshold >= kLinearSoftplus) return unary(b, UnaryKind::kMish, x);
  return multiply(b, x, unary(b, UnaryKind::kTanh, soften(b, x, threshold)));
}

Results softsign(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  return divide(b, x, scale(b, unary(b, UnaryKind::kAbs, x), 1, 1));
}

Results thresholded_relu(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  return select(b, less(b, number_like_x(b, node, "threshold", 1), x), x, number_like_x(b, node, "value", 0));
}

Results prelu(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  ValueId slope = node.input("Alpha");
  const int64_t axis = channel_axis(node);
  const size_t mode = node.choice("mode", {"all", "channel", "element"});
  if (mode == 0) slope = reshape(b, slope, {});
  if (mode == 1) slope = align_at(b, ravel(b, slope), axis, rank_of(b, x));
  if (mode == 2 && rank_of(b, slope) == 1) slope = reshape_to(b, slope, sizes_of(b, x, axis_range(1, rank_of(b, x))));
  return binary(b, BinaryKind::kPrelu, x, slope);
}

Results dropout(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const ValueId kept = scale(b, number_like_x(b, node, "dropout_prob", 0.5), -1, 1);
  node.optional_input("Seed");
  const bool shrinks = node.choice("dropout_implementation", {"downgrade_in_infer", "upscale_in_train"}) == 0;
  return shrinks ? multiply(b, x, kept) : x;
}

// On bool, a minimum is "all" and a maximum is "any".
template <ReduceKind kKind, bool kIsLogical = false>
Results reduction(Builder& b, Operation& node) {
  const ValueId x = kIsLogical ? truths(b, node, "X") : node.input("X");
  Shape axes = read_constant_list(b, node, "dim", {"AxisTensor", "AxisTensorList"});
  if (node.flag("reduce_all") || axes.empty() || rank_of(b, x) == 0) axes = axis_range(0, rank_of(b, x));
  DType dtype = b.type(x).dtype;
  if (kKind == ReduceKind::kSum && (dtype == DType::kBool || (dtype == DType::kInt32 && node.version() >= kPaddle2))) {
    dtype = DType::kInt64;
  }
  return reduce(b, kKind, cast(b, x, result_type(node, "out_dtype", dtype)), axes, node.flag("keep_dim"));
}

Results cumulative_sum(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const bool flattens = node.flag("flatten") || rank_of(b, x) == 0;
  const int64_t axis = read_axis(b, node, -1);
  return cumulate(b, flattens ? ravel(b, x) : x,
                  {.axis = flattens ? 0 : axis, .exclusive = node.flag("exclusive"), .reverse = node.flag("reverse")});
}

Results unit_norm(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const ValueId squares = reduce(b, ReduceKind::kSum, multiply(b, x, x), {node.integer("axis")}, true);
  const ValueId norm = unary(b, UnaryKind::kSqrt, scale(b, squares, 1, node.real("epsilon", 1e-10)));
  return std::vector{divide(b, x, norm), norm};
}

Results vector_norm(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  Shape axes{node.integer("axis", -1)};
  if (node.flag("asvector") || rank_of(b, x) == 0) axes = axis_range(0, rank_of(b, x));
  return p_norm(b, x, node.real("porder", 2), axes, node.flag("keepdim"));
}

Results cosine_similarity(Builder& b, Operation& node) {
  const ValueId x = flatten(b, node.input("X"), 1);
  const ValueId y = flatten(b, node.input("Y"), 1);
  const ValueId x_norm = p_norm(b, x, 2, {1}, true);
  const ValueId y_norm = p_norm(b, y, 2, {1}, true);
  const ValueId products = reduce(b, ReduceKind::kSum, multiply(b, x, y), {1}, true);
  return std::vector{divide(b, products, multiply(b, x_norm, y_norm)), x_norm, y_norm};
}

template <ValueId (*kFunction)(Builder&, ValueId, int64_t)>
Results along_axis(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t axis = node.integer("axis", -1);
  return rank_of(b, x) > 0 ? kFunction(b, x, axis) : reshape(b, kFunction(b, ravel(b, x), 0), {});
}

}  // namespace

std::pair<ValueId, ValueId> aligned_operands(Builder& b, Operation& node) {
  ValueId x = node.input("X");
  ValueId y = node.input("Y");
  if (const int64_t axis = node.integer("axis", -1); axis != -1 && rank_of(b, x) != rank_of(b, y)) {
    const int64_t rank = std::max(rank_of(b, x), rank_of(b, y));
    ValueId& lower = rank_of(b, x) < rank ? x : y;
    const int64_t fitting = rank - resolve_axis_index(axis, rank);
    lower = align_at(b, squeeze(b, lower, axis_range(fitting, rank_of(b, lower))), axis, rank);
  }
  // Paddle promotes operands that differ: to a float if there is one, and otherwise to the wider.
  const auto standing = [&](ValueId value) {
    return std::pair(is_float(b.type(value).dtype), size_of(b.type(value).dtype));
  };
  const DType dtype = b.type(standing(x) < standing(y) ? y : x).dtype;
  return {cast(b, x, dtype), cast(b, y, dtype)};
}

ValueId activate(Builder& b, std::string_view name, ValueId x) {
  static const std::map<std::string_view, UnaryKind> kinds = {{"abs", UnaryKind::kAbs},
                                                              {"gelu", UnaryKind::kGelu},
                                                              {"sigmoid", UnaryKind::kSigmoid},
                                                              {"tanh", UnaryKind::kTanh}};
  if (name.empty() || name == "identity") return x;
  if (name == "relu") return relu(b, x);
  if (!kinds.contains(name)) fail("the activation {} is not supported", quote(name));
  return unary(b, kinds.at(name), x);
}

std::vector<Operator> arithmetic_operators() {
  using Node = Operation;
  using enum UnaryKind;
  return {
      {"abs", exact_function<kAbs>, kFpga},
      {"acos", real_function<kAcos>, kFpga},
      {"acosh", real_function<kAcosh>, kFpga},
      {"asin", real_function<kAsin>, kFpga},
      {"asinh", real_function<kAsinh>, kFpga},
      {"atan", real_function<kAtan>, kFpga},
      {"atanh", real_function<kAtanh>, kFpga},
      {"cast",
       [](Builder& b, Node& n) -> Results { return cast(b, n.input("X"), element_type(n.integer("out_dtype"))); },
       kFloat, "in_dtype"},
      {"ceil", rounding<kCeil>, kFpga},
      {"clip", clip, kFpga},
      {"cos", real_function<kCos>, kFpga},
      {"cos_sim", cosine_similarity, kFloat, "", "Out XNorm YNorm"},
      {"cosh", real_function<kCosh>, kFpga},
      {"cumsum", cumulative_sum},
      {"dropout", dropout, kFpga, "fix_seed seed"},
      {"elementwise_add", elementwise<BinaryKind::kAdd>, kFpga},
      {"elementwise_div", elementwise<BinaryKind::kDiv>},
      {"elementwise_floordiv", floor_divide},
      {"elementwise_max", elementwise<BinaryKind::kMax>, kFpga},
      {"elementwise_min", elementwise<BinaryKind::kMin>, kFpga},
      {"elementwise_mod", elementwise<BinaryKind::kModulo>},
      {"elementwise_mul", elementwise<BinaryKind::kMul>, kFpga},
      {"elementwise_pow", elementwise<BinaryKind::kPow>},
      {"elementwise_sub", elementwise<BinaryKind::kSub>, kFpga},
      {"elu", elu, kFpga},
      {"equal", equality<true>},
      {"erf", real_function<kErf>, kFpga},
      {"exp", real_function<kExp>, kFpga},
      {"expm1", real_function<kExpm1>, kFpga},
      {"floor", rounding<kFloor>, kFpga},
      {"gelu", [](Builder& b, Node& n) -> Results { return gelu(b, n.input("X"), n.flag("approximate")); }, kFpga},
      {"greater_equal", ordering<less_equal, true>},
      {"greater_than", ordering<less, true>},
      {"hard_sigmoid", hard_sigmoid, kFpga},
      {"hard_swish", hard_swish, kFpga},
      {"increment", [](Builder& b, Node& n) -> Results { return scale(b, n.input("X"), 1, n.real("step", 1)); }},
      {"inverse", [](Builder& b, Node& n) -> Results { return invert(b, n.input("Input")); }, kFloat, "", "Output"},
      {"leaky_relu", leaky_relu, kFpga},
      {"less_equal", ordering<less_equal, false>},
      {"less_than", ordering<less, false>},
      {"log", real_function<kLog>, kFpga},
      {"log10", logarithm<10>, kFpga},
      {"log1p", real_function<kLog1p>, kFpga},
      {"log2", logarithm<2>, kFpga},
      {"log_softmax", along_axis<log_softmax>},
      {"logical_and", logical<logical_and>},
      {"logical_not", [](Builder& b, Node& n) -> Results { return logical_not(b, truths(b, n, "X")); }},
      {"logical_or", logical<logical_or>},
      {"logical_xor", logical<exclusive_or>},
      {"mean", reduction<ReduceKind::kMean>, kFpga},
      {"mish", mish, kFpga},
      {"norm", unit_norm, kFloat, "", "Out Norm"},
      {"not_equal", equality<false>},
      {"p_norm", vector_norm, kFloat, "epsilon"},
      {"pow", raise, kFpga},
      {"prelu", prelu, kFpga},
      {"reciprocal", real_function<kReciprocal>, kFpga},
      {"reduce_all", reduction<ReduceKind::kMin, true>, kFloat, "in_dtype"},
      {"reduce_any", reduction<ReduceKind::kMax, true>, kFloat, "in_dtype"},
      {"reduce_max", reduction<ReduceKind::kMax>, kFpga, "in_dtype"},
      {"reduce_mean", reduction<ReduceKind::kMean>, kFpga, "in_dtype"},
      {"reduce_min", reduction<ReduceKind::kMin>, kFloat, "in_dtype"},
      {"reduce_prod", reduction<ReduceKind::kProduct>, kFloat, "in_dtype"},
      {"reduce_sum", reduction<ReduceKind::kSum>, kFpga, "in_dtype"},
      {"relu", [](Builder& b, Node& n) -> Results { return relu(b, n.input("X")); }, kFpga},
      {"relu6", relu6, kFpga},
      {"round", round_to_decimals},
      {"rsqrt", rsqrt, kFpga},
      {"scale", scale_and_bias, kFpga},
      {"sigmoid", real_function<kSigmoid>, kFpga},
      {"sign", exact_function<kSign>, kFpga},
      {"silu", real_function<kSilu>, kFpga},
      {"sin", real_function<kSin>, kFpga},
      {"sinh", real_function<kSinh>, kFpga},
      {"softmax", along_axis<softmax>, kFpga, "data_format"},
      {"softplus", softplus, kFpga},
      {"softsign", softsign, kFpga},
      {"sqrt", real_function<kSqrt>, kFpga},
      {"square", [](Builder& b, Node& n) -> Results { return multiply(b, n.input("X"), n.input("X")); }, kFpga},
      {"sum", [](Builder& b, Node& n) -> Results { return combine(b, BinaryKind::kAdd, n.inputs("X")); }, kFpga},
      {"swish", [](Builder& b, Node& n) -> Results { return swish(b, n.input("X"), n.real("beta", 1)); }, kFpga},
      {"tan", real_function<kTan>, kFpga},
      {"tanh", real_function<kTanh>, kFpga},
      {"thresholded_relu", thresholded_relu, kFpga},
      {"where",
       [](Builder& b, Node& n) -> Results { return select(b, truths(b, n, "Condition"), n.input("X"), n.input("Y")); }},
  };
}

}  // namespace avocet::importers::paddle
