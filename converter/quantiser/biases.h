#pragma once

#include "converter/quantiser/calibration.h"

namespace avocet::converter {

// Rounding and clipping shift a channel's mean, and so does noise that passes through an activation. For a graph with
// Quantize and Dequantize pairs, this moves each convolution's bias to undo the shift that has built up before it.
// It holds one layer's tensors for several samples, as many as a fixed amount of memory allows.
Graph correct_biases(const Graph& graph, const Calibration& calibration);

}  // namespace avocet::converter
