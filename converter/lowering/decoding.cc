#include "converter/lowering/decoding.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/control_flow.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/movement.h"
#include "converter/lowering/sequences.h"

namespace avocet::lowering {
namespace {

ValueId with_step(Builder& b, ValueId steps, ValueId t, ValueId row) {
  return scatter_elements(b, steps, reshape(b, t, {1, 1, 1}), unsqueeze(b, row, {0}), 0);
}

// The index -1 gives `otherwise`.
ValueId take_or(Builder& b, ValueId list, ValueId indices, double otherwise) {
  return take(b, pad(b, ravel(b, list), {0}, b.integers({0, 1}), {.value = otherwise}), indices, 0);
}

}  // namespace

ValueId trace_back(Builder& b, ValueId parents, ValueId last) {
  parents = cast(b, parents, DType::kInt64);
  const ValueId steps = sizes_of(b, parents, {0});
  const auto body = [&](ValueId i, const Variables& carried) {
    const ValueId t = scale(b, i, -1, -1);
    const ValueId choices = carried[1].tensor();
    return Iteration{
        {with_step(b, carried[0].tensor(), t, choices), gather_elements(b, take(b, parents, t, 0), choices, 1)}};
  };
  const ValueId zeros = b.add(Broadcast{}, {b.integers({0}), join_sizes(b, {steps, b.add(ShapeOf{}, {last})})});
  return loop(b, {.count = steps}, {zeros, last}, body)[0].tensor();
}

ValueId viterbi(Builder& b, ValueId emissions, ValueId lengths, const Transitions& transitions) {
  require(rank_of(b, emissions) == 3, "its emissions must be [sequences, steps, labels]");
  // One more step keeps the first in range when every sequence is empty.
  const ValueId by_step = pad(b, move_axis(b, emissions, 1, 0), {0}, b.integers({0, 1}), {});
  const ValueId labels = indices_along(b, emissions, 2);
  lengths = unsqueeze(b, join_sizes(b, {lengths}), {1});
  const auto body = [&](ValueId i, const Variables& carried) {
    const ValueId t = scale(b, i, 1, 1);
    const ValueId active = less(b, t, lengths);
    const ValueId totals = add(b, unsqueeze(b, carried[1].tensor(), {2}), transitions.between);
    const ValueId parents = select(b, active, arg_reduce(b, totals, {.axis = 1, .keep_axis = false}), labels);
    const ValueId best = add(b, reduce(b, ReduceKind::kMax, totals, {1}, false), take(b, by_step, t, 0));
    return Iteration{{with_step(b, carried[0].tensor(), t, parents), select(b, active, best, carried[1].tensor())}};
  };
  const ValueId first = add(b, take(b, by_step, number(b, labels, 0), 0), transitions.start);
  const Variables last =
      loop(b, {.count = sizes_of(b, emissions, {1})}, {broadcast_like(b, labels, by_step), first}, body);
  const ValueId winners = arg_reduce(b, add(b, last[1].tensor(), transitions.end), {.axis = 1});
  const ValueId path = slice(b, trace_back(b, last[0].tensor(), winners), 0, 0, -1);
  return transpose(b, squeeze(b, path, Shape{2}), {1, 0});
}

BeamChoices extend_beams(Builder& b, ValueId last_ids, ValueId last_scores, ValueId ids, ValueId scores,
                         ValueId source_offsets, const Beam& beam) {
  const auto for_each_extension = [&](ValueId x) { return ravel(b, broadcast_like(b, x, scores)); };
  const auto column = [&](ValueId x) { return unsqueeze(b, ravel(b, x), {1}); };
  const ValueId end = number(b, ids, static_cast<double>(beam.end_id));
  const ValueId has_ended = equal(b, column(last_ids), end);
  const ValueId is_first = equal(b, indices_along(b, scores, 1), b.integers({0}));
  const ValueId prefixes = for_each_extension(column(indices_along(b, scores, 0)));
  const ValueId sources = take(b, places_of(b, source_offsets, sizes_of(b, scores, {0})).sequence, prefixes, 0);
  const ValueId count = scale(b, sizes_of(b, source_offsets, {0}), 1, -1);
  const ValueId totals = ravel(b, select(b, has_ended, column(last_scores), scores));

  // Of equal scores, that of the later prefix wins.
  ValueId chosen = true_positions(b, logical_or(b, logical_not(b, has_ended), is_first));
  chosen = best_of_groups(b, order_by(b, chosen, prefixes, true), totals, sources, count, beam.size);
  const ValueId own = take(b, sources, chosen, 0);
  const ValueId goes_on = logical_not(b, take(b, for_each_extension(has_ended), chosen, 0));
  const ValueId unfinished = combine_groups(b, BinaryKind::kMax, goes_on, own, count, 0);
  chosen = order_by(b, take(b, chosen, true_positions(b, take(b, unfinished, own, 0)), 0), prefixes, false);
  return {take(b, for_each_extension(select(b, has_ended, end, ids)), chosen, 0), take(b, totals, chosen, 0),
          take(b, prefixes, chosen, 0)};
}

Variables collect_sentences(Builder& b, const Variable& ids, const Variable& scores, const Beam& beam) {
  require(ids.sides.size() == 2, "its ids must have two levels of sequences");
  const ValueId slots = count_up_to(b, b.integers({beam.size}));
  const ValueId sources = scale(b, sizes_of(b, array_read(b, ids.sides[0], b.integers({0})).tensor(), {0}), 1, -1);
  const auto filled = [&](ValueId value, const Shape& sizes) {
    return b.add(Broadcast{}, {value, join_sizes(b, {sources, b.integers(sizes)})});
  };
  const ValueId none = b.integers({-1});
  const ValueId lowest = number(b, scores.array().stack, -std::numeric_limits<double>::infinity());

  // Going backwards, a source's sentences begin at the last step that chose anything for it.
  enum Carried { kChoices, kTotals, kWords, kScores, kUsed };
  const auto body = [&](ValueId i, const Variables& carried) {
    const Variable step = array_read(b, ids, scale(b, i, -1, -1));
    const ValueId by_prefix = step.sides[1].tensor();
    const ValueId by_source = take(b, by_prefix, step.sides[0].tensor(), 0);
    const ValueId fresh = select(b, step_mask(b, lengths_of(b, by_source), b.integers({beam.size})),
                                 add(b, unsqueeze(b, slice(b, by_source, 0, 0, -1), {1}), slots), none);
    const ValueId has_begun = less(b, none, slice(b, carried[kChoices].tensor(), 1, 0, 1));
    const ValueId choices = select(b, has_begun, carried[kChoices].tensor(), fresh);
    const ValueId words = take_or(b, step.tensor(), choices, 0);
    const ValueId step_scores = take_or(b, array_read(b, scores, scale(b, i, -1, -1)).tensor(), choices, 0);
    const ValueId is_repeat =
        logical_and(b, has_begun, equal(b, words, number(b, words, static_cast<double>(beam.end_id))));
    const ValueId exists = less(b, none, choices);
    const auto before = [&](Carried part, ValueId x) {
      return concat(b, {unsqueeze(b, x, {2}), carried[part].tensor()}, 2);
    };
    return Iteration{{take_or(b, places_of(b, by_prefix).sequence, choices, -1),
                      select(b, has_begun, carried[kTotals].tensor(), select(b, exists, step_scores, lowest)),
                      before(kWords, words), before(kScores, step_scores),
                      before(kUsed, logical_and(b, exists, logical_not(b, is_repeat)))}};
  };
  const Variables last = loop(
      b, {.count = array_length(b, ids)},
      {filled(none, {beam.size}), filled(lowest, {beam.size}), filled(number(b, ids.array().stack, 0), {beam.size, 0}),
       filled(lowest, {beam.size, 0}), filled(truth(b, false), {beam.size, 0})},
      body);

  const ValueId order = unsqueeze(b, sort(b, last[kTotals].tensor(), 1, true).indices, {2});
  const auto ranked = [&](Carried part) {
    return gather_elements(b, last[part].tensor(), broadcast_like(b, order, last[part].tensor()), 1);
  };
  const ValueId used = ranked(kUsed);
  const Variables levels{offsets_of(b, filled(b.integers({beam.size}), {})),
                         offsets_of(b, reduce(b, ReduceKind::kSum, cast(b, used, DType::kInt64), {2}, false))};
  const ValueId positions = true_positions(b, used);
  return {{take(b, ravel(b, ranked(kWords)), positions, 0), levels},
          {take(b, ravel(b, ranked(kScores)), positions, 0), levels}};
}

}  // namespace avocet::lowering
