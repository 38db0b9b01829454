#include "tests/drivers/fpga/emulator.h"

#include <deque>
#include <numeric>

#include "base/error.h"
#include "drivers/fpga/program.h"
#include "tests/support/random_graph.h"

namespace avocet::fpga {
namespace {

constexpr int64_t kAddressMask = (1 << 22) - 1;

// An instruction reads everything when it starts and writes everything when it finishes. Those are the extremes that
// the hardware may reach.
using Writes = std::vector<std::pair<int8_t*, int8_t>>;

struct Pixel {
  int64_t block;
  int64_t y;
  int64_t x;
};

int64_t wrap(const isa::View& view, int64_t offset) { return view.ring != 0 ? offset % view.ring : offset; }

int64_t place(const isa::View& view, Pixel at) {
  return view.base + wrap(view, view.first + at.y * view.y_step) + at.x * view.x_step + at.block * view.block_step;
}

int64_t channels_of(const isa::Loops& loops, int64_t block) {
  return block + 1 == loops.blocks ? loops.last_channels : loops.channels;
}

void check_loops(const isa::Compute& compute, int64_t most_channels, int64_t most_pixels) {
  const isa::Loops& l = compute.loops;
  require(std::min({l.blocks, l.height, l.width, l.taps_y, l.taps_x, l.chunks, l.channels, l.last_channels,
                    l.tile_pixels}) > 0,
          "a count is zero");
  require(std::max(l.channels, l.last_channels) <= most_channels && l.tile_pixels <= most_pixels,
          "a count is too large");
  require(!(l.hold || l.resume) || (l.blocks == 1 && l.height * l.width <= l.tile_pixels), "it holds more than a tile");
  const auto within = [](const isa::View& view, int64_t step) {
    return view.ring == 0 || std::max({view.first, view.y_step, step}) < view.ring;
  };
  require(within(compute.source, compute.window.tap_y_step) && within(compute.destination, 0),
          "a step exceeds its ring");
  require(compute.finish.min <= compute.finish.max, "its range is empty");
}

class Machine {
 public:
  Machine(const isa::Profile& profile, const Regions& regions, test::Random& random)
      : profile_(profile), regions_(regions) {
    constexpr int kTables = isa::kTablesPerEngine * isa::kTableBytes;
    const std::array sizes{isa::activation_bytes(profile), profile.weight_bytes, kTables, kTables};
    for (size_t index = 0; index < sizes.size(); ++index) {
      memories_.at(index).resize(sizes.at(index));
      for (int8_t& byte : memories_.at(index)) byte = static_cast<int8_t>(random.integer(-128, 127));
    }
  }

  Writes start(const isa::Instruction& instruction) {
    writes_.clear();
    if (const auto* compute = std::get_if<isa::Compute>(&instruction.body)) {
      run(*compute);
    } else if (const auto* vector = std::get_if<isa::Vector>(&instruction.body)) {
      run(*vector);
    } else {
      run(std::get<isa::Transfer>(instruction.body), instruction.header.opcode == isa::Opcode::kStore);
    }
    return std::move(writes_);
  }

 private:
  std::vector<int8_t>& memory(isa::Memory which) { return memories_.at(static_cast<size_t>(which)); }

  // Past the end of the memory, reads give junk and writes are lost.
  int8_t& activation(int64_t address) {
    std::vector<int8_t>& bytes = memory(isa::Memory::kActivations);
    return (address & kAddressMask) < std::ssize(bytes) ? bytes[address & kAddressMask] : nowhere_;
  }

  int8_t& weight(int64_t address) { return memory(isa::Memory::kWeights)[address & (profile_.weight_bytes - 1)]; }

  int8_t& on_chip(isa::Memory which, int64_t address) {
    if (which == isa::Memory::kActivations) return activation(address);
    if (which == isa::Memory::kWeights) return weight(address);
    require(address < std::ssize(memory(which)), "it passes the end of the tables");
    return memory(which)[address];
  }

