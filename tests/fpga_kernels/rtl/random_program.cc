#include "tests/fpga_kernels/rtl/random_program.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "base/integer.h"

namespace avocet::test {
namespace {

using isa::Memory;
using isa::Mode;
using isa::Opcode;
using isa::Region;

constexpr int64_t kAddressSpace = int64_t{1} << 22;

int64_t round_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

int64_t steps_of(const isa::Loops& loops) { return loops.taps_y * loops.taps_x * loops.chunks; }

int64_t block_channels(const isa::Loops& loops, int64_t block) {
  return block + 1 == loops.blocks ? loops.last_channels : loops.channels;
}

}  // namespace

RandomProgram::RandomProgram(const isa::Profile& profile, uint32_t seed, int instructions)
    : profile_(profile), random_(seed), output_bytes_(isa::activation_bytes(profile)) {
  const isa::Transfer everything{.region = Region::kInputs, .rows = 1, .bytes = output_bytes_};
  append_bytes(inputs_, everything.bytes, -128);
  pending_ = {{Space::kActivations, 0, everything.bytes, true}};
  emit(Opcode::kLoad, everything);
  pending_ = {{Space::kActivations, 0, kScratchBytes, false}, {Space::kScratch, 0, kScratchBytes, true}};
  emit(Opcode::kStore, isa::Transfer{.region = Region::kScratch, .rows = 1, .bytes = kScratchBytes});
  for (const Memory tables : {Memory::kMatrixTables, Memory::kVectorTables}) {
    std::vector<uint8_t> bytes;
    append_bytes(bytes, int64_t{isa::kTablesPerEngine} * isa::kTableBytes, -128);
    load_constants(tables, 0, bytes);
  }

  constexpr std::array kKinds{&RandomProgram::add_table,  &RandomProgram::add_transfer, &RandomProgram::add_transfer,
                              &RandomProgram::add_matrix, &RandomProgram::add_matrix,   &RandomProgram::add_vector,
                              &RandomProgram::add_vector, &RandomProgram::add_vector};
  for (int i = 0; i < instructions; ++i) (this->*kKinds.at(random_() % kKinds.size()))();

  pending_ = {{Space::kActivations, 0, everything.bytes, false}};
  emit(Opcode::kStore, isa::Transfer{.region = Region::kOutputs, .rows = 1, .bytes = everything.bytes});
  emit(Opcode::kEnd, {});
}

std::vector<uint8_t> RandomProgram::program() const {
  std::vector<uint8_t> bytes;
  for (const isa::Instruction& instruction : instructions_) isa::encode(instruction, bytes);
  return bytes;
}

int64_t RandomProgram::pick(int64_t lowest, int64_t highest) {
  return lowest + static_cast<int64_t>(random_() % static_cast<uint64_t>(highest - lowest + 1));
}

int64_t RandomProgram::pick_near_edges(int64_t highest) {
  if (one_in(2)) return pick(1, highest);
  return std::clamp<int64_t>(pick(0, 4) * highest / 4 + pick(-1, 1), 1, highest);
}

// Sometimes only the extremes, which fill the packed sums of a DSP chain.
void RandomProgram::append_bytes(std::vector<uint8_t>& bytes, int64_t count, int lowest) {
  while (count > 0) {
    const int64_t style = pick(0, 7);
    for (int64_t run = pick(1, 600); run > 0 && count > 0; --run, --count) {
      const int64_t extreme = style == 0 ? lowest : 127;
      bytes.push_back(static_cast<uint8_t>(style < 2 ? extreme : pick(lowest, 127)));
    }
  }
}

// Mostly a factor that keeps a typical sum within a byte, so that an error is not clamped away.
isa::Channel RandomProgram::channel(int64_t typical_sum) {
  if (one_in(8)) {
    return {.bias = pick(-(1 << 30), 1 << 30) >> pick(0, 30),
            .multiplier = pick(0, (1 << kMultiplierBits) - 1) >> pick(0, 16),
            .shift = pick(kMinShift, kMaxShift)};
  }
  const int64_t multiplier = pick(256, (1 << kMultiplierBits) - 1) >> pick(0, 8);
  const auto shift = static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(multiplier * typical_sum))) - 6;
  return {.bias = pick(-typical_sum, typical_sum),
          .multiplier = multiplier,
          .shift = std::clamp<int64_t>(shift, kMinShift, kMaxShift)};
}

