// Reads a Darknet .cfg file with its weights and labels. The weights file has no structure of its own: each layer takes
// what it needs from it in turn.
#include "base/error.h"
#include "converter/importers/darknet/config.h"
#include "converter/importers/darknet/layers.h"
#include "converter/importers/formats.h"
#include "converter/importers/source_files.h"
#include "converter/importers/source_graph.h"
#include "converter/importers/weights.h"
#include "converter/lowering/movement.h"

namespace avocet::importers::darknet {
namespace {

namespace fs = std::filesystem;

constexpr const char* kInputName = "data";

// The options of any layer that steer only its training.
constexpr std::string_view kTrainingOptions = " stopbackward onlyforward learning_rate dont_update burnin_update clip";

std::string name_of_layer(const Section& layer, size_t index) {
  const auto type = layer_types().find(layer.type);
  if (layer.type == "region") return std::string(type->second.prefix);
  return fmt::format("{}_{}", type == layer_types().end() ? layer.type : type->second.prefix, index);
}

Task task_of(const Section& layer) {
  return layer_types().contains(layer.type) ? layer_types().at(layer.type).task : Task::kRaw;
}

// The detection layers or, if there are none, the last layer that computes something.
std::vector<size_t> choose_outputs(std::span<const Section> layers, const std::vector<std::string>& wanted) {
  std::vector<size_t> outputs;
  for (const std::string& name : wanted) {
    size_t index = 0;
    while (index < layers.size() && name_of_layer(layers[index], index) != name) ++index;
    if (index == layers.size()) {
      throw Error("there is no layer " + quote(name), "layers have names such as " + name_of_layer(layers[0], 0));
    }
    require(std::ranges::count(outputs, index) == 0, "an output is named twice");
    outputs.push_back(index);
  }
  for (size_t index = 0; index < layers.size() && wanted.empty(); ++index) {
    if (task_of(layers[index]) == Task::kDetect) outputs.push_back(index);
  }
  if (outputs.empty()) outputs.push_back(layers.size() - (layers.back().type == "cost" && layers.size() > 1 ? 2 : 1));
  return outputs;
}

void check_supported(std::span<const Section> layers) {
  std::deque<SourceNode> nodes;
  std::vector<const SourceNode*> unsupported;
  std::vector<std::string> cut;
  for (size_t index = 0; index < layers.size(); ++index) {
    if (layer_types().contains(layers[index].type)) continue;
    if (nodes.empty() && index > 0) cut.push_back(name_of_layer(layers[index - 1], index - 1));
    unsupported.push_back(&nodes.emplace_back(SourceNode{name_of_layer(layers[index], index), layers[index].type}));
  }
  if (!unsupported.empty()) refuse_operators(unsupported, cut);
}

// Training adds to the name, as in yolov4_best.weights, so a lone pair of files belongs together whatever their names.
std::optional<fs::path> find_companion(const fs::path& config, std::string_view extension) {
  if (auto file = namesake(config, extension)) return file;
  const std::vector<fs::path> files = neighbours(config, extension);
  if (files.size() == 1 && (extension == ".names" || neighbours(config, ".cfg").size() <= 1)) return files[0];
  return std::nullopt;
}

// Returns whether the matrices of fully connected layers are transposed.
bool read_header(WeightReader& reader) {
  const int64_t major = reader.int32();
  const int64_t minor = reader.int32();
  reader.int32();
  constexpr int64_t kTransposed = 1000;
  reader.take(major * 10 + minor >= 2 && major < kTransposed && minor < kTransposed ? 8 : 4);  // images seen
  return major > kTransposed || minor > kTransposed;
}

SourceInput read_input(Section& net) {
  return with_context(fmt::format("[net] on line {}", net.line), [&]() -> SourceInput {
    const Shape shape = {1, net.options.integer("channels"), net.options.integer("height"),
                         net.options.integer("width")};
    require(std::ranges::min(shape) > 0, "its channels, height and width must be positive");
    return {kInputName, DType::kFloat32, shape};
  });
}

// Darknet has one way to read an image. Its classifiers take the largest centred crop.
Recipe make_recipe(const fs::path& config, Section& net, Task task, int64_t channels, int64_t classes) {
  Recipe recipe{.task = task};
  if (channels != 1 && channels != 3) return {};
  recipe.preprocessing = {.input = kInputName,
                          .color = channels == 1 ? Color::kGray : Color::kRgb,
                          .mean = std::vector<float>(channels, 0),
                          .std = std::vector<float>(channels, 255),
                          .resize = task == Task::kClassify ? ResizeMode::kCenterCrop : ResizeMode::kStretch};
  if (net.options.flag("letter_box")) {
    recipe.preprocessing->resize = ResizeMode::kLetterbox;
    recipe.preprocessing->pad = 128;
  }
  if (task == Task::kDetect) {
    recipe.decoding = {.decoder = "yolo", .parameters = {{"normalized", {1}}, {"premultiplied", {1}}}};
  }
  const std::optional<fs::path> names = find_companion(config, ".names");
  if (!names || task == Task::kRaw) return recipe;
  const Bytes text = read_source(*names);
  recipe.labels = with_context(quote(names->filename().string()), [&] { return parse_labels(text.text()); });
  if (std::ssize(recipe.labels) == classes) return recipe;
  require(names->stem() != config.stem(), "it has {} classes, but {} has {} labels", classes,
          quote(names->filename().string()), recipe.labels.size());
  // The file is another model's.
  recipe.labels.clear();
  return recipe;
}

}  // namespace

Model read(const fs::path& file, const converter::ImportOptions& options) {
  std::vector<Section> sections = parse_config(read_source(file).text());
  require(!sections.empty() && has_word("net network", sections[0].type), "a Darknet .cfg file starts with [net]");
  require(sections.size() > 1, "it has no layers");
  std::span<Section> layers = std::span(sections).subspan(1);
  const std::vector<size_t> outputs = choose_outputs(layers, options.outputs);
  if (!options.outputs.empty()) layers = layers.first(std::ranges::max(outputs) + 1);
  check_supported(layers);

  const std::optional<fs::path> weights = options.weights.empty() ? find_companion(file, ".weights") : options.weights;
  if (!weights && !options.random_weights) refuse_missing_weights("no .weights file beside it has its name");
  std::optional<WeightReader> reader;
  if (weights) reader.emplace(*weights);
  RandomWeights random;

  Builder b = make_builder();
  Network network{.image = add_inputs(b, std::array{read_input(sections[0])}, options)[0],
                  .transposed_matrices = reader && read_header(*reader)};
  network.next_weights = [&](const Shape& shape) {
    return reader ? reader->take({.shape = shape}) : random.make({.shape = shape});
  };
  for (Section& layer : layers) {
    const LayerType& type = layer_types().at(layer.type);
    b.set_name(name_of_layer(layer, network.layers.size()));
    with_context(fmt::format("[{}] on line {}", layer.type, layer.line), [&] {
      network.layers.push_back(type.lower(b, layer.options, network));
      layer.options.check_all_read(std::string(type.harmless).append(kTrainingOptions));
    });
  }
  if (reader && options.outputs.empty()) reader->finish();

  Task task = task_of(layers[outputs[0]]);
  for (const size_t index : outputs) {
    const bool is_head = task_of(layers[index]) == Task::kDetect;
    if (task_of(layers[index]) != task) task = Task::kRaw;
    const std::string name = name_of_layer(layers[index], index);
    const ValueId value = network.layers[index];
    b.set_name(name);
    // As in OpenCV, the rows of a single image have no batch axis.
    b.output(name, is_head && b.shape(value)[0] == 1 ? lowering::squeeze(b, value, Shape{0}) : value);
  }
  Recipe recipe = make_recipe(file, sections[0], task, b.shape(network.image)[1], network.classes);
  return {.graph = std::move(b).finish(), .recipe = std::move(recipe)};
}

Listing list_operators() { return list_table(layer_types()); }

}  // namespace avocet::importers::darknet
