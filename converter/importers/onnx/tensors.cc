#include "converter/importers/onnx/tensors.h"

#include <bit>
#include <charconv>

#include "base/error.h"
#include "converter/importers/source_files.h"
#include "graph/shape_rules.h"

namespace avocet::importers::onnx {
namespace {

namespace fs = std::filesystem;

// In the order of ONNX's numbers.
constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"undefined", "float32",    "uint8",      "int8",         "uint16",         "int16",      "int32",
     "int64",     "string",     "bool",       "float16",      "float64",        "uint32",     "uint64",
     "complex64", "complex128", "bfloat16",   "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
     "uint4",     "int4",       "float4e2m1", "float8e8m0"});

size_t parse_offset(const std::string& text) {
  size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || *end != '\0') fail("{} is not an offset or a length", quote(text));
  return value;
}

// The elements as the file packs them.
TensorType packed_type(int64_t number, Shape shape) {
  if (number == kInt4 || number == kUint4) return {DType::kUint8, {(element_count(shape) + 1) / 2}};
  const bool is_short = number == kBfloat16 || stored_type(number) == DType::kFloat16;
  return {is_short ? DType::kUint16 : stored_type(number), std::move(shape)};
}

Tensor read_embedded(file::Tensor& proto, const TensorType& type) {
  if (proto.has_raw()) {
    const std::shared_ptr<std::string> raw(proto.release_raw());
    return {type, Bytes(raw, reinterpret_cast<std::byte*>(raw->data()), raw->size())};
  }
  const auto copy = [&](const auto& list) {
    return Tensor(type, Bytes::copy_of(list.data(), list.size() * sizeof(*list.data())));
  };
  const auto narrow = [&](const auto& list) {
    require(list.size() == element_count(type.shape), "its elements do not fill its shape");
    return Tensor::from_integers(type, std::vector<int64_t>(list.begin(), list.end()));
  };
  if (type.dtype == DType::kFloat32) return copy(proto.floats());
  if (type.dtype == DType::kFloat64) return copy(proto.doubles());
  if (type.dtype == DType::kInt64) return copy(proto.integers());
  const bool is_unsigned = type.dtype == DType::kUint32 || type.dtype == DType::kUint64;
  return is_unsigned ? narrow(proto.unsigned_integers()) : narrow(proto.small_integers());
}

Tensor unpack_nibbles(const Tensor& packed, const Shape& shape, bool is_signed) {
  const Tensor wide({is_signed ? DType::kInt8 : DType::kUint8, shape});
  for (int64_t i = 0; i < wide.size(); ++i) {
    const int nibble = packed.elements<uint8_t>()[i / 2] >> (i % 2 * 4) & 15;
    wide.bytes().data()[i] = static_cast<std::byte>(is_signed && nibble > 7 ? nibble - 16 : nibble);
  }
  return wide;
}

Tensor widen_shorts(const Tensor& bits, bool is_brain_float) {
  const Tensor wide({.shape = bits.shape()});
  std::ranges::transform(bits.elements<uint16_t>(), wide.elements<float>().begin(), [&](uint16_t x) {
    return is_brain_float ? std::bit_cast<float>(uint32_t{x} << 16) : static_cast<float>(widen_half({x}));
  });
  return wide;
}

}  // namespace

DType stored_type(int64_t number) {
  const bool is_named = number >= 0 && number < std::ssize(kTypeNames);
  const auto& names = enum_names<DType>();
  const auto found = is_named ? std::ranges::find(names, kTypeNames[number]) : names.end();
  if (found == names.end())
    fail("the element type {} is not supported", is_named ? kTypeNames[number] : std::to_string(number));
  return static_cast<DType>(found - names.begin());
}

DType element_type(int64_t number) {
  return stored_type(number) == DType::kFloat16 ? DType::kFloat32 : stored_type(number);
}

Tensor TensorReader::read(file::Tensor& proto) {
  const int64_t number = proto.element_type();
  const Shape shape(proto.shape().begin(), proto.shape().end());
  check_type({.shape = shape});
  const TensorType type = packed_type(number, shape);
  Tensor packed = proto.is_external() == 1 ? read_external(proto, type) : read_embedded(proto, type);
  if (number == kInt4 || number == kUint4) return unpack_nibbles(packed, shape, number == kInt4);
  if (number == kBfloat16 || stored_type(number) == DType::kFloat16) return widen_shorts(packed, number == kBfloat16);
  if (type.dtype == DType::kBool) return Tensor::from_integers(type, packed.to_integers());
  return packed;
}

// Indices are positions, or rows of coordinates.
Tensor TensorReader::read(file::SparseTensor& proto) {
  const Tensor values = read(*proto.mutable_values());
  const std::vector<int64_t> indices = read(*proto.mutable_indices()).to_integers();
  const TensorType type{values.dtype(), {proto.shape().begin(), proto.shape().end()}};
  check_type(type);
  constexpr int64_t kMostElements = int64_t{1} << 28;
  require(element_count(type.shape) <= kMostElements, "a sparse tensor has at most {} elements", kMostElements);
  const Tensor dense(type);
  std::ranges::fill(dense.bytes().span(), std::byte{0});
  const Shape sizes = std::ssize(indices) == values.size() ? Shape{dense.size()} : type.shape;
  require(indices.size() == values.size() * sizes.size(), "its indices do not match its values");
  const size_t width = size_of(type.dtype);
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      const int64_t index = indices[i * sizes.size() + axis];
      require(index >= 0 && index < sizes[axis], "index {} is outside an axis of {}", index, sizes[axis]);
      position = position * sizes[axis] + index;
    }
    std::copy_n(values.bytes().data() + i * width, width, dense.bytes().data() + position * width);
  }
  return dense;
}

Tensor TensorReader::read_external(const file::Tensor& proto, const TensorType& type) {
  std::string location;
  size_t offset = 0;
  for (const file::Entry& entry : proto.external()) {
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

}  // namespace avocet::importers::onnx
