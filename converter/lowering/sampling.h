// Lowerings that read images between their pixels. Images are [N, C, spatial...].
#pragma once

#include "graph/builder.h"

namespace avocet::lowering {

// The two reflections differ for a nearest sample midway between pixels: it is rounded after it is mirrored, or before.
enum class GridPadding { kZeros, kBorder, kReflection, kRoundedReflection };

// As torch's grid_sample: `grid` is [N, output..., axes], from -1 to 1, with the last spatial axis first.
ValueId grid_sample(Builder& b, ValueId x, ValueId grid, Sampling sampling, GridPadding padding, bool align_corners);

// Such a grid, from `theta` [N, axes, axes + 1] and an integer list of the spatial sizes.
ValueId affine_grid(Builder& b, ValueId theta, ValueId sizes, bool align_corners);

// These take `boxes` [R, 4] as x1, y1, x2, y2, which `factor` brings to x's pixels, and the integer `images` [R] that
// they lie in. They give [R, C, height, width].
//
// Unless `half_pixel` shifts them by half a pixel, boxes are at least one pixel wide and high.
ValueId roi_align(Builder& b, ValueId x, ValueId boxes, ValueId images, const RoiPool& how, double factor,
                  bool half_pixel);

// Fast R-CNN's: corners are rounded to whole pixels, and included.
ValueId roi_max_pool(Builder& b, ValueId x, ValueId boxes, ValueId images, int64_t height, int64_t width,
                     double factor);

struct Deformation {
  ValueId offsets;                   // [N, groups * taps * axes, output...]
  std::optional<ValueId> mask = {};  // [N, groups * taps, output...]
  int64_t groups = 1;
};

// The other operands are as for convolve(), and the window's padding is explicit.
ValueId deformable_convolve(Builder& b, ValueId x, ValueId weights, std::optional<ValueId> bias, Window window,
                            int64_t groups, const Deformation& deformation);

// What the Resize primitive cannot do is done one axis at a time, with these two.
//
// float32 [output]: where each output lies in the input. The sizes are integer and `factor` is float32, each [1].
ValueId source_positions(Builder& b, Coordinates coordinates, ValueId input, ValueId output, ValueId factor);

struct Resampling {
  Sampling sampling = Sampling::kLinear;
  NearestRounding rounding = NearestRounding::kFloor;
  double cubic_a = -0.75;
  bool exclude_outside = false;           // taps outside the input get no weight, rather than reading its edge
  std::optional<ValueId> antialias = {};  // the axis's factor; below 1, it widens the filter
};

// x at these positions along any one axis. Integers are rounded to the nearest.
ValueId resample(Builder& b, ValueId x, int64_t axis, ValueId positions, const Resampling& how);

}  // namespace avocet::lowering
