// Element-wise kernels.
#include "drivers/cpu/kernels/functions.h"

HWY_BEFORE_NAMESPACE();
namespace avocet::cpu::AVOCET_SET {
namespace {

// One row of an operand, as words.
template <typename T>
class Row {
 public:
  HWY_INLINE Row(const MapSource& source, int64_t row)
      : data_(as<T>(source.data) + row * source.stride), splat_(source.splat) {}

  HWY_INLINE auto at(int64_t first, int64_t count) const {
    if constexpr (std::is_same_v<T, float>) {
      return load(kF, data_ + first, count);
    } else {
      return load_widened(data_ + first, count);
    }
  }

  HWY_INLINE auto broadcast_at(int64_t first, int64_t count) const {
    return splat_ ? splat(+*data_) : at(first, count);
  }

 private:
  const T* data_;
  bool splat_;
};

// Stores result(a, b, first, count) for each vector of each row. The copy of `map` tells the compiler that no store
// changes it.
template <typename In, typename Result>
HWY_INLINE void map_to_floats(const Map map, const Result& result) {
  for (int64_t row = 0; row < map.rows; ++row) {
    const Row<In> a(map.a, row);
    const Row<In> b(map.b, row);
    float* out = as<float>(map.out) + row * map.out_stride;
    for_each_vector(map.columns,
                    [&](int64_t i, int64_t count) AVOCET_INLINE { store(result(a, b, i, count), kF, out + i, count); });
  }
}

template <typename In, typename Result>
HWY_INLINE void map_to_int8(const Map map, const OutputRange& range, const Result& result) {
  const Narrower narrower(range);
  for (int64_t row = 0; row < map.rows; ++row) {
    const Row<In> a(map.a, row);
    const Row<In> b(map.b, row);
    narrower.store_row(as<int8_t>(map.out) + row * map.out_stride, map.columns,
                       [&](int64_t i, int64_t count) AVOCET_INLINE { return result(a, b, i, count); });
  }
}

// Each defines a kernel from an expression in x, alpha and beta, or in a and b.
#define AVOCET_UNARY(name, expression)                                                              \
  void name##_kernel(const Map& map, const MapParameters& parameters) {                             \
    [[maybe_unused]] const Floats alpha = splat(parameters.alpha);                                  \
    [[maybe_unused]] const Floats beta = splat(parameters.beta);                                    \
    map_to_floats<float>(map, [&](Row<float> row, Row<float>, int64_t i, int64_t n) AVOCET_INLINE { \
      const Floats x = row.at(i, n);                                                                \
      return (expression);                                                                          \
    });                                                                                             \
  }
#define AVOCET_BINARY(name, expression)                                                                   \
  void name##_kernel(const Map& map, const MapParameters&) {                                              \
    map_to_floats<float>(map, [](Row<float> left, Row<float> right, int64_t i, int64_t n) AVOCET_INLINE { \
      const Floats a = left.broadcast_at(i, n);                                                           \
      const Floats b = right.broadcast_at(i, n);                                                          \
      return (expression);                                                                                \
    });                                                                                                   \
  }

HWY_INLINE Floats if_negative(Floats x, Floats then) { return hn::IfThenElse(x < splat(0.0F), then, x); }

HWY_INLINE Floats hard_sigmoid(Floats x, Floats alpha, Floats beta) {
  return clamp(fused(x, alpha, beta), splat(0.0F), splat(1.0F));
}

// Highway's scalar versions of these three differ from its vector ones at negative zero.
#if HWY_TARGET == HWY_SCALAR
AVOCET_UNARY(floor, splat(std::floor(x.raw)))
AVOCET_UNARY(ceil, splat(std::ceil(x.raw)))
AVOCET_UNARY(abs, splat(std::abs(x.raw)))
#else
AVOCET_UNARY(floor, hn::Floor(x))
AVOCET_UNARY(ceil, hn::Ceil(x))
AVOCET_UNARY(abs, hn::Abs(x))
#endif
AVOCET_UNARY(neg, hn::Neg(x))
AVOCET_UNARY(round, round_to_even(x))
AVOCET_UNARY(reciprocal, splat(1.0F) / x)
AVOCET_UNARY(sqrt, hn::Sqrt(x))
AVOCET_UNARY(square, hn::Mul(x, x))
AVOCET_UNARY(exp, exp(x))
AVOCET_UNARY(log, log(x))
AVOCET_UNARY(erf, erf(x))
AVOCET_UNARY(tanh, tanh(x))
AVOCET_UNARY(sigmoid, splat(1.0F) / logistic_divisor(x))
AVOCET_UNARY(softplus, softplus(x))
AVOCET_UNARY(leaky_relu, if_negative(x, hn::Mul(x, alpha)))
AVOCET_UNARY(elu, if_negative(x, expm1(x) * alpha))
AVOCET_UNARY(hard_sigmoid, hard_sigmoid(x, alpha, beta))
AVOCET_UNARY(hard_swish, hard_sigmoid(x, alpha, beta) * x)
AVOCET_UNARY(silu, x / logistic_divisor(x))
AVOCET_UNARY(mish, mish(x))
AVOCET_UNARY(gelu, gelu(x))
AVOCET_UNARY(clamp, clamp(x, alpha, beta))

