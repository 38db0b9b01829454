// Reads any of Paddle's files, with the recipe that those beside it give.
#include "base/files.h"
#include "converter/importers/formats.h"
#include "converter/importers/paddle/metadata.h"
#include "converter/importers/paddle/operators.h"
#include "converter/importers/paddle/parameters.h"
#include "converter/importers/source_files.h"

namespace avocet::importers::paddle {
namespace {

namespace fs = std::filesystem;

// A program starts with its first block, and a Paddle Lite file with a 16-bit version.
file::Program read_any_program(const fs::path& file, std::optional<StoredTensors>& embedded) {
  const Bytes content = map_file(file);
  if (content.size() < 2) refuse_damaged("a Paddle program");
  if (file.extension() == ".json" || content.text().starts_with('{')) return read_json_program(content);
  if (file.extension() == ".nb" || content.text()[1] == '\0') return read_lite_program(content, embedded.emplace());
  return read_program(content);
}

bool uses(const file::Program& program, std::string_view part_of_type) {
  return std::ranges::any_of(program.blocks(), [&](const file::Block& block) {
    return std::ranges::any_of(
        block.nodes(), [&](const file::Node& node) { return node.type().find(part_of_type) != std::string::npos; });
  });
}

// Fills in the input that takes the image. Nothing if there is no such input for one image.
std::optional<Preprocessing> fit_to_input(Preprocessing steps, const Graph& graph) {
  const auto is_image = [&](const Port& port) { return graph.type(port.value).rank() == 4; };
  if (std::ranges::count_if(graph.inputs, is_image) != 1) return std::nullopt;
  const Port& port = *std::ranges::find_if(graph.inputs, is_image);
  const Shape& shape = graph.type(port.value).shape;
  steps.input = port.name;
  if (shape[1] != 3 && shape[3] == 3) steps.layout = ImageLayout::kNhwc;
  if (shape[1] == 1 && shape[3] != 3) {
    steps.color = Color::kGray;
    steps.mean.resize(1);
    steps.std.resize(1);
  }
  return shape[0] == 1 || shape[0] == kOpen ? std::optional(std::move(steps)) : std::nullopt;
}

// A detector is exported with its suppression, with decoded boxes and their scores, or, if it is PicoDet, with its
// bare head.
Decoding find_detector(const Metadata& metadata, const file::Program& program, const Graph& graph) {
  std::vector<Shape> shapes;
  shapes.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) shapes.push_back(graph.type(port.value).shape);
  const auto has_columns = [](size_t rank, int64_t columns) {
    return [=](const Shape& shape) { return shape.size() == rank && shape.back() == columns; };
  };
  // The first multiclass_nms leaves its columns open, since it gives a single -1 for no box.
  const auto holds_detections = [](const Shape& shape) { return compatible(shape, Shape{kOpen, 6}); };
  // Only prior boxes are fractions of the image, and a model that is told the image's size turns them into pixels.
  const double normalized = graph.inputs.size() == 1 && uses(program, "prior_box") ? 1 : 0;
  Decoding decoding;
  std::string_view taken = "threshold iou";
  if (const auto rows = std::ranges::find_if(shapes, holds_detections);
      rows != shapes.end() && (metadata.task == Task::kDetect || uses(program, "nms"))) {
    decoding = {"rows", {graph.outputs[rows - shapes.begin()].name}, {{"normalized", {normalized}}}};
    taken = "threshold";
  } else if (metadata.task != Task::kDetect) {
    return {};
  } else if (shapes.size() == 2 && std::ranges::any_of(shapes, has_columns(3, 4))) {
    const size_t boxes = has_columns(3, 4)(shapes[0]) ? 0 : 1;
    decoding = {"boxes",
                {graph.outputs[boxes].name, graph.outputs[1 - boxes].name},
                {{"normalized", {normalized}}, {"background", {-1}}}};
    if (uses(program, "prior_box")) decoding.parameters["background"] = {static_cast<double>(metadata.labels.size())};
  } else if (const auto strides = metadata.parameters.find("strides");
             strides != metadata.parameters.end() && shapes.size() == 2 * strides->second.size()) {
    decoding.decoder = "picodet";
    taken = "threshold iou strides";
  }
  for (const auto& [name, values] : metadata.parameters) {
    if (!decoding.decoder.empty() && has_word(taken, name)) decoding.parameters[name] = values;
  }
  return decoding;
}

Recipe make_recipe(Metadata& metadata, const file::Program& program, const Graph& graph) {
  Recipe recipe{.decoding = find_detector(metadata, program, graph), .labels = metadata.labels};
  if (metadata.preprocessing) {
    recipe.preprocessing = fit_to_input(*metadata.preprocessing, graph);
    if (!recipe.preprocessing)
      metadata.notes.emplace_back("no input takes one image, so the model's preprocessing is left out");
  }
  const bool gives_scores = graph.outputs.size() == 1 && graph.type(graph.outputs[0].value).rank() == 2;
  if (!recipe.decoding.decoder.empty()) {
    recipe.task = Task::kDetect;
  } else if (metadata.task.value_or(Task::kClassify) == Task::kClassify && gives_scores) {
    recipe.task = Task::kClassify;
    recipe.decoding = {.decoder = "classify", .parameters = metadata.parameters};
  } else if (metadata.task.value_or(Task::kRaw) != Task::kRaw) {
    metadata.notes.emplace_back("no decoder is known to suit the model's outputs; name one with --decoder");
  }
  return recipe;
}

}  // namespace

Model read(const fs::path& file, const converter::ImportOptions& options) {
  std::optional<EdgeBoardModel> edgeboard = find_edgeboard_model(file);
  const fs::path& program_file = edgeboard ? edgeboard->program : file;
  converter::ImportOptions completed = options;
  if (edgeboard && completed.weights.empty()) completed.weights = edgeboard->weights;
  std::optional<Metadata> metadata = edgeboard ? std::move(edgeboard->metadata) : find_yaml_metadata(file);

  std::optional<StoredTensors> embedded;
  file::Program program = read_any_program(program_file, embedded);
  expand_lite_nodes(program);
  Parameters parameters(program_file, program, std::move(embedded), completed);
  SourceGraph source = to_source_graph(program);
  source.find_weights = [&](const std::string& name) { return parameters.find(name); };
  Model model{.graph = lower_graph(source, operators(), completed)};
  if (!metadata) return model;
  model.recipe = make_recipe(*metadata, program, model.graph);
  for (const std::string& note : metadata->notes) options.note(note);
  return model;
}

}  // namespace avocet::importers::paddle
