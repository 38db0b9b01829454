// What a framework's variable holds, as plain tensors, and the operations on tensor arrays.
#pragma once

#include "graph/builder.h"

namespace avocet::lowering {

// A list of tensors of one type and rank.
struct TensorArray {
  ValueId stack;   // [count, sizes...], where each tensor is padded to the largest
  ValueId shapes;  // int64 [count, rank]
  Shape element;   // the sizes that all of them are known to share; the others are open
};

// A tensor, an array, or nothing yet. An array with no elements may be nothing, since its type is still unknown.
struct Variable {
  Variable() = default;
  Variable(ValueId tensor, std::vector<Variable> side_values = {}) : content(tensor), sides(std::move(side_values)) {}
  Variable(TensorArray array) : content(std::move(array)) {}

  bool is_unset() const { return content.index() == 0; }
  bool is_tensor() const { return content.index() == 1; }

  // Each throws if the variable holds something else.
  ValueId tensor() const;
  const TensorArray& array() const;

  std::variant<std::monostate, ValueId, TensorArray> content;

  // Values that travel with it through control flow, such as the offsets of its sequences. An array's sides are arrays
  // of its elements' sides.
  std::vector<Variable> sides;
};

using Variables = std::vector<Variable>;

// An index is an integer tensor of one element. Negative ones count from the end.

// int64 [1].
ValueId array_length(Builder& b, const Variable& array);
Variable array_read(Builder& b, const Variable& array, ValueId index);

// Before the element at `index`, or at the end.
Variable array_insert(Builder& b, const Variable& array, const Variable& x, std::optional<ValueId> index = {});
Variable array_erase(Builder& b, const Variable& array, ValueId index);

// Replaces an element. An index past the end first extends the array with zeros.
Variable array_write(Builder& b, const Variable& array, const Variable& x, ValueId index);

// Join the elements along a new axis, or along one of theirs.
ValueId array_stack(Builder& b, const Variable& array, int64_t axis);
ValueId array_concat(Builder& b, const Variable& array, int64_t axis);

// The inverses. `sizes` is an integer list, whose length may be open.
Variable array_unstack(Builder& b, ValueId x, int64_t axis);
Variable array_split(Builder& b, ValueId x, int64_t axis, ValueId sizes);

}  // namespace avocet::lowering
