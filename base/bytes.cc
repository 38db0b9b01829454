#include "base/bytes.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace avocet {

Bytes Bytes::allocate(size_t size) {
  void* memory = nullptr;
  require(posix_memalign(&memory, kAlignment, std::max<size_t>(size, 1)) == 0, "out of memory for {} bytes", size);
  return {std::shared_ptr<void>(memory, [](void* held) { std::free(held); }), static_cast<std::byte*>(memory), size};
}

Bytes Bytes::copy_of(const void* data, size_t size) {
  Bytes copy = allocate(size);
  std::copy_n(static_cast<const std::byte*>(data), size, copy.data());
  return copy;
}

Bytes Bytes::slice(size_t offset, size_t size) const {
  require(offset <= size_ && size <= size_ - offset, "{} bytes at offset {} lie past the end, at {}", size, offset,
          size_);
  return {owner_, data_ + offset, size};
}

}  // namespace avocet
