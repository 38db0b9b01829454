#pragma once

#include "converter/quantiser/histogram.h"
#include "converter/quantiser/plan.h"

namespace avocet::converter {

// For each channel of each value, the squared error at the heads that noise of unit variance there would cause. It is
// an estimate, which takes the channels' errors to be independent.
std::vector<std::vector<double>> estimate_sensitivities(const Plan& plan, const Histograms& histograms);

// Of the function that a Unary computes.
double slope(const Unary& op, double x);

}  // namespace avocet::converter
