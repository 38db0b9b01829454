#pragma once

#include "converter/quantiser/rounding.h"
#include "converter/quantiser/scales.h"

namespace avocet::converter {

// By their convolution's result. The weights of one that has none are left to be rounded to nearest.
using WeightRounders = std::map<ValueId, WeightRounder>;

// Writes the gains and the rounded weights into the plan's graph, and puts a Quantize and a Dequantize after each value
// that is stored.
Graph annotate(const Plan& plan, const Scales& scales, const WeightRounders& rounders);

}  // namespace avocet::converter
