#include "fpga_kernels/sim/testbench.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"
#include "base/files.h"
#include "base/module.h"
#include "fpga_kernels/isa/isa.h"

namespace avocet::sim {
namespace {

constexpr uint64_t kResetCycles = 32;
constexpr uint64_t kSettleCycles = 64;  // A start any sooner after a run or a reset waits, and counts the wait.
constexpr uint64_t kAccessCycleLimit = 1000;
constexpr uint64_t kCyclesPerPoll = 32;

std::unique_ptr<Kernel> load_kernel(std::string_view profile, uint32_t seed) {
  const std::filesystem::path module = module_folder() / fmt::format("libavocet_kernel_{}.so", profile);
  if (!std::filesystem::exists(module)) {
    throw Error(fmt::format("the RTL of profile {} has not been built for simulation", profile),
                fmt::format("list it in AVOCET_SIMULATED_PROFILES, and build the target avocet_kernel_{}", profile));
  }
  return std::unique_ptr<Kernel>(load_function<decltype(avocet_create_kernel)>(module, "avocet_create_kernel")(seed));
}

// A copy of one region, padded to whole pages as a board's buffers are, and mapped while it lives.
class MappedRegion {
 public:
  MappedRegion(Memory& memory, uint64_t address, std::span<std::byte> bytes)
      : memory_(memory), address_(address), bytes_(bytes), copy_(bytes.begin(), bytes.end()) {
    copy_.resize(round_up(bytes.size(), Memory::kPageBytes), kPadding);
    memory_.map(address_, copy_);
  }
  MappedRegion(const MappedRegion&) = delete;
  MappedRegion& operator=(const MappedRegion&) = delete;
  ~MappedRegion() { memory_.unmap(address_); }

  [[nodiscard]] registers::Extent extent() const { return {address_, static_cast<uint32_t>(bytes_.size())}; }

  void copy_back() { std::ranges::copy(std::span(copy_).first(bytes_.size()), bytes_.begin()); }

  // Whether the kernel changed nothing but what has been copied back.
  [[nodiscard]] bool intact() const {
    const std::span<const std::byte> padding = std::span(copy_).subspan(bytes_.size());
    return std::equal(bytes_.begin(), bytes_.end(), copy_.begin()) &&
           std::ranges::all_of(padding, [](std::byte byte) { return byte == kPadding; });
  }

 private:
  static constexpr std::byte kPadding{0xA5};

  Memory& memory_;
  uint64_t address_;
  std::span<std::byte> bytes_;
  std::vector<std::byte> copy_;
};

}  // namespace

Testbench::Testbench(std::string_view profile, uint32_t seed)
    : memory_(isa::profile_named(profile).ddr_bytes_per_cycle, seed), kernel_(load_kernel(profile, seed)) {
  host_.reset = true;
  for (uint64_t cycle = 0; cycle < kResetCycles; ++cycle) kernel_->cycle(host_, memory_.pins(), pins_);
  host_.reset = false;
  advance(kResetCycles);
}

void Testbench::advance(uint64_t cycles) {
  for (uint64_t cycle = 0; cycle < cycles; ++cycle) {
    kernel_->cycle(host_, memory_.pins(), pins_);
    memory_.clock(pins_.memory);
  }
}

void Testbench::finish_access(uint32_t offset, const bool& reply) {
  host_.address = static_cast<uint8_t>(offset);
  for (uint64_t cycle = 0; cycle < kAccessCycleLimit; ++cycle) {
    advance(1);
    if (pins_.arready) host_.arvalid = false;
    if (pins_.awready) host_.awvalid = false;
    if (pins_.wready) host_.wvalid = false;
    if (reply) return;
  }
  fail("the kernel did not answer an access to its register {:#04x}", offset);
}

uint32_t Testbench::read(uint32_t offset) {
  host_.arvalid = true;
  finish_access(offset, pins_.rvalid);
  return pins_.rdata;
}

void Testbench::write(uint32_t offset, uint32_t value) {
  if (offset == registers::kControl) memory_.restart();
  host_.awvalid = true;
  host_.wvalid = true;
  host_.wdata = value;
  finish_access(offset, pins_.bvalid);
}

RunOutcome Testbench::run(const std::array<std::span<std::byte>, registers::kRegionCount>& regions,
                          uint64_t cycle_limit) {
  constexpr uint64_t kSpacing = 0x1'0000'1000;
  const MappedRegion program(memory_, kHighMemory, regions[0]);
  const MappedRegion inputs(memory_, kHighMemory + kSpacing, regions[1]);
  MappedRegion outputs(memory_, kHighMemory + (2 * kSpacing), regions[2]);
  MappedRegion scratch(memory_, kHighMemory + (3 * kSpacing), regions[3]);

  advance(kSettleCycles);
  start({program.extent(), inputs.extent(), outputs.extent(), scratch.extent()});
  bool done = false;
  for (uint64_t waited = 0; !done && waited <= cycle_limit; waited += kCyclesPerPoll) {
    advance(kCyclesPerPoll);
    done = (read(registers::kControl) & registers::kDone) != 0;
  }
  outputs.copy_back();
  scratch.copy_back();
  if (!done) fail("the program did not end within {} cycles", cycle_limit);
  if (!program.intact() || !inputs.intact() || !outputs.intact() || !scratch.intact()) {
    throw Error("the kernel wrote outside its output and scratch regions");
  }
  return {read(registers::kStatus), read(registers::kFaultingInstruction), cycles()};
}

}  // namespace avocet::sim
