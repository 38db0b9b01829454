#include "clients/cli/load.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "clients/cli/calibration.h"
#include "converter/import.h"
#include "converter/passes/adopt_quantisation.h"
#include "converter/passes/optimise.h"
#include "drivers/reference/reference.h"
#include "graph/builder.h"
#include "vision/recipes.h"

namespace avocet::cli {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDefaultSamples = 128;

// An error in an option's value is wrong usage.
template <typename Parse>
auto parse_option(std::string_view name, const Parse& parse) {
  try {
    return parse();
  } catch (const Error& error) {
    throw UsageError(fmt::format("{}: {}", name, error.what()), error.hint());
  }
}

template <typename Enum>
void read_option(const Arguments& arguments, std::string_view name, std::optional<Enum>& value) {
  if (arguments.has(name)) value = parse_option(name, [&] { return parse_enum<Enum>(arguments.text(name)); });
}

// Separated by commas.
std::vector<double> parse_numbers(std::string_view option, std::string text) {
  std::erase(text, ' ');
  std::vector<double> numbers;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.size(), text.find(',', start));
    numbers.push_back(parse_number(option, text.substr(start, end - start)));
    start = end + 1;
  }
  return numbers;
}

void read_parameter(const std::string& text, Decoding& decoding) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos) throw UsageError(fmt::format("--parameter takes NAME=VALUE, not {}", quote(text)));
  const std::string value = text.substr(equals + 1);
  decoding.parameters[text.substr(0, equals)] = value == "true" || value == "false"
                                                    ? std::vector{value == "true" ? 1.0 : 0.0}
                                                    : parse_numbers("--parameter", value);
}

void read_option(const Arguments& arguments, std::string_view name, std::optional<std::vector<float>>& values) {
  if (!arguments.has(name)) return;
  const std::vector<double> numbers = parse_numbers(name, arguments.text(name));
  values.emplace(numbers.begin(), numbers.end());
  if (values->size() != 1 && values->size() != 3) {
    throw UsageError(fmt::format("{} takes one number or three, not {}", name, values->size()));
  }
}

vision::RecipeChanges recipe_changes(const Arguments& arguments) {
  vision::RecipeChanges changes;
  if (arguments.has("--recipe")) changes = vision::read_recipe_file(arguments.text("--recipe"));
  read_option(arguments, "--task", changes.task);
  read_option(arguments, "--color", changes.color);
  read_option(arguments, "--mean", changes.mean);
  read_option(arguments, "--std", changes.std);
  read_option(arguments, "--resize", changes.resize);
  read_option(arguments, "--filter", changes.filter);
  read_option(arguments, "--align", changes.align);
  if (const auto multiple = arguments.integer("--size-multiple", 1, 1024)) changes.size_multiple = multiple;
  if (arguments.has("--decoder")) changes.decoding.decoder = arguments.text("--decoder");
  for (const std::string& text : arguments.list("--parameter")) read_parameter(text, changes.decoding);
  if (arguments.has("--labels")) changes.labels = vision::read_labels(arguments.text("--labels"));
  if (changes.std && std::ranges::any_of(*changes.std, [](float value) { return value > 0 && value < 1; })) {
    print_note("mean and std apply to pixels from 0 to 255; if yours are for pixels from 0 to 1, multiply them by 255");
  }
  return changes;
}

converter::ImportOptions import_options(const Arguments& arguments) {
  converter::ImportOptions options{.weights = arguments.text("--weights"),
                                   .outputs = arguments.list("--output"),
                                   .random_weights = arguments.has("--random-weights"),
                                   .note = [](std::string_view text) { print_note(text); }};
  for (const std::string& text : arguments.list("--shape")) {
    auto [name, shape] = parse_option("--shape", [&] { return converter::parse_shape_option(text); });
    options.shapes[name] = std::move(shape);
  }
  return options;
}

