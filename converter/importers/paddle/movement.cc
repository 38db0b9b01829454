// Paddle's operators that make constants or rearrange elements.
#include <charconv>

#include "converter/importers/paddle/operators.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

// The elements of an attribute that may hold integers too large for a double.
Tensor read_elements(Operation& node, std::string_view name, const TensorType& type) {
  check_type(type);
  const std::vector<double> reals = node.reals(name);
  require(std::ssize(reals) == element_count(type.shape), "its values do not fill its shape");
  return is_float(type.dtype) ? Tensor::from_doubles(type, reals) : Tensor::from_integers(type, node.integers(name));
}

Results assign_value(Builder& b, Operation& node) {
  const TensorType type{element_type(node.integer("dtype")), node.integers("shape")};
  std::string_view source = "values";
  for (const char* name : {"bool_values", "fp32_values", "fp64_values", "int32_values", "int64_values", "values"}) {
    if (!node.reals(name).empty()) source = name;
  }
  return b.constant(read_elements(node, source, type));
}

// "value" is a float32, so the exporter also writes the number out in full.
Tensor read_fill_value(Operation& node, DType dtype) {
  double real = node.real("value", 0);
  const std::string text = node.text("str_value", "");
  const char* end = text.data() + text.size();
  if (int64_t whole = 0; !text.empty() && !is_float(dtype) && std::from_chars(text.data(), end, whole).ptr == end) {
    return Tensor::from_integers({dtype, {}}, {&whole, 1});
  }
  if (std::from_chars(text.data(), end, real).ptr != end) fail("its value {} is not a number", quote(text));
  return Tensor::from_doubles({dtype, {}}, {&real, 1});
}

Results fill_constant(Builder& b, Operation& node) {
  const DType dtype = element_type(node.integer("dtype"));
  ValueId value = b.constant(read_fill_value(node, dtype));
  if (const auto tensor = node.optional_input("ValueTensor")) value = cast(b, reshape(b, *tensor, {}), dtype);
  return b.add(Broadcast{}, {value, read_list(b, node, "shape", {"ShapeTensor", "ShapeTensorList"})});
}

Results shape(Builder& b, Operation& node) { return cast(b, b.add(ShapeOf{}, {node.input("Input")}), DType::kInt32); }

Results reshape_to(Builder& b, Operation& node) {
  return b.add(Reshape{}, {node.input("X"), read_list(b, node, "shape", {"ShapeTensor", "Shape"})});
}

Results permute(Builder& b, Operation& node) { return transpose(b, node.input("X"), node.integers("axis")); }

Results to_matrix(Builder& b, Operation& node) { return flatten(b, node.input("X"), node.integer("axis", 1)); }

Results flatten_range(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t rank = rank_of(b, x);
  const int64_t first = resolve_axis_index(node.integer("start_axis", 1), rank);
  const int64_t last = resolve_axis_index(node.integer("stop_axis", 1), rank);
  require(first <= last, "its range of axes is empty");
  std::vector<Shape> groups;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (axis <= first || axis > last) groups.emplace_back();
    groups.back().push_back(axis);
  }
  return regroup(b, x, groups);
}

// A named axis whose size is not 1 stays.
Results remove_axes(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  Shape axes = resolve_axis_indices(node.integers("axes"), rank_of(b, x));
  if (axes.empty()) return squeeze(b, x, std::nullopt);
  std::erase_if(axes, [&](int64_t axis) { return b.shape(x)[axis] != 1 && b.shape(x)[axis] != kOpen; });
  return squeeze(b, x, axes);
}

// Each axis is a position in the result of inserting those before it.
Results insert_axes(Builder& b, Operation& node) {
  ValueId x = node.input("X");
  for (const int64_t axis : read_constant_list(b, node, "axes", {"AxesTensorList", "AxesTensor"})) {
    x = unsqueeze(b, x, {axis});
  }
  return x;
}

int64_t read_axis(Builder& b, Operation& node, std::string_view slot) {
  const Shape axis = read_constant_list(b, node, "axis", {slot});
  return axis.empty() ? 0 : axis[0];
}

Results join(Builder& b, Operation& node) { return concat(b, node.inputs("X"), read_axis(b, node, "AxisTensor")); }

Results stack(Builder& b, Operation& node) {
  const int64_t axis = node.integer("axis", 0);
  std::vector<ValueId> parts = node.inputs("X");
  for (ValueId& part : parts) part = unsqueeze(b, part, {axis});
  return concat(b, std::move(parts), axis);
}

Results split_up(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t axis = read_axis(b, node, "AxisTensor");
  const Shape sections = read_constant_list(b, node, "sections", {"SectionsTensorList"});
  if (node.integer("num", 0) > 0) return split_evenly(b, x, axis, node.output_count());
  ValueId sizes = b.integers(sections);
  if (std::ranges::count(sections, -1) == 1) {
    // What the sum lacks, added to the -1, makes that section the remainder.
    const ValueId lack = subtract(b, sizes_of(b, x, {axis}), reduce(b, ReduceKind::kSum, sizes, {0}, true));
    sizes = b.add(Select{}, {b.add(Compare{}, {sizes, b.integers({-1})}), add(b, sizes, lack), sizes});
  }
  return split(b, x, axis, sizes);
}

