// Paddle's convolutions, pools, products, normalisations and interpolation.
#include "converter/lowering/layers.h"

#include "converter/importers/paddle/operators.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

// Adapts a lowering that takes and gives channels-first tensors to the node's layout.
template <ValueId (*kLower)(Builder&, Operation&, ValueId)>
Results in_any_layout(Builder& b, Operation& node) {
  const ValueId x = node.optional_input("Input") ? node.input("Input") : node.input("X");
  return channel_axis(node) == 1 ? kLower(b, node, x) : to_channels_last(b, kLower(b, node, to_channels_first(b, x)));
}

Shape pair_of(Operation& node, std::string_view name, int64_t fallback) {
  Shape list = node.integers(name, {fallback, fallback});
  require(list.size() == 2, "it needs 2 {}, not {}", name, list.size());
  for (const int64_t entry : list) require(entry >= 0 && entry < (1 << 30), "{} cannot hold {}", name, entry);
  return list;
}

Window read_window(Operation& node, Shape kernel) {
  require(kernel.size() == 2, "its kernel must have two axes");
  Window window = Window::of(std::move(kernel));
  window.strides = pair_of(node, "strides", 1);
  const Shape dilations = pair_of(node, "dilations", 1);
  const Shape pads = node.integers("paddings", {0, 0});
  require(pads.size() == 2 || pads.size() == 4, "it needs 2 or 4 paddings, not {}", pads.size());
  const size_t algorithm = node.choice("padding_algorithm", {"EXPLICIT", "VALID", "SAME"});
  if (algorithm == 0) {
    window.pads_before = pads.size() == 2 ? pads : Shape{pads[0], pads[2]};
    window.pads_after = pads.size() == 2 ? pads : Shape{pads[1], pads[3]};
  }
  // With SAME, Paddle ignores the dilations.
  if (algorithm == 2) window.padding = Padding::kSameUpper;
  if (algorithm != 2) window.dilations = dilations;
  return window;
}

ValueId conv2d(Builder& b, Operation& node, ValueId x) {
  const ValueId weights = node.input("Filter");
  return convolve(b, x, weights, node.optional_input("Bias"), read_window(node, kernel_of(b, weights)),
                  node.integer("groups", 1));
}

ValueId conv2d_transpose(Builder& b, Operation& node, ValueId x) {
  const ValueId weights = node.input("Filter");
  Window window = read_window(node, kernel_of(b, weights));
  const bool is_same = std::exchange(window.padding, Padding::kExplicit) != Padding::kExplicit;
  const Shape extra = pair_of(node, "output_padding", 0);
  const Shape target = pair_of(node, "output_size", 0);
  for (int64_t i = 0; i < 2; ++i) {
    const int64_t stride = window.strides[i];
    if (is_same) {
      // The padding of an ordinary convolution over the same input.
      const int64_t input = fixed_size(b, x, i + 2);
      require(stride > 0, "a stride is zero");
      const int64_t total = std::max<int64_t>(round_up(input, stride) - stride + window.kernel[i] - input, 0);
      window.pads_before[i] = total / 2;
      window.pads_after[i] = total - total / 2;
    }
    require(std::min(window.pads_before[i], window.pads_after[i]) >= 0 &&
                std::max(window.pads_before[i], window.pads_after[i]) <= kMaxElements,
            "a padding is out of range");
    if (target[i] == 0) {
      window.pads_after[i] -= extra[i];
    } else {
      const int64_t full = (fixed_size(b, x, i + 2) - 1) * stride + (window.kernel[i] - 1) * window.dilations[i] + 1;
      window.pads_after[i] = full - window.pads_before[i] - target[i];
    }
  }
  return convolve_transposed(b, x, weights, node.optional_input("Bias"), window, node.integer("groups", 1));
}

ValueId pool2d(Builder& b, Operation& node, ValueId x) {
  Pool how{node.choice("pooling_type", {"max", "avg"}) == 0 ? PoolKind::kMax : PoolKind::kAverage,
           read_window(node, node.integers("ksize"))};
  how.count_padding = !node.flag("exclusive", true) && how.kind == PoolKind::kAverage;
  how.window.rounding = node.flag("ceil_mode") ? WindowRounding::kCeil : WindowRounding::kTowardZero;
  const bool is_adaptive = node.flag("adaptive");
  if (node.flag("global_pooling")) return global_pool(b, x, how.kind);
  if (is_adaptive) return adaptive_pool(b, x, how.kind, how.window.kernel);
  require(std::ranges::count(how.window.kernel, 0) == 0, "its kernel is empty");
  return pool(b, x, how);
}

Results mul(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const ValueId y = node.input("Y");
  const int64_t rows = resolve_axis_index(node.integer("x_num_col_dims", 1), rank_of(b, x));
  const int64_t depth = resolve_axis_index(node.integer("y_num_col_dims", 1), rank_of(b, y));
  const ValueId product = matrix_product(b, flatten(b, x, rows), flatten(b, y, depth));
  if (rows == 1 && depth == rank_of(b, y) - 1) return product;
  const ValueId sizes =
      join_sizes(b, {sizes_of(b, x, axis_range(0, rows)), sizes_of(b, y, axis_range(depth, rank_of(b, y)))});
  return b.add(Reshape{.copy_zeros = false}, {product, sizes});
}

Results matmul(Builder& b, Operation& node) {
  node.expect("head_number", 1);
  const Transposed transposed{node.flag("transpose_X"), node.flag("transpose_Y")};
  return scale(b, matrix_product(b, node.input("X"), node.input("Y"), transposed), node.real("alpha", 1));
}

