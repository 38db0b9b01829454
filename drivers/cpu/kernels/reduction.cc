// Pooling, reductions and softmax. The order of every float sum is independent of the width of a vector.
#include "drivers/cpu/kernels/functions.h"

HWY_BEFORE_NAMESPACE();
namespace avocet::cpu::AVOCET_SET {
namespace {

// Floats are summed in pieces of this many terms, so that a long sum does not drown its last ones.
constexpr int64_t kPieceTerms = 128;

// A row is reduced as this many interleaved sequences.
constexpr int64_t kRowLanes = 16;

struct Sum {
  static HWY_INLINE Floats identity() { return splat(0.0F); }
  static HWY_INLINE Floats combine(Floats a, Floats b) { return a + b; }
};

struct Least {
  static HWY_INLINE Floats identity() { return splat(kInfinity); }
  static HWY_INLINE Floats combine(Floats a, Floats b) { return minimum(a, b); }
};

struct Greatest {
  static HWY_INLINE Floats identity() { return splat(-kInfinity); }
  static HWY_INLINE Floats combine(Floats a, Floats b) { return maximum(a, b); }
};

struct GreatestNumber : Greatest {
  static HWY_INLINE Floats combine(Floats a, Floats b) { return larger(a, b); }
};

struct GreatestInt8 {
  static HWY_INLINE Int8s identity() { return hn::Set(kB, -128); }
  static HWY_INLINE Int8s combine(Int8s a, Int8s b) { return hn::Max(a, b); }
};

struct SumInt8 {
  static HWY_INLINE Ints identity() { return splat(0); }
  static HWY_INLINE Ints combine(Ints a, Ints b) { return a + b; }
  static HWY_INLINE Ints combine(Ints a, hn::Vec<decltype(kNarrow<int8_t>)> b) { return a + hn::PromoteTo(kI, b); }
};

// Calls finish(total, out, count) for each vector of each pixel. Several vectors share each pass over the taps, which
// hides the latency of their totals; the last one stands in for any that are lacking.
template <typename Reduction, typename D, typename Finish>
HWY_INLINE void reduce_windows(const WindowRun& given, D d, const Finish& finish) {
  using T = hn::TFromD<D>;
  using Total = decltype(Reduction::identity());
  constexpr int kVectors = 4;
  const WindowRun run = given;
  for (int64_t pixel = 0, c = 0; pixel < run.pixels;) {
    Total totals[kVectors];
    int64_t corners[kVectors];
    int64_t places[kVectors];
    int64_t counts[kVectors];
    AVOCET_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      totals[v] = Reduction::identity();
      counts[v] = pixel < run.pixels ? run.channels - c : 0;
      corners[v] = v > 0 && counts[v] == 0 ? corners[v - 1] : pixel * run.pixel_stride + c * int64_t{sizeof(T)};
      places[v] = pixel * run.channels + c;
      c += hn::MaxLanes(d);
      if (c >= run.channels) {
        c = 0;
        ++pixel;
      }
    }
    for (int64_t z = 0; z < run.taps[0]; ++z) {
      for (int64_t y = 0; y < run.taps[1]; ++y) {
        const std::byte* line = run.in + z * run.tap_strides[0] + y * run.tap_strides[1];
        for (int64_t x = 0; x < run.taps[2];) {
          Total pieces[kVectors];
          AVOCET_UNROLL
          for (Total& piece : pieces) piece = Reduction::identity();
          for (const int64_t end = std::min(x + kPieceTerms, run.taps[2]); x < end; ++x) {
            const std::byte* tap = line + opaque(x * run.tap_strides[2]);
            AVOCET_UNROLL
            for (int v = 0; v < kVectors; ++v)
              pieces[v] = Reduction::combine(pieces[v], load_before(d, tap + corners[v], run.limit));
          }
          AVOCET_UNROLL
          for (int v = 0; v < kVectors; ++v) totals[v] = Reduction::combine(totals[v], pieces[v]);
        }
      }
    }
    AVOCET_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      if (counts[v] > 0) finish(totals[v], as<T>(run.out) + places[v], counts[v]);
    }
  }
}

