#include "converter/quantiser/rewrites.h"

#include "converter/lowering/movement.h"
#include "converter/passes/passes.h"
#include "converter/passes/patterns.h"
#include "converter/quantiser/plan.h"

namespace avocet::converter {
namespace {

// Any axis, as the width of one image.
ValueId pool_axis(Builder& b, ValueId x, PoolKind kind, int64_t axis) {
  const Shape before = lowering::axis_range(0, axis);
  const Shape after = lowering::axis_range(axis + 1, b.type(x).rank());
  const ValueId pooled = b.add(Pool{kind, Window::of({1, 0})}, {lowering::regroup(b, x, {{}, before, {axis}, after})});
  std::vector<ValueId> sizes{b.integers({1})};
  if (!before.empty()) sizes.insert(sizes.begin(), lowering::sizes_of(b, x, before));
  if (!after.empty()) sizes.push_back(lowering::sizes_of(b, x, after));
  return b.add(Reshape{.copy_zeros = false}, {pooled, lowering::join_sizes(b, std::move(sizes))});
}

ValueId mean_of_channels(Builder& b, ValueId x) {
  Shape shape(b.type(x).rank(), 1);
  const int64_t channels = shape.back() = b.shape(x).back();
  return b.add(Conv{Window::of(Shape(shape.size() - 2, 1))},
               {x, b.constant(Tensor::of(shape, std::vector(channels, 1 / static_cast<float>(channels)))),
                b.constant(Tensor::of<float>({1}, {0}))});
}

ValueId pool_reduction(Builder& b, ValueId x, const Reduce& op) {
  const Shape shape = b.shape(x);
  const int64_t rank = std::ssize(shape);
  const bool is_image = rank >= 2 && rank <= 4;
  const PoolKind kind = op.kind == ReduceKind::kMax ? PoolKind::kMax : PoolKind::kAverage;
  const auto is_spatial = [&](int64_t axis) { return is_image && axis > 0 && axis < rank - 1; };
  if (std::ranges::any_of(op.axes, is_spatial)) {
    Shape kernel;
    for (int64_t axis = 1; axis < rank - 1; ++axis) kernel.push_back(std::ranges::count(op.axes, axis) > 0 ? 0 : 1);
    x = b.add(Pool{kind, Window::of(kernel)}, {x});
  }
  float count = 1;
  for (const int64_t axis : op.axes) {
    count *= static_cast<float>(shape[axis]);
    if (is_spatial(axis) || shape[axis] == 1) continue;
    const bool convolves = is_image && axis == rank - 1 && shape[axis] > 0 && kind == PoolKind::kAverage;
    x = convolves ? mean_of_channels(b, x) : pool_axis(b, x, kind, axis);
  }
  if (op.kind == ReduceKind::kSum) x = b.add(Binary{BinaryKind::kMul}, {x, b.scalar(count)});
  return op.keep_axes || op.axes.empty() ? x : lowering::squeeze(b, x, op.axes);
}

}  // namespace

Graph search_logits(const Graph& graph) {
  const Uses uses(graph);
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes) {
    const auto* search = node.as<ArgReduce>();
    const Node* producer = search != nullptr ? uses.producer[node.inputs[0]] : nullptr;
    const auto* softmax = match<Softmax>(producer);
    const auto* unary = match<Unary>(producer);
    if ((softmax != nullptr && softmax->axis == search->axis) ||
        (unary != nullptr && unary->kind == UnaryKind::kSigmoid)) {
      rewriter.builder().set_name(node.name);
      rewriter.replace(node.outputs[0], rewriter.builder().add(node.op, {rewriter[producer->inputs[0]]}));
    } else {
      rewriter.copy(node);
    }
  }
  return std::move(rewriter).finish();
}

Graph pool_reductions(const Graph& graph) {
  const Plan plan(graph);
  Rewriter rewriter(graph, fold_constants);
  for (const Node& node : graph.nodes) {
    if (const auto* op = node.as<Reduce>(); op != nullptr && plan.is_integer(&node)) {
      rewriter.builder().set_name(node.name);
      rewriter.replace(node.outputs[0], pool_reduction(rewriter.builder(), rewriter[node.inputs[0]], *op));
    } else {
      rewriter.copy(node);
    }
  }
  return std::move(rewriter).finish();
}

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
