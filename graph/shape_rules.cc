#include "graph/shape_rules.h"

#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/softmax.h"
#include "graph/geometry.h"
#include "graph/operands.h"

namespace avocet {
namespace {

constexpr int64_t kMaxWindowExtent = 1 << 20;

using Operands = CheckedOperands;

TensorType with_shape(const TensorType& type, Shape shape) { return {type.dtype, std::move(shape), type.quantization}; }

bool agree(int64_t a, int64_t b) { return a == b || a == kOpen || b == kOpen; }

void check_axes(std::span<const int64_t> axes, int64_t rank) {
  std::array<bool, kMaxRank> seen{};
  for (const int64_t axis : axes) {
    require(axis >= 0 && axis < rank, "there is no axis {} in a tensor of rank {}", axis, rank);
    require(!std::exchange(seen[axis], true), "axis {} is named twice", axis);
  }
}

void check_axis(int64_t axis, int64_t rank) { check_axes({&axis, 1}, rank); }

void check_same_elements(const TensorType& a, const TensorType& b) {
  if (a.dtype != b.dtype) fail("its operands differ in type: {} and {}", name_of(a.dtype), name_of(b.dtype));
  require(a.quantization == b.quantization, "its operands differ in quantisation");
}

int64_t dimension(std::optional<int64_t> size) {
  require(!size || *size >= 0, "the size {} is negative", size.value_or(0));
  return size.value_or(kOpen);
}

TensorType requantized(const Requantize& requantize, Shape shape, size_t rescales) {
  require(requantize.rescales.size() == rescales, "it needs {} rescales, not {}", rescales, requantize.rescales.size());
  require(requantize.result.is_per_tensor(), "its result must have one scale");
  require(-128 <= requantize.min && requantize.min <= requantize.max && requantize.max <= 127,
          "its result's range lies outside int8");
  return {DType::kInt8, std::move(shape), requantize.result};
}

// The shape of a windowed result, with x's channels.
Shape slide(const Window& window, const TensorType& x, bool transposed = false) {
  const size_t rank = window.kernel.size();
  require(rank <= 3 && x.shape.size() == rank + 2, "a window of {} axes cannot slide over a tensor of rank {}", rank,
          x.rank());
  const auto check = [&](const Shape& list, int64_t least, std::string_view what) {
    const auto in_range = [&](int64_t entry) { return entry >= least && entry <= kMaxWindowExtent; };
    require(list.size() == rank && std::ranges::all_of(list, in_range), "it needs {} {} from {} to {}", rank, what,
            least, kMaxWindowExtent);
  };
  check(window.kernel, 0, "kernel sizes");
  check(window.strides, 1, "strides");
  check(window.dilations, 1, "dilations");
  check(window.pads_before, transposed ? -kMaxWindowExtent : 0, "pads");
  check(window.pads_after, transposed ? -kMaxWindowExtent : 0, "pads");
  Shape shape = x.shape;
  for (size_t axis = 0; axis < rank; ++axis) {
    int64_t& size = shape[axis + 1];
    if (size != kOpen) {
      size = (transposed ? resolve_transposed_axis : resolve_axis)(window, axis, size).output;
    } else if (window.kernel[axis] == 0 && window.padding == Padding::kExplicit &&
               window.pads_before[axis] + window.pads_after[axis] == 0) {
      size = 1;
    }
  }
  return shape;
}

Shape convolve(const Window& window, int64_t groups, const Operands& in, bool transposed) {
  in.count(3);
  Shape shape = slide(window, in.type(0), transposed);
  const Shape& weights = in.type(1).shape;
  require(weights.size() == shape.size() && std::ranges::all_of(weights, [](int64_t size) { return size > 0; }) &&
              std::equal(window.kernel.begin(), window.kernel.end(), weights.begin() + 1),
          "its weights, {}, do not match its window", to_string(weights));
  require(groups > 0 && weights[0] % groups == 0, "{} output channels do not divide into {} groups", weights[0],
          groups);
  require(agree(shape.back(), weights.back() * groups), "its input has {} channels, but its weights take {}",
          shape.back(), weights.back() * groups);
  require(in.type(2).shape == Shape{weights[0]}, "its bias must have {} elements", weights[0]);
  shape.back() = weights[0];
  return shape;
}

TensorType float_result(const Operands& in, Shape shape) {
  for (size_t i = 0; i < in.size(); ++i) in.plain(i, DType::kFloat32);
  return {.shape = std::move(shape)};
}

TensorType convolution_result(const std::optional<Requantize>& requantize, const Operands& in, const Shape& shape) {
  if (!requantize) return float_result(in, shape);
  in.activation(0);
  require(in.type(1).dtype == DType::kInt8 && in.constant(1) != nullptr && in.type(2).dtype == DType::kInt32 &&
              in.constant(2) != nullptr,
          "it needs constant int8 weights and a constant int32 bias");
  return requantized(*requantize, shape, shape.back());
}

TensorType rule(const Conv& op, const Operands& in) {
  return convolution_result(op.requantize, in, convolve(op.window, op.groups, in, false));
}

TensorType rule(const ConvTranspose& op, const Operands& in) {
  require(op.window.padding == Padding::kExplicit, "its padding must be explicit");
  return convolution_result(op.requantize, in, convolve(op.window, op.groups, in, true));
}

TensorType rule(const MatMul& op, const Operands& in) {
  in.count(2);
  if (!op.requantize) check_same_elements(in.plain(0), in.plain(1));
  const std::span<const int64_t> a = in.type(0).shape;
  const std::span<const int64_t> b = in.type(1).shape;
  require(a.size() >= 2 && b.size() >= 2 && agree(a.back(), b[b.size() - 2]), "it cannot multiply {} by {}",
          to_string(a), to_string(b));
  Shape shape = broadcast_shapes(a.first(a.size() - 2), b.first(b.size() - 2));
  shape.insert(shape.end(), {a[a.size() - 2], b.back()});
  if (!op.requantize) return with_shape(in.type(0), shape);
  in.activation(0);
  in.activation(1);
  require(a.back() <= kMaxProductDepth, "an integer product sums at most {} terms", kMaxProductDepth);
  return requantized(*op.requantize, shape, 1);
}

TensorType rule(const Pool& op, const Operands& in) {
  in.count(1);
  const TensorType& x = in.movable(0);
  Shape shape = slide(op.window, x);
  if (op.kind == PoolKind::kMax) {
    require(!op.requantize, "a maximum is not rescaled");
    return with_shape(x, shape);
  }
  if (!op.requantize) return float_result(in, std::move(shape));
  if (is_static(x.shape)) {
    Shape kernel;
    for (const WindowAxis& axis : resolve_window(op.window, x.shape).axes) kernel.push_back(axis.kernel);
    require(element_count(kernel) <= kMaxAverageCount, "an integer average takes at most {} values", kMaxAverageCount);
  }
  in.activation(0);
  return requantized(*op.requantize, shape, 1);
}

TensorType rule(const Unary& op, const Operands& in) {
  in.count(1);
  const DType dtype = in.plain(0).dtype;
  const bool exact = op.kind == UnaryKind::kAbs || op.kind == UnaryKind::kNeg || op.kind == UnaryKind::kSign;
  require(op.kind == UnaryKind::kNot ? dtype == DType::kBool : is_float(dtype) || (exact && dtype != DType::kBool),
          "it does not take {}", name_of(dtype));
  return in.type(0);
}

TensorType rule(const Binary& op, const Operands& in) {
  in.count(2);
  Shape shape = broadcast_shapes(in.type(0).shape, in.type(1).shape);
  if (!op.requantize) {
    const bool chooses = op.kind == BinaryKind::kMin || op.kind == BinaryKind::kMax;
    check_same_elements(chooses ? in.movable(0) : in.plain(0), in.type(1));
    const DType dtype = in.type(0).dtype;
    require(op.kind < BinaryKind::kAtan2 || is_float(dtype) == (op.kind == BinaryKind::kAtan2), "it does not take {}",
            name_of(dtype));
    return with_shape(in.type(0), shape);
  }
  in.activation(0);
  in.activation(1);
  require(op.kind == BinaryKind::kAdd || op.kind == BinaryKind::kSub || op.kind == BinaryKind::kMul,
          "only add, sub and mul have an integer form");
  return requantized(*op.requantize, shape, op.kind == BinaryKind::kMul ? 1 : 2);
}

TensorType rule(const Compare& /*op*/, const Operands& in) {
  in.count(2);
  check_same_elements(in.plain(0), in.plain(1));
  return {DType::kBool, broadcast_shapes(in.type(0).shape, in.type(1).shape)};
}

TensorType rule(const Select& /*op*/, const Operands& in) {
  in.count(3);
  check_same_elements(in.movable(1), in.movable(2));
  return with_shape(in.type(1), broadcast_shapes(in.plain(0, DType::kBool).shape,
                                                 broadcast_shapes(in.type(1).shape, in.type(2).shape)));
}

TensorType rule(const Clamp& op, const Operands& in) {
  in.count(1);
  require(is_float(in.plain(0).dtype), "it takes floats");
  require(!std::isnan(op.min) && !std::isnan(op.max), "a bound is not a number");
  return in.type(0);
}

TensorType rule(const Cast& op, const Operands& in) {
  in.count(1);
  return {op.to, in.plain(0).shape};
}

TensorType rule(const Reduce& op, const Operands& in) {
  in.count(1);
  const TensorType& x = in.plain(0);
  check_axes(op.axes, x.rank());
  Shape shape;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const bool reduced = std::ranges::count(op.axes, axis) > 0;
    if (!reduced || op.keep_axes) shape.push_back(reduced ? 1 : x.shape[axis]);
  }
  return with_shape(x, shape);
}

TensorType rule(const ArgReduce& op, const Operands& in) {
  in.count(1);
  Shape shape = in.movable(0).shape;
  check_axis(op.axis, std::ssize(shape));
  require(std::exchange(shape[op.axis], 1) != 0, "its axis is empty");
  return {DType::kInt64, shape};
}

TensorType rule(const Cumulate& op, const Operands& in) {
  in.count(1);
  check_axis(op.axis, in.type(0).rank());
  require(op.kind != ReduceKind::kMean, "it takes no mean");
  return in.plain(0);
}

std::vector<TensorType> rule(const TopK& op, const Operands& in) {
  in.count(2);
  TensorType values = in.movable(0);
  check_axis(op.axis, values.rank());
  const int64_t k = dimension(in.sizes(1, 1)[0]);
  const int64_t size = std::exchange(values.shape[op.axis], k);
  require(size == kOpen || k <= size, "it cannot take {} of {} elements", k, size);
  return {values, {DType::kInt64, values.shape}};
}

TensorType rule(const Softmax& op, const Operands& in) {
  in.count(1);
  check_axis(op.axis, in.type(0).rank());
  if (!op.requantize) return in.plain(0, DType::kFloat32);
  return requantized(*op.requantize, in.activation(0).shape, 1);
}

TensorType rule(const Normalize& op, const Operands& in) {
  in.count(1);
  check_axes(op.axes, in.type(0).rank());
  return in.plain(0, DType::kFloat32);
}

std::vector<TensorType> rule(const Recurrent& op, const Operands& in) {
  in.count(6);
  const Shape& gates = in.type(0).shape;
  const Shape& weights = in.type(1).shape;
  require(gates.size() == 3 && weights.size() == 2 && weights[1] > 0,
          "it takes gates of rank 3 and weights of a known width");
  const int64_t hidden = weights[1];
  const int64_t width = gate_count(op.kind) * hidden;
  const Shape state{gates[1], hidden};
  const std::array<Shape, 6> expected{{{kOpen, kOpen, width}, {width, hidden}, {width}, {gates[1]}, state, state}};
  for (size_t i = 0; i < expected.size(); ++i) in.shaped(i, i == 3 ? DType::kInt64 : DType::kFloat32, expected[i]);
  return {{.shape = {gates[0], gates[1], hidden}}, {.shape = state}, {.shape = state}};
}

TensorType rule(const ShapeOf& /*op*/, const Operands& in) {
  in.count(1);
  return {DType::kInt64, {in.type(0).rank()}};
}

TensorType rule(const Range& /*op*/, const Operands& in) {
  in.count(3);
  const DType dtype = in.type(0).dtype;
  std::vector<long double> bounds;  // wide enough for any int64
  for (size_t i = 0; i < 3; ++i) {
    in.single(i, dtype);
    if (const Tensor* bound = in.constant(i)) {
      bounds.push_back(is_float(dtype) ? bound->to_doubles()[0] : static_cast<long double>(bound->to_integers()[0]));
    }
  }
  if (bounds.size() < 3) return {dtype, {kOpen}};
  const double count = std::ceil(static_cast<double>((bounds[1] - bounds[0]) / bounds[2]));
  require(bounds[2] != 0 && count <= kMaxElements, "its step is zero, or it has more than {} elements", kMaxElements);
  return {dtype, {static_cast<int64_t>(std::max(count, 0.0))}};
}

TensorType rule(const Reshape& op, const Operands& in) {
  in.count(2);
  const TensorType& x = in.movable(0);
  const PartialList sizes = in.sizes(1);
  Shape shape(sizes.size(), kOpen);
  // Copied axes are left out of both products, so what remains is known even when they are open.
  Shape from = x.shape;
  Shape to;
  std::optional<size_t> remainder;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == -1) {
      require(!std::exchange(remainder, i), "more than one size is -1");
    } else if (sizes[i] == 0 && op.copy_zeros) {
      check_axis(static_cast<int64_t>(i), x.rank());
      shape[i] = std::exchange(from[i], 1);
    } else {
      to.push_back(shape[i] = dimension(sizes[i]));
    }
  }
  if (is_static(from) && is_static(to)) {
    const int64_t have = element_count(from);
    const int64_t want = element_count(to);
    const bool fits = remainder ? want > 0 && have % want == 0 : have == want || std::ranges::count(shape, 0) > 0;
    if (remainder && fits) shape[*remainder] = have / want;
    if (!fits || (is_static(x.shape) && element_count(x.shape) != element_count(shape))) {
      fail("it cannot reshape {} to {}", to_string(x.shape), to_string(shape));
    }
  }
  return with_shape(x, shape);
}