// The usual maximum: windows in a plane, over pixels of whole pairs of vectors. Returns false for any other.
template <typename Reduction, typename D>
HWY_INLINE bool pool_pairs(const WindowRun& given, D d) {
  using T = hn::TFromD<D>;
  constexpr int64_t kStep = hn::MaxLanes(D());
  const WindowRun run = given;
  if (run.taps[0] != 1 || run.channels % (2 * kStep) != 0) return false;
  T* out = as<T>(run.out);
  for (int64_t pixel = 0; pixel < run.pixels; ++pixel) {
    for (int64_t c = 0; c < run.channels; c += 2 * kStep, out += 2 * kStep) {
      auto low = Reduction::identity();
      auto high = low;
      for (int64_t y = 0; y < run.taps[1]; ++y) {
        const std::byte* line = run.in + pixel * run.pixel_stride + y * run.tap_strides[1];
        for (int64_t x = 0; x < run.taps[2]; ++x) {
          const T* tap = as<T>(line + x * run.tap_strides[2]) + c;
          low = Reduction::combine(low, hn::LoadU(d, tap));
          high = Reduction::combine(high, hn::LoadU(d, tap + kStep));
        }
      }
      hn::StoreU(low, d, out);
      hn::StoreU(high, d, out + kStep);
    }
  }
  return true;
}

template <typename Reduction>
void reduce_floats(const WindowRun& run) {
  if (std::is_same_v<Reduction, GreatestNumber> && pool_pairs<Reduction>(run, kF)) return;
  const Floats divisor = splat(run.divisor);
  reduce_windows<Reduction>(run, kF, [&](Floats total, float* out, int64_t count) AVOCET_INLINE {
    store(std::is_same_v<Reduction, Sum> ? total / divisor : total, kF, out, count);
  });
}

void max_pool_int8(const WindowRun& run) {
  if (pool_pairs<GreatestInt8>(run, kB)) return;
  reduce_windows<GreatestInt8>(
      run, kB, [](Int8s total, int8_t* out, int64_t count) AVOCET_INLINE { store(total, kB, out, count); });
}

void average_int8(const WindowRun& run) {
  const Rescaler rescale(run.rescale);
  const Narrower narrower(run.range);
  const Ints bias = splat(run.bias);
  reduce_windows<SumInt8>(run, kNarrow<int8_t>, [&](Ints total, int8_t* out, int64_t count) AVOCET_INLINE {
    narrower.store_one(rescale(total + bias), out, count);
  });
}

// Reduces term(first, count) over the vectors of a row. Every lane of the result holds the total.
template <typename Reduction, typename Term>
HWY_INLINE Floats reduce_terms(int64_t size, const Term& term) {
  constexpr int64_t kVectors = kRowLanes / kLanes;
  Floats total = Reduction::identity();
  for (int64_t i = 0; i < size;) {
    Floats pieces[kVectors];
    AVOCET_UNROLL
    for (Floats& piece : pieces) piece = Reduction::identity();
    const int64_t end = std::min(i + kPieceTerms * kRowLanes, size);
    for (; i + kRowLanes <= end; i += kRowLanes) {
      AVOCET_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) pieces[v] = Reduction::combine(pieces[v], term(i + v * kLanes, kLanes));
    }
    AVOCET_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) {
      const int64_t count = end - i - v * kLanes;
      if (count <= 0) break;
      const Floats more = Reduction::combine(pieces[v], term(i + v * kLanes, count));
      pieces[v] = hn::IfThenElse(hn::FirstN(kF, std::min(count, kLanes)), more, pieces[v]);
    }
    i = end;
    float lanes[kRowLanes];
    AVOCET_UNROLL
    for (int64_t v = 0; v < kVectors; ++v) hn::StoreU(pieces[v], kF, lanes + v * kLanes);
    const auto pair = [&](int at) AVOCET_INLINE { return Reduction::combine(splat(lanes[at]), splat(lanes[at + 8])); };
    const auto four = [&](int at) AVOCET_INLINE { return Reduction::combine(pair(at), pair(at + 4)); };
    const auto eight = [&](int at) AVOCET_INLINE { return Reduction::combine(four(at), four(at + 2)); };
    total = Reduction::combine(total, Reduction::combine(eight(0), eight(1)));
  }
  return total;
}

template <typename Reduction>
HWY_INLINE Floats reduce_row(const float* in, int64_t size) {
  if (size >= kRowLanes) {
    return reduce_terms<Reduction>(size,
                                   [&](int64_t i, int64_t count) AVOCET_INLINE { return load(kF, in + i, count); });
  }
  Floats total = Reduction::identity();
  for (int64_t i = 0; i < size; ++i) total = Reduction::combine(total, splat(in[i]));
  return total;
}

template <typename Reduction>
void reduce_rows(const float* in, float* out, int64_t rows, int64_t size) {
  for (int64_t row = 0; row < rows; ++row) out[row] = hn::GetLane(reduce_row<Reduction>(in + row * size, size));
}

