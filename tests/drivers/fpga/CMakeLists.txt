avocet_library(emulator SOURCES emulator.cc PUBLIC avocet_isa avocet_test_support)
set_source_files_properties(emulator.cc PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)

avocet_test(fpga
  SOURCES compiler_test.cc driver_test.cc emulated_driver.cc graphs.cc layers_test.cc
  LIBRARIES avocet_emulator avocet_fpga)
foreach(profile tiny fz3)
  if(TARGET avocet_sim_${profile})
    string(TOUPPER ${profile} name)
    target_compile_definitions(fpga_test PRIVATE AVOCET_HAS_SIM_${name})
    add_dependencies(fpga_test avocet_sim_${profile})
  endif()
endforeach()
