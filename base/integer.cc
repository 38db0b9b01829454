#include "base/integer.h"

#include "base/error.h"

namespace avocet {
namespace {

constexpr int64_t kMultiplierEnd = int64_t{1} << kMultiplierBits;

Rescale at_shift(double factor, int shift) {
  return {.multiplier = static_cast<int32_t>(std::llround(std::ldexp(factor, shift))), .shift = shift};
}

// The largest shift up to `limit` that leaves the multiplier within its bits.
int finest_shift(double factor, int limit) {
  int shift = limit;
  while (shift > kMinShift && std::llround(std::ldexp(factor, shift)) >= kMultiplierEnd) --shift;
  return shift;
}

}  // namespace

Rescale make_rescale(double factor) {
  if (factor == 0) return {};
  require(factor >= kMinRescale && factor <= kMaxRescale, "the rescale factor {} is outside [2^-18, {}]", factor,
          kMaxRescale);
  return at_shift(factor, finest_shift(factor, kMaxShift));
}

AddRescale make_add_rescale(double a, double b) {
  require(a >= 0 && b >= 0 && std::max(a, b) <= kMaxRescale, "the rescale factors {} and {} are outside [0, {}]", a, b,
          kMaxRescale);
  const int shift = finest_shift(std::max(a, b), kMaxAddShift);
  return {.a = at_shift(a, shift), .b = at_shift(b, shift)};
}

Rescale divide(Rescale r, int64_t count) {
  if (r.multiplier == 0) return r;
  const auto quotient = [&](int extra) { return ((int64_t{r.multiplier} << extra) + count / 2) / count; };
  int extra = 0;
  while (quotient(extra + 1) < kMultiplierEnd) ++extra;
  return {.multiplier = static_cast<int32_t>(quotient(extra)), .shift = r.shift + extra};
}

}  // namespace avocet
