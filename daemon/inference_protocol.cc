#include "daemon/inference_protocol.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "base/error.h"
#include "proto/inference.pb.h"

namespace avocet::daemon {
namespace {

static_assert(std::endian::native == std::endian::little, "raw contents are little-endian");

using InputMessage = inference::ModelInferRequest::InferInputTensor;
using Parameters = google::protobuf::Map<std::string, inference::InferParameter>;

template <typename... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw InvalidInput(fmt::format(format, std::forward<Args>(args)...));
}

const char* datatype_name(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return "FP32";
    case DType::kFloat64:
      return "FP64";
    case DType::kInt8:
      return "INT8";
    case DType::kUint8:
      return "UINT8";
    case DType::kInt16:
      return "INT16";
    case DType::kInt32:
      return "INT32";
    case DType::kInt64:
      return "INT64";
    case DType::kFloat16:
      return "FP16";
    case DType::kUint16:
      return "UINT16";
    case DType::kUint32:
      return "UINT32";
    case DType::kUint64:
      return "UINT64";
    case DType::kBool:
      break;
  }
  return "BOOL";
}

size_t port_index(const std::vector<Port>& ports, const std::string& name, std::string_view role) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found != ports.end()) return found - ports.begin();
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(quote(port.name));
  refuse("the model has no {} {}; it has {}", role, quote(name), fmt::join(names, ", "));
}

// These change where the elements are or what they mean, so ignoring one would give a wrong answer.
void refuse_extensions(const Parameters& parameters) {
  if (parameters.empty()) return;
  for (const char* name : {"shared_memory_region", "classification"}) {
    if (parameters.contains(name)) refuse("the parameter {} belongs to an extension that is not supported", name);
  }
}

TensorType checked_type(const InputMessage& input, const TensorType& declared) {
  if (input.datatype() != datatype_name(declared.dtype)) {
    refuse("its datatype is {}, but the model takes {}", quote(input.datatype()), datatype_name(declared.dtype));
  }
  if (input.shape_size() > kMaxRank) refuse("it has {} dimensions; the limit is {}", input.shape_size(), kMaxRank);
  TensorType type = declared;
  type.shape.assign(input.shape().begin(), input.shape().end());
  double elements = 1;
  for (const int64_t size : type.shape) {
    if (size < 0) refuse("its shape has the negative size {}", size);
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (!compatible(type.shape, declared.shape)) {
    refuse("its shape is {}, but the model takes {}", to_string(type.shape), to_string(declared.shape));
  }
  if (elements > kMaxElements) refuse("its shape {} has more than {} elements", to_string(type.shape), kMaxElements);
  return type;
}

Tensor from_raw(TensorType type, const std::string& raw) {
  if (raw.size() != type.byte_size()) {
    refuse("it has {} bytes, but {} needs {}", raw.size(), to_string(type), type.byte_size());
  }
  if (type.dtype == DType::kBool && std::ranges::any_of(raw, [](unsigned char byte) { return byte > 1; })) {
    refuse("it has a BOOL element that is neither 0 nor 1");
  }
  return {std::move(type), Bytes::borrow(raw.data(), raw.size())};
}

template <typename Element, typename Wire>
Tensor from_list(TensorType type, const google::protobuf::RepeatedField<Wire>& list, std::string_view field) {
  if (list.size() != element_count(type.shape)) {
    refuse("{} has {} elements, but {} needs {}", field, list.size(), to_string(type), element_count(type.shape));
  }
  Tensor tensor(std::move(type));
  Element* element = tensor.elements<Element>().data();
  for (const Wire value : list) {
    if constexpr (!std::is_same_v<Element, Wire>) {
      if (!std::in_range<Element>(value)) refuse("{} does not fit {}", value, datatype_name(tensor.dtype()));
    }
    *element++ = static_cast<Element>(value);
  }
  return tensor;
}

Tensor from_contents(TensorType type, const inference::InferTensorContents& contents) {
  switch (type.dtype) {
    case DType::kFloat32:
      return from_list<float>(std::move(type), contents.fp32_contents(), "fp32_contents");
    case DType::kFloat64:
      return from_list<double>(std::move(type), contents.fp64_contents(), "fp64_contents");
    case DType::kInt8:
      return from_list<int8_t>(std::move(type), contents.int_contents(), "int_contents");
    case DType::kUint8:
      return from_list<uint8_t>(std::move(type), contents.uint_contents(), "uint_contents");
    case DType::kInt16:
      return from_list<int16_t>(std::move(type), contents.int_contents(), "int_contents");
    case DType::kInt32:
      return from_list<int32_t>(std::move(type), contents.int_contents(), "int_contents");
    case DType::kInt64:
      return from_list<int64_t>(std::move(type), contents.int64_contents(), "int64_contents");
    case DType::kFloat16:
      refuse("the protocol carries FP16 only in raw_input_contents");
    case DType::kUint16:
      return from_list<uint16_t>(std::move(type), contents.uint_contents(), "uint_contents");
    case DType::kUint32:
      return from_list<uint32_t>(std::move(type), contents.uint_contents(), "uint_contents");
    case DType::kUint64:
      return from_list<uint64_t>(std::move(type), contents.uint64_contents(), "uint64_contents");
    case DType::kBool:
      break;
  }
  return from_list<bool>(std::move(type), contents.bool_contents(), "bool_contents");
}

Tensor read_input(const inference::ModelInferRequest& request, int position, const TensorType& declared) {
  const InputMessage& input = request.inputs(position);
  refuse_extensions(input.parameters());
  TensorType type = checked_type(input, declared);
  if (request.raw_input_contents().empty()) return from_contents(std::move(type), input.contents());
  if (input.contents().ByteSizeLong() > 0) refuse("it has contents although the request has raw_input_contents");
  return from_raw(std::move(type), request.raw_input_contents(position));
}

template <typename Message>
void describe_tensor(const std::string& name, const TensorType& type, Message& message) {
  message.set_name(name);
  message.set_datatype(datatype_name(type.dtype));
  message.mutable_shape()->Add(type.shape.begin(), type.shape.end());
}

}  // namespace

