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

  // If given, one for each box: it is repeated on a square grid of that many a side, which spans a cell.
  std::vector<int64_t> densities = {};
};

// float32 [H, W, 1, 2]: the column and row of each cell.
ValueId cell_grid(Builder& b, ValueId features);

// [H, W, boxes, 4]: corners as fractions of the image.
ValueId prior_boxes(Builder& b, ValueId features, ValueId image, const Priors& priors);

// Whether a box from x1 to x2 is x2 - x1 wide, or includes both its edge pixels.
enum class BoxEdges { kExclusive, kInclusive };

// From [..., 4] corners to [..., 2] widths and heights, or to [...] areas. A box that is inside out has no area.
ValueId box_sizes(Builder& b, ValueId boxes, BoxEdges edges);
ValueId box_areas(Builder& b, ValueId boxes, BoxEdges edges);

// Brings corners within 0 and `last`, a [..., 2] column and row.
ValueId clip_boxes(Builder& b, ValueId boxes, ValueId last);

// SSD's centre-size coding. `offsets` and the corner boxes are [..., 4], and broadcast.
ValueId decode_boxes(Builder& b, ValueId offsets, ValueId priors, BoxEdges edges);
ValueId encode_boxes(Builder& b, ValueId boxes, ValueId priors, BoxEdges edges);

// From [..., 2] centres and sizes to [..., 4] corners.
ValueId corners_around(Builder& b, ValueId centres, ValueId sizes);

// The rows of an Nms that hold a box: int64 [count, 3].
ValueId select_boxes(Builder& b, ValueId boxes, ValueId scores, const Nms& limits);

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

struct YoloBoxes {
  ValueId boxes;       // [N, anchors * H * W, 4]: corners in the pixels of the images
  ValueId objectness;  // [N, anchors * H * W, 1]
  ValueId classes;     // [N, anchors * H * W, classes], not yet multiplied by it
};

// The same head as Paddle decodes it. `stride` is the pixels of the network's input in a cell, and `image_sizes` are
// [N, 2] widths and heights.
YoloBoxes decode_yolo_corners(Builder& b, ValueId features, ValueId image_sizes, const YoloHead& head, double stride);

}  // namespace avocet::lowering
