#include "drivers/fpga/cycle_model.h"

#include <cmath>
#include <deque>

#include "drivers/fpga/allocator.h"
#include "drivers/fpga/timing.h"

namespace avocet::fpga {
namespace {

constexpr double kFirstFetch = 80;
constexpr double kEndCycles = 10;
constexpr double kNever = std::numeric_limits<double>::infinity();

// What an instruction needs, in cycles, if nothing is in its way.
struct Demand {
  double work = 0;
  double memory = 0;  // of those, the cycles of DDR
  double reads = 0;   // and of a bank's ports
  double writes = 0;
  double gap = 0;
  double latency = 0;
};

Demand demand_of(const isa::Profile& profile, const isa::Transfer& transfer, bool stores) {
  int64_t words = 0;
  int64_t lines = 0;
  int64_t bursts = 0;
  for (int64_t row = 0; row < transfer.rows; ++row) {
    const int64_t begin = transfer.offset + row * transfer.stride;
    const auto units = [&](int64_t size) { return ceil_div(begin + transfer.bytes, size) - begin / size; };
    words += units(profile.inputs);
    bursts += units(isa::kBurstBytes);
    lines += units(timing::kLineBytes);
  }
  if (transfer.memory >= isa::Memory::kMatrixTables) words = timing::kTableLoad;
  Demand demand{.memory = static_cast<double>(lines * timing::kLineBytes) / profile.ddr_bytes_per_cycle,
                .gap = timing::kTransferGap,
                .latency = timing::kTransferLatency};
  demand.work = std::max<double>(std::max(words + bursts, bursts * timing::shortest_burst(profile)), demand.memory);
  if (transfer.memory == isa::Memory::kActivations) (stores ? demand.reads : demand.writes) = words;
  return demand;
}

Demand demand_of(const isa::Profile& profile, const isa::Compute& compute) {
  const isa::Loops& loops = compute.loops;
  const int64_t steps = loops.taps_y * loops.taps_x * loops.chunks;
  const int64_t pixels = loops.height * loops.width;
  const int64_t last_groups = ceil_div<int64_t>(loops.last_channels, profile.outputs);
  Demand demand{.latency = static_cast<double>(timing::matrix_latency(last_groups, loops.tile_pixels))};
  const auto add = [&](int64_t count, int64_t channels, int64_t tile) {
    const int64_t groups = ceil_div<int64_t>(channels, profile.outputs);
    const int64_t pass = std::max(timing::kMinPass, ceil_div<int64_t>(tile, 2));
    const int64_t parameters = profile.outputs * isa::kChannelParameterBytes / profile.inputs;
    const int64_t last_pass = loops.hold ? pass : std::max(pass, timing::kMinPass + parameters);
    const int64_t writes = loops.hold ? 0 : groups * tile;
    demand.work += count * std::max({steps * tile, writes, groups * ((steps - 1) * pass + last_pass)});
    demand.reads += count * steps * tile;
    demand.writes += count * writes;
  };
  for (const auto& [blocks, channels] : {std::pair{loops.blocks - 1, loops.channels}, {1, loops.last_channels}}) {
    add(blocks * (pixels / loops.tile_pixels), channels, loops.tile_pixels);
    if (pixels % loops.tile_pixels != 0) add(blocks, channels, pixels % loops.tile_pixels);
  }
  demand.gap = std::max(demand.reads + timing::kMatrixGap - demand.work, 0.0);
  return demand;
}

Demand demand_of(const isa::Profile& profile, const isa::Vector& vector) {
  const isa::Loops& loops = vector.compute.loops;
  const int64_t taps = loops.taps_y * loops.taps_x;
  const int64_t pixels = loops.height * loops.width;
  int64_t reads = vector.mode == isa::Mode::kAdd ? timing::kAddReads : taps;
  if (vector.mode == isa::Mode::kMultiply) reads = timing::kMultiplyReads;
  const int64_t setup = vector.mode == isa::Mode::kDepthwise ? timing::depthwise_setup(taps) : 0;
  Demand demand{.latency = timing::kVectorLatency};
  for (const auto& [blocks, channels] : {std::pair{loops.blocks - 1, loops.channels}, {1, loops.last_channels}}) {
    demand.work += blocks * (setup + pixels * timing::vector_pixel(profile, reads, channels));
    demand.reads += blocks * pixels * reads;
    demand.writes += blocks * pixels * timing::vector_pixel(profile, 0, channels);
  }
  demand.gap = std::max(demand.reads + loops.blocks * setup + timing::kVectorGap - demand.work, 0.0);
  return demand;
}

Demand demand_of(const isa::Profile& profile, const isa::Instruction& instruction) {
  if (const auto* compute = std::get_if<isa::Compute>(&instruction.body)) return demand_of(profile, *compute);
  if (const auto* vector = std::get_if<isa::Vector>(&instruction.body)) return demand_of(profile, *vector);
  return demand_of(profile, std::get<isa::Transfer>(instruction.body),
                   instruction.header.opcode == isa::Opcode::kStore);
}

class Model {
 public:
  Model(const isa::Profile& profile, const Program& program) : profile_(profile), steps_(program.steps) {
    timeline_.steps.resize(steps_.size());
    for (size_t index = 0; index < engines_.size(); ++index) {
      engines_.at(index).bytes = isa::instruction_bytes(static_cast<isa::Opcode>(index + 1));
    }
  }