void describe_ports(const Graph& graph, inference::ModelMetadataResponse& response) {
  static_assert(kOpen == -1, "the protocol's open dimension");
  for (const Port& port : graph.inputs) describe_tensor(port.name, graph.type(port.value), *response.add_inputs());
  for (const Port& port : graph.outputs) describe_tensor(port.name, graph.type(port.value), *response.add_outputs());
}

std::vector<Tensor> read_inputs(const Graph& graph, const inference::ModelInferRequest& request) {
  const int raw_count = request.raw_input_contents_size();
  if (raw_count != 0 && raw_count != request.inputs_size()) {
    refuse("the request has {} inputs but {} raw_input_contents", request.inputs_size(), raw_count);
  }
  std::vector<Tensor> tensors(graph.inputs.size());
  std::vector<bool> given(graph.inputs.size());
  for (int position = 0; position < request.inputs_size(); ++position) {
    const std::string& name = request.inputs(position).name();
    const size_t index = port_index(graph.inputs, name, "input");
    if (given[index]) refuse("input {} is given twice", quote(name));
    given[index] = true;
    try {
      tensors[index] = read_input(request, position, graph.type(graph.inputs[index].value));
    } catch (Error& error) {
      error.add_context("input " + quote(name));
      throw;
    }
  }
  for (size_t index = 0; index < given.size(); ++index) {
    if (!given[index]) refuse("input {} is missing", quote(graph.inputs[index].name));
  }
  return tensors;
}

std::vector<size_t> requested_outputs(const Graph& graph, const inference::ModelInferRequest& request) {
  std::vector<size_t> indices;
  for (const auto& output : request.outputs()) {
    refuse_extensions(output.parameters());
    const size_t index = port_index(graph.outputs, output.name(), "output");
    if (std::ranges::count(indices, index) > 0) refuse("output {} is requested twice", quote(output.name()));
    indices.push_back(index);
  }
  if (indices.empty()) {
    indices.resize(graph.outputs.size());
    std::iota(indices.begin(), indices.end(), 0);
  }
  return indices;
}

void write_outputs(const Graph& graph, std::span<const Tensor> outputs, std::span<const size_t> requested,
                   inference::ModelInferResponse& response) {
  for (const size_t index : requested) {
    const Tensor& tensor = outputs[index];
    describe_tensor(graph.outputs[index].name, tensor.type(), *response.add_outputs());
    response.add_raw_output_contents(tensor.bytes().data(), tensor.bytes().size());
  }
}

}  // namespace avocet::daemon
