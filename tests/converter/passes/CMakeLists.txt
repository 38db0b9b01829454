avocet_test(passes SOURCES optimise_test.cc LIBRARIES avocet_passes)
