// Paddle's operators for two-stage detectors: they propose regions, sort them into levels and pool them.
#include "converter/importers/paddle/operators.h"
#include "converter/lowering/detection.h"
#include "converter/lowering/sampling.h"
#include "converter/lowering/sequences.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

ValueId single(Builder& b, ValueId x) { return cast(b, x, DType::kFloat32); }
ValueId all_of(Builder& b, ValueId x) { return reduce(b, ReduceKind::kMin, x, {-1}, false); }

BoxEdges read_edges(Operation& node) {
  return node.flag("pixel_offset", true) ? BoxEdges::kInclusive : BoxEdges::kExclusive;
}

int64_t read_limit(Operation& node, std::string_view name) {
  const int64_t count = node.integer(name);
  return count <= 0 ? kMaxElements : std::min(count, kMaxElements);
}

// Which boxes are large enough, with their centre in the image. The first version measures them before scaling.
template <int kVersion>
ValueId are_usable(Builder& b, Operation& node, ValueId boxes, ValueId info, BoxEdges edges) {
  const ValueId sizes = box_sizes(b, boxes, edges);
  const ValueId measured =
      kVersion == 1 ? scale(b, divide(b, box_sizes(b, boxes, BoxEdges::kExclusive), gather(b, info, {2}, 2)), 1, 1)
                    : sizes;
  const ValueId is_large = less_equal(b, b.scalar(std::max(node.single("min_size"), 1.0F)), measured);
  const ValueId centres = add(b, slice(b, boxes, 2, 0, 2), scale(b, sizes, 0.5));
  return all_of(b, logical_and(b, is_large, less_equal(b, centres, gather(b, info, {1, 0}, 2))));
}

template <int kVersion>
Results propose(Builder& b, Operation& node) {
  constexpr float kAny = std::numeric_limits<float>::infinity();
  const BoxEdges edges = read_edges(node);
  const ValueId info = unsqueeze(b, single(b, node.input(kVersion == 1 ? "ImInfo" : "ImShape")), {1});
  const ValueId all_scores = flatten(b, to_channels_last(b, single(b, node.input("Scores"))), 1);
  const ValueId count =
      binary(b, BinaryKind::kMin, sizes_of(b, all_scores, {1}), b.integers({read_limit(node, "pre_nms_topN")}));
  const Ranked best = top_k(b, all_scores, count, 1, true);
  const auto of_best = [&](std::string_view slot) {
    return take(b, reshape(b, single(b, node.input(slot)), {-1, 4}), best.indices, 0);
  };
  const ValueId all_offsets = reshape(b, to_channels_last(b, single(b, node.input("BboxDeltas"))), {0, -1, 4});
  const ValueId offsets =
      multiply(b, gather_nd(b, all_offsets, unsqueeze(b, best.indices, {2}), 1), of_best("Variances"));
  const double most_growth = std::log(1000.0 / 16);
  const ValueId bounded = binary(b, BinaryKind::kMin, offsets, floats(b, {kAny, kAny, most_growth, most_growth}));
  const ValueId last = scale(b, gather(b, info, {1, 0}, 2), 1, edges == BoxEdges::kInclusive ? -1 : 0);
  const ValueId decoded = clip_boxes(b, decode_boxes(b, bounded, of_best("Anchors"), edges), last);
  const ValueId usable = are_usable<kVersion>(b, node, decoded, info, edges);

  // An image with no usable box gets one of zeros.
  const ValueId lacks = logical_not(b, reduce(b, ReduceKind::kMax, usable, {1}, true));
  const ValueId boxes = pad(b, decoded, {1}, b.integers({0, 1}), {});
  const ValueId scores =
      select(b, concat(b, {usable, lacks}, 1), pad(b, best.values, {1}, b.integers({0, 1}), {}), b.scalar(-kAny));
  Nms limits{.iou_threshold = node.single("nms_thresh"),
             .max_per_class = read_limit(node, "post_nms_topN"),
             .iou_decay = std::min(node.single("eta", 1), 1.0F),
             .inclusive_corners = edges == BoxEdges::kInclusive};
  if (limits.iou_threshold <= 0) limits = {.iou_threshold = kAny};
  const ValueId kept = gather(b, select_boxes(b, boxes, unsqueeze(b, scores, {1}), limits), {0, 2}, 1);
  const ValueId counts = group_sizes(b, ravel(b, slice(b, kept, 1, 0, 1)), sizes_of(b, scores, {0}));
  const ValueId starts = offsets_of(b, counts);
  const DType dtype = b.type(node.input("Scores")).dtype;
  Variables results{{cast(b, gather_nd(b, boxes, kept), dtype), {starts}},
                    {cast(b, unsqueeze(b, gather_nd(b, scores, kept), {1}), dtype), {starts}}};
  if (node.output_count("RpnRoisNum") > 0) results.emplace_back(cast(b, counts, DType::kInt32));
  results.emplace_back(slice(b, starts, 0, 1, kEnd));
  return results;
}

