// Paddle's convolutions, pools, products and normalisations.
#include "converter/lowering/layers.h"

#include "converter/importers/paddle/operators.h"
#include "converter/lowering/bins.h"
#include "converter/lowering/patches.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

// One entry may stand for all the axes.
Shape per_axis(Operation& node, std::string_view name, size_t axes, int64_t fallback) {
  Shape list = node.integers(name, {fallback});
  if (list.size() == 1) list.resize(axes, Shape::value_type{list[0]});
  require(list.size() == axes, "it needs {} {}, not {}", axes, name, list.size());
  for (const int64_t entry : list) require(entry >= 0 && entry < (1 << 30), "{} cannot hold {}", name, entry);
  return list;
}

Shape spatial_axes(const Builder& b, ValueId x) { return axis_range(2, rank_of(b, x)); }

ValueId convolution(Builder& b, Operation& node, ValueId x) {
  ValueId weights = node.input("Filter");
  move_step_to_weights(b, x, weights);
  std::optional<ValueId> bias = node.optional_input("Bias");
  if (bias) bias = ravel(b, *bias);
  const ValueId y = convolve(b, x, weights, bias, read_window(node, kernel_of(b, weights)), node.integer("groups", 1));
  const std::optional<ValueId> residual = node.optional_input("ResidualData");
  return residual && node.flag("fuse_residual_connection", true) ? add(b, y, *residual) : y;
}

ValueId transposed_convolution(Builder& b, Operation& node, ValueId x) {
  ValueId weights = node.input("Filter");
  move_step_to_weights(b, x, weights);
  Window window = read_window(node, kernel_of(b, weights));
  const ValueId input = sizes_of(b, x, spatial_axes(b, x));
  const ValueId strides = b.integers(window.strides);
  const ValueId kernel = b.integers(window.kernel);
  ValueId before = b.integers(window.pads_before);
  ValueId after = b.integers(window.pads_after);
  if (std::exchange(window.padding, Padding::kExplicit) != Padding::kExplicit) {
    // The padding of an ordinary convolution over the same input.
    const ValueId last_window = binary(b, BinaryKind::kRemainder, scale(b, input, 1, -1), strides);
    const ValueId total = relu(b, subtract(b, scale(b, kernel, 1, -1), last_window));
    before = divide(b, total, b.integers({2}));
    after = subtract(b, total, before);
  }
  after = subtract(b, after, b.integers(per_axis(node, "output_padding", window.kernel.size(), 0)));
  if (const ValueId target = read_list(b, node, "output_size"); b.shape(target) != Shape{0}) {
    const ValueId reach = multiply(b, scale(b, kernel, 1, -1), b.integers(window.dilations));
    const ValueId full = scale(b, add(b, multiply(b, scale(b, input, 1, -1), strides), reach), 1, 1);
    after = subtract(b, subtract(b, full, before), target);
  }
  const int64_t groups = node.integer("groups", 1);
  const std::optional<ValueId> bias = node.optional_input("Bias");
  const bool is_fixed = b.constant_of(before) != nullptr && b.constant_of(after) != nullptr;
  window.pads_before = is_fixed ? b.constant_of(before)->to_integers() : Shape(window.rank(), 0);
  window.pads_after = is_fixed ? b.constant_of(after)->to_integers() : Shape(window.rank(), 0);
  if (is_fixed) return convolve_transposed(b, x, weights, bias, window, groups);
  const ValueId whole = convolve_transposed(b, x, weights, std::nullopt, window, groups);
  const ValueId crops = unary(b, UnaryKind::kNeg, join_sizes(b, {before, after}));
  return scale_channels(b, pad(b, whole, spatial_axes(b, x), crops, {}), std::nullopt, bias);
}

// Whether the bins of an adaptive pool can be laid out at conversion.
bool has_fixed_bins(const Builder& b, ValueId x, ValueId sizes) {
  if (b.constant_of(sizes) == nullptr) return false;
  const Shape counts = b.constant_of(sizes)->to_integers();
  require(std::ssize(counts) + 2 == rank_of(b, x), "it needs a size for each spatial axis");
  for (size_t axis = 0; axis < counts.size(); ++axis) {
    if (counts[axis] != 1 && b.shape(x)[axis + 2] == kOpen) return false;
  }
  return true;
}

struct Pooling {
  ValueId result;
  std::optional<Window> window;  // absent if the pool is global or adaptive
  ValueId bins;
};

