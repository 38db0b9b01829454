// What the formats' weight readers share.
#pragma once

#include <filesystem>
#include <random>

#include "graph/tensor.h"

namespace avocet::importers {

// Reads a little-endian weights file from start to end.
class WeightReader {
 public:
  explicit WeightReader(const std::filesystem::path& path);

  // Throws if the file ends first.
  Bytes take(size_t size);
  Tensor take(const TensorType& type) { return {type, take(type.byte_size())}; }
  int32_t int32() { return take({DType::kInt32, {}}).elements<int32_t>()[0]; }
  int64_t int64() { return take({DType::kInt64, {}}).elements<int64_t>()[0]; }

  // Throws if anything is left.
  void finish() const;

  [[noreturn]] void mismatch(std::string_view detail) const;

 private:
  std::string name_;
  Bytes file_;
  size_t position_ = 0;
};

// Seeded stand-ins for trained weights, which keep activations near 1 through any depth. Lists are positive, since one
// may be a variance.
class RandomWeights {
 public:
  Tensor make(const TensorType& type);

 private:
  std::minstd_rand generator_;
  int64_t total_ = 0;
};

// `where` completes "its weights are missing: ".
[[noreturn]] void refuse_missing_weights(std::string_view where);

}  // namespace avocet::importers
