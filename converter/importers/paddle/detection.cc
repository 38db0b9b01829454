// Paddle's operators for the heads of one-stage detectors.
#include "converter/lowering/detection.h"

#include "converter/importers/paddle/operators.h"
#include "converter/lowering/sequences.h"
#include "converter/lowering/suppression.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

BoxEdges edges(Operation& node, std::string_view normalized) {
  return node.flag(normalized, true) ? BoxEdges::kExclusive : BoxEdges::kInclusive;
}

// 1 comes first, and repeats are dropped.
std::vector<double> read_aspect_ratios(Operation& node) {
  const bool flip = node.flag("flip", true);
  std::vector<double> ratios = {1};
  for (const double ratio : node.reals("aspect_ratios")) {
    if (std::ranges::any_of(ratios, [&](double known) { return std::abs(known - ratio) < 1e-6; })) continue;
    ratios.push_back(ratio);
    if (flip) ratios.push_back(1 / ratio);
  }
  return ratios;
}

Priors read_grid(Operation& node) {
  return {.step_x = node.real("step_w", 0),
          .step_y = node.real("step_h", 0),
          .offset = node.real("offset", 0.5),
          .clip = node.flag("clip", true)};
}

Results with_variances(Builder& b, Operation& node, ValueId boxes) {
  const DType dtype = b.type(node.input("Input")).dtype;
  const ValueId variances = floats(b, node.reals("variances", {0.1, 0.1, 0.2, 0.2}));
  return std::vector{cast(b, boxes, dtype), cast(b, broadcast_like(b, variances, boxes), dtype)};
}

Results prior_box(Builder& b, Operation& node) {
  const std::vector<double> ratios = read_aspect_ratios(node);
  const std::vector<double> min_sizes = node.reals("min_sizes");
  const std::vector<double> max_sizes = node.reals("max_sizes");
  require(max_sizes.empty() || max_sizes.size() == min_sizes.size(), "it needs a max size for each min size");
  const size_t before_max = node.flag("min_max_aspect_ratios_order") ? 1 : ratios.size();
  Priors priors = read_grid(node);
  for (size_t i = 0; i < min_sizes.size(); ++i) {
    for (size_t r = 0; r < ratios.size(); ++r) {
      const double stretch = std::sqrt(ratios[r]);
      priors.sizes.insert(priors.sizes.end(), {min_sizes[i] * stretch, min_sizes[i] / stretch});
      if (r + 1 == before_max && !max_sizes.empty()) {
        priors.sizes.insert(priors.sizes.end(), 2, std::sqrt(min_sizes[i] * max_sizes[i]));
      }
    }
  }
  return with_variances(b, node, prior_boxes(b, node.input("Input"), node.input("Image"), priors));
}

Results density_prior_box(Builder& b, Operation& node) {
  const std::vector<double> sizes = node.reals("fixed_sizes");
  const Shape densities = node.integers("densities");
  require(sizes.size() == densities.size(), "it needs a density for each size");
  Priors priors = read_grid(node);
  for (size_t i = 0; i < sizes.size(); ++i) {
    for (const double ratio : node.reals("fixed_ratios")) {
      priors.sizes.insert(priors.sizes.end(), {sizes[i] * std::sqrt(ratio), sizes[i] / std::sqrt(ratio)});
      priors.densities.push_back(densities[i]);
    }
  }
  // Even without "clip", the first corner is at least 0 and the second at most 1.
  const ValueId raw = prior_boxes(b, node.input("Input"), node.input("Image"), priors);
  const ValueId boxes =
      concat(b, {relu(b, slice(b, raw, 3, 0, 2)), clamp(b, slice(b, raw, 3, 2, 4), std::nullopt, b.scalar(1))}, 3);
  return with_variances(b, node, node.flag("flatten_to_2d") ? flatten(b, boxes, 3) : boxes);
}

