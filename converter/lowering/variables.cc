#include "converter/lowering/variables.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {
namespace {

ValueId as_index(Builder& b, ValueId index) { return join_sizes(b, {index}); }

ValueId from_start(Builder& b, ValueId index, ValueId count) {
  index = as_index(b, index);
  return select(b, less(b, index, b.integers({0})), add(b, index, count), index);
}

Shape open_axes(const Shape& element) {
  Shape axes;
  for (int64_t axis = 0; axis < std::ssize(element); ++axis) {
    if (element[axis] == kOpen) axes.push_back(axis);
  }
  return axes;
}

TensorArray array_of_one(Builder& b, ValueId x) {
  return {unsqueeze(b, x, {0}), unsqueeze(b, b.add(ShapeOf{}, {x}), {0}), b.shape(x)};
}

TensorArray join(Builder& b, const TensorArray& first, const TensorArray& second) {
  require(first.element.size() == second.element.size(), "the tensors of an array must have one rank, not {} and {}",
          first.element.size(), second.element.size());
  Shape element = first.element;
  for (size_t axis = 0; axis < element.size(); ++axis) {
    if (element[axis] != second.element[axis]) element[axis] = kOpen;
  }
  std::vector<ValueId> stacks{first.stack, second.stack};
  if (Shape axes = open_axes(element); !axes.empty()) {
    for (int64_t& axis : axes) ++axis;
    const ValueId largest = binary(b, BinaryKind::kMax, sizes_of(b, stacks[0], axes), sizes_of(b, stacks[1], axes));
    for (ValueId& stack : stacks) {
      const ValueId after = subtract(b, largest, sizes_of(b, stack, axes));
      stack = pad(b, stack, axes, join_sizes(b, {b.integers(Shape(axes.size(), 0)), after}), {});
    }
  }
  return {concat(b, stacks, 0), concat(b, {first.shapes, second.shapes}, 0), element};
}

TensorArray take(Builder& b, const TensorArray& array, ValueId positions) {
  return {b.add(Gather{}, {array.stack, positions}), b.add(Gather{}, {array.shapes, positions}), array.element};
}

// Cuts the padding off these axes of `x`, which has the elements' axes from `first_axis` on.
ValueId trim(Builder& b, ValueId x, int64_t first_axis, Shape axes, ValueId shape) {
  if (axes.empty()) return x;
  const ValueId ends = gather(b, shape, axes, 0);
  for (int64_t& axis : axes) axis += first_axis;
  return slice(b, x, axes, b.integers(Shape(axes.size(), 0)), ends, {});
}

// The stack without padding on any axis but `free_axis`. The elements must agree on those.
ValueId even_stack(Builder& b, const TensorArray& array, int64_t free_axis) {
  Shape axes = open_axes(array.element);
  std::erase(axes, free_axis);
  if (axes.empty()) return array.stack;
  const ValueId largest = relu(b, reduce(b, ReduceKind::kMax, array.shapes, {0}, false));
  const ValueId agree = equal(b, gather(b, array.shapes, axes, 1), gather(b, largest, axes, 0));
  const ValueId stack = b.add(Assert{"the tensors of an array differ in shape"}, {array.stack, agree});
  return trim(b, stack, 1, axes, largest);
}

// Applies change(array, the array of x alone) to a variable and to each of its sides.
template <typename Change>
Variable with_element(Builder& b, const Variable& array, const Variable& x, const Change& change) {
  const TensorArray one = array_of_one(b, x.tensor());
  Variable result = change(array.is_unset() ? take(b, one, b.integers({})) : array.array(), one);
  for (size_t i = 0; i < x.sides.size() && (array.is_unset() || i < array.sides.size()); ++i) {
    result.sides.push_back(with_element(b, array.is_unset() ? array : array.sides[i], x.sides[i], change));
  }
  return result;
}

}  // namespace

ValueId Variable::tensor() const {
  require(is_tensor(), "it needs a tensor, but is given {}", is_unset() ? "nothing, or an empty array" : "an array");
  return std::get<ValueId>(content);
}

const TensorArray& Variable::array() const {
  require(!is_tensor(), "it needs an array, but is given a tensor");
  require(!is_unset(), "it reads an array to which nothing has been written");
  return std::get<TensorArray>(content);
}

ValueId array_length(Builder& b, const Variable& array) {
  return array.is_unset() ? b.integers({0}) : sizes_of(b, array.array().shapes, {0});
}

Variable array_read(Builder& b, const Variable& array, ValueId index) {
  const TensorArray one = take(b, array.array(), reshape(b, as_index(b, index), {}));
  Variable result = trim(b, one.stack, 0, open_axes(one.element), one.shapes);
  for (const Variable& side : array.sides) result.sides.push_back(array_read(b, side, index));
  return result;
}

