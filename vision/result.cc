#include "vision/result.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "vision/media.h"
#include "vision/resample.h"

namespace avocet::vision {
namespace {

using Json = nlohmann::ordered_json;

// The double with the float's shortest digits, so that 0.9F is not printed as 0.8999999761581421.
double shortest(float value) { return std::strtod(fmt::to_string(value).c_str(), nullptr); }

double pixels(float value) { return std::round(100.0 * value) / 100; }

template <typename Found>
Json scored(const Found& found) {
  return {{"index", found.index}, {"label", found.label}, {"score", shortest(found.score)}};
}

Json describe(const Detection& detection) {
  Json json = scored(detection);
  const Box& box = detection.box;
  json["box"] = {pixels(box.x1), pixels(box.y1), pixels(box.x2), pixels(box.y2)};
  for (const Point& point : detection.keypoints) json["keypoints"].push_back({pixels(point.x), pixels(point.y)});
  return json;
}

}  // namespace

Json to_json(const NamedTensor& named) {
  const Tensor& tensor = named.tensor;
  Json json{{"name", named.name}, {"type", name_of(tensor.dtype())}, {"shape", tensor.shape()}};
  if (tensor.size() > 0) {
    const auto [least, most] = std::ranges::minmax(tensor.to_doubles());
    const bool is_single = tensor.dtype() == DType::kFloat32;
    json["min"] = is_single ? shortest(static_cast<float>(least)) : least;
    json["max"] = is_single ? shortest(static_cast<float>(most)) : most;
  }
  return json;
}

Json to_json(const ImageResult& result) {
  Json json{{"width", result.size.width}, {"height", result.size.height}};
  const auto put = [&](const char* key, const auto& items, const auto& convert) {
    Json& list = json[key] = Json::array();
    for (const auto& item : items) list.push_back(convert(item));
  };
  if (result.task == Task::kClassify) {
    put("classes", result.classes, scored<Class>);
  } else if (result.task == Task::kEmbed) {
    put("embedding", result.embedding, shortest);
  } else if (result.task == Task::kRaw) {
    put("outputs", result.outputs, [](const NamedTensor& output) { return to_json(output); });
  } else {
    put("detections", result.detections, describe);
  }
  if (result.fpga_cycles != 0) json["fpga_cycles"] = result.fpga_cycles;
  if (!result.fault.empty()) json["fault"] = result.fault;
  return json;
}

Image draw(const Image& image, const ImageResult& result) {
  check_image_size(result.size);
  Image canvas = resized(image, image.size());
  media().draw(canvas, result);
  return canvas;
}

}  // namespace avocet::vision
