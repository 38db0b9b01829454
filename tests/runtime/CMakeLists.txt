avocet_test(runtime SOURCES runtime_test.cc LIBRARIES avocet_runtime)
