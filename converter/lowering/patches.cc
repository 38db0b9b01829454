#include "converter/lowering/patches.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {
namespace {

ValueId spatial_sizes(Builder& b, ValueId x) { return sizes_of(b, x, axis_range(2, rank_of(b, x))); }
ValueId area_of(Builder& b, ValueId sizes) { return reduce(b, ReduceKind::kProduct, sizes, {0}, true); }

// How far past its first tap a window's last one lies.
ValueId spans_of(Builder& b, const Window& window) {
  return multiply(b, scale(b, b.integers(window.kernel), 1, -1), b.integers(window.dilations));
}

// [taps, output...]: positions in the image. Those of taps in the padding are just past its end.
ValueId tap_positions(Builder& b, ValueId input_sizes, ValueId output_sizes, const Window& window) {
  const std::vector<ValueId> coordinates = tap_coordinates(b, input_sizes, output_sizes, window);
  const ValueId zero = b.integers({0});
  ValueId positions = zero;
  ValueId inside = truth(b, true);
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const ValueId size = gather(b, input_sizes, {axis}, 0);
    positions = add(b, multiply(b, positions, size), coordinates[axis]);
    inside = combine(b, BinaryKind::kMin,
                     {inside, less_equal(b, zero, coordinates[axis]), less(b, coordinates[axis], size)});
  }
  return select(b, inside, positions, area_of(b, input_sizes));
}

ValueId read_taps(Builder& b, ValueId x, ValueId positions) {
  return take(b, pad(b, merge_axes(b, x, 2, rank_of(b, x)), {2}, b.integers({0, 1}), {}), positions, 2);
}

// `values` are [N, C, count], and the images are [N, C, area].
ValueId scatter_into_zeros(Builder& b, ValueId values, ValueId positions, ValueId area, std::optional<BinaryKind> how) {
  const ValueId zeros = b.add(Broadcast{}, {number(b, values, 0), join_sizes(b, {sizes_of(b, values, {0, 1}), area})});
  return scatter_elements(b, zeros, positions, values, 2, how);
}

ValueId as_images(Builder& b, ValueId flat, ValueId sizes) {
  return reshape_to(b, flat, join_sizes(b, {sizes_of(b, flat, {0, 1}), sizes}));
}

}  // namespace

ValueId window_output_sizes(Builder& b, ValueId input_sizes, const Window& window) {
  const ValueId padded =
      combine(b, BinaryKind::kAdd,
              {join_sizes(b, {input_sizes}), b.integers(window.pads_before), b.integers(window.pads_after)});
  const ValueId strides = b.integers(window.strides);
  return divide(b, add(b, subtract(b, padded, spans_of(b, window)), scale(b, strides, 1, -1)), strides);
}

std::vector<ValueId> tap_coordinates(Builder& b, ValueId input_sizes, ValueId output_sizes, const Window& window) {
  const int64_t rank = window.rank();
  require(rank > 0 && fixed_size(b, input_sizes, 0) == rank, "a window of {} axes does not suit its input", rank);
  ValueId before = b.integers(window.pads_before);
  if (window.padding != Padding::kExplicit) {
    const ValueId last =
        add(b, multiply(b, scale(b, output_sizes, 1, -1), b.integers(window.strides)), spans_of(b, window));
    const ValueId total = relu(b, subtract(b, scale(b, last, 1, 1), input_sizes));
    before = divide(b, scale(b, total, 1, window.padding == Padding::kSameLower ? 1 : 0), b.integers({2}));
  }
  const ValueId count = b.integers({element_count(window.kernel)});
  const ValueId shape = join_sizes(b, {count, output_sizes});
  const Shape tap_strides = row_major_strides(window.kernel);
  std::vector<ValueId> coordinates;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const ValueId taps =
        binary(b, BinaryKind::kRemainder, divide(b, count_up_to(b, count), b.integers({tap_strides[axis]})),
               b.integers({window.kernel[axis]}));
    const ValueId offsets =
        subtract(b, multiply(b, taps, b.integers({window.dilations[axis]})), gather(b, before, {axis}, 0));
    const ValueId starts =
        multiply(b, count_up_to(b, gather(b, output_sizes, {axis}, 0)), b.integers({window.strides[axis]}));
    const ValueId sum = add(b, align_at(b, offsets, 0, rank + 1), align_at(b, starts, axis + 1, rank + 1));
    coordinates.push_back(b.add(Broadcast{}, {sum, shape}));
  }
  return coordinates;
}

ValueId extract_patches(Builder& b, ValueId x, const Window& window) {
  const ValueId sizes = spatial_sizes(b, x);
  return read_taps(b, x, tap_positions(b, sizes, window_output_sizes(b, sizes, window), window));
}

ValueId sum_patches(Builder& b, ValueId columns, ValueId image_sizes, const Window& window) {
  image_sizes = join_sizes(b, {image_sizes});
  const ValueId positions =
      ravel(b, tap_positions(b, image_sizes, window_output_sizes(b, image_sizes, window), window));
  const ValueId channels = divide(b, sizes_of(b, columns, {1}), b.integers({element_count(window.kernel)}));
  const ValueId values =
      reshape_to(b, columns, join_sizes(b, {sizes_of(b, columns, {0}), channels, sizes_of(b, positions, {0})}));
  const ValueId sums =
      scatter_into_zeros(b, values, positions, scale(b, area_of(b, image_sizes), 1, 1), BinaryKind::kAdd);
  return as_images(b, slice(b, sums, 2, 0, -1), image_sizes);
}

ValueId positions_of_maxima(Builder& b, ValueId x, ValueId maxima, const Window& window) {
  const ValueId sizes = spatial_sizes(b, x);
  const ValueId positions = tap_positions(b, sizes, spatial_sizes(b, maxima), window);
  const ValueId is_maximum = equal(b, read_taps(b, x, positions), unsqueeze(b, maxima, {2}));
  return reduce(b, ReduceKind::kMin, select(b, is_maximum, positions, area_of(b, sizes)), {2}, false);
}

ValueId unpool(Builder& b, ValueId x, ValueId positions, ValueId image_sizes) {
  image_sizes = join_sizes(b, {image_sizes});
  const auto flat = [&](ValueId value) { return merge_axes(b, value, 2, rank_of(b, value)); };
  return as_images(b, scatter_into_zeros(b, flat(x), flat(positions), area_of(b, image_sizes), {}), image_sizes);
}

}  // namespace avocet::lowering
