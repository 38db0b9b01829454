#include "drivers/fpga/planner.h"

#include <bit>
#include <memory>
#include <numeric>

#include "base/error.h"
#include "drivers/fpga/allocator.h"
#include "drivers/fpga/mapping.h"
#include "drivers/fpga/schedule.h"
#include "drivers/fpga/timing.h"

namespace avocet::fpga {
namespace {

constexpr size_t kMaxStageLayers = 10;
constexpr int64_t kMaxFusedStrips = 24;
constexpr size_t kBeamWidth = 6;
constexpr size_t kMaxKeepChoices = 3;       // results of a stage whose keeping is tried in every combination
constexpr double kMemoryEfficiency = 0.95;  // of the profile's rate
constexpr double kStageCycles = 100;

// A plane that lies whole on chip between two stages.
struct Resident {
  size_t plane;
  Interval bytes;
};

// A plan for the layers before some point, with what it leaves behind.
struct Prefix {
  double cycles = 0;
  double prefetched = 0;  // memory cycles that it had to spare for the next weights
  std::vector<Resident> residents;
  std::vector<Interval> busy;
  Stage stage;
  std::shared_ptr<const Prefix> previous;

  const Resident* find(size_t plane) const {
    const auto found = std::ranges::find(residents, plane, &Resident::plane);
    return found == residents.end() ? nullptr : &*found;
  }
};

// A way to run a stage, with all that does not depend on what is on chip already.
struct Tiling {
  const Schedule& schedule;
  int64_t band;
  int64_t strips;
  std::vector<int64_t> widths;
  double compute_cycles = 0;
  double weight_bytes = 0;  // loaded in all
  double first_weight_bytes = 0;
};

// Each plane's traffic on chip, over the whole network.
struct Traffic {
  double matrix_reads = 0;
  double vector_reads = 0;
};

// 1, 2, 3, 4, 6, 8, 12 and so on, and `last`.
std::vector<int64_t> ladder(int64_t last) {
  std::vector<int64_t> steps;
  for (int64_t step = 1; step < last; step += std::max<int64_t>(std::bit_floor<uint64_t>(step) / 2, 1))
    steps.push_back(step);
  steps.push_back(last);
  return steps;
}

// Bands that divide the rows evenly, from the least up.
std::vector<int64_t> band_choices(int64_t rows) {
  std::vector<int64_t> bands;
  for (const int64_t step : ladder(rows)) {
    bands.push_back(ceil_div(rows, step));
    if (step <= 4) bands.push_back(step);
  }
  std::ranges::sort(bands);
  bands.erase(std::unique(bands.begin(), bands.end()), bands.end());
  return bands;
}

// A beam search over the points between layers. Plans that leave different planes on chip compete only when the beam
// is full, and the one that leaves nothing always stays, since any layer can follow it.
class Planner {
 public:
  explicit Planner(const Network& network)
      : network_(network),
        profile_(*network.profile),
        capacity_(isa::activation_bytes(profile_)),
        memory_rate_(profile_.ddr_bytes_per_cycle * kMemoryEfficiency),
        traffic_(network.planes.size()),
        beams_(network.layers.size() + 1) {
    for (const Layer& layer : network.layers) {
      for (const Source& source : layer.sources) {
        Traffic& traffic = traffic_[source.plane];
        (layer.on_matrix() ? traffic.matrix_reads : traffic.vector_reads) += read_cycles(network, layer);
      }
    }
  }

  std::vector<Stage> run() {
    beams_[0].push_back(std::make_shared<Prefix>());
    for (size_t first = 0; first < network_.layers.size(); ++first) {
      prune(beams_[first]);
      if (network_.layers[first].streamed) {
        add_streamed(first);
        continue;
      }
      size_t end = first + 1;
      while (try_stage(first, end) && may_join(first, end)) ++end;
      beams_[first].clear();
    }
    require(!beams_.back().empty(), "no plan fits the accelerator's memory");
    std::vector<Stage> stages;
    for (const Prefix* at = beams_.back()[0].get(); at->previous; at = at->previous.get()) stages.push_back(at->stage);
    std::ranges::reverse(stages);
    return stages;
  }

