#include "base/boxes.h"

#include <algorithm>

namespace avocet {

float intersection_over_union(const Box& a, const Box& b) {
  const float width = std::min(a.x2, b.x2) - std::max(a.x1, b.x1);
  const float height = std::min(a.y2, b.y2) - std::max(a.y1, b.y1);
  if (!(width > 0 && height > 0)) return 0;
  const auto area = [](const Box& box) { return (box.x2 - box.x1) * (box.y2 - box.y1); };
  return width * height / (area(a) + area(b) - width * height);
}

std::vector<ScoredBox> suppress(std::vector<ScoredBox> candidates, const Suppression& options) {
  std::ranges::stable_sort(candidates, std::greater<>(), &ScoredBox::score);
  if (std::ssize(candidates) > options.max_candidates) candidates.resize(options.max_candidates);
  std::vector<ScoredBox> kept;
  for (const ScoredBox& candidate : candidates) {
    if (std::ssize(kept) >= options.max_kept) break;
    const auto hides = [&](const ScoredBox& better) {
      return intersection_over_union(better.box, candidate.box) > options.iou_threshold;
    };
    if (std::ranges::none_of(kept, hides)) kept.push_back(candidate);
  }
  return kept;
}

}  // namespace avocet
