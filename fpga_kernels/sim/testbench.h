// The RTL joined to the memory model, with no XRT and no threads. The clock runs only inside a call.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "fpga_kernels/isa/registers.h"
#include "fpga_kernels/sim/kernel.h"
#include "fpga_kernels/sim/memory.h"

namespace avocet::sim {

// Where a Zynq UltraScale+ has the DDR that lies above 4 GiB.
inline constexpr uint64_t kHighMemory = 0x8'0000'0000;

struct RunOutcome {
  uint32_t status = 0;  // Zero for success.
  uint32_t faulting_instruction = 0;
  uint64_t cycles = 0;
};

// Every call that runs the clock throws if the kernel breaks the AXI protocol or one of its assertions fails.
class Testbench final : public registers::Port {
 public:
  // Loads a profile's RTL and resets it. A seed other than 0 gives random bus stalls and random initial state.
  explicit Testbench(std::string_view profile, uint32_t seed = 0);

  // Runs a program to its end, reading and writing the regions (program, inputs, outputs, scratch) in place.
  // Throws if it has not ended after `cycle_limit` cycles, or if it wrote outside the outputs and the scratch.
  RunOutcome run(const std::array<std::span<std::byte>, registers::kRegionCount>& regions, uint64_t cycle_limit);

  uint32_t read(uint32_t offset) override;
  void write(uint32_t offset, uint32_t value) override;
  void advance(uint64_t cycles);

  [[nodiscard]] bool interrupt() const { return pins_.interrupt; }
  Memory& memory() { return memory_; }

 private:
  void finish_access(uint32_t offset, const bool& reply);

  Memory memory_;
  std::unique_ptr<Kernel> kernel_;
  HostPins host_;
  KernelPins pins_;
};

}  // namespace avocet::sim
