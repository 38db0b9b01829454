// The interface of the module that links XRT. Nothing outside that module needs XRT to be installed.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>

#include "drivers/fpga/xrt/buffer.h"
#include "fpga_kernels/isa/registers.h"

namespace avocet::fpga {

// One programmed kernel. Any thread may call any method.
class Hardware : public registers::Port {
 public:
  // Throws a DeviceFault with the figures if contiguous memory has run out.
  virtual std::shared_ptr<Buffer> allocate(size_t bytes) = 0;

  // Returns early if the kernel has interrupted since the last call.
  virtual void sleep(std::chrono::nanoseconds duration) = 0;
};

struct HardwareChoice {
  std::filesystem::path xclbin;  // A real board's bitstream; or else:
  std::filesystem::path shim;    // the simulator,
  std::string simulated_board;   // and what it should simulate.
};

}  // namespace avocet::fpga

// The module's one export. The caller owns the result.
extern "C" [[gnu::visibility("default")]] avocet::fpga::Hardware* avocet_open_hardware(
    const avocet::fpga::HardwareChoice& choice);
