#include "base/half.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace avocet {
namespace {

constexpr int kSign = 0x8000;
constexpr int kInfinity = 0x7C00;
constexpr int kFractionBits = 10;
constexpr int kLeastExponent = -14;

}  // namespace

double widen_half(Half half) {
  const int magnitude = half.bits & ~kSign;
  const int binade = std::max((magnitude >> kFractionBits) - 1, 0);
  double value = std::ldexp(magnitude - (binade << kFractionBits), binade + kLeastExponent - kFractionBits);
  if (magnitude == kInfinity) value = std::numeric_limits<double>::infinity();
  if (magnitude > kInfinity) value = std::numeric_limits<double>::quiet_NaN();
  return (half.bits & kSign) != 0 ? -value : value;
}

// Bit patterns rise with magnitude, so a fraction that rounds up carries into the exponent by itself.
Half round_to_half(double value) {
  if (std::isnan(value)) return {kInfinity | 1 << (kFractionBits - 1)};
  const double magnitude = std::min(std::abs(value), 65536.0);
  const int exponent = std::max(std::ilogb(magnitude), kLeastExponent);
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(magnitude, kFractionBits - exponent)));
  return {static_cast<uint16_t>((std::signbit(value) ? kSign : 0) + ((exponent - kLeastExponent) << kFractionBits) +
                                steps)};
}

}  // namespace avocet
