#pragma once

#include "drivers/driver.h"

namespace avocet {

// The drivers behind a --device. Models that share a device share its threads and its accelerator.
struct Device {
  std::string name;                     // as chosen: never "auto"
  std::unique_ptr<Driver> host;         // runs any node
  std::unique_ptr<Driver> accelerator;  // may be null
};

// `name` is auto, cpu, reference, fpga or sim:PROFILE. Zero threads means one for each core.
std::shared_ptr<const Device> open_device(std::string_view name, int threads = 0);

// A board that is not here, such as "fz3". Its plans can be described but not run.
std::shared_ptr<const Device> model_board(std::string_view profile);

}  // namespace avocet