 private:
  using Beam = std::vector<std::shared_ptr<Prefix>>;

  static void prune(Beam& beam) {
    std::ranges::stable_sort(beam, {},
                             [](const auto& prefix) { return prefix->residents.empty() ? 0 : prefix->cycles; });
    if (beam.size() > kBeamWidth) beam.resize(kBeamWidth);
  }

  bool may_join(size_t first, size_t next) const {
    if (next == network_.layers.size() || next - first == kMaxStageLayers || network_.layers[next].streamed)
      return false;
    return std::ranges::none_of(network_.layers[next].sources, [&](const Source& source) {
      const size_t storage = network_.planes[source.plane].storage;
      const size_t producer = network_.planes[storage].producer;
      return storage != source.plane && producer != kNone && producer >= first;
    });
  }

  // False if the stage fits in no way.
  bool try_stage(size_t first, size_t end) {
    const std::vector<int64_t> bands = band_choices(Schedule::lowest_rows(network_, first, end));
    std::vector<Schedule> schedules;
    schedules.reserve(bands.size());
    schedules.emplace_back(network_, first, end, bands[0]);
    const int64_t most_strips = schedules[0].most_strips();
    int fitting = 0;
    for (const int64_t strips : ladder(end - first > 1 ? std::min(most_strips, kMaxFusedStrips) : most_strips)) {
      const std::vector<int64_t> widths = schedules[0].widths(strips);
      size_t index = 0;
      for (; index < bands.size(); ++index) {
        if (index == schedules.size()) schedules.emplace_back(network_, first, end, bands[index]);
        if (!try_tiling({schedules[index], bands[index], strips, widths})) break;
      }
      if (index > 0) ++fitting;
      // Narrower strips only pay while they allow taller bands.
      if (fitting == 3 || index == bands.size() || (index > 0 && strips == 1 && weights_stay(schedules[0]))) break;
    }
    return fitting > 0;
  }

  bool weights_stay(const Schedule& schedule) const {
    int64_t bytes = 0;
    for (size_t index = 0; index < schedule.size(); ++index) bytes += schedule.layer(index).mapping.weight_bytes;
    return bytes <= profile_.weight_bytes;
  }

  int64_t ring_bytes(const Tiling& tiling, size_t index) const {
    const Usage& usage = tiling.schedule.usages()[index];
    return allocated(usage.rows * tiling.widths[index] * network_.planes[usage.plane].channels);
  }

  // False if the rings alone are too large.
  bool try_tiling(Tiling tiling) {
    const Schedule& schedule = tiling.schedule;
    const std::vector<Usage>& usages = schedule.usages();
    std::vector<size_t> choices;
    int64_t bytes = 0;
    for (size_t index = 0; index < usages.size(); ++index) {
      if (usages[index].replaces.empty() || tiling.strips > 1) bytes += ring_bytes(tiling, index);
      if (index >= schedule.size()) continue;
      bytes += allocated(schedule.layer(index).mapping.buffer_bytes);
      if (usages[index].read_later && network_.planes[usages[index].plane].bytes() < capacity_)
        choices.push_back(index);
    }
    if (bytes > capacity_) return false;
    time_engines(tiling);
    const size_t combinations = size_t{1} << std::min(choices.size(), kMaxKeepChoices);
    bool fits = false;
    for (size_t combination = combinations; combination-- > 0;) {
      std::vector<bool> keep(usages.size());
      for (size_t i = 0; i < choices.size(); ++i)
        keep[choices[i]] = ((combination >> std::min(i, kMaxKeepChoices - 1)) & 1) != 0;
      for (const auto& prefix : beams_[schedule.first_layer()]) fits = extend(prefix, tiling, keep) || fits;
    }
    return fits;
  }

