// What several passes, and the quantiser, ask about a node.
#pragma once

#include "graph/builder.h"

namespace avocet::converter {

// A Folder that leaves quantised constants as they are, since their integers and scales are still wanted.
std::vector<Tensor> fold_constants(const Op& op, std::span<const Tensor> operands);

template <typename... Primitives>
bool is_any(const Node& node) {
  return (std::holds_alternative<Primitives>(node.op) || ...);
}

// Null unless there is a node and it is that primitive.
template <typename Primitive>
const Primitive* match(const Node* node) {
  return node == nullptr ? nullptr : node->as<Primitive>();
}

// Replaces each node for which recogniser.recognise() gives a primitive and its one operand.
template <typename Recogniser>
Graph replace_recognised(const Graph& graph, const Recogniser& recogniser) {
  Rewriter rewriter(graph, fold_constants);
  for (const Node& node : graph.nodes) {
    if (const auto found = recogniser.recognise(node)) {
      rewriter.builder().set_name(node.name);
      rewriter.replace(node.outputs[0], rewriter.builder().add(found->first, {rewriter[found->second]}));
    } else {
      rewriter.copy(node);
    }
  }
  return std::move(rewriter).finish();
}

// input * scale + shift, along the last axis.
struct Affine {
  ValueId input = 0;
  std::vector<float> scales;  // one, or one for each channel
  std::vector<float> shifts;  // as many

  bool is_uniform() const { return scales.size() == 1; }
  float scale(int64_t channel) const { return scales[is_uniform() ? 0 : channel]; }
  float shift(int64_t channel) const { return shifts[is_uniform() ? 0 : channel]; }
};

// A float32 add, subtract, multiply or divide by a finite constant that varies along the last axis at most, and leaves
// the other operand's shape alone.
std::optional<Affine> match_affine(const Graph& graph, const Node* node);

// The same for a prelu: its slopes are the scales.
std::optional<Affine> match_prelu(const Graph& graph, const Node& node);

// An element-wise node, with a float32 or bool result, whose constants each have one element and do not raise the rank.
bool is_uniform_function(const Graph& graph, const Node& node);

// How many leading operands the node only picks or blends elements from, so that on int8 its result has their scale.
// Zero for a node that computes.
size_t moved_operands(const Node& node);

// True if the transposition leaves the axes whose size is not 1 in their order, and so moves no element.
bool moves_only_unit_axes(std::span<const int64_t> shape, std::span<const int64_t> permutation);

// Of a float32 tensor.
bool all_finite(const Tensor& tensor);

float largest_magnitude(std::span<const float> list);

// Element i is list[permutation[i]].
Shape permute(std::span<const int64_t> list, std::span<const int64_t> permutation);

// 0, 1, ..., count - 1.
Shape count_up(int64_t count);

}  // namespace avocet::converter
