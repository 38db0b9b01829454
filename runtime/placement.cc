#include "runtime/placement.h"

#include <set>

namespace avocet {
namespace {

// Even phases run on the host and odd ones on the accelerator. A node takes the first phase of its kind in which its
// operands are ready, which gives the fewest phases.
std::vector<size_t> assign_phases(const Graph& graph, const std::vector<bool>& accelerated) {
  std::vector<size_t> ready(graph.values.size(), 0);
  std::vector<size_t> phases;
  for (const Node& node : graph.nodes) {
    size_t phase = 0;
    for (const ValueId input : node.inputs) phase = std::max(phase, ready[input]);
    if ((phase % 2 == 1) != accelerated[phases.size()]) ++phase;
    for (const ValueId output : node.outputs) ready[output] = phase;
    phases.push_back(phase);
  }
  return phases;
}

void connect(const Graph& graph, std::vector<PlacedSegment>& segments) {
  std::vector<const PlacedSegment*> maker(graph.values.size());
  std::vector<bool> exported(graph.values.size());
  for (const Port& port : graph.outputs) exported[port.value] = true;
  for (PlacedSegment& segment : segments) {
    std::set<ValueId> imported;
    for (const Node* node : segment.nodes) {
      for (const ValueId input : node->inputs) {
        if (maker[input] == &segment || graph.constant(input) != nullptr) continue;
        imported.insert(input);
        exported[input] = true;
      }
      for (const ValueId output : node->outputs) maker[output] = &segment;
    }
    segment.inputs.assign(imported.begin(), imported.end());
  }
  for (PlacedSegment& segment : segments) {
    for (const Node* node : segment.nodes) {
      std::ranges::copy_if(node->outputs, std::back_inserter(segment.outputs),
                           [&](ValueId value) { return exported[value]; });
    }
  }
}

}  // namespace

Placement place(const Graph& graph, const Driver* accelerator) {
  Placement placement;
  std::vector<bool> accelerated(graph.nodes.size());
  for (size_t i = 0; accelerator != nullptr && i < graph.nodes.size(); ++i) {
    std::string refusal = accelerator->refusal(graph, graph.nodes[i]);
    accelerated[i] = refusal.empty();
    if (!accelerated[i]) placement.reasons[&graph.nodes[i]] = std::move(refusal);
  }

  // Without a convolution, a segment costs the host about as much to copy in and out as to compute.
  std::vector<size_t> phases = assign_phases(graph, accelerated);
  std::set<size_t> worthwhile;
  for (size_t i = 0; i < phases.size(); ++i) {
    if (multiply_adds(graph, graph.nodes[i]) > 0) worthwhile.insert(phases[i]);
  }
  for (size_t i = 0; i < phases.size(); ++i) {
    if (!accelerated[i] || worthwhile.contains(phases[i])) continue;
    accelerated[i] = false;
    placement.reasons[&graph.nodes[i]] = "with no convolution beside it, it is not worth a trip to the FPGA";
  }
  phases = assign_phases(graph, accelerated);

  std::map<size_t, PlacedSegment> by_phase;
  for (size_t i = 0; i < phases.size(); ++i) {
    by_phase[phases[i]].accelerated = accelerated[i];
    by_phase[phases[i]].nodes.push_back(&graph.nodes[i]);
  }
  for (auto& [phase, segment] : by_phase) placement.segments.push_back(std::move(segment));
  connect(graph, placement.segments);
  return placement;
}

double board_cpu_seconds(const Graph& graph, const Node& node) {
  // A core's NEON peak is 4 float or 8 exact int8 multiply-adds a cycle; whole layers are taken to reach half of it.
  constexpr double kCoreCycles = 4 * 1.2e9;
  constexpr double kFloatPerCycle = 2;
  constexpr double kInt8PerCycle = 4;
  constexpr double kBytesPerSecond = 3e9;
  if (node.as<Reshape>() != nullptr) return 0;
  size_t bytes = 0;
  for (const ValueId value : node.inputs) bytes += graph.type(value).byte_size();
  for (const ValueId value : node.outputs) bytes += graph.type(value).byte_size();
  const double rate = kCoreCycles * (requantize_of(node.op) != nullptr ? kInt8PerCycle : kFloatPerCycle);
  return std::max(static_cast<double>(multiply_adds(graph, node)) / rate, static_cast<double>(bytes) / kBytesPerSecond);
}

}  // namespace avocet
