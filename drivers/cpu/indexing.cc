// Primitives that compute indices, or that are steered by computed ones.
#include <bit>
#include <cstring>

#include "drivers/cpu/loop_nest.h"
#include "drivers/cpu/rearrangement.h"
#include "graph/geometry.h"

namespace avocet::cpu {
namespace {

// A tensor as [outer, size, inner] around one axis.
struct Axis {
  Axis(std::span<const int64_t> shape, int64_t axis)
      : outer(element_count(shape.first(axis))), size(shape[axis]), inner(element_count(shape.subspan(axis + 1))) {}

  bool has(int64_t index) const { return index >= -size && index < size; }
  int64_t resolve(int64_t index) const { return index < 0 ? index + size : index; }

  int64_t outer;
  int64_t size;
  int64_t inner;
};

template <typename T>
T* elements(const Frame& frame, ValueId value) {
  return reinterpret_cast<T*>(frame.values[value]);
}

// A step that runs `body` if every index in the node's second operand is in range. The reference says which is not.
template <typename Index, typename Body>
StepPointer with_indices(const Graph& graph, const Node& node, const Axis& axis, const Body& body) {
  return make_step(
      [&graph, &node, axis, body, count = element_count(graph.type(node.inputs[1]).shape)](const Frame& frame) {
        const Index* indices = elements<Index>(frame, node.inputs[1]);
        if (!std::all_of(indices, indices + count, [&](int64_t index) { return axis.has(index); })) {
          return run_on_reference(graph, node, frame);
        }
        body(frame, indices);
      });
}

template <typename Index>
StepPointer make_gather(const Graph& graph, const Node& node, const Gather& op) {
  const TensorType& x = graph.type(node.inputs[0]);
  const Axis axis(x.shape, op.axis);
  const int64_t count = element_count(graph.type(node.inputs[1]).shape);
  const int64_t bytes = axis.inner * static_cast<int64_t>(size_of(x.dtype));
  return with_indices<Index>(graph, node, axis, [&node, axis, count, bytes](const Frame& frame, const Index* indices) {
    frame.for_each_range(axis.outer * count, 2 * bytes + 16, [&](int64_t first, int64_t end) {
      const std::byte* in = frame.values[node.inputs[0]] + first / count * axis.size * bytes;
      std::byte* out = frame.values[node.outputs[0]];
      for (int64_t at = first, i = first % count; at < end; ++at) {
        copy_pieces(out + at * bytes, 0, in + axis.resolve(indices[i]) * bytes, 0, 1, bytes);
        if (++i < count) continue;
        i = 0;
        in += axis.size * bytes;
      }
    });
  });
}

// Pairs each element of a dense tensor with the place in x that its index names.
class Places {
 public:
  Places(const Graph& graph, const Node& node, const Shape& dense, int64_t axis)
      : axis_(graph.type(node.inputs[0]).shape, axis) {
    Shape strides = row_major_strides(graph.type(node.inputs[0]).shape);
    strides[axis] = 0;
    rows_ = LoopNest(dense, strides, broadcast_strides(graph.type(node.inputs[1]).shape, dense.size()));
    columns_ = rows_.take_last();
  }

  const Axis& axis() const { return axis_; }
  int64_t count() const { return rows_.count() * columns_.count; }

  // Calls visit(element, place) for a range of the elements.
  template <typename Visit>
  void for_each(const int64_t* indices, int64_t at, int64_t end, const Visit& visit) const {
    while (at < end) {
      const LoopNest::Offsets offsets = rows_.offsets(at / columns_.count);
      for (int64_t i = at % columns_.count; i < columns_.count && at < end; ++i, ++at) {
        visit(at, offsets[0] + i * columns_.strides[0] +
                      axis_.resolve(indices[offsets[1] + i * columns_.strides[1]]) * axis_.inner);
      }
    }
  }

