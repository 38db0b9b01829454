// The families of ONNX's operators, and what several of them read.
#pragma once

#include "base/error.h"
#include "converter/importers/onnx/element_types.h"
#include "converter/importers/source_graph.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/movement.h"

namespace avocet::importers::onnx {

std::vector<Operator> arithmetic_operators();
std::vector<Operator> attention_operators();
std::vector<Operator> control_operators();
std::vector<Operator> encoding_operators();
std::vector<Operator> layer_operators();
std::vector<Operator> movement_operators();
std::vector<Operator> quantised_operators();
std::vector<Operator> reduction_operators();
std::vector<Operator> sampling_operators();
std::vector<Operator> signal_operators();

// The operator that a call of one of the model's own functions becomes. Its block is the function's body.
inline constexpr std::string_view kCall = "function";

// The "axes" attribute, or the input that took its place in later operator sets, as an int64 list.
std::optional<ValueId> read_axes(Builder& b, Operation& node, size_t position);

Window read_window(Operation& node, const Shape& kernel);
Pool read_pool(Operation& node, PoolKind kind);

// function(x), by way of float64 if x is an integer.
template <typename Function>
ValueId as_real(Builder& b, ValueId x, const Function& function) {
  const DType dtype = b.type(x).dtype;
  return lowering::cast(b, function(is_float(dtype) ? x : lowering::cast(b, x, DType::kFloat64)), dtype);
}

}  // namespace avocet::importers::onnx
