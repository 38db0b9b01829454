// Element-wise kernels.

// This interleaves the long chains of neighbouring vectors, as g++ does by default on ARM.
#if defined(__x86_64__) && !defined(__clang__)
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif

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
template <typename In, int64_t kTogether = 1, typename Result>
HWY_INLINE void map_to_floats(const Map map, const Result& result) {
  for (int64_t row = 0; row < map.rows; ++row) {
    const Row<In> a(map.a, row);
    const Row<In> b(map.b, row);
    float* out = as<float>(map.out) + row * map.out_stride;
    int64_t first = 0;
    for (; kTogether > 1 && first + kTogether * kLanes <= map.columns; first += kTogether * kLanes) {
      Floats results[kTogether];
      AVOCET_UNROLL
      for (int64_t v = 0; v < kTogether; ++v) results[v] = result(a, b, first + v * kLanes, kLanes);
      AVOCET_UNROLL
      for (int64_t v = 0; v < kTogether; ++v) hn::StoreU(results[v], kF, out + first + v * kLanes);
    }
    for_each_vector(map.columns - first, [&](int64_t i, int64_t count) AVOCET_INLINE {
      store(result(a, b, first + i, count), kF, out + first + i, count);
    });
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
#define AVOCET_UNARY_OF(together, name, expression)                                                           \
  void name##_kernel(const Map& map, const MapParameters& parameters) {                                       \
    [[maybe_unused]] const Floats alpha = splat(parameters.alpha);                                            \
    [[maybe_unused]] const Floats beta = splat(parameters.beta);                                              \
    map_to_floats<float, together>(map, [&](Row<float> row, Row<float>, int64_t i, int64_t n) AVOCET_INLINE { \
      const Floats x = row.at(i, n);                                                                          \
      return (expression);                                                                                    \
    });                                                                                                       \
  }
#define AVOCET_UNARY(name, expression) AVOCET_UNARY_OF(1, name, expression)
// Each step of an activation waits for the one before it, so several vectors go together.
#define AVOCET_ACTIVATION(name, expression) AVOCET_UNARY_OF(kLanes == 1 ? 1 : 4, name, expression)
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
AVOCET_UNARY(cube, hn::Mul(x, x) * x)
AVOCET_UNARY(fractional_power, exp(log(hn::IfThenElse(x == splat(-kInfinity), hn::Neg(x), x)) * alpha))
AVOCET_ACTIVATION(exp, exp(x))
AVOCET_UNARY(log, log(x))
AVOCET_UNARY(erf, erf(x))
AVOCET_ACTIVATION(tanh, tanh(x))
AVOCET_ACTIVATION(sigmoid, sigmoid(x))
AVOCET_UNARY(softplus, softplus(x))
AVOCET_ACTIVATION(leaky_relu, if_negative(x, hn::Mul(x, alpha)))
AVOCET_UNARY(elu, if_negative(x, expm1(x) * alpha))
AVOCET_UNARY(hard_sigmoid, hard_sigmoid(x, alpha, beta))
AVOCET_ACTIVATION(hard_swish, hard_sigmoid(x, alpha, beta) * x)
AVOCET_ACTIVATION(silu, x / logistic_divisor(x))
AVOCET_ACTIVATION(mish, mish(x))
AVOCET_ACTIVATION(gelu, gelu(x))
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

// table[x + 128]. For AVX2, each row of 16 entries but the first of a half is held as its difference from the one
// before.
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
  // A negative index selects zero, so the rows of each half take part up to the one in which the index lies.
  Int8s index = x & hn::Set(kB, 0x7f);
  Int8s halves[2] = {hn::Zero(kB), hn::Zero(kB)};
  AVOCET_UNROLL
  for (int row = 0; row < 8; ++row, index -= hn::Set(kB, 16)) {
    AVOCET_UNROLL
    for (int half = 0; half < 2; ++half) {
      halves[half] ^= hn::TableLookupBytesOr0(hn::LoadDup128(kB, table + 128 * half + 16 * row), index);
      asm("" : "+x"(halves[half].raw), "+x"(index.raw));
    }
  }
  return Int8s{_mm256_blendv_epi8(halves[1].raw, halves[0].raw, x.raw)};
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
#if HWY_TARGET == HWY_AVX2
  const hn::Full128<int8_t> d;
  AVOCET_UNROLL
  for (int at = 0; at < 256; at += 16) {
    hn::Store(hn::LoadU(d, p.table + at) ^ (at % 128 == 0 ? hn::Zero(d) : hn::LoadU(d, p.table + at - 16)), d,
              table + at);
  }
#else
  std::memcpy(table, p.table, sizeof table);
#endif
  for (int64_t row = 0; row < map.rows; ++row) {
    const int8_t* in = as<int8_t>(map.a.data) + row * map.a.stride;
    int8_t* out = as<int8_t>(map.out) + row * map.out_stride;
    for_each_vector<kLanesOf<int8_t>>(map.columns, [&](int64_t i, int64_t count) AVOCET_INLINE {
      store(look_up(table, load(kB, in + i, count)), kB, out + i, count);
    });
  }
}

// next(x, s, h, c) gives the new h, from functions that load a part of the gates and of the sums.
template <typename Next>
HWY_INLINE void step_cell(const Cell cell, const Next& next) {
  for_each_vector(cell.hidden, [&](int64_t i, int64_t n) AVOCET_INLINE {
    const auto x = [&](int64_t part) AVOCET_INLINE { return load(kF, cell.gates + part * cell.hidden + i, n); };
    const auto s = [&](int64_t part) AVOCET_INLINE { return load(kF, cell.sums + part * cell.hidden + i, n); };
    Floats c = load(kF, cell.c + i, n);
    const Floats h = next(x, s, load(kF, cell.h + i, n), c);
    store(c, kF, cell.c + i, n);
    store(h, kF, cell.h + i, n);
    store(h, kF, cell.out + i, n);
  });
}

void tanh_cell(const Cell& cell) {
  step_cell(cell, [](auto x, auto s, Floats, Floats&) AVOCET_INLINE { return tanh(x(0) + s(0)); });
}

void relu_cell(const Cell& cell) {
  step_cell(cell, [](auto x, auto s, Floats, Floats&) AVOCET_INLINE { return larger(x(0) + s(0), splat(0.0F)); });
}

void gru_cell(const Cell& cell) {
  step_cell(cell, [](auto x, auto s, Floats h, Floats&) AVOCET_INLINE {
    const Floats next = tanh(fused(sigmoid(x(0) + s(0)), s(2), x(2)));
    return fused(sigmoid(x(1) + s(1)), h - next, next);
  });
}

void lstm_cell(const Cell& cell) {
  step_cell(cell, [](auto x, auto s, Floats, Floats& c) AVOCET_INLINE {
    c = fused(sigmoid(x(1) + s(1)), c, sigmoid(x(0) + s(0)) * tanh(x(2) + s(2)));
    return sigmoid(x(3) + s(3)) * tanh(c);
  });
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
    .cube = cube_kernel,
    .fractional_power = fractional_power_kernel,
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
    .cells = {tanh_cell, relu_cell, gru_cell, lstm_cell},
};

}  // namespace avocet::cpu::AVOCET_SET
HWY_AFTER_NAMESPACE();
