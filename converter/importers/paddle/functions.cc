// Paddle's rarer element-wise functions, products and random operators.
#include "converter/importers/paddle/extra_operators.h"
#include "converter/lowering/einsum.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/layers.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

ValueId magnitude(Builder& b, ValueId x) { return unary(b, UnaryKind::kAbs, x); }

Results selu(Builder& b, Operation& node) {
  const ValueId elu = b.add(Unary{UnaryKind::kElu, node.single("alpha", 1.6732632423543772)}, {node.input("X")});
  return scale(b, elu, node.real("scale", 1.0507009873554805));
}

Results celu(Builder& b, Operation& node) {
  const double alpha = node.real("alpha", 1);
  const ValueId x = node.input("X");
  const ValueId below = scale(b, unary(b, UnaryKind::kExpm1, scale(b, x, 1 / alpha)), alpha);
  return select(b, less(b, x, number(b, x, 0)), below, x);
}

Results brelu(Builder& b, Operation& node) {
  return b.add(Clamp{node.single("t_min", 0), node.single("t_max", 24)}, {node.input("X")});
}

Results soft_shrink(Builder& b, Operation& node) {
  const float limit = node.single("lambda", 0.5);
  return subtract(b, node.input("X"), b.add(Clamp{-limit, limit}, {node.input("X")}));
}

Results hard_shrink(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  return select(b, less_equal(b, magnitude(b, x), number(b, x, node.real("threshold", 0.5))), number(b, x, 0), x);
}

Results tanh_shrink(Builder& b, Operation& node) {
  return subtract(b, node.input("X"), unary(b, UnaryKind::kTanh, node.input("X")));
}

Results scaled_tanh(Builder& b, Operation& node) {
  const ValueId x = scale(b, node.input("X"), node.real("scale_a", 0.67));
  return scale(b, unary(b, UnaryKind::kTanh, x), node.real("scale_b", 1.7159));
}

Results log_sigmoid(Builder& b, Operation& node) {
  return scale(b, unary(b, UnaryKind::kSoftplus, scale(b, node.input("X"), -1)), -1);
}

// The largest of each run of "groups" channels.
Results maxout(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t rank = rank_of(b, x);
  const int64_t axis = resolve_axis_index(node.integer("axis", 1), rank);
  const int64_t groups = node.integer("groups");
  require(groups > 0, "its groups must be positive");
  const ValueId runs = divide(b, sizes_of(b, x, {axis}), b.integers({groups}));
  const ValueId sizes = join_sizes(
      b, {sizes_of(b, x, axis_range(0, axis)), runs, b.integers({groups}), sizes_of(b, x, axis_range(axis + 1, rank))});
  return reduce(b, ReduceKind::kMax, lowering::reshape_to(b, x, sizes), {axis + 1}, false);
}

Results truncate(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  if (!is_float(b.type(x).dtype)) return x;
  return select(b, less(b, x, number(b, x, 0)), unary(b, UnaryKind::kCeil, x), unary(b, UnaryKind::kFloor, x));
}

Results lerp(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  return add(b, x, multiply(b, node.input("Weight"), subtract(b, node.input("Y"), x)));
}

ValueId is_number(Builder& b, ValueId x) { return equal(b, x, x); }

Results is_infinite(Builder& b, Operation& node) {
  const ValueId x = cast(b, node.input("X"), DType::kFloat64);
  return equal(b, magnitude(b, x), number(b, x, INFINITY));
}

Results is_finite(Builder& b, Operation& node) {
  const ValueId x = cast(b, node.input("X"), DType::kFloat64);
  return less(b, magnitude(b, x), number(b, x, INFINITY));
}

// Booleans are combined as bytes.
template <BinaryKind kKind>
Results bitwise(Builder& b, Operation& node) {
  const DType type = b.type(node.input("X")).dtype;
  const DType bits = type == DType::kBool ? DType::kUint8 : type;
  return cast(b, binary(b, kKind, cast(b, node.input("X"), bits), cast(b, node.input("Y"), bits)), type);
}

Results bitwise_not(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  if (b.type(x).dtype == DType::kBool) return logical_not(b, x);
  return binary(b, BinaryKind::kBitXor, x, cast(b, b.constant(Tensor::of<int64_t>({}, {-1})), b.type(x).dtype));
}

