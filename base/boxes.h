// Non-maximum suppression, for the Nms primitive and for detectors' decoders.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace avocet {

struct Box {
  float x1 = 0;
  float y1 = 0;
  float x2 = 0;
  float y2 = 0;
};

struct ScoredBox {
  Box box;
  float score = 0;
  int64_t id = 0;  // the caller's
};

float intersection_over_union(const Box& a, const Box& b, bool inclusive_corners = false);

struct Suppression {
  float iou_threshold = 0.5F;                                    // a box is dropped when it overlaps by more
  int64_t max_candidates = std::numeric_limits<int64_t>::max();  // only this many of the best take part
  int64_t max_kept = std::numeric_limits<int64_t>::max();
  float iou_decay = 1;             // after each box that is kept, a threshold above 0.5 is multiplied by this
  bool inclusive_corners = false;  // x2 and y2 name a box's last pixel, so its sides are one longer
};

// The boxes that survive, best first; equal scores keep their order. No score may be NaN.
std::vector<ScoredBox> suppress(std::vector<ScoredBox> candidates, const Suppression& options);

}  // namespace avocet
