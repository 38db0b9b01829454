#pragma once

#include "drivers/cpu/step.h"

namespace avocet::cpu {

// The kernel of an element-wise node. It reads the node's first `operands` operands.
struct MapCall {
  MapKernel kernel = nullptr;  // null if there is none for this node
  MapParameters parameters;
  size_t operands = 1;
};

MapCall map_call(const Graph& graph, const MapKernels& kernels, const Node& node);

// For the nodes that map_call() leaves: Compare, Select, Cast, and arithmetic on indices. These are never fused.
MapCall typed_map_call(const Graph& graph, const Node& node);

}  // namespace avocet::cpu
