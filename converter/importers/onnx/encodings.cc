// ONNX's operators on the bits of numbers.
#include <bit>
#include <numbers>

#include "converter/importers/onnx/operators.h"

namespace avocet::importers::onnx {
namespace {

using namespace lowering;

ValueId whole(Builder& b, int64_t value) { return b.constant(Tensor::of<int64_t>({}, {value})); }

// The `count` bits of an int64 from `first` on.
ValueId field(Builder& b, ValueId x, ValueId first, int64_t count) {
  const auto mask = static_cast<int64_t>((uint64_t{1} << count) - 1);
  return binary(b, BinaryKind::kBitAnd, binary(b, BinaryKind::kShiftRight, x, first), whole(b, mask));
}

// An IEEE 754 format, whose bits are held in an int64. A NaN loses its payload.
class FloatFormat {
 public:
  FloatFormat(Builder& b, size_t bytes)
      : b_(b),
        fraction_(bytes == 2   ? 10
                  : bytes == 4 ? 23
                               : 52),
        exponent_(8 * static_cast<int64_t>(bytes) - 1 - fraction_),
        bias_((int64_t{1} << (exponent_ - 1)) - 1) {}

  ValueId encode(ValueId x) const {
    x = cast(b_, x, DType::kFloat64);
    const ValueId size = unary(b_, UnaryKind::kAbs, x);
    // The rounded logarithm is the exponent, or one more.
    const ValueId near =
        cast(b_, unary(b_, UnaryKind::kRound, scale(b_, unary(b_, UnaryKind::kLog, size), std::numbers::log2e)),
             DType::kInt64);
    const ValueId above = clamp(b_, near, whole(b_, 2 - bias_), whole(b_, bias_));
    const ValueId exponent = subtract(b_, above, cast(b_, less(b_, size, two_to(above)), DType::kInt64));
    const ValueId digits =
        cast(b_, multiply(b_, divide(b_, size, two_to(exponent)), two_to(whole(b_, fraction_))), DType::kInt64);
    const ValueId finite = add(b_, shifted(add(b_, exponent, whole(b_, bias_ - 1)), fraction_), digits);
    const int64_t infinity = (2 * bias_ + 1) << fraction_;
    const ValueId special =
        select(b_, equal(b_, x, x), whole(b_, infinity), whole(b_, infinity | int64_t{1} << (fraction_ - 1)));
    const ValueId is_negative = less(b_, binary(b_, BinaryKind::kAtan2, x, number(b_, x, -1)), number(b_, x, 0));
    return add(b_, select(b_, less(b_, size, number(b_, x, INFINITY)), finite, special),
               shifted(cast(b_, is_negative, DType::kInt64), exponent_ + fraction_));
  }

  ValueId decode(ValueId bits) const {
    const ValueId exponent = field(b_, bits, whole(b_, fraction_), exponent_);
    const ValueId fraction = field(b_, bits, whole(b_, 0), fraction_);
    const ValueId digits =
        cast(b_, add(b_, fraction, shifted(unary(b_, UnaryKind::kSign, exponent), fraction_)), DType::kFloat64);
    const ValueId power = subtract(b_, binary(b_, BinaryKind::kMax, exponent, whole(b_, 1)), whole(b_, bias_));
    const ValueId finite = multiply(b_, divide(b_, digits, two_to(whole(b_, fraction_))), two_to(power));
    const ValueId special =
        select(b_, equal(b_, fraction, whole(b_, 0)), number(b_, finite, INFINITY), number(b_, finite, NAN));
    const ValueId size = select(b_, equal(b_, exponent, whole(b_, 2 * bias_ + 1)), special, finite);
    const ValueId is_negative = cast(b_, field(b_, bits, whole(b_, exponent_ + fraction_), 1), DType::kBool);
    return select(b_, is_negative, unary(b_, UnaryKind::kNeg, size), size);
  }

 private:
  ValueId two_to(ValueId exponent) const {
    const ValueId real = cast(b_, exponent, DType::kFloat64);
    return binary(b_, BinaryKind::kPow, number(b_, real, 2), real);
  }

  ValueId shifted(ValueId x, int64_t places) const { return binary(b_, BinaryKind::kShiftLeft, x, whole(b_, places)); }

