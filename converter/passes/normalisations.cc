// Layer and RMS normalisation as older exporters spell them: c / sqrt(mean(c^2) + epsilon), with c = x - mean(x) or x.
#include "converter/passes/passes.h"
#include "converter/passes/patterns.h"

namespace avocet::converter {
namespace {

using Maybe = std::optional<ValueId>;

class Recogniser {
 public:
  explicit Recogniser(const Graph& graph) : graph_(graph), uses_(graph) {}

  // The Normalize that the node completes, and its operand.
  std::optional<std::pair<Normalize, ValueId>> recognise(const Node& node) const {
    if (!is_any<Binary>(node) || graph_.type(node.outputs[0]).dtype != DType::kFloat32) return std::nullopt;
    const BinaryKind kind = node.as<Binary>()->kind;
    if (kind == BinaryKind::kDiv) return normalisation(node, node.inputs[0], base_of(node.inputs[1], 0.5F));
    if (kind != BinaryKind::kMul) return std::nullopt;
    auto found = normalisation(node, node.inputs[0], under_inverse_root(node.inputs[1]));
    return found ? found : normalisation(node, node.inputs[1], under_inverse_root(node.inputs[0]));
  }

 private:
  const Node* binary(ValueId value, BinaryKind kind) const {
    const auto* op = match<Binary>(uses_.producer[value]);
    return op != nullptr && op->kind == kind ? uses_.producer[value] : nullptr;
  }

  Maybe operand_of(ValueId value, UnaryKind kind) const {
    const auto* op = match<Unary>(uses_.producer[value]);
    return op != nullptr && op->kind == kind ? Maybe(uses_.producer[value]->inputs[0]) : std::nullopt;
  }

  bool is_number(ValueId value, float number) const {
    const Tensor* constant = graph_.constant(value);
    return constant != nullptr && constant->size() == 1 && constant->to_doubles()[0] == number;
  }

  // x, if the value is x to this power.
  Maybe base_of(ValueId value, float exponent) const {
    const Node* power = binary(value, BinaryKind::kPow);
    if (power != nullptr && is_number(power->inputs[1], exponent)) return power->inputs[0];
    const Node* product = binary(value, BinaryKind::kMul);
    if (exponent == 2 && product != nullptr && product->inputs[0] == product->inputs[1]) return product->inputs[0];
    const Node* quotient = binary(value, BinaryKind::kDiv);
    if (exponent == -1 && quotient != nullptr && is_number(quotient->inputs[0], 1)) return quotient->inputs[1];
    if (exponent == -1) return operand_of(value, UnaryKind::kReciprocal);
    return exponent == 0.5F ? operand_of(value, UnaryKind::kSqrt) : std::nullopt;
  }

  Maybe under_inverse_root(ValueId value) const {
    const Maybe root = base_of(value, -1);
    return root ? base_of(*root, 0.5F) : base_of(value, -0.5F);
  }

  const Node* mean(ValueId value) const {
    const auto* op = match<Reduce>(uses_.producer[value]);
    return op != nullptr && op->kind == ReduceKind::kMean && op->keep_axes ? uses_.producer[value] : nullptr;
  }

  std::optional<std::pair<Normalize, ValueId>> normalisation(const Node& last, ValueId c, Maybe divisor_squared) const {
    if (!divisor_squared || graph_.type(last.outputs[0]).rank() != graph_.type(c).rank()) return std::nullopt;
    const std::optional<Affine> sum = match_affine(graph_, uses_.producer[*divisor_squared]);
    if (!sum || !sum->is_uniform() || sum->scale(0) != 1 || sum->shift(0) < 0) return std::nullopt;
    const Node* variance = mean(sum->input);
    if (variance == nullptr || base_of(variance->inputs[0], 2) != c) return std::nullopt;
    Shape axes = variance->as<Reduce>()->axes;
    std::ranges::sort(axes);
    const Node* difference = binary(c, BinaryKind::kSub);
    const Node* center = difference != nullptr ? mean(difference->inputs[1]) : nullptr;
    const bool is_centered = center != nullptr && center->inputs[0] == difference->inputs[0] &&
                             std::ranges::is_permutation(center->as<Reduce>()->axes, axes);
    return std::pair(Normalize{axes, sum->shift(0), is_centered}, is_centered ? difference->inputs[0] : c);
  }

  const Graph& graph_;
  Uses uses_;
};

}  // namespace

Graph recognise_normalisations(const Graph& graph) { return replace_recognised(graph, Recogniser(graph)); }

}  // namespace avocet::converter