ValueId count_of_sequences(Builder& b, ValueId offsets) { return scale(b, sizes_of(b, offsets, {0}), 1, -1); }

// Each region goes to the level of the feature pyramid that suits its size.
Results distribute(Builder& b, Operation& node) {
  const ValueId boxes = node.input("FpnRois");
  const ValueId offsets = read_region_offsets(b, node, "FpnRois", "RoisNum");
  const ValueId images = places_of(b, offsets, sizes_of(b, boxes, {0})).sequence;
  const double lowest = node.real("min_level");
  const int64_t levels = node.output_count("MultiFpnRois");
  require(node.real("max_level") - lowest + 1 == static_cast<double>(levels), "it needs an output for each level");
  // Counting the thresholds that a size reaches avoids a logarithm's rounding at powers of two.
  const ValueId sides = unary(b, UnaryKind::kSqrt, box_areas(b, single(b, boxes), read_edges(node)));
  const ValueId relative = scale(b, divide(b, sides, b.scalar(node.single("refer_scale"))), 1, 1e-6);
  const double reference = node.real("refer_level");
  std::vector<double> thresholds;
  for (int64_t i = 1; i < levels; ++i) thresholds.push_back(std::exp2(lowest + static_cast<double>(i) - reference));
  const ValueId reached = less_equal(b, floats(b, thresholds), unsqueeze(b, relative, {1}));
  const ValueId level = reduce(b, ReduceKind::kSum, cast(b, reached, DType::kInt64), {1}, false);

  Variables results;
  Variables counts;
  for (int64_t i = 0; i < levels; ++i) {
    const ValueId chosen = true_positions(b, equal(b, level, b.integers({i})));
    const ValueId sizes = group_sizes(b, take(b, images, chosen, 0), count_of_sequences(b, offsets));
    results.push_back({take(b, boxes, chosen, 0), {offsets_of(b, sizes)}});
    counts.emplace_back(cast(b, sizes, DType::kInt32));
  }
  const ValueId restoring = sort(b, sort(b, level, 0, false).indices, 0, false).indices;
  results.emplace_back(unsqueeze(b, cast(b, restoring, DType::kInt32), {1}));
  results.insert(results.end(), counts.begin(), counts.end());
  return results;
}

// The best regions of the whole batch, by image.
Results collect(Builder& b, Operation& node) {
  const Variables levels = node.variables("MultiLevelRois");
  const std::vector<ValueId> counts = node.inputs("MultiLevelRoIsNum");
  require(counts.empty() || counts.size() == levels.size(), "it needs counts for each level");
  std::vector<ValueId> images;
  ValueId offsets = 0;
  for (size_t i = 0; i < levels.size(); ++i) {
    const ValueId total = sizes_of(b, levels[i].tensor(), {0});
    offsets = !counts.empty()           ? offsets_of(b, counts[i])
              : levels[i].sides.empty() ? offsets_of(b, total)
                                        : levels[i].sides.back().tensor();
    images.push_back(places_of(b, checked_offsets(b, offsets, total), total).sequence);
  }
  const ValueId image = concat(b, images, 0);
  const ValueId scores = ravel(b, concat(b, node.inputs("MultiLevelScores"), 0));
  const ValueId count =
      binary(b, BinaryKind::kMin, sizes_of(b, scores, {0}), b.integers({node.integer("post_nms_topN")}));
  const ValueId chosen = order_by(b, top_k(b, scores, count, 0, true).indices, image, false);
  const ValueId sizes = group_sizes(b, take(b, image, chosen, 0), count_of_sequences(b, offsets));
  return Variables{{take(b, concat(b, node.inputs("MultiLevelRois"), 0), chosen, 0), {offsets_of(b, sizes)}},
                   cast(b, sizes, DType::kInt32)};
}

