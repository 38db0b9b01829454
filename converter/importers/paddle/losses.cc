// Paddle's losses and metrics.
#include "converter/importers/paddle/extra_operators.h"
#include "converter/lowering/indexing.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

constexpr int64_t kNoIgnoredClass = -100;

ValueId total(Builder& b, ValueId x) { return reduce(b, ReduceKind::kSum, ravel(b, x), {0}, false); }

Results softmax_cross_entropy(Builder& b, Operation& node) {
  const ValueId x = node.input("Logits");
  ValueId labels = node.input("Label");
  const int64_t axis = node.integer("axis", -1);
  const bool has_logits = node.flag("use_softmax", true);
  const ValueId probabilities = has_logits ? softmax(b, x, axis) : x;
  const ValueId logarithms = has_logits ? log_softmax(b, x, axis) : unary(b, UnaryKind::kLog, x);
  const double ignored = node.real("ignore_index", kNoIgnoredClass);
  const ValueId zero = number(b, x, 0);
  if (node.flag("soft_label")) {
    const ValueId terms = select(b, equal(b, labels, zero), zero, multiply(b, labels, logarithms));
    return std::vector{probabilities, scale(b, reduce(b, ReduceKind::kSum, terms, {axis}, true), -1)};
  }
  labels = cast(b, rank_of(b, labels) < rank_of(b, x) ? unsqueeze(b, labels, {axis}) : labels, DType::kInt64);
  const ValueId is_ignored = equal(b, labels, number(b, labels, ignored));
  const ValueId picked = gather_elements(b, logarithms, select(b, is_ignored, number(b, labels, 0), labels), axis);
  return std::vector{probabilities, select(b, is_ignored, zero, scale(b, picked, -1))};
}

// Paddle 2 weighs only log(1 + e^-|x|) with pos_weight. Paddle 3 weighs all of log(1 + e^-x), as PyTorch does.
Results sigmoid_cross_entropy(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const ValueId labels = node.input("Label");
  const bool is_paddle3 = node.version() >= 3'000'000;
  const ValueId linear = subtract(b, is_paddle3 ? x : relu(b, x), multiply(b, x, labels));
  ValueId curved = unary(b, UnaryKind::kSoftplus, scale(b, is_paddle3 ? x : unary(b, UnaryKind::kAbs, x), -1));
  if (const auto weights = node.optional_input("pos_weight")) curved = multiply(b, curved, *weights);
  const ValueId is_ignored = equal(b, labels, number(b, labels, node.real("ignore_index", kNoIgnoredClass)));
  const ValueId loss = select(b, is_ignored, number(b, x, 0), add(b, linear, curved));
  if (!node.flag("normalize")) return loss;
  const ValueId count = total(b, cast(b, logical_not(b, is_ignored), b.type(x).dtype));
  return divide(b, loss, binary(b, BinaryKind::kMax, count, number(b, x, 1e-5)));
}

// Each logarithm stops at -100.
Results binary_cross_entropy(Builder& b, Operation& node) {
  const auto term = [&](ValueId probability, ValueId label) {
    return multiply(b, label, b.add(Clamp{.min = -100}, {unary(b, UnaryKind::kLog, probability)}));
  };
  const ValueId x = node.input("X");
  const ValueId labels = node.input("Label");
  return scale(b, add(b, term(x, labels), term(scale(b, x, -1, 1), scale(b, labels, -1, 1))), -1);
}

Results smooth_labels(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const double epsilon = node.real("epsilon", 0);
  const std::optional<ValueId> given = node.optional_input("PriorDist");
  const ValueId prior =
      given ? ravel(b, *given) : unary(b, UnaryKind::kReciprocal, cast(b, sizes_of(b, x, {-1}), b.type(x).dtype));
  return add(b, scale(b, x, 1 - epsilon), scale(b, prior, epsilon));
}

// "Indices" are each sample's best classes. Their scores, in "Out", take no part.
Results accuracy(Builder& b, Operation& node) {
  node.input("Out");
  const ValueId best = node.input("Indices");
  const ValueId labels = reshape(b, cast(b, node.input("Label"), b.type(best).dtype), {-1, 1});
  const ValueId hits = reduce(b, ReduceKind::kMax, cast(b, equal(b, best, labels), DType::kInt32), {1}, false);
  const ValueId correct = total(b, hits);
  const ValueId count = cast(b, reshape(b, sizes_of(b, best, {0}), {}), DType::kInt32);
  const ValueId divisor = binary(b, BinaryKind::kMax, cast(b, count, DType::kFloat32), b.scalar(1));
  return std::vector{divide(b, cast(b, correct, DType::kFloat32), divisor), correct, count};
}

}  // namespace

std::vector<Operator> loss_operators() {
  return {
      {"accuracy", accuracy, kFloat, "", "Accuracy Correct Total"},
      {"bce_loss", binary_cross_entropy},
      {"label_smooth", smooth_labels},
      {"sigmoid_cross_entropy_with_logits", sigmoid_cross_entropy},
      {"softmax_with_cross_entropy", softmax_cross_entropy, kFloat, "numeric_stable_mode", "Softmax Loss"},
  };
}

}  // namespace avocet::importers::paddle
