#include <numeric>

#include "base/boxes.h"
#include "drivers/reference/kernels.h"

namespace avocet::reference {
namespace {

// Orders NaN above every number.
template <typename T>
bool exceeds(T a, T b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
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
    std::ranges::copy(suppress(std::move(candidates), {op.iou_threshold, op.max_candidates, op.max_per_class,
                                                       op.iou_decay, op.inclusive_corners}),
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

Tensor compute(const ArgReduce& op, Operands in, const TensorType& result) {
  const AroundAxis shape(in[0].shape(), op.axis);
  const auto body = [&]<typename T>(const std::vector<T>& x) {
    const auto beats = [&](T a, T b) {
      return op.largest ? exceeds(a, b) : exceeds<T>(b, a) != (std::isnan(a) != std::isnan(b));
    };
    std::vector<T> y(shape.lines());
    for (int64_t line = 0; line < shape.lines(); ++line) {
      int64_t best = 0;
      for (int64_t i = 1; i < shape.size; ++i) {
        const T held = x[shape.at(line, best)];
        const T next = x[shape.at(line, i)];
        if (op.last_of_ties ? !beats(held, next) : beats(next, held)) best = i;
      }
      y[line] = static_cast<T>(best);
    }
    return y;
  };
  return widened(result, body, in[0]);
}

std::vector<Tensor> compute(const TopK& op, Operands in, const TensorType& result) {
  const AroundAxis from(in[0].shape(), op.axis);
  const AroundAxis to(result.shape, op.axis);
  const auto body = [&]<typename T>(const std::vector<T>& x) {
    std::vector<T> y(element_count(result.shape));
    std::vector<std::pair<T, int64_t>> order(from.size);
    const auto precedes = [&](const auto& a, const auto& b) {
      if (exceeds(a.first, b.first)) return op.largest;
      return exceeds(b.first, a.first) ? !op.largest : a.second < b.second;
    };
    for (int64_t line = 0; line < from.lines(); ++line) {
      for (int64_t i = 0; i < from.size; ++i) order[i] = {x[from.at(line, i)], i};
      std::partial_sort(order.begin(), order.begin() + to.size, order.end(), precedes);
      for (int64_t i = 0; i < to.size; ++i) y[to.at(line, i)] = static_cast<T>(order[i].second);
    }
    return y;
  };
  const Tensor positions = widened({DType::kInt64, result.shape}, body, in[0]);
  return {compute(GatherElements{op.axis}, std::array{in[0], positions}, result), positions};
}

std::vector<Tensor> compute(const NonZero& /*op*/, Operands in, const TensorType& result) {
  const std::vector<int64_t> x = in[0].to_integers();
  std::vector<int64_t> positions(x.size());
  int64_t count = 0;
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    if (x[i] != 0) positions[count++] = i;
  }
  return {Tensor::of(result.shape, positions), Tensor::of<int64_t>({1}, {count})};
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
