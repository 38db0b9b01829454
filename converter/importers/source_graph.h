// A framework's graph in a neutral form, and the one walk that lowers it with a format's table of operators.
#pragma once

#include <functional>
#include <unordered_map>

#include "converter/import.h"
#include "converter/importers/attributes.h"
#include "graph/builder.h"

namespace avocet::importers {

using enum converter::Acceleration;

// One input or output of a node. A format has either named slots, which may hold several tensors, or positions.
struct Argument {
  std::string slot;
  std::string tensor;           // empty for an optional argument that is left out
  bool scalar_is_list = false;  // the source gives a single result the shape [1]
};

struct SourceNode {
  std::string name;
  std::string type;
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  Attributes attributes;
};

struct SourceInput {
  std::string name;
  DType dtype = DType::kFloat32;
  std::optional<Shape> shape;  // absent if not even the rank is declared
};

struct SourceGraph {
  int64_t version = 0;  // of the operators' definitions
  std::vector<SourceInput> inputs;
  std::vector<std::string> outputs;
  std::vector<SourceNode> nodes;  // in the order in which they run; a name may be written more than once

  // Called once for each tensor that is needed and is neither an input nor a result. Empty if there is none such.
  std::function<std::optional<Tensor>(const std::string& name)> find_weights;
};

// What an operator's function sees of its node. Like an attribute, an input that it does not ask for is an error.
class Operation : public Attributes {
 public:
  Operation(const SourceNode& node, std::vector<std::optional<ValueId>> values, int64_t version);

  int64_t version() const { return version_; }
  int64_t output_count() const { return std::ssize(node_.outputs); }

  ValueId input(size_t position);
  ValueId input(std::string_view slot);
  std::optional<ValueId> optional_input(size_t position);
  std::optional<ValueId> optional_input(std::string_view slot);
  std::vector<ValueId> inputs(std::string_view slot = {});

  void check_inputs_read() const;

 private:
  const SourceNode& node_;
  std::vector<std::optional<ValueId>> values_;
  std::vector<bool> was_read_;
  int64_t version_;
};

// Throw, saying `what` it is, unless the value is known at conversion.
const Tensor& require_constant(const Builder& b, ValueId value, std::string_view what);
double constant_number(const Builder& b, ValueId value, std::string_view what);

// The results of an operator. It may leave out the last ones, which is an error only if the model uses them.
struct Results {
  Results(ValueId value) : values{value} {}
  Results(std::vector<ValueId> list) : values(std::move(list)) {}

  std::vector<ValueId> values;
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
