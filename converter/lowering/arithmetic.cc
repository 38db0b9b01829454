#include "converter/lowering/arithmetic.h"

#include <numbers>

#include "base/error.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {

ValueId number(Builder& b, ValueId like, double value) {
  return b.constant(Tensor::from_doubles({.dtype = b.type(like).dtype}, {&value, 1}));
}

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
  return b.add(Softmax{resolve_axis_index(axis, rank_of(b, x))}, {x});
}

ValueId log_softmax(Builder& b, ValueId x, int64_t axis) {
  const ValueId shifted = subtract(b, x, reduce(b, ReduceKind::kMax, x, {axis}, true));
  const ValueId sum = reduce(b, ReduceKind::kSum, unary(b, UnaryKind::kExp, shifted), {axis}, true);
  return subtract(b, shifted, unary(b, UnaryKind::kLog, sum));
}

ValueId arg_reduce(Builder& b, ValueId x, const ArgReduction& how) {
  const ValueId is_extreme = b.add(Compare{CompareKind::kEqual}, {x, reduce(b, how.kind, x, {how.axis}, true)});
  const ValueId indices = align_at(b, indices_along(b, x, how.axis), how.axis, rank_of(b, x));
  const ValueId loser = how.last_of_ties ? b.integers({0}) : scale(b, sizes_of(b, x, {how.axis}), 1, -1);
  return reduce(b, how.last_of_ties ? ReduceKind::kMax : ReduceKind::kMin,
                b.add(Select{}, {is_extreme, indices, loser}), {how.axis}, how.keep_axis);
}

}  // namespace avocet::lowering
