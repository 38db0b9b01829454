#include "tests/support/random_graph.h"

#include <numeric>

namespace avocet::test {

// SplitMix64, since the standard distributions differ between libraries.
uint64_t Random::next() {
  uint64_t z = state_ += 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

int64_t Random::integer(int64_t low, int64_t high) { return low + static_cast<int64_t>(next() % (high - low + 1)); }

double Random::real(double low, double high) {
  return low + (high - low) * static_cast<double>(next() >> 11) * 0x1p-53;
}

Tensor Random::tensor(const TensorType& type) {
  std::vector<double> elements(element_count(type.shape));
  const int64_t low = type.dtype == DType::kUint8 || type.dtype == DType::kBool ? 0 : -128;
  const int64_t high = type.dtype == DType::kBool ? 1 : low + 255;
  for (double& element : elements)
    element = is_float(type.dtype) ? real(-1, 1) : static_cast<double>(integer(low, high));
  return Tensor::from_doubles(type, elements);
}

std::vector<Tensor> Random::inputs(const Graph& graph) {
  std::vector<Tensor> tensors;
  tensors.reserve(graph.inputs.size());
  for (const Port& port : graph.inputs) tensors.push_back(tensor(graph.type(port.value)));
  return tensors;
}

Quantization Random::quantization() {
  const auto scale = static_cast<float>(real(0.01, 0.1));
  return Quantization::per_tensor(scale, static_cast<int32_t>(chance(0.2) ? pick({-128, 127}) : integer(-128, 127)));
}

Requantize Random::requantize(std::vector<Rescale> rescales) {
  Requantize result{.result = quantization(), .rescales = std::move(rescales)};
  if (chance(0.3)) {
    result.min = static_cast<int32_t>(integer(-128, -40));
    result.max = static_cast<int32_t>(integer(40, 127));
  }
  return result;
}

ValueId Random::conv(Builder& b, ValueId x, int64_t channels, const Window& window, int64_t groups) {
  return convolution(b, x, channels, window, groups, false);
}

ValueId Random::conv_transpose(Builder& b, ValueId x, int64_t channels, const Window& window, int64_t groups) {
  return convolution(b, x, channels, window, groups, true);
}

ValueId Random::convolution(Builder& b, ValueId x, int64_t channels, const Window& window, int64_t groups,
                            bool transposed) {
  const auto op = [&](const std::optional<Requantize>& to) {
    return transposed ? Op(ConvTranspose{window, groups, to}) : Op(Conv{window, groups, to});
  };
  Shape shape = window.kernel;
  shape.push_back(b.shape(x).back() / groups);
  const int64_t depth = element_count(shape);
  const double gain = 1 / std::sqrt(static_cast<double>(depth));
  shape.insert(shape.begin(), channels);
  if (!b.type(x).quantization) {
    const Tensor weights = tensor({.shape = shape});
    for (float& weight : weights.elements<float>()) weight *= static_cast<float>(1.7 * gain);
    return b.add(op({}), {x, b.constant(weights), b.constant(tensor({.shape = {channels}}))});
  }

  const Tensor weights = tensor({DType::kInt8, shape});
  std::ranges::replace(weights.elements<int8_t>(), -128, -kMaxWeight);
  std::vector<Rescale> rescales;
  rescales.reserve(channels);
  for (int64_t channel = 0; channel < channels; ++channel) rescales.push_back(make_rescale(real(0.004, 0.012) * gain));
  Requantize to = requantize(std::move(rescales));
  // The bias cancels the result's zero point, which would otherwise saturate half of the results.
  std::vector<int32_t> bias;
  bias.reserve(channels);
  for (const Rescale& r : to.rescales) {
    bias.push_back(static_cast<int32_t>(std::ldexp(real(-30, 30) - to.result.zero_point(), r.shift) / r.multiplier));
  }
  return b.add(op(to), {x, b.constant(weights), b.constant(Tensor::of({channels}, bias))});
}

ValueId Random::pool(Builder& b, ValueId x, PoolKind kind, const Window& window, bool count_padding) {
  Pool op{kind, window, count_padding};
  if (const auto& from = b.type(x).quantization; from && kind == PoolKind::kAverage) {
    op.requantize = requantize({make_rescale(real(0.7, 1.4))});
    op.requantize->result.zero_points[0] =
        std::clamp(from->zero_point() + static_cast<int32_t>(integer(-9, 9)), -128, 127);
  }
  return b.add(op, {x});
}

ValueId Random::binary(Builder& b, BinaryKind kind, ValueId x, ValueId y) {
  if (!b.type(x).quantization) return b.add(Binary{kind}, {x, y});
  const double first = real(0.1, 0.9);
  const AddRescale add = make_add_rescale(first, real(0.1, 0.9));
  Requantize to =
      requantize(kind == BinaryKind::kMul ? std::vector{make_rescale(first / 100)} : std::vector{add.a, add.b});
  to.result.zero_points[0] /= 3;
  return b.add(Binary{kind, std::move(to)}, {x, y});
}

ValueId Random::table(Builder& b, ValueId x, const std::optional<Quantization>& result) {
  // A permutation hides no difference in its input.
  std::vector<int8_t> entries(256);
  std::iota(entries.begin(), entries.end(), -128);
  for (int64_t i = 255; i > 0; --i) std::swap(entries[i], entries[integer(0, i)]);
  return b.add(Table{result ? *result : quantization(), std::move(entries)}, {x});
}

}  // namespace avocet::test
