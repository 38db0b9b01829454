// Paddle's operators that rearrange elements.
#include "converter/importers/paddle/operators.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

Results change_shape(Builder& b, Operation& node) {
  return b.add(Reshape{}, {node.input("X"), read_list(b, node, "shape", {"ShapeTensor", "Shape"})});
}

Results permute(Builder& b, Operation& node) { return transpose(b, node.input("X"), node.integers("axis")); }

Results to_matrix(Builder& b, Operation& node) { return flatten(b, node.input("X"), node.integer("axis", 1)); }

Results flatten_range(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t rank = rank_of(b, x);
  const int64_t first = resolve_axis_index(node.integer("start_axis", 1), std::max<int64_t>(rank, 1));
  const int64_t last = resolve_axis_index(node.integer("stop_axis", 1), std::max<int64_t>(rank, 1));
  require(first <= last, "its range of axes is empty");
  return rank == 0 ? ravel(b, x) : merge_axes(b, x, first, last + 1);
}

// A named axis whose size is not 1 stays.
Results remove_axes(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const Shape named = read_constant_list(b, node, "axes");
  if (named.empty() || rank_of(b, x) == 0) return squeeze(b, x, std::nullopt);
  Shape axes = resolve_axis_indices(named, rank_of(b, x));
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

Results join(Builder& b, Operation& node) { return concat(b, node.inputs("X"), read_axis(b, node, 0, "AxisTensor")); }

Results split_up(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t axis = read_axis(b, node, 0, "AxisTensor");
  const ValueId sections = read_list(b, node, "sections", {"SectionsTensorList"});
  std::vector<ValueId> parts;
  if (node.integer("num", 0) > 0) {
    parts = split_evenly(b, x, axis, node.output_count("Out"));
  } else {
    // What the sum lacks, added to a -1, makes that section the remainder.
    const ValueId lack = subtract(b, sizes_of(b, x, {axis}), reduce(b, ReduceKind::kSum, sections, {0}, true));
    std::vector<ValueId> sizes;
    for (int64_t i = 0; i < node.output_count("Out"); ++i) {
      const ValueId size = gather(b, sections, {i}, 0);
      const bool is_given = b.constant_of(size) != nullptr && constant_number(b, size, "section") >= 0;
      sizes.push_back(is_given ? size : select(b, equal(b, size, b.integers({-1})), add(b, size, lack), size));
    }
    parts = split(b, x, axis, join_sizes(b, std::move(sizes)));
  }
  Variables results;
  for (const ValueId part : parts) results.emplace_back(part, axis == 0 ? Variables() : node.variable("X").sides);
  return results;
}

Results unstack(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t axis = node.integer("axis", 0);
  std::vector<ValueId> parts;
  parts.reserve(node.output_count());
  for (int64_t i = 0; i < node.output_count(); ++i)
    parts.push_back(squeeze(b, slice(b, x, axis, i, i + 1), Shape{axis}));
  return parts;
}

Results meshgrid(Builder& b, Operation& node) {
  std::vector<ValueId> lines = node.inputs("X");
  std::vector<ValueId> sizes;
  sizes.reserve(lines.size());
  for (ValueId& line : lines) sizes.push_back(sizes_of(b, line = ravel(b, line), {0}));
  const ValueId shape = join_sizes(b, std::move(sizes));
  for (int64_t axis = 0; axis < std::ssize(lines); ++axis) {
    lines[axis] = b.add(Broadcast{}, {align_at(b, lines[axis], axis, std::ssize(lines)), shape});
  }
  return lines;
}

// Applies a change of the first axis to the list of an array's elements.
Variable rearrange_array(const Variable& array, const std::function<ValueId(ValueId)>& change) {
  Variable result = TensorArray{change(array.array().stack), change(array.array().shapes), array.array().element};
  for (const Variable& side : array.sides) result.sides.push_back(rearrange_array(side, change));
  return result;
}

// A Slice has a fixed step, so one that is computed picks from the whole range in its direction.
ValueId slice_by_step(Builder& b, ValueId x, int64_t axis, ValueId start, ValueId end, ValueId step) {
  const ValueId all = indices_along(b, x, axis);
  const ValueId none = b.integers({0});
  const ValueId is_forward = less(b, none, step);
  const auto run = [&](int64_t direction, ValueId is_taken) {
    return slice(b, all, {0}, start, select(b, is_taken, end, start), {direction});
  };
  const ValueId range = concat(b, {run(1, is_forward), run(-1, logical_not(b, is_forward))}, 0);
  const ValueId picks = b.add(Range{}, {none, sizes_of(b, range, {0}), unary(b, UnaryKind::kAbs, step)});
  return take(b, x, take(b, range, picks, 0), axis);
}

Results slice_of(Builder& b, Operation& node) {
  const Variable input = node.variable("Input");
  const ValueId starts = read_list(b, node, "starts", {"StartsTensor", "StartsTensorList"});
  const ValueId ends = read_list(b, node, "ends", {"EndsTensor", "EndsTensorList"});
  const Shape axes = node.integers("axes");
  const Shape removed = node.integers("decrease_axis");
  ValueId steps = read_list(b, node, "strides", {"StridesTensor", "StridesTensorList"});
  if (b.shape(steps) == Shape{0}) steps = b.integers(Shape(axes.size(), 1));
  require(axes.size() <= kMaxRank, "it has more than {} axes", kMaxRank);
  std::vector<ValueId> python_ends;
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    // x[-1] is the range from -1 to 0.
    const auto is_last = [&](ValueId list) { return equal(b, gather(b, list, {i}, 0), b.integers({-1})); };
    const ValueId given = gather(b, ends, {i}, 0);
    ValueId end =
        std::ranges::count(removed, axes[i]) > 0 ? select(b, is_last(starts), b.integers({kEnd}), given) : given;
    const ValueId is_backward = less(b, gather(b, steps, {i}, 0), b.integers({0}));
    if (b.constant_of(is_backward) == nullptr || constant_number(b, is_backward, "stride") != 0) {
      // Going backwards, until Paddle 3 it is -1 that lies before the start, and no other end does.
      const ValueId first =
          scale(b, sizes_of(b, input.is_tensor() ? input.tensor() : input.array().stack, {axes[i]}), -1);
      const ValueId old_end = select(b, is_last(ends), b.integers({-kEnd}), binary(b, BinaryKind::kMax, given, first));
      end = select(b, is_backward, node.version() >= kPaddle3 ? given : old_end, end);
    }
    python_ends.push_back(end);
  }
  const auto cut = [&](ValueId x) {
    if (const Tensor* known = b.constant_of(steps))
      return slice(b, x, axes, starts, join_sizes(b, python_ends), known->to_integers());
    for (int64_t i = 0; i < std::ssize(axes); ++i) {
      x = slice_by_step(b, x, axes[i], gather(b, starts, {i}, 0), python_ends[i], gather(b, steps, {i}, 0));
    }
    return x;
  };
  if (input.is_tensor()) return squeeze(b, cut(input.tensor()), removed);
  return removed.empty() ? rearrange_array(input, cut) : array_read(b, input, starts);
}

