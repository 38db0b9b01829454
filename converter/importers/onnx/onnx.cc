// Reads an ONNX file into a SourceGraph.
#include <charconv>

#include "base/files.h"
#include "converter/importers/formats.h"
#include "converter/importers/onnx/model.pb.h"
#include "converter/importers/onnx/operators.h"
#include "converter/importers/source_files.h"
#include "converter/importers/weights.h"

namespace avocet::importers::onnx {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kNewestOperatorSet = 29;
constexpr int64_t kFloat16 = 10;

const OperatorTable& operators() {
  static const OperatorTable table = make_table({arithmetic_operators(), layer_operators(), movement_operators()});
  return table;
}

bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

size_t parse_offset(const std::string& text) {
  size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || *end != '\0') fail("{} is not an offset or a length", quote(text));
  return value;
}

class TensorReader {
 public:
  TensorReader(fs::path model, const converter::ImportOptions& options) : model_(std::move(model)), options_(options) {}

  // Takes the raw elements out of `proto`, so that large weights are not held twice.
  Tensor read(file::Tensor& proto) {
    const bool is_half = proto.element_type() == kFloat16;
    const TensorType type{is_half ? DType::kInt16 : element_type(proto.element_type()),
                          {proto.shape().begin(), proto.shape().end()}};
    check_type(type);
    Tensor tensor = proto.is_external() == 1 ? read_external(proto, type) : read_embedded(proto, type);
    if (type.dtype == DType::kBool) {
      tensor = tensor.clone();
      for (std::byte& element : tensor.bytes().span()) element = std::byte{element != std::byte{0}};
    }
    return is_half ? from_float16(tensor) : tensor;
  }

 private:
  static Tensor read_embedded(file::Tensor& proto, const TensorType& type) {
    if (proto.has_raw()) {
      const std::shared_ptr<std::string> raw(proto.release_raw());
      return {type, Bytes(raw, reinterpret_cast<std::byte*>(raw->data()), raw->size())};
    }
    const auto copy = [&](const auto& list) {
      return Tensor(type, Bytes::copy_of(list.data(), list.size() * sizeof(*list.data())));
    };
    if (type.dtype == DType::kFloat32) return copy(proto.floats());
    if (type.dtype == DType::kFloat64) return copy(proto.doubles());
    if (type.dtype == DType::kInt64) return copy(proto.integers());
    const std::vector<int64_t> elements(proto.small_integers().begin(), proto.small_integers().end());
    require(std::ssize(elements) == element_count(type.shape), "its elements do not fill its shape");
    return Tensor::from_integers(type, elements);
  }

  Tensor read_external(const file::Tensor& proto, const TensorType& type) {
    std::string location;
    size_t offset = 0;
    for (const file::Tensor::Entry& entry : proto.external()) {
      if (entry.key() == "location") location = entry.value();
      if (entry.key() == "offset") offset = parse_offset(entry.value());
      if (entry.key() == "length") require(parse_offset(entry.value()) == type.byte_size(), "its length is wrong");
    }
    auto found = files_.find(location);
    if (found == files_.end()) {
      const bool is_named = !options_.weights.empty();
      const fs::path path = is_named ? options_.weights : file_within(model_.parent_path(), model_, location);
      if (!is_named && !fs::exists(path)) {
        if (options_.random_weights) return random_.make(type);
        refuse_missing_weights(fmt::format("there is no {} beside it", quote(location)));
      }
      require(!is_named || files_.empty(), "its weights are in several files, so --weights cannot name them");
      found = files_.emplace(location, read_source(path)).first;
    }
    const Bytes& data = found->second;
    if (offset > data.size() || type.byte_size() > data.size() - offset) {
      fail("the weights file {} is truncated: it ends after {} bytes", quote(location), data.size());
    }
    return {type, data.slice(offset, type.byte_size())};
  }

  fs::path model_;
  const converter::ImportOptions& options_;
  std::map<std::string, Bytes> files_;
  RandomWeights random_;
};

