#pragma once

#include <filesystem>

#include "graph/graph.h"
#include "graph/recipe.h"

namespace avocet::importers::onnx {

using Metadata = std::map<std::string, std::string>;

// The recipe that Ultralytics' metadata states, or Hugging Face's files beside the model. Empty if there are none, or
// if the model does not take one image at a time.
Recipe find_recipe(const std::filesystem::path& model, const Metadata& metadata, const Graph& graph);

}  // namespace avocet::importers::onnx
