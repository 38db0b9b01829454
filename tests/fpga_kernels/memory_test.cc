#include "fpga_kernels/sim/memory.h"

#include "tests/support/support.h"

namespace avocet::sim {
namespace {

using test::error_of;
using testing::HasSubstr;

constexpr uint64_t kBase = 0x8'0000'0000;

AddressChannel burst(uint64_t offset, int beats) {
  return {.valid = true, .address = kBase + offset, .length = static_cast<uint8_t>(beats - 1), .size = 4, .burst = 1};
}

Beat filled(int value) {
  Beat beat;
  beat.fill(static_cast<std::byte>(value));
  return beat;
}

// The memory with two mapped pages, and masters that the tests drive by hand.
struct Bus {
  explicit Bus(uint64_t bytes_per_cycle = 19, uint32_t seed = 0) : memory(bytes_per_cycle, seed), bytes(8192) {
    for (size_t index = 0; index < bytes.size(); ++index) bytes[index] = static_cast<std::byte>(index / kBeatBytes);
    memory.map(kBase, bytes);
    for (MasterPins& master : masters) master.rready = master.bready = true;
  }

  // Returns what the masters saw at this edge.
  Slaves clock() {
    const Slaves seen = memory.pins();
    memory.clock(masters);
    return seen;
  }

  // Clocks until port 0 sees the signal, and returns the number of edges.
  int until(bool SlavePins::* signal) {
    for (int edges = 1; edges < 10'000; ++edges) {
      last = clock()[0];
      if (last.*signal) return edges;
    }
    fail("the signal never came");
  }

  void request_read(const AddressChannel& request) {
    masters[0].ar = request;
    until(&SlavePins::arready);
    masters[0].ar = {};
  }

  void request_write(const AddressChannel& request) {
    masters[0].aw = request;
    until(&SlavePins::awready);
    masters[0].aw = {};
  }

  void send(const WriteChannel& data) {
    masters[0].w = data;
    until(&SlavePins::wready);
    masters[0].w = {};
  }

  // Bytes a cycle, when that many ports repeat one burst as fast as they may.
  double rate(size_t readers, size_t writers, uint64_t offset, int beats) {
    constexpr int kCycles = 20'000;
    std::array<int, kMemoryPorts> sent{};
    int moved = 0;
    for (int cycle = 0; cycle < kCycles; ++cycle) {
      for (size_t port = 0; port < readers; ++port) masters[port].ar = burst(offset, beats);
      for (size_t port = 0; port < writers; ++port) {
        masters[port].aw = burst(offset, beats);
        masters[port].w = {.valid = true, .last = sent[port] % beats == beats - 1};
      }
      const Slaves seen = clock();
      for (size_t port = 0; port < kMemoryPorts; ++port) {
        sent[port] += seen[port].wready;
        moved += seen[port].wready + seen[port].rvalid;
      }
    }
    return static_cast<double>(moved) * kBeatBytes / kCycles;
  }

