// Conformance cases, which pack.py describes.
#pragma once

#include <filesystem>
#include <map>

#include "graph/tensor.h"

namespace avocet::conformance {

struct Expected {
  std::optional<Tensor> tensor;  // absent if the output is not checked
  bool is_random = false;
};

struct Run {
  std::map<std::string, Tensor> inputs;
  std::vector<Expected> outputs;
};

struct Tolerance {
  double relative = 0;
  double absolute = 0;
  int64_t steps = 0;  // of an integer
};

struct Case {
  std::string name;
  std::vector<std::string> rows;
  std::string source;
  std::vector<std::pair<std::string, Bytes>> files;
  std::vector<Run> runs;
  Tolerance tolerance;
  std::string refusal;
};

std::vector<Case> read_pack(const std::filesystem::path& path);

struct Outcome {
  enum Kind { kPassed, kRefused, kFailed };  // refused at conversion; or a wrong value, or an error after it
  Kind kind = kPassed;
  std::string message;
};

// Converts and optimises the model, saves it as `avm` and loads it again, and runs it on the reference and CPU drivers.
Outcome replay(const std::filesystem::path& model, const std::filesystem::path& avm, std::span<const Run> runs,
               const Tolerance& tolerance);

}  // namespace avocet::conformance
