avocet_test(runtime SOURCES placement_test.cc runtime_test.cc LIBRARIES avocet_runtime)
