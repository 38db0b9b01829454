#include <numbers>
#include <random>
#include <utility>

#include "drivers/reference/kernels.h"
#include "drivers/reference/reference.h"

namespace avocet::reference {
namespace {

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

int64_t negate(int64_t x) { return static_cast<int64_t>(0 - static_cast<uint64_t>(x)); }

int64_t apply(const Unary& op, int64_t x) {
  if (op.kind == UnaryKind::kNot) return x == 0 ? 1 : 0;
  if (op.kind == UnaryKind::kSign) return std::clamp<int64_t>(x, -1, 1);
  return op.kind == UnaryKind::kNeg || x < 0 ? negate(x) : x;
}

uint64_t apply(const Unary& op, uint64_t x) {
  if (op.kind == UnaryKind::kSign) return std::min<uint64_t>(x, 1);
  return op.kind == UnaryKind::kNeg ? 0 - x : x;
}

double quotient(double a, double b) { return a / b; }

template <std::integral T>
T quotient(T a, T b) {
  if (b == 0) throw InvalidInput("an integer is divided by zero");
  return std::cmp_equal(b, -1) ? negate(a) : a / b;
}

double truncated_remainder(double a, double b) { return std::fmod(a, b); }

template <std::integral T>
T truncated_remainder(T a, T b) {
  return static_cast<uint64_t>(a) - static_cast<uint64_t>(quotient(a, b)) * b;
}

double power(double base, double exponent) { return std::pow(base, exponent); }

template <std::integral T>
T power(T base, T exponent) {
  if (std::cmp_less(exponent, 0)) return base == 1 || std::cmp_equal(base, -1) ? power<T>(base, exponent & 1) : 0;
  uint64_t product = 1;
  for (auto square = static_cast<uint64_t>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 == 1) product *= square;
  }
  return static_cast<T>(product);
}

// The kinds that only floats, or only integers, take.
double combine_special(BinaryKind /*kind*/, double a, double b) { return std::atan2(a, b); }

template <std::integral T>
T combine_special(BinaryKind kind, T a, T b) {
  if (kind == BinaryKind::kBitAnd) return a & b;
  if (kind == BinaryKind::kBitOr) return a | b;
  if (kind == BinaryKind::kBitXor) return a ^ b;
  if (static_cast<uint64_t>(b) >= 64) return kind == BinaryKind::kShiftRight ? a >> 63 >> 1 : 0;
  return kind == BinaryKind::kShiftRight ? a >> b : a << b;
}

template <typename T>
T combine(BinaryKind kind, T a, T b) {
  const auto x = static_cast<Wrapping<T>>(a);
  const auto y = static_cast<Wrapping<T>>(b);
  switch (kind) {
    case BinaryKind::kAdd:
      return static_cast<T>(x + y);
    case BinaryKind::kSub:
      return static_cast<T>(x - y);
    case BinaryKind::kMul:
      return static_cast<T>(x * y);
    case BinaryKind::kDiv:
      return quotient(a, b);
    case BinaryKind::kMin:
      return std::isnan(b) ? b : std::min(a, b);
    case BinaryKind::kMax:
      return std::isnan(b) ? b : std::max(a, b);
    case BinaryKind::kPow:
      return power(a, b);
    case BinaryKind::kPrelu:
      return a < T{} ? static_cast<T>(x * y) : a;
    case BinaryKind::kRemainder:
      return truncated_remainder(a, b);
    case BinaryKind::kModulo: {
      const T rest = truncated_remainder(a, b);
      return rest != 0 && (rest < T{}) != (b < T{}) ? rest + b : rest;
    }
    default:
      return combine_special(kind, a, b);
  }
}

// Applies function(a, b) to two broadcast operands.
template <typename Function>
Tensor zip(Operands in, const TensorType& result, const Function& function) {
  const auto body = [&](auto a, const auto& b) {
    for (size_t i = 0; i < a.size(); ++i) a[i] = function(a[i], b[i]);
    return a;
  };
  return widened(result, body, broadcast(in[0], result.shape), broadcast(in[1], result.shape));
}

// Calls visit(position, scale, zero point) for each element of a quantised type.
template <typename Visit>
void for_each_scale(const TensorType& type, const Visit& visit) {
  const Quantization& q = *type.quantization;
  const int64_t inner = q.is_per_tensor() ? 1 : AroundAxis(type.shape, q.axis).inner;
  for (int64_t i = 0, count = element_count(type.shape); i < count; ++i) {
    const size_t channel = q.is_per_tensor() ? 0 : i / inner % q.scales.size();
    visit(i, q.scales[channel], q.zero_points[channel]);
  }
}

}  // namespace

