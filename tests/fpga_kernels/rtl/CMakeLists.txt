avocet_test(rtl
  SOURCES faults_test.cc instructions_test.cc random_program.cc timing_test.cc
  LIBRARIES avocet_emulator avocet_sim)
add_dependencies(rtl_test avocet_kernel_tiny)
if(TARGET avocet_kernel_fz3)
  add_dependencies(rtl_test avocet_kernel_fz3)
  target_compile_definitions(rtl_test PRIVATE AVOCET_SIMULATES_FZ3)
endif()
