// The weights with which each Filter reads one axis of an image.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/recipe.h"

namespace avocet::vision {

inline constexpr int kWeightBits = 14;

// Output i is the sum of weights[i * taps + t] * pixel[first[i] + t]. Its weights add up to exactly 2^kWeightBits.
struct AxisFilter {
  int taps = 0;  // even; those past the end of the axis have no weight
  std::vector<int> first;
  std::vector<int16_t> weights;
};

// For `count` outputs that divide the range from `begin` to `end` of an axis of `size` pixels.
AxisFilter make_filter(Filter filter, int size, double begin, double end, int count);

// True if every pixel counts however much the image shrinks.
inline bool averages(Filter filter) {
  return filter == Filter::kSmoothLinear || filter == Filter::kSmoothCubic || filter == Filter::kArea;
}

}  // namespace avocet::vision
