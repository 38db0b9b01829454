#include "converter/passes/adopt_quantisation.h"

#include "converter/passes/float_weights.h"
#include "converter/passes/lower_quantized.h"
#include "converter/passes/passes.h"

namespace avocet::converter {
namespace {

// The finest step, of at most `most` to the span, of which every value is a multiple. Wrong steps fail within a few.
std::optional<float> find_step(std::span<const float> values, float span, int most) {
  constexpr float kSlack = 1e-3F;
  for (int count = most; count > 0 && std::isnormal(span / static_cast<float>(most)); --count) {
    const float step = span / static_cast<float>(count);
    const auto is_multiple = [&](float value) { return std::abs(value / step - std::rint(value / step)) <= kSlack; };
    if (std::ranges::all_of(values, is_multiple)) return step;
  }
  return std::nullopt;
}

// It moves the elements of one operand and makes up none, so quantising before it or after it is the same.
bool only_picks_elements(const Node& node) {
  const auto* resize = node.as<Resize>();
  return moved_operands(node) == 1 && !is_any<Pad>(node) &&
         (resize == nullptr || resize->interpolation == Interpolation::kNearest);
}

// Exporters leave out the pairs around nodes that only move elements, where lower_quantized() needs them.
class Adoption {
 public:
  explicit Adoption(const Graph& graph)
      : graph_(graph), uses_(graph), rewriter_(graph), b_(rewriter_.builder()), wanted_(graph.values.size()) {}

  Adopted run() && {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) ask_for_scale(*node);
    for (const Node& node : graph_.nodes) {
      b_.set_name(node.name);
      std::vector<ValueId> operands = rewriter_.operands(node);
      const std::optional<Quantization> given = scale_of(operands[0]);
      if (given && is_requantised(node) && has_float_weights(graph_, node) &&
          all_finite(*graph_.constant(node.inputs[1]))) {
        operands[1] = integer_weights(*graph_.constant(node.inputs[1]));
      }
      const auto is_quantised = [&](ValueId value) { return scale_of(value).has_value(); };
      if (is_any<Binary, MatMul, Concat>(node) && std::ranges::any_of(operands, is_quantised) && is_requantised(node)) {
        for (ValueId& operand : operands) operand = integer_operand(operand);
      }
      const std::vector<ValueId> results = b_.add_node(node.op, std::move(operands), node.regions);
      for (size_t i = 0; i < results.size(); ++i) rewriter_.replace(node.outputs[i], results[i]);
      const std::optional<Quantization>& scale = given && only_picks_elements(node) ? given : wanted_[node.outputs[0]];
      if (scale && !scale_of(results[0]))
        rewriter_.replace(node.outputs[0], b_.add(Dequantize{}, {b_.add(Quantize{*scale}, {results[0]})}));
    }
    result_.graph = merge_common(lower_quantized(std::move(rewriter_).finish()));
    return std::move(result_);
  }

 private:
  // A value that is only moved and then quantised may as well be quantised where it is made.
  void ask_for_scale(const Node& node) {
    if (!only_picks_elements(node) || uses_.only_reader(node.inputs[0]) != &node) return;
    const auto* quantize = match<Quantize>(uses_.only_reader(node.outputs[0]));
    const bool is_int8 = quantize != nullptr && quantize->to == DType::kInt8 && quantize->result.is_per_tensor();
    wanted_[node.inputs[0]] = is_int8 ? std::optional(quantize->result) : wanted_[node.outputs[0]];
  }

  // Otherwise the node stays in float, and needs its float weights.
  bool is_requantised(const Node& node) const {
    const Node* reader = uses_.only_reader(node.outputs[0]);
    const ValueId result = match<Clamp>(reader) != nullptr ? reader->outputs[0] : node.outputs[0];
    const auto quantises = [](const Node* next) { return is_any<Quantize, ShapeOf>(*next); };
    return wanted_[result] || (!uses_.is_output[result] && std::ranges::all_of(uses_.readers[result], quantises));
  }

  // Of a new value that is a dequantised activation.
  std::optional<Quantization> scale_of(ValueId value) const {
    const Node* node = b_.producer(value);
    if (match<Dequantize>(node) == nullptr) return std::nullopt;
    const TensorType& type = b_.type(node->inputs[0]);
    return type.dtype == DType::kInt8 && type.quantization->is_per_tensor() ? type.quantization : std::nullopt;
  }

  // A constant of several values as a dequantised one, if that changes none of them.
  ValueId integer_operand(ValueId value) {
    const Tensor* constant = b_.constant_of(value);
    if (constant == nullptr || constant->size() < 2 || !all_finite(*constant)) return value;
    const std::span<const float> values = constant->elements<float>();
    const float low = std::min(std::ranges::min(values), 0.0F);
    const std::optional<float> step = find_step(values, std::max(std::ranges::max(values), 0.0F) - low, 255);
    if (!step) return value;
    const auto zero = static_cast<int32_t>(-128 - std::lround(low / *step));
    const Tensor levels({DType::kInt8, constant->shape(), Quantization::per_tensor(*step, zero)});
    std::ranges::transform(values, levels.elements<int8_t>().begin(),
                           [&](float x) { return static_cast<int8_t>(quantize(x, *step, {zero})); });
    return b_.add(Dequantize{}, {b_.constant(levels)});
  }

  ValueId integer_weights(const Tensor& weights) {
    const int64_t channels = weights.shape()[0];
    const int64_t depth = weights.size() / channels;
    const Tensor levels({DType::kInt8, weights.shape()});
    Quantization steps{.zero_points = std::vector<int32_t>(channels)};
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto row = weights.elements<float>().subspan(channel * depth, depth);
      const std::optional<float> exact = find_step(row, largest_magnitude(row), kMaxWeight);
      const float step =
          exact.value_or(std::max(largest_magnitude(row) / kMaxWeight, std::numeric_limits<float>::min()));
      std::ranges::transform(row, &levels.elements<int8_t>()[channel * depth], [&](float weight) {
        return static_cast<int8_t>(quantize(weight, step, {0, -kMaxWeight, kMaxWeight}));
      });
      steps.scales.push_back(step);
      result_.rounded_channels += !exact && largest_magnitude(row) > 0 ? 1 : 0;
    }
    result_.channels += channels;
    return b_.add(Dequantize{}, {b_.constant({{DType::kInt8, weights.shape(), std::move(steps)}, levels.bytes()})});
  }

  const Graph& graph_;
  Uses uses_;
  Rewriter rewriter_;
  Builder& b_;
  std::vector<std::optional<Quantization>> wanted_;
  Adopted result_;
};

}  // namespace

Adopted adopt_quantisation(Graph graph) {
  if (std::ranges::none_of(graph.nodes, is_any<Dequantize>)) return {std::move(graph)};
  return Adoption(graph).run();
}

}  // namespace avocet::converter
