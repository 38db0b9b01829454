cmake_minimum_required(VERSION 3.25)
project(Avocet VERSION 0.1.0 LANGUAGES C CXX)

option(AVOCET_TESTS "Build the tests" ON)
option(AVOCET_SIMULATOR "Build the accelerator's simulator, for --device sim:PROFILE" ON)
option(AVOCET_INFERENCE_ONLY "Leave out the converter, the daemon and the clients" OFF)
set(AVOCET_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=")

include(cmake/settings.cmake)
include(cmake/targets.cmake)

# Each folder depends only on those before it.
set(folders base graph fpga_kernels drivers runtime vision)
if(NOT AVOCET_INFERENCE_ONLY)
  list(APPEND folders converter proto daemon clients bench)
endif()
foreach(folder IN LISTS folders)
  avocet_add_folder(${folder})
endforeach()

if(AVOCET_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  add_subdirectory(tests/support)
  foreach(folder IN LISTS folders)
    avocet_add_folder(tests/${folder})
  endforeach()
endif()
