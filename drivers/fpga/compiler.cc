#include "drivers/fpga/compiler.h"

#include "base/arena.h"
#include "drivers/fpga/balance.h"
#include "drivers/fpga/layer_writer.h"
#include "drivers/fpga/lowering.h"
#include "drivers/fpga/tiling.h"

namespace avocet::fpga {
namespace {

// Gives each plane that passes through scratch its offset there, and returns the region's size.
int64_t plan_scratch(Network& network, std::span<const Stage> stages) {
  std::vector<ArenaBlock> blocks;
  std::vector<size_t> block_of(network.planes.size(), kNone);
  for (size_t index = 0; index < stages.size(); ++index) {
    const auto use = [&](size_t plane) {
      const size_t storage = network.planes[plane].storage;
      if (network.planes[storage].region != isa::Region::kScratch) return;
      if (block_of[storage] == kNone) {
        block_of[storage] = blocks.size();
        blocks.push_back(
            {.bytes = round_up<size_t>(network.planes[storage].bytes(), isa::kBurstBytes), .first = index});
      }
      blocks[block_of[storage]].last = index;
    };
    for (const Slot& slot : stages[index].slots) {
      if (slot.loaded || slot.stored) use(slot.plane);
    }
    if (const Layer& layer = network.layers[stages[index].first_layer]; layer.streamed) {
      for (const Source& source : layer.sources) use(source.plane);
      use(layer.result);
    }
  }
  const ArenaPlan plan = plan_arena(blocks);
  for (size_t plane = 0; plane < network.planes.size(); ++plane) {
    if (block_of[plane] != kNone) network.planes[plane].offset = static_cast<int64_t>(plan.offsets[block_of[plane]]);
  }
  return static_cast<int64_t>(plan.bytes);
}

class StageWriter {
 public:
  StageWriter(const Network& network, const Stage& stage, Assembler& assembler)
      : network_(network),
        stage_(stage),
        schedule_(network, stage.first_layer, stage.end_layer, stage.band),
        assembler_(assembler) {}

  void write() {
    for (size_t index = 0; index < schedule_.size(); ++index) {
      writers_.emplace_back(network_, schedule_.layer(index), schedule_.is_whole(), stage_.buffers[index], assembler_);
    }
    for (int64_t strip = 0; strip < stage_.strips; ++strip) write_strip(strip);
  }

 private:
  // Tables that are loaded in every turn share their queue with the next turn's rows. So those rows follow the table
  // of the longest layer, which hides them, and hold up no other.
  size_t place_of_loads() const {
    if (!swaps_tables(schedule_)) return 0;
    size_t longest = 0;
    int64_t most = 0;
    for (size_t index = 0; index < schedule_.size(); ++index) {
      const Layer& layer = schedule_.layer(index);
      const Plane& result = network_.planes[layer.result];
      const int64_t cycles = layer.on_matrix() ? layer_cycles(network_, layer, result.rows, result.width) : 0;
      if (cycles > most) longest = index;
      most = std::max(most, cycles);
    }
    return longest + 1;
  }

  void write_strip(int64_t strip) {
    columns_ = schedule_.columns(strip, stage_.strips);
    loaded_.assign(stage_.slots.size(), 0);
    load(0);
    for (int64_t turn = 0; turn < schedule_.turns(); ++turn) {
      for (size_t index = 0; index < schedule_.size(); ++index) {
        if (index == loads_before_) load(turn + 1);
        const Interval rows = schedule_.band(turn, index);
        if (rows.empty() || columns_[index].empty()) continue;
        std::vector<OnChip> sources;
        sources.reserve(schedule_.layer(index).sources.size());
        for (const Source& source : schedule_.layer(index).sources) {
          sources.push_back(on_chip(schedule_.usage_of(source.plane)));
        }
        writers_[index].write(rows, columns_[index], sources, on_chip(index));
        if (!stage_.slots[index].stored) continue;
        transfer(isa::Opcode::kStore, index, rows,
                 schedule_.own_columns(schedule_.usages()[index], strip, stage_.strips));
      }
      if (loads_before_ == schedule_.size()) load(turn + 1);
    }
  }

  OnChip on_chip(size_t usage) const {
    const Slot& slot = stage_.slots[usage];
    const Plane& plane = network_.planes[slot.plane];
    return {.address = slot.address,
            .rows = slot.rows,
            .is_ring = slot.rows < plane.rows,
            .pitch = slot.width * plane.channels,
            .pixel_bytes = plane.channels,
            .columns = slot.width == plane.width ? Interval{0, plane.width} : columns_[usage]};
  }

  // Loads the rows that the turn is the first to read.
  void load(int64_t turn) {
    for (size_t usage = 0; usage < stage_.slots.size(); ++usage) {
      if (!stage_.slots[usage].loaded) continue;
      const Usage& use = schedule_.usages()[usage];
      const Interval read = schedule_.rows_read(turn, use);
      assembler_.set_node(schedule_.layer(use.readers[0].layer).node);
      transfer(isa::Opcode::kLoad, usage, {std::max(read.begin, loaded_[usage]), read.end}, columns_[usage]);
      loaded_[usage] = read.end;
    }
  }

  void transfer(isa::Opcode opcode, size_t usage, Interval rows, Interval columns) {
    if (columns.empty()) return;
    const OnChip slot = on_chip(usage);
    const size_t plane = stage_.slots[usage].plane;
    const Interval bytes{columns.begin * slot.pixel_bytes, columns.end * slot.pixel_bytes};
    for (const Interval part : slot.unwrap(rows)) {
      const int64_t address =
          slot.address + part.begin % slot.rows * slot.pitch + (columns.begin - slot.columns.begin) * slot.pixel_bytes;
      write_transfer(network_, opcode, plane, network_.planes[plane].row_bytes(), part, bytes, address, slot.pitch,
                     assembler_);
    }
  }

  const Network& network_;
  const Stage& stage_;
  Schedule schedule_;
  Assembler& assembler_;
  size_t loads_before_ = place_of_loads();  // the layer, in each turn
  std::vector<LayerWriter> writers_;
  std::vector<Interval> columns_;  // of each usage, in this strip
  std::vector<int64_t> loaded_;    // likewise, the end of the rows loaded so far
};

}  // namespace

Program compile(const isa::Profile& profile, const Graph& graph, Image image) {
  Network network = lower(profile, graph);
  const std::vector<Stage> stages = plan_balanced(network).stages;
  Program program{.inputs = network.inputs, .outputs = network.outputs, .scratch_bytes = plan_scratch(network, stages)};
  Assembler assembler(profile);
  assembler.add_constants(network.constants);
  for (const Stage& stage : stages) {
    if (const Layer& layer = network.layers[stage.first_layer]; layer.streamed) {
      LayerWriter(network, layer, false, stage.buffers[0], assembler).write_streamed();
    } else {
      StageWriter(network, stage, assembler).write();
    }
  }
  std::move(assembler).finish(program, image);
  return program;
}

}  // namespace avocet::fpga
