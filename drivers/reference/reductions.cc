#include <numeric>
#include <utility>

#include "base/boxes.h"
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

// The boxes that one image keeps, by class and then by falling score. An id is class * boxes + box.
std::vector<ScoredBox> select_boxes(const Nms& op, std::span<const float> corners, std::span<const float> scores) {
  const int64_t boxes = std::ssize(corners) / 4;
  std::vector<ScoredBox> kept;
  for (int64_t first = 0; first < std::ssize(scores); first += boxes) {
    std::vector<ScoredBox> candidates;
    for (int64_t i = 0; i < boxes; ++i) {
      const float* c = &corners[4 * i];
      if (scores[first + i] > op.score_threshold)
        candidates.push_back({{c[0], c[1], c[2], c[3]}, scores[first + i], first + i});
    }
    std::ranges::copy(suppress(std::move(candidates), {op.iou_threshold, op.max_candidates, op.max_per_class}),
                      std::back_inserter(kept));
  }
  if (std::ssize(kept) > op.max_per_image) {
    std::ranges::stable_sort(kept, std::greater<>(), &ScoredBox::score);
    kept.resize(op.max_per_image);
    std::ranges::stable_sort(kept, {}, [&](const ScoredBox& box) { return box.id / boxes; });
  }
  return kept;
}

}  // namespace

Tensor compute(const MatMul& /*op*/, Operands in, const TensorType& result) {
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
  const AroundAxis shape(result.shape, op.axis);
  std::vector<double> y = in[0].to_doubles();
  for (int64_t line = 0; line < shape.outer * shape.inner; ++line) {
    const auto at = [&](int64_t i) -> double& {
      return y[(line / shape.inner * shape.size + i) * shape.inner + line % shape.inner];
    };
    double largest = -std::numeric_limits<double>::infinity();
    double sum = 0;
    for (int64_t i = 0; i < shape.size; ++i) largest = std::max(largest, at(i));
    for (int64_t i = 0; i < shape.size; ++i) sum += at(i) = std::exp(at(i) - largest);
    for (int64_t i = 0; i < shape.size; ++i) at(i) /= sum;
  }
  return Tensor::from_doubles(result, y);
}

std::vector<Tensor> compute(const Nms& op, Operands in, const TensorType& result) {
  const int64_t classes = in[1].shape()[1];
  const int64_t boxes = in[1].shape()[2];
  std::vector<int64_t> rows;
  for (int64_t image = 0; image < in[1].shape()[0]; ++image) {
    for (const ScoredBox& kept :
         select_boxes(op, in[0].elements<float>().subspan(image * boxes * 4, boxes * 4),
                      in[1].elements<float>().subspan(image * classes * boxes, classes * boxes))) {
      rows.insert(rows.end(), {image, kept.id / boxes, kept.id % boxes});
    }
  }
  const int64_t count = std::ssize(rows) / 3;
  rows.resize(element_count(result.shape));
  return {Tensor::of(result.shape, rows), Tensor::of<int64_t>({1}, {count})};
}

}  // namespace avocet::reference
