// A simulated board as XRT's kernel driver presents one: a running clock, contiguous buffers and an interrupt.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "fpga_kernels/sim/testbench.h"

namespace avocet::sim {

// What follows "sim:" in a device's name: PROFILE[,OPTION=NUMBER]... Runs count from 1, and 0 turns an option off.
struct BoardOptions {
  std::string profile;
  uint32_t seed = 0;                     // Random bus stalls and random initial state.
  uint32_t memory = 512U * 1024 * 1024;  // Bytes of contiguous memory.
  uint32_t hang = 0;                     // From this run until a soft reset, the memory is silent.
  uint32_t stuck = 0;                    // That many soft resets do not end the hang.
  uint32_t bus_error = 0;                // In this run, the memory answers with errors.
  uint32_t isa_version = 0;              // Replaces what that register reads.
  uint32_t interrupt = 1;                // Whether the interrupt line is connected.

  static BoardOptions parse(std::string_view text);
};

// Any thread may call any method. A thread of the board's own runs the clock, but only while the kernel is working.
// Once the simulation has failed, say on a protocol error, every register access throws that failure.
class Board {
 public:
  // The host's and the device's bytes are separate, as they are behind a cache, until sync() copies them.
  struct Buffer {
    uint64_t address = 0;
    std::span<std::byte> host;
  };
  enum class Direction : uint8_t { kToDevice, kFromDevice };

  explicit Board(BoardOptions options);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  uint32_t read(uint32_t offset);
  void write(uint32_t offset, uint32_t value);

  // Gives a handle, or nothing if no free range is large enough. The bytes start as junk.
  std::optional<uint32_t> allocate(size_t size);
  void release(uint32_t handle);
  Buffer buffer(uint32_t handle);
  void sync(uint32_t handle, Direction direction, size_t offset, size_t size);

  // The line is a level. Each time that it is delivered it is masked, until it is enabled again.
  void enable_interrupt(bool enabled);
  void wait_for_interrupt();

 private:
  struct Allocation {
    std::vector<std::byte> host;
    std::vector<std::byte> device;
  };

  std::unique_lock<std::mutex> pause_clock();
  void run_clock();
  void simulate(auto&& action);
  void deliver_interrupt();
  void inject_faults(uint32_t offset);

  BoardOptions options_;
  std::mutex mutex_;
  std::atomic<int> waiting_hosts_ = 0;
  std::condition_variable clock_wanted_;
  std::condition_variable interrupted_;
  Testbench bench_;
  std::map<uint32_t, Allocation> allocations_;  // By first page, which is also the handle.
  std::exception_ptr failure_;
  uint32_t runs_ = 0;
  uint32_t resets_since_hang_ = 0;
  bool working_ = false;
  bool closing_ = false;
  bool interrupt_enabled_ = false;
  bool interrupt_pending_ = false;
  std::thread clock_;
};

}  // namespace avocet::sim