  Timeline run() && {
    for (double next = 0; next < kNever;) {
      advance_to(next);
      next = kNever;
      // Starting an instruction makes room in its queue, which may let the dispatcher feed another engine.
      for (bool started = true; started;) {
        dispatch();
        started = false;
        for (Engine& engine : engines_) started = start(engine) || started;
      }
      share();
      for (const Engine& engine : engines_) {
        next = std::min(next, engine.step != nullptr ? now_ + engine.left / engine.rate : ready(engine));
      }
    }
    for (const Engine& engine : engines_) now_ = std::max(now_, engine.finished.back());
    timeline_.cycles = std::llround(now_ + kEndCycles);
    timeline_.steps.back() = {timeline_.cycles, timeline_.cycles};
    return std::move(timeline_);
  }

 private:
  struct Queued {
    size_t step;
    double arrival;
  };
  struct Engine {
    size_t bytes = 0;  // of one instruction
    std::deque<Queued> queue;
    std::vector<double> finished{0};  // when its count reached each value
    double free = 0;
    const Step* step = nullptr;  // at work
    Demand demand;
    double left = 0;
    double rate = 1;
  };

  void dispatch() {
    for (; dispatched_ + 1 < steps_.size(); ++dispatched_) {
      Engine& engine = engines_.at(engine_of(steps_[dispatched_].instruction.header.opcode));
      if ((engine.queue.size() + 1) * engine.bytes > size_t{isa::kQueueBeats} * isa::kBeatBytes) return;
      const double fetch = static_cast<double>(engine.bytes) / timing::kFetchBytesPerCycle;
      fetched_ = std::max(fetched_, now_) + fetch;
      engine.queue.push_back({dispatched_, fetched_});
    }
  }

  // When the next instruction can start, as far as is known now.
  double ready(const Engine& engine) const {
    if (engine.queue.empty()) return kNever;
    double time = std::max(engine.free, engine.queue.front().arrival);
    const auto waits = waits_of(steps_[engine.queue.front().step].instruction.header);
    for (size_t index = 0; index < engines_.size(); ++index) {
      const std::vector<double>& finished = engines_.at(index).finished;
      if (waits.at(index) >= std::ssize(finished)) return kNever;
      time = std::max(time, finished[waits.at(index)]);
    }
    return time;
  }

  bool start(Engine& engine) {
    if (engine.step != nullptr || ready(engine) > now_) return false;
    const size_t index = engine.queue.front().step;
    engine.queue.pop_front();
    engine.step = &steps_[index];
    engine.demand = demand_of(profile_, engine.step->instruction);
    engine.left = engine.demand.work;
    timeline_.steps[index].begin = std::llround(now_);
    return true;
  }

  // The share of its cycles that `loser` gives up to `winner` in the banks.
  double meetings(const Engine& loser, const Engine& winner) const {
    if (loser.step == nullptr || winner.step == nullptr) return 0;
    const Demand& a = loser.demand;
    const Demand& b = winner.demand;
    const double reads = a.reads * b.reads * bank_sharing(profile_, loser.step->reads, winner.step->reads);
    const double writes = a.writes * b.writes * bank_sharing(profile_, loser.step->writes, winner.step->writes);
    return std::max(reads, writes) / (a.work * b.work) * winner.rate;
  }