AVOCET_BINARY(add, a + b)
AVOCET_BINARY(sub, a - b)
AVOCET_BINARY(mul, hn::Mul(a, b))
AVOCET_BINARY(div, a / b)
AVOCET_BINARY(min, minimum(a, b))
AVOCET_BINARY(max, maximum(a, b))
AVOCET_BINARY(prelu, if_negative(a, hn::Mul(a, b)))

void add_int8_kernel(const Map& map, const MapParameters& p) {
  const int shift = p.add.a.shift;
  const Ints multiplier_a = splat(p.add.a.multiplier);
  const Ints multiplier_b = splat(p.add.b.multiplier);
  const Ints bias = splat((1 << (shift - 1)) - p.zero_a * p.add.a.multiplier - p.zero_b * p.add.b.multiplier);
  map_to_int8<int8_t>(map, p.range, [&](Row<int8_t> a, Row<int8_t> b, int64_t i, int64_t n) AVOCET_INLINE {
    return (a.broadcast_at(i, n) * multiplier_a + b.broadcast_at(i, n) * multiplier_b + bias) >> splat(shift);
  });
}

void mul_int8_kernel(const Map& map, const MapParameters& p) {
  const Rescaler rescale(p.product);
  const Ints zero_a = splat(p.zero_a);
  const Ints zero_b = splat(p.zero_b);
  map_to_int8<int8_t>(map, p.range, [&](Row<int8_t> a, Row<int8_t> b, int64_t i, int64_t n) AVOCET_INLINE {
    return rescale((a.broadcast_at(i, n) - zero_a) * (b.broadcast_at(i, n) - zero_b));
  });
}

template <bool kMax>
void choose_int8_kernel(const Map& map, const MapParameters& /*parameters*/) {
  map_to_int8<int8_t>(map, {}, [](Row<int8_t> left, Row<int8_t> right, int64_t i, int64_t n) AVOCET_INLINE {
    const Ints a = left.broadcast_at(i, n);
    const Ints b = right.broadcast_at(i, n);
    return kMax ? hn::Max(a, b) : hn::Min(a, b);
  });
}

void quantize_kernel(const Map& map, const MapParameters& p) {
  const Floats scale = splat(p.alpha);
  map_to_int8<float>(map, p.range, [&](Row<float> x, Row<float>, int64_t i, int64_t n) AVOCET_INLINE {
    // Adding this rounds to even, and leaves the integer in the low bits.
    const Floats rounder = splat(0x1.8p23F);
    const Floats steps = clamp(x.at(i, n) / scale, splat(-256.0F), splat(256.0F));
    return hn::BitCast(kI, hn::IfThenZeroElse(hn::IsNaN(steps), steps) + rounder) - hn::BitCast(kI, rounder);
  });
}

template <typename Byte>
void dequantize_kernel(const Map& map, const MapParameters& p) {
  const Floats scale = splat(p.alpha);
  const Ints zero = splat(p.zero_a);
  map_to_floats<Byte>(map, [&](Row<Byte> x, Row<Byte>, int64_t i, int64_t n)
                               AVOCET_INLINE { return hn::ConvertTo(kF, x.at(i, n) - zero) * scale; });
}

