// The kernel's control registers, as byte offsets on its AXI4-Lite port.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace avocet::registers {

// The first four follow XRT's ap_ctrl_hs convention.
inline constexpr uint32_t kControl = 0x00;
inline constexpr uint32_t kGlobalInterruptEnable = 0x04;
inline constexpr uint32_t kInterruptEnable = 0x08;
inline constexpr uint32_t kInterruptStatus = 0x0C;  // Writing a 1 toggles that bit.

inline constexpr uint32_t kStart = 1U << 0U;  // In kControl.
inline constexpr uint32_t kDone = 1U << 1U;   // In kControl; reading clears it.
inline constexpr uint32_t kIdle = 1U << 2U;   // In kControl.

// A run reaches memory only through its regions: program (with constants), inputs, outputs and scratch.
inline constexpr uint32_t kRegionCount = 4;
inline constexpr uint32_t kRegionBaseLow = 0x10;
inline constexpr uint32_t kRegionBaseHigh = 0x14;
inline constexpr uint32_t kRegionSize = 0x18;
inline constexpr uint32_t kRegionStride = 0x10;

inline constexpr uint32_t kStatus = 0x50;     // Zero after a run that succeeded.
inline constexpr uint32_t kCyclesLow = 0x54;  // Counts from start to done, and can be read meanwhile.
inline constexpr uint32_t kCyclesHigh = 0x58;
inline constexpr uint32_t kIsaVersion = 0x5C;
inline constexpr uint32_t kProfile = 0x60;
inline constexpr uint32_t kSoftReset = 0x64;  // Write 1; reads 1 until the bus has drained and the reset is done.
inline constexpr uint32_t kFaultingInstruction = 0x68;

struct Extent {
  uint64_t address = 0;
  uint32_t size = 0;
};

// The register port of a kernel, real or simulated, with the sequences that take more than one access.
class Port {
 public:
  Port() = default;
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  virtual ~Port() = default;

  virtual uint32_t read(uint32_t offset) = 0;
  virtual void write(uint32_t offset, uint32_t value) = 0;

  void start(const std::array<Extent, kRegionCount>& regions) {
    uint32_t offset = 0;
    for (const Extent& region : regions) {
      write(kRegionBaseLow + offset, static_cast<uint32_t>(region.address));
      write(kRegionBaseHigh + offset, static_cast<uint32_t>(region.address >> 32U));
      write(kRegionSize + offset, region.size);
      offset += kRegionStride;
    }
    write(kControl, kStart);
  }

  // The high half is read first, so a carry between the two reads gives a count that is too low, never too high.
  uint64_t cycles() {
    const uint64_t high = read(kCyclesHigh);
    return (high << 32U) | read(kCyclesLow);
  }
};

}  // namespace avocet::registers
