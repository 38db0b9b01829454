// Pooling, reductions and softmax.
#include "base/softmax.h"
#include "drivers/cpu/step.h"
#include "graph/geometry.h"

namespace avocet::cpu {
namespace {

// Threads share out the channels of a small result in pieces of this many.
constexpr int64_t kPieceChannels = 64;

// Neighbouring outputs of an axis whose windows have the same taps inside the input, and the same divisor.
struct Stretch {
  int64_t output;
  int64_t outputs;
  int64_t first_tap;
  int64_t taps;
  int64_t divisor;
};

std::vector<Stretch> stretches_of(const WindowAxis& axis, bool count_padding, bool merge) {
  std::vector<Stretch> stretches;
  for (int64_t i = 0; i < axis.output; ++i) {
    const auto [first, end] = axis.taps_inside(i);
    const Stretch next{i, 1, first, end - first, axis.divisor(i, count_padding)};
    const auto shape = [](const Stretch& s) { return std::tuple(s.first_tap, s.taps, s.divisor); };
    if (merge && i > 0 && shape(stretches.back()) == shape(next)) {
      ++stretches.back().outputs;
    } else {
      stretches.push_back(next);
    }
  }
  return stretches;
}

class PoolStep : public Step {
 public:
  PoolStep(const Workshop& shop, const Node& node, const Pool& op, ReductionKernels::Window kernel)
      : node_(node),
        op_(op),
        type_(shop.graph.type(node.inputs[0])),
        geometry_(resolve_window(op.window, type_.shape)),
        kernel_(kernel),
        input_bytes_(static_cast<int64_t>(type_.byte_size())),
        strides_(row_major_strides(Shape{geometry_.batch, geometry_.axes[0].input, geometry_.axes[1].input,
                                         geometry_.axes[2].input, geometry_.channels,
                                         static_cast<int64_t>(size_of(type_.dtype))})) {
    for (int axis = 0; axis < 3; ++axis)
      stretches_[axis] = stretches_of(geometry_.axes[axis], op.count_padding, axis == 2);
  }

  void run(const Frame& frame) const override {
    const int64_t lines = geometry_.batch * geometry_.axes[0].output * geometry_.axes[1].output;
    frame.for_each_range(lines, 2 * input_bytes_ / lines, [&](int64_t first, int64_t end) {
      for (int64_t line = first; line < end; ++line) pool_line(frame, line);
    });
  }

 private:
  void pool_line(const Frame& frame, int64_t line) const {
    const auto& axes = geometry_.axes;
    const int64_t plane = line / axes[1].output;
    const std::byte* in = frame.values[node_.inputs[0]];
    for (const Stretch& along : stretches_[2]) {
      const std::array parts{stretches_[0][plane % axes[0].output], stretches_[1][line % axes[1].output], along};
      WindowRun run{.pixels = along.outputs,
                    .channels = geometry_.channels,
                    .pixel_stride = axes[2].stride * strides_[3],
                    .limit = in + input_bytes_,
                    .out = frame.values[node_.outputs[0]] + (line * axes[2].output + along.output) * strides_[3]};
      int64_t offset = plane / axes[0].output * strides_[0];
      int64_t taps = 1;
      int64_t divisor = 1;
      for (int a = 0; a < 3; ++a) {
        offset += axes[a].position(parts[a].output, parts[a].first_tap) * strides_[a + 1];
        run.taps[a] = parts[a].taps;
        run.tap_strides[a] = axes[a].dilation * strides_[a + 1];
        taps *= parts[a].taps;
        divisor *= parts[a].divisor;
      }
      run.in = taps == 0 ? in : in + offset;
      divisor = std::max<int64_t>(divisor, 1);
      run.divisor = static_cast<float>(divisor);
      if (op_.requantize) {
        run.bias = static_cast<int32_t>(-taps * type_.quantization->zero_point());
        run.rescale = split(divide(op_.requantize->rescales[0], divisor));
        run.range = op_.requantize->range();
      }
      kernel_(run);
    }
  }

