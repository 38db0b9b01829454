#pragma once

#include "graph/graph.h"

namespace avocet::converter {

class DisjointSets {
 public:
  explicit DisjointSets(size_t count);

  // The least member of the set.
  size_t find(size_t member);
  void unite(size_t a, size_t b);

 private:
  std::vector<size_t> parents_;
};

// Which parts of a float graph become integer. Convolutions do, with the Clamp that follows them. Any other node does
// if it has an integer form and lies between integer nodes, so whatever decodes a network's heads stays float. An
// arg-max over a whole head counts as an integer node, which makes a segmentation integer to its end.
class Plan {
 public:
  explicit Plan(const Graph& graph);

  const Graph& graph() const { return graph_; }
  const Uses& uses() const { return uses_; }

  bool is_integer(const Node* node) const { return node != nullptr && is_integer_result_[node->outputs[0]]; }

  // The value exists as int8.
  bool is_stored(ValueId value) const { return is_stored_[value]; }

  // The node reads this operand unrounded, as the two are one integer node: a Table, or a rescale and its Clamp.
  bool is_fused(const Node& node, ValueId operand) const;

  // An integer node whose result has its operands' scale.
  bool keeps_scale(const Node* node) const;

  // An integer node makes the value, and no integer node but an arg-max depends on it.
  bool is_head(ValueId value) const {
    return is_integer(uses_.producer[value]) && is_stored_[value] && !feeds_integers_[value];
  }

  // Names the set of stored values that share a scale, because of nodes that keep it.
  ValueId group(ValueId value) const { return groups_[value]; }

  // The value's elements depend on an integer node.
  bool follows_integers(ValueId value) const { return follows_integers_[value]; }

  // The operands that an integer node takes as activations.
  std::vector<ValueId> activations(const Node& node) const;

  // The integer node takes this operand as an activation, though it is a constant.
  bool rounds_constant(const Node& node, size_t operand) const;

 private:
  bool is_fused_clamp(const Node& node) const;
  bool has_integer_form(const Node& node) const;
  std::vector<bool> find_operands_of(bool (*is_reader)(const Node&), bool (*passes)(const Node&)) const;
  void find_functions();
  void choose_nodes();
  void choose_values();

  const Graph& graph_;
  Uses uses_;
  std::vector<ValueId> sources_;  // the value of which each is a one-input function, or else itself
  std::vector<bool> is_integer_result_;
  std::vector<bool> is_stored_;
  std::vector<bool> follows_integers_;
  std::vector<bool> feeds_integers_;
  std::vector<ValueId> groups_;
};

}  // namespace avocet::converter