// A range of activation memory that the pending instruction does not yet use. It often crosses into another bank.
int64_t RandomProgram::place(int64_t bytes, int64_t alignment, bool writes) {
  while (true) {
    const int64_t room = isa::activation_bytes(profile_) - bytes;
    const int64_t near_edge = pick(1, profile_.banks - 1) * profile_.bank_bytes - pick(0, bytes);
    const int64_t begin = (one_in(2) ? pick(0, room) : std::clamp<int64_t>(near_edge, 0, room)) / alignment * alignment;
    const auto overlaps = [&](const Access& other) {
      return other.space == Space::kActivations && other.begin < begin + bytes && begin < other.end;
    };
    if (std::ranges::none_of(pending_, overlaps)) {
      pending_.push_back({Space::kActivations, begin, begin + bytes, writes});
      return begin;
    }
  }
}

isa::View RandomProgram::view(const isa::Loops& loops, int64_t alignment, bool writes) {
  isa::View view;
  view.block_step = round_up(std::max(loops.channels, loops.last_channels) + pick(0, 1) * pick(0, 5), alignment);
  view.x_step = !writes && one_in(3) ? 0 : view.block_step * loops.blocks + pick(0, 1) * alignment;
  view.y_step = view.x_step * (loops.width - 1) + view.block_step * loops.blocks + pick(0, 3) * alignment;
  const int64_t rows = loops.height + 1;
  if (one_in(2)) view.ring = view.y_step * rows;
  view.first = view.y_step * pick(0, view.ring != 0 ? rows - 1 : 1);
  view.base = place(view.y_step * rows, alignment, writes);
  return view;
}

// A tensor that the window sometimes overhangs on every side.
void RandomProgram::add_source(isa::Compute& compute, int64_t read_bytes, int64_t alignment) {
  const isa::Loops& loops = compute.loops;
  isa::Window& window = compute.window;
  isa::View& source = compute.source;
  source.x_step = round_up(pick(0, 24), alignment);
  source.block_step = round_up(pick(0, 1) * pick(0, read_bytes), alignment);
  window.tap_x_step = round_up(pick(0, 24), alignment);
  window.column = pick(-30 / alignment, 8) * alignment;
  const int64_t reach = loops.width * source.x_step + loops.taps_x * window.tap_x_step + loops.chunks * read_bytes;
  window.row_bytes = std::clamp<int64_t>(reach + pick(-40, 20), 1, 300);
  window.row = pick(-2, 1);
  window.row_step = pick(0, 2);
  window.tap_row_step = pick(1, 2);
  window.rows = std::clamp<int64_t>(loops.height * window.row_step + loops.taps_y + pick(-2, 2), 1, 12);
  window.padding = pick(-128, 127);

  const int64_t pitch = round_up(window.row_bytes + pick(0, 7), alignment);
  const int64_t rows = std::max<int64_t>(3, window.rows);
  source.y_step = window.row_step * pitch;
  window.tap_y_step = window.tap_row_step * pitch;
  source.ring = one_in(2) ? rows * pitch : 0;
  source.first = source.ring != 0 ? pick(0, rows - 1) * pitch : (kAddressSpace + window.row * pitch) % kAddressSpace;
  source.base = place(rows * pitch, alignment, false);
}

// The loops and the finish. Their size keeps an instruction's buffers within the smallest profile.
isa::Compute RandomProgram::compute(int64_t channels, bool one_tile, int64_t tile_pixels) {
  isa::Compute compute;
  isa::Loops& loops = compute.loops;
  loops.blocks = one_tile ? 1 : pick(1, 3);
  loops.channels = pick_near_edges(channels);
  loops.last_channels = pick_near_edges(channels);
  const int64_t pixels = one_tile ? tile_pixels : pick_near_edges(2400 / (loops.blocks * channels));
  loops.width = pick(1, pixels);
  loops.height = pixels / loops.width;
  loops.tile_pixels = tile_pixels;
  loops.chunks = 1;
  const bool clamps = one_in(3);
  compute.finish = {.zero_point = pick(-128, 127) >> pick(0, 3),
                    .min = clamps ? pick(-128, 0) : -128,
                    .max = clamps ? pick(0, 127) : 127,
                    .use_table = one_in(3),
                    .table_slot = one_in(2)};
  return compute;
}

