#include "runtime/placement.h"

#include <cmath>
#include <set>

#include "graph/builder.h"
#include "graph/geometry.h"
#include "runtime/min_cut.h"

namespace avocet {
namespace {

// What using the accelerator costs beside its layers. Modelled, and not verified on a board.
constexpr double kTripSeconds = 50e-6;           // a start, its interrupt and the cache maintenance
constexpr double kCrossingBytesPerSecond = 6e9;  // of a tensor that passes through DDR to or from the host

// A model that the accelerator runs in less time than this is not weighed against the host.
constexpr double kTinyModelSeconds = 200e-6;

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

std::vector<PlacedSegment> segments_of(const Graph& graph, const std::vector<bool>& accelerated) {
  const std::vector<size_t> phases = assign_phases(graph, accelerated);
  std::map<size_t, PlacedSegment> by_phase;
  for (size_t i = 0; i < phases.size(); ++i) {
    by_phase[phases[i]].accelerated = accelerated[i];
    by_phase[phases[i]].nodes.push_back(&graph.nodes[i]);
  }
  std::vector<PlacedSegment> segments;
  segments.reserve(by_phase.size());
  for (auto& [phase, segment] : by_phase) segments.push_back(std::move(segment));
  connect(graph, segments);
  return segments;
}

// Holds the nodes that the accelerator accepts.
using NodeSeconds = std::unordered_map<const Node*, double>;

// Each node is costed among its neighbours, since many are free beside another.
NodeSeconds accelerator_seconds(const Graph& graph, const Driver& accelerator, const std::vector<bool>& accepted) {
  NodeSeconds costs;
  for (const PlacedSegment& segment : segments_of(graph, accepted)) {
    if (!segment.accelerated) continue;
    const std::vector<double> seconds =
        accelerator.node_seconds(extract(graph, segment.nodes, segment.inputs, segment.outputs));
    for (size_t i = 0; i < segment.nodes.size(); ++i) {
      costs[segment.nodes[i]] = seconds.size() == segment.nodes.size() ? seconds[i] : 0;
    }
  }
  return costs;
}

// The nodes to accelerate so that the whole graph takes the least time. A tensor that crosses is charged once, however
// many nodes read it on the other side, and one that goes to the accelerator also pays for a trip.
std::vector<bool> quickest_split(const Graph& graph, const NodeSeconds& costs) {
  constexpr size_t kHost = MinCut::kSource;
  const auto nanoseconds = [](double seconds) { return std::llround(seconds * 1e9); };
  MinCut cut;
  std::unordered_map<const Node*, size_t> vertices;
  for (const Node& node : graph.nodes) {
    const auto cost = costs.find(&node);
    if (cost == costs.end()) continue;
    const size_t vertex = vertices[&node] = cut.add_vertex();
    const int64_t gain = nanoseconds(board_cpu_seconds(graph, node) - cost->second);
    cut.add_edge(vertex, MinCut::kSink, gain);
    cut.add_edge(kHost, vertex, -gain);
  }
  const auto vertex_of = [&](const Node* node) { return vertices.contains(node) ? vertices[node] : kHost; };
  const Uses uses(graph);
  for (ValueId value = 0; value < graph.values.size(); ++value) {
    if (graph.constant(value) != nullptr) continue;
    const double crossing = static_cast<double>(graph.type(value).byte_size()) / kCrossingBytesPerSecond;
    const size_t sent = cut.add_vertex();      // on the accelerator's side if any reader is
    const size_t returned = cut.add_vertex();  // on the host's side if any reader is
    cut.add_edge(vertex_of(uses.producer[value]), sent, nanoseconds(crossing + kTripSeconds));
    cut.add_edge(returned, vertex_of(uses.producer[value]), nanoseconds(crossing));
    if (uses.is_output[value]) cut.add_edge(kHost, returned, MinCut::kNever);
    for (const Node* reader : uses.readers[value]) {
      cut.add_edge(sent, vertex_of(reader), MinCut::kNever);
      cut.add_edge(vertex_of(reader), returned, MinCut::kNever);
    }
  }
  const std::vector<bool> on_host = std::move(cut).solve();
  std::vector<bool> accelerated;
  accelerated.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) accelerated.push_back(!on_host[vertex_of(&node)]);
  return accelerated;
}

// A tiny model is there to try the accelerator out, and cannot lose much by it. So it gets every segment that has a
// convolution.
std::vector<bool> choose_nodes(const Graph& graph, const NodeSeconds& costs, std::vector<bool> accepted) {
  double seconds = 0;
  for (const Node& node : graph.nodes) seconds += costs.contains(&node) ? costs.at(&node) : 0;
  if (seconds >= kTinyModelSeconds) return quickest_split(graph, costs);
  const std::vector<size_t> phases = assign_phases(graph, accepted);
  std::set<size_t> multiplying;
  for (size_t i = 0; i < phases.size(); ++i) {
    if (accepted[i] && multiply_adds(graph, graph.nodes[i]) > 0) multiplying.insert(phases[i]);
  }
  for (size_t i = 0; i < phases.size(); ++i) accepted[i] = multiplying.contains(phases[i]);
  return accepted;
}

std::string why_not_worth_it(double host_seconds, double accelerator_seconds) {
  if (accelerator_seconds <= host_seconds + 1e-6) return "it would gain less than moving its tensors to the FPGA costs";
  return fmt::format("it is quicker on the CPU: about {:.0f} us, against {:.0f}", host_seconds * 1e6,
                     accelerator_seconds * 1e6);
}

}  // namespace