Results matmul_v2(Builder& b, Operation& node) {
  return matrix_product(b, node.input("X"), node.input("Y"), {node.flag("trans_x"), node.flag("trans_y")});
}

double epsilon(Operation& node) { return node.real("epsilon", 1e-5); }

Results normalise_batch(Builder& b, Operation& node) {
  require(!node.flag("trainable_statistics") || node.flag("use_global_stats"), "it uses each batch's own statistics");
  const BatchNorm norm{node.input("Scale"), node.input("Bias"), node.input("Mean"), node.input("Variance"),
                       epsilon(node)};
  return batch_norm(b, node.input("X"), norm, channel_axis(node));
}

ValueId apply_affine(Builder& b, Operation& node, ValueId x) {
  return scale_channels(b, x, node.optional_input("Scale"), node.optional_input("Bias"));
}

// Alone among these operators, it reads "AnyLayout" as channels-last.
Results affine_channel(Builder& b, Operation& node) {
  const int64_t axis = node.choice("data_layout", {"NCHW", "NHWC", "AnyLayout"}) == 0 ? 1 : -1;
  return scale_channels(b, node.input("X"), node.input("Scale"), node.input("Bias"), axis);
}

ValueId instance_norm(Builder& b, Operation& node, ValueId x) {
  return apply_affine(b, node, standardise(b, x, 2, epsilon(node)).result);
}

ValueId group_norm(Builder& b, Operation& node, ValueId x) {
  return apply_affine(b, node, standardise_groups(b, x, node.integer("groups"), epsilon(node)));
}

Results layer_norm(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t first = resolve_axis_index(node.integer("begin_norm_axis", 1), rank_of(b, x));
  const auto unflatten = [&](ValueId list) {
    return rank_of(b, x) == first + 1 ? list
                                      : b.add(Reshape{}, {list, sizes_of(b, x, axis_range(first, rank_of(b, x)))});
  };
  ValueId y = standardise(b, x, first, epsilon(node)).result;
  if (const auto factors = node.optional_input("Scale")) y = multiply(b, y, unflatten(*factors));
  if (const auto bias = node.optional_input("Bias")) y = add(b, y, unflatten(*bias));
  return y;
}

ValueId pixel_shuffle(Builder& b, Operation& node, ValueId x) {
  return depth_to_space(b, x, node.integer("upscale_factor", 1), BlockOrder::kChannelMajor);
}

Resize read_resize(Operation& node) {
  const bool is_linear = node.choice("interp_method", {"bilinear", "nearest"}) == 0;
  const bool has_half_pixels = node.integer("align_mode", 1) == 0 && is_linear;
  Resize how{is_linear ? Interpolation::kLinear : Interpolation::kNearest};
  if (node.flag("align_corners", true)) {
    how.coordinates = Coordinates::kAlignCorners;
    how.rounding = NearestRounding::kHalfUp;
  } else if (has_half_pixels) {
    how.coordinates = Coordinates::kPytorchHalfPixel;
  }
  return how;
}

// The first version takes its coordinates from the rounded sizes, and the second from the factors.
template <int kVersion>
ValueId interpolate(Builder& b, Operation& node, ValueId x) {
  const Resize how = read_resize(node);
  const Shape sizes = {node.integer("out_h", -1), node.integer("out_w", -1)};
  std::vector<double> factors = node.reals("scale");
  if (const auto tensor = node.optional_input("Scale")) factors = require_constant(b, *tensor, "scale").to_doubles();
  if (factors.size() == 1) factors.push_back(factors[0]);
  const ValueId computed = read_list(b, node, "", {"SizeTensor", "OutSize"});
  if (b.shape(computed) != Shape{0}) return resize(b, x, computed, how);
  if (factors.empty() || factors[0] <= 0) return resize(b, x, b.integers(sizes), how);
  return kVersion == 1 ? resize(b, x, scaled_sizes(b, x, factors), how) : resize_by(b, x, factors, how);
}

}  // namespace

std::vector<Operator> layer_operators() {
  constexpr std::string_view kTraining = "momentum use_global_stats";
  return {
      {"affine_channel", affine_channel, kFpga},
      {"batch_norm", normalise_batch, kFpga, kTraining, "Y"},
      {"bilinear_interp", in_any_layout<interpolate<1>>, kFloat, "out_d"},
      {"bilinear_interp_v2", in_any_layout<interpolate<2>>, kFloat, "out_d"},
      {"conv2d", in_any_layout<conv2d>, kFpga, "", "Output"},
      {"conv2d_transpose", in_any_layout<conv2d_transpose>, kFloat, "", "Output"},
      {"depthwise_conv2d", in_any_layout<conv2d>, kFpga, "", "Output"},
      {"depthwise_conv2d_transpose", in_any_layout<conv2d_transpose>, kFloat, "", "Output"},
      {"group_norm", in_any_layout<group_norm>, kFloat, "", "Y"},
      {"instance_norm", in_any_layout<instance_norm>, kFloat, "momentum", "Y"},
      {"layer_norm", layer_norm, kFloat, "", "Y"},
      {"matmul", matmul, kFpga},
      {"matmul_v2", matmul_v2, kFpga},
      {"mul", mul, kFpga},
      {"nearest_interp", in_any_layout<interpolate<1>>, kFpga, "out_d"},
      {"nearest_interp_v2", in_any_layout<interpolate<2>>, kFpga, "out_d"},
      {"pixel_shuffle", in_any_layout<pixel_shuffle>, kInt8},
      {"pool2d", in_any_layout<pool2d>, kFpga},
      {"sync_batch_norm", normalise_batch, kFpga, kTraining, "Y"},
  };
}

}  // namespace avocet::importers::paddle
