#include "vision/filters.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/bytes.h"

namespace avocet::vision {
namespace {

// Keys' cubic, with the slope at distance 1 that each library chose.
constexpr double kPillowSlope = -0.5;
constexpr double kOpenCvSlope = -0.75;

double cubic(double distance, double slope) {
  if (distance < 1) return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
  return (((distance - 5) * distance + 8) * distance - 4) * slope;
}

// A filter's shape, for outputs that are `step` pixels apart. Distances are between centres, in pixels.
struct Kernel {
  Filter filter;
  double step;

  double width() const { return averages(filter) ? std::max(step, 1.0) : 1; }

  double reach() const {
    if (filter == Filter::kArea) return (step + 1) / 2;
    return width() * (filter == Filter::kSmoothCubic || filter == Filter::kCubic ? 2 : 1);
  }

  // Within the reach.
  double weight(double distance) const {
    if (filter == Filter::kArea) return std::min({reach() - distance, step, 1.0});
    if (filter == Filter::kSmoothCubic) return cubic(distance / width(), kPillowSlope);
    return filter == Filter::kCubic ? cubic(distance, kOpenCvSlope) : 1 - distance / width();
  }
};

}  // namespace

AxisFilter make_filter(Filter filter, int size, double begin, double end, int count) {
  // OpenCV divides twice, which decides the nearest pixel where an output starts exactly on one.
  const Kernel kernel{filter, 1 / (count / (end - begin))};
  const auto span_of = [&](int i) {
    // A plane of colour may end a little before the picture does.
    const double center = filter == Filter::kNearest
                              ? std::floor(begin + i * kernel.step)
                              : std::min(begin + (i + 0.5) * kernel.step, static_cast<double>(size)) - 0.5;
    return std::tuple(center, static_cast<int>(std::floor(center - kernel.reach())) + 1,
                      static_cast<int>(std::ceil(center + kernel.reach())));
  };
  const auto inside = [&](int at) { return std::clamp(at, 0, size - 1); };
  AxisFilter result;
  for (int i = 0; i < count; ++i) {
    const auto [center, low, high] = span_of(i);
    result.first.push_back(inside(low));
    result.taps = std::max(result.taps, round_up(inside(high - 1) - inside(low) + 1, 2));
  }
  result.weights.reserve(static_cast<size_t>(count) * result.taps);
  std::vector<double> exact(result.taps);
  for (int i = 0; i < count; ++i) {
    const auto [center, low, high] = span_of(i);
    std::ranges::fill(exact, 0);
    // The filters that average leave out what lies past the edge. The others repeat the edge.
    for (int at = low; at < high; ++at) {
      if (at == inside(at) || !averages(filter))
        exact[inside(at) - inside(low)] += kernel.weight(std::abs(at - center));
    }
    // Rounding the running sum keeps the total exact, so a flat area keeps its value.
    const double scale = (1 << kWeightBits) / std::accumulate(exact.begin(), exact.end(), 0.0);
    double sum = 0;
    int given = 0;
    for (const double weight : exact) {
      sum += weight;
      const auto due = static_cast<int>(std::floor(sum * scale + 0.5));
      result.weights.push_back(static_cast<int16_t>(due - given));
      given = due;
    }
  }
  return result;
}

}  // namespace avocet::vision
