// ONNX's convolutions, pools, products and normalisations.
#include "converter/lowering/layers.h"

#include "converter/importers/onnx/operators.h"
#include "converter/lowering/control_flow.h"
#include "converter/lowering/einsum.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/patches.h"
#include "converter/lowering/sampling.h"

namespace avocet::importers::onnx {
namespace {

using namespace lowering;

// The bound keeps the arithmetic on these numbers far from overflow.
Shape window_list(Operation& node, std::string_view name, size_t length, int64_t fallback) {
  Shape list = node.integers(name, Shape(length, fallback));
  require(list.size() == length, "it needs {} {}, not {}", length, name, list.size());
  for (const int64_t entry : list) require(entry >= 0 && entry < (1 << 30), "{} cannot hold {}", name, entry);
  return list;
}

Results conv(Builder& b, Operation& node) {
  const ValueId weights = node.input(1);
  return convolve(b, node.input(0), weights, node.optional_input(2), read_window(node, kernel_of(b, weights)),
                  node.integer("group", 1));
}

Results conv_transpose(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const ValueId weights = node.input(1);
  Window window = read_window(node, kernel_of(b, weights));
  const Padding padding = std::exchange(window.padding, Padding::kExplicit);
  const Shape extra = window_list(node, "output_padding", window.rank(), 0);
  const Shape target = window_list(node, "output_shape", window.rank(), 0);
  for (int64_t i = 0; i < window.rank(); ++i) {
    if (node.has("output_shape") || padding != Padding::kExplicit) {
      const int64_t stride = window.strides[i];
      const int64_t beyond_strides = node.has("output_shape") ? target[i] - fixed_size(b, x, i + 2) * stride : 0;
      const int64_t total = (window.kernel[i] - 1) * window.dilations[i] + 1 + extra[i] - stride - beyond_strides;
      window.pads_before[i] = std::max<int64_t>(padding == Padding::kSameUpper ? total / 2 : total - total / 2, 0);
      window.pads_after[i] = total - window.pads_before[i];
    }
    window.pads_after[i] -= extra[i];
  }
  return convolve_transposed(b, x, weights, node.optional_input(2), window, node.integer("group", 1));
}

Results deform_conv(Builder& b, Operation& node) {
  const ValueId weights = node.input(1);
  return deformable_convolve(b, node.input(0), weights, node.optional_input(3),
                             read_window(node, kernel_of(b, weights)), node.integer("group", 1),
                             {node.input(2), node.optional_input(4), node.integer("offset_group", 1)});
}

Results causal_conv(Builder& b, Operation& node) {
  const ValueId weights = node.input(1);
  Window window = Window::of({1});
  window.dilations = {std::clamp<int64_t>(node.integer("dilation", 1), 0, kMaxElements)};
  const int64_t history = (kernel_of(b, weights)[0] - 1) * window.dilations[0];
  const std::optional<ValueId> past = node.optional_input(3);
  const ValueId x =
      past ? concat(b, {*past, node.input(0)}, 2) : pad(b, node.input(0), {2}, b.integers({history, 0}), {});
  const ValueId y = convolve(b, x, weights, node.optional_input(2), window, fixed_size(b, weights, 0));
  return std::vector{node.choice("activation", {"none", "silu", "swish"}) > 0 ? swish(b, y, 1) : y,
                     slice(b, x, 2, history > 0 ? -history : kEnd, kEnd)};
}

Results col2im(Builder& b, Operation& node) {
  const ValueId sizes = node.input(1);
  const ValueId block = node.input(2);
  const int64_t rank = fixed_size(b, sizes, 0);
  require(rank <= kMaxRank, "it cannot have {} spatial axes", rank);
  return sum_patches(b, node.input(0), sizes, block, read_window(node, Shape(rank, 1)));
}

// Where each image of each channel starts in a flattened [N, C, sizes...].
ValueId image_starts(Builder& b, ValueId x, ValueId sizes) {
  const ValueId images = sizes_of(b, x, {0, 1});
  const ValueId numbers = reshape_to(b, count_up_to(b, reduce(b, ReduceKind::kProduct, images, {0}, true)), images);
  return align_at(b, multiply(b, numbers, reduce(b, ReduceKind::kProduct, sizes, {0}, true)), 0, rank_of(b, x));
}

ValueId spatial_sizes(Builder& b, ValueId x) { return sizes_of(b, x, axis_range(2, rank_of(b, x))); }

Results max_pool(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const Pool how = read_pool(node, PoolKind::kMax);
  const ValueId y = pool(b, x, how);
  if (node.output_count() < 2) return y;
  const ValueId sizes = spatial_sizes(b, x);
  ValueId positions = positions_of_maxima(b, x, y, how.window);
  if (node.flag("storage_order")) {
    Shape reversed = axis_range(0, how.window.rank());
    std::ranges::reverse(reversed);
    const ValueId all = count_up_to(b, reduce(b, ReduceKind::kProduct, sizes, {0}, true));
    positions = take(b, ravel(b, transpose(b, reshape_to(b, all, reverse(b, sizes, {0})), reversed)), positions, 0);
  }
  return std::vector{y, add(b, positions, image_starts(b, x, sizes))};
}

// As in ONNX's own cases, positions count within the shape that the window implies, and `output_shape` then pads it.
Results max_unpool(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const Window window = read_window(node, node.integers("kernel_shape"));
  const ValueId cut = add(b, b.integers(window.pads_before), b.integers(window.pads_after));
  const ValueId last = multiply(b, scale(b, spatial_sizes(b, x), 1, -1), b.integers(window.strides));
  const ValueId sizes = subtract(b, add(b, last, b.integers(window.kernel)), cut);
  const ValueId y = unpool(b, x, subtract(b, node.input(1), image_starts(b, x, sizes)), sizes);
  const std::optional<ValueId> shape = node.optional_input(2);
  if (!shape) return y;
  const ValueId after = subtract(b, *shape, b.add(ShapeOf{}, {y}));
  return b.add(Pad{}, {y, join_sizes(b, {b.integers(Shape(rank_of(b, y), 0)), after})});
}

Results lp_pool(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const double p = node.real("p", 2);
  const ValueId powers = power(b, unary(b, UnaryKind::kAbs, x), number(b, x, p));
  const Pool how = read_pool(node, PoolKind::kAverage);
  const ValueId mean = pool(b, powers, how);
  const ValueId counts = count_taps_inside(b, spatial_sizes(b, x), spatial_sizes(b, mean), how.window);
  return power(b, multiply(b, mean, cast(b, counts, b.type(x).dtype)), number(b, x, 1 / p));
}

Results global_lp_pool(Builder& b, Operation& node) {
  return p_norm(b, node.input(0), node.real("p", 2), axis_range(2, rank_of(b, node.input(0))), true);
}

template <PoolKind kKind>
Results whole_pool(Builder& b, Operation& node) {
  return global_pool(b, node.input(0), kKind);
}

// By elimination with partial pivoting, one column at a time.
Results determinant(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const int64_t rank = rank_of(b, x);
  require(rank >= 2, "its input must be matrices");
  const ValueId rows = unsqueeze(b, indices_along(b, x, -1), {1});
  const auto eliminate = [&](ValueId i, const Variables& carried) {
    const ValueId column = reshape(b, i, {1});
    ValueId a = carried[0].tensor();
    const ValueId sizes =
        select(b, less(b, rows, i), number(b, a, -1), unary(b, UnaryKind::kAbs, take(b, a, column, -1)));
    const ValueId best = arg_reduce(b, sizes, {.axis = -2});
    const ValueId swapped = select(b, equal(b, rows, i), best, select(b, equal(b, rows, best), i, rows));
    a = gather_elements(b, a, broadcast_like(b, swapped, a), -2);
    const ValueId row = take(b, a, column, -2);
    const ValueId pivot = take(b, row, column, -1);
    const ValueId divisor = select(b, equal(b, pivot, number(b, a, 0)), number(b, a, 1), pivot);
    const ValueId signed_pivot = select(b, equal(b, best, i), pivot, unary(b, UnaryKind::kNeg, pivot));
    return Iteration{{subtract(b, a, multiply(b, divide(b, take(b, a, column, -1), divisor), row)),
                      multiply(b, carried[1].tensor(), squeeze(b, signed_pivot, Shape{-2, -1}))}};
  };
  const ValueId wide = cast(b, x, DType::kFloat64);
  const ValueId ones = b.add(Broadcast{}, {number(b, wide, 1), sizes_of(b, x, axis_range(0, rank - 2))});
  return cast(b, loop(b, {.count = sizes_of(b, x, {-1})}, {wide, ones}, eliminate)[1].tensor(), b.type(x).dtype);
}

Results gemm(Builder& b, Operation& node) {
  const auto times = [&](ValueId x, std::string_view name) {
    const double factor = node.real(name, 1);
    if (factor == std::floor(factor)) return scale(b, x, factor);
    return as_real(b, x, [&](ValueId real) { return scale(b, real, factor); });
  };
  const ValueId product =
      times(matrix_product(b, node.input(0), node.input(1), {node.flag("transA"), node.flag("transB")}), "alpha");
  const std::optional<ValueId> addend = node.optional_input(2);
  return node.real("beta", 1) != 0 && addend ? add(b, product, times(*addend, "beta")) : product;
}

double epsilon(Operation& node) { return node.real("epsilon", 1e-5); }

Results batch_normalization(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const auto parameter = [&](size_t i) { return cast(b, node.input(i), b.type(x).dtype); };
  BatchNorm norm{parameter(1), parameter(2), parameter(3), parameter(4), epsilon(node)};
  const double momentum = node.real("momentum", 0.9);
  const bool is_training = node.version() >= 14
                               ? node.flag("training_mode")
                               : node.output_count() > 1 || (node.version() < 7 && !node.flag("is_test", true));
  if (!is_training) return batch_norm(b, x, norm);

  Shape others = axis_range(0, rank_of(b, x));
  std::erase(others, 1);
  const auto running = [&](size_t i, ValueId& statistic, ValueId samples) {
    const ValueId old = std::exchange(statistic, reduce(b, ReduceKind::kMean, samples, others, false));
    return cast(b, add(b, scale(b, old, momentum), scale(b, statistic, 1 - momentum)), b.type(node.input(i)).dtype);
  };
  const ValueId mean = running(3, norm.mean, x);
  const ValueId centred = subtract(b, x, reduce(b, ReduceKind::kMean, x, others, true));
  const ValueId variance = running(4, norm.variance, multiply(b, centred, centred));
  return std::vector{batch_norm(b, x, norm), mean, variance};
}

Results instance_normalization(Builder& b, Operation& node) {
  return scale_channels(b, standardise(b, node.input(0), 2, epsilon(node)).result, node.input(1), node.input(2));
}

Results group_normalization(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const int64_t groups = node.integer("num_groups");
  const ValueId standard = standardise_groups(b, x, groups, epsilon(node));
  // Before operator set 21, the channels of a group share a scale and a bias.
  const auto per_channel = [&](ValueId list) {
    if (fixed_size(b, list, 0) != groups) return list;
    return reshape(b, tile(b, unsqueeze(b, list, {1}), b.integers({1, fixed_size(b, x, 1) / groups})), {-1});
  };
  const ValueId factors = per_channel(node.input(1));
  return scale_channels(b, standard, factors, per_channel(node.input(2)));
}

Results layer_normalization(Builder& b, Operation& node) {
  const Standardised standard = standardise(b, node.input(0), node.integer("axis", -1), epsilon(node));
  ValueId y = multiply(b, standard.result, node.input(1));
  if (const auto bias = node.optional_input(2)) y = add(b, y, *bias);
  return std::vector{y, cast(b, standard.mean, DType::kFloat32), cast(b, standard.inverse_deviation, DType::kFloat32)};
}

Results rms_normalization(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const Shape axes = axis_range(resolve_axis_index(node.integer("axis", -1), rank_of(b, x)), rank_of(b, x));
  return multiply(b, cast(b, normalize(b, x, axes, epsilon(node), false), b.type(node.input(1)).dtype), node.input(1));
}

Results mean_variance_normalization(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const Shape axes = node.integers("axes", {0, 2, 3});
  const ValueId centred = subtract(b, x, reduce(b, ReduceKind::kMean, x, axes, true));
  const ValueId variance = reduce(b, ReduceKind::kMean, multiply(b, centred, centred), axes, true);
  return divide(b, centred, scale(b, unary(b, UnaryKind::kSqrt, variance), 1, node.real("epsilon", 1e-9)));
}

Results lp_normalization(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const ValueId norm = p_norm(b, x, node.real("p", 2), {node.integer("axis", -1)}, true);
  // For a vector of zeros, ONNX Runtime gives zeros, and the cases that came with operator set 22 give NaN.
  if (node.version() >= 22) return divide(b, x, norm);
  return divide(b, x, select(b, equal(b, norm, number(b, x, 0)), number(b, x, 1), norm));
}

Results lrn(Builder& b, Operation& node) {
  return local_response_norm(b, node.input(0), node.integer("size"), node.real("alpha", 1e-4), node.real("beta", 0.75),
                             node.real("bias", 1));
}

}  // namespace

Window read_window(Operation& node, const Shape& kernel) {
  require(node.integers("kernel_shape", kernel) == kernel, "its kernel_shape does not match its weights");
  require(std::ranges::count(kernel, 0) == 0, "its kernel is empty");
  const size_t rank = kernel.size();
  Window window = Window::of(kernel);
  window.strides = window_list(node, "strides", rank, 1);
  window.dilations = window_list(node, "dilations", rank, 1);
  const Shape pads = window_list(node, "pads", 2 * rank, 0);
  const size_t mode = node.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  if (mode <= 1) {
    window.pads_before.assign(pads.begin(), pads.begin() + window.rank());
    window.pads_after.assign(pads.begin() + window.rank(), pads.end());
  }
  if (mode >= 3) window.padding = mode == 3 ? Padding::kSameUpper : Padding::kSameLower;
  return window;
}

Pool read_pool(Operation& node, PoolKind kind) {
  Pool how{kind, read_window(node, node.integers("kernel_shape"))};
  // Like ONNX Runtime, this gives one window even where the input is smaller than it.
  how.window.rounding = node.flag("ceil_mode") ? WindowRounding::kCeilInside : WindowRounding::kTowardZero;
  how.count_padding = kind == PoolKind::kAverage && node.flag("count_include_pad");
  return how;
}

std::vector<Operator> layer_operators() {
  using Node = Operation;
  return {
      {"AveragePool",
       [](Builder& b, Node& n) -> Results { return pool(b, n.input(0), read_pool(n, PoolKind::kAverage)); }, kFpga},
      {"BatchNormalization", batch_normalization, kFpga, "spatial is_test"},
      {"CausalConvWithState", causal_conv},
      {"Col2Im", col2im},
      {"Conv", conv, kFpga},
      {"ConvTranspose", conv_transpose, kFpga},
      {"DeformConv", deform_conv},
      {"Det", determinant},
      {"Einsum", [](Builder& b, Node& n) -> Results { return einsum(b, n.text("equation"), n.inputs()); }},
      {"Gemm", gemm, kFpga, "broadcast"},
      {"GlobalAveragePool", whole_pool<PoolKind::kAverage>, kFpga},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalMaxPool", whole_pool<PoolKind::kMax>, kFpga},
      {"GroupNormalization", group_normalization, kFloat, "stash_type"},
      {"InstanceNormalization", instance_normalization},
      {"LRN", lrn},
      {"LayerNormalization", layer_normalization, kFloat, "stash_type"},
      {"LpNormalization", lp_normalization},
      {"LpPool", lp_pool},
      {"MatMul", [](Builder& b, Node& n) -> Results { return matrix_product(b, n.input(0), n.input(1)); }, kFpga},
      {"MaxPool", max_pool, kFpga, "storage_order"},
      {"MaxUnpool", max_unpool},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"RMSNormalization", rms_normalization, kFloat, "stash_type"},
  };
}

}  // namespace avocet::importers::onnx
