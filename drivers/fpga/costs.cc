#include "drivers/fpga/costs.h"

#include "drivers/fpga/mapping.h"
#include "drivers/fpga/timing.h"

namespace avocet::fpga {
namespace {

// An engine takes so many operands a cycle, and rescales `outputs` results.
uint64_t engine_cycles(const isa::Profile& profile, int64_t operands, int64_t rate, int64_t results) {
  return std::max(ceil_div(operands, rate), ceil_div<int64_t>(results, profile.outputs));
}

Bound compute_bound(const isa::Profile& profile, const Graph& graph, const Node& node) {
  const Shape& input = graph.type(node.inputs[0]).shape;
  const Shape& output = graph.type(node.outputs[0]).shape;
  const int64_t results = element_count(output);
  const auto on_vector = [&](int64_t reads) {
    return Bound{.vector = engine_cycles(profile, reads, profile.vector_lanes, results)};
  };
  const int64_t work = multiply_adds(graph, node);
  if (const auto* conv = node.as<Conv>(); conv != nullptr && conv->groups > 1 && conv->groups == input.back()) {
    return on_vector(work);
  }
  if (work > 0) return {.matrix = engine_cycles(profile, work, int64_t{2} * profile.inputs * profile.outputs, results)};
  if (node.as<Binary>() != nullptr) return on_vector(2 * results);
  const bool computes = node.as<Pool>() != nullptr || node.as<Resize>() != nullptr || node.as<Softmax>() != nullptr ||
                        node.as<Reduce>() != nullptr || node.as<ArgReduce>() != nullptr;
  return computes ? on_vector(element_count(input)) : Bound{};
}

}  // namespace

std::vector<Bound> node_bounds(const isa::Profile& profile, const Graph& graph) {
  std::vector<bool> in_ddr(graph.values.size());
  for (ValueId value = 0; value < graph.values.size(); ++value) in_ddr[value] = graph.constant(value) != nullptr;
  for (const Port& port : graph.inputs) in_ddr[port.value] = true;
  for (const Port& port : graph.outputs) in_ddr[port.value] = true;
  std::vector<Bound> bounds;
  for (const Node& node : graph.nodes) {
    size_t bytes = 0;
    for (const auto* values : {&node.inputs, &node.outputs}) {
      for (const ValueId value : *values) {
        if (in_ddr[value] && graph.type(value).dtype != DType::kInt64) bytes += graph.type(value).byte_size();
        in_ddr[value] = false;
      }
    }
    bounds.emplace_back(compute_bound(profile, graph, node)).memory = bytes / profile.ddr_bytes_per_cycle;
  }
  return bounds;
}

std::vector<double> rough_node_cycles(const Network& network, size_t nodes) {
  const int64_t rate = network.profile->ddr_bytes_per_cycle;
  std::vector<double> cycles(nodes);
  for (const Layer& layer : network.layers) {
    const Plane& result = network.planes[layer.result];
    int64_t bytes = layer.mapping.weight_bytes;
    for (const Source& source : layer.sources) {
      const Plane& plane = network.planes[source.plane];
      if (plane.storage != source.plane) bytes += 2 * plane.bytes();
    }
    int64_t work = layer_cycles(network, layer, result.rows, result.width);
    if (layer.kind == Kind::kDepthwise) {
      Layer moved = layer;
      moved.kind = Kind::kConvolution;
      moved.mapping = map_layer(network, moved, true);
      work = std::min(work, layer_cycles(network, moved, result.rows, result.width));
    }
    work = std::max(work, bytes / rate);
    cycles.at(layer.node) += static_cast<double>(work + timing::kVectorLatency);
  }
  return cycles;
}

}  // namespace avocet::fpga
