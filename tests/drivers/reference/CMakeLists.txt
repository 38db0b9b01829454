avocet_test(reference SOURCES reference_test.cc)
