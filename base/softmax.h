// The integer softmax and matrix product, which every driver reproduces bit for bit. docs/arithmetic.md explains them.
#pragma once

#include "base/integer.h"

namespace avocet {

inline constexpr int64_t kMaxProductDepth = int64_t{1} << 15;  // keeps the sum within 32 bits

// An exponential has 15 bits for the sum, and is rounded to one of 256 levels for the result.
inline constexpr int32_t kTopLevel = 255;
inline constexpr int32_t kExponentialLevel = kMaxWeight;
inline constexpr int32_t kExponentialOne = kTopLevel * kExponentialLevel;
inline constexpr Rescale kOverTopLevel{.multiplier = 65793, .shift = 24};  // 1 / 255

// A softmax's rescale is the result's steps in a probability of 2^-kProbabilityShift.
inline constexpr int kProbabilityShift = 8;

constexpr int32_t exponential_level(int32_t exponential) {
  return (exponential + kExponentialLevel / 2) / kExponentialLevel;
}

// What the sum of a line's exponentials divides, to give its peak.
constexpr int64_t softmax_dividend(Rescale r) {
  return (int64_t{kExponentialOne} * r.multiplier) >> (r.shift - kProbabilityShift);
}

// The probability of a line's largest element, in steps of the result.
constexpr int32_t softmax_peak(int64_t sum, Rescale r) {
  return static_cast<int32_t>(std::min<int64_t>((2 * softmax_dividend(r) + sum) / (2 * sum), kTopLevel));
}

constexpr int8_t softmax_result(int32_t exponential, int32_t peak, OutputRange out) {
  return rescale(exponential_level(exponential) * peak, kOverTopLevel, out);
}

}  // namespace avocet
