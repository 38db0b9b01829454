#include "converter/quantiser/rounding.h"

#include <numeric>

#include "converter/passes/patterns.h"
#include "graph/geometry.h"

namespace avocet::converter {
namespace {

constexpr int64_t kBlockColumns = 288;
constexpr int64_t kWindows = 4096;  // sampled for each layer, over all samples
constexpr double kDamping = 0.01;
constexpr double kShrinkage = 0.25;
constexpr size_t kRowsAtOnce = 4;

// Adds the outer product of each row with itself. The number of rows is a multiple of kRowsAtOnce.
void add_products(std::span<const float> rows, size_t size, float* products) {
  for (size_t first = 0; first < rows.size(); first += kRowsAtOnce * size) {
    const float* a = &rows[first];
    const float* b = a + size;
    const float* c = b + size;
    const float* d = c + size;
    for (size_t i = 0; i < size; ++i) {
      float* __restrict out = products + i * size;
      for (size_t j = 0; j <= i; ++j) out[j] += a[i] * a[j] + b[i] * b[j] + c[i] * c[j] + d[i] * d[j];
    }
  }
}

// Replaces the lower triangle of a matrix with its Cholesky factor. No pivot falls below `least`.
void factorise(std::vector<double>& matrix, size_t size, double least) {
  for (size_t i = 0; i < size; ++i) {
    double* row = &matrix[i * size];
    for (size_t j = 0; j <= i; ++j) {
      const double* other = &matrix[j * size];
      const double rest = row[j] - std::inner_product(row, row + j, other, 0.0);
      row[j] = j < i ? rest / other[j] : std::sqrt(std::max(rest, least));
    }
  }
}

}  // namespace

WeightRounder::WeightRounder(Conv op, const Shape& weights, size_t samples)
    : op_(std::move(op)),
      depth_(element_count(weights) / weights[0]),
      windows_per_sample_(kWindows / static_cast<int64_t>(samples) + 1) {
  // Neighbouring taps of one channel vary together the most, so they share a block.
  const int64_t channels = weights.back();
  const int64_t taps = depth_ / channels;
  const int64_t width = taps <= kBlockColumns ? kBlockColumns / taps * taps : kBlockColumns;
  for (int64_t group = 0; group < op_.groups; ++group) {
    for (int64_t first = 0; first < depth_; first += width) {
      Block& block = blocks_.emplace_back(Block{.group = group});
      for (int64_t i = first; i < std::min(depth_, first + width); ++i) {
        block.columns.push_back(static_cast<int32_t>(i % taps * channels + i / taps));
      }
      block.origin.resize(block.columns.size());
      block.sums.resize(block.columns.size());
      block.products.resize(block.columns.size() * block.columns.size());
    }
  }
}

// [window, group, column], for windows spread evenly over the input.
std::vector<float> WeightRounder::sample_windows(const Tensor& input, int64_t& count) {
  const WindowGeometry g = resolve_window(op_.window, input.shape());
  const auto& [z, y, x] = g.axes;
  const int64_t positions = g.batch * z.output * y.output * x.output;
  const int64_t channels = g.channels / op_.groups;
  count = std::min(positions, windows_per_sample_);
  std::vector<float> windows(count * op_.groups * depth_);
  for (int64_t i = 0; i < count; ++i) {
    // A scattered offset within each stretch keeps the windows from lining up in one column of the image.
    const uint64_t scatter = static_cast<uint64_t>(windows_ + i) * 0x9e3779b97f4a7c15U >> 33U;
    int64_t position = (i * positions + static_cast<int64_t>(scatter % positions)) / count;
    std::array<int64_t, 3> at{};
    for (int axis = 2; axis >= 0; --axis) {
      at[axis] = position % g.axes[axis].output;
      position /= g.axes[axis].output;
    }
    for (int64_t tap = 0; tap < depth_ / channels; ++tap) {
      const std::array taps{tap / x.kernel / y.kernel, tap / x.kernel % y.kernel, tap % x.kernel};
      int64_t pixel = position;
      bool inside = true;
      for (int axis = 0; axis < 3; ++axis) {
        const int64_t index = g.axes[axis].position(at[axis], taps[axis]);
        inside = inside && index >= 0 && index < g.axes[axis].input;
        pixel = pixel * g.axes[axis].input + index;
      }
      if (!inside) continue;
      const float* from = input.elements<float>().data() + pixel * g.channels;
      float* to = &windows[i * op_.groups * depth_ + tap * channels];
      for (int64_t group = 0; group < op_.groups; ++group) {
        for (int64_t c = 0; c < channels; ++c) to[group * depth_ + c] = from[group * channels + c];
      }
    }
  }
  return windows;
}

void WeightRounder::observe(const Tensor& input) {
  int64_t count = 0;
  const std::vector<float> windows = sample_windows(input, count);
  std::vector<float> rows;
  for (Block& block : blocks_) {
    const size_t size = block.columns.size();
    rows.assign((count + kRowsAtOnce - 1) / kRowsAtOnce * kRowsAtOnce * size, 0);
    for (int64_t i = 0; i < count; ++i) {
      const float* window = &windows[(i * op_.groups + block.group) * depth_];
      for (size_t j = 0; j < size; ++j) {
        if (windows_ + i == 0) block.origin[j] = window[block.columns[j]];
        block.sums[j] += rows[i * size + j] = window[block.columns[j]] - block.origin[j];
      }
    }
    add_products(rows, size, block.products.data());
  }
  windows_ += count;
}

// With covariance L L', the output's error is the length of L' times the weights' errors. Element j of that involves
// only weights from j on, so rounding from the last weight to the first can bring each element within half a step.
void WeightRounder::round_block(const Block& block, const Tensor& weights, std::span<const float> gains,
                                const RoundedWeights& result) const {
  const size_t size = block.columns.size();
  const auto count = static_cast<double>(std::max<int64_t>(windows_, 1));
  const int64_t channels = weights.shape().back();
  std::vector<double> gain(size);
  for (size_t i = 0; i < size; ++i)
    gain[i] = gains[gains.size() == 1 ? 0 : block.group * channels + block.columns[i] % channels];
  const auto covariance = [&](size_t i, size_t j) {
    const double product = block.products[std::max(i, j) * size + std::min(i, j)];
    return gain[i] * gain[j] * (product - block.sums[i] * block.sums[j] / count) / count;
  };
  // The liveliest inputs are rounded first, while many weights remain to make up for them.
  std::vector<size_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return covariance(i, i); });

  // The fewer windows were seen, the less their correlations are trusted.
  double trace = 0;
  for (size_t i = 0; i < size; ++i) trace += covariance(i, i);
  const double damping =
      std::max(trace / static_cast<double>(size), 1e-30) * (kDamping + kShrinkage * static_cast<double>(size) / count);
  std::vector<double> factor(size * size);
  for (size_t i = 0; i < size; ++i) {
    for (size_t j = 0; j <= i; ++j) factor[i * size + j] = covariance(order[i], order[j]) + (i == j ? damping : 0);
  }
  factorise(factor, size, damping);
  std::vector<float> feedback(size * size);
  for (size_t i = 0; i < size; ++i) {
    for (size_t j = 0; j < i; ++j)
      feedback[i * size + j] = static_cast<float>(factor[i * size + j] / factor[j * size + j]);
  }

  const std::vector<float>& scales = result.weights.type().quantization->scales;
  const int64_t outputs = result.bias.size() / op_.groups;
  std::vector<float> owed(size);
  for (int64_t o = block.group * outputs; o < (block.group + 1) * outputs; ++o) {
    const float* row = weights.elements<float>().data() + o * depth_;
    int8_t* rounded = result.weights.elements<int8_t>().data() + o * depth_;
    double mean_error = 0;
    std::ranges::fill(owed, 0);
    for (size_t i = size; i-- > 0;) {
      const int32_t column = block.columns[order[i]];
      rounded[column] = static_cast<int8_t>(quantize(row[column] + owed[i], scales[o], {0, -kMaxWeight, kMaxWeight}));
      const float error = row[column] - dequantize(rounded[column], scales[o], 0);
      for (size_t j = 0; j < i; ++j) owed[j] += error * feedback[i * size + j];
      mean_error += error * gain[order[i]] * (block.origin[order[i]] + block.sums[order[i]] / count);
    }
    result.bias.elements<float>()[o] += static_cast<float>(mean_error);
  }
}

RoundedWeights WeightRounder::round(const Tensor& weights, const Tensor& bias, std::span<const float> gains) const {
  Quantization quantization{.zero_points = std::vector<int32_t>(bias.size())};
  for (int64_t o = 0; o < bias.size(); ++o) {
    const float largest = largest_magnitude(weights.elements<float>().subspan(o * depth_, depth_));
    quantization.scales.push_back(std::max(largest / kMaxWeight, std::numeric_limits<float>::min()));
  }
  RoundedWeights result{Tensor({DType::kInt8, weights.shape(), quantization}), bias.clone()};
  for (const Block& block : blocks_) round_block(block, weights, gains, result);
  return result;
}

}  // namespace avocet::converter
