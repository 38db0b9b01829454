// Depthwise convolution: one channel to a lane, and as many taps to a word as the dot product takes.
#include "drivers/cpu/kernels/words.h"

HWY_BEFORE_NAMESPACE();
namespace avocet::cpu::AVOCET_SET {
namespace {

// Stores next(pixel) for each pixel of each plane, where `pixel` is `padding` or fetch(address).
template <typename Words, typename Fetch, typename Next>
HWY_INLINE void spread(const LineSpread line, int64_t element_bytes, typename Words::Vector padding, const Fetch& fetch,
                       const Next& next) {
  for (int64_t plane = 0; plane * kLanes < line.channels; ++plane) {
    auto* out = as<typename Words::Word>(line.out + plane * line.plane_stride);
    auto word = padding;
    const auto put = [&](typename Words::Vector pixel) AVOCET_INLINE {
      word = next(word, pixel);
      hn::Store(word, Words::kTag, out);
      out += kLanes;
    };
    for (int64_t i = 0; i < line.before; ++i) put(padding);
    const int64_t first = plane * kLanes * element_bytes;
    for (int64_t i = 0; i < line.pixels; ++i) put(fetch(line.in + first + i * line.in_stride, line.limit));
    for (int64_t i = 0; i < line.after; ++i) put(padding);
  }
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

}  // namespace

void spread_floats(const LineSpread& line) {
  spread<FloatWords>(
      line, sizeof(float), splat(0.0F),
      [](const std::byte* from, const std::byte* limit) AVOCET_INLINE { return load_before(kF, from, limit); },
      [](Floats, Floats pixel) AVOCET_INLINE { return pixel; });
}

void spread_integers(const LineSpread& line) {
  constexpr int kBits = 32 / IntegerWords::kElements;
  const auto to_top = [](Ints pixel)
                          AVOCET_INLINE { return hn::ShiftLeft<32 - kBits>(pixel + splat(IntegerWords::kOffset)); };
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
