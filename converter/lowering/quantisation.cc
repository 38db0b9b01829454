#include "converter/lowering/quantisation.h"

#include <numeric>

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {
namespace {

// uint8 values are held as int8 ones that are this much lower.
constexpr int32_t kUnsignedShift = 128;

bool is_byte(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUint8; }
int32_t shift_of(DType dtype) { return dtype == DType::kUint8 ? kUnsignedShift : 0; }

// Under which an int8 tensor's real values are the integers that it stands for.
Quantization unit_steps(DType dtype) { return Quantization::per_tensor(1, -shift_of(dtype)); }

// The levels as int8 ones, if x is an activation that they suit.
std::optional<Quantization> as_int8(const Builder& b, ValueId x, const Levels& levels, DType stored) {
  const Tensor* step = b.constant_of(levels.scale);
  const Tensor* zero = levels.zero_point ? b.constant_of(*levels.zero_point) : nullptr;
  if (b.constant_of(x) != nullptr || !is_byte(stored) || step == nullptr || step->size() != 1 ||
      step->dtype() != DType::kFloat32 || (levels.zero_point && (zero == nullptr || zero->size() != 1))) {
    return std::nullopt;
  }
  const float factor = step->elements<float>()[0];
  const double zero_point = (zero != nullptr ? zero->to_doubles()[0] : 0) - shift_of(stored);
  if (!(factor > 0) || !std::isfinite(factor) || static_cast<int8_t>(std::lround(zero_point)) != zero_point)
    return std::nullopt;
  return Quantization::per_tensor(factor, static_cast<int32_t>(zero_point));
}

Table relabelling(const Quantization& result) {
  Table table{result, std::vector<int8_t>(256)};
  std::iota(table.entries.begin(), table.entries.end(), -128);
  return table;
}

template <typename Primitive>
const Node* made_by(const Builder& b, ValueId x) {
  const Node* node = b.producer(x);
  return node != nullptr && node->as<Primitive>() != nullptr ? node : nullptr;
}

// The same bytes under another quantisation.
ValueId relabel(Builder& b, ValueId x, const Quantization& result) {
  const Table table = relabelling(result);
  const Node* earlier = made_by<Table>(b, x);
  if (earlier != nullptr && earlier->as<Table>()->entries == table.entries) x = earlier->inputs[0];
  return b.type(x).quantization == result ? x : b.add(table, {x});
}

bool only_picks_elements(const Node& node) {
  const auto* resize = node.as<Resize>();
  return node.as<Reshape>() != nullptr || node.as<Transpose>() != nullptr || node.as<Slice>() != nullptr ||
         node.as<Gather>() != nullptr || node.as<Pool>() != nullptr || node.as<Broadcast>() != nullptr ||
         node.as<Pad>() != nullptr || (resize != nullptr && resize->interpolation == Interpolation::kNearest);
}

// A plain 8-bit tensor as a quantised one.
ValueId as_quantised(Builder& b, ValueId stored, const Quantization& result, int depth = 0) {
  constexpr int kLongestChain = 32;
  const DType dtype = b.type(stored).dtype;
  const Node* node = b.producer(stored);
  if (node != nullptr && only_picks_elements(*node) && depth < kLongestChain) {
    std::vector<ValueId> operands = node->inputs;
    operands[0] = as_quantised(b, operands[0], result, depth + 1);
    Op op = node->op;
    if (auto* padding = std::get_if<Pad>(&op)) padding->value -= shift_of(dtype);
    return b.add(std::move(op), std::move(operands));
  }
  const Node* widened = made_by<Cast>(b, stored) != nullptr ? made_by<Dequantize>(b, node->inputs[0]) : nullptr;
  if (widened != nullptr && b.type(widened->inputs[0]).quantization == unit_steps(dtype)) {
    return relabel(b, widened->inputs[0], result);
  }
  return relabel(b, b.add(Quantize{unit_steps(dtype)}, {cast(b, stored, DType::kFloat32)}), result);
}

// A scale or zero point in a form that broadcasts against x.
ValueId spread(Builder& b, ValueId parameter, ValueId x, const Levels& levels) {
  const Shape& shape = b.shape(parameter);
  if (is_static(shape) && element_count(shape) == 1) return reshape(b, parameter, {});
  if (levels.block <= 0) return shape.size() == 1 ? align_at(b, parameter, levels.axis, rank_of(b, x)) : parameter;
  return take(b, parameter, divide(b, indices_along(b, x, levels.axis), b.integers({levels.block})), levels.axis);
}

// The stored values as floats, before they saturate.
ValueId steps_of(Builder& b, ValueId x, const Levels& levels) {
  const DType real = b.type(levels.scale).dtype;
  const ValueId steps = unary(b, UnaryKind::kRound, divide(b, cast(b, x, real), spread(b, levels.scale, x, levels)));
  return levels.zero_point ? add(b, steps, spread(b, cast(b, *levels.zero_point, real), x, levels)) : steps;
}

ValueId real_values(Builder& b, ValueId stored, const Levels& levels) {
  const DType real = b.type(levels.scale).dtype;
  ValueId steps = cast(b, stored, real);
  if (levels.zero_point) steps = subtract(b, steps, spread(b, cast(b, *levels.zero_point, real), stored, levels));
  return multiply(b, steps, spread(b, levels.scale, stored, levels));
}

}  // namespace

ValueId quantize_linear(Builder& b, ValueId x, const Levels& levels, DType to) {
  require(!is_float(to) && to != DType::kBool, "it cannot quantise to {}", name_of(to));
  const std::optional<Quantization> int8 = as_int8(b, x, levels, to);
  if (!int8) return cast(b, steps_of(b, x, levels), to);
  const ValueId quantised = b.add(Quantize{*int8}, {cast(b, x, DType::kFloat32)});
  return cast(b, b.add(Dequantize{}, {relabel(b, quantised, unit_steps(to))}), to);
}

ValueId dequantize_linear(Builder& b, ValueId stored, const Levels& levels) {
  const std::optional<Quantization> int8 = as_int8(b, stored, levels, b.type(stored).dtype);
  return int8 ? b.add(Dequantize{}, {as_quantised(b, stored, *int8)}) : real_values(b, stored, levels);
}

ValueId fake_quantize(Builder& b, ValueId x, const Levels& levels, int64_t min, int64_t max) {
  const DType stored = max >= kUnsignedShift ? DType::kUint8 : DType::kInt8;
  const int64_t low = min - shift_of(stored);
  const int64_t high = max - shift_of(stored);
  const std::optional<Quantization> int8 = as_int8(b, x, levels, stored);
  if (!int8 || low < -128 || high > 127 || b.type(x).dtype != DType::kFloat32) {
    const ValueId steps = steps_of(b, x, levels);
    const auto bound = [&](int64_t level) { return number(b, steps, static_cast<double>(level)); };
    return real_values(b, clamp(b, steps, bound(min), bound(max)), levels);
  }
  const auto real = [&](int64_t level) {
    return dequantize(static_cast<int32_t>(level), int8->scale(), int8->zero_point());
  };
  if (low > -128 || high < 127) x = b.add(Clamp{real(low), real(high)}, {x});
  return b.add(Dequantize{}, {b.add(Quantize{*int8}, {x})});
}

}  // namespace avocet::lowering
