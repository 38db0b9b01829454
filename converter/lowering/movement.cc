#include "converter/lowering/movement.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"

namespace avocet::lowering {
namespace {

bool contains(const Shape& axes, int64_t axis) { return std::ranges::count(axes, axis) > 0; }

ValueId product_of_sizes(Builder& b, ValueId x, const Shape& axes) {
  return reduce(b, ReduceKind::kProduct, sizes_of(b, x, axes), {0}, true);
}

// The first axis is copied, so that the sizes are constant when only the batch is open.
ValueId reshape_each_image(Builder& b, ValueId x, std::vector<ValueId> sizes) {
  sizes.insert(sizes.begin(), b.integers({0}));
  return b.add(Reshape{}, {x, join_sizes(b, std::move(sizes))});
}

void check_blocks(const Builder& b, ValueId x, int64_t block) {
  require(rank_of(b, x) == 4, "its input must have rank 4, not {}", rank_of(b, x));
  require(block > 0 && block < (1 << 15), "a block size of {} is out of range", block);
}

}  // namespace

int64_t rank_of(const Builder& b, ValueId x) { return b.type(x).rank(); }

int64_t resolve_axis_index(int64_t axis, int64_t rank) {
  require(axis >= -rank && axis < rank, "there is no axis {} in a tensor of rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Shape resolve_axis_indices(Shape axes, int64_t rank) {
  for (int64_t& axis : axes) axis = resolve_axis_index(axis, rank);
  return axes;
}

Shape axis_range(int64_t first, int64_t end) {
  Shape axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

int64_t fixed_size(const Builder& b, ValueId x, int64_t axis) {
  const int64_t size = b.shape(x)[resolve_axis_index(axis, rank_of(b, x))];
  if (size == kOpen) {
    throw Error(fmt::format("axis {} of a tensor of shape {} must have a fixed size", axis, to_string(b.shape(x))),
                "give the model's inputs fixed shapes with --shape NAME=1x3x224x224");
  }
  return size;
}

ValueId sizes_of(Builder& b, ValueId x, const Shape& axes) { return gather(b, b.add(ShapeOf{}, {x}), axes, 0); }

ValueId join_sizes(Builder& b, std::vector<ValueId> parts) {
  if (parts.empty()) return b.integers({});
  for (ValueId& part : parts) {
    require(!is_float(b.type(part).dtype), "sizes must be integers");
    part = cast(b, rank_of(b, part) == 1 ? part : reshape(b, part, {-1}), DType::kInt64);
  }
  return concat(b, std::move(parts), 0);
}

ValueId reshape(Builder& b, ValueId x, const Shape& sizes) { return b.add(Reshape{}, {x, b.integers(sizes)}); }

ValueId reshape_to(Builder& b, ValueId x, ValueId sizes) {
  return b.add(Reshape{.copy_zeros = false}, {x, join_sizes(b, {sizes})});
}

ValueId reshape_like(Builder& b, ValueId x, ValueId like) { return reshape_to(b, x, b.add(ShapeOf{}, {like})); }

ValueId broadcast_like(Builder& b, ValueId x, ValueId like) {
  return b.add(Broadcast{}, {x, b.add(ShapeOf{}, {like})});
}

ValueId regroup(Builder& b, ValueId x, const std::vector<Shape>& groups) {
  const Shape& shape = b.shape(x);
  // In an empty tensor a size of 0 means just that, and -1 is ambiguous.
  const bool is_empty = contains(shape, 0);
  bool remainder_is_free = !is_empty;
  std::vector<ValueId> sizes;
  for (const Shape& group : groups) {
    Shape merged;
    for (const int64_t axis : group) merged.push_back(shape[resolve_axis_index(axis, std::ssize(shape))]);
    if (is_static(merged)) {
      sizes.push_back(b.integers({element_count(merged)}));
    } else if (!is_empty && group == Shape{std::ssize(sizes)}) {
      sizes.push_back(b.integers({0}));
    } else if (std::exchange(remainder_is_free, false)) {
      sizes.push_back(b.integers({-1}));
    } else {
      sizes.push_back(product_of_sizes(b, x, group));
    }
  }
  return b.add(Reshape{.copy_zeros = !is_empty}, {x, join_sizes(b, std::move(sizes))});
}

ValueId merge_axes(Builder& b, ValueId x, int64_t first, int64_t end) {
  if (end == first + 1) return x;
  std::vector<Shape> groups;
  for (const int64_t axis : axis_range(0, first)) groups.push_back({axis});
  groups.push_back(axis_range(first, end));
  for (const int64_t axis : axis_range(end, rank_of(b, x))) groups.push_back({axis});
  return regroup(b, x, groups);
}

ValueId ravel(Builder& b, ValueId x) { return merge_axes(b, x, 0, rank_of(b, x)); }

ValueId flatten(Builder& b, ValueId x, int64_t axis) {
  const int64_t rank = rank_of(b, x);
  if (axis != rank) axis = resolve_axis_index(axis, rank);
  if (axis == 1 && rank == 2) return x;
  return regroup(b, x, {axis_range(0, axis), axis_range(axis, rank)});
}

ValueId squeeze(Builder& b, ValueId x, const std::optional<Shape>& axes) {
  const int64_t rank = rank_of(b, x);
  const Shape named = resolve_axis_indices(axes.value_or(Shape{}), rank);
  std::vector<Shape> groups;
  for (int64_t axis = 0; axis < rank; ++axis) {
    const int64_t size = b.shape(x)[axis];
    if (axes ? !contains(named, axis) : fixed_size(b, x, axis) != 1) {
      groups.push_back({axis});
    } else {
      require(size == 1 || size == kOpen, "it cannot remove axis {}, whose size is {}", axis, size);
    }
  }
  return std::ssize(groups) == rank ? x : regroup(b, x, groups);
}

ValueId unsqueeze(Builder& b, ValueId x, const Shape& axes) {
  if (axes.empty()) return x;
  const int64_t rank = rank_of(b, x) + std::ssize(axes);
  require(rank <= kMaxRank, "a tensor of rank {} exceeds the limit of {}", rank, kMaxRank);
  const Shape added = resolve_axis_indices(axes, rank);
  std::vector<Shape> groups;
  groups.reserve(rank);
  int64_t next = 0;
  for (int64_t axis = 0; axis < rank; ++axis) groups.push_back(contains(added, axis) ? Shape{} : Shape{next++});
  return regroup(b, x, groups);
}

ValueId align_at(Builder& b, ValueId x, int64_t axis, int64_t rank) {
  return unsqueeze(b, x, axis_range(rank_of(b, x), rank - resolve_axis_index(axis, rank)));
}

ValueId transpose(Builder& b, ValueId x, Shape permutation) {
  return b.add(Transpose{resolve_axis_indices(std::move(permutation), rank_of(b, x))}, {x});
}

ValueId move_axis(Builder& b, ValueId x, int64_t from, int64_t to) {
  const int64_t rank = rank_of(b, x);
  Shape permutation = axis_range(0, rank);
  std::erase(permutation, resolve_axis_index(from, rank));
  permutation.insert(permutation.begin() + resolve_axis_index(to, rank), from);
  return transpose(b, x, permutation);
}

ValueId to_channels_last(Builder& b, ValueId x) {
  Shape permutation = axis_range(2, rank_of(b, x));
  permutation.insert(permutation.begin(), 0);
  permutation.push_back(1);
  return transpose(b, x, permutation);
}

ValueId to_channels_first(Builder& b, ValueId x) {
  Shape permutation = axis_range(1, rank_of(b, x) - 1);
  permutation.insert(permutation.begin(), {0, -1});
  return transpose(b, x, permutation);
}

ValueId concat(Builder& b, std::vector<ValueId> parts, int64_t axis) {
  require(!parts.empty(), "it has no inputs");
  const Concat op{resolve_axis_index(axis, rank_of(b, parts[0]))};
  return parts.size() == 1 ? parts[0] : b.add(op, std::move(parts));
}

ValueId stack(Builder& b, std::vector<ValueId> parts, int64_t axis) {
  for (ValueId& part : parts) part = unsqueeze(b, part, {axis});
  return concat(b, std::move(parts), axis);
}

ValueId reverse(Builder& b, ValueId x, const Shape& axes) {
  const Shape backwards(axes.size(), -1);
  return slice(b, x, axes, b.integers(backwards), b.integers(Shape(axes.size(), -kEnd)), backwards);
}

ValueId gather(Builder& b, ValueId x, const Shape& indices, int64_t axis) {
  return b.add(Gather{resolve_axis_index(axis, rank_of(b, x))}, {x, b.integers(indices)});
}

ValueId slice(Builder& b, ValueId x, int64_t axis, int64_t start, int64_t end) {
  return slice(b, x, {axis}, b.integers({start}), b.integers({end}), {});
}

ValueId slice(Builder& b, ValueId x, const Shape& axes, ValueId starts, ValueId ends, Shape steps) {
  if (steps.empty()) steps.assign(axes.size(), 1);
  // No axis is longer, so a larger step selects the same elements.
  for (int64_t& step : steps) step = std::clamp(step, -kMaxElements, kMaxElements);
  return b.add(Slice{resolve_axis_indices(axes, rank_of(b, x)), std::move(steps)},
               {x, join_sizes(b, {starts}), join_sizes(b, {ends})});
}

std::vector<ValueId> split(Builder& b, ValueId x, int64_t axis, ValueId sizes) {
  sizes = join_sizes(b, {sizes});
  const int64_t count = fixed_size(b, sizes, 0);
  constexpr int64_t kMostParts = 1 << 16;
  require(count <= kMostParts, "{} parts exceed the limit of {}", count, kMostParts);
  std::vector<ValueId> parts;
  ValueId start = b.integers({0});
  for (int64_t i = 0; i < count; ++i) {
    const ValueId end = add(b, start, gather(b, sizes, {i}, 0));
    parts.push_back(slice(b, x, {axis}, std::exchange(start, end), end, {}));
  }
  const Tensor* total = b.constant_of(start);
  if (const int64_t size = b.shape(x)[resolve_axis_index(axis, rank_of(b, x))]; total != nullptr && size != kOpen) {
    require(total->to_integers()[0] == size, "its parts do not add up to an axis of {}", size);
  }
  return parts;
}

std::vector<ValueId> split_evenly(Builder& b, ValueId x, int64_t axis, int64_t count) {
  require(count > 0, "it has no outputs");
  const ValueId size = sizes_of(b, x, {axis});
  const ValueId each = divide(b, add(b, size, b.integers({count - 1})), b.integers({count}));
  std::vector<ValueId> sizes(count - 1, each);
  sizes.push_back(subtract(b, size, multiply(b, each, b.integers({count - 1}))));
  return split(b, x, axis, join_sizes(b, std::move(sizes)));
}

ValueId pad(Builder& b, ValueId x, const Shape& axes, ValueId pads, Pad how) {
  const int64_t rank = rank_of(b, x);
  const int64_t count = std::ssize(axes);
  pads = join_sizes(b, {pads, b.integers({0})});
  require(fixed_size(b, pads, 0) == 2 * count + 1, "it needs {} pads", 2 * count);
  Shape sources(2 * rank, 2 * count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t axis = resolve_axis_index(axes[i], rank);
    sources[axis] = i;
    sources[rank + axis] = count + i;
  }
  return b.add(how, {x, gather(b, pads, sources, 0)});
}

ValueId tile(Builder& b, ValueId x, ValueId repeats) {
  const int64_t rank = rank_of(b, x);
  repeats = join_sizes(b, {repeats});
  require(fixed_size(b, repeats, 0) == rank, "it needs {} repeat counts", rank);
  // One axis at a time, since all at once would double the rank.
  for (int64_t axis = 0; axis < rank; ++axis) {
    const ValueId count = gather(b, repeats, {axis}, 0);
    if (b.known_elements(count) == PartialList{1}) continue;
    const ValueId target = join_sizes(b, {count, b.integers(Shape(rank - axis, 1))});
    std::vector<Shape> groups;
    for (const int64_t kept : axis_range(0, rank)) groups.push_back({kept < axis ? kept : kept + 1});
    groups[axis] = {axis, axis + 1};
    x = regroup(b, b.add(Broadcast{}, {unsqueeze(b, x, {axis}), target}), groups);
  }
  return x;
}

ValueId count_up_to(Builder& b, ValueId count) {
  return b.add(Range{}, {b.integers({0}), join_sizes(b, {count}), b.integers({1})});
}

ValueId indices_along(Builder& b, ValueId x, int64_t axis) { return count_up_to(b, sizes_of(b, x, {axis})); }

ValueId shuffle_channels(Builder& b, ValueId x, int64_t axis, int64_t groups) {
  const int64_t channels = fixed_size(b, x, axis);
  require(groups > 0 && channels % groups == 0, "{} channels do not divide into {} groups", channels, groups);
  const ValueId order = reshape(b, transpose(b, reshape(b, indices_along(b, x, axis), {groups, -1}), {1, 0}), {-1});
  return b.add(Gather{resolve_axis_index(axis, rank_of(b, x))}, {x, order});
}

ValueId depth_to_space(Builder& b, ValueId x, int64_t block, BlockOrder order) {
  check_blocks(b, x, block);
  const ValueId depth = divide(b, sizes_of(b, x, {1}), b.integers({block * block}));
  const ValueId sides = b.integers({block, block});
  const bool block_major = order == BlockOrder::kBlockMajor;
  const ValueId channels = join_sizes(b, {block_major ? sides : depth, block_major ? depth : sides});
  const ValueId parts = reshape_each_image(b, x, {channels, sizes_of(b, x, {2, 3})});
  const ValueId moved = transpose(b, parts, block_major ? Shape{0, 3, 4, 1, 5, 2} : Shape{0, 1, 4, 2, 5, 3});
  return regroup(b, moved, {{0}, {1}, {2, 3}, {4, 5}});
}

ValueId space_to_depth(Builder& b, ValueId x, int64_t block, BlockOrder order) {
  check_blocks(b, x, block);
  const ValueId side = b.integers({block});
  const auto blocks_along = [&](int64_t axis) { return divide(b, sizes_of(b, x, {axis}), side); };
  const ValueId parts = reshape_each_image(b, x, {sizes_of(b, x, {1}), blocks_along(2), side, blocks_along(3), side});
  const ValueId moved =
      transpose(b, parts, order == BlockOrder::kBlockMajor ? Shape{0, 3, 5, 1, 2, 4} : Shape{0, 1, 3, 5, 2, 4});
  return regroup(b, moved, {{0}, {1, 2, 3}, {4}, {5}});
}

}  // namespace avocet::lowering
