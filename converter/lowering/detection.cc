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

ValueId pairs(Builder& b, const std::vector<double>& values) {
  require(!values.empty() && values.size() % 2 == 0, "it needs pairs of widths and heights");
  return reshape(b, floats(b, values), {-1, 2});
}

// The sizes of a cell's boxes when each is repeated on its grid, and how far each lies from the cell's centre.
std::pair<ValueId, ValueId> spread_priors(Builder& b, const Priors& priors, ValueId step) {
  constexpr int64_t kMostDensity = 64;
  Shape sources;
  std::vector<double> densities;
  std::vector<double> places;
  for (int64_t box = 0; box < std::ssize(priors.densities); ++box) {
    const int64_t density = priors.densities[box];
    require(density > 0 && density <= kMostDensity, "a density must be from 1 to {}", kMostDensity);
    for (int64_t i = 0; i < density * density; ++i) {
      const auto [row, column] = std::div(i, density);
      sources.push_back(box);
      densities.push_back(static_cast<double>(density));
      places.insert(places.end(), {static_cast<double>(column) + 0.5, static_cast<double>(row) + 0.5});
    }
  }
  // The span and the spacing are whole pixels.
  const ValueId span = unary(b, UnaryKind::kFloor, reduce(b, ReduceKind::kMean, step, {0}, false));
  const ValueId spacing = unary(b, UnaryKind::kFloor, divide(b, span, unsqueeze(b, floats(b, densities), {1})));
  return {gather(b, pairs(b, priors.sizes), sources, 0),
          subtract(b, multiply(b, pairs(b, places), spacing), scale(b, span, 0.5))};
}

struct YoloParts {
  ValueId centres;  // as fractions of the image
  ValueId sizes;    // in the anchors' unit
  ValueId objectness;
  ValueId classes;
};

// Each is [N, H, W, anchors, ...].
YoloParts read_yolo(Builder& b, ValueId features, const YoloHead& head) {
  const ValueId anchors = pairs(b, head.anchors);
  const int64_t count = b.shape(anchors)[0];
  const int64_t channels = fixed_size(b, features, 1);
  require(head.classes > 0 && head.classes < channels && channels == count * (5 + head.classes),
          "its input has {} channels, which is not {} anchors times (5 + {} classes)", channels, count, head.classes);
  const ValueId cells = reshape(b, to_channels_last(b, features), {0, 0, 0, count, 5 + head.classes});
  const bool is_scaled = head.kind == YoloHead::Kind::kScaled;
  const auto logistic = [&](int64_t start, int64_t end) {
    const ValueId part = slice(b, cells, -1, start, end);
    return is_scaled ? part : unary(b, UnaryKind::kSigmoid, part);
  };
  const ValueId within_cell = scale(b, logistic(0, 2), head.centre_scale, (1 - head.centre_scale) / 2);
  const ValueId raw_sizes = slice(b, cells, -1, 2, 4);
  const ValueId growth =
      is_scaled ? scale(b, multiply(b, raw_sizes, raw_sizes), 4) : unary(b, UnaryKind::kExp, raw_sizes);
  return {divide(b, add(b, within_cell, cell_grid(b, features)), width_and_height(b, features)),
          multiply(b, growth, anchors), logistic(4, 5),
          head.kind == YoloHead::Kind::kRegion ? softmax(b, slice(b, cells, -1, 5, kEnd), -1) : logistic(5, kEnd)};
}

}  // namespace

ValueId cell_grid(Builder& b, ValueId features) {
  const auto along = [&](int64_t axis, const std::vector<double>& direction) {
    const ValueId indices = cast(b, indices_along(b, features, axis), DType::kFloat32);
    return multiply(b, align_at(b, indices, axis - 2, 4), floats(b, direction));
  };
  const ValueId rows = along(2, {0, 1});
  return add(b, rows, along(3, {1, 0}));
}

ValueId corners_around(Builder& b, ValueId centres, ValueId sizes) {
  const ValueId half = scale(b, sizes, 0.5);
  return concat(b, {subtract(b, centres, half), add(b, centres, half)}, -1);
}

ValueId prior_boxes(Builder& b, ValueId features, ValueId image, const Priors& priors) {
  const ValueId image_size = width_and_height(b, image);
  const ValueId step = priors.step_x == 0 || priors.step_y == 0 ? divide(b, image_size, width_and_height(b, features))
                                                                : floats(b, {priors.step_x, priors.step_y});
  ValueId centres = multiply(b, scale(b, cell_grid(b, features), 1, priors.offset), step);
  ValueId sizes = pairs(b, priors.sizes);
  if (!priors.densities.empty()) {
    const auto [repeated, shifts] = spread_priors(b, priors, step);
    sizes = repeated;
    centres = add(b, centres, shifts);
  }
  const ValueId boxes = divide(b, corners_around(b, centres, sizes), concat(b, {image_size, image_size}, 0));
  return priors.clip ? b.add(Clamp{0, 1}, {boxes}) : boxes;
}

