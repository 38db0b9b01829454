// Runs a few convolutions together, some lines at a time, so that the tensors between them never leave the cache.
#include <cstring>
#include <utility>

#include "drivers/cpu/convolution.h"

namespace avocet::cpu {
namespace {

constexpr size_t kMostLayers = 4;

// A smaller tensor stays in the cache by itself. The weights are read again for each advance, so they must stay too.
constexpr int64_t kLeastTensorBytes = 400 << 10;
constexpr size_t kMostWeightBytes = 320 << 10;
constexpr int64_t kAdvanceBytes = 160 << 10;
constexpr int64_t kTallBandLines = 24;

struct Lines {
  int64_t first = 0;
  int64_t end = 0;
};

const WindowAxis& vertical(const Convolution& layer) { return layer.geometry().axes[1]; }

// The input lines that some output lines of one image read.
Lines lines_read(const WindowAxis& y, Lines out) {
  const auto inside = [&](int64_t line) { return std::clamp<int64_t>(line, 0, y.input); };
  return {inside(y.position(out.first, 0)), inside(y.position(out.end - 1, y.kernel - 1) + 1)};
}

class Chain : public Step {
 public:
  Chain(std::vector<ConvolutionPointer> layers, int threads) : layers_(std::move(layers)) {
    const int64_t height = vertical(*layers_.back()).output;
    const int64_t images = layers_.back()->geometry().batch;
    // A second band for each thread lets a quick one help a slow one.
    const int64_t share = ceil_div<int64_t>(threads, images);
    bands_ = std::min(height, threads > 1 && height >= 2 * share * kTallBandLines ? 2 * share : share);
    int64_t line_bytes = 0;  // that the buffers gain for each line of the result
    for (size_t i = 0; i + 1 < layers_.size(); ++i) {
      line_bytes += layers_[i]->output_line_bytes() * vertical(*layers_[i]).output / height;
    }
    advance_ = std::clamp<int64_t>(kAdvanceBytes / std::max<int64_t>(line_bytes, 1), 1, height);

    for (const ConvolutionPointer& layer : layers_) {
      needs_.scratch = std::max<size_t>(needs_.scratch, aligned(layer->needs().scratch));
      needs_.weights += layer->needs().weights;
    }
    for (int64_t i = std::ssize(layers_) - 1, lines = advance_; i > 0; --i) {
      const WindowAxis& y = vertical(*layers_[i]);
      lines = std::min(y.input, y.position(lines - 1, y.kernel - 1) - y.position(0, 0) + 1);
      offsets_[i - 1] = needs_.scratch;
      needs_.scratch += aligned(lines * layers_[i - 1]->output_line_bytes() + kMaxVectorBytes);
    }
  }

  Needs needs() const override { return needs_; }

  void run(const Frame& frame) const override {
    const int64_t height = vertical(*layers_.back()).output;
    frame.pool.parallel_for(layers_.back()->geometry().batch * bands_, [&](int64_t task, int thread) {
      Band band{frame, task / bands_, frame.scratch(thread)};
      const int64_t end = height * (task % bands_ + 1) / bands_;
      for (int64_t line = height * (task % bands_) / bands_; line < end; line += advance_) {
        compute(band, layers_.size() - 1, {line, std::min(line + advance_, end)}, layers_.back()->whole_output(frame));
      }
    });
  }

 private:
  struct Band {
    const Frame& frame;
    int64_t image;
    std::byte* scratch;
    std::array<Lines, kMostLayers> held{};  // in each layer's buffer
  };

  void compute(Band& band, size_t index, Lines lines, const View& out) const {
    const Convolution& layer = *layers_[index];
    const WindowAxis& y = vertical(layer);
    const View in = index == 0 ? layer.whole_input(band.frame) : provide(band, index - 1, lines_read(y, lines));
    layer.run_lines(band.frame, in, out, band.image * y.output + lines.first, band.image * y.output + lines.end,
                    band.scratch);
  }

  // Makes a layer's buffer hold these lines, keeping those that it has. They never start or end before the last ones.
  View provide(Band& band, size_t index, Lines lines) const {
    const Convolution& layer = *layers_[index];
    const int64_t bytes = layer.output_line_bytes();
    std::byte* buffer = band.scratch + offsets_[index];
    const View view{buffer, (band.image * vertical(layer).output + lines.first) * bytes,
                    buffer + (lines.end - lines.first) * bytes + kMaxVectorBytes};
    const Lines held = std::exchange(band.held[index], lines);
    const int64_t kept = std::max<int64_t>(held.end - lines.first, 0);
    if (kept > 0) std::memmove(buffer, buffer + (lines.first - held.first) * bytes, kept * bytes);
    if (lines.first + kept < lines.end) compute(band, index, {lines.first + kept, lines.end}, view);
    return view;
  }

  std::vector<ConvolutionPointer> layers_;
  int64_t bands_;    // of each image, which threads share out
  int64_t advance_;  // lines of the result
  std::array<size_t, kMostLayers> offsets_{};
  Needs needs_;
};

bool is_planar(const Convolution& layer) {
  const WindowAxis& z = layer.geometry().axes[0];
  return z.input == 1 && z.output == 1;
}

}  // namespace

bool extends_chain(std::span<const ConvolutionPointer> chain, const Convolution& next, int threads) {
  const Convolution& last = *chain.back();
  size_t weights = next.needs().weights;
  for (const ConvolutionPointer& layer : chain) weights += layer->needs().weights;
  // Each band computes the lines that it shares with its neighbours again, so each thread needs a tall one.
  const WindowAxis& y = vertical(next);
  const int64_t shared_lines = std::max<int64_t>((y.kernel - 1) * y.dilation, 1);
  const bool small_overlap = 4 * shared_lines * ceil_div<int64_t>(threads, next.geometry().batch) <= y.input;
  return chain.size() < kMostLayers && is_planar(last) && is_planar(next) && small_overlap &&
         weights <= kMostWeightBytes && last.output_line_bytes() * y.input >= kLeastTensorBytes;
}

StepPointer make_chain(std::vector<ConvolutionPointer> chain, int threads) {
  if (chain.size() == 1) return std::move(chain.front());
  return std::make_unique<Chain>(std::move(chain), threads);
}

}  // namespace avocet::cpu
