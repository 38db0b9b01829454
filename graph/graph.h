// A model's computation, in SSA form. Make one with a Builder.
#pragma once

#include <deque>

#include "graph/primitives.h"

namespace avocet {

// An index into Graph::values.
using ValueId = uint32_t;

struct Value {
  TensorType type;
  std::optional<Tensor> constant;
};

struct Graph;

struct Node {
  std::string name;  // of the source model's layer; several nodes may share one
  Op op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Graph> regions;  // they see nothing of this graph but what the node passes in

  template <typename Primitive>
  const Primitive* as() const {
    return std::get_if<Primitive>(&op);
  }
};

struct Port {
  std::string name;
  ValueId value = 0;
};

// Each value is an input, a constant or the result of one node. Nodes come after those whose results they use. An
// output may be any value. The deques keep references valid while a graph is being built.
struct Graph {
  std::deque<Value> values;
  std::deque<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  const TensorType& type(ValueId value) const { return values[value].type; }

  // Null unless the value is a constant.
  const Tensor* constant(ValueId value) const { return values[value].constant ? &*values[value].constant : nullptr; }
};

// Who makes and who reads each value.
struct Uses {
  explicit Uses(const Graph& graph);

  // The one node that reads the value, if it is read once and is no output. Otherwise null.
  const Node* only_reader(ValueId value) const;

  std::vector<const Node*> producer;              // null for inputs and constants
  std::vector<std::vector<const Node*>> readers;  // once for each operand
  std::vector<bool> is_output;
};

inline bool is_convolution(const Node& node) {
  return node.as<Conv>() != nullptr || node.as<ConvTranspose>() != nullptr;
}

// Those of a Conv, ConvTranspose or MatMul with static shapes. Zero for other nodes.
int64_t multiply_adds(const Graph& graph, const Node& node);

// True if the graph has an integer convolution, so that an FPGA can take part in running it.
bool is_quantized(const Graph& graph);

// Names a node in a message: Conv "stem/conv".
std::string describe(const Node& node);

// One line for each node.
std::string to_string(const Graph& graph);

}  // namespace avocet
