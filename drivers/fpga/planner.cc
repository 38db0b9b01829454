#include "drivers/fpga/planner.h"

#include <memory>
#include <numeric>

#include "base/error.h"
#include "drivers/fpga/allocator.h"
#include "drivers/fpga/mapping.h"
#include "drivers/fpga/tiling.h"
#include "drivers/fpga/timing.h"

namespace avocet::fpga {
namespace {

// The search. Widening any of these gains under 2% on common networks.
constexpr size_t kMaxStageLayers = 12;
constexpr int64_t kMaxFusedStrips = 24;
constexpr int64_t kMaxTurns = 4096;
constexpr int kStripChoices = 3;
constexpr size_t kBeamWidth = 4;
constexpr size_t kMaxKeepChoices = 3;  // results of a stage whose keeping is tried in every combination
constexpr double kLeastGain = 0.002;   // of a stage's cycles, below which a better plan is not laid out

// The costs.
constexpr double kMemoryEfficiency = 0.95;  // of the profile's rate
constexpr double kStageCycles = 500;
constexpr double kExposedTransfer = 0.85;  // of a stage's first load and last store, what its neighbours do not hide
constexpr double kHiddenTraffic = 0.1;     // even hidden traffic delays the transfers that are not
constexpr double kPrefetchShare = 0.75;    // of the weight ring, what the next stage can fill ahead of time

// A plane that lies whole on chip between two stages.
struct Resident {
  size_t plane = 0;
  Interval bytes;
};

// A plan for the layers before some point, with what it leaves behind.
struct Prefix {
  double cycles = 0;
  double prefetched = 0;  // memory cycles that it had to spare for the next weights
  std::vector<Resident> residents;
  std::vector<Interval> busy;  // what its last stage used
  Stage stage;
  std::shared_ptr<const Prefix> previous;

  bool holds(size_t plane) const { return std::ranges::count(residents, plane, &Resident::plane) > 0; }
};

// The cycles in which the engines read a plane, over the whole network.
struct Traffic {
  double matrix_reads = 0;
  double vector_reads = 0;
};

// A plane that passes through a ring in the stage that is being tried, unless it is on chip already or `kept` there.
struct Move {
  Slot slot;
  double cycles = 0;       // of the memory, to load or store it
  double edge_cycles = 0;  // of those, the ones before or after the stage's work
  bool kept = false;
};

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

  Plan run() {
    beams_[0].push_back(std::make_shared<Prefix>());
    for (size_t first = 0; first < network_.layers.size(); ++first) {
      std::ranges::stable_sort(beams_[first], {}, &Prefix::cycles);
      if (network_.layers[first].streamed) {
        add_streamed(first);
      } else {
        add_stages(first);
      }
      beams_[first].clear();
    }
    require(!beams_.back().empty(), "no plan fits the accelerator's memory");
    const Prefix* last = beams_.back()[0].get();
    Plan plan{.cycles = last->cycles};
    for (; last->previous; last = last->previous.get()) plan.stages.push_back(last->stage);
    std::ranges::reverse(plan.stages);
    return plan;
  }

 private:
  using Beam = std::vector<std::shared_ptr<Prefix>>;

  // The plan that a new one must beat to enter the beam, or null if there is room: the one with the same planes on
  // chip, or else the slowest that leaves any.
  std::shared_ptr<Prefix>* rival_of(size_t end, std::span<const Resident> residents) {
    std::shared_ptr<Prefix>* slowest = nullptr;
    size_t count = 0;
    for (std::shared_ptr<Prefix>& rival : beams_[end]) {
      if (std::ranges::equal(rival->residents, residents, {}, &Resident::plane, &Resident::plane)) return &rival;
      if (rival->residents.empty()) continue;
      ++count;
      if (slowest == nullptr || rival->cycles > (*slowest)->cycles) slowest = &rival;
    }
    return residents.empty() || count + 1 < kBeamWidth ? nullptr : slowest;
  }

  bool can_leave_nothing_at(size_t end) { return rival_of(end, {}) != nullptr; }

  void admit(const Prefix& plan) {
    std::shared_ptr<Prefix>* rival = rival_of(plan.stage.end_layer, plan.residents);
    if (rival == nullptr) {
      beams_[plan.stage.end_layer].push_back(std::make_shared<Prefix>(plan));
    } else if (plan.cycles < (*rival)->cycles) {
      **rival = plan;
    }
  }