double apply(const Unary& op, double x) {
  const auto hard_sigmoid = [&] { return std::clamp(op.alpha * x + op.beta, 0.0, 1.0); };
  switch (op.kind) {
    case UnaryKind::kAbs:
      return std::abs(x);
    case UnaryKind::kNeg:
      return -x;
    case UnaryKind::kSign:
      return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x);
    case UnaryKind::kNot:
      return x == 0 ? 1 : 0;
    case UnaryKind::kFloor:
      return std::floor(x);
    case UnaryKind::kCeil:
      return std::ceil(x);
    case UnaryKind::kRound:
      return std::nearbyint(x);
    case UnaryKind::kReciprocal:
      return 1 / x;
    case UnaryKind::kSqrt:
      return std::sqrt(x);
    case UnaryKind::kExp:
      return std::exp(x);
    case UnaryKind::kLog:
      return std::log(x);
    case UnaryKind::kErf:
      return std::erf(x);
    case UnaryKind::kTanh:
      return std::tanh(x);
    case UnaryKind::kSigmoid:
      return sigmoid(x);
    case UnaryKind::kSoftplus:
      return softplus(x);
    case UnaryKind::kLeakyRelu:
      return x < 0 ? op.alpha * x : x;
    case UnaryKind::kElu:
      return x < 0 ? op.alpha * std::expm1(x) : x;
    case UnaryKind::kHardSigmoid:
      return hard_sigmoid();
    case UnaryKind::kHardSwish:
      return x * hard_sigmoid();
    case UnaryKind::kSilu:
      return x * sigmoid(x);
    case UnaryKind::kMish:
      return x * std::tanh(softplus(x));
    case UnaryKind::kSin:
      return std::sin(x);
    case UnaryKind::kCos:
      return std::cos(x);
    case UnaryKind::kTan:
      return std::tan(x);
    case UnaryKind::kAsin:
      return std::asin(x);
    case UnaryKind::kAcos:
      return std::acos(x);
    case UnaryKind::kAtan:
      return std::atan(x);
    case UnaryKind::kSinh:
      return std::sinh(x);
    case UnaryKind::kCosh:
      return std::cosh(x);
    case UnaryKind::kAsinh:
      return std::asinh(x);
    case UnaryKind::kAcosh:
      return std::acosh(x);
    case UnaryKind::kAtanh:
      return std::atanh(x);
    case UnaryKind::kExpm1:
      return std::expm1(x);
    case UnaryKind::kLog1p:
      return std::log1p(x);
    case UnaryKind::kGelu:
      break;
  }
  return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
}

Tensor compute(const Unary& op, Operands in, const TensorType& result) {
  const auto body = [&](auto elements) {
    for (auto& x : elements) x = apply(op, x);
    return elements;
  };
  return widened(result, body, in[0]);
}

Tensor compute(const Binary& op, Operands in, const TensorType& result) {
  if (!op.requantize) return zip(in, result, [&](auto a, auto b) { return combine(op.kind, a, b); });
  const std::vector<Rescale>& rescales = op.requantize->rescales;
  const OutputRange range = op.requantize->range();
  const int32_t zero_a = in[0].type().quantization->zero_point();
  const int32_t zero_b = in[1].type().quantization->zero_point();
  return zip(in, result, [&](auto stored_a, auto stored_b) {
    const int32_t a = static_cast<int32_t>(stored_a) - zero_a;
    const int32_t b = static_cast<int32_t>(stored_b) - zero_b;
    if (op.kind == BinaryKind::kMul) return rescale(a * b, rescales[0], range);
    return add_rescaled(a, op.kind == BinaryKind::kSub ? -b : b, {rescales[0], rescales[1]}, range);
  });
}

