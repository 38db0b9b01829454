find_package(CLI11 REQUIRED)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)

add_subdirectory(cpp)

avocet_library(cli
  SOURCES cli/bench.cc cli/calibration.cc cli/check.cc cli/command.cc cli/convert.cc cli/inputs.cc cli/inspect.cc
          cli/load.cc cli/npz.cc cli/ops.cc cli/output.cc cli/remote.cc cli/run.cc cli/trace.cc
  PUBLIC avocet_vision
  PRIVATE avocet_client avocet_import avocet_passes avocet_quantiser avocet_reference PkgConfig::ZIP)

add_executable(avocet cli/main.cc)
avocet_own_code(avocet)
# Optimising the argument parser would triple the time that it takes to compile.
target_compile_options(avocet PRIVATE -O0)
target_link_libraries(avocet PRIVATE avocet_cli CLI11::CLI11)
