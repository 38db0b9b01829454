avocet_library(test_support
  SOURCES main.cc random_graph.cc support.cc
  PUBLIC avocet_reference GTest::gmock GTest::gtest)
avocet_precompile(test_headers HEADERS ${common_headers} <gmock/gmock.h> LIBRARIES avocet_base GTest::gmock OPTIONS -O0 -fPIE)
