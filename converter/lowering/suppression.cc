#include "converter/lowering/suppression.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/control_flow.h"
#include "converter/lowering/detection.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/movement.h"
#include "converter/lowering/sequences.h"

namespace avocet::lowering {
namespace {

constexpr float kNever = -std::numeric_limits<float>::infinity();

ValueId single(Builder& b, ValueId x) { return cast(b, x, DType::kFloat32); }
ValueId smaller(Builder& b, ValueId x, ValueId y) { return binary(b, BinaryKind::kMin, x, y); }
ValueId larger(Builder& b, ValueId x, ValueId y) { return binary(b, BinaryKind::kMax, x, y); }

ValueId without_background(Builder& b, ValueId scores, int64_t background) {
  require(rank_of(b, scores) == 3, "its scores must be [images, classes, boxes]");
  if (background < 0) return single(b, scores);
  const ValueId is_background = equal(b, unsqueeze(b, indices_along(b, scores, 1), {1}), b.integers({background}));
  return select(b, is_background, b.scalar(kNever), single(b, scores));
}

// A list of boxes with their classes, which are known by their positions in the scores.
struct Candidates {
  Candidates(Builder& b, ValueId all_boxes, ValueId all_scores, ValueId positions) {
    const ValueId count = sizes_of(b, all_scores, {2});
    const ValueId classes = sizes_of(b, all_scores, {1});
    groups = divide(b, positions, count);
    images = divide(b, groups, classes);
    labels = binary(b, BinaryKind::kRemainder, groups, classes);
    indices = add(b, multiply(b, images, count), binary(b, BinaryKind::kRemainder, positions, count));
    boxes = take(b, merge_axes(b, all_boxes, 0, 2), indices, 0);
    scores = take(b, ravel(b, all_scores), positions, 0);
    image_count = sizes_of(b, all_scores, {0});
    group_count = multiply(b, image_count, classes);
  }

  Detections detections(Builder& b, ValueId chosen) const {
    const auto column = [&](ValueId list) { return unsqueeze(b, cast(b, list, b.type(boxes).dtype), {1}); };
    return {take(b, concat(b, {column(labels), column(scores), boxes}, 1), chosen, 0), take(b, indices, chosen, 0),
            group_sizes(b, take(b, images, chosen, 0), image_count)};
  }

  ValueId best_of_images(Builder& b, ValueId chosen, int64_t limit) const {
    return best_of_groups(b, chosen, scores, images, image_count, limit);
  }

  ValueId groups;  // image * classes + class
  ValueId images;
  ValueId labels;
  ValueId indices;
  ValueId boxes;
  ValueId scores;
  ValueId image_count;
  ValueId group_count;
};

// Those that take part, by image, then class, then falling score.
Candidates ranked_candidates(Builder& b, ValueId boxes, ValueId scores, const Nms& limits) {
  const ValueId positions = true_positions(b, less(b, b.scalar(limits.score_threshold), scores));
  const Candidates all(b, boxes, scores, positions);
  const ValueId best =
      best_of_groups(b, indices_along(b, positions, 0), all.scores, all.groups, all.group_count, limits.max_candidates);
  return {b, boxes, scores, take(b, positions, best, 0)};
}

ValueId over_union(Builder& b, ValueId both, ValueId first, ValueId second) {
  return select(b, less(b, b.scalar(0), both), divide(b, both, subtract(b, add(b, first, second), both)), b.scalar(0));
}

ValueId box_overlaps(Builder& b, ValueId x, ValueId y, BoxEdges edges) {
  const ValueId both = concat(b, {slice(b, larger(b, x, y), 1, 0, 2), slice(b, smaller(b, x, y), 1, 2, 4)}, 1);
  return over_union(b, box_areas(b, both, edges), box_areas(b, x, edges), box_areas(b, y, edges));
}

// The edges of polygons, with the corners on `axis` of [count, corners, corners].
struct Edges {
  Edges(Builder& b, ValueId polygons, int64_t axis) {
    const ValueId points = unsqueeze(b, reshape(b, polygons, {0, fixed_size(b, polygons, 1) / 2, 2}), {3 - axis});
    const ValueId next = concat(b, {slice(b, points, axis, 1, kEnd), slice(b, points, axis, 0, 1)}, axis);
    const auto coordinate = [&](ValueId from, double which) {
      return take(b, from, number(b, b.integers({}), which), 3);
    };
    x = coordinate(points, 0);
    y = coordinate(points, 1);
    left = smaller(b, x, coordinate(next, 0));
    right = larger(b, x, coordinate(next, 0));
    const ValueId run = subtract(b, coordinate(next, 0), x);
    direction = unary(b, UnaryKind::kSign, run);
    slope = select(b, equal(b, run, b.scalar(0)), run, divide(b, subtract(b, coordinate(next, 1), y), run));
    const ValueId twice = reduce(b, ReduceKind::kSum, multiply(b, run, add(b, y, coordinate(next, 1))), {1, 2}, false);
    area = scale(b, unary(b, UnaryKind::kAbs, twice), 0.5);
  }

