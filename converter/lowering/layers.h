// Lowerings of a network's layers. Activations are channels-first, [N, C, spatial...], as most frameworks have them;
// the transposes that this puts around each windowed primitive are cancelled by a pass. Convolutions, averages and
// interpolation are computed in float32, whatever their operands' type.
#pragma once

#include "graph/builder.h"

namespace avocet::lowering {

// `weights` are [O, C / groups, kernel...], and give the window its kernel.
ValueId convolve(Builder& b, ValueId x, ValueId weights, std::optional<ValueId> bias, Window window, int64_t groups);

// `weights` are [C, O / groups, kernel...].
ValueId convolve_transposed(Builder& b, ValueId x, ValueId weights, std::optional<ValueId> bias, Window window,
                            int64_t groups);

// The spatial dimensions of a convolution's weights.
Shape kernel_of(const Builder& b, ValueId weights);

ValueId pool(Builder& b, ValueId x, Pool how);
ValueId global_pool(Builder& b, ValueId x, PoolKind kind);

// Output i of an axis covers the inputs from floor(i * input / size) to ceil((i + 1) * input / size).
ValueId adaptive_pool(Builder& b, ValueId x, PoolKind kind, const Shape& sizes);

struct Transposed {
  bool left = false;
  bool right = false;
};

// As numpy.matmul, after swapping the last two axes of the operands that are `transposed`.
ValueId matrix_product(Builder& b, ValueId left, ValueId right, Transposed transposed = {});

// x * factors + offsets, where each is a list with an entry for each index of `axis`.
ValueId scale_channels(Builder& b, ValueId x, std::optional<ValueId> factors, std::optional<ValueId> offsets,
                       int64_t axis = 1);

struct BatchNorm {
  ValueId scale;
  ValueId bias;
  ValueId mean;
  ValueId variance;
  double epsilon;
};

ValueId batch_norm(Builder& b, ValueId x, const BatchNorm& norm, int64_t axis = 1);

// (x - mean) / sqrt(variance + epsilon) over these axes. Without `center` the mean is zero, as in RMS normalisation.
ValueId normalize(Builder& b, ValueId x, const Shape& axes, double epsilon, bool center = true);

struct Standardised {
  ValueId result;
  ValueId mean;
  ValueId inverse_deviation;
};

// The same over `first_axis` and those after it, with the statistics.
Standardised standardise(Builder& b, ValueId x, int64_t first_axis, double epsilon);

// The same over each group of channels of each image.
ValueId standardise_groups(Builder& b, ValueId x, int64_t groups, double epsilon);

// x / (bias + alpha * the mean of x^2 over `size` neighbouring channels)^beta.
ValueId local_response_norm(Builder& b, ValueId x, int64_t size, double alpha, double beta, double bias);

// `sizes` is an integer list with the new spatial dimensions.
ValueId resize(Builder& b, ValueId x, ValueId sizes, Resize how);

// floor(size * factor) for each spatial dimension of x.
ValueId scaled_sizes(Builder& b, ValueId x, const std::vector<double>& factors);

// To scaled_sizes(), with coordinates that follow the factors rather than the rounded sizes.
ValueId resize_by(Builder& b, ValueId x, const std::vector<double>& factors, Resize how);

}  // namespace avocet::lowering
