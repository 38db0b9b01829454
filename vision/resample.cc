// The result is made in bands of eight rows. A band's rows are blended from the image's and then transposed, so that
// the pass across them is also one of whole vectors, whatever the filter and however the channels are interleaved.
#include "vision/resample.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "vision/filters.h"

#ifndef AVOCET_RESAMPLE_TYPES
#define AVOCET_RESAMPLE_TYPES
namespace avocet::vision {
namespace {

constexpr int kBandRows = 8;
constexpr int kFractionBits = 6;  // of the values between the passes
constexpr int kMatrixBits = 13;

// Some bytes of each row of an image.
struct Strip {
  const uint8_t* first;
  ptrdiff_t row_bytes;
  int rows;
  int bytes;
};

// From Y, U and V less their offsets.
struct ColorMatrix {
  int16_t black;
  std::array<int16_t, 2> blue;   // of Y and U
  std::array<int16_t, 2> green;  // of U and V
  std::array<int16_t, 2> red;    // of Y and V
};

}  // namespace
}  // namespace avocet::vision
#endif

// The build's baseline and AVX2 cover what matters, and every further target compiles this file once more.
#define HWY_DISABLED_TARGETS (HWY_AVX3 | HWY_AVX3_DL | HWY_SSE4 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "vision/resample.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace avocet::vision::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Single = hn::CappedTag<int16_t, 1>;
using Column = hn::CappedTag<int16_t, kBandRows>;

// Exact 32-bit sums of products of 16-bit lanes, two terms at a time.
template <typename D, bool kIsVector = (hn::MaxLanes(D()) > 1)>
class Sums {
 public:
  HWY_INLINE void add(hn::Vec<D> a, hn::Vec<D> b, const int16_t* weights) {
    sum_ += hn::GetLane(a) * weights[0] + hn::GetLane(b) * weights[1];
  }

  template <int kShift>
  HWY_INLINE hn::Vec<D> rounded() const {
    return hn::Set(D(), static_cast<int16_t>(std::clamp((sum_ + (1 << (kShift - 1))) >> kShift, INT16_MIN, INT16_MAX)));
  }

 private:
  int32_t sum_ = 0;
};

#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
template <typename D>
class Sums<D, true> {
 public:
  HWY_INLINE Sums() : low_(hn::Zero(Wide())), high_(low_) {}

  HWY_INLINE void add(hn::Vec<D> a, hn::Vec<D> b, const int16_t* weights) {
#if HWY_ARCH_ARM
    low_.raw = vmlal_n_s16(vmlal_n_s16(low_.raw, vget_low_s16(a.raw), weights[0]), vget_low_s16(b.raw), weights[1]);
    high_.raw = vmlal_high_n_s16(vmlal_high_n_s16(high_.raw, a.raw, weights[0]), b.raw, weights[1]);
#else
    int32_t pair = 0;
    hwy::CopyBytes<sizeof pair>(weights, &pair);
    const auto both = hn::BitCast(D(), hn::Set(Wide(), pair));
    auto unused = hn::Zero(Wide());
    low_ = hn::ReorderWidenMulAccumulate(Wide(), hn::InterleaveLower(D(), a, b), both, low_, unused);
    high_ = hn::ReorderWidenMulAccumulate(Wide(), hn::InterleaveUpper(D(), a, b), both, high_, unused);
#endif
  }

  template <int kShift>
  HWY_INLINE hn::Vec<D> rounded() const {
    const auto half = hn::Set(Wide(), 1 << (kShift - 1));
    return hn::ReorderDemote2To(D(), hn::ShiftRight<kShift>(low_ + half), hn::ShiftRight<kShift>(high_ + half));
  }

 private:
  using Wide = hn::RepartitionToWide<D>;

  hn::Vec<Wide> low_, high_;
};
#endif

