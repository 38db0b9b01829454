#include "drivers/cpu/product.h"

#include <cstring>
#include <numeric>

namespace avocet::cpu {
namespace {

// Every tile of a block passes over this much of a panel's depth while it is in the cache.
constexpr int64_t kSliceBytes = 1024;

// A block has enough rows to pay for fetching each panel, and few enough for it and its sums to stay in the cache.
constexpr int64_t kLeastBlockRows = 60;
constexpr int64_t kMostBlockRows = 96;
constexpr int64_t kBlockBytes = 96 << 10;
constexpr int64_t kMostBlockBytes = 2 << 20;

}  // namespace

int32_t without_offset(int32_t offset, int32_t bias, std::span<const int8_t> weights) {
  if (offset == 0) return bias;
  return static_cast<int32_t>(bias - offset * std::accumulate(weights.begin(), weights.end(), int64_t{0}));
}

Panels::Panels(const Arithmetic& arithmetic, int64_t depth, int64_t columns)
    : arithmetic_(arithmetic),
      depth_(depth),
      columns_(columns),
      depth_bytes_(round_up(depth, arithmetic.group) * arithmetic.element_bytes),
      column_bytes_(round_up(depth, arithmetic.group) * arithmetic.weight_bytes) {}

template <typename Body>
void Panels::for_each_panel(std::byte* out, const Body& body) const {
  for (int64_t first = 0; first < columns_; first += arithmetic_.panel_columns) {
    const int64_t columns = std::min(arithmetic_.panel_columns, columns_ - first);
    body(first, columns, round_up(columns, arithmetic_.lanes), out + first * column_bytes_);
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

template <typename Element, typename Source>
void Panels::pack_integers(const Source* source, int64_t column_stride, std::byte* out) const {
  const int64_t group = arithmetic_.group;
  std::fill_n(out, bytes(), std::byte{0});
  for_each_panel(out, [&](int64_t first, int64_t columns, int64_t width, std::byte* panel) {
    for (int64_t k = 0; k < depth_; ++k) {
      Element* to = reinterpret_cast<Element*>(panel) + k / group * width * group + k % group;
      const Source* from = source + first * column_stride + k;
      for (int64_t c = 0; c < columns; ++c) to[c * group] = static_cast<Element>(+from[c * column_stride]);
    }
  });
}

void Panels::pack(const int8_t* source, int64_t column_stride, std::byte* out) const {
  if (arithmetic_.weight_bytes == 1) return pack_integers<int8_t>(source, column_stride, out);
  pack_integers<int32_t>(source, column_stride, out);
}

void Panels::pack(const int16_t* source, int64_t column_stride, std::byte* out) const {
  pack_integers<int16_t>(source, column_stride, out);
}

// A later slice starts from the sums that the one before it stored, so slicing changes no bit.
void Panels::multiply(const PanelProduct& product, int64_t first_column) const {
  for (int64_t c = 0; c < product.columns; c += arithmetic_.panel_columns) {
    PanelProduct slice = product;
    slice.columns = std::min(arithmetic_.panel_columns, product.columns - c);
    slice.panel += (first_column + c) * column_bytes_;
    slice.start += c * kWordBytes;
    slice.out += c * kWordBytes;
    slice.residual = nullptr;
    slice.bounds = nullptr;
    int64_t left = depth_bytes_;
    for (; left > kMostDepthBytes; left -= kSliceBytes) {
      slice.depth_bytes = kSliceBytes;
      arithmetic_.multiply(slice);
      slice.left += kSliceBytes;
      slice.panel += kSliceBytes / arithmetic_.element_bytes * arithmetic_.weight_bytes *
                     round_up(slice.columns, arithmetic_.lanes);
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

}  // namespace avocet::cpu
