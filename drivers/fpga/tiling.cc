#include "drivers/fpga/tiling.h"

#include <bit>
#include <utility>

#include "drivers/fpga/mapping.h"
#include "drivers/fpga/timing.h"

namespace avocet::fpga {
namespace {

// Plays the turns of one strip on the two compute engines.
int64_t strip_cycles(const Network& network, const Tiling& tiling) {
  const Schedule& schedule = tiling.schedule;
  int64_t matrix_free = 0;
  int64_t vector_free = 0;
  // A table can be loaded once the last but one is no longer in use.
  const bool swaps = swaps_tables(schedule);
  std::array<int64_t, isa::kTablesPerEngine> table_loaded{};
  struct Progress {
    int64_t ready = 0;     // when the layer's rows of earlier turns can be read
    int64_t finished = 0;  // the same, with this turn's
    int64_t rows = 0;      // of its last band, which most bands equal
    int64_t cycles = 0;
  };
  std::vector<Progress> layers(schedule.size());
  for (int64_t turn = 0; turn < schedule.turns(); ++turn) {
    for (size_t index = 0; index < schedule.size(); ++index) {
      const int64_t rows = schedule.band(turn, index).size();
      if (rows == 0) continue;
      const Layer& layer = schedule.layer(index);
      Progress& own = layers[index];
      if (std::exchange(own.rows, rows) != rows) own.cycles = layer_cycles(network, layer, rows, tiling.widths[index]);
      // The vector engine follows a whole plane slice by slice, so only its last slice has to wait.
      const bool follows = schedule.is_whole() && !layer.on_matrix() && layer.mapping.fold == 1;
      const int64_t last_slice =
          follows ? own.cycles / ceil_div(network.planes[layer.result].channels, layer.mapping.lanes) : own.cycles;
      const bool loads_table = swaps && layer.on_matrix() && !layer.table.empty();
      int64_t& free = layer.on_matrix() ? matrix_free : vector_free;
      free = std::max(free, loads_table ? table_loaded[0] : 0) + own.cycles;
      for (const Source& source : layer.sources) {
        const size_t producer = network.planes[source.plane].producer - schedule.first_layer();
        if (producer < schedule.size()) free = std::max(free, layers[producer].ready + last_slice);
      }
      own.finished =
          free + (layer.on_matrix() ? timing::matrix_latency(2, isa::kMaxTilePixels) : timing::kVectorLatency);
      if (loads_table) table_loaded = {table_loaded[1], own.finished + timing::kTableLoad + timing::kTransferLatency};
    }
    for (Progress& layer : layers) layer.ready = layer.finished;
  }
  return std::ranges::max(layers, {}, &Progress::finished).finished;
}

// How often a layer's weights are loaded if they do not stay: for each band, or each tile if one block overflows.
int64_t weight_loads(const Network& network, const Tiling& tiling, size_t index) {
  const bool each_tile = tiling.schedule.layer(index).mapping.largest_block_bytes > network.profile->weight_bytes;
  int64_t loads = 0;
  for (int64_t turn = 0; turn < tiling.schedule.turns(); ++turn) {
    const int64_t pixels = tiling.schedule.band(turn, index).size() * tiling.widths[index];
    loads += each_tile ? ceil_div<int64_t>(pixels, isa::kMaxTilePixels) : std::min<int64_t>(pixels, 1);
  }
  return loads * tiling.strips;
}

}  // namespace

std::vector<int64_t> ladder(int64_t last) {
  std::vector<int64_t> steps;
  for (int64_t step = 1; step < last; step += ceil_div<int64_t>(std::bit_floor<uint64_t>(step), 2)) {
    steps.push_back(step);
  }
  steps.push_back(last);
  return steps;
}

std::vector<int64_t> band_choices(int64_t rows, int64_t most_turns) {
  constexpr int64_t kSmallBand = 4;
  std::vector<int64_t> bands;
  for (const int64_t step : ladder(std::min(rows, most_turns))) {
    bands.push_back(ceil_div(rows, step));
    if (step <= kSmallBand && rows <= most_turns) bands.push_back(step);
  }
  std::ranges::sort(bands);
  bands.erase(std::unique(bands.begin(), bands.end()), bands.end());
  return bands;
}

bool weights_stay(const Network& network, const Schedule& schedule) {
  int64_t bytes = 0;
  for (size_t index = 0; index < schedule.size(); ++index) bytes += schedule.layer(index).mapping.weight_bytes;
  return bytes <= network.profile->weight_bytes;
}

bool swaps_tables(const Schedule& schedule) {
  int tables = 0;
  for (size_t index = 0; index < schedule.size(); ++index) {
    tables += schedule.layer(index).on_matrix() && !schedule.layer(index).table.empty() ? 1 : 0;
  }
  return tables > isa::kTablesPerEngine;
}

int64_t least_bytes(const Network& network, const Tiling& tiling) {
  const Schedule& schedule = tiling.schedule;
  int64_t bytes = 0;
  for (size_t index = 0; index < schedule.usages().size(); ++index) {
    const Usage& usage = schedule.usages()[index];
    if (usage.replaces.empty() || tiling.strips > 1) {
      bytes += allocated(usage.rows * tiling.widths[index] * network.planes[usage.plane].channels);
    }
    if (index < schedule.size()) bytes += allocated(schedule.layer(index).mapping.buffer_bytes);
  }
  return bytes;
}

void estimate(const Network& network, Tiling& tiling) {
  const Schedule& schedule = tiling.schedule;
  const bool stay = weights_stay(network, schedule);
  tiling.compute_cycles = strip_cycles(network, tiling) * tiling.strips;
  for (size_t index = 0; index < schedule.size(); ++index) {
    const Mapping& mapping = schedule.layer(index).mapping;
    tiling.constant_bytes +=
        mapping.buffer_bytes +
        mapping.weight_bytes * (stay || mapping.weight_bytes == 0 ? 1 : weight_loads(network, tiling, index));
    if (tiling.first_weight_bytes == 0) {
      tiling.first_weight_bytes = std::min(mapping.weight_bytes, usual_piece_bytes(*network.profile));
    }
  }
}

}  // namespace avocet::fpga
