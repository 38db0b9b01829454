// The integer arithmetic that every driver reproduces bit for bit. docs/arithmetic.md explains it.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace avocet {

inline constexpr int kMultiplierBits = 17;  // unsigned, so it fits a DSP's signed 18-bit port
inline constexpr int kDspSumBits = 27;      // the DSP's other port
inline constexpr int kMinShift = 8;
inline constexpr int kMaxShift = 34;
inline constexpr int kMaxAddShift = 30;  // keeps an Add, with its rounding term, within 32 bits
inline constexpr int kBlendShift = 11;
inline constexpr int kMaxWeight = 127;
inline constexpr double kMinRescale = 0x1p-18;
inline constexpr double kMaxRescale = 511.0;
inline constexpr int64_t kMaxAverageCount = int64_t{1} << 23;  // keeps the sum within 32 bits

// The real factor multiplier / 2^shift.
struct Rescale {
  int32_t multiplier = 0;
  int32_t shift = kMinShift;

  bool operator==(const Rescale&) const = default;
};

// The factors of an Add's two inputs. They share a shift, so the sum is rounded once.
struct AddRescale {
  Rescale a;
  Rescale b;
};

// Where a rounded result lands. `min` and `max` carry a fused ReLU or clamp.
struct OutputRange {
  int32_t zero_point = 0;
  int32_t min = -128;
  int32_t max = 127;
};

// True if one DSP computes the rescale exactly. The factor is zero or at least 2^-18, so a sum beyond 27 bits lands
// outside int8 whether or not it was first saturated to 27 bits: the FPGA saturates, CPUs need not.
constexpr bool fits_one_dsp(Rescale r) {
  if (r.shift < kMinShift || r.shift > kMaxShift || r.multiplier < 0 || r.multiplier >= (1 << kMultiplierBits)) {
    return false;
  }
  return r.multiplier == 0 || (int64_t{r.multiplier} << 18) >= (int64_t{1} << r.shift);
}

// The one rounding of every integer node: to nearest, ties toward plus infinity.
constexpr int8_t round_into(int64_t product, int32_t shift, OutputRange out) {
  const int64_t rounded = (product + (int64_t{1} << (shift - 1))) >> shift;
  return static_cast<int8_t>(std::clamp<int64_t>(rounded + out.zero_point, out.min, out.max));
}

constexpr int8_t rescale(int32_t sum, Rescale r, OutputRange out) {
  return round_into(int64_t{sum} * r.multiplier, r.shift, out);
}

// `a` and `b` have had their zero points subtracted. A subtraction passes -b.
constexpr int8_t add_rescaled(int32_t a, int32_t b, AddRescale r, OutputRange out) {
  return round_into(int64_t{a} * r.a.multiplier + int64_t{b} * r.b.multiplier, r.a.shift, out);
}

// A linear interpolation's weight, from 0 to 1, in steps of 2^-kBlendShift.
inline int32_t blend_weight(float weight) { return static_cast<int32_t>(std::lround(std::ldexp(weight, kBlendShift))); }

// It is an Add whose factors sum to one, so the zero point cancels.
constexpr int8_t blend(int32_t low, int32_t high, int32_t weight) {
  return round_into(low * ((1 << kBlendShift) - weight) + high * weight, kBlendShift, {});
}

// Rounds to nearest, ties to even, as ONNX does. NaN becomes the zero point.
inline int32_t quantize(float x, float scale, OutputRange out) {
  const float steps = std::nearbyint(x / scale);
  if (std::isnan(steps)) return out.zero_point;
  return static_cast<int32_t>(
      std::clamp(steps + static_cast<float>(out.zero_point), static_cast<float>(out.min), static_cast<float>(out.max)));
}

constexpr float dequantize(int32_t q, float scale, int32_t zero_point) {
  return static_cast<float>(int64_t{q} - zero_point) * scale;
}

// The nearest rescale to `factor`, which is zero or within [kMinRescale, kMaxRescale]. Throws otherwise.
Rescale make_rescale(double factor);

// The nearest pair for an Add. Both factors are within [0, kMaxRescale]. Throws otherwise.
AddRescale make_add_rescale(double a, double b);

// The rescale of an average over `count` values, in integers alone. Past about 2^18 values its shift exceeds
// kMaxShift, and only a CPU can apply it.
Rescale divide(Rescale r, int64_t count);

}  // namespace avocet
