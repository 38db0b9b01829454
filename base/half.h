// IEEE 754 binary16, as a storage type. g++ 12 has none that C++ can use on both x86 and ARM.
#pragma once

#include <cstdint>

namespace avocet {

struct Half {
  uint16_t bits = 0;
};

double widen_half(Half half);

// To nearest, ties to even.
Half round_to_half(double value);

}  // namespace avocet
