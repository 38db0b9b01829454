// Adaptive pooling for sizes that are known only at run time. layers.h has the faster form for fixed ones.
#pragma once

#include "converter/lowering/indexing.h"

namespace avocet::lowering {

// x is [N, C, spatial...], and `sizes` an integer list with the number of bins on each spatial axis. Bin i covers the
// inputs from floor(i * input / size) to ceil((i + 1) * input / size).
ValueId bin_means(Builder& b, ValueId x, ValueId sizes);

// With the position of each maximum in its own channel's image.
Ranked bin_maxima(Builder& b, ValueId x, ValueId sizes);

}  // namespace avocet::lowering
