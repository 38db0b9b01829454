#include "graph/graph.h"

#include <algorithm>

#include "base/error.h"

namespace avocet {

Uses::Uses(const Graph& graph)
    : producer(graph.values.size()), readers(graph.values.size()), is_output(graph.values.size()) {
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) readers[input].push_back(&node);
    for (const ValueId output : node.outputs) producer[output] = &node;
  }
  for (const Port& output : graph.outputs) is_output[output.value] = true;
}

const Node* Uses::only_reader(ValueId value) const {
  return readers[value].size() == 1 && !is_output[value] ? readers[value][0] : nullptr;
}

int64_t multiply_adds(const Graph& graph, const Node& node) {
  const auto shape = [&](ValueId value) { return std::span(graph.type(value).shape); };
  if (node.as<Conv>() != nullptr) {
    return element_count(shape(node.outputs[0])) * element_count(shape(node.inputs[1]).subspan(1));
  }
  if (node.as<ConvTranspose>() != nullptr) {
    const auto x = shape(node.inputs[0]);
    return element_count(x.first(x.size() - 1)) * element_count(shape(node.inputs[1]));
  }
  if (node.as<MatMul>() != nullptr) return element_count(shape(node.outputs[0])) * shape(node.inputs[0]).back();
  return 0;
}

bool is_quantized(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return (is_convolution(node) && requantize_of(node.op) != nullptr) ||
           std::ranges::any_of(node.regions, is_quantized);
  });
}

std::string describe(const Node& node) {
  return node.name.empty() ? describe(node.op) : describe(node.op) + " " + quote(node.name);
}

std::string to_string(const Graph& graph) {
  const auto list = [&](const std::vector<ValueId>& values) {
    std::string text;
    for (const ValueId value : values) {
      text += fmt::format("{}{}{}: {}", text.empty() ? "" : ", ", graph.constant(value) != nullptr ? '$' : '%', value,
                          to_string(graph.type(value)));
    }
    return text;
  };
  std::string text;
  for (const Port& port : graph.inputs) text += fmt::format("input {} {}\n", quote(port.name), list({port.value}));
  for (const Node& node : graph.nodes) {
    text += fmt::format("{} = {} ({})\n", list(node.outputs), describe(node), list(node.inputs));
    for (const Graph& region : node.regions) text += "{\n" + to_string(region) + "}\n";
  }
  for (const Port& port : graph.outputs) text += fmt::format("output {} {}\n", quote(port.name), list({port.value}));
  return text;
}

}  // namespace avocet