Graph with_shapes(const Graph& graph, const std::map<std::string, Shape>& given) {
  std::vector<std::string> names;
  std::vector<Shape> shapes;
  for (const Port& port : graph.inputs) {
    names.push_back(port.name);
    shapes.push_back(graph.type(port.value).shape);
  }
  for (const auto& [name, wanted] : given) {
    Shape& shape = shapes[with_context("--shape", [&, &input = name] { return index_of_name(names, input); })];
    if (!compatible(shape, wanted)) {
      throw Error(fmt::format("input {} is {}, so it cannot be {}", quote(name), to_string(shape), to_string(wanted)),
                  "convert the source model with that --shape");
    }
    for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = std::max(shape[axis], wanted[axis]);
  }
  return specialise(graph, shapes, reference::evaluate);
}

Model read_model(const fs::path& path, const converter::ImportOptions& options, Progress& progress) {
  std::error_code ignored;
  if (path.extension() == ".avm" || (fs::is_regular_file(path, ignored) && has_model_signature(map_file(path)))) {
    if (!options.weights.empty() || !options.outputs.empty() || options.random_weights) {
      throw UsageError("--weights, --output and --random-weights apply to a source model, not to an .avm");
    }
    Model model = load_model(path);
    if (!options.shapes.empty()) model.graph = with_shapes(model.graph, options.shapes);
    return model;
  }
  progress.show("reading the model");
  Model model = converter::import_model(path, options);
  if (!options.outputs.empty()) model.recipe = {.preprocessing = model.recipe.preprocessing};
  progress.show("optimising");
  model.graph = converter::optimise(model.graph);
  converter::Adopted adopted = converter::adopt_quantisation(std::move(model.graph));
  model.graph = std::move(adopted.graph);
  if (adopted.rounded_channels > 0) {
    print_note(
        fmt::format("the weights of {} of {} quantised channels do not fit -127 to 127 without a zero point, and were "
                    "rounded again",
                    adopted.rounded_channels, adopted.channels));
  }
  return model;
}

Json describe(const Graph& graph, const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports) {
    const TensorType& type = graph.type(port.value);
    list.push_back({{"name", port.name}, {"type", name_of(type.dtype)}, {"shape", type.shape}});
  }
  return list;
}

}  // namespace

std::vector<Option> model_options(std::vector<Option> own) {
  own.insert(own.begin(), {"MODEL", "", "An .avm file, or a framework's model file or folder", true});
  const std::vector<Option> shared{
      {"--device", "NAME", "auto (the default), cpu, reference, fpga or sim:PROFILE"},
      {"--threads", "N", "The CPU's threads; by default one for each core"},
      {"--weights", "FILE", "The source model's weights, if they are not found beside it"},
      {"--shape", "NAME=1x3x224x224", "An input's shape; ? leaves a dimension open", false, true},
      {"--output", "NAME", "A tensor of the source model to give in place of its outputs", false, true},
      {"--random-weights", "", "Make up the weights, to time an architecture before training it"},
      {"--calibrate", "PATH", "Make the model INT8, from a folder of photos or .npz files, a video or a camera"},
      {"--max-samples", "N", fmt::format("How many of those to use at most ({})", kDefaultSamples)},
      {"--no-repairs", "", "Never add layers to make INT8 more accurate; --random-weights implies it"},
      {"--recipe", "FILE.toml", "How images go in and results come out; the flags below override it"},
      {"--task", "TASK", "classify, detect, embed or raw"},
      {"--color", "ORDER", "rgb, bgr or gray"},
      {"--mean", "A,B,C", "Subtracted from pixels of 0 to 255"},
      {"--std", "A,B,C", "What the difference is divided by"},
      {"--resize", "MODE", "stretch, letterbox or center-crop"},
      {"--filter", "NAME", "smooth-linear (the default), smooth-cubic, area, nearest, linear or cubic"},
      {"--align", "PLACE", "Where a letterboxed image goes: center (the default) or top-left"},
      {"--size-multiple", "N", "What the sides must be multiples of, if the model takes any size"},
      {"--decoder", "NAME", "For detect: yolo, yolov8, yolox, yunet, picodet, boxes, ssd or rows"},
      {"--parameter", "NAME=VALUE", "One of the decoder's, such as iou=0.6 or background=0", false, true},
      {"--labels", "FILE", "The classes' names, one on each line"}};
  own.insert(own.end(), shared.begin(), shared.end());
  return own;
}

