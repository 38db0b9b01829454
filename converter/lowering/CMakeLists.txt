avocet_library(lowering SOURCES arithmetic.cc detection.cc layers.cc movement.cc PUBLIC avocet_graph)
