// The matrix microkernels, with what feeds them and what rescales their sums.
#include "drivers/cpu/kernels/words.h"

#if AVOCET_A53
#include "drivers/cpu/kernels/cortex_a53.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace avocet::cpu::AVOCET_SET {
namespace {

// The sums of a tile, one step of its panel and one activation fill the 16 or 32 vector registers.
#if AVOCET_A53
constexpr int64_t kTileRows = a53::kFloatRows;
constexpr int64_t kTileVectors = a53::kFloatVectors;
#else
constexpr int64_t kTileRows = HWY_TARGET == HWY_SCALAR ? 2 : 6;
constexpr int64_t kTileVectors = HWY_TARGET == HWY_AVX2 ? 2 : 4;
#endif

// The first tiles of a product each fetch this share of what follows the panel, which is the next one to be used.
constexpr int64_t kPrefetchShares = 4;

// With kWhole, the columns fill their vectors.
template <typename Words, int64_t kRows, int64_t kVectors, bool kWhole>
HWY_INLINE void multiply_tile(const PanelProduct& p, int64_t first_row, const std::byte* upcoming) {
  typename Words::Vector sums[kRows][kVectors];
  const int64_t last_count = p.columns - (kVectors - 1) * kLanes;
  const auto count_of = [&](int64_t v) AVOCET_INLINE { return kWhole || v + 1 < kVectors ? kLanes : last_count; };
  const std::byte* rows[kRows];
  AVOCET_UNROLL
  for (int64_t r = 0; r < kRows; ++r) {
    rows[r] = p.left + (first_row + r) * p.left_stride;
  }
  const std::byte* start = p.start + first_row * p.start_stride;
  AVOCET_UNROLL
  for (int64_t r = 0, at = 0; r < kRows; ++r, at = opaque(at + p.start_stride)) {
    AVOCET_UNROLL
    for (int64_t v = 0; v < kVectors; ++v)
      sums[r][v] = load(Words::kTag, as<typename Words::Word>(start + at) + v * kLanes, count_of(v));
  }

  int64_t k = 0;
#if AVOCET_A53
  if constexpr (kRows == kTileRows && kVectors == kTileVectors)
    k = a53::multiply_floats(sums, rows, p.panel, p.depth_bytes);
#endif
  const std::byte* panel = p.panel + k * kVectors * kLanes;
  for (const int64_t depth = p.depth_bytes; k < depth; k += kWordBytes, panel += kVectors * kVectorBytes) {
    typename Words::Vector weights[kVectors];
    AVOCET_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) weights[v] = load_words<Words>(panel + v * kVectorBytes);
    __builtin_prefetch(upcoming + k * (kVectors * kLanes / kPrefetchShares), 0, 2);
    AVOCET_UNROLL
    for (int64_t r = 0; r < kRows; ++r) {
      typename Words::Word word;
      std::memcpy(&word, rows[r] + k, sizeof word);
      AVOCET_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) sums[r][v] = Words::dot(sums[r][v], splat(word), weights[v]);
    }
  }

  const int64_t stride = p.out_stride;
  if constexpr (std::is_same_v<Words, FloatWords>) {
    if (p.residual != nullptr) {
      AVOCET_UNROLL
      for (int64_t r = 0, at = first_row * stride; r < kRows; ++r, at = opaque(at + stride)) {
        const auto* residual = as<float>(p.residual + at);
        AVOCET_UNROLL
        for (int64_t v = 0; v < kVectors; ++v) sums[r][v] += load(kF, residual + v * kLanes, count_of(v));
      }
    }
  }
  std::byte* out = p.out + first_row * stride;
  const auto store_all = [&](const auto& store_sum) AVOCET_INLINE {
    AVOCET_UNROLL
    for (int64_t r = 0, at = 0; r < kRows; ++r, at = opaque(at + stride)) {
      AVOCET_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) store_sum(sums[r][v], out + at + v * kVectorBytes, count_of(v));
    }
  };
  if (kWhole && p.bounds == nullptr) {
    store_all([](auto sum, std::byte* to, int64_t)
                  AVOCET_INLINE { hn::StoreU(sum, Words::kTag, as<typename Words::Word>(to)); });
  } else {
    store_all(SumStore<Words>(p.bounds));
  }
}

template <typename Words, int64_t kRows, int64_t kVectors>
void multiply_any_tile(const PanelProduct& p, int64_t first_row, const std::byte* upcoming) {
  multiply_tile<Words, kRows, kVectors, false>(p, first_row, upcoming);
}

