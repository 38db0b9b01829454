#include "base/pages.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.h"

namespace avocet {
namespace {

constexpr size_t kHugePage = 2 << 20;
constexpr size_t kLeastChunk = 64 << 20;  // of addresses; only what is touched takes memory

Bytes map_chunk(size_t size) {
  const size_t mapped = round_up(size, kHugePage) + kHugePage;
  void* memory = ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "out of memory for {} bytes", size);
  ::madvise(memory, mapped, MADV_HUGEPAGE);
  const size_t skipped = -reinterpret_cast<uintptr_t>(memory) % kHugePage;
  return {std::shared_ptr<void>(memory, [mapped](void* held) { ::munmap(held, mapped); }),
          static_cast<std::byte*>(memory) + skipped, mapped - kHugePage};
}

}  // namespace

Bytes PageArena::allocate(size_t size) {
  given_ += size;
  if (given_ < kHugePage / 2) return Bytes::allocate(size);
  const size_t taken = round_up(size, kAlignment);
  if (taken > rest_.size()) rest_ = map_chunk(std::max(taken, kLeastChunk));
  Bytes piece = rest_.slice(0, size);
  rest_ = rest_.slice(taken, rest_.size() - taken);
  return piece;
}

}  // namespace avocet