Results slice_of(Builder& b, Operation& node) {
  const ValueId starts = read_list(b, node, "starts", {"StartsTensor", "StartsTensorList"});
  const ValueId ends = read_list(b, node, "ends", {"EndsTensor", "EndsTensorList"});
  const Shape axes = node.integers("axes");
  const Shape removed = node.integers("decrease_axis");
  Shape steps = read_constant_list(b, node, "strides", {"StridesTensor", "StridesTensorList"});
  if (steps.empty()) steps.assign(axes.size(), 1);
  require(steps.size() == axes.size() && axes.size() <= kMaxRank, "it needs a stride for each axis");
  std::vector<ValueId> python_ends;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    // Two ends differ from Python's: x[-1] is the range from -1 to 0, and going backwards -1 lies before the start.
    const ValueId end = gather(b, ends, {i}, 0);
    const bool is_backward = steps[i] < 0;
    if (!is_backward && std::ranges::count(removed, axes[i]) == 0) {
      python_ends.push_back(end);
      continue;
    }
    const ValueId is_open = b.add(Compare{}, {is_backward ? end : gather(b, starts, {i}, 0), b.integers({-1})});
    python_ends.push_back(b.add(Select{}, {is_open, b.integers({is_backward ? -kEnd : kEnd}), end}));
  }
  return squeeze(b, slice(b, node.input("Input"), axes, starts, join_sizes(b, python_ends), steps), removed);
}

// pad2d lists its axes in order, and pad3d from the last; both give the two sides of an axis together.
template <int64_t kAxes>
Results pad_spatial(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  require(rank_of(b, x) == kAxes + 2, "its input must have rank {}", kAxes + 2);
  const int64_t first = channel_axis(node) == 1 ? 2 : 1;
  const Shape order = kAxes == 2 ? Shape{0, 2, 1, 3} : Shape{4, 2, 0, 5, 3, 1};
  const size_t mode = node.choice("mode", {"constant", "reflect", "edge", "replicate", "circular"});
  const Pad how{std::array{PadMode::kConstant, PadMode::kReflect, PadMode::kEdge, PadMode::kEdge, PadMode::kWrap}[mode],
                node.real(kAxes == 2 ? "pad_value" : "value", 0)};
  return pad(b, x, axis_range(first, first + kAxes), gather(b, read_list(b, node, "paddings", {"Paddings"}), order, 0),
             how);
}

Results take(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  ValueId indices = node.input("Index");
  if (rank_of(b, indices) == 2) indices = squeeze(b, indices, Shape{1});
  return b.add(Gather{resolve_axis_index(read_axis(b, node, "Axis"), rank_of(b, x))}, {x, indices});
}

// A size of -1 keeps the input's, as a size of 1 does when broadcasting.
Results expand(Builder& b, Operation& node) {
  const ValueId sizes = read_list(b, node, "shape", {"Shape", "expand_shapes_tensor"});
  std::vector<ValueId> target;
  for (int64_t i = 0; i < std::min<int64_t>(fixed_size(b, sizes, 0), kMaxRank + 1); ++i) {
    target.push_back(binary(b, BinaryKind::kMax, gather(b, sizes, {i}, 0), b.integers({1})));
  }
  return b.add(Broadcast{}, {node.input("X"), join_sizes(b, std::move(target))});
}

Results shuffle_channel(Builder& b, Operation& node) {
  return shuffle_channels(b, node.input("X"), 1, node.integer("group", 1));
}

Results channel_shuffle(Builder& b, Operation& node) {
  return shuffle_channels(b, node.input("X"), channel_axis(node), node.integer("groups", 1));
}

}  // namespace

ValueId read_list(Builder& b, Operation& node, std::string_view attribute,
                  std::initializer_list<std::string_view> slots) {
  std::vector<ValueId> parts = {b.integers(node.integers(attribute))};
  for (auto slot = std::rbegin(slots); slot != std::rend(slots); ++slot) {
    if (std::vector<ValueId> tensors = node.inputs(*slot); !tensors.empty()) parts = std::move(tensors);
  }
  return join_sizes(b, std::move(parts));
}

Shape read_constant_list(Builder& b, Operation& node, std::string_view attribute,
                         std::initializer_list<std::string_view> slots) {
  return require_constant(b, read_list(b, node, attribute, slots), attribute).to_integers();
}

int64_t channel_axis(Operation& node) {
  const size_t layout = node.choice(node.has("data_layout") ? "data_layout" : "data_format",
                                    {"NCHW", "AnyLayout", "NC", "NCL", "NCDHW", "NHWC", "NLC", "NDHWC"});
  return layout < 5 ? 1 : -1;
}

std::vector<Operator> movement_operators() {
  return {
      {"assign_value", assign_value},
      {"channel_shuffle", channel_shuffle, kFpga},
      {"concat", join, kFpga},
      {"expand_v2", expand, kInt8},
      {"fill_constant", fill_constant, kFloat, "place_type"},
      {"flatten", to_matrix, kFpga},
      {"flatten2", to_matrix, kFpga},
      {"flatten_contiguous_range", flatten_range, kFpga},
      {"gather", take, kInt8, "overwrite"},
      {"pad2d", pad_spatial<2>, kFpga},
      {"pad3d", pad_spatial<3>, kInt8},
      {"reshape", reshape_to, kFpga, "inplace"},
      {"reshape2", reshape_to, kFpga, "inplace"},
      {"shape", shape},
      {"shuffle_channel", shuffle_channel, kFpga},
      {"slice", slice_of, kFpga, "infer_flags"},
      {"split", split_up, kFpga},
      {"squeeze", remove_axes, kFpga},
      {"squeeze2", remove_axes, kFpga},
      {"stack", stack, kInt8, "", "Y"},
      {"strided_slice", slice_of, kInt8, "infer_flags"},
      {"transpose", permute, kInt8, "data_format"},
      {"transpose2", permute, kInt8, "data_format"},
      {"unsqueeze", insert_axes, kFpga},
      {"unsqueeze2", insert_axes, kFpga},
  };
}

}  // namespace avocet::importers::paddle