Pooling read_pooling(Builder& b, Operation& node, ValueId x) {
  const PoolKind kind = node.choice("pooling_type", {"max", "avg"}) == 0 ? PoolKind::kMax : PoolKind::kAverage;
  const ValueId sizes = read_list(b, node, "ksize");
  const Shape ones(spatial_axes(b, x).size(), 1);
  Pool how{kind, read_window(node, ones), !node.flag("exclusive", true) && kind == PoolKind::kAverage};
  how.window.rounding = node.flag("ceil_mode") ? WindowRounding::kCeil : WindowRounding::kTowardZero;
  const bool is_adaptive = node.flag("adaptive");
  if (node.flag("global_pooling")) return {global_pool(b, x, kind), std::nullopt, b.integers(ones)};
  if (is_adaptive && has_fixed_bins(b, x, sizes)) {
    return {adaptive_pool(b, x, kind, b.constant_of(sizes)->to_integers()), std::nullopt, sizes};
  }
  if (is_adaptive)
    return {kind == PoolKind::kMax ? bin_maxima(b, x, sizes).values : bin_means(b, x, sizes), std::nullopt, sizes};
  how.window.kernel = require_constant(b, sizes, "ksize").to_integers();
  require(std::ranges::count(how.window.kernel, 0) == 0, "its kernel is empty");
  return {pool(b, x, how), how.window, sizes};
}

ValueId pool_windows(Builder& b, Operation& node, ValueId x) { return read_pooling(b, node, x).result; }

Results pool_with_indices(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const auto [maxima, window, bins] = read_pooling(b, node, x);
  const ValueId positions = window ? positions_of_maxima(b, x, maxima, *window) : bin_maxima(b, x, bins).indices;
  return std::vector{maxima, cast(b, positions, DType::kInt32)};
}

// x as a matrix whose rows are its first `rows` axes, times `weights`, with those axes and then `columns` restored.
ValueId flat_product(Builder& b, ValueId x, int64_t rows, ValueId weights, ValueId columns) {
  move_step_to_weights(b, x, weights);
  const ValueId product = matrix_product(b, merge_axes(b, x, rows, rank_of(b, x)), weights);
  return b.shape(columns) == Shape{1}
             ? product
             : reshape_to(b, product, join_sizes(b, {sizes_of(b, x, axis_range(0, rows)), columns}));
}

Results mul(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const ValueId y = node.input("Y");
  const int64_t rows = resolve_axis_index(node.integer("x_num_col_dims", 1), rank_of(b, x));
  const int64_t depth = resolve_axis_index(node.integer("y_num_col_dims", 1), rank_of(b, y));
  return flat_product(b, x, rows, flatten(b, y, depth), sizes_of(b, y, axis_range(depth, rank_of(b, y))));
}

Results fully_connected(Builder& b, Operation& node) {
  const ValueId x = node.input("Input");
  ValueId weights = node.input("W");
  if (node.flag("padding_weights")) weights = slice(b, slice(b, weights, 0, 0, -4), 1, 0, -4);
  // Paddle Lite names the operator that it made this one from.
  const int64_t given = node.integer("in_num_col_dims", 1);
  const int64_t rows = resolve_axis_index(node.text("op_type", "").starts_with("matmul") ? -1 : given, rank_of(b, x));
  ValueId y = flat_product(b, x, rows, weights, sizes_of(b, weights, {1}));
  if (const auto bias = node.optional_input("Bias")) y = add(b, y, ravel(b, *bias));
  const std::string activation = node.text("activation_type", "");
  if (activation == "relu6") return b.add(Clamp{0, node.single("alpha", 6)}, {y});
  if (activation != "prelu") return activate(b, activation, y);
  const bool by_channel = node.text("prelu_mode") == "channel";
  const ValueId slope = node.input("Alpha");
  return binary(b, BinaryKind::kPrelu, y, by_channel ? align_at(b, ravel(b, slope), 1, rank_of(b, y)) : slope);
}

ValueId product(Builder& b, Operation& node, Transposed transposed) {
  ValueId x = node.input("X");
  ValueId y = node.input("Y");
  move_step_to_weights(b, x, y);
  return matrix_product(b, x, y, transposed);
}

