// Names the open dimensions of a graph, so that a pass can tell when two of them are equal.
#pragma once

#include "graph/graph.h"

namespace avocet::converter {

// In the shapes of this file, an entry from here up is a symbol for an open dimension.
inline constexpr int64_t kFirstSymbol = int64_t{1} << 40;

constexpr bool is_symbol(int64_t dimension) { return dimension >= kFirstSymbol; }

// The shape of each value, with symbols in place of kOpen.
std::vector<Shape> symbolic_shapes(const Graph& graph);

// True if the two are sure to hold the same number of elements.
bool same_count(std::span<const int64_t> a, std::span<const int64_t> b);

// The constant size operand with which Reshape{} turns `from` into `to`, if there is one.
std::optional<Shape> constant_sizes(std::span<const int64_t> from, std::span<const int64_t> to);

}  // namespace avocet::converter
