// ONNX's resizing, sampling, region pooling and box selection.
#include "converter/lowering/sampling.h"

#include "converter/importers/onnx/operators.h"
#include "converter/lowering/control_flow.h"
#include "converter/lowering/detection.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/layers.h"

namespace avocet::importers::onnx {
namespace {

using namespace lowering;

ValueId single(Builder& b, ValueId x) { return cast(b, x, DType::kFloat32); }

// The first four are those of Coordinates.
enum class Transformation { kAsymmetric, kHalfPixel, kPytorchHalfPixel, kAlignCorners, kSymmetric, kShifted, kCrop };

class Resizing {
 public:
  Resizing(Builder& b, Operation& node)
      : b_(b),
        node_(node),
        x_(node.input(0)),
        rank_(rank_of(b, x_)),
        axes_(resolve_axis_indices(node.integers("axes", axis_range(0, rank_)), rank_)),
        input_(sizes_of(b, x_, axes_)) {
    read_modes();
    read_sizes();
  }

  ValueId run() {
    if (const std::optional<ValueId> y = as_primitive()) return *y;
    ValueId y = x_;
    std::optional<ValueId> outside;
    for (int64_t i = 0; i < std::ssize(axes_); ++i) {
      if (is_kept(axes_[i]) && transformation_ != Transformation::kCrop) continue;
      const ValueId places = positions(i);
      Resampling how = how_;
      if (antialias_) how.antialias = entry(factors_, i);
      y = resample(b_, y, axes_[i], places, how);
      if (transformation_ != Transformation::kCrop) continue;
      const ValueId last = scale(b_, single(b_, entry(input_, i)), 1, -1);
      const ValueId beyond =
          align_at(b_, logical_or(b_, less(b_, places, b_.scalar(0)), less(b_, last, places)), axes_[i], rank_);
      outside = outside ? logical_or(b_, *outside, beyond) : beyond;
    }
    return outside ? select(b_, *outside, number(b_, y, node_.real("extrapolation_value", 0)), y) : y;
  }

 private:
  ValueId entry(ValueId list, int64_t i) { return gather(b_, list, {i}, 0); }

