// If and Loop. A body is written on the same Builder as the code around it, and may use any value from there: its
// nodes are then cut out into a region, and those values become captures. No value that a body makes may be used
// outside it, except through its results.
#pragma once

#include <functional>

#include "converter/lowering/variables.h"

namespace avocet::lowering {

// `condition` has one element; if it is constant, only one side is lowered. A result that one side leaves unset is
// zeros there, or an empty array.
Variables branch(Builder& b, ValueId condition, const std::function<Variables()>& if_true,
                 const std::function<Variables()>& if_false);

struct Iteration {
  Variables carried;
  std::optional<ValueId> again = {};  // of one element; when absent, only the count ends the loop
};

struct LoopLimits {
  std::optional<ValueId> count = {};      // the most iterations
  std::optional<ValueId> condition = {};  // whether to run the first
};

// Gives the last carried values. `iteration` is an int64 scalar. Carried values may change shape, and may start unset:
// the body is lowered again until their types settle, so it must have no other effect.
Variables loop(Builder& b, const LoopLimits& limits, const Variables& carried,
               const std::function<Iteration(ValueId iteration, const Variables& carried)>& body);

}  // namespace avocet::lowering
