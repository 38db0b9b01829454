// The driver through XRT, on the RTL.
#include <cstring>

#include "drivers/fpga/fpga_driver.h"
#include "drivers/reference/reference.h"
#include "tests/drivers/fpga/graphs.h"
#include "tests/support/support.h"

namespace avocet::fpga {
namespace {

using testing::HasSubstr;

Graph inverted_residual() {
  GraphMaker g;
  const ValueId x = g.input({1, 14, 14, 16});
  return g.finish({g.add(g.conv(g.depthwise(g.conv(x, 48), 3), 16), x)});
}

std::unique_ptr<Segment> compile_on(const Driver& driver, const Graph& graph) {
  WeightCache cache;
  return driver.compile(graph, cache);
}

TEST(BoardModel, EstimatesButCannotRun) {
  const auto driver = make_board_model("fz3");
  const auto segment = compile_on(*driver, inverted_residual());
  EXPECT_GT(segment->estimate().cycles, 0);
  EXPECT_EQ(segment->estimate().node_cycles.size(), 4);
  EXPECT_GT(segment->estimate().weight_bytes, 2 * 16 * 48);
  EXPECT_THAT(test::error_of([&] { segment->instantiate(); }), HasSubstr("only modelled"));
  EXPECT_THAT(test::error_of([] { make_board_model("fz0"); }), HasSubstr("choose one of"));
}

TEST(BoardModel, BoundsEachLayerByItsEnginesPeakAndByMemory) {
  GraphMaker g;
  const Graph graph = g.finish({g.depthwise(g.conv(g.input({1, 16, 16, 64}), 128, 3), 3)});
  const Estimate estimate = compile_on(*make_board_model("fz3"), graph)->estimate();
  const std::vector<Bound>& bounds = estimate.node_bounds;
  EXPECT_EQ(bounds.at(0).matrix, 256 * 128 * 9 * 64 / 1024);
  EXPECT_EQ(bounds.at(0).memory, (256 * 64 + 128 * 9 * 64 + 128 * 4) / 19);
  EXPECT_EQ(bounds.at(1).vector, 256 * 128 * 9 / 64);
  EXPECT_EQ(bounds.at(1).memory, (256 * 128 + 128 * 9 + 128 * 4) / 19);
  EXPECT_GT(estimate.cycles, bounds[0].matrix);
}

#ifdef AVOCET_HAS_SIM_TINY

// A request that uses the execution's own buffers, for a graph with one input and one output.
struct Request {
  explicit Request(const Segment& segment) : execution(segment.instantiate()) {}

  void start(std::vector<LayerTime>* profile = nullptr) {
    execution->start({.inputs = {&input, 1}, .outputs = {&output, 1}, .profile = profile});
  }

