// Copies in which each axis of the result picks its own places in the input: slices, pads, gathers and their like.
#pragma once

#include "drivers/cpu/step.h"

namespace avocet::cpu {

// `count` neighbouring indices of a result's axis, and the input bytes that they add to an element's offset.
struct Run {
  int64_t count = 1;
  int64_t offset = 0;
  int64_t step = 0;
  bool filled = false;  // with a constant instead
};

// The runs that make up an axis.
using Runs = std::vector<Run>;

// Adds one index to the end of an axis.
void extend(Runs& runs, int64_t offset, bool filled = false);

// The node's result is made of its first operand by `axes`.
StepPointer make_rearrangement(const Workshop& shop, const Node& node, const std::vector<Runs>& axes, double fill = 0);

// Copies `count` pieces of `bytes` each.
void copy_pieces(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step, int64_t count,
                 int64_t bytes);

}  // namespace avocet::cpu
