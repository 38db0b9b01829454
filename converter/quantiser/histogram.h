#pragma once

#include <map>

#include "graph/graph.h"

namespace avocet::converter {

// How the values of one channel are spread on one side of zero, as magnitudes.
struct Spread {
  struct Bin {
    double magnitude = 0;
    double share = 0;  // of all the channel's values
  };

  double extreme = 0;
  std::vector<Bin> bins;  // largest first, and without zeros
};

// Counts each channel's values by their leading bits, four bins to an octave, so it needs no range beforehand.
class Histogram {
 public:
  explicit Histogram(int64_t channels);

  void add(const Tensor& tensor);

  int64_t channels() const { return std::ssize(lows_); }
  double count() const { return count_; }  // of each channel's values
  bool is_finite() const { return is_finite_; }

  // `sign` is 1 or -1.
  Spread spread(int64_t channel, int sign) const;

  // The largest magnitude of each channel on that side of zero.
  std::vector<double> extremes(int sign) const;

 private:
  std::vector<uint32_t> counts_;
  std::vector<float> lows_;
  std::vector<float> highs_;
  double count_ = 0;
  bool is_finite_ = true;
};

// For the stored values that are not merely moved from others.
using Histograms = std::map<ValueId, Histogram>;

}  // namespace avocet::converter
