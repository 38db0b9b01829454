// A model, and the .avm file that holds one. docs/avm.md gives the format.
#pragma once

#include <filesystem>

#include "graph/graph.h"
#include "graph/recipe.h"

namespace avocet {

struct Model {
  Graph graph;
  Recipe recipe;
  std::string source_format;  // such as "onnx"
};

bool has_model_signature(const Bytes& file);

// Checks the checksum and verifies the graph. The constants point into `file`.
Model parse_model(const Bytes& file);

// Maps the file, which must not be overwritten in place while the model lives. To be safe from that, parse a copy.
Model load_model(const std::filesystem::path& path);

// Verifies the graph. The same model always gives the same bytes, and the file appears whole or not at all.
void save_model(const Model& model, const std::filesystem::path& path);

}  // namespace avocet
