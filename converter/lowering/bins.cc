#include "converter/lowering/bins.h"

#include "converter/lowering/arithmetic.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {
namespace {

struct Bins {
  ValueId taps;  // [bins, most]: a short bin repeats its last input
  ValueId used;  // bool, false for those repeats
};

Bins bins_along(Builder& b, ValueId x, int64_t axis, ValueId sizes) {
  const ValueId input = sizes_of(b, x, {axis});
  const ValueId count = gather(b, join_sizes(b, {sizes}), {axis - 2}, 0);
  const ValueId edges = multiply(b, unsqueeze(b, count_up_to(b, count), {1}), input);
  const ValueId last = divide(b, add(b, edges, scale(b, input, 1, -1)), count);
  const ValueId taps = add(b, divide(b, edges, count), count_up_to(b, scale(b, divide(b, input, count), 1, 2)));
  return {binary(b, BinaryKind::kMin, taps, last), less_equal(b, taps, last)};
}

}  // namespace

ValueId bin_means(Builder& b, ValueId x, ValueId sizes) {
  const int64_t rank = rank_of(b, x);
  for (int64_t axis = 2; axis < rank; ++axis) {
    const Bins bins = bins_along(b, x, axis, sizes);
    const ValueId used = align_at(b, bins.used, axis, rank + 1);
    const auto sum = [&](ValueId terms) { return reduce(b, ReduceKind::kSum, terms, {axis - rank}, false); };
    x = divide(b, sum(select(b, used, take(b, x, bins.taps, axis), number(b, x, 0))),
               sum(cast(b, used, b.type(x).dtype)));
  }
  return x;
}

Ranked bin_maxima(Builder& b, ValueId x, ValueId sizes) {
  const ValueId image = sizes_of(b, x, axis_range(2, rank_of(b, x)));
  const ValueId positions = reshape_to(b, count_up_to(b, reduce(b, ReduceKind::kProduct, image, {0}, true)), image);
  Ranked best{x, broadcast_like(b, positions, x)};
  // From the last axis on, so that of equal values the first in row-major order wins.
  for (int64_t axis = rank_of(b, x) - 1; axis >= 2; --axis) {
    const ValueId taps = bins_along(b, x, axis, sizes).taps;
    const ValueId values = take(b, best.values, taps, axis);
    const ValueId winners = arg_reduce(b, values, {.axis = axis + 1});
    const ValueId places = gather_elements(b, take(b, best.indices, taps, axis), winners, axis + 1);
    best = {reduce(b, ReduceKind::kMax, values, {axis + 1}, false), squeeze(b, places, Shape{axis + 1})};
  }
  return best;
}

}  // namespace avocet::lowering
