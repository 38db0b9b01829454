avocet_library(fpga
  SOURCES allocator.cc assembler.cc compiler.cc cycle_model.cc fpga_driver.cc layer_writer.cc lowering.cc mapping.cc
          planner.cc schedule.cc
  PUBLIC avocet_driver avocet_isa
  PRIVATE avocet_accelerator)
