// Convolution as a matrix product. Only one block of windows for each thread is ever written out as rows.
#include "drivers/cpu/convolution.h"

#include <fmt/format.h>

#include <cstring>
#include <numeric>
#include <utility>

#include "drivers/cpu/product.h"

namespace avocet::cpu {
namespace {

constexpr int64_t kMostPhases = 1024;

// Where a convolution's output pixels lie in a larger result.
struct Scatter {
  int64_t origin = 0;
  std::array<int64_t, 4> strides{};  // of batch, depth, height and width
};

// The weights of a Conv, or of one phase of a ConvTranspose.
struct Filter {
  const Tensor& weights;
  const Tensor& bias;
  int64_t groups;
  std::optional<Shape> taps;  // those of the weights that a phase uses
};

// [outputs, depth], of the taps in use.
Tensor weights_in_use(const Filter& filter) {
  if (!filter.taps) return filter.weights;
  const Shape& shape = filter.weights.shape();
  const size_t tap_bytes = shape.back() * size_of(filter.weights.dtype());
  const size_t output_bytes = filter.weights.bytes().size() / shape[0];
  Tensor chosen({filter.weights.dtype(), {shape[0], std::ssize(*filter.taps) * shape.back()}});
  std::byte* out = chosen.bytes().data();
  for (int64_t o = 0; o < shape[0]; ++o) {
    for (const int64_t tap : *filter.taps) {
      out = std::copy_n(filter.weights.bytes().data() + o * output_bytes + tap * tap_bytes, tap_bytes, out);
    }
  }
  return chosen;
}

bool is_pointwise(const WindowGeometry& g) {
  return std::ranges::all_of(g.axes, [](const WindowAxis& a) {
    return a.kernel == 1 && a.pad_before == 0 && a.output == a.input && (a.stride == 1 || a.input == 1);
  });
}

class MatrixConvolution : public Convolution {
 public:
  MatrixConvolution(const Workshop& shop, const Layer& layer, const WindowGeometry& g, const Filter& filter,
                    std::optional<Scatter> scatter = {})
      : Convolution(shop.graph, layer, g),
        arithmetic_(integer_ ? shop.kernels.matrix.integers : shop.kernels.matrix.floats),
        groups_(filter.groups),
        group_inputs_(g.channels / groups_),
        group_outputs_(outputs_ / groups_),
        depth_(g.axes[0].kernel * g.axes[1].kernel * g.axes[2].kernel * group_inputs_),
        pixels_(g.batch * g.axes[0].output * g.axes[1].output * g.axes[2].output),
        pointwise_(is_pointwise(g)),
        in_place_(pointwise_ && !integer_),
        run_taps_(groups_ == 1 && g.axes[2].dilation == 1 ? std::max<int64_t>(g.axes[2].kernel, 1) : 1),
        scatter_(scatter),
        panels_(arithmetic_, depth_, group_outputs_),
        row_bytes_(aligned(panels_.depth_bytes() + kMaxVectorBytes)),
        stretch_(scatter ? g.axes[2].output : pixels_),
        // Threads share out wide layers by columns, so that each reads only some of the weights.
        block_rows_(block_rows(arithmetic_, stretch_, row_bytes_,
                               scatter || outputs_ >= 2 * shop.threads * kBlockColumns ? 1 : shop.threads)),
        stage_(shop, layer, OutputStage::Kernel::kAddsAndClamps, group_outputs_),
        padding_run_(run_taps_ * group_inputs_ * element_bytes_ + kMaxVectorBytes, static_cast<std::byte>(padding_)),
        bias_(outputs_ + arithmetic_.lanes) {
    std::memcpy(bias_.data(), filter.bias.bytes().data(), outputs_ * kWordBytes);
    const std::string layout =
        fmt::format("panels {} {} {}", fmt::ptr(&arithmetic_), groups_, filter.taps ? to_string(*filter.taps) : "");
    const Tensor weights = weights_in_use(filter);
    packed_ = shop.cache.get<Bytes>(filter.weights, layout, [&] { return pack(weights, shop.arena); });
    // A ConvTranspose leaves the zero point out of its bias, since each phase has a share of its own.
    const int32_t offset = arithmetic_.offset + (filter.taps ? padding_ : 0);
    for (int64_t o = 0; integer_ && o < outputs_; ++o) {
      bias_[o] = without_offset(offset, bias_[o], weights.elements<int8_t>().subspan(o * depth_, depth_));
    }
    shares_ = column_shares(shop.threads, blocks() * groups_, group_outputs_, block_rows_ * depth_);
  }

