#pragma once

#include "graph/graph.h"

namespace avocet::converter {

// Replaces float nodes that lie between Dequantize and Quantize, both per tensor and int8, with integer nodes:
//
//   a node that can rescale, and perhaps a Clamp   the same with a Requantize
//   any function of one value, or nothing at all   a Table
//   a node that picks or blends elements           the same on int8, with a Table where scales differ
//
// An ArgReduce reads the int8 value itself.
// A convolution's weights and bias are float constants, or a Dequantize of constants. What has no integer form, or
// would need a rescale that is out of range, stays as it is.
Graph lower_quantized(const Graph& graph);

// True for an average Pool, and for a Conv, ConvTranspose, MatMul, Softmax, add, sub or mul.
bool can_rescale(const Node& node);

}  // namespace avocet::converter