HWY_INLINE const std::byte* upcoming_share(const PanelProduct& p, int64_t vectors, int64_t tile) {
  const int64_t panel_bytes = vectors * kLanes * p.depth_bytes;
  if (p.upcoming != nullptr)
    return tile < kPrefetchShares / 2 ? p.upcoming + tile * (panel_bytes / kPrefetchShares) : p.panel;
  return p.panel + (tile < kPrefetchShares ? panel_bytes + tile * (panel_bytes / kPrefetchShares) : 0);
}

// In a shallow product, whatever surrounds a tile costs as much as its multiplications.
template <typename Words>
HWY_NOINLINE void multiply_whole_tiles(const PanelProduct& p, int64_t tiles) {
  for (int64_t tile = 0; tile < tiles; ++tile) {
    multiply_tile<Words, kTileRows, kTileVectors, true>(p, opaque(tile * kTileRows),
                                                        upcoming_share(p, kTileVectors, tile));
  }
}

using Tile = void (*)(const PanelProduct&, int64_t first_row, const std::byte* upcoming);

// By vectors, then by rows.
template <typename Words, size_t... kIndex>
constexpr std::array<Tile, sizeof...(kIndex)> all_tiles(std::index_sequence<kIndex...> /*indices*/) {
  return {multiply_any_tile<Words, kIndex % kTileRows + 1, kIndex / kTileRows + 1>...};
}

template <typename Words>
void multiply(const PanelProduct& p) {
  static constexpr auto kTiles = all_tiles<Words>(std::make_index_sequence<kTileRows * kTileVectors>());
  const int64_t vectors = (p.columns + kLanes - 1) / kLanes;
  int64_t tile = 0;
  if (p.columns == kTileVectors * kLanes && p.rows >= kTileRows) {
    const int64_t rest = p.rows % kTileRows;
    tile = p.rows / kTileRows - (AVOCET_A53 || rest == 0 || rest >= 4 ? 0 : 1);
    multiply_whole_tiles<Words>(p, tile);
  }
  for (int64_t row = tile * kTileRows; row < p.rows; ++tile) {
    // The last two tiles share their rows, since a tile of one or two rows cannot hide the latency of its sums.
    // The A53 is quick on whole tiles alone.
    const int64_t left = p.rows - row;
    const int64_t rows = left <= kTileRows ? left : AVOCET_A53 ? kTileRows : std::min(kTileRows, (left + 1) / 2);
    kTiles[(vectors - 1) * kTileRows + rows - 1](p, row, upcoming_share(p, vectors, tile));
    row += rows;
  }
}

#if HWY_TARGET == HWY_AVX2
// Weights are kept as bytes, which halves their memory and its traffic, and are widened once for all of a product's
// rows.
void widen_and_multiply(const PanelProduct& given) {
  const hn::ScalableTag<int16_t> d;
  HWY_ALIGN int16_t panel[kMostDepthBytes / 2 * kTileVectors * kLanes];
  const int64_t count = given.depth_bytes / 2 * ((given.columns + kLanes - 1) / kLanes * kLanes);
  const auto* bytes = as<int8_t>(given.panel);
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i += kLanesOf<int16_t>)
    hn::Store(hn::PromoteTo(d, hn::LoadU(hn::Full128<int8_t>(), bytes + i)), d, panel + i);
  PanelProduct p = given;
  p.panel = as<std::byte>(panel);
  p.upcoming = given.panel + count;
  multiply<IntegerWords>(p);
}
#endif

// Stores convert(vector of `in`) for each row, with `kGrowth` output bytes for each input byte.
template <int64_t kGrowth, typename D, typename Convert>
HWY_INLINE void convert_rows(const RowCopy copy, D d, const Convert& convert) {
  constexpr int64_t kStep = hn::MaxLanes(D()) * sizeof(hn::TFromD<D>);
  const auto put = [&](hn::Vec<D> vector, std::byte* out) AVOCET_INLINE {
    const auto converted = convert(vector);
    using Out = hn::DFromV<decltype(converted)>;
    hn::StoreU(converted, Out(), as<hn::TFromD<Out>>(out));
  };
  const auto for_each_row = [&](const auto& body) AVOCET_INLINE {
    for (int64_t row = 0; row < copy.rows; ++row)
      body(copy.in + row * copy.in_stride, copy.out + row * copy.out_stride);
  };
  const auto whole = [&](const std::byte* in) AVOCET_INLINE { return hn::LoadU(d, as<hn::TFromD<D>>(in)); };
  if (copy.limit - copy.in < (copy.rows - 1) * copy.in_stride + copy.bytes + kStep) {
    for_each_row([&](const std::byte* in, std::byte* out) AVOCET_INLINE {
      for (int64_t i = 0; i < copy.bytes; i += kStep) put(load_before(d, in + i, copy.limit), out + i * kGrowth);
    });
  } else if (copy.bytes <= kStep) {
    for_each_row([&](const std::byte* in, std::byte* out) AVOCET_INLINE { put(whole(in), out); });
  } else {
    for_each_row([&](const std::byte* in, std::byte* out) AVOCET_INLINE {
      put(whole(in), out);
      put(whole(in + kStep), out + kStep * kGrowth);
      for (int64_t i = 2 * kStep; i < copy.bytes; i += kStep) put(whole(in + i), out + i * kGrowth);
    });
  }
}

