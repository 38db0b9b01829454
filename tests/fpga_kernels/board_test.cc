#include "fpga_kernels/sim/board.h"

#include "tests/fpga_kernels/copy_program.h"
#include "tests/support/support.h"

namespace avocet::sim {
namespace {

using test::error_of;
using testing::HasSubstr;

TEST(Testbench, RunsRegionsOnTheRtlWhateverItsStallsAndInitialState) {
  for (uint32_t seed = 0; seed < 4; ++seed) {
    auto program = test::copy_program(2);
    auto inputs = test::random_blocks(2, seed);
    std::vector<std::byte> outputs(inputs.size());
    const RunOutcome outcome = Testbench("tiny", seed).run({program, inputs, outputs, {}}, 200'000);
    EXPECT_EQ(outcome.status, 0U);
    EXPECT_GT(outcome.cycles, 2 * inputs.size() / kBeatBytes);
    EXPECT_EQ(outputs, inputs);
  }
}

TEST(Testbench, GivesUpAtItsCycleLimit) {
  auto program = test::copy_program(1);
  auto bytes = test::random_blocks(1, 1);
  EXPECT_THAT(error_of([&] { Testbench("tiny").run({program, bytes, bytes, {}}, 100); }), HasSubstr("100 cycles"));
}

TEST(BoardOptions, AreReadByName) {
  const BoardOptions options = BoardOptions::parse("fz3,bus-error=2,seed=7");
  EXPECT_EQ(options.profile, "fz3");
  EXPECT_EQ(options.bus_error, 2U);
  EXPECT_EQ(options.seed, 7U);
  for (const char* wrong :
       {"fz3,speed=1", "fz3,seed", "fz3,seed=", "fz3,seed=-1", "fz3,seed=1x", "fz3,seed=4294967296"}) {
    EXPECT_THAT(error_of([&] { BoardOptions::parse(wrong); }), HasSubstr("not an option")) << wrong;
  }
}

TEST(Board, KeepsHostAndDeviceBytesApartUntilTheyAreSynced) {
  Board board({.profile = "tiny"});
  const uint32_t handle = board.allocate(100).value();
  const Board::Buffer buffer = board.buffer(handle);
  EXPECT_GT(buffer.address, uint64_t{1} << 32U);
  buffer.host[0] = buffer.host[1] = std::byte{1};
  board.sync(handle, Board::Direction::kToDevice, 0, 1);
  buffer.host[0] = std::byte{2};
  board.sync(handle, Board::Direction::kFromDevice, 0, 2);
  EXPECT_EQ(buffer.host[0], std::byte{1});
  EXPECT_NE(buffer.host[1], std::byte{1});
  EXPECT_THAT(error_of([&] { board.sync(handle, Board::Direction::kToDevice, 4000, 100); }), HasSubstr("cannot sync"));
}

TEST(Board, RunsOutOfContiguousMemoryWhenItIsFragmented) {
  Board board({.profile = "tiny", .memory = 3 * 4096});
  const std::array handles{board.allocate(1).value(), board.allocate(1).value(), board.allocate(1).value()};
  EXPECT_FALSE(board.allocate(1));
  board.release(handles[0]);
  board.release(handles[2]);
  EXPECT_FALSE(board.allocate(8192));
  board.release(handles[1]);
  EXPECT_TRUE(board.allocate(8192));
}

}  // namespace
}  // namespace avocet::sim
