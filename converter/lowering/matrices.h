// Linear algebra beyond products.
#pragma once

#include "graph/builder.h"

namespace avocet::lowering {

// Of each matrix in [..., n, n]. A run that meets a singular one is refused.
ValueId invert(Builder& b, ValueId x);

}  // namespace avocet::lowering