TensorType rule(const Transpose& op, const Operands& in) {
  in.count(1);
  TensorType result = in.type(0);
  require(std::ssize(op.permutation) == result.rank(), "its permutation must have {} axes", result.rank());
  check_axes(op.permutation, result.rank());
  for (int64_t axis = 0; axis < result.rank(); ++axis) result.shape[axis] = in.type(0).shape[op.permutation[axis]];
  if (result.quantization && !result.quantization->is_per_tensor()) {
    result.quantization->axis = std::ranges::find(op.permutation, result.quantization->axis) - op.permutation.begin();
  }
  return result;
}

TensorType rule(const Slice& op, const Operands& in) {
  in.count(3);
  TensorType result = in.movable(0);
  check_axes(op.axes, result.rank());
  require(op.steps.size() == op.axes.size(), "it needs a step for each axis");
  const PartialList starts = in.sizes(1, op.axes.size());
  const PartialList ends = in.sizes(2, op.axes.size());
  for (size_t i = 0; i < op.axes.size(); ++i) {
    const int64_t step = op.steps[i];
    require(step != 0 && step >= -kMaxElements && step <= kMaxElements, "a step of {} is out of range", step);
    int64_t& size = result.shape[op.axes[i]];
    size = size != kOpen && starts[i] && ends[i] ? resolve_slice_axis(size, *starts[i], *ends[i], step).count : kOpen;
  }
  return result;
}

