#include "converter/importers/onnx/metadata.h"

#include <yaml-cpp/yaml.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "converter/importers/source_files.h"

namespace avocet::importers::onnx {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int64_t kMaxClasses = 1 << 20;

void set_label(std::vector<std::string>& labels, int64_t index, std::string label) {
  require(index >= 0 && index < kMaxClasses, "it names a class {}", index);
  labels.resize(std::max<size_t>(labels.size(), index + 1));
  labels[index] = std::move(label);
}

// The exporter writes Python's literals, which YAML reads.
Recipe ultralytics_recipe(const Metadata& metadata, const Graph& graph, Preprocessing image) {
  const auto entry = [&](const char* key) {
    return metadata.contains(key) ? YAML::Load(metadata.at(key)) : YAML::Node();
  };
  Recipe recipe;
  for (const auto& name : entry("names"))
    set_label(recipe.labels, name.first.as<int64_t>(), name.second.as<std::string>());
  if (const YAML::Node size = entry("imgsz"); size.IsSequence()) {
    image.height = size[0].as<int64_t>();
    image.width = size[1].as<int64_t>();
  }
  image.size_multiple = entry("stride").as<int64_t>(1);
  image.std = {255};
  const std::string task = metadata.contains("task") ? metadata.at("task") : "detect";
  image.resize = task == "classify" ? ResizeMode::kCenterCrop : ResizeMode::kLetterbox;
  image.filter = task == "classify" ? Filter::kSmoothLinear : Filter::kLinear;
  recipe.preprocessing = std::move(image);

  const Shape& output = graph.type(graph.outputs[0].value).shape;
  const bool has_suppressed =
      entry("end2end").as<bool>(false) || (entry("args").IsMap() && entry("args")["nms"].as<bool>(false));
  if (task == "classify") {
    recipe.task = Task::kClassify;
  } else if (task == "detect" && graph.outputs.size() == 1 && output.size() == 3) {
    recipe.task = Task::kDetect;
    // The yolov5 repository's exporter names no task, and its rows have an objectness.
    recipe.decoding.decoder = has_suppressed ? "rows" : metadata.contains("task") ? "yolov8" : "yolo";
    if (has_suppressed)
      recipe.decoding.parameters = {{"columns", {5, 4, 0, 1, 2, 3}}, {"normalized", {0}}, {"threshold", {0.25}}};
    if (recipe.decoding.decoder == "yolo") recipe.decoding.parameters = {{"best_class_only", {1}}};
  } else {
    recipe.labels.clear();
  }
  return recipe;
}

// Null if there is none. A repository keeps its ONNX files at its top or in a folder named onnx.
Json read_beside(const fs::path& model, const char* name) {
  fs::path path = fs::absolute(model).parent_path() / name;
  std::error_code ignored;
  if (!fs::exists(path, ignored) && path.parent_path().filename() == "onnx")
    path = path.parent_path().parent_path() / name;
  return fs::exists(path, ignored) ? Json::parse(read_source(path).text()) : Json();
}

std::vector<float> channel_values(const Json& values, double factor) {
  std::vector<float> list;
  for (const Json& value : values) list.push_back(static_cast<float>(value.get<double>() * factor));
  return list;
}

// Height and width, or zeros if only an edge is given.
std::pair<int64_t, int64_t> sides_of(const Json& size) {
  if (size.is_number()) return {size, size};
  return {size.value("height", 0), size.value("width", 0)};
}

void read_geometry(const Json& processor, Preprocessing& image) {
  // In the order of Pillow's numbers. Lanczos and Hamming get the nearest that there is.
  constexpr std::array kFilters{Filter::kNearest,     Filter::kSmoothCubic, Filter::kSmoothLinear,
                                Filter::kSmoothCubic, Filter::kArea,        Filter::kSmoothLinear};
  image.filter = kFilters[std::clamp(processor.value("resample", 2), 0, 5)];
  const Json size = processor.value("size", Json::object());
  const int64_t shortest = size.is_number() ? size.get<int64_t>() : size.value("shortest_edge", 0);
  const int64_t longest = size.is_object() ? size.value("longest_edge", 0) : processor.value("max_size", 0);
  if (processor.value("do_center_crop", false)) {
    std::tie(image.height, image.width) = sides_of(processor.value("crop_size", size));
    const int64_t resized = shortest > 0 ? shortest : std::min(sides_of(size).first, sides_of(size).second);
    image.resize = ResizeMode::kCenterCrop;
    if (resized > 0)
      image.crop_fraction =
          std::min(1.0F, static_cast<float>(std::min(image.height, image.width)) / static_cast<float>(resized));
  } else if (processor.contains("crop_pct") && shortest > 0) {
    // ConvNeXt's processor, which ResNet shares, stops cropping at this size.
    constexpr int64_t kUncropped = 384;
    image.height = image.width = shortest;
    if (shortest >= kUncropped) return;
    image.resize = ResizeMode::kCenterCrop;
    image.crop_fraction = processor.at("crop_pct");
  } else if (longest > 0) {
    image.max_side = longest;
  } else {
    std::tie(image.height, image.width) = sides_of(size);
  }
}

Recipe hugging_face_recipe(const Json& processor, const Json& config, const Graph& graph, Preprocessing image) {
  const double levels = processor.value("do_rescale", true) ? 1 / processor.value("rescale_factor", 1.0 / 255) : 1;
  const bool normalises = processor.value("do_normalize", processor.contains("image_mean"));
  image.mean = channel_values(normalises ? processor.at("image_mean") : Json(0), levels);
  image.std = channel_values(normalises ? processor.at("image_std") : Json(1), levels);
  if (processor.value("do_flip_channel_order", false)) image.color = Color::kBgr;
  read_geometry(processor, image);
  Recipe recipe{.preprocessing = std::move(image)};
  if (graph.outputs.size() != 1 || graph.type(graph.outputs[0].value).rank() != 2 || !config.contains("id2label"))
    return recipe;
  for (const auto& [index, label] : config.at("id2label").items()) set_label(recipe.labels, Json::parse(index), label);
  if (!compatible(graph.type(graph.outputs[0].value).shape, Shape{kOpen, std::ssize(recipe.labels)}))
    return {.preprocessing = recipe.preprocessing};
  recipe.task = Task::kClassify;
  return recipe;
}

}  // namespace

Recipe find_recipe(const fs::path& model, const Metadata& metadata, const Graph& graph) {
  if (graph.inputs.size() != 1) return {};
  const TensorType& input = graph.type(graph.inputs[0].value);
  if (input.dtype != DType::kFloat32 || !compatible(input.shape, Shape{1, kOpen, kOpen, kOpen})) return {};
  if (input.shape[1] != 1 && input.shape[1] != 3 && input.shape[1] != kOpen) return {};
  const Preprocessing image{
      .input = graph.inputs[0].name, .color = input.shape[1] == 1 ? Color::kGray : Color::kRgb, .mean = {0}};
  try {
    if (metadata.contains("names") && metadata.contains("stride")) return ultralytics_recipe(metadata, graph, image);
    const Json processor = read_beside(model, "preprocessor_config.json");
    if (!processor.contains("size") && !processor.contains("image_mean")) return {};
    return hugging_face_recipe(processor, read_beside(model, "config.json"), graph, image);
  } catch (const YAML::Exception& error) {
    fail("its Ultralytics metadata cannot be read: {}", error.what());
  } catch (const Json::exception& error) {
    throw Error(fmt::format("the preprocessor_config.json or config.json beside it cannot be read: {}", error.what()),
                "mend the file, or move it away");
  }
}

}  // namespace avocet::importers::onnx
