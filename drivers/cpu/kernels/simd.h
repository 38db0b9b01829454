// What the kernels need beyond Highway 1.0. The build sets AVOCET_SET, the namespace, and Highway's one target.
// Highway applies that target to its own functions and ours alone, so no inline library function is built with it.
#pragma once

#include <hwy/highway.h>

#include <cstring>

#include "drivers/cpu/kernels/kernels.h"

#define AVOCET_X86 (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2)
#if HWY_TARGET == HWY_NEON && !defined(AVOCET_NEON_DOT)
#define AVOCET_A53 1
#else
#define AVOCET_A53 0
#endif
#define AVOCET_INLINE __attribute__((always_inline))
// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define AVOCET_UNROLL _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace avocet::cpu::AVOCET_SET {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF;
inline constexpr hn::ScalableTag<int32_t> kI;
inline constexpr hn::ScalableTag<int8_t> kB;
using Floats = hn::Vec<decltype(kF)>;
using Ints = hn::Vec<decltype(kI)>;
using Int8s = hn::Vec<decltype(kB)>;

template <typename T>
inline constexpr int64_t kLanesOf = hn::MaxLanes(hn::ScalableTag<T>());
inline constexpr int64_t kLanes = kLanesOf<float>;
inline constexpr int64_t kVectorBytes = kLanes * kWordBytes;

HWY_INLINE Floats splat(float x) { return hn::Set(kF, x); }
HWY_INLINE Ints splat(int32_t x) { return hn::Set(kI, x); }

template <typename T>
HWY_INLINE const T* as(const void* data) {
  return static_cast<const T*>(data);
}

template <typename T>
HWY_INLINE T* as(void* data) {
  return static_cast<T*>(data);
}

// Copies fewer than 2 * kPiece bytes without a call.
template <size_t kPiece>
HWY_INLINE void copy_short(void* to, const void* from, size_t bytes) {
  if (bytes >= kPiece) {
    std::memcpy(to, from, kPiece);
    std::memcpy(as<std::byte>(to) + bytes - kPiece, as<std::byte>(from) + bytes - kPiece, kPiece);
  } else if constexpr (kPiece > 1) {
    copy_short<kPiece / 2>(to, from, bytes);
  }
}

#if HWY_TARGET == HWY_AVX3
template <typename D>
HWY_INLINE hn::Vec<D> load_part(D d, const hn::TFromD<D>* from, int64_t count) {
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
}

template <typename D>
HWY_INLINE void store_part(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t count) {
  hn::BlendedStore(v, hn::FirstN(d, count), d, to);
}
#else
#if HWY_TARGET == HWY_AVX2
// Masked stores are too slow on AMD's processors, but masked loads are not.
template <typename T, HWY_IF_LANE_SIZE(T, 4)>
HWY_INLINE hn::Vec256<T> load_part(hn::Full256<T> d, const T* from, int64_t count) {
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
}
#endif

template <typename D>
HWY_NOINLINE hn::Vec<D> load_part(D d, const hn::TFromD<D>* from, int64_t count) {
  hn::TFromD<D> lanes[hn::MaxLanes(D())] = {};
  copy_short<(sizeof lanes + 1) / 2>(lanes, from, count * sizeof *from);
  return hn::LoadU(d, lanes);
}

template <typename D>
HWY_INLINE void store_part(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t count) {
  hn::TFromD<D> lanes[hn::MaxLanes(D())];
  hn::StoreU(v, d, lanes);
  copy_short<(sizeof lanes + 1) / 2>(to, lanes, count * sizeof *to);
}
#endif

// These touch at most `count` elements.
template <typename D>
HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from, int64_t count) {
  return HWY_LIKELY(count >= int64_t{hn::MaxLanes(D())}) ? hn::LoadU(d, from) : load_part(d, from, count);
}

template <typename D>
HWY_INLINE void store(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t count) {
  if (HWY_LIKELY(count >= int64_t{hn::MaxLanes(D())})) {
    hn::StoreU(v, d, to);
  } else {
    store_part(v, d, to, count);
  }
}

