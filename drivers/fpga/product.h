// The product of two activations, on the matrix engine.
#pragma once

#include "drivers/fpga/network_builder.h"

namespace avocet::fpga {

// A stack of matrices that fills its plane.
struct Factor {
  size_t plane = 0;
  Shape shape;
  int64_t zero_point = 0;
};

// Adds the layers of a MatMul whose result has `shape`, and returns that.
View add_product(NetworkBuilder& builder, const Factor& a, const Factor& b, const Requantize& to, const Shape& shape);

}  // namespace avocet::fpga
