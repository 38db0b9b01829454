avocet_library(reference
  SOURCES elementwise.cc movement.cc recurrent.cc reference.cc reductions.cc sampling.cc selection.cc windowed.cc
  PUBLIC avocet_driver)
# Checking a whole network spends its time in one dot product, which -O3 vectorises.
set_source_files_properties(windowed.cc PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
