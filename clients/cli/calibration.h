// What --calibrate points at.
#pragma once

#include "clients/cli/output.h"
#include "converter/quantiser/quantiser.h"
#include "graph/model.h"

namespace avocet::cli {

// At most `most` samples, evenly spread over a folder of photos or of .npz files, one such file, a video or a camera.
// Images go through the model's own preprocessing. The model must outlive the result.
converter::Samples calibration_samples(const Model& model, const std::string& source, size_t most, Progress& progress);

}  // namespace avocet::cli
