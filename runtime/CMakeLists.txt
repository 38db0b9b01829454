avocet_library(runtime
  SOURCES check.cc device.cc min_cut.cc placement.cc program.cc session.cc stage.cc
  PUBLIC avocet_driver
  PRIVATE avocet_cpu avocet_fpga avocet_reference)
