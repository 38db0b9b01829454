// Depthwise convolution: one channel to a lane, and as many taps to a word as the dot product takes.
#include "drivers/cpu/kernels/words.h"

HWY_BEFORE_NAMESPACE();
namespace avocet::cpu::AVOCET_SET {
namespace {

// Stores word = next(word, pixel) for each pixel of some planes, where `pixel` is `padding` or fetch(address). Each
// word waits for the one before it, so several planes go together.
template <typename Words, int64_t kPlanes, typename Fetch, typename Next>
HWY_INLINE void spread_planes(const LineSpread& line, int64_t first, int64_t element_bytes,
                              typename Words::Vector padding, const Fetch& fetch, const Next& next) {
  std::byte* out = line.out + first * line.plane_stride;
  typename Words::Vector words[kPlanes];
  AVOCET_UNROLL
  for (auto& word : words) word = padding;
  const auto put = [&](const auto& pixel) AVOCET_INLINE {
    AVOCET_UNROLL
    for (int64_t p = 0; p < kPlanes; ++p) {
      words[p] = next(words[p], pixel(first + p));
      hn::Store(words[p], Words::kTag, as<typename Words::Word>(out + p * line.plane_stride));
    }
    out += kVectorBytes;
  };
  const auto pad = [&](int64_t) AVOCET_INLINE { return padding; };
  for (int64_t i = 0; i < line.before; ++i) put(pad);
  for (int64_t i = 0; i < line.pixels; ++i) {
    put([&](int64_t plane) AVOCET_INLINE {
      // Only the last plane can be a partial one.
      const std::byte* from = line.in + i * line.in_stride + plane * kLanes * element_bytes;
      return fetch(from, plane + 1 < first + kPlanes ? from + kLanes * element_bytes : line.limit);
    });
  }
  for (int64_t i = 0; i < line.after; ++i) put(pad);
}

template <typename Words, typename... Rest>
HWY_INLINE void spread(const LineSpread line, const Rest&... rest) {
  const int64_t planes = (line.channels + kLanes - 1) / kLanes;
  int64_t plane = 0;
  for (; plane + 4 <= planes; plane += 4) spread_planes<Words, 4>(line, plane, rest...);
  for (; plane + 2 <= planes; plane += 2) spread_planes<Words, 2>(line, plane, rest...);
  if (plane < planes) spread_planes<Words, 1>(line, plane, rest...);
}

// With kStride zero, the stride is the line's.
template <typename Words, int64_t kStride>
void convolve(const DepthwiseLine& given) {
  const DepthwiseLine line = given;
  const int64_t step = (kStride != 0 ? kStride : line.stride) * kVectorBytes;
  const SumStore<Words> store_sum(line.bounds);
  for (int64_t plane = 0; plane * kLanes < line.channels; ++plane) {
    const std::byte* weights = line.weights + plane * line.taps * kVectorBytes;
    for (int64_t x = 0; x < line.pixels; x += kDepthwisePixels) {
      typename Words::Vector sums[kDepthwisePixels];
      AVOCET_UNROLL
      for (auto& sum : sums) sum = load_words<Words>(line.bias + plane * kVectorBytes);
      const std::byte* first = line.planes + plane * line.plane_stride + x * step;
      for (int64_t tap = 0; tap < line.taps; ++tap) {
        const auto weight = load_words<Words>(weights + tap * kVectorBytes);
        const std::byte* in = first + line.tap_offsets[tap];
        AVOCET_UNROLL
        for (int64_t i = 0; i < kDepthwisePixels; ++i) {
          sums[i] = Words::dot(sums[i], load_words<Words>(in + i * step), weight);
        }
      }
      std::byte* out = line.out + x * line.out_stride + plane * kVectorBytes;
      AVOCET_UNROLL
      for (int64_t i = 0; i < kDepthwisePixels; ++i) {
        if (x + i < line.pixels) store_sum(sums[i], out + i * line.out_stride, line.channels - plane * kLanes);
      }
    }
  }
}

template <typename Words>
HWY_INLINE void convolve_by_stride(const DepthwiseLine& line) {
  (line.stride == 1 ? convolve<Words, 1> : convolve<Words, 0>)(line);
}

// How a direct kernel loads, multiplies and stores some channels.
class FloatTaps {
 public:
  using Sum = Floats;
  static constexpr int64_t kChannels = kLanes;
  static constexpr int64_t kElementBytes = sizeof(float);

