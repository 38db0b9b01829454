// Cuts a network into stages, and decides what stays on chip and where.
#pragma once

#include "drivers/fpga/network.h"

namespace avocet::fpga {

// Where a plane lies in activation memory during a stage.
struct Slot {
  size_t plane = 0;
  int64_t address = 0;
  int64_t rows = 0;   // a ring, if fewer than the plane's
  int64_t width = 0;  // a strip, if less than the plane's
  bool loaded = false;
  bool stored = false;
};

struct Stage {
  size_t first_layer = 0;
  size_t end_layer = 0;
  int64_t band = 1;
  int64_t strips = 1;
  std::vector<Slot> slots;       // one for each usage of the stage's Schedule
  std::vector<int64_t> buffers;  // for each layer, the address of its mapping's buffer
};

struct Plan {
  std::vector<Stage> stages;
  double cycles = 0;  // only good for comparing plans
};

// The quickest plan found, by a rough model of the engines, the banks and the memory.
Plan plan_stages(const Network& network);

}  // namespace avocet::fpga