  void add_stages(size_t first) {
    size_t end = first + 1;
    while (try_stage(first, end, kMaxTurns) && may_join(first, end)) ++end;
    // Lowering has seen that this fits, if only with bands of one row.
    if (!can_leave_nothing_at(first + 1)) try_stage(first, first + 1, INT64_MAX);
  }

  // A layer that reads a reshaped plane needs all of it in DDR, so it cannot share its producer's stage.
  bool may_join(size_t first, size_t next) const {
    if (next == network_.layers.size() || next - first == kMaxStageLayers) return false;
    const auto reshapes_result = [&](const Source& source) {
      const size_t storage = network_.planes[source.plane].storage;
      const size_t producer = network_.planes[storage].producer;
      return storage != source.plane && producer != kNone && producer >= first;
    };
    return !network_.layers[next].streamed && std::ranges::none_of(network_.layers[next].sources, reshapes_result);
  }

  // Tries ever narrower strips, and for each ever taller bands. False if the stage fits in no way.
  bool try_stage(size_t first, size_t end, int64_t most_turns) {
    const bool alone = end - first == 1;
    const std::vector<int64_t> bands = band_choices(Schedule::lowest_rows(network_, first, end), most_turns);
    std::vector<Schedule> schedules;
    schedules.reserve(bands.size());
    const Schedule& finest = schedules.emplace_back(network_, first, end, bands[0]);
    int fitting = 0;
    for (const int64_t strips : ladder(std::min(finest.most_strips(), alone ? INT64_MAX : kMaxFusedStrips))) {
      const std::vector<int64_t> widths = finest.widths(strips);
      size_t tried = 0;
      for (; tried < bands.size(); ++tried) {
        if (tried == schedules.size()) schedules.emplace_back(network_, first, end, bands[tried]);
        if (!try_tiling({schedules[tried], strips, widths})) break;
      }
      if (tried > 0) ++fitting;
      // Once a stage fits, narrower strips only pay where taller bands would load the weights less often.
      const bool enough = fitting >= kStripChoices || tried == bands.size() ||
                          (tried > 0 && strips == 1 && weights_stay(network_, finest));
      if (enough && (!alone || can_leave_nothing_at(end))) break;
    }
    return fitting > 0;
  }

  // Tries the tiling after every plan of the beam, keeping its results on chip or not. False if it never fits.
  bool try_tiling(Tiling tiling) {
    if (least_bytes(network_, tiling) > capacity_) return false;
    estimate(network_, tiling);
    const std::vector<Usage>& usages = tiling.schedule.usages();
    std::vector<size_t> choices;
    for (size_t index = 0; index < tiling.schedule.size(); ++index) {
      if (usages[index].read_later && plane_of(usages[index]).bytes() < capacity_) choices.push_back(index);
    }
    find_moves(tiling);
    bool fits = false;
    for (size_t combination = size_t{1} << std::min(choices.size(), kMaxKeepChoices); combination-- > 0;) {
      for (size_t i = 0; i < choices.size(); ++i) {
        moves_[choices[i]].kept = ((combination >> std::min(i, kMaxKeepChoices - 1)) & 1) != 0;
      }
      for (const auto& before : beams_[tiling.schedule.first_layer()]) fits = extend(before, tiling) || fits;
    }
    return fits;
  }

  // Adds the stage to a plan. False if it is known not to fit.
  bool extend(const std::shared_ptr<Prefix>& before, const Tiling& tiling) {
    if (!append(*before, tiling, draft_)) return false;
    const std::shared_ptr<Prefix>* rival = rival_of(draft_.stage.end_layer, draft_.residents);
    // Placing the buffers is the slow part, and can only add cycles.
    if (rival != nullptr && (*rival)->cycles <= draft_.cycles * (1 + kLeastGain) - before->cycles * kLeastGain)
      return true;
    if (!lay_out(*before, tiling, draft_)) return false;
    draft_.previous = before;
    admit(draft_);
    return true;
  }

  const Plane& plane_of(const auto& user) const { return network_.planes[user.plane]; }

  // The memory cycles to move `rows` of a slot in one strip.
  double transfer_cycles(const Slot& slot, int64_t rows) const {
    const int64_t overhead = slot.width < plane_of(slot).width ? timing::kLineBytes : 0;
    return static_cast<double>(rows * (slot.width * plane_of(slot).channels + overhead)) / memory_rate_;
  }

