// Runs int8 segments on the accelerator.
#pragma once

#include "drivers/driver.h"

namespace avocet::fpga {

// `device` is "fpga" or "sim:PROFILE". Throws DeviceFault if there is no usable accelerator.
std::unique_ptr<Driver> make_driver(std::string_view device);

// For a board that is not here. Its segments are compiled and estimated, and throw when they are instantiated.
std::unique_ptr<Driver> make_board_model(std::string_view profile);

// Whether make_driver("fpga") is worth trying on this machine.
bool is_installed();

}  // namespace avocet::fpga
