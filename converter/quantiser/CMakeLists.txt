avocet_library(quantiser
  SOURCES annotate.cc biases.cc calibration.cc channels.cc fidelity.cc histogram.cc plan.cc quantiser.cc repairs.cc
          rewrites.cc rounding.cc scales.cc sensitivity.cc
  PUBLIC avocet_graph
  PRIVATE avocet_lowering avocet_passes avocet_reference avocet_runtime)
# Calibration spends its time in a few loops of these, which -O3 vectorises.
set_source_files_properties(histogram.cc rounding.cc PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
