// Paddle's operators behind Python's indexing and item assignment, and its rarer ways to make and move elements.
#include "converter/importers/paddle/extra_operators.h"
#include "converter/lowering/indexing.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

ValueId element_total(Builder& b, ValueId x) {
  return reduce(b, ReduceKind::kProduct, b.add(ShapeOf{}, {x}), {0}, false);
}

ValueId assigned_values(Builder& b, Operation& node, DType dtype) {
  const Shape shape = node.integers("shape");
  std::string_view source = "values";
  for (const char* name :
       {"bool_values", "fp16_values", "fp32_values", "fp64_values", "int32_values", "int64_values", "values"}) {
    if (!node.reals(name).empty()) source = name;
  }
  if (const auto tensor = node.optional_input("ValueTensor")) return cast(b, *tensor, dtype);
  const std::vector<double> values = node.reals(source);
  const TensorType type{dtype, values.size() == 1 ? Shape{} : shape};
  check_type(type);
  require(std::ssize(values) == element_count(type.shape), "its values do not fill its shape");
  return b.constant(Tensor::from_doubles(type, values));
}

// x[slices] = values. The same slices of x's positions say where each value goes.
Results set_value(Builder& b, Operation& node) {
  const ValueId x = node.input("Input");
  const int64_t rank = rank_of(b, x);
  const Shape axes = node.integers("axes");
  const ValueId starts = read_list(b, node, "starts", {"StartsTensorList"});
  ValueId ends = read_list(b, node, "ends", {"EndsTensorList"});
  const Shape steps = read_constant_list(b, node, "steps", {"StepsTensorList"});
  // Going backwards, an end of -1 lies before the start.
  const ValueId is_open = logical_and(b, equal(b, ends, b.integers({-1})), less(b, b.integers(steps), b.integers({0})));
  ends = select(b, is_open, b.integers({-kEnd}), ends);
  ValueId positions = reshape_like(b, count_up_to(b, element_total(b, x)), x);
  if (!axes.empty()) positions = slice(b, positions, axes, starts, ends, steps);

  // The values broadcast with the slices as Python sees them: without integer indices' axes, and with those of None.
  const Shape removed = node.integers("decrease_axes");
  const Shape added = node.integers("none_axes");
  std::vector<ValueId> sizes = {b.integers({})};
  for (int64_t axis = 0; axis <= rank; ++axis) {
    const auto comes_here = [&](int64_t place) { return std::min(place, rank) == axis; };
    sizes.push_back(b.integers(Shape(std::ranges::count_if(added, comes_here), 1)));
    if (axis < rank && std::ranges::count(removed, axis) == 0) sizes.push_back(sizes_of(b, positions, {axis}));
  }
  const ValueId values = b.add(Broadcast{}, {assigned_values(b, node, b.type(x).dtype), join_sizes(b, sizes)});
  return reshape_like(b, scatter_elements(b, ravel(b, x), ravel(b, positions), ravel(b, values), 0), x);
}

// x[indices] = value, where each index is a tensor of positions on one axis, or a mask over several.
Results index_put(Builder& b, Operation& node) {
  const ValueId x = node.input("x");
  std::vector<ValueId> coordinates;
  for (const ValueId index : node.inputs("indices")) {
    if (b.type(index).dtype != DType::kBool) {
      coordinates.push_back(cast(b, index, DType::kInt64));
      continue;
    }
    const ValueId found = non_zero(b, index);
    for (int64_t axis = 0; axis < rank_of(b, index); ++axis)
      coordinates.push_back(ravel(b, gather(b, found, {axis}, 1)));
  }
  require(!coordinates.empty(), "it has no indices");
  const ValueId common = combine(b, BinaryKind::kAdd, coordinates);
  for (ValueId& each : coordinates) each = broadcast_like(b, each, common);
  const ValueId sizes =
      join_sizes(b, {b.add(ShapeOf{}, {common}), sizes_of(b, x, axis_range(std::ssize(coordinates), rank_of(b, x)))});
  const ValueId values = b.add(Broadcast{}, {cast(b, node.input("value"), b.type(x).dtype), sizes});
  return scatter_nd(b, x, stack(b, coordinates, -1), values,
                    node.flag("accumulate") ? std::optional(BinaryKind::kAdd) : std::nullopt);
}

Results put_along_axis(Builder& b, Operation& node) {
  node.expect("Include_self", 1);
  using enum BinaryKind;
  constexpr auto kWays = std::to_array<std::optional<BinaryKind>>({std::nullopt, kAdd, kMul, kMul, kMin, kMax});
  const size_t way = node.choice("Reduce", {"assign", "add", "mul", "multiply", "amin", "amax"});
  const ValueId indices = node.input("Index");
  const ValueId values = broadcast_like(b, node.input("Value"), indices);
  return scatter_elements(b, node.input("Input"), indices, values, node.integer("Axis"), kWays.at(way));
}

Results take_along_axis(Builder& b, Operation& node) {
  return gather_elements(b, node.input("Input"), node.input("Index"), node.integer("Axis"));
}

