#include "drivers/cpu/product.h"

#include <cstring>
#include <numeric>

#include "drivers/cpu/loop_nest.h"
#include "graph/geometry.h"

namespace avocet::cpu {
namespace {

// Every tile of a block passes over this much of a panel's depth while it is in the cache.
constexpr int64_t kSliceBytes = 1024;

// A block has enough rows to pay for fetching each panel, and few enough for it and its sums to stay in the cache.
constexpr int64_t kLeastBlockRows = 60;
constexpr int64_t kMostBlockRows = 96;
constexpr int64_t kBlockBytes = 96 << 10;
constexpr int64_t kMostBlockBytes = 2 << 20;

// Packs each right-hand matrix once, then multiplies blocks of rows.
class MatMulStep : public Step {
 public:
  MatMulStep(const Workshop& shop, const Node& node)
      : node_(node),
        rows_(*(shop.graph.type(node.outputs[0]).shape.end() - 2)),
        depth_(shop.graph.type(node.inputs[0]).shape.back()),
        columns_(shop.graph.type(node.outputs[0]).shape.back()),
        right_matrices_(element_count(shop.graph.type(node.inputs[1]).shape) / (depth_ * columns_)),
        panels_(shop.kernels.matrix.floats, depth_, columns_),
        block_rows_(block_rows(shop.kernels.matrix.floats, rows_, panels_.depth_bytes())) {
    const auto leading = [&](ValueId value) {
      const std::span<const int64_t> shape = shop.graph.type(value).shape;
      return shape.first(shape.size() - 2);
    };
    const auto shape = leading(node.outputs[0]);
    matrices_ = LoopNest(shape, broadcast_strides(leading(node.inputs[0]), shape.size()),
                         broadcast_strides(leading(node.inputs[1]), shape.size()));
  }

  Needs needs() const override { return {.shared = static_cast<size_t>(right_matrices_ * panels_.bytes())}; }

  void run(const Frame& frame) const override {
    const auto* right = reinterpret_cast<const float*>(frame.values[node_.inputs[1]]);
    frame.for_each_range(right_matrices_, panels_.bytes(), [&](int64_t first, int64_t end) {
      for (int64_t i = first; i < end; ++i) {
        panels_.pack(right + i * depth_ * columns_, columns_, 1, frame.shared + i * panels_.bytes());
      }
    });
    const int64_t blocks = ceil_div(rows_, block_rows_);
    frame.for_each_range(matrices_.count() * blocks, block_rows_ * panels_.bytes() / 8,
                         [&](int64_t first, int64_t end) {
                           for (int64_t i = first; i < end; ++i) multiply(frame, i / blocks, i % blocks * block_rows_);
                         });
  }

 private:
  void multiply(const Frame& frame, int64_t matrix, int64_t row) const {
    static constexpr std::array<std::byte, kBlockColumns * kWordBytes> kZeros{};
    const auto [left, right] = matrices_.offsets(matrix);
    for (int64_t column = 0; column < columns_; column += kBlockColumns) {
      panels_.multiply(
          {.rows = std::min(block_rows_, rows_ - row),
           .columns = std::min(kBlockColumns, columns_ - column),
           .left = frame.values[node_.inputs[0]] + (left * rows_ + row) * depth_ * kWordBytes,
           .left_stride = depth_ * kWordBytes,
           .panel = frame.shared + right * panels_.bytes(),
           .start = kZeros.data(),
           .out = frame.values[node_.outputs[0]] + ((matrix * rows_ + row) * columns_ + column) * kWordBytes,
           .out_stride = columns_ * kWordBytes},
          column);
    }
  }

