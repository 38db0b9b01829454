// Lowerings whose axes are an integer list, which may be computed at run time. Its length must be known, since it
// decides the result's rank. With constant axes, each is the plain lowering.
#pragma once

#include <functional>

#include "graph/builder.h"

namespace avocet::lowering {

// A list with an entry for each axis: `entries` at these axes, and `defaults` at the others.
ValueId place_at(Builder& b, ValueId defaults, ValueId axes, ValueId entries);

ValueId squeeze_at(Builder& b, ValueId x, ValueId axes);
ValueId unsqueeze_at(Builder& b, ValueId x, ValueId axes);
ValueId reduce_at(Builder& b, ReduceKind kind, ValueId x, ValueId axes, bool keep_axes);

// With no `steps`, each is 1.
ValueId slice_at(Builder& b, ValueId x, ValueId axes, ValueId starts, ValueId ends, std::optional<ValueId> steps);

// Applies function(x, axis), which keeps the shape, along an axis of one element.
ValueId along_axis_at(Builder& b, ValueId x, ValueId axis, const std::function<ValueId(ValueId, int64_t)>& function);

}  // namespace avocet::lowering
