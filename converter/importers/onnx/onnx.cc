// Reads an ONNX file into a SourceGraph.
#include <set>

#include "base/files.h"
#include "converter/importers/formats.h"
#include "converter/importers/onnx/metadata.h"
#include "converter/importers/onnx/operators.h"
#include "converter/importers/onnx/tensors.h"
#include "converter/importers/source_files.h"

namespace avocet::importers::onnx {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kNewestOperatorSet = 29;

// Functions that call each other can multiply a small file into any number of nodes.
constexpr int64_t kMaxInlinedNodes = 1'000'000;
constexpr int kMaxCallDepth = 32;

const OperatorTable& operators() {
  static const OperatorTable table = make_table(
      {arithmetic_operators(), attention_operators(), control_operators(), encoding_operators(), layer_operators(),
       movement_operators(), quantised_operators(), reduction_operators(), sampling_operators(), signal_operators()});
  return table;
}

bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string type_of(const file::Node& node) {
  const bool is_plain = is_standard(node.domain()) || has_word("org.pytorch._caffe2 _caffe2 caffe2", node.domain());
  return is_plain ? node.type() : node.domain() + "." + node.type();
}

// What a call gives to the nodes of its function.
struct Call {
  std::map<std::string, const file::Attribute*> attributes;
  std::set<std::string> absent_inputs;
};

// Puts a call's attributes in place of the references to them, and leaves out the inputs that it does not give.
void bind(file::Node& node, const Call& call) {
  for (std::string& input : *node.mutable_inputs()) {
    if (call.absent_inputs.contains(input)) input.clear();
  }
  for (int i = node.attributes_size() - 1; i >= 0; --i) {
    file::Attribute& attribute = *node.mutable_attributes(i);
    const auto given = call.attributes.find(attribute.reference());
    if (attribute.reference().empty()) {
      if (!attribute.has_graph()) continue;
      for (file::Node& inner : *attribute.mutable_graph()->mutable_nodes()) bind(inner, call);
    } else if (given == call.attributes.end()) {
      node.mutable_attributes()->DeleteSubrange(i, 1);
    } else {
      const std::string name = attribute.name();
      (attribute = *given->second).set_name(name);
    }
  }
}

class NodeReader {
 public:
  NodeReader(const file::Model& model, TensorReader& tensors) : tensors_(tensors) {
    for (const file::Function& function : model.functions()) {
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
    }
  }

  std::vector<SourceNode> read_nodes(file::Graph& graph, int depth) {
    for (const file::Tensor& tensor : graph.initializers()) {
      if (tensor.element_type() == kInt4 || tensor.element_type() == kUint4)
        nibble_types_[tensor.name()] = tensor.element_type();
    }
    std::vector<SourceNode> nodes;
    nodes.reserve(graph.nodes_size());
    for (file::Node& node : *graph.mutable_nodes()) nodes.push_back(read_node(node, depth));
    return nodes;
  }

 private:
  SourceNode read_node(file::Node& proto, int depth) {
    SourceNode node{.name = proto.name().empty() && !proto.outputs().empty() ? proto.outputs(0) : proto.name(),
                    .type = type_of(proto)};
    for (const std::string& name : proto.inputs()) node.inputs.push_back({.tensor = name});
    for (const std::string& name : proto.outputs()) node.outputs.push_back({.tensor = name});
    with_context(node.type + " " + quote(node.name), [&] {
      const auto function = functions_.find({proto.domain(), proto.type(), proto.overload()});
      if (function != functions_.end()) return inline_function(*function->second, proto, node, depth);
      if (operators().contains(node.type)) read_attributes(proto, node, depth);
    });
    return node;
  }

  void read_attributes(file::Node& proto, SourceNode& node, int depth) {
    for (file::Attribute& attribute : *proto.mutable_attributes()) {
      if (attribute.has_graph()) {
        node.attributes.set(attribute.name(), std::vector<int64_t>{std::ssize(node.blocks)});
        node.blocks.push_back(read_block(*attribute.mutable_graph(), depth));
      } else {
        node.attributes.set(attribute.name(), read_attribute(attribute));
      }
    }
    // A zero point's type is the result's, and a 4-bit one is about to be widened.
    if (node.type.ends_with("QuantizeLinear") && proto.inputs_size() > 2 && nibble_types_.contains(proto.inputs(2))) {
      node.attributes.set("zero_point_type", std::vector<int64_t>{nibble_types_.at(proto.inputs(2))});
    }
  }

