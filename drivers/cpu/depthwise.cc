// Depthwise convolution. The usual windows have kernels that read the input directly. For others, and for dot products
// of several taps, a strip of each input line is spread once into a ring of padded lines.
#include <fmt/format.h>

#include <cstring>
#include <utility>

#include "drivers/cpu/convolution.h"
#include "drivers/cpu/product.h"

namespace avocet::cpu {
namespace {

// With kBlockColumns channels, these keep the ring of a small kernel in the first-level cache.
constexpr int64_t kStripPixels = 32;
constexpr int64_t kPatchPixels = 64;

// A larger window is too sparse for a ring, or too rare to matter.
constexpr int64_t kMostReach = 64;

int64_t reach(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

class Depthwise : public Convolution {
 public:
  Depthwise(const Workshop& shop, const Layer& layer, const WindowGeometry& g)
      : Convolution(shop.graph, layer, g),
        y_(geometry_.axes[1]),
        x_(geometry_.axes[2]),
        arithmetic_(integer_ ? shop.kernels.matrix.integers : shop.kernels.matrix.floats),
        direct_(x_.dilation == 1 ? arithmetic_.direct(x_.kernel, x_.stride) : nullptr),
        vector_bytes_(arithmetic_.lanes * kWordBytes),
        word_taps_(x_.dilation == 1 ? arithmetic_.taps_per_word : 1),
        line_words_(ceil_div(x_.kernel, word_taps_)),
        strip_(std::min(x_.output, round_up(even_piece(x_.output, kStripPixels), kDepthwisePixels))),
        line_bytes_(((strip_ - 1) * x_.stride + reach(x_)) * vector_bytes_),
        plane_bytes_(reach(y_) * line_bytes_),
        stage_(shop, layer, OutputStage::Kernel::kClamps, outputs_),
        bias_(round_up(outputs_, kBlockColumns)) {
    const Tensor& weights = *shop.graph.constant(layer.head().inputs[1]);
    packed_ = shop.cache.get<Bytes>(weights, fmt::format("depthwise {} {}", fmt::ptr(&arithmetic_), word_taps_),
                                    [&] { return pack(weights, shop.arena); });
    std::memcpy(bias_.data(), shop.graph.constant(layer.head().inputs[2])->bytes().data(), outputs_ * kWordBytes);
    const int64_t taps = y_.kernel * x_.kernel;
    for (int64_t c = 0; integer_ && c < outputs_; ++c) {
      bias_[c] = without_offset(direct_ != nullptr ? -padding_ : arithmetic_.offset, bias_[c],
                                weights.elements<int8_t>().subspan(c * taps, taps));
    }
    for (int64_t slot = 0; slot < reach(y_); ++slot) {
      for (int64_t j = 0; j < y_.kernel; ++j) {
        for (int64_t word = 0; word < line_words_; ++word) {
          tap_offsets_.push_back((slot + j * y_.dilation) % reach(y_) * line_bytes_ +
                                 last_tap(word) * x_.dilation * vector_bytes_);
        }
      }
    }
  }

  Needs needs() const override {
    const int64_t overrun = kDepthwisePixels * x_.stride * vector_bytes_;
    return {.scratch = static_cast<size_t>(kSumsBytes + kBlockColumns / arithmetic_.lanes * plane_bytes_ + overrun),
            .weights = packed_->size()};
  }

  void run(const Frame& frame) const override {
    const int64_t lines = geometry_.batch * y_.output;
    const int64_t blocks = ceil_div(outputs_, kBlockColumns);
    // Each band spreads its first lines again, so threads share out channels when there are few lines.
    const int64_t tasks = frame.pool.size() == 1 ? 1 : 2 * frame.pool.size();
    const int64_t bands = std::clamp<int64_t>(lines / kLeastBandLines, 1, tasks);
    const int64_t shares = std::min(blocks, ceil_div(tasks, bands));
    frame.pool.parallel_for(bands * shares, [&](int64_t task, int thread) {
      const int64_t band = task / shares;
      const int64_t share = task % shares;
      compute(frame, whole_input(frame), whole_output(frame), lines * band / bands, lines * (band + 1) / bands,
              blocks * share / shares, blocks * (share + 1) / shares, frame.scratch(thread));
    });
  }

  void run_lines(const Frame& frame, const View& in, const View& out, int64_t first, int64_t end,
                 std::byte* scratch) const override {
    compute(frame, in, out, first, end, 0, ceil_div(outputs_, kBlockColumns), scratch);
  }

 private:
  static constexpr int64_t kLeastBandLines = 7;
  static constexpr int64_t kSumsStride = kBlockColumns * kWordBytes;
  static constexpr int64_t kSumsBytes = kPatchPixels * kSumsStride;

  // Part of one image's result.
  struct Region {
    int64_t image;
    int64_t first_line;
    int64_t end_line;
    int64_t x;
    int64_t pixels;
    int64_t channel;
    int64_t channels;
  };

  // The last word of a line ends at its last tap, and the first may start before its first.
  int64_t last_tap(int64_t word) const { return x_.kernel - 1 - (line_words_ - 1 - word) * word_taps_; }

  Bytes pack(const Tensor& weights, PageArena& arena) const {
    const int64_t lanes = arithmetic_.lanes;

    const int64_t tap_bytes = kWordBytes / arithmetic_.taps_per_word;
    Bytes packed = arena.allocate(round_up(outputs_, kBlockColumns) * words() * kWordBytes);
    std::ranges::fill(packed.span(), std::byte{0});
    for (int64_t i = 0; i < weights.size(); ++i) {
      const int64_t c = i / (y_.kernel * x_.kernel);
      const int64_t from_end = x_.kernel - 1 - i % x_.kernel;
      const int64_t word = (i / x_.kernel % y_.kernel + 1) * line_words_ - 1 - from_end / word_taps_;
      std::byte* to = packed.data() + ((c / lanes * words() + word) * lanes + c % lanes + 1) * kWordBytes -
                      (from_end % word_taps_ + 1) * tap_bytes;
      if (integer_) {
        put_element(to, weights.elements<int8_t>()[i], tap_bytes);
      } else {
        std::memcpy(to, &weights.elements<float>()[i], sizeof(float));
      }
    }
    return packed;
  }

  void compute(const Frame& frame, const View& in, const View& out, int64_t first, int64_t end, int64_t first_block,
               int64_t end_block, std::byte* scratch) const {
    // Floats that are read directly need neither a ring nor room for their sums, and go in the order of memory.
    const bool whole = direct_ != nullptr && !integer_;
    const int64_t strip = whole ? x_.output : strip_;
    const int64_t end_channel = std::min(end_block * kBlockColumns, outputs_);
    const int64_t channels = whole ? end_channel : kBlockColumns;
    for (int64_t line = first, count = 0; line < end; line += count) {
      const int64_t y = line % y_.output;
      count = std::min(y_.output - y, end - line);
      for (int64_t x = 0; x < x_.output; x += strip) {
        for (int64_t c = first_block * kBlockColumns; c < end_channel; c += channels) {
          compute(frame, in, out,
                  {line / y_.output, y, y + count, x, std::min(strip, x_.output - x), c,
                   std::min(channels, end_channel - c)},
                  scratch);
        }
      }
    }
  }

  int64_t words() const { return y_.kernel * line_words_; }
  int64_t out_stride() const { return integer_ ? kSumsStride : outputs_ * kWordBytes; }
  const std::byte* weights(const Region& region) const {
    return packed_->data() + region.channel * words() * kWordBytes;
  }
  const std::byte* bias(const Region& region) const {
    return reinterpret_cast<const std::byte*>(&bias_[region.channel]);
  }

  void convolve_directly(const View& in, const Region& region, int64_t line, std::byte* to) const {
    const auto [first, end] = y_.taps_inside(line);
    const int64_t pixel_bytes = outputs_ * element_bytes_;
    const int64_t pixel = (region.image * y_.input + y_.position(line, first)) * x_.input;
    direct_({.pixels = region.pixels,
             .channels = region.channels,
             .lines = end - first,
             .in = first == end ? in.limit : in.at(pixel * pixel_bytes + region.channel * element_bytes_),
             .line_stride = y_.dilation * x_.input * pixel_bytes,
             .pixel_stride = pixel_bytes,
             .limit = in.limit,
             .first_tap = x_.position(region.x, 0),
             .width = x_.input,
             .zero_point = padding_,
             .taps = words(),
             .weights = weights(region) + first * x_.kernel * vector_bytes_,
             .bias = bias(region),
             .out = to,
             .out_stride = out_stride(),
             .bounds = stage_.bounds()});
  }

  // The ring holds the lines of the region's last window, if there was one.
  void convolve_in_ring(const View& in, const Region& region, int64_t line, std::byte* ring, std::byte* to) const {
    const int64_t slots = reach(y_);
    const int64_t top = (line - region.first_line) * y_.stride;
    for (int64_t i = top == 0 ? 0 : std::max<int64_t>(slots - y_.stride, 0); i < slots; ++i) {
      spread(in, region, y_.position(line, 0) + i, ring + (top + i) % slots * line_bytes_);
    }
    arithmetic_.depthwise({.pixels = region.pixels,
                           .channels = region.channels,
                           .stride = x_.stride,
                           .planes = ring,
                           .plane_stride = plane_bytes_,
                           .taps = words(),
                           .tap_offsets = &tap_offsets_[top % slots * words()],
                           .weights = weights(region),
                           .bias = bias(region),
                           .out = to,
                           .out_stride = out_stride(),
                           .bounds = stage_.bounds()});
  }

  void spread(const View& in, const Region& region, int64_t y, std::byte* to) const {
    const int64_t start = x_.position(region.x, 0);
    const int64_t width = (region.pixels - 1) * x_.stride + reach(x_);
    const int64_t before = y < 0 || y >= y_.input ? width : std::clamp<int64_t>(-start, 0, width);
    const int64_t pixels = std::clamp(x_.input - start, before, width) - before;
    const int64_t pixel = (region.image * y_.input + y) * x_.input + start + before;
    arithmetic_.spread_line({.in = pixels == 0 ? nullptr : in.at((pixel * outputs_ + region.channel) * element_bytes_),
                             .in_stride = outputs_ * element_bytes_,
                             .limit = in.limit,
                             .channels = region.channels,
                             .before = before,
                             .pixels = pixels,
                             .after = width - before - pixels,
                             .padding = padding_,
                             .out = to,
                             .plane_stride = plane_bytes_});
  }

  void compute(const Frame& frame, const View& in, const View& out, const Region& region, std::byte* scratch) const {
    // Whole lines follow one another in the result, so several short ones are finished together.
    const int64_t patch_lines = region.pixels == x_.output ? std::max<int64_t>(kPatchPixels / region.pixels, 1) : 1;
    for (int64_t first = region.first_line; first < region.end_line; first += patch_lines) {
      const int64_t lines = std::min(patch_lines, region.end_line - first);
      const Patch part = patch(out, (region.image * y_.output + first) * x_.output + region.x, lines * region.pixels,
                               region.channel, region.channels);
      for (int64_t line = 0; line < lines; ++line) {
        std::byte* to = (integer_ ? scratch : part.data) + line * region.pixels * out_stride();
        if (direct_ != nullptr) {
          convolve_directly(in, region, first + line, to);
        } else {
          convolve_in_ring(in, region, first + line, scratch + kSumsBytes, to);
        }
      }
      if (integer_) stage_.rescale(scratch, kSumsStride, part);
      stage_.finish(frame, part);
    }
  }

  const WindowAxis& y_;
  const WindowAxis& x_;
  const Arithmetic& arithmetic_;
  DirectKernel direct_;
  int64_t vector_bytes_;
  int64_t word_taps_;   // in use, of the pixels that a word holds
  int64_t line_words_;  // for one line of the window
  int64_t strip_;       // output pixels
  int64_t line_bytes_;  // in the ring
  int64_t plane_bytes_;
  OutputStage stage_;
  std::vector<int32_t> bias_;         // words
  std::vector<int64_t> tap_offsets_;  // for each slot of the ring that a window may start in
  std::shared_ptr<const Bytes> packed_;
};

}  // namespace

ConvolutionPointer make_depthwise(const Workshop& shop, const Layer& layer) {
  const Conv& op = *layer.head().as<Conv>();
  const WindowGeometry g = resolve_window(op.window, shop.graph.type(layer.input()).shape);
  if (op.groups != g.channels || op.groups != shop.graph.type(layer.result()).shape.back() || op.window.rank() > 2 ||
      std::max({reach(g.axes[1]), reach(g.axes[2]), g.axes[2].stride * kDepthwisePixels}) > kMostReach) {
    return nullptr;
  }
  return std::make_unique<Depthwise>(shop, layer, g);
}

}  // namespace avocet::cpu
