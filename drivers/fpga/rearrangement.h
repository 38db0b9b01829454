// Moves bytes in any regular pattern, from DDR to DDR. It serves whatever no window can express.
#pragma once

#include "drivers/fpga/network_builder.h"

namespace avocet::fpga {

// One loop of a copy, with its steps in the source and in the result.
struct Stride {
  int64_t count = 1;
  int64_t from = 0;
  int64_t to = 0;
};

// Nested loops that copy a byte each.
struct Box {
  size_t source = 0;  // among the layer's, or kNone to write its fill
  int64_t from = 0;
  int64_t to = 0;
  std::vector<Stride> strides;
};

// The loops of each outer box around those of each inner one.
std::vector<Box> nest(std::span<const Box> outer, std::span<const Box> inner);

// No two boxes may write the same byte. Bytes that none writes are unspecified.
View add_boxes(NetworkBuilder& builder, std::span<const size_t> planes, std::vector<Box> boxes, Plane result,
               int64_t fill = 0);

// How far into the source index `i` of the result's `axis` leads, or a negative number for the fill.
using Offsets = std::function<int64_t(size_t axis, int64_t i)>;

// Each element of `shape` is the plane's byte at the sum of its indices' offsets.
View add_rearrangement(NetworkBuilder& builder, size_t plane, const Shape& shape, const Offsets& offsets, Plane result,
                       int64_t fill = 0);

}  // namespace avocet::fpga