// A window's taps often come in runs of a few bytes, where a wide store would mostly straddle cache lines in vain.
template <typename T, int64_t kGrowth, typename Convert>
HWY_INLINE void convert_rows(const RowCopy& copy, const Convert& convert) {
  constexpr size_t kMost = kLanesOf<hwy::SignedFromSize<sizeof(T) * kGrowth>>;
  if (kVectorBytes > 16 && copy.bytes * kGrowth <= 16) {
    convert_rows<kGrowth>(copy, hn::CappedTag<T, std::min<size_t>(kMost, 16 / kGrowth / sizeof(T))>(), convert);
  } else if (kVectorBytes > 32 && copy.bytes * kGrowth <= 32) {
    convert_rows<kGrowth>(copy, hn::CappedTag<T, std::min<size_t>(kMost, 32 / kGrowth / sizeof(T))>(), convert);
  } else {
    convert_rows<kGrowth>(copy, hn::CappedTag<T, kMost>(), convert);
  }
}

void copy_floats(const RowCopy& copy) {
  convert_rows<float, 1>(copy, [](auto x) AVOCET_INLINE { return x; });
}

constexpr int64_t kIntegerBytes = AVOCET_A53 ? 1 : kWordBytes / IntegerWords::kElements;

void copy_integers(const RowCopy& copy) {
  using Element = hwy::SignedFromSize<kIntegerBytes>;
  convert_rows<int8_t, kIntegerBytes>(copy, [](auto x) AVOCET_INLINE {
    const hn::Rebind<Element, hn::DFromV<decltype(x)>> d;
    if constexpr (sizeof(hn::TFromV<decltype(x)>) == sizeof(Element)) {
      return x ^ hn::Set(d, static_cast<Element>(IntegerWords::kOffset));
    } else {
      return hn::PromoteTo(d, x);
    }
  });
}

// The rescales of one vector of columns.
struct AnyRescaler : Rescaler {
  HWY_INLINE AnyRescaler(const RescaleBlock& block, int64_t column)
      : Rescaler(hn::LoadU(kI, &block.left[column]), hn::LoadU(kI, &block.multiplier[column]),
                 hn::LoadU(kI, &block.right[column])) {}
};

#if HWY_TARGET != HWY_NEON
struct UnshiftedRescaler : AnyRescaler {
  HWY_INLINE UnshiftedRescaler(const RescaleBlock& block, int64_t column) : AnyRescaler(block, column) {}
  HWY_INLINE Ints operator()(Ints sum) const { return without_left_shift(sum); }
};
#else
class UnshiftedRescaler {
 public:
  // The doubling multiplication leaves one more bit to shift out.
  HWY_INLINE UnshiftedRescaler(const RescaleBlock& block, int64_t column)
      : multiplier_(hn::LoadU(kI, &block.multiplier[column])),
        shift_(splat(-1) - hn::LoadU(kI, &block.right[column])) {}

  HWY_INLINE Ints operator()(Ints sum) const {
    return Ints(vrshlq_s32(vqdmulhq_s32(sum.raw, multiplier_.raw), shift_.raw));
  }

 private:
  Ints multiplier_, shift_;
};
#endif

#if AVOCET_X86
// The factor and the sum are exact as floats. Rounding sum * factor + 1/2 downward never crosses an integer, so its
// floor is the exact result.
class FloatRescaler {
 public:
  HWY_INLINE FloatRescaler(const RescaleBlock& block, int64_t column) : factor_(hn::LoadU(kF, &block.factor[column])) {}

  HWY_INLINE Ints operator()(Ints sum) const {
#if HWY_TARGET == HWY_AVX3
    constexpr int kDown = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
    return Ints{_mm512_cvt_roundps_epi32(
        _mm512_fmadd_round_ps(hn::ConvertTo(kF, sum).raw, factor_.raw, splat(0.5F).raw, kDown), kDown)};
#else
    return Ints{_mm256_cvtps_epi32(fused(hn::ConvertTo(kF, sum), factor_, splat(0.5F)).raw)};  // the caller rounds down
#endif
  }