  void share() {
    double memory = 0;
    for (const Engine& engine : engines_)
      memory += engine.step != nullptr ? engine.demand.memory / engine.demand.work : 0;
    auto& [load, prefetch, matrix, vector, store] = engines_;
    for (Engine* engine : {&load, &prefetch, &store}) engine->rate = 1 / std::max(memory, 1.0);
    const auto transfers = [&](const Engine& engine) {
      return meetings(engine, engines_[0]) + meetings(engine, engines_[4]);
    };
    constexpr double kSlowest = 0.05;
    vector.rate = std::max(1 - transfers(vector), kSlowest);
    matrix.rate = std::max(1 - transfers(matrix) - meetings(matrix, vector), kSlowest);
  }

  void advance_to(double time) {
    constexpr double kRoundingError = 1e-3;
    for (Engine& engine : engines_) {
      if (engine.step == nullptr) continue;
      engine.left -= (time - now_) * engine.rate;
      if (engine.left > kRoundingError) continue;
      timeline_.steps[engine.step - steps_.data()].end = std::llround(time);
      engine.free = time + engine.demand.gap;
      engine.finished.push_back(std::max(engine.finished.back(), time + engine.demand.latency));
      engine.step = nullptr;
    }
    now_ = time;
  }

  const isa::Profile& profile_;
  const std::vector<Step>& steps_;
  std::array<Engine, isa::kEngines> engines_;
  size_t dispatched_ = 0;
  double fetched_ = kFirstFetch;
  double now_ = 0;
  Timeline timeline_;
};

}  // namespace

Timeline model_cycles(const isa::Profile& profile, const Program& program) { return Model(profile, program).run(); }

std::vector<uint64_t> cycles_by_node(const Program& program, const Timeline& timeline, size_t nodes) {
  std::vector<size_t> matrix;
  std::vector<size_t> vector;
  for (size_t index = 0; index < program.steps.size(); ++index) {
    const isa::Opcode opcode = program.steps[index].instruction.header.opcode;
    if (opcode == isa::Opcode::kMatrix) matrix.push_back(index);
    if (opcode == isa::Opcode::kVector || opcode == isa::Opcode::kEnd) vector.push_back(index);
  }
  matrix.push_back(vector.back());
  std::vector<uint64_t> cycles(nodes);
  auto next_matrix = matrix.begin();
  auto next_vector = vector.begin();
  for (int64_t now = 0; now < timeline.cycles;) {
    while (timeline.steps[*next_matrix].end <= now) ++next_matrix;
    while (timeline.steps[*next_vector].end <= now) ++next_vector;
    const Interval on_matrix = timeline.steps[*next_matrix];
    const Interval on_vector = timeline.steps[*next_vector];
    const bool matrix_first = on_matrix.begin <= std::max(now, on_vector.begin);
    const int64_t until = matrix_first ? on_matrix.end : std::min(on_vector.end, on_matrix.begin);
    cycles.at(program.steps[matrix_first ? *next_matrix : *next_vector].node) += until - now;
    now = until;
  }
  return cycles;
}

std::vector<std::vector<EngineSpan>> spans_by_node(const Program& program, const Timeline& timeline, size_t nodes) {
  constexpr int64_t kLongestGap = 16;
  std::vector<std::vector<EngineSpan>> spans(nodes);
  std::array<std::pair<size_t, size_t>, isa::kEngines> latest;  // each engine's last node and span
  latest.fill({kNone, 0});
  for (size_t index = 0; index + 1 < program.steps.size(); ++index) {
    const size_t node = program.steps[index].node;
    const size_t engine = engine_of(program.steps[index].instruction.header.opcode);
    const Interval cycles = timeline.steps[index];
    const auto [last_node, last_span] = latest.at(engine);
    if (last_node == node && cycles.begin - spans[node][last_span].cycles.end <= kLongestGap) {
      spans[node][last_span].cycles.end = cycles.end;
    } else {
      latest.at(engine) = {node, spans.at(node).size()};
      spans[node].push_back({engine, cycles});
    }
  }
  return spans;
}

}  // namespace avocet::fpga