TensorType rule(const Concat& op, const Operands& in) {
  TensorType result = in.movable(0);
  check_axis(op.axis, result.rank());
  for (size_t i = 1; i < in.size(); ++i) {
    const TensorType& next = in.type(i);
    check_same_elements(result, next);
    require(next.rank() == result.rank(), "its operands differ in rank");
    for (int64_t axis = 0; axis < result.rank(); ++axis) {
      int64_t& size = result.shape[axis];
      if (axis == op.axis) {
        size = size == kOpen || next.shape[axis] == kOpen ? kOpen : size + next.shape[axis];
      } else if (agree(size, next.shape[axis])) {
        size = std::max(size, next.shape[axis]);
      } else {
        fail("it cannot join {} and {} along axis {}", to_string(in.type(0).shape), to_string(next.shape), op.axis);
      }
    }
  }
  return result;
}

TensorType rule(const Pad& op, const Operands& in) {
  in.count(2);
  TensorType result = in.movable(0);
  const PartialList pads = in.sizes(1, 2 * result.rank());
  for (const auto& pad : pads) {
    require(!pad || (*pad >= -kMaxElements && *pad <= kMaxElements), "a pad of {} is out of range", pad.value_or(0));
  }
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    int64_t& size = result.shape[axis];
    const auto& before = pads[axis];
    const auto& after = pads[axis + result.rank()];
    require(size != 0 || op.mode == PadMode::kConstant || (before == 0 && after == 0),
            "it cannot extend an empty axis");
    size = size != kOpen && before && after ? dimension(size + *before + *after) : kOpen;
  }
  return result;
}

