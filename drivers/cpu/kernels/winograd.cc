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
HWY_INLINE void to_points(const Get& d, const Put& put) {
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
HWY_INLINE void from_points(const Get& m, const Put& put) {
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

template <int kTile>
void transform_input(const WinogradInput& job) {
  constexpr int kSide = kTile + 2;
  const int64_t stride = job.point_stride;
  for_each_vector(job.channels, [&](int64_t c, int64_t count) AVOCET_INLINE {
    Floats half[kSide][kSide];
    for (int y = 0; y < kSide; ++y) {
      to_points<kTile>([&](int x) AVOCET_INLINE { return load(kF, job.pixels[y * kSide + x] + c, count); },
                       [&](int x, Floats v) AVOCET_INLINE { half[y][x] = v; });
    }
    float* out = job.out + c;
    for (int x = 0; x < kSide; ++x) {
      to_points<kTile>([&](int y) AVOCET_INLINE { return half[y][x]; },
                       [&](int y, Floats v) AVOCET_INLINE { hn::Store(v, kF, out + (y * kSide + x) * stride); });
    }
  });
}

template <int kTile>
void transform_output(const WinogradOutput& given) {
  constexpr int kSide = kTile + 2;
  const WinogradOutput job = given;
  const SumStore<FloatWords> store_sum(job.bounds);
  for_each_vector(job.channels, [&](int64_t c, int64_t count) AVOCET_INLINE {
    Floats half[kTile][kSide];
    for (int x = 0; x < kSide; ++x) {
      from_points<kTile>([&](int y)
                             AVOCET_INLINE { return hn::Load(kF, job.in + (y * kSide + x) * job.point_stride + c); },
                         [&](int y, Floats v) AVOCET_INLINE { half[y][x] = v; });
    }
    const Floats bias = load(kF, job.bias + c, count);
    for (int y = 0; y < job.height; ++y) {
      from_points<kTile>([&](int x) AVOCET_INLINE { return half[y][x]; },
                         [&](int x, Floats v) AVOCET_INLINE {
                           if (x >= job.width) return;
                           const int64_t at = y * job.line_stride + x * job.pixel_stride + c * kWordBytes;
                           v += bias;
                           if (job.residual != nullptr) v += load(kF, as<float>(job.residual + at), count);
                           store_sum(v, job.out + at, count);
                         });
    }
  });
}

}  // namespace

constinit const WinogradKernels kWinograd = {.input = {transform_input<2>, transform_input<4>},
                                             .output = {transform_output<2>, transform_output<4>}};

}  // namespace avocet::cpu::AVOCET_SET
HWY_AFTER_NAMESPACE();
