// Lowerings that thin out overlapping boxes. They compute in float32.
#pragma once

#include "graph/builder.h"

namespace avocet::lowering {

struct Detections {
  ValueId rows;       // [count, 2 + coordinates]: class, score and box, by image
  ValueId indices;    // int64 [count], into the boxes of all images
  ValueId per_image;  // int64 [N]
};

// `boxes` are [N, B, 4], or polygons as [N, B, 2 * corners], and `scores` are [N, classes, B]. The class `background`,
// if there is one, takes no part. An image's rows are by class, and then by falling score.
Detections multiclass_nms(Builder& b, ValueId boxes, ValueId scores, const Nms& limits, int64_t background);

// The same for regions that have a box for each class: [M, classes, 4], with scores [M, classes] and the offsets of
// each image's regions. An image's rows are by class, and then by region.
Detections region_nms(Builder& b, ValueId boxes, ValueId scores, ValueId offsets, const Nms& limits,
                      int64_t background);

struct Decay {
  float least_score = 0;            // which a decayed score must exceed
  std::optional<float> sigma = {};  // for a Gaussian decay rather than a linear one
};

// SOLOv2's Matrix NMS, which lowers the scores of overlapping boxes. An image's rows are by falling score.
Detections matrix_nms(Builder& b, ValueId boxes, ValueId scores, const Nms& limits, int64_t background,
                      const Decay& decay);

}  // namespace avocet::lowering
