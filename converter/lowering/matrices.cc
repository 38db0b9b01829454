#include "converter/lowering/matrices.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/control_flow.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {

// Gauss-Jordan elimination of [x, identity] with partial pivoting, in float64.
ValueId invert(Builder& b, ValueId x) {
  require(rank_of(b, x) >= 2 && compatible(Shape{b.shape(x).back()}, Shape{b.shape(x).rbegin()[1]}),
          "it takes square matrices, not {}", to_string(b.shape(x)));
  const ValueId size = sizes_of(b, x, {-1});
  const ValueId rows = unsqueeze(b, count_up_to(b, size), {1});
  const ValueId wide = cast(b, x, DType::kFloat64);
  const ValueId identity = broadcast_like(b, cast(b, equal(b, rows, count_up_to(b, size)), DType::kFloat64), x);
  const auto eliminate = [&](ValueId iteration, const Variables& carried) {
    const ValueId k = reshape(b, iteration, {1});
    const ValueId before = carried[0].tensor();
    const ValueId magnitudes = unary(b, UnaryKind::kAbs, take(b, before, k, -1));
    const ValueId pivot = arg_reduce(b, select(b, less(b, rows, k), number(b, wide, -1), magnitudes), {.axis = -2});
    const ValueId order = select(b, equal(b, rows, k), pivot, select(b, equal(b, rows, pivot), k, rows));
    const ValueId swapped = gather_elements(b, before, broadcast_like(b, order, before), -2);
    const ValueId row = take(b, swapped, k, -2);
    const ValueId divisor = take(b, row, k, -1);
    const ValueId is_regular = logical_not(b, equal(b, divisor, number(b, wide, 0)));
    const ValueId unit = divide(b, row, b.add(Assert{"a matrix has no inverse"}, {divisor, is_regular}));
    const ValueId cleared = subtract(b, swapped, multiply(b, take(b, swapped, k, -1), unit));
    return Iteration{{select(b, equal(b, rows, k), unit, cleared)}};
  };
  const ValueId both = loop(b, {.count = size}, {concat(b, {wide, identity}, -1)}, eliminate)[0].tensor();
  return cast(b, slice(b, both, {-1}, size, b.integers({kEnd}), {}), b.type(x).dtype);
}

}  // namespace avocet::lowering
