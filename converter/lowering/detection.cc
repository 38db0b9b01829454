#include "converter/lowering/detection.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {
namespace {

ValueId width_and_height(Builder& b, ValueId x) {
  require(rank_of(b, x) == 4, "its inputs must have rank 4, not {}", rank_of(b, x));
  return cast(b, sizes_of(b, x, {3, 2}), DType::kFloat32);
}

// [H, W, 1, 2]: the column and row of each cell.
ValueId cell_grid(Builder& b, ValueId features) {
  const auto along = [&](int64_t axis, const std::vector<double>& direction) {
    const ValueId indices = cast(b, indices_along(b, features, axis), DType::kFloat32);
    return multiply(b, align_at(b, indices, axis - 2, 4), floats(b, direction));
  };
  const ValueId rows = along(2, {0, 1});
  return add(b, rows, along(3, {1, 0}));
}

ValueId pairs(Builder& b, const std::vector<double>& values) {
  require(!values.empty() && values.size() % 2 == 0, "it needs pairs of widths and heights");
  return reshape(b, floats(b, values), {-1, 2});
}

ValueId first_rows(Builder& b, ValueId x, ValueId count) { return slice(b, x, {0}, b.integers({0}), count, {}); }

}  // namespace

ValueId corners_around(Builder& b, ValueId centres, ValueId sizes) {
  const ValueId half = scale(b, sizes, 0.5);
  return concat(b, {subtract(b, centres, half), add(b, centres, half)}, -1);
}

ValueId prior_boxes(Builder& b, ValueId features, ValueId image, const Priors& priors) {
  const ValueId image_size = width_and_height(b, image);
  const ValueId step = priors.step_x == 0 || priors.step_y == 0 ? divide(b, image_size, width_and_height(b, features))
                                                                : floats(b, {priors.step_x, priors.step_y});
  const ValueId centres = multiply(b, scale(b, cell_grid(b, features), 1, priors.offset), step);
  const ValueId boxes =
      divide(b, corners_around(b, centres, pairs(b, priors.sizes)), concat(b, {image_size, image_size}, 0));
  return priors.clip ? b.add(Clamp{0, 1}, {boxes}) : boxes;
}

ValueId decode_boxes(Builder& b, ValueId offsets, ValueId priors, BoxEdges edges) {
  require(fixed_size(b, priors, -1) == 4, "its priors must have four coordinates");
  const double edge = edges == BoxEdges::kInclusive ? 1 : 0;
  const ValueId prior_corner = slice(b, priors, -1, 0, 2);
  const ValueId prior_size = scale(b, subtract(b, slice(b, priors, -1, 2, 4), prior_corner), 1, edge);
  const ValueId prior_centre = add(b, prior_corner, scale(b, prior_size, 0.5));
  const ValueId centres = add(b, multiply(b, slice(b, offsets, -1, 0, 2), prior_size), prior_centre);
  const ValueId sizes = multiply(b, unary(b, UnaryKind::kExp, slice(b, offsets, -1, 2, 4)), prior_size);
  const ValueId corners = corners_around(b, centres, sizes);
  return edge == 0 ? corners : subtract(b, corners, floats(b, {0, 0, 1, 1}));
}

ValueId select_boxes(Builder& b, ValueId boxes, ValueId scores, const Nms& limits) {
  const std::vector<ValueId> selected = b.add_node(limits, {boxes, scores});
  return first_rows(b, selected[0], selected[1]);
}

Detections multiclass_nms(Builder& b, ValueId boxes, ValueId scores, const Nms& limits, int64_t background,
                          BoxEdges edges) {
  require(rank_of(b, scores) == 3, "its scores must be [images, classes, boxes]");
  ValueId labels = indices_along(b, scores, 1);
  if (background >= 0) {
    labels =
        concat(b, {slice(b, labels, 0, 0, background), slice(b, slice(b, labels, 0, background, kEnd), 0, 1, kEnd)}, 0);
    scores = b.add(Gather{1}, {scores, labels});
  }
  const ValueId extents = edges == BoxEdges::kInclusive ? add(b, boxes, floats(b, {0, 0, 1, 1})) : boxes;

  // Unused rows are zeros, which are valid indices. Dropping them last keeps every size static until then.
  const std::vector<ValueId> selected = b.add_node(limits, {extents, scores});
  const auto column = [&](int64_t index) { return slice(b, selected[0], 1, index, index + 1); };
  const auto flat = [&](ValueId outer, int64_t axis, ValueId inner) {
    return add(b, multiply(b, outer, sizes_of(b, scores, {axis})), inner);
  };
  const ValueId images = column(0);
  const ValueId box_indices = flat(images, 2, column(2));
  const ValueId score_indices = flat(flat(images, 1, column(1)), 2, column(2));
  const ValueId rows = concat(b,
                              {b.add(Gather{0}, {cast(b, labels, DType::kFloat32), column(1)}),
                               b.add(Gather{0}, {reshape(b, scores, {-1}), score_indices}),
                               b.add(Gather{0}, {flatten(b, boxes, 2), squeeze(b, box_indices, Shape{1})})},
                              1);

  const ValueId count = selected[1];
  const ValueId in_image = b.add(Compare{}, {first_rows(b, images, count), indices_along(b, scores, 0)});
  return {.rows = first_rows(b, rows, count),
          .indices = first_rows(b, cast(b, box_indices, DType::kInt32), count),
          .per_image = reduce(b, ReduceKind::kSum, cast(b, in_image, DType::kInt32), {0}, false)};
}

ValueId decode_yolo(Builder& b, ValueId features, ValueId image, const YoloHead& head) {
  const ValueId anchors = pairs(b, head.anchors);
  const int64_t count = b.shape(anchors)[0];
  const int64_t channels = fixed_size(b, features, 1);
  require(head.classes > 0 && head.classes < channels && channels == count * (5 + head.classes),
          "its input has {} channels, which is not {} anchors times (5 + {} classes)", channels, count, head.classes);
  const ValueId cells = reshape(b, to_channels_last(b, features), {0, 0, 0, count, 5 + head.classes});
  const bool is_region = head.kind == YoloHead::Kind::kRegion;
  const bool is_scaled = head.kind == YoloHead::Kind::kScaled;
  const auto logistic = [&](int64_t start, int64_t end) {
    const ValueId part = slice(b, cells, -1, start, end);
    return is_scaled ? part : unary(b, UnaryKind::kSigmoid, part);
  };

  const ValueId grid_size = width_and_height(b, features);
  const ValueId within_cell = scale(b, logistic(0, 2), head.centre_scale, (1 - head.centre_scale) / 2);
  const ValueId centres = divide(b, add(b, within_cell, cell_grid(b, features)), grid_size);

  const ValueId raw_sizes = slice(b, cells, -1, 2, 4);
  const ValueId growth =
      is_scaled ? scale(b, multiply(b, raw_sizes, raw_sizes), 4) : unary(b, UnaryKind::kExp, raw_sizes);
  const ValueId sizes = multiply(b, growth, divide(b, anchors, is_region ? grid_size : width_and_height(b, image)));

  const ValueId objectness = logistic(4, 5);
  const ValueId classes = is_region ? softmax(b, slice(b, cells, -1, 5, kEnd), -1) : logistic(5, kEnd);
  return regroup(b, concat(b, {centres, sizes, objectness, multiply(b, classes, objectness)}, -1),
                 {{0}, {1, 2, 3}, {4}});
}

}  // namespace avocet::lowering
