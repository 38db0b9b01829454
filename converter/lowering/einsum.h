#pragma once

#include "graph/builder.h"

namespace avocet::lowering {

// As numpy.einsum, with ellipses, diagonals and implicit outputs. Operands are contracted from left to right.
ValueId einsum(Builder& b, std::string_view equation, const std::vector<ValueId>& operands);

}  // namespace avocet::lowering