  HWY_INLINE explicit FloatTaps(const DirectLine& line) : store_(line.bounds) {}

  static HWY_INLINE Sum bias(const std::byte* from) { return load_words<FloatWords>(from); }
  static HWY_INLINE Floats weight(const std::byte* from, int64_t /*plane_stride*/) { return bias(from); }
  static HWY_INLINE Floats input(const std::byte* from, const std::byte* limit) {
    return opaque(load_before(kF, from, limit));
  }
  static HWY_INLINE Sum add(Sum sum, Floats input, Floats weight) { return fused(input, weight, sum); }
  HWY_INLINE void store(Sum sum, std::byte* to, int64_t count) const { store_(sum, to, count); }

 private:
  SumStore<FloatWords> store_;
};

#if AVOCET_A53
// Without a dot product, 16-bit multiplications of two planes at once are the quickest.
class IntegerTaps {
 public:
  using Sum = int32x4x2_t;
  static constexpr int64_t kChannels = 8;
  static constexpr int64_t kElementBytes = 1;

  HWY_INLINE explicit IntegerTaps(const DirectLine& line) : zero_(vdup_n_s8(static_cast<int8_t>(line.zero_point))) {}

  static HWY_INLINE Sum bias(const std::byte* from) {
    return {vld1q_s32(as<int32_t>(from)), vld1q_s32(as<int32_t>(from) + 4)};
  }
  static HWY_INLINE int16x8_t weight(const std::byte* from, int64_t plane_stride) {
    return vuzp1q_s16(vld1q_s16(as<int16_t>(from)), vld1q_s16(as<int16_t>(from + plane_stride)));
  }
  HWY_INLINE int16x8_t input(const std::byte* from, const std::byte* limit) const {
    return vsubl_s8(load_before(hn::Full64<int8_t>(), from, limit).raw, zero_);
  }
  static HWY_INLINE Sum add(Sum sum, int16x8_t input, int16x8_t weight) {
    return {vmlal_s16(sum.val[0], vget_low_s16(input), vget_low_s16(weight)),
            vmlal_high_s16(sum.val[1], input, weight)};
  }
  static HWY_INLINE void store(Sum sum, std::byte* to, int64_t /*count*/) {
    vst1q_s32(as<int32_t>(to), sum.val[0]);
    vst1q_s32(as<int32_t>(to) + 4, sum.val[1]);
  }