// Blends the bytes from `at` on into each row of a band, and stores them as [byte][row].
template <typename D>
HWY_INLINE void blend_down(D d, const Strip& strip, const AxisFilter& filter, int band, int at, int16_t* out) {
  const hn::Rebind<uint8_t, D> bytes;
  const int last = static_cast<int>(filter.first.size()) - 1;
  const int taps = filter.taps;
  hn::Vec<D> rows[kBandRows];
  for (int r = 0; r < kBandRows; ++r) {
    const int y = std::min(band + r, last);
    const int first = filter.first[y];
    const int16_t* weights = filter.weights.data() + static_cast<ptrdiff_t>(y) * taps;
    const int inside = std::min(taps, strip.rows - first);
    const uint8_t* from = strip.first + first * strip.row_bytes + at;
    Sums<D> sums;
    int tap = 0;
    for (; tap + 1 < inside; tap += 2) {
      sums.add(hn::PromoteTo(d, hn::LoadU(bytes, from + tap * strip.row_bytes)),
               hn::PromoteTo(d, hn::LoadU(bytes, from + (tap + 1) * strip.row_bytes)), weights + tap);
    }
    if (tap < inside)
      sums.add(hn::PromoteTo(d, hn::LoadU(bytes, from + tap * strip.row_bytes)), hn::Zero(d), weights + tap);
    rows[r] = sums.template rounded<kWeightBits - kFractionBits>();
  }
  out += static_cast<ptrdiff_t>(at) * kBandRows;
  if constexpr (hn::MaxLanes(D()) == 1) {
    for (int r = 0; r < kBandRows; ++r) out[r] = hn::GetLane(rows[r]);
  }
#if HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  else {
    // Three perfect shuffles transpose each block of eight lanes.
#pragma GCC unroll 3
    for (int round = 0; round < 3; ++round) {
      hn::Vec<D> shuffled[kBandRows];
#pragma GCC unroll 4
      for (int r = 0; r < kBandRows / 2; ++r) {
        shuffled[2 * r] = hn::InterleaveLower(d, rows[r], rows[r + kBandRows / 2]);
        shuffled[2 * r + 1] = hn::InterleaveUpper(d, rows[r], rows[r + kBandRows / 2]);
      }
#pragma GCC unroll 8
      for (int r = 0; r < kBandRows; ++r) rows[r] = shuffled[r];
    }
#pragma GCC unroll 8
    for (int i = 0; i < kBandRows; ++i, out += kBandRows) {
      if constexpr (hn::MaxLanes(D()) == kBandRows) {
        hn::StoreU(rows[i], d, out);
      } else {
        hn::StoreU(hn::LowerHalf(rows[i]), Column(), out);
        hn::StoreU(hn::UpperHalf(Column(), rows[i]), Column(), out + kBandRows * kBandRows);
      }
    }
  }
#endif
}

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
using Widest = Single;
using Rows = Single;
#else
using Widest = hn::ScalableTag<int16_t>;
using Rows = Column;
#endif
constexpr int kRowLanes = hn::MaxLanes(Rows());

void blend_rows(const Strip& given, const AxisFilter& filter, int band, int16_t* out) {
  constexpr int kLanes = hn::MaxLanes(Widest());
  const Strip strip = given;
  if (strip.bytes < kLanes) {
    for (int at = 0; at < strip.bytes; ++at) blend_down(Single(), strip, filter, band, at, out);
    return;
  }
  for (int at = 0; at < strip.bytes; at += kLanes) {
    blend_down(Widest(), strip, filter, band, std::min(at, strip.bytes - kLanes), out);
  }
}

// One channel, whose pixels are `step` columns apart in `band`, to [pixel][channel][row].
void blend_columns(const int16_t* band, int step, const AxisFilter& filter, int16_t* out) {
  const ptrdiff_t stride = static_cast<ptrdiff_t>(step) * kBandRows;
  const int taps = filter.taps;
  const int origin = filter.first.front();
  const int16_t* weights = filter.weights.data();
  for (const int first : filter.first) {
    for (int r = 0; r < kBandRows; r += kRowLanes) {
      const int16_t* from = band + (first - origin) * stride + r;
      Sums<Rows> sums;
      for (int tap = 0; tap < taps; tap += 2, from += 2 * stride) {
        sums.add(hn::LoadU(Rows(), from), hn::LoadU(Rows(), from + stride), weights + tap);
      }
      hn::StoreU(sums.rounded<kWeightBits>(), Rows(), out + r);
    }
    weights += taps;
    out += Image::kChannels * kBandRows;
  }
}

