#pragma once

#include "graph/graph.h"

namespace avocet {

inline constexpr int kMaxRegionDepth = 16;

// Throws unless the graph is in SSA form, every node obeys its shape rule, every rescale is valid, and no integer
// convolution can overflow 32 bits on any input.
void verify(const Graph& graph);

}  // namespace avocet
