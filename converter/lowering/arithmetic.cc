#include "converter/lowering/arithmetic.h"

#include <numbers>

#include "base/error.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {

ValueId number(Builder& b, ValueId like, double value) {
  return b.constant(Tensor::from_doubles({.dtype = b.type(like).dtype}, {&value, 1}));
}

ValueId truth(Builder& b, bool value) {
  return b.constant(Tensor::from_integers({.dtype = DType::kBool}, Shape{value ? 1 : 0}));
}

ValueId filled_like(Builder& b, ValueId x, double value) { return broadcast_like(b, number(b, x, value), x); }

ValueId floats(Builder& b, const std::vector<double>& values) {
  return b.constant(Tensor::from_doubles({.shape = {std::ssize(values)}}, values));
}

ValueId cast(Builder& b, ValueId x, DType to) { return b.add(Cast{to}, {x}); }
ValueId unary(Builder& b, UnaryKind kind, ValueId x) { return b.add(Unary{kind}, {x}); }
ValueId binary(Builder& b, BinaryKind kind, ValueId x, ValueId y) { return b.add(Binary{kind}, {x, y}); }
ValueId add(Builder& b, ValueId x, ValueId y) { return binary(b, BinaryKind::kAdd, x, y); }
ValueId subtract(Builder& b, ValueId x, ValueId y) { return binary(b, BinaryKind::kSub, x, y); }
ValueId multiply(Builder& b, ValueId x, ValueId y) { return binary(b, BinaryKind::kMul, x, y); }
ValueId divide(Builder& b, ValueId x, ValueId y) { return binary(b, BinaryKind::kDiv, x, y); }

ValueId equal(Builder& b, ValueId x, ValueId y) { return b.add(Compare{CompareKind::kEqual}, {x, y}); }
ValueId less(Builder& b, ValueId x, ValueId y) { return b.add(Compare{CompareKind::kLess}, {x, y}); }
ValueId less_equal(Builder& b, ValueId x, ValueId y) { return b.add(Compare{CompareKind::kLessEqual}, {x, y}); }
ValueId logical_and(Builder& b, ValueId x, ValueId y) { return binary(b, BinaryKind::kMin, x, y); }
ValueId logical_or(Builder& b, ValueId x, ValueId y) { return binary(b, BinaryKind::kMax, x, y); }
ValueId logical_not(Builder& b, ValueId x) { return unary(b, UnaryKind::kNot, x); }

ValueId select(Builder& b, ValueId condition, ValueId if_true, ValueId if_false) {
  return b.add(Select{}, {condition, if_true, if_false});
}

ValueId combine(Builder& b, BinaryKind kind, const std::vector<ValueId>& operands) {
  require(!operands.empty(), "it has no inputs");
  ValueId result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i) result = binary(b, kind, result, operands[i]);
  return result;
}

ValueId scale(Builder& b, ValueId x, double factor, double offset) {
  if (factor != 1) x = multiply(b, x, number(b, x, factor));
  return offset == 0 ? x : add(b, x, number(b, x, offset));
}

ValueId power(Builder& b, ValueId x, ValueId exponent) {
  const DType dtype = b.type(x).dtype;
  const DType common = is_float(dtype) || !is_float(b.type(exponent).dtype) ? dtype : DType::kFloat64;
  return cast(b, binary(b, BinaryKind::kPow, cast(b, x, common), cast(b, exponent, common)), dtype);
}

ValueId clamp(Builder& b, ValueId x, std::optional<ValueId> low, std::optional<ValueId> high) {
  if (low) low = reshape(b, *low, {});
  if (high) high = reshape(b, *high, {});
  const auto is_fixed = [&](std::optional<ValueId> bound) { return !bound || b.constant_of(*bound) != nullptr; };
  if (b.type(x).dtype == DType::kFloat32 && is_fixed(low) && is_fixed(high)) {
    Clamp op;
    if (low) op.min = static_cast<float>(b.constant_of(*low)->to_doubles()[0]);
    if (high) op.max = static_cast<float>(b.constant_of(*high)->to_doubles()[0]);
    return b.add(op, {x});
  }
  if (low) x = binary(b, BinaryKind::kMax, x, *low);
  return high ? binary(b, BinaryKind::kMin, x, *high) : x;
}

ValueId relu(Builder& b, ValueId x) { return clamp(b, x, number(b, x, 0), std::nullopt); }

ValueId round_half_away(Builder& b, ValueId x) {
  const ValueId fraction = binary(b, BinaryKind::kRemainder, x, number(b, x, 1));
  const ValueId is_tie = equal(b, unary(b, UnaryKind::kAbs, fraction), number(b, x, 0.5));
  return select(b, is_tie, add(b, x, fraction), unary(b, UnaryKind::kRound, x));
}

ValueId gelu(Builder& b, ValueId x, bool tanh_approximation) {
  if (!tanh_approximation) return unary(b, UnaryKind::kGelu, x);
  const double slope = std::sqrt(2 / std::numbers::pi);
  const ValueId inner = multiply(b, x, scale(b, multiply(b, x, x), 0.044715 * slope, slope));
  return multiply(b, x, scale(b, unary(b, UnaryKind::kTanh, inner), 0.5, 0.5));
}

