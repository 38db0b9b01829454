#pragma once

#include "converter/import.h"
#include "converter/importers/onnx/element_types.h"
#include "converter/importers/onnx/model.pb.h"
#include "converter/importers/weights.h"

namespace avocet::importers::onnx {

// Reads a model's tensors, from it or from the files that it names. Types narrower than the graph's are widened.
class TensorReader {
 public:
  TensorReader(std::filesystem::path model, const converter::ImportOptions& options)
      : model_(std::move(model)), options_(options) {}

  // These take the raw elements out of `proto`, so that large weights are not held twice.
  Tensor read(file::Tensor& proto);
  Tensor read(file::SparseTensor& proto);

 private:
  Tensor read_external(const file::Tensor& proto, const TensorType& type);

  std::filesystem::path model_;
  const converter::ImportOptions& options_;
  std::map<std::string, Bytes> files_;
  RandomWeights random_;
};

}  // namespace avocet::importers::onnx
