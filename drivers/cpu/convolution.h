#pragma once

#include "drivers/cpu/output_stage.h"
#include "graph/geometry.h"

namespace avocet::cpu {

// Memory that holds the bytes of a tensor from `origin` on.
struct View {
  std::byte* data;
  int64_t origin;
  const std::byte* limit;

  std::byte* at(int64_t offset) const { return data + (offset - origin); }
};

// A layer that can also be computed a few lines at a time. Lines are counted through all images.
class Convolution : public Step {
 public:
  Convolution(const Graph& graph, const Layer& layer, const WindowGeometry& geometry);

  // On this thread alone. The views hold at least the lines that are read and written.
  virtual void run_lines(const Frame& frame, const View& in, const View& out, int64_t first, int64_t end,
                         std::byte* scratch) const = 0;

  const WindowGeometry& geometry() const { return geometry_; }
  int64_t output_line_bytes() const { return geometry_.axes[2].output * outputs_ * element_bytes_; }
  View whole_input(const Frame& frame) const { return whole(frame.values[input_], input_bytes_); }
  View whole_output(const Frame& frame) const { return whole(frame.values[result_], 0); }

 protected:
  static View whole(std::byte* data, int64_t bytes) { return {data, 0, data + bytes}; }

  // Of the result, for pixels that follow one another unless `step` says otherwise.
  Patch patch(const View& out, int64_t pixel, int64_t pixels, int64_t channel, int64_t channels,
              int64_t step = 1) const {
    return {out.at((pixel * outputs_ + channel) * element_bytes_), pixel, pixels, step, channel, channels};
  }

  WindowGeometry geometry_;
  ValueId input_;
  ValueId result_;
  int64_t input_bytes_;
  int64_t outputs_;  // channels
  int64_t element_bytes_;
  bool integer_;
  int32_t padding_;
};

using ConvolutionPointer = std::unique_ptr<const Convolution>;

// True for a Conv or ConvTranspose that can head a Layer.
bool heads_layer(const Graph& graph, const Node& node);

// For any Conv.
ConvolutionPointer make_convolution(const Workshop& shop, const Layer& layer);

// Null unless the Conv is of the kind.
ConvolutionPointer make_depthwise(const Workshop& shop, const Layer& layer);
StepPointer make_winograd(const Workshop& shop, const Layer& layer);

StepPointer make_transposed_convolution(const Workshop& shop, const Layer& layer);

// True if it pays to compute `next`, which alone reads the result of `chain`, without storing all of that result.
bool extends_chain(std::span<const ConvolutionPointer> chain, const Convolution& next, int threads);

StepPointer make_chain(std::vector<ConvolutionPointer> chain, int threads);

}  // namespace avocet::cpu
