// Places a stage's buffers in activation memory so that the engines seldom meet in a bank.
#pragma once

#include "drivers/fpga/network.h"

namespace avocet::fpga {

struct Allocation {
  Interval bytes;  // only its size counts until it is placed
  bool placed = false;
  bool lasting = false;  // it outlives the stage, so it should leave the rest of the memory in one piece
  bool high = false;     // the end of the memory that it prefers

  // The cycles of the stage in which each engine reads or writes it.
  double matrix_reads = 0;
  double vector_reads = 0;
  double matrix_writes = 0;
  double vector_writes = 0;

  // What it costs if it must wait for the previous stage to leave its place.
  double wait = 0;
};

// The fraction of accesses to `a` and `b`, each spread evenly, that fall in the same bank.
double bank_sharing(const isa::Profile& profile, Interval a, Interval b);

// Places all that are not yet placed, and returns the cycles that conflicts and waits add to a stage of `cycles`.
// `busy` is what the previous stage used. Returns nothing if they do not fit.
std::optional<double> allocate(const isa::Profile& profile, std::vector<Allocation>& allocations,
                               std::span<const Interval> busy, double cycles);

}  // namespace avocet::fpga