HWY_INLINE void store_bytes(hn::Vec<Rows> values, uint8_t* to) {
  const hn::Rebind<uint8_t, Rows> bytes;
  hn::StoreU(hn::DemoteTo(bytes, values), bytes, to);
}

// Rounds `count` values to bytes. With a matrix, they are Y, U and V.
void finish_band(const int16_t* in, int count, const ColorMatrix* given, uint8_t* out) {
  const Rows d;
  if (given == nullptr) {
    const auto half = hn::Set(d, 1 << (kFractionBits - 1));
    for (int i = 0; i < count; i += kRowLanes) {
      store_bytes(hn::ShiftRight<kFractionBits>(hn::SaturatedAdd(hn::LoadU(d, in + i), half)), out + i);
    }
    return;
  }
  const ColorMatrix matrix = *given;
  const auto gray = hn::Set(d, 128 << kFractionBits);
  for (int pixel = 0; pixel < count; pixel += Image::kChannels * kBandRows) {
    for (int i = pixel; i < pixel + kBandRows; i += kRowLanes) {
      const auto y = hn::LoadU(d, in + i) - hn::Set(d, matrix.black);
      const auto u = hn::LoadU(d, in + i + kBandRows) - gray;
      const auto v = hn::LoadU(d, in + i + 2 * kBandRows) - gray;
      Sums<Rows> sums[Image::kChannels];
      sums[0].add(y, u, matrix.blue.data());
      sums[1].add(y, hn::Zero(d), matrix.blue.data());
      sums[1].add(u, v, matrix.green.data());
      sums[2].add(y, v, matrix.red.data());
#pragma GCC unroll 3
      for (int c = 0; c < Image::kChannels; ++c) {
        store_bytes(sums[c].rounded<kMatrixBits + kFractionBits>(), out + i + c * kBandRows);
      }
    }
  }
}

}  // namespace
}  // namespace avocet::vision::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace avocet::vision {
namespace {

HWY_EXPORT(blend_rows);
HWY_EXPORT(blend_columns);
HWY_EXPORT(finish_band);

ColorMatrix matrix_of(const Yuv& yuv) {
  const double red = yuv.red_share;
  const double blue = yuv.blue_share;
  const double luma = yuv.full_range ? 1 : 255.0 / 219;
  const double chroma = yuv.full_range ? 2 : 2 * 255.0 / 224;
  const auto fixed = [](double x) { return static_cast<int16_t>(std::lround(std::ldexp(x, kMatrixBits))); };
  const auto in_green = [&](double share) { return fixed(-chroma * share * (1 - share) / (1 - red - blue)); };
  return {static_cast<int16_t>(yuv.full_range ? 0 : 16 << kFractionBits),
          {fixed(luma), fixed(chroma * (1 - blue))},
          {in_green(blue), in_green(red)},
          {fixed(luma), fixed(chroma * (1 - red))}};
}

std::array<Plane, Image::kChannels> planes_of(const Image& image) {
  if (const Yuv* yuv = image.yuv()) return yuv->planes;
  const auto row_bytes = static_cast<ptrdiff_t>(image.row_bytes());
  return {{{image.row(0), row_bytes, 3}, {image.row(0) + 1, row_bytes, 3}, {image.row(0) + 2, row_bytes, 3}}};
}

// Resizes the planes that are interleaved with one another, which share the pass down the image.
class PlaneGroup {
 public:
  bool takes(const Plane& plane) const {
    if (members_.empty()) return true;
    const Plane& other = members_.front().plane;
    const auto distance = reinterpret_cast<intptr_t>(plane.first) - reinterpret_cast<intptr_t>(other.first);
    return std::abs(distance) < std::max(plane.step, other.step) && plane.row_bytes == other.row_bytes &&
           plane.span.height == other.span.height;
  }