TensorType rule(const Broadcast& /*op*/, const Operands& in) {
  in.count(2);
  Shape target;
  for (const auto& size : in.sizes(1)) target.push_back(dimension(size));
  return with_shape(in.movable(0), broadcast_shapes(in.type(0).shape, target));
}

TensorType rule(const Gather& op, const Operands& in) {
  in.count(2);
  TensorType result = in.movable(0);
  check_axis(op.axis, result.rank());
  const TensorType& indices = in.plain(1);
  require(indices.dtype == DType::kInt32 || indices.dtype == DType::kInt64, "its indices must be int32 or int64");
  if (const int64_t size = result.shape[op.axis]; size != kOpen && in.constant(1) != nullptr) {
    for (const int64_t index : in.constant(1)->to_integers()) {
      require(index >= -size && index < size, "index {} is outside an axis of {}", index, size);
    }
  }
  result.shape.insert(result.shape.erase(result.shape.begin() + op.axis), indices.shape.begin(), indices.shape.end());
  return result;
}

// Elements at `places`, but for their index on `axis`, lie within x.
void check_places(const Shape& places, const Shape& x, int64_t axis) {
  check_axis(axis, std::ssize(x));
  require(places.size() == x.size(), "its indices must have rank {}", x.size());
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    if (i != axis && x[i] != kOpen && places[i] > x[i])
      fail("{} indices do not fit {}", to_string(places), to_string(x));
  }
}

