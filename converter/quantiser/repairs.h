// One Table serves all of a tensor's channels, so no gain can help a channel that its activation treats badly. These
// exact rewrites of the float graph can, at some cost in time:
//
// - A leaky ReLU leaves a mostly negative channel a tenth of its steps. For a convolution c, it becomes
//   relu(c) - relu(-alpha * c), from two convolutions.
// - Any other activation pins its channels' ranges, however uneven. The convolution is divided into parts with like
//   ranges, each with its own scale and Table, and a Concat and a Gather put the channels back together.
#pragma once

#include "converter/quantiser/scales.h"

namespace avocet::converter {

// The integer Unary nodes that alone read a convolution's result.
std::vector<const Node*> repairable_activations(const Plan& plan);

// Rewrites those that do the most harm for the time that their repair adds.
Graph repair(const Plan& plan, const Histograms& histograms, const Scales& scales);

}  // namespace avocet::converter
