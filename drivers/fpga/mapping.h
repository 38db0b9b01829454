// Lays one layer onto its engine: folding, blocks of channels, the layout of its constants, and what it costs.
#pragma once

#include "drivers/fpga/network.h"

namespace avocet::fpga {

// The quickest mapping, with or without folding pixels. Its `fold` divides the result's width.
Mapping map_layer(const Network& network, const Layer& layer, bool may_fold);

// What the engine needs for so many rows and columns of the result, with memory never in the way.
int64_t layer_cycles(const Network& network, const Layer& layer, int64_t rows, int64_t columns);

// The cycles, of those, in which it reads each of its sources.
int64_t read_cycles(const Network& network, const Layer& layer);

// The weights of one Matrix instruction: some whole blocks, or some steps of one large block.
struct Piece {
  Interval blocks;
  Interval taps_y;
  Interval taps_x;
  Interval chunks;
  bool resume = false;
  bool hold = false;
  Interval constants;  // set by whoever packs it
};

// Blocks are joined into pieces of up to this size.
inline int64_t usual_piece_bytes(const isa::Profile& profile) { return profile.weight_bytes / 8; }

// Pieces small enough that the next ones load while one is in use. `fine` ones let the vector engine follow closely.
std::vector<Piece> cut_into_pieces(const isa::Profile& profile, const Layer& layer, bool fine);

int64_t piece_bytes(const isa::Profile& profile, const Layer& layer, const Piece& piece);

// Both write the engine's layout over zeros.
void pack_piece(const Network& network, const Layer& layer, const Piece& piece, uint8_t* to);
void pack_depthwise(const Network& network, const Layer& layer, uint8_t* to);

int64_t depthwise_block_bytes(const isa::Profile& profile, const Layer& layer);

}  // namespace avocet::fpga
