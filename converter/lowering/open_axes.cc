#include "converter/lowering/open_axes.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {
namespace {

std::optional<Shape> known(const Builder& b, ValueId list) {
  if (b.shape(list) == Shape{0}) return Shape{};
  return b.constant_of(list) != nullptr ? std::optional(b.constant_of(list)->to_integers()) : std::nullopt;
}

int64_t length_of(Builder& b, ValueId axes) {
  const int64_t length = fixed_size(b, join_sizes(b, {axes}), 0);
  require(length <= kMaxRank, "it cannot name {} axes", length);
  return length;
}

// int64 [rank]: 1 for each axis that is named, else 0.
ValueId marks_of(Builder& b, ValueId axes, int64_t rank) {
  return place_at(b, b.integers(Shape(rank, 0)), axes, b.integers(Shape(length_of(b, axes), 1)));
}

// The axes that are not named, in order.
ValueId others_of(Builder& b, ValueId axes, int64_t rank) {
  return top_k(b, marks_of(b, axes, rank), b.integers({rank - length_of(b, axes)}), 0, false).indices;
}

ValueId product_where(Builder& b, ValueId sizes, ValueId chosen) {
  return reduce(b, ReduceKind::kProduct, select(b, chosen, sizes, b.integers({1})), {0}, true);
}

}  // namespace

ValueId place_at(Builder& b, ValueId defaults, ValueId axes, ValueId entries) {
  const int64_t rank = fixed_size(b, defaults, 0);
  const int64_t count = length_of(b, axes);
  require(fixed_size(b, entries, 0) == count, "it needs an entry for each of its {} axes", count);
  // Through a Gather, the Builder can follow the entries that are known.
  const ValueId sources = scatter_elements(b, b.integers(axis_range(0, rank)), join_sizes(b, {axes}),
                                           b.integers(axis_range(rank, rank + count)), 0);
  return take(b, concat(b, {defaults, cast(b, entries, b.type(defaults).dtype)}, 0), sources, 0);
}

ValueId squeeze_at(Builder& b, ValueId x, ValueId axes) {
  if (const auto list = known(b, axes)) return squeeze(b, x, list);
  return reshape_to(b, x, take(b, b.add(ShapeOf{}, {x}), others_of(b, axes, rank_of(b, x)), 0));
}

ValueId unsqueeze_at(Builder& b, ValueId x, ValueId axes) {
  if (const auto list = known(b, axes)) return unsqueeze(b, x, *list);
  const int64_t rank = rank_of(b, x) + length_of(b, axes);
  return reshape_to(b, x, place_at(b, b.integers(Shape(rank, 1)), others_of(b, axes, rank), b.add(ShapeOf{}, {x})));
}

ValueId reduce_at(Builder& b, ReduceKind kind, ValueId x, ValueId axes, bool keep_axes) {
  if (const auto list = known(b, axes)) return reduce(b, kind, x, *list, keep_axes);
  const int64_t rank = rank_of(b, x);
  const ValueId sizes = b.add(ShapeOf{}, {x});
  const ValueId named = cast(b, marks_of(b, axes, rank), DType::kBool);
  const ValueId kept = select(b, named, b.integers({1}), sizes);
  const ValueId reduced = select(b, named, sizes, b.integers({1}));
  // Each axis in turn is split into a part that stays and a part that goes, one of which has size 1.
  for (int64_t axis = 0; axis < rank; ++axis) {
    const ValueId outer = reduce(b, ReduceKind::kProduct, slice(b, kept, 0, 0, axis + 1), {0}, true);
    const ValueId inner = reduce(b, ReduceKind::kProduct, slice(b, sizes, 0, axis + 1, kEnd), {0}, true);
    x = reduce(b, kind == ReduceKind::kMean ? ReduceKind::kSum : kind,
               reshape_to(b, x, join_sizes(b, {outer, gather(b, reduced, {axis}, 0), inner})), {1}, false);
  }
  if (kind == ReduceKind::kMean) x = divide(b, x, cast(b, product_where(b, sizes, named), b.type(x).dtype));
  return reshape_to(b, x, keep_axes ? kept : take(b, sizes, others_of(b, axes, rank), 0));
}

ValueId slice_at(Builder& b, ValueId x, ValueId axes, ValueId starts, ValueId ends, std::optional<ValueId> steps) {
  const std::optional<Shape> known_axes = known(b, axes);
  const std::optional<Shape> known_steps = steps ? known(b, *steps) : Shape{};
  if (known_axes && known_steps) return slice(b, x, *known_axes, starts, ends, *known_steps);
  const int64_t rank = rank_of(b, x);
  const auto for_all_axes = [&](ValueId list, int64_t fallback) {
    return place_at(b, b.integers(Shape(rank, fallback)), axes, join_sizes(b, {list}));
  };
  starts = for_all_axes(starts, 0);
  ends = for_all_axes(ends, kEnd);
  if (!steps) return slice(b, x, axis_range(0, rank), starts, ends, {});

  const ValueId sizes = b.add(ShapeOf{}, {x});
  const ValueId strides = for_all_axes(*steps, 1);
  const ValueId zero = b.integers({0});
  const ValueId least = select(b, less(b, strides, zero), b.integers({-1}), zero);
  const auto bounded = [&](ValueId bounds) {
    const ValueId counted = select(b, less(b, bounds, zero), add(b, bounds, sizes), bounds);
    return binary(b, BinaryKind::kMin, binary(b, BinaryKind::kMax, counted, least), add(b, sizes, least));
  };
  const std::array<ValueId, 3> lists{bounded(starts), bounded(ends), strides};
  for (const int64_t axis : known_axes.value_or(axis_range(0, rank))) {
    const auto entry = [&](size_t list) { return gather(b, lists[list], {axis}, 0); };
    x = take(b, x, b.add(Range{}, {entry(0), entry(1), entry(2)}), axis);
  }
  return x;
}

ValueId along_axis_at(Builder& b, ValueId x, ValueId axis, const std::function<ValueId(ValueId, int64_t)>& function) {
  axis = join_sizes(b, {axis});
  require(compatible(b.shape(axis), Shape{1}), "its axis must be one number");
  if (const auto list = known(b, axis)) return function(x, resolve_axis_index(list->at(0), rank_of(b, x)));
  const ValueId all = b.integers(axis_range(0, rank_of(b, x)));
  const ValueId chosen = take(b, all, reshape(b, axis, {1}), 0);
  const ValueId sizes = b.add(ShapeOf{}, {x});
  const ValueId around = join_sizes(b, {product_where(b, sizes, less(b, all, chosen)), take(b, sizes, chosen, 0),
                                        product_where(b, sizes, less(b, chosen, all))});
  return reshape_like(b, function(reshape_to(b, x, around), 1), x);
}

}  // namespace avocet::lowering
