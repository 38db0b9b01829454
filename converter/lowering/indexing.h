// Lowerings that find, pick or place elements by their indices. Indices may have any integer type, and negative ones
// count from the end. Those that come out are int64.
#pragma once

#include "graph/builder.h"

namespace avocet::lowering {

// As numpy.take and torch.gather.
ValueId take(Builder& b, ValueId x, ValueId indices, int64_t axis);
ValueId gather_elements(Builder& b, ValueId x, ValueId indices, int64_t axis);

// Updates replace their elements, unless they are combined with them.
ValueId scatter_elements(Builder& b, ValueId x, ValueId indices, ValueId updates, int64_t axis,
                         std::optional<BinaryKind> combine = {});

// The last axis of `indices` holds coordinates on x's leading axes, after the `batch_axes` that the two share.
ValueId gather_nd(Builder& b, ValueId x, ValueId indices, int64_t batch_axes = 0);
ValueId scatter_nd(Builder& b, ValueId x, ValueId indices, ValueId updates, std::optional<BinaryKind> combine = {});

// bool, with a new axis of `depth`, which has one element. An index outside 0 to depth - 1 gives no true element.
ValueId one_hot(Builder& b, ValueId indices, ValueId depth, int64_t axis);

struct Ranked {
  ValueId values;
  ValueId indices;
};

// Ties keep their order. `k` has one element.
Ranked top_k(Builder& b, ValueId x, ValueId k, int64_t axis, bool largest);
Ranked sort(Builder& b, ValueId x, int64_t axis, bool descending);

// [count]: where the flattened x is not zero.
ValueId true_positions(Builder& b, ValueId x);

// [count, rank]: the same as coordinates.
ValueId non_zero(Builder& b, ValueId x);

struct Cumulation {
  ReduceKind kind = ReduceKind::kSum;
  int64_t axis = 0;
  bool exclusive = false;  // of a sum or product: each element leaves itself out
  bool reverse = false;
};
ValueId cumulate(Builder& b, ValueId x, const Cumulation& how);

// bool [rows, columns] for x's last two axes: true on and above, or on and below, a diagonal of one element.
ValueId triangle_mask(Builder& b, ValueId x, ValueId diagonal, bool upper);

// x with zeros outside that mask.
ValueId triangle(Builder& b, ValueId x, ValueId diagonal, bool upper);

// Reverses the first lengths[i] steps along `time_axis`, for each i along `batch_axis`.
ValueId reverse_sequences(Builder& b, ValueId x, ValueId lengths, int64_t time_axis, int64_t batch_axis);

struct Uniques {
  ValueId values;
  ValueId first_indices;
  ValueId inverse;  // for each element or slice of x, its place among the values
  ValueId counts;
};

// The distinct slices along an axis or, with none, the distinct elements: ascending, or in the order in which they
// first appear.
Uniques unique(Builder& b, ValueId x, std::optional<int64_t> axis, bool sorted);

}  // namespace avocet::lowering
