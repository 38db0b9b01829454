// Reads a framework's model into primitives. docs/formats.md lists the formats and their files.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "graph/model.h"

namespace avocet::converter {

struct ImportOptions {
  std::filesystem::path weights;        // when empty, they are found beside the source
  std::map<std::string, Shape> shapes;  // replace the shapes that inputs declare; kOpen leaves a dimension open
  std::vector<std::string> outputs;     // when not empty, these tensors replace the model's outputs
  bool random_weights = false;          // seeded values stand in for a missing weights file

  // Is told where a recipe differs from the metadata that it comes from.
  std::function<void(std::string_view)> note = [](std::string_view /*text*/) {};
};

// `source` is a model's file or folder. The graph is in float, as the source wrote it: no pass has run. Throws, listing
// all of them, if operators that the outputs need are not supported.
Model import_model(const std::filesystem::path& source, const ImportOptions& options = {});

// Parses "NAME=1x3x224x224", where "?" is an open dimension.
std::pair<std::string, Shape> parse_shape_option(std::string_view text);

// How far an operator's usual form gets in a calibrated model. Placement decides for each layer, and may differ.
enum class Acceleration { kFloat, kInt8, kFpga };

struct SupportedOperator {
  std::string format;  // such as "onnx"
  std::string name;
  bool int8 = false;           // it stays in integers
  bool fpga = false;           // and the accelerator can run it
  std::string not_applicable;  // if not empty, why it needs no conversion
  bool has_stand_in = false;   // it is checked against a NumPy version of its documentation, for want of a framework
};

// The contents of the importers' tables, by format and then by name.
std::vector<SupportedOperator> supported_operators();

}  // namespace avocet::converter
