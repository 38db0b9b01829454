avocet_test(rtl
  SOURCES faults_test.cc instructions_test.cc random_program.cc
  LIBRARIES avocet_emulator avocet_sim)
list(JOIN AVOCET_SIMULATED_PROFILES "\",\"" quoted)
set_source_files_properties(instructions_test.cc PROPERTIES COMPILE_DEFINITIONS "AVOCET_PROFILES=\"${quoted}\"")
if(TARGET avocet_kernel_fz3)
  target_sources(rtl_test PRIVATE timing_test.cc)
endif()

foreach(profile IN LISTS AVOCET_SIMULATED_PROFILES)
  add_dependencies(rtl_test avocet_kernel_${profile})
endforeach()
