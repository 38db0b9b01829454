// Predicts the accelerator's cycle counter for a program.
#pragma once

#include "drivers/fpga/program.h"

namespace avocet::fpga {

struct Timeline {
  int64_t cycles = 0;
  std::vector<Interval> steps;  // when each is at work
};

// Plays the program on the five engines. Those at work share the memory's rate and the banks evenly over time, so
// the cost is a few events for each instruction, however long it runs.
Timeline model_cycles(const isa::Profile& profile, const Program& program);

// Each node's share of the cycles. A cycle goes to what the matrix engine is working on, else to what the vector
// engine is, else to whatever starts next.
std::vector<uint64_t> cycles_by_node(const Program& program, const Timeline& timeline, size_t nodes);

struct EngineSpan {
  size_t engine = 0;
  Interval cycles;
};

// When each engine works for each node. Instructions that follow each other closely share a span.
std::vector<std::vector<EngineSpan>> spans_by_node(const Program& program, const Timeline& timeline, size_t nodes);

}  // namespace avocet::fpga
