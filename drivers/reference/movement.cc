#include <cstring>
#include <numeric>

#include "base/error.h"
#include "drivers/reference/kernels.h"
#include "graph/geometry.h"

namespace avocet::reference {
namespace {

// Far enough below zero that no sum of offsets brings it back, and no sum of such marks overflows.
constexpr int64_t kOutside = -(int64_t{1} << 48);

// Each result element is the element of `x` at the sum of offset(axis, index) over the axes, or `fill` if one of them
// is kOutside.
template <typename Offset>
Tensor rearrange(const Tensor& x, const TensorType& result, const Offset& offset, double fill = 0) {
  Tensor y(result);
  if (y.size() == 0) return y;
  std::vector<Shape> offsets(result.rank());
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    for (int64_t i = 0; i < result.shape[axis]; ++i) offsets[axis].push_back(offset(axis, i));
  }
  const Tensor filler = Tensor::from_doubles({.dtype = result.dtype}, {&fill, 1});
  const size_t size = size_of(result.dtype);
  if (offsets.empty()) offsets = {{0}};
  // Row by row and word by word, since conversion passes every weight through here.
  const auto copy_rows = [&]<typename Word>(Word) {
    std::byte* out = y.bytes().data();
    const Shape rows(result.shape.begin(), result.shape.begin() + std::ssize(offsets) - 1);
    for_each_index(rows, [&](int64_t /*row*/, const Shape& index) {
      int64_t start = 0;
      for (size_t axis = 0; axis < index.size(); ++axis) start += offsets[axis][index[axis]];
      for (const int64_t step : offsets.back()) {
        const int64_t source = start + step;
        std::memcpy(out, source < 0 ? filler.bytes().data() : x.bytes().data() + source * sizeof(Word), sizeof(Word));
        out += sizeof(Word);
      }
    });
  };
  if (size == 1) copy_rows(uint8_t{});
  if (size == 2) copy_rows(uint16_t{});
  if (size == 4) copy_rows(uint32_t{});
  if (size == 8) copy_rows(uint64_t{});
  return y;
}

std::vector<double> interpolate(const std::vector<double>& x, const AroundAxis& shape, std::span<const ResizeTap> taps,
                                bool integer) {
  std::vector<double> y;
  y.reserve(shape.outer * taps.size() * shape.inner);
  for (int64_t outer = 0; outer < shape.outer; ++outer) {
    for (const ResizeTap& tap : taps) {
      for (int64_t inner = 0; inner < shape.inner; ++inner) {
        const auto at = [&](int64_t i) { return x[(outer * shape.size + i) * shape.inner + inner]; };
        y.push_back(integer ? blend(static_cast<int32_t>(at(tap.low)), static_cast<int32_t>(at(tap.high)),
                                    blend_weight(tap.weight))
                            : at(tap.low) * (1 - double{tap.weight}) + at(tap.high) * tap.weight);
      }
    }
  }
  return y;
}

}  // namespace

Tensor broadcast(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const Shape strides = broadcast_strides(x.shape(), shape.size());
  return rearrange(x, {x.dtype(), shape, x.type().quantization},
                   [&](int64_t axis, int64_t i) { return i * strides[axis]; });
}

Tensor compute(const ShapeOf& /*op*/, Operands in, const TensorType& result) {
  return Tensor::of(result.shape, in[0].shape());
}

Tensor compute(const Reshape& /*op*/, Operands in, const TensorType& result) { return in[0].reshaped(result.shape); }

Tensor compute(const Broadcast& /*op*/, Operands in, const TensorType& result) {
  return broadcast(in[0], result.shape);
}

Tensor compute(const Transpose& op, Operands in, const TensorType& result) {
  Shape long_axes = op.permutation;
  std::erase_if(long_axes, [&](int64_t axis) { return in[0].shape()[axis] == 1; });
  if (std::ranges::is_sorted(long_axes)) return {result, in[0].bytes()};
  const Shape strides = row_major_strides(in[0].shape());
  return rearrange(in[0], result, [&](int64_t axis, int64_t i) { return i * strides[op.permutation[axis]]; });
}

