#include "graph/tensor.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace avocet {
namespace {

template <typename To, typename From>
To convert(From value) {
  if constexpr (std::is_same_v<From, Half>) {
    return convert<To>(widen_half(value));
  } else if constexpr (std::is_same_v<To, Half>) {
    return round_to_half(static_cast<double>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(std::numeric_limits<To>::min())) return std::numeric_limits<To>::min();
    if (value >= static_cast<From>(std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
    return static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

template <typename Wide>
Tensor narrow(TensorType type, std::span<const Wide> elements) {
  Tensor tensor(std::move(type));
  require(tensor.size() == std::ssize(elements), "{} elements were given for {}", elements.size(), tensor.size());
  visit_dtype(tensor.dtype(),
              [&]<typename T>(T) { std::ranges::transform(elements, tensor.elements<T>().begin(), convert<T, Wide>); });
  return tensor;
}

template <typename Wide>
std::vector<Wide> widen(const Tensor& tensor) {
  std::vector<Wide> wide(tensor.size());
  if (tensor.dtype() == DType::kBool) {
    // A file or a client may send any non-zero byte for true.
    std::ranges::transform(tensor.bytes().span(), wide.begin(), [](std::byte b) { return b != std::byte{0}; });
    return wide;
  }
  visit_dtype(tensor.dtype(),
              [&]<typename T>(T) { std::ranges::transform(tensor.elements<T>(), wide.begin(), convert<Wide, T>); });
  return wide;
}

}  // namespace

size_t size_of(DType dtype) {
  return visit_dtype(dtype, []<typename T>(T) { return sizeof(T); });
}

bool is_static(std::span<const int64_t> shape) { return std::ranges::find(shape, kOpen) == shape.end(); }

int64_t element_count(std::span<const int64_t> shape) {
  // Zeros count as one against the limit, so that no stride of an empty tensor overflows either.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} is not fully known", to_string(shape));
    if (size > kMaxElements / count)
      fail("a tensor of {} exceeds the limit of {} elements", to_string(shape), kMaxElements);
    empty |= size == 0;
    count *= std::max<int64_t>(size, 1);
  }
  return empty ? 0 : count;
}

bool compatible(std::span<const int64_t> a, std::span<const int64_t> b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return x == y || x == kOpen || y == kOpen; });
}

Shape row_major_strides(std::span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (int64_t axis = std::ssize(shape) - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::string to_string(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t size : shape) {
    if (!text.empty()) text += 'x';
    text += size == kOpen ? "?" : std::to_string(size);
  }
  return text.empty() ? "scalar" : text;
}

std::string to_string(const TensorType& type) { return name_of(type.dtype) + " " + to_string(type.shape); }

Tensor::Tensor(TensorType type) : type_(std::move(type)), bytes_(Bytes::allocate(type_.byte_size())) {}

Tensor::Tensor(TensorType type, Bytes bytes) : type_(std::move(type)), bytes_(std::move(bytes)) {
  if (bytes_.size() != type_.byte_size()) {
    fail("{} takes {} bytes, but {} were given", to_string(type_), type_.byte_size(), bytes_.size());
  }
  if (reinterpret_cast<uintptr_t>(bytes_.data()) % size_of(type_.dtype) != 0) {
    bytes_ = Bytes::copy_of(bytes_.data(), bytes_.size());
  }
}

Tensor Tensor::from_doubles(TensorType type, std::span<const double> elements) {
  return narrow(std::move(type), elements);
}

Tensor Tensor::from_integers(TensorType type, std::span<const int64_t> elements) {
  return narrow(std::move(type), elements);
}

std::vector<double> Tensor::to_doubles() const { return widen<double>(*this); }

std::vector<int64_t> Tensor::to_integers() const { return widen<int64_t>(*this); }

Tensor Tensor::reshaped(Shape shape) const { return {{type_.dtype, std::move(shape), type_.quantization}, bytes_}; }

Tensor Tensor::clone() const { return {type_, Bytes::copy_of(bytes_.data(), bytes_.size())}; }

void Tensor::expect(DType dtype) const {
  if (dtype != type_.dtype) fail("expected {} elements, but found {}", name_of(dtype), name_of(type_.dtype));
}

bool identical(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() && a.bytes().text() == b.bytes().text();
}

}  // namespace avocet