  // The cycles of a slot's first load or last store, which the stage cannot overlap with its own work.
  double edge_cycles(const Schedule& schedule, size_t index, const Slot& slot) const {
    if (slot.stored) return transfer_cycles(slot, schedule.band(schedule.turns() - 1, index).size());
    if (!slot.loaded) return 0;
    return transfer_cycles(slot, std::max<int64_t>(schedule.rows_read(0, schedule.usages()[index]).size(), 0));
  }

  void find_moves(const Tiling& tiling) {
    const Schedule& schedule = tiling.schedule;
    moves_.clear();
    for (size_t index = 0; index < schedule.usages().size(); ++index) {
      const Usage& usage = schedule.usages()[index];
      const Slot slot{.plane = usage.plane,
                      .rows = usage.rows,
                      .width = tiling.widths[index],
                      .loaded = usage.producer == kNone,
                      .stored = usage.leaves};
      const bool moves = slot.loaded || slot.stored;
      moves_.push_back({slot, moves ? transfer_cycles(slot, plane_of(slot).rows) * tiling.strips : 0,
                        edge_cycles(schedule, index, slot)});
    }
  }

  // Makes `plan` the longer one, without addresses for its last stage. That stage takes as long as its engines or its
  // memory. False if it cannot fit.
  bool append(const Prefix& before, const Tiling& tiling, Prefix& plan) const {
    const Schedule& schedule = tiling.schedule;
    const size_t end = schedule.first_layer() + schedule.size();
    plan.stage.first_layer = schedule.first_layer();
    plan.stage.end_layer = end;
    plan.stage.band = schedule.band_rows();
    plan.stage.strips = tiling.strips;
    plan.stage.slots.clear();
    plan.residents.clear();
    int64_t bytes = 0;
    for (const Resident& resident : before.residents) {
      bytes += resident.bytes.size();
      if (plane_of(resident).last_reader >= end) plan.residents.push_back(resident);
    }
    double memory = tiling.constant_bytes / memory_rate_;
    double compute =
        tiling.compute_cycles + std::max(tiling.first_weight_bytes / memory_rate_ - before.prefetched, 0.0);
    for (size_t index = 0; index < moves_.size(); ++index) {
      const Move& move = moves_[index];
      const Plane& plane = plane_of(move.slot);
      const bool held = move.slot.loaded && before.holds(move.slot.plane);
      const bool whole = held || move.kept;
      const Slot& slot = plan.stage.slots.emplace_back(whole ? Slot{.plane = move.slot.plane,
                                                                    .rows = plane.rows,
                                                                    .width = plane.width,
                                                                    .stored = move.slot.stored && plane.must_store}
                                                             : move.slot);
      if (move.kept) plan.residents.push_back({slot.plane});
      if (!held && schedule.usages()[index].replaces.empty()) bytes += slot.rows * slot.width * plane.channels;
      if (!slot.loaded && !slot.stored) continue;
      memory += move.cycles;
      compute += move.edge_cycles * kExposedTransfer;
    }
    const double cycles = std::max(compute, memory - before.prefetched) + kStageCycles;
    plan.cycles = before.cycles + cycles + memory * kHiddenTraffic;
    plan.prefetched =
        std::min(before.prefetched + cycles - memory, profile_.weight_bytes * kPrefetchShare / memory_rate_);
    return bytes <= capacity_;
  }

  // For each usage, the one whose buffer it lies in: itself, unless it is computed in place. Such a slot becomes whole.
  std::vector<size_t> share_buffers(const Tiling& tiling, std::vector<Slot>& slots) const {
    const std::vector<Usage>& usages = tiling.schedule.usages();
    std::vector<size_t> owners(usages.size());
    std::iota(owners.begin(), owners.end(), 0);
    std::vector<bool> taken(usages.size());
    // The matrix engine is likely to read the result next, so it goes where that engine reads already.
    const auto merit = [&](size_t usage) { return traffic_[slots[usage].plane].matrix_reads; };
    for (size_t index = 0; index < usages.size() && tiling.strips == 1; ++index) {
      size_t host = kNone;
      for (const size_t other : usages[index].replaces) {
        const bool available = !taken[other] && slots[other].rows == plane_of(slots[other]).rows;
        if (available && (host == kNone || merit(other) > merit(host))) host = other;
      }
      if (host == kNone) continue;
      taken[host] = true;
      owners[index] = owners[host];
      slots[index].rows = slots[host].rows;
    }
    return owners;
  }

