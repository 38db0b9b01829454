// Paddle's operators for the heads of detectors.
#include "converter/lowering/detection.h"

#include "converter/importers/paddle/operators.h"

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

Results prior_box(Builder& b, Operation& node) {
  const std::vector<double> ratios = read_aspect_ratios(node);
  const std::vector<double> min_sizes = node.reals("min_sizes");
  const std::vector<double> max_sizes = node.reals("max_sizes");
  require(max_sizes.empty() || max_sizes.size() == min_sizes.size(), "it needs a max size for each min size");
  const size_t before_max = node.flag("min_max_aspect_ratios_order") ? 1 : ratios.size();
  Priors priors{.step_x = node.real("step_w", 0),
                .step_y = node.real("step_h", 0),
                .offset = node.real("offset", 0.5),
                .clip = node.flag("clip", true)};
  for (size_t i = 0; i < min_sizes.size(); ++i) {
    for (size_t r = 0; r < ratios.size(); ++r) {
      const double stretch = std::sqrt(ratios[r]);
      priors.sizes.insert(priors.sizes.end(), {min_sizes[i] * stretch, min_sizes[i] / stretch});
      if (r + 1 == before_max && !max_sizes.empty()) {
        priors.sizes.insert(priors.sizes.end(), 2, std::sqrt(min_sizes[i] * max_sizes[i]));
      }
    }
  }
  const ValueId boxes = prior_boxes(b, node.input("Input"), node.input("Image"), priors);
  return std::vector{boxes, b.add(Broadcast{}, {floats(b, node.reals("variances")), b.add(ShapeOf{}, {boxes})})};
}

Results box_coder(Builder& b, Operation& node) {
  require(node.text("code_type", "") == "decode_center_size",
          "encoding boxes, which serves training, is not supported");
  // The priors go with the second axis of the offsets or, if "axis" is 1, with the first.
  const bool by_row = node.integer("axis", 0) == 1;
  const auto aligned = [&](ValueId x) { return by_row ? unsqueeze(b, x, {1}) : x; };
  ValueId offsets = node.input("TargetBox");
  const std::vector<double> variance = node.reals("variance");
  if (const auto each = node.optional_input("PriorBoxVar")) {
    offsets = multiply(b, offsets, aligned(*each));
  } else if (!variance.empty()) {
    offsets = multiply(b, offsets, floats(b, variance));
  }
  return decode_boxes(b, offsets, aligned(node.input("PriorBox")), edges(node, "box_normalized"));
}

Results suppress(Builder& b, Operation& node) {
  node.expect("nms_eta", 1);
  const auto limit = [&](std::string_view name) {
    const int64_t count = node.integer(name);
    return count < 0 ? kMaxElements : count;
  };
  const Nms limits{.score_threshold = node.single("score_threshold"),
                   .iou_threshold = node.single("nms_threshold", 0.3),
                   .max_candidates = limit("nms_top_k"),
                   .max_per_image = limit("keep_top_k")};
  const Detections found = multiclass_nms(b, node.input("BBoxes"), node.input("Scores"), limits,
                                          node.integer("background_label", 0), edges(node, "normalized"));
  return std::vector{found.rows, found.indices, found.per_image};
}

}  // namespace

std::vector<Operator> detection_operators() {
  return {
      {"box_coder", box_coder, kFloat, "", "OutputBox"},
      {"multiclass_nms", suppress},
      {"multiclass_nms2", suppress, kFloat, "", "Out Index"},
      {"multiclass_nms3", suppress, kFloat, "", "Out Index NmsRoisNum"},
      {"prior_box", prior_box, kFloat, "", "Boxes Variances"},
  };
}

}  // namespace avocet::importers::paddle
