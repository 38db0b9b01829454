#include "runtime/device.h"

#include "drivers/reference/reference.h"

namespace avocet {

std::shared_ptr<const Device> open_device(std::string_view name, int /*threads*/) {
  if (name == "reference") return std::make_shared<Device>(Device{"reference", reference::make_driver()});
  if (name == "auto" || name == "cpu") return std::make_shared<Device>(Device{"cpu", reference::make_driver()});
  throw InvalidInput("there is no device " + quote(name), "use auto, cpu, reference, fpga or sim:PROFILE");
}

std::shared_ptr<const Device> model_board(std::string_view profile) {
  throw InvalidInput("there is no board " + quote(profile));
}

}  // namespace avocet
