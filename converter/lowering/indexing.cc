#include "converter/lowering/indexing.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/control_flow.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {
namespace {

ValueId wide(Builder& b, ValueId indices) {
  require(!is_float(b.type(indices).dtype), "indices must be integers");
  return cast(b, indices, DType::kInt64);
}

// For a list of sizes, how far apart neighbours on each axis lie.
ValueId strides_of(Builder& b, ValueId sizes) {
  return cumulate(b, sizes, {.kind = ReduceKind::kProduct, .exclusive = true, .reverse = true});
}

// Coordinates on the axes from `first` on, as positions in those axes when they are merged.
ValueId linear_positions(Builder& b, ValueId x, ValueId indices, int64_t first) {
  const int64_t depth = fixed_size(b, indices, -1);
  require(first + depth <= rank_of(b, x), "its indices have {} coordinates, which is too many", depth);
  const ValueId sizes = sizes_of(b, x, axis_range(first, first + depth));
  const ValueId zero = b.integers({0});
  indices = wide(b, indices);
  indices = select(b, less(b, indices, zero), add(b, indices, sizes), indices);
  indices = b.add(Assert{"an index lies outside its axis"},
                  {indices, logical_and(b, less_equal(b, zero, indices), less(b, indices, sizes))});
  return reduce(b, ReduceKind::kSum, multiply(b, indices, strides_of(b, sizes)), {-1}, false);
}

// The order that sorts the rows of a matrix, by one stable sort for each column, the last one first.
ValueId lexical_order(Builder& b, ValueId rows) {
  if (b.shape(rows)[1] == 1) return sort(b, squeeze(b, rows, Shape{1}), 0, false).indices;
  const auto by_column = [&](ValueId i, const Variables& carried) {
    const ValueId order = carried[0].tensor();
    const ValueId keys = take(b, take(b, rows, scale(b, i, -1, -1), 1), order, 0);
    return Iteration{{take(b, order, sort(b, keys, 0, false).indices, 0)}};
  };
  return loop(b, {.count = sizes_of(b, rows, {1})}, {indices_along(b, rows, 0)}, by_column)[0].tensor();
}

}  // namespace

ValueId take(Builder& b, ValueId x, ValueId indices, int64_t axis) {
  if (b.type(indices).dtype != DType::kInt32) indices = wide(b, indices);
  return b.add(Gather{resolve_axis_index(axis, rank_of(b, x))}, {x, indices});
}

ValueId gather_elements(Builder& b, ValueId x, ValueId indices, int64_t axis) {
  return b.add(GatherElements{resolve_axis_index(axis, rank_of(b, x))}, {x, wide(b, indices)});
}

ValueId scatter_elements(Builder& b, ValueId x, ValueId indices, ValueId updates, int64_t axis,
                         std::optional<BinaryKind> combine) {
  return b.add(Scatter{resolve_axis_index(axis, rank_of(b, x)), combine}, {x, wide(b, indices), updates});
}

ValueId gather_nd(Builder& b, ValueId x, ValueId indices, int64_t batch_axes) {
  require(batch_axes >= 0 && batch_axes < std::min(rank_of(b, indices), rank_of(b, x) + 1),
          "it cannot have {} batch axes", batch_axes);
  ValueId positions = linear_positions(b, x, indices, batch_axes);
  const int64_t end = batch_axes + fixed_size(b, indices, -1);
  for (int64_t axis = 0; axis < batch_axes; ++axis) {
    const ValueId stride = reduce(b, ReduceKind::kProduct, sizes_of(b, x, axis_range(axis + 1, end)), {0}, false);
    const ValueId starts = multiply(b, indices_along(b, indices, axis), stride);
    positions = add(b, positions, align_at(b, starts, axis, rank_of(b, positions)));
  }
  return take(b, merge_axes(b, x, 0, end), positions, 0);
}

ValueId scatter_nd(Builder& b, ValueId x, ValueId indices, ValueId updates, std::optional<BinaryKind> combine) {
  const ValueId rows = merge_axes(b, x, 0, fixed_size(b, indices, -1));
  const ValueId positions = align_at(b, ravel(b, linear_positions(b, x, indices, 0)), 0, rank_of(b, rows));
  updates = merge_axes(b, updates, 0, rank_of(b, indices) - 1);
  return reshape_like(b, scatter_elements(b, rows, positions, updates, 0, combine), x);
}

ValueId one_hot(Builder& b, ValueId indices, ValueId depth, int64_t axis) {
  const int64_t rank = rank_of(b, indices) + 1;
  return equal(b, unsqueeze(b, wide(b, indices), {axis}), align_at(b, count_up_to(b, depth), axis, rank));
}