  std::unique_ptr<Execution> execution;
  std::byte* input = execution->input_buffer(0);
  std::byte* output = execution->output_buffer(0);
};

TEST(FpgaDriver, RunsSeveralRequestsAtOnceInTheirOwnBuffersAgainAndAgain) {
  const Graph graph = inverted_residual();
  const auto driver = make_driver("sim:tiny,seed=5");
  const auto segment = compile_on(*driver, graph);
  std::array requests{Request(*segment), Request(*segment)};
  test::Random random(1);
  for (int round = 0; round < 2; ++round) {
    std::vector<Tensor> expected;
    for (Request& request : requests) {
      const std::vector<Tensor> inputs = random.inputs(graph);
      expected.push_back(test::run_on(*reference::make_driver(), graph, inputs)[0]);
      std::memcpy(request.input, inputs[0].bytes().data(), inputs[0].bytes().size());
      request.start();
    }
    for (size_t i = 0; i < requests.size(); ++i) {
      EXPECT_GT(requests.at(i).execution->wait(), 0);
      const Bytes bytes = Bytes::borrow(requests.at(i).output, expected[i].bytes().size());
      EXPECT_TRUE(test::matches({expected[i].type(), bytes}, expected[i]));
    }
  }
}

TEST(FpgaDriver, RunsOneModelAfterAnotherFromItsQueueWhileTheirCallerDoesOtherWork) {
  GraphMaker g;
  const std::array graphs{inverted_residual(), g.finish({g.conv(g.input({1, 20, 20, 24}), 40, 3)})};
  const auto driver = make_driver("sim:tiny");
  const std::array segments{compile_on(*driver, graphs[0]), compile_on(*driver, graphs[1])};
  std::array requests{Request(*segments[0]), Request(*segments[1]), Request(*segments[0]), Request(*segments[1])};
  test::Random random(1);
  std::vector<std::vector<Tensor>> inputs;
  for (size_t i = 0; i < requests.size(); ++i) {
    const Bytes& bytes = inputs.emplace_back(random.inputs(graphs.at(i % 2)))[0].bytes();
    std::memcpy(requests.at(i).input, bytes.data(), bytes.size());
  }
  for (Request& request : requests) request.start();
  // All four end though only the last is waited for.
  const uint64_t shared_cycles = requests.back().execution->wait();
  EXPECT_EQ(driver->usage().runs, 4);
  EXPECT_GT(driver->usage().waiting_runs, 0);
  for (size_t i = 0; i < requests.size(); ++i) {
    if (i + 1 < requests.size()) requests.at(i).execution->wait();
    const Tensor expected = test::run_on(*reference::make_driver(), graphs.at(i % 2), inputs[i])[0];
    EXPECT_TRUE(
        test::matches({expected.type(), Bytes::borrow(requests.at(i).output, expected.bytes().size())}, expected));
  }

  const uint64_t waiting = driver->usage().waiting_runs;
  requests.back().start();
  EXPECT_EQ(requests.back().execution->wait(), shared_cycles);
  EXPECT_EQ(driver->usage().waiting_runs, waiting);
}

TEST(FpgaDriver, ProfilesEachLayer) {
  const auto driver = make_driver("sim:tiny");
  const auto segment = compile_on(*driver, inverted_residual());
  Request request(*segment);
  std::vector<LayerTime> profile;
  request.start(&profile);
  request.execution->wait();
  ASSERT_EQ(profile.size(), 4);
  EXPECT_EQ(profile[3].primitive, "Binary add");
  EXPECT_EQ(profile[1].start, profile[0].start + profile[0].duration);
  EXPECT_THAT(profile[1].engines, testing::Contains(testing::Field(&EngineTime::engine, "vector")));
  EXPECT_THAT(profile[3].engines, testing::Contains(testing::Field(&EngineTime::engine, "store")));
}

TEST(FpgaDriver, ReportsABusErrorAsADeviceFaultAndRunsTheNextRequest) {
  const auto driver = make_driver("sim:tiny,bus-error=1");
  EXPECT_THROW(static_cast<void>(test::agrees_with_reference(*driver, inverted_residual())), DeviceFault);
  EXPECT_TRUE(test::agrees_with_reference(*driver, inverted_residual()));
}

#ifdef AVOCET_HAS_SIM_FZ3
TEST(CycleModel, IsWithinFivePercentOfTheCounter) {
  const std::vector<std::pair<std::string, Graph>> cases{
      {"sim:tiny", inverted_residual()}, {"sim:fz3", inverted_residual()}, {"sim:fz3", mobilenet_v2(64)}};
  for (const auto& [device, graph] : cases) {
    const auto driver = make_driver(device);
    const auto segment = compile_on(*driver, graph);
    Request request(*segment);
    request.start();
    const auto counted = static_cast<double>(request.execution->wait());
    EXPECT_NEAR(static_cast<double>(segment->estimate().cycles), counted, 0.05 * counted) << device;
  }
}
#endif
#endif

}  // namespace
}  // namespace avocet::fpga
