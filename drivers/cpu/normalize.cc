// Layer, instance and group normalisation, with the element-wise nodes that follow.
#include <cmath>
#include <numeric>

#include "drivers/cpu/output_stage.h"

namespace avocet::cpu {
namespace {

// This much is finished while it is in the first-level cache.
constexpr int64_t kPieceElements = 4096;

// The operand as [outer, rows, groups, width], normalised over `rows` and `width`.
struct Division {
  int64_t outer = 1;
  int64_t rows = 1;
  int64_t groups = 1;
  int64_t width = 1;
};

std::optional<Division> divide_axes(const Shape& shape, const Normalize& op) {
  std::array<int64_t, 4> sizes{1, 1, 1, 1};
  int64_t part = 3;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    if (std::ranges::count(op.axes, axis) != part % 2) --part;
    if (part < 0) return std::nullopt;
    sizes[part] *= shape[axis];
  }
  return Division{sizes[0], sizes[1], sizes[2], sizes[3]};
}

class NormalizeStep : public Step {
 public:
  NormalizeStep(const Workshop& shop, const Layer& layer, const Division& d)
      : kernels_(shop.kernels),
        op_(*layer.head().as<Normalize>()),
        input_(layer.input()),
        result_(layer.result()),
        d_(d),
        channels_(shop.graph.type(result_).shape.back()),
        columns_(d.groups * d.width),
        piece_rows_(kPieceElements / columns_ + 1),
        pieces_(ceil_div(d.rows, piece_rows_)),
        stage_(shop, layer, OutputStage::Kernel::kStores, channels_) {}

  Needs needs() const override {
    if (d_.rows == 1) return {};
    return {.scratch = static_cast<size_t>(piece_rows_ * columns_ * kWordBytes),
            .shared = static_cast<size_t>((pieces_ + 2) * columns_ * kWordBytes)};
  }

  void run(const Frame& frame) const override {
    if (d_.rows == 1) return normalize_rows(frame);
    for (int64_t outer = 0; outer < d_.outer; ++outer) normalize_columns(frame, outer * d_.rows * columns_);
  }

 private:
  const float* in(const Frame& frame, int64_t at) const {
    return reinterpret_cast<const float*>(frame.values[input_]) + at;
  }
  float* out(const Frame& frame, int64_t at) const { return reinterpret_cast<float*>(frame.values[result_]) + at; }

  void finish(const Frame& frame, int64_t at, int64_t count) const {
    stage_.finish(frame, {frame.values[result_] + at * kWordBytes, at / channels_, count / channels_, 1, 0, channels_});
  }

  void normalize_rows(const Frame& frame) const {
    // A piece is of whole pixels, even if each has several rows.
    const int64_t unit = std::lcm(d_.width, channels_);
    const int64_t step = (kPieceElements / unit + 1) * unit;
    frame.for_each_range(d_.outer * columns_ / unit, 4 * unit * kWordBytes, [&](int64_t first, int64_t end) {
      for (int64_t at = first * unit; at < end * unit; at += step) {
        const int64_t count = std::min(step, end * unit - at);
        kernels_.reduction.normalize_rows(in(frame, at), out(frame, at), count / d_.width, d_.width, op_.epsilon,
                                          op_.center);
        finish(frame, at, count);
      }
    });
  }

  // Calls body(piece, offset of its first element, rows, scratch). The pieces do not depend on the threads.
  template <typename Body>
  void for_each_piece(const Frame& frame, int64_t origin, const Body& body) const {
    frame.for_each_range(pieces_, 2 * piece_rows_ * columns_ * kWordBytes, [&](int64_t piece, int64_t end, int thread) {
      for (; piece < end; ++piece) {
        body(piece, origin + piece * piece_rows_ * columns_, std::min(piece_rows_, d_.rows - piece * piece_rows_),
             reinterpret_cast<float*>(frame.scratch(thread)));
      }
    });
  }

  void sum_columns(const float* from, int64_t rows, float* to) const {
    kernels_.reduction.sum({.pixels = 1,
                            .channels = columns_,
                            .in = reinterpret_cast<const std::byte*>(from),
                            .limit = reinterpret_cast<const std::byte*>(from + rows * columns_),
                            .taps = {1, 1, rows},
                            .tap_strides = {0, 0, columns_ * kWordBytes},
                            .out = reinterpret_cast<std::byte*>(to)});
  }

  // Gives each column function(the mean over its group), from the pieces' sums.
  template <typename Function>
  void spread_means(const float* sums, float* to, const Function& function) const {
    for (int64_t first = 0; first < columns_; first += d_.width) {
      double total = 0;
      for (int64_t piece = 0; piece < pieces_; ++piece) {
        total = std::accumulate(sums + piece * columns_ + first, sums + piece * columns_ + first + d_.width, total);
      }
      std::fill_n(to + first, d_.width, static_cast<float>(function(total / static_cast<double>(d_.rows * d_.width))));
    }
  }

  void normalize_columns(const Frame& frame, int64_t origin) const {
    auto* means = reinterpret_cast<float*>(frame.shared);
    float* factors = means + columns_;
    float* sums = factors + columns_;
    const auto with_columns = [&](MapKernel kernel, const float* from, const float* numbers, int64_t rows, float* to) {
      kernel({rows, columns_, {from, columns_}, {numbers}, to, columns_}, {});
    };
    std::fill_n(means, columns_, 0.0F);
    if (op_.center) {
      for_each_piece(frame, origin, [&](int64_t piece, int64_t at, int64_t rows, float*) {
        sum_columns(in(frame, at), rows, sums + piece * columns_);
      });
      spread_means(sums, means, std::identity());
    }
    for_each_piece(frame, origin, [&](int64_t piece, int64_t at, int64_t rows, float* squares) {
      with_columns(kernels_.map.sub, in(frame, at), means, rows, squares);
      kernels_.map.square({1, rows * columns_, {squares}, {}, squares}, {});
      sum_columns(squares, rows, sums + piece * columns_);
    });
    spread_means(sums, factors, [&](double variance) { return 1 / std::sqrt(variance + op_.epsilon); });
    for_each_piece(frame, origin, [&](int64_t, int64_t at, int64_t rows, float*) {
      with_columns(kernels_.map.sub, in(frame, at), means, rows, out(frame, at));
      with_columns(kernels_.map.mul, out(frame, at), factors, rows, out(frame, at));
      finish(frame, at, rows * columns_);
    });
  }

  const Kernels& kernels_;
  const Normalize& op_;
  ValueId input_;
  ValueId result_;
  Division d_;
  int64_t channels_;
  int64_t columns_;
  int64_t piece_rows_;
  int64_t pieces_;
  OutputStage stage_;
};

}  // namespace

bool heads_normalization(const Graph& graph, const Node& node) {
  const Shape& shape = graph.type(node.outputs[0]).shape;
  return node.as<Normalize>() != nullptr && !shape.empty() && divide_axes(shape, *node.as<Normalize>());
}

StepPointer make_normalization(const Workshop& shop, const Layer& layer) {
  const Shape& shape = shop.graph.type(layer.result()).shape;
  return std::make_unique<NormalizeStep>(shop, layer,
                                         divide_axes(shape, *layer.head().as<Normalize>()).value_or(Division()));
}

}  // namespace avocet::cpu
