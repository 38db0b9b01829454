#pragma once

#include "converter/quantiser/calibration.h"

namespace avocet::converter {

// Compares the outputs of two graphs, which have the same ports and float32 outputs.
std::vector<Fidelity> measure_fidelity(Graph exact, Graph quantised, const Calibration& samples);

// Throws if the model has collapsed, and warns if an output is only rough.
void judge_fidelity(QuantisationReport& report);

}  // namespace avocet::converter