Tensor compute(const Slice& op, Operands in, const TensorType& result) {
  const Shape strides = row_major_strides(in[0].shape());
  const std::vector<SliceAxis> axes = resolve_slice(op, in[0].shape(), in[1], in[2]);
  return rearrange(in[0], result,
                   [&](int64_t axis, int64_t i) { return (axes[axis].start + i * axes[axis].step) * strides[axis]; });
}

Tensor compute(const Pad& op, Operands in, const TensorType& result) {
  const Shape strides = row_major_strides(in[0].shape());
  const auto offset = [&](int64_t axis, int64_t i) {
    const int64_t source = pad_source(op.mode, in[0].shape()[axis], in[1].elements<int64_t>()[axis], i);
    return source < 0 ? kOutside : source * strides[axis];
  };
  return rearrange(in[0], result, offset, op.value);
}

Tensor compute(const Concat& op, Operands in, const TensorType& result) {
  Tensor y(result);
  std::byte* out = y.bytes().data();
  const int64_t blocks = AroundAxis(result.shape, op.axis).outer;
  for (int64_t block = 0; block < blocks; ++block) {
    for (const Tensor& part : in) {
      const size_t size = part.bytes().size() / blocks;
      out = std::copy_n(part.bytes().data() + block * size, size, out);
    }
  }
  return y;
}

Tensor compute(const Gather& op, Operands in, const TensorType& result) {
  const AroundAxis shape(in[0].shape(), op.axis);
  const size_t size = shape.inner * size_of(result.dtype);
  const std::vector<int64_t> indices = in[1].to_integers();  // the shape rule has checked their range
  Tensor y(result);
  std::byte* out = y.bytes().data();
  for (int64_t outer = 0; outer < shape.outer; ++outer) {
    for (const int64_t index : indices) {
      out = std::copy_n(in[0].bytes().data() + (outer * shape.size + (index < 0 ? index + shape.size : index)) * size,
                        size, out);
    }
  }
  return y;
}

std::vector<int64_t> element_positions(const Tensor& indices, const Shape& shape, int64_t axis) {
  const Shape strides = row_major_strides(shape);
  std::vector<int64_t> positions = indices.to_integers();
  for_each_index(indices.shape(), [&](int64_t i, const Shape& index) {
    const int64_t chosen = positions[i];
    if (chosen < -shape[axis] || chosen >= shape[axis]) {
      throw InvalidInput(fmt::format("index {} is outside an axis of {}", chosen, shape[axis]));
    }
    positions[i] = std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0}) +
                   ((chosen < 0 ? chosen + shape[axis] : chosen) - index[axis]) * strides[axis];
  });
  return positions;
}

Tensor compute(const GatherElements& op, Operands in, const TensorType& result) {
  const size_t size = size_of(result.dtype);
  Tensor y(result);
  std::byte* out = y.bytes().data();
  for (const int64_t position : element_positions(in[1], in[0].shape(), op.axis)) {
    out = std::copy_n(in[0].bytes().data() + position * size, size, out);
  }
  return y;
}

Tensor compute(const Resize& op, Operands in, const TensorType& result) {
  Shape shape = in[0].shape();
  std::vector<std::vector<ResizeTap>> taps(shape.size());
  for (int64_t axis = 1; axis < result.rank() - 1; ++axis)
    taps[axis] = resize_taps(op, axis - 1, shape[axis], result.shape[axis]);
  if (op.interpolation == Interpolation::kNearest) {
    const Shape strides = row_major_strides(shape);
    return rearrange(in[0], result, [&](int64_t axis, int64_t i) {
      return (taps[axis].empty() ? i : taps[axis][i].low) * strides[axis];
    });
  }
  std::vector<double> y = in[0].to_doubles();
  for (int64_t axis = result.rank() - 2; axis > 0; --axis) {
    y = interpolate(y, AroundAxis(shape, axis), taps[axis], result.quantization.has_value());
    shape[axis] = result.shape[axis];
  }
  return Tensor::from_doubles(result, y);
}

}  // namespace avocet::reference