void RandomProgram::emit(Opcode opcode, decltype(isa::Instruction::body) body) {
  std::array<int64_t, isa::kEngines> counts{};
  std::array<int64_t, isa::kEngines> waits{};
  for (size_t i = 0; i < instructions_.size(); ++i) {
    const Opcode earlier = instructions_[i].header.opcode;
    const size_t engine = static_cast<size_t>(earlier) - 1;
    ++counts.at(engine);
    for (const Access& then : accesses_[i]) {
      for (const Access& now : pending_) {
        const bool overlap = then.space == now.space && then.begin < now.end && now.begin < then.end;
        const bool own_hazard = then.writes && (!now.writes || opcode == Opcode::kStore);
        if (overlap && (earlier == opcode ? own_hazard : then.writes || now.writes)) {
          waits.at(engine) = counts.at(engine);
        }
      }
    }
  }
  instructions_.push_back({{opcode, {waits[0], waits[1], waits[2], waits[3], waits[4]}}, body});
  accesses_.push_back(std::exchange(pending_, {}));
}

// An instruction of its own, ahead of the pending one.
void RandomProgram::load_constants(Memory memory, int64_t address, const std::vector<uint8_t>& bytes) {
  const auto size = std::ssize(bytes);
  const auto space = static_cast<Space>(memory);
  std::vector<Access> waiting = std::exchange(pending_, {{space, address, address + size, true}});
  if (memory == Memory::kWeights) {
    pending_.push_back({space, 0, std::max<int64_t>(0, address + size - profile_.weight_bytes), true});
    for (const Access& part : pending_) waiting.push_back({space, part.begin, part.end, false});
  }
  const int64_t offset = round_up(std::ssize(inputs_), profile_.inputs);
  inputs_.resize(static_cast<size_t>(offset));
  inputs_.insert(inputs_.end(), bytes.begin(), bytes.end());
  emit(
      one_in(2) ? Opcode::kLoad : Opcode::kPrefetch,
      isa::Transfer{
          .region = Region::kInputs, .memory = memory, .rows = 1, .bytes = size, .offset = offset, .address = address});
  pending_ = waiting;
}

void RandomProgram::add_table() {
  std::vector<uint8_t> bytes;
  append_bytes(bytes, isa::kTableBytes, -128);
  load_constants(one_in(2) ? Memory::kMatrixTables : Memory::kVectorTables, pick(0, 1) * isa::kTableBytes, bytes);
}

void RandomProgram::add_transfer() {
  const bool stores = one_in(2);
  isa::Transfer transfer{.rows = pick_near_edges(12)};
  transfer.bytes = pick_near_edges(one_in(2) ? 64 : 512);
  transfer.stride = transfer.bytes + pick(0, 1) * pick(0, 70);
  transfer.pitch = transfer.bytes + pick(0, 1) * pick(0, 70);
  transfer.address = place(transfer.rows * transfer.pitch, 1, !stores);
  const int64_t extent = (transfer.rows - 1) * transfer.stride + transfer.bytes;
  if (one_in(2)) {
    transfer.region = Region::kScratch;
    transfer.offset = one_in(4) ? kScratchBytes - extent : pick(0, kScratchBytes - extent);
    pending_.push_back({Space::kScratch, transfer.offset, transfer.offset + extent, stores});
  } else if (stores) {
    transfer.region = Region::kOutputs;
    transfer.offset = std::exchange(output_bytes_, output_bytes_ + extent);
  } else {
    transfer.region = Region::kInputs;
    transfer.offset = pick(0, std::ssize(inputs_) - extent);
  }
  const Opcode load = one_in(2) ? Opcode::kLoad : Opcode::kPrefetch;
  emit(stores ? Opcode::kStore : load, transfer);
}

