#include "drivers/fpga/assembler.h"

#include <utility>

#include "base/error.h"

namespace avocet::fpga {
namespace {

// Instructions further back than this on their engine are simply waited for. The queues are about as deep, so that
// costs no time, and assembly stays linear.
constexpr size_t kLookBack = 128;
constexpr size_t kMaxInstructions = size_t{1} << 20;

bool touch(const Access& a, const Access& b) {
  if (a.space != b.space || a.bytes.overlap(b.bytes) == 0) return false;
  return a.period == 0 || a.period != b.period || a.origin != b.origin || a.lanes.overlap(b.lanes) > 0;
}

// An engine keeps its own reads and writes in order, except that a read may pass a write, and so may a write to DDR.
bool is_hazard(const std::vector<Access>& earlier, const std::vector<Access>& later, bool same_engine) {
  for (const Access& first : earlier) {
    for (const Access& second : later) {
      const bool unordered = same_engine ? first.writes && (!second.writes || second.space >= Space::kOutputs)
                                         : first.writes || second.writes;
      if (unordered && touch(first, second)) return true;
    }
  }
  return false;
}

}  // namespace

void Assembler::add(isa::Opcode opcode, const decltype(isa::Instruction::body)& body, std::vector<Access> accesses) {
  if (steps_.size() == kMaxInstructions) {
    throw Error(
        fmt::format("the model needs more than {} instructions of the {} accelerator", kMaxInstructions, profile_.name),
        "use a smaller input, or --device cpu");
  }
  Engine& own = engines_.at(engine_of(opcode));
  for (size_t index = 0; index < engines_.size(); ++index) {
    const Engine& other = engines_.at(index);
    int64_t& wait = own.waited.at(index);
    int64_t count = other.count;
    for (const std::vector<Access>& earlier : other.recent) {
      if (count <= wait || is_hazard(earlier, accesses, &other == &own)) break;
      --count;
    }
    wait = std::max(wait, count);
  }
  const auto& [load, prefetch, matrix, vector, store] = own.waited;
  Step step{.instruction = {{opcode, {load, prefetch, matrix, vector, store}}, body}, .node = node_};
  for (const Access& access : accesses) {
    Interval& bytes = access.writes ? step.writes : step.reads;
    if (access.space == Space::kActivations && access.bytes.size() > bytes.size()) bytes = access.bytes;
  }
  steps_.push_back(step);
  ++own.count;
  own.recent.push_front(std::move(accesses));
  if (own.recent.size() > kLookBack) own.recent.pop_back();
}

Interval Assembler::add_constants(int64_t bytes, Pack pack) {
  const Interval place = Interval::of(round_up<int64_t>(constant_bytes_, isa::kBurstBytes), bytes);
  if (bytes > 0) constants_.emplace_back(place.begin, std::move(pack));
  constant_bytes_ = place.end;
  return place;
}

void Assembler::add_ring_accesses(Interval bytes, bool writes, std::vector<Access>& accesses) const {
  const Interval unwrapped = Interval::of(bytes.begin % profile_.weight_bytes, bytes.size());
  accesses.push_back({Space::kWeights, writes, unwrapped});
  if (unwrapped.end > profile_.weight_bytes) {
    accesses.push_back({Space::kWeights, writes, {0, unwrapped.end - profile_.weight_bytes}});
  }
}

void Assembler::load(isa::Opcode opcode, isa::Memory memory, Interval constants, int64_t address, bool computed) {
  std::vector<Access> accesses;
  if (computed) accesses.push_back({Space::kScratch, false, constants});
  if (memory == isa::Memory::kWeights) {
    add_ring_accesses(Interval::of(address, constants.size()), true, accesses);
  } else {
    accesses.push_back({static_cast<Space>(memory), true, Interval::of(address, constants.size())});
  }
  add(opcode,
      isa::Transfer{.region = computed ? isa::Region::kScratch : isa::Region::kProgram,
                    .memory = memory,
                    .rows = 1,
                    .bytes = constants.size(),
                    .offset = constants.begin,
                    .address = address},
      std::move(accesses));
}

void Assembler::load_constants(Interval constants, int64_t address) {
  load(isa::Opcode::kLoad, isa::Memory::kActivations, constants, address);
}

// The dispatcher runs far ahead of the engines, so a Prefetch starts as soon as its part of the ring is free.
int64_t Assembler::fetch_weights(Interval constants, std::vector<Access>& accesses, size_t plane) {
  const auto [entry, is_new] = ring_positions_.try_emplace(static_cast<int64_t>((plane + 1) << 32) + constants.begin);
  int64_t& position = entry->second;
  if (is_new || position < ring_head_ - profile_.weight_bytes) {
    position = ring_head_;
    ring_head_ += constants.size();
    load(isa::Opcode::kPrefetch, isa::Memory::kWeights, constants, position % profile_.weight_bytes, plane != kNone);
  }
  add_ring_accesses(Interval::of(position, constants.size()), false, accesses);
  return position % profile_.weight_bytes;
}

// Tables go through the Load queue, since one that waits for its slot would hold up the weights behind it.
bool Assembler::fetch_table(isa::Memory memory, int64_t constants, std::vector<Access>& accesses) {
  Tables& tables = tables_.at(memory == isa::Memory::kMatrixTables ? 0 : 1);
  if (tables.constants.at(tables.newest) != constants) tables.newest = 1 - tables.newest;
  const auto slot = Interval::of(static_cast<int64_t>(tables.newest) * isa::kTableBytes, isa::kTableBytes);
  if (std::exchange(tables.constants.at(tables.newest), constants) != constants) {
    load(isa::Opcode::kLoad, memory, Interval::of(constants, isa::kTableBytes), slot.begin);
  }
  accesses.push_back({static_cast<Space>(memory), false, slot});
  return tables.newest == 1;
}

void Assembler::finish(Program& program, Image image) && {
  steps_.push_back({.instruction = {.header = {.opcode = isa::Opcode::kEnd}}, .node = node_});
  size_t code_bytes = 0;
  for (const Step& step : steps_) code_bytes += isa::instruction_bytes(step.instruction.header.opcode);
  code_bytes = round_up<size_t>(code_bytes, isa::kBurstBytes);
  program.image_bytes = static_cast<int64_t>(code_bytes) + constant_bytes_;
  for (Step& step : steps_) {
    auto* transfer = std::get_if<isa::Transfer>(&step.instruction.body);
    if (transfer != nullptr && transfer->region == isa::Region::kProgram)
      transfer->offset += static_cast<int64_t>(code_bytes);
  }
  program.steps = std::move(steps_);
  if (image == Image::kOmitted) return;
  program.image.reserve(program.image_bytes);
  for (const Step& step : program.steps) isa::encode(step.instruction, program.image);
  program.image.resize(program.image_bytes);
  for (const auto& [offset, pack] : constants_) pack(&program.image[code_bytes + offset]);
}

}  // namespace avocet::fpga
