#include "converter/quantiser/plan.h"

#include <numeric>

#include "converter/passes/float_weights.h"
#include "converter/passes/lower_quantized.h"

namespace avocet::converter {
namespace {

// Powers and exponentials, as in a spelled-out normalisation, span more than eight bits can sum.
bool widens_range(const Node* node) {
  if (const auto* unary = match<Unary>(node)) return unary->kind == UnaryKind::kExp;
  const auto* binary = match<Binary>(node);
  return binary != nullptr &&
         (binary->kind == BinaryKind::kPow || (binary->kind == BinaryKind::kMul && node->inputs[0] == node->inputs[1]));
}

}  // namespace

DisjointSets::DisjointSets(size_t count) : parents_(count) { std::iota(parents_.begin(), parents_.end(), 0); }

size_t DisjointSets::find(size_t member) {
  while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
  return member;
}

void DisjointSets::unite(size_t a, size_t b) {
  const size_t first = find(a);
  const size_t second = find(b);
  parents_[std::max(first, second)] = std::min(first, second);
}

Plan::Plan(const Graph& graph)
    : graph_(graph),
      uses_(graph),
      sources_(graph.values.size()),
      is_integer_result_(graph.values.size()),
      is_stored_(graph.values.size()),
      follows_integers_(graph.values.size()),
      feeds_integers_(graph.values.size()),
      groups_(graph.values.size()) {
  find_functions();
  choose_nodes();
  choose_values();
}

std::vector<ValueId> Plan::activations(const Node& node) const {
  std::vector<ValueId> operands = node.inputs;
  if (!is_any<Binary, Compare, Select, Concat, MatMul>(node)) operands.resize(1);
  std::erase_if(operands, [&](ValueId value) { return graph_.constant(value) != nullptr; });
  return operands;
}

bool Plan::rounds_constant(const Node& node, size_t operand) const {
  return is_any<Binary, Concat, MatMul>(node) && sources_[node.outputs[0]] == node.outputs[0] &&
         graph_.constant(node.inputs[operand]) != nullptr;
}

bool Plan::is_fused_clamp(const Node& node) const {
  if (!is_any<Clamp>(node)) return false;
  const ValueId x = node.inputs[0];
  return uses_.only_reader(x) != nullptr && uses_.producer[x] != nullptr && can_rescale(*uses_.producer[x]) &&
         sources_[x] == x;
}

bool Plan::keeps_scale(const Node* node) const {
  return is_integer(node) && moved_operands(*node) > 0 && sources_[node->outputs[0]] == node->outputs[0];
}

bool Plan::is_fused(const Node& node, ValueId operand) const {
  return is_fused_clamp(node) || (sources_[node.outputs[0]] != node.outputs[0] && sources_[operand] != operand);
}

void Plan::find_functions() {
  std::iota(sources_.begin(), sources_.end(), 0);
  for (const Node& node : graph_.nodes) {
    if (!is_uniform_function(graph_, node) || is_fused_clamp(node)) continue;
    const std::vector<ValueId> operands = activations(node);
    const auto agrees = [&](ValueId operand) { return sources_[operand] == sources_[operands[0]]; };
    if (!operands.empty() && std::ranges::all_of(operands, agrees)) {
      sources_[node.outputs[0]] = sources_[operands[0]];
    }
  }
}

bool Plan::has_integer_form(const Node& node) const {
  if (sources_[node.outputs[0]] != node.outputs[0] || is_fused_clamp(node)) return true;
  if (graph_.type(node.outputs[0]).dtype != DType::kFloat32) return false;
  if (match_affine(graph_, &node) || match_prelu(graph_, node)) {
    const int64_t rank = graph_.type(node.outputs[0]).rank();
    return rank >= 2 && rank <= 5;  // as a depthwise convolution
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (rounds_constant(node, i) && !all_finite(*graph_.constant(node.inputs[i]))) return false;
  }
  if (const auto* pad = node.as<Pad>()) return pad->value == 0;
  if (const auto* reduce = node.as<Reduce>()) {  // as pools and a convolution
    if (widens_range(uses_.producer[node.inputs[0]])) return false;
    const auto is_open = [&](int64_t axis) { return graph_.type(node.inputs[0]).shape[axis] == kOpen; };
    return reduce->kind == ReduceKind::kMean || reduce->kind == ReduceKind::kMax ||
           (reduce->kind == ReduceKind::kSum && std::ranges::none_of(reduce->axes, is_open));
  }
  return moved_operands(node) > 0 || can_rescale(node);
}

// Marks the values that reach a reader, directly or through nodes that pass them on.
std::vector<bool> Plan::find_operands_of(bool (*is_reader)(const Node&), bool (*passes)(const Node&)) const {
  std::vector<bool> reaches(graph_.values.size());
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    if (!is_reader(*node) && !(passes(*node) && reaches[node->outputs[0]])) continue;
    for (const ValueId operand : node->inputs) reaches[operand] = true;
  }
  return reaches;
}

