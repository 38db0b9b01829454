// ONNX's operators that work along axes: reductions, running sums, softmax and losses.
#include "converter/importers/onnx/operators.h"
#include "converter/lowering/control_flow.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/open_axes.h"

namespace avocet::importers::onnx {
namespace {

using namespace lowering;

ValueId reduced_axes(Builder& b, Operation& node) {
  const ValueId axes = read_axes(b, node, 1).value_or(b.integers({}));
  if (node.flag("noop_with_empty_axes") || b.shape(axes) != Shape{0}) return axes;
  return b.integers(axis_range(0, rank_of(b, node.input(0))));
}

ValueId reduce_as_told(Builder& b, Operation& node, ReduceKind kind, ValueId x) {
  return reduce_at(b, kind, x, reduced_axes(b, node), node.flag("keepdims", true));
}

ValueId sum_of_squares(Builder& b, Operation& node, ValueId x) {
  return reduce_as_told(b, node, ReduceKind::kSum, multiply(b, x, x));
}

template <ReduceKind kKind>
Results reduction(Builder& b, Operation& node) {
  return reduce_as_told(b, node, kKind, node.input(0));
}

Results reduce_l1(Builder& b, Operation& node) {
  return reduce_as_told(b, node, ReduceKind::kSum, unary(b, UnaryKind::kAbs, node.input(0)));
}

Results reduce_l2(Builder& b, Operation& node) {
  return as_real(b, node.input(0), [&](ValueId x) { return unary(b, UnaryKind::kSqrt, sum_of_squares(b, node, x)); });
}

Results reduce_log_sum(Builder& b, Operation& node) {
  return as_real(b, node.input(0),
                 [&](ValueId x) { return unary(b, UnaryKind::kLog, reduce_as_told(b, node, ReduceKind::kSum, x)); });
}

// Infinities would cancel when it is subtracted.
ValueId finite(Builder& b, ValueId x) {
  const double largest = std::numeric_limits<float>::max();
  return clamp(b, x, number(b, x, -largest), number(b, x, largest));
}

Results reduce_log_sum_exp(Builder& b, Operation& node) {
  const ValueId axes = reduced_axes(b, node);
  return as_real(b, node.input(0), [&](ValueId x) {
    if (const Tensor* known = b.constant_of(axes))
      return log_sum_exp(b, x, known->to_integers(), node.flag("keepdims", true));
    const ValueId peak = finite(b, reduce_at(b, ReduceKind::kMax, x, axes, true));
    const ValueId sum = reduce_as_told(b, node, ReduceKind::kSum, unary(b, UnaryKind::kExp, subtract(b, x, peak)));
    return add(b, unary(b, UnaryKind::kLog, sum), reshape_like(b, peak, sum));
  });
}

template <ReduceKind kKind>
Results arg_reduction(Builder& b, Operation& node) {
  return arg_reduce(b, node.input(0),
                    {kKind, node.integer("axis", 0), node.flag("keepdims", true), node.flag("select_last_index")});
}

template <ReduceKind kKind>
Results cumulation(Builder& b, Operation& node) {
  return along_axis_at(b, node.input(0), node.input(1), [&](ValueId x, int64_t axis) {
    return cumulate(b, x, {kKind, axis, node.flag("exclusive"), node.flag("reverse")});
  });
}

// Each round joins every element with the one twice as far back, since no single shift suits a whole line.
Results log_cum_sum_exp(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  const ValueId steps = indices_along(b, x, axis);
  const auto round = [&](ValueId /*iteration*/, const Variables& carried) {
    const ValueId y = carried[0].tensor();
    const ValueId distance = carried[1].tensor();
    const ValueId earlier = take(b, y, relu(b, subtract(b, steps, distance)), axis);
    const ValueId joined = log_sum_exp(b, stack(b, {y, earlier}, 0), {0}, false);
    const ValueId reaches = align_at(b, less_equal(b, distance, steps), axis, rank_of(b, x));
    const ValueId next = scale(b, distance, 2);
    return Iteration{{select(b, reaches, joined, y), next}, less(b, next, sizes_of(b, x, {axis}))};
  };
  return loop(b, {}, {x, b.integers({1})}, round)[0];
}

ValueId hardmax(Builder& b, ValueId x, int64_t axis) {
  const ValueId steps = align_at(b, indices_along(b, x, axis), axis, rank_of(b, x));
  return cast(b, equal(b, steps, arg_reduce(b, x, {.axis = axis})), b.type(x).dtype);
}

// Before operator set 13, all axes from `axis` on count as one.
template <ValueId (*kFunction)(Builder&, ValueId, int64_t)>
Results along_axis(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const int64_t axis = resolve_axis_index(node.integer("axis", node.version() < 13 ? 1 : -1), rank_of(b, x));
  const bool rest_is_one = std::all_of(b.shape(x).begin() + axis + 1, b.shape(x).end(), [](auto n) { return n == 1; });
  if (node.version() >= 13 || rest_is_one) return kFunction(b, x, axis);
  return reshape_like(b, kFunction(b, flatten(b, x, axis), 1), x);
}

ValueId likelihood_loss(Builder& b, Operation& node, ValueId log_probabilities) {
  const ValueId zero = number(b, log_probabilities, 0);
  ValueId targets = cast(b, node.input(1), DType::kInt64);
  ValueId ignored = broadcast_like(b, truth(b, false), targets);
  if (node.has("ignore_index"))
    ignored = equal(b, targets, b.constant(Tensor::of<int64_t>({}, {node.integer("ignore_index")})));
  targets = select(b, ignored, number(b, targets, 0), targets);
  const std::optional<ValueId> classes = node.optional_input(2);
  const ValueId weights = select(b, ignored, zero, classes ? take(b, *classes, targets, 0) : number(b, zero, 1));
  const ValueId picked = squeeze(b, gather_elements(b, log_probabilities, unsqueeze(b, targets, {1}), 1), Shape{1});
  const ValueId losses = multiply(b, select(b, ignored, zero, unary(b, UnaryKind::kNeg, picked)), weights);
  const auto total = [&](ValueId x) { return reduce(b, ReduceKind::kSum, x, axis_range(0, rank_of(b, x)), false); };
  const size_t how = node.choice("reduction", {"mean", "sum", "none"});
  if (how == 2) return losses;
  return how == 1 ? total(losses) : divide(b, total(losses), total(weights));
}

Results cross_entropy_loss(Builder& b, Operation& node) {
  const ValueId log_probabilities = log_softmax(b, node.input(0), 1);
  return std::vector{likelihood_loss(b, node, log_probabilities), log_probabilities};
}

}  // namespace

std::vector<Operator> reduction_operators() {
  using Node = Operation;
  return {
      {"ArgMax", arg_reduction<ReduceKind::kMax>, kFpga},
      {"ArgMin", arg_reduction<ReduceKind::kMin>, kFpga},
      {"CumProd", cumulation<ReduceKind::kProduct>},
      {"CumSum", cumulation<ReduceKind::kSum>},
      {"Hardmax", along_axis<hardmax>},
      {"LogCumSumExp", log_cum_sum_exp},
      {"LogSoftmax", along_axis<log_softmax>},
      {"NegativeLogLikelihoodLoss", [](Builder& b, Node& n) -> Results { return likelihood_loss(b, n, n.input(0)); }},
      {"ReduceL1", reduce_l1},
      {"ReduceL2", reduce_l2},
      {"ReduceLogSum", reduce_log_sum},
      {"ReduceLogSumExp", reduce_log_sum_exp},
      {"ReduceMax", reduction<ReduceKind::kMax>, kFpga},
      {"ReduceMean", reduction<ReduceKind::kMean>, kFpga},
      {"ReduceMin", reduction<ReduceKind::kMin>},
      {"ReduceProd", reduction<ReduceKind::kProduct>},
      {"ReduceSum", reduction<ReduceKind::kSum>, kFpga},
      {"ReduceSumSquare", [](Builder& b, Node& n) -> Results { return sum_of_squares(b, n, n.input(0)); }},
      {"Softmax", along_axis<softmax>, kFpga},
      {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
  };
}

}  // namespace avocet::importers::onnx