ValueId read_images(Builder& b, Operation& node) {
  const ValueId total = sizes_of(b, node.input("ROIs"), {0});
  const std::optional<ValueId> given = node.optional_input("RoisLod");
  const ValueId offsets =
      given ? checked_offsets(b, join_sizes(b, {*given}), total) : read_region_offsets(b, node, "ROIs", "RoisNum");
  return places_of(b, offsets, total).sequence;
}

Results align_regions(Builder& b, Operation& node) {
  const RoiPool how{RoiKind::kMeanOfSamples, node.integer("pooled_height", 1), node.integer("pooled_width", 1),
                    std::max<int64_t>(node.integer("sampling_ratio", -1), 0)};
  return Variable(roi_align(b, node.input("X"), node.input("ROIs"), read_images(b, node), how,
                            node.real("spatial_scale", 1), node.flag("aligned")),
                  node.variable("ROIs").sides);
}

Results pool_regions(Builder& b, Operation& node) {
  return Variable(
      roi_max_pool(b, node.input("X"), node.input("ROIs"), read_images(b, node), node.integer("pooled_height", 1),
                   node.integer("pooled_width", 1), node.real("spatial_scale", 1)),
      node.variable("ROIs").sides);
}

// Paddle compares the coordinates of a perspective transform this loosely.
constexpr float kSlack = 1e-4F;

// [R, 3, 3]: maps an output's column and row to the quadrilateral `corners`, [R, 4, 2]. The output keeps the
// quadrilateral's proportions as far as its width allows.
ValueId perspective_matrices(Builder& b, ValueId corners, double height, double width) {
  const auto corner = [&](int64_t i) { return squeeze(b, slice(b, corners, 1, i, i + 1), Shape{1}); };
  const auto side = [&](int64_t from, int64_t to) { return subtract(b, corner(to), corner(from)); };
  const auto length = [&](int64_t from, int64_t to) { return p_norm(b, side(from, to), 2, {1}, true); };
  const auto cross = [&](ValueId p, ValueId q) {
    const ValueId products = multiply(b, p, reverse(b, q, {1}));
    return subtract(b, slice(b, products, 1, 0, 1), slice(b, products, 1, 1, 2));
  };
  const ValueId last_row = number(b, corners, std::max(height, 2.0) - 1);
  const ValueId proportion = divide(b, add(b, length(0, 1), length(2, 3)), add(b, length(1, 2), length(3, 0)));
  const ValueId last_column = clamp(b, round_half_away(b, multiply(b, proportion, last_row)), b.scalar(1),
                                    number(b, corners, std::max(width, 2.0) - 1));
  const ValueId skew = add(b, side(1, 0), side(3, 2));
  const ValueId determinant = scale(b, cross(side(2, 1), side(2, 3)), 1, 1e-5);
  const auto axis = [&](ValueId numerator, int64_t end, ValueId last) {
    const ValueId tilt = divide(b, numerator, determinant);
    return divide(b, concat(b, {add(b, side(0, end), multiply(b, tilt, corner(end))), tilt}, 1), last);
  };
  return stack(b,
               {axis(cross(skew, side(2, 3)), 1, last_column), axis(cross(side(2, 1), skew), 3, last_row),
                pad(b, corner(0), {1}, b.integers({0, 1}), {.value = 1})},
               2);
}

