// Lowerings of detectors' heads. Feature maps and images are [N, C, H, W], and all arithmetic is in float.
#pragma once

#include "graph/builder.h"

namespace avocet::lowering {

struct Priors {
  std::vector<double> sizes;  // the width and height, in pixels, of each box of a cell
  double step_x = 0;          // pixels between cells; when either is zero, the image is divided evenly
  double step_y = 0;
  double offset = 0.5;  // of the centre within its cell
  bool clip = false;
};

// [H, W, boxes, 4]: corners as fractions of the image.
ValueId prior_boxes(Builder& b, ValueId features, ValueId image, const Priors& priors);

// Whether a box from x1 to x2 is x2 - x1 wide, or includes both its edge pixels.
enum class BoxEdges { kExclusive, kInclusive };

// SSD's centre-size decoding. `offsets` and the corner boxes `priors` are [..., 4], and broadcast.
ValueId decode_boxes(Builder& b, ValueId offsets, ValueId priors, BoxEdges edges);

// From [..., 2] centres and sizes to [..., 4] corners.
ValueId corners_around(Builder& b, ValueId centres, ValueId sizes);

// The rows of an Nms that hold a box: int64 [count, 3].
ValueId select_boxes(Builder& b, ValueId boxes, ValueId scores, const Nms& limits);

struct Detections {
  ValueId rows;       // [count, 6]: class, score and corners; by image, then class, then falling score
  ValueId indices;    // int32 [count, 1], into the boxes of all images
  ValueId per_image;  // int32 [N]
};

// `boxes` are [N, B, 4] and `scores` [N, classes, B]. The class `background`, if there is one, takes no part.
Detections multiclass_nms(Builder& b, ValueId boxes, ValueId scores, const Nms& limits, int64_t background,
                          BoxEdges edges);

struct YoloHead {
  // kRegion is YOLOv2: anchors in cells and a softmax over classes. kLogistic is YOLOv3 and v4. kScaled is
  // Scaled-YOLOv4, whose features have been through a sigmoid already.
  enum class Kind { kRegion, kLogistic, kScaled };
  Kind kind = Kind::kLogistic;
  std::vector<double> anchors;  // widths and heights
  int64_t classes = 0;
  double centre_scale = 1;
};

// [N, H * W * anchors, 5 + classes]: centre and size as fractions of the image, objectness, and class scores that have
// been multiplied by it.
ValueId decode_yolo(Builder& b, ValueId features, ValueId image, const YoloHead& head);

}  // namespace avocet::lowering
