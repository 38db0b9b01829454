#include "drivers/cpu/plan.h"

#include <numeric>

#include "base/arena.h"
#include "drivers/cpu/convolution.h"
#include "drivers/cpu/matmul.h"
#include "drivers/reference/reference.h"

namespace avocet::cpu {
namespace {

// The nodes of one step. Only the last one's results are stored.
struct Group {
  std::vector<const Node*> nodes;
  std::vector<ConvolutionPointer> chain;
  StepPointer step;
};

StepPointer make_reference_step(const Graph& graph, const Node& node) {
  return make_step([&graph, &node](const Frame& frame) { run_on_reference(graph, node, frame); });
}

class Planner {
 public:
  explicit Planner(const Workshop& shop)
      : shop_(shop), graph_(shop.graph), uses_(graph_), owners_(graph_.values.size()), fused_(graph_.values.size()) {
    std::iota(owners_.begin(), owners_.end(), 0);
    plan_.places.resize(graph_.values.size());
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      if (graph_.constant(value) != nullptr) plan_.places[value] = {Place::Kind::kConstant, value};
    }
    for (size_t i = 0; i < graph_.inputs.size(); ++i) plan_.places[graph_.inputs[i].value] = {Place::Kind::kInput, i};
    for (size_t i = 0; i < graph_.outputs.size(); ++i)
      plan_.places[graph_.outputs[i].value] = {Place::Kind::kOutput, i};
  }

  Plan plan() && {
    // Weights are read once, to be packed, so a mapped model need not be held twice.
    for (const Node& node : graph_.nodes) release_constants(node);
    for (const Node& node : graph_.nodes) with_context(describe(node), [&] { add(node); });
    std::erase_if(groups_, [](const Group& group) { return group.nodes.empty(); });
    place_values();
    for (Group& group : groups_) emit(group);
    return std::move(plan_);
  }

 private:
  void release_constants(const Node& node) const {
    constexpr size_t kLeastBytes = 4 << 10;
    for (const ValueId value : node.inputs) {
      const Tensor* constant = graph_.constant(value);
      if (constant != nullptr && constant->bytes().size() >= kLeastBytes) release_pages(constant->bytes());
    }
  }

  bool is_empty(ValueId value) const { return element_count(graph_.type(value).shape) == 0; }