  Attribute read_attribute(file::Attribute& proto) {
    enum Kind { kReal = 1, kInteger, kText, kTensor, kReals = 6, kIntegers, kTexts, kSparseTensor = 11 };
    switch (proto.kind()) {
      case kReal:
        return std::vector<double>{proto.real()};
      case kInteger:
        return std::vector<int64_t>{proto.integer()};
      case kText:
        return proto.text();
      case kTensor:
        stored_type(proto.tensor().element_type());
        return tensors_.read(*proto.mutable_tensor());
      case kReals:
        return std::vector<double>(proto.reals().begin(), proto.reals().end());
      case kIntegers:
        return std::vector<int64_t>(proto.integers().begin(), proto.integers().end());
      case kTexts:
        return std::vector<std::string>(proto.texts().begin(), proto.texts().end());
      case kSparseTensor:
        return tensors_.read(*proto.mutable_sparse_tensor());
      default:
        return {};
    }
  }

  // Its initializers become Constant nodes, since other blocks may use their names.
  SourceBlock read_block(file::Graph& graph, int depth) {
    SourceBlock block{.nodes = read_nodes(graph, depth)};
    for (const file::Port& port : graph.inputs()) block.inputs.push_back(port.name());
    for (const file::Port& port : graph.outputs()) block.outputs.push_back(port.name());
    std::vector<SourceNode> constants;
    const auto add_constant = [&](const std::string& name, auto& proto) {
      constants.push_back({.name = name, .type = "Constant", .outputs = {{.tensor = name}}});
      constants.back().attributes.set("value", tensors_.read(proto));
      std::erase(block.inputs, name);
    };
    for (file::Tensor& tensor : *graph.mutable_initializers()) add_constant(tensor.name(), tensor);
    for (file::SparseTensor& tensor : *graph.mutable_sparse_initializers())
      add_constant(tensor.values().name(), tensor);
    block.nodes.insert(block.nodes.begin(), constants.begin(), constants.end());
    return block;
  }

  void inline_function(const file::Function& function, const file::Node& proto, SourceNode& node, int depth) {
    require(depth < kMaxCallDepth, "its functions call each other more than {} deep", kMaxCallDepth);
    require(proto.inputs_size() <= function.inputs_size(), "its function takes only {} inputs", function.inputs_size());
    Call call;
    for (const file::Attribute& attribute : function.defaults()) call.attributes[attribute.name()] = &attribute;
    for (const file::Attribute& attribute : proto.attributes()) call.attributes[attribute.name()] = &attribute;
    SourceBlock block{.outputs = {function.outputs().begin(), function.outputs().end()}};
    for (int i = 0; i < function.inputs_size(); ++i) {
      if (i < proto.inputs_size() && !proto.inputs(i).empty()) {
        block.inputs.push_back(function.inputs(i));
      } else {
        call.absent_inputs.insert(function.inputs(i));
      }
    }
    for (file::Node inner : function.nodes()) {
      require(++inlined_nodes_ <= kMaxInlinedNodes, "its functions expand to more than {} nodes", kMaxInlinedNodes);
      bind(inner, call);
      SourceNode& added = block.nodes.emplace_back(read_node(inner, depth + 1));
      added.name = node.name + "/" + added.name;
    }
    node.type = kCall;
    std::erase_if(node.inputs, [](const Argument& input) { return input.tensor.empty(); });
    node.blocks.push_back(std::move(block));
  }