  const Node& node_;
  const Pool& op_;
  const TensorType& type_;
  WindowGeometry geometry_;
  ReductionKernels::Window kernel_;
  int64_t input_bytes_;
  Shape strides_;  // in bytes, of batch, depth, height and width
  std::array<std::vector<Stretch>, 3> stretches_;
};

StepPointer make_pool(const Workshop& shop, const Node& node, const Pool& op) {
  const ReductionKernels& k = shop.kernels.reduction;
  const DType dtype = shop.graph.type(node.inputs[0]).dtype;
  if (dtype != DType::kFloat32 && dtype != DType::kInt8) return nullptr;
  const ReductionKernels::Window kernels[2][2] = {{k.max_pool, k.sum}, {k.max_pool_int8, k.average_int8}};
  return std::make_unique<PoolStep>(shop, node, op, kernels[dtype == DType::kInt8][op.kind == PoolKind::kAverage]);
}

// A tensor seen as [outer, size, inner] around some neighbouring axes.
struct Fold {
  Fold(const Node& node, std::span<const int64_t> shape, int64_t first, int64_t last)
      : input(node.inputs[0]),
        result(node.outputs[0]),
        outer(element_count(shape.first(first))),
        size(element_count(shape.subspan(first, last + 1 - first))),
        inner(element_count(shape.subspan(last + 1))) {}

  const float* in(const Frame& frame) const { return reinterpret_cast<const float*>(frame.values[input]); }
  float* out(const Frame& frame) const { return reinterpret_cast<float*>(frame.values[result]); }

  // Calls body(outer index, first inner index, count) for pieces that cover all but the middle axis.
  template <typename Body>
  void for_each_piece(const Frame& frame, const Body& body) const {
    const int64_t pieces = ceil_div(inner, kPieceChannels);
    frame.for_each_range(outer * pieces, size * inner / pieces * kWordBytes, [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) {
        const int64_t column = i % pieces * kPieceChannels;
        body(i / pieces, column, std::min(kPieceChannels, inner - column));
      }
    });
  }

  ValueId input;
  ValueId result;
  int64_t outer;
  int64_t size;
  int64_t inner;
};

StepPointer make_softmax(const ReductionKernels& k, const Fold& f) {
  return make_step([&k, f](const Frame& frame) {
    if (f.inner > 1) {
      return f.for_each_piece(frame, [&](int64_t outer, int64_t column, int64_t columns) {
        const int64_t at = outer * f.size * f.inner + column;
        k.softmax_columns(f.in(frame) + at, f.out(frame) + at, f.size, columns, f.inner);
      });
    }
    // The kernel makes three passes, so it is given what fits the cache.
    const int64_t rows = 2048 / f.size + 1;
    frame.for_each_range(f.outer, 8 * f.size * kWordBytes, [&](int64_t first, int64_t end) {
      for (int64_t row = first; row < end; row += rows) {
        k.softmax_rows(f.in(frame) + row * f.size, f.out(frame) + row * f.size, std::min(rows, end - row), f.size);
      }
    });
  });
}

// Each line's levels are stored in the result, which a vector kernel then multiplies by the line's peak.
class IntegerSoftmax : public Step {
 public:
  IntegerSoftmax(const Workshop& shop, const Fold& fold, const Softmax& op, const Requantize& requantize)
      : f_(fold),
        exponentials_(op.exponentials),
        rescale_(requantize.rescales[0]),
        multiply_(shop.kernels.map.mul_int8),
        parameters_{
            .zero_a = INT8_MIN, .zero_b = INT8_MIN, .product = split(kOverTopLevel), .range = requantize.range()} {
    for (const int32_t e : exponentials_) levels_.push_back(static_cast<int8_t>(exponential_level(e) + INT8_MIN));
  }

  void run(const Frame& frame) const override {
    const auto* in = reinterpret_cast<const int8_t*>(frame.values[f_.input]);
    auto* out = reinterpret_cast<int8_t*>(frame.values[f_.result]);
    if (f_.inner > 1) {
      return f_.for_each_piece(frame, [&](int64_t outer, int64_t column, int64_t columns) {
        const int64_t at = outer * f_.size * f_.inner + column;
        std::array<int8_t, kPieceChannels> peaks{};
        for (int64_t c = 0; c < columns; ++c) peaks[c] = store_levels(in + at + c, out + at + c, f_.inner);
        multiply_({f_.size, columns, {out + at, f_.inner}, {peaks.data()}, out + at, f_.inner}, parameters_);
      });
    }
    frame.for_each_range(f_.outer, 16 * f_.size, [&](int64_t row, int64_t end) {
      std::array<int8_t, kPieceChannels> peaks{};
      for (; row < end; row += kPieceChannels) {
        const int64_t rows = std::min(kPieceChannels, end - row);
        const int64_t at = row * f_.size;
        for (int64_t r = 0; r < rows; ++r) peaks[r] = store_levels(in + at + r * f_.size, out + at + r * f_.size, 1);
        multiply_({rows, f_.size, {out + at, f_.size}, {peaks.data(), 1, true}, out + at, f_.size}, parameters_);
      }
    });
  }