  // Plays the turns of one strip on the two compute engines.
  void time_engines(Tiling& tiling) const {
    const Schedule& schedule = tiling.schedule;
    const bool stay = weights_stay(schedule);
    std::array<double, 2> engine_free{};
    std::vector<double> ready(schedule.size());     // when each layer's rows of earlier turns can be read
    std::vector<double> finished(schedule.size());  // the same, with this turn's
    std::vector<int64_t> bands(schedule.size());
    for (int64_t turn = 0; turn < schedule.turns(); ++turn) {
      for (size_t index = 0; index < schedule.size(); ++index) {
        const int64_t rows = schedule.band(turn, index).size();
        if (rows == 0) continue;
        const Layer& layer = schedule.layer(index);
        const Mapping& mapping = layer.mapping;
        const Plane& result = network_.planes[layer.result];
        const auto cycles = static_cast<double>(layer_cycles(network_, layer, rows, tiling.widths[index]));
        double& free = engine_free.at(layer.on_matrix() ? 0 : 1);
        free += cycles;
        for (const Source& source : layer.sources) {
          const size_t producer = network_.planes[source.plane].producer - schedule.first_layer();
          if (producer >= schedule.size()) continue;
          // A whole plane is passed on to the vector engine in slices of channels.
          const bool follows = !layer.on_matrix() && rows == result.rows && bands[producer] == 1 && mapping.fold == 1;
          const auto slices = static_cast<double>(follows ? ceil_div(result.channels, mapping.lanes) : 1);
          free = std::max(free, ready[producer] + cycles / slices);
        }
        finished[index] =
            free + (layer.on_matrix() ? timing::matrix_latency(isa::kMaxTilePixels) : timing::kVectorLatency);
        ++bands[index];
        if (stay) continue;
        const int64_t tiles = ceil_div<int64_t>(rows * tiling.widths[index], isa::kMaxTilePixels);
        const int64_t loads = mapping.largest_block_bytes > profile_.weight_bytes ? tiles : 1;
        tiling.weight_bytes += mapping.weight_bytes * loads * tiling.strips;
      }
      ready = finished;
    }
    tiling.compute_cycles = std::ranges::max(finished) * tiling.strips;
    for (size_t index = 0; index < schedule.size(); ++index) {
      const Mapping& mapping = schedule.layer(index).mapping;
      tiling.weight_bytes += mapping.buffer_bytes + (stay ? mapping.weight_bytes : 0);
      if (tiling.first_weight_bytes == 0)
        tiling.first_weight_bytes = std::min<int64_t>(mapping.weight_bytes, profile_.weight_bytes / 8);
    }
  }

  // The memory cycles to move `rows` of a slot in one strip.
  double transfer_cycles(const Slot& slot, int64_t rows) const {
    const Plane& plane = network_.planes[slot.plane];
    const int64_t overhead = slot.width < plane.width ? timing::kLineBytes : 0;
    return static_cast<double>(rows * (slot.width * plane.channels + overhead)) / memory_rate_;
  }

  double first_load_cycles(const Schedule& schedule, const Usage& usage, const Slot& slot) const {
    return transfer_cycles(slot, std::max<int64_t>(schedule.rows_read(0, usage).size(), 0));
  }

