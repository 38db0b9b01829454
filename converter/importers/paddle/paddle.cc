// Reads a Paddle 1 or 2 program and its parameters into a SourceGraph.
#include "base/files.h"
#include "converter/importers/formats.h"
#include "converter/importers/paddle/operators.h"
#include "converter/importers/paddle/program.pb.h"
#include "converter/importers/source_files.h"
#include "converter/importers/weights.h"

namespace avocet::importers::paddle {
namespace {

namespace fs = std::filesystem;

// Paddle writes these on any node. They choose a kernel, or serve training, debugging or quantisation tools.
constexpr std::string_view kBookkeeping =
    "op_callstack op_device op_namescope op_role op_role_var is_test use_cudnn use_mkldnn use_quantizer use_addto "
    "mkldnn_data_type exhaustive_search workspace_size_MB force_fp32_output force_cpu with_quant_attr out_threshold "
    "Scale_in Scale_in_eltwise Scale_out Scale_weights Scale_x Scale_y scale_out scale_x scale_y x_data_format "
    "y_data_format fuse_alpha fuse_beta fuse_brelu_threshold struct_name";

// Switches for fusions in other runtimes, which an exported model leaves off.
constexpr std::string_view kFusions =
    "fuse_activation fuse_brelu fuse_relu fuse_relu_before_depthwise_conv fuse_residual_connection fuse_with_relu "
    "fused_reshape_Out fused_reshape_X fused_reshape_Y fused_transpose_Out fused_transpose_X fused_transpose_Y";

using Variables = std::map<std::string, const file::Variable*>;

const OperatorTable& operators() {
  static const OperatorTable table =
      make_table({arithmetic_operators(), detection_operators(), layer_operators(), movement_operators()});
  return table;
}

Attribute read_scalars(std::span<const file::Attribute::Scalar* const> scalars) {
  std::vector<int64_t> integers;
  std::vector<double> reals;
  for (const file::Attribute::Scalar* scalar : scalars) {
    const int64_t whole = scalar->flag() ? 1 : scalar->integer();
    if (!scalar->has_real()) integers.push_back(whole);
    reals.push_back(scalar->has_real() ? scalar->real() : static_cast<double>(whole));
  }
  return integers.size() == reals.size() ? Attribute(integers) : Attribute(reals);
}

Attribute read_attribute(const file::Attribute& proto) {
  enum Kind { kInt, kFloat, kString, kInts, kFloats, kBool = 6, kBools, kLong = 9, kLongs = 11, kDoubles };
  enum LaterKind { kDouble = 15, kScalar, kScalars };
  using Integers = std::vector<int64_t>;
  using Reals = std::vector<double>;
  switch (proto.kind()) {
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
    case kScalar:
      return read_scalars(std::array{&proto.scalar()});
    case kScalars:
      return read_scalars({proto.scalars().data(), static_cast<size_t>(proto.scalars_size())});
    default:
      return {};
  }
}

bool is_off(const file::Attribute& proto) {
  return !proto.flag() && proto.integer() == 0 && proto.text().empty() && proto.integers().empty();
}

SourceNode read_node(const file::Node& proto, const Variables& variables) {
  SourceNode node{.type = proto.type()};
  for (const file::Node::Slot& slot : proto.inputs()) {
    for (const std::string& name : slot.tensors()) node.inputs.push_back({slot.name(), name});
  }
  for (const file::Node::Slot& slot : proto.outputs()) {
    for (const std::string& name : slot.tensors()) {
      // Paddle had no scalars before 2.5.
      const bool is_list = variables.contains(name) && variables.at(name)->type().dense().tensor().shape_size() == 1;
      node.outputs.push_back({slot.name(), name, is_list});
      // Nodes have no names, so each goes by that of its main result, which is also what --output takes.
      if (node.name.empty() || has_word("Out Output Y", slot.name())) node.name = name;
    }
  }
  for (const file::Attribute& attribute : proto.attributes()) {
    if (has_word(kBookkeeping, attribute.name()) || (has_word(kFusions, attribute.name()) && is_off(attribute)))
      continue;
    node.attributes.set(attribute.name(), read_attribute(attribute));
  }
  return node;
}

TensorType type_of(const file::TensorType& proto) {
  TensorType type{element_type(proto.element_type()), {proto.shape().begin(), proto.shape().end()}};
  for (int64_t& size : type.shape) size = std::max(size, kOpen);
  check_type(type);
  return type;
}

TensorType type_of(const file::Variable& variable) {
  return with_context("tensor " + quote(variable.name()), [&] { return type_of(variable.type().dense().tensor()); });
}

// A stored tensor is a version, its sequence offsets, another version, its type and its elements.
Tensor read_parameter(WeightReader& reader, const file::Variable& variable) {
  const auto check = [&](bool condition) {
    if (!condition) reader.mismatch(fmt::format("it has no tensor where {} should be", quote(variable.name())));
  };
  check(reader.int32() == 0);
  for (int64_t levels = reader.int64(); levels > 0; --levels) reader.take(reader.int64());
  check(reader.int32() == 0);
  const Bytes header = reader.take(reader.int32());
  file::TensorType stored;
  check(stored.ParseFromArray(header.data(), static_cast<int>(header.size())));
  const TensorType type = type_of(stored);
  const TensorType declared = type_of(variable);
  if (type.dtype != declared.dtype || !compatible(type.shape, declared.shape)) {
    reader.mismatch(fmt::format("{} is {}, not {}", quote(variable.name()), to_string(type), to_string(declared)));
  }
  Tensor tensor = reader.take(type);
  if (type.dtype != DType::kBool) return tensor;
  return Tensor::from_integers(type, Tensor({DType::kUint8, type.shape}, tensor.bytes()).to_integers());
}

// Finds the parameters: all in one file, in the order of their names, or each in a file with its name.
class Parameters {
 public:
  Parameters(const fs::path& program, const Variables& variables, const converter::ImportOptions& options)
      : program_(program), variables_(variables), folder_(program.parent_path()), random_(options.random_weights) {
    if (fs::is_directory(options.weights)) {
      folder_ = options.weights;
    } else if (!options.weights.empty()) {
      combined_file_ = options.weights;
    } else if (program.has_extension()) {
      combined_file_ = namesake(program, ".pdiparams");
    }
    for (const char* name : {"__params__", "params"}) {
      if (!combined_file_ && fs::is_regular_file(folder_ / name)) combined_file_ = folder_ / name;
    }
  }

