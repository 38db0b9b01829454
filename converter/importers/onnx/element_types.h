#pragma once

#include "graph/tensor.h"

namespace avocet::importers::onnx {

// ONNX's numbers for the types that only initializers may have. They are widened as they are read.
inline constexpr int64_t kBfloat16 = 16;
inline constexpr int64_t kUint4 = 21;
inline constexpr int64_t kInt4 = 22;

// The type that a model's input or output has, from ONNX's number. Throws, naming it, if it is not supported.
DType stored_type(int64_t number);

// The type that such a value has within the graph, where float32 stands in for float16.
DType element_type(int64_t number);

}  // namespace avocet::importers::onnx
