#include "converter/passes/patterns.h"

#include <numeric>

#include "drivers/reference/reference.h"

namespace avocet::converter {

std::vector<Tensor> fold_constants(const Op& op, std::span<const Tensor> operands) {
  return std::holds_alternative<Dequantize>(op) ? std::vector<Tensor>{} : reference::evaluate(op, operands);
}

std::optional<Affine> match_affine(const Graph& graph, const Node* node) {
  const auto* binary = match<Binary>(node);
  if (binary == nullptr || graph.type(node->outputs[0]).dtype != DType::kFloat32) return std::nullopt;
  const bool constant_first = graph.constant(node->inputs[1]) == nullptr;
  const Tensor* constant = graph.constant(node->inputs[constant_first ? 0 : 1]);
  Affine affine{.input = node->inputs[constant_first ? 1 : 0]};
  const Shape& shape = graph.type(affine.input).shape;
  if (constant == nullptr || constant->shape().size() > shape.size() || constant->size() == 0) return std::nullopt;
  if (constant->size() > 1 && (constant->size() != constant->shape().back() || constant->size() != shape.back())) {
    return std::nullopt;
  }
  for (const float c : constant->elements<float>()) {
    float scale = 1;
    float shift = 0;
    if (binary->kind == BinaryKind::kAdd) {
      shift = c;
    } else if (binary->kind == BinaryKind::kSub) {
      scale = constant_first ? -1 : 1;
      shift = constant_first ? c : -c;
    } else if (binary->kind == BinaryKind::kMul) {
      scale = c;
    } else if (binary->kind == BinaryKind::kDiv && !constant_first) {
      scale = 1 / c;
    } else {
      return std::nullopt;
    }
    if (!std::isfinite(scale) || !std::isfinite(shift)) return std::nullopt;
    affine.scales.push_back(scale);
    affine.shifts.push_back(shift);
  }
  return affine;
}

std::optional<Affine> match_prelu(const Graph& graph, const Node& node) {
  const auto* binary = node.as<Binary>();
  if (binary == nullptr || binary->kind != BinaryKind::kPrelu || graph.constant(node.inputs[1]) == nullptr)
    return std::nullopt;
  const Node product{.op = Binary{BinaryKind::kMul}, .inputs = node.inputs, .outputs = node.outputs};
  return match_affine(graph, &product);
}

bool is_uniform_function(const Graph& graph, const Node& node) {
  if (!is_any<Unary, Clamp, Binary, Compare, Select, Cast>(node)) return false;
  const DType dtype = graph.type(node.outputs[0]).dtype;
  if (dtype != DType::kFloat32 && dtype != DType::kBool) return false;
  return std::ranges::all_of(node.inputs, [&](ValueId input) {
    const Tensor* constant = graph.constant(input);
    return constant != nullptr ? constant->size() == 1 : graph.type(input).rank() == graph.type(node.outputs[0]).rank();
  });
}

size_t moved_operands(const Node& node) {
  if (is_any<Concat>(node)) return node.inputs.size();
  if (const auto* pool = node.as<Pool>()) return pool->kind == PoolKind::kMax ? 1 : 0;
  if (const auto* binary = node.as<Binary>()) {
    return binary->kind == BinaryKind::kMin || binary->kind == BinaryKind::kMax ? 2 : 0;
  }
  return is_any<Reshape, Transpose, Slice, Gather, Pad, Broadcast, Resize>(node) ? 1 : 0;
}

bool moves_only_unit_axes(std::span<const int64_t> shape, std::span<const int64_t> permutation) {
  Shape order(permutation.begin(), permutation.end());
  std::erase_if(order, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(order);
}

bool all_finite(const Tensor& tensor) {
  return std::ranges::all_of(tensor.elements<float>(), [](float x) { return std::isfinite(x); });
}

float largest_magnitude(std::span<const float> list) {
  float largest = 0;
  for (const float x : list) largest = std::max(largest, std::abs(x));
  return largest;
}

Shape permute(std::span<const int64_t> list, std::span<const int64_t> permutation) {
  Shape result;
  for (const int64_t index : permutation) result.push_back(list[index]);
  return result;
}

Shape count_up(int64_t count) {
  Shape list(count);
  std::iota(list.begin(), list.end(), 0);
  return list;
}

}  // namespace avocet::converter
