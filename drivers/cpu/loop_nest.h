#pragma once

#include <array>

#include "graph/tensor.h"

namespace avocet::cpu {

// Walks up to three strided tensors together, in as few loops as their strides allow.
class LoopNest {
 public:
  using Offsets = std::array<int64_t, 3>;

  struct Axis {
    int64_t count = 1;
    Offsets strides{};
  };

  LoopNest() = default;

  LoopNest(std::span<const int64_t> shape, std::span<const int64_t> a, std::span<const int64_t> b = {},
           std::span<const int64_t> c = {}) {
    for (size_t i = 0; i < shape.size(); ++i) {
      if (shape[i] == 1) continue;
      Axis axis{shape[i], {a[i], b.empty() ? 0 : b[i], c.empty() ? 0 : c[i]}};
      Offsets whole = axis.strides;
      for (int64_t& stride : whole) stride *= shape[i];
      if (!axes_.empty() && axes_.back().strides == whole) {
        axis.count *= take_last().count;
      }
      axes_.push_back(axis);
    }
  }

  std::span<const Axis> axes() const { return axes_; }

  // Removes a loop, for the caller to run.
  Axis take(size_t index) {
    const Axis axis = axes_[index];
    axes_.erase(axes_.begin() + static_cast<ptrdiff_t>(index));
    return axis;
  }

  Axis take_last() { return axes_.empty() ? Axis{} : take(axes_.size() - 1); }

  int64_t count() const {
    int64_t product = 1;
    for (const Axis& axis : axes_) product *= axis.count;
    return product;
  }

  // Of an iteration, counted in row-major order.
  Offsets offsets(int64_t iteration) const {
    Offsets sums{};
    for (auto axis = axes_.rbegin(); axis != axes_.rend(); iteration /= axis->count, ++axis) {
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += iteration % axis->count * axis->strides[i];
    }
    return sums;
  }

 private:
  std::vector<Axis> axes_;
};

}  // namespace avocet::cpu
