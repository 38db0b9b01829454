// Paddle's rarer reductions: norms, and values that are found by sorting.
#include "converter/importers/paddle/extra_operators.h"
#include "converter/lowering/indexing.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

// An empty list means all of them.
Shape read_axes(Builder& b, Operation& node, std::string_view name) {
  const int64_t rank = rank_of(b, node.input("X"));
  const Shape axes = resolve_axis_indices(read_constant_list(b, node, name, {name}), rank);
  return node.flag("reduce_all") || axes.empty() ? axis_range(0, rank) : axes;
}

// The elements of a sorted tensor at one position on an axis, and where they were.
Results pick(Builder& b, const Ranked& sorted, ValueId positions, int64_t axis, bool keep_axis) {
  std::vector<ValueId> results;
  for (const ValueId list : {sorted.values, sorted.indices}) {
    const ValueId picked =
        rank_of(b, positions) == 1 ? take(b, list, positions, axis) : gather_elements(b, list, positions, axis);
    results.push_back(keep_axis ? picked : squeeze(b, picked, Shape{axis}));
  }
  return results;
}

Results kth_value(Builder& b, Operation& node) {
  const int64_t axis = node.integer("axis", -1);
  const int64_t k = node.integer("k", 1);
  require(k > 0, "its k must be positive");
  return pick(b, top_k(b, node.input("X"), b.integers({k}), axis, false), b.integers({k - 1}), axis,
              node.flag("keepdim"));
}

// The smallest of the most frequent values, at its last position: the end of the first longest run after sorting.
Results mode(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t axis = resolve_axis_index(node.integer("axis", -1), rank_of(b, x));
  const Ranked sorted = sort(b, x, axis, false);
  const ValueId steps = indices_along(b, x, axis);
  const ValueId before = take(b, sorted.values, scale(b, steps, 1, -1), axis);
  const ValueId positions = align_at(b, steps, axis, rank_of(b, x));
  const ValueId starts = select(b, equal(b, sorted.values, before), number(b, steps, 0), positions);
  const ValueId lengths = subtract(b, positions, cumulate(b, starts, {ReduceKind::kMax, axis}));
  return pick(b, sorted, arg_reduce(b, lengths, {.axis = axis}), axis, node.flag("keepdim"));
}

// Of an even count, "avg" takes the mean of the middle two and "min" the lower. Any NaN, which sorts last, wins.
Results median(Builder& b, Operation& node) {
  ValueId x = node.input("X");
  Shape axes = read_axes(b, node, "axis");
  std::ranges::sort(axes);
  const bool averages = node.choice("mode", {"avg", "min"}) == 0;
  if (averages && !is_float(b.type(x).dtype)) x = cast(b, x, DType::kFloat32);
  Shape order = axis_range(0, rank_of(b, x));
  const auto kept =
      std::ranges::stable_partition(order, [&](int64_t axis) { return !std::ranges::binary_search(axes, axis); });
  const ValueId rows = merge_axes(b, transpose(b, x, order), kept.begin() - order.begin(), std::ssize(order));
  const Ranked sorted = sort(b, rows, -1, false);
  const ValueId count = sizes_of(b, rows, {-1});
  const auto at = [&](ValueId list, ValueId position) { return take(b, list, reshape(b, position, {}), -1); };
  const ValueId lower = divide(b, scale(b, count, 1, -1), b.integers({2}));
  ValueId middle = at(sorted.values, lower);
  if (averages) middle = scale(b, add(b, middle, at(sorted.values, divide(b, count, b.integers({2})))), 0.5);
  const ValueId last = at(sorted.values, b.integers({-1}));
  const ValueId is_clean = equal(b, last, last);
  std::vector results = {select(b, is_clean, middle, last)};
  if (!averages)
    results.push_back(
        select(b, is_clean, at(sorted.indices, lower), arg_reduce(b, rows, {.axis = -1, .keep_axis = false})));
  for (ValueId& result : results) result = node.flag("keepdim") ? unsqueeze(b, result, axes) : result;
  return results;
}

// Shrinks each slice along the axis whose norm exceeds the limit.
Results renorm(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  Shape others = axis_range(0, rank_of(b, x));
  std::erase(others, resolve_axis_index(node.integer("axis"), rank_of(b, x)));
  const ValueId norms = p_norm(b, x, node.real("p"), others, true);
  const ValueId limit = number(b, x, node.real("max_norm"));
  return multiply(b, x, select(b, less(b, limit, norms), divide(b, limit, norms), number(b, x, 1)));
}

Results frobenius_norm(Builder& b, Operation& node) {
  return p_norm(b, node.input("X"), 2, read_axes(b, node, "dim"), node.flag("keep_dim"));
}

Results log_of_sum(Builder& b, Operation& node) {
  return log_sum_exp(b, node.input("X"), read_axes(b, node, "axis"), node.flag("keepdim"));
}

Results running_product(Builder& b, Operation& node) {
  return cumulate(b, node.input("X"),
                  {ReduceKind::kProduct, node.integer("dim"), node.flag("exclusive"), node.flag("reverse")});
}

// The boxes come best first, and those that stay keep that order.
Results suppress_in_order(Builder& b, Operation& node) {
  const ValueId boxes = node.input("Boxes");
  const ValueId scores = scale(b, cast(b, indices_along(b, boxes, 0), DType::kFloat32), -1);
  const std::vector<ValueId> found = b.add_node(Nms{.iou_threshold = node.single("iou_threshold", 1)},
                                                {unsqueeze(b, boxes, {0}), unsqueeze(b, scores, {0, 1})});
  return slice(b, take(b, found[0], reshape(b, b.integers({2}), {}), 1), {0}, b.integers({0}), found[1], {});
}

}  // namespace

std::vector<Operator> statistic_operators() {
  return {
      {"cumprod", running_product},
      {"frobenius_norm", frobenius_norm, kFloat, "in_dtype out_dtype"},
      {"kthvalue", kth_value, kFloat, "", "Out Indices"},
      {"logsumexp", log_of_sum},
      {"median", median, kFloat, "", "Out Indices"},
      {"mode", mode, kFloat, "", "Out Indices"},
      {"nms", suppress_in_order, kFloat, "", "KeepBoxesIdxs"},
      {"renorm", renorm},
  };
}

}  // namespace avocet::importers::paddle