// [R, P]: whether each of the points [R, P, 2] lies on its quadrilateral's outline, or has an odd number of edges to
// its right.
ValueId lie_within(Builder& b, ValueId points, ValueId corners) {
  const ValueId from = unsqueeze(b, corners, {1});
  const ValueId to = gather(b, from, {1, 2, 3, 0}, 2);
  const ValueId at = unsqueeze(b, points, {2});
  const auto x = [&](ValueId point) { return gather(b, point, {0}, 3); };
  const auto y = [&](ValueId point) { return gather(b, point, {1}, 3); };
  const ValueId slack = b.scalar(kSlack);
  const auto is_small = [&](ValueId value) { return less(b, unary(b, UnaryKind::kAbs, value), slack); };
  const ValueId past_low = subtract(b, at, binary(b, BinaryKind::kMin, from, to));
  const ValueId past_high = subtract(b, at, binary(b, BinaryKind::kMax, from, to));
  const ValueId is_between = logical_and(b, less(b, b.scalar(-kSlack), past_low), less(b, past_high, slack));
  const ValueId edge = subtract(b, to, from);
  const ValueId from_start = subtract(b, at, from);
  const ValueId is_level = is_small(y(edge));
  const ValueId ahead = subtract(b, divide(b, multiply(b, y(from_start), x(edge)), y(edge)), x(from_start));
  const ValueId touches = select(b, is_level, logical_and(b, is_small(y(from_start)), x(is_between)),
                                 logical_and(b, is_small(ahead), y(is_between)));
  const ValueId crosses =
      combine(b, BinaryKind::kMin,
              {logical_not(b, is_level), less_equal(b, slack, y(past_low)), y(is_between), less(b, slack, ahead)});
  const ValueId crossings = reduce(b, ReduceKind::kSum, cast(b, crosses, DType::kInt64), {2, 3}, false);
  return logical_or(b, reduce(b, ReduceKind::kMax, touches, {2, 3}, false),
                    cast(b, binary(b, BinaryKind::kRemainder, crossings, b.integers({2})), DType::kBool));
}

Results straighten_regions(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t height = node.integer("transformed_height", 1);
  const int64_t width = node.integer("transformed_width", 1);
  const ValueId corners = reshape(b, scale(b, node.input("ROIs"), node.real("spatial_scale", 1)), {0, 4, 2});
  const ValueId matrices = perspective_matrices(b, corners, static_cast<double>(height), static_cast<double>(width));
  const ValueId canvas = b.add(Broadcast{}, {b.scalar(0), b.integers({1, 1, height, width})});
  const ValueId cells = pad(b, flatten(b, cell_grid(b, canvas), 3), {1}, b.integers({0, 1}), {.value = 1});
  const ValueId projected = b.add(MatMul{}, {cells, transpose(b, matrices, {0, 2, 1})});
  const ValueId points = divide(b, slice(b, projected, 2, 0, 2), slice(b, projected, 2, 2, 3));
  const ValueId last = scale(b, single(b, sizes_of(b, x, {3, 2})), 1, -1);
  const ValueId in_image = logical_and(b, less_equal(b, b.scalar(kSlack - 0.5F), points),
                                       less_equal(b, points, scale(b, last, 1, 0.5 - kSlack)));
  const ValueId mask = unsqueeze(b, logical_and(b, all_of(b, in_image), lie_within(b, points, corners)), {2});

  // The batch is sampled as one tall image.
  const ValueId tops = single(b, multiply(b, read_images(b, node), sizes_of(b, x, {2})));
  const ValueId inside = reverse(b, relu(b, binary(b, BinaryKind::kMin, points, last)), {2});
  const ValueId places = add(b, inside, multiply(b, unsqueeze(b, tops, {1, 2}), floats(b, {1, 0})));
  const ValueId tall = unsqueeze(b, merge_axes(b, to_channels_last(b, x), 0, 2), {0});
  const ValueId samples = squeeze(b, b.add(GridSample{}, {tall, unsqueeze(b, places, {0})}), Shape{0});
  const auto as_images = [&](ValueId rows) { return reshape(b, transpose(b, rows, {0, 2, 1}), {0, 0, height, width}); };
  return Variables{{as_images(select(b, mask, samples, b.scalar(0))), node.variable("ROIs").sides},
                   as_images(cast(b, mask, DType::kInt32)),
                   flatten(b, matrices, 1)};
}

}  // namespace

std::vector<Operator> region_operators() {
  constexpr std::string_view kProposals = "RpnRois RpnRoiProbs RpnRoisNum RpnRoisLod";
  return {
      {"collect_fpn_proposals", collect, kFloat, "", "FpnRois RoisNum"},
      {"distribute_fpn_proposals", distribute, kFloat, "", "MultiFpnRois RestoreIndex MultiLevelRoIsNum"},
      {"generate_proposals", propose<1>, kFloat, "", kProposals},
      {"generate_proposals_v2", propose<2>, kFloat, "", kProposals},
      {"roi_align", align_regions},
      {"roi_perspective_transform", straighten_regions, kFloat, "", "Out Mask TransformMatrix"},
      {"roi_pool", pool_regions},
  };
}

}  // namespace avocet::importers::paddle
