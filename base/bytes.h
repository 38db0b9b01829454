#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace avocet {

inline constexpr size_t kAlignment = 64;

template <typename T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename T>
constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

// A handle on a range of memory. Copies and slices share it and keep it alive.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const void> owner, std::byte* data, size_t size)
      : owner_(std::move(owner)), data_(data), size_(size) {}

  // Aligned to kAlignment, and not initialised.
  static Bytes allocate(size_t size);
  static Bytes copy_of(const void* data, size_t size);

  // Memory that the caller keeps alive.
  static Bytes borrow(const void* data, size_t size) {
    return {nullptr, static_cast<std::byte*>(const_cast<void*>(data)), size};
  }

  // Throws if the range does not lie within this one.
  Bytes slice(size_t offset, size_t size) const;

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  std::span<std::byte> span() const { return {data_, size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_), size_}; }

 private:
  std::shared_ptr<const void> owner_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace avocet
