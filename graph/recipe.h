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
BOOST_DEFINE_ENUM_CLASS(Alignment, kCenter, kTopLeft)

// The first three widen as the image shrinks, like Pillow's. The others read a fixed few pixels, like OpenCV's.
BOOST_DEFINE_ENUM_CLASS(Filter, kSmoothLinear, kSmoothCubic, kArea, kNearest, kLinear, kCubic)

// What a detector's further input is fed: the size of the image input, or ones for a scale factor. Either way, the
// model's boxes come out in the pixels of its image input.
BOOST_DEFINE_ENUM_CLASS(SizeInput, kHeightWidth, kWidthHeight, kOnes)

// Each element is (pixel - mean) / std, with pixels from 0 to 255.
struct Preprocessing {
  std::string input;
  ImageLayout layout = ImageLayout::kNchw;
  Color color = Color::kRgb;
  std::vector<float> mean;  // one for each channel, in the model's order
  std::vector<float> std;
  ResizeMode resize = ResizeMode::kStretch;
  Filter filter = Filter::kSmoothLinear;
  int64_t width = 0;  // zero where the size follows the image's
  int64_t height = 0;
  int64_t size_multiple = 1;             // of the sizes that follow the image's
  int64_t max_side = 1920;               // and their limit
  Alignment align = Alignment::kCenter;  // of a letterboxed image
  int64_t pad = 114;                     // the pixel value around it
  float crop_fraction = 1;               // how much of the largest centred crop is kept, along each side
  std::map<std::string, SizeInput> size_inputs;
};
BOOST_DESCRIBE_STRUCT(Preprocessing, (),
                      (input, layout, color, mean, std, resize, filter, width, height, size_multiple, max_side, align,
                       pad, crop_fraction, size_inputs))

// docs/recipes.md lists the decoders and their parameters.
struct Decoding {
  std::string decoder;
  std::vector<std::string> outputs;  // those that it reads, in its order; if empty, the model's
  std::map<std::string, std::vector<double>> parameters;
};
BOOST_DESCRIBE_STRUCT(Decoding, (), (decoder, outputs, parameters))

struct Recipe {
  Task task = Task::kRaw;
  std::optional<Preprocessing> preprocessing;  // absent if the model takes only tensors
  Decoding decoding;
  std::vector<std::string> labels;
};
BOOST_DESCRIBE_STRUCT(Recipe, (), (task, preprocessing, decoding, labels))

}  // namespace avocet
