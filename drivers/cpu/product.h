// Packing and blocking, shared by all that multiplies matrices.
#pragma once

#include "drivers/cpu/step.h"

namespace avocet::cpu {

// Stores an integer in the low `bytes` bytes at `to`. Both targets are little-endian.
inline void put_element(std::byte* to, int8_t value, int64_t bytes) {
  for (int64_t i = 0; i < bytes; ++i) to[i] = static_cast<std::byte>(i == 0 ? value : value >> 7);
}

// An integer layer's bias, less what the kernels' offset adds to each sum. It wraps, as the sums do.
int32_t without_offset(const Arithmetic& arithmetic, int32_t bias, std::span<const int8_t> weights);

// A right-hand matrix, cut into the panels that the microkernels read.
class Panels {
 public:
  Panels(const Arithmetic& arithmetic, int64_t depth, int64_t columns);

  // Of a left-hand row, with the padding whose value does not matter.
  int64_t depth_bytes() const { return depth_bytes_; }
  int64_t bytes() const { return round_up(columns_, arithmetic_.lanes) * depth_bytes_; }

  // Element (k, column) of the matrix is source[k * depth_stride + column * column_stride].
  void pack(const float* source, int64_t depth_stride, int64_t column_stride, std::byte* out) const;
  void pack(const int8_t* source, int64_t column_stride, std::byte* out) const;

  // `product.panel` is all that pack() wrote. The rest of `product` starts at `first_column`, which starts a panel.
  void multiply(const PanelProduct& product, int64_t first_column) const;

 private:
  // Calls body(first column, columns, width, memory) for each panel.
  template <typename Body>
  void for_each_panel(std::byte* out, const Body& body) const;

  const Arithmetic& arithmetic_;
  int64_t depth_;
  int64_t columns_;
  int64_t depth_bytes_;
};

// How many left-hand rows of this size to multiply at a time.
int64_t block_rows(const Arithmetic& arithmetic, int64_t rows, int64_t row_bytes);

}  // namespace avocet::cpu