  void add_use(const Schedule& schedule, size_t index, const Slot& slot, Allocation& allocation) const {
    const Usage& usage = schedule.usages()[index];
    allocation.bytes = {0, allocated(slot.rows * slot.width * plane_of(slot).channels)};
    allocation.high = traffic_[slot.plane].vector_reads >= traffic_[slot.plane].matrix_reads;
    for (const Usage::Reader& reader : usage.readers) {
      const Layer& layer = schedule.layer(reader.layer);
      (layer.on_matrix() ? allocation.matrix_reads : allocation.vector_reads) += read_cycles(network_, layer);
    }
    if (slot.loaded) allocation.wait += edge_cycles(schedule, index, slot) * (1 - kExposedTransfer);
    if (usage.producer == kNone) return;
    const double writes = static_cast<double>(plane_of(slot).bytes()) / profile_.outputs;
    (schedule.layer(index).on_matrix() ? allocation.matrix_writes : allocation.vector_writes) += writes;
  }

  // Gives the last stage's slots and buffers their addresses, and adds what that costs. False if they do not fit.
  bool lay_out(const Prefix& before, const Tiling& tiling, Prefix& plan) const {
    const Schedule& schedule = tiling.schedule;
    std::vector<Slot>& slots = plan.stage.slots;
    const std::vector<size_t> owners = share_buffers(tiling, slots);
    std::vector<Allocation> allocations(slots.size());
    for (size_t index = 0; index < slots.size(); ++index) {
      add_use(schedule, index, slots[index], allocations[owners[index]]);
      if (plan.holds(slots[index].plane)) allocations[owners[index]].lasting = true;
    }
    for (size_t index = 0; index < schedule.size(); ++index) {
      const int64_t bytes = allocated(schedule.layer(index).mapping.buffer_bytes);
      allocations.push_back({.bytes = {0, bytes}, .high = true, .wait = index == 0 ? bytes / memory_rate_ : 0});
    }
    for (const Resident& resident : before.residents) {
      const size_t usage = schedule.usage_of(resident.plane);
      Allocation& allocation = usage < slots.size() ? allocations[usage] : allocations.emplace_back();
      allocation.bytes = resident.bytes;
      allocation.placed = true;
    }
    const std::optional<double> lost = allocate(profile_, allocations, before.busy, plan.cycles - before.cycles);
    if (!lost) return false;

    plan.cycles += *lost;
    plan.busy.clear();
    plan.stage.buffers.clear();
    for (size_t index = 0; index < slots.size(); ++index) {
      plan.busy.push_back(allocations[owners[index]].bytes);
      slots[index].address = plan.busy.back().begin;
    }
    for (Resident& resident : plan.residents) {
      if (const size_t usage = schedule.usage_of(resident.plane); usage < slots.size())
        resident.bytes = plan.busy[usage];
    }
    for (size_t index = 0; index < schedule.size(); ++index) {
      plan.stage.buffers.push_back(allocations[slots.size() + index].bytes.begin);
    }
    return true;
  }

  void add_streamed(size_t index) {
    const Layer& layer = network_.layers[index];
    const Plane& result = network_.planes[layer.result];
    const double cycles = std::max<double>(layer_cycles(network_, layer, result.rows, result.width),
                                           plane_of(layer.sources[0]).bytes() / memory_rate_);
    for (const auto& before : beams_[index]) {
      if (std::ranges::any_of(layer.sources, [&](const Source& read) { return before->holds(read.plane); })) continue;
      std::vector<Allocation> allocations{{.bytes = {0, layer.mapping.buffer_bytes}}};
      for (const Resident& resident : before->residents) {
        allocations.push_back({.bytes = resident.bytes, .placed = true});
      }
      if (!allocate(profile_, allocations, {}, 1)) continue;
      admit({.cycles = before->cycles + cycles,
             .residents = before->residents,
             .stage = {.first_layer = index, .end_layer = index + 1, .buffers = {allocations[0].bytes.begin}},
             .previous = before});
    }
  }

  const Network& network_;
  const isa::Profile& profile_;
  int64_t capacity_;
  double memory_rate_;
  std::vector<Traffic> traffic_;
  std::vector<Beam> beams_;  // for each number of layers

  // Millions of plans are tried, so these keep their memory.
  std::vector<Move> moves_;  // for each usage
  Prefix draft_;
};

}  // namespace

Plan plan_stages(const Network& network) { return Planner(network).run(); }

}  // namespace avocet::fpga
