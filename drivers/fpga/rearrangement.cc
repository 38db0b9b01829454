// A box is cut into tiles that have long runs of bytes both in the source and in the result. A tile is loaded in the
// source's order, put into the result's order by the vector engine, and stored.
#include "drivers/fpga/rearrangement.h"

#include <numeric>

#include "drivers/fpga/streamer.h"
#include "drivers/fpga/timing.h"

namespace avocet::fpga {
namespace {

constexpr size_t kMaxBoxes = 1 << 14;
constexpr int64_t kSlots = 4;  // of the buffer: two for loads and two for stores
constexpr int64_t kAddressEnd = int64_t{1} << 22;

using Strides = std::vector<Stride>;
using Side = int64_t Stride::*;

// The loops from the shortest step on that side to the longest. Those that stand still come last.
std::vector<size_t> order_on(const Strides& strides, Side side) {
  std::vector<size_t> order(strides.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) {
    return std::pair(strides[i].*side != 0 ? std::abs(strides[i].*side) : INT64_MAX, std::abs(strides[i].to));
  });
  return order;
}

// Without loops of one turn, and with neighbours joined where one continues the other on both sides.
Strides joined(const Strides& strides) {
  Strides result;
  for (const size_t i : order_on(strides, &Stride::to)) {
    const Stride& next = strides[i];
    if (next.count == 1) continue;
    const auto continues = [&](const Stride& last) {
      return next.from == last.count * last.from && next.to == last.count * last.to;
    };
    if (!result.empty() && continues(result.back())) {
      result.back().count *= next.count;
    } else {
      result.push_back(next);
    }
  }
  return result;
}

// Only a destination on chip can be walked backwards, so every loop is turned to read forwards.
void normalise(Box& box) {
  for (Stride& stride : box.strides) {
    if (box.source == kNone) stride.from = stride.to;
    if (stride.from >= 0) continue;
    box.from += (stride.count - 1) * stride.from;
    box.to += (stride.count - 1) * stride.to;
    stride = {stride.count, -stride.from, -stride.to};
  }
  box.strides = joined(box.strides);
}

int64_t turns_of(const Strides& strides) {
  int64_t turns = 1;
  for (const Stride& stride : strides) turns *= stride.count;
  return turns;
}

// Where a turn of nested loops is on each side.
Stride turn_of(const Strides& strides, int64_t turn) {
  Stride at;
  for (const Stride& stride : strides) {
    at.from += turn % stride.count * stride.from;
    at.to += turn % stride.count * stride.to;
    turn /= stride.count;
  }
  return at;
}

// Removes the loop with the most turns that an instruction can count, for the instruction to run it.
Stride take_longest(Strides& strides) {
  const auto length = [](const Stride& stride) { return stride.count <= kMaxCount ? stride.count : 0; };
  const auto longest = std::ranges::max_element(strides, {}, length);
  if (longest == strides.end() || length(*longest) == 0) return {};
  const Stride taken = *longest;
  strides.erase(longest);
  return taken;
}

// One side of a tile as it lies on chip. Its loops step `from` in DDR and `to` on chip.
struct Layout {
  // Runs of bytes that are no more than `gap` apart are moved as one.
  Layout(const Strides& tile, Side side, int64_t gap) : pitches(tile.size()) {
    for (const size_t i : order_on(tile, side)) {
      const int64_t count = tile[i].count;
      const int64_t step = std::abs(tile[i].*side);
      if (count == 1 || step == 0) continue;
      int64_t pitch = bytes;
      if (transfers.empty() && step >= run && step - run <= gap) {
        pitch = step;
        bytes = run += (count - 1) * step;
      } else {
        transfers.push_back({count, step, pitch});
        bytes *= count;
      }
      pitches[i] = tile[i].*side < 0 ? -pitch : pitch;
      if (pitches[i] > 0) continue;
      first.from += (count - 1) * step;
      first.to += (count - 1) * pitch;
    }
    rows = take_longest(transfers);
  }

  int64_t cycles(const isa::Profile& profile) const {
    const int64_t lines = round_up(run, timing::kLineBytes) / profile.ddr_bytes_per_cycle;
    return turns_of(transfers) * (rows.count * std::max(lines, timing::shortest_burst(profile)) + timing::kTransferGap);
  }

  Shape pitches;  // of each loop of the tile
  Stride first;   // how far the tile's first byte lies from its lowest
  int64_t bytes = 1;
  int64_t run = 1;
  Stride rows;
  Strides transfers;
};

struct Tile {
  Tile(const Strides& strides, bool fills)
      : source(strides, &Stride::from, fills ? 0 : timing::kLineBytes),
        result(strides, &Stride::to, 0),
        copies_on_chip(fills || source.pitches != result.pitches) {
    for (size_t i = 0; i < strides.size(); ++i) {
      copies.push_back({strides[i].count, source.pitches[i], result.pitches[i]});
    }
    copies = joined(copies);
    if (!copies.empty() && copies[0].from == 1 && copies[0].to == 1) {
      run = copies[0].count;
      copies.erase(copies.begin());
    }
    x = take_longest(copies);
    y = take_longest(copies);
  }

