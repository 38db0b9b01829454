// Turns a graph's nodes into layers. Slices, shuffles and reshapes become views, and tables join their producers.
#pragma once

#include "drivers/fpga/network.h"
#include "graph/graph.h"

namespace avocet::fpga {

// Why the accelerator cannot run the node, in words for the user; empty if it can. The answer comes from lowering the
// node on its own, so whatever is accepted also compiles.
std::string refusal(const isa::Profile& profile, const Graph& graph, const Node& node);

Network lower(const isa::Profile& profile, const Graph& graph);

}  // namespace avocet::fpga
