// One way to cut a stage into bands and strips, and roughly what it costs.
#pragma once

#include "drivers/fpga/schedule.h"

namespace avocet::fpga {

// Holds all that does not depend on what is on chip already.
struct Tiling {
  const Schedule& schedule;
  int64_t strips = 1;
  std::vector<int64_t> widths;  // of each usage

  double compute_cycles = 0;      // of the matrix and vector engines together, with memory never in the way
  double constant_bytes = 0;      // loaded in all, again for each band if the weights do not stay
  double first_weight_bytes = 0;  // without which the array cannot start
};

// 1, 2, 3, 4, 6, 8, 12 and so on, and `last`.
std::vector<int64_t> ladder(int64_t last);

// The bands worth trying for so many rows, in rising order, that take at most `most_turns` turns.
std::vector<int64_t> band_choices(int64_t rows, int64_t most_turns);

// All the stage's weights fit their ring at once, so they are loaded once.
bool weights_stay(const Network& network, const Schedule& schedule);

// The matrix engine needs more tables than it holds, so each is loaded again in every turn.
bool swaps_tables(const Schedule& schedule);

// The activation memory that the stage takes if no plane stays on chip and all that can be are computed in place.
int64_t least_bytes(const Network& network, const Tiling& tiling);

// Fills in the tiling's costs.
void estimate(const Network& network, Tiling& tiling);

}  // namespace avocet::fpga
