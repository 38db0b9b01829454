// Paddle's operators that no vendor's table names, but that its Python calls and common models export.
#pragma once

#include "converter/importers/paddle/operators.h"

namespace avocet::importers::paddle {

std::vector<Operator> function_operators();
std::vector<Operator> loss_operators();
std::vector<Operator> placement_operators();
std::vector<Operator> statistic_operators();

}  // namespace avocet::importers::paddle