  const Node& node_;
  int64_t rows_;
  int64_t depth_;
  int64_t columns_;
  int64_t right_matrices_;
  Panels panels_;
  int64_t block_rows_;
  LoopNest matrices_;
};

}  // namespace

int32_t without_offset(int32_t offset, int32_t bias, std::span<const int8_t> weights) {
  if (offset == 0) return bias;
  return static_cast<int32_t>(bias - offset * std::accumulate(weights.begin(), weights.end(), int64_t{0}));
}

Panels::Panels(const Arithmetic& arithmetic, int64_t depth, int64_t columns)
    : arithmetic_(arithmetic),
      depth_(depth),
      columns_(columns),
      depth_bytes_(round_up(depth, arithmetic.group) * arithmetic.element_bytes) {}

template <typename Body>
void Panels::for_each_panel(std::byte* out, const Body& body) const {
  for (int64_t first = 0; first < columns_; first += arithmetic_.panel_columns) {
    const int64_t columns = std::min(arithmetic_.panel_columns, columns_ - first);
    body(first, columns, round_up(columns, arithmetic_.lanes), out + first * depth_bytes_);
  }
}

void Panels::pack(const float* source, int64_t depth_stride, int64_t column_stride, std::byte* out) const {
  for_each_panel(out, [&](int64_t first, int64_t columns, int64_t width, std::byte* panel) {
    for (int64_t k = 0; k < depth_; ++k) {
      const float* from = source + k * depth_stride + first * column_stride;
      float* to = reinterpret_cast<float*>(panel) + k * width;
      if (column_stride == 1) {
        std::copy_n(from, columns, to);
      } else {
        for (int64_t c = 0; c < columns; ++c) to[c] = from[c * column_stride];
      }
      std::fill(to + columns, to + width, 0.0F);
    }
  });
}

void Panels::pack(const int8_t* source, int64_t column_stride, std::byte* out) const {
  const int64_t group = arithmetic_.group;
  const int64_t size = arithmetic_.element_bytes;
  std::fill_n(out, bytes(), std::byte{0});
  for_each_panel(out, [&](int64_t first, int64_t columns, int64_t width, std::byte* panel) {
    for (int64_t k = 0; k < depth_; ++k) {
      std::byte* to = panel + (k / group * width * group + k % group) * size;
      for (int64_t c = 0; c < columns; ++c)
        put_element(to + c * group * size, source[(first + c) * column_stride + k], size);
    }
  });
}

// A later slice starts from the sums that the one before it stored, so slicing changes no bit.
void Panels::multiply(const PanelProduct& product, int64_t first_column) const {
  for (int64_t c = 0; c < product.columns; c += arithmetic_.panel_columns) {
    PanelProduct slice = product;
    slice.columns = std::min(arithmetic_.panel_columns, product.columns - c);
    slice.panel += (first_column + c) * depth_bytes_;
    slice.start += c * kWordBytes;
    slice.out += c * kWordBytes;
    slice.residual = nullptr;
    slice.bounds = nullptr;
    int64_t left = depth_bytes_;
    for (; left > kSliceBytes * 3 / 2; left -= kSliceBytes) {
      slice.depth_bytes = kSliceBytes;
      arithmetic_.multiply(slice);
      slice.left += kSliceBytes;
      slice.panel += kSliceBytes * round_up(slice.columns, arithmetic_.lanes);
      slice.start = slice.out;
      slice.start_stride = slice.out_stride;
    }
    slice.depth_bytes = left;
    slice.residual = product.residual == nullptr ? nullptr : product.residual + c * kWordBytes;
    slice.bounds = product.bounds;
    arithmetic_.multiply(slice);
  }
}

int64_t block_rows(const Arithmetic& arithmetic, int64_t rows, int64_t row_bytes, int threads) {
  const int64_t most =
      std::min(std::clamp(kBlockBytes / row_bytes, kLeastBlockRows, kMostBlockRows), kMostBlockBytes / row_bytes + 1);
  const int64_t blocks = round_up<int64_t>(ceil_div(rows, most), threads);
  return std::min(rows, round_up(ceil_div(rows, blocks), arithmetic.tile_rows));
}

int64_t column_shares(int threads, int64_t blocks, int64_t columns, int64_t column_work) {
  constexpr int64_t kTasksPerThread = 4;
  constexpr int64_t kLeastTaskWork = 1 << 18;
  const int64_t wanted = threads == 1 ? 1 : ceil_div(threads * kTasksPerThread, blocks);
  return std::min({wanted, columns * column_work / kLeastTaskWork + 1, ceil_div(columns, kBlockColumns)});
}

StepPointer make_matmul(const Workshop& shop, const Node& node) {
  if (node.as<MatMul>() == nullptr || shop.graph.type(node.outputs[0]).dtype != DType::kFloat32) return nullptr;
  return std::make_unique<MatMulStep>(shop, node);
}

}  // namespace avocet::cpu
