// The families of ONNX's operators.
#pragma once

#include "base/error.h"
#include "converter/importers/source_graph.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/movement.h"

namespace avocet::importers::onnx {

std::vector<Operator> arithmetic_operators();
std::vector<Operator> layer_operators();
std::vector<Operator> movement_operators();

// From ONNX's number for an element type. Throws, naming it, if it is not supported.
DType element_type(int64_t number);

// The "axes" attribute, or the constant input that took its place in later operator sets.
std::optional<Shape> read_axes(const Builder& b, Operation& node, size_t position);

}  // namespace avocet::importers::onnx
