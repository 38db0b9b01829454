// The rearrangements that plain copies are too slow for.
#include "drivers/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace avocet::cpu::AVOCET_SET {
namespace {

HWY_INLINE Floats interpolate(Floats low, Floats high, const LineBlend::Tap& tap) {
  return fused(low, splat(1 - tap.weight), high * splat(tap.weight));
}

HWY_INLINE Ints interpolate(Ints low, Ints high, const LineBlend::Tap& tap) {
  return low + hn::ShiftRight<kBlendShift>((high - low) * splat(tap.integer_weight) + splat(1 << (kBlendShift - 1)));
}

// fetch(address) loads some channels from the start of a pixel.
template <typename Fetch>
HWY_INLINE auto blend_corners(const LineBlend& line, const LineBlend::Tap& tap, const Fetch& fetch) {
  const auto across = [&](int64_t at) AVOCET_INLINE {
    return interpolate(fetch(line.image + at + tap.low), fetch(line.image + at + tap.high), tap);
  };
  return interpolate(across(line.down.low), across(line.down.high), line.down);
}

void blend_floats(const LineBlend& given) {
  const LineBlend line = given;
  for (int64_t pixel = 0; pixel < line.pixels; ++pixel) {
    const LineBlend::Tap tap = line.across[pixel];
    for_each_vector(line.channels, [&](int64_t c, int64_t count) AVOCET_INLINE {
      const auto fetch = [&](const std::byte* from) AVOCET_INLINE { return load(kF, as<float>(from) + c, count); };
      store(blend_corners(line, tap, fetch), kF, as<float>(line.out) + pixel * line.channels + c, count);
    });
  }
}

void blend_int8(const LineBlend& given) {
  const LineBlend line = given;
  const Narrower narrower({});
  for (int64_t pixel = 0; pixel < line.pixels; ++pixel) {
    const LineBlend::Tap tap = line.across[pixel];
    narrower.store_row(as<int8_t>(line.out) + pixel * line.channels, line.channels,
                       [&](int64_t c, int64_t count) AVOCET_INLINE {
                         return blend_corners(line, tap, [&](const std::byte* from) AVOCET_INLINE {
                           return load_widened(as<int8_t>(from) + c, count);
                         });
                       });
  }
}

void mix(const PixelMix& given) {
  const PixelMix job = given;
  for_each_vector(job.channels, [&](int64_t c, int64_t count) AVOCET_INLINE {
    Floats sum = load(kF, job.start + c, count);
    AVOCET_UNROLL
    for (size_t i = 0; i < job.pixels.size(); ++i)
      sum = fused(load(kF, job.pixels[i] + c, count), splat(job.weights[i]), sum);
    store(sum, kF, job.out + c, count);
  });
}

void shuffle(const RowShuffle& given) {
  const RowShuffle job = given;
  for (int64_t row = 0; row < job.rows; ++row) {
    const auto* in = as<uint8_t>(job.in + row * job.in_stride);
    auto* out = as<uint8_t>(job.out + row * job.out_stride);
#if HWY_TARGET == HWY_SCALAR
    std::array<uint8_t, RowShuffle::kBytes> piece{};
    for (const RowShuffle::Window* w = job.windows; w != job.windows + job.window_count; ++w) {
      for (size_t i = 0; i < piece.size(); ++i) {
        if (w->indices[i] != RowShuffle::kNone) piece[i] = in[w->from + w->indices[i]];
      }
      if (w->to >= 0) std::memcpy(out + w->to, piece.data(), piece.size());
    }
#else
    const hn::Full128<uint8_t> d;
    auto piece = hn::Zero(d);
    for (const RowShuffle::Window* w = job.windows; w != job.windows + job.window_count; ++w) {
      piece |= hn::TableLookupBytesOr0(hn::LoadU(d, in + w->from), hn::LoadU(d, w->indices.data()));
      if (w->to < 0) continue;
      hn::StoreU(piece, d, out + w->to);
      piece = hn::Zero(d);
    }
#endif
  }
}

template <typename T>
void interleave(const std::byte* in, int64_t plane_stride, std::byte* out, int64_t pixels) {
  const hn::ScalableTag<T> d;
  const T* planes[] = {as<T>(in), as<T>(in + plane_stride), as<T>(in + 2 * plane_stride)};
  int64_t i = 0;
  for (; i + kLanesOf<T> <= pixels; i += kLanesOf<T>) {
    hn::StoreInterleaved3(hn::LoadU(d, planes[0] + i), hn::LoadU(d, planes[1] + i), hn::LoadU(d, planes[2] + i), d,
                          as<T>(out) + 3 * i);
  }
  for (int64_t at = 3 * i; at < 3 * pixels; ++at) std::memcpy(as<T>(out) + at, planes[at % 3] + at / 3, sizeof(T));
}

}  // namespace

constinit const MovementKernels kMovement = {.mix = mix,
                                             .blend_floats = blend_floats,
                                             .blend_int8 = blend_int8,
                                             .shuffle = shuffle,
                                             .interleave_bytes = interleave<uint8_t>,
                                             .interleave_words = interleave<float>};

}  // namespace avocet::cpu::AVOCET_SET
HWY_AFTER_NAMESPACE();