  void run(const isa::Transfer& t, bool stores) {
    const std::span<std::byte> region = regions_.at(static_cast<size_t>(t.region));
    require(t.rows > 0 && t.bytes > 0, "a count is zero");
    require(t.offset + (t.rows - 1) * t.stride + t.bytes <= std::ssize(region), "it passes the end of its region");
    require(!stores || t.region >= isa::Region::kOutputs, "it writes a read-only region");
    const isa::Memory which = stores ? isa::Memory::kActivations : t.memory;
    require(which == isa::Memory::kActivations ||
                (t.offset | t.stride | t.address | t.pitch | t.bytes) % profile_.inputs == 0,
            "it is not aligned to words");
    for (int64_t row = 0; row < t.rows; ++row) {
      for (int64_t i = 0; i < t.bytes; ++i) {
        auto* far = reinterpret_cast<int8_t*>(&region[t.offset + row * t.stride + i]);
        int8_t* near = &on_chip(which, t.address + row * t.pitch + i);
        writes_.emplace_back(stores ? far : near, stores ? *near : *far);
      }
    }
  }

  // Fills `bytes` with one read of the source, and returns its address, or 0 if its row is padding.
  int64_t read(const isa::Compute& c, Pixel at, int64_t step, std::span<int8_t> bytes) {
    const isa::Window& w = c.window;
    const int64_t ty = step / c.loops.chunks / c.loops.taps_x;
    const int64_t tx = step / c.loops.chunks % c.loops.taps_x;
    const int64_t row = w.row + at.y * w.row_step + ty * w.tap_row_step;
    const int64_t column = w.column + at.block * c.source.block_step + at.x * c.source.x_step + tx * w.tap_x_step +
                           step % c.loops.chunks * profile_.inputs;
    require(row < (1 << 16) && column + std::ssize(bytes) <= (1 << 22), "its row or column overflows");
    const int64_t address =
        c.source.base + wrap(c.source, c.source.first + at.y * c.source.y_step + ty * w.tap_y_step) + column;
    const bool inside = row >= 0 && row < w.rows;
    for (int64_t i = 0; i < std::ssize(bytes); ++i) {
      bytes[i] = inside && column + i >= 0 && column + i < w.row_bytes ? activation(address + i)
                                                                       : static_cast<int8_t>(w.padding);
    }
    return inside ? address : 0;
  }

  isa::Channel channel_at(isa::Memory which, int64_t address) {
    std::array<uint8_t, isa::kChannelParameterBytes> bytes{};
    for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(on_chip(which, address++));
    return isa::decode_channel(bytes);
  }

  void write(const isa::Compute& c, isa::Memory tables, int64_t address, uint32_t sum, const isa::Channel& channel) {
    require(channel.shift >= kMinShift && channel.shift <= kMaxShift, "a shift is {}", channel.shift);
    constexpr int32_t kLimit = 1 << (kDspSumBits - 1);
    const int64_t saturated = std::clamp(static_cast<int32_t>(sum + channel.bias), -kLimit, kLimit - 1);
    const int64_t rounded = (saturated * channel.multiplier + (int64_t{1} << (channel.shift - 1))) >> channel.shift;
    const int64_t value = std::clamp(rounded + c.finish.zero_point, c.finish.min, c.finish.max);
    const int64_t entry = (c.finish.table_slot ? isa::kTableBytes : 0) + value - INT8_MIN;
    writes_.emplace_back(&activation(address), c.finish.use_table ? memory(tables)[entry] : value);
  }

  // Adds one read times one tile of weights to a group's sums.
  void multiply(std::span<const int8_t> bytes, int64_t tile, uint32_t* sums) {
    const int outputs = profile_.outputs;
    for (int i = 0; i < profile_.inputs; ++i) {
      const int row = i % isa::kChainLength * (profile_.inputs / isa::kChainLength) + i / isa::kChainLength;
      const int8_t* weights = &weight(tile + row * outputs);
      const int8_t input = bytes[i];
      for (int o = 0; o < outputs; ++o) sums[o] += static_cast<int16_t>(input * weights[o]);
    }
  }

