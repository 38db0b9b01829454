avocet_library(fpga
  SOURCES allocator.cc assembler.cc balance.cc compiler.cc costs.cc cycle_model.cc fpga_driver.cc layer_writer.cc
          lowering.cc mapping.cc network_builder.cc ordering.cc planner.cc resampling.cc schedule.cc tiling.cc
          comparisons.cc product.cc rearrangement.cc streamer.cc
  PUBLIC avocet_driver avocet_isa
  PRIVATE avocet_accelerator)
