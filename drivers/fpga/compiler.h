// The layer compiler. docs/compiler.md describes its passes.
#pragma once

#include "drivers/fpga/program.h"
#include "graph/graph.h"

namespace avocet::fpga {

// `graph` is static and verified, and refusal() in lowering.h accepts each of its nodes.
Program compile(const isa::Profile& profile, const Graph& graph, Image image = Image::kPacked);

}  // namespace avocet::fpga
