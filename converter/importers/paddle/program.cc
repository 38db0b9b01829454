#include "converter/importers/paddle/program.h"

#include <set>

#include "converter/importers/paddle/operators.h"
#include "converter/importers/source_files.h"
#include "graph/verifier.h"

namespace avocet::importers::paddle {
namespace {

using enum AttributeKind;

constexpr int kTensorArray = 13;

// Paddle writes these on any node. They choose a kernel, or serve training, debugging or quantisation tools.
constexpr std::string_view kBookkeeping =
    "op_callstack op_device op_namescope op_role op_role_var is_test use_cudnn use_mkldnn use_onednn use_quantizer "
    "use_addto mkldnn_data_type onednn_data_type exhaustive_search workspace_size_MB force_fp32_output force_cpu "
    "with_quant_attr out_threshold Scale_in Scale_in_eltwise Scale_out Scale_weights Scale_x Scale_y scale_out scale_x "
    "scale_y x_data_format y_data_format fuse_alpha fuse_beta fuse_brelu_threshold struct_name quantization_type "
    "skip_quant activation_bits weight_bits skip_eager_deletion_vars @ALL_KERNELS_MUST_COMPUTE_RUNTIME_SHAPE@";

// Switches for fusions in other runtimes, which an exported model leaves off.
constexpr std::string_view kFusions =
    "fuse_activation fuse_brelu fuse_relu fuse_relu_before_depthwise_conv fuse_residual_connection fuse_with_relu "
    "fused_reshape_Out fused_reshape_X fused_reshape_Y fused_transpose_Out fused_transpose_X fused_transpose_Y";

AttributeKind kind_of(const file::Attribute& proto) { return static_cast<AttributeKind>(proto.kind()); }

Attribute read_scalars(std::span<const file::Attribute::Scalar* const> scalars) {
  Integers integers;
  Reals reals;
  for (const file::Attribute::Scalar* scalar : scalars) {
    const int64_t whole = scalar->flag() ? 1 : scalar->integer();
    if (!scalar->has_real()) integers.push_back(whole);
    reals.push_back(scalar->has_real() ? scalar->real() : static_cast<double>(whole));
  }
  return integers.size() == reals.size() ? Attribute(integers) : Attribute(reals);
}

bool is_harmless(const file::Attribute& proto) {
  static const auto words = [](std::string_view text) {
    const std::vector<std::string_view> list = split_text(text, ' ');
    return std::set(list.begin(), list.end());
  };
  static const std::set<std::string_view> bookkeeping = words(kBookkeeping);
  static const std::set<std::string_view> fusions = words(kFusions);
  const std::string& name = proto.name();
  const bool is_off = !proto.flag() && proto.integer() == 0 && proto.text().empty() && proto.integers().empty();
  // PaddleSlim notes the range of each slot's tensor, as in "Output0_threshold".
  return bookkeeping.contains(name) || (is_off && fusions.contains(name)) || name.ends_with("0_threshold");
}

// How a block uses names, with the blocks inside it.
struct Usage {
  std::map<std::string, int64_t> reads;
  std::set<std::string> written;
  std::set<std::string> read_first;  // before the block has written them

  void read(const std::string& name, int64_t times = 1) {
    reads[name] += times;
    if (!written.contains(name)) read_first.insert(name);
  }
};

class Translator {
 public:
  explicit Translator(const file::Program& program) : program_(program), is_taken_(program.blocks_size()) {
    for (const file::Block& block : program.blocks()) {
      for (const file::Variable& variable : block.variables()) variables_.emplace(variable.name(), &variable);
      for (const file::Node& proto : block.nodes()) {
        if (find_attribute(proto, "sub_block") == nullptr && proto.type() != "feed") count_reads(proto);
        for (const file::Node::Slot& slot : proto.inputs()) {
          if (!has_word(kConditions, slot.name()) || find_attribute(proto, "sub_block") == nullptr) continue;
          for (const std::string& name : slot.tensors()) ++all_reads_[name];
        }
      }
    }
  }

  std::vector<SourceNode> read_block(int index, int depth, Usage* usage) {
    require(index >= 0 && index < program_.blocks_size() && !is_taken_[index], "it has no block {} to run", index);
    require(depth <= kMaxRegionDepth, "its blocks are nested more than {} deep", kMaxRegionDepth);
    is_taken_[index] = true;
    std::vector<SourceNode> nodes;
    // Each run of a block starts with its own arrays empty.
    for (const file::Variable& variable : program_.blocks(index).variables()) {
      if (variable.type().kind() != kTensorArray) continue;
      nodes.push_back({.name = variable.name(), .type = "create_array", .outputs = {{"Out", variable.name()}}});
      if (usage != nullptr) usage->written.insert(variable.name());
    }
    for (const file::Node& proto : program_.blocks(index).nodes()) {
      SourceNode& node = nodes.emplace_back(read_node(proto));
      const file::Attribute* block = find_attribute(proto, "sub_block");
      Usage inner;
      if (block != nullptr) {
        attach(node, read_block(kind_of(*block) == kBlock ? block->block() : block->integer(), depth + 1, &inner),
               inner);
      }
      if (usage == nullptr) continue;
      for (const Argument& input : node.inputs) usage->read(input.tensor);
      for (const auto& [name, times] : inner.reads) usage->reads[name] += times;
      for (const std::string& name : inner.read_first) usage->read(name, 0);
      for (const Argument& output : node.outputs) {
        if (output.in_place) usage->read(output.tensor, block == nullptr ? 1 : 0);
        usage->written.insert(output.tensor);
      }
    }
    return nodes;
  }