TensorType rule(const GatherElements& op, const Operands& in) {
  in.count(2);
  check_places(in.plain(1, DType::kInt64).shape, in.type(0).shape, op.axis);
  return with_shape(in.movable(0), in.type(1).shape);
}

TensorType rule(const Scatter& op, const Operands& in) {
  in.count(3);
  check_same_elements(op.combine ? in.plain(0) : in.movable(0), in.type(2));
  const Shape& updates = in.type(2).shape;
  check_places(updates, in.type(0).shape, op.axis);
  require(compatible(broadcast_shapes(in.plain(1, DType::kInt64).shape, updates), updates),
          "it has more indices than updates");
  require(!op.combine || *op.combine <= BinaryKind::kMax, "it combines only by arithmetic, minimum or maximum");
  return in.type(0);
}

std::vector<TensorType> rule(const NonZero& /*op*/, const Operands& in) {
  in.count(1);
  in.shaped(0, DType::kBool, {kOpen});
  return {{DType::kInt64, in.type(0).shape}, {DType::kInt64, {1}}};
}

TensorType rule(const Resize& op, const Operands& in) {
  in.count(2);
  TensorType result = in.movable(0);
  if (op.interpolation == Interpolation::kLinear)
    result = result.quantization ? in.activation(0) : in.plain(0, DType::kFloat32);
  require(result.rank() >= 3 && result.rank() <= 5, "it takes one to three spatial axes");
  const PartialList sizes = in.sizes(1, result.rank() - 2);
  require(op.scales.empty() || (op.scales.size() == sizes.size() &&
                                std::ranges::all_of(op.scales, [](float s) { return s > 0 && std::isnormal(s); })),
          "it needs a positive scale for each spatial axis");
  for (size_t i = 0; i < sizes.size(); ++i) {
    require(result.shape[i + 1] != 0, "a spatial axis is empty");
    result.shape[i + 1] = dimension(sizes[i]);
  }
  return result;
}

