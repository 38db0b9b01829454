#pragma once

#include "graph/primitives.h"

namespace avocet::converter {

struct RoundedWeights {
  Tensor weights;  // int8, with a scale for each output channel
  Tensor bias;     // float32
};

// Rounds a convolution's weights so that its output changes least. It learns how the elements of a window vary
// together, lets each weight make up for the rounding of those before it, and moves the mean error into the bias.
class WeightRounder {
 public:
  // `samples` is the number of times that observe() will be called.
  WeightRounder(Conv op, const Shape& weights, size_t samples);

  void observe(const Tensor& input);

  // For an input that is the observed one times `gains`, of which there is one for each channel or one for all.
  RoundedWeights round(const Tensor& weights, const Tensor& bias, std::span<const float> gains) const;

 private:
  // Columns of one group whose covariance is kept. Keeping it between all columns would take memory and time that grow
  // with the square of the depth.
  struct Block {
    int64_t group = 0;
    std::vector<int32_t> columns;  // of the weights
    std::vector<float> origin;     // near the mean, and subtracted so that float sums keep their precision
    std::vector<double> sums;
    std::vector<float> products;  // the lower triangle of a square
  };

  std::vector<float> sample_windows(const Tensor& input, int64_t& count);
  void round_block(const Block& block, const Tensor& weights, std::span<const float> gains,
                   const RoundedWeights& result) const;

  Conv op_;
  int64_t depth_;
  int64_t windows_per_sample_;
  int64_t windows_ = 0;
  std::vector<Block> blocks_;
};

}  // namespace avocet::converter