  Needs needs() const override {
    return {.scratch = kBlockHeaderBytes + sums_bytes() + (in_place_ ? 0 : block_rows_ * row_bytes_),
            .weights = packed_->size()};
  }

  void run(const Frame& frame) const override {
    const View in = whole_input(frame);
    const View out = whole_output(frame);
    const int64_t stretch_blocks = ceil_div(stretch_, block_rows_);
    const auto block_at = [&](int64_t number, std::byte* scratch) {
      const int64_t stretch = number / groups_ / stretch_blocks;
      const int64_t pixel = number / groups_ % stretch_blocks * block_rows_;
      return Block{stretch * stretch_ + pixel, std::min(block_rows_, stretch_ - pixel), number % groups_, scratch};
    };
    for_each_share(
        frame, blocks() * groups_, shares_, group_outputs_,
        [&](int64_t block, std::byte* scratch) { gather(in, block_at(block, scratch)); },
        [&](int64_t block, std::byte* scratch, int64_t first, int64_t end) {
          multiply(frame, in, out, block_at(block, scratch), first, end);
        });
  }

  void run_lines(const Frame& frame, const View& in, const View& out, int64_t first, int64_t end,
                 std::byte* scratch) const override {
    const int64_t width = geometry_.axes[2].output;
    const int64_t step = std::min(block_rows_, block_rows(arithmetic_, (end - first) * width, row_bytes_));
    for (int64_t pixel = first * width; pixel < end * width; pixel += step) {
      for (int64_t group = 0; group < groups_; ++group) {
        const Block rows{pixel, std::min(step, end * width - pixel), group, scratch};
        gather(in, rows);
        multiply(frame, in, out, rows, 0, group_outputs_);
      }
    }
  }

 private:
  // The windows of some pixels in one group's channels.
  struct Block {
    int64_t pixel;
    int64_t pixels;
    int64_t group;
    std::byte* scratch;
  };

  static constexpr int64_t kSumsStride = kBlockColumns * kWordBytes;

  int64_t blocks() const { return pixels_ / stretch_ * ceil_div(stretch_, block_rows_); }
  int64_t sums_bytes() const { return integer_ ? block_rows_ * kSumsStride : 0; }
  static std::byte* sums_of(const Block& block) { return block.scratch; }
  std::byte* rows_of(const Block& block) const { return sums_of(block) + sums_bytes(); }

  int64_t input_offset(int64_t pixel, int64_t group) const {
    return (pixel * geometry_.channels + group * group_inputs_) * element_bytes_;
  }

  Bytes pack(const Tensor& weights, PageArena& arena) const {
    Bytes packed = arena.allocate(groups_ * panels_.bytes() + kMaxVectorBytes);
    for (int64_t group = 0; group < groups_; ++group) {
      const int64_t first = group * group_outputs_ * depth_;
      std::byte* out = packed.data() + group * panels_.bytes();
      if (integer_) {
        panels_.pack(weights.elements<int8_t>().data() + first, depth_, out);
      } else {
        panels_.pack(weights.elements<float>().data() + first, 1, depth_, out);
      }
    }
    return packed;
  }

  // Copies `taps` neighbouring taps into each of `rows` rows.
  void copy(const View& in, int64_t offset, int64_t stride, int64_t taps, int64_t rows, std::byte* to) const {
    if (taps == 0 || rows == 0) return;
    arithmetic_.copy_rows(
        {rows, taps * group_inputs_ * element_bytes_, in.at(offset), stride, in.limit, to, row_bytes_});
  }

  void pad(int64_t taps, int64_t rows, std::byte* to) const {
    auto* run = const_cast<std::byte*>(padding_run_.data());
    copy({run, 0, run + padding_run_.size()}, 0, 0, taps, rows, to);
  }

  // Each row is written from its start to its end, since a copy may spoil what follows it.
  void gather(const View& in, const Block& block) const {
    if (in_place_) return;
    std::byte* rows = rows_of(block);
    if (pointwise_) return copy(in, input_offset(block.pixel, block.group), input_offset(1, 0), 1, block.pixels, rows);
    const auto& [z, y, x] = geometry_.axes;
    const int64_t line_bytes = x.kernel * group_inputs_ * arithmetic_.element_bytes;
    for (int64_t pixel = block.pixel, end = pixel + block.pixels; pixel < end;) {
      const int64_t line = pixel / x.output;
      const int64_t first = pixel % x.output;
      const int64_t count = std::min(x.output - first, end - pixel);
      const int64_t plane = line / y.output;
      for (int64_t i = 0; i < z.kernel; ++i) {
        for (int64_t j = 0; j < y.kernel; ++j) {
          const int64_t at_z = z.position(plane % z.output, i);
          const int64_t at_y = y.position(line % y.output, j);
          const bool inside = at_z >= 0 && at_z < z.input && at_y >= 0 && at_y < y.input;
          const int64_t source = ((plane / z.output * z.input + at_z) * y.input + at_y) * x.input;
          gather_line(in, inside ? input_offset(source, block.group) : -1, first, first + count,
                      rows + (i * y.kernel + j) * line_bytes);
        }
      }
      pixel += count;
      rows += count * row_bytes_;
    }
  }