  int64_t instructions() const { return turns_of(source.transfers) + turns_of(copies) + turns_of(result.transfers); }

  int64_t cycles(const isa::Profile& profile) const {
    const int64_t copy = x.count * y.count * ceil_div<int64_t>(run, profile.outputs) + timing::kVectorGap;
    return std::max(source.cycles(profile) + result.cycles(profile), copies_on_chip ? turns_of(copies) * copy : 0);
  }

  Layout source;
  Layout result;
  bool copies_on_chip;

  // The vector engine's loops, and those around its instructions.
  int64_t run = 1;
  Stride x;
  Stride y;
  Strides copies;
};

// Doubles the tile on whichever side has the fewer neighbouring bytes, for as long as it fits a slot.
Strides choose_tile(const Box& box, int64_t slot_bytes) {
  Strides tile = box.strides;
  for (Stride& stride : tile) stride.count = 1;
  std::vector<bool> is_final(tile.size());
  const auto first_to_grow = [&](Side side) {
    int64_t neighbours = 1;
    for (const size_t i : order_on(tile, side)) {
      neighbours *= tile[i].count;
      if (!is_final[i]) return std::pair(neighbours, i);
    }
    return std::pair(neighbours, kNone);
  };
  for (;;) {
    const size_t i = std::min(first_to_grow(&Stride::from), first_to_grow(&Stride::to)).second;
    if (i == kNone) return tile;
    Strides larger = tile;
    const int64_t most = std::min(box.strides[i].count, kMaxCount);
    larger[i].count = std::min(2 * tile[i].count, most);
    const Tile laid(larger, box.source == kNone);
    const bool fits = std::max(laid.source.bytes, laid.result.bytes) <= slot_bytes;
    is_final[i] = !fits || larger[i].count == most;
    if (fits) tile = std::move(larger);
  }
}

struct TiledBox {
  int64_t tiles() const {
    int64_t count = 1;
    for (size_t i = 0; i < tile.size(); ++i) count *= ceil_div(box.strides[i].count, tile[i].count);
    return count;
  }

  Box part(int64_t index) const {
    Box result = box;
    for (size_t i = 0; i < tile.size(); ++i) {
      const int64_t parts = ceil_div(box.strides[i].count, tile[i].count);
      const int64_t first = index % parts * tile[i].count;
      result.from += first * tile[i].from;
      result.to += first * tile[i].to;
      result.strides[i].count = std::min(tile[i].count, box.strides[i].count - first);
      index /= parts;
    }
    return result;
  }

  Box box;
  Strides tile;
};

class TileWriter {
 public:
  TileWriter(const Network& network, const Layer& layer, int64_t buffer, Assembler& assembler, int64_t fill)
      : profile_(*network.profile),
        streamer_(network, layer, assembler),
        assembler_(assembler),
        buffer_(buffer),
        fill_(fill) {}

  void write(const Box& box, bool is_last) {
    const bool fills = box.source == kNone;
    const Tile tile(box.strides, fills);
    const Interval loaded = slot(side_);
    const Interval stored = tile.copies_on_chip ? slot(2 + side_) : loaded;
    side_ = 1 - side_;
    for (int64_t turn = 0; !fills && turn < turns_of(tile.source.transfers); ++turn) {
      streamer_.load(box.source, transfer(tile.source, turn, box.from, loaded), loaded);
    }
    for (int64_t turn = 0; tile.copies_on_chip && turn < turns_of(tile.copies); ++turn) {
      const Stride at = turn_of(tile.copies, turn);
      const isa::Vector vector = copy(tile, loaded.begin + at.from, stored.begin + tile.result.first.to + at.to, fills);
      assembler_.add(isa::Opcode::kVector, vector, {{.bytes = loaded}, {.writes = true, .bytes = stored}});
    }
    for (int64_t turn = 0, turns = turns_of(tile.result.transfers); turn < turns; ++turn) {
      streamer_.store(transfer(tile.result, turn, box.to, stored), stored, is_last && turn + 1 == turns);
    }
  }

 private:
  Interval slot(int64_t index) const { return Interval::of(buffer_, profile_.bank_bytes).part(index, kSlots); }

  static isa::Transfer transfer(const Layout& layout, int64_t turn, int64_t first, Interval slot) {
    require(layout.bytes <= slot.size(), "a tile exceeds its buffer");
    const Stride at = turn_of(layout.transfers, turn);
    return {.rows = layout.rows.count,
            .bytes = layout.run,
            .offset = first - layout.first.from + at.from,
            .stride = layout.rows.from,
            .address = slot.begin + at.to,
            .pitch = layout.rows.to};
  }

