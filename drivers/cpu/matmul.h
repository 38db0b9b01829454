#pragma once

#include "drivers/cpu/step.h"

namespace avocet::cpu {

// True for a float Transpose that the MatMul which reads it can do without, by reading the operand with other strides.
bool is_read_in_place(const Graph& graph, const Uses& uses, const Node& node);

// Extends a float MatMul by what can be done to a few of its rows while they are in the cache: element-wise nodes, a
// softmax, a second product as in attention, and a Transpose. `is_free` says if no other step has taken a node.
std::vector<const Node*> grow_product(const Workshop& shop, const Uses& uses, const Node& head,
                                      const std::function<bool(const Node&)>& is_free);

StepPointer make_product(const Workshop& shop, const Uses& uses, std::span<const Node* const> nodes);

// Null for any other node than an integer MatMul.
StepPointer make_integer_product(const Workshop& shop, const Node& node);

}  // namespace avocet::cpu