 private:
  int8x8_t zero_;
};
#endif

// kDepthwisePixels outputs from `x` on, for the channels from `c` on. Each input is loaded once for all of them. Unless
// kEdge, they all exist, their taps lie inside the line, and whole vectors can be loaded. `inside` has a bit for each
// input.
template <typename Taps, int64_t kWidth, int64_t kStride, bool kEdge>
HWY_INLINE void convolve_block(const DirectLine& line, const Taps& taps, int64_t x, int64_t c, int64_t inside) {
  constexpr int64_t kInputs = (kDepthwisePixels - 1) * kStride + kWidth;
  const int64_t first = line.first_tap + x * kStride;
  typename Taps::Sum sums[kDepthwisePixels];
  AVOCET_UNROLL
  for (auto& sum : sums) sum = taps.bias(line.bias + c * kWordBytes);
  const std::byte* weights = line.weights + c * line.taps * kWordBytes;
  for (int64_t y = 0; y < line.lines; ++y, weights += kWidth * kVectorBytes) {
    decltype(taps.weight(weights, 0)) weight[kWidth];
    AVOCET_UNROLL
    for (int64_t k = 0; k < kWidth; ++k) weight[k] = taps.weight(weights + k * kVectorBytes, line.taps * kVectorBytes);
    inside = opaque(inside);
    int64_t at = y * line.line_stride + first * line.pixel_stride + c * Taps::kElementBytes;
    AVOCET_UNROLL
    for (int64_t i = 0; i < kInputs; ++i, at = opaque(at + line.pixel_stride)) {
      if (kEdge && (inside >> i & 1) == 0) continue;
      const auto input =
          taps.input(line.in + at, kEdge ? line.limit : line.in + at + Taps::kChannels * Taps::kElementBytes);
      AVOCET_UNROLL
      for (int64_t k = 0; k < kWidth; ++k) {
        const int64_t pixel = (i - k) / kStride;
        if (i >= k && (i - k) % kStride == 0 && pixel < kDepthwisePixels)
          sums[pixel] = taps.add(sums[pixel], input, weight[k]);
      }
    }
  }
  int64_t to = x * line.out_stride + c * kWordBytes;
  const int64_t pixels = opaque(line.pixels - x);
  AVOCET_UNROLL
  for (int64_t i = 0; i < kDepthwisePixels; ++i, to = opaque(to + line.out_stride)) {
    if (!kEdge || i < pixels) taps.store(sums[i], line.out + to, line.channels - c);
  }
}

template <typename Taps, int64_t kWidth, int64_t kStride>
void convolve_directly(const DirectLine& given) {
  const DirectLine line = given;
  const Taps taps(line);
  // The last pixel of the last line from which every vector can be loaded whole.
  const int64_t room = line.limit - line.in - (line.lines - 1) * line.line_stride -
                       (line.channels + Taps::kChannels) * Taps::kElementBytes;
  const int64_t last_safe = room < 0 ? -1 : std::min(line.width - 1, room / line.pixel_stride);
  for (int64_t x = 0; x < line.pixels; x += kDepthwisePixels) {
    const int64_t first = line.first_tap + x * kStride;
    if (first >= 0 && first + (kDepthwisePixels - 1) * kStride + kWidth - 1 <= last_safe &&
        x + kDepthwisePixels <= line.pixels) {
      for (int64_t c = 0; c < line.channels; c += Taps::kChannels)
        convolve_block<Taps, kWidth, kStride, false>(line, taps, x, c, 0);
    } else {
      const auto before = [&](int64_t position) {
        return (int64_t{1} << std::clamp<int64_t>(position - first, 0, 32)) - 1;
      };
      const int64_t inside = before(line.width) & ~before(0);
      for (int64_t c = 0; c < line.channels; c += Taps::kChannels)
        convolve_block<Taps, kWidth, kStride, true>(line, taps, x, c, inside);
    }
  }
}

template <typename Taps>
DirectKernel direct_kernel(int64_t width, int64_t stride) {
  if (width == 3 && stride <= 2) return stride == 1 ? convolve_directly<Taps, 3, 1> : convolve_directly<Taps, 3, 2>;
  if (width == 5 && stride <= 2) return stride == 1 ? convolve_directly<Taps, 5, 1> : convolve_directly<Taps, 5, 2>;
  return nullptr;
}

}  // namespace

DirectKernel direct_floats(int64_t kernel_width, int64_t stride) {
  return direct_kernel<FloatTaps>(kernel_width, stride);
}

#if AVOCET_A53
DirectKernel direct_integers(int64_t kernel_width, int64_t stride) {
  return direct_kernel<IntegerTaps>(kernel_width, stride);
}
#else
DirectKernel direct_integers(int64_t /*kernel_width*/, int64_t /*stride*/) { return nullptr; }
#endif

void spread_floats(const LineSpread& line) {
  spread<FloatWords>(
      line, kWordBytes, splat(0.0F),
      [](const std::byte* from, const std::byte* limit) AVOCET_INLINE { return load_before(kF, from, limit); },
      [](Floats, Floats pixel) AVOCET_INLINE { return pixel; });
}

void spread_integers(const LineSpread& line) {
  constexpr int kBits = 32 / IntegerWords::kElements;
  const auto to_top = [](Ints pixel) AVOCET_INLINE {
    return hn::ShiftLeft<32 - kBits>(pixel) ^ splat(IntegerWords::kOffset << (32 - kBits));
  };
  spread<IntegerWords>(
      line, 1, to_top(splat(line.padding)),
      [&](const std::byte* from, const std::byte* limit)
          AVOCET_INLINE { return to_top(hn::PromoteTo(kI, load_before(kNarrow<int8_t>, from, limit))); },
      [](Ints word, Ints pixel) AVOCET_INLINE {
        if (kBits == 32) return pixel;
        return hn::BitCast(kI, hn::ShiftRight<kBits % 32>(hn::BitCast(hn::ScalableTag<uint32_t>(), word))) | pixel;
      });
}

void depthwise_floats(const DepthwiseLine& line) { convolve_by_stride<FloatWords>(line); }
void depthwise_integers(const DepthwiseLine& line) { convolve_by_stride<IntegerWords>(line); }

}  // namespace avocet::cpu::AVOCET_SET
HWY_AFTER_NAMESPACE();
