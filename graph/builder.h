#pragma once

#include <unordered_map>

#include "graph/graph.h"
#include "graph/shape_rules.h"

namespace avocet {

// Computes a node whose operands are all constants, or declines by returning nothing. reference::evaluate is one.
using Folder = std::vector<Tensor> (*)(const Op& op, std::span<const Tensor> operands);

// Makes a graph node by node, checking each against its shape rule and folding what is already known. The references
// that it returns stay valid until finish().
class Builder {
 public:
  explicit Builder(Folder folder = nullptr) : folder_(folder) {}

  ValueId input(std::string name, TensorType type);
  void output(std::string name, ValueId value);

  ValueId constant(Tensor tensor);
  ValueId integers(const std::vector<int64_t>& list) { return constant(Tensor::of<int64_t>({std::ssize(list)}, list)); }
  ValueId scalar(float value) { return constant(Tensor::of<float>({}, {value})); }

  // The name of the nodes that are added from now on.
  void set_name(std::string name) { name_ = std::move(name); }

  // A result may turn out to be a constant, or the operand itself if the node would change nothing.
  std::vector<ValueId> add_node(Op op, std::vector<ValueId> operands, std::vector<Graph> regions = {});
  ValueId add(Op op, std::vector<ValueId> operands) { return add_node(std::move(op), std::move(operands)).at(0); }

  // Adds all of `graph` with `inputs` for its inputs, and returns its outputs.
  std::vector<ValueId> append(const Graph& graph, std::span<const ValueId> inputs);

  const TensorType& type(ValueId value) const { return graph_.values.at(value).type; }
  const Shape& shape(ValueId value) const { return type(value).shape; }

  // Each is null if the value is something else.
  const Tensor* constant_of(ValueId value) const { return graph_.constant(value); }
  const Node* producer(ValueId value) const;

  // The known elements of a short int64 scalar or list that is made of shapes and constants.
  std::optional<PartialList> known_elements(ValueId value) const;

  // Drops the nodes and constants that no output needs. Inputs always stay.
  Graph finish() &&;

 private:
  ValueId add_value(Value value);
  std::optional<PartialList> trace_elements(const Op& op, std::span<const ValueId> operands,
                                            const TensorType& result) const;
  std::vector<ValueId> try_fold(const Op& op, std::span<const ValueId> operands);

  Folder folder_;
  Graph graph_;
  std::string name_;
  std::vector<int64_t> producers_;  // an index into the nodes for each value, or -1
  std::unordered_map<ValueId, PartialList> partial_;
};

// Copies a graph into a Builder, so that a pass has to write only the nodes that it changes:
//
//   Rewriter r(graph, folder);
//   for (const Node& node : graph.nodes) {
//     if (matches(node)) r.replace(node.outputs[0], r.builder().add(Clamp{.min = 0}, {r[node.inputs[0]]}));
//     else r.copy(node);
//   }
//   return std::move(r).finish();
class Rewriter {
 public:
  // With a new builder and the same inputs.
  explicit Rewriter(const Graph& source, Folder folder = nullptr);

  // Into `builder`. The caller replaces the inputs that it needs.
  Rewriter(const Graph& source, Builder builder);

  Builder& builder() { return builder_; }

  // The new value for an old one. Constants are copied when they are first asked for.
  ValueId operator[](ValueId old);
  std::vector<ValueId> operands(const Node& node);

  void replace(ValueId old, ValueId value) { mapped_[old] = value; }
  void copy(const Node& node);

  // Adds the source's outputs.
  Graph finish() &&;

 private:
  const Graph& source_;
  Builder builder_;
  std::vector<std::optional<ValueId>> mapped_;
};

// The graph for inputs of these shapes, which may still be open, with all that follows from them folded. An input that
// has an entry in `values` is taken to be that constant.
Graph specialise(const Graph& graph, std::span<const Shape> shapes, Folder folder,
                 std::span<const std::optional<Tensor>> values = {});

// Some of a graph's nodes as a graph of their own. `inputs` must hold every value that they read and neither make nor
// find among the constants.
Graph extract(const Graph& graph, std::span<const Node* const> nodes, std::span<const ValueId> inputs,
              std::span<const ValueId> outputs);

}  // namespace avocet
