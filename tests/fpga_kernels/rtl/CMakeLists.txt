avocet_test(rtl
  SOURCES faults_test.cc instructions_test.cc random_program.cc timing_test.cc
  LIBRARIES avocet_emulator avocet_sim)
list(JOIN AVOCET_SIMULATED_PROFILES "\",\"" quoted)
set_source_files_properties(instructions_test.cc PROPERTIES COMPILE_DEFINITIONS "AVOCET_PROFILES=\"${quoted}\"")
if(TARGET avocet_kernel_fz3)
  set_source_files_properties(timing_test.cc PROPERTIES COMPILE_DEFINITIONS AVOCET_SIMULATES_FZ3)
endif()

foreach(profile IN LISTS AVOCET_SIMULATED_PROFILES)
  add_dependencies(rtl_test avocet_kernel_${profile})
  string(MAKE_C_IDENTIFIER AVOCET_PROFILE_${profile} macro)
  string(TOUPPER ${macro} macro)
  add_test(NAME rtl_lint_${profile}
           COMMAND ${VERILATOR} --lint-only -Wall -D${macro} --top-module avocet_kernel -f files.f
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/fpga_kernels/rtl)
endforeach()