  // Adds the stage to a plan, with the results in `keep` left on chip. False if it surely does not fit.
  bool extend(const std::shared_ptr<Prefix>& before, const Tiling& tiling, const std::vector<bool>& keep) {
    const Schedule& schedule = tiling.schedule;
    const std::vector<Usage>& usages = schedule.usages();
    const size_t end = schedule.first_layer() + schedule.size();
    Prefix plan{.stage = {schedule.first_layer(), end, tiling.band, tiling.strips}};
    double memory = tiling.weight_bytes / memory_rate_;
    double head = std::max(tiling.first_weight_bytes / memory_rate_ - before->prefetched, 0.0);
    double tail = 0;
    plan.stage.slots.reserve(usages.size());
    for (size_t index = 0; index < usages.size(); ++index) {
      const Usage& usage = usages[index];
      const Plane& plane = network_.planes[usage.plane];
      const bool whole = keep[index] || before->find(usage.plane) != nullptr;
      const Slot slot{.plane = usage.plane,
                      .rows = whole ? plane.rows : usage.rows,
                      .width = whole ? plane.width : tiling.widths[index],
                      .loaded = !whole && usage.producer == kNone,
                      .stored = usage.leaves && (!whole || plane.must_store)};
      plan.stage.slots.push_back(slot);
      if (slot.loaded || slot.stored) memory += transfer_cycles(slot, plane.rows) * (whole ? 1 : tiling.strips);
      if (slot.loaded) head += first_load_cycles(schedule, usage, slot) * kExposedTransfer;
      if (slot.stored)
        tail += transfer_cycles(slot, schedule.band(schedule.turns() - 1, index).size()) * kExposedTransfer;
    }
    for (const Resident& resident : before->residents) {
      if (network_.planes[resident.plane].last_reader >= end) plan.residents.push_back(resident);
    }
    for (size_t index = 0; index < schedule.size(); ++index) {
      if (keep[index]) plan.residents.push_back({usages[index].plane});
    }
    const double cycles = std::max(head + tiling.compute_cycles + tail, memory - before->prefetched) + kStageCycles;
    // Traffic costs a little even while it is hidden, since it delays the transfers that are not.
    plan.cycles = before->cycles + cycles + memory * kHiddenTraffic;
    plan.prefetched = std::min(before->prefetched + cycles - memory, profile_.weight_bytes / 2.0 / memory_rate_);

    std::shared_ptr<Prefix>* rival = find_rival(plan);
    if (rival != nullptr && (*rival)->cycles <= plan.cycles) return true;
    if (!lay_out(*before, tiling, cycles, plan)) return false;
    plan.previous = before;
    admit(std::move(plan), rival);
    return true;
  }

  std::shared_ptr<Prefix>* find_rival(const Prefix& plan) {
    for (auto& rival : beams_[plan.stage.end_layer]) {
      if (std::ranges::equal(rival->residents, plan.residents, {}, &Resident::plane, &Resident::plane)) return &rival;
    }
    return nullptr;
  }

  void admit(Prefix plan, std::shared_ptr<Prefix>* rival) {
    if (rival == nullptr) {
      Beam& beam = beams_[plan.stage.end_layer];
      beam.push_back(std::make_shared<Prefix>(std::move(plan)));
    } else if (plan.cycles < (*rival)->cycles) {
      **rival = std::move(plan);
    }
  }

  // For each usage, the one whose buffer it lies in: itself, unless it is computed in place.
  std::vector<size_t> share_buffers(const Tiling& tiling, std::vector<Slot>& slots) const {
    const std::vector<Usage>& usages = tiling.schedule.usages();
    std::vector<size_t> owners(usages.size());
    std::iota(owners.begin(), owners.end(), 0);
    std::vector<bool> taken(usages.size());
    for (size_t index = 0; index < usages.size() && tiling.strips == 1; ++index) {
      size_t host = kNone;
      for (const size_t other : usages[index].replaces) {
        if (taken[other] || slots[other].rows < network_.planes[slots[other].plane].rows) continue;
        if (host == kNone || traffic_[slots[other].plane].matrix_reads > traffic_[slots[host].plane].matrix_reads)
          host = other;
      }
      if (host == kNone) continue;
      taken[host] = true;
      owners[index] = owners[host];
      slots[index].rows = slots[host].rows;
    }
    return owners;
  }

  void describe_use(const Tiling& tiling, size_t index, const Slot& slot, Allocation& allocation) const {
    const Schedule& schedule = tiling.schedule;
    const Usage& usage = schedule.usages()[index];
    for (const Usage::Reader& reader : usage.readers) {
      const Layer& layer = schedule.layer(reader.layer);
      (layer.on_matrix() ? allocation.matrix_reads : allocation.vector_reads) += read_cycles(network_, layer);
    }
    const Traffic& traffic = traffic_[usage.plane];
    allocation.high = traffic.vector_reads >= traffic.matrix_reads;
    if (slot.loaded) allocation.wait += first_load_cycles(schedule, usage, slot) * (1 - kExposedTransfer);
    if (usage.producer == kNone) return;
    const double writes = static_cast<double>(network_.planes[usage.plane].bytes()) / profile_.outputs;
    (schedule.layer(index).on_matrix() ? allocation.matrix_writes : allocation.vector_writes) += writes;
  }

