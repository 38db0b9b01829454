// Turns a float graph into an INT8 one, from unlabelled samples. docs/quantisation.md explains how.
#pragma once

#include <functional>

#include "graph/graph.h"

namespace avocet::converter {

// Inputs like those that the model will meet.
struct Samples {
  size_t count = 0;

  // One sample's tensors, in the graph's order. It is called several times for an index, from one thread, and must
  // give the same tensors each time. Samples may differ in shape where the graph's inputs are open.
  std::function<std::vector<Tensor>(size_t index)> read;
};

// Told that `done` of the `total` steps of a stage, such as "measuring ranges", are complete.
using Progress = std::function<void(std::string_view stage, size_t done, size_t total)>;

// How closely one INT8 result followed float.
struct Fidelity {
  std::string name;               // of a graph output, or of the last integer layer before a float tail
  double signal_to_noise_db = 0;  // float's variance over the mean square error
};

struct QuantisationReport {
  size_t calibration_samples = 0;
  size_t checked_samples = 0;
  bool held_out = false;  // the checked samples took no part in calibration; false if there were too few to spare
  std::vector<Fidelity> outputs;
  size_t integer_layers = 0;
  std::vector<std::string> float_layers;  // those between integer layers, and convolutions that stayed float
  std::vector<std::string> warnings;
};

struct Quantised {
  Graph graph;
  QuantisationReport report;
};

// Whether layers that INT8 serves badly may be rewritten into more work; see repairs.h.
enum class Repairs : uint8_t { kWhereNeeded, kNever };

// `graph` has been through optimise(). The same graph and samples give the same bytes. Throws if the graph has nothing
// to quantise, or if the INT8 results no longer follow float.
Quantised quantise(const Graph& graph, const Samples& samples, const Progress& progress = {},
                   Repairs repairs = Repairs::kWhereNeeded);

// The report as a few lines for a terminal, each ending in a newline.
std::string to_string(const QuantisationReport& report);

}  // namespace avocet::converter
