// The pins of the accelerator, and the interface of the module that holds one profile's Verilated RTL.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace avocet::sim {

inline constexpr size_t kMemoryPorts = 4;
inline constexpr size_t kBeatBytes = 16;
using Beat = std::array<std::byte, kBeatBytes>;

// AXI4's AR or AW channel.
struct AddressChannel {
  bool valid = false;
  uint64_t address = 0;
  uint8_t length = 0;  // Beats less one.
  uint8_t size = 0;
  uint8_t burst = 0;
  bool operator==(const AddressChannel&) const = default;
};

struct WriteChannel {
  bool valid = false;
  Beat data{};
  uint16_t strobes = 0;
  bool last = false;
  bool operator==(const WriteChannel&) const = default;
};

enum class Response : uint8_t { kOkay = 0, kSlaveError = 2, kDecodeError = 3 };

// What the kernel drives on one of its memory ports.
struct MasterPins {
  AddressChannel ar;
  AddressChannel aw;
  WriteChannel w;
  bool rready = false;
  bool bready = false;
};

// What the memory drives on that port.
struct SlavePins {
  bool arready = false;
  bool awready = false;
  bool wready = false;
  bool rvalid = false;
  bool rlast = false;
  Response rresp = Response::kOkay;
  Beat rdata{};
  bool bvalid = false;
  Response bresp = Response::kOkay;
};

using Masters = std::array<MasterPins, kMemoryPorts>;
using Slaves = std::array<SlavePins, kMemoryPorts>;

// What the host drives: the reset and the AXI4-Lite port. It writes whole words and is always ready for a reply.
struct HostPins {
  bool reset = false;
  bool arvalid = false;
  bool awvalid = false;
  bool wvalid = false;
  uint8_t address = 0;
  uint32_t wdata = 0;
};

struct KernelPins {
  bool arready = false;
  bool awready = false;
  bool wready = false;
  bool rvalid = false;
  bool bvalid = false;
  uint32_t rdata = 0;
  bool interrupt = false;
  Masters memory;
};

class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  // Simulates one fabric cycle. `outputs` receives what its rising edge samples. Throws if an assertion fails.
  virtual void cycle(const HostPins& host, const Slaves& memory, KernelPins& outputs) = 0;
};

}  // namespace avocet::sim

// The one export of a kernel module; the caller owns the result. A seed other than 0 starts every register and memory
// with random bits.
extern "C" [[gnu::visibility("default")]] avocet::sim::Kernel* avocet_create_kernel(uint32_t seed);
