#include <numeric>
#include <utility>

#include "base/softmax.h"
#include "drivers/reference/kernels.h"
#include "graph/geometry.h"

namespace avocet::reference {
namespace {

// The result of reducing nothing.
template <typename T>
T identity(ReduceKind kind, DType dtype) {
  if (kind != ReduceKind::kMin && kind != ReduceKind::kMax) return kind == ReduceKind::kProduct ? 1 : 0;
  const double infinity = (kind == ReduceKind::kMin ? 1 : -1) * std::numeric_limits<double>::infinity();
  if (is_float(dtype)) return static_cast<T>(infinity);
  if (dtype == DType::kBool) return kind == ReduceKind::kMin ? 1 : 0;
  return static_cast<T>(Tensor::from_doubles({.dtype = dtype}, {&infinity, 1}).to_integers()[0]);
}

template <typename T>
T accumulate(ReduceKind kind, T total, T x) {
  if (kind == ReduceKind::kMin) return std::isnan(x) ? x : std::min(total, x);
  if (kind == ReduceKind::kMax) return std::isnan(x) ? x : std::max(total, x);
  const auto a = static_cast<Wrapping<T>>(total);
  const auto b = static_cast<Wrapping<T>>(x);
  return static_cast<T>(kind == ReduceKind::kProduct ? a * b : a + b);
}

// A quantised tensor less its zero point, as int32.
Tensor centred(const Tensor& x) {
  std::vector<int64_t> steps = x.to_integers();
  for (int64_t& step : steps) step -= x.type().quantization->zero_point();
  return Tensor::from_integers({DType::kInt32, x.shape()}, steps);
}

Tensor integer_product(const Requantize& to, Operands in, const TensorType& result) {
  const std::array factors{centred(in[0]), centred(in[1])};
  std::vector<int64_t> y = compute(MatMul{}, factors, {DType::kInt32, result.shape}).to_integers();
  for (int64_t& sum : y) sum = int64_t{rescale(static_cast<int32_t>(sum), to.rescales[0], to.range())};
  return Tensor::from_integers(result, y);
}

Tensor integer_softmax(const Softmax& op, const Tensor& x, const TensorType& result) {
  const AroundAxis shape(result.shape, op.axis);
  std::vector<int64_t> y = x.to_integers();
  for (int64_t line = 0; line < shape.lines(); ++line) {
    const auto at = [&](int64_t i) -> int64_t& { return y[shape.at(line, i)]; };
    int64_t largest = INT8_MIN;
    int64_t sum = 0;
    for (int64_t i = 0; i < shape.size; ++i) largest = std::max(largest, at(i));
    for (int64_t i = 0; i < shape.size; ++i) sum += at(i) = op.exponentials[largest - at(i)];
    for (int64_t i = 0; i < shape.size; ++i) {
      const int32_t peak = softmax_peak(sum, op.requantize->rescales[0]);
      at(i) = int64_t{softmax_result(static_cast<int32_t>(at(i)), peak, op.requantize->range())};
    }
  }
  return Tensor::from_integers(result, y);
}

}  // namespace

Tensor compute(const MatMul& op, Operands in, const TensorType& result) {
  if (op.requantize) return integer_product(*op.requantize, in, result);
  const int64_t rows = result.shape[result.rank() - 2];
  const int64_t columns = result.shape.back();
  const int64_t depth = in[0].shape().back();
  const auto with_matrix = [&](int64_t height, int64_t width) {
    Shape shape(result.shape.begin(), result.shape.end() - 2);
    shape.insert(shape.end(), {height, width});
    return shape;
  };
  const auto body = [&]<typename T>(const std::vector<T>& a, const std::vector<T>& b) {
    std::vector<Wrapping<T>> y(element_count(result.shape));
    for (int64_t row = 0; row * columns < std::ssize(y); ++row) {
      for (int64_t k = 0; k < depth; ++k) {
        const auto factor = static_cast<Wrapping<T>>(a[row * depth + k]);
        const T* line = &b[(row / rows * depth + k) * columns];
        for (int64_t j = 0; j < columns; ++j) y[row * columns + j] += factor * static_cast<Wrapping<T>>(line[j]);
      }
    }
    return std::vector<T>(y.begin(), y.end());
  };
  return widened(result, body, broadcast(in[0], with_matrix(rows, depth)),
                 broadcast(in[1], with_matrix(depth, columns)));
}

Tensor compute(const Reduce& op, Operands in, const TensorType& result) {
  Shape kept = in[0].shape();
  int64_t count = 1;
  for (const int64_t axis : op.axes) count *= std::exchange(kept[axis], 1);
  const Shape strides = broadcast_strides(kept, kept.size());
  const auto body = [&]<typename T>(const std::vector<T>& x) {
    std::vector<T> y(element_count(kept), identity<T>(op.kind, result.dtype));
    for_each_index(in[0].shape(), [&](int64_t position, const Shape& index) {
      T& total = y[std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0})];
      total = accumulate(op.kind, total, x[position]);
    });
    if (op.kind == ReduceKind::kMean && (count > 0 || std::is_floating_point_v<T>)) {
      for (T& total : y) total /= static_cast<T>(count);
    }
    return y;
  };
  return widened(result, body, in[0]);
}

Tensor compute(const Softmax& op, Operands in, const TensorType& result) {
  if (op.requantize) return integer_softmax(op, in[0], result);
  const AroundAxis shape(result.shape, op.axis);
  std::vector<double> y = in[0].to_doubles();
  for (int64_t line = 0; line < shape.lines(); ++line) {
    const auto at = [&](int64_t i) -> double& { return y[shape.at(line, i)]; };
    double largest = -std::numeric_limits<double>::infinity();
    double sum = 0;
    for (int64_t i = 0; i < shape.size; ++i) largest = std::max(largest, at(i));
    for (int64_t i = 0; i < shape.size; ++i) sum += at(i) = std::exp(at(i) - largest);
    for (int64_t i = 0; i < shape.size; ++i) at(i) /= sum;
  }
  return Tensor::from_doubles(result, y);
}

Tensor compute(const Cumulate& op, Operands in, const TensorType& result) {
  const AroundAxis shape(result.shape, op.axis);
  const auto body = [&](auto x) {
    for (int64_t line = 0; line < shape.lines(); ++line) {
      for (int64_t i = 1; i < shape.size; ++i) {
        x[shape.at(line, i)] = accumulate(op.kind, x[shape.at(line, i - 1)], x[shape.at(line, i)]);
      }
    }
    return x;
  };
  return widened(result, body, in[0]);
}

Tensor compute(const Normalize& op, Operands in, const TensorType& result) {
  const TensorType wide{DType::kFloat64, result.shape};
  TensorType kept = wide;
  for (const int64_t axis : op.axes) kept.shape[axis] = 1;
  const auto mean = [&](const std::vector<double>& list) {
    const Tensor operand = Tensor::borrow(wide, list.data());
    return broadcast(compute(Reduce{ReduceKind::kMean, op.axes}, {&operand, 1}, kept), result.shape).to_doubles();
  };
  std::vector<double> x = in[0].to_doubles();
  if (op.center) std::ranges::transform(x, mean(x), x.begin(), std::minus<>());
  std::vector<double> squares(x.size());
  std::ranges::transform(x, x, squares.begin(), std::multiplies<>());
  std::ranges::transform(x, mean(squares), x.begin(),
                         [&](double a, double variance) { return a / std::sqrt(variance + op.epsilon); });
  return Tensor::from_doubles(result, x);
}

}  // namespace avocet::reference
