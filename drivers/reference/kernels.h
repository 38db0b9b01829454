// One function for each primitive. The operands have passed the shape rule, and `result` is the type that it gave.
#pragma once

#include "graph/graph.h"

namespace avocet::reference {

using Operands = std::span<const Tensor>;

// windowed.cc
Tensor compute(const Conv& op, Operands in, const TensorType& result);
Tensor compute(const ConvTranspose& op, Operands in, const TensorType& result);
Tensor compute(const Pool& op, Operands in, const TensorType& result);

// elementwise.cc
Tensor compute(const Unary& op, Operands in, const TensorType& result);
Tensor compute(const Binary& op, Operands in, const TensorType& result);
Tensor compute(const Compare& op, Operands in, const TensorType& result);
Tensor compute(const Select& op, Operands in, const TensorType& result);
Tensor compute(const Clamp& op, Operands in, const TensorType& result);
Tensor compute(const Cast& op, Operands in, const TensorType& result);
Tensor compute(const Quantize& op, Operands in, const TensorType& result);
Tensor compute(const Dequantize& op, Operands in, const TensorType& result);
Tensor compute(const Table& op, Operands in, const TensorType& result);
Tensor compute(const Range& op, Operands in, const TensorType& result);
Tensor compute(const Scatter& op, Operands in, const TensorType& result);
Tensor compute(const Random& op, Operands in, const TensorType& result);
Tensor compute(const Assert& op, Operands in, const TensorType& result);

// reductions.cc
Tensor compute(const MatMul& op, Operands in, const TensorType& result);
Tensor compute(const Reduce& op, Operands in, const TensorType& result);
Tensor compute(const Softmax& op, Operands in, const TensorType& result);
Tensor compute(const Cumulate& op, Operands in, const TensorType& result);
Tensor compute(const Normalize& op, Operands in, const TensorType& result);

// selection.cc
Tensor compute(const ArgReduce& op, Operands in, const TensorType& result);
std::vector<Tensor> compute(const TopK& op, Operands in, const TensorType& result);
std::vector<Tensor> compute(const NonZero& op, Operands in, const TensorType& result);
std::vector<Tensor> compute(const Nms& op, Operands in, const TensorType& result);

// sampling.cc
Tensor compute(const GridSample& op, Operands in, const TensorType& result);
Tensor compute(const RoiPool& op, Operands in, const TensorType& result);

// recurrent.cc
std::vector<Tensor> compute(const Recurrent& op, Operands in, const TensorType& result);

// movement.cc
Tensor compute(const ShapeOf& op, Operands in, const TensorType& result);
Tensor compute(const Reshape& op, Operands in, const TensorType& result);
Tensor compute(const Transpose& op, Operands in, const TensorType& result);
Tensor compute(const Slice& op, Operands in, const TensorType& result);
Tensor compute(const Concat& op, Operands in, const TensorType& result);
Tensor compute(const Pad& op, Operands in, const TensorType& result);
Tensor compute(const Broadcast& op, Operands in, const TensorType& result);
Tensor compute(const Gather& op, Operands in, const TensorType& result);
Tensor compute(const GatherElements& op, Operands in, const TensorType& result);
Tensor compute(const Resize& op, Operands in, const TensorType& result);

// Where each of the indices points in a tensor of `shape`, as GatherElements reads them.
std::vector<int64_t> element_positions(const Tensor& indices, const Shape& shape, int64_t axis);

inline double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

// `x` read as a tensor of `shape`, to which it broadcasts.
Tensor broadcast(const Tensor& x, const Shape& shape);

// Calls visit(position, index) for each element of `shape` in row-major order.
template <typename Visit>
void for_each_index(const Shape& shape, const Visit& visit) {
  Shape index(shape.size(), 0);
  for (int64_t position = 0, count = element_count(shape); position < count; ++position) {
    visit(position, index);
    for (int64_t axis = std::ssize(shape) - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) index[axis] = 0;
  }
}

// A shape seen as [outer, size, inner] around one axis.
struct AroundAxis {
  AroundAxis(std::span<const int64_t> shape, int64_t axis)
      : outer(element_count(shape.first(axis))), size(shape[axis]), inner(element_count(shape.subspan(axis + 1))) {}

  int64_t lines() const { return outer * inner; }

  // The position of a line's element i.
  int64_t at(int64_t line, int64_t i) const { return (line / inner * size + i) * inner + line % inner; }

  int64_t outer;
  int64_t size;
  int64_t inner;
};

// Integer arithmetic wraps, as it does in the frameworks.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <typename To, typename From>
std::vector<To> converted(const std::vector<From>& list) {
  return {list.begin(), list.end()};
}

// Calls body(elements...) with the operands as doubles if they are floats, else as 64-bit integers, and narrows the
// list that it returns to the result's type.
template <typename Body, typename... Tensors>
Tensor widened(const TensorType& result, const Body& body, const Tensor& first, const Tensors&... rest) {
  if (is_float(first.dtype())) return Tensor::from_doubles(result, body(first.to_doubles(), rest.to_doubles()...));
  if (first.dtype() == DType::kUint64) {
    const auto y = body(converted<uint64_t>(first.to_integers()), converted<uint64_t>(rest.to_integers())...);
    return is_float(result.dtype) ? Tensor::from_doubles(result, converted<double>(y))
                                  : Tensor::from_integers(result, converted<int64_t>(y));
  }
  return Tensor::from_integers(result, body(first.to_integers(), rest.to_integers()...));
}

}  // namespace avocet::reference
