// Evens out the work of the two compute engines.
#pragma once

#include "drivers/fpga/planner.h"

namespace avocet::fpga {

// Plans the network. Where stages would wait for the vector engine, some depthwise layers move to the matrix
// engine, which runs them at half the rate or less but would otherwise be idle.
Plan plan_balanced(Network& network);

}  // namespace avocet::fpga
