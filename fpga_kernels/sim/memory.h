// A board's DDR as the kernel's AXI4 ports see it, with a check of everything that the kernel drives.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <random>
#include <span>
#include <vector>

#include "fpga_kernels/sim/kernel.h"

namespace avocet::sim {

// All ports share one budget of bytes a cycle, which pays for every 64-byte line that a burst touches. A read returns
// the bytes that were there when its address was taken, and a write lands only with its response: the least convenient
// order that AXI allows.
class Memory {
 public:
  static constexpr uint64_t kLatency = 60;   // Cycles to a read's first beat, and from a write's last to its response.
  static constexpr size_t kOutstanding = 8;  // Bursts for each port and direction.
  static constexpr uint64_t kLineBytes = 64;
  static constexpr uint64_t kPageBytes = 4096;

  enum class Health : uint8_t {
    kGood,
    kSilent,   // Starts no transfer.
    kFailing,  // Answers every new burst with an error.
  };

  // A seed other than 0 stalls every channel at random.
  Memory(uint64_t bytes_per_cycle, uint32_t stall_seed);

  // `bytes` must stay valid until they are unmapped. All other addresses answer with a decode error.
  void map(uint64_t address, std::span<std::byte> bytes);
  void unmap(uint64_t address);

  void set_health(Health health) { health_ = health; }

  // Forgets the arbiter's history, so that a run's timing does not depend on what came before it.
  void restart();

  [[nodiscard]] const Slaves& pins() const { return pins_; }

  // One rising edge, at which the kernel drives `masters` and sees pins(). Throws if the kernel breaks the protocol.
  void clock(const Masters& masters);

  // Whether further cycles would move a burst along.
  [[nodiscard]] bool working() const;

 private:
  struct Burst {
    uint64_t address = 0;
    std::vector<Beat> data;
    std::vector<uint16_t> strobes;
    size_t moved = 0;  // Beats.
    size_t paid = 0;   // Beats whose lines have been charged.
    uint64_t due = 0;  // The cycle of a read's first beat or a write's response.
    Response response = Response::kOkay;
  };

  enum Channel : uint8_t { kReadAddress, kReadData, kWriteAddress, kWriteData, kWriteResponse, kChannels };

  struct Port {
    std::deque<Burst> reads;
    std::deque<Burst> writes;     // Waiting for data.
    std::deque<Burst> responses;  // Writes that have all their data.
    MasterPins waiting;           // Whatever was offered at the last edge and not taken.
    std::array<uint64_t, kChannels> stalled_until{};
  };

  [[nodiscard]] std::span<std::byte> find(const Burst& burst) const;
  [[nodiscard]] Burst accept(size_t port, const AddressChannel& request) const;
  void check_stable(size_t port, const MasterPins& master);
  void take_reads(size_t port, const MasterPins& master);
  void take_writes(size_t port, const MasterPins& master);
  void charge_lines();
  void offer(size_t port);
  void commit(Burst& burst);
  bool open(Port& port, Channel channel);

  uint64_t bytes_per_cycle_;
  uint32_t stall_seed_;
  std::minstd_rand random_;
  Health health_ = Health::kGood;
  std::map<uint64_t, std::span<std::byte>> mappings_;
  std::array<Port, kMemoryPorts> ports_;
  Slaves pins_;
  uint64_t now_ = 0;
  uint64_t budget_ = 0;
  size_t turn_ = 0;
};

}  // namespace avocet::sim
