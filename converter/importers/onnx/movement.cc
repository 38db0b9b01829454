// ONNX's operators that make constants, or rearrange, pick or place elements.
#include "converter/importers/onnx/operators.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/open_axes.h"

namespace avocet::importers::onnx {
namespace {

using namespace lowering;

// A list that was an attribute in early operator sets, and is an input in later ones.
ValueId list_operand(Builder& b, Operation& node, std::string_view name, size_t position) {
  return node.has(name) ? b.integers(node.integers(name)) : node.input(position);
}

Results constant(Builder& b, Operation& node) {
  if (node.has("value_float")) return b.scalar(node.single("value_float"));
  if (node.has("value_floats")) return floats(b, node.reals("value_floats"));
  if (node.has("value_int")) return b.constant(Tensor::of<int64_t>({}, {node.integer("value_int")}));
  if (node.has("value_ints")) return b.integers(node.integers("value_ints"));
  require(node.has("value") || node.has("sparse_value"), "strings are not supported");
  return b.constant(node.tensor(node.has("value") ? "value" : "sparse_value"));
}

Results constant_of_shape(Builder& b, Operation& node) {
  const ValueId value = node.has("value") ? reshape(b, b.constant(node.tensor("value")), {}) : b.scalar(0);
  return b.add(Broadcast{}, {value, node.input(0)});
}

Results shape(Builder& b, Operation& node) {
  return slice(b, b.add(ShapeOf{}, {node.input(0)}), 0, node.integer("start", 0), node.integer("end", kEnd));
}

Results size(Builder& b, Operation& node) {
  return reduce(b, ReduceKind::kProduct, b.add(ShapeOf{}, {node.input(0)}), {0}, false);
}

Results reshape_as_told(Builder& b, Operation& node) {
  return b.add(Reshape{.copy_zeros = !node.flag("allowzero")}, {node.input(0), list_operand(b, node, "shape", 1)});
}

Results remove_axes(Builder& b, Operation& node) {
  const std::optional<ValueId> axes = read_axes(b, node, 1);
  return axes && b.shape(*axes) != Shape{0} ? squeeze_at(b, node.input(0), *axes)
                                            : squeeze(b, node.input(0), std::nullopt);
}

Results insert_axes(Builder& b, Operation& node) {
  return unsqueeze_at(b, node.input(0), list_operand(b, node, "axes", 1));
}

Results permute(Builder& b, Operation& node) {
  Shape reversed = axis_range(0, rank_of(b, node.input(0)));
  std::ranges::reverse(reversed);
  return transpose(b, node.input(0), node.integers("perm", reversed));
}

Results split_up(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const int64_t axis = node.integer("axis", 0);
  node.expect("num_outputs", static_cast<double>(node.output_count()));
  if (node.has("split") || node.optional_input(1)) return split(b, x, axis, list_operand(b, node, "split", 1));
  return split_evenly(b, x, axis, node.output_count());
}

ValueId axes_or_leading(Builder& b, Operation& node, size_t position, int64_t count) {
  const std::optional<ValueId> axes = read_axes(b, node, position);
  return axes ? *axes : b.integers(axis_range(0, std::min<int64_t>(count, kMaxRank)));
}

Results slice_of(Builder& b, Operation& node) {
  const ValueId starts = list_operand(b, node, "starts", 1);
  const ValueId ends = list_operand(b, node, "ends", 2);
  const ValueId axes = axes_or_leading(b, node, 3, fixed_size(b, starts, 0));
  return slice_at(b, node.input(0), axes, starts, ends, node.optional_input(4));
}

Results pad_around(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const int64_t rank = rank_of(b, x);
  const auto mode = static_cast<PadMode>(node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  ValueId pads = list_operand(b, node, "pads", 1);
  if (const std::optional<ValueId> axes = read_axes(b, node, 3)) {
    const ValueId zeros = b.integers(Shape(rank, 0));
    const std::vector<ValueId> sides = split_evenly(b, pads, 0, 2);
    pads = concat(b, {place_at(b, zeros, *axes, sides[0]), place_at(b, zeros, *axes, sides[1])}, 0);
  }
  const auto padded = [&](ValueId what, double value) {
    return pad(b, what, axis_range(0, rank), pads, {mode, value});
  };
  const std::optional<ValueId> value = node.optional_input(2);
  if (!value || mode != PadMode::kConstant || b.shape(*value) == Shape{0}) return padded(x, node.real("value", 0));
  // A double does not hold every 64-bit integer.
  if (b.constant_of(*value) != nullptr) {
    const double known = constant_number(b, *value, "value");
    if (is_float(b.type(x).dtype) || std::abs(known) < 0x1p53) return padded(x, known);
  }
  return select(b, padded(broadcast_like(b, truth(b, true), x), 0), padded(x, 0), reshape(b, *value, {}));
}

Results center_crop_pad(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const Shape axes = node.integers("axes", axis_range(0, rank_of(b, x)));
  const ValueId change = subtract(b, join_sizes(b, {node.input(1)}), sizes_of(b, x, axes));
  const ValueId before = divide(b, change, b.integers({2}));
  return pad(b, x, axes, join_sizes(b, {before, subtract(b, change, before)}), {});
}

Results eye_like(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const ValueId diagonal = b.integers({node.integer("k", 0)});
  const ValueId ones = logical_and(b, triangle_mask(b, x, diagonal, true), triangle_mask(b, x, diagonal, false));
  return cast(b, ones, node.has("dtype") ? element_type(node.integer("dtype")) : b.type(x).dtype);
}

Results trilu(Builder& b, Operation& node) {
  return triangle(b, node.input(0), node.optional_input(1).value_or(b.integers({0})), node.flag("upper", true));
}

Results one_hot_values(Builder& b, Operation& node) {
  const ValueId depth = reshape(b, cast(b, node.input(1), DType::kInt64), {});
  ValueId indices = cast(b, node.input(0), DType::kInt64);
  if (node.version() >= 11)
    indices = select(b, less(b, indices, number(b, indices, 0)), add(b, indices, depth), indices);
  const ValueId values = node.input(2);
  return select(b, one_hot(b, indices, depth, node.integer("axis", -1)), gather(b, values, {1}, 0),
                gather(b, values, {0}, 0));
}

Results compress(Builder& b, Operation& node) {
  const ValueId x = node.has("axis") ? node.input(0) : ravel(b, node.input(0));
  return take(b, x, true_positions(b, node.input(1)), node.integer("axis", 0));
}

Results coordinates_of_non_zeros(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  return transpose(b, non_zero(b, rank_of(b, x) == 0 ? ravel(b, x) : x), {1, 0});
}

// `scatter` takes the data, the updates and how to combine them.
template <typename Function>
ValueId with_reduction(Builder& b, Operation& node, const Function& scatter) {
  using enum BinaryKind;
  const ValueId x = node.input(0);
  const ValueId updates = node.input(2);
  const size_t how = node.choice("reduction", {"add", "mul", "max", "min", "mean", "none"});
  if (!node.has("reduction") || how == 5) return scatter(x, updates, std::nullopt);
  if (how < 4) return scatter(x, updates, std::array{kAdd, kMul, kMax, kMin}[how]);
  const DType wide = is_float(b.type(x).dtype) ? b.type(x).dtype : DType::kInt64;
  const ValueId counts = scatter(filled_like(b, cast(b, x, wide), 1), filled_like(b, cast(b, updates, wide), 1), kAdd);
  ValueId sums = scatter(cast(b, x, wide), cast(b, updates, wide), kAdd);
  if (!is_float(wide)) sums = subtract(b, sums, binary(b, kModulo, sums, counts));
  return cast(b, divide(b, sums, counts), b.type(x).dtype);
}

Results scatter_along_axis(Builder& b, Operation& node) {
  return with_reduction(b, node, [&](ValueId x, ValueId updates, std::optional<BinaryKind> how) {
    return scatter_elements(b, x, node.input(1), updates, node.integer("axis", 0), how);
  });
}

Results scatter_at_coordinates(Builder& b, Operation& node) {
  return with_reduction(b, node, [&](ValueId x, ValueId updates, std::optional<BinaryKind> how) {
    return scatter_nd(b, x, node.input(1), updates, how);
  });
}

Results tensor_scatter(Builder& b, Operation& node) {
  const ValueId cache = node.input(0);
  const int64_t rank = rank_of(b, cache);
  const int64_t axis = node.integer("axis", -2);
  ValueId places = align_at(b, indices_along(b, node.input(1), axis), axis, rank);
  if (const auto starts = node.optional_input(2)) places = add(b, places, align_at(b, *starts, 0, rank));
  if (node.choice("mode", {"linear", "circular"}) == 1)
    places = binary(b, BinaryKind::kModulo, places, sizes_of(b, cache, {axis}));
  return scatter_elements(b, cache, places, node.input(1), axis);
}

Results reverse_sequence(Builder& b, Operation& node) {
  return reverse_sequences(b, node.input(0), node.input(1), node.integer("time_axis", 0),
                           node.integer("batch_axis", 1));
}

Results best_k(Builder& b, Operation& node) {
  const Ranked best =
      top_k(b, node.input(0), list_operand(b, node, "k", 1), node.integer("axis", -1), node.flag("largest", true));
  return std::vector{best.values, best.indices};
}

Results unique_slices(Builder& b, Operation& node) {
  const std::optional<int64_t> axis = node.has("axis") ? std::optional(node.integer("axis")) : std::nullopt;
  const Uniques found = unique(b, node.input(0), axis, node.flag("sorted", true));
  return std::vector{found.values, found.first_indices, found.inverse, found.counts};
}

template <ValueId (*kFunction)(Builder&, ValueId, int64_t, BlockOrder)>
Results move_blocks(Builder& b, Operation& node) {
  const auto order = node.choice("mode", {"DCR", "CRD"}) == 0 ? BlockOrder::kBlockMajor : BlockOrder::kChannelMajor;
  return kFunction(b, node.input(0), node.integer("blocksize"), order);
}

}  // namespace

std::optional<ValueId> read_axes(Builder& b, Operation& node, size_t position) {
  if (node.has("axes")) return b.integers(node.integers("axes"));
  const std::optional<ValueId> axes = node.optional_input(position);
  return axes ? std::optional(join_sizes(b, {*axes})) : std::nullopt;
}

std::vector<Operator> movement_operators() {
  using Node = Operation;
  return {
      {"CenterCropPad", center_crop_pad, kFpga},
      {"Compress", compress},
      {"Concat", [](Builder& b, Node& n) -> Results { return concat(b, n.inputs(), n.integer("axis")); }, kFpga},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"DepthToSpace", move_blocks<depth_to_space>, kFpga},
      {"DynamicSlice", slice_of, kFpga},
      {"Expand", [](Builder& b, Node& n) -> Results { return b.add(Broadcast{}, n.inputs()); }, kFpga},
      {"EyeLike", eye_like},
      {"Flatten", [](Builder& b, Node& n) -> Results { return flatten(b, n.input(0), n.integer("axis", 1)); }, kFpga},
      {"Gather", [](Builder& b, Node& n) -> Results { return take(b, n.input(0), n.input(1), n.integer("axis", 0)); },
       kFpga},
      {"GatherElements",
       [](Builder& b, Node& n) -> Results { return gather_elements(b, n.input(0), n.input(1), n.integer("axis", 0)); }},
      {"GatherND",
       [](Builder& b, Node& n) -> Results { return gather_nd(b, n.input(0), n.input(1), n.integer("batch_dims", 0)); },
       kInt8},
      {"NonZero", coordinates_of_non_zeros},
      {"OneHot", one_hot_values},
      {"Pad", pad_around, kFpga},
      {"Range", [](Builder& b, Node& n) -> Results { return b.add(Range{}, n.inputs()); }, kFloat, "stash_type"},
      {"Reshape", reshape_as_told, kFpga},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", scatter_along_axis},
      {"ScatterElements", scatter_along_axis},
      {"ScatterND", scatter_at_coordinates},
      {"ScatterNdUpdate", scatter_at_coordinates},
      {"Shape", shape},
      {"Size", size},
      {"Slice", slice_of, kFpga},
      {"SpaceToDepth", move_blocks<space_to_depth>, kFpga},
      {"Split", split_up, kFpga},
      {"Squeeze", remove_axes, kFpga},
      {"TensorScatter", tensor_scatter},
      {"Tile", [](Builder& b, Node& n) -> Results { return tile(b, n.input(0), n.input(1)); }, kFpga},
      {"TopK", best_k, kFloat, "sorted"},
      {"Transpose", permute, kFpga},
      {"Trilu", trilu},
      {"Unique", unique_slices},
      {"Unsqueeze", insert_axes, kFpga},
  };
}

}  // namespace avocet::importers::onnx
