#include "converter/quantiser/rewrites.h"

#include "converter/passes/passes.h"
#include "converter/passes/patterns.h"
#include "converter/quantiser/plan.h"

namespace avocet::converter {

Graph expand_prelus(const Graph& graph) {
  const Plan plan(graph);
  Rewriter rewriter(graph);
  Builder& b = rewriter.builder();
  for (const Node& node : graph.nodes) {
    const std::optional<Affine> prelu = plan.is_integer(&node) ? match_prelu(graph, node) : std::nullopt;
    if (!prelu || prelu->is_uniform()) {
      rewriter.copy(node);
      continue;
    }
    b.set_name(node.name);
    const ValueId x = rewriter[prelu->input];
    const auto sloped = [&](ValueId value) {
      return b.add(Binary{BinaryKind::kMul}, {value, rewriter[node.inputs[1]]});
    };
    if (std::ranges::max(prelu->scales) <= 1) {
      rewriter.replace(node.outputs[0], b.add(Binary{BinaryKind::kMax}, {x, sloped(x)}));
    } else {
      const ValueId below = sloped(b.add(Clamp{.max = 0}, {x}));
      rewriter.replace(node.outputs[0], b.add(Binary{BinaryKind::kAdd}, {b.add(Clamp{.min = 0}, {x}), below}));
    }
  }
  return std::move(rewriter).finish();
}

Graph convolve_affines(const Graph& graph) {
  const Plan plan(graph);
  Rewriter rewriter(graph);
  Builder& b = rewriter.builder();
  std::vector<bool> is_convolved(graph.values.size());
  for (const Node& node : graph.nodes) {
    const std::optional<Affine> affine = plan.is_integer(&node) ? match_affine(graph, &node) : std::nullopt;
    const bool folds = affine && is_convolved[affine->input] && plan.uses().only_reader(affine->input) != nullptr;
    is_convolved[node.outputs[0]] = folds || (affine && !affine->is_uniform());
    if (folds || !is_convolved[node.outputs[0]]) {
      rewriter.copy(node);
      continue;
    }
    const int64_t channels = std::ssize(affine->scales);
    Shape shape(graph.type(affine->input).rank(), 1);
    shape[0] = channels;
    b.set_name(node.name);
    rewriter.replace(node.outputs[0], b.add(Conv{Window::of(Shape(shape.size() - 2, 1)), channels},
                                            {rewriter[affine->input], b.constant(Tensor::of(shape, affine->scales)),
                                             b.constant(Tensor::of({channels}, affine->shifts))}));
  }
  return fold_into_convolutions(std::move(rewriter).finish());
}

}  // namespace avocet::converter
