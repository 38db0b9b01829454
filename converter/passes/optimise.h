#pragma once

#include "graph/graph.h"

namespace avocet::converter {

// Rewrites an imported graph into the form that drivers run well: transposes cancelled, constants folded into
// convolutions, and idioms replaced by the primitive that they spell. Inputs and outputs keep their names, types and
// layout, and open dimensions stay open.
Graph optimise(const Graph& graph);

}  // namespace avocet::converter
