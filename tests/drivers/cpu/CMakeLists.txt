avocet_test(cpu
  SOURCES convolution_test.cc elementwise_test.cc fixture.cc indexing_test.cc movement_test.cc segment_test.cc
          sequence_test.cc
  LIBRARIES avocet_cpu)