Attribute read_attribute(file::Attribute& proto, TensorReader& tensors) {
  enum Kind { kReal = 1, kInteger = 2, kText = 3, kTensor = 4, kReals = 6, kIntegers = 7 };
  switch (proto.kind()) {
    case kReal:
      return std::vector<double>{proto.real()};
    case kInteger:
      return std::vector<int64_t>{proto.integer()};
    case kText:
      return proto.text();
    case kTensor:
      return tensors.read(*proto.mutable_tensor());
    case kReals:
      return std::vector<double>(proto.reals().begin(), proto.reals().end());
    case kIntegers:
      return std::vector<int64_t>(proto.integers().begin(), proto.integers().end());
    default:
      return {};
  }
}

SourceNode read_node(file::Node& proto, TensorReader& tensors) {
  SourceNode node{.name = proto.name().empty() && !proto.outputs().empty() ? proto.outputs(0) : proto.name(),
                  .type = is_standard(proto.domain()) ? proto.type() : proto.domain() + "." + proto.type()};
  for (const std::string& name : proto.inputs()) node.inputs.push_back({.tensor = name});
  for (const std::string& name : proto.outputs()) node.outputs.push_back({.tensor = name});
  if (!operators().contains(node.type)) return node;
  with_context(node.type + " " + quote(node.name), [&] {
    for (file::Attribute& attribute : *proto.mutable_attributes()) {
      node.attributes.set(attribute.name(), read_attribute(attribute, tensors));
    }
  });
  return node;
}

DType port_type(const file::Port& port) {
  require(port.type().has_tensor(), "only tensors are supported, not sequences, maps or optional values");
  return element_type(port.type().tensor().element_type());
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

// float16 constants are widened, which must not change the type of a result unnoticed.
void check_output_types(const file::Graph& proto, const Graph& graph) {
  for (int i = 0; i < proto.outputs_size(); ++i) {
    const file::Port& port = proto.outputs(i);
    if (port.type().tensor().element_type() == 0) continue;
    with_context("output " + quote(port.name()), [&] {
      const DType actual = graph.type(graph.outputs[i].value).dtype;
      require(port_type(port) == actual, "it is declared {}, but is {}", name_of(port_type(port)), name_of(actual));
    });
  }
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

DType element_type(int64_t number) {
  static const std::map<int64_t, DType> supported = {{1, DType::kFloat32}, {2, DType::kUint8},   {3, DType::kInt8},
                                                     {5, DType::kInt16},   {6, DType::kInt32},   {7, DType::kInt64},
                                                     {9, DType::kBool},    {11, DType::kFloat64}};
  static const std::map<int64_t, const char*> others = {{4, "uint16"},      {8, "string"},   {kFloat16, "float16"},
                                                        {12, "uint32"},     {13, "uint64"},  {14, "complex64"},
                                                        {15, "complex128"}, {16, "bfloat16"}};
  if (supported.contains(number)) return supported.at(number);
  throw Error(fmt::format("the element type {} is not supported",
                          others.contains(number) ? others.at(number) : std::to_string(number)),
              number == kFloat16 ? "export the model in float32" : "");
}

Model read(const fs::path& file, const converter::ImportOptions& options) {
  file::Model model = parse(file);
  file::Graph& proto = *model.mutable_graph();
  TensorReader tensors(file, options);
  std::unordered_map<std::string_view, file::Tensor*> initializers;
  for (file::Tensor& tensor : *proto.mutable_initializers()) initializers[tensor.name()] = &tensor;

  const auto is_external = [](const file::Tensor& tensor) { return tensor.is_external() == 1; };
  if (!options.weights.empty() && std::ranges::none_of(proto.initializers(), is_external)) {
    throw Error("it holds its own weights", "leave out --weights");
  }

  SourceGraph source{.version = operator_set(model)};
  source.find_weights = [&](const std::string& name) -> std::optional<Tensor> {
    if (!initializers.contains(name)) return std::nullopt;
    return with_context("tensor " + quote(name), [&] { return tensors.read(*initializers.at(name)); });
  };
  for (const file::Port& port : proto.inputs()) {
    if (!initializers.contains(port.name())) source.inputs.push_back(read_input(port));
  }
  for (const file::Port& port : proto.outputs()) source.outputs.push_back(port.name());
  for (file::Node& node : *proto.mutable_nodes()) source.nodes.push_back(read_node(node, tensors));

  Model result{.graph = lower_graph(source, operators(), options)};
  if (options.outputs.empty()) check_output_types(proto, result.graph);
  return result;
}

Listing list_operators() { return list_table(operators()); }

}  // namespace avocet::importers::onnx
