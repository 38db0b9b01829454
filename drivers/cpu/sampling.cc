// Bilinear samples at computed places: GridSample as deformable attention and warping use it, and RoI Align.
#include <cmath>

#include "drivers/cpu/step.h"

namespace avocet::cpu {
namespace {

// The two pixels around a coordinate, and the second one's share.
struct Neighbours {
  int64_t low;
  int64_t high;
  float share;
};

class Sampler {
 public:
  Sampler(const Workshop& shop, const Node& node)
      : kernel_(shop.kernels.movement.mix),
        node_(node),
        shape_(shop.graph.type(node.inputs[0]).shape),
        zeros_(shape_[3]) {}

  int64_t images() const { return shape_[0]; }
  int64_t side(size_t axis) const { return shape_[axis + 1]; }
  int64_t channels() const { return shape_[3]; }

  // Adds `weight` times a sample to a pixel of the result, which starts at zero if this is its first sample.
  void add(const Frame& frame, int64_t image, const Neighbours& y, const Neighbours& x, float weight, int64_t pixel,
           bool is_first) const {
    const auto at = [&](int64_t row, int64_t column) {
      if (row < 0 || row >= side(0) || column < 0 || column >= side(1)) return zeros_.data();
      return reinterpret_cast<const float*>(frame.values[node_.inputs[0]]) +
             ((image * side(0) + row) * side(1) + column) * channels();
    };
    const float above = (1 - y.share) * weight;
    const float below = y.share * weight;
    float* out = reinterpret_cast<float*>(frame.values[node_.outputs[0]]) + pixel * channels();
    kernel_({channels(),
             {at(y.low, x.low), at(y.low, x.high), at(y.high, x.low), at(y.high, x.high)},
             {above * (1 - x.share), above * x.share, below * (1 - x.share), below * x.share},
             is_first ? zeros_.data() : out,
             out});
  }

 private:
  void (*kernel_)(const PixelMix&);
  const Node& node_;
  const Shape& shape_;
  std::vector<float> zeros_;
};

Neighbours neighbours_of(const GridSample& op, float at, int64_t size) {
  const float margin = op.outside == Outside::kZeros ? 2 : 0;
  at = std::isnan(at) ? -margin : std::clamp(at, -margin, static_cast<float>(size - 1) + margin);
  const bool is_nearest = op.sampling == Sampling::kNearest;
  const float low = is_nearest ? std::nearbyint(at) : std::floor(at);
  const auto index = static_cast<int64_t>(low);
  return is_nearest ? Neighbours{index, -1, 0} : Neighbours{index, index + 1, at - low};
}

StepPointer make_grid_sample(const Workshop& shop, const Node& node, const GridSample& op) {
  if (op.sampling == Sampling::kCubic || (op.outside != Outside::kZeros && op.outside != Outside::kBorder))
    return nullptr;
  const int64_t count = element_count(shop.graph.type(node.inputs[1]).shape) / 2;
  return make_step([&node, op, count, sampler = Sampler(shop, node)](const Frame& frame) {
    const auto* points = reinterpret_cast<const float*>(frame.values[node.inputs[1]]);
    frame.for_each_range(count, 5 * sampler.channels() * kWordBytes + 128, [&](int64_t point, int64_t end) {
      for (; point < end; ++point) {
        sampler.add(frame, point / (count / sampler.images()), neighbours_of(op, points[2 * point], sampler.side(0)),
                    neighbours_of(op, points[2 * point + 1], sampler.side(1)), 1, point, true);
      }
    });
  });
}

// The samples along one axis of a region.
class Samples {
 public:
  Samples(const RoiPool& op, float start, float extent, int64_t bins, int64_t size)
      : start_(start),
        step_(extent / static_cast<float>(bins)),
        count_(op.samples > 0 ? static_cast<float>(op.samples) : std::ceil(step_)),
        size_(size) {}

  bool is_usual() const { return std::abs(start_) < 1e9F && std::abs(step_) < 1e9F && count_ <= kMaxRoiSamples; }
  // An empty region has one sample, which lies nowhere.
  int64_t count() const { return std::max<int64_t>(static_cast<int64_t>(count_), 1); }

  Neighbours at(int64_t bin, int64_t i) const {
    const float place = start_ + static_cast<float>(bin) * step_ + (static_cast<float>(i) + 0.5F) * step_ / count_;
    if (count_ < 1 || place < -1 || place > static_cast<float>(size_)) return {-1, -1, 0};
    const float inside = std::clamp(place, 0.0F, static_cast<float>(size_ - 1));
    const auto low = static_cast<int64_t>(inside);
    return {low, std::min(low + 1, size_ - 1), inside - static_cast<float>(low)};
  }

 private:
  float start_;
  float step_;
  float count_;
  int64_t size_;
};

StepPointer make_roi_align(const Workshop& shop, const Node& node, const RoiPool& op) {
  const int64_t regions = shop.graph.type(node.outputs[0]).shape[0];
  return make_step([&graph = shop.graph, &node, op, regions, sampler = Sampler(shop, node)](const Frame& frame) {
    const auto* images = reinterpret_cast<const int64_t*>(frame.values[node.inputs[2]]);
    const auto samples_of = [&](int64_t region) {
      const float* box = reinterpret_cast<const float*>(frame.values[node.inputs[1]]) + 4 * region;
      return std::pair(Samples(op, box[1], box[3], op.height, sampler.side(0)),
                       Samples(op, box[0], box[2], op.width, sampler.side(1)));
    };
    for (int64_t region = 0; region < regions; ++region) {
      const auto [down, across] = samples_of(region);
      if (images[region] < 0 || images[region] >= sampler.images() || !down.is_usual() || !across.is_usual()) {
        return run_on_reference(graph, node, frame);
      }
    }
    const int64_t bins = op.height * op.width;
    frame.for_each_range(regions * bins, 16 * sampler.channels() * kWordBytes, [&](int64_t bin, int64_t end) {
      for (; bin < end; ++bin) {
        const auto [down, across] = samples_of(bin / bins);
        const float weight = 1 / static_cast<float>(down.count() * across.count());
        for (int64_t i = 0; i < down.count(); ++i) {
          const Neighbours y = down.at(bin % bins / op.width, i);
          for (int64_t j = 0; j < across.count(); ++j) {
            sampler.add(frame, images[bin / bins], y, across.at(bin % op.width, j), weight, bin, i + j == 0);
          }
        }
      }
    });
  });
}

}  // namespace

StepPointer make_sampling(const Workshop& shop, const Node& node) {
  if (shop.graph.type(node.inputs[0]).rank() != 4) return nullptr;
  if (const auto* op = node.as<GridSample>()) return make_grid_sample(shop, node, *op);
  const auto* op = node.as<RoiPool>();
  return op != nullptr && op->kind == RoiKind::kMeanOfSamples ? make_roi_align(shop, node, *op) : nullptr;
}

}  // namespace avocet::cpu
