// Reads Paddle Lite's .nb file: a version, the optimiser's release, the program and the parameters. Version 0 is plain
// records, written up to Paddle Lite 2.6. Versions 1 and 2 are FlatBuffers.
#include <cstring>
#include <set>

#include "base/error.h"
#include "converter/importers/paddle/lite_generated.h"
#include "converter/importers/paddle/parameters.h"
#include "converter/importers/source_files.h"

namespace avocet::importers::paddle {
namespace {

[[noreturn]] void refuse() { refuse_damaged("a Paddle Lite model"); }

class Cursor {
 public:
  explicit Cursor(Bytes bytes) : bytes_(std::move(bytes)) {}

  size_t remaining() const { return bytes_.size() - position_; }

  Bytes take(size_t size) {
    if (size > remaining()) refuse();
    position_ += size;
    return bytes_.slice(position_ - size, size);
  }

  template <typename Number>
  Number number() {
    Number value{};
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  // Each of these starts with a 64-bit count.
  Bytes sized() { return take(number<uint64_t>()); }
  std::string text() { return std::string(sized().text()); }

  template <typename Read>
  void each(const Read& read) {
    for (auto count = number<uint64_t>(); count > 0; --count) read();
  }

 private:
  Bytes bytes_;
  size_t position_ = 0;
};

void add_parameter(StoredTensors& parameters, const std::string& name, const file::TensorType& type,
                   const Bytes& data) {
  // A copy is aligned, and does not keep the whole file alive.
  parameters[name] = with_context("parameter " + quote(name),
                                  [&] { return stored_tensor(type, Bytes::copy_of(data.data(), data.size())); });
}

namespace records {

// These files number the kinds of variable in an order of their own, and leave those that they do not use unset.
int read_kind(Cursor& in) {
  constexpr std::array kKinds = {0, 1, 2, 3, 4, 5, 6, 19, 20, 21, 7, 8, 9, 10, 11, 12, 13, 14, 15, 17, 18};
  const auto number = in.number<uint32_t>();
  return number < kKinds.size() ? kKinds[number] : -1;
}

file::TensorType read_type(Cursor& in) {
  file::TensorType type;
  type.set_element_type(read_kind(in));
  in.each([&] { type.add_shape(in.number<int64_t>()); });
  return type;
}

void skip_dense(Cursor& in) {
  read_type(in);
  in.take(sizeof(int32_t));
}

// Its type and shape are never filled in.
void read_variable(Cursor& in, file::Variable& variable) {
  variable.set_name(in.text());
  variable.mutable_type()->set_kind(read_kind(in));
  read_type(in);
  skip_dense(in);
  skip_dense(in);
  in.each([&] { skip_dense(in); });
  in.each([&] { read_kind(in); });
  variable.set_is_parameter(in.number<uint8_t>() != 0);
}

void read_attribute(Cursor& in, file::Attribute& attribute) {
  attribute.set_name(in.text());
  attribute.set_kind(in.number<int32_t>());
  attribute.set_integer(in.number<int32_t>());
  attribute.set_real(in.number<float>());
  attribute.set_text(in.text());
  in.each([&] { attribute.add_integers(in.number<int32_t>()); });
  in.each([&] { attribute.add_reals(in.number<float>()); });
  in.each([&] { attribute.add_texts(in.text()); });
  attribute.set_flag(in.number<uint8_t>() != 0);
  in.each([&] { attribute.add_flags(in.number<uint8_t>() != 0); });
  attribute.set_block(in.number<int32_t>());
  attribute.set_long_integer(in.number<int64_t>());
  in.each([&] { in.number<int32_t>(); });
  in.each([&] { attribute.add_long_integers(in.number<int64_t>()); });
}

void read_node(Cursor& in, file::Node& node) {
  node.set_type(in.text());
  for (Slots* slots : {node.mutable_inputs(), node.mutable_outputs()}) {
    in.each([&] {
      file::Node::Slot& slot = *slots->Add();
      slot.set_name(in.text());
      in.each([&] { slot.add_tensors(in.text()); });
    });
  }
  in.each([&] { read_attribute(in, *node.add_attributes()); });
  in.take(1);
}

file::Program read_program(Cursor in) {
  file::Program program;
  in.each([&] {
    file::Block& block = *program.add_blocks();
    in.take(2 * sizeof(int32_t));
    in.each([&] { read_variable(in, *block.add_variables()); });
    in.each([&] { read_node(in, *block.add_nodes()); });
    in.take(sizeof(int32_t));
  });
  return program;
}

void read_parameters(Cursor& in, StoredTensors& parameters) {
  in.each([&] {
    const std::string name = in.text();
    in.take(sizeof(uint32_t) + sizeof(uint64_t));
    in.each([&] { in.each([&] { in.number<uint64_t>(); }); });
    in.take(sizeof(uint32_t));
    const file::TensorType type = read_type(in);
    add_parameter(parameters, name, type, in.sized());
  });
}

}  // namespace records

namespace tables {

// An aligned and verified copy of a FlatBuffer.
template <typename Table>
class Root {
 public:
  explicit Root(const Bytes& bytes) : copy_(Bytes::copy_of(bytes.data(), bytes.size())) {
    if (copy_.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) refuse();
    // A table takes at least four bytes, so only a file whose tables are shared many times over can exceed this.
    const auto most_tables = static_cast<flatbuffers::uoffset_t>(copy_.size() / 4);
    flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(copy_.data()), copy_.size(), 64, most_tables);
    if (!verifier.VerifyBuffer<Table>(nullptr)) refuse();
  }

