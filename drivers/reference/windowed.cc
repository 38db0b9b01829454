#include <numeric>

#include "drivers/reference/kernels.h"
#include "graph/geometry.h"

namespace avocet::reference {
namespace {

// A pixel, as batch, depth, height and width.
using Pixel = Shape;

Shape input_pixels(const WindowGeometry& g) { return {g.batch, g.axes[0].input, g.axes[1].input, g.axes[2].input}; }
Shape output_pixels(const WindowGeometry& g) { return {g.batch, g.axes[0].output, g.axes[1].output, g.axes[2].output}; }
int64_t tap_count(const WindowGeometry& g) { return g.axes[0].kernel * g.axes[1].kernel * g.axes[2].kernel; }

// Calls visit(tap, pixel number) for each tap of the window at `from` that lands inside `bounds`.
template <typename Visit>
void for_each_tap(const WindowGeometry& g, const Pixel& from, const Shape& bounds, const Visit& visit) {
  std::array<WindowAxis, 3> axes = g.axes;
  std::array<WindowAxis::Taps, 3> taps{};
  for (int a = 0; a < 3; ++a) {
    axes[a].input = bounds[a + 1];
    taps[a] = axes[a].taps_inside(from[a + 1]);
  }
  for (int64_t i = taps[0].first; i < taps[0].end; ++i) {
    for (int64_t j = taps[1].first; j < taps[1].end; ++j) {
      for (int64_t k = taps[2].first; k < taps[2].end; ++k) {
        const int64_t z = axes[0].position(from[1], i);
        const int64_t y = axes[1].position(from[2], j);
        const int64_t x = axes[2].position(from[3], k);
        visit((i * axes[1].kernel + j) * axes[2].kernel + k,
              ((from[0] * bounds[1] + z) * bounds[2] + y) * bounds[3] + x);
      }
    }
  }
}

// Stores finish(channel, sum of weights times window) for each output element.
template <typename Element, typename Sum, typename Finish>
Tensor convolve(const Conv& op, Operands in, const TensorType& result, Element padding, const Finish& finish) {
  const WindowGeometry g = resolve_window(op.window, in[0].shape());
  const Shape bounds = input_pixels(g);
  const Element* x = in[0].elements<Element>().data();
  const Element* weights = in[1].elements<Element>().data();
  const int64_t outputs = result.shape.back();
  const int64_t group_inputs = g.channels / op.groups;
  const int64_t depth = tap_count(g) * group_inputs;
  Tensor y(result);
  Element* out = y.elements<Element>().data();
  std::vector<Element> windows(op.groups * depth);  // [group, tap, channel]
  for_each_index(output_pixels(g), [&](int64_t position, const Pixel& pixel) {
    std::ranges::fill(windows, padding);
    for_each_tap(g, pixel, bounds, [&](int64_t tap, int64_t source) {
      for (int64_t group = 0; group < op.groups; ++group) {
        std::copy_n(x + source * g.channels + group * group_inputs, group_inputs,
                    &windows[group * depth + tap * group_inputs]);
      }
    });
    for (int64_t o = 0; o < outputs; ++o) {
      const Element* window = &windows[o / (outputs / op.groups) * depth];
      Sum sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += Sum{window[k]} * Sum{weights[o * depth + k]};
      out[position * outputs + o] = finish(o, sum);
    }
  });
  return y;
}

}  // namespace

Tensor compute(const Conv& op, Operands in, const TensorType& result) {
  if (!op.requantize) {
    const auto bias = in[2].elements<float>();
    return convolve<float, double>(op, in, result, 0,
                                   [&](int64_t o, double sum) { return static_cast<float>(sum + bias[o]); });
  }
  // The verifier has proved that the sums fit 32 bits.
  const auto bias = in[2].elements<int32_t>();
  const OutputRange range = op.requantize->range();
  const auto padding = static_cast<int8_t>(in[0].type().quantization->zero_point());
  return convolve<int8_t, int32_t>(op, in, result, padding, [&](int64_t o, int32_t sum) {
    return rescale(sum + bias[o], op.requantize->rescales[o], range);
  });
}

Tensor compute(const ConvTranspose& op, Operands in, const TensorType& result) {
  const WindowGeometry g = resolve_transposed_window(op.window, in[0].shape());
  const Shape bounds = output_pixels(g);
  const std::vector<double> x = in[0].to_doubles();
  const std::vector<double> weights = in[1].to_doubles();
  const double zero = op.requantize ? in[0].type().quantization->zero_point() : 0;
  const int64_t outputs = result.shape.back();
  const int64_t group_inputs = g.channels / op.groups;
  std::vector<double> y = broadcast(Tensor({in[2].dtype(), in[2].shape()}, in[2].bytes()), result.shape).to_doubles();
  for_each_index(input_pixels(g), [&](int64_t position, const Pixel& pixel) {
    for_each_tap(g, pixel, bounds, [&](int64_t tap, int64_t target) {
      for (int64_t o = 0; o < outputs; ++o) {
        const double* from = x.data() + position * g.channels + o / (outputs / op.groups) * group_inputs;
        const double* by = weights.data() + (o * tap_count(g) + tap) * group_inputs;
        for (int64_t c = 0; c < group_inputs; ++c) y[target * outputs + o] += (from[c] - zero) * by[c];
      }
    });
  });
  for (size_t i = 0; op.requantize && i < y.size(); ++i) {
    y[i] = rescale(static_cast<int32_t>(y[i]), op.requantize->rescales[i % outputs], op.requantize->range());
  }
  return Tensor::from_doubles(result, y);
}

// A window that lies wholly in the padding gives the type's least value as its maximum, and zero as its average.
Tensor compute(const Pool& op, Operands in, const TensorType& result) {
  const WindowGeometry g = resolve_window(op.window, in[0].shape());
  const Shape bounds = input_pixels(g);
  const std::vector<double> x = in[0].to_doubles();
  const bool is_max = op.kind == PoolKind::kMax;
  const double zero = op.requantize ? in[0].type().quantization->zero_point() : 0;
  std::vector<double> y(element_count(result.shape), is_max ? -std::numeric_limits<double>::infinity() : 0);
  for_each_index(output_pixels(g), [&](int64_t position, const Pixel& pixel) {
    const std::span<double> out(y.data() + position * g.channels, g.channels);
    for_each_tap(g, pixel, bounds, [&](int64_t /*tap*/, int64_t source) {
      for (int64_t c = 0; c < g.channels; ++c) {
        const double value = x[source * g.channels + c];
        out[c] = is_max ? std::max(out[c], value) : out[c] + (value - zero);
      }
    });
    if (is_max) return;
    int64_t divisor = 1;
    for (int a = 0; a < 3; ++a) divisor *= g.axes[a].divisor(pixel[a + 1], op.count_padding);
    divisor = std::max<int64_t>(divisor, 1);
    if (op.requantize) {
      const Rescale mean = divide(op.requantize->rescales[0], divisor);
      for (double& sum : out) sum = rescale(static_cast<int32_t>(sum), mean, op.requantize->range());
    } else {
      for (double& sum : out) sum /= static_cast<double>(divisor);
    }
  });
  return Tensor::from_doubles(result, y);
}

}  // namespace avocet::reference
