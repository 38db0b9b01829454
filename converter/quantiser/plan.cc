#include "converter/quantiser/plan.h"

#include <numeric>

#include "converter/passes/float_weights.h"
#include "converter/passes/lower_quantized.h"

namespace avocet::converter {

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
  if (!is_any<Binary, Compare, Select, Concat>(node)) operands.resize(1);
  std::erase_if(operands, [&](ValueId value) { return graph_.constant(value) != nullptr; });
  return operands;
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
  if (is_any<Binary, Concat>(node) && activations(node) != node.inputs) return false;
  if (const auto* pad = node.as<Pad>()) return pad->value == 0;
  return moved_operands(node) > 0 || can_rescale(node);
}

void Plan::choose_nodes() {
  // A convolution over a softmax takes the mean of a distribution, which is how some detectors decode their boxes.
  std::vector<bool> is_distribution(graph_.values.size());
  const auto made_by_integers = [&](ValueId value) { return is_integer(uses_.producer[value]); };
  for (const Node& node : graph_.nodes) {
    const ValueId x = node.inputs[0];
    is_distribution[node.outputs[0]] = is_any<Softmax>(node) || (moved_operands(node) == 1 && is_distribution[x]);
    is_integer_result_[node.outputs[0]] =
        is_any<Conv, ConvTranspose>(node)
            ? has_float_weights(graph_, node) && graph_.constant(x) == nullptr && !is_distribution[x]
            : has_integer_form(node) && std::ranges::any_of(activations(node), made_by_integers);
  }

  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    if (!is_integer(&*node) || is_any<Conv, ConvTranspose>(*node)) continue;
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
    if (is_integer(&*node) ||
        std::ranges::any_of(node->outputs, [&](ValueId v) -> bool { return feeds_integers_[v]; })) {
      for (const ValueId operand : node->inputs) feeds_integers_[operand] = true;
    }
  }
}

}  // namespace avocet::converter