// Faster R-CNN's anchors, in pixels: a cell's area is shaped to each ratio, rounded, and then scaled to each size.
Results anchor_generator(Builder& b, Operation& node) {
  const std::vector<double> stride = node.reals("stride", {16, 16});
  require(stride.size() == 2, "it needs two strides");
  std::vector<double> spans;
  for (const double ratio : node.reals("aspect_ratios")) {
    const double width = std::round(std::sqrt(stride[0] * stride[1] / ratio));
    for (const double size : node.reals("anchor_sizes")) {
      spans.insert(spans.end(), {size / stride[0] * width - 1, size / stride[1] * std::round(width * ratio) - 1});
    }
  }
  const ValueId steps = floats(b, stride);
  const ValueId centres = add(b, multiply(b, cell_grid(b, node.input("Input")), steps),
                              scale(b, scale(b, steps, 1, -1), node.real("offset", 0.5)));
  return with_variances(b, node, corners_around(b, centres, reshape(b, floats(b, spans), {-1, 2})));
}

Results box_coder(Builder& b, Operation& node) {
  const bool encodes = node.choice("code_type", {"encode_center_size", "decode_center_size"}) == 0;
  // The priors go with the second axis of the offsets or, if "axis" is 1, with the first.
  const bool by_row = node.integer("axis", 0) == 1 && !encodes;
  const auto aligned = [&](ValueId x) { return by_row ? unsqueeze(b, x, {1}) : x; };
  const Variable target = node.variable("TargetBox");
  const ValueId priors = aligned(node.input("PriorBox"));
  ValueId variances = cast(b, floats(b, node.reals("variance", {1})), b.type(priors).dtype);
  if (const auto each = node.optional_input("PriorBoxVar")) variances = aligned(*each);
  const BoxEdges how = edges(node, "box_normalized");
  if (encodes) return divide(b, encode_boxes(b, unsqueeze(b, target.tensor(), {1}), priors, how), variances);
  return Variable(decode_boxes(b, multiply(b, target.tensor(), variances), priors, how),
                  by_row ? node.variable("PriorBox").sides : target.sides);
}

// EAST's geometry maps hold the distances from each cell, which is 4 pixels wide, to its box's corners.
Results polygon_box_transform(Builder& b, Operation& node) {
  const ValueId x = node.input("Input");
  const ValueId grid = cast(b, move_axis(b, squeeze(b, cell_grid(b, x), Shape{2}), 2, 0), b.type(x).dtype);
  const ValueId is_row = binary(b, BinaryKind::kRemainder, indices_along(b, x, 1), b.integers({2}));
  return subtract(b, scale(b, take(b, grid, is_row, 0), 4), x);
}

Results yolo_box(Builder& b, Operation& node) {
  const DType dtype = b.type(node.input("X")).dtype;
  const ValueId x = cast(b, node.input("X"), DType::kFloat32);
  const YoloHead head{.anchors = node.reals("anchors"),
                      .classes = node.integer("class_num", 1),
                      .centre_scale = node.real("scale_x_y", 1)};
  // With "iou_aware", the first channels predict each anchor's overlap with its object.
  const int64_t overlaps = node.flag("iou_aware") ? std::ssize(head.anchors) / 2 : 0;
  const ValueId sizes = gather(b, cast(b, node.input("ImgSize"), DType::kFloat32), {1, 0}, 1);
  auto [boxes, confidence, classes] = decode_yolo_corners(b, overlaps > 0 ? slice(b, x, 1, overlaps, kEnd) : x, sizes,
                                                          head, node.real("downsample_ratio", 32));
  const float share = node.single("iou_aware_factor", 0.5);
  if (overlaps > 0) {
    const ValueId overlap =
        unsqueeze(b, flatten(b, unary(b, UnaryKind::kSigmoid, slice(b, x, 1, 0, overlaps)), 1), {2});
    confidence = multiply(b, power(b, confidence, b.scalar(1 - share)), power(b, overlap, b.scalar(share)));
  }
  if (node.flag("clip_bbox", true)) {
    const ValueId last = unsqueeze(b, scale(b, sizes, 1, -1), {1});
    boxes =
        concat(b, {relu(b, slice(b, boxes, 2, 0, 2)), binary(b, BinaryKind::kMin, slice(b, boxes, 2, 2, 4), last)}, 2);
  }
  const ValueId is_faint = less(b, confidence, b.scalar(node.single("conf_thresh", 0.01)));
  const auto unless_faint = [&](ValueId value) { return select(b, is_faint, b.scalar(0), value); };
  return std::vector{cast(b, unless_faint(boxes), dtype),
                     cast(b, multiply(b, classes, unless_faint(confidence)), dtype)};
}