// As much of a vector as lies before `limit`.
template <typename D>
HWY_INLINE hn::Vec<D> load_before(D d, const std::byte* from, const std::byte* limit) {
  using T = hn::TFromD<D>;
  if (HWY_LIKELY(limit - from >= int64_t{hn::MaxLanes(D()) * sizeof(T)})) return hn::LoadU(d, as<T>(from));
  return load_part(d, as<T>(from), (limit - from) / sizeof(T));
}

// One byte for each word.
template <typename Byte>
inline constexpr hn::Rebind<Byte, std::remove_const_t<decltype(kI)>> kNarrow;

template <typename Byte>
HWY_INLINE Ints load_widened(const Byte* from, int64_t count) {
  return hn::PromoteTo(kI, load(kNarrow<Byte>, from, count));
}

// Calls body(first, count) for each vector of `size` elements. Whole vectors get a count that is known when compiling.
template <int64_t kCount = kLanes, typename Body>
HWY_INLINE void for_each_vector(int64_t size, const Body& body) {
  int64_t i = 0;
  for (; i + kCount <= size; i += kCount) body(i, kCount);
  if (kCount > 1 && i < size) body(i, size - i);
}

// Hides where a value came from. Otherwise g++ keeps a pointer of its own for each step of an unrolled loop, spilling
// most of them, and loads a vector again for each of its uses.
HWY_INLINE int64_t opaque(int64_t x) {
  asm("" : "+r"(x));
  return x;
}

HWY_INLINE Floats opaque(Floats x) {
#if AVOCET_X86
  asm("" : "+v"(x.raw));
#endif
  return x;
}

// a * b + c with one rounding, on every instruction set.
HWY_INLINE Floats fused(Floats a, Floats b, Floats c) {
#if HWY_TARGET == HWY_SCALAR
  return Floats(std::fma(a.raw, b.raw, c.raw));
#else
  return hn::MulAdd(a, b, c);
#endif
}

// As std::max and std::min: `a`, if the two are equal or either is NaN. ARM's instructions differ in both cases.
HWY_INLINE Floats larger(Floats a, Floats b) { return AVOCET_X86 ? hn::Max(b, a) : hn::IfThenElse(a < b, b, a); }
HWY_INLINE Floats smaller(Floats a, Floats b) { return AVOCET_X86 ? hn::Min(b, a) : hn::IfThenElse(b < a, b, a); }
HWY_INLINE Floats clamp(Floats x, Floats min, Floats max) { return smaller(larger(x, min), max); }

// The same, but NaN if either is.
HWY_INLINE Floats maximum(Floats a, Floats b) { return hn::IfThenElse(hn::IsNaN(b), b, larger(a, b)); }
HWY_INLINE Floats minimum(Floats a, Floats b) { return hn::IfThenElse(hn::IsNaN(b), b, smaller(a, b)); }

// Ties go to even.
HWY_INLINE Floats round_to_even(Floats x) {
#if HWY_TARGET == HWY_SCALAR
  return Floats(std::nearbyint(x.raw));
#else
  return hn::Round(x);
#endif
}

// The high word of each 64-bit product.
HWY_INLINE Ints multiply_high(Ints a, Ints b) {
#if HWY_TARGET == HWY_SCALAR
  return splat(static_cast<int32_t>((int64_t{a.raw} * b.raw) >> 32));
#elif HWY_TARGET == HWY_NEON
  return hn::ShiftRight<1>(Ints(vqdmulhq_s32(a.raw, b.raw)));
#else
  const Ints even = hn::BitCast(kI, hn::MulEven(a, b));
  const Ints odd = hn::BitCast(kI, hn::MulEven(hn::Shuffle2301(a), hn::Shuffle2301(b)));
  return hn::OddEven(odd, hn::Shuffle2301(even));
#endif
}

