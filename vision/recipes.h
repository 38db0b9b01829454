// Puts a model's recipe together from its own metadata, a recipe file and flags. docs/recipes.md explains it.
#pragma once

#include <filesystem>

#include "graph/graph.h"
#include "graph/recipe.h"

namespace avocet::vision {

// What a user has stated. Whatever is absent stays as the model has it.
struct RecipeChanges {
  std::optional<Task> task;
  std::optional<std::vector<std::string>> labels;

  std::optional<std::string> input;
  std::optional<ImageLayout> layout;
  std::optional<Color> color;
  std::optional<std::vector<float>> mean;  // one value stands for every channel
  std::optional<std::vector<float>> std;
  std::optional<ResizeMode> resize;
  std::optional<Filter> filter;
  std::optional<int64_t> width;
  std::optional<int64_t> height;
  std::optional<int64_t> size_multiple;
  std::optional<int64_t> max_side;
  std::optional<Alignment> align;
  std::optional<int64_t> pad;
  std::optional<float> crop_fraction;
  std::map<std::string, SizeInput> size_inputs;

  Decoding decoding;
};

// The recipe with the changes made and every default written out. Throws if it leaves open something that only the
// model's maker knows, or if it does not suit the graph's inputs and outputs.
Recipe resolve_recipe(Recipe recipe, const RecipeChanges& changes, const Graph& graph);

// Refuses unknown keys and wrong types by their line. A path to labels starts from the file's folder.
RecipeChanges read_recipe_file(const std::filesystem::path& path);

// In the form that read_recipe_file() reads, but with the labels only counted.
std::string to_toml(const Recipe& recipe);

// One label for each line, in UTF-8. Empty lines stay, but for those at the end.
std::vector<std::string> read_labels(const std::filesystem::path& path);

}  // namespace avocet::vision
