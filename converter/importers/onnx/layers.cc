// ONNX's convolutions, pools, products, normalisations, resizing and box selection.
#include "converter/lowering/layers.h"

#include "converter/importers/onnx/operators.h"
#include "converter/lowering/detection.h"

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

template <PoolKind kKind>
Results windowed_pool(Builder& b, Operation& node) {
  Pool how{kKind, read_window(node, node.integers("kernel_shape"))};
  // Like ONNX Runtime, this gives one window even where the input is smaller than it.
  how.window.rounding = node.flag("ceil_mode") ? WindowRounding::kCeilInside : WindowRounding::kTowardZero;
  how.count_padding = kKind == PoolKind::kAverage && node.flag("count_include_pad");
  return pool(b, node.input(0), how);
}

template <PoolKind kKind>
Results whole_pool(Builder& b, Operation& node) {
  return global_pool(b, node.input(0), kKind);
}

Results gemm(Builder& b, Operation& node) {
  const auto times = [&](ValueId x, std::string_view name) {
    const double factor = node.real(name, 1);
    require(is_float(b.type(x).dtype) || factor == std::floor(factor), "{} must be whole for integers", name);
    return scale(b, x, factor);
  };
  const ValueId product =
      times(matrix_product(b, node.input(0), node.input(1), {node.flag("transA"), node.flag("transB")}), "alpha");
  const std::optional<ValueId> addend = node.optional_input(2);
  return node.real("beta", 1) != 0 && addend ? add(b, product, times(*addend, "beta")) : product;
}

double epsilon(Operation& node) { return node.real("epsilon", 1e-5); }

Results batch_normalization(Builder& b, Operation& node) {
  node.expect("training_mode", 0);
  node.expect("is_test", 1);
  require(node.output_count() == 1, "training mode is not supported");
  return batch_norm(b, node.input(0), {node.input(1), node.input(2), node.input(3), node.input(4), epsilon(node)});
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
  node.expect("stash_type", 1);
  const Standardised standard = standardise(b, node.input(0), node.integer("axis", -1), epsilon(node));
  ValueId y = multiply(b, standard.result, node.input(1));
  if (const auto bias = node.optional_input(2)) y = add(b, y, *bias);
  return std::vector{y, cast(b, standard.mean, DType::kFloat32), cast(b, standard.inverse_deviation, DType::kFloat32)};
}

Results lrn(Builder& b, Operation& node) {
  return local_response_norm(b, node.input(0), node.integer("size"), node.real("alpha", 1e-4), node.real("beta", 0.75),
                             node.real("bias", 1));
}

