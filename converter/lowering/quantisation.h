// Lowerings for models that arrive quantised. An 8-bit activation with one constant scale becomes a Quantize and
// Dequantize pair on int8, and the rest becomes float arithmetic. So weights fold into their real values, from which
// converter/passes/adopt_quantisation.h recovers their integers as it makes the nodes between pairs integer ones.
#pragma once

#include "graph/builder.h"

namespace avocet::lowering {

// real = (stored - zero point) * scale. The two have one element, or one for each index of `axis`; with a `block`, they
// have the tensor's rank and an entry for each run of that many elements along the axis.
struct Levels {
  ValueId scale;
  std::optional<ValueId> zero_point = {};
  int64_t axis = 1;
  int64_t block = 0;
};

// To a plain integer tensor. Ties round to even, and values saturate.
ValueId quantize_linear(Builder& b, ValueId x, const Levels& levels, DType to);

// From a plain integer tensor, to the scale's type. It sees through the reshapes, slices and maximum pools that lie
// between it and a quantize_linear.
ValueId dequantize_linear(Builder& b, ValueId stored, const Levels& levels);

// x rounded to the nearest real value whose stored value lies in [min, max].
ValueId fake_quantize(Builder& b, ValueId x, const Levels& levels, int64_t min, int64_t max);

}  // namespace avocet::lowering