  bool touches_empty(const Node& node) const {
    // A size operand may well be an empty list.
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!is_size_operand(node.op, i) && is_empty(node.inputs[i])) return true;
    }
    return is_empty(node.outputs[0]);
  }

  // A layer runs where its last node stood, since that node's other operand may be made after the convolution.
  void add(const Node& node) {
    if (node.as<Reshape>() != nullptr && share_memory(node.inputs[0], node.outputs[0])) return;
    if (touches_empty(node)) return groups_.push_back({.nodes = {&node}, .step = make_reference_step(graph_, node)});
    if (is_read_in_place(graph_, uses_, node)) return;
    if (!fused_[node.outputs[0]]) {
      Layer layer = grow(node);
      for (const Node* taken : layer.nodes) fused_[taken->outputs[0]] = true;
      waiting_[layer.nodes.back()] = std::move(layer);
    }
    if (const auto ready = waiting_.extract(&node)) {
      add(ready.mapped());
      if (is_convolution(ready.mapped().head())) release_constants(ready.mapped().head());
    }
  }

  // A reshape costs nothing, unless both of its sides belong to the caller.
  bool share_memory(ValueId operand, ValueId result) {
    const ValueId owner = owners_[operand];
    if (uses_.is_output[result]) {
      if (plan_.places[owner].kind != Place::Kind::kNowhere) return false;
      plan_.places[owner] = plan_.places[result];
    }
    owners_[result] = owner;
    return true;
  }

  bool heads_product(const Node& node) const {
    return node.as<MatMul>() != nullptr && graph_.type(node.outputs[0]).dtype == DType::kFloat32;
  }

  Layer grow(const Node& head) const {
    if (heads_product(head))
      return {grow_product(shop_, uses_, head, [&](const Node& node) { return !fused_[node.outputs[0]]; })};
    Layer layer{{&head}};
    if (!heads_layer(graph_, head) && !heads_normalization(graph_, head)) return layer;
    // A transposed convolution's pixels are finished apart from their neighbours, so few channels would not fill a
    // vector.
    if (head.as<ConvTranspose>() != nullptr && graph_.type(layer.result()).shape.back() < 8) return layer;
    while (const Node* next = uses_.only_reader(layer.result())) {
      if (fused_[next->outputs[0]] || !can_follow(shop_, layer.result(), *next)) break;
      layer.nodes.push_back(next);
    }
    return layer;
  }

  void add(const Layer& layer) {
    if (StepPointer step = make_unchained_step(layer)) {
      Group group{.step = std::move(step)};
      for (const Node* node : layer.nodes) {
        for (const ValueId value : node->inputs) {
          const Node* producer = uses_.producer[value];
          if (producer != nullptr && is_read_in_place(graph_, uses_, *producer)) group.nodes.push_back(producer);
        }
        group.nodes.push_back(node);
      }
      return groups_.push_back(std::move(group));
    }
    ConvolutionPointer convolution = make_convolution(shop_, layer);
    Group group;
    if (const auto before = chains_.find(layer.input());
        before != chains_.end() && uses_.only_reader(layer.input()) != nullptr &&
        extends_chain(groups_[before->second].chain, *convolution, shop_.threads)) {
      std::swap(group, groups_[before->second]);
    }
    group.nodes.insert(group.nodes.end(), layer.nodes.begin(), layer.nodes.end());
    group.chain.push_back(std::move(convolution));
    chains_[layer.result()] = groups_.size();
    groups_.push_back(std::move(group));
  }

  // Null for a convolution that may join a chain.
  StepPointer make_unchained_step(const Layer& layer) const {
    const Node& node = layer.head();
    if (heads_layer(graph_, node))
      return (node.as<Conv>() != nullptr ? make_winograd : make_transposed_convolution)(shop_, layer);
    if (heads_normalization(graph_, node)) return make_normalization(shop_, layer);
    if (heads_product(node)) return make_product(shop_, uses_, layer.nodes);
    for (const auto make : {make_elementwise, make_movement, make_reduction, make_integer_product, make_indexing,
                            make_sampling, make_recurrent}) {
      if (StepPointer step = make(shop_, node)) return step;
    }
    return make_reference_step(graph_, node);
  }

  void place_values() {
    std::vector<ArenaBlock> blocks(graph_.values.size());
    for (size_t step = 0; step < groups_.size(); ++step) {
      for (const Node* node : groups_[step].nodes) {
        for (const ValueId value : node->inputs) blocks[owners_[value]].last = step;
      }
      for (const ValueId value : groups_[step].nodes.back()->outputs) {
        if (plan_.places[value].kind != Place::Kind::kNowhere) continue;
        plan_.places[value].kind = Place::Kind::kWorkspace;
        blocks[value] = {graph_.type(value).byte_size(), step, step};
      }
    }
    const ArenaPlan arena = plan_arena(blocks);
    plan_.value_bytes = arena.bytes;
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      if (plan_.places[value].kind == Place::Kind::kWorkspace) plan_.places[value].index = arena.offsets[value];
    }
    for (ValueId value = 0; value < graph_.values.size(); ++value) plan_.places[value] = plan_.places[owners_[value]];
  }

  void emit(Group& group) {
    if (!group.chain.empty()) group.step = make_chain(std::move(group.chain), shop_.threads);
    const Needs needs = group.step->needs();
    plan_.needs.scratch = std::max(plan_.needs.scratch, round_up(needs.scratch, kAlignment));
    plan_.needs.shared = std::max(plan_.needs.shared, round_up(needs.shared, kAlignment));
    plan_.needs.weights += needs.weights;
    std::string primitives;
    for (const Node* node : group.nodes) primitives += (primitives.empty() ? "" : " + ") + describe(node->op);
    plan_.steps.push_back({std::move(group.step), group.nodes.front()->name, std::move(primitives)});
  }

  const Workshop& shop_;
  const Graph& graph_;
  Uses uses_;
  std::vector<ValueId> owners_;           // of each value's memory
  std::vector<bool> fused_;               // the results of nodes that a layer has taken
  std::map<const Node*, Layer> waiting_;  // by their last nodes
  std::map<ValueId, size_t> chains_;      // the group that gives each result of a Conv's layer
  std::vector<Group> groups_;
  Plan plan_;
};

}  // namespace

void run_on_reference(const Graph& graph, const Node& node, const Frame& frame) {
  std::vector<const std::byte*> operands(node.inputs.size());
  std::vector<std::byte*> results(node.outputs.size());
  const auto pointer = [&](ValueId value) { return frame.values[value]; };
  std::ranges::transform(node.inputs, operands.begin(), pointer);
  std::ranges::transform(node.outputs, results.begin(), pointer);
  reference::run_node(graph, node, operands, results);
}

Plan make_plan(const Workshop& shop) { return Planner(shop).plan(); }

}  // namespace avocet::cpu