Results flip(Builder& b, Operation& node) {
  const Shape axes = read_constant_list(b, node, "axis");
  const Variable x = node.variable("X");
  const auto reversed = [&](ValueId tensor) { return rank_of(b, tensor) == 0 ? tensor : reverse(b, tensor, axes); };
  return x.is_tensor() ? reversed(x.tensor()) : rearrange_array(x, reversed);
}

// A size of -1 takes the rest of its axis.
Results crop(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  ValueId sizes = read_list(b, node, "shape", {"ShapeTensor", "Shape"});
  if (const auto like = node.optional_input("Y")) sizes = b.add(ShapeOf{}, {*like});
  ValueId starts = read_list(b, node, "offsets", {"OffsetsTensor", "Offsets"});
  if (b.shape(starts) == Shape{0}) starts = b.integers(Shape(rank_of(b, x), 0));
  const ValueId ends = select(b, less(b, sizes, b.integers({0})), b.integers({kEnd}), add(b, starts, sizes));
  return slice(b, x, axis_range(0, rank_of(b, x)), starts, ends, {});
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

Results pad_all(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const Shape axes = axis_range(0, rank_of(b, x));
  const ValueId pads = transpose(b, reshape(b, read_list(b, node, "paddings"), {-1, 2}), {1, 0});
  const ValueId value = read_number(b, node, "pad_value", 0, b.type(x).dtype);
  if (b.constant_of(value) != nullptr) return pad(b, x, axes, pads, {.value = constant_number(b, value, "value")});
  return select(b, pad(b, broadcast_like(b, truth(b, true), x), axes, pads, {}), pad(b, x, axes, pads, {}), value);
}

// A size of -1 keeps the input's, as a size of 1 does when broadcasting.
ValueId expand_to(Builder& b, ValueId x, ValueId sizes) {
  std::vector<ValueId> target;
  for (int64_t i = 0; i < std::min<int64_t>(fixed_size(b, sizes, 0), kMaxRank + 1); ++i) {
    target.push_back(unary(b, UnaryKind::kAbs, gather(b, sizes, {i}, 0)));
  }
  return b.add(Broadcast{}, {x, join_sizes(b, std::move(target))});
}

Results expand(Builder& b, Operation& node) {
  return expand_to(b, node.input("X"), read_list(b, node, "shape", {"Shape", "expand_shapes_tensor"}));
}

Results expand_like(Builder& b, Operation& node) {
  const ValueId sizes = read_list(b, node, "target_shape");
  const std::optional<ValueId> like = node.optional_input("Y");
  return like ? broadcast_like(b, node.input("X"), *like) : expand_to(b, node.input("X"), sizes);
}

// The shorter of the shape and the counts gains leading ones.
ValueId repeat(Builder& b, ValueId x, ValueId counts) {
  const int64_t extra = std::min<int64_t>(fixed_size(b, counts, 0), kMaxRank + 1) - rank_of(b, x);
  return tile(b, unsqueeze(b, x, axis_range(0, extra)),
              join_sizes(b, {b.integers(Shape(std::max<int64_t>(-extra, 0), 1)), counts}));
}

Results repeat_times(Builder& b, Operation& node) {
  return repeat(b, node.input("X"), read_list(b, node, "repeat_times", {"RepeatTimes", "repeat_times_tensor"}));
}

Results expand_times(Builder& b, Operation& node) {
  return repeat(b, node.input("X"), read_list(b, node, "expand_times", {"ExpandTimes", "expand_times_tensor"}));
}

Results repeat_like(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const ValueId like = node.input(node.optional_input("Target") ? "Target" : "target_tensor");
  return tile(b, x, divide(b, b.add(ShapeOf{}, {like}), b.add(ShapeOf{}, {x})));
}

Results shuffle_channel(Builder& b, Operation& node) {
  return shuffle_channels(b, node.input("X"), 1, node.integer("group", 1));
}

Results channel_shuffle(Builder& b, Operation& node) {
  return shuffle_channels(b, node.input("X"), channel_axis(node), node.integer("groups", 1));
}

ValueId pixel_shuffle(Builder& b, Operation& node, ValueId x) {
  return depth_to_space(b, x, node.integer("upscale_factor", 1), BlockOrder::kChannelMajor);
}

}  // namespace