  Memory memory;
  std::vector<std::byte> bytes;
  Masters masters;
  SlavePins last;
};

TEST(Memory, GivesTheFirstBeatSixtyCyclesAfterTheAddress) {
  Bus bus;
  bus.request_read(burst(32, 2));
  EXPECT_EQ(bus.until(&SlavePins::rvalid), 60);
  EXPECT_EQ(bus.last.rdata, filled(2));
  EXPECT_FALSE(bus.last.rlast);
  EXPECT_EQ(bus.until(&SlavePins::rvalid), 1);
  EXPECT_EQ(bus.last.rdata, filled(3));
  EXPECT_TRUE(bus.last.rlast);
}

TEST(Memory, LandsTheStrobedBytesOfAWriteOnlyWithItsResponse) {
  Bus bus;
  bus.request_write(burst(16, 1));
  bus.send({.valid = true, .data = filled(0xEE), .strobes = 0b0110, .last = true});
  EXPECT_EQ(bus.bytes[17], std::byte{1});
  EXPECT_EQ(bus.until(&SlavePins::bvalid), 60);
  EXPECT_EQ(bus.last.bresp, Response::kOkay);
  EXPECT_THAT(std::span(bus.bytes).subspan(16, 4),
              testing::ElementsAre(std::byte{1}, std::byte{0xEE}, std::byte{0xEE}, std::byte{1}));
}

TEST(Memory, MovesOneBeatACycleOnEachPortAndDirection) {
  EXPECT_NEAR(Bus(38).rate(1, 0, 0, 16), 16, 0.1);
  EXPECT_NEAR(Bus(38).rate(0, 1, 0, 16), 16, 0.1);
  EXPECT_NEAR(Bus(38).rate(1, 1, 0, 16), 32, 0.2);
}

TEST(Memory, SharesOneBudgetAmongAllReadsAndWrites) {
  for (const auto [budget, readers, writers] : {std::array{19, 2, 0}, {19, 1, 1}, {19, 4, 4}, {38, 3, 0}, {38, 4, 4}}) {
    const double rate = Bus(budget).rate(readers, writers, 0, 16);
    EXPECT_LE(rate, budget);
    EXPECT_GT(rate, budget - 0.2);
  }
}

TEST(Memory, ChargesEveryLineThatABurstTouches) {
  EXPECT_NEAR(Bus(19).rate(4, 0, 0, 1), 19.0 / 4, 0.1);
  EXPECT_NEAR(Bus(19).rate(4, 0, 48, 4), 19.0 / 2, 0.1);
  EXPECT_NEAR(Bus(19).rate(0, 4, 48, 4), 19.0 / 2, 0.1);
}

TEST(Memory, TakesEightBurstsForEachPortAndDirection) {
  Bus bus;
  bus.masters[0] = {.ar = burst(0, 1), .aw = burst(0, 1), .w = {.valid = true, .last = true}};
  int reads = 0;
  int writes = 0;
  for (int cycle = 0; cycle < 1000; ++cycle) {
    const SlavePins seen = bus.clock()[0];
    reads += seen.arready;
    writes += seen.awready;
  }
  EXPECT_EQ(reads, 8);
  EXPECT_EQ(writes, 8);
}

TEST(Memory, AnswersUnmappedAddressesWithAnError) {
  Bus bus;
  for (const uint64_t offset : {uint64_t{8192}, uint64_t{0} - 16, uint64_t{0} - kBase}) {
    bus.request_read(burst(offset, 1));
    bus.until(&SlavePins::rvalid);
    EXPECT_EQ(bus.last.rresp, Response::kDecodeError);
  }
}

TEST(Memory, RefusesAWriteWhoseBufferWasFreedBeforeItLanded) {
  Bus bus;
  bus.request_write(burst(0, 1));
  bus.send({.valid = true, .data = filled(0xEE), .strobes = 1, .last = true});
  bus.memory.unmap(kBase);
  bus.until(&SlavePins::bvalid);
  EXPECT_EQ(bus.last.bresp, Response::kDecodeError);
  EXPECT_EQ(bus.bytes[0], std::byte{0});
}

TEST(Memory, CatchesIllegalBursts) {
  EXPECT_EQ(error_of([] { Bus().request_read(burst(4096 - 32, 2)); }), "no error");
  EXPECT_THAT(error_of([] { Bus().request_read(burst(4096 - 32, 3)); }), HasSubstr("4 KiB"));
  EXPECT_THAT(error_of([] { Bus().request_write(burst(4096 - 32, 3)); }), HasSubstr("4 KiB"));
  EXPECT_THAT(error_of([] { Bus().request_read({.valid = true, .size = 4, .burst = 2}); }), HasSubstr("incrementing"));
}

TEST(Memory, CatchesIllegalWriteData) {
  const auto first_beat = [](const AddressChannel& request, const WriteChannel& data) {
    return error_of([&] {
      Bus bus;
      bus.request_write(request);
      bus.send(data);
    });
  };
  EXPECT_THAT(first_beat(burst(0, 2), {.valid = true, .last = true}), HasSubstr("WLAST"));
  EXPECT_THAT(first_beat(burst(0, 1), {.valid = true, .last = false}), HasSubstr("WLAST"));
  EXPECT_THAT(first_beat(burst(2, 1), {.valid = true, .strobes = 0b110, .last = true}), HasSubstr("strobe"));
}

TEST(Memory, CatchesAnOfferThatChangesBeforeItIsTaken) {
  const auto change = [](const MasterPins& first, const MasterPins& second) {
    Bus bus;
    bus.memory.set_health(Memory::Health::kSilent);
    bus.masters[2] = first;
    bus.clock();
    bus.masters[2] = second;
    return error_of([&] { bus.clock(); });
  };
  EXPECT_EQ(change({.ar = burst(0, 1)}, {.ar = burst(0, 1)}), "no error");
  EXPECT_THAT(change({.ar = burst(0, 1)}, {}), HasSubstr("m_axi_gmem2: a read address changed"));
  EXPECT_THAT(change({.aw = burst(0, 1)}, {.aw = burst(0, 2)}), HasSubstr("a write address changed"));
  EXPECT_THAT(change({.w = {.valid = true}}, {.w = {.valid = true, .data = filled(1)}}), HasSubstr("data changed"));
}

TEST(Memory, StallsByItsSeed) {
  const double stalled = Bus(19, 1).rate(1, 0, 0, 16);
  EXPECT_LT(stalled, 14);
  EXPECT_GT(stalled, 2);
  EXPECT_EQ(Bus(19, 1).rate(1, 0, 0, 16), stalled);
  EXPECT_NE(Bus(19, 2).rate(1, 0, 0, 16), stalled);
}

}  // namespace
}  // namespace avocet::sim
