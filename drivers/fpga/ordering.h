// Orders a network's layers so that few bytes wait between them.
#pragma once

#include "drivers/fpga/network.h"

namespace avocet::fpga {

// Only consecutive layers share a stage, and a plane that waits may have to pass through DDR. So a layer that shrinks
// its sources moves up to them, and layers that do not move down to their reader.
void reorder(Network& network);

}  // namespace avocet::fpga
