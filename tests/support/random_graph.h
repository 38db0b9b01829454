// Seeded random tensors and layers. The same seed gives the same bytes on every machine.
#pragma once

#include <memory>

#include "graph/builder.h"

namespace avocet::test {

class Random {
 public:
  explicit Random(uint32_t seed) : state_(seed) {}

  // Both ends are included.
  int64_t integer(int64_t low, int64_t high);
  double real(double low, double high);
  bool chance(double probability) { return real(0, 1) < probability; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[integer(0, std::ssize(choices) - 1)];
  }

  // Floats lie in [-1, 1]; integers of any width span int8, or uint8.
  Tensor tensor(const TensorType& type);
  std::vector<Tensor> inputs(const Graph& graph);

  // Any zero point.
  Quantization quantization();
  TensorType int8_type(Shape shape) { return {DType::kInt8, std::move(shape), quantization()}; }

  // Each of these adds a layer of the operand's kind, float or integer. Integer results spread over most of int8,
  // and some have a narrower range, as a fused ReLU gives.
  ValueId conv(Builder& b, ValueId x, int64_t channels, const Window& window, int64_t groups = 1);
  ValueId conv_transpose(Builder& b, ValueId x, int64_t channels, const Window& window, int64_t groups = 1);
  ValueId pool(Builder& b, ValueId x, PoolKind kind, const Window& window, bool count_padding = false);
  ValueId binary(Builder& b, BinaryKind kind, ValueId x, ValueId y);

  // A random Table. Without `result`, to a random quantisation.
  ValueId table(Builder& b, ValueId x, const std::optional<Quantization>& result = {});

 private:
  uint64_t next();
  ValueId convolution(Builder& b, ValueId x, int64_t channels, const Window& window, int64_t groups, bool transposed);
  Requantize requantize(std::vector<Rescale> rescales);

  uint64_t state_;
};

}  // namespace avocet::test
