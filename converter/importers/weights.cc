#include "converter/importers/weights.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "converter/importers/source_files.h"

namespace avocet::importers {
namespace {

constexpr const char* kMismatchHint = "copy the file again, or name the right one with --weights FILE";

}  // namespace

WeightReader::WeightReader(const std::filesystem::path& path)
    : name_(quote(path.filename().string())), file_(read_source(path)) {}

Bytes WeightReader::take(size_t size) {
  if (size > file_.size() - position_) {
    throw Error(fmt::format("the weights file {} is truncated, or belongs to a smaller model: it ends after {} bytes",
                            name_, file_.size()),
                kMismatchHint);
  }
  position_ += size;
  return file_.slice(position_ - size, size);
}

void WeightReader::finish() const {
  if (position_ < file_.size()) mismatch(fmt::format("{} bytes are left over", file_.size() - position_));
}

void WeightReader::mismatch(std::string_view detail) const {
  throw Error(fmt::format("the weights file {} does not belong to this model: {}", name_, detail), kMismatchHint);
}

Tensor RandomWeights::make(const TensorType& type) {
  constexpr int64_t kMostElements = int64_t{1} << 28;
  const int64_t count = element_count(type.shape);
  total_ += count;
  require(total_ <= kMostElements, "--random-weights makes at most {} weights", kMostElements);
  require(type.dtype == DType::kFloat32, "--random-weights cannot stand in for {} values", name_of(type.dtype));
  float low = 0.5F;
  float high = 1;
  if (type.rank() > 1 && count > 0) {
    const int64_t inputs_per_output = count / type.shape[0];
    high = std::sqrt(3 / static_cast<float>(inputs_per_output));
    low = -high;
  }
  // The standard's distributions differ between libraries; its generators do not.
  const float step = (high - low) / static_cast<float>(std::minstd_rand::max());
  Tensor tensor(type);
  for (float& element : tensor.elements<float>()) element = low + step * static_cast<float>(generator_());
  return tensor;
}

void refuse_missing_weights(std::string_view where) {
  throw Error(fmt::format("its weights are missing: {}", where),
              "name them with --weights FILE, or add --random-weights to time the architecture without them");
}

}  // namespace avocet::importers