  SourceInput read_input(const std::string& name) const {
    const auto found = variables_.find(name);
    require(found != variables_.end(), "the input {} is not declared", quote(name));
    if (!found->second->type().has_dense()) return {.name = name};
    const file::Variable::Dense& dense = found->second->type().dense();
    TensorType type = with_context("input " + quote(name), [&] { return type_of(dense.tensor()); });
    SourceInput input{name, type.dtype, std::move(type.shape)};
    require(dense.lod_level() <= kMaxRank, "the input {} has {} levels of sequences", quote(name), dense.lod_level());
    for (int level = 0; level < dense.lod_level(); ++level) {
      input.sides.push_back({offsets_name(name, level), DType::kInt64, Shape{kOpen}});
    }
    return input;
  }

 private:
  // The other inputs of a node with a block only repeat what the block reads.
  static constexpr std::string_view kConditions = "Cond Condition";

  void count_reads(const file::Node& proto) {
    if (program_.blocks_size() == 1) return;
    const SourceNode node = read_node(proto);
    for (const Argument& input : node.inputs) ++all_reads_[input.tensor];
    for (const Argument& output : node.outputs) all_reads_[output.tensor] += output.in_place ? 1 : 0;
  }

  SourceNode read_node(const file::Node& proto) const {
    SourceNode node{.type = proto.type()};
    for (const file::Node::Slot& slot : proto.inputs()) {
      // Paddle Lite's write_back lists its destination as an input, with others that only keep nodes in order.
      if (node.type == "write_back" && !slot.name().starts_with("Src_")) {
        if (slot.name().starts_with("Dst_") && !slot.tensors().empty()) node.outputs = {{"Out", slot.tensors(0)}};
        continue;
      }
      for (const std::string& name : slot.tensors()) {
        node.inputs.push_back({slot.name(), name});
      }
    }
    for (const file::Node::Slot& slot : proto.outputs()) {
      for (const std::string& name : slot.tensors()) {
        // Paddle had no scalars before 2.5.
        const auto declared = variables_.find(name);
        const bool is_list =
            declared != variables_.end() && declared->second->type().dense().tensor().shape_size() == 1;
        node.outputs.push_back({slot.name(), name, is_list, node.type == "write_to_array"});
        // Nodes have no names, so each goes by that of its main result, which is also what --output takes.
        if (node.name.empty() || has_word("Out Output Y", slot.name())) node.name = name;
      }
    }
    for (const file::Attribute& attribute : proto.attributes()) {
      if (is_harmless(attribute) || attribute.name() == "sub_block") continue;
      // An attribute that is computed becomes an input in the slot of its name.
      if (kind_of(attribute) == kTensor) {
        node.inputs.push_back({attribute.name(), attribute.tensor()});
      } else if (kind_of(attribute) == kTensors) {
        for (const std::string& name : attribute.tensors()) node.inputs.push_back({attribute.name(), name});
      } else {
        node.attributes.set(attribute.name(), value_of(attribute));
      }
    }
    return node;
  }

  // Paddle's blocks work on the variables around them. Those that outlive one run of the block become its inputs and
  // outputs, and the node's "Out"; a loop's condition is the first.
  void attach(SourceNode& node, std::vector<SourceNode> nodes, const Usage& usage) {
    std::erase_if(node.inputs, [](const Argument& input) { return !has_word(kConditions, input.slot); });
    std::vector<std::string> names;
    if (node.type == "while" && !node.inputs.empty()) names.push_back(node.inputs[0].tensor);
    for (const std::string& name : usage.written) {
      const auto inside = usage.reads.find(name);
      const bool is_read_outside = all_reads_[name] > (inside == usage.reads.end() ? 0 : inside->second);
      if ((is_read_outside || usage.read_first.contains(name)) && (names.empty() || name != names[0])) {
        names.push_back(name);
      }
    }
    node.outputs.clear();
    for (const std::string& name : names) node.outputs.push_back({.slot = "Out", .tensor = name, .in_place = true});
    if (!names.empty()) node.name = names.back();
    node.blocks.push_back({names, names, std::move(nodes)});
  }

