avocet_library(quantiser
  SOURCES calibration.cc equalise.cc fidelity.cc plan.cc quantiser.cc ranges.cc rounding.cc
  PUBLIC avocet_graph
  PRIVATE avocet_passes avocet_reference avocet_runtime)
# Calibration spends its time in a few loops of these, which -O3 vectorises.
set_source_files_properties(equalise.cc rounding.cc PROPERTIES COMPILE_OPTIONS -O3)
