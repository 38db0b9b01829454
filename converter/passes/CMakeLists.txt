avocet_library(passes
  SOURCES activations.cc adopt_quantisation.cc dimensions.cc float_weights.cc fold_into_convolutions.cc
          lower_quantized.cc merge_common.cc normalisations.cc optimise.cc patterns.cc shuffles.cc simplify.cc
          sink_transposes.cc space_to_depth.cc
  PUBLIC avocet_graph
  PRIVATE avocet_reference)
