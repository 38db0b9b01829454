// Exact rewrites of a float graph, into forms that quantise better.
#pragma once

#include "graph/graph.h"

namespace avocet::converter {

// A prelu between integer nodes becomes a per-channel multiplication, and a maximum or an addition.
Graph expand_prelus(const Graph& graph);

// A per-channel affine function between integer nodes becomes a depthwise convolution.
Graph convolve_affines(const Graph& graph);

}  // namespace avocet::converter
