#include "drivers/fpga/mapping.h"

#include <bit>

#include "drivers/fpga/timing.h"

namespace avocet::fpga {
namespace {

constexpr int64_t kMaxFold = 16;
constexpr int64_t kMaxFoldedChannels = 512;

int64_t groups_of(const isa::Profile& profile, const Block& block) {
  return ceil_div<int64_t>(block.channels.size(), profile.outputs);
}

int64_t steps_of(const Layer& layer, const Mapping& mapping, const Block& block) {
  return layer.sources[0].y.kernel * mapping.taps_x * block.chunks;
}

int64_t block_bytes(const isa::Profile& profile, const Block& block, int64_t steps) {
  return groups_of(profile, block) * profile.outputs * (steps * profile.inputs + isa::kChannelParameterBytes);
}

// The bytes of a source pixel that each group of a convolution reads.
std::vector<Interval> group_spans(const Layer& layer) {
  std::vector<Interval> spans(layer.groups);
  const size_t group_inputs = layer.channel_map.size() / layer.groups;
  for (size_t input = 0; input < layer.channel_map.size(); ++input) {
    Interval& span = spans[input / group_inputs];
    span = span.hull(Interval::of(layer.channel_map[input], 1));
  }
  return spans;
}

Mapping map_matrix(const Network& network, const Layer& layer, int64_t fold, bool whole_rows) {
  const isa::Profile& profile = *network.profile;
  const Axis& x = layer.sources[0].x;
  const int64_t pixel_bytes = network.planes[layer.sources[0].plane].channels;
  const int64_t outputs = network.planes[layer.result].channels;
  const int64_t row_reach = whole_rows ? (x.kernel - 1) * x.dilation * pixel_bytes : 0;
  const std::vector<Interval> spans = group_spans(layer);

  Mapping mapping{.fold = fold, .taps_x = whole_rows ? 1 : x.kernel};
  for (int64_t first = 0; first < fold * outputs; first += 2 * profile.outputs) {
    Block block{.channels = {first, std::min(first + 2 * profile.outputs, fold * outputs)}};
    Interval read;
    for (int64_t channel = first; channel < block.channels.end; ++channel) {
      const Interval span = spans[channel % outputs / (outputs / layer.groups)];
      read = read.hull(Interval::of(channel / outputs * x.stride * pixel_bytes + span.begin, span.size() + row_reach));
    }
    block.column = read.begin;
    block.chunks = ceil_div<int64_t>(read.size(), profile.inputs);
    const int64_t steps = steps_of(layer, mapping, block);
    (groups_of(profile, block) == 2 ? mapping.paired_steps : mapping.single_steps) += steps;
    mapping.groups += groups_of(profile, block);
    mapping.weight_bytes += block_bytes(profile, block, steps);
    mapping.largest_block_bytes = std::max(mapping.largest_block_bytes, block_bytes(profile, block, steps));
    mapping.blocks.push_back(block);
  }
  return mapping;
}

int64_t matrix_cycles(const Mapping& mapping, int64_t pixels) {
  const int64_t tiles = ceil_div<int64_t>(pixels, isa::kMaxTilePixels);
  const int64_t pass = std::max(tiles * timing::kMinPass, ceil_div<int64_t>(pixels, 2));
  const int64_t array = 2 * mapping.paired_steps * pass + mapping.single_steps * std::max(pass, pixels);
  return std::max(array, mapping.groups * pixels) + timing::kMatrixGap;
}

int64_t reads_per_block(const Layer& layer) {
  if (layer.kind == Kind::kAdd) return timing::kAddReads;
  return layer.kind == Kind::kMultiply ? timing::kMultiplyReads : layer.taps();
}

// For one pixel of so many channels.
int64_t vector_pixel_cycles(const isa::Profile& profile, const Layer& layer, int64_t lanes, int64_t channels) {
  const auto block = [&](int64_t n) { return timing::vector_pixel(profile, reads_per_block(layer), n); };
  return channels / lanes * block(lanes) + (channels % lanes != 0 ? block(channels % lanes) : 0);
}

int64_t vector_cycles(const Network& network, const Layer& layer, const Mapping& mapping, int64_t rows,
                      int64_t columns) {
  const int64_t fold = mapping.flat ? columns : mapping.fold;
  int64_t cycles = 0;
  for (const Source& source : layer.sources) {
    const int64_t channels = fold * source.channels.size();
    const int64_t instructions = std::min(source.y.runs(), rows) * std::min(source.x.runs(), columns);
    cycles += instructions * timing::kVectorGap +
              rows * ceil_div(columns, fold) * vector_pixel_cycles(*network.profile, layer, mapping.lanes, channels);
    if (layer.kind == Kind::kDepthwise) {
      cycles += ceil_div(channels, mapping.lanes) * timing::depthwise_setup(layer.taps());
    }
    if (layer.kind != Kind::kCopy) break;
  }
  return cycles;
}

Mapping best_matrix_mapping(const Network& network, const Layer& layer, bool may_fold) {
  const Plane& result = network.planes[layer.result];
  const auto cost = [&](const Mapping& mapping) {
    // Weights are charged well above their loading time, since they also crowd other layers out of the ring.
    return matrix_cycles(mapping, result.rows * result.width / mapping.fold) + mapping.weight_bytes / 8;
  };
  Mapping best = map_matrix(network, layer, 1, false);
  const int64_t most = may_fold ? std::clamp<int64_t>(kMaxFoldedChannels / result.channels, 1, kMaxFold) : 1;
  for (int64_t fold = 1; fold <= most; ++fold) {
    if (result.width % fold != 0) continue;
    Mapping mapping = map_matrix(network, layer, fold, true);
    if (cost(mapping) < cost(best) * (fold == 1 ? 100 : 97) / 100) best = std::move(mapping);
  }
  return best;
}

// Whether each `fold` neighbouring outputs of a copy lie side by side in one pixel of the source, as the phases of a
// transposed convolution do.
bool samples_are_adjacent(const Layer& layer, int64_t fold) {
  const Source& source = layer.sources[0];
  if (layer.kind != Kind::kCopy || layer.sources.size() > 1 || !source.x.sampling) return false;
  for (int64_t x = 0; x < source.x.output; ++x) {
    Sample expected = source.x.sample(x - x % fold);
    expected.channel += x % fold * source.channels.size();
    if (source.x.sample(x) != expected) return false;
  }
  return std::ranges::all_of(source.x.sampling->runs,
                             [&](const Outputs& run) { return run.count == 1 || run.step % fold == 0; });
}

Mapping best_vector_mapping(const Network& network, const Layer& layer, bool may_fold) {
  const isa::Profile& profile = *network.profile;
  const Plane& result = network.planes[layer.result];
  bool dense = true;
  bool pointwise = true;
  int64_t address_bits = 0;
  for (const Source& source : layer.sources) {
    const int64_t pixel_bytes = network.planes[source.plane].channels;
    dense =
        dense && pixel_bytes == result.channels && source.channels.size() == pixel_bytes && source.x.advances_by_one();
    pointwise = pointwise && source.x.is_identity();
    address_bits |= pixel_bytes | source.channels.begin;
    // Sampled channels lie a whole number of results apart.
    if (source.y.sampling || source.x.sampling) address_bits |= source.channels.size();
  }
  // A read that starts inside a granule gives fewer bytes.
  const int64_t usable =
      profile.vector_lanes - (address_bits % profile.granule_bytes != 0 ? profile.granule_bytes - 1 : 0);
  const bool flat = dense && pointwise && layer.kind != Kind::kDepthwise;
  const Axis& x = layer.sources[0].x;
  const bool one_divisor =
      layer.kind != Kind::kAverage || (x.pad_before == 0 && x.output + (x.kernel - 1) * x.dilation <= x.input);
  const bool folds = dense && one_divisor && !flat && !layer.streamed;
  const int64_t most = may_fold ? std::clamp<int64_t>(kMaxFoldedChannels / result.channels, 1, kMaxFold) : 1;
  Mapping best;
  int64_t best_cycles = INT64_MAX / 100;
  for (int64_t fold = 1; fold <= most; ++fold) {
    if (fold > 1 && (result.width % fold != 0 || !(folds || samples_are_adjacent(layer, fold)))) continue;
    for (const int64_t lanes : {usable, usable / profile.outputs * profile.outputs}) {
      const Mapping mapping{.fold = fold, .lanes = lanes, .flat = flat};
      const int64_t cycles = vector_cycles(network, layer, mapping, result.rows, result.width);
      if (cycles * 100 >= best_cycles * 97) continue;
      best = mapping;
      best_cycles = cycles;
    }
  }
  if (layer.kind == Kind::kDepthwise) {
    best.buffer_bytes = ceil_div(best.fold * result.channels, best.lanes) * depthwise_block_bytes(profile, layer);
  }
  if (layer.streamed) best.buffer_bytes = profile.bank_bytes;
  return best;
}

// Cuts the outermost loop that must be cut, and those outside it, so that each part has at most `most` steps.
void cut_block(const Piece& whole, int64_t most, std::vector<Piece>& pieces) {
  const int64_t chunk_parts = ceil_div(whole.chunks.size(), most);
  const auto parts = [&](Interval loop, int64_t inner) {
    return ceil_div(loop.size(), std::max<int64_t>(most / inner, 1));
  };
  const int64_t x_parts = parts(whole.taps_x, whole.chunks.size());
  const int64_t y_parts = parts(whole.taps_y, whole.chunks.size() * whole.taps_x.size());
  const int64_t count = y_parts * x_parts * chunk_parts;
  for (int64_t part = 0; part < count; ++part) {
    pieces.push_back({.blocks = whole.blocks,
                      .taps_y = whole.taps_y.part(part / chunk_parts / x_parts, y_parts),
                      .taps_x = whole.taps_x.part(part / chunk_parts % x_parts, x_parts),
                      .chunks = whole.chunks.part(part % chunk_parts, chunk_parts),
                      .resume = part > 0,
                      .hold = part + 1 < count});
  }
}

// Writes one output channel's weights into a block's tiles, whose steps are `step_bytes` apart.
void scatter_weights(const Network& network, const Layer& layer, const Piece& piece, const Block& block,
                     int64_t channel, int64_t step_bytes, uint8_t* lane) {
  const isa::Profile& profile = *network.profile;
  const Source& source = layer.sources[0];
  const int64_t pixel_bytes = network.planes[source.plane].channels;
  const int64_t outputs = network.planes[layer.result].channels;
  const int64_t output = channel % outputs;
  const int64_t group_inputs = std::ssize(layer.channel_map) / layer.groups;
  const int64_t* map = &layer.channel_map[output / (outputs / layer.groups) * group_inputs];
  const int8_t* weights = layer.weights.elements<int8_t>().data() + output * layer.taps() * group_inputs;
  const bool whole_rows = layer.mapping.taps_x == 1;
  const Interval taps_x = whole_rows ? Interval{0, source.x.kernel} : piece.taps_x;

  // This loop visits every weight of a model, so it divides by the word size, a power of two, with a shift.
  const int word_bits = std::countr_zero(static_cast<unsigned>(profile.inputs));
  const int64_t chains = profile.inputs / isa::kChainLength;
  const auto held = static_cast<uint64_t>(piece.chunks.size() * profile.inputs);
  for (int64_t ty = piece.taps_y.begin; ty < piece.taps_y.end; ++ty) {
    for (int64_t tx = taps_x.begin; tx < taps_x.end; ++tx) {
      const int64_t tap = (ty - piece.taps_y.begin) * piece.taps_x.size() + (whole_rows ? 0 : tx - taps_x.begin);
      const int64_t pixel = channel / outputs * source.x.stride + (whole_rows ? tx * source.x.dilation : 0);
      const int64_t origin = pixel * pixel_bytes - block.column - piece.chunks.begin * profile.inputs;
      const int8_t* from = weights + (ty * source.x.kernel + tx) * group_inputs;
      uint8_t* tiles = lane + tap * piece.chunks.size() * step_bytes;
      for (int64_t input = 0; input < group_inputs; ++input) {
        const auto byte = static_cast<uint64_t>(origin + map[input]);
        if (byte >= held) continue;
        const uint64_t i = byte & (profile.inputs - 1);
        const uint64_t row = i % isa::kChainLength * chains + i / isa::kChainLength;
        tiles[(byte >> word_bits) * step_bytes + row * profile.outputs] = static_cast<uint8_t>(from[input]);
      }
    }
  }
}

// The parameters of `count` lanes, of which the first ones hold `channels` of a folded pixel.
std::vector<uint8_t> pack_channels(const Layer& layer, Interval channels, int64_t count) {
  std::vector<uint8_t> bytes;
  for (int64_t lane = 0; lane < count; ++lane) {
    isa::encode(layer.channels[std::min(channels.begin + lane, channels.end - 1) % std::ssize(layer.channels)], bytes);
  }
  return bytes;
}

}  // namespace

Mapping map_layer(const Network& network, const Layer& layer, bool may_fold) {
  return layer.on_matrix() ? best_matrix_mapping(network, layer, may_fold)
                           : best_vector_mapping(network, layer, may_fold);
}

int64_t layer_cycles(const Network& network, const Layer& layer, int64_t rows, int64_t columns) {
  if (layer.routine.write) return layer.routine.cycles;
  if (layer.on_matrix()) return matrix_cycles(layer.mapping, rows * ceil_div(columns, layer.mapping.fold));
  return vector_cycles(network, layer, layer.mapping, rows, columns);
}

int64_t read_cycles(const Network& network, const Layer& layer) {
  const Mapping& mapping = layer.mapping;
  const Plane& result = network.planes[layer.result];
  const int64_t pixels = result.rows * result.width / mapping.fold;
  if (layer.on_matrix()) return pixels * (mapping.paired_steps + mapping.single_steps);
  return pixels * layer.taps() * ceil_div(mapping.fold * layer.sources[0].channels.size(), mapping.lanes);
}

std::vector<Piece> cut_into_pieces(const isa::Profile& profile, const Layer& layer, bool fine) {
  const Mapping& mapping = layer.mapping;
  const std::vector<Block>& blocks = mapping.blocks;
  const int64_t most_blocks = fine ? profile.vector_lanes / (2 * profile.outputs) : std::ssize(blocks);
  std::vector<Piece> pieces;
  for (int64_t first = 0; first < std::ssize(blocks);) {
    const Block& block = blocks[first];
    Piece piece{.blocks = Interval::of(first, 1),
                .taps_y = {0, layer.sources[0].y.kernel},
                .taps_x = {0, mapping.taps_x},
                .chunks = {0, block.chunks}};
    const int64_t bytes = block_bytes(profile, block, steps_of(layer, mapping, block));
    if (bytes > profile.weight_bytes / 3) {
      cut_block(piece, profile.weight_bytes / 5 / (2 * profile.outputs * profile.inputs), pieces);
      ++first;
      continue;
    }
    // The blocks of one instruction have the same loops, and their columns are evenly spaced.
    const auto continues = [&](int64_t next) {
      const int64_t step = blocks[next].column - blocks[next - 1].column;
      return blocks[next].chunks == block.chunks && step >= 0 && step == blocks[first + 1].column - block.column;
    };
    const int64_t end = std::min(std::ssize(blocks), first + std::min(most_blocks, usual_piece_bytes(profile) / bytes));
    while (piece.blocks.end < end && continues(piece.blocks.end)) ++piece.blocks.end;
    pieces.push_back(piece);
    first = piece.blocks.end;
  }
  return pieces;
}

int64_t piece_bytes(const isa::Profile& profile, const Layer& layer, const Piece& piece) {
  const int64_t steps = piece.taps_y.size() * piece.taps_x.size() * piece.chunks.size();
  int64_t groups = 0;
  for (int64_t index = piece.blocks.begin; index < piece.blocks.end; ++index) {
    groups += groups_of(profile, layer.mapping.blocks[index]);
  }
  return groups * profile.outputs * (steps * profile.inputs + (piece.hold ? 0 : isa::kChannelParameterBytes));
}

void pack_piece(const Network& network, const Layer& layer, const Piece& piece, uint8_t* to) {
  const isa::Profile& profile = *network.profile;
  const int64_t tile_bytes = int64_t{profile.inputs} * profile.outputs;
  const int64_t steps = piece.taps_y.size() * piece.taps_x.size() * piece.chunks.size();
  for (int64_t index = piece.blocks.begin; index < piece.blocks.end; ++index) {
    const Block& block = layer.mapping.blocks[index];
    const int64_t groups = groups_of(profile, block);
    for (int64_t lane = 0; lane < block.channels.size(); ++lane) {
      uint8_t* first = to + lane / profile.outputs * tile_bytes + lane % profile.outputs;
      scatter_weights(network, layer, piece, block, block.channels.begin + lane, groups * tile_bytes, first);
    }
    to += steps * groups * tile_bytes;
    if (piece.hold) continue;
    // Each group's parameters follow its tile of the last step, so a second group's tile moves up.
    const int64_t parameter_bytes = int64_t{profile.outputs} * isa::kChannelParameterBytes;
    if (groups == 2) std::copy_backward(to - tile_bytes, to, to + parameter_bytes);
    for (int64_t group = 0; group < groups; ++group) {
      const Interval channels{block.channels.begin + group * profile.outputs, block.channels.end};
      std::ranges::copy(pack_channels(layer, channels, profile.outputs), to - (groups - 1 - group) * tile_bytes);
      to += parameter_bytes;
    }
  }
}

void pack_depthwise(const Network& network, const Layer& layer, uint8_t* to) {
  const int64_t lanes = network.profile->vector_lanes;
  const int64_t outputs = network.planes[layer.result].channels;
  const int64_t folded = layer.mapping.fold * outputs;
  const auto weights = layer.weights.elements<int8_t>();
  for (int64_t first = 0; first < folded; first += layer.mapping.lanes) {
    to = std::ranges::copy(pack_channels(layer, {first, folded}, lanes), to).out;
    for (int64_t tap = 0; tap < layer.taps(); ++tap) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        *to++ = static_cast<uint8_t>(weights[(first + lane) % outputs * layer.taps() + tap]);
      }
    }
  }
}

int64_t depthwise_block_bytes(const isa::Profile& profile, const Layer& layer) {
  return profile.vector_lanes * (isa::kChannelParameterBytes + layer.taps());
}

}  // namespace avocet::fpga
