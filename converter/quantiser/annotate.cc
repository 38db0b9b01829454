#include "converter/quantiser/annotate.h"

#include "converter/passes/float_weights.h"
#include "converter/quantiser/channels.h"
#include "drivers/reference/reference.h"

namespace avocet::converter {
namespace {

Affine times(const std::vector<float>& gains) { return {.scales = gains, .shifts = std::vector<float>(gains.size())}; }

std::vector<float> inverse(std::vector<float> gains) {
  for (float& gain : gains) gain = 1 / gain;
  return gains;
}

class Annotator {
 public:
  Annotator(const Plan& plan, const Scales& scales, const WeightRounders& rounders)
      : plan_(plan),
        graph_(plan.graph()),
        scales_(scales),
        rounders_(rounders),
        rewriter_(graph_),
        b_(rewriter_.builder()),
        exact_(graph_.values.size()),
        rounded_(graph_.values.size()) {}

  Graph run() && {
    for (const Port& port : graph_.inputs) {
      b_.set_name(port.name);
      store(port.value);
    }
    for (const Node& node : graph_.nodes) {
      if (plan_.is_integer(&node)) {
        rewriter_.replace(node.outputs[0], integer_node(node));
      } else {
        rewriter_.copy(node);
      }
      for (const ValueId result : node.outputs) store(result);
    }
    return std::move(rewriter_).finish();
  }

 private:
  // Float readers take a float node's result as it is, and an integer node's once it has been rounded.
  void store(ValueId old) {
    exact_[old] = rewriter_[old];
    if (!plan_.is_stored(old)) return;
    ValueId value = b_.add(Dequantize{}, {b_.add(Quantize{scales_.quantizations.at(plan_.group(old))}, {exact_[old]})});
    if (const auto gains = scales_.head_gains.find(old); gains != scales_.head_gains.end()) {
      value = multiply(value, Tensor::of({std::ssize(gains->second)}, inverse(gains->second)));
    }
    rounded_[old] = value;
    if (plan_.is_integer(plan_.uses().producer[old])) rewriter_.replace(old, value);
  }

  ValueId multiply(ValueId x, Tensor by) { return b_.add(Binary{BinaryKind::kMul}, {x, b_.constant(std::move(by))}); }

  ValueId rounded_constant(const Node& reader, const Tensor& constant) {
    double top = 0;
    double bottom = 0;
    for (const float x : constant.elements<float>()) {
      top = std::max<double>(top, x);
      bottom = std::max<double>(bottom, -x);
    }
    const Quantize op{plan_.keeps_scale(&reader) ? scales_.quantizations.at(plan_.group(reader.outputs[0]))
                                                 : spanning(top, bottom)};
    return b_.add(Dequantize{}, {b_.constant(reference::evaluate(op, {&constant, 1})[0])});
  }

  ValueId integer_node(const Node& node) {
    b_.set_name(node.name);
    const ValueId result = node.outputs[0];
    std::vector<ValueId> operands = rewriter_.operands(node);
    const std::vector<ValueId> activations = plan_.activations(node);
    for (size_t i = 0, next = 0; next < activations.size(); ++i) {
      const ValueId old = node.inputs[i];
      if (old != activations[next]) continue;
      operands[i] = plan_.is_fused(node, old) ? exact_[old] : rounded_[old];
      ++next;
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      if (plan_.rounds_constant(node, i)) operands[i] = rounded_constant(node, *graph_.constant(node.inputs[i]));
    }
    if (has_float_weights(graph_, node)) {
      const std::vector<float>& input_gains = scales_.gains[node.inputs[0]];
      FloatWeights weights(graph_, node);
      weights.apply_before(times(inverse(input_gains)));
      weights.apply_after(times(scales_.gains[result]));
      if (scales_.head_gains.contains(result)) weights.apply_after(times(scales_.head_gains.at(result)));
      if (const auto rounder = rounders_.find(result); rounder != rounders_.end()) {
        const RoundedWeights rounded = rounder->second.round(weights.weights(), weights.bias(), input_gains);
        operands[1] = b_.add(Dequantize{}, {b_.constant(rounded.weights)});
        operands[2] = b_.constant(rounded.bias);
      } else {
        operands[1] = b_.constant(weights.weights());
        operands[2] = b_.constant(weights.bias());
      }
    }
    const ValueId value = b_.add(node.op, std::move(operands));
    const float gain = scales_.gains[result][0];
    const bool adds_gain = is_any<Unary>(node) && gain != 1 && channel_links(graph_, node).empty();
    return adds_gain ? multiply(value, Tensor::of<float>({}, {gain})) : value;
  }

  const Plan& plan_;
  const Graph& graph_;
  const Scales& scales_;
  const WeightRounders& rounders_;
  Rewriter rewriter_;
  Builder& b_;
  std::vector<ValueId> exact_;
  std::vector<ValueId> rounded_;
};

}  // namespace

Graph annotate(const Plan& plan, const Scales& scales, const WeightRounders& rounders) {
  return Annotator(plan, scales, rounders).run();
}

}  // namespace avocet::converter
