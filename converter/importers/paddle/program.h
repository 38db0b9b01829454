// A Paddle 1 or 2 program. Paddle 3's and Paddle Lite's files are translated into one, so that all three share a table
// of operators.
#pragma once

#include "converter/importers/paddle/program.pb.h"
#include "converter/importers/source_graph.h"

namespace avocet::importers::paddle {

// Paddle's numbers for the kinds of attribute.
enum class AttributeKind {
  kInt,
  kFloat,
  kString,
  kInts,
  kFloats,
  kStrings,
  kBool,
  kBools,
  kBlock,
  kLong,
  kBlocks,
  kLongs,
  kDoubles,
  kTensor,
  kTensors,
  kDouble,
  kScalar,
  kScalars
};

// Its numbers for the kinds of variable; the others are element types too.
inline constexpr int kFloat16 = 4;
inline constexpr int kFloat32 = 5;
inline constexpr int kDenseTensor = 7;
inline constexpr int kBfloat16 = 22;

using Integers = std::vector<int64_t>;
using Reals = std::vector<double>;
using StoredTensors = std::map<std::string, Tensor>;

// Each throws if the file is damaged, or of an unknown version.
file::Program read_program(const Bytes& content);
file::Program read_json_program(const Bytes& content);
file::Program read_lite_program(const Bytes& content, StoredTensors& parameters);

// Rewrites the nodes that Paddle Lite's optimiser has fused or quantised as plain ones.
void expand_lite_nodes(file::Program& program);

// Without `find_weights`.
SourceGraph to_source_graph(const file::Program& program);

TensorType type_of(const file::TensorType& proto);
bool is_stored(const file::Variable& variable);

// Each is null if the node has none such.
const file::Attribute* find_attribute(const file::Node& node, std::string_view name);
const std::string* find_input(const file::Node& node, std::string_view slot);

Attribute value_of(const file::Attribute& proto);
void add_attribute(file::Node& node, const std::string& name, const Attribute& value);

using Slots = google::protobuf::RepeatedPtrField<file::Node::Slot>;
void add_slot(Slots& slots, std::string_view name, std::span<const std::string> tensors);

// Appends a node with one tensor in each slot.
using Arguments = std::initializer_list<std::pair<std::string_view, std::string>>;
file::Node& add_node(file::Block& block, std::string_view type, Arguments inputs, Arguments outputs);

}  // namespace avocet::importers::paddle