 private:
  // Returns the peak. It and the levels are stored less 128.
  [[gnu::always_inline]] int8_t store_levels(const int8_t* in, int8_t* out, int64_t step) const {
    const int32_t* exponentials = exponentials_.data();
    const int8_t* levels = levels_.data();
    const int64_t end = f_.size * step;
    int8_t largest = INT8_MIN;
    for (int64_t i = 0; i < end; i += step) largest = std::max(largest, in[i]);
    int64_t sum = 0;
    for (int64_t i = 0; i < end; i += step) {
      const int shortfall = largest - in[i];
      sum += exponentials[shortfall];
      out[i] = levels[shortfall];
    }
    return static_cast<int8_t>(softmax_peak(sum, rescale_) + INT8_MIN);
  }

  Fold f_;
  std::span<const int32_t> exponentials_;
  std::vector<int8_t> levels_;
  Rescale rescale_;
  MapKernel multiply_;
  MapParameters parameters_;
};

StepPointer make_reduce(const ReductionKernels& k, const Node& node, const Reduce& op, const Shape& shape) {
  if (op.axes.empty() || op.kind == ReduceKind::kProduct) return nullptr;
  const auto [first, last] = std::ranges::minmax(op.axes);
  if (last - first + 1 != std::ssize(op.axes)) return nullptr;
  const Fold f(node, shape, first, last);
  const float divisor = op.kind == ReduceKind::kMean ? static_cast<float>(f.size) : 1;
  const auto [windows, rows] = op.kind == ReduceKind::kMin   ? std::pair(k.min, k.min_rows)
                               : op.kind == ReduceKind::kMax ? std::pair(k.max, k.max_rows)
                                                             : std::pair(k.sum, k.sum_rows);
  if (f.inner == 1) {
    return make_step([f, divisor, kernel = rows](const Frame& frame) {
      frame.for_each_range(f.outer, f.size * kWordBytes, [&](int64_t row, int64_t end) {
        kernel(f.in(frame) + row * f.size, f.out(frame) + row, end - row, f.size);
        for (; row < end; ++row) f.out(frame)[row] /= divisor;
      });
    });
  }
  return make_step([f, divisor, kernel = windows](const Frame& frame) {
    f.for_each_piece(frame, [&](int64_t outer, int64_t column, int64_t columns) {
      const std::byte* in = frame.values[f.input];
      kernel({.pixels = 1,
              .channels = columns,
              .in = in + (outer * f.size * f.inner + column) * kWordBytes,
              .limit = in + f.outer * f.size * f.inner * kWordBytes,
              .taps = {1, 1, f.size},
              .tap_strides = {0, 0, f.inner * kWordBytes},
              .out = frame.values[f.result] + (outer * f.inner + column) * kWordBytes,
              .divisor = divisor});
    });
  });
}

}  // namespace

StepPointer make_reduction(const Workshop& shop, const Node& node) {
  if (const auto* op = node.as<Pool>()) return make_pool(shop, node, *op);
  const TensorType& x = shop.graph.type(node.inputs[0]);
  if (const auto* op = node.as<Softmax>(); op != nullptr && op->requantize) {
    return std::make_unique<IntegerSoftmax>(shop, Fold(node, x.shape, op->axis, op->axis), *op, *op->requantize);
  }
  if (x.dtype != DType::kFloat32) return nullptr;
  if (const auto* op = node.as<Softmax>())
    return make_softmax(shop.kernels.reduction, {node, x.shape, op->axis, op->axis});
  if (const auto* op = node.as<Reduce>()) return make_reduce(shop.kernels.reduction, node, *op, x.shape);
  return nullptr;
}

}  // namespace avocet::cpu
