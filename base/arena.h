// Packs blocks with known lifetimes into one piece of memory.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace avocet {

// A block is alive from step `first` to step `last`, both included.
struct ArenaBlock {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
};

struct ArenaPlan {
  std::vector<size_t> offsets;  // one for each block, a multiple of kAlignment
  size_t bytes = 0;
};

// Blocks that are alive at the same step never overlap.
ArenaPlan plan_arena(std::span<const ArenaBlock> blocks);

}  // namespace avocet
