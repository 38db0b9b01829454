// Lowerings for sequences of different lengths, whose rows lie one after another along a tensor's first axis. Their
// offsets are an int64 list: 0, and then where each sequence ends. Lengths, counts and indices are int64 lists too.
#pragma once

#include "converter/lowering/variables.h"

namespace avocet::lowering {

ValueId lengths_of(Builder& b, ValueId offsets);
ValueId offsets_of(Builder& b, ValueId lengths);

// The offsets, once the run has checked that they rise from 0 to `total`, which has one element.
ValueId checked_offsets(Builder& b, ValueId offsets, ValueId total);

// [1]: the largest of some lengths, or 0 if there are none.
ValueId longest(Builder& b, ValueId lengths);

struct Places {
  ValueId sequence;  // for each row, the one that it belongs to
  ValueId step;      // and its position there
};

// `total` is the number of rows. Without it, that size depends on the data.
Places places_of(Builder& b, ValueId offsets, std::optional<ValueId> total = {});

// [count, ...]: the rows of x combined by group, starting from `initial`.
ValueId combine_groups(Builder& b, BinaryKind kind, ValueId x, ValueId groups, ValueId count, double initial);

// How many entries of `groups` name each of `count` groups.
ValueId group_sizes(Builder& b, ValueId groups, ValueId count);

// Puts the indices `chosen` in the order of their keys. Ties keep their order.
ValueId order_by(Builder& b, ValueId chosen, ValueId keys, bool descending);

// Orders the indices `chosen` by group and then by falling score, and keeps at most `limit` of each group.
ValueId best_of_groups(Builder& b, ValueId chosen, ValueId scores, ValueId groups, ValueId count, int64_t limit);

// bool [sequences, steps]: which steps lie within each length.
ValueId step_mask(Builder& b, ValueId lengths, ValueId steps);

// To [sequences, steps, ...], with `fill` after the end of each, and back. By default there are as many steps as the
// longest has, and the fill is zero.
ValueId pad_sequences(Builder& b, ValueId x, ValueId offsets, std::optional<ValueId> steps = {},
                      std::optional<ValueId> fill = {});
ValueId unpad_sequences(Builder& b, ValueId x, ValueId offsets, std::optional<ValueId> total = {});

// These take tensors whose sides are levels of offsets, the outermost first; each counts the next one's sequences.
// With no level, every row is a sequence.
Variable take_sequences(Builder& b, const Variable& x, ValueId indices);
Variable join_sequences(Builder& b, const Variables& parts);

}  // namespace avocet::lowering