TensorType rule(const GridSample& /*op*/, const Operands& in) {
  in.count(2);
  const Shape& x = in.type(0).shape;
  Shape shape = in.type(1).shape;
  require(x.size() >= 3 && x.size() <= 5 && std::count(x.begin() + 1, x.end() - 1, 0) == 0,
          "it takes one to three spatial axes, none of them empty");
  require(shape.size() >= 2 && agree(shape[0], x[0]) && agree(shape.back(), std::ssize(x) - 2),
          "the points {} do not suit an input of {}", to_string(shape), to_string(x));
  shape.back() = x.back();
  return float_result(in, shape);
}

TensorType rule(const RoiPool& op, const Operands& in) {
  in.count(3);
  in.shaped(0, DType::kFloat32, Shape(4, kOpen));
  in.shaped(1, DType::kFloat32, {kOpen, 4});
  const int64_t regions = in.type(1).shape[0];
  in.shaped(2, DType::kInt64, {regions});
  require(op.height > 0 && op.width > 0 && op.samples >= 0 && op.samples <= kMaxRoiSamples,
          "it needs a positive size, and at most {} samples", kMaxRoiSamples);
  return {.shape = {regions, op.height, op.width, in.type(0).shape[3]}};
}

TensorType rule(const Random& /*op*/, const Operands& in) {
  in.count(1);
  TensorType result;
  for (const auto& size : in.sizes(0)) result.shape.push_back(dimension(size));
  return result;
}

TensorType rule(const Assert& /*op*/, const Operands& in) {
  in.count(2);
  in.plain(1, DType::kBool);
  return in.type(0);
}

TensorType rule(const Quantize& op, const Operands& in) {
  in.count(1);
  require(op.to == DType::kInt8 || op.to == DType::kUint8 || op.to == DType::kInt16, "it cannot give {}",
          name_of(op.to));
  return {op.to, in.plain(0, DType::kFloat32).shape, op.result};
}

TensorType rule(const Dequantize& /*op*/, const Operands& in) {
  in.count(1);
  require(in.type(0).quantization.has_value(), "its operand is not quantised");
  return {.shape = in.type(0).shape};
}

TensorType rule(const Table& op, const Operands& in) {
  in.count(1);
  require(op.entries.size() == 256 && op.result.is_per_tensor(), "it needs 256 entries and one scale");
  return {DType::kInt8, in.activation(0).shape, op.result};
}

std::vector<TensorType> rule(const Nms& op, const Operands& in) {
  in.count(2);
  const Shape& boxes = in.plain(0, DType::kFloat32).shape;
  const Shape& scores = in.plain(1, DType::kFloat32).shape;
  require(scores.size() == 3 && compatible(boxes, Shape{scores[0], scores[2], 4}),
          "the boxes {} and scores {} disagree", to_string(boxes), to_string(scores));
  require(std::min({op.max_candidates, op.max_per_class, op.max_per_image}) >= 0, "a limit is negative");
  int64_t most = kOpen;
  if (is_static(scores)) {
    most =
        scores[0] * std::min(op.max_per_image, scores[1] * std::min({scores[2], op.max_candidates, op.max_per_class}));
  }
  return {{DType::kInt64, {most, 3}}, {DType::kInt64, {1}}};
}

void check_passes(const TensorType& value, const TensorType& port) {
  check_same_elements(value, port);
  if (!compatible(value.shape, port.shape)) fail("a region takes {}, not {}", to_string(port), to_string(value));
}

