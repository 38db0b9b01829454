// Layers that rest on comparing values, which the engines can only do by saturating: minimum, maximum, softmax and
// arg-max. Those that take a view work along its channels.
#pragma once

#include "drivers/fpga/network_builder.h"

namespace avocet::fpga {

// Adds the first of the two layers of a maximum (`sign` is 1) or a minimum (-1), and returns the second. Only `b` may
// repeat.
Layer add_extremum(NetworkBuilder& builder, const Source& a, const Source& b, int64_t sign, Plane result);

View add_channel_maximum(NetworkBuilder& builder, const View& x);

// Adds all but the last layer, and returns that.
Layer add_softmax(NetworkBuilder& builder, const View& x, const Softmax& op);

// Each pixel of the result is the eight bytes of an int64.
View add_arg_reduction(NetworkBuilder& builder, const View& x, const ArgReduce& op);

}  // namespace avocet::fpga