// Each head takes its share of x's columns, and of y's rows if those are as many, or else of y's columns.
ValueId product_by_heads(Builder& b, Operation& node, Transposed transposed, int64_t heads) {
  const auto split_axis = [&](ValueId x, int64_t axis) {
    const int64_t rank = rank_of(b, x);
    const ValueId parts = join_sizes(b, {sizes_of(b, x, axis_range(0, rank + axis)), b.integers({heads, -1}),
                                         sizes_of(b, x, axis_range(rank + axis + 1, rank))});
    return move_axis(b, reshape_to(b, x, parts), axis - 1, -3);
  };
  const ValueId x = transposed.left ? move_axis(b, node.input("X"), -1, -2) : node.input("X");
  const ValueId y = transposed.right ? move_axis(b, node.input("Y"), -1, -2) : node.input("Y");
  const int64_t y_axis = fixed_size(b, x, -1) == fixed_size(b, y, -2) ? -2 : -1;
  const ValueId each = move_axis(b, matrix_product(b, split_axis(x, -1), split_axis(y, y_axis)), -3, -2);
  return merge_axes(b, each, rank_of(b, each) - 2, rank_of(b, each));
}

Results matmul(Builder& b, Operation& node) {
  const Transposed transposed{node.flag("transpose_X"), node.flag("transpose_Y")};
  const int64_t heads = node.integer("head_number", 1);
  return scale(b, heads > 1 ? product_by_heads(b, node, transposed, heads) : product(b, node, transposed),
               node.real("alpha", 1));
}

Results matmul_v2(Builder& b, Operation& node) {
  return scale(b, product(b, node, {node.flag("trans_x"), node.flag("trans_y")}), node.real("alpha", 1));
}

double epsilon(Operation& node) { return node.real("epsilon", 1e-5); }

ValueId variance_of(Builder& b, ValueId x, const Shape& axes) {
  const ValueId centred = subtract(b, x, reduce(b, ReduceKind::kMean, x, axes, true));
  return reduce(b, ReduceKind::kMean, multiply(b, centred, centred), axes, false);
}

Results normalise_batch(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t axis = resolve_axis_index(channel_axis(node), rank_of(b, x));
  const ValueId mean = node.input("Mean");
  BatchNorm norm{node.optional_input("Scale").value_or(filled_like(b, mean, 1)),
                 node.optional_input("Bias").value_or(filled_like(b, mean, 0)), mean, node.input("Variance"),
                 epsilon(node)};
  node.optional_input("MomentumTensor");
  if (node.flag("trainable_statistics") && !node.flag("use_global_stats")) {
    Shape others = axis_range(0, rank_of(b, x));
    std::erase(others, axis);
    norm.mean = reduce(b, ReduceKind::kMean, x, others, false);
    norm.variance = variance_of(b, x, others);
  }
  // After a quantised layer it cannot fold into the weights. As a depthwise convolution it is one integer node.
  if (const Node* source = b.producer(x);
      source != nullptr && source->as<Dequantize>() != nullptr && axis == 1 && rank_of(b, x) == 4) {
    const ValueId shifts = batch_norm(b, filled_like(b, mean, 0), norm, 0);
    const ValueId factors = divide(b, norm.scale, unary(b, UnaryKind::kSqrt, scale(b, norm.variance, 1, norm.epsilon)));
    return convolve(b, x, align_at(b, factors, 0, 4), shifts, Window::of({1, 1}), fixed_size(b, mean, 0));
  }
  // A float16 layer has float32 statistics.
  return cast(b, batch_norm(b, cast(b, x, b.type(mean).dtype), norm, axis), b.type(x).dtype);
}

ValueId apply_affine(Builder& b, Operation& node, ValueId x) {
  return scale_channels(b, x, node.optional_input("Scale"), node.optional_input("Bias"));
}

// Alone among these operators, it reads "AnyLayout" as channels-last.
Results affine_channel(Builder& b, Operation& node) {
  const int64_t axis = node.choice("data_layout", {"NCHW", "NHWC", "AnyLayout"}) == 0 ? 1 : -1;
  return scale_channels(b, node.input("X"), node.input("Scale"), node.input("Bias"), axis);
}

Results instance_norm(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  if (rank_of(b, x) == 2) return apply_affine(b, node, normalize(b, x, {}, epsilon(node)));
  const Standardised parts = standardise(b, x, 2, epsilon(node));
  return std::vector{apply_affine(b, node, parts.result), ravel(b, parts.mean), ravel(b, parts.inverse_deviation)};
}

