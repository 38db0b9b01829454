// Each step multiplies the states of all sequences by packed weights, and finishes each cell in one pass.
#include <fmt/format.h>

#include <cstring>

#include "drivers/cpu/product.h"

namespace avocet::cpu {
namespace {

class RecurrentStep : public Step {
 public:
  RecurrentStep(const Workshop& shop, const Node& node, const Tensor& weights)
      : graph_(shop.graph),
        node_(node),
        op_(*node.as<Recurrent>()),
        steps_(graph_.type(node.outputs[0]).shape[0]),
        batch_(graph_.type(node.outputs[0]).shape[1]),
        hidden_(weights.shape()[1]),
        width_(weights.shape()[0]),
        panels_(shop.kernels.matrix.floats, hidden_, width_),
        cell_(shop.kernels.map.cells.at(static_cast<size_t>(op_.kind))),
        // With many sequences each thread takes some through all steps. With few, threads share out each step.
        bands_(batch_ >= kBandSequences * shop.threads ? shop.threads : 1),
        shares_(bands_ > 1 || batch_ * hidden_ * width_ < kLeastSharedWork ? 1 : shop.threads) {
    packed_ = shop.cache.get<Bytes>(weights, fmt::format("recurrent {}", fmt::ptr(&shop.kernels.matrix)), [&] {
      Bytes packed = shop.arena.allocate(panels_.bytes());
      panels_.pack(weights.elements<float>().data(), 1, hidden_, packed.data());
      return packed;
    });
  }

  Needs needs() const override {
    return {.shared = static_cast<size_t>(batch_ * width_ * kWordBytes), .weights = packed_->size()};
  }

  void run(const Frame& frame) const override {
    const std::span lengths(reinterpret_cast<const int64_t*>(frame.values[node_.inputs[3]]), batch_);
    const auto [shortest, longest] = std::ranges::minmax(lengths);
    if (shortest < 0 || longest > steps_) return run_on_reference(graph_, node_, frame);
    for (size_t state = 1; state <= 2; ++state) {
      std::memcpy(frame.values[node_.outputs[state]], frame.values[node_.inputs[3 + state]],
                  batch_ * hidden_ * kWordBytes);
    }
    if (shortest < steps_) std::memset(frame.values[node_.outputs[0]], 0, steps_ * batch_ * hidden_ * kWordBytes);
    frame.pool.parallel_for(bands_, [&](int64_t band, int) {
      run_sequences(frame, lengths, batch_ * band / bands_, batch_ * (band + 1) / bands_);
    });
  }

 private:
  static constexpr int64_t kBandSequences = 4;
  static constexpr int64_t kLeastSharedWork = 1 << 16;

  void run_sequences(const Frame& frame, std::span<const int64_t> lengths, int64_t first, int64_t end) const {
    const auto floats = [&](ValueId value) { return reinterpret_cast<float*>(frame.values[value]); };
    auto* sums = reinterpret_cast<float*>(frame.shared);
    float* h = floats(node_.outputs[1]);
    const int64_t blocks = ceil_div(width_, kBlockColumns);
    for (int64_t step = 0, last = std::ranges::max(lengths.subspan(first, end - first)); step < last; ++step) {
      frame.pool.parallel_for(shares_, [&](int64_t share, int) {
        const int64_t low = blocks * share / shares_;
        const int64_t high = blocks * (share + 1) / shares_;
        for (int64_t i = low; i < high; ++i) {
          // Going to and fro starts each step on the weights that are still in the cache.
          const int64_t column = (step % 2 == 0 ? i : low + high - 1 - i) * kBlockColumns;
          panels_.multiply({.rows = end - first,
                            .columns = std::min(kBlockColumns, width_ - column),
                            .left = reinterpret_cast<const std::byte*>(h + first * hidden_),
                            .left_stride = hidden_ * kWordBytes,
                            .panel = packed_->data(),
                            .start = frame.values[node_.inputs[2]] + column * kWordBytes,
                            .out = reinterpret_cast<std::byte*>(sums + first * width_ + column),
                            .out_stride = width_ * kWordBytes},
                           column);
        }
      });
      for (int64_t n = first; n < end; ++n) {
        if (step >= lengths[n]) continue;
        const int64_t row = (op_.reverse ? lengths[n] - 1 - step : step) * batch_ + n;
        cell_({hidden_, floats(node_.inputs[0]) + row * width_, sums + n * width_, h + n * hidden_,
               floats(node_.outputs[2]) + n * hidden_, floats(node_.outputs[0]) + row * hidden_});
      }
    }
  }

  const Graph& graph_;
  const Node& node_;
  const Recurrent& op_;
  int64_t steps_;
  int64_t batch_;
  int64_t hidden_;
  int64_t width_;
  Panels panels_;
  void (*cell_)(const Cell&);
  int64_t bands_;
  int64_t shares_;
  std::shared_ptr<const Bytes> packed_;
};

}  // namespace

StepPointer make_recurrent(const Workshop& shop, const Node& node) {
  const Tensor* weights = node.as<Recurrent>() != nullptr ? shop.graph.constant(node.inputs[1]) : nullptr;
  return weights == nullptr ? nullptr : std::make_unique<RecurrentStep>(shop, node, *weights);
}

}  // namespace avocet::cpu
