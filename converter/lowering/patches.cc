#include "converter/lowering/patches.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {
namespace {

ValueId spatial_sizes(Builder& b, ValueId x) { return sizes_of(b, x, axis_range(2, rank_of(b, x))); }
ValueId area_of(Builder& b, ValueId sizes) { return reduce(b, ReduceKind::kProduct, sizes, {0}, true); }

// A window whose kernel is a list, and so may be computed at run time.
class Taps {
 public:
  Taps(Builder& b, const Window& window, ValueId kernel) : b_(b), window_(window), kernel_(kernel) {}
  Taps(Builder& b, const Window& window) : Taps(b, window, b.integers(window.kernel)) {}

  ValueId output_sizes(ValueId input) const {
    const ValueId strides = b_.integers(window_.strides);
    ValueId starts = input;  // the positions at which a window may start
    if (window_.padding == Padding::kExplicit) {
      const ValueId pads = add(b_, b_.integers(window_.pads_before), b_.integers(window_.pads_after));
      starts = subtract(b_, add(b_, input, pads), spans());
    }
    return divide(b_, add(b_, starts, scale(b_, strides, 1, -1)), strides);
  }

  std::vector<ValueId> coordinates(ValueId input, ValueId output) const {
    const int64_t rank = window_.rank();
    require(rank > 0 && fixed_size(b_, input, 0) == rank, "a window of {} axes does not suit its input", rank);
    const ValueId before = pads_before(input, output);
    const ValueId count = area_of(b_, kernel_);
    const ValueId steps = cumulate(b_, kernel_, {.kind = ReduceKind::kProduct, .exclusive = true, .reverse = true});
    std::vector<ValueId> all;
    for (int64_t axis = 0; axis < rank; ++axis) {
      const auto entry = [&](ValueId list) { return gather(b_, list, {axis}, 0); };
      const ValueId taps =
          binary(b_, BinaryKind::kRemainder, divide(b_, count_up_to(b_, count), entry(steps)), entry(kernel_));
      const ValueId offsets = subtract(b_, multiply(b_, taps, b_.integers({window_.dilations[axis]})), entry(before));
      const ValueId starts = multiply(b_, count_up_to(b_, entry(output)), b_.integers({window_.strides[axis]}));
      const ValueId sum = add(b_, align_at(b_, offsets, 0, rank + 1), align_at(b_, starts, axis + 1, rank + 1));
      all.push_back(b_.add(Broadcast{}, {sum, join_sizes(b_, {count, output})}));
    }
    return all;
  }

  // [taps, output...]: positions in the image. Those of taps in the padding are just past its end.
  ValueId positions(ValueId input, ValueId output) const {
    const ValueId zero = b_.integers({0});
    ValueId position = zero;
    ValueId inside = truth(b_, true);
    int64_t axis = 0;
    for (const ValueId coordinate : coordinates(input, output)) {
      const ValueId size = gather(b_, input, {axis++}, 0);
      position = add(b_, multiply(b_, position, size), coordinate);
      inside = combine(b_, BinaryKind::kMin, {inside, less_equal(b_, zero, coordinate), less(b_, coordinate, size)});
    }
    return select(b_, inside, position, area_of(b_, input));
  }

 private:
  // How far past its first tap a window's last one lies.
  ValueId spans() const { return multiply(b_, scale(b_, kernel_, 1, -1), b_.integers(window_.dilations)); }

  ValueId pads_before(ValueId input, ValueId output) const {
    if (window_.padding == Padding::kExplicit) return b_.integers(window_.pads_before);
    const ValueId last = add(b_, multiply(b_, scale(b_, output, 1, -1), b_.integers(window_.strides)), spans());
    const ValueId total = relu(b_, subtract(b_, scale(b_, last, 1, 1), input));
    return divide(b_, scale(b_, total, 1, window_.padding == Padding::kSameLower ? 1 : 0), b_.integers({2}));
  }

  Builder& b_;
  const Window& window_;
  ValueId kernel_;
};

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
  return Taps(b, window).output_sizes(join_sizes(b, {input_sizes}));
}

std::vector<ValueId> tap_coordinates(Builder& b, ValueId input_sizes, ValueId output_sizes, const Window& window) {
  return Taps(b, window).coordinates(input_sizes, output_sizes);
}

ValueId extract_patches(Builder& b, ValueId x, const Window& window) {
  const Taps taps(b, window);
  const ValueId sizes = spatial_sizes(b, x);
  return read_taps(b, x, taps.positions(sizes, taps.output_sizes(sizes)));
}

ValueId sum_patches(Builder& b, ValueId columns, ValueId image_sizes, const Window& window) {
  return sum_patches(b, columns, image_sizes, b.integers(window.kernel), window);
}

ValueId sum_patches(Builder& b, ValueId columns, ValueId image_sizes, ValueId kernel, const Window& window) {
  const Taps taps(b, window, kernel);
  image_sizes = join_sizes(b, {image_sizes});
  const ValueId positions = ravel(b, taps.positions(image_sizes, taps.output_sizes(image_sizes)));
  const ValueId channels = divide(b, sizes_of(b, columns, {1}), area_of(b, kernel));
  const ValueId values =
      reshape_to(b, columns, join_sizes(b, {sizes_of(b, columns, {0}), channels, sizes_of(b, positions, {0})}));
  const ValueId sums =
      scatter_into_zeros(b, values, positions, scale(b, area_of(b, image_sizes), 1, 1), BinaryKind::kAdd);
  return as_images(b, slice(b, sums, 2, 0, -1), image_sizes);
}

ValueId count_taps_inside(Builder& b, ValueId input_sizes, ValueId output_sizes, const Window& window) {
  const ValueId inside = less(b, Taps(b, window).positions(input_sizes, output_sizes), area_of(b, input_sizes));
  return reduce(b, ReduceKind::kSum, cast(b, inside, DType::kInt64), {0}, false);
}

ValueId positions_of_maxima(Builder& b, ValueId x, ValueId maxima, const Window& window) {
  const ValueId sizes = spatial_sizes(b, x);
  const ValueId positions = Taps(b, window).positions(sizes, spatial_sizes(b, maxima));
  const ValueId is_maximum = equal(b, read_taps(b, x, positions), unsqueeze(b, maxima, {2}));
  return reduce(b, ReduceKind::kMin, select(b, is_maximum, positions, area_of(b, sizes)), {2}, false);
}

ValueId unpool(Builder& b, ValueId x, ValueId positions, ValueId image_sizes) {
  image_sizes = join_sizes(b, {image_sizes});
  const auto flat = [&](ValueId value) { return merge_axes(b, value, 2, rank_of(b, value)); };
  return as_images(b, scatter_into_zeros(b, flat(x), flat(positions), area_of(b, image_sizes), {}), image_sizes);
}

}  // namespace avocet::lowering
