#include "converter/lowering/layers.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {
namespace {

// Conv takes at most three spatial axes, beside the batch and the channels.
constexpr int64_t kMaxConvRank = 5;

ValueId single(Builder& b, ValueId x) { return cast(b, x, DType::kFloat32); }

ValueId bias_or_zeros(Builder& b, std::optional<ValueId> bias, ValueId weights) {
  return bias ? single(b, *bias) : b.add(Broadcast{}, {b.scalar(0), b.integers({fixed_size(b, weights, 0)})});
}

ValueId swap_last_axes(Builder& b, ValueId x) {
  Shape permutation = axis_range(0, rank_of(b, x) - 2);
  permutation.insert(permutation.end(), {-1, -2});
  return transpose(b, x, permutation);
}

// `weights` are [outputs, inputs].
ValueId fully_connected(Builder& b, ValueId x, ValueId weights) {
  const int64_t spatial = rank_of(b, x) - 2;
  return b.add(Conv{Window::of(Shape(spatial, 1))},
               {x, unsqueeze(b, weights, axis_range(1, 1 + spatial)), bias_or_zeros(b, std::nullopt, weights)});
}

bool fits_inside(const Window& window, const Shape& input) {
  if (std::ssize(input) != window.rank() + 2) return false;
  for (int64_t i = 0; i < window.rank(); ++i) {
    if (input[i + 2] / std::max<int64_t>(window.dilations[i], 1) < window.kernel[i]) return false;
  }
  return true;
}

bool are_whole(const std::vector<double>& factors) {
  return std::ranges::all_of(factors, [](double factor) { return factor == std::floor(factor); });
}

}  // namespace

Shape kernel_of(const Builder& b, ValueId weights) {
  const Shape& shape = b.shape(weights);
  if (shape.size() < 3 || !is_static(shape)) fail("its weights cannot have the shape {}", to_string(shape));
  return {shape.begin() + 2, shape.end()};
}

ValueId convolve(Builder& b, ValueId x, ValueId weights, std::optional<ValueId> bias, Window window, int64_t groups) {
  window.kernel = kernel_of(b, weights);
  require(groups <= kMaxElements, "{} groups are too many", groups);
  const ValueId y = b.add(
      Conv{std::move(window), groups},
      {to_channels_last(b, single(b, x)), to_channels_last(b, single(b, weights)), bias_or_zeros(b, bias, weights)});
  return cast(b, to_channels_first(b, y), b.type(x).dtype);
}

ValueId convolve_transposed(Builder& b, ValueId x, ValueId weights, std::optional<ValueId> bias, Window window,
                            int64_t groups) {
  window.kernel = kernel_of(b, weights);
  const Shape& shape = b.shape(weights);
  require(groups > 0 && shape[0] >= groups && shape[0] % groups == 0, "{} channels do not divide into {} groups",
          shape[0], groups);
  Shape reordered_shape = window.kernel;
  reordered_shape.insert(reordered_shape.begin(), groups * shape[1]);
  reordered_shape.push_back(shape[0] / groups);
  const ValueId grouped = reshape(b, single(b, weights), {groups, shape[0] / groups, -1});
  const ValueId reordered = reshape(b, transpose(b, grouped, {0, 2, 1}), reordered_shape);
  const ValueId y = b.add(ConvTranspose{std::move(window), groups},
                          {to_channels_last(b, single(b, x)), reordered, bias_or_zeros(b, bias, reordered)});
  return cast(b, to_channels_first(b, y), b.type(x).dtype);
}

ValueId pool(Builder& b, ValueId x, Pool how) {
  // Passes know more about plain rounding, which is the same when a whole window is sure to fit.
  if (how.window.rounding == WindowRounding::kTowardZero && fits_inside(how.window, b.shape(x))) {
    how.window.rounding = WindowRounding::kFloor;
  }
  const ValueId operand = to_channels_last(b, how.kind == PoolKind::kAverage ? single(b, x) : x);
  return cast(b, to_channels_first(b, b.add(std::move(how), {operand})), b.type(x).dtype);
}

ValueId global_pool(Builder& b, ValueId x, PoolKind kind) {
  return pool(b, x, {kind, Window::of(Shape(axis_range(2, rank_of(b, x)).size(), 0))});
}

ValueId adaptive_pool(Builder& b, ValueId x, PoolKind kind, const Shape& sizes) {
  constexpr int64_t kMostUnevenCells = 1024;
  Window window = Window::of(Shape(sizes.size(), 1));
  for (int64_t i = 0; i < std::ssize(sizes); ++i) {
    const int64_t size = sizes[i];
    require(size > 0, "an output size of {} is not possible", size);
    if (size == 1) {
      window.kernel[i] = 0;
      continue;
    }
    const int64_t axis = i + 2;
    const int64_t input = fixed_size(b, x, axis);
    if (input % size == 0) {
      window.kernel[i] = window.strides[i] = input / size;
      continue;
    }
    require(size <= kMostUnevenCells, "{} cells of uneven sizes exceed the limit of {}", size, kMostUnevenCells);
    Window whole_axis = Window::of(Shape(sizes.size(), 1));
    whole_axis.kernel[i] = 0;
    std::vector<ValueId> cells;
    cells.reserve(size);
    for (int64_t cell = 0; cell < size; ++cell) {
      const ValueId part = slice(b, x, axis, cell * input / size, ceil_div((cell + 1) * input, size));
      cells.push_back(pool(b, part, {kind, whole_axis}));
    }
    x = concat(b, std::move(cells), axis);
  }
  return pool(b, x, {kind, window});
}

