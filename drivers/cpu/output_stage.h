// What happens to a convolution's sums while they are still in the cache: the rescale, then the element-wise nodes
// that follow it. Each node rounds as if it ran alone.
#pragma once

#include "drivers/cpu/elementwise.h"

namespace avocet::cpu {

// A convolution or a Normalize, and the element-wise nodes that are fused into it.
struct Layer {
  std::vector<const Node*> nodes;

  const Node& head() const { return *nodes.front(); }
  ValueId input() const { return head().inputs[0]; }
  ValueId result() const { return nodes.back()->outputs[0]; }
};

// True if `node` can overwrite `value`, a layer's result, piece by piece with its own.
bool can_follow(const Workshop& shop, ValueId value, const Node& node);

// Of at most kBlockColumns channels. `largest_sum` bounds the magnitude of a channel's sums, if that is known.
RescaleBlock make_rescale_block(std::span<const Rescale> rescales,
                                const std::function<int64_t(size_t channel)>& largest_sum = {});

// True for a Normalize that can head a Layer.
bool heads_normalization(const Graph& graph, const Node& node);
StepPointer make_normalization(const Workshop& shop, const Layer& layer);

// Some channels of some pixels of a layer's result.
struct Patch {
  std::byte* data;
  int64_t pixel;  // the first one's number in the whole result
  int64_t pixels;
  int64_t pixel_step;
  int64_t channel;
  int64_t channels;
};

class OutputStage {
 public:
  // What the kernel that stores float sums does by itself.
  enum class Kernel { kStores, kClamps, kAddsAndClamps };

  // Rescales are kept in blocks that start anew every `group_channels` channels.
  OutputStage(const Workshop& shop, const Layer& layer, Kernel kernel, int64_t group_channels);

  // For that kernel. Each may be null.
  const Bounds* bounds() const { return bounds_ ? &*bounds_ : nullptr; }
  const std::byte* residual(const Frame& frame, const Patch& patch) const;

  // Stores a patch of an integer layer that starts a block and lies within it.
  void rescale(const std::byte* sums, int64_t sums_stride, const Patch& patch) const;

  // Applies the remaining nodes to a stored patch.
  void finish(const Frame& frame, const Patch& patch) const;

 private:
  struct Operand {
    ValueId value = 0;
    bool running = true;  // the patch itself
    int64_t pixel_stride = 0;
    int64_t channel_stride = 0;
  };

  struct Follower {
    MapCall call;
    std::array<Operand, 2> operands;
  };

  const MatrixKernels& kernels_;
  int64_t channels_;
  int64_t group_channels_;
  int64_t element_bytes_;
  std::vector<RescaleBlock> rescales_;
  OutputRange range_;
  std::optional<ValueId> residual_;
  std::optional<Bounds> bounds_;
  std::vector<Follower> followers_;
};

}  // namespace avocet::cpu
