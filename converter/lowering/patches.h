// Lowerings that need a window's taps one by one. Images are [N, C, spatial...], and sizes are integer lists with an
// entry for each spatial axis. Taps and positions count in row-major order.
#pragma once

#include "graph/builder.h"

namespace avocet::lowering {

// For a window that rounds down.
ValueId window_output_sizes(Builder& b, ValueId input_sizes, const Window& window);

// For each spatial axis, int64 [taps, output...]: the input index that each tap reads, which may lie in the padding.
std::vector<ValueId> tap_coordinates(Builder& b, ValueId input_sizes, ValueId output_sizes, const Window& window);

// [N, C, taps, output...], with zeros for padding: im2col.
ValueId extract_patches(Builder& b, ValueId x, const Window& window);

// Its adjoint, col2im: sums [N, C * taps, outputs] into images of these sizes.
ValueId sum_patches(Builder& b, ValueId columns, ValueId image_sizes, const Window& window);

// The same with a list in place of the window's kernel.
ValueId sum_patches(Builder& b, ValueId columns, ValueId image_sizes, ValueId kernel, const Window& window);

// int64 [output...]: how many of each window's taps are not padding.
ValueId count_taps_inside(Builder& b, ValueId input_sizes, ValueId output_sizes, const Window& window);

// int64, with the shape of `maxima`, which a maximum Pool gave: the position of each in its own channel's image.
ValueId positions_of_maxima(Builder& b, ValueId x, ValueId maxima, const Window& window);

// Images of zeros with x's elements at such positions.
ValueId unpool(Builder& b, ValueId x, ValueId positions, ValueId image_sizes);

}  // namespace avocet::lowering
