// The definition of every primitive, in plain loops over doubles and 64-bit integers. Every driver is tested against
// it.
#pragma once

#include "drivers/driver.h"

namespace avocet::reference {

// The results of one node other than If and Loop. It serves as a Folder.
std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> operands);

// The same for a node of a graph, with pointers to the elements of its operands and results.
void run_node(const Graph& graph, const Node& node, std::span<const std::byte* const> operands,
              std::span<std::byte* const> results);

// The function that a Unary computes.
double apply(const Unary& op, double x);

std::unique_ptr<Driver> make_driver();

}  // namespace avocet::reference
