// What a segment's nodes cost, without planning it.
#pragma once

#include "drivers/driver.h"
#include "drivers/fpga/network.h"

namespace avocet::fpga {

// What each node needs however it is compiled: its multiply-adds, reads and results at its engine's peak rates, and its
// weights and the segment's ports through DDR once. Nodes that only move or look up values count as free.
std::vector<Bound> node_bounds(const isa::Profile& profile, const Graph& graph);

// The cycles of each node's layers, if each ran alone on what is already on chip.
std::vector<double> rough_node_cycles(const Network& network, size_t nodes);

}  // namespace avocet::fpga
