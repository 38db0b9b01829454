// The transforms of Winograd's convolution. kernels.h gives their points.
#include "drivers/cpu/kernels/words.h"

HWY_BEFORE_NAMESPACE();
namespace avocet::cpu::AVOCET_SET {
namespace {

constexpr float kNear = WinogradKernels::kNear;
constexpr float kFar = WinogradKernels::kFar;

HWY_INLINE Floats scaled_add(float factor, Floats x, Floats y) { return fused(splat(factor), x, y); }

// Each result is the product of (x - q) over the other points q, with d(i) for the powers of x.
template <int kTile, typename Get, typename Put>
HWY_INLINE void to_points(FloatWords /*kind*/, const Get& d, const Put& put) {
  const Floats d1 = d(1);
  const Floats d2 = d(2);
  const Floats d3 = d(3);
  if constexpr (kTile == 2) {
    put(0, d2 - d(0));
    put(1, d2 + d1);
    put(2, d2 - d1);
    put(3, d3 - d1);
  } else {
    constexpr float kProduct = kNear * kNear * kFar * kFar;
    constexpr float kSum = kNear * kNear + kFar * kFar;
    const Floats d4 = d(4);
    const auto pair = [&](int first, float point, float other) AVOCET_INLINE {
      const Floats even = scaled_add(-other * other, d2, d4);
      const Floats odd = scaled_add(-other * other, d1, d3);
      put(first, scaled_add(point, odd, even));
      put(first + 1, scaled_add(-point, odd, even));
    };
    put(0, scaled_add(kProduct, d(0), scaled_add(-kSum, d2, d4)));
    pair(1, kNear, kFar);
    pair(3, kFar, kNear);
    put(5, scaled_add(kProduct, d1, scaled_add(-kSum, d3, d(5))));
  }
}

// Result i is the sum of m(p) * p^i over the points. Infinity counts in the last alone.
template <int kTile, typename Get, typename Put>
HWY_INLINE void from_points(FloatWords /*kind*/, const Get& m, const Put& put) {
  const Floats near_even = m(1) + m(2);
  const Floats near_odd = m(1) - m(2);
  if constexpr (kTile == 2) {
    put(0, m(0) + near_even);
    put(1, near_odd + m(3));
  } else {
    const Floats far_even = m(3) + m(4);
    const Floats far_odd = m(3) - m(4);
    put(0, m(0) + near_even + far_even);
    put(1, scaled_add(kNear, near_odd, splat(kFar) * far_odd));
    put(2, scaled_add(kNear * kNear, near_even, splat(kFar * kFar) * far_even));
    put(3, scaled_add(kNear * kNear * kNear, near_odd, scaled_add(kFar * kFar * kFar, far_odd, m(5))));
  }
}

// Inputs grow by at most 100 times and weights by 144, so both fit 16 bits. The sums wrap.
template <int kTile, typename Get, typename Put>
HWY_INLINE void to_points(IntegerWords /*kind*/, const Get& d, const Put& put) {
  const auto d1 = d(1);
  const auto d2 = d(2);
  const auto d3 = d(3);
  if constexpr (kTile == 2) {
    put(0, d(0) - d2);
    put(1, d2 + d1);
    put(2, d2 - d1);
    put(3, d3 - d1);
  } else {
    const auto d4 = d(4);
    const auto near_even = d4 - hn::ShiftLeft<2>(d2);
    const auto near_odd = d3 - hn::ShiftLeft<2>(d1);
    const auto far_even = d4 - d2;
    const auto far_odd = d3 - d1;
    put(0, hn::ShiftLeft<2>(d(0) - d2) + far_even);
    put(1, near_even + near_odd);
    put(2, near_even - near_odd);
    put(3, far_even + (far_odd + far_odd));
    put(4, far_even - (far_odd + far_odd));
    put(5, d(5) - d3 - hn::ShiftLeft<2>(far_odd));
  }
}

template <int kTile, typename Get, typename Put>
HWY_INLINE void from_points(IntegerWords /*kind*/, const Get& m, const Put& put) {
  const Ints near_even = m(1) + m(2);
  const Ints near_odd = m(1) - m(2);
  if constexpr (kTile == 2) {
    put(0, m(0) + near_even);
    put(1, near_odd + m(3));
  } else {
    const Ints far_even = m(3) + m(4);
    const Ints far_odd = m(3) - m(4);
    put(0, m(0) + near_even + far_even);
    put(1, near_odd + (far_odd + far_odd));
    put(2, near_even + hn::ShiftLeft<2>(far_even));
    put(3, near_odd + hn::ShiftLeft<3>(far_odd) + hn::ShiftLeft<2>(m(5)));
  }
}

template <int kTile>
HWY_INLINE Ints without_scale(Ints sum) {
  constexpr uint32_t kInverseOfNine = 0x38e38e39;
  const hn::ScalableTag<uint32_t> d;
  return kTile == 2 ? hn::ShiftRight<2>(sum)
                    : hn::ShiftRight<6>(hn::BitCast(kI, hn::BitCast(d, sum) * hn::Set(d, kInverseOfNine)));
}

template <typename Words, int kTile>
void transform_input(const WinogradInput& job) {
  constexpr int kSide = kTile + 2;
  constexpr bool kIsFloat = std::is_same_v<Words, FloatWords>;
  using Element = std::conditional_t<kIsFloat, float, hwy::SignedFromSize<kWordBytes / Words::kElements>>;
  using Vector = hn::Vec<hn::ScalableTag<Element>>;
  const hn::ScalableTag<Element> d;
  const int64_t stride = job.point_stride;
  for_each_vector<kLanesOf<Element>>(job.channels, [&](int64_t c, int64_t count) AVOCET_INLINE {
    const auto fetch = [&](const std::byte* pixel) AVOCET_INLINE {
      if constexpr (kIsFloat) {
        return load(d, as<float>(pixel) + c, count);
      } else {
        return hn::PromoteTo(d, load(hn::Rebind<int8_t, hn::ScalableTag<Element>>(), as<int8_t>(pixel) + c, count));
      }
    };
    Vector half[kSide][kSide];
    for (int y = 0; y < kSide; ++y) {
      to_points<kTile>(
          Words(), [&](int x) AVOCET_INLINE { return fetch(job.pixels[y * kSide + x]); },
          [&](int x, Vector v) AVOCET_INLINE { half[y][x] = v; });
    }
    std::byte* out = job.out + c * sizeof(Element);
    for (int x = 0; x < kSide; ++x) {
      to_points<kTile>(
          Words(), [&](int y) AVOCET_INLINE { return half[y][x]; },
          [&](int y, Vector v) AVOCET_INLINE { hn::Store(v, d, as<Element>(out + (y * kSide + x) * stride)); });
    }
  });
}

template <typename Words, int kTile>
void transform_output(const WinogradOutput& given) {
  constexpr int kSide = kTile + 2;
  using Vector = typename Words::Vector;
  const WinogradOutput job = given;
  const SumStore<Words> store_sum(job.bounds);
  for_each_vector(job.channels, [&](int64_t c, int64_t count) AVOCET_INLINE {
    Vector half[kTile][kSide];
    for (int x = 0; x < kSide; ++x) {
      from_points<kTile>(
          Words(),
          [&](int y)
              AVOCET_INLINE { return load_words<Words>(job.in + (y * kSide + x) * job.point_stride + c * kWordBytes); },
          [&](int y, Vector v) AVOCET_INLINE { half[y][x] = v; });
    }
    const Vector bias = load(Words::kTag, as<typename Words::Word>(job.bias) + c, count);
    for (int y = 0; y < job.height; ++y) {
      from_points<kTile>(
          Words(), [&](int x) AVOCET_INLINE { return half[y][x]; },
          [&](int x, Vector v) AVOCET_INLINE {
            if (x >= job.width) return;
            const int64_t at = y * job.line_stride + x * job.pixel_stride + c * kWordBytes;
            if constexpr (std::is_same_v<Words, FloatWords>) {
              v += bias;
              if (job.residual != nullptr) v += load(kF, as<float>(job.residual + at), count);
            } else {
              v = without_scale<kTile>(v) + bias;
            }
            store_sum(v, job.out + at, count);
          });
    }
  });
}

template <typename Words>
constexpr std::array<WinogradKernels::Transforms, 2> kTransforms{
    {{transform_input<Words, 2>, transform_output<Words, 2>}, {transform_input<Words, 4>, transform_output<Words, 4>}}};

}  // namespace

#if HWY_TARGET == HWY_AVX2
constinit const WinogradKernels kWinograd = {kTransforms<FloatWords>, kTransforms<IntegerWords>};
#else
constinit const WinogradKernels kWinograd = {kTransforms<FloatWords>};
#endif

}  // namespace avocet::cpu::AVOCET_SET
HWY_AFTER_NAMESPACE();
