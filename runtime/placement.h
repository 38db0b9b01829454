// Decides which driver runs each node of a static graph, and groups the nodes into segments.
#pragma once

#include <unordered_map>

#include "drivers/driver.h"

namespace avocet {

struct PlacedSegment {
  bool accelerated = false;
  std::vector<const Node*> nodes;
  std::vector<ValueId> inputs;   // made elsewhere, and not constant
  std::vector<ValueId> outputs;  // needed elsewhere
};

struct Placement {
  std::vector<PlacedSegment> segments;                   // in the order in which they run
  std::unordered_map<const Node*, std::string> reasons;  // for each node that an accelerator leaves to the host
};

// Each node goes where the whole graph is quickest on a board, with as few changes of driver as that allows.
// `accelerator` may be null.
Placement place(const Graph& graph, const Driver* accelerator);

// A node's time on the board's four Cortex-A53 cores at 1.2 GHz. Modelled, and not verified on a board.
double board_cpu_seconds(const Graph& graph, const Node& node);

}  // namespace avocet