  const file::Program& program_;
  std::vector<bool> is_taken_;
  std::unordered_map<std::string_view, const file::Variable*> variables_;
  std::unordered_map<std::string, int64_t> all_reads_;
};

}  // namespace

file::Program read_program(const Bytes& content) {
  file::Program program;
  if (content.size() > std::numeric_limits<int>::max() ||
      !program.ParseFromArray(content.data(), static_cast<int>(content.size())) || program.blocks().empty()) {
    refuse_damaged("a Paddle program");
  }
  constexpr int64_t kMajor = 1'000'000;
  if (const int64_t version = program.version().number(); version < 0 || version >= 4 * kMajor) {
    throw Error(fmt::format("it was saved by Paddle {}.{}.{}, and Avocet reads Paddle 1, 2 and 3", version / kMajor,
                            version % kMajor / 1000, version % 1000),
                "export it with Paddle 3, or as ONNX");
  }
  return program;
}

SourceGraph to_source_graph(const file::Program& program) {
  Translator translator(program);
  SourceGraph source{.version = program.version().number()};
  std::multimap<int64_t, std::string> feeds;
  std::multimap<int64_t, std::string> fetches;
  for (SourceNode& node : translator.read_block(0, 0, nullptr)) {
    if (node.type == "feed" && node.outputs.size() == 1) {
      feeds.emplace(node.attributes.integer("col"), node.outputs[0].tensor);
    } else if (node.type == "fetch" && node.inputs.size() == 1) {
      fetches.emplace(node.attributes.integer("col"), node.inputs[0].tensor);
    } else {
      source.nodes.push_back(std::move(node));
    }
  }
  if (feeds.empty() && fetches.empty()) {
    throw Error("the program has no inputs", "export it with save_inference_model or paddle.jit.save");
  }
  for (const auto& [column, name] : feeds) source.inputs.push_back(translator.read_input(name));
  for (const auto& [column, name] : fetches) source.outputs.push_back(name);
  share_offsets(source);
  return source;
}

TensorType type_of(const file::TensorType& proto) {
  TensorType type{element_type(proto.element_type()), {proto.shape().begin(), proto.shape().end()}};
  for (int64_t& size : type.shape) size = std::max(size, kOpen);
  check_type(type);
  return type;
}

bool is_stored(const file::Variable& variable) {
  return variable.is_parameter() && variable.type().kind() == kDenseTensor && variable.name() != "feed" &&
         variable.name() != "fetch";
}

const file::Attribute* find_attribute(const file::Node& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes(), name, &file::Attribute::name);
  return found == node.attributes().end() ? nullptr : &*found;
}

const std::string* find_input(const file::Node& node, std::string_view slot) {
  const auto found = std::ranges::find(node.inputs(), slot, &file::Node::Slot::name);
  return found == node.inputs().end() || found->tensors().empty() ? nullptr : &found->tensors(0);
}

Attribute value_of(const file::Attribute& proto) {
  switch (kind_of(proto)) {
    case kInt:
      return Integers{proto.integer()};
    case kLong:
      return Integers{proto.long_integer()};
    case kBool:
      return Integers{proto.flag() ? 1 : 0};
    case kInts:
      return Integers(proto.integers().begin(), proto.integers().end());
    case kLongs:
      return Integers(proto.long_integers().begin(), proto.long_integers().end());
    case kBools:
      return Integers(proto.flags().begin(), proto.flags().end());
    case kFloat:
      return Reals{proto.real()};
    case kDouble:
      return Reals{proto.long_real()};
    case kFloats:
      return Reals(proto.reals().begin(), proto.reals().end());
    case kDoubles:
      return Reals(proto.doubles().begin(), proto.doubles().end());
    case kString:
      return proto.text();
    case kStrings:
      return std::vector<std::string>(proto.texts().begin(), proto.texts().end());
    case kScalar:
      return read_scalars(std::array{&proto.scalar()});
    case kScalars:
      return read_scalars({proto.scalars().data(), static_cast<size_t>(proto.scalars_size())});
    default:
      return {};
  }
}

void add_attribute(file::Node& node, const std::string& name, const Attribute& value) {
  file::Attribute& proto = *node.add_attributes();
  proto.set_name(name);
  AttributeKind kind = kBlocks;  // which nothing reads
  if (const auto* integers = std::get_if<Integers>(&value)) {
    kind = kLongs;
    proto.mutable_long_integers()->Add(integers->begin(), integers->end());
  } else if (const auto* reals = std::get_if<Reals>(&value)) {
    kind = kDoubles;
    proto.mutable_doubles()->Add(reals->begin(), reals->end());
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    kind = kString;
    proto.set_text(*text);
  }
  proto.set_kind(static_cast<int>(kind));
}

void add_slot(Slots& slots, std::string_view name, std::span<const std::string> tensors) {
  file::Node::Slot& slot = *slots.Add();
  slot.set_name(std::string(name));
  for (const std::string& tensor : tensors) slot.add_tensors(tensor);
}

file::Node& add_node(file::Block& block, std::string_view type, Arguments inputs, Arguments outputs) {
  file::Node& node = *block.add_nodes();
  node.set_type(std::string(type));
  for (const auto& [slot, tensor] : inputs) add_slot(*node.mutable_inputs(), slot, {&tensor, 1});
  for (const auto& [slot, tensor] : outputs) add_slot(*node.mutable_outputs(), slot, {&tensor, 1});
  return node;
}

}  // namespace avocet::importers::paddle
