#include "drivers/cpu/output_stage.h"

#include <bit>
#include <utility>

namespace avocet::cpu {

RescaleBlock make_rescale_block(std::span<const Rescale> rescales, const std::function<int64_t(size_t)>& largest_sum) {
  RescaleBlock block{.suits_floats = true};
  for (size_t i = 0; i < kBlockColumns; ++i) {
    const Rescale rescale = i < rescales.size() ? rescales[i] : Rescale{};
    const SplitRescale steps = split(rescale);
    const float factor = std::ldexp(static_cast<float>(rescale.multiplier), -rescale.shift);
    block.left[i] = steps.left;
    block.multiplier[i] = steps.multiplier;
    block.right[i] = steps.right;
    block.factor[i] = factor;
    block.shifts_left |= steps.left > 0;
    block.suits_floats &= factor == 0 || factor >= 0x1p-16F || (largest_sum && largest_sum(i) <= 1 << 24);
  }
  return block;
}

// sum * m / 2^shift is (sum * (m << up) / 2^32) / 2^(shift + up - 32). The inner quotient may be floored first, as long
// as the outer shift drops at least one bit, the one that decides the rounding.
SplitRescale split(Rescale rescale) {
  const int up = std::countl_zero(static_cast<uint32_t>(rescale.multiplier)) - 1;
  const int right = rescale.shift + up - 32;
  // The high word is below 2^30, so nothing is left of it after a longer shift.
  if (rescale.multiplier == 0 || right > 30) return {.left = 0, .multiplier = 0, .right = 1};
  return {.left = std::max(1 - right, 0), .multiplier = rescale.multiplier << up, .right = std::max(right, 1)};
}

bool can_follow(const Workshop& shop, ValueId value, const Node& node) {
  const TensorType& type = shop.graph.type(value);
  const TensorType& result = shop.graph.type(node.outputs[0]);
  if (result.shape != type.shape || result.dtype != type.dtype) return false;
  const auto fits = [&](ValueId operand) {
    const Shape& shape = shop.graph.type(operand).shape;
    const int64_t count = element_count(shape);
    return count == 1 || count == element_count(type.shape) || count == shape.back();
  };
  return std::ranges::all_of(node.inputs, fits) && map_call(shop.graph, shop.kernels.map, node).kernel != nullptr;
}

OutputStage::OutputStage(const Workshop& shop, const Layer& layer, Kernel kernel, int64_t group_channels)
    : kernels_(shop.kernels.matrix), group_channels_(group_channels) {
  const TensorType& type = shop.graph.type(layer.result());
  channels_ = type.shape.back();
  element_bytes_ = static_cast<int64_t>(size_of(type.dtype));
  if (const Requantize* requantize = requantize_of(layer.head().op)) {
    range_ = requantize->range();
    for (int64_t group = 0; group < channels_; group += group_channels) {
      for (int64_t c = 0; c < group_channels; c += kBlockColumns) {
        const auto largest_sum = [&](size_t i) {
          const Tensor& weights = *shop.graph.constant(layer.head().inputs[1]);
          const int64_t depth = weights.size() / channels_;
          const int64_t channel = group + c + static_cast<int64_t>(i);
          int64_t sum = std::abs(int64_t{shop.graph.constant(layer.head().inputs[2])->elements<int32_t>()[channel]});
          for (const int8_t weight : weights.elements<int8_t>().subspan(channel * depth, depth))
            sum += int64_t{UINT8_MAX} * std::abs(weight);
          return sum;
        };
        rescales_.push_back(make_rescale_block(
            std::span(requantize->rescales).subspan(group + c, std::min(kBlockColumns, group_channels - c)),
            largest_sum));
      }
    }
  }

  for (size_t n = 1; n < layer.nodes.size(); ++n) {
    const Node& node = *layer.nodes[n];
    Follower follower{.call = map_call(shop.graph, shop.kernels.map, node)};
    for (size_t i = 0; i < follower.call.operands; ++i) {
      if (node.inputs[i] == layer.nodes[n - 1]->outputs[0]) continue;
      const int64_t count = element_count(shop.graph.type(node.inputs[i]).shape);
      follower.operands[i] = {node.inputs[i], false, count == element_count(type.shape) ? channels_ : 0, count > 1};
    }
    const Operand& other = follower.operands[follower.operands[0].running ? 1 : 0];
    const MapKernel map = follower.call.kernel;
    if (n == 1 && kernel == Kernel::kAddsAndClamps && map == shop.kernels.map.add && other.pixel_stride != 0) {
      residual_ = other.value;
    } else if (kernel != Kernel::kStores && map == shop.kernels.map.clamp && followers_.empty() && !bounds_) {
      bounds_ = {follower.call.parameters.alpha, follower.call.parameters.beta};
    } else {
      followers_.push_back(follower);
    }
  }
}

const std::byte* OutputStage::residual(const Frame& frame, const Patch& patch) const {
  return residual_ ? frame.values[*residual_] + (patch.pixel * channels_ + patch.channel) * kWordBytes : nullptr;
}

void OutputStage::rescale(const std::byte* sums, int64_t sums_stride, const Patch& patch) const {
  const int64_t block = patch.channel / group_channels_ * ceil_div(group_channels_, kBlockColumns) +
                        patch.channel % group_channels_ / kBlockColumns;
  kernels_.rescale_sums({.rows = patch.pixels,
                         .columns = patch.channels,
                         .sums = reinterpret_cast<const int32_t*>(sums),
                         .sums_stride = sums_stride / kWordBytes,
                         .rescales = &rescales_[block],
                         .range = range_,
                         .out = reinterpret_cast<int8_t*>(patch.data),
                         .out_stride = patch.pixel_step * channels_});
}

void OutputStage::finish(const Frame& frame, const Patch& patch) const {
  const int64_t stride = patch.pixel_step * channels_;
  for (const Follower& follower : followers_) {
    const auto source = [&](const Operand& operand) {
      if (operand.running) return MapSource{patch.data, stride};
      const int64_t at = patch.pixel * operand.pixel_stride + patch.channel * operand.channel_stride;
      return MapSource{frame.values[operand.value] + at * element_bytes_, patch.pixel_step * operand.pixel_stride,
                       operand.channel_stride == 0};
    };
    Map map{patch.pixels, patch.channels, source(follower.operands[0]), source(follower.operands[1]),
            patch.data,   stride};
    // Whole pixels make one long row, which has only one partial vector.
    const auto continues = [&](const MapSource& s) { return s.stride == (s.splat ? 0 : map.columns); };
    if (stride == map.columns && continues(map.a) && continues(map.b)) map.columns *= std::exchange(map.rows, 1);
    follower.call.kernel(map, follower.call.parameters);
  }
}

}  // namespace avocet::cpu