Variable array_insert(Builder& b, const Variable& array, const Variable& x, std::optional<ValueId> index) {
  return with_element(b, array, x, [&](const TensorArray& before, const TensorArray& one) {
    TensorArray joined = join(b, before, one);
    if (!index) return joined;
    const ValueId count = sizes_of(b, before.shapes, {0});
    const ValueId place = from_start(b, *index, count);
    const ValueId i = indices_along(b, joined.shapes, 0);
    const ValueId old = select(b, less(b, i, place), i, scale(b, i, 1, -1));
    const ValueId inside = logical_and(b, less_equal(b, b.integers({0}), place), less_equal(b, place, count));
    return take(b, joined,
                b.add(Assert{"an index lies outside its array"}, {select(b, equal(b, i, place), count, old), inside}));
  });
}

Variable array_erase(Builder& b, const Variable& array, ValueId index) {
  const ValueId count = array_length(b, array);
  const ValueId place = b.add(Gather{}, {count_up_to(b, count), as_index(b, index)});
  const ValueId i = count_up_to(b, scale(b, count, 1, -1));
  Variable result = take(b, array.array(), select(b, less(b, i, place), i, scale(b, i, 1, 1)));
  for (const Variable& side : array.sides) result.sides.push_back(array_erase(b, side, index));
  return result;
}

Variable array_write(Builder& b, const Variable& array, const Variable& x, ValueId index) {
  return with_element(b, array, x, [&](const TensorArray& before, TensorArray one) {
    const ValueId count = sizes_of(b, before.shapes, {0});
    const ValueId place = from_start(b, index, count);
    // The new tensor goes at `count`, and the zeros for any gap after it.
    one.stack = concat(b, {one.stack, filled_like(b, one.stack, 0)}, 0);
    one.shapes = concat(b, {one.shapes, one.shapes}, 0);
    const ValueId i = count_up_to(b, binary(b, BinaryKind::kMax, count, scale(b, place, 1, 1)));
    const ValueId old = select(b, less(b, i, count), i, scale(b, count, 1, 1));
    return take(b, join(b, before, one), select(b, equal(b, i, place), count, old));
  });
}

ValueId array_stack(Builder& b, const Variable& array, int64_t axis) {
  return move_axis(b, even_stack(b, array.array(), -1), 0, axis);
}

ValueId array_concat(Builder& b, const Variable& array, int64_t axis) {
  const TensorArray& parts = array.array();
  axis = resolve_axis_index(axis, std::ssize(parts.element));
  const ValueId stack = move_axis(b, even_stack(b, parts, axis), 0, axis);
  const ValueId merged = merge_axes(b, stack, axis, axis + 2);
  if (parts.element[axis] != kOpen) return merged;
  const ValueId used = less(b, indices_along(b, stack, axis + 1), gather(b, parts.shapes, {axis}, 1));
  return b.add(Gather{axis}, {merged, true_positions(b, used)});
}

Variable array_unstack(Builder& b, ValueId x, int64_t axis) {
  const ValueId stack = move_axis(b, x, axis, 0);
  const int64_t rank = rank_of(b, x);
  const ValueId shapes = b.add(Broadcast{}, {sizes_of(b, stack, axis_range(1, rank)),
                                             join_sizes(b, {sizes_of(b, stack, {0}), b.integers({rank - 1})})});
  return TensorArray{stack, shapes, {b.shape(stack).begin() + 1, b.shape(stack).end()}};
}

Variable array_split(Builder& b, ValueId x, int64_t axis, ValueId sizes) {
  const int64_t rank = rank_of(b, x);
  axis = resolve_axis_index(axis, rank);
  sizes = join_sizes(b, {sizes});
  const ValueId length = sizes_of(b, x, {axis});
  sizes = b.add(Assert{"the parts do not add up to the axis"},
                {sizes, equal(b, reduce(b, ReduceKind::kSum, sizes, {0}, true), length)});
  const ValueId starts = unsqueeze(b, cumulate(b, sizes, {.exclusive = true}), {1});
  const ValueId steps = count_up_to(b, relu(b, reduce(b, ReduceKind::kMax, sizes, {0}, true)));
  const ValueId places = binary(b, BinaryKind::kMin, add(b, starts, steps), scale(b, length, 1, -1));
  const ValueId is_axis = equal(b, b.integers(axis_range(0, rank)), b.integers({axis}));
  Shape element = b.shape(x);
  element[axis] = kOpen;
  return TensorArray{move_axis(b, b.add(Gather{axis}, {x, places}), axis, 0),
                     select(b, is_axis, unsqueeze(b, sizes, {1}), b.add(ShapeOf{}, {x})), element};
}

}  // namespace avocet::lowering
