#include "converter/quantiser/ranges.h"

#include <bit>

#include "drivers/reference/reference.h"

namespace avocet::converter {
namespace {

constexpr int kDroppedBits = 17;
constexpr uint32_t kBins = 1U << (32 - kDroppedBits);
constexpr int kCandidates = 64;  // for each end of the range
constexpr double kCandidateRatio = 0.95;

// Clipping strikes the few large values that mark an object, and always in one direction, whereas rounding errors
// average out in the next layer. So a clipped value's squared error counts this many times.
constexpr double kClippingWeight = 4;

float bin_centre(uint32_t bin) { return std::bit_cast<float>((bin << kDroppedBits) | (1U << (kDroppedBits - 1))); }

double widened(double x, const RangeSource& source, double headroom) {
  return std::clamp<double>(x * headroom, std::min(source.bounds.min, 0.0F), std::max(source.bounds.max, 0.0F));
}

std::pair<double, double> extent(std::span<const RangeSource> sources, double headroom) {
  double low = 0;
  double high = 0;
  for (const RangeSource& source : sources) {
    low = std::min(low, widened(source.histogram->low(), source, headroom));
    high = std::max(high, widened(source.histogram->high(), source, headroom));
  }
  return {low, high};
}

Quantization spanning(double low, double high) {
  auto scale = static_cast<float>((high - low) / 255);
  if (!std::isnormal(scale)) scale = 1.0F / 255;
  return Quantization::per_tensor(scale, static_cast<int32_t>(std::lround(-low / scale)) - 128);
}

// What it costs to end the range at `limit`, for the values on that side of zero.
struct End {
  double limit = 0;
  double clipping = 0;     // the squared error of those beyond it
  double sensitivity = 0;  // that of the others, for each unit of variance in their rounding
};

std::vector<End> candidate_ends(std::span<const RangeSource> sources, double farthest, double headroom) {
  std::vector<End> ends(kCandidates);
  for (int i = 0; i < kCandidates; ++i) ends[i].limit = farthest * std::pow(kCandidateRatio, i);
  for (const RangeSource& source : sources) {
    const auto seen = [&](double x) { return source.activation ? reference::apply(*source.activation, x) : x; };
    std::vector<double> at_limit;
    at_limit.reserve(ends.size());
    for (const End& end : ends) at_limit.push_back(seen(end.limit));
    for (const Histogram::Bin& bin : source.histogram->bins()) {
      if (bin.value * farthest <= 0) continue;
      const double x = widened(bin.value, source, headroom);
      const double y = seen(x);
      const double slope = (seen(x * 1.01) - y) / (x * 0.01);
      for (int i = 0; i < kCandidates; ++i) {
        if (std::abs(x) > std::abs(ends[i].limit))
          ends[i].clipping += bin.count * (y - at_limit[i]) * (y - at_limit[i]);
        ends[i].sensitivity += bin.count * slope * slope;
      }
    }
  }
  return ends;
}

}  // namespace

Histogram::Histogram() : counts_(kBins) {}

void Histogram::add(std::span<const float> elements) {
  float low = low_;
  float high = high_;
  for (const float x : elements) {
    ++counts_[std::bit_cast<uint32_t>(x) >> kDroppedBits];
    low = std::min(low, x);
    high = std::max(high, x);
  }
  low_ = low;
  high_ = high;
}

std::vector<Histogram::Bin> Histogram::bins() const {
  std::vector<Bin> bins;
  for (uint32_t bin = 0; bin < kBins; ++bin) {
    if (counts_[bin] == 0 || !std::isnormal(bin_centre(bin))) continue;
    bins.push_back({std::clamp(bin_centre(bin), low_, high_), static_cast<double>(counts_[bin])});
  }
  return bins;
}

bool Histogram::is_finite() const {
  for (uint32_t bin = 0; bin < kBins; ++bin) {
    if (counts_[bin] > 0 && !std::isfinite(bin_centre(bin))) return false;
  }
  return true;
}

Quantization cover_range(std::span<const RangeSource> sources, double headroom) {
  const auto [low, high] = extent(sources, headroom);
  return spanning(low, high);
}

Quantization least_error_range(std::span<const RangeSource> sources, double headroom) {
  auto [low, high] = extent(sources, headroom);
  const std::vector<End> lows = candidate_ends(sources, low, headroom);
  const std::vector<End> highs = candidate_ends(sources, high, headroom);
  double least = std::numeric_limits<double>::infinity();
  for (const End& bottom : lows) {
    for (const End& top : highs) {
      const double step = (top.limit - bottom.limit) / 255;
      const double error = step * step / 12 * (bottom.sensitivity + top.sensitivity) +
                           kClippingWeight * (bottom.clipping + top.clipping);
      if (error < least) {
        least = error;
        low = bottom.limit;
        high = top.limit;
      }
    }
  }
  return spanning(low, high);
}

}  // namespace avocet::converter