Ranked top_k(Builder& b, ValueId x, ValueId k, int64_t axis, bool largest) {
  const std::vector<ValueId> results =
      b.add_node(TopK{resolve_axis_index(axis, rank_of(b, x)), largest}, {x, join_sizes(b, {k})});
  return {results[0], results[1]};
}

Ranked sort(Builder& b, ValueId x, int64_t axis, bool descending) {
  return top_k(b, x, sizes_of(b, x, {axis}), axis, descending);
}

ValueId true_positions(Builder& b, ValueId x) {
  const std::vector<ValueId> found = b.add_node(NonZero{}, {ravel(b, cast(b, x, DType::kBool))});
  return slice(b, found[0], {0}, b.integers({0}), found[1], {});
}

ValueId non_zero(Builder& b, ValueId x) {
  const ValueId sizes = b.add(ShapeOf{}, {x});
  return binary(b, BinaryKind::kRemainder, divide(b, unsqueeze(b, true_positions(b, x), {1}), strides_of(b, sizes)),
                sizes);
}

ValueId cumulate(Builder& b, ValueId x, const Cumulation& how) {
  const int64_t axis = resolve_axis_index(how.axis, rank_of(b, x));
  if (how.reverse) x = reverse(b, x, {axis});
  if (how.exclusive) {
    const Pad identity{.value = how.kind == ReduceKind::kProduct ? 1.0 : 0.0};
    x = pad(b, x, {axis}, b.integers({1, -1}), identity);
  }
  x = b.add(Cumulate{how.kind, axis}, {x});
  return how.reverse ? reverse(b, x, {axis}) : x;
}

ValueId triangle_mask(Builder& b, ValueId x, ValueId diagonal, bool upper) {
  const ValueId offsets = subtract(b, indices_along(b, x, -1), unsqueeze(b, indices_along(b, x, -2), {1}));
  diagonal = join_sizes(b, {diagonal});
  return upper ? less_equal(b, diagonal, offsets) : less_equal(b, offsets, diagonal);
}

ValueId triangle(Builder& b, ValueId x, ValueId diagonal, bool upper) {
  return select(b, triangle_mask(b, x, diagonal, upper), x, number(b, x, 0));
}

ValueId reverse_sequences(Builder& b, ValueId x, ValueId lengths, int64_t time_axis, int64_t batch_axis) {
  const int64_t rank = rank_of(b, x);
  const ValueId steps = align_at(b, indices_along(b, x, time_axis), time_axis, rank);
  const ValueId last = align_at(b, scale(b, wide(b, lengths), 1, -1), batch_axis, rank);
  const ValueId sources = select(b, less_equal(b, steps, last), subtract(b, last, steps), steps);
  return gather_elements(b, x, broadcast_like(b, sources, x), time_axis);
}

Uniques unique(Builder& b, ValueId x, std::optional<int64_t> axis, bool sorted) {
  if (!axis) return unique(b, ravel(b, x), 0, sorted);
  const ValueId rows = flatten(b, move_axis(b, x, *axis, 0), 1);
  const ValueId order = lexical_order(b, rows);
  const ValueId i = indices_along(b, rows, 0);
  const ValueId ordered = take(b, rows, order, 0);
  const ValueId repeats =
      reduce(b, ReduceKind::kMin, equal(b, ordered, take(b, ordered, scale(b, i, 1, -1), 0)), {1}, false);
  const ValueId is_new = logical_or(b, logical_not(b, repeats), equal(b, i, b.integers({0})));
  const ValueId starts = true_positions(b, is_new);
  const ValueId groups = scale(b, cumulate(b, cast(b, is_new, DType::kInt64), {}), 1, -1);
  const ValueId ends = slice(b, concat(b, {starts, sizes_of(b, rows, {0})}, 0), 0, 1, kEnd);
  Uniques result{.first_indices = take(b, order, starts, 0),
                 .inverse = scatter_elements(b, i, order, groups, 0),
                 .counts = subtract(b, ends, starts)};
  if (!sorted) {
    const Ranked appearance = sort(b, result.first_indices, 0, false);
    result.first_indices = appearance.values;
    result.inverse = take(b, sort(b, appearance.indices, 0, false).indices, result.inverse, 0);
    result.counts = take(b, result.counts, appearance.indices, 0);
  }
  result.values = take(b, x, result.first_indices, *axis);
  return result;
}

}  // namespace avocet::lowering
