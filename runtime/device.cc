#include "runtime/device.h"

#include "drivers/cpu/cpu_driver.h"
#include "drivers/fpga/fpga_driver.h"
#include "drivers/reference/reference.h"

namespace avocet {

std::shared_ptr<const Device> open_device(std::string_view name, int threads) {
  if (name == "reference") return std::make_shared<Device>(Device{"reference", reference::make_driver()});
  if (name == "auto") name = fpga::is_installed() ? "fpga" : "cpu";
  const bool accelerated = name == "fpga" || name.starts_with("sim:");
  if (!accelerated && name != "cpu") {
    throw InvalidInput("there is no device " + quote(name), "use auto, cpu, reference, fpga or sim:PROFILE");
  }
  return std::make_shared<Device>(
      Device{std::string(name), cpu::make_driver(threads), accelerated ? fpga::make_driver(name) : nullptr});
}

std::shared_ptr<const Device> model_board(std::string_view profile) {
  return std::make_shared<Device>(Device{std::string(profile), cpu::make_driver(1), fpga::make_board_model(profile)});
}

}  // namespace avocet
