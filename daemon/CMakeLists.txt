set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(TOML REQUIRED IMPORTED_TARGET tomlplusplus)

# The service layer, which knows no protocol.
avocet_library(daemon
  SOURCES address.cc camera.cc cameras.cc config.cc log.cc repository.cc scheduler.cc served_model.cc service.cc
          subscription.cc
  PUBLIC avocet_vision
  PRIVATE PkgConfig::TOML spdlog::spdlog)

add_executable(avocetd grpc_server.cc inference_protocol.cc lifecycle.cc main.cc messages.cc)
avocet_own_code(avocetd)
target_link_libraries(avocetd PRIVATE avocet_daemon avocet_grpc CLI11::CLI11 PkgConfig::SYSTEMD)

# These run once, so optimising them costs more than it saves.
set_source_files_properties(config.cc lifecycle.cc main.cc PROPERTIES COMPILE_OPTIONS -O0)
