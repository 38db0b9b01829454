// Exact rewrites of a float graph, into forms that quantise better.
#pragma once

#include "graph/graph.h"

namespace avocet::converter {

// An arg-max over a softmax on the same axis, or over a sigmoid, reads their operand, whose rounding makes fewer ties.
Graph search_logits(const Graph& graph);

// A mean, sum or maximum between integer nodes becomes pools, and a convolution for the channels.
Graph pool_reductions(const Graph& graph);

// A prelu between integer nodes becomes a per-channel multiplication, and a maximum or an addition.
Graph expand_prelus(const Graph& graph);

// A per-channel affine function between integer nodes becomes a depthwise convolution.
Graph convolve_affines(const Graph& graph);

}  // namespace avocet::converter