  void read_modes() {
    using enum Sampling;
    how_.sampling = std::array{kNearest, kLinear, kLinear,
                               kCubic}[node_.choice("mode", {"nearest", "linear", "bilinear", "cubic"})];
    if (node_.version() < 11) return;
    using enum Transformation;
    transformation_ =
        std::array{kHalfPixel, kAsymmetric, kPytorchHalfPixel, kAlignCorners, kSymmetric, kShifted, kCrop}[node_.choice(
            "coordinate_transformation_mode", {"half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners",
                                               "half_pixel_symmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})];
    how_.rounding = std::array{NearestRounding::kHalfDown, NearestRounding::kHalfUp, NearestRounding::kFloor,
                               NearestRounding::kCeil}[node_.choice(
        "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})];
    how_.cubic_a = node_.real("cubic_coeff_a", -0.75);
    how_.exclude_outside = node_.flag("exclude_outside");
    antialias_ = node_.flag("antialias") && how_.sampling != Sampling::kNearest;
  }

  void read_sizes() {
    // The region matters only to a crop, and exporters give empty scales beside sizes.
    node_.optional_input(1);
    node_.optional_input(2);
    const size_t policy = node_.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    const auto checked = [&](ValueId list) {
      require(compatible(b_.shape(list), Shape{std::ssize(axes_)}), "it needs {} scales or sizes", axes_.size());
      return reshape(b_, list, {std::ssize(axes_)});
    };
    const std::optional<ValueId> sizes = node_.optional_input(3);
    if (!sizes || b_.shape(*sizes) == Shape{0}) {
      factors_ =
          checked(node_.has("scales") ? floats(b_, node_.reals("scales")) : node_.input(node_.version() < 11 ? 1 : 2));
      output_ = cast(b_, multiply(b_, single(b_, input_), factors_), DType::kInt64);
      return;
    }
    output_ = checked(*sizes);
    factors_ = divide(b_, single(b_, output_), single(b_, input_));
    is_stretched_ = policy == 0;
    if (is_stretched_) return;
    factors_ = broadcast_like(b_, reduce(b_, policy == 1 ? ReduceKind::kMin : ReduceKind::kMax, factors_, {0}, true),
                              factors_);
    output_ = cast(b_, scale(b_, multiply(b_, single(b_, input_), factors_), 1, 0.5), DType::kInt64);
  }

  // Exporters pass an open batch's size on from the input's shape, so it counts as kept.
  bool is_kept(int64_t axis) const {
    const int64_t i = std::ranges::find(axes_, axis) - axes_.begin();
    if (i == std::ssize(axes_)) return true;
    if (const Tensor* factors = b_.constant_of(factors_)) return factors->to_doubles()[i] == 1;
    const int64_t size = b_.shape(x_)[axis];
    return is_stretched_ && b_.known_elements(output_).value()[i].value_or(kOpen) == size &&
           (size != kOpen || (axis == 0 && rank_ > 2));
  }

  // The primitive resizes the spatial axes of a channels-first or channels-last tensor, and can run on the FPGA.
  std::optional<ValueId> as_primitive() {
    const Tensor* known = b_.constant_of(factors_);
    if (rank_ < 3 || rank_ > 5 || how_.sampling == Sampling::kCubic || antialias_ ||
        transformation_ > Transformation::kAlignCorners || (!is_stretched_ && known == nullptr) || !is_kept(0) ||
        (!is_kept(1) && !is_kept(rank_ - 1))) {
      return std::nullopt;
    }
    const bool is_last = !is_kept(1);
    const ValueId x = is_last ? to_channels_first(b_, x_) : x_;
    Resize how{how_.sampling == Sampling::kLinear ? Interpolation::kLinear : Interpolation::kNearest,
               static_cast<Coordinates>(transformation_), how_.rounding};
    std::vector<ValueId> sizes;
    std::vector<double> factors;
    bool is_rounded = false;
    for (const int64_t axis : is_last ? axis_range(1, rank_ - 1) : axis_range(2, rank_)) {
      const int64_t i = std::ranges::find(axes_, axis) - axes_.begin();
      sizes.push_back(i == std::ssize(axes_) ? sizes_of(b_, x_, {axis}) : entry(output_, i));
      factors.push_back(i == std::ssize(axes_) || is_stretched_ ? 1 : known->to_doubles()[i]);
      const double exact = static_cast<double>(b_.shape(x_)[axis]) * factors.back();
      const bool is_whole = factors.back() == std::floor(factors.back()) || (exact > 0 && exact == std::floor(exact));
      is_rounded = is_rounded || !is_whole;
    }
    if (is_rounded) {
      if (how.coordinates == Coordinates::kAlignCorners) return std::nullopt;
      how.scales.assign(factors.begin(), factors.end());
    }
    if (node_.version() < 11 && how_.sampling == Sampling::kNearest && std::ranges::min(factors) < 1)
      return std::nullopt;
    const ValueId y = resize(b_, x, join_sizes(b_, std::move(sizes)), std::move(how));
    return is_last ? to_channels_last(b_, y) : y;
  }

  ValueId positions(int64_t i) {
    const ValueId input = entry(input_, i);
    const ValueId output = entry(output_, i);
    const ValueId factor = entry(factors_, i);
    const auto plain = [&](Coordinates coordinates) {
      return source_positions(b_, coordinates, input, output, factor);
    };
    const ValueId steps = single(b_, count_up_to(b_, output));
    const ValueId last = scale(b_, single(b_, input), 1, -1);
    // With scales, the definition takes the output's length before it is rounded down.
    const ValueId exact = is_stretched_ ? single(b_, output) : multiply(b_, single(b_, input), factor);
    const ValueId is_long = less(b_, b_.scalar(1), exact);
    switch (transformation_) {
      case Transformation::kAlignCorners:
        return select(b_, is_long, divide(b_, multiply(b_, steps, last), scale(b_, exact, 1, -1)), b_.scalar(0));
      case Transformation::kSymmetric: {
        const ValueId lost = scale(b_, divide(b_, single(b_, output), exact), -0.5, 0.5);
        return add(b_, plain(Coordinates::kHalfPixel), multiply(b_, single(b_, input), lost));
      }
      case Transformation::kShifted:
        return divide(b_, scale(b_, steps, 1, 0.5), factor);
      case Transformation::kCrop: {
        const ValueId region = single(b_, node_.input(1));
        const ValueId start = entry(region, i);
        const ValueId extent = subtract(b_, entry(region, i + std::ssize(axes_)), start);
        const ValueId along = divide(b_, multiply(b_, multiply(b_, steps, extent), last), scale(b_, exact, 1, -1));
        return add(b_, multiply(b_, start, last),
                   select(b_, is_long, along, multiply(b_, scale(b_, extent, 0.5), last)));
      }
      default:
        break;
    }
    const ValueId places = plain(static_cast<Coordinates>(transformation_));
    if (node_.version() >= 11 || how_.sampling != Sampling::kNearest) return places;
    // ONNX Runtime rounds up when it shrinks an axis, and down when it stretches one.
    return select(b_, less(b_, factor, b_.scalar(1)), unary(b_, UnaryKind::kCeil, places), places);
  }

  Builder& b_;
  Operation& node_;
  ValueId x_;
  int64_t rank_;
  Shape axes_;
  ValueId input_;  // these three have an entry for each of the axes
  ValueId output_ = 0;
  ValueId factors_ = 0;
  bool is_stretched_ = false;  // to given sizes, from which the factors follow
  Transformation transformation_ = Transformation::kAsymmetric;
  Resampling how_;
  bool antialias_ = false;
};

Results resize_axes(Builder& b, Operation& node) { return Resizing(b, node).run(); }

Results sample_grid(Builder& b, Operation& node) {
  using enum Sampling;
  const Sampling sampling =
      std::array{kLinear, kLinear, kNearest, kCubic,
                 kCubic}[node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})];
  const GridPadding padding =
      std::array{GridPadding::kZeros, GridPadding::kBorder,
                 GridPadding::kRoundedReflection}[node.choice("padding_mode", {"zeros", "border", "reflection"})];
  return grid_sample(b, node.input(0), node.input(1), sampling, padding, node.flag("align_corners"));
}

Results make_affine_grid(Builder& b, Operation& node) {
  return affine_grid(b, node.input(0), slice(b, node.input(1), 0, 2, kEnd), node.flag("align_corners"));
}

Results align_regions(Builder& b, Operation& node) {
  const RoiPool how{node.choice("mode", {"avg", "max"}) == 0 ? RoiKind::kMeanOfSamples : RoiKind::kMaxOfSamples,
                    node.integer("output_height", 1), node.integer("output_width", 1),
                    node.integer("sampling_ratio", 0)};
  const bool half_pixel =
      node.version() >= 16 && node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  return roi_align(b, node.input(0), node.input(1), node.input(2), how, node.real("spatial_scale", 1), half_pixel);
}

Results max_roi_pool(Builder& b, Operation& node) {
  const Shape sizes = node.integers("pooled_shape");
  require(sizes.size() == 2, "its pooled_shape needs a height and a width");
  const ValueId regions = node.input(1);
  return roi_max_pool(b, node.input(0), slice(b, regions, 1, 1, kEnd),
                      cast(b, slice(b, regions, 1, 0, 1), DType::kInt64), sizes[0], sizes[1],
                      node.real("spatial_scale", 1));
}

// [N, classes, B]: the intersection over union of each class's one box [N, classes, 4] with all boxes [N, B, 4].
ValueId overlaps(Builder& b, ValueId chosen, ValueId boxes) {
  const std::array<ValueId, 2> both{unsqueeze(b, chosen, {2}), unsqueeze(b, boxes, {1})};
  const auto low = [&](size_t i) { return slice(b, both[i], -1, 0, 2); };
  const auto high = [&](size_t i) { return slice(b, both[i], -1, 2, 4); };
  const auto area = [&](ValueId from, ValueId to) {
    return reduce(b, ReduceKind::kProduct, relu(b, subtract(b, to, from)), {-1}, false);
  };
  const ValueId shared =
      area(binary(b, BinaryKind::kMax, low(0), low(1)), binary(b, BinaryKind::kMin, high(0), high(1)));
  return divide(b, shared, subtract(b, add(b, area(low(0), high(0)), area(low(1), high(1))), shared));
}

// For limits that are known only at run time. Each iteration keeps the best box that is left in every class.
ValueId suppress_in_loop(Builder& b, ValueId boxes, ValueId scores, ValueId most, ValueId iou, ValueId least) {
  const ValueId gone = b.scalar(-INFINITY);
  const ValueId count = sizes_of(b, scores, {2});
  const auto keep_best = [&](ValueId i, const Variables& carried) {
    const ValueId left = carried[0].tensor();
    const ValueId best = arg_reduce(b, left, {.axis = 2});
    const ValueId is_kept = logical_and(b, equal(b, indices_along(b, left, 2), best), less(b, gone, left));
    const ValueId is_near = less(b, iou, overlaps(b, gather_nd(b, boxes, best, 1), boxes));
    return Iteration{
        {select(b, logical_or(b, is_kept, is_near), gone, left), select(b, is_kept, i, carried[1].tensor())},
        reduce(b, ReduceKind::kMax, is_kept, {0, 1, 2}, false)};
  };
  const Variables last =
      loop(b, {.count = binary(b, BinaryKind::kMin, most, count)},
           {select(b, less(b, least, scores), scores, gone), broadcast_like(b, count, scores)}, keep_best);
  const Ranked order = sort(b, last[1].tensor(), 2, false);
  const ValueId places = non_zero(b, less(b, order.values, count));
  return concat(b, {slice(b, places, 1, 0, 2), unsqueeze(b, gather_nd(b, order.indices, places), {1})}, 1);
}

Results non_max_suppression(Builder& b, Operation& node) {
  const ValueId first = slice(b, node.input(0), -1, 0, 2);
  const ValueId second = slice(b, node.input(0), -1, 2, kEnd);
  // Corners may be either diagonal pair.
  const ValueId boxes =
      node.flag("center_point_box")
          ? corners_around(b, first, second)
          : concat(b, {binary(b, BinaryKind::kMin, first, second), binary(b, BinaryKind::kMax, first, second)}, -1);
  const auto limit = [&](size_t position, ValueId fallback) {
    return reshape(b, node.optional_input(position).value_or(fallback), {});
  };
  const ValueId most = limit(2, b.integers({0}));
  const ValueId iou = limit(3, b.scalar(0));
  const ValueId least = limit(4, b.scalar(-INFINITY));
  if (b.constant_of(most) == nullptr || b.constant_of(iou) == nullptr || b.constant_of(least) == nullptr) {
    return suppress_in_loop(b, boxes, node.input(1), most, iou, least);
  }
  const Nms limits{.score_threshold = static_cast<float>(constant_number(b, least, "score threshold")),
                   .iou_threshold = static_cast<float>(constant_number(b, iou, "IoU threshold")),
                   .max_per_class = std::clamp<int64_t>(b.constant_of(most)->to_integers()[0], 0, kMaxElements)};
  return select_boxes(b, boxes, node.input(1), limits);
}

}  // namespace

std::vector<Operator> sampling_operators() {
  return {
      {"AffineGrid", make_affine_grid},
      {"GridSample", sample_grid},
      {"MaxRoiPool", max_roi_pool},
      {"NonMaxSuppression", non_max_suppression},
      {"Resize", resize_axes, kFpga, "extrapolation_value"},
      {"RoiAlign", align_regions},
      {"Upsample", resize_axes, kFpga},
  };
}

}  // namespace avocet::importers::onnx
