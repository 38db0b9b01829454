// Which elements a primitive reads. Shape rules and drivers share these, so that no driver derives its own.
#pragma once

#include <array>

#include "graph/primitives.h"

namespace avocet {

// Tap k of output i reads input i * stride + k * dilation - pad_before.
struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;  // as declared: rounding up lets the last window reach past it

  int64_t position(int64_t i, int64_t tap) const { return i * stride + tap * dilation - pad_before; }

  // The taps of output i that fall inside the input are [first, end).
  struct Taps {
    int64_t first;
    int64_t end;
  };
  Taps taps_inside(int64_t i) const;

  // This axis's factor of an average's divisor.
  int64_t divisor(int64_t i, bool count_padding) const;
};

WindowAxis resolve_axis(const Window& window, size_t axis, int64_t input);

// A window on a static input, always as depth, height and width; axes that it lacks come first and have size 1.
struct WindowGeometry {
  int64_t batch = 1;
  std::array<WindowAxis, 3> axes;
  int64_t channels = 1;  // of the input
};

WindowGeometry resolve_window(const Window& window, std::span<const int64_t> input);

// The same for a ConvTranspose, where position() maps an input index and a tap to an output index.
WindowAxis resolve_transposed_axis(const Window& window, size_t axis, int64_t input);
WindowGeometry resolve_transposed_window(const Window& window, std::span<const int64_t> input);

struct SliceAxis {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
};

SliceAxis resolve_slice_axis(int64_t size, int64_t start, int64_t end, int64_t step);

// One for every axis of a static input, sliced or not.
std::vector<SliceAxis> resolve_slice(const Slice& slice, std::span<const int64_t> input, const Tensor& starts,
                                     const Tensor& ends);

// The input index that output `i` of a Pad copies, or -1 for the constant.
int64_t pad_source(PadMode mode, int64_t input, int64_t pad_before, int64_t i);

// An output of a Resize is input[low] * (1 - weight) + input[high] * weight. Nearest reads `low` alone.
struct ResizeTap {
  int64_t low = 0;
  int64_t high = 0;
  float weight = 0;
};

// One for each output index along a spatial axis.
std::vector<ResizeTap> resize_taps(const Resize& resize, size_t spatial_axis, int64_t input, int64_t output);

// The NumPy broadcast of two shapes, which may be open. Throws if they disagree.
Shape broadcast_shapes(std::span<const int64_t> a, std::span<const int64_t> b);

// The element strides that read a tensor of `shape` as one of `rank` axes: zero where it is broadcast.
Shape broadcast_strides(std::span<const int64_t> shape, size_t rank);

}  // namespace avocet