// The operands from `first` on become the region's inputs from `first_port` on.
void check_region_inputs(const Graph& region, size_t first_port, const Operands& in, size_t first) {
  require(region.inputs.size() + first == in.size() + first_port, "a region has the wrong number of inputs");
  for (size_t i = first; i < in.size(); ++i)
    check_passes(in.type(i), region.type(region.inputs[i - first + first_port].value));
}

// A value that may have either type.
TensorType either(TensorType a, const TensorType& b) {
  check_same_elements(a, b);
  require(a.rank() == b.rank(), "its results differ in rank");
  for (int64_t axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] != b.shape[axis]) a.shape[axis] = kOpen;
  }
  return a;
}

std::vector<TensorType> rule(const If& /*op*/, const Operands& in, std::span<const Graph> regions) {
  in.single(0, DType::kBool);
  require(regions.size() == 2 && regions[0].outputs.size() == regions[1].outputs.size(),
          "it needs two regions with the same number of outputs");
  for (const Graph& region : regions) check_region_inputs(region, 0, in, 1);
  std::vector<TensorType> results;
  results.reserve(regions[0].outputs.size());
  for (size_t i = 0; i < regions[0].outputs.size(); ++i) {
    results.push_back(
        either(regions[0].type(regions[0].outputs[i].value), regions[1].type(regions[1].outputs[i].value)));
  }
  return results;
}

std::vector<TensorType> rule(const Loop& /*op*/, const Operands& in, std::span<const Graph> regions) {
  in.single(0, DType::kInt64);
  in.single(1, DType::kBool);
  require(regions.size() == 1 && !regions[0].outputs.empty() && regions[0].outputs.size() < in.size(),
          "it needs one region, which gives a condition and the carried values");
  const Graph& body = regions[0];
  check_region_inputs(body, 1, in, 2);
  check_passes({DType::kInt64, {}}, body.type(body.inputs[0].value));
  const Operand condition{&body.type(body.outputs[0].value)};
  Operands({&condition, 1}).single(0, DType::kBool);
  std::vector<TensorType> results;
  for (size_t i = 1; i < body.outputs.size(); ++i) {
    const TensorType& next = body.type(body.outputs[i].value);
    check_passes(next, body.type(body.inputs[i].value));
    results.push_back(either(in.type(i + 1), next));
  }
  return results;
}

}  // namespace

void check_type(const TensorType& type) {
  require(type.rank() <= kMaxRank, "a tensor of rank {} exceeds the limit of {}", type.rank(), kMaxRank);
  Shape known = type.shape;
  std::ranges::replace(known, kOpen, 1);
  element_count(known);
  if (!type.quantization) return;

  const Quantization& q = *type.quantization;
  require(!is_float(type.dtype) && type.dtype != DType::kBool && size_of(type.dtype) < 8, "{} cannot be quantised",
          name_of(type.dtype));
  require(q.zero_points.size() == q.scales.size() &&
              (q.is_per_tensor() ||
               (q.axis >= 0 && q.axis < type.rank() && agree(type.shape[q.axis], std::ssize(q.scales)))),
          "a quantised tensor needs one scale and zero point, or one for each channel");
  for (const float scale : q.scales) require(scale > 0 && std::isfinite(scale), "the scale {} is not usable", scale);
  visit_dtype(type.dtype, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      for (const int32_t zero : q.zero_points) {
        require(static_cast<int64_t>(static_cast<T>(zero)) == zero, "the zero point {} is out of range", zero);
      }
    }
  });
}

std::vector<TensorType> infer_types(const Op& op, std::span<const Operand> operands, std::span<const Graph> regions) {
  const Operands in(operands);
  std::vector<TensorType> results = std::visit(
      [&](const auto& primitive) -> std::vector<TensorType> {
        if constexpr (requires { rule(primitive, in, regions); }) {
          return rule(primitive, in, regions);
        } else {
          require(regions.empty(), "it takes no regions");
          return {rule(primitive, in)};
        }
      },
      op);
  for (const TensorType& type : results) check_type(type);
  return results;
}

}  // namespace avocet
