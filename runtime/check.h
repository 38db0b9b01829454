// Compares a device with the reference driver, layer by layer.
#pragma once

#include "runtime/device.h"

namespace avocet {

// Of a float result's range, taken to include zero.
inline constexpr double kFloatTolerance = 1e-4;

struct LayerCheck {
  std::string name;
  std::string primitive;
  std::string driver;
  bool exact = false;      // an integer result, whose bytes must be the same
  int64_t mismatches = 0;  // elements that differ, or that are out of tolerance
  double error = 0;        // the largest difference: in steps if exact, else relative as kFloatTolerance is

  bool passed() const { return mismatches == 0; }
};

// Runs the graph on the device with every result kept, and gives each layer's operands to the reference, so that a
// difference shows in the layer that makes it. Keeping every result prevents fusion, so the graph is then run as it
// normally is, and a last entry for each segment compares that run with the first.
std::vector<LayerCheck> check_layers(const Graph& graph, const std::shared_ptr<const Device>& device,
                                     std::span<const Tensor> inputs);

}  // namespace avocet