 private:
  Axis axis_;
  LoopNest rows_;
  LoopNest::Axis columns_;
};

// T has the size of an element.
template <typename T>
StepPointer make_by_elements(const Graph& graph, const Node& node) {
  if (const auto* op = node.as<GatherElements>()) {
    const Places places(graph, node, graph.type(node.outputs[0]).shape, op->axis);
    return with_indices<int64_t>(
        graph, node, places.axis(), [&node, places](const Frame& frame, const int64_t* indices) {
          const T* in = elements<T>(frame, node.inputs[0]);
          T* out = elements<T>(frame, node.outputs[0]);
          frame.for_each_range(places.count(), 32, [&](int64_t first, int64_t end) {
            places.for_each(indices, first, end,
                            [&](int64_t at, int64_t place) { std::memcpy(out + at, in + place, sizeof(T)); });
          });
        });
  }
  const Scatter& op = *node.as<Scatter>();
  const TensorType& x = graph.type(node.inputs[0]);
  if (op.combine) return nullptr;
  const Places places(graph, node, graph.type(node.inputs[2]).shape, op.axis);
  // On one thread, since the last update of a place must win.
  return with_indices<int64_t>(
      graph, node, places.axis(), [&node, &x, places](const Frame& frame, const int64_t* indices) {
        const T* updates = elements<T>(frame, node.inputs[2]);
        T* out = elements<T>(frame, node.outputs[0]);
        std::memcpy(out, frame.values[node.inputs[0]], x.byte_size());
        places.for_each(indices, 0, places.count(),
                        [&](int64_t at, int64_t place) { std::memcpy(out + place, updates + at, sizeof(T)); });
      });
}

// An integer that orders as the value does, with both zeros equal. `nan` is NaN's.
int32_t key_of(float x, int32_t nan) {
  const auto magnitude = std::bit_cast<int32_t>(x) & INT32_MAX;
  const int32_t sign = std::bit_cast<int32_t>(x) >> 31;
  return magnitude > 0x7f800000 ? nan : (magnitude ^ sign) - sign;
}

int32_t key_of(int8_t x, int32_t /*nan*/) { return x; }

// Threads share out the inner axis in pieces of this many.
constexpr int64_t kPieceColumns = 256;

// Calls body(outer index, first inner index, count).
template <typename Body>
void for_each_piece(const Frame& frame, const Axis& axis, const Body& body) {
  const int64_t pieces = ceil_div(axis.inner, kPieceColumns);
  frame.for_each_range(axis.outer * pieces, 8 * axis.size * axis.inner / pieces, [&](int64_t first, int64_t end) {
    for (int64_t outer = first / pieces, piece = first % pieces; first < end; ++first) {
      body(outer, piece * kPieceColumns, std::min(kPieceColumns, axis.inner - piece * kPieceColumns));
      if (++piece < pieces) continue;
      piece = 0;
      ++outer;
    }
  });
}

template <typename T>
StepPointer make_arg_reduce(const Node& node, const ArgReduce& op, const Axis& axis) {
  return make_step([&node, op, axis](const Frame& frame) {
    const int32_t flip = op.largest ? 0 : -1;
    const int32_t nan = INT32_MAX ^ flip;
    // The first to be met wins a tie.
    const auto start = static_cast<int32_t>(op.last_of_ties ? axis.size - 1 : 0);
    const int32_t step = op.last_of_ties ? -1 : 1;
    for_each_piece(frame, axis, [&](int64_t outer, int64_t column, int64_t count) {
      const T* in = elements<T>(frame, node.inputs[0]) + outer * axis.size * axis.inner + column;
      int64_t* out = elements<int64_t>(frame, node.outputs[0]) + outer * axis.inner + column;
      if (axis.inner == 1) {
        int32_t best = INT32_MIN;
        for (int64_t i = 0; i < axis.size; ++i) best = std::max(best, key_of(in[i], nan) ^ flip);
        int64_t at = start;
        while ((key_of(in[at], nan) ^ flip) != best) at += step;
        *out = at;
        return;
      }
      std::array<int32_t, kPieceColumns> best;
      std::array<int32_t, kPieceColumns> places;
      std::fill_n(best.begin(), count, INT32_MIN);
      std::fill_n(places.begin(), count, start);
      for (int32_t i = start; i >= 0 && i < axis.size; i += step) {
        for (int64_t c = 0; c < count; ++c) {
          const int32_t key = key_of(in[i * axis.inner + c], nan) ^ flip;
          places[c] = key > best[c] ? i : places[c];
          best[c] = std::max(best[c], key);
        }
      }
      std::copy_n(places.begin(), count, out);
    });
  });
}

StepPointer make_top_k(const Node& node, const TopK& op, const Axis& axis, int64_t k) {
  const auto body = [&node, op, axis, k](const Frame& frame) {
    frame.for_each_range(axis.outer * axis.inner, 64 * axis.size, [&](int64_t line, int64_t end, int thread) {
      // A rank is a key above a position, so that equal values keep their order.
      auto* ranks = reinterpret_cast<int64_t*>(frame.scratch(thread));
      for (; line < end; ++line) {
        const float* in =
            elements<float>(frame, node.inputs[0]) + line / axis.inner * axis.size * axis.inner + line % axis.inner;
        // Once there are twice k, only the best k stay, and few later ones beat the worst of those.
        int64_t count = 0;
        int64_t worst = INT64_MAX;
        for (int64_t i = 0; i < axis.size; ++i) {
          const int64_t rank = (key_of(in[i * axis.inner], INT32_MAX) ^ (op.largest ? -1 : 0)) * (int64_t{1} << 32) + i;
          if (rank > worst) continue;
          ranks[count++] = rank;
          if (count < 2 * k) continue;
          std::nth_element(ranks, ranks + k - 1, ranks + count);
          count = k;
          worst = ranks[k - 1];
        }
        std::sort(ranks, ranks + count);
        for (int64_t i = 0, at = line / axis.inner * k * axis.inner + line % axis.inner; i < k; ++i, at += axis.inner) {
          const int64_t position = ranks[i] & INT32_MAX;
          elements<float>(frame, node.outputs[0])[at] = in[position * axis.inner];
          elements<int64_t>(frame, node.outputs[1])[at] = position;
        }
      }
    });
  };
  return make_step(body, {.scratch = std::min(2 * k, axis.size) * sizeof(int64_t)});
}

// Total is wide enough that a long float sum loses nothing, and unsigned where it must wrap.
template <typename T, typename Total>
StepPointer make_running_sum(const Node& node, const Axis& axis) {
  return make_step([&node, axis](const Frame& frame) {
    for_each_piece(frame, axis, [&](int64_t outer, int64_t column, int64_t count) {
      const T* in = elements<T>(frame, node.inputs[0]) + outer * axis.size * axis.inner + column;
      T* out = elements<T>(frame, node.outputs[0]) + outer * axis.size * axis.inner + column;
      std::array<Total, kPieceColumns> totals;
      for (int64_t c = 0; c < count; ++c) totals[c] = out[c] = in[c];
      for (int64_t at = axis.inner; at < axis.size * axis.inner; at += axis.inner) {
        for (int64_t c = 0; c < count; ++c) out[at + c] = static_cast<T>(totals[c] += in[at + c]);
      }
    });
  });
}

}  // namespace

StepPointer make_indexing(const Workshop& shop, const Node& node) {
  const Graph& graph = shop.graph;
  const TensorType& x = graph.type(node.inputs[0]);
  if (const auto* op = node.as<Gather>()) {
    const bool is_narrow = graph.type(node.inputs[1]).dtype == DType::kInt32;
    return (is_narrow ? make_gather<int32_t> : make_gather<int64_t>)(graph, node, *op);
  }
  if (node.as<GatherElements>() != nullptr || node.as<Scatter>() != nullptr) {
    const size_t bytes = size_of(x.dtype);
    if (bytes == 2) return nullptr;
    return (bytes == 1   ? make_by_elements<uint8_t>
            : bytes == 4 ? make_by_elements<uint32_t>
                         : make_by_elements<uint64_t>)(graph, node);
  }
  if (element_count(x.shape) > INT32_MAX) return nullptr;
  const bool is_real = x.dtype == DType::kFloat32;
  if (const auto* op = node.as<ArgReduce>(); op != nullptr && (is_real || x.dtype == DType::kInt8)) {
    return (is_real ? make_arg_reduce<float> : make_arg_reduce<int8_t>)(node, *op, {x.shape, op->axis});
  }
  if (const auto* op = node.as<TopK>(); op != nullptr && is_real) {
    return make_top_k(node, *op, {x.shape, op->axis}, graph.type(node.outputs[0]).shape[op->axis]);
  }
  const auto* op = node.as<Cumulate>();
  if (op == nullptr || op->kind != ReduceKind::kSum || (!is_real && x.dtype != DType::kInt64)) return nullptr;
  return (is_real ? make_running_sum<float, double> : make_running_sum<uint64_t, uint64_t>)(node, {x.shape, op->axis});
}

}  // namespace avocet::cpu
