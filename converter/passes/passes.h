// The passes that optimise() strings together. Each computes the same results as its input, up to float rounding, and
// takes time in step with the graph's size. None looks inside regions.
#pragma once

#include <array>

#include "graph/graph.h"

namespace avocet::converter {

// Drops nodes that change nothing, joins runs of reshapes, transposes and clamps, gives reshapes constant sizes where
// it can, and turns a mean over all spatial axes into a Pool.
Graph simplify(const Graph& graph);

// Keeps one of each set of equal constants, and of equal nodes with the same operands.
Graph merge_common(const Graph& graph);

// Replaces a reshape, transpose and reshape that only reorder one axis with a Gather.
Graph recognise_shuffles(const Graph& graph);

// Replaces the spelled-out forms of SiLU, hard-sigmoid, hard-swish, Mish and GELU.
Graph recognise_activations(const Graph& graph);

// Replaces the spelled-out forms of layer and RMS normalisation.
Graph recognise_normalisations(const Graph& graph);

// Moves transposes toward the outputs, through every node that can work in either layout, until they cancel.
Graph sink_transposes(const Graph& graph);

// Folds arithmetic with per-channel constants, and zero padding, into the neighbouring convolution.
Graph fold_into_convolutions(const Graph& graph);

// Folds a space-to-depth of a known size into the convolution that reads it, which gets a larger kernel and stride.
Graph fold_space_to_depth(const Graph& graph);

struct Pass {
  std::string_view name;
  Graph (*run)(const Graph& graph);
};

// In the order in which optimise() runs them.
std::span<const Pass> optimising_passes();

}  // namespace avocet::converter
