#pragma once

#include <functional>

#include "drivers/driver.h"
#include "drivers/fpga/program.h"

namespace avocet::fpga {

// The layer compiler in front of the emulator, which runs with `seed`. `tamper` may change each program first.
std::unique_ptr<Driver> make_emulated_driver(const isa::Profile& profile, uint32_t seed,
                                             std::function<void(Program&)> tamper = {});

}  // namespace avocet::fpga