Placement place(const Graph& graph, const Driver* accelerator) {
  Placement placement;
  std::vector<bool> accelerated(graph.nodes.size());
  if (accelerator != nullptr) {
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      std::string refusal = accelerator->refusal(graph, graph.nodes[i]);
      accelerated[i] = refusal.empty();
      if (!accelerated[i]) placement.reasons[&graph.nodes[i]] = std::move(refusal);
    }
    const NodeSeconds costs = accelerator_seconds(graph, *accelerator, accelerated);
    accelerated = choose_nodes(graph, costs, std::move(accelerated));
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      const Node* node = &graph.nodes[i];
      if (accelerated[i] || !costs.contains(node)) continue;
      placement.reasons[node] = why_not_worth_it(board_cpu_seconds(graph, *node), costs.at(node));
    }
  }
  placement.segments = segments_of(graph, accelerated);
  return placement;
}

double board_cpu_seconds(const Graph& graph, const Node& node) {
  // A core's NEON peak is 4 float or 8 exact int8 multiply-adds a cycle; whole layers are taken to reach half of it.
  constexpr double kCoreCycles = 4 * 1.2e9;
  constexpr double kFloatPerCycle = 2;
  constexpr double kInt8PerCycle = 4;
  constexpr double kBytesPerSecond = 3e9;
  constexpr double kLayerSeconds = 3e-6;    // to deal a layer out to the cores
  constexpr int64_t kExponentialWork = 12;  // in multiply-adds
  if (node.as<Reshape>() != nullptr) return 0;
  size_t bytes = 0;
  for (const ValueId value : node.inputs) bytes += graph.type(value).byte_size();
  for (const ValueId value : node.outputs) bytes += graph.type(value).byte_size();
  const TensorType& result = graph.type(node.outputs[0]);
  int64_t work = multiply_adds(graph, node);
  if (node.as<Softmax>() != nullptr) work = kExponentialWork * element_count(result.shape);
  if (const auto* pool = node.as<Pool>()) {
    work = element_count(result.shape);
    for (const WindowAxis& axis : resolve_window(pool->window, graph.type(node.inputs[0]).shape).axes) {
      work *= axis.kernel;
    }
  }
  const double rate = kCoreCycles * (result.dtype == DType::kInt8 ? kInt8PerCycle : kFloatPerCycle);
  return kLayerSeconds + std::max(static_cast<double>(work) / rate, static_cast<double>(bytes) / kBytesPerSecond);
}

}  // namespace avocet
