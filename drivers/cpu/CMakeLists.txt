find_path(HIGHWAY_INCLUDE hwy/highway.h REQUIRED)

avocet_library(cpu
  SOURCES chain.cc convolution.cc cpu_driver.cc depthwise.cc elementwise.cc indexing.cc matmul.cc movement.cc
          normalize.cc output_stage.cc plan.cc product.cc rearrangement.cc recurrent.cc reduction.cc sampling.cc
          typed_maps.cc winograd.cc
  PUBLIC avocet_driver
  PRIVATE avocet_reference)
# At -O2, g++ vectorises only loops that leave no remainder.
set_source_files_properties(indexing.cc reduction.cc typed_maps.cc winograd.cc
                            PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)

# Compiles kernels for one Highway target, into the namespace avocet::cpu::SET.
function(avocet_cpu_kernels set highway_target)
  list(TRANSFORM ARGN PREPEND kernels/)
  add_library(avocet_cpu_${set} OBJECT ${ARGN})
  avocet_own_code(avocet_cpu_${set})
  target_include_directories(avocet_cpu_${set} SYSTEM PRIVATE ${HIGHWAY_INCLUDE})
  target_compile_definitions(avocet_cpu_${set} PRIVATE AVOCET_SET=${set} HWY_COMPILE_ONLY_STATIC
                                                       HWY_BASELINE_TARGETS=${highway_target})
  # g++ 12 takes the undefined vectors inside its own AVX-512 intrinsics for mistakes.
  target_compile_options(avocet_cpu_${set} PRIVATE -Wno-uninitialized -fno-tree-vectorize)
  target_sources(avocet_cpu PRIVATE $<TARGET_OBJECTS:avocet_cpu_${set}>)
endfunction()

set(matrix_kernels depthwise.cc matrix.cc)
set(all_kernels ${matrix_kernels} map.cc movement.cc reduction.cc winograd.cc)
avocet_cpu_kernels(portable HWY_SCALAR ${all_kernels})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  avocet_cpu_kernels(avx2 HWY_AVX2 ${all_kernels})
  avocet_cpu_kernels(avx512 HWY_AVX3 ${all_kernels})
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  avocet_cpu_kernels(neon HWY_NEON ${all_kernels})
  avocet_cpu_kernels(neon_dot HWY_NEON ${matrix_kernels})
  target_compile_definitions(avocet_cpu_neon_dot PRIVATE AVOCET_NEON_DOT)
endif()