Results masked_select(Builder& b, Operation& node) {
  const ValueId x = broadcast_like(b, node.input("X"), node.input("Mask"));
  return take(b, ravel(b, x), true_positions(b, broadcast_like(b, node.input("Mask"), x)), 0);
}

Results masked_fill(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  return select(b, node.input("Mask"), cast(b, node.input("Value"), b.type(x).dtype), x);
}

// With no axes, the flattened elements roll.
Results roll(Builder& b, Operation& node) {
  const ValueId shifts = read_list(b, node, "shifts", {"ShiftsTensor"});
  const Shape named = node.integers("axis");
  const Shape axes = named.empty() ? Shape{0} : named;
  ValueId x = named.empty() ? ravel(b, node.input("X")) : node.input("X");
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const ValueId moved = subtract(b, indices_along(b, x, axes[i]), gather(b, shifts, {i}, 0));
    x = take(b, x, binary(b, BinaryKind::kModulo, moved, sizes_of(b, x, {axes[i]})), axes[i]);
  }
  return named.empty() ? reshape_like(b, x, node.input("X")) : x;
}

// Each slice's copies start where those before it end. A mark at each end, summed up, counts the slices.
Results repeat_interleave(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t axis = node.integer("dim", 0);
  const ValueId repeats = read_list(b, node, "Repeats", {"RepeatsTensor"});
  const ValueId counts = b.add(Broadcast{}, {repeats, sizes_of(b, x, {axis})});
  const ValueId total = reduce(b, ReduceKind::kSum, counts, {0}, true);
  const ValueId blank = b.add(Broadcast{}, {b.integers({0}), scale(b, total, 1, 1)});
  const ValueId marks =
      scatter_elements(b, blank, cumulate(b, counts, {}), filled_like(b, counts, 1), 0, BinaryKind::kAdd);
  return take(b, x, slice(b, cumulate(b, marks, {}), 0, 0, -1), axis);
}

Results broadcast_together(Builder& b, Operation& node) {
  std::vector<ValueId> all = node.inputs("X");
  require(!all.empty(), "it has no inputs");
  for (const ValueId each : node.inputs("X")) all[0] = broadcast_like(b, all[0], each);
  for (ValueId& each : all) each = broadcast_like(b, each, all[0]);
  return all;
}

Results pixel_unshuffle(Builder& b, Operation& node) {
  const bool is_last = channel_axis(node) != 1;
  const ValueId x = is_last ? to_channels_first(b, node.input("X")) : node.input("X");
  const ValueId y = space_to_depth(b, x, node.integer("downscale_factor", 1), BlockOrder::kChannelMajor);
  return is_last ? to_channels_last(b, y) : y;
}

// A number of columns of -1 makes it square.
Results eye(Builder& b, Operation& node) {
  const auto count = [&](std::string_view name) {
    const ValueId stated = b.integers({node.integer(name, -1)});
    return cast(b, ravel(b, node.optional_input(name).value_or(stated)), DType::kInt64);
  };
  const ValueId rows = count("num_rows");
  ValueId columns = count("num_columns");
  columns = select(b, less(b, columns, b.integers({0})), rows, columns);
  const ValueId diagonal = equal(b, unsqueeze(b, count_up_to(b, rows), {1}), count_up_to(b, columns));
  return cast(b, diagonal, element_type(node.integer("dtype", 5)));
}

Results fill(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const double whole = node.real("value_int", 0);
  const double real = node.real("value_float", 0);
  const ValueId stated = number(b, x, node.real("value", is_float(b.type(x).dtype) ? real : whole));
  const std::optional<ValueId> computed = node.optional_input("value");
  return broadcast_like(b, computed ? cast(b, reshape(b, *computed, {}), b.type(x).dtype) : stated, x);
}

}  // namespace

std::vector<Operator> placement_operators() {
  using Node = Operation;
  return {
      {"broadcast_tensors", broadcast_together},
      {"eye", eye},
      {"fill_any", fill},
      {"index_put", index_put, kFloat, "", "out"},
      {"index_sample",
       [](Builder& b, Node& n) -> Results { return gather_elements(b, n.input("X"), n.input("Index"), 1); }},
      {"masked_fill", masked_fill},
      {"masked_select", masked_select, kFloat, "", "Y"},
      {"pixel_unshuffle", pixel_unshuffle, kFpga},
      {"put_along_axis", put_along_axis, kFloat, "", "Result"},
      {"repeat_interleave", repeat_interleave},
      {"roll", roll},
      {"set_value", set_value, kFloat, "dtype"},
      {"shape64", [](Builder& b, Node& n) -> Results { return b.add(ShapeOf{}, {n.input("Input")}); }},
      {"share_data", [](Builder& /*b*/, Node& n) -> Results { return n.variable("X"); }, kFpga},
      {"size", [](Builder& b, Node& n) -> Results { return element_total(b, n.input("Input")); }},
      {"take_along_axis", take_along_axis, kFloat, "", "Result"},
  };
}

}  // namespace avocet::importers::paddle