  // The taps of outputs [first, end) that lie in the input line at `offset`, or in the padding if that is negative.
  void gather_line(const View& in, int64_t offset, int64_t first, int64_t end, std::byte* to) const {
    const WindowAxis& x = geometry_.axes[2];
    const int64_t tap_bytes = group_inputs_ * arithmetic_.element_bytes;
    const int64_t pixel_bytes = input_offset(1, 0);
    for (int64_t tap = 0; tap < x.kernel; tap += run_taps_, to += run_taps_ * tap_bytes) {
      if (offset < 0) {
        pad(run_taps_, end - first, to);
        continue;
      }
      const auto copy_edge = [&](int64_t i) {
        const int64_t at = x.position(i, tap);
        const int64_t before = std::clamp<int64_t>(-at, 0, run_taps_);
        const int64_t inside = std::clamp<int64_t>(x.input - at, before, run_taps_) - before;
        std::byte* row = to + (i - first) * row_bytes_;
        pad(before, 1, row);
        copy(in, offset + (at + before) * pixel_bytes, 0, inside, 1, row + before * tap_bytes);
        pad(run_taps_ - before - inside, 1, row + (before + inside) * tap_bytes);
      };
      int64_t low = first;
      int64_t high = end;
      while (low < high && x.position(low, tap) < 0) copy_edge(low++);
      while (low < high && x.position(high - 1, tap) + run_taps_ > x.input) copy_edge(--high);
      copy(in, offset + x.position(low, tap) * pixel_bytes, x.stride * pixel_bytes, run_taps_, high - low,
           to + (low - first) * row_bytes_);
    }
  }

  int64_t result_pixel(int64_t pixel) const {
    if (!scatter_) return pixel;
    int64_t at = scatter_->origin;
    for (int axis = 2; axis >= 0; pixel /= geometry_.axes[axis--].output) {
      at += pixel % geometry_.axes[axis].output * scatter_->strides[axis + 1];
    }
    return at + pixel * scatter_->strides[0];
  }

  void multiply(const Frame& frame, const View& in, const View& out, const Block& block, int64_t first,
                int64_t end) const {
    const int64_t pixel = result_pixel(block.pixel);
    const int64_t step = scatter_ ? scatter_->strides[3] : 1;
    const int64_t channel = block.group * group_outputs_;
    for (int64_t column = first; column < end; column += kBlockColumns) {
      const Patch part = patch(out, pixel, block.pixels, channel + column, std::min(kBlockColumns, end - column), step);
      panels_.multiply({.rows = block.pixels,
                        .columns = part.channels,
                        .left = in_place_ ? in.at(input_offset(block.pixel, block.group)) : rows_of(block),
                        .left_stride = in_place_ ? input_offset(1, 0) : row_bytes_,
                        .panel = packed_->data() + block.group * panels_.bytes(),
                        .start = reinterpret_cast<const std::byte*>(&bias_[part.channel]),
                        .out = integer_ ? sums_of(block) : part.data,
                        .out_stride = integer_ ? kSumsStride : step * outputs_ * kWordBytes,
                        .residual = stage_.residual(frame, part),
                        .bounds = stage_.bounds()},
                       column);
      if (integer_) stage_.rescale(sums_of(block), kSumsStride, part);
    }
    stage_.finish(frame, patch(out, pixel, block.pixels, channel + first, end - first, step));
  }

