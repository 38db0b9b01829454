// What the files beside a Paddle model say about its images and results.
#pragma once

#include <filesystem>

#include "graph/recipe.h"

namespace avocet::importers::paddle {

struct Metadata {
  std::optional<Preprocessing> preprocessing;  // without its input and layout; absent if a recipe cannot do it
  std::optional<Task> task;                    // absent if only the outputs can tell
  std::vector<std::string> labels;
  std::map<std::string, std::vector<double>> parameters;  // for whichever decoder suits the outputs
  std::vector<std::string> notes;                         // where the recipe differs from the file
};

// From the YAML file of PaddleDetection, PaddleClas or PaddleOCR, if the model's folder has one.
std::optional<Metadata> find_yaml_metadata(const std::filesystem::path& model);

struct EdgeBoardModel {
  std::filesystem::path program;
  std::filesystem::path weights;  // empty if they are beside it under the usual names
  Metadata metadata;
};

bool is_edgeboard_config(const std::filesystem::path& file);

// The config.json in the folder, or in its `config`.
std::optional<std::filesystem::path> find_edgeboard_config(const std::filesystem::path& folder);

// `file` is a config.json, or a program that one nearby names. Otherwise there is none.
std::optional<EdgeBoardModel> find_edgeboard_model(const std::filesystem::path& file);

inline constexpr size_t kMaxMetadataBytes = size_t{16} << 20;

}  // namespace avocet::importers::paddle