std::vector<Operator> movement_operators() {
  return {
      {"channel_shuffle", channel_shuffle, kFpga},
      {"concat", join, kFpga},
      {"crop", crop, kFpga},
      {"crop_tensor", crop, kFpga},
      {"expand", expand_times, kFpga},
      {"expand_as", repeat_like, kFpga},
      {"expand_as_v2", expand_like, kFpga},
      {"expand_v2", expand, kFpga},
      {"flatten", to_matrix, kFpga, "inplace"},
      {"flatten2", to_matrix, kFpga, "inplace"},
      {"flatten_contiguous_range", flatten_range, kFpga},
      {"flip", flip, kFpga},
      {"meshgrid", meshgrid},
      {"pad", pad_all, kFpga},
      {"pad2d", pad_spatial<2>, kFpga},
      {"pad3d", pad_spatial<3>, kFpga},
      {"pixel_shuffle", in_any_layout<pixel_shuffle>, kFpga},
      {"reshape", change_shape, kFpga, "inplace"},
      {"reshape2", change_shape, kFpga, "inplace"},
      {"reverse", flip, kFpga},
      {"shuffle_channel", shuffle_channel, kFpga},
      {"slice", slice_of, kFpga, "infer_flags"},
      {"split", split_up, kFpga},
      {"squeeze", remove_axes, kFpga, "inplace"},
      {"squeeze2", remove_axes, kFpga, "inplace"},
      {"stack", [](Builder& b, Operation& n) -> Results { return stack(b, n.inputs("X"), n.integer("axis", 0)); },
       kFpga, "", "Y"},
      {"strided_slice", slice_of, kFpga, "infer_flags"},
      {"tile", repeat_times, kFpga},
      {"transpose", permute, kFpga, "data_format"},
      {"transpose2", permute, kFpga, "data_format"},
      {"unbind", unstack, kFpga},
      {"unsqueeze", insert_axes, kFpga, "inplace"},
      {"unsqueeze2", insert_axes, kFpga, "inplace"},
      {"unstack", unstack, kFpga, "num", "Y"},
  };
}

}  // namespace avocet::importers::paddle
