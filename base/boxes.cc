#include "base/boxes.h"

#include <algorithm>

namespace avocet {

float intersection_over_union(const Box& a, const Box& b, bool inclusive_corners) {
  const Box both{std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)};
  const float extra = inclusive_corners ? 1 : 0;
  const auto area = [&](const Box& box) { return (box.x2 - box.x1 + extra) * (box.y2 - box.y1 + extra); };
  if (!(both.x2 >= both.x1 && both.y2 >= both.y1 && area(both) > 0)) return 0;
  return area(both) / (area(a) + area(b) - area(both));
}

std::vector<ScoredBox> suppress(std::vector<ScoredBox> candidates, const Suppression& options) {
  std::ranges::stable_sort(candidates, std::greater<>(), &ScoredBox::score);
  if (std::ssize(candidates) > options.max_candidates) candidates.resize(options.max_candidates);
  std::vector<ScoredBox> kept;
  float threshold = options.iou_threshold;
  for (const ScoredBox& candidate : candidates) {
    if (std::ssize(kept) >= options.max_kept) break;
    const auto hides = [&](const ScoredBox& better) {
      return intersection_over_union(better.box, candidate.box, options.inclusive_corners) > threshold;
    };
    if (std::ranges::any_of(kept, hides)) continue;
    kept.push_back(candidate);
    if (threshold > 0.5F) threshold *= options.iou_decay;
  }
  return kept;
}

}  // namespace avocet