Results group_norm(Builder& b, Operation& node) {
  const bool is_last = channel_axis(node) != 1;
  const ValueId x = is_last ? to_channels_first(b, node.input("X")) : node.input("X");
  const int64_t groups = node.integer("groups");
  const ValueId y = apply_affine(b, node, standardise_groups(b, x, groups, epsilon(node)));
  const ValueId grouped = reshape(b, x, {0, groups, -1});
  return std::vector{is_last ? to_channels_last(b, y) : y, reduce(b, ReduceKind::kMean, grouped, {2}, false),
                     variance_of(b, grouped, {2})};
}

Results layer_norm(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const Shape axes = axis_range(resolve_axis_index(node.integer("begin_norm_axis", 1), rank_of(b, x)), rank_of(b, x));
  const auto unflatten = [&](ValueId list) {
    return cast(b, axes.size() == 1 ? list : reshape_to(b, list, sizes_of(b, x, axes)), b.type(x).dtype);
  };
  ValueId y = normalize(b, x, axes, epsilon(node));
  if (const auto factors = node.optional_input("Scale")) y = multiply(b, y, unflatten(*factors));
  if (const auto bias = node.optional_input("Bias")) y = add(b, y, unflatten(*bias));
  const auto statistic = [&](ValueId each) { return node.version() >= kPaddle2 + 6'000 ? each : ravel(b, each); };
  return std::vector{y, statistic(reduce(b, ReduceKind::kMean, x, axes, false)), statistic(variance_of(b, x, axes))};
}

// Unlike Caffe's, its alpha multiplies the sum of the squares rather than their mean.
ValueId response_norm(Builder& b, Operation& node, ValueId x) {
  const int64_t size = node.integer("n", 5);
  return local_response_norm(b, x, size, node.real("alpha", 1e-4) * static_cast<double>(size), node.real("beta", 0.75),
                             node.real("k", 2));
}

}  // namespace

Window read_window(Operation& node, Shape kernel) {
  const size_t axes = kernel.size();
  Window window = Window::of(std::move(kernel));
  window.strides = per_axis(node, "strides", axes, 1);
  const Shape dilations = per_axis(node, "dilations", axes, 1);
  const size_t sides = node.integers("paddings").size() == 2 * axes ? 2 : 1;
  const Shape pads = per_axis(node, "paddings", sides * axes, 0);
  const size_t algorithm = node.choice("padding_algorithm", {"EXPLICIT", "VALID", "SAME"});
  for (size_t axis = 0; axis < axes && algorithm == 0; ++axis) {
    window.pads_before[axis] = pads[sides * axis];
    window.pads_after[axis] = pads[sides * axis + sides - 1];
  }
  // With SAME, Paddle ignores the dilations.
  if (algorithm == 2) window.padding = Padding::kSameUpper;
  if (algorithm != 2) window.dilations = dilations;
  return window;
}

std::vector<Operator> layer_operators() {
  constexpr std::string_view kTraining = "momentum use_global_stats";
  return {
      {"affine_channel", affine_channel, kFpga},
      {"batch_norm", normalise_batch, kFpga, kTraining, "Y"},
      {"conv2d", in_any_layout<convolution>, kFpga, "", "Output"},
      {"conv2d_transpose", in_any_layout<transposed_convolution>, kFpga, "", "Output"},
      {"conv3d", in_any_layout<convolution>, kInt8, "", "Output"},
      {"conv3d_transpose", in_any_layout<transposed_convolution>, kInt8, "", "Output"},
      {"depthwise_conv2d", in_any_layout<convolution>, kFpga, "", "Output"},
      {"depthwise_conv2d_transpose", in_any_layout<transposed_convolution>, kFpga, "", "Output"},
      {"fc", fully_connected, kFpga},
      {"group_norm", group_norm, kFloat, "", "Y Mean Variance"},
      {"instance_norm", instance_norm, kFloat, "momentum data_format", "Y SavedMean SavedVariance"},
      {"layer_norm", layer_norm, kFloat, "", "Y Mean Variance"},
      {"lrn", in_any_layout<response_norm>},
      {"matmul", matmul, kFpga},
      {"matmul_v2", matmul_v2, kFpga},
      {"max_pool2d_with_index", pool_with_indices, kFpga, "", "Out Mask"},
      {"max_pool3d_with_index", pool_with_indices, kInt8, "", "Out Mask"},
      {"mul", mul, kFpga},
      {"pool2d", in_any_layout<pool_windows>, kFpga},
      {"pool3d", in_any_layout<pool_windows>, kInt8},
      {"sync_batch_norm", normalise_batch, kFpga, kTraining, "Y"},
  };
}

}  // namespace avocet::importers::paddle
