// Lowerings that turn a network's scores into sequences of labels. Offsets are as in sequences.h.
#pragma once

#include "converter/lowering/variables.h"

namespace avocet::lowering {

// `parents` are [T, N, K]: for each choice at a step, the choice before it. From the choices `last` [N, B] at the final
// step, gives those at every step, int64 [T, N, B].
ValueId trace_back(Builder& b, ValueId parents, ValueId last);

struct Transitions {
  ValueId start;    // [K]
  ValueId end;      // [K]
  ValueId between;  // [from, to]
};

// int64 [N, T]: the best labels for `emissions` [N, T, K]. Past its length, a sequence repeats its last one.
ValueId viterbi(Builder& b, ValueId emissions, ValueId lengths, const Transitions& transitions);

struct Beam {
  int64_t size = 1;
  int64_t end_id = 0;
};

struct BeamChoices {
  ValueId ids;
  ValueId scores;
  ValueId parents;  // the prefixes that they extend, which is also their order
};

// Keeps the best extensions of each source's prefixes. `last_ids` and `last_scores` have an entry for each prefix, and
// `ids` and `scores` a row. A prefix that has ended can only repeat its end, and a source with no others gives nothing.
BeamChoices extend_beams(Builder& b, ValueId last_ids, ValueId last_scores, ValueId ids, ValueId scores,
                         ValueId source_offsets, const Beam& beam);

// From arrays of every step's choices to the ids and the scores of whole sentences, the best of each source first. All
// have two levels of offsets: by source, and then by prefix or by sentence.
Variables collect_sentences(Builder& b, const Variable& ids, const Variable& scores, const Beam& beam);

}  // namespace avocet::lowering