 private:
  Floats factor_;
};
#endif

template <typename Rescale>
HWY_NOINLINE void rescale_with(const SumRescale& given) {
  const SumRescale job = given;
  const Narrower narrower(job.range);
  int64_t c = 0;
  for (; c + 4 * kLanes <= job.columns; c += 4 * kLanes) {
    const Rescale rescale[] = {{*job.rescales, c},
                               {*job.rescales, c + kLanes},
                               {*job.rescales, c + 2 * kLanes},
                               {*job.rescales, c + 3 * kLanes}};
    for (int64_t row = 0; row < job.rows; ++row) {
      const auto result = [&](int64_t v) AVOCET_INLINE {
        return rescale[v](hn::LoadU(kI, job.sums + row * job.sums_stride + c + v * kLanes));
      };
      narrower.store_four(result(0), result(1), result(2), result(3), job.out + row * job.out_stride + c);
    }
  }
  for (; c < job.columns; c += kLanes) {
    const Rescale rescale(*job.rescales, c);
    const auto result = [&](int64_t row)
                            AVOCET_INLINE { return rescale(hn::LoadU(kI, job.sums + row * job.sums_stride + c)); };
    int64_t row = 0;
    // Narrowing four vectors costs little more than narrowing one.
    for (; row + 4 <= job.rows && c + kLanes <= job.columns; row += 4) {
      HWY_ALIGN int8_t bytes[4][kLanes];
      narrower.store_four(result(row), result(row + 1), result(row + 2), result(row + 3), as<int8_t>(bytes));
      AVOCET_UNROLL
      for (int64_t i = 0; i < 4; ++i) std::memcpy(job.out + (row + i) * job.out_stride + c, bytes[i], kLanes);
    }
    for (; row < job.rows; ++row) narrower.store_one(result(row), job.out + row * job.out_stride + c, job.columns - c);
  }
}

void rescale_sums(const SumRescale& job) {
  if (job.rescales->shifts_left) return rescale_with<AnyRescaler>(job);
#if HWY_TARGET == HWY_AVX3
  if (job.rescales->suits_floats) return rescale_with<FloatRescaler>(job);
#elif HWY_TARGET == HWY_AVX2
  if (job.rescales->suits_floats) {
    const unsigned control = _mm_getcsr();
    _mm_setcsr((control & ~_MM_ROUND_MASK) | _MM_ROUND_DOWN);
    rescale_with<FloatRescaler>(job);
    return _mm_setcsr(control);
  }
#endif
  rescale_with<UnshiftedRescaler>(job);
}

struct Tiles {
  int64_t rows;
  int64_t columns;
  int64_t group;
  void (*multiply)(const PanelProduct&);
};

#if AVOCET_A53
constexpr Tiles kIntegerTiles{a53::kIntegerRows, kLanes, a53::kIntegerGroup, a53::multiply_integers};
#else
constexpr Tiles kIntegerTiles{kTileRows, kTileVectors* kLanes, IntegerWords::kElements, multiply<IntegerWords>};
#endif

constexpr Arithmetic integers(int64_t weight_bytes, void (*kernel)(const PanelProduct&)) {
  return {.lanes = kLanes,
          .tile_rows = kIntegerTiles.rows,
          .panel_columns = kIntegerTiles.columns,
          .element_bytes = kIntegerBytes,
          .weight_bytes = weight_bytes,
          .group = kIntegerTiles.group,
          .offset = IntegerWords::kOffset,
          .taps_per_word = IntegerWords::kElements,
          .copy_rows = copy_integers,
          .multiply = kernel,
          .spread_line = spread_integers,
          .depthwise = depthwise_integers,
          .direct = direct_integers};
}

}  // namespace

constinit const MatrixKernels kMatrix = {
    .floats = {.lanes = kLanes,
               .tile_rows = kTileRows,
               .panel_columns = kTileVectors * kLanes,
               .element_bytes = sizeof(float),
               .weight_bytes = sizeof(float),
               .group = 1,
               .offset = 0,
               .taps_per_word = 1,
               .copy_rows = copy_floats,
               .multiply = multiply<FloatWords>,
               .spread_line = spread_floats,
               .depthwise = depthwise_floats,
               .direct = direct_floats},
#if HWY_TARGET == HWY_AVX2
    .integers = integers(1, widen_and_multiply),
#else
    .integers = integers(kIntegerBytes, kIntegerTiles.multiply),
#endif
    .wide_integers = integers(kIntegerBytes, kIntegerTiles.multiply),
    .rescale_sums = rescale_sums,
};

}  // namespace avocet::cpu::AVOCET_SET
HWY_AFTER_NAMESPACE();