void Plan::choose_nodes() {
  const std::vector<bool> is_logit = find_operands_of(
      is_any<Softmax>, [](const Node& node) { return is_any<Binary>(node) || moved_operands(node) > 0; });
  const std::vector<bool> is_feature =
      find_operands_of(is_convolution, [](const Node& node) { return !is_any<ShapeOf>(node); });
  std::vector<bool> is_distribution(graph_.values.size());
  std::vector<bool> is_uncut(graph_.values.size());  // since its convolutions, as boxes and scores never are
  const auto made_by_integers = [&](ValueId value) {
    return is_integer(uses_.producer[value]) && !is_any<ArgReduce>(*uses_.producer[value]);
  };
  const auto becomes_integer = [&](const Node& node) -> bool {
    const ValueId x = node.inputs[0];
    const ValueId result = node.outputs[0];
    if (is_convolution(node)) {
      // Some detectors decode a box's side as the mean of a distribution.
      const bool decodes = is_distribution[x] && graph_.type(result).shape.back() == 1 && !is_feature[result];
      return has_float_weights(graph_, node) && graph_.constant(x) == nullptr && !decodes;
    }
    if (is_any<ArgReduce>(node)) return is_uncut[x] && graph_.type(x).dtype == DType::kFloat32;
    // What else is added to a softmax's operand is a mask, whose huge values would leave the others no steps.
    const auto* binary = node.as<Binary>();
    const bool adds = binary != nullptr && (binary->kind == BinaryKind::kAdd || binary->kind == BinaryKind::kSub);
    if (adds && is_logit[result] && sources_[result] == result && !match_affine(graph_, &node) &&
        !std::ranges::all_of(node.inputs, made_by_integers)) {
      return false;
    }
    return has_integer_form(node) && std::ranges::any_of(activations(node), made_by_integers);
  };
  for (const Node& node : graph_.nodes) {
    const ValueId result = node.outputs[0];
    is_distribution[result] = is_any<Softmax>(node) || (moved_operands(node) == 1 && is_distribution[node.inputs[0]]);
    is_integer_result_[result] = becomes_integer(node);
    const auto uncut = [&](ValueId value) -> bool { return is_uncut[value]; };
    is_uncut[result] = is_integer(&node) && (is_convolution(node) || (!is_any<Concat, Slice, ArgReduce>(node) &&
                                                                      std::ranges::all_of(activations(node), uncut)));
  }

  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    if (!is_integer(&*node) || is_any<Conv, ConvTranspose, ArgReduce>(*node)) continue;
    if (is_fused_clamp(*node) && is_any<Conv, ConvTranspose>(*uses_.producer[node->inputs[0]])) continue;
    const ValueId result = node->outputs[0];
    is_integer_result_[result] =
        std::ranges::any_of(uses_.readers[result], [&](const Node* reader) { return is_integer(reader); });
  }
}

void Plan::choose_values() {
  DisjointSets sets(graph_.values.size());
  for (const Node& node : graph_.nodes) {
    const bool follows = is_integer(&node) || std::ranges::any_of(node.inputs, [&](ValueId value) -> bool {
                           return follows_integers_[value];
                         });
    for (const ValueId result : node.outputs) follows_integers_[result] = follows && !is_any<ShapeOf>(node);
    if (!is_integer(&node)) continue;

    const ValueId result = node.outputs[0];
    for (const ValueId operand : activations(node)) {
      if (!is_fused(node, operand)) is_stored_[operand] = true;
      if (keeps_scale(&node)) sets.unite(operand, result);
    }
    const auto is_float_node = [&](const Node* reader) { return !is_integer(reader); };
    is_stored_[result] = graph_.type(result).dtype == DType::kFloat32 &&
                         (uses_.is_output[result] || std::ranges::any_of(uses_.readers[result], is_float_node));
  }
  for (ValueId value = 0; value < groups_.size(); ++value) groups_[value] = sets.find(value);

  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    if (is_any<ShapeOf>(*node)) continue;
    if ((is_integer(&*node) && !is_any<ArgReduce>(*node)) ||
        std::ranges::any_of(node->outputs, [&](ValueId v) -> bool { return feeds_integers_[v]; })) {
      for (const ValueId operand : node->inputs) feeds_integers_[operand] = true;
    }
  }
}

}  // namespace avocet::converter
