#include "converter/quantiser/histogram.h"

#include <bit>

namespace avocet::converter {
namespace {

constexpr int kDroppedBits = 21;
constexpr int32_t kBinsPerSide = 128;

// The first bin holds this and all below, and counts as zero. The last holds all from about 2^16.
constexpr int32_t kFirstKey = std::bit_cast<int32_t>(0x1p-16F) >> kDroppedBits;

}  // namespace

Histogram::Histogram(int64_t channels) : counts_(channels * 2 * kBinsPerSide), lows_(channels), highs_(channels) {}

void Histogram::add(const Tensor& tensor) {
  const size_t count = lows_.size();
  std::vector<int32_t> row_bins(count);
  int32_t* __restrict bins = row_bins.data();
  float* __restrict lows = lows_.data();
  float* __restrict highs = highs_.data();
  int32_t largest = 0;
  const auto elements = tensor.elements<float>();
  for (size_t first = 0; first < elements.size(); first += count) {
    for (size_t c = 0; c < count; ++c) {
      const float x = elements[first + c];
      const int32_t magnitude = std::bit_cast<int32_t>(std::abs(x));
      largest = std::max(largest, magnitude);
      lows[c] = x < lows[c] ? x : lows[c];
      highs[c] = x > highs[c] ? x : highs[c];
      bins[c] = std::clamp((magnitude >> kDroppedBits) - kFirstKey, 0, kBinsPerSide - 1) + (x < 0 ? kBinsPerSide : 0);
    }
    for (size_t c = 0; c < count; ++c) ++counts_[c * 2 * kBinsPerSide + bins[c]];
  }
  count_ += static_cast<double>(elements.size()) / static_cast<double>(count);
  is_finite_ = is_finite_ && std::isfinite(std::bit_cast<float>(largest));
}

std::vector<double> Histogram::extremes(int sign) const {
  std::vector<double> list;
  for (const float x : sign > 0 ? highs_ : lows_) list.push_back(std::abs(x));
  return list;
}

Spread Histogram::spread(int64_t channel, int sign) const {
  Spread spread{sign > 0 ? highs_[channel] : -lows_[channel]};
  const uint32_t* counts = &counts_[(channel * 2 + (sign > 0 ? 0 : 1)) * kBinsPerSide];
  for (int32_t bin = kBinsPerSide - 1; bin > 0; --bin) {
    if (counts[bin] == 0) continue;
    const double centre = std::bit_cast<float>(((bin + kFirstKey) << kDroppedBits) | (1 << (kDroppedBits - 1)));
    spread.bins.push_back(
        {bin == kBinsPerSide - 1 ? spread.extreme : std::min(centre, spread.extreme), counts[bin] / count_});
  }
  return spread;
}

}  // namespace avocet::converter