ValueId swish(Builder& b, ValueId x, double beta) {
  if (beta == 1) return unary(b, UnaryKind::kSilu, x);
  return multiply(b, x, unary(b, UnaryKind::kSigmoid, scale(b, x, beta)));
}

ValueId reduce(Builder& b, ReduceKind kind, ValueId x, const Shape& axes, bool keep_axes) {
  if (axes.empty()) return x;
  Shape resolved = resolve_axis_indices(axes, rank_of(b, x));
  std::ranges::sort(resolved);
  const bool is_global_pool = kind == ReduceKind::kMean && b.type(x).dtype == DType::kFloat32 && rank_of(b, x) == 4 &&
                              resolved == Shape{2, 3} && std::ranges::count(b.shape(x), 0) == 0;
  if (!is_global_pool) return b.add(Reduce{kind, resolved, keep_axes}, {x});
  // Squeeze-and-excite blocks are exported this way, and only a Pool can run on the accelerator.
  const ValueId mean = b.add(Pool{PoolKind::kAverage, Window::of({0, 0})}, {to_channels_last(b, x)});
  return keep_axes ? to_channels_first(b, mean) : flatten(b, mean, 1);
}

ValueId p_norm(Builder& b, ValueId x, double p, const Shape& axes, bool keep_axes) {
  const auto sum = [&](ValueId terms) { return reduce(b, ReduceKind::kSum, terms, axes, keep_axes); };
  if (p == 2) return unary(b, UnaryKind::kSqrt, sum(multiply(b, x, x)));
  const ValueId magnitudes = unary(b, UnaryKind::kAbs, x);
  if (std::isinf(p)) return reduce(b, p > 0 ? ReduceKind::kMax : ReduceKind::kMin, magnitudes, axes, keep_axes);
  if (p == 0 || p == 1) return sum(p == 0 ? unary(b, UnaryKind::kSign, magnitudes) : magnitudes);
  return power(b, sum(power(b, magnitudes, number(b, x, p))), number(b, x, 1 / p));
}

ValueId log_sum_exp(Builder& b, ValueId x, const Shape& axes, bool keep_axes) {
  // Taking out the largest element keeps the exponentials in range. It must be finite, or infinities would cancel.
  const double largest = std::numeric_limits<float>::max();
  const ValueId peak = clamp(b, reduce(b, ReduceKind::kMax, x, axes, true), number(b, x, -largest),  //
                             number(b, x, largest));
  const ValueId sum = reduce(b, ReduceKind::kSum, unary(b, UnaryKind::kExp, subtract(b, x, peak)), axes, true);
  const ValueId result = add(b, unary(b, UnaryKind::kLog, sum), peak);
  return keep_axes ? result : squeeze(b, result, axes);
}

ValueId softmax(Builder& b, ValueId x, int64_t axis) {
  axis = resolve_axis_index(axis, rank_of(b, x));
  if (b.type(x).dtype == DType::kFloat64) return unary(b, UnaryKind::kExp, log_softmax(b, x, axis));
  return cast(b, b.add(Softmax{axis}, {cast(b, x, DType::kFloat32)}), b.type(x).dtype);
}

ValueId log_softmax(Builder& b, ValueId x, int64_t axis) {
  const ValueId shifted = subtract(b, x, reduce(b, ReduceKind::kMax, x, {axis}, true));
  const ValueId sum = reduce(b, ReduceKind::kSum, unary(b, UnaryKind::kExp, shifted), {axis}, true);
  return subtract(b, shifted, unary(b, UnaryKind::kLog, sum));
}

ValueId arg_reduce(Builder& b, ValueId x, const ArgReduction& how) {
  const int64_t axis = resolve_axis_index(how.axis, rank_of(b, x));
  const ValueId indices = b.add(ArgReduce{axis, how.kind == ReduceKind::kMax, how.last_of_ties}, {x});
  return how.keep_axis ? indices : squeeze(b, indices, Shape{axis});
}

ValueId random_uniform(Builder& b, ValueId shape, double low, double high, std::optional<int64_t> seed) {
  return scale(b, b.add(Random{false, seed}, {join_sizes(b, {shape})}), high - low, low);
}

ValueId random_normal(Builder& b, ValueId shape, double mean, double deviation, std::optional<int64_t> seed) {
  return scale(b, b.add(Random{true, seed}, {join_sizes(b, {shape})}), deviation, mean);
}

ValueId bernoulli(Builder& b, ValueId probabilities, std::optional<int64_t> seed) {
  return less(b, random_uniform(b, b.add(ShapeOf{}, {probabilities}), 0, 1, seed),
              cast(b, probabilities, DType::kFloat32));
}

ValueId multinomial(Builder& b, ValueId weights, int64_t count, std::optional<int64_t> seed) {
  const int64_t last = resolve_axis_index(-1, rank_of(b, weights));
  const ValueId sums = b.add(Cumulate{.axis = last}, {cast(b, weights, DType::kFloat32)});
  const ValueId bounds = unsqueeze(b, divide(b, sums, slice(b, sums, last, -1, kEnd)), {last});
  const ValueId shape = join_sizes(b, {sizes_of(b, weights, axis_range(0, last)), b.integers({count, 1})});
  const ValueId passed = less_equal(b, bounds, random_uniform(b, shape, 0, 1, seed));
  return reduce(b, ReduceKind::kSum, cast(b, passed, DType::kInt64), {-1}, false);
}

}  // namespace avocet::lowering