Results add_product(Builder& b, Operation& node) {
  const ValueId product = scale(b, matrix_product(b, node.input("X"), node.input("Y")), node.real("Alpha", 1));
  return add(b, product, scale(b, node.input("Input"), node.real("Beta", 1)));
}

Results dot(Builder& b, Operation& node) {
  return reduce(b, ReduceKind::kSum, multiply(b, node.input("X"), node.input("Y")), {-1}, false);
}

Results random_integers(Builder& b, Operation& node) {
  const double low = node.real("low", 0);
  const double count = node.real("high") - low;
  require(count >= 1 && count <= (1 << 24), "it must draw from 1 to 2^24 different values");
  const int64_t seed = node.integer("seed", 0);
  const ValueId sizes = read_list(b, node, "shape", {"ShapeTensor", "ShapeTensorList"});
  const ValueId draws = random_uniform(b, sizes, 0, count, seed != 0 ? std::optional(seed) : std::nullopt);
  return scale(b, cast(b, draws, element_type(node.integer("dtype", 3))), 1, low);
}

// The largest of logits plus this noise is a draw from their softmax.
ValueId gumbel_noise(Builder& b, ValueId like) {
  const ValueId uniform = random_uniform(b, b.add(ShapeOf{}, {like}), 1e-5, 1);
  const ValueId noise = scale(b, unary(b, UnaryKind::kLog, scale(b, unary(b, UnaryKind::kLog, uniform), -1)), -1);
  return cast(b, noise, b.type(like).dtype);
}

Results gumbel_softmax(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t axis = node.integer("axis", -1);
  const ValueId logits = scale(b, add(b, x, gumbel_noise(b, x)), 1 / node.real("temperature", 1));
  if (!node.flag("hard")) return softmax(b, logits, axis);
  const ValueId best = arg_reduce(b, logits, {.axis = axis, .keep_axis = false});
  return cast(b, one_hot(b, best, sizes_of(b, x, {axis}), axis), b.type(x).dtype);
}

Results draw_classes(Builder& b, Operation& node) {
  const ValueId weights = node.input("X");
  const Shape count = read_constant_list(b, node, "num_samples", {"num_samples"});
  require(count.size() == 1, "it needs one number of samples");
  if (node.flag("replacement")) return multinomial(b, weights, count[0]);
  return top_k(b, add(b, unary(b, UnaryKind::kLog, weights), gumbel_noise(b, weights)), b.integers(count), -1, true)
      .indices;
}

}  // namespace

std::vector<Operator> function_operators() {
  using Node = Operation;
  return {
      {"addmm", add_product},
      {"atan2",
       [](Builder& b, Node& n) -> Results { return binary(b, BinaryKind::kAtan2, n.input("X1"), n.input("X2")); }},
      {"bernoulli",
       [](Builder& b, Node& n) -> Results { return cast(b, bernoulli(b, n.input("X")), b.type(n.input("X")).dtype); }},
      {"bitwise_and", bitwise<BinaryKind::kBitAnd>},
      {"bitwise_not", bitwise_not},
      {"bitwise_or", bitwise<BinaryKind::kBitOr>},
      {"bitwise_xor", bitwise<BinaryKind::kBitXor>},
      {"bmm", [](Builder& b, Node& n) -> Results { return matrix_product(b, n.input("X"), n.input("Y")); }},
      {"brelu", brelu, kFpga},
      {"celu", celu},
      {"dot", dot},
      {"einsum", [](Builder& b, Node& n) -> Results { return einsum(b, n.text("equation"), n.inputs("Operands")); }},
      {"gumbel_softmax", gumbel_softmax},
      {"hard_shrink", hard_shrink},
      {"isfinite_v2", is_finite},
      {"isinf_v2", is_infinite},
      {"isnan_v2", [](Builder& b, Node& n) -> Results { return logical_not(b, is_number(b, n.input("X"))); }},
      {"lerp", lerp},
      {"logsigmoid", log_sigmoid, kFpga},
      {"maxout", maxout},
      {"multinomial", draw_classes},
      {"mv", [](Builder& b, Node& n) -> Results { return matrix_product(b, n.input("X"), n.input("Vec")); }},
      {"randint", random_integers},
      {"selu", selu, kFpga},
      {"softshrink", soft_shrink, kFpga},
      {"stanh", scaled_tanh, kFpga},
      {"tanh_shrink", tanh_shrink, kFpga},
      {"trunc", truncate},
  };
}

}  // namespace avocet::importers::paddle
