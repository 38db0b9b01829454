#include "graph/geometry.h"

#include "base/error.h"

namespace avocet {
namespace {

WindowAxis declared_axis(const Window& window, size_t axis, int64_t input) {
  return {.input = input,
          .kernel = window.kernel[axis] == 0 ? input : window.kernel[axis],
          .stride = window.strides[axis],
          .dilation = window.dilations[axis],
          .pad_before = window.pads_before[axis],
          .pad_after = window.pads_after[axis]};
}

int64_t reach(const WindowAxis& axis) { return (axis.kernel - 1) * axis.dilation + 1; }

// The taps of output i whose position lies in [begin, end).
WindowAxis::Taps taps_within(const WindowAxis& axis, int64_t i, int64_t begin, int64_t end) {
  const auto first_at = [&](int64_t bound) {
    return std::min(axis.kernel, ceil_div(std::max<int64_t>(bound - axis.position(i, 0), 0), axis.dilation));
  };
  return {first_at(begin), first_at(end)};
}

WindowGeometry resolve_each(const Window& window, std::span<const int64_t> input,
                            WindowAxis (*resolve)(const Window&, size_t, int64_t)) {
  WindowGeometry geometry{.batch = input.front(), .channels = input.back()};
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    geometry.axes[3 - window.rank() + axis] = resolve(window, axis, input[axis + 1]);
  }
  return geometry;
}

// In float, as the frameworks compute it, so that ties fall the same way.
float source_coordinate(Coordinates coordinates, float i, float scale, int64_t input, int64_t output) {
  if (coordinates == Coordinates::kAsymmetric) return i / scale;
  if (output == 1 && coordinates != Coordinates::kHalfPixel) return 0;
  if (coordinates == Coordinates::kAlignCorners) {
    return i * static_cast<float>(input - 1) / static_cast<float>(output - 1);
  }
  return (i + 0.5F) / scale - 0.5F;
}

float round_nearest(NearestRounding rounding, float x) {
  switch (rounding) {
    case NearestRounding::kFloor:
      return std::floor(x);
    case NearestRounding::kCeil:
      return std::ceil(x);
    case NearestRounding::kHalfDown:
      return std::ceil(x - 0.5F);
    case NearestRounding::kHalfUp:
      break;
  }
  return std::round(x);
}

}  // namespace

WindowAxis::Taps WindowAxis::taps_inside(int64_t i) const { return taps_within(*this, i, 0, input); }

int64_t WindowAxis::divisor(int64_t i, bool count_padding) const {
  const Taps taps = count_padding ? taps_within(*this, i, -pad_before, input + pad_after) : taps_inside(i);
  return taps.end - taps.first;
}

WindowAxis resolve_axis(const Window& window, size_t axis, int64_t input) {
  require(input > 0, "a spatial axis is empty");
  WindowAxis a = declared_axis(window, axis, input);
  if (window.padding != Padding::kExplicit) {
    a.output = ceil_div(input, a.stride);
    const int64_t total = std::max<int64_t>((a.output - 1) * a.stride + reach(a) - input, 0);
    a.pad_before = window.padding == Padding::kSameUpper ? total / 2 : total - total / 2;
    a.pad_after = total - a.pad_before;
    return a;
  }
  int64_t room = input + a.pad_before + a.pad_after - reach(a);
  const bool rounds_up =
      window.rounding == WindowRounding::kTowardZero ? room < 0 : window.rounding != WindowRounding::kFloor;
  if (rounds_up) room += a.stride - 1;
  require(room >= 0, "the input is too small: a window of {} does not fit in {}", reach(a), input);
  a.output = room / a.stride + 1;
  if (window.rounding == WindowRounding::kCeilInside && a.position(a.output - 1, 0) >= input) --a.output;
  return a;
}

WindowGeometry resolve_window(const Window& window, std::span<const int64_t> input) {
  return resolve_each(window, input, resolve_axis);
}

WindowAxis resolve_transposed_axis(const Window& window, size_t axis, int64_t input) {
  WindowAxis a = declared_axis(window, axis, input);
  a.output = (input - 1) * a.stride + reach(a) - a.pad_before - a.pad_after;
  require(input > 0 && a.output > 0, "the input is too small: padding leaves nothing of {}", input);
  return a;
}

WindowGeometry resolve_transposed_window(const Window& window, std::span<const int64_t> input) {
  return resolve_each(window, input, resolve_transposed_axis);
}

SliceAxis resolve_slice_axis(int64_t size, int64_t start, int64_t end, int64_t step) {
  const auto bound = [&](int64_t index) {
    if (index < 0) index += size;
    return step > 0 ? std::clamp<int64_t>(index, 0, size) : std::clamp<int64_t>(index, -1, size - 1);
  };
  const int64_t span = step > 0 ? bound(end) - bound(start) : bound(start) - bound(end);
  return {.start = bound(start), .step = step, .count = ceil_div(std::max<int64_t>(span, 0), std::abs(step))};
}

std::vector<SliceAxis> resolve_slice(const Slice& slice, std::span<const int64_t> input, const Tensor& starts,
                                     const Tensor& ends) {
  std::vector<SliceAxis> axes;
  for (const int64_t size : input) axes.push_back({.count = size});
  for (size_t i = 0; i < slice.axes.size(); ++i) {
    axes[slice.axes[i]] = resolve_slice_axis(input[slice.axes[i]], starts.elements<int64_t>()[i],
                                             ends.elements<int64_t>()[i], slice.steps[i]);
  }
  return axes;
}

int64_t pad_source(PadMode mode, int64_t input, int64_t pad_before, int64_t i) {
  const int64_t at = i - pad_before;
  if (at >= 0 && at < input) return at;
  const auto wrap = [&](int64_t period) { return (at % period + period) % period; };
  switch (mode) {
    case PadMode::kConstant:
      return -1;
    case PadMode::kEdge:
      return std::clamp<int64_t>(at, 0, input - 1);
    case PadMode::kWrap:
      return wrap(input);
    case PadMode::kReflect:
      break;
  }
  const int64_t period = std::max<int64_t>(2 * (input - 1), 1);
  return std::min(wrap(period), period - wrap(period));
}

std::vector<ResizeTap> resize_taps(const Resize& resize, size_t spatial_axis, int64_t input, int64_t output) {
  const float scale =
      resize.scales.empty() ? static_cast<float>(output) / static_cast<float>(input) : resize.scales[spatial_axis];
  std::vector<ResizeTap> taps(output);
  for (int64_t i = 0; i < output; ++i) {
    float x = source_coordinate(resize.coordinates, static_cast<float>(i), scale, input, output);
    if (resize.interpolation == Interpolation::kNearest) x = round_nearest(resize.rounding, x);
    x = std::clamp(x, 0.0F, static_cast<float>(input - 1));
    const int64_t low = std::min(static_cast<int64_t>(x), input - 1);
    taps[i] = {.low = low, .high = std::min(low + 1, input - 1), .weight = x - static_cast<float>(low)};
  }
  return taps;
}

Shape broadcast_shapes(std::span<const int64_t> a, std::span<const int64_t> b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape result(a.begin(), a.end());
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = result[a.size() - b.size() + i];
    if (size == 1 || (size == kOpen && b[i] != 1)) {
      size = b[i];
    } else if (b[i] != 1 && b[i] != kOpen && b[i] != size) {
      fail("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
    }
  }
  return result;
}

Shape broadcast_strides(std::span<const int64_t> shape, size_t rank) {
  Shape strides = row_major_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

}  // namespace avocet
