#pragma once

#include "base/bytes.h"

namespace avocet {

// If the bytes lie in a file that map_file() mapped, this process stops holding them in memory. They stay readable: the
// system's cache of the file gives them back. Any other memory is left alone.
void release_pages(const Bytes& bytes);

// Gives out memory that lives long and is read often. Past its first megabyte it asks the system for huge pages, which
// spare most misses in the TLB. Each piece is aligned to kAlignment, and may outlive the arena.
class PageArena {
 public:
  Bytes allocate(size_t size);

 private:
  size_t given_ = 0;
  Bytes rest_;
};

}  // namespace avocet