  void run(const isa::Compute& c) {
    const isa::Loops& loops = c.loops;
    const int64_t outputs = profile_.outputs;
    check_loops(c, 2 * outputs, isa::kMaxTilePixels);
    const int64_t tile_bytes = profile_.inputs * outputs;
    require(c.constants % (tile_bytes / isa::kChainLength) == 0, "its weights are not aligned");
    const int64_t steps = loops.taps_y * loops.taps_x * loops.chunks;
    const int64_t last_tile_bytes = tile_bytes + (loops.hold ? 0 : outputs * isa::kChannelParameterBytes);
    std::vector<int8_t> bytes(profile_.inputs);
    int64_t constants = c.constants;
    for (int64_t block = 0; block < loops.blocks; ++block) {
      const int64_t count = channels_of(loops, block);
      const int64_t groups = ceil_div(count, outputs);
      const auto tile = [&](int64_t step, int64_t group) {
        return constants + step * groups * tile_bytes + group * (step + 1 == steps ? last_tile_bytes : tile_bytes);
      };
      std::vector<isa::Channel> channels;
      for (int64_t o = 0; o < count && !loops.hold; ++o) {
        const int64_t address = tile(steps - 1, o / outputs) + tile_bytes + o % outputs * isa::kChannelParameterBytes;
        channels.push_back(channel_at(isa::Memory::kWeights, address));
      }
      const size_t total = loops.height * loops.width * groups * outputs;
      require(!loops.resume || matrix_sums_.size() == total, "it resumes sums that were not held");
      if (!loops.resume) matrix_sums_.assign(total, 0);
      for (int64_t pixel = 0; pixel < loops.height * loops.width; ++pixel) {
        const Pixel at{block, pixel / loops.width, pixel % loops.width};
        uint32_t* sums = &matrix_sums_[pixel * groups * outputs];
        for (int64_t step = 0; step < steps; ++step) {
          read(c, at, step, bytes);
          for (int64_t group = 0; group < groups; ++group) multiply(bytes, tile(step, group), sums + group * outputs);
        }
        const int64_t address = place(c.destination, at);
        for (size_t o = 0; o < channels.size(); ++o)
          write(c, isa::Memory::kMatrixTables, address + o, sums[o], channels[o]);
      }
      constants = tile(steps - 1, groups);
    }
    if (!loops.hold) matrix_sums_.clear();
  }

  void check_lanes(int64_t address, int64_t lanes) const {
    require(lanes + (address & (profile_.granule_bytes - 1)) <= profile_.vector_lanes, "a read gives too few lanes");
  }

  // Adds one pixel's taps to the sums. For a maximum they hold the largest value so far.
  void accumulate(const isa::Vector& v, Pixel at, int64_t weights) {
    const isa::Loops& loops = v.compute.loops;
    const int64_t lanes = std::ssize(vector_sums_);
    const bool has_second = v.mode == isa::Mode::kAdd || v.mode == isa::Mode::kMultiply;
    const int64_t second = has_second ? place(v.second, at) : 0;
    check_lanes(second, lanes);
    std::vector<int8_t> bytes(lanes);
    for (int64_t tap = 0; tap < loops.taps_y * loops.taps_x; ++tap) {
      check_lanes(read(v.compute, at, tap, bytes), lanes);
      require(tap < (has_second                        ? 1
                     : v.mode == isa::Mode::kDepthwise ? isa::kMaxDepthwiseTaps
                                                       : INT64_MAX),
              "it has too many taps");
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const int64_t a = bytes[lane];
        const int64_t s = has_second ? activation(second + lane) : 0;
        int64_t& sum = vector_sums_[lane];
        if (v.mode == isa::Mode::kDepthwise) {
          sum += a * activation(weights + tap * profile_.vector_lanes + lane);
        } else if (v.mode == isa::Mode::kMax) {
          sum = std::max(sum, a);
        } else {
          sum += a * v.weight + s * v.second_weight + (v.mode == isa::Mode::kMultiply ? a * s : 0);
        }
      }
    }
  }

  void run(const isa::Vector& v) {
    const isa::Compute& c = v.compute;
    const isa::Loops& loops = c.loops;
    check_loops(c, profile_.vector_lanes, 1);
    const bool depthwise = v.mode == isa::Mode::kDepthwise;
    const bool is_max = v.mode == isa::Mode::kMax;
    require(loops.chunks == 1 && v.mode <= isa::Mode::kMultiply, "its chunks or its mode are wrong");
    require(!depthwise || c.constants % profile_.granule_bytes == 0, "its constants are not aligned");
    const int64_t parameter_bytes = profile_.vector_lanes * isa::kChannelParameterBytes;
    for (int64_t block = 0; block < loops.blocks; ++block) {
      const int64_t constants =
          c.constants + block * (parameter_bytes + profile_.vector_lanes * loops.taps_y * loops.taps_x);
      std::vector<isa::Channel> channels(channels_of(loops, block), v.uniform);
      for (int64_t lane = 0; depthwise && lane < std::ssize(channels); ++lane) {
        channels[lane] = channel_at(isa::Memory::kActivations, constants + lane * isa::kChannelParameterBytes);
      }
      for (int64_t pixel = 0; pixel < loops.height * loops.width; ++pixel) {
        const Pixel at{block, pixel / loops.width, pixel % loops.width};
        require(!loops.resume || vector_sums_.size() == channels.size(), "it resumes sums that were not held");
        if (!loops.resume) vector_sums_.assign(channels.size(), is_max ? INT8_MIN : 0);
        accumulate(v, at, constants + parameter_bytes);
        const int64_t address = place(c.destination, at);
        for (int64_t lane = 0; lane < std::ssize(channels) && !loops.hold; ++lane) {
          write(c, isa::Memory::kVectorTables, address + lane, vector_sums_[lane] * (is_max ? v.weight : 1),
                channels[lane]);
        }
      }
    }
    if (!loops.hold) vector_sums_.clear();
  }