// table[x + 128].
HWY_INLINE Int8s look_up(const int8_t* table, Int8s x) {
#if HWY_TARGET == HWY_AVX3
  // Without VBMI the finest permute is of 16 bits: fetch the pair of entries, then choose one.
  const auto pairs = [&](__m512i index, __mmask32 negative) AVOCET_INLINE {
    const auto half = [&](const int8_t* entries) AVOCET_INLINE {
      return _mm512_permutex2var_epi16(_mm512_loadu_si512(entries), index, _mm512_loadu_si512(entries + 64));
    };
    return _mm512_mask_blend_epi16(negative, half(table + 128), half(table));
  };
  const __m512i of_even = pairs(_mm512_srli_epi16(x.raw, 1), _mm512_test_epi16_mask(x.raw, _mm512_set1_epi16(0x80)));
  const __m512i of_odd = pairs(_mm512_srli_epi16(x.raw, 9), _mm512_movepi16_mask(x.raw));
  constexpr __mmask64 kOddBytes = 0xaaaaaaaaaaaaaaaa;
  return Int8s{_mm512_mask_blend_epi8(_mm512_test_epi8_mask(x.raw, _mm512_set1_epi8(1)),
                                      _mm512_mask_blend_epi8(kOddBytes, of_even, _mm512_slli_epi16(of_odd, 8)),
                                      _mm512_mask_blend_epi8(kOddBytes, _mm512_srli_epi16(of_even, 8), of_odd))};
#elif HWY_TARGET == HWY_AVX2
  // The saturating addition sets the top bit, which selects zero, unless the index lies in this row of 16 entries.
  __m256i index = _mm256_xor_si256(x.raw, _mm256_set1_epi8(-128));
  Int8s found = hn::Zero(kB);
  AVOCET_UNROLL
  for (int row = 0; row < 16; ++row) {
    found |= Int8s{
        _mm256_shuffle_epi8(hn::LoadDup128(kB, table + 16 * row).raw, _mm256_adds_epu8(index, _mm256_set1_epi8(0x70)))};
    index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
  }
  return found;
#elif HWY_TARGET == HWY_NEON
  const uint8x16_t index = vreinterpretq_u8_s8(x.raw);
  int8x16_t found = vqtbl4q_s8(vld1q_s8_x4(table + 128), index);
  found = vqtbx4q_s8(found, vld1q_s8_x4(table + 192), veorq_u8(index, vdupq_n_u8(0x40)));
  found = vqtbx4q_s8(found, vld1q_s8_x4(table), veorq_u8(index, vdupq_n_u8(0x80)));
  return Int8s(vqtbx4q_s8(found, vld1q_s8_x4(table + 64), veorq_u8(index, vdupq_n_u8(0xc0))));
#else
  return Int8s(table[x.raw + 128]);
#endif
}

void table_kernel(const Map& map, const MapParameters& p) {
  // A copy, which no store can change, may stay in registers.
  HWY_ALIGN int8_t table[256];
  std::memcpy(table, p.table, sizeof table);
  for (int64_t row = 0; row < map.rows; ++row) {
    const int8_t* in = as<int8_t>(map.a.data) + row * map.a.stride;
    int8_t* out = as<int8_t>(map.out) + row * map.out_stride;
    for_each_vector<kLanesOf<int8_t>>(map.columns, [&](int64_t i, int64_t count) AVOCET_INLINE {
      store(look_up(table, load(kB, in + i, count)), kB, out + i, count);
    });
  }
}

}  // namespace

constinit const MapKernels kMap = {
    .abs = abs_kernel,
    .neg = neg_kernel,
    .floor = floor_kernel,
    .ceil = ceil_kernel,
    .round = round_kernel,
    .reciprocal = reciprocal_kernel,
    .sqrt = sqrt_kernel,
    .square = square_kernel,
    .exp = exp_kernel,
    .log = log_kernel,
    .erf = erf_kernel,
    .tanh = tanh_kernel,
    .sigmoid = sigmoid_kernel,
    .softplus = softplus_kernel,
    .leaky_relu = leaky_relu_kernel,
    .elu = elu_kernel,
    .hard_sigmoid = hard_sigmoid_kernel,
    .hard_swish = hard_swish_kernel,
    .silu = silu_kernel,
    .mish = mish_kernel,
    .gelu = gelu_kernel,
    .clamp = clamp_kernel,
    .add = add_kernel,
    .sub = sub_kernel,
    .mul = mul_kernel,
    .div = div_kernel,
    .min = min_kernel,
    .max = max_kernel,
    .prelu = prelu_kernel,
    .add_int8 = add_int8_kernel,
    .mul_int8 = mul_int8_kernel,
    .min_int8 = choose_int8_kernel<false>,
    .max_int8 = choose_int8_kernel<true>,
    .table = table_kernel,
    .quantize = quantize_kernel,
    .dequantize_int8 = dequantize_kernel<int8_t>,
    .dequantize_uint8 = dequantize_kernel<uint8_t>,
};

}  // namespace avocet::cpu::AVOCET_SET
HWY_AFTER_NAMESPACE();
