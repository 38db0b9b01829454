// The engines' timing in fabric cycles, as docs/accelerator.md gives it. The planner and the cycle model share it.
#pragma once

#include <algorithm>

#include "base/bytes.h"
#include "fpga_kernels/isa/isa.h"

namespace avocet::fpga::timing {

inline constexpr int64_t kMinPass = 16;
inline constexpr int64_t kAddReads = 2;
inline constexpr int64_t kMultiplyReads = 3;
inline constexpr int64_t kLineBytes = 64;  // DDR charges for whole lines
inline constexpr int64_t kTableLoad = 64;
inline constexpr int64_t kFetchBytesPerCycle = 8;

// From an instruction's last read to the first of its engine's next.
inline constexpr int64_t kMatrixGap = 9;
inline constexpr int64_t kVectorGap = 11;
inline constexpr int64_t kTransferGap = 8;

// From the end of an instruction's work to the start of one that waits for it.
inline constexpr int64_t kVectorLatency = 40;
inline constexpr int64_t kTransferLatency = 85;
constexpr int64_t matrix_latency(int64_t groups, int64_t tile_pixels) { return 60 + groups * tile_pixels; }

// The least that a burst takes, since each port has only a few under way.
constexpr int64_t shortest_burst(const isa::Profile& profile) { return 10 / profile.ports; }

// For each block.
constexpr int64_t depthwise_setup(int64_t taps) { return 8 + taps; }

// For each block and pixel.
constexpr int64_t vector_pixel(const isa::Profile& profile, int64_t reads, int64_t channels) {
  return std::max(reads, ceil_div<int64_t>(channels, profile.outputs));
}

}  // namespace avocet::fpga::timing
