// How an image becomes a model's input, and its outputs a result. This is data; vision/ carries it out.
//
// Field and enumerator names are the .avm format: add to them, but never rename one.
#pragma once

#include <boost/describe/class.hpp>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/enum_names.h"

namespace avocet {

BOOST_DEFINE_ENUM_CLASS(Task, kRaw, kClassify, kDetect, kSegment, kPose, kText, kEmbed)
BOOST_DEFINE_ENUM_CLASS(Color, kRgb, kBgr, kGray)
BOOST_DEFINE_ENUM_CLASS(ImageLayout, kNchw, kNhwc)
BOOST_DEFINE_ENUM_CLASS(ResizeMode, kStretch, kLetterbox, kCenterCrop)

// Each element is (pixel - mean) / std, with pixels from 0 to 255.
struct Preprocessing {
  std::string input;
  ImageLayout layout = ImageLayout::kNchw;
  Color color = Color::kRgb;
  std::vector<float> mean;  // one for each channel, in the model's order
  std::vector<float> std;
  ResizeMode resize = ResizeMode::kStretch;
  int64_t width = 0;  // zero where the model takes the image's own size
  int64_t height = 0;
};
BOOST_DESCRIBE_STRUCT(Preprocessing, (), (input, layout, color, mean, std, resize, width, height))

struct Decoding {
  std::string decoder;
  std::map<std::string, std::vector<double>> parameters;
};
BOOST_DESCRIBE_STRUCT(Decoding, (), (decoder, parameters))

struct Recipe {
  Task task = Task::kRaw;
  std::optional<Preprocessing> preprocessing;  // absent if the model takes only tensors
  Decoding decoding;
  std::vector<std::string> labels;
};
BOOST_DESCRIBE_STRUCT(Recipe, (), (task, preprocessing, decoding, labels))

}  // namespace avocet
