#include "converter/passes/dimensions.h"
#include "converter/passes/passes.h"
#include "converter/passes/patterns.h"

namespace avocet::converter {
namespace {

// Past this, a Gather's indices would cost more than the transpose that they replace.
constexpr int64_t kMaxShuffledSize = 1 << 16;
constexpr int kMaxRounds = 128;

struct Shuffle {
  ValueId input = 0;
  int64_t axis = 0;
  Tensor indices;
};

std::optional<Shuffle> match_shuffle(const Uses& uses, const std::vector<Shape>& shapes, const Node& join) {
  const Node* swap = is_any<Reshape>(join) ? uses.producer[join.inputs[0]] : nullptr;
  if (match<Transpose>(swap) == nullptr) return std::nullopt;
  const Node* split = uses.producer[swap->inputs[0]];
  if (match<Reshape>(split) == nullptr || shapes[split->inputs[0]] != shapes[join.outputs[0]]) return std::nullopt;

  const Shape& permutation = swap->as<Transpose>()->permutation;
  int64_t first = 0;
  int64_t end = std::ssize(permutation);
  while (first < end && permutation[first] == first) ++first;
  while (end > first && permutation[end - 1] == end - 1) --end;
  const std::span<const int64_t> whole = shapes[split->inputs[0]];
  const std::span<const int64_t> parts = shapes[split->outputs[0]];
  const std::span<const int64_t> moved = parts.subspan(first, end - first);

  for (size_t axis = 0; axis < whole.size(); ++axis) {
    const bool lines_up =
        same_count(whole.first(axis), parts.first(first)) || same_count(whole.subspan(axis + 1), parts.subspan(end));
    if (!lines_up || whole[axis] > kMaxShuffledSize || !same_count(whole.subspan(axis, 1), moved)) continue;
    Shape inner(permutation.begin() + first, permutation.begin() + end);
    for (int64_t& entry : inner) entry -= first;
    const Tensor order = Tensor::of({moved.begin(), moved.end()}, count_up(whole[axis]));
    return Shuffle{split->inputs[0], static_cast<int64_t>(axis),
                   fold_constants(Transpose{inner}, {&order, 1})[0].reshaped({whole[axis]})};
  }
  return std::nullopt;
}

// Nothing if the graph has no shuffle.
std::optional<Graph> replace_shuffles(const Graph& graph) {
  bool found = false;
  const Uses uses(graph);
  const std::vector<Shape> shapes = symbolic_shapes(graph);
  Rewriter rewriter(graph, fold_constants);
  Builder& b = rewriter.builder();
  for (const Node& node : graph.nodes) {
    if (const std::optional<Shuffle> shuffle = match_shuffle(uses, shapes, node)) {
      found = true;
      b.set_name(node.name);
      rewriter.replace(node.outputs[0],
                       b.add(Gather{shuffle->axis}, {rewriter[shuffle->input], b.constant(shuffle->indices)}));
    } else {
      rewriter.copy(node);
    }
  }
  return found ? std::optional(std::move(rewriter).finish()) : std::nullopt;
}

}  // namespace

// With open sizes, a shuffle hides its number of channels until it is replaced, and the next one may depend on that.
Graph recognise_shuffles(const Graph& graph) {
  Graph result = graph;
  for (int round = 0; round < kMaxRounds; ++round) {
    std::optional<Graph> next = replace_shuffles(result);
    if (!next) break;
    result = std::move(*next);
  }
  return result;
}

}  // namespace avocet::converter