  std::optional<Tensor> find(const std::string& name) {
    if (!variables_.contains(name) || !is_stored(*variables_.at(name))) return std::nullopt;
    const file::Variable& variable = *variables_.at(name);
    if (combined_file_) {
      if (combined_.empty()) read_combined();
      return combined_.at(name);
    }
    const fs::path path = file_within(folder_, program_, name);
    if (!fs::exists(path)) {
      if (random_) return generator_.make(type_of(variable));
      refuse_missing_weights(fmt::format("there is no .pdiparams or __params__ file, and none named {}", quote(name)));
    }
    WeightReader reader(path);
    Tensor tensor = read_parameter(reader, variable);
    reader.finish();
    return tensor;
  }

 private:
  static bool is_stored(const file::Variable& variable) {
    return variable.is_parameter() && variable.type().has_dense();
  }

  void read_combined() {
    WeightReader reader(*combined_file_);
    for (const auto& [name, variable] : variables_) {
      if (is_stored(*variable)) combined_[name] = read_parameter(reader, *variable);
    }
    reader.finish();
  }

  const fs::path& program_;
  const Variables& variables_;
  fs::path folder_;
  std::optional<fs::path> combined_file_;
  std::map<std::string, Tensor> combined_;
  bool random_;
  RandomWeights generator_;
};

}  // namespace

DType element_type(int64_t number) {
  static const std::map<int64_t, DType> types = {{0, DType::kBool},   {1, DType::kInt16},   {2, DType::kInt32},
                                                 {3, DType::kInt64},  {5, DType::kFloat32}, {6, DType::kFloat64},
                                                 {20, DType::kUint8}, {21, DType::kInt8}};
  if (number == 4) throw Error("the element type float16 is not supported", "export the model in float32");
  require(types.contains(number), "the element type {} is not supported", number);
  return types.at(number);
}

Model read(const fs::path& file, const converter::ImportOptions& options) {
  const Bytes content = map_file(file);
  file::Program program;
  if (content.size() > std::numeric_limits<int>::max() ||
      !program.ParseFromArray(content.data(), static_cast<int>(content.size())) || program.blocks().empty()) {
    refuse_damaged("a Paddle program");
  }
  Variables variables;
  for (const file::Variable& variable : program.blocks(0).variables()) variables[variable.name()] = &variable;

  SourceGraph source;
  std::multimap<int64_t, std::string> feeds;
  std::multimap<int64_t, std::string> fetches;
  for (const file::Node& proto : program.blocks(0).nodes()) {
    SourceNode node = read_node(proto, variables);
    if (node.type == "feed" && node.outputs.size() == 1) {
      feeds.emplace(node.attributes.integer("col"), node.outputs[0].tensor);
    } else if (node.type == "fetch" && node.inputs.size() == 1) {
      fetches.emplace(node.attributes.integer("col"), node.inputs[0].tensor);
    } else {
      source.nodes.push_back(std::move(node));
    }
  }
  if (feeds.empty()) throw Error("the program has no inputs", "export it with save_inference_model or paddle.jit.save");
  for (const auto& [column, name] : feeds) {
    if (!variables.contains(name)) fail("the input {} is not declared", quote(name));
    TensorType type = type_of(*variables.at(name));
    source.inputs.push_back({name, type.dtype, std::move(type.shape)});
  }
  for (const auto& [column, name] : fetches) source.outputs.push_back(name);

  Parameters parameters(file, variables, options);
  source.find_weights = [&](const std::string& name) { return parameters.find(name); };
  return {.graph = lower_graph(source, operators(), options)};
}

Listing list_operators() { return list_table(operators()); }

}  // namespace avocet::importers::paddle
