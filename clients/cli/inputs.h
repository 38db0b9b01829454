// Where a command gets a model's input tensors from.
#pragma once

#include "base/error.h"
#include "clients/cli/npz.h"
#include "graph/model.h"
#include "vision/preprocessor.h"

namespace avocet::cli {

// Throws, naming the image flags, if the model takes only tensors.
vision::Preprocessor preprocessor_of(const Model& model);

std::vector<Tensor> image_inputs(const vision::Preprocessor& preprocessor, const std::filesystem::path& path);

// The arrays of an .npz file in the graph's order. Throws unless their names are those of its inputs.
std::vector<Tensor> npz_inputs(const Graph& graph, const std::filesystem::path& path);

// The shapes for one item: an open batch is 1, and an image of open size comes from a 640x480 camera. Nothing if a
// dimension is still open.
std::optional<std::vector<Shape>> usual_shapes(const Model& model);

// Seeded, and in the usual shapes. Throws, naming --shape, if there are none.
std::vector<Tensor> random_inputs(const Model& model, uint32_t seed);

// The error for a model without usual shapes.
Error open_shape_error(const Graph& graph);

}  // namespace avocet::cli
