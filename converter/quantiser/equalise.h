#pragma once

#include "converter/quantiser/calibration.h"
#include "converter/quantiser/plan.h"

namespace avocet::converter {

// A tensor has one scale, so its narrow channels get few of the 256 steps. This returns the same network with such
// channels amplified by the convolution that makes them, and attenuated by those that read them.
Graph equalise(const Plan& plan, const Calibration& calibration);

}  // namespace avocet::converter
