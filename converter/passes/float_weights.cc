#include "converter/passes/float_weights.h"

namespace avocet::converter {

bool has_float_weights(const Graph& graph, const Node& node) {
  return is_any<Conv, ConvTranspose>(node) && graph.type(node.inputs[1]).dtype == DType::kFloat32 &&
         graph.constant(node.inputs[1]) != nullptr && graph.constant(node.inputs[2]) != nullptr;
}

FloatWeights::FloatWeights(const Graph& graph, const Node& node)
    : weights_(graph.constant(node.inputs[1])->clone()),
      bias_(graph.constant(node.inputs[2])->clone()),
      groups_(is_any<Conv>(node) ? node.as<Conv>()->groups : node.as<ConvTranspose>()->groups) {}

void FloatWeights::apply_after(const Affine& affine) {
  const int64_t depth = weights_.size() / bias_.size();
  for (int64_t output = 0; output < bias_.size(); ++output) {
    const float scale = affine.scale(output);
    for (float& weight : weights_.elements<float>().subspan(output * depth, depth)) weight *= scale;
    float& bias = bias_.elements<float>()[output];
    bias = bias * scale + affine.shift(output);
  }
}

void FloatWeights::apply_before(const Affine& affine) {
  const int64_t outputs = bias_.size();
  const int64_t depth = weights_.size() / outputs;
  const int64_t group_inputs = weights_.shape().back();
  float* weight = weights_.elements<float>().data();
  for (int64_t output = 0; output < outputs; ++output) {
    const int64_t first = output / (outputs / groups_) * group_inputs;
    double sum = bias_.elements<float>()[output];
    for (int64_t tap = 0; tap < depth / group_inputs; ++tap) {
      for (int64_t channel = first; channel < first + group_inputs; ++channel, ++weight) {
        sum += double{*weight} * affine.shift(channel);
        *weight *= affine.scale(channel);
      }
    }
    bias_.elements<float>()[output] = static_cast<float>(sum);
  }
}

}  // namespace avocet::converter