Tensor compute(const Compare& op, Operands in, const TensorType& result) {
  return zip(in, result, [&](auto a, auto b) {
    return (op.kind != CompareKind::kLess && a == b) || (op.kind != CompareKind::kEqual && a < b);
  });
}

Tensor compute(const Select& /*op*/, Operands in, const TensorType& result) {
  const std::vector<int64_t> condition = broadcast(in[0], result.shape).to_integers();
  size_t i = 0;
  return zip(in.subspan(1), result, [&](auto a, auto b) { return condition[i++] != 0 ? a : b; });
}

Tensor compute(const Clamp& op, Operands in, const TensorType& result) {
  std::vector<double> elements = in[0].to_doubles();
  for (double& x : elements) x = std::min<double>(std::max<double>(x, op.min), op.max);
  return Tensor::from_doubles(result, elements);
}

Tensor compute(const Cast& /*op*/, Operands in, const TensorType& result) {
  return widened(result, [](auto elements) { return elements; }, in[0]);
}

Tensor compute(const Quantize& op, Operands in, const TensorType& result) {
  const int32_t levels = 1 << (8 * size_of(op.to));
  const int32_t least = op.to == DType::kUint8 ? 0 : -levels / 2;
  const auto x = in[0].elements<float>();
  std::vector<int64_t> y(x.size());
  for_each_scale(result, [&](int64_t i, float scale, int32_t zero) {
    y[i] = quantize(x[i], scale, {zero, least, least + levels - 1});
  });
  return Tensor::from_integers(result, y);
}

Tensor compute(const Dequantize& /*op*/, Operands in, const TensorType& result) {
  const std::vector<int64_t> x = in[0].to_integers();
  std::vector<float> y(x.size());
  for_each_scale(in[0].type(), [&](int64_t i, float scale, int32_t zero) {
    y[i] = dequantize(static_cast<int32_t>(x[i]), scale, zero);
  });
  return Tensor::of(result.shape, y);
}

Tensor compute(const Table& op, Operands in, const TensorType& result) {
  Tensor y(result);
  std::ranges::transform(in[0].elements<int8_t>(), y.elements<int8_t>().begin(),
                         [&](int8_t x) { return op.entries[x + 128]; });
  return y;
}

Tensor compute(const Range& /*op*/, Operands in, const TensorType& result) {
  const auto body = [&]<typename T>(const std::vector<T>& start, const std::vector<T>& step) {
    std::vector<T> elements(result.shape[0]);
    for (size_t i = 0; i < elements.size(); ++i) {
      elements[i] = combine(BinaryKind::kAdd, start[0], combine(BinaryKind::kMul, static_cast<T>(i), step[0]));
    }
    return elements;
  };
  return widened(result, body, in[0], in[2]);
}

Tensor compute(const Scatter& op, Operands in, const TensorType& result) {
  const std::vector<int64_t> positions = element_positions(broadcast(in[1], in[2].shape()), result.shape, op.axis);
  const auto body = [&](auto x, const auto& updates) {
    for (size_t i = 0; i < positions.size(); ++i) {
      x[positions[i]] = op.combine ? combine(*op.combine, x[positions[i]], updates[i]) : updates[i];
    }
    return x;
  };
  return widened(result, body, in[0], in[2]);
}

// The standard fixes the engine's output but not its distributions', so these are spelled out. A uniform value is that
// of NumPy's RandomState, which ONNX's own definitions use, cut to float32.
Tensor compute(const Random& op, Operands /*in*/, const TensorType& result) {
  std::mt19937 engine(static_cast<uint32_t>(op.seed ? *op.seed ^ *op.seed >> 32 : std::random_device()()));
  const auto uniform = [&] {
    const double value = std::ldexp(static_cast<double>(engine() >> 8), -24);
    engine.discard(1);
    return value;
  };
  std::vector<double> y(element_count(result.shape));
  for (double& x : y) {
    x = uniform();
    if (op.normal) x = std::sqrt(-2 * std::log1p(-x)) * std::cos(2 * std::numbers::pi * uniform());
  }
  return Tensor::from_doubles(result, y);
}

Tensor compute(const Assert& op, Operands in, const TensorType& /*result*/) {
  if (std::ranges::count(in[1].to_integers(), 0) > 0) throw InvalidInput(quote(op.message));
  return in[0];
}

}  // namespace avocet::reference
