// Paddle's operators that read images at other places than a plain window's: interpolation, grids and patches.
#include "converter/lowering/sampling.h"

#include "converter/importers/paddle/operators.h"
#include "converter/lowering/layers.h"
#include "converter/lowering/patches.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

ValueId single(Builder& b, ValueId x) { return cast(b, x, DType::kFloat32); }

struct Target {
  ValueId sizes;
  std::optional<ValueId> factors = {};  // for each axis, if the sizes follow from them
};

Target read_target(Builder& b, Operation& node, ValueId x) {
  const int64_t axes = rank_of(b, x) - 2;
  require(axes >= 1 && axes <= 3, "it takes one to three spatial axes");
  const Shape listed = {node.integer("out_d", -1), node.integer("out_h", -1), node.integer("out_w", -1)};
  const std::vector<double> scales = node.reals("scale");
  std::optional<ValueId> factors = node.optional_input("Scale");
  if (!factors && !scales.empty() && scales[0] > 0) factors = floats(b, scales);
  const ValueId computed = read_list(b, node, "", {"SizeTensor", "OutSize"});
  if (b.shape(computed) != Shape{0}) return {computed};
  if (!factors) return {b.integers({listed.end() - axes, listed.end()})};
  factors = b.add(Broadcast{}, {slice(b, ravel(b, single(b, *factors)), 0, 0, axes), b.integers({axes})});
  return {cast(b, multiply(b, single(b, sizes_of(b, x, axis_range(2, axes + 2))), *factors), DType::kInt64), factors};
}

// The first version takes its coordinates from the rounded sizes, and the second from the factors.
template <int kVersion>
ValueId interpolate(Builder& b, Operation& node, ValueId x) {
  const size_t method = node.choice("interp_method", {"bilinear", "linear", "trilinear", "nearest", "bicubic"});
  const Sampling sampling = method < 3 ? Sampling::kLinear : method == 3 ? Sampling::kNearest : Sampling::kCubic;
  const bool has_half_pixels =
      (node.integer("align_mode", 1) == 0 && sampling == Sampling::kLinear) || sampling == Sampling::kCubic;
  Resize how{sampling == Sampling::kNearest ? Interpolation::kNearest : Interpolation::kLinear};
  if (node.flag("align_corners", true)) {
    how.coordinates = Coordinates::kAlignCorners;
    how.rounding = NearestRounding::kHalfUp;
  } else if (has_half_pixels) {
    how.coordinates = Coordinates::kPytorchHalfPixel;
  }
  auto [sizes, factors] = read_target(b, node, x);
  if (kVersion == 1) factors.reset();
  if (sampling != Sampling::kCubic && !factors) return resize(b, x, sizes, how);
  if (sampling != Sampling::kCubic && b.constant_of(*factors) != nullptr) {
    return resize_by(b, x, b.constant_of(*factors)->to_doubles(), how);
  }
  for (int64_t axis = rank_of(b, x) - 1; axis >= 2; --axis) {
    const ValueId input = sizes_of(b, x, {axis});
    const ValueId output = gather(b, sizes, {axis - 2}, 0);
    const ValueId factor =
        factors ? gather(b, *factors, {axis - 2}, 0) : divide(b, single(b, output), single(b, input));
    ValueId positions = source_positions(b, how.coordinates, input, output, factor);
    if (how.coordinates == Coordinates::kPytorchHalfPixel) {
      // A single output lies on the first pixel's outer edge.
      positions = select(b, equal(b, output, b.integers({1})), b.scalar(-0.5F), positions);
    }
    x = resample(b, x, axis, positions, {sampling, how.rounding});
  }
  return x;
}

Results make_grid(Builder& b, Operation& node) {
  const ValueId sizes = slice(b, read_list(b, node, "output_shape", {"OutputShape"}), 0, 2, kEnd);
  return affine_grid(b, node.input("Theta"), sizes, node.flag("align_corners", true));
}

Results sample_grid(Builder& b, Operation& node) {
  const Sampling sampling = node.choice("mode", {"bilinear", "nearest"}) == 0 ? Sampling::kLinear : Sampling::kNearest;
  const auto padding = static_cast<GridPadding>(node.choice("padding_mode", {"zeros", "border", "reflection"}));
  return grid_sample(b, node.input("X"), node.input("Grid"), sampling, padding, node.flag("align_corners", true));
}

