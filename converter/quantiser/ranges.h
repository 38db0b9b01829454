// Chooses an activation's scale and zero point.
#pragma once

#include "graph/primitives.h"

namespace avocet::converter {

// Counts floats by their leading bits, so it needs no range beforehand, and each bin is 1/64 of its octave.
class Histogram {
 public:
  struct Bin {
    double value = 0;
    double count = 0;
  };

  Histogram();
  void add(std::span<const float> elements);

  // Those that are not empty, without zero's.
  std::vector<Bin> bins() const;
  bool is_finite() const;

  // These include zero.
  float low() const { return low_; }
  float high() const { return high_; }

 private:
  std::vector<uint64_t> counts_;
  float low_ = 0;
  float high_ = 0;
};

// One of the tensors that share a scale.
struct RangeSource {
  const Histogram* histogram = nullptr;
  Clamp bounds;                     // that its values can never leave
  std::optional<Unary> activation;  // its only reader, through which errors are seen
};

// Covers all that was seen, times `headroom`.
Quantization cover_range(std::span<const RangeSource> sources, double headroom);

// Weighs the rounding of all values against the clipping of a few, for values up to `headroom` times those seen.
Quantization least_error_range(std::span<const RangeSource> sources, double headroom);

}  // namespace avocet::converter
