#include "drivers/fpga/streamer.h"

#include <utility>

namespace avocet::fpga {
namespace {

constexpr int64_t kMaxRoutineInstructions = 1 << 17;

}  // namespace

View add_routine(NetworkBuilder& builder, std::span<const size_t> planes, Routine routine, int64_t instructions,
                 Plane result) {
  if (instructions > kMaxRoutineInstructions) {
    throw TooLarge(
        fmt::format("it would take {} instructions, and a layer may have {}", instructions, kMaxRoutineInstructions));
  }
  Layer layer{.streamed = true, .routine = std::move(routine)};
  for (const size_t plane : planes) layer.sources.push_back(builder.pointwise(builder.whole(plane)));
  return builder.add_layer(std::move(layer), result);
}

void Streamer::load(size_t source, isa::Transfer transfer, Interval slot) {
  add(isa::Opcode::kLoad, home_of(source), transfer, slot, true);
}

// Stores start and finish in order. So the first and the last can stand for all of them, and those between, whose
// bytes interleave, need not wait for each other.
void Streamer::store(isa::Transfer transfer, Interval slot, bool is_last) {
  add(isa::Opcode::kStore, home(layer_.result), transfer, slot, !std::exchange(has_stored_, true) || is_last);
}

void Streamer::add(isa::Opcode opcode, const Plane& plane, isa::Transfer transfer, Interval slot, bool declares_plane) {
  const bool stores = opcode == isa::Opcode::kStore;
  transfer.region = plane.region;
  transfer.offset += plane.offset;
  if (transfer.stride == transfer.bytes && transfer.pitch == transfer.bytes) {
    transfer.bytes *= std::exchange(transfer.rows, 1);
  }
  std::vector<Access> accesses{{.writes = !stores, .bytes = slot}};
  if (declares_plane && plane.region >= isa::Region::kOutputs) {
    accesses.push_back({.space = plane.region == isa::Region::kOutputs ? Space::kOutputs : Space::kScratch,
                        .writes = stores,
                        .bytes = Interval::of(plane.offset, plane.bytes())});
  }
  assembler_.add(opcode, transfer, std::move(accesses));
}

}  // namespace avocet::fpga
