#include "vision/recipes.h"

#include <fmt/format.h>

#include <algorithm>

#include "drivers/reference/reference.h"
#include "graph/builder.h"
#include "vision/decoder.h"

namespace avocet::vision {
namespace {

template <typename T>
void change(T& field, const std::optional<T>& value) {
  if (value) field = *value;
}

bool is_about_images(const RecipeChanges& c) {
  return c.task.value_or(Task::kRaw) != Task::kRaw || c.labels || c.input || c.layout || c.color || c.mean || c.std ||
         c.resize || c.filter || c.width || c.height || c.size_multiple || c.max_side || c.align || c.pad ||
         c.crop_fraction || !c.size_inputs.empty() || !c.decoding.decoder.empty() || !c.decoding.parameters.empty();
}

// The input with this name, or with no name the only one that could hold an image.
const Port& image_input(const Graph& graph, const std::string& name) {
  std::vector<const Port*> found;
  std::vector<std::string> all;
  for (const Port& port : graph.inputs) {
    all.push_back(fmt::format("{} {}", quote(port.name), to_string(graph.type(port.value).shape)));
    if (graph.type(port.value).rank() == 4 && (name.empty() || port.name == name)) found.push_back(&port);
  }
  if (found.size() == 1) return *found.front();
  throw Error(fmt::format("an image needs one input with four axes{}, and the model has {}",
                          name.empty() ? "" : " named " + quote(name), fmt::join(all, ", ")),
              "name it as `input` under [preprocessing] in a --recipe file, or run the model with --tensors");
}

ImageLayout layout_of(const Port& port, const Shape& shape) {
  const auto holds_channels = [&](size_t axis) { return shape[axis] == 1 || shape[axis] == 3; };
  if (holds_channels(1) != holds_channels(3)) return holds_channels(1) ? ImageLayout::kNchw : ImageLayout::kNhwc;
  throw Error(fmt::format("input {} is {}, which does not tell where an image's one or three channels go",
                          quote(port.name), to_string(shape)),
              "give its --shape, or `layout` under [preprocessing] in a --recipe file");
}

// A wrong guess at any of these would give plausible but worse results, and nobody would notice.
void require_stated(const RecipeChanges& changes, bool is_gray) {
  std::vector<std::string_view> missing;
  if (!changes.color && !is_gray) missing.emplace_back("--color");
  if (!changes.mean && !changes.std) missing.emplace_back("--mean, --std");
  if (!changes.resize) missing.emplace_back("--resize");
  if (missing.empty()) return;
  throw Error(
      fmt::format("the model does not say how it was fed images in training, so it needs {}", fmt::join(missing, ", ")),
      "for RGB from 0 to 1, that is: --color rgb --mean 0,0,0 --std 255,255,255 --resize stretch");
}

// The further inputs of PaddleDetection's models, which keep their names when they are exported to other formats.
void add_known_size_inputs(Preprocessing& recipe, const Graph& graph) {
  static const std::map<std::string, SizeInput> known = {{"im_info", SizeInput::kHeightWidth},
                                                         {"im_shape", SizeInput::kHeightWidth},
                                                         {"im_size", SizeInput::kHeightWidth},
                                                         {"scale_factor", SizeInput::kOnes}};
  std::erase_if(recipe.size_inputs,
                [&](const auto& entry) { return std::ranges::count(graph.inputs, entry.first, &Port::name) == 0; });
  for (const Port& port : graph.inputs) {
    if (const auto found = known.find(port.name); found != known.end()) recipe.size_inputs.insert(*found);
  }
}

Preprocessing resolve_preprocessing(const std::optional<Preprocessing>& stored, const RecipeChanges& changes,
                                    const Graph& graph) {
  Preprocessing recipe = stored.value_or(Preprocessing{.mean = {0}, .std = {1}});
  const Port& port = image_input(graph, changes.input.value_or(recipe.input));
  const Shape& shape = graph.type(port.value).shape;
  recipe.input = port.name;
  if (!stored && !changes.layout) recipe.layout = layout_of(port, shape);
  change(recipe.layout, changes.layout);
  const bool planar = recipe.layout == ImageLayout::kNchw;
  if (!stored) {
    const bool is_gray = shape[planar ? 1 : 3] == 1;
    require_stated(changes, is_gray);
    if (is_gray) recipe.color = Color::kGray;
  }
  if (shape[0] != 1 && shape[0] != kOpen) {
    Shape one = shape;
    one[0] = 1;
    throw Error(fmt::format("input {} takes {} images at once", quote(port.name), shape[0]),
                fmt::format("convert it with --shape '{}={}'", port.name, to_string(one)));
  }
  if (const int64_t height = shape[planar ? 2 : 1]; height != kOpen) recipe.height = height;
  if (const int64_t width = shape[planar ? 3 : 2]; width != kOpen) recipe.width = width;

  change(recipe.color, changes.color);
  change(recipe.mean, changes.mean);
  change(recipe.std, changes.std);
  change(recipe.resize, changes.resize);
  change(recipe.filter, changes.filter);
  change(recipe.width, changes.width);
  change(recipe.height, changes.height);
  change(recipe.size_multiple, changes.size_multiple);
  change(recipe.max_side, changes.max_side);
  change(recipe.align, changes.align);
  change(recipe.pad, changes.pad);
  change(recipe.crop_fraction, changes.crop_fraction);
  add_known_size_inputs(recipe, graph);
  for (const auto& [name, kind] : changes.size_inputs) recipe.size_inputs[name] = kind;
  for (std::vector<float>* values : {&recipe.mean, &recipe.std}) {
    if (values->size() == 1 && recipe.color != Color::kGray) *values = std::vector<float>(3, values->front());
  }
  return recipe;
}

// True if a softmax or a sigmoid makes the value, with nothing after it but changes of shape and type, and averages.
bool holds_probabilities(const Graph& graph, ValueId value) {
  const Uses uses(graph);
  while (const Node* node = uses.producer[value]) {
    const auto* unary = node->as<Unary>();
    if (node->as<Softmax>() != nullptr || (unary != nullptr && unary->kind == UnaryKind::kSigmoid)) return true;
    const bool keeps_them = node->as<Reshape>() != nullptr || node->as<Transpose>() != nullptr ||
                            node->as<Quantize>() != nullptr || node->as<Dequantize>() != nullptr ||
                            node->as<Cast>() != nullptr || node->as<Slice>() != nullptr || node->as<Pool>() != nullptr;
    if (!keeps_them) break;
    value = node->inputs[0];
  }
  return false;
}

void change_decoding(Recipe& recipe, const RecipeChanges& changes, const Graph& graph) {
  const Decoding& stated = changes.decoding;
  Decoding& decoding = recipe.decoding;
  const Task task = changes.task.value_or(stated.decoder.empty() ? recipe.task : task_of_decoder(stated.decoder));
  if (task != recipe.task || (!stated.decoder.empty() && stated.decoder != decoding.decoder)) {
    decoding = {.decoder = stated.decoder};
  }
  recipe.task = task;
  if (!stated.outputs.empty()) decoding.outputs = stated.outputs;
  for (const auto& [name, values] : stated.parameters) decoding.parameters[name] = values;
  // A model that is fed the image's size has turned its boxes into pixels itself.
  const bool is_fed_sizes = recipe.preprocessing && !recipe.preprocessing->size_inputs.empty();
  if (is_fed_sizes && (decoding.decoder == "rows" || decoding.decoder == "boxes")) {
    decoding.parameters.try_emplace("normalized", 1, 0.0);
  }
  if (task != Task::kClassify) return;
  for (const Port& port : graph.outputs) {
    const bool is_read = decoding.outputs.empty() || decoding.outputs.front() == port.name;
    if (is_read && holds_probabilities(graph, port.value)) decoding.parameters.try_emplace("softmax", 1, 0.0);
  }
}

// Its sides are odd multiples of the size's step, so that a model which needs a larger step fails on it.
Size trial_picture(const Preprocessing& recipe) {
  const auto odd_multiple = [&](int64_t near) {
    return static_cast<int>((near / recipe.size_multiple | 1) * recipe.size_multiple);
  };
  return {odd_multiple(501), odd_multiple(373)};
}

// The graph for the trial picture. If `may_step_up`, the size's step is doubled until the model's shapes agree.
Graph size_for_trial(const Graph& graph, Preprocessing& recipe, bool may_step_up) {
  constexpr int64_t kLargestStep = 128;
  for (;; recipe.size_multiple *= 2) {
    const std::vector<Shape> shapes = Preprocessor(recipe, graph).input_shapes(trial_picture(recipe));
    try {
      return specialise(graph, shapes, reference::evaluate);
    } catch (const Error& error) {
      if (may_step_up && 2 * recipe.size_multiple <= std::min(kLargestStep, recipe.max_side)) continue;
      const Size tried = frame(recipe, trial_picture(recipe)).input;
      throw Error(fmt::format("the model cannot take an image of {}x{}: {}", tried.width, tried.height, error.what()),
                  "give its input's size with --shape, or what its sides must be multiples of with --size-multiple");
    }
  }
}

// Zeros in the outputs' shapes, with one row where their number depends on the image. Nothing if more than that does.
std::optional<std::vector<Tensor>> blank_outputs(const Graph& sized, const Decoder& decoder) {
  std::vector<Tensor> outputs;
  for (const Port& port : sized.outputs) {
    TensorType type = sized.type(port.value);
    if (!is_static(type.shape) && (decoder.decoding().decoder != "rows" || type.shape.back() == kOpen)) {
      return std::nullopt;
    }
    std::ranges::replace(type.shape, kOpen, int64_t{1});
    std::ranges::fill(outputs.emplace_back(std::move(type)).bytes().span(), std::byte{0});
  }
  return outputs;
}

// An empty line among labels may be a stray or an unnamed class, and only the number of classes tells which.
void fit_labels(std::vector<std::string>& labels, std::optional<int64_t> classes) {
  const int64_t empty = std::ranges::count(labels, "");
  if (labels.empty() || classes == std::ssize(labels) || (!classes && empty == 0)) return;
  if (!classes) {
    throw Error(fmt::format("line {} of the labels is empty", std::ranges::find(labels, "") - labels.begin() + 1),
                "remove it, or name that class");
  }
  std::erase(labels, "");
  if (classes != std::ssize(labels)) {
    throw Error(fmt::format("the model has {} classes, but there are {} labels", *classes, labels.size()),
                "give --labels a file with one line for each class, the background included if the model has one");
  }
}

}  // namespace

Recipe resolve_recipe(Recipe recipe, const RecipeChanges& changes, const Graph& graph) {
  if (!recipe.preprocessing && !is_about_images(changes)) return recipe;
  recipe.preprocessing = resolve_preprocessing(recipe.preprocessing, changes, graph);
  Preprocessing& preprocessing = *recipe.preprocessing;
  const bool is_open = preprocessing.width == 0 || preprocessing.height == 0;
  const Graph sized = size_for_trial(graph, preprocessing, is_open && !changes.size_multiple);

  change(recipe.labels, changes.labels);
  change_decoding(recipe, changes, graph);
  if (recipe.task == Task::kRaw && changes.labels && !changes.task) {
    throw Error("labels are given, but not what the model does", "add --task classify, or --task detect and --decoder");
  }
  const Decoder decoder(recipe, graph);
  recipe.decoding = decoder.decoding();
  const Size input = frame(preprocessing, trial_picture(preprocessing)).input;
  const auto outputs = blank_outputs(sized, decoder);
  fit_labels(recipe.labels, outputs ? decoder.count_classes(*outputs, input) : std::nullopt);
  return recipe;
}

}  // namespace avocet::vision
