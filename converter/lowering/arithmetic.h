// Element-wise lowerings and reductions. Operands broadcast as in NumPy, and axes may be negative.
#pragma once

#include "graph/builder.h"

namespace avocet::lowering {

// A scalar with the element type of `like`.
ValueId number(Builder& b, ValueId like, double value);

// A bool scalar.
ValueId truth(Builder& b, bool value);

// A tensor of x's type and shape.
ValueId filled_like(Builder& b, ValueId x, double value);

// A float32 list.
ValueId floats(Builder& b, const std::vector<double>& values);

ValueId cast(Builder& b, ValueId x, DType to);
ValueId unary(Builder& b, UnaryKind kind, ValueId x);
ValueId binary(Builder& b, BinaryKind kind, ValueId x, ValueId y);
ValueId add(Builder& b, ValueId x, ValueId y);
ValueId subtract(Builder& b, ValueId x, ValueId y);
ValueId multiply(Builder& b, ValueId x, ValueId y);
ValueId divide(Builder& b, ValueId x, ValueId y);

ValueId equal(Builder& b, ValueId x, ValueId y);
ValueId less(Builder& b, ValueId x, ValueId y);
ValueId less_equal(Builder& b, ValueId x, ValueId y);
ValueId logical_and(Builder& b, ValueId x, ValueId y);
ValueId logical_or(Builder& b, ValueId x, ValueId y);
ValueId logical_not(Builder& b, ValueId x);
ValueId select(Builder& b, ValueId condition, ValueId if_true, ValueId if_false);

// ((first op second) op third)...
ValueId combine(Builder& b, BinaryKind kind, const std::vector<ValueId>& operands);

// x * factor + offset, without the steps that change nothing.
ValueId scale(Builder& b, ValueId x, double factor, double offset = 0);

// The result has x's type, whatever the exponent's.
ValueId power(Builder& b, ValueId x, ValueId exponent);

// min(max(x, low), high), for any element type. Each bound has one element, or is absent.
ValueId clamp(Builder& b, ValueId x, std::optional<ValueId> low, std::optional<ValueId> high);
ValueId relu(Builder& b, ValueId x);

// To the nearest whole number, with ties away from zero as in C.
ValueId round_half_away(Builder& b, ValueId x);

ValueId gelu(Builder& b, ValueId x, bool tanh_approximation);

// x * sigmoid(beta * x).
ValueId swish(Builder& b, ValueId x, double beta);

ValueId reduce(Builder& b, ReduceKind kind, ValueId x, const Shape& axes, bool keep_axes);

// The sum of |x|^p, to the power 1 / p. An infinite p gives the largest or smallest |x|, and 0 counts those that are
// not zero.
ValueId p_norm(Builder& b, ValueId x, double p, const Shape& axes, bool keep_axes);
ValueId log_sum_exp(Builder& b, ValueId x, const Shape& axes, bool keep_axes);
ValueId softmax(Builder& b, ValueId x, int64_t axis);
ValueId log_softmax(Builder& b, ValueId x, int64_t axis);

struct ArgReduction {
  ReduceKind kind = ReduceKind::kMax;  // or kMin
  int64_t axis = 0;
  bool keep_axis = true;
  bool last_of_ties = false;
};

// The int64 index of the extreme element.
ValueId arg_reduce(Builder& b, ValueId x, const ArgReduction& how);

// float32 noise with the shape of an integer list. With no seed, each run differs.
ValueId random_uniform(Builder& b, ValueId shape, double low, double high, std::optional<int64_t> seed = {});
ValueId random_normal(Builder& b, ValueId shape, double mean, double deviation, std::optional<int64_t> seed = {});

// bool: true with each element's probability.
ValueId bernoulli(Builder& b, ValueId probabilities, std::optional<int64_t> seed = {});

// int64 [..., count]: draws, with replacement, from [..., classes] weights that need not sum to one.
ValueId multinomial(Builder& b, ValueId weights, int64_t count, std::optional<int64_t> seed = {});

}  // namespace avocet::lowering
