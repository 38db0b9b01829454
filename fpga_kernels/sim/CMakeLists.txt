avocet_library(sim SOURCES board.cc memory.cc testbench.cc PUBLIC avocet_base PRIVATE avocet_isa)

set(default_profiles tiny fz3)
if(CMAKE_CROSSCOMPILING)
  set(default_profiles tiny)
endif()
set(AVOCET_SIMULATED_PROFILES "${default_profiles}" CACHE STRING "The profiles that --device sim:PROFILE offers")
set(rtl ${PROJECT_SOURCE_DIR}/fpga_kernels/rtl)
include(${PROJECT_SOURCE_DIR}/cmake/cache_folder.cmake)
set(AVOCET_XRT_HEADERS ${AVOCET_CACHE}/xrt-headers CACHE PATH "What deploy/xrt-headers.sh unpacked")
find_program(VERILATOR verilator)

if(NOT AVOCET_SIMULATOR)
  return()
elseif(NOT VERILATOR)
  message(WARNING "Verilator is missing, so this build has no --device sim:PROFILE.")
  return()
endif()

# Verilator's run-time library.
execute_process(COMMAND ${VERILATOR} --getenv VERILATOR_ROOT OUTPUT_VARIABLE verilator_root
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(verilator_include ${verilator_root}/include)
add_library(verilated STATIC ${verilator_include}/verilated.cpp ${verilator_include}/verilated_threads.cpp)
target_include_directories(verilated SYSTEM PUBLIC ${verilator_include} ${verilator_include}/vltstd)
target_compile_definitions(verilated PUBLIC VL_USER_FATAL)
target_compile_options(verilated PRIVATE -O1)
target_link_libraries(verilated PUBLIC Threads::Threads)

file(STRINGS ${rtl}/files.f rtl_sources REGEX "^[^/#].*\\.sv$")
list(TRANSFORM rtl_sources PREPEND ${rtl}/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rtl}/files.f)

# Makes the module avocet_kernel_PROFILE.
function(simulate_profile profile)
  string(MAKE_C_IDENTIFIER AVOCET_PROFILE_${profile} macro)
  string(TOUPPER ${macro} macro)
  set(command ${VERILATOR} --cc --prefix Vkernel --top-module avocet_kernel -D${macro} -f files.f
              -O3 --x-assign fast --x-initial unique --unroll-count 256 --output-split 20000 --output-split-cfuncs 500
              -Wno-fatal -Wno-SYMRSVDWORD)
  # Assertions cost speed, so they are left to the profile that the tests use.
  if(profile STREQUAL "tiny")
    list(APPEND command --assert)
  endif()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${profile})
  set(sources ${folder}/fast_0.cc ${folder}/fast_1.cc ${folder}/slow.cc)
  add_custom_command(
    OUTPUT ${sources} BYPRODUCTS ${folder}/generated/Vkernel.h
    COMMAND ${CMAKE_COMMAND} "-DCOMMAND=${command}" -DOUTPUT=${folder} -DLAST_PART=1
            -P ${CMAKE_CURRENT_SOURCE_DIR}/verilate.cmake
    DEPENDS ${rtl_sources} ${rtl}/files.f verilate.cmake
    WORKING_DIRECTORY ${rtl}  # Relative names in the output let checkouts share a compiler cache.
    COMMENT "Verilating the ${profile} profile" VERBATIM)
  # Sanitizers would slow the generated code many times over, to check Verilator and not Avocet.
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "-w;-fno-sanitize=all;-O2")
  set_source_files_properties(${folder}/slow.cc PROPERTIES COMPILE_OPTIONS "-w;-fno-sanitize=all;-O0")

  avocet_module(kernel_${profile} SOURCES verilated_kernel.cc ${sources} LIBRARIES verilated)
  target_include_directories(avocet_kernel_${profile} SYSTEM PRIVATE ${folder}/generated)
endfunction()

foreach(profile IN LISTS AVOCET_SIMULATED_PROFILES)
  simulate_profile(${profile})
endforeach()

if(NOT TARGET XRT::coreutil)
  return()
elseif(NOT EXISTS ${AVOCET_XRT_HEADERS}/core/common/device.h)
  message(WARNING "XRT's private headers are not in ${AVOCET_XRT_HEADERS}, so this build has no --device sim:PROFILE. "
                  "Run deploy/xrt-headers.sh and configure again.")
  return()
endif()

add_library(avocet_xclbin OBJECT xclbin.cc)
avocet_own_code(avocet_xclbin)
target_link_libraries(avocet_xclbin PUBLIC avocet_base XRT::coreutil)

# Laid out as XRT expects of $XILINX_XRT, so that other XRT programs can use the simulator too.
avocet_module(shim SOURCES shim.cc LIBRARIES avocet_sim avocet_xclbin)
set_target_properties(avocet_shim PROPERTIES
  OUTPUT_NAME xrt_core SUFFIX .so.2 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/sim/lib)
target_include_directories(avocet_shim SYSTEM PRIVATE ${AVOCET_XRT_HEADERS} ${AVOCET_XRT_HEADERS}/core/include)
# Debian builds XRT with this macro on amd64 only, and it changes the device's virtual table.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_definitions(avocet_shim PRIVATE XRT_ENABLE_AIE)
endif()

# avocet_sim_PROFILE builds all that --device sim:PROFILE loads.
foreach(profile IN LISTS AVOCET_SIMULATED_PROFILES)
  add_custom_target(avocet_sim_${profile})
  add_dependencies(avocet_sim_${profile} avocet_kernel_${profile} avocet_shim)
endforeach()
