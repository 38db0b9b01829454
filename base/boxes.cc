#include "base/boxes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>

namespace avocet {
namespace {

// Building an index costs about as much as comparing each candidate with this many boxes.
constexpr int64_t kComparisonsPerIndexedBox = 64;

float area_of(const Box& box, bool inclusive_corners) {
  const float extra = inclusive_corners ? 1 : 0;
  return (box.x2 - box.x1 + extra) * (box.y2 - box.y1 + extra);
}

float common_area(const Box& a, const Box& b, bool inclusive_corners) {
  const Box both{std::max(a.x1, b.x1), std::max(a.y1, b.y1), std::min(a.x2, b.x2), std::min(a.y2, b.y2)};
  return both.x2 >= both.x1 && both.y2 >= both.y1 ? area_of(both, inclusive_corners) : 0;
}

// A k-d tree over the candidates' corners, each of whose nodes sums up the boxes below it that have been kept.
class KeptIndex {
 public:
  KeptIndex(std::span<const ScoredBox> candidates, bool inclusive_corners)
      : inclusive_corners_(inclusive_corners), leaf_of_(candidates.size()) {
    std::vector<Entry> entries;
    for (size_t i = 0; i < candidates.size(); ++i) {
      const Box& box = candidates[i].box;
      if (can_overlap(box)) entries.push_back({{box.x1, box.y1, box.x2, box.y2}, i});
    }
    while (leaves_ * kLeafBoxes < entries.size()) leaves_ *= 2;
    nodes_.resize(2 * leaves_);
    kept_.resize(leaves_ * kLeafBoxes);
    counts_.resize(leaves_);
    divide(entries, 1);
  }

  void keep(size_t candidate, const Box& box) {
    if (!can_overlap(box)) return;
    const size_t leaf = leaf_of_[candidate];
    kept_[leaf * kLeafBoxes + counts_[leaf]++] = box;
    const float area = area_of(box, inclusive_corners_);
    for (size_t at = leaves_ + leaf; at > 0; at /= 2) {
      Summary& node = nodes_[at];
      node = {{std::min(node.hull.x1, box.x1), std::min(node.hull.y1, box.y1), std::max(node.hull.x2, box.x2),
               std::max(node.hull.y2, box.y2)},
              std::min(node.least_area, area),
              std::max(node.most_area, area)};
    }
  }

  // `threshold` is not negative. The search starts at the candidate's own leaf, where a box that hides it most likely
  // is.
  bool hides(size_t candidate, const Box& box, float threshold) const {
    if (!can_overlap(box)) return false;
    size_t at = leaves_ + leaf_of_[candidate];
    if (search(at, box, threshold)) return true;
    for (; at > 1; at /= 2) {
      if (search(at ^ 1, box, threshold)) return true;
    }
    return false;
  }

 private:
  static constexpr size_t kLeafBoxes = 16;
  static constexpr float kInfinity = std::numeric_limits<float>::infinity();
  static constexpr float kRoundingMargin = 0.999F;

  struct Entry {
    std::array<float, 4> corners;
    size_t candidate;
  };

  struct Summary {
    Box hull{kInfinity, kInfinity, -kInfinity, -kInfinity};
    float least_area = kInfinity;
    float most_area = 0;
  };

  bool can_overlap(const Box& box) const {
    return box.x2 >= box.x1 && box.y2 >= box.y1 && std::isfinite(area_of(box, inclusive_corners_));
  }

  void divide(std::span<Entry> entries, size_t at) {
    if (at >= leaves_) {
      for (const Entry& entry : entries) leaf_of_[entry.candidate] = at - leaves_;
      return;
    }
    std::array<float, 4> least = entries[0].corners;
    std::array<float, 4> most = least;
    for (const Entry& entry : entries) {
      for (size_t c = 0; c < 4; ++c) {
        least[c] = std::min(least[c], entry.corners[c]);
        most[c] = std::max(most[c], entry.corners[c]);
      }
    }
    std::ranges::transform(most, least, most.begin(), std::minus<>());
    const auto widest = std::ranges::max_element(most) - most.begin();
    const auto half = std::ssize(entries) / 2;
    std::ranges::nth_element(entries, entries.begin() + half, {}, [&](const Entry& e) { return e.corners[widest]; });
    divide(entries.first(half), 2 * at);
    divide(entries.subspan(half), 2 * at + 1);
  }

  bool search(size_t at, const Box& box, float threshold) const {
    const Summary& node = nodes_[at];
    const float common = std::min(common_area(node.hull, box, inclusive_corners_), node.most_area);
    if (common <= 0) return false;
    const float least_union = area_of(box, inclusive_corners_) + std::max(node.least_area - common, 0.0F);
    if (common / least_union < threshold * kRoundingMargin) return false;
    if (at < leaves_) return search(2 * at, box, threshold) || search(2 * at + 1, box, threshold);
    return std::ranges::any_of(
        std::span(kept_).subspan((at - leaves_) * kLeafBoxes, counts_[at - leaves_]),
        [&](const Box& better) { return intersection_over_union(better, box, inclusive_corners_) > threshold; });
  }

  bool inclusive_corners_;
  size_t leaves_ = 1;
  std::vector<Summary> nodes_;  // node i has the children 2i and 2i + 1
  std::vector<size_t> leaf_of_;
  std::vector<Box> kept_;  // by leaf
  std::vector<uint8_t> counts_;
};

}  // namespace

float intersection_over_union(const Box& a, const Box& b, bool inclusive_corners) {
  const float common = common_area(a, b, inclusive_corners);
  return common > 0 ? common / (area_of(a, inclusive_corners) + area_of(b, inclusive_corners) - common) : 0;
}

std::vector<ScoredBox> suppress(std::vector<ScoredBox> candidates, const Suppression& options) {
  std::ranges::stable_sort(candidates, std::greater<>(), &ScoredBox::score);
  if (std::ssize(candidates) > options.max_candidates) candidates.resize(options.max_candidates);
  std::vector<size_t> kept;
  std::optional<KeptIndex> index;
  int64_t comparisons_left = kComparisonsPerIndexedBox * std::ssize(candidates);
  float threshold = options.iou_threshold;
  for (size_t i = 0; i < candidates.size() && std::ssize(kept) < options.max_kept; ++i) {
    // Most calls end, or keep so few boxes, that an index never pays.
    if (!index && comparisons_left < 0) {
      index.emplace(candidates, options.inclusive_corners);
      for (const size_t better : kept) index->keep(better, candidates[better].box);
    }
    const Box& box = candidates[i].box;
    const auto hides = [&](size_t better) {
      --comparisons_left;
      return intersection_over_union(candidates[better].box, box, options.inclusive_corners) > threshold;
    };
    if (index && threshold >= 0 ? index->hides(i, box, threshold) : std::ranges::any_of(kept, hides)) continue;
    kept.push_back(i);
    if (index) index->keep(i, box);
    if (threshold > 0.5F) threshold *= options.iou_decay;
  }
  for (size_t i = 0; i < kept.size(); ++i) candidates[i] = candidates[kept[i]];
  candidates.resize(kept.size());
  return candidates;
}

}  // namespace avocet
