// What a plan runs where, and what it costs.
#pragma once

#include "drivers/driver.h"

namespace avocet {

// Where a layer runs, and why.
struct LayerPlacement {
  std::string name;
  std::string primitive;
  TensorType result;
  std::string driver;
  std::string reason;  // why the accelerator does not run it
  int64_t multiply_adds = 0;
  uint64_t cycles = 0;  // modelled, on the accelerator
  Bound bound;
};

struct PlanSummary {
  std::vector<LayerPlacement> layers;  // in the order in which they run
  int fpga_segments = 0;
  double fpga_mac_share = 0;
  uint64_t fpga_cycles = 0;      // modelled
  double board_cpu_seconds = 0;  // modelled: the host's layers on the board's four Cortex-A53 cores
  size_t weight_bytes = 0;       // the graph's constants
  size_t workspace_bytes = 0;    // in host memory, for each request in flight
  size_t contiguous_bytes = 0;   // in the accelerator's memory, with one request in flight
};

}  // namespace avocet
