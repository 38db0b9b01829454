// Each of these activations is x times a gate of x, which exporters multiply out in any order.
#include <numbers>

#include "converter/passes/passes.h"
#include "converter/passes/patterns.h"

namespace avocet::converter {
namespace {

// x * (gate * 0.5) and (x * 0.5) * gate are two multiplications deep.
constexpr int kMaxProductDepth = 2;

bool is_near(double a, double b) { return std::abs(a - b) <= 1e-6 * std::abs(b); }

// coefficient * input * this value is `activation` of the input.
struct Gate {
  ValueId input = 0;
  Unary activation;
  double coefficient = 1;
};

struct Product {
  double coefficient = 1;
  std::vector<ValueId> factors;
};

class Recogniser {
 public:
  explicit Recogniser(const Graph& graph) : graph_(graph), uses_(graph) {}

  // The Unary that the node completes, and its operand.
  std::optional<std::pair<Unary, ValueId>> recognise(const Node& node) const {
    if (!is_any<Binary>(node) || !is_uniform_function(graph_, node)) return std::nullopt;
    const Product whole = expand(node.outputs[0], std::nullopt);
    for (const ValueId factor : whole.factors) {
      const std::optional<Gate> gate = match_gate(factor);
      if (!gate) continue;
      const Product product = expand(node.outputs[0], gate->input);
      if (!is_near(product.coefficient, gate->coefficient)) continue;
      if (std::ranges::is_permutation(product.factors, std::array{factor, gate->input})) {
        return std::pair(gate->activation, gate->input);
      }
      if (product.factors == std::vector{factor} && gate->activation.kind == UnaryKind::kHardSwish) {
        return std::pair(Unary{UnaryKind::kHardSigmoid, gate->activation.alpha, gate->activation.beta}, gate->input);
      }
    }
    return std::nullopt;
  }

 private:
  std::optional<Affine> uniform_affine(ValueId value) const {
    std::optional<Affine> affine = match_affine(graph_, uses_.producer[value]);
    return affine && affine->is_uniform() ? affine : std::nullopt;
  }

  std::optional<ValueId> operand_of(ValueId value, UnaryKind kind) const {
    const auto* unary = match<Unary>(uses_.producer[value]);
    return unary != nullptr && unary->kind == kind ? std::optional(uses_.producer[value]->inputs[0]) : std::nullopt;
  }

  // Multiplies out a value, leaving `stop` whole.
  Product expand(ValueId value, std::optional<ValueId> stop, int depth = 0) const {
    if (value == stop || depth == kMaxProductDepth) return {1, {value}};
    if (const auto affine = uniform_affine(value); affine && affine->shift(0) == 0) {
      Product product = expand(affine->input, stop, depth + 1);
      product.coefficient *= affine->scale(0);
      return product;
    }
    const Node* node = uses_.producer[value];
    if (match<Binary>(node) == nullptr || node->as<Binary>()->kind != BinaryKind::kMul) return {1, {value}};
    Product product = expand(node->inputs[0], stop, depth + 1);
    const Product other = expand(node->inputs[1], stop, depth + 1);
    product.coefficient *= other.coefficient;
    product.factors.insert(product.factors.end(), other.factors.begin(), other.factors.end());
    return product;
  }

  std::optional<Gate> match_gate(ValueId value) const {
    const Node* node = uses_.producer[value];
    if (const auto x = operand_of(value, UnaryKind::kSigmoid)) return Gate{*x, {UnaryKind::kSilu}};
    if (const auto x = operand_of(value, UnaryKind::kHardSigmoid)) {
      return Gate{*x, {UnaryKind::kHardSwish, node->as<Unary>()->alpha, node->as<Unary>()->beta}};
    }
    if (const auto inner = operand_of(value, UnaryKind::kTanh)) {
      if (const auto x = operand_of(*inner, UnaryKind::kSoftplus)) return Gate{*x, {UnaryKind::kMish}};
    }
    if (const auto* clamp = match<Clamp>(node); clamp != nullptr && clamp->min == 0 && clamp->max > 0) {
      if (const auto line = uniform_affine(node->inputs[0]); line && std::isfinite(clamp->max)) {
        const Unary swish{UnaryKind::kHardSwish, line->scale(0) / clamp->max, line->shift(0) / clamp->max};
        return Gate{line->input, swish, 1.0 / clamp->max};
      }
    }
    if (const auto plus_one = uniform_affine(value); plus_one && plus_one->scale(0) == 1 && plus_one->shift(0) == 1) {
      const auto inner = operand_of(plus_one->input, UnaryKind::kErf);
      const auto line = inner ? uniform_affine(*inner) : std::nullopt;
      if (line && line->shift(0) == 0 && is_near(line->scale(0), 1 / std::numbers::sqrt2)) {
        return Gate{line->input, {UnaryKind::kGelu}, 0.5};
      }
    }
    return std::nullopt;
  }

  const Graph& graph_;
  Uses uses_;
};

}  // namespace

Graph recognise_activations(const Graph& graph) { return replace_recognised(graph, Recogniser(graph)); }

}  // namespace avocet::converter
