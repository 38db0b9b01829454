// All that the matrix and depthwise kernels need to know of an instruction set: what a word holds, and how to add the
// dot product of two words to a sum. No step saturates, so integer sums are exact.
#pragma once

#include "drivers/cpu/kernels/simd.h"

HWY_BEFORE_NAMESPACE();
namespace avocet::cpu::AVOCET_SET {

struct FloatWords {
  using Word = float;
  using Vector = Floats;
  static constexpr hn::ScalableTag<float> kTag{};
  static constexpr int64_t kElements = 1;
  static constexpr int32_t kOffset = 0;

  static HWY_INLINE Floats dot(Floats sum, Floats activations, Floats weights) {
    return fused(activations, weights, sum);
  }
};

struct IntegerWords {
  using Word = int32_t;
  using Vector = Ints;
  static constexpr hn::ScalableTag<int32_t> kTag{};

#if HWY_TARGET == HWY_AVX3
  // VNNI takes unsigned activations. The bias takes the offset out again.
  static constexpr int64_t kElements = 4;
  static constexpr int32_t kOffset = 128;

  static HWY_INLINE Ints dot(Ints sum, Ints activations, Ints weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(activations.raw), "v"(weights.raw));
    return sum;
  }
#elif HWY_TARGET == HWY_AVX2
  static constexpr int64_t kElements = 2;
  static constexpr int32_t kOffset = 0;

  // As one statement, since g++ would hoist the multiplications and run out of registers.
  static HWY_INLINE Ints dot(Ints sum, Ints activations, Ints weights) {
    __m256i products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+x"(sum.raw), "=&x"(products)
        : "x"(weights.raw), "xm"(activations.raw));
    return sum;
  }
#elif defined(AVOCET_NEON_DOT)
  static constexpr int64_t kElements = 4;
  static constexpr int32_t kOffset = 0;

  static HWY_INLINE Ints dot(Ints sum, Ints activations, Ints weights) {
    asm(".arch armv8.2-a+dotprod+crypto\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(activations.raw), "w"(weights.raw));
    return sum;
  }
#else
  static constexpr int64_t kElements = 1;
  static constexpr int32_t kOffset = 0;

  static HWY_INLINE Ints dot(Ints sum, Ints activations, Ints weights) { return sum + activations * weights; }
#endif
};

// Stores a vector of sums; floats are clamped first.
template <typename Words>
class SumStore {
 public:
  HWY_INLINE explicit SumStore(const Bounds* bounds)
      : min_(splat(bounds != nullptr ? bounds->min : Bounds().min)),
        max_(splat(bounds != nullptr ? bounds->max : Bounds().max)) {}

  // Rows of integer sums have room for whole vectors.
  HWY_INLINE void operator()(typename Words::Vector sum, std::byte* to, int64_t count) const {
    if constexpr (std::is_same_v<Words, FloatWords>) {
      store(clamp(sum, min_, max_), kF, as<float>(to), count);
    } else {
      hn::StoreU(sum, kI, as<int32_t>(to));
    }
  }

 private:
  Floats min_, max_;
};

template <typename Words>
HWY_INLINE typename Words::Vector load_words(const std::byte* from) {
  return hn::LoadU(Words::kTag, as<typename Words::Word>(from));
}

// depthwise.cc
void spread_floats(const LineSpread& line);
void spread_integers(const LineSpread& line);
void depthwise_floats(const DepthwiseLine& line);
void depthwise_integers(const DepthwiseLine& line);
DirectKernel direct_floats(int64_t kernel_width, int64_t stride);
DirectKernel direct_integers(int64_t kernel_width, int64_t stride);

}  // namespace avocet::cpu::AVOCET_SET
HWY_AFTER_NAMESPACE();
