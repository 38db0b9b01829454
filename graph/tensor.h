// Tensors are dense and row-major, with no layout tag.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/bytes.h"
#include "base/enum_names.h"
#include "base/half.h"

namespace avocet {

BOOST_DEFINE_ENUM_CLASS(DType, kFloat32, kFloat64, kInt8, kUint8, kInt16, kInt32, kInt64, kBool, kFloat16, kUint16,
                        kUint32, kUint64)

// Calls visitor(T{}) with the C++ type of an element.
template <typename Visitor>
decltype(auto) visit_dtype(DType dtype, const Visitor& visitor) {
  // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
  switch (dtype) {
    case DType::kFloat32:
      return visitor(float{});
    case DType::kFloat64:
      return visitor(double{});
    case DType::kInt8:
      return visitor(int8_t{});
    case DType::kUint8:
      return visitor(uint8_t{});
    case DType::kInt16:
      return visitor(int16_t{});
    case DType::kInt32:
      return visitor(int32_t{});
    case DType::kInt64:
      return visitor(int64_t{});
    case DType::kFloat16:
      return visitor(Half{});
    case DType::kUint16:
      return visitor(uint16_t{});
    case DType::kUint32:
      return visitor(uint32_t{});
    case DType::kUint64:
      return visitor(uint64_t{});
    case DType::kBool:
      break;
  }
  // NOLINTEND(bugprone-branch-clone)
  return visitor(bool{});
}

template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) return DType::kFloat32;
  if constexpr (std::is_same_v<T, double>) return DType::kFloat64;
  if constexpr (std::is_same_v<T, int8_t>) return DType::kInt8;
  if constexpr (std::is_same_v<T, uint8_t>) return DType::kUint8;
  if constexpr (std::is_same_v<T, int16_t>) return DType::kInt16;
  if constexpr (std::is_same_v<T, int32_t>) return DType::kInt32;
  if constexpr (std::is_same_v<T, int64_t>) return DType::kInt64;
  if constexpr (std::is_same_v<T, Half>) return DType::kFloat16;
  if constexpr (std::is_same_v<T, uint16_t>) return DType::kUint16;
  if constexpr (std::is_same_v<T, uint32_t>) return DType::kUint32;
  if constexpr (std::is_same_v<T, uint64_t>) return DType::kUint64;
  return DType::kBool;
}

size_t size_of(DType dtype);
constexpr bool is_float(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kFloat16;
}

using Shape = std::vector<int64_t>;

// A dimension that is not known until the model runs.
inline constexpr int64_t kOpen = -1;
inline constexpr int kMaxRank = 8;
inline constexpr int64_t kMaxElements = (int64_t{1} << 31) - 1;

bool is_static(std::span<const int64_t> shape);

// Throws if a dimension is open or the count exceeds kMaxElements.
int64_t element_count(std::span<const int64_t> shape);

// True if the ranks agree, and so do the dimensions that both know.
bool compatible(std::span<const int64_t> a, std::span<const int64_t> b);

// In elements.
Shape row_major_strides(std::span<const int64_t> shape);

// "1x3x?x?", or "scalar".
std::string to_string(std::span<const int64_t> shape);

// real = (stored - zero point) * scale. Activations have one pair; weights have one for each index of `axis`.
struct Quantization {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;
  int64_t axis = 0;

  static Quantization per_tensor(float scale, int32_t zero_point) { return {{scale}, {zero_point}, 0}; }
  bool is_per_tensor() const { return scales.size() == 1; }
  float scale() const { return scales.at(0); }
  int32_t zero_point() const { return zero_points.at(0); }
  bool operator==(const Quantization&) const = default;
};

struct TensorType {
  DType dtype = DType::kFloat32;
  Shape shape;
  std::optional<Quantization> quantization;

  int64_t rank() const { return std::ssize(shape); }
  size_t byte_size() const { return element_count(shape) * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

// "float32 1x3x?x?".
std::string to_string(const TensorType& type);

// A handle on elements of a static shape. Copies share the elements, so write only to a tensor that you made.
class Tensor {
 public:
  Tensor() = default;

  // The elements are not initialised.
  explicit Tensor(TensorType type);

  // Throws unless `bytes` has exactly the type's size. Bytes that are misaligned for the type are copied.
  Tensor(TensorType type, Bytes bytes);

  // Elements that the caller keeps alive.
  static Tensor borrow(const TensorType& type, const void* elements) {
    return {type, Bytes::borrow(elements, type.byte_size())};
  }

  template <typename T>
  static Tensor of(const Shape& shape, const std::vector<T>& elements) {
    return {{dtype_of<T>(), shape}, Bytes::copy_of(elements.data(), elements.size() * sizeof(T))};
  }

  // Convert as the Cast primitive does: floats are truncated toward zero and saturate, integers wrap.
  static Tensor from_doubles(TensorType type, std::span<const double> elements);
  static Tensor from_integers(TensorType type, std::span<const int64_t> elements);
  std::vector<double> to_doubles() const;
  std::vector<int64_t> to_integers() const;

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t size() const { return static_cast<int64_t>(bytes_.size() / size_of(type_.dtype)); }
  const Bytes& bytes() const { return bytes_; }

  // Throws unless T is the element type.
  template <typename T>
  std::span<T> elements() const {
    expect(dtype_of<std::remove_const_t<T>>());
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

  Tensor reshaped(Shape shape) const;
  Tensor clone() const;

 private:
  void expect(DType dtype) const;

  TensorType type_{.shape = {0}};
  Bytes bytes_;
};

// Same element type, shape and bytes.
bool identical(const Tensor& a, const Tensor& b);

}  // namespace avocet
