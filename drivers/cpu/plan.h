// Turns a graph into steps, and gives each value its memory.
#pragma once

#include "drivers/cpu/step.h"

namespace avocet::cpu {

struct Place {
  enum class Kind { kNowhere, kConstant, kInput, kOutput, kWorkspace };

  Kind kind = Kind::kNowhere;
  size_t index = 0;  // a constant's ValueId, a port, or an offset
};

struct PlannedStep {
  StepPointer step;
  std::string name;
  std::string primitives;
};

// The workspace holds the values, then what the steps share, then each thread's scratch.
struct Plan {
  std::vector<PlannedStep> steps;
  std::vector<Place> places;  // by ValueId
  size_t value_bytes = 0;
  Needs needs;  // the most that any step has, but all the weights
};

Plan make_plan(const Workshop& shop);

}  // namespace avocet::cpu