LoadedModel load(const Arguments& arguments) {
  const converter::ImportOptions options = import_options(arguments);
  const vision::RecipeChanges changes = recipe_changes(arguments);
  const int64_t most_samples = arguments.integer("--max-samples", 1, 1'000'000).value_or(kDefaultSamples);
  Progress progress;
  LoadedModel loaded{read_model(arguments.text("MODEL"), options, progress)};
  Model& model = loaded.model;
  model.recipe = vision::resolve_recipe(model.recipe, changes, model.graph);
  if (!arguments.has("--calibrate")) return loaded;

  if (is_quantized(model.graph)) throw Error("the model is INT8 already", "leave out --calibrate");
  const converter::Samples samples = calibration_samples(model, arguments.text("--calibrate"), most_samples, progress);
  const auto show = [&](std::string_view stage, size_t done, size_t total) {
    progress.show(stage, static_cast<int64_t>(done), static_cast<int64_t>(total));
  };
  const bool keeps_layers = arguments.has("--no-repairs") || options.random_weights;
  converter::Quantised quantised = converter::quantise(
      model.graph, samples, show, keeps_layers ? converter::Repairs::kNever : converter::Repairs::kWhereNeeded);
  model.graph = std::move(quantised.graph);
  loaded.quantisation = std::move(quantised.report);
  return loaded;
}

std::shared_ptr<const Device> device_of(const Arguments& arguments) {
  const auto threads = static_cast<int>(arguments.integer("--threads", 1, 256).value_or(0));
  try {
    return open_device(arguments.text("--device", "auto"), threads);
  } catch (const InvalidInput& error) {
    throw UsageError(error.what(), error.hint());
  }
}

void note_if_float(const Model& model, const Device& device) {
  if (device.accelerator && !is_quantized(model.graph)) print_note(kFloatModelNote);
}

void check_destination(const fs::path& path, const std::vector<std::string>& inputs) {
  std::error_code ignored;
  if (fs::is_other(path, ignored)) return;
  require(!fs::is_directory(path, ignored) && path.has_filename(), "cannot write {}: a file's name is needed",
          quote(path.string()));
  if (::access((fs::absolute(path).parent_path() / ".").c_str(), W_OK) != 0) {
    fail("cannot write {}: {}", path.string(), std::generic_category().message(errno));
  }
  for (const std::string& input : inputs) {
    if (fs::equivalent(path, input, ignored)) {
      throw Error(fmt::format("writing {} would replace a file that this command reads", path.string()),
                  "choose another name");
    }
  }
}

Json describe(const Model& model) {
  const Recipe& recipe = model.recipe;
  return {{"source_format", model.source_format},
          {"precision", is_quantized(model.graph) ? "int8" : "float"},
          {"inputs", describe(model.graph, model.graph.inputs)},
          {"outputs", describe(model.graph, model.graph.outputs)},
          {"task", name_of(recipe.task)},
          {"labels", recipe.labels.size()},
          {"recipe", recipe.preprocessing ? Json(vision::to_toml(recipe)) : Json()}};
}

void print_description(const Model& model) {
  const Graph& graph = model.graph;
  std::vector<std::vector<std::string>> rows{
      {"model", fmt::format("{}, from {}", is_quantized(graph) ? "INT8" : "float", model.source_format)}};
  for (const Port& port : graph.inputs) rows.push_back({"input", port.name, to_string(graph.type(port.value))});
  for (const Port& port : graph.outputs) rows.push_back({"output", port.name, to_string(graph.type(port.value))});
  print_table(rows);
  print_line(model.recipe.preprocessing
                 ? "\n" + vision::to_toml(model.recipe)
                 : "\nThe model takes tensors only. For images, give --task, --color, --mean, --std and --resize.\n");
}

}  // namespace avocet::cli