Resize read_resize(Operation& node) {
  const bool is_linear = node.choice("mode", {"nearest", "linear", "bilinear"}) > 0;
  Resize how{is_linear ? Interpolation::kLinear : Interpolation::kNearest};
  if (node.version() < 11) return how;
  node.expect("antialias", 0);
  node.choice("keep_aspect_ratio_policy", {"stretch"});
  how.coordinates = std::array{Coordinates::kHalfPixel, Coordinates::kAsymmetric, Coordinates::kPytorchHalfPixel,
                               Coordinates::kAlignCorners}[node.choice(
      "coordinate_transformation_mode", {"half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners"})];
  how.rounding = std::array{NearestRounding::kHalfDown, NearestRounding::kHalfUp, NearestRounding::kFloor,
                            NearestRounding::kCeil}[node.choice(
      "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})];
  return how;
}

// ONNX resizes any axes. This says whether those that change are the spatial ones of a channels-last tensor, rather
// than of a channels-first one.
bool resizes_channels_last(const std::vector<bool>& kept) {
  require(kept.size() >= 3 && kept[0] && (kept[1] || kept.back()),
          "only the spatial axes can be resized, and the other sizes must be constant");
  return !kept[1];
}

ValueId resize_with_factors(Builder& b, ValueId x, std::vector<double> factors, Resize how) {
  std::vector<bool> kept;
  for (size_t axis = 0; axis < factors.size(); ++axis) {
    kept.push_back(factors[axis] == 1);
    if (how.coordinates != Coordinates::kAlignCorners || factors[axis] == std::floor(factors[axis])) continue;
    // ONNX's definition and ONNX Runtime disagree on where the last corner then lies.
    const double size = static_cast<double>(fixed_size(b, x, static_cast<int64_t>(axis))) * factors[axis];
    require(size == std::floor(size), "align_corners is not supported with a scale that gives a fractional size");
  }
  const bool is_last = resizes_channels_last(kept);
  factors.erase(is_last ? factors.end() - 1 : factors.begin() + 1);
  factors.erase(factors.begin());
  const ValueId y = resize_by(b, is_last ? to_channels_first(b, x) : x, factors, std::move(how));
  return is_last ? to_channels_last(b, y) : y;
}

ValueId resize_to_sizes(Builder& b, ValueId x, ValueId sizes, Resize how) {
  const int64_t rank = rank_of(b, x);
  const PartialList known = b.known_elements(sizes).value();
  std::vector<bool> kept(rank);
  for (int64_t axis = 0; axis < rank; ++axis) kept[axis] = known[axis].value_or(kOpen) == b.shape(x)[axis];
  if (!resizes_channels_last(kept)) return resize(b, x, slice(b, sizes, 0, 2, rank), std::move(how));
  return b.add(std::move(how), {x, slice(b, sizes, 0, 1, rank - 1)});
}

Results resize_axes(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const int64_t rank = rank_of(b, x);
  Resize how = read_resize(node);
  const Shape axes = resolve_axis_indices(node.integers("axes", axis_range(0, rank)), rank);
  // Where each axis finds its entry, in a list of defaults that is followed by what the node gives.
  Shape sources = axis_range(0, rank);
  for (int64_t i = 0; i < std::ssize(axes); ++i) sources[axes[i]] = rank + i;
  const auto for_all_axes = [&](ValueId defaults, ValueId given) {
    require(fixed_size(b, given, 0) == std::ssize(axes), "it needs {} scales or sizes", axes.size());
    return gather(b, concat(b, {defaults, given}, 0), sources, 0);
  };

  // The region of interest matters only to tf_crop_and_resize, and exporters give empty scales beside sizes.
  node.optional_input(1);
  node.optional_input(2);
  if (const auto sizes = node.optional_input(3); sizes && b.shape(*sizes) != Shape{0}) {
    return resize_to_sizes(b, x, for_all_axes(b.add(ShapeOf{}, {x}), *sizes), how);
  }
  const ValueId given = node.has("scales") ? floats(b, node.reals("scales")) : node.input(node.version() < 11 ? 1 : 2);
  const std::vector<double> factors =
      require_constant(b, for_all_axes(floats(b, std::vector<double>(rank, 1)), given), "scales").to_doubles();
  if (node.version() < 11 && std::ranges::any_of(factors, [](double factor) { return factor < 1; })) {
    // ONNX Runtime rounds up when it shrinks an axis, and down when it stretches one.
    require(how.interpolation == Interpolation::kLinear || std::ranges::max(factors) <= 1,
            "it cannot shrink one axis and stretch another before operator set 11");
    how.rounding = NearestRounding::kCeil;
  }
  return resize_with_factors(b, x, factors, how);
}

Results non_max_suppression(Builder& b, Operation& node) {
  const auto limit = [&](size_t position, std::string_view what, double fallback) {
    const std::optional<ValueId> value = node.optional_input(position);
    return value ? constant_number(b, *value, what) : fallback;
  };
  const Nms limits{
      .score_threshold = static_cast<float>(limit(4, "score threshold", -std::numeric_limits<double>::infinity())),
      .iou_threshold = static_cast<float>(limit(3, "IoU threshold", 0)),
      .max_per_class = std::llround(std::clamp<double>(limit(2, "box limit", 0), 0, kMaxElements))};
  const ValueId first = slice(b, node.input(0), -1, 0, 2);
  const ValueId second = slice(b, node.input(0), -1, 2, kEnd);
  // Corners may be either diagonal pair.
  const ValueId boxes =
      node.flag("center_point_box")
          ? corners_around(b, first, second)
          : concat(b, {binary(b, BinaryKind::kMin, first, second), binary(b, BinaryKind::kMax, first, second)}, -1);
  return select_boxes(b, boxes, node.input(1), limits);
}

}  // namespace

std::vector<Operator> layer_operators() {
  constexpr std::string_view kOtherModes = "cubic_coeff_a exclude_outside extrapolation_value";
  return {
      {"AveragePool", windowed_pool<PoolKind::kAverage>, kFpga},
      {"BatchNormalization", batch_normalization, kFpga, "momentum spatial"},
      {"Conv", conv, kFpga},
      {"ConvTranspose", conv_transpose},
      {"Gemm", gemm, kFpga, "broadcast"},
      {"GlobalAveragePool", whole_pool<PoolKind::kAverage>, kFpga},
      {"GlobalMaxPool", whole_pool<PoolKind::kMax>, kFpga},
      {"GroupNormalization", group_normalization, kFloat, "stash_type"},
      {"InstanceNormalization", instance_normalization},
      {"LRN", lrn},
      {"LayerNormalization", layer_normalization},
      {"MatMul", [](Builder& b, Operation& n) -> Results { return matrix_product(b, n.input(0), n.input(1)); }, kFpga},
      {"MaxPool", windowed_pool<PoolKind::kMax>, kFpga, "storage_order"},
      {"NonMaxSuppression", non_max_suppression},
      {"Resize", resize_axes, kFpga, kOtherModes},
      {"Upsample", resize_axes, kFpga},
  };
}

}  // namespace avocet::importers::onnx
