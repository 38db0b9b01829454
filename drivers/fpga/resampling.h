// Layers whose outputs follow no one window: resizing, transposed convolution and transposition.
#pragma once

#include "drivers/fpga/network_builder.h"

namespace avocet::fpga {

// The axis on which output i reads samples[i], or the identity if that is what they say.
Axis sampled_axis(int64_t input, std::vector<Sample> samples);

// One sample for each output along a spatial axis.
std::vector<Sample> resize_samples(const Resize& op, size_t spatial_axis, int64_t input, int64_t output);

// Throws TooLarge if the source's samples are so irregular that a layer would take too many instructions.
void check_regular(const Source& source, int64_t rows);

// Interpolates between neighbours along the one axis of `source` that is sampled.
Layer blend_layer(const Source& source);

// A transposed convolution is an ordinary one that computes all phases of the stride as channels, and a copy that deals
// these out to their pixels. Adds the first, and returns the second. `taps` holds the weights, the channels and the
// source without a window, as for a Conv.
Layer add_transposed_convolution(NetworkBuilder& builder, Layer taps, const WindowAxis& y, const WindowAxis& x);

// Adds the layers that transpose a plane of `shape`, and returns their result.
View add_transposition(NetworkBuilder& builder, size_t plane, const Shape& shape, const Shape& permutation);

}  // namespace avocet::fpga
