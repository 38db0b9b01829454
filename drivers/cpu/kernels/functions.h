// Transcendental functions from operations that IEEE 754 defines exactly, so every instruction set gives the same bits.
// Each is within a few units in the last place, unless it says otherwise.
#pragma once

#include "drivers/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace avocet::cpu::AVOCET_SET {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

// ln 2 in two parts. The first has few enough bits that its product with an exponent is exact.
inline constexpr float kLn2High = 0.693359375F;
inline constexpr float kLn2Low = -2.12194440e-4F;

// The coefficients run from the constant upward.
template <typename... Rest>
HWY_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return fused(polynomial(x, rest...), x, splat(first));
  }
}

// (e^x - 1) / x for |x| <= ln 2 / 2, by Taylor's series.
HWY_INLINE Floats exp_series(Floats x) {
  return polynomial(x, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
}

// Results below about 2^-125 become zero.
HWY_INLINE Floats exp(Floats x) {
  // Adding this rounds to an integer n, and leaves the biased exponent of 2^(n - 1) in the low bits.
  const Floats rounder = splat(0x1.8p23F + 126);
  x = clamp(x, splat(-87.5F), splat(89.0F));
  const Floats rounded = fused(x, splat(1.44269504F), rounder);
  const Floats n = rounded - rounder;
  const Floats r = fused(n, splat(-kLn2Low), fused(n, splat(-kLn2High), x));
  // 2 e^r, by the polynomial with the least relative error, 1e-7.
  return polynomial(r, 2.0F, 1.99999941F, 0.999982985F, 0.33335273F, 0.0837959324F, 0.0165806165F) *
         hn::BitCast(kF, hn::ShiftLeft<23>(hn::BitCast(kI, rounded)));
}

HWY_INLINE Floats expm1(Floats x) {
  return hn::IfThenElse(hn::Abs(x) < splat(0.34F), exp_series(x) * x, exp(x) - splat(1.0F));
}

// ln((1 + s) / (1 - s)) for |s| <= 1 / 3.
HWY_INLINE Floats log_series(Floats s) {
  return s * polynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
}

HWY_INLINE Floats log(Floats x) {
  constexpr int32_t kRootHalfBits = 0x3f3504f3;
  const auto tiny = x < splat(0x1p-126F);
  const Ints bits =
      hn::BitCast(kI, hn::IfThenElse(tiny, hn::Abs(x) * splat(0x1p23F), hn::Abs(x))) - splat(kRootHalfBits);
  const Floats n = hn::ConvertTo(kF, hn::ShiftRight<23>(bits)) - hn::IfThenElseZero(tiny, splat(23.0F));
  const Floats m = hn::BitCast(kF, hn::And(bits, splat(0x7fffff)) + splat(kRootHalfBits));
  const Floats y =
      fused(n, splat(kLn2High), fused(n, splat(kLn2Low), log_series((m - splat(1.0F)) / (m + splat(1.0F)))));
  const Floats not_positive =
      hn::IfThenElse(x == splat(0.0F), splat(-kInfinity), splat(std::numeric_limits<float>::quiet_NaN()));
  return hn::IfThenElse(x > splat(0.0F), hn::IfThenElse(x == splat(kInfinity), x, y), not_positive);
}

HWY_INLINE Floats logistic_divisor(Floats x) { return splat(1.0F) + exp(hn::Neg(x)); }

HWY_INLINE Floats sigmoid(Floats x) { return splat(1.0F) / logistic_divisor(x); }

HWY_INLINE Floats tanh(Floats x) {
  const Floats e = expm1(splat(-2.0F) * hn::Abs(x));
  return hn::CopySign(e / (e + splat(2.0F)), x);
}

HWY_INLINE Floats softplus(Floats x) {
  const Floats e = exp(hn::Neg(hn::Abs(x)));
  return larger(x, splat(0.0F)) + log_series(e / (e + splat(2.0F)));
}

// tanh(ln(1 + e)) is n / (n + 2), with n = e * (e + 2).
HWY_INLINE Floats mish(Floats x) {
  const Floats e = exp(smaller(x, splat(20.0F)));
  const Floats n = e * (e + splat(2.0F));
  return x * (n / (n + splat(2.0F)));
}

// For x >= 0, to an absolute error of about 2e-7: Abramowitz and Stegun, 7.1.26.
HWY_INLINE Floats erfc(Floats x) {
  const Floats t = splat(1.0F) / fused(x, splat(0.3275911F), splat(1.0F));
  return t * polynomial(t, 0.254829592F, -0.284496736F, 1.421413741F, -1.453152027F, 1.061405429F) *
         exp(hn::Neg(x * x));
}

HWY_INLINE Floats erf(Floats x) {
  const Floats series =
      x * splat(1.12837917F) * polynomial(x * x, 1.0F, -1.0F / 3, 0.1F, -1.0F / 42, 1.0F / 216, -1.0F / 1320);
  return hn::IfThenElse(hn::Abs(x) < splat(0.5F), series, hn::CopySign(splat(1.0F) - erfc(hn::Abs(x)), x));
}

HWY_INLINE Floats gelu(Floats x) {
  const Floats tail = splat(0.5F) * erfc(hn::Abs(x) * splat(0.707106781F));
  return x * hn::IfThenElse(x < splat(0.0F), tail, splat(1.0F) - tail);
}

}  // namespace avocet::cpu::AVOCET_SET
HWY_AFTER_NAMESPACE();