ValueId matrix_product(Builder& b, ValueId left, ValueId right, Transposed transposed) {
  if (rank_of(b, right) == 1) {
    return squeeze(b, matrix_product(b, left, unsqueeze(b, right, {1}), {.left = transposed.left}), Shape{-1});
  }
  if (rank_of(b, left) == 1) {
    return squeeze(b, matrix_product(b, unsqueeze(b, left, {0}), right, {.right = transposed.right}), Shape{-2});
  }
  require(rank_of(b, left) > 0 && rank_of(b, right) > 0, "it cannot multiply scalars");
  if (transposed.left) left = swap_last_axes(b, left);
  const Tensor* weights = b.constant_of(right);
  if (weights != nullptr && weights->dtype() == DType::kFloat32 && weights->size() > 0 && rank_of(b, right) == 2 &&
      rank_of(b, left) <= kMaxConvRank) {
    return fully_connected(b, left, transposed.right ? right : swap_last_axes(b, right));
  }
  return b.add(MatMul{}, {left, transposed.right ? swap_last_axes(b, right) : right});
}

ValueId scale_channels(Builder& b, ValueId x, std::optional<ValueId> factors, std::optional<ValueId> offsets,
                       int64_t axis) {
  if (factors) x = multiply(b, x, align_at(b, *factors, axis, rank_of(b, x)));
  return offsets ? add(b, x, align_at(b, *offsets, axis, rank_of(b, x))) : x;
}

ValueId batch_norm(Builder& b, ValueId x, const BatchNorm& norm, int64_t axis) {
  const ValueId factors = divide(b, norm.scale, unary(b, UnaryKind::kSqrt, scale(b, norm.variance, 1, norm.epsilon)));
  return scale_channels(b, x, factors, subtract(b, norm.bias, multiply(b, norm.mean, factors)), axis);
}

ValueId normalize(Builder& b, ValueId x, const Shape& axes, double epsilon, bool center) {
  Shape resolved = resolve_axis_indices(axes, rank_of(b, x));
  std::ranges::sort(resolved);
  if (b.type(x).dtype == DType::kFloat32) return b.add(Normalize{resolved, static_cast<float>(epsilon), center}, {x});
  if (center) x = subtract(b, x, b.add(Reduce{ReduceKind::kMean, resolved}, {x}));
  const ValueId variance = b.add(Reduce{ReduceKind::kMean, resolved}, {multiply(b, x, x)});
  return divide(b, x, unary(b, UnaryKind::kSqrt, scale(b, variance, 1, epsilon)));
}

Standardised standardise(Builder& b, ValueId x, int64_t first_axis, double epsilon) {
  const Shape axes = axis_range(resolve_axis_index(first_axis, rank_of(b, x)), rank_of(b, x));
  const ValueId mean = reduce(b, ReduceKind::kMean, x, axes, true);
  const ValueId centred = subtract(b, x, mean);
  const ValueId variance = reduce(b, ReduceKind::kMean, multiply(b, centred, centred), axes, true);
  const ValueId inverse = unary(b, UnaryKind::kReciprocal, unary(b, UnaryKind::kSqrt, scale(b, variance, 1, epsilon)));
  return {normalize(b, x, axes, epsilon), mean, inverse};
}

ValueId standardise_groups(Builder& b, ValueId x, int64_t groups, double epsilon) {
  const int64_t channels = fixed_size(b, x, 1);
  require(groups > 0 && channels % groups == 0, "{} channels do not divide into {} groups", channels, groups);
  const ValueId grouped = normalize(b, reshape(b, x, {0, groups, -1}), {2}, epsilon);
  return b.add(Reshape{}, {grouped, b.add(ShapeOf{}, {x})});
}

ValueId local_response_norm(Builder& b, ValueId x, int64_t size, double alpha, double beta, double bias) {
  require(size > 0 && rank_of(b, x) >= 3, "it needs a positive size and an input with a spatial axis");
  // Read as channels-last, x has its channels on the first spatial axis.
  Window window = Window::of(Shape(rank_of(b, x) - 2, 1));
  window.kernel[0] = size;
  window.pads_before[0] = (size - 1) / 2;
  window.pads_after[0] = size / 2;
  const ValueId mean = b.add(Pool{PoolKind::kAverage, window, true}, {single(b, multiply(b, x, x))});
  return multiply(b, x, power(b, scale(b, cast(b, mean, b.type(x).dtype), alpha, bias), number(b, x, -beta)));
}

ValueId resize(Builder& b, ValueId x, ValueId sizes, Resize how) {
  const ValueId operand = to_channels_last(b, how.interpolation == Interpolation::kLinear ? single(b, x) : x);
  return cast(b, to_channels_first(b, b.add(std::move(how), {operand, join_sizes(b, {sizes})})), b.type(x).dtype);
}

ValueId scaled_sizes(Builder& b, ValueId x, const std::vector<double>& factors) {
  require(std::ssize(factors) + 2 == rank_of(b, x), "it needs a factor for each spatial axis");
  for (const double factor : factors) require(factor > 0 && factor <= kMaxElements, "it cannot scale by {}", factor);
  const ValueId sizes = cast(b, sizes_of(b, x, axis_range(2, rank_of(b, x))), DType::kFloat32);
  return cast(b, multiply(b, sizes, floats(b, factors)), DType::kInt64);
}

ValueId resize_by(Builder& b, ValueId x, const std::vector<double>& factors, Resize how) {
  const ValueId sizes = scaled_sizes(b, x, factors);
  if (!are_whole(factors)) how.scales.assign(factors.begin(), factors.end());
  return resize(b, x, sizes, std::move(how));
}

}  // namespace avocet::lowering