// out = function(in, value) over one row. Rows are often of two or three classes, where partial vectors would stall.
template <typename Function>
HWY_INLINE void adjust_row(const float* in, float* out, int64_t size, Floats value, const Function& function) {
  int64_t i = 0;
  for (; i + kLanes <= size; i += kLanes) hn::StoreU(function(hn::LoadU(kF, in + i), value), kF, out + i);
  for (; i < size; ++i) out[i] = function(in[i], hn::GetLane(value));
}

void softmax_long_row(const float* in, float* out, int64_t size) {
  const Floats largest = reduce_row<GreatestNumber>(in, size);
  const Floats sum = reduce_terms<Sum>(size, [&](int64_t i, int64_t count) AVOCET_INLINE {
    const Floats e = exp(load(kF, in + i, count) - largest);
    store(e, kF, out + i, count);
    return e;
  });
  adjust_row(out, out, size, splat(1.0F) / sum, [](auto x, auto factor) AVOCET_INLINE { return x * factor; });
}

void softmax_rows(const float* in, float* out, int64_t rows, int64_t size) {
  if (size >= 2 * kRowLanes) {
    for (int64_t at = 0; at < rows * size; at += size) softmax_long_row(in + at, out + at, size);
    return;
  }
  for (int64_t at = 0; at < rows * size; at += size) {
    adjust_row(in + at, out + at, size, reduce_row<GreatestNumber>(in + at, size),
               [](auto x, auto largest) AVOCET_INLINE { return x - largest; });
  }
  for_each_vector(rows * size, [&](int64_t i, int64_t count)
                                   AVOCET_INLINE { store(exp(load(kF, out + i, count)), kF, out + i, count); });
  for (int64_t at = 0; at < rows * size; at += size) {
    adjust_row(out + at, out + at, size, reduce_row<Sum>(out + at, size),
               [](auto x, auto sum) AVOCET_INLINE { return x / sum; });
  }
}

void softmax_columns(const float* in, float* out, int64_t size, int64_t columns, int64_t stride) {
  for (int64_t c = 0; c < columns; c += kLanes) {
    const int64_t count = columns - c;
    const int64_t end = c + size * stride;
    Floats largest = GreatestNumber::identity();
    for (int64_t i = c; i < end; i += stride) largest = larger(largest, load(kF, in + i, count));
    Floats sum = Sum::identity();
    for (int64_t i = c; i < end; i += stride) {
      const Floats e = exp(load(kF, in + i, count) - largest);
      store(e, kF, out + i, count);
      sum += e;
    }
    for (int64_t i = c; i < end; i += stride) store(load(kF, out + i, count) / sum, kF, out + i, count);
  }
}

void normalize_rows(const float* in, float* out, int64_t rows, int64_t size, float epsilon, bool center) {
  const Floats terms = splat(static_cast<float>(size));
  for (; rows > 0; --rows, in += size, out += size) {
    const Floats mean = center ? reduce_row<Sum>(in, size) / terms : splat(0.0F);
    const auto centered = [&](int64_t i, int64_t count) AVOCET_INLINE { return load(kF, in + i, count) - mean; };
    const Floats squares = reduce_terms<Sum>(
        size, [&](int64_t i, int64_t count) AVOCET_INLINE { return centered(i, count) * centered(i, count); });
    const Floats factor = splat(1.0F) / hn::Sqrt(squares / terms + splat(epsilon));
    for_each_vector(
        size, [&](int64_t i, int64_t count) AVOCET_INLINE { store(centered(i, count) * factor, kF, out + i, count); });
  }
}

void add_whole_numbers(const float* in, int32_t* sums, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    hn::StoreU(hn::LoadU(kI, sums + i) + hn::ConvertTo(kI, hn::LoadU(kF, in + i)), kI, sums + i);
  }
}

}  // namespace

constinit const ReductionKernels kReduction = {
    .max_pool_int8 = max_pool_int8,
    .average_int8 = average_int8,
    .max_pool = reduce_floats<GreatestNumber>,
    .sum = reduce_floats<Sum>,
    .min = reduce_floats<Least>,
    .max = reduce_floats<Greatest>,
    .sum_rows = reduce_rows<Sum>,
    .min_rows = reduce_rows<Least>,
    .max_rows = reduce_rows<Greatest>,
    .softmax_rows = softmax_rows,
    .softmax_columns = softmax_columns,
    .normalize_rows = normalize_rows,
    .add_whole_numbers = add_whole_numbers,
};

}  // namespace avocet::cpu::AVOCET_SET
HWY_AFTER_NAMESPACE();
