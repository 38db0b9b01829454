#pragma once

#include "base/thread_pool.h"
#include "converter/quantiser/quantiser.h"
#include "runtime/session.h"

namespace avocet::converter {

// Runs graphs over some of the samples. It holds one sample's tensors at a time.
class Calibration {
 public:
  Calibration(const Samples& samples, std::vector<size_t> indices, const Progress& progress);

  size_t size() const { return indices_.size(); }
  const std::shared_ptr<const Device>& device() const { return device_; }

  void report(std::string_view stage, size_t done, size_t total) const;

  // Calls `visit` with each sample's inputs, in order.
  void for_each_sample(std::string_view stage, const std::function<void(std::span<const Tensor>)>& visit) const;

  // Calls visit(i, the tensor of values[i]) for each sample in order. Calls for different i may run at once, and must
  // not throw.
  void observe(std::string_view stage, const Graph& graph, std::span<const ValueId> values,
               const std::function<void(size_t, const Tensor&)>& visit) const;

 private:
  const Samples& samples_;
  std::vector<size_t> indices_;
  const Progress& progress_;
  std::shared_ptr<const Device> device_;
};

}  // namespace avocet::converter
