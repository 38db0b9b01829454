#include "converter/lowering/sequences.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {
namespace {

ValueId after_zero(Builder& b, ValueId list) { return join_sizes(b, {b.integers({0}), list}); }
ValueId starts_of(Builder& b, ValueId offsets) { return slice(b, offsets, 0, 0, -1); }
ValueId total_of(Builder& b, ValueId offsets) { return gather(b, offsets, {-1}, 0); }

// `count` rows like those of x.
ValueId rows_like(Builder& b, ValueId x, ValueId value, ValueId count) {
  return b.add(Broadcast{}, {value, join_sizes(b, {count, sizes_of(b, x, axis_range(1, rank_of(b, x)))})});
}

}  // namespace

ValueId lengths_of(Builder& b, ValueId offsets) {
  return subtract(b, slice(b, offsets, 0, 1, kEnd), starts_of(b, offsets));
}

ValueId offsets_of(Builder& b, ValueId lengths) {
  const ValueId list = after_zero(b, lengths);
  const ValueId valid = less_equal(b, b.integers({0}), list);
  return cumulate(b, b.add(Assert{"the length of a sequence is negative"}, {list, valid}), {});
}

ValueId checked_offsets(Builder& b, ValueId offsets, ValueId total) {
  const ValueId valid = concat(b,
                               {equal(b, gather(b, offsets, {0, -1}, 0), after_zero(b, total)),
                                less_equal(b, starts_of(b, offsets), slice(b, offsets, 0, 1, kEnd))},
                               0);
  return b.add(Assert{"the offsets of sequences must rise from 0 to the number of rows"}, {offsets, valid});
}

ValueId longest(Builder& b, ValueId lengths) { return reduce(b, ReduceKind::kMax, after_zero(b, lengths), {0}, true); }

Places places_of(Builder& b, ValueId offsets, std::optional<ValueId> total) {
  const ValueId rows = total ? *total : total_of(b, offsets);
  // A row's sequence is the number of those that have ended before it.
  const ValueId endings = group_sizes(b, slice(b, offsets, 0, 1, kEnd), scale(b, rows, 1, 1));
  const ValueId sequence = cumulate(b, slice(b, endings, 0, 0, -1), {});
  return {sequence, subtract(b, count_up_to(b, rows), take(b, offsets, sequence, 0))};
}

ValueId combine_groups(Builder& b, BinaryKind kind, ValueId x, ValueId groups, ValueId count, double initial) {
  const ValueId start = rows_like(b, x, number(b, x, initial), count);
  return scatter_elements(b, start, align_at(b, groups, 0, rank_of(b, x)), x, 0, kind);
}

ValueId group_sizes(Builder& b, ValueId groups, ValueId count) {
  return combine_groups(b, BinaryKind::kAdd, filled_like(b, groups, 1), groups, count, 0);
}

ValueId order_by(Builder& b, ValueId chosen, ValueId keys, bool descending) {
  return take(b, chosen, sort(b, take(b, keys, chosen, 0), 0, descending).indices, 0);
}

ValueId best_of_groups(Builder& b, ValueId chosen, ValueId scores, ValueId groups, ValueId count, int64_t limit) {
  chosen = order_by(b, order_by(b, chosen, scores, true), groups, false);
  if (limit >= kMaxElements) return chosen;
  const ValueId own = take(b, groups, chosen, 0);
  const ValueId first = take(b, offsets_of(b, group_sizes(b, own, count)), own, 0);
  const ValueId rank = subtract(b, indices_along(b, chosen, 0), first);
  return take(b, chosen, true_positions(b, less(b, rank, b.integers({limit}))), 0);
}

ValueId step_mask(Builder& b, ValueId lengths, ValueId steps) {
  return less(b, count_up_to(b, steps), unsqueeze(b, cast(b, lengths, DType::kInt64), {-1}));
}

ValueId pad_sequences(Builder& b, ValueId x, ValueId offsets, std::optional<ValueId> steps,
                      std::optional<ValueId> fill) {
  const ValueId lengths = lengths_of(b, offsets);
  const ValueId width = steps ? *steps : longest(b, lengths);
  const ValueId rows = add(b, unsqueeze(b, starts_of(b, offsets), {1}), count_up_to(b, width));
  const ValueId extended = concat(b, {x, rows_like(b, x, fill ? *fill : number(b, x, 0), b.integers({1}))}, 0);
  return take(b, extended, select(b, step_mask(b, lengths, width), rows, b.integers({-1})), 0);
}

ValueId unpad_sequences(Builder& b, ValueId x, ValueId offsets, std::optional<ValueId> total) {
  const Places places = places_of(b, offsets, total);
  return gather_nd(b, x, stack(b, {places.sequence, places.step}, 1));
}

Variable take_sequences(Builder& b, const Variable& x, ValueId indices) {
  Variables levels;
  for (const Variable& level : x.sides) {
    const ValueId offsets = offsets_of(b, take(b, lengths_of(b, level.tensor()), indices, 0));
    const Places places = places_of(b, offsets);
    indices = add(b, take(b, take(b, level.tensor(), indices, 0), places.sequence, 0), places.step);
    levels.emplace_back(offsets);
  }
  return {take(b, x.tensor(), indices, 0), levels};
}

Variable join_sequences(Builder& b, const Variables& parts) {
  require(!parts.empty(), "it has no inputs");
  std::vector<ValueId> rows;
  std::vector<std::vector<ValueId>> lengths(parts[0].sides.size());
  for (const Variable& part : parts) {
    require(part.sides.size() == lengths.size(), "its inputs differ in their levels of sequences");
    rows.push_back(part.tensor());
    for (size_t i = 0; i < lengths.size(); ++i) lengths[i].push_back(lengths_of(b, part.sides[i].tensor()));
  }
  Variable joined = concat(b, rows, 0);
  for (const std::vector<ValueId>& level : lengths) joined.sides.emplace_back(offsets_of(b, concat(b, level, 0)));
  return joined;
}

}  // namespace avocet::lowering
