avocet_library(accelerator SOURCES accelerator.cc PUBLIC avocet_driver avocet_isa)

if(TARGET XRT::coreutil)
  avocet_module(xrt SOURCES xrt_hardware.cc LIBRARIES avocet_base XRT::coreutil)
  add_dependencies(avocet_accelerator avocet_xrt)
endif()
