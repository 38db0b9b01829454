// Lowerings that rearrange elements. Axes may be negative, and dimensions open, unless stated.
#pragma once

#include "graph/builder.h"

namespace avocet::lowering {

// The end of a slice that runs to the end of its axis.
inline constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

int64_t rank_of(const Builder& b, ValueId x);

// From 0 to rank - 1. Throws if there is no such axis.
int64_t resolve_axis_index(int64_t axis, int64_t rank);
Shape resolve_axis_indices(Shape axes, int64_t rank);

// first, first + 1, ..., end - 1.
Shape axis_range(int64_t first, int64_t end);

// Throws if the dimension is open.
int64_t fixed_size(const Builder& b, ValueId x, int64_t axis);

// The dimensions of these axes as an int64 list, which is a constant if they are static.
ValueId sizes_of(Builder& b, ValueId x, const Shape& axes);

// The elements of integer scalars and lists as one int64 list.
ValueId join_sizes(Builder& b, std::vector<ValueId> parts);

// A size of 0 keeps x's on that axis, and one size may be -1.
ValueId reshape(Builder& b, ValueId x, const Shape& sizes);

// `sizes` is an integer list, in which 0 is a size like any other.
ValueId reshape_to(Builder& b, ValueId x, ValueId sizes);
ValueId reshape_like(Builder& b, ValueId x, ValueId like);
ValueId broadcast_like(Builder& b, ValueId x, ValueId like);

// Each axis of the result merges one group of x's axes; an empty group makes an axis of size 1.
ValueId regroup(Builder& b, ValueId x, const std::vector<Shape>& groups);

// Makes one axis of those from `first` to before `end`.
ValueId merge_axes(Builder& b, ValueId x, int64_t first, int64_t end);

// To a list.
ValueId ravel(Builder& b, ValueId x);

// To a matrix whose rows are the axes before `axis`.
ValueId flatten(Builder& b, ValueId x, int64_t axis);

// With no `axes`, every axis of size 1 goes.
ValueId squeeze(Builder& b, ValueId x, const std::optional<Shape>& axes);

// `axes` are positions in the result.
ValueId unsqueeze(Builder& b, ValueId x, const Shape& axes);

// Appends axes of size 1, so that x broadcasts from `axis` on in a tensor of `rank`.
ValueId align_at(Builder& b, ValueId x, int64_t axis, int64_t rank);

ValueId transpose(Builder& b, ValueId x, Shape permutation);
ValueId move_axis(Builder& b, ValueId x, int64_t from, int64_t to);
ValueId to_channels_last(Builder& b, ValueId x);
ValueId to_channels_first(Builder& b, ValueId x);

ValueId concat(Builder& b, std::vector<ValueId> parts, int64_t axis);
ValueId stack(Builder& b, std::vector<ValueId> parts, int64_t axis);
ValueId reverse(Builder& b, ValueId x, const Shape& axes);
ValueId gather(Builder& b, ValueId x, const Shape& indices, int64_t axis);
ValueId slice(Builder& b, ValueId x, int64_t axis, int64_t start, int64_t end);

// `starts` and `ends` are integer lists. With no `steps`, each is 1.
ValueId slice(Builder& b, ValueId x, const Shape& axes, ValueId starts, ValueId ends, Shape steps);

// `sizes` is an integer list of known length.
std::vector<ValueId> split(Builder& b, ValueId x, int64_t axis, ValueId sizes);

// Into parts of ceil(size / count), the last of which may be smaller.
std::vector<ValueId> split_evenly(Builder& b, ValueId x, int64_t axis, int64_t count);

// `pads` is an integer list: those before each of `axes`, then those after.
ValueId pad(Builder& b, ValueId x, const Shape& axes, ValueId pads, Pad how);

// `repeats` is an integer list with an entry for each axis.
ValueId tile(Builder& b, ValueId x, ValueId repeats);

// 0, 1, ..., count - 1 as an int64 list. `count` is an integer tensor of one element.
ValueId count_up_to(Builder& b, ValueId count);

// 0, 1, ... for each index of an axis of x, as an int64 list.
ValueId indices_along(Builder& b, ValueId x, int64_t axis);

// Reads the channels on `axis` as [groups, rest], and writes them as [rest, groups].
ValueId shuffle_channels(Builder& b, ValueId x, int64_t axis, int64_t groups);

// Whether the position within a block is the slower or the faster part of a channel's index.
enum class BlockOrder { kBlockMajor, kChannelMajor };

// x is [N, C, H, W].
ValueId depth_to_space(Builder& b, ValueId x, int64_t block, BlockOrder order);
ValueId space_to_depth(Builder& b, ValueId x, int64_t block, BlockOrder order);

}  // namespace avocet::lowering
