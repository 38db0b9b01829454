// Follows channels, the last axis of a float tensor, through the nodes that keep them apart.
#pragma once

#include "graph/graph.h"

namespace avocet::converter {

// False for a value that is treated as a whole, as its last axis is open, very long or missing.
bool has_channels(const Graph& graph, ValueId value);

// One for a value that is treated as a whole.
int64_t channel_count(const Graph& graph, ValueId value);

struct ChannelLink {
  ValueId operand = 0;
  int64_t from = 0;  // a channel of the operand
  int64_t to = 0;    // of the result
};

// What each channel of the result is made from, if amplifying those channels amplifies it alike. A Clamp's upper bound
// is left for the caller to respect. Empty for a node that mixes channels, or that a gain would change.
std::vector<ChannelLink> channel_links(const Graph& graph, const Node& node);

}  // namespace avocet::converter
