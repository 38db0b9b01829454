// ONNX's operators that make constants or rearrange elements.
#include "converter/importers/onnx/operators.h"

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
  require(node.has("value"), "only dense numeric values are supported");
  return b.constant(node.tensor("value"));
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

Results reshape_to(Builder& b, Operation& node) {
  return b.add(Reshape{.copy_zeros = !node.flag("allowzero")}, {node.input(0), node.input(1)});
}

Results remove_axes(Builder& b, Operation& node) {
  const std::optional<Shape> axes = read_axes(b, node, 1);
  return squeeze(b, node.input(0), axes && axes->empty() ? std::nullopt : axes);
}

Results insert_axes(Builder& b, Operation& node) {
  const std::optional<Shape> axes = read_axes(b, node, 1);
  require(axes.has_value(), "its axes are missing");
  return unsqueeze(b, node.input(0), *axes);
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

Results slice_of(Builder& b, Operation& node) {
  const ValueId starts = list_operand(b, node, "starts", 1);
  const ValueId ends = list_operand(b, node, "ends", 2);
  const Shape leading = axis_range(0, std::min<int64_t>(fixed_size(b, starts, 0), kMaxRank));
  const std::optional<ValueId> steps = node.optional_input(4);
  return slice(b, node.input(0), read_axes(b, node, 3).value_or(leading), starts, ends,
               steps ? require_constant(b, *steps, "steps").to_integers() : Shape{});
}

Results pad_around(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  Pad how{.mode = static_cast<PadMode>(node.choice("mode", {"constant", "reflect", "edge", "wrap"})),
          .value = node.real("value", 0)};
  if (const auto value = node.optional_input(2)) how.value = constant_number(b, *value, "value");
  return pad(b, x, read_axes(b, node, 3).value_or(axis_range(0, rank_of(b, x))), list_operand(b, node, "pads", 1), how);
}

Results take(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  return b.add(Gather{resolve_axis_index(node.integer("axis", 0), rank_of(b, x))}, {x, node.input(1)});
}

template <ValueId (*kFunction)(Builder&, ValueId, int64_t, BlockOrder)>
Results move_blocks(Builder& b, Operation& node) {
  const auto order = node.choice("mode", {"DCR", "CRD"}) == 0 ? BlockOrder::kBlockMajor : BlockOrder::kChannelMajor;
  return kFunction(b, node.input(0), node.integer("blocksize"), order);
}

}  // namespace

std::optional<Shape> read_axes(const Builder& b, Operation& node, size_t position) {
  if (node.has("axes")) return node.integers("axes");
  const std::optional<ValueId> axes = node.optional_input(position);
  if (!axes) return std::nullopt;
  return b.shape(*axes) == Shape{0} ? Shape{} : require_constant(b, *axes, "axes").to_integers();
}

std::vector<Operator> movement_operators() {
  using Node = Operation;
  return {
      {"Concat", [](Builder& b, Node& n) -> Results { return concat(b, n.inputs(), n.integer("axis")); }, kFpga},
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"DepthToSpace", move_blocks<depth_to_space>, kInt8},
      {"Expand", [](Builder& b, Node& n) -> Results { return b.add(Broadcast{}, n.inputs()); }, kInt8},
      {"Flatten", [](Builder& b, Node& n) -> Results { return flatten(b, n.input(0), n.integer("axis", 1)); }, kFpga},
      {"Gather", take, kInt8},
      {"Pad", pad_around, kFpga},
      {"Range", [](Builder& b, Node& n) -> Results { return b.add(Range{}, n.inputs()); }, kFloat, "stash_type"},
      {"Reshape", reshape_to, kFpga},
      {"Shape", shape},
      {"Size", size},
      {"Slice", slice_of, kFpga},
      {"SpaceToDepth", move_blocks<space_to_depth>, kInt8},
      {"Split", split_up, kFpga},
      {"Squeeze", remove_axes, kFpga},
      {"Tile", [](Builder& b, Node& n) -> Results { return tile(b, n.input(0), n.input(1)); }, kInt8},
      {"Transpose", permute, kInt8},
      {"Unsqueeze", insert_axes, kFpga},
  };
}

}  // namespace avocet::importers::onnx