  const Arithmetic& arithmetic_;
  int64_t groups_;
  int64_t group_inputs_;
  int64_t group_outputs_;
  int64_t depth_;
  int64_t pixels_;
  bool pointwise_;
  bool in_place_;     // the input's pixels are the rows
  int64_t run_taps_;  // that lie together in the input
  std::optional<Scatter> scatter_;
  Panels panels_;
  int64_t row_bytes_;
  int64_t stretch_;  // pixels that lie at even steps in the result; no block spans two stretches
  int64_t block_rows_;
  int64_t shares_;  // of a block's columns
  OutputStage stage_;
  std::vector<std::byte> padding_run_;
  std::vector<int32_t> bias_;  // words
  std::shared_ptr<const Bytes> packed_;
};

// The outputs phase, phase + stride, ... of a transposed axis are an ordinary convolution with some of its taps.
struct Phase {
  WindowAxis axis;
  Shape taps;
};

Phase phase_of(const WindowAxis& transposed, int64_t phase) {
  const int64_t stride = transposed.stride;
  Phase result{{.input = transposed.input,
                .output = ceil_div(transposed.output - phase, stride),
                .dilation = transposed.dilation / std::gcd(transposed.dilation, stride)}};
  for (int64_t tap = transposed.kernel - 1; tap >= 0; --tap) {
    const int64_t offset = transposed.position(0, tap) - phase;
    if (offset % stride != 0) continue;
    if (result.taps.empty()) result.axis.pad_before = offset / stride;
    result.taps.push_back(tap);
  }
  result.axis.kernel = std::ssize(result.taps);
  return result;
}

Shape phase_counts(const WindowGeometry& g) {
  Shape counts;
  for (const WindowAxis& axis : g.axes) counts.push_back(std::min(axis.stride, axis.output));
  return counts;
}

Filter filter_of(const Graph& graph, const Node& node, int64_t groups) {
  return {*graph.constant(node.inputs[1]), *graph.constant(node.inputs[2]), groups};
}

}  // namespace

Convolution::Convolution(const Graph& graph, const Layer& layer, const WindowGeometry& geometry)
    : geometry_(geometry),
      input_(layer.input()),
      result_(layer.result()),
      input_bytes_(static_cast<int64_t>(graph.type(input_).byte_size())),
      outputs_(graph.type(result_).shape.back()),
      element_bytes_(static_cast<int64_t>(size_of(graph.type(input_).dtype))),
      integer_(graph.type(input_).quantization.has_value()),
      padding_(integer_ ? graph.type(input_).quantization->zero_point() : 0) {}

bool heads_layer(const Graph& graph, const Node& node) {
  const auto* transposed = node.as<ConvTranspose>();
  if (transposed == nullptr && node.as<Conv>() == nullptr) return false;
  if (graph.constant(node.inputs[1]) == nullptr || graph.constant(node.inputs[2]) == nullptr) return false;
  return transposed == nullptr ||
         element_count(phase_counts(resolve_transposed_window(transposed->window, graph.type(node.inputs[0]).shape))) <=
             kMostPhases;
}

ConvolutionPointer make_convolution(const Workshop& shop, const Layer& layer) {
  if (ConvolutionPointer depthwise = make_depthwise(shop, layer)) return depthwise;
  const Conv& op = *layer.head().as<Conv>();
  return std::make_unique<MatrixConvolution>(shop, layer,
                                             resolve_window(op.window, shop.graph.type(layer.input()).shape),
                                             filter_of(shop.graph, layer.head(), op.groups));
}

StepPointer make_transposed_convolution(const Workshop& shop, const Layer& layer) {
  const ConvTranspose& op = *layer.head().as<ConvTranspose>();
  const WindowGeometry whole = resolve_transposed_window(op.window, shop.graph.type(layer.input()).shape);
  const Shape strides =
      row_major_strides(Shape{whole.batch, whole.axes[0].output, whole.axes[1].output, whole.axes[2].output});
  const Shape counts = phase_counts(whole);
  std::vector<ConvolutionPointer> phases;
  Needs needs;
  for (int64_t number = 0; number < element_count(counts); ++number) {
    WindowGeometry g = whole;
    Scatter scatter{.strides = {strides[0]}};
    Filter filter = filter_of(shop.graph, layer.head(), op.groups);
    filter.taps = Shape{0};
    for (int64_t axis = 0, rest = number; axis < 3; rest /= counts[axis++]) {
      const Phase phase = phase_of(whole.axes[axis], rest % counts[axis]);
      g.axes[axis] = phase.axis;
      scatter.origin += rest % counts[axis] * strides[axis + 1];
      scatter.strides[axis + 1] = whole.axes[axis].stride * strides[axis + 1];
      for (const int64_t outer : std::exchange(*filter.taps, {})) {
        for (const int64_t tap : phase.taps) filter.taps->push_back(outer * whole.axes[axis].kernel + tap);
      }
    }
    phases.push_back(std::make_unique<MatrixConvolution>(shop, layer, g, filter, scatter));
    needs.scratch = std::max(needs.scratch, phases.back()->needs().scratch);
    needs.weights += phases.back()->needs().weights;
  }
  return make_step(
      [phases = std::move(phases)](const Frame& frame) {
        for (const ConvolutionPointer& phase : phases) phase->run(frame);
      },
      needs);
}

}  // namespace avocet::cpu