  const isa::Profile& profile_;
  const Regions& regions_;
  std::array<std::vector<int8_t>, 4> memories_;
  int8_t nowhere_ = 0x55;
  std::vector<uint32_t> matrix_sums_;
  std::vector<int64_t> vector_sums_;
  Writes writes_;
};

struct Engine {
  std::deque<std::pair<size_t, isa::Instruction>> waiting;  // with their places in the program
  std::deque<Writes> started;
  int64_t finished = 0;
};
using Engines = std::array<Engine, isa::kEngines>;

Engines deal(std::span<const std::byte> region) {
  Engines engines;
  std::span program(reinterpret_cast<const uint8_t*>(region.data()), region.size());
  for (size_t index = 0;; ++index) {
    const isa::Instruction instruction = isa::decode(program);
    if (instruction.header.opcode == isa::Opcode::kEnd) return engines;
    for (size_t other = 0; other < engines.size(); ++other) {
      require(waits_of(instruction.header).at(other) <= std::ssize(engines.at(other).waiting),
              "instruction {} waits for one that does not precede it", index);
    }
    engines.at(engine_of(instruction.header.opcode)).waiting.emplace_back(index, instruction);
    program = program.subspan(isa::instruction_bytes(instruction.header.opcode));
  }
}

bool try_start(Engines& engines, Engine& engine, Machine& machine) {
  if (engine.waiting.empty()) return false;
  const auto& [index, instruction] = engine.waiting.front();
  for (size_t other = 0; other < engines.size(); ++other) {
    if (engines.at(other).finished < waits_of(instruction.header).at(other)) return false;
  }
  try {
    engine.started.push_back(machine.start(instruction));
  } catch (Error& error) {
    error.add_context(fmt::format("instruction {}, {}", index, isa::to_string(instruction)));
    throw;
  }
  engine.waiting.pop_front();
  return true;
}

bool try_finish(Engine& engine) {
  if (engine.started.empty()) return false;
  for (const auto& [byte, value] : engine.started.front()) *byte = value;
  engine.started.pop_front();
  ++engine.finished;
  return true;
}

}  // namespace

void emulate(const isa::Profile& profile, const Regions& regions, uint32_t seed) {
  test::Random random(seed);
  Machine machine(profile, regions, random);
  Engines engines = deal(regions[0]);
  if (seed == 0) {
    const auto next = [](const Engine& engine) {
      return engine.waiting.empty() ? SIZE_MAX : engine.waiting.front().first;
    };
    for (bool ran = true; ran;) {
      Engine& engine = *std::ranges::min_element(engines, {}, next);
      ran = try_start(engines, engine, machine) && try_finish(engine);
    }
    return;
  }
  // Each engine can start and finish. Priorities among these that change only now and then let an engine run far ahead.
  std::array<size_t, 2 * std::tuple_size_v<Engines>> moves{};
  std::iota(moves.begin(), moves.end(), 0);
  const auto try_move = [&](size_t move) {
    return move % 2 == 0 ? try_start(engines, engines.at(move / 2), machine) : try_finish(engines.at(move / 2));
  };
  for (int64_t count = 0; count == 0 || std::ranges::any_of(moves, try_move); ++count) {
    for (size_t i = 1; count % 16 == 0 && i < moves.size(); ++i) std::swap(moves.at(i), moves.at(random.integer(0, i)));
  }
}

}  // namespace avocet::fpga
