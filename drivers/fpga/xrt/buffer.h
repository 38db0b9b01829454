#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace avocet::fpga {

// Contiguous memory that both the processor and the accelerator reach. It starts on a page, holds junk at first, and
// may outlive its accelerator.
class Buffer {
 public:
  Buffer() = default;
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() = default;

  virtual std::span<std::byte> bytes() = 0;
  virtual uint64_t device_address() const = 0;

  // The processor's view is cached, so neither side sees the other's writes without these. A run calls them for its
  // inputs and outputs.
  virtual void sync_to_device() = 0;
  virtual void sync_from_device() = 0;
};

}  // namespace avocet::fpga
