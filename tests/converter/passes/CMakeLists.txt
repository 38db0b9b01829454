avocet_test(passes SOURCES lower_quantized_test.cc optimise_test.cc LIBRARIES avocet_passes)
