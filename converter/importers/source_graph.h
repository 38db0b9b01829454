// A framework's graph in a neutral form, and the one walk that lowers it with a format's table of operators.
#pragma once

#include <functional>
#include <unordered_map>

#include "converter/import.h"
#include "converter/importers/attributes.h"
#include "converter/lowering/variables.h"

namespace avocet::importers {

using enum converter::Acceleration;
using lowering::Variable;
using lowering::Variables;

// One input or output of a node. A format has either named slots, which may hold several tensors, or positions.
struct Argument {
  std::string slot;
  std::string tensor;           // empty for an optional argument that is left out
  bool scalar_is_list = false;  // the source gives a single result the shape [1]
  bool in_place = false;        // an output whose earlier value the operator reads, with Operation::previous
  bool lends_sides = false;     // an input whose sides go to the first result, unless the operator gives it some
};

struct SourceNode;

// Nodes within a node. They may read any name from outside, and what they write is seen only through `outputs`.
struct SourceBlock {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<SourceNode> nodes;
};

struct SourceNode {
  std::string name;
  std::string type;
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  Attributes attributes;
  std::vector<SourceBlock> blocks;
};

struct SourceInput {
  std::string name;
  DType dtype = DType::kFloat32;
  std::optional<Shape> shape;      // absent if not even the rank is declared
  std::vector<SourceInput> sides;  // further inputs, of which the model keeps those that it reads
};

struct SourceGraph {
  int64_t version = 0;  // of the operators' definitions
  std::vector<SourceInput> inputs;
  std::vector<std::string> outputs;
  std::vector<SourceNode> nodes;  // in the order in which they run; a name may be written more than once

  // Called once for each tensor that is needed and is neither an input nor a result. Empty if there is none such.
  std::function<std::optional<Tensor>(const std::string& name)> find_weights;

  // If they are set: what the nodes see of an input, and what the model gives for an output. Without `add_output`, an
  // output must be a tensor, and its sides are dropped.
  std::function<ValueId(Builder& b, ValueId input)> adapt_input;
  std::function<void(Builder& b, const std::string& name, const Variable& output)> add_output;
};

class Environment;

// What an operator's function sees of its node. Like an attribute, an input that it does not ask for is an error.
class Operation : public Attributes {
 public:
  Operation(const SourceNode& node, std::vector<std::optional<Variable>> values, Environment& environment);

  const SourceNode& source() const { return node_; }
  int64_t version() const;
  int64_t output_count() const { return std::ssize(node_.outputs); }
  int64_t output_count(std::string_view slot) const { return std::ranges::count(node_.outputs, slot, &Argument::slot); }

  ValueId input(size_t position);
  ValueId input(std::string_view slot);
  std::optional<ValueId> optional_input(size_t position);
  std::optional<ValueId> optional_input(std::string_view slot);
  std::vector<ValueId> inputs(std::string_view slot = {});

  // The same, for inputs that may be arrays or unset, or whose sides matter.
  Variable variable(size_t position);
  Variable variable(std::string_view slot);
  Variables variables(std::string_view slot = {});

  // What the `in_place` outputs of a slot hold before the node runs. Those that nothing has written are unset.
  Variables previous(std::string_view slot = {});

  // Lowers one of the node's blocks with these values for its inputs, and gives its outputs. Call it within
  // lowering::branch or lowering::loop, or directly to inline the block.
  Variables run_block(size_t index, const Variables& arguments = {});

  void check_inputs_read() const;

 private:
  const SourceNode& node_;
  std::vector<std::optional<Variable>> values_;
  std::vector<bool> was_read_;
  Environment& environment_;
};

// Throw, saying `what` it is, unless the value is known at conversion.
const Tensor& require_constant(const Builder& b, ValueId value, std::string_view what);
double constant_number(const Builder& b, ValueId value, std::string_view what);

// The results of an operator. It may leave out the last ones, which is an error only if the model uses them.
struct Results {
  Results(ValueId value) : values{Variable(value)} {}
  Results(Variable variable) : values{std::move(variable)} {}
  Results(const std::vector<ValueId>& list) : values(list.begin(), list.end()) {}
  Results(Variables list) : values(std::move(list)) {}

  Variables values;
};

struct Operator {
  std::string_view name;
  Results (*lower)(Builder& b, Operation& node);
  converter::Acceleration acceleration = kFloat;
  std::string_view harmless = {};  // the attributes, separated by spaces, that cannot change an inference
  std::string_view slots = "Out";  // in a format with named slots, those that the results fill, in order
};

using OperatorTable = std::map<std::string_view, Operator>;

OperatorTable make_table(std::initializer_list<std::vector<Operator>> families);

// Lowers the nodes that the outputs need, after checking that `table` has all of them.
Graph lower_graph(const SourceGraph& source, const OperatorTable& table, const converter::ImportOptions& options);

// A Builder that folds constants on the reference driver.
Builder make_builder();

// Adds the inputs with the shapes that the options give them, and checks that each of those names an input.
std::vector<ValueId> add_inputs(Builder& b, std::span<const SourceInput> inputs,
                                const converter::ImportOptions& options);

// Lists the nodes by type. `cut` names the tensors that feed them, which can be converted.
[[noreturn]] void refuse_operators(std::span<const SourceNode* const> nodes, std::span<const std::string> cut);

}  // namespace avocet::importers