int64_t read_limit(Operation& node, std::string_view name) {
  const int64_t count = node.integer(name);
  return count < 0 ? kMaxElements : std::min(count, kMaxElements);
}

Nms read_limits(Operation& node) {
  return {.score_threshold = node.single("score_threshold"),
          .iou_threshold = node.single("nms_threshold", 0.3),
          .max_candidates = read_limit(node, "nms_top_k"),
          .max_per_image = read_limit(node, "keep_top_k"),
          .iou_decay = std::min(node.single("nms_eta", 1), 1.0F),
          .inclusive_corners = !node.flag("normalized", true)};
}

Results results_of(Builder& b, const Detections& found) {
  const Variables offsets{offsets_of(b, found.per_image)};
  return Variables{{found.rows, offsets},
                   {unsqueeze(b, cast(b, found.indices, DType::kInt32), {1}), offsets},
                   cast(b, found.per_image, DType::kInt32)};
}

Detections detect(Builder& b, Operation& node) {
  const ValueId boxes = node.input("BBoxes");
  const ValueId scores = node.input("Scores");
  const int64_t background = node.integer("background_label", 0);
  const ValueId offsets = read_region_offsets(b, node, "BBoxes", "RoisNum");
  if (rank_of(b, scores) == 2) return region_nms(b, boxes, scores, offsets, read_limits(node), background);
  return multiclass_nms(b, boxes, scores, read_limits(node), background);
}

// When it keeps no box, the first version gives a single -1.
Results suppress_or_mark(Builder& b, Operation& node) {
  const Detections found = detect(b, node);
  const ValueId count = sizes_of(b, found.rows, {0});
  const ValueId is_none = equal(b, count, b.integers({0}));
  const ValueId ends = select(b, is_none, b.integers({1, 1}), b.add(ShapeOf{}, {found.rows}));
  const ValueId marked = pad(b, found.rows, {0}, b.integers({0, 1}), {.value = -1});
  const ValueId lengths = slice(b, select(b, is_none, b.integers({1}), found.per_image), {0}, b.integers({0}),
                                select(b, is_none, b.integers({1}), b.integers({kEnd})), {});
  return Variable(slice(b, marked, {0, 1}, b.integers({0, 0}), ends, {}), {offsets_of(b, lengths)});
}

Results suppress(Builder& b, Operation& node) { return results_of(b, detect(b, node)); }

Results decay_scores(Builder& b, Operation& node) {
  const float sigma = node.single("gaussian_sigma", 2);
  const Decay decay{node.single("post_threshold", 0), node.flag("use_gaussian") ? std::optional(sigma) : std::nullopt};
  return results_of(b, matrix_nms(b, node.input("BBoxes"), node.input("Scores"), read_limits(node),
                                  node.integer("background_label", 0), decay));
}

// From an image's height, width and scale, the last column and row that it had before it was scaled.
ValueId last_source_pixel(Builder& b, ValueId info) {
  return scale(b, round_half_away(b, divide(b, gather(b, info, {1, 0}, -1), gather(b, info, {2}, -1))), 1, -1);
}