// Any SplitRescale, lane by lane.
class Rescaler {
 public:
  HWY_INLINE Rescaler(Ints left, Ints multiplier, Ints right)
      : left_(left),
        multiplier_(multiplier),
        right_(right),
        most_(splat(std::numeric_limits<int32_t>::max()) >> left),
        half_(splat(1) << (right - splat(1))) {}
  HWY_INLINE explicit Rescaler(const SplitRescale& r) : Rescaler(splat(r.left), splat(r.multiplier), splat(r.right)) {}

  HWY_INLINE Ints operator()(Ints sum) const {
    return without_left_shift(hn::Min(hn::Max(sum, hn::Not(most_)), most_) << left_);
  }
  HWY_INLINE Ints without_left_shift(Ints sum) const { return (multiply_high(sum, multiplier_) + half_) >> right_; }

 private:
  Ints left_, multiplier_, right_, most_, half_;
};

// Adds the zero point to rounded results of at most 2^30, clamps them, and stores them as int8.
class Narrower {
 public:
  HWY_INLINE explicit Narrower(const OutputRange& range)
      : zero_(splat(range.zero_point)),
        min_(splat(range.min)),
        max_(splat(range.max)),
        zero16_(splat(static_cast<int32_t>((range.zero_point & 0xffff) * 0x10001U))),
        min8_(hn::Set(kB, static_cast<int8_t>(range.min))),
        max8_(hn::Set(kB, static_cast<int8_t>(range.max))) {}

  HWY_INLINE void store_one(Ints v, int8_t* to, int64_t count) const {
    const Ints clamped = hn::Min(hn::Max(v + zero_, min_), max_);
#if HWY_TARGET == HWY_AVX3
    store(hn::Vec128<int8_t>{_mm512_cvtepi32_epi8(clamped.raw)}, kNarrow<int8_t>, to, count);
#else
    store(hn::DemoteTo(kNarrow<int8_t>, clamped), kNarrow<int8_t>, to, count);
#endif
  }

  HWY_INLINE void store_four(Ints a, Ints b, Ints c, Ints d, int8_t* to) const {
#if HWY_TARGET == HWY_SCALAR
    for (const Ints v : {a, b, c, d}) store_one(v, to++, 1);
#else
#if HWY_TARGET == HWY_AVX3
    const __m512i packed = _mm512_packs_epi16(_mm512_adds_epi16(_mm512_packs_epi32(a.raw, b.raw), zero16_.raw),
                                              _mm512_adds_epi16(_mm512_packs_epi32(c.raw, d.raw), zero16_.raw));
    const Int8s bytes{
        _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), packed)};
#elif HWY_TARGET == HWY_AVX2
    const __m256i packed = _mm256_packs_epi16(_mm256_adds_epi16(_mm256_packs_epi32(a.raw, b.raw), zero16_.raw),
                                              _mm256_adds_epi16(_mm256_packs_epi32(c.raw, d.raw), zero16_.raw));
    const Int8s bytes{_mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
#else
    const int16x8_t zero = vreinterpretq_s16_s32(zero16_.raw);
    const Int8s bytes(vqmovn_high_s16(vqmovn_s16(vqaddq_s16(vqmovn_high_s32(vqmovn_s32(a.raw), b.raw), zero)),
                                      vqaddq_s16(vqmovn_high_s32(vqmovn_s32(c.raw), d.raw), zero)));
#endif
    hn::StoreU(hn::Min(hn::Max(bytes, min8_), max8_), kB, to);
#endif
  }

  // Stores result(first, count) for each vector of a row.
  template <typename Result>
  HWY_INLINE void store_row(int8_t* to, int64_t size, const Result& result) const {
    int64_t i = 0;
    for (; i + 4 * kLanes <= size; i += 4 * kLanes) {
      store_four(result(i, kLanes), result(i + kLanes, kLanes), result(i + 2 * kLanes, kLanes),
                 result(i + 3 * kLanes, kLanes), to + i);
    }
    for (; i < size; i += kLanes) store_one(result(i, size - i), to + i, size - i);
  }

 private:
  Ints zero_, min_, max_, zero16_;
  Int8s min8_, max8_;
};

}  // namespace avocet::cpu::AVOCET_SET
HWY_AFTER_NAMESPACE();
