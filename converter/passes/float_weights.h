#pragma once

#include "converter/passes/patterns.h"

namespace avocet::converter {

// True for a float32 Conv or ConvTranspose with constant weights and bias.
bool has_float_weights(const Graph& graph, const Node& node);

// A copy of such a node's weights and bias, to be changed.
class FloatWeights {
 public:
  FloatWeights(const Graph& graph, const Node& node);

  const Tensor& weights() const { return weights_; }
  const Tensor& bias() const { return bias_; }

  // Makes the convolution give affine(result).
  void apply_after(const Affine& affine);

  // Makes it compute on x what it computed on affine(x). Shifts are exact only where no tap reads padding.
  void apply_before(const Affine& affine);

 private:
  Tensor weights_;
  Tensor bias_;
  int64_t groups_;
};

}  // namespace avocet::converter
