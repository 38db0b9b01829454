set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
add_subdirectory(isa)

# Only libxrt_coreutil: xrt.pc would add the board's shim, beside which the simulator's cannot be loaded.
find_path(XRT_INCLUDE_DIR xclbin.h PATH_SUFFIXES xrt HINTS ENV XILINX_XRT)
find_library(XRT_COREUTIL xrt_coreutil HINTS ENV XILINX_XRT)
if(XRT_INCLUDE_DIR AND XRT_COREUTIL)
  add_library(XRT::coreutil SHARED IMPORTED GLOBAL)
  set_target_properties(XRT::coreutil PROPERTIES
    IMPORTED_LOCATION ${XRT_COREUTIL} INTERFACE_INCLUDE_DIRECTORIES ${XRT_INCLUDE_DIR} INTERFACE_LINK_LIBRARIES uuid)
else()
  message(WARNING "XRT is missing (libxrt-dev), so this build runs models on the CPU only.")
endif()

add_subdirectory(sim)
