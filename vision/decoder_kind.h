// What a decoder is made of. Adding one takes a function and a row in a table.
#pragma once

#include "vision/result.h"

namespace avocet::vision {

struct DecoderInput {
  std::span<const NamedTensor> outputs;  // float32, but for the raw task
  const Decoding& decoding;
  Size size;  // of the model's input
  float threshold = 0;

  const std::vector<double>& list(const std::string& name) const { return decoding.parameters.at(name); }
  double number(const std::string& name) const { return list(name).at(0); }
  bool flag(const std::string& name) const { return number(name) != 0; }
};

// Detections are in the pixels of the model's input, in any order, and not yet suppressed or labelled.
struct Decoded {
  ImageResult result;
  std::optional<int64_t> class_count;  // if the outputs' shapes tell it
};

enum class ParameterKind { kSwitch, kNumber, kInteger, kNumbers, kIntegers };

struct Parameter {
  std::string name;
  ParameterKind kind;
  std::vector<double> fallback;  // if empty, the recipe must give it
  double least = 0;
  double most = 1;
};

struct DecoderKind {
  std::string name;
  Task task;
  Decoded (*decode)(const DecoderInput&);
  std::vector<Parameter> parameters;
};

const std::vector<DecoderKind>& decoder_kinds();
std::vector<DecoderKind> detector_kinds();

// Throws, saying that the decoder expects `what`, unless the condition holds.
void expect_outputs(bool condition, const DecoderInput& input, std::string_view what);

void softmax(std::span<float> scores);

}  // namespace avocet::vision
