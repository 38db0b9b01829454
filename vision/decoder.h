// Turns a model's outputs into a result, as its recipe says.
#pragma once

#include "graph/graph.h"
#include "vision/preprocessor.h"

namespace avocet::vision {

struct DecoderKind;

// The names of a task's decoders.
std::vector<std::string> decoder_names(Task task);

// The task of the decoder with this name. Throws, listing the decoders, if there is none.
Task task_of_decoder(std::string_view name);

class Decoder {
 public:
  // Throws if the recipe names a decoder, a parameter or an output that does not exist.
  Decoder(const Recipe& recipe, const Graph& graph);

  // The recipe's, with every default written out.
  const Decoding& decoding() const { return decoding_; }

  // For both, `outputs` are in the graph's order. Both throw if their shapes do not suit the decoder.
  ImageResult decode(std::span<const Tensor> outputs, const Framing& framing, std::optional<float> threshold) const;
  std::optional<int64_t> count_classes(std::span<const Tensor> outputs, Size input) const;

 private:
  std::vector<NamedTensor> select(std::span<const Tensor> outputs) const;
  std::string label_of(int64_t index) const;

  const DecoderKind* kind_;
  Decoding decoding_;
  std::vector<std::string> labels_;
  std::vector<std::string> names_;
  std::vector<size_t> ports_;
};

}  // namespace avocet::vision