  Builder& b_;
  int64_t fraction_;  // these two count bits
  int64_t exponent_;
  int64_t bias_;
};

Results bit_cast(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const DType from = b.type(x).dtype;
  const DType to = stored_type(node.integer("to"));
  const DType result = element_type(node.integer("to"));
  require(size_of(from) == size_of(to) || (from == DType::kFloat32 && size_of(to) == 2), "{} and {} differ in width",
          name_of(from), name_of(to));
  if (is_float(from) == is_float(to)) return cast(b, x, result);
  const FloatFormat format(b, size_of(to));
  return cast(b, is_float(from) ? format.encode(x) : format.decode(cast(b, x, DType::kInt64)), result);
}

// A group of digits makes one number, which takes `bits` of a stream.
struct Code {
  explicit Code(Operation& node)
      : radix(node.has("bits") ? int64_t{1} << std::clamp<int64_t>(node.integer("bits"), 0, 9)
                               : node.integer("radix")) {
    require(radix >= 2 && radix <= 256, "it needs 1 to 8 bits, or a radix of 2 to 256");
    int64_t range = 1;
    for (int64_t i = 0; i < node.integer("group_size", 1); ++i, range *= radix) {
      require(range <= kEnd / radix, "its groups do not fit 63 bits");
      weights.push_back(range);
    }
    require(!weights.empty(), "its groups are empty");
    bits = std::bit_width(static_cast<uint64_t>(range - 1));
  }

  int64_t radix;
  Shape weights;
  int64_t bits = 0;
};

Shape powers_of_two(int64_t count) {
  Shape powers = axis_range(0, count);
  for (int64_t& power : powers) power = int64_t{1} << power;
  return powers;
}

// Each run of the last axis, which zeros fill up, becomes the sum of its digits times their weights.
ValueId join_digits(Builder& b, ValueId x, const Shape& weights) {
  const ValueId run = b.integers({std::ssize(weights)});
  const ValueId missing = binary(b, BinaryKind::kModulo, scale(b, sizes_of(b, x, {-1}), -1), run);
  x = pad(b, x, {-1}, join_sizes(b, {b.integers({0}), missing}), {});
  const ValueId sizes =
      join_sizes(b, {sizes_of(b, x, axis_range(0, rank_of(b, x) - 1)), divide(b, sizes_of(b, x, {-1}), run), run});
  return reduce(b, ReduceKind::kSum, multiply(b, reshape_to(b, x, sizes), b.integers(weights)), {-1}, false);
}

ValueId split_digits(Builder& b, ValueId x, const Shape& weights, int64_t radix) {
  const ValueId digits =
      binary(b, BinaryKind::kRemainder, divide(b, unsqueeze(b, x, {-1}), b.integers(weights)), whole(b, radix));
  return merge_axes(b, digits, rank_of(b, x) - 1, rank_of(b, x) + 1);
}

Results pack(Builder& b, Operation& node) {
  const Code code(node);
  const int64_t axis = node.integer("axis", -1);
  const DType word = node.has("output_type") ? element_type(node.integer("output_type")) : DType::kUint8;
  require(word == DType::kUint8 || word == DType::kUint32, "it cannot pack into {}", name_of(word));
  const ValueId groups = join_digits(b, move_axis(b, cast(b, node.input(0), DType::kInt64), axis, -1), code.weights);
  const ValueId stream = split_digits(b, groups, powers_of_two(code.bits), 2);
  return cast(b, move_axis(b, join_digits(b, stream, powers_of_two(word == DType::kUint8 ? 8 : 32)), -1, axis), word);
}

Results unpack(Builder& b, Operation& node) {
  const Code code(node);
  const int64_t axis = node.integer("axis", -1);
  const ValueId words = move_axis(b, cast(b, node.input(0), DType::kInt64), axis, -1);
  const ValueId stream =
      split_digits(b, words, powers_of_two(b.type(node.input(0)).dtype == DType::kUint8 ? 8 : 32), 2);
  const ValueId digits = split_digits(b, join_digits(b, stream, powers_of_two(code.bits)), code.weights, code.radix);
  return cast(b, move_axis(b, slice(b, digits, {-1}, b.integers({0}), node.input(1), {}), -1, axis), DType::kUint8);
}

}  // namespace

std::vector<Operator> encoding_operators() { return {{"BitCast", bit_cast}, {"Pack", pack}, {"Unpack", unpack}}; }

}  // namespace avocet::importers::onnx
