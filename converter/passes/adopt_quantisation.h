#pragma once

#include "graph/graph.h"

namespace avocet::converter {

struct Adopted {
  Graph graph;
  int64_t channels = 0;          // of the convolutions that lie between pairs
  int64_t rounded_channels = 0;  // those whose weights are no int8 multiples of one step
};

// Makes integer nodes of an optimised model that arrived with Quantize and Dequantize pairs, at its own scales. Weights
// are float constants by now, perhaps with a batch norm folded in; their integers are recovered from their values. A
// graph with no pairs is returned as it is.
Adopted adopt_quantisation(Graph graph);

}  // namespace avocet::converter