Results deformable_convolution(Builder& b, Operation& node) {
  const ValueId weights = node.input("Filter");
  const Deformation deformation{node.input("Offset"), node.optional_input("Mask"),
                                node.integer("deformable_groups", 1)};
  return deformable_convolve(b, node.input("Input"), weights, node.optional_input("Bias"),
                             read_window(node, kernel_of(b, weights)), node.integer("groups", 1), deformation);
}

Results unfold(Builder& b, Operation& node) {
  const Window window = read_patch_window(node, node.integers("kernel_sizes"));
  return regroup(b, extract_patches(b, node.input("X"), window), {{0}, {1, 2}, {3, 4}});
}

// FlowNet's: for each displacement, the mean product of a patch of one image and the displaced patch of the other.
Results correlate(Builder& b, Operation& node) {
  constexpr int64_t kMostDisplacements = 64;
  node.expect("corr_type_multiply", 1);
  const int64_t padding = node.integer("pad_size");
  const int64_t reach = node.integer("max_displacement");
  const int64_t spacing = node.integer("stride2");
  require(spacing > 0 && reach >= 0 && reach <= kMaxElements && reach / spacing <= kMostDisplacements,
          "it takes at most {} displacements in each direction", kMostDisplacements);
  const int64_t kernel = node.integer("kernel_size");
  const Pool patch_mean{PoolKind::kAverage, Window::of({kernel, kernel}, node.integer("stride1"))};
  const auto padded = [&](std::string_view slot) {
    return pad(b, node.input(slot), {2, 3}, b.integers(Shape(4, padding)), {});
  };
  const auto displaced = [&](ValueId x, int64_t down, int64_t right) {
    return pad(b, x, {2, 3}, b.integers({-reach - down, -reach - right, down - reach, right - reach}), {});
  };
  const ValueId first = displaced(padded("Input1"), 0, 0);
  const ValueId second = padded("Input2");
  const int64_t farthest = reach / spacing * spacing;
  std::vector<ValueId> maps;
  for (int64_t down = -farthest; down <= farthest; down += spacing) {
    for (int64_t right = -farthest; right <= farthest; right += spacing) {
      maps.push_back(reduce(b, ReduceKind::kMean, multiply(b, first, displaced(second, down, right)), {1}, true));
    }
  }
  return pool(b, concat(b, std::move(maps), 1), patch_mean);
}

}  // namespace

Window read_patch_window(Operation& node, Shape kernel) {
  Window window = read_window(node, std::move(kernel));
  require(window.rank() == 2, "its kernel must have two axes");
  if (node.integers("paddings").size() == 4) std::swap(window.pads_after[0], window.pads_before[1]);
  return window;
}

std::vector<Operator> sampling_operators() {
  return {
      {"affine_grid", make_grid, kFloat, "", "Output"},
      {"bicubic_interp", in_any_layout<interpolate<1>>},
      {"bicubic_interp_v2", in_any_layout<interpolate<2>>},
      {"bilinear_interp", in_any_layout<interpolate<1>>, kFpga},
      {"bilinear_interp_v2", in_any_layout<interpolate<2>>, kFpga},
      {"correlation", correlate, kFloat, "", "Output"},
      {"deformable_conv", deformable_convolution, kFloat, "im2col_step", "Output"},
      {"deformable_conv_v1", deformable_convolution, kFloat, "im2col_step", "Output"},
      {"grid_sampler", sample_grid, kFloat, "", "Output"},
      {"linear_interp", in_any_layout<interpolate<1>>, kFpga},
      {"linear_interp_v2", in_any_layout<interpolate<2>>, kFpga},
      {"nearest_interp", in_any_layout<interpolate<1>>, kFpga},
      {"nearest_interp_v2", in_any_layout<interpolate<2>>, kFpga},
      {"trilinear_interp", in_any_layout<interpolate<1>>, kInt8},
      {"trilinear_interp_v2", in_any_layout<interpolate<2>>, kInt8},
      {"unfold", unfold, kFloat, "", "Y"},
  };
}

}  // namespace avocet::importers::paddle
