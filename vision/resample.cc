#include "vision/resample.h"

#include <algorithm>
#include <cmath>
#include <vector>

// The build's baseline and AVX2 cover what matters, and every further target compiles this file once more.
#define HWY_DISABLED_TARGETS (HWY_AVX3 | HWY_AVX3_DL | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "vision/resample.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Between the two passes a value is a pixel times 128, and weights are fractions of 2^15. Every product is rounded by
// itself and none is negative, so neither the order of a sum nor the width of a vector can change it.
HWY_BEFORE_NAMESPACE();
namespace avocet::vision::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kFractionBits = 7;

int16_t product(int value, int weight) { return static_cast<int16_t>((value * weight + (1 << 14)) >> 15); }

void blend_rows(const uint8_t* rows, size_t stride, const int16_t* weights, int taps, size_t count, int16_t* out) {
  size_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<int16_t> words;
  const hn::Rebind<uint8_t, decltype(words)> bytes;
  const size_t lanes = hn::Lanes(words);
  for (; i + 2 * lanes <= count; i += 2 * lanes) {
    auto low = hn::Zero(words);
    auto high = hn::Zero(words);
    for (int tap = 0; tap < taps; ++tap) {
      const uint8_t* from = rows + tap * stride + i;
      const auto weight = hn::Set(words, weights[tap]);
      const auto first = hn::ShiftLeft<kFractionBits>(hn::PromoteTo(words, hn::LoadU(bytes, from)));
      const auto second = hn::ShiftLeft<kFractionBits>(hn::PromoteTo(words, hn::LoadU(bytes, from + lanes)));
      low = hn::SaturatedAdd(low, hn::MulFixedPoint15(first, weight));
      high = hn::SaturatedAdd(high, hn::MulFixedPoint15(second, weight));
    }
    hn::StoreU(low, words, out + i);
    hn::StoreU(high, words, out + i + lanes);
  }
#endif
  for (; i < count; ++i) {
    int sum = 0;
    for (int tap = 0; tap < taps; ++tap) sum += product(rows[tap * stride + i] << kFractionBits, weights[tap]);
    out[i] = static_cast<int16_t>(std::min(sum, INT16_MAX));
  }
}

// Eight weights serve a pair of pixels: three for each, and two zeros. It reads up to five values past the last tap,
// and writes one byte past the last pixel.
void blend_columns(const int16_t* row, const int* starts, const int16_t* weights, int pairs, int width, uint8_t* out) {
  for (int x = 0; x < width; ++x, out += 3) {
    const int16_t* from = row + starts[x];
#if HWY_TARGET != HWY_SCALAR
    const hn::Full128<int16_t> words;
    auto sum = hn::Zero(words);
    for (int pair = 0; pair < pairs; ++pair, from += 6, weights += 8) {
      sum = hn::SaturatedAdd(sum, hn::MulFixedPoint15(hn::LoadU(words, from), hn::LoadU(words, weights)));
    }
    sum = hn::SaturatedAdd(sum, hn::ShiftRightLanes<3>(words, sum));
    sum = hn::ShiftRight<kFractionBits>(hn::SaturatedAdd(sum, hn::Set(words, 1 << (kFractionBits - 1))));
    const hn::Full32<uint8_t> pixel;
    hn::StoreU(hn::DemoteTo(pixel, hn::LowerHalf(sum)), pixel, out);
#else
    for (int c = 0; c < 3; ++c) {
      int sum = 1 << (kFractionBits - 1);
      for (int tap = 0; tap < 2 * pairs; ++tap) sum += product(from[3 * tap + c], weights[tap / 2 * 8 + tap % 2 * 3]);
      out[c] = static_cast<uint8_t>(std::min(sum, INT16_MAX) >> kFractionBits);
    }
    weights += 8 * pairs;
#endif
  }
}

}  // namespace avocet::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace avocet::vision {
namespace {

HWY_EXPORT(blend_rows);
HWY_EXPORT(blend_columns);

// The pixels that one output reads along an axis.
struct Taps {
  int first = 0;
  std::vector<int16_t> weights;
};

// One for each of `count` outputs that divide the range from `begin` to `end` of an axis of `size` pixels.
std::vector<Taps> make_filter(int size, double begin, double end, int count) {
  const double step = (end - begin) / count;
  const double reach = std::max(step, 1.0);
  std::vector<Taps> filter(count);
  for (int i = 0; i < count; ++i) {
    const double center = std::clamp(begin + (i + 0.5) * step - 0.5, 0.0, size - 1.0);
    const int first = std::max(0, static_cast<int>(std::floor(center - reach)) + 1);
    const int last = std::min(size - 1, static_cast<int>(std::ceil(center + reach)) - 1);
    double total = 0;
    for (int at = first; at <= last; ++at) total += reach - std::abs(at - center);

    // Rounding the running sum keeps the weights' total exact, so a flat area keeps its value.
    filter[i].first = first;
    filter[i].weights.reserve(last - first + 1);
    double sum = 0;
    int given = 0;
    for (int at = first; at <= last; ++at) {
      sum += reach - std::abs(at - center);
      const auto due = static_cast<int>(std::lround(sum / total * INT16_MAX));
      filter[i].weights.push_back(static_cast<int16_t>(due - given));
      given = due;
    }
  }
  return filter;
}

}  // namespace

void resample(const Image& image, const Box& crop, Size size, const std::function<void(int, const uint8_t*)>& sink) {
  constexpr int kChannels = Image::kChannels;
  if (size == image.size() && crop.x2 - crop.x1 == size.width && crop.y2 - crop.y1 == size.height) {
    for (int y = 0; y < size.height; ++y) sink(y, image.row(y));
    return;
  }
  const std::vector<Taps> columns = make_filter(image.size().width, crop.x1, crop.x2, size.width);
  const std::vector<Taps> rows = make_filter(image.size().height, crop.y1, crop.y2, size.height);

  const int left = columns.front().first;
  const size_t used = (columns.back().first + columns.back().weights.size() - left) * kChannels;
  size_t pairs = 0;
  for (const Taps& taps : columns) pairs = std::max(pairs, ceil_div<size_t>(taps.weights.size(), 2));
  std::vector<int> starts(size.width);
  std::vector<int16_t> weights(size.width * pairs * 8);
  for (int x = 0; x < size.width; ++x) {
    starts[x] = (columns[x].first - left) * kChannels;
    for (size_t tap = 0; tap < columns[x].weights.size(); ++tap) {
      std::fill_n(&weights[(x * pairs + tap / 2) * 8 + tap % 2 * kChannels], kChannels, columns[x].weights[tap]);
    }
  }

  std::vector<int16_t> blended(used + pairs * 8);
  std::vector<uint8_t> row(size.width * kChannels + 1);
  for (int y = 0; y < size.height; ++y) {
    const Taps& taps = rows[y];
    HWY_DYNAMIC_DISPATCH(blend_rows)
    (image.row(taps.first) + left * kChannels, image.row_bytes(), taps.weights.data(),
     static_cast<int>(taps.weights.size()), used, blended.data());
    HWY_DYNAMIC_DISPATCH(blend_columns)
    (blended.data(), starts.data(), weights.data(), static_cast<int>(pairs), size.width, row.data());
    sink(y, row.data());
  }
}

}  // namespace avocet::vision
#endif