  const Table* operator->() const { return flatbuffers::GetRoot<Table>(copy_.data()); }

 private:
  Bytes copy_;
};

template <typename List, typename Visit>
void each(const List* list, const Visit& visit) {
  for (flatbuffers::uoffset_t i = 0; list != nullptr && i < list->size(); ++i) visit(list->Get(i));
}

template <typename Table>
file::TensorType read_type(const Table& table) {
  file::TensorType type;
  type.set_element_type(table.element_type());
  each(table.shape(), [&](int64_t size) { type.add_shape(size); });
  return type;
}

void read_variable(const lite::Variable& table, file::Variable& variable) {
  variable.set_name(table.name()->str());
  variable.set_is_parameter(table.is_parameter());
  variable.mutable_type()->set_kind(table.type()->kind());
  if (const lite::Dense* dense = table.type()->dense()) {
    *variable.mutable_type()->mutable_dense()->mutable_tensor() = read_type(*dense->tensor());
    variable.mutable_type()->mutable_dense()->set_lod_level(dense->lod_level());
  }
}

void read_attribute(const lite::Attribute& table, file::Attribute& attribute) {
  attribute.set_name(table.name()->str());
  attribute.set_kind(table.kind());
  attribute.set_integer(table.integer());
  attribute.set_real(table.real());
  attribute.set_text(flatbuffers::GetString(table.text()));
  attribute.set_flag(table.flag());
  attribute.set_block(table.block());
  attribute.set_long_integer(table.long_integer());
  attribute.set_long_real(table.long_real());
  each(table.integers(), [&](int32_t value) { attribute.add_integers(value); });
  each(table.reals(), [&](float value) { attribute.add_reals(value); });
  each(table.texts(), [&](const flatbuffers::String* text) { attribute.add_texts(text->str()); });
  each(table.flags(), [&](uint8_t value) { attribute.add_flags(value != 0); });
  each(table.long_integers(), [&](int64_t value) { attribute.add_long_integers(value); });
  each(table.doubles(), [&](double value) { attribute.add_doubles(value); });
}

void read_slot(const lite::Slot& table, file::Node::Slot& slot) {
  slot.set_name(table.name()->str());
  each(table.tensors(), [&](const flatbuffers::String* name) { slot.add_tensors(name->str()); });
}

void read_node(const lite::Node& table, file::Node& node) {
  node.set_type(table.type()->str());
  each(table.inputs(), [&](const lite::Slot* slot) { read_slot(*slot, *node.add_inputs()); });
  each(table.outputs(), [&](const lite::Slot* slot) { read_slot(*slot, *node.add_outputs()); });
  each(table.attributes(), [&](const lite::Attribute* entry) { read_attribute(*entry, *node.add_attributes()); });
}

file::Program read_program(const Bytes& bytes) {
  file::Program program;
  const Root<lite::Program> root(bytes);
  each(root->blocks(), [&](const lite::Block* table) {
    file::Block& block = *program.add_blocks();
    each(table->variables(), [&](const lite::Variable* variable) { read_variable(*variable, *block.add_variables()); });
    each(table->nodes(), [&](const lite::Node* node) { read_node(*node, *block.add_nodes()); });
  });
  return program;
}

void read_parameter(const lite::Parameter* table, StoredTensors& parameters) {
  const auto* data = table->elements()->data();
  add_parameter(parameters, table->name()->str(), read_type(*table->elements()),
                data == nullptr ? Bytes::allocate(0) : Bytes::borrow(data->data(), data->size()));
}

void read_one_buffer(Cursor& in, StoredTensors& parameters) {
  const Root<lite::Parameters> root(in.take(in.remaining()));
  each(root->parameters(), [&](const lite::Parameter* table) { read_parameter(table, parameters); });
}

// Two headers that give their own sizes, and then a buffer for each parameter.
void read_many_buffers(Cursor& in, StoredTensors& parameters) {
  if (in.number<uint16_t>() != 0) refuse();
  in.take(in.number<uint16_t>());
  Cursor header(in.take(in.number<uint16_t>()));
  for (auto count = header.number<uint16_t>(); count > 0; --count) {
    Cursor record(in.take(in.number<uint32_t>()));
    record.take(record.number<uint32_t>() - sizeof(uint32_t));
    read_parameter(Root<lite::Parameter>(record.take(record.remaining())).operator->(), parameters);
  }
}

}  // namespace tables

// What the first node to read an input implies about it. Nothing if it could be anything.
std::optional<file::TensorType> implied_type(const file::Block& block, std::string name,
                                             const StoredTensors& parameters) {
  constexpr int kInt32 = 2;
  const auto make = [](int element_type, const Shape& shape) {
    file::TensorType type;
    type.set_element_type(element_type);
    type.mutable_shape()->Add(shape.begin(), shape.end());
    return type;
  };
  for (const file::Node& node : block.nodes()) {
    const auto reads = [&](std::string_view slot) {
      return find_input(node, slot) != nullptr && *find_input(node, slot) == name;
    };
    if (reads("ImgSize")) return make(kInt32, {kOpen, 2});
    if (reads("ImInfo")) return make(kFloat32, {kOpen, 3});
    if (!reads("Input")) continue;
    if (node.type() == "calib" && !node.outputs().empty() && !node.outputs(0).tensors().empty())
      name = node.outputs(0).tensors(0);
    const std::string* filter = find_input(node, "Filter");
    if (node.type() != "conv2d" || filter == nullptr || !parameters.contains(*filter)) continue;
    const Shape& weights = parameters.at(*filter).shape();
    const file::Attribute* groups = find_attribute(node, "groups");
    if (weights.size() == 4 && groups != nullptr)
      return make(kFloat32, {kOpen, weights[1] * groups->integer(), kOpen, kOpen});
  }
  return std::nullopt;
}

// Older optimisers dropped the types of all tensors, which then read as boolean scalars.
void declare_inputs(file::Block& block, const StoredTensors& parameters) {
  std::set<std::string> inputs;
  for (const file::Node& node : block.nodes()) {
    if (node.type() == "feed" && !node.outputs().empty())
      inputs.insert(node.outputs(0).tensors().begin(), node.outputs(0).tensors().end());
  }
  for (file::Variable& variable : *block.mutable_variables()) {
    const file::TensorType& declared = variable.type().dense().tensor();
    if (!inputs.contains(variable.name()) || !declared.shape().empty() || declared.element_type() != 0) continue;
    variable.mutable_type()->clear_dense();
    if (auto type = implied_type(block, variable.name(), parameters)) {
      *variable.mutable_type()->mutable_dense()->mutable_tensor() = std::move(*type);
    }
  }
}

}  // namespace

file::Program read_lite_program(const Bytes& content, StoredTensors& parameters) {
  constexpr size_t kReleaseSize = 16;
  Cursor in(content);
  const auto version = in.number<uint16_t>();
  const std::string_view padded = in.take(kReleaseSize).text();
  const std::string_view release = padded.substr(0, padded.find('\0'));
  if (version > 2) {
    if (version > UINT8_MAX) refuse();
    throw Error(fmt::format("it is version {} of Paddle Lite's format, from release {}, and Avocet reads 0 to 2",
                            version, quote(release)),
                "convert the Paddle model that it was made from");
  }
  file::Program program = version == 0 ? records::read_program(Cursor(in.sized())) : tables::read_program(in.sized());
  if (program.blocks().empty()) refuse();
  if (version == 0) records::read_parameters(in, parameters);
  if (version == 1) tables::read_one_buffer(in, parameters);
  if (version == 2) tables::read_many_buffers(in, parameters);
  declare_inputs(*program.mutable_blocks(0), parameters);
  return program;
}

}  // namespace avocet::importers::paddle
