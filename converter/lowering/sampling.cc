#include "converter/lowering/sampling.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/layers.h"
#include "converter/lowering/movement.h"
#include "converter/lowering/patches.h"

namespace avocet::lowering {
namespace {

ValueId single(Builder& b, ValueId x) { return cast(b, x, DType::kFloat32); }

ValueId pool_regions(Builder& b, ValueId x, ValueId corners, ValueId sizes, ValueId images, const RoiPool& how) {
  const ValueId pooled =
      b.add(how, {to_channels_last(b, single(b, x)), concat(b, {corners, sizes}, 1), join_sizes(b, {images})});
  return cast(b, to_channels_first(b, pooled), b.type(x).dtype);
}

ValueId round_positions(Builder& b, ValueId positions, NearestRounding rounding) {
  const bool is_up = rounding == NearestRounding::kCeil || rounding == NearestRounding::kHalfDown;
  const double shift = rounding == NearestRounding::kHalfDown ? -0.5 : rounding == NearestRounding::kHalfUp ? 0.5 : 0;
  return unary(b, is_up ? UnaryKind::kCeil : UnaryKind::kFloor, scale(b, positions, 1, shift));
}

ValueId filter_weights(Builder& b, ValueId distance, const Resampling& how) {
  if (how.sampling == Sampling::kLinear) return relu(b, scale(b, distance, -1, 1));
  const ValueId d = clamp(b, distance, std::nullopt, b.scalar(2));
  const double a = how.cubic_a;
  const ValueId near = scale(b, multiply(b, multiply(b, d, d), scale(b, d, a + 2, -(a + 3))), 1, 1);
  const ValueId far = scale(b, multiply(b, scale(b, multiply(b, scale(b, d, 1, -5), d), 1, 8), d), a, -4 * a);
  return select(b, less_equal(b, d, b.scalar(1)), near, far);
}

}  // namespace

ValueId grid_sample(Builder& b, ValueId x, ValueId grid, Sampling sampling, GridPadding padding, bool align_corners) {
  const ValueId sizes = single(b, sizes_of(b, x, axis_range(2, rank_of(b, x))));
  const ValueId shifted = scale(b, reverse(b, single(b, grid), {-1}), 1, 1);
  ValueId points = align_corners ? multiply(b, scale(b, shifted, 0.5), scale(b, sizes, 1, -1))
                                 : scale(b, multiply(b, shifted, sizes), 0.5, -0.5);
  if (sampling == Sampling::kNearest && padding == GridPadding::kRoundedReflection)
    points = unary(b, UnaryKind::kRound, points);
  const Outside mirror = align_corners ? Outside::kMirrorAtCenters : Outside::kMirrorAtEdges;
  const Outside outside = std::array{Outside::kZeros, Outside::kBorder, mirror, mirror}[static_cast<size_t>(padding)];
  const ValueId sampled = b.add(GridSample{sampling, outside}, {to_channels_last(b, single(b, x)), points});
  return cast(b, to_channels_first(b, sampled), b.type(x).dtype);
}

ValueId affine_grid(Builder& b, ValueId theta, ValueId sizes, bool align_corners) {
  sizes = join_sizes(b, {sizes});
  const int64_t axes = fixed_size(b, sizes, 0);
  require(axes < kMaxRank, "it cannot have {} spatial axes", axes);
  std::vector<ValueId> coordinates{b.add(Broadcast{}, {number(b, theta, 1), sizes})};
  for (int64_t axis = 0; axis < axes; ++axis) {
    const ValueId size = gather(b, sizes, {axis}, 0);
    const ValueId doubled = scale(b, count_up_to(b, size), 2, align_corners ? 0 : 1);
    const ValueId span = align_corners ? binary(b, BinaryKind::kMax, scale(b, size, 1, -1), b.integers({1})) : size;
    const DType dtype = b.type(theta).dtype;
    const ValueId line = scale(b, divide(b, cast(b, doubled, dtype), cast(b, span, dtype)), 1, -1);
    coordinates.insert(coordinates.begin(), b.add(Broadcast{}, {align_at(b, line, axis, axes), sizes}));
  }
  const ValueId points = flatten(b, stack(b, std::move(coordinates), -1), axes);
  return reshape_to(b, matrix_product(b, points, theta, {.right = true}),
                    join_sizes(b, {sizes_of(b, theta, {0}), sizes, b.integers({axes})}));
}

ValueId roi_align(Builder& b, ValueId x, ValueId boxes, ValueId images, const RoiPool& how, double factor,
                  bool half_pixel) {
  boxes = scale(b, single(b, boxes), factor, half_pixel ? -0.5 : 0);
  const ValueId corners = slice(b, boxes, 1, 0, 2);
  const ValueId sizes = subtract(b, slice(b, boxes, 1, 2, 4), corners);
  return pool_regions(b, x, corners, half_pixel ? sizes : clamp(b, sizes, b.scalar(1), std::nullopt), images, how);
}

ValueId roi_max_pool(Builder& b, ValueId x, ValueId boxes, ValueId images, int64_t height, int64_t width,
                     double factor) {
  boxes = round_half_away(b, scale(b, single(b, boxes), factor));
  const ValueId corners = slice(b, boxes, 1, 0, 2);
  const ValueId sizes = scale(b, relu(b, subtract(b, slice(b, boxes, 1, 2, 4), corners)), 1, 1);
  return pool_regions(b, x, corners, sizes, images, {RoiKind::kMaxOfCells, height, width});
}

ValueId deformable_convolve(Builder& b, ValueId x, ValueId weights, std::optional<ValueId> bias, Window window,
                            int64_t groups, const Deformation& deformation) {
  window.kernel = kernel_of(b, weights);
  const int64_t axes = window.rank();
  const int64_t taps = element_count(window.kernel);
  const int64_t sets = deformation.groups;
  const int64_t channels = fixed_size(b, weights, 1) * std::clamp<int64_t>(groups, 1, kMaxElements);
  require(sets > 0 && channels % sets == 0, "{} channels do not divide into {} groups", channels, sets);
  const Shape spatial = axis_range(2, axes + 2);
  const ValueId input = sizes_of(b, x, spatial);
  const ValueId output = window_output_sizes(b, input, window);
  const ValueId count = reduce(b, ReduceKind::kProduct, output, {0}, true);
  const auto reshape_each = [&](ValueId value, const Shape& leading, ValueId rest) {
    return reshape_to(b, value, join_sizes(b, {sizes_of(b, x, {0}), b.integers(leading), rest}));
  };

  // Each set of channels is sampled as an image of its own, at [taps, outputs] points.
  const ValueId offsets = merge_axes(b, reshape_each(single(b, deformation.offsets), {sets, taps, axes}, count), 0, 2);
  const ValueId base = single(b, merge_axes(b, stack(b, tap_coordinates(b, input, output, window), 1), 2, axes + 2));
  const ValueId images = merge_axes(b, reshape_each(single(b, x), {sets, channels / sets}, input), 0, 2);
  ValueId samples = to_channels_first(
      b, b.add(GridSample{}, {to_channels_last(b, images), move_axis(b, add(b, offsets, base), 2, -1)}));
  if (deformation.mask) {
    samples =
        multiply(b, samples, merge_axes(b, reshape_each(single(b, *deformation.mask), {sets, 1, taps}, count), 0, 2));
  }
  Shape pointwise(axes + 2, 1);
  pointwise[0] = 0;
  pointwise[1] = -1;
  return convolve(b, cast(b, reshape_each(samples, {channels * taps}, output), b.type(x).dtype),
                  reshape(b, weights, pointwise), bias, Window::of(Shape(axes, 1)), groups);
}

ValueId source_positions(Builder& b, Coordinates coordinates, ValueId input, ValueId output, ValueId factor) {
  const ValueId i = single(b, count_up_to(b, output));
  if (coordinates == Coordinates::kAsymmetric) return divide(b, i, factor);
  if (coordinates == Coordinates::kAlignCorners) {
    const ValueId steps = clamp(b, scale(b, single(b, output), 1, -1), b.scalar(1), std::nullopt);
    return divide(b, multiply(b, i, scale(b, single(b, input), 1, -1)), steps);
  }
  const ValueId centres = scale(b, divide(b, scale(b, i, 1, 0.5), factor), 1, -0.5);
  if (coordinates == Coordinates::kHalfPixel) return centres;
  return select(b, less(b, number(b, output, 1), output), centres, b.scalar(0));
}

ValueId resample(Builder& b, ValueId x, int64_t axis, ValueId positions, const Resampling& how) {
  axis = resolve_axis_index(axis, rank_of(b, x));
  const ValueId last = single(b, scale(b, sizes_of(b, x, {axis}), 1, -1));
  const auto inside = [&](ValueId places) { return clamp(b, places, b.scalar(0), last); };
  const auto read = [&](ValueId from, ValueId places) {
    return take(b, from, cast(b, inside(places), DType::kInt64), axis);
  };
  if (how.sampling == Sampling::kNearest) return read(x, round_positions(b, positions, how.rounding));

  const ValueId narrowing = how.antialias ? clamp(b, *how.antialias, std::nullopt, b.scalar(1)) : b.scalar(1);
  const ValueId reach =
      unary(b, UnaryKind::kCeil, divide(b, b.scalar(how.sampling == Sampling::kCubic ? 2 : 1), narrowing));
  const ValueId offsets = b.add(Range{}, {scale(b, reach, -1, 1), scale(b, reach, 1, 1), b.scalar(1)});
  positions = unsqueeze(b, positions, {1});
  const ValueId taps = add(b, unary(b, UnaryKind::kFloor, positions), offsets);
  ValueId weights =
      filter_weights(b, multiply(b, unary(b, UnaryKind::kAbs, subtract(b, taps, positions)), narrowing), how);
  if (how.exclude_outside) weights = select(b, equal(b, taps, inside(taps)), weights, b.scalar(0));
  if (how.exclude_outside || how.antialias)
    weights = divide(b, weights, reduce(b, ReduceKind::kSum, weights, {1}, true));

  const DType dtype = b.type(x).dtype;
  const DType real = dtype == DType::kFloat64 ? dtype : DType::kFloat32;
  const ValueId terms =
      multiply(b, read(cast(b, x, real), taps), align_at(b, cast(b, weights, real), axis, rank_of(b, x) + 1));
  const ValueId y = b.add(Reduce{ReduceKind::kSum, {axis + 1}, false}, {terms});
  return cast(b, is_float(dtype) ? y : unary(b, UnaryKind::kRound, y), dtype);
}

}  // namespace avocet::lowering
