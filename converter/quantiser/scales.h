#pragma once

#include "converter/quantiser/histogram.h"
#include "converter/quantiser/plan.h"

namespace avocet::converter {

// A tensor has one scale, so its narrow channels would get few of the 256 steps. Each channel therefore has a *gain*:
// the convolution that makes it amplifies it, and those that read it attenuate it again.
struct Scales {
  std::vector<std::vector<float>> gains;             // for each channel of each value
  std::map<ValueId, Quantization> quantizations;     // for each of the plan's groups, after the gains
  std::map<ValueId, std::vector<float>> head_gains;  // further gains, which a float multiplication takes off again
  std::map<ValueId, double> noise;                   // that rounding each value is expected to cause at the heads
};

// Chooses gains and ranges together, for the least expected error at the heads from rounding and clipping.
Scales choose_scales(const Plan& plan, const Histograms& histograms, size_t samples);

// For values from -bottom to top.
Quantization spanning(double top, double bottom);

}  // namespace avocet::converter