ValueId box_sizes(Builder& b, ValueId boxes, BoxEdges edges) {
  require(compatible(Shape{b.shape(boxes).at(resolve_axis_index(-1, rank_of(b, boxes)))}, Shape{4}),
          "its boxes must have four coordinates");
  const ValueId spans = subtract(b, slice(b, boxes, -1, 2, 4), slice(b, boxes, -1, 0, 2));
  return scale(b, spans, 1, edges == BoxEdges::kInclusive ? 1 : 0);
}

ValueId box_areas(Builder& b, ValueId boxes, BoxEdges edges) {
  const ValueId zero = number(b, boxes, 0);
  const ValueId is_proper = less_equal(b, zero, box_sizes(b, boxes, BoxEdges::kExclusive));
  return reduce(b, ReduceKind::kProduct, select(b, is_proper, box_sizes(b, boxes, edges), zero), {-1}, false);
}

ValueId clip_boxes(Builder& b, ValueId boxes, ValueId last) {
  return relu(b, binary(b, BinaryKind::kMin, boxes, concat(b, {last, last}, -1)));
}

ValueId decode_boxes(Builder& b, ValueId offsets, ValueId priors, BoxEdges edges) {
  const ValueId prior_size = box_sizes(b, priors, edges);
  const ValueId prior_centre = add(b, slice(b, priors, -1, 0, 2), scale(b, prior_size, 0.5));
  const ValueId centres = add(b, multiply(b, slice(b, offsets, -1, 0, 2), prior_size), prior_centre);
  const ValueId sizes = multiply(b, unary(b, UnaryKind::kExp, slice(b, offsets, -1, 2, 4)), prior_size);
  const ValueId corners = corners_around(b, centres, sizes);
  if (edges == BoxEdges::kExclusive) return corners;
  return subtract(b, corners, cast(b, floats(b, {0, 0, 1, 1}), b.type(corners).dtype));
}

ValueId encode_boxes(Builder& b, ValueId boxes, ValueId priors, BoxEdges edges) {
  const ValueId prior_size = box_sizes(b, priors, edges);
  const ValueId prior_centre = add(b, slice(b, priors, -1, 0, 2), scale(b, prior_size, 0.5));
  const ValueId centres = scale(b, add(b, slice(b, boxes, -1, 0, 2), slice(b, boxes, -1, 2, 4)), 0.5);
  const ValueId growth = unary(b, UnaryKind::kAbs, divide(b, box_sizes(b, boxes, edges), prior_size));
  return concat(b, {divide(b, subtract(b, centres, prior_centre), prior_size), unary(b, UnaryKind::kLog, growth)}, -1);
}

ValueId select_boxes(Builder& b, ValueId boxes, ValueId scores, const Nms& limits) {
  const std::vector<ValueId> selected = b.add_node(limits, {boxes, scores});
  return slice(b, selected[0], {0}, b.integers({0}), selected[1], {});
}

ValueId decode_yolo(Builder& b, ValueId features, ValueId image, const YoloHead& head) {
  const auto [centres, sizes, objectness, classes] = read_yolo(b, features, head);
  const ValueId unit = width_and_height(b, head.kind == YoloHead::Kind::kRegion ? features : image);
  return regroup(b, concat(b, {centres, divide(b, sizes, unit), objectness, multiply(b, classes, objectness)}, -1),
                 {{0}, {1, 2, 3}, {4}});
}

YoloBoxes decode_yolo_corners(Builder& b, ValueId features, ValueId image_sizes, const YoloHead& head, double stride) {
  const auto [centres, sizes, objectness, classes] = read_yolo(b, features, head);
  const auto by_anchor = [&](ValueId x) { return merge_axes(b, move_axis(b, x, 3, 1), 1, 4); };
  const ValueId corners = corners_around(b, centres, divide(b, sizes, scale(b, width_and_height(b, features), stride)));
  const ValueId pixels = unsqueeze(b, concat(b, {image_sizes, image_sizes}, 1), {1});
  return {multiply(b, by_anchor(corners), pixels), by_anchor(objectness), by_anchor(classes)};
}

}  // namespace avocet::lowering