  void add(int channel, const Plane& plane, Size whole, const Box& crop, Size size, Filter filter) {
    const int width = ceil_div(whole.width, plane.span.width);
    if (members_.empty()) {
      const double span = plane.span.height;
      strip_.row_bytes = plane.row_bytes;
      strip_.rows = ceil_div(whole.height, plane.span.height);
      down_ = make_filter(filter, strip_.rows, crop.y1 / span, crop.y2 / span, size.height);
    }
    const double span = plane.span.width;
    const double shift = plane.sits_left && filter != Filter::kNearest ? (span - 1) / 2 : 0;
    const bool as_last = !members_.empty() && members_.back().plane.span == plane.span;
    members_.push_back(
        {channel, plane,
         as_last ? members_.back().across
                 : make_filter(filter, width, (crop.x1 + shift) / span, (crop.x2 + shift) / span, size.width)});
    const Member& member = members_.back();
    const int last = std::min(member.across.first.back() + member.across.taps, width) - 1;
    const uint8_t* end = plane.first + static_cast<ptrdiff_t>(last) * plane.step + 1;
    if (members_.size() > 1) end = std::max(end, strip_.first + strip_.bytes);
    strip_.first = members_.size() > 1 ? std::min(strip_.first, member.start()) : member.start();
    strip_.bytes = static_cast<int>(end - strip_.first);
    // Taps with no weight may lie past the strip.
    slack_ = std::max(slack_, member.across.taps * plane.step);
    band_.resize(static_cast<size_t>(strip_.bytes + slack_) * kBandRows);
  }

  void resize(int band, int16_t* out) {
    HWY_DYNAMIC_DISPATCH(blend_rows)(strip_, down_, band, band_.data());
    for (const Member& member : members_) {
      HWY_DYNAMIC_DISPATCH(blend_columns)
      (&band_[(member.start() - strip_.first) * kBandRows], member.plane.step, member.across,
       out + static_cast<ptrdiff_t>(member.channel) * kBandRows);
    }
  }

 private:
  struct Member {
    int channel;
    Plane plane;
    AxisFilter across;

    const uint8_t* start() const { return plane.first + static_cast<ptrdiff_t>(across.first.front()) * plane.step; }
  };

  std::vector<Member> members_;
  Strip strip_{};
  AxisFilter down_;
  int slack_ = 0;
  std::vector<int16_t> band_;
};

}  // namespace

void resample(const Image& image, const Box& crop, Size size, Filter filter, const RowSink& sink) {
  const Yuv* yuv = image.yuv();
  if (yuv == nullptr && size == image.size() && crop.x2 - crop.x1 == size.width && crop.y2 - crop.y1 == size.height) {
    for (int y = 0; y < size.height; ++y) sink(y, {image.row(y)});
    return;
  }
  std::vector<PlaneGroup> groups(1);
  int channel = 0;
  for (const Plane& plane : planes_of(image)) {
    if (!groups.back().takes(plane)) groups.emplace_back();
    groups.back().add(channel++, plane, image.size(), crop, size, filter);
  }
  const ColorMatrix matrix = yuv != nullptr ? matrix_of(*yuv) : ColorMatrix{};
  const int count = size.width * Image::kChannels * kBandRows;
  std::vector<int16_t> values(count);
  std::vector<uint8_t> bytes(count);
  for (int band = 0; band < size.height; band += kBandRows) {
    for (PlaneGroup& group : groups) group.resize(band, values.data());
    HWY_DYNAMIC_DISPATCH(finish_band)(values.data(), count, yuv != nullptr ? &matrix : nullptr, bytes.data());
    for (int y = band; y < std::min(band + kBandRows, size.height); ++y) {
      sink(y, {&bytes[y - band], Image::kChannels * kBandRows, kBandRows});
    }
  }
}

Image resized(const Image& image, Size size, Filter filter) {
  Image result(size);
  const Box whole{0, 0, static_cast<float>(image.size().width), static_cast<float>(image.size().height)};
  resample(image, whole, size, filter, [&](int y, PixelRow row) {
    uint8_t* out = result.row(y);
    for (int x = 0; x < size.width; ++x) {
      for (int c = 0; c < Image::kChannels; ++c) *out++ = row.first[x * row.pixel_step + c * row.channel_step];
    }
  });
  return result;
}

}  // namespace avocet::vision
#endif
