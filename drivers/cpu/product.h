// Packing and blocking, shared by all that multiplies matrices.
#pragma once

#include <utility>

#include "drivers/cpu/step.h"

namespace avocet::cpu {

// Stores an integer in the low `bytes` bytes at `to`. Both targets are little-endian.
inline void put_element(std::byte* to, int8_t value, int64_t bytes) {
  for (int64_t i = 0; i < bytes; ++i) to[i] = static_cast<std::byte>(i == 0 ? value : value >> 7);
}

// An integer layer's bias, less what an offset to each activation adds to each sum. It wraps, as the sums do.
int32_t without_offset(int32_t offset, int32_t bias, std::span<const int8_t> weights);

// A right-hand matrix, cut into the panels that the microkernels read.
class Panels {
 public:
  Panels(const Arithmetic& arithmetic, int64_t depth, int64_t columns);

  // Of a left-hand row, with the padding whose value does not matter.
  int64_t depth_bytes() const { return depth_bytes_; }
  int64_t bytes() const { return round_up(columns_, arithmetic_.lanes) * column_bytes_; }
  int64_t column_bytes() const { return column_bytes_; }

  // Element (k, column) of the matrix is source[k * depth_stride + column * column_stride].
  void pack(const float* source, int64_t depth_stride, int64_t column_stride, std::byte* out) const;
  void pack(const int8_t* source, int64_t column_stride, std::byte* out) const;
  void pack(const int16_t* source, int64_t column_stride, std::byte* out) const;  // if weights are that wide

  // `product.panel` is all that pack() wrote. The rest of `product` starts at `first_column`, which starts a panel.
  void multiply(const PanelProduct& product, int64_t first_column) const;

 private:
  // Calls body(first column, columns, width, memory) for each panel.
  template <typename Body>
  void for_each_panel(std::byte* out, const Body& body) const;

  template <typename Element, typename Source>
  void pack_integers(const Source* source, int64_t column_stride, std::byte* out) const;

  const Arithmetic& arithmetic_;
  int64_t depth_;
  int64_t columns_;
  int64_t depth_bytes_;
  int64_t column_bytes_;
};

// How many left-hand rows of this size to multiply at a time, so that `threads` get about as many each.
int64_t block_rows(const Arithmetic& arithmetic, int64_t rows, int64_t row_bytes, int threads = 1);

// With too few blocks to keep the threads busy, each block's columns are cut into this many shares. `column_work` is
// the multiply-adds of one column of one block.
int64_t column_shares(int threads, int64_t blocks, int64_t columns, int64_t column_work);

inline constexpr size_t kBlockHeaderBytes = kAlignment;

// Calls compute(block, memory, first column, end column) for each share of each block. A thread calls prepare(block,
// memory) first, unless its last share was of the same block. `memory` is its scratch, after kBlockHeaderBytes.
template <typename Prepare, typename Compute>
void for_each_share(const Frame& frame, int64_t blocks, int64_t shares, int64_t columns, const Prepare& prepare,
                    const Compute& compute) {
  const auto prepared = [&](int thread) -> int64_t& { return *reinterpret_cast<int64_t*>(frame.scratch(thread)); };
  const auto start = [&](int64_t share) {
    return std::min(ceil_div(columns, kBlockColumns) * share / shares * kBlockColumns, columns);
  };
  for (int thread = 0; thread < frame.pool.size(); ++thread) prepared(thread) = -1;
  frame.pool.parallel_for(blocks * shares, [&](int64_t task, int thread) {
    const int64_t block = task / shares;
    std::byte* memory = frame.scratch(thread) + kBlockHeaderBytes;
    if (std::exchange(prepared(thread), block) != block) prepare(block, memory);
    compute(block, memory, start(task % shares), start(task % shares + 1));
  });
}

}  // namespace avocet::cpu
