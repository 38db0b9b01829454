// Layer times in the Trace Event Format, which Perfetto and chrome://tracing open.
#pragma once

#include "drivers/driver.h"

namespace avocet::cli {

struct TracedRun {
  size_t caller = 0;  // runs of one caller do not overlap
  Clock::time_point start;
  Clock::duration duration{};
  std::vector<LayerTime> layers;
};

// A track for each caller, with its runs and their layers, and one for each of the accelerator's engines.
std::string to_trace(std::span<const TracedRun> runs);

}  // namespace avocet::cli