  TensorReader& tensors_;
  std::map<std::array<std::string, 3>, const file::Function*> functions_;
  std::map<std::string, int64_t> nibble_types_;
  int64_t inlined_nodes_ = 0;
};

DType port_type(const file::Port& port) {
  require(port.type().has_tensor(), "only tensors are supported, not sequences, maps or optional values");
  return stored_type(port.type().tensor().element_type());
}

SourceInput read_input(const file::Port& port) {
  SourceInput input{port.name(), with_context("input " + quote(port.name()), [&] { return port_type(port); })};
  if (!port.type().tensor().has_shape()) return input;
  input.shape.emplace();
  for (const file::Port::Dimension& dimension : port.type().tensor().shape().dimensions()) {
    input.shape->push_back(dimension.has_size() && dimension.size() >= 0 ? dimension.size() : kOpen);
  }
  return input;
}

ValueId widen_input(Builder& b, ValueId input) {
  return b.type(input).dtype == DType::kFloat16 ? lowering::cast(b, input, DType::kFloat32) : input;
}

// An output that is not declared keeps the type that it has.
ValueId narrow_output(Builder& b, const Variable& output, const file::Port* port) {
  require(output.is_tensor(), "only tensors are supported, not sequences, maps or optional values");
  if (port == nullptr || !port->has_type() ||
      (port->type().has_tensor() && port->type().tensor().element_type() == 0)) {
    return output.tensor();
  }
  const DType declared = port_type(*port);
  const DType actual = b.type(output.tensor()).dtype;
  require(element_type(port->type().tensor().element_type()) == actual, "it is declared {}, but is {}",
          name_of(declared), name_of(actual));
  return lowering::cast(b, output.tensor(), declared);
}

int64_t operator_set(const file::Model& model) {
  for (const file::OperatorSet& set : model.operator_sets()) {
    if (!is_standard(set.domain())) continue;
    if (set.version() > 0 && set.version() <= kNewestOperatorSet) return set.version();
    throw Error(
        fmt::format("it uses operator set {}, and Avocet reads those up to {}", set.version(), kNewestOperatorSet),
        "export it again with another opset, or use onnx.version_converter");
  }
  return kNewestOperatorSet;
}

file::Model parse(const fs::path& path) {
  const Bytes content = map_file(path);
  if (content.size() > std::numeric_limits<int>::max()) {
    throw Error("an ONNX file holds at most 2 GiB", "save it with its weights as external data");
  }
  file::Model model;
  if (!model.ParseFromArray(content.data(), static_cast<int>(content.size())) || !model.has_graph() ||
      model.operator_sets().empty()) {
    refuse_damaged("an ONNX model");
  }
  return model;
}

}  // namespace

Model read(const fs::path& file, const converter::ImportOptions& options) {
  file::Model model = parse(file);
  file::Graph& proto = *model.mutable_graph();
  TensorReader tensors(file, options);
  std::unordered_map<std::string_view, std::function<Tensor()>> initializers;
  for (file::Tensor& tensor : *proto.mutable_initializers())
    initializers[tensor.name()] = [&] { return tensors.read(tensor); };
  for (file::SparseTensor& tensor : *proto.mutable_sparse_initializers()) {
    initializers[tensor.values().name()] = [&] { return tensors.read(tensor); };
  }

  const auto is_external = [](const file::Tensor& tensor) { return tensor.is_external() == 1; };
  if (!options.weights.empty() && std::ranges::none_of(proto.initializers(), is_external)) {
    throw Error("it holds its own weights", "leave out --weights");
  }

  SourceGraph source{.version = operator_set(model), .adapt_input = widen_input};
  source.find_weights = [&](const std::string& name) -> std::optional<Tensor> {
    if (!initializers.contains(name)) return std::nullopt;
    return with_context("tensor " + quote(name), initializers.at(name));
  };
  for (const file::Port& port : proto.inputs()) {
    if (!initializers.contains(port.name())) source.inputs.push_back(read_input(port));
  }
  std::unordered_map<std::string, const file::Port*> outputs;
  for (const file::Port& port : proto.outputs()) {
    source.outputs.push_back(port.name());
    outputs[port.name()] = &port;
  }
  source.add_output = [&](Builder& b, const std::string& name, const Variable& output) {
    b.output(name, narrow_output(b, output, outputs[name]));
  };
  source.nodes = NodeReader(model, tensors).read_nodes(proto, 0);

  Model result{.graph = lower_graph(source, operators(), options)};
  Metadata metadata;
  for (const file::Entry& entry : model.metadata()) metadata[entry.key()] = entry.value();
  result.recipe = find_recipe(file, metadata, result.graph);
  return result;
}

Listing list_operators() {
  Listing listing = list_table(operators());
  mark_stand_ins(listing,
                 "Int8Add Int8AveragePool Int8Conv Int8ConvRelu Int8Dequantize Int8GivenIntTensorFill "
                 "Int8GivenTensorFill Int8Quantize Int8Transpose BiasAdd ConvRelu ScatterNdUpdate Splice adder_f");
  return listing;
}

}  // namespace avocet::importers::onnx