  // Gives the stage's slots and buffers their addresses, and adds what that costs.
  bool lay_out(const Prefix& before, const Tiling& tiling, double cycles, Prefix& plan) const {
    const Schedule& schedule = tiling.schedule;
    std::vector<Slot>& slots = plan.stage.slots;
    const std::vector<size_t> owners = share_buffers(tiling, slots);
    std::vector<Allocation> allocations(slots.size());
    for (size_t index = 0; index < slots.size(); ++index) {
      const Slot& slot = slots[index];
      Allocation& allocation = allocations[owners[index]];
      allocation.bytes = Interval::of(allocation.bytes.begin,
                                      allocated(slot.rows * slot.width * network_.planes[slot.plane].channels));
      allocation.lasting = allocation.lasting || plan.find(slot.plane) != nullptr;
      describe_use(tiling, index, slot, allocation);
    }
    for (size_t index = 0; index < schedule.size(); ++index) {
      const int64_t bytes = schedule.layer(index).mapping.buffer_bytes;
      allocations.push_back(
          {.bytes = {0, allocated(bytes)}, .high = true, .wait = index == 0 ? bytes / memory_rate_ : 0});
    }
    for (const Resident& resident : before.residents) {
      const size_t usage = schedule.usage_of(resident.plane);
      Allocation& allocation = usage < slots.size() ? allocations[usage] : allocations.emplace_back();
      allocation.bytes = resident.bytes;
      allocation.placed = true;
    }
    int64_t total = 0;
    for (const Allocation& allocation : allocations) total += allocation.bytes.size();
    if (total > capacity_) return false;
    const std::optional<double> lost = allocate(profile_, allocations, before.busy, cycles);
    if (!lost) return false;

    plan.cycles += *lost;
    for (size_t index = 0; index < slots.size(); ++index) {
      const Interval bytes = allocations[owners[index]].bytes;
      slots[index].address = bytes.begin;
      plan.busy.push_back(bytes);
      for (Resident& resident : plan.residents) {
        if (resident.plane == slots[index].plane) resident.bytes = bytes;
      }
    }
    for (size_t index = 0; index < schedule.size(); ++index) {
      plan.stage.buffers.push_back(allocations[slots.size() + index].bytes.begin);
    }
    return true;
  }

  void add_streamed(size_t index) {
    const Layer& layer = network_.layers[index];
    const size_t source = layer.sources[0].plane;
    for (const auto& before : beams_[index]) {
      std::vector<Allocation> allocations{{.bytes = {0, layer.mapping.buffer_bytes}}};
      for (const Resident& resident : before->residents)
        allocations.push_back({.bytes = resident.bytes, .placed = true});
      if (before->find(source) != nullptr || !allocate(profile_, allocations, {}, 1)) continue;
      Prefix plan{.cycles = before->cycles + static_cast<double>(network_.planes[source].bytes()) / memory_rate_,
                  .residents = before->residents,
                  .stage = {.first_layer = index, .end_layer = index + 1, .buffers = {allocations[0].bytes.begin}},
                  .previous = before};
      std::shared_ptr<Prefix>* rival = find_rival(plan);
      admit(std::move(plan), rival);
    }
  }

  // The part of a stage's first load and last store that its neighbours do not hide.
  static constexpr double kExposedTransfer = 0.6;
  static constexpr double kHiddenTraffic = 0.03;

  const Network& network_;
  const isa::Profile& profile_;
  int64_t capacity_;
  double memory_rate_;
  std::vector<Traffic> traffic_;
  std::vector<Beam> beams_;  // for each number of layers
};

}  // namespace

std::vector<Stage> plan_stages(const Network& network) { return Planner(network).run(); }

}  // namespace avocet::fpga
