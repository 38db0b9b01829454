#include "converter/passes/dimensions.h"
#include "converter/passes/passes.h"
#include "converter/passes/patterns.h"

namespace avocet::converter {
namespace {

class Simplifier {
 public:
  explicit Simplifier(const Graph& graph)
      : graph_(graph), shapes_(symbolic_shapes(graph)), rewriter_(graph, fold_constants), b_(rewriter_.builder()) {}

  Graph run() && {
    for (const Node& node : graph_.nodes) {
      b_.set_name(node.name);
      if (const std::optional<ValueId> simpler = rewrite(node)) {
        rewriter_.replace(node.outputs[0], *simpler);
      } else {
        rewriter_.copy(node);
      }
    }
    return std::move(rewriter_).finish();
  }

 private:
  // A new value with its symbolic shape.
  struct Shaped {
    ValueId value = 0;
    Shape shape;
  };

  std::optional<ValueId> rewrite(const Node& node) {
    const auto operand = [&] { return Shaped{rewriter_[node.inputs[0]], shapes_[node.inputs[0]]}; };
    if (is_any<Reshape>(node)) return reshape(operand(), shapes_[node.outputs[0]]);
    if (const auto* op = node.as<Transpose>()) return transpose(operand(), op->permutation);
    if (const auto* op = node.as<Clamp>()) return clamp(operand().value, *op);
    if (const auto* op = node.as<Reduce>()) return global_pool(operand(), *op);
    if (is_any<Concat>(node) && node.inputs.size() == 1) return operand().value;
    if (const Tensor* pads = is_any<Pad>(node) ? graph_.constant(node.inputs[1]) : nullptr) {
      if (std::ranges::count(pads->elements<int64_t>(), 0) == pads->size()) return operand().value;
    }
    if (const auto prelu = match_prelu(graph_, node); prelu && prelu->is_uniform()) {
      return b_.add(Unary{UnaryKind::kLeakyRelu, prelu->scale(0)}, {operand().value});
    }
    if (const auto affine = match_affine(graph_, &node)) {
      const auto size = std::ssize(affine->scales);
      if (std::ranges::count(affine->scales, 1) == size && std::ranges::count(affine->shifts, 0) == size) {
        return rewriter_[affine->input];
      }
    }
    return std::nullopt;
  }

  std::optional<ValueId> reshape(const Shaped& x, const Shape& to) {
    if (x.shape == to) return x.value;
    const auto earlier = reshaped_from_.find(x.value);
    if (earlier != reshaped_from_.end()) {
      if (const std::optional<ValueId> direct = reshape(earlier->second, to)) return direct;
    }
    const std::optional<Shape> sizes = constant_sizes(x.shape, to);
    if (!sizes) return std::nullopt;
    const ValueId result = b_.add(Reshape{}, {x.value, b_.integers(*sizes)});
    if (result != x.value) reshaped_from_[result] = x;
    return result;
  }

  ValueId transpose(Shaped x, Shape permutation) {
    const Shape to = permute(x.shape, permutation);
    const Node* producer = b_.producer(x.value);
    if (const auto* earlier = match<Transpose>(producer)) {
      permutation = permute(earlier->permutation, permutation);
      x.value = producer->inputs[0];
      for (size_t axis = 0; axis < to.size(); ++axis) x.shape[permutation[axis]] = to[axis];
    }
    const std::optional<Quantization>& quantization = b_.type(x.value).quantization;
    if (moves_only_unit_axes(x.shape, permutation) && (!quantization || quantization->is_per_tensor())) {
      if (const std::optional<ValueId> reshaped = reshape(x, to)) return *reshaped;
    }
    return b_.add(Transpose{permutation}, {x.value});
  }

  ValueId clamp(ValueId x, Clamp op) {
    if (op.min == Clamp{}.min && op.max == Clamp{}.max) return x;
    const Node* producer = b_.producer(x);
    if (const auto* earlier = match<Clamp>(producer)) {
      const Clamp both{std::max(op.min, earlier->min), std::min(op.max, earlier->max)};
      if (both.min <= both.max) return b_.add(both, {producer->inputs[0]});
    }
    return b_.add(op, {x});
  }

  std::optional<ValueId> global_pool(const Shaped& x, Reduce op) {
    const int64_t spatial = std::ssize(x.shape) - 2;
    std::ranges::sort(op.axes);
    if (op.kind != ReduceKind::kMean || b_.type(x.value).dtype != DType::kFloat32 || spatial < 1 || spatial > 3 ||
        std::ssize(op.axes) != spatial || op.axes.front() != 1 || op.axes.back() != spatial ||
        std::ranges::count(x.shape, 0) > 0) {
      return std::nullopt;
    }
    Shaped mean{b_.add(Pool{PoolKind::kAverage, Window::of(Shape(spatial, 0))}, {x.value}), x.shape};
    if (op.keep_axes) return mean.value;
    std::fill_n(mean.shape.begin() + 1, spatial, 1);
    return reshape(mean, {x.shape.front(), x.shape.back()});
  }

  const Graph& graph_;
  std::vector<Shape> shapes_;
  Rewriter rewriter_;
  Builder& b_;
  std::unordered_map<ValueId, Shaped> reshaped_from_;  // the operand of each new Reshape
};

}  // namespace

Graph simplify(const Graph& graph) { return Simplifier(graph).run(); }

}  // namespace avocet::converter
