// What a model found in an image. Coordinates are in the pixels of the upright source image.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "base/boxes.h"
#include "graph/recipe.h"
#include "graph/tensor.h"
#include "vision/image.h"

namespace avocet::vision {

struct Point {
  float x = 0;
  float y = 0;
};

struct Class {
  int64_t index = 0;
  std::string label;  // the index in digits, if the model has no label for it
  float score = 0;
};

struct Detection {
  int64_t index = 0;
  std::string label;
  float score = 0;
  Box box;  // within the image
  std::vector<Point> keypoints;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// The task says which list is filled. Classes and detections come best first.
struct ImageResult {
  Task task = Task::kRaw;
  Size size;
  std::vector<Class> classes;
  std::vector<Detection> detections;
  std::vector<float> embedding;
  std::vector<NamedTensor> outputs;  // for the raw task
  uint64_t fpga_cycles = 0;
  std::string fault;  // why the run failed over to the CPU, if it did
};

// A summary: name, type, shape and range.
nlohmann::ordered_json to_json(const NamedTensor& named);

// An object with `width`, `height` and the task's list.
nlohmann::ordered_json to_json(const ImageResult& result);

// A copy of the image with the result drawn on it.
Image draw(const Image& image, const ImageResult& result);

}  // namespace avocet::vision