// Each level offers its best pairs of an anchor and a class; the last does so whatever their scores.
Results retinanet_output(Builder& b, Operation& node) {
  Nms limits = read_limits(node);
  const std::vector<ValueId> offsets = node.inputs("BBoxes");
  const std::vector<ValueId> scores = node.inputs("Scores");
  const std::vector<ValueId> anchors = node.inputs("Anchors");
  require(!scores.empty() && offsets.size() == scores.size() && anchors.size() == scores.size(),
          "it needs boxes, scores and anchors for each level");
  const ValueId classes = sizes_of(b, scores[0], {2});
  std::vector<ValueId> boxes;
  std::vector<ValueId> by_class;
  for (size_t level = 0; level < scores.size(); ++level) {
    const ValueId flat = flatten(b, scores[level], 1);
    const Ranked best = top_k(
        b, flat, binary(b, BinaryKind::kMin, sizes_of(b, flat, {1}), b.integers({limits.max_candidates})), 1, true);
    const ValueId anchor = divide(b, best.indices, classes);
    boxes.push_back(decode_boxes(b, gather_nd(b, offsets[level], unsqueeze(b, anchor, {2}), 1),
                                 take(b, anchors[level], anchor, 0), BoxEdges::kInclusive));
    const ValueId values = unsqueeze(b, best.values, {1});
    const ValueId passes = less(b, number(b, flat, level + 1 < scores.size() ? limits.score_threshold : 0), values);
    const ValueId is_class = one_hot(b, binary(b, BinaryKind::kRemainder, best.indices, classes), classes, 1);
    by_class.push_back(
        select(b, logical_and(b, passes, is_class), values, number(b, flat, -std::numeric_limits<double>::infinity())));
  }
  const ValueId info = unsqueeze(b, node.input("ImInfo"), {1});
  const ValueId clipped =
      clip_boxes(b, divide(b, concat(b, boxes, 1), slice(b, info, 2, 2, 3)), last_source_pixel(b, info));
  limits.score_threshold = Nms().score_threshold;
  limits.max_candidates = kMaxElements;
  limits.inclusive_corners = true;
  const Detections found = multiclass_nms(b, clipped, concat(b, by_class, 2), limits, -1);

  // Its rows are by falling score, and its classes count from 1.
  const ValueId starts = offsets_of(b, found.per_image);
  const ValueId order =
      best_of_groups(b, indices_along(b, found.rows, 0), ravel(b, slice(b, found.rows, 1, 1, 2)),
                     places_of(b, starts, sizes_of(b, found.rows, {0})).sequence, sizes_of(b, info, {0}), kMaxElements);
  return Variable(add(b, take(b, found.rows, order, 0), cast(b, floats(b, {1, 0, 0, 0, 0, 0}), b.type(clipped).dtype)),
                  {starts});
}

Results box_clip(Builder& b, Operation& node) {
  const ValueId x = node.input("Input");
  const ValueId info = node.input("ImInfo");
  const ValueId images =
      node.variable("Input").sides.empty()
          ? binary(b, BinaryKind::kMin, indices_along(b, x, 0), scale(b, sizes_of(b, info, {0}), 1, -1))
          : places_of(b, read_offsets(b, node, "Input"), sizes_of(b, x, {0})).sequence;
  const ValueId last = unsqueeze(b, take(b, last_source_pixel(b, info), images, 0), {1});
  return reshape_like(b, clip_boxes(b, reshape(b, x, {0, -1, 4}), last), x);
}

}  // namespace

std::vector<Operator> detection_operators() {
  return {
      {"anchor_generator", anchor_generator, kFpga, "", "Anchors Variances"},
      {"box_clip", box_clip, kFloat, "", "Output"},
      {"box_coder", box_coder, kFloat, "", "OutputBox"},
      {"density_prior_box", density_prior_box, kFpga, "", "Boxes Variances"},
      {"matrix_nms", decay_scores, kFloat, "", "Out Index RoisNum"},
      {"multiclass_nms", suppress_or_mark},
      {"multiclass_nms2", suppress, kFloat, "", "Out Index"},
      {"multiclass_nms3", suppress, kFloat, "", "Out Index NmsRoisNum"},
      {"polygon_box_transform", polygon_box_transform, kFloat, "", "Output"},
      {"prior_box", prior_box, kFpga, "", "Boxes Variances"},
      {"retinanet_detection_output", retinanet_output},
      {"yolo_box", yolo_box, kFloat, "", "Boxes Scores"},
  };
}

}  // namespace avocet::importers::paddle
