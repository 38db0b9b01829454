avocet_library(test_support
  SOURCES main.cc random_graph.cc support.cc
  PUBLIC avocet_reference GTest::gmock GTest::gtest)