  // A fill is a window that has no rows, and so reads only padding.
  isa::Vector copy(const Tile& tile, int64_t from, int64_t to, bool fills) const {
    // A read may start anywhere in a granule, and so gives less than all lanes.
    const int64_t lanes = profile_.vector_lanes - profile_.outputs;
    const int64_t blocks = ceil_div(tile.run, lanes);
    return {.mode = isa::Mode::kSum,
            .compute = {.loops = {.blocks = blocks,
                                  .height = tile.y.count,
                                  .width = tile.x.count,
                                  .taps_y = 1,
                                  .taps_x = 1,
                                  .chunks = 1,
                                  .channels = lanes,
                                  .last_channels = tile.run - (blocks - 1) * lanes,
                                  .tile_pixels = 1},
                        .source = {.base = from, .y_step = tile.y.from, .x_step = tile.x.from, .block_step = lanes},
                        .window = {.rows = fills ? 0 : 1, .row_bytes = tile.source.bytes, .padding = fill_},
                        .destination = {.base = to,
                                        .y_step = modulo(tile.y.to, kAddressEnd),
                                        .x_step = modulo(tile.x.to, kAddressEnd),
                                        .block_step = lanes},
                        .finish = {.min = INT8_MIN, .max = INT8_MAX}},
            .weight = 1,
            .uniform = Layer{}.uniform};
  }

  const isa::Profile& profile_;
  Streamer streamer_;
  Assembler& assembler_;
  int64_t buffer_;
  int64_t fill_;
  int64_t side_ = 0;
};

// One box for each evenly spaced run of an axis.
std::vector<Box> runs_along(size_t axis, int64_t size, int64_t step, const Offsets& offsets) {
  std::vector<Box> runs;
  for (int64_t first = 0, end = 1; first < size; first = end++) {
    const int64_t from = offsets(axis, first);
    const int64_t advance = end < size ? offsets(axis, end) - from : 0;
    const auto continues = [&](int64_t offset) {
      return from < 0 ? offset < 0 : offset >= 0 && offset == from + (end - first) * advance;
    };
    while (end < size && continues(offsets(axis, end))) ++end;
    runs.push_back({from < 0 ? kNone : 0, from, first * step, {{end - first, advance, step}}});
  }
  return runs;
}

}  // namespace

std::vector<Box> nest(std::span<const Box> outer, std::span<const Box> inner) {
  if (outer.size() * inner.size() > kMaxBoxes) {
    throw TooLarge(fmt::format("it moves its elements in over {} different patterns", kMaxBoxes));
  }
  std::vector<Box> boxes;
  boxes.reserve(outer.size() * inner.size());
  for (const Box& a : outer) {
    for (const Box& b : inner) {
      Box& box = boxes.emplace_back(Box{std::max(a.source, b.source), a.from + b.from, a.to + b.to, a.strides});
      box.strides.insert(box.strides.end(), b.strides.begin(), b.strides.end());
    }
  }
  return boxes;
}

View add_boxes(NetworkBuilder& builder, std::span<const size_t> planes, std::vector<Box> boxes, Plane result,
               int64_t fill) {
  const isa::Profile& profile = builder.profile();
  std::vector<TiledBox> tiled;
  Routine routine{.cycles = 2 * timing::kTransferLatency + timing::kVectorLatency};
  int64_t instructions = 0;
  for (Box& box : boxes) {
    normalise(box);
    const TiledBox& added = tiled.emplace_back(TiledBox{box, choose_tile(box, profile.bank_bytes / kSlots)});
    const Tile tile(added.tile, box.source == kNone);
    routine.cycles += added.tiles() * tile.cycles(profile);
    instructions += added.tiles() * tile.instructions();
  }
  routine.write = [tiled, fill](const Network& network, const Layer& layer, int64_t buffer, Assembler& assembler) {
    TileWriter writer(network, layer, buffer, assembler, fill);
    for (const TiledBox& box : tiled) {
      for (int64_t index = 0, count = box.tiles(); index < count; ++index) {
        writer.write(box.part(index), &box == &tiled.back() && index + 1 == count);
      }
    }
  };
  return add_routine(builder, planes, std::move(routine), instructions, result);
}

View add_rearrangement(NetworkBuilder& builder, size_t plane, const Shape& shape, const Offsets& offsets, Plane result,
                       int64_t fill) {
  const Shape steps = row_major_strides(shape);
  std::vector<Box> boxes(1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    boxes = nest(boxes, runs_along(axis, shape[axis], steps[axis], offsets));
  }
  return add_boxes(builder, {&plane, 1}, std::move(boxes), result, fill);
}

}  // namespace avocet::fpga