void RandomProgram::add_matrix() {
  const int64_t parts = one_in(4) ? pick(2, 3) : 1;
  isa::Compute matrix = compute(int64_t{2} * profile_.outputs, parts > 1, pick_near_edges(isa::kMaxTilePixels));
  isa::Loops& loops = matrix.loops;
  for (int64_t part = 0; part < parts; ++part) {
    do {
      loops.taps_y = pick(1, 3);
      loops.taps_x = pick(1, 3);
      loops.chunks = pick(1, 3);
    } while (steps_of(loops) * loops.blocks > 12);
    loops.resume = part > 0;
    loops.hold = part + 1 < parts;
    add_source(matrix, profile_.inputs, 1);
    matrix.destination = view(loops, 1, true);

    std::vector<uint8_t> constants;
    const auto typical_sum = std::lround(8000 * std::sqrt(steps_of(loops) * parts * profile_.inputs));
    for (int64_t block = 0; block < loops.blocks; ++block) {
      const int64_t groups = block_channels(loops, block) > profile_.outputs ? 2 : 1;
      for (int64_t pass = 0; pass < steps_of(loops) * groups; ++pass) {
        append_bytes(constants, int64_t{profile_.inputs} * profile_.outputs, -kMaxWeight);
        if (loops.hold || pass / groups + 1 < steps_of(loops)) continue;
        for (int output = 0; output < profile_.outputs; ++output) isa::encode(channel(typical_sum), constants);
      }
    }
    const int64_t word = profile_.inputs * profile_.outputs / isa::kChainLength;
    matrix.constants = profile_.weight_bytes - word * pick(1, one_in(4) ? 40 : profile_.weight_bytes / word);
    load_constants(Memory::kWeights, matrix.constants, constants);
    const int64_t table = matrix.finish.table_slot ? isa::kTableBytes : 0;
    if (matrix.finish.use_table) pending_.push_back({Space::kMatrixTables, table, table + isa::kTableBytes, false});
    emit(Opcode::kMatrix, matrix);
  }
}

void RandomProgram::add_vector() {
  const int64_t parts = one_in(5) ? pick(2, 3) : 1;
  const int64_t alignment = one_in(2) ? profile_.granule_bytes : 1;
  const int64_t lanes = profile_.vector_lanes - profile_.granule_bytes + alignment;
  isa::Vector vector{.mode = static_cast<Mode>(pick(0, 4)), .compute = compute(lanes, parts > 1, 1)};
  isa::Loops& loops = vector.compute.loops;
  const bool binary = vector.mode == Mode::kAdd || vector.mode == Mode::kMultiply;
  const int64_t largest_weight = (int64_t{1} << pick(1, 17)) - 1;
  vector.weight = pick(-largest_weight, largest_weight);
  vector.second_weight = pick(-largest_weight, largest_weight);
  vector.uniform = channel(100 * largest_weight + (vector.mode == Mode::kMultiply ? 8000 : 0));
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t largest_kernel = one_in(8) ? 8 : 3;
    loops.taps_y = binary ? 1 : pick_near_edges(largest_kernel);
    loops.taps_x = binary ? 1 : pick_near_edges(largest_kernel);
    loops.resume = part > 0;
    loops.hold = part + 1 < parts;
    if (vector.mode == Mode::kDepthwise) {
      std::vector<uint8_t> constants;
      for (int64_t block = 0; block < loops.blocks; ++block) {
        for (int lane = 0; lane < profile_.vector_lanes; ++lane) isa::encode(channel(20000), constants);
        append_bytes(constants, steps_of(loops) * profile_.vector_lanes, -kMaxWeight);
      }
      vector.compute.constants = place(std::ssize(constants), profile_.granule_bytes, false);
      load_constants(Memory::kActivations, vector.compute.constants, constants);
    }
    add_source(vector.compute, lanes, alignment);
    vector.compute.destination = view(loops, 1, true);
    if (binary) vector.second = view(loops, alignment, false);
    const isa::Finish& finish = vector.compute.finish;
    const int64_t table = finish.table_slot ? isa::kTableBytes : 0;
    if (finish.use_table) pending_.push_back({Space::kVectorTables, table, table + isa::kTableBytes, false});
    emit(Opcode::kVector, vector);
  }
}

}  // namespace avocet::test