  ValueId height_at(Builder& b, ValueId at) const { return add(b, y, multiply(b, slope, subtract(b, at, x))); }

  ValueId x;
  ValueId y;
  ValueId left;
  ValueId right;
  ValueId direction;
  ValueId slope;
  ValueId area;
};

// A polygon is the signed sum of the regions below its edges. So the area that two share is half the signed sum, over
// pairs of edges, of the area between the two.
ValueId polygon_overlaps(Builder& b, ValueId x, ValueId y) {
  const Edges first(b, x, 1);
  const Edges second(b, y, 2);
  const ValueId left = larger(b, first.left, second.left);
  const ValueId right = smaller(b, first.right, second.right);
  const auto gap_at = [&](ValueId at) { return subtract(b, first.height_at(b, at), second.height_at(b, at)); };
  const ValueId start = gap_at(left);
  const ValueId end = gap_at(right);
  const ValueId sum = add(b, unary(b, UnaryKind::kAbs, start), unary(b, UnaryKind::kAbs, end));
  // Twice the mean gap. Edges that cross enclose two triangles rather than a trapezium.
  const ValueId crossing = divide(b, add(b, multiply(b, start, start), multiply(b, end, end)), sum);
  const ValueId gap = select(b, less(b, multiply(b, start, end), b.scalar(0)), crossing, sum);
  const ValueId areas =
      combine(b, BinaryKind::kMul, {gap, relu(b, subtract(b, right, left)), first.direction, second.direction});
  const ValueId both = scale(b, unary(b, UnaryKind::kAbs, reduce(b, ReduceKind::kSum, areas, {1, 2}, false)), 0.25);
  return over_union(b, both, first.area, second.area);
}

// Each round keeps the best remaining polygon of every class, and measures the others against it.
Detections polygon_nms(Builder& b, ValueId polygons, ValueId scores, const Nms& limits) {
  const Candidates all = ranked_candidates(b, polygons, scores, limits);
  const ValueId shapes = single(b, all.boxes);
  const ValueId i = indices_along(b, shapes, 0);
  const ValueId none = b.integers({kMaxElements});
  enum Carried { kKept, kWaiting, kWorstOverlap, kThreshold };
  const auto round = [&](ValueId /*iteration*/, const Variables& carried) {
    const ValueId threshold = carried[kThreshold].tensor();
    const ValueId is_clear =
        logical_and(b, carried[kWaiting].tensor(), less_equal(b, carried[kWorstOverlap].tensor(), threshold));
    const ValueId firsts =
        combine_groups(b, BinaryKind::kMin, select(b, is_clear, i, none), all.groups, all.group_count, kMaxElements);
    const ValueId first = take(b, firsts, all.groups, 0);
    const ValueId waiting = less(b, first, i);
    const ValueId overlaps = polygon_overlaps(b, shapes, take(b, shapes, smaller(b, first, i), 0));
    return Iteration{{logical_or(b, carried[kKept].tensor(), equal(b, first, i)), waiting,
                      larger(b, carried[kWorstOverlap].tensor(), overlaps),
                      select(b, less(b, b.scalar(0.5F), threshold), scale(b, threshold, limits.iou_decay), threshold)},
                     less(b, b.integers({0}), longest(b, cast(b, waiting, DType::kInt64)))};
  };
  const Variables last = loop(b, {.count = b.integers({std::min(limits.max_per_class, limits.max_per_image)})},
                              {broadcast_like(b, truth(b, false), i), broadcast_like(b, truth(b, true), i),
                               broadcast_like(b, b.scalar(kNever), i), b.scalar(limits.iou_threshold)},
                              round);
  const ValueId best = all.best_of_images(b, true_positions(b, last[kKept].tensor()), limits.max_per_image);
  return all.detections(b, sort(b, best, 0, false).values);
}

// The positions in `scores` of the rows of an Nms.
ValueId positions_in(Builder& b, ValueId scores, ValueId rows) {
  const ValueId strides =
      cumulate(b, b.add(ShapeOf{}, {scores}), {.kind = ReduceKind::kProduct, .exclusive = true, .reverse = true});
  return reduce(b, ReduceKind::kSum, multiply(b, rows, strides), {1}, false);
}

}  // namespace

Detections multiclass_nms(Builder& b, ValueId boxes, ValueId scores, const Nms& limits, int64_t background) {
  const ValueId entrants = without_background(b, scores, background);
  require(rank_of(b, boxes) == 3, "its boxes must be [images, boxes, coordinates]");
  if (b.shape(boxes)[2] > 4) return polygon_nms(b, boxes, entrants, limits);

  // Unused rows are zeros, which are valid indices. Dropping them last keeps every size static until then.
  const std::vector<ValueId> selected = b.add_node(limits, {single(b, boxes), entrants});
  return Candidates(b, boxes, scores, positions_in(b, scores, selected[0])).detections(b, count_up_to(b, selected[1]));
}

Detections region_nms(Builder& b, ValueId boxes, ValueId scores, ValueId offsets, const Nms& limits,
                      int64_t background) {
  require(rank_of(b, boxes) == 3 && rank_of(b, scores) == 2, "its boxes must be [regions, classes, 4]");
  // Each class of each image is suppressed as an image of its own.
  const ValueId by_class = move_axis(b, pad_sequences(b, single(b, scores), offsets, {}, b.scalar(kNever)), 2, 1);
  const ValueId entrants = unsqueeze(b, merge_axes(b, without_background(b, by_class, background), 0, 2), {1});
  const ValueId corners = merge_axes(b, move_axis(b, pad_sequences(b, single(b, boxes), offsets), 2, 1), 0, 2);
  const ValueId kept = sort(b, positions_in(b, entrants, select_boxes(b, corners, entrants, limits)), 0, false).values;

  // The indices and boxes that it finds for boxes shared by all classes go unused.
  Candidates all(b, corners, by_class, kept);
  const ValueId region =
      add(b, take(b, offsets, all.images, 0), binary(b, BinaryKind::kRemainder, kept, sizes_of(b, by_class, {2})));
  all.indices = add(b, multiply(b, region, sizes_of(b, scores, {1})), all.labels);
  all.boxes = take(b, merge_axes(b, boxes, 0, 2), all.indices, 0);
  return all.detections(
      b, sort(b, all.best_of_images(b, indices_along(b, kept, 0), limits.max_per_image), 0, false).values);
}

Detections matrix_nms(Builder& b, ValueId boxes, ValueId scores, const Nms& limits, int64_t background,
                      const Decay& decay) {
  Candidates all = ranked_candidates(b, boxes, without_background(b, scores, background), limits);
  const ValueId count = sizes_of(b, all.groups, {0});
  // Each box is paired with every better one of its class.
  const ValueId best = take(b, offsets_of(b, group_sizes(b, all.groups, all.group_count)), all.groups, 0);
  const Places pairs = places_of(b, offsets_of(b, subtract(b, count_up_to(b, count), best)));
  const ValueId worse = pairs.sequence;
  const ValueId better = add(b, take(b, best, worse, 0), pairs.step);
  const ValueId corners = single(b, all.boxes);
  const ValueId overlap = box_overlaps(b, take(b, corners, worse, 0), take(b, corners, better, 0),
                                       limits.inclusive_corners ? BoxEdges::kInclusive : BoxEdges::kExclusive);
  // A box that is itself covered by a better one hides the others less.
  const ValueId covered = take(b, combine_groups(b, BinaryKind::kMax, overlap, worse, count, 0), better, 0);
  const ValueId factors =
      decay.sigma
          ? unary(b, UnaryKind::kExp,
                  scale(b, subtract(b, multiply(b, covered, covered), multiply(b, overlap, overlap)), *decay.sigma))
          : divide(b, scale(b, overlap, -1, 1), scale(b, covered, -1, 1));
  // Three equal boxes give 0 / 0, which changes nothing.
  const ValueId lowering = select(b, less(b, factors, b.scalar(1)), factors, b.scalar(1));
  all.scores = multiply(b, all.scores, combine_groups(b, BinaryKind::kMin, lowering, worse, count, 1));
  const ValueId passing = true_positions(b, less(b, b.scalar(decay.least_score), all.scores));
  return all.detections(b, all.best_of_images(b, passing, limits.max_per_image));
}

}  // namespace avocet::lowering
