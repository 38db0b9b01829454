avocet_test(memory_model SOURCES memory_test.cc LIBRARIES avocet_sim)

if(TARGET avocet_kernel_tiny)
  avocet_test(board SOURCES board_test.cc LIBRARIES avocet_sim avocet_isa)
  add_dependencies(board_test avocet_kernel_tiny)
  avocet_test(containment SOURCES containment_test.cc rtl/random_program.cc LIBRARIES avocet_sim avocet_isa)
  add_dependencies(containment_test avocet_kernel_tiny)
  add_subdirectory(rtl)
endif()
