// What the compiler refuses, how fast its programs are by the cycle model, and that the emulator can catch its faults.
#include "drivers/fpga/compiler.h"

#include <numeric>

#include "drivers/fpga/cycle_model.h"
#include "drivers/fpga/lowering.h"
#include "tests/drivers/fpga/emulated_driver.h"
#include "tests/drivers/fpga/graphs.h"
#include "tests/support/support.h"

namespace avocet::fpga {
namespace {

using testing::HasSubstr;

std::string refusal_of(const Shape& input, const std::function<ValueId(GraphMaker&, ValueId)>& layer,
                       const isa::Profile& profile = isa::kFz3) {
  GraphMaker g;
  const Graph graph = g.finish({layer(g, g.input(input))});
  return refusal(profile, graph, graph.nodes.back());
}

int64_t modelled_cycles(const Graph& graph, const isa::Profile& profile = isa::kFz3) {
  return model_cycles(profile, compile(profile, graph, Image::kOmitted)).cycles;
}

int64_t count(const Program& program, isa::Opcode opcode) {
  return std::ranges::count(program.steps, opcode, [](const Step& step) { return step.instruction.header.opcode; });
}

TEST(Refusal, SaysThatFloatLayersNeedInt8) {
  GraphMaker g;
  const Graph graph = g.finish({g.conv(g.builder.input("x", {.shape = {1, 8, 8, 3}}), 4)});
  EXPECT_EQ(refusal(isa::kFz3, graph, graph.nodes[0]), "it works on float32 1x8x8x3, and the FPGA only on int8");
}

TEST(Refusal, SaysWhatTheAcceleratorLacks) {
  EXPECT_THAT(refusal_of({1, 4}, [](GraphMaker& g, ValueId x) { return g.builder.add(Dequantize{}, {x}); }),
              HasSubstr("no Dequantize"));
  EXPECT_THAT(refusal_of({1, 4, 4, 4, 3}, [](GraphMaker& g, ValueId x) { return g.conv(x, 4, 3); }),
              HasSubstr("three spatial axes"));
  EXPECT_THAT(refusal_of({1, 9000}, [](GraphMaker& g, ValueId x) { return g.softmax(x, 1); }),
              HasSubstr("its axis has 9000 elements"));
  EXPECT_THAT(refusal_of({1, 20000}, [](GraphMaker& g, ValueId x) { return g.product(x, g.input({20000, 2})); }),
              HasSubstr("it sums 20000 products"));
  EXPECT_THAT(refusal_of({1, 1080, 1920, 1}, [](GraphMaker& g, ValueId x) { return g.global_pool(x); }),
              HasSubstr("average of 2073600 values"));
  EXPECT_THAT(refusal_of({1, 8192, 8192, 8}, [](GraphMaker& g, ValueId x) { return g.conv(x, 1); }),
              HasSubstr("past the FPGA's limits"));
}

TEST(Refusal, DependsOnTheProfilesMemory) {
  const auto wide = [](GraphMaker& g, ValueId x) { return g.conv(x, 2); };
  EXPECT_THAT(refusal_of({1, 40000}, wide, isa::kTiny), HasSubstr("needs 40 KiB on chip"));
  EXPECT_EQ(refusal_of({1, 40000}, wide, isa::kFz3), "");
}

// Near the limit a layer fits only without folding, or once the channels that it reads have been copied out.
TEST(Compiler, CompilesWhateverItAcceptsUpToTheLimitOfMemory) {
  const auto driver = make_emulated_driver(isa::kTiny, 1);
  int accepted = 0;
  int refused = 0;
  for (int64_t channels = 500; channels < 4000; channels += 350) {
    GraphMaker g(channels);
    const ValueId part = g.slice(g.input({2, 5, 4, 2 * channels}), 3, 1, channels + 1);
    const Graph graph = g.finish({g.conv(part, 3, 3)});
    if (!refusal(isa::kTiny, graph, graph.nodes.back()).empty()) {
      ++refused;
      continue;
    }
    ++accepted;
    EXPECT_TRUE(test::agrees_with_reference(*driver, graph));
  }
  EXPECT_GE(accepted, 5);
  EXPECT_GE(refused, 1);
}

// With so little memory nearly every stage has rings and strips, and many layers only just fit.
TEST(Compiler, CompilesWhateverItAcceptsInAnyCombination) {
  isa::Profile cramped = isa::kTiny;
  cramped.banks = 2;
  cramped.bank_bytes = 2048;
  cramped.weight_bytes = 4096;
  constexpr int kGraphs = 300;
  int accepted = 0;
  for (uint32_t seed = 1; seed <= kGraphs; ++seed) {
    const Graph graph = random_graph(seed, 10, 16, 100);
    const auto accepts = [&](const Node& node) { return refusal(cramped, graph, node).empty(); };
    if (!std::ranges::all_of(graph.nodes, accepts)) continue;
    ++accepted;
    ASSERT_TRUE(test::agrees_with_reference(*make_emulated_driver(cramped, seed), graph)) << "seed " << seed;
  }
  EXPECT_GT(accepted, kGraphs / 2);
  EXPECT_LT(accepted, kGraphs);
}

TEST(Compiler, ComputesEveryTransposition) {
  const auto driver = make_emulated_driver(isa::kTiny, 1);
  for (const Shape& shape : {Shape{2, 3, 4, 5, 6}, Shape{9, 1, 70, 2, 3}}) {
    for (Shape order{0, 1, 2, 3, 4}; std::ranges::next_permutation(order).found;) {
      GraphMaker g;
      const Graph graph = g.finish({g.transpose(g.random.table(g.builder, g.input(shape)), order)});
      EXPECT_TRUE(test::agrees_with_reference(*driver, graph));
    }
  }
}

TEST(Compiler, SplitsLoopsThatWouldOverflowTheirFields) {
  const auto driver = make_emulated_driver(isa::kFz3, 1);
  for (const Shape& shape : {Shape{1, 70001, 1, 1}, Shape{1, 1, 70001, 1}, Shape{2, 35000, 2, 1}}) {
    GraphMaker g;
    const ValueId x = g.input(shape);
    const ValueId pooled = g.random.pool(g.builder, x, PoolKind::kAverage, Window::of({3, 3}, 1, 1));
    const Graph graph = g.finish({g.conv(x, 1, 3, 5), g.add(pooled, x), g.upsample(x, 2, 2), g.global_pool(x)});
    EXPECT_TRUE(test::agrees_with_reference(*driver, graph));
  }
}

TEST(Compiler, GivesDepthwiseLayersToTheMatrixEngineWhenItWouldBeIdle) {
  GraphMaker g;
  ValueId x = g.input({1, 40, 40, 64});
  for (int i = 0; i < 6; ++i) x = g.depthwise(x, 3);
  const Graph graph = g.finish({x});
  const int64_t on_vector_alone = 6 * 40 * 40 * 9;
  EXPECT_LT(modelled_cycles(graph), on_vector_alone * 9 / 10);
  EXPECT_TRUE(test::agrees_with_reference(*make_emulated_driver(isa::kFz3, 1), graph));
}

TEST(Compiler, KeepsAChainOfLayersOnChipThoughNoTensorFitsWhole) {
  GraphMaker g;
  const Graph graph = g.finish({g.conv(g.depthwise(g.conv(g.input({1, 200, 200, 16}), 96), 3), 16)});
  EXPECT_EQ(compile(isa::kFz3, graph).scratch_bytes, 0);
}

TEST(Compiler, SpendsNoInstructionOnATableOrOnChannelsThatAConvolutionPicks) {
  GraphMaker g;
  const ValueId picked = g.slice(g.shuffle(g.input({1, 8, 8, 40}), 2), 3, 0, 20);
  const Program program = compile(isa::kFz3, g.finish({g.random.table(g.builder, g.conv(picked, 32))}));
  EXPECT_EQ(count(program, isa::Opcode::kVector), 0);
  const auto outputs = [](int64_t sum, const Step& step) {
    const auto* compute = std::get_if<isa::Compute>(&step.instruction.body);
    return sum + (compute != nullptr ? compute->loops.height * compute->loops.width : 0);
  };
  EXPECT_EQ(std::accumulate(program.steps.begin(), program.steps.end(), int64_t{0}, outputs), 8 * 8);
}

// The figures are the project's goals. bench/fpga.py counts the same networks' cycles in the RTL.
TEST(Compiler, ReachesTheGoalsByTheCycleModel) {
  const auto expect_within = [](const Graph& graph, int64_t small_chip, int64_t large_chip) {
    EXPECT_LE(modelled_cycles(graph), small_chip);
    EXPECT_LE(modelled_cycles(graph, isa::kFz5), large_chip);
    EXPECT_LE(modelled_cycles(graph, isa::kFz9), large_chip);
  };
  expect_within(resnet({2, 2, 2, 2}, false), 1'930'000, 640'000);
  expect_within(resnet({3, 4, 6, 3}, true), 4'700'000, 1'450'000);
  expect_within(mobilenet_v1(), 780'000, 260'000);
  expect_within(mobilenet_v2(), 640'000, 280'000);
  expect_within(yolo_v3(416, 416), 33'500'000, 8'700'000);
}

TEST(Compiler, LeavesShuffledChannelsWhereTheyLieForAConcatOrADepthwiseLayer) {
  GraphMaker g;
  const ValueId x = g.shuffle(g.input({1, 8, 8, 40}), 2);
  const ValueId joined = g.builder.add(Concat{3}, {g.slice(x, 3, 21, 40), g.slice(x, 3, 0, 20)});
  const Graph graph = g.finish({g.conv(g.depthwise(joined, 3), 8)});
  EXPECT_EQ(lower(isa::kFz3, graph).layers.size(), 3);
  EXPECT_TRUE(test::agrees_with_reference(*make_emulated_driver(isa::kTiny, 1), graph));
}

TEST(Compiler, PoolsFewChannelsDownTheColumnsFirst) {
  GraphMaker g;
  const Graph graph =
      g.finish({g.random.pool(g.builder, g.input({2, 61, 83, 6}), PoolKind::kMax, Window::of({3, 3}, 2, 1))});
  EXPECT_LT(modelled_cycles(graph), 2 * 31 * 42 * 6);
  EXPECT_TRUE(test::agrees_with_reference(*make_emulated_driver(isa::kFz3, 1), graph));
}

TEST(Compiler, MovesALayerThatGrowsItsInputToItsReader) {
  GraphMaker g;
  const ValueId x = g.input({1, 96, 96, 4});
  const ValueId wide = g.conv(x, 96);
  ValueId narrow = x;
  for (int i = 0; i < 16; ++i) narrow = g.conv(narrow, 4);
  const Graph graph = g.finish({g.conv(g.add(wide, g.conv(narrow, 96)), 4)});
  EXPECT_LT(compile(isa::kFz3, graph).scratch_bytes, 96 * 96 * 96);
  EXPECT_TRUE(test::agrees_with_reference(*make_emulated_driver(isa::kFz3, 1), graph));
}

TEST(Compiler, DealsOutNeighbouringPhasesOfATransposedConvolutionTogether) {
  for (const int64_t stride : {2, 3, 4}) {
    GraphMaker g;
    const Window window = Window::of({stride, stride}, stride);
    const Graph graph = g.finish({g.random.conv_transpose(g.builder, g.input({1, 40, 64, 4}), 1, window)});
    EXPECT_LT(modelled_cycles(graph), 40 * 64 * stride * stride);
    EXPECT_TRUE(test::agrees_with_reference(*make_emulated_driver(isa::kTiny, 1), graph));
  }
}

TEST(Compiler, KeepsTheArrayBusyOnImagesOfTwoMegapixels) {
  for (const Graph& graph : {resnet({2, 2, 2, 2}, false, 1440), mobilenet_v1(1440)}) {
    int64_t work = 0;
    for (const Node& node : graph.nodes) work += multiply_adds(graph, node);
    const int64_t peak = 2 * isa::kFz3.inputs * isa::kFz3.outputs;
    EXPECT_LE(modelled_cycles(graph), work / peak * 5 / 4);
  }
}

TEST(CycleModel, SharesAllCyclesAmongTheNodesByTheirWork) {
  GraphMaker g;
  const Graph graph = g.finish({g.conv(g.conv(g.input({1, 28, 28, 64}), 64, 3), 64)});
  const Program program = compile(isa::kFz3, graph);
  const Timeline timeline = model_cycles(isa::kFz3, program);
  const std::vector<uint64_t> cycles = cycles_by_node(program, timeline, graph.nodes.size());
  EXPECT_EQ(cycles[0] + cycles[1], timeline.cycles);
  EXPECT_GT(cycles[0], 5 * cycles[1]);
}

// A program with one engine's waits for another removed.
std::function<void(Program&)> without_waits(isa::Opcode of, int64_t isa::Waits::* engine) {
  return [=](Program& program) {
    std::vector<uint8_t> code;
    for (Step& step : program.steps) {
      if (step.instruction.header.opcode == of) step.instruction.header.waits.*engine = 0;
      isa::encode(step.instruction, code);
    }
    std::ranges::copy(code, program.image.begin());
  };
}

TEST(Emulator, CatchesEveryKindOfMissingWait) {
  GraphMaker g;
  ValueId x = g.input({1, 60, 24, 16});
  for (int i = 0; i < 3; ++i) x = g.conv(g.conv(g.depthwise(g.conv(x, 32, 3), 3), 24), 16);
  const Graph graph = g.finish({x});
  using isa::Opcode;
  using isa::Waits;
  const std::vector<std::pair<Opcode, int64_t Waits::*>> faults{
      {Opcode::kMatrix, &Waits::load},   {Opcode::kMatrix, &Waits::prefetch}, {Opcode::kMatrix, &Waits::matrix},
      {Opcode::kMatrix, &Waits::vector}, {Opcode::kMatrix, &Waits::store},    {Opcode::kVector, &Waits::matrix},
      {Opcode::kLoad, &Waits::matrix},   {Opcode::kPrefetch, &Waits::matrix}, {Opcode::kStore, &Waits::matrix}};
  ASSERT_TRUE(test::agrees_with_reference(*make_emulated_driver(isa::kTiny, 1), graph));
  for (size_t fault = 0; fault < faults.size(); ++fault) {
    const auto passes = [&](uint32_t seed) {
      const auto driver =
          make_emulated_driver(isa::kTiny, seed, without_waits(faults[fault].first, faults[fault].second));
      bool agrees = false;
      test::error_of([&] { agrees = test::agrees_with_reference(*driver, graph); });
      return agrees;
    };
    EXPECT_TRUE(passes(0)) << "one by one, fault " << fault << " must not show";
    EXPECT_FALSE(passes(1) && passes(2) && passes(3)) << "fault " << fault;
  }
}

TEST(Emulator, CatchesAWaitThatCouldNeverEnd) {
  GraphMaker g;
  const Graph graph = g.finish({g.conv(g.input({1, 8}), 8)});
  const auto driver = make_emulated_driver(isa::kTiny, 1, [](Program& program) {
    std::vector<uint8_t> code;
    program.steps[0].instruction.header.waits.store = 1;
    isa::encode(program.steps[0].instruction, code);
    std::ranges::copy(code, program.image.begin());
  });
  EXPECT_THAT(test::error_of([&] { static_cast<void>(test::agrees_with_reference(*driver, graph)); }),
              HasSubstr("instruction 0 waits for one that does not precede it"));
}

}  // namespace
}  // namespace avocet::fpga
