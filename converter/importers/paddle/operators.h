// The families of Paddle's operators.
#pragma once

#include "base/error.h"
#include "converter/importers/source_graph.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/movement.h"

namespace avocet::importers::paddle {

std::vector<Operator> arithmetic_operators();
std::vector<Operator> detection_operators();
std::vector<Operator> layer_operators();
std::vector<Operator> movement_operators();

// All the families.
const OperatorTable& operators();

// From Paddle's number for an element type. Throws if it is not supported.
DType element_type(int64_t number);

// An int64 list that may be given by an attribute, or by tensors in one of `slots`. The first slot in use wins.
ValueId read_list(Builder& b, Operation& node, std::string_view attribute,
                  std::initializer_list<std::string_view> slots);

// The same, for a list that must be known at conversion.
Shape read_constant_list(Builder& b, Operation& node, std::string_view attribute,
                         std::initializer_list<std::string_view> slots);

// The axis that holds the channels, 1 or -1, from "data_format" or "data_layout".
int64_t channel_axis(Operation& node);

}  // namespace avocet::importers::paddle
