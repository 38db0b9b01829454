// What a compiled segment promises, beyond its results.
#include <atomic>
#include <cstdlib>
#include <thread>

#include "tests/drivers/cpu/fixture.h"

// Every container and shared pointer comes through here. The sanitizers bring their own, which pair with their delete.
#ifndef __SANITIZE_ADDRESS__
namespace {
std::atomic<int64_t> allocations;
}

void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
#endif

namespace avocet::cpu {
namespace {

// An execution with memory for its one input and one output.
class Runner {
 public:
  Runner(const Segment& segment, const Graph& graph, Tensor input)
      : execution_(segment.instantiate()), input_(std::move(input)), output_(graph.type(graph.outputs[0].value)) {}

  const Tensor& run(Deadline deadline = kNoDeadline, std::vector<LayerTime>* profile = nullptr) {
    const std::byte* in = input_.bytes().data();
    std::byte* out = output_.bytes().data();
    execution_->start({{&in, 1}, {&out, 1}, deadline, profile});
    return output_;
  }

 private:
  std::unique_ptr<Execution> execution_;
  Tensor input_;
  Tensor output_;
};

class CpuSegmentTest : public CpuTest {
 protected:
  // Float layers feed integer ones, which feed float ones.
  ValueId network() {
    ValueId x = b_.add(Transpose{{0, 2, 3, 1}}, {floats({1, 3, 24, 24})});
    b_.set_name("stem");
    x = b_.add(Unary{UnaryKind::kMish}, {random_.conv(b_, x, 16, Window::of({3, 3}, 1, 1))});
    b_.set_name("body");
    x = b_.add(Quantize{Quantization::per_tensor(0.02F, -9)}, {x});
    x = random_.binary(b_, BinaryKind::kAdd, x, random_.conv(b_, x, 16, Window::of({3, 3}, 1, 1), 16));
    x = random_.pool(b_, b_.add(Concat{3}, {x, x}), PoolKind::kMax, Window::of({2, 2}, 2));
    x = b_.add(Dequantize{}, {random_.table(b_, random_.conv(b_, x, 10, Window::of({1, 1})))});
    x = b_.add(Reshape{}, {b_.add(Reduce{ReduceKind::kMean, {1, 2}}, {x}), b_.integers({1, 10})});
    return b_.add(Softmax{1}, {x});
  }

  std::unique_ptr<Driver> driver_ = make_driver(2);
  WeightCache cache_;
};

TEST_F(CpuSegmentTest, AMixedNetworkGivesTheSameBitsEverywhere) {
  check({network()}, {}, 1e-2);  // a float that differs in its last bit may be quantised a step away
  EXPECT_EQ(digest(), "1403586af7f9418a");
}

#ifndef __SANITIZE_ADDRESS__
TEST_F(CpuSegmentTest, ARunAllocatesNothing) {
  const Graph graph = finish({network()});
  const auto segment = driver_->compile(graph, cache_);
  Runner runner(*segment, graph, random_.inputs(graph)[0]);
  const int64_t before = allocations;
  ASSERT_GT(before, 0);
  runner.run();
  EXPECT_EQ(allocations - before, 0);
}
#endif

TEST_F(CpuSegmentTest, StopsAtItsDeadlineAndRunsAgain) {
  const Graph graph = finish({network()});
  const auto segment = driver_->compile(graph, cache_);
  Runner runner(*segment, graph, random_.inputs(graph)[0]);
  const Tensor expected = runner.run().clone();
  EXPECT_THROW(runner.run(Clock::now() - std::chrono::seconds(1)), DeadlineExceeded);
  EXPECT_TRUE(identical(runner.run(Clock::now() + std::chrono::hours(1)), expected));
}

TEST_F(CpuSegmentTest, ProfilesFusedNodesTogetherAndReshapesNotAtAll) {
  const Graph graph = finish({network()});
  const auto segment = driver_->compile(graph, cache_);
  std::vector<LayerTime> profile;
  Runner(*segment, graph, random_.inputs(graph)[0]).run(kNoDeadline, &profile);
  ASSERT_EQ(profile.size(), 10);
  EXPECT_EQ(profile[1].name, "stem");
  EXPECT_EQ(profile[1].primitive, "Conv + Unary mish");
  EXPECT_EQ(profile[1].driver, "cpu");
  EXPECT_GT(profile[1].duration.count(), 0);
}

TEST_F(CpuSegmentTest, ExecutionsOfOneSegmentRunAtOnce) {
  const Graph graph = finish({network()});
  const auto segment = driver_->compile(graph, cache_);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 3; ++i) {
    Runner runner(*segment, graph, random_.inputs(graph)[0]);
    const Tensor expected = runner.run().clone();
    threads.emplace_back([runner = std::move(runner), expected]() mutable {
      for (int run = 0; run < 10; ++run) EXPECT_TRUE(identical(runner.run(), expected));
    });
  }
}

TEST_F(CpuSegmentTest, ReshapesMayJoinAnyPorts) {
  const auto flat = [&](ValueId x, int64_t rows) { return b_.add(Reshape{}, {x, b_.integers({rows, -1})}); };
  const ValueId x = floats({4, 6});
  const ValueId stored = b_.add(Unary{UnaryKind::kNeg}, {x});
  const ValueId hidden = b_.add(Unary{UnaryKind::kAbs}, {flat(stored, 2)});
  check({flat(x, 3), stored, flat(stored, 8), flat(hidden, 1), flat(hidden, 12), b_.add(Clamp{0.5F}, {hidden})}, {}, 0);
}

TEST_F(CpuSegmentTest, WorkspaceIsReusedAlongAChain) {
  ValueId x = floats({1 << 16});
  for (int i = 0; i < 20; ++i) x = b_.add(Unary{UnaryKind::kTanh}, {x});
  EXPECT_EQ(driver_->compile(finish({x}), cache_)->estimate().workspace_bytes, 2 * sizeof(float) << 16);
}

TEST_F(CpuSegmentTest, ALargeTensorBetweenConvolutionsIsNeverStoredWhole) {
  const ValueId wide = random_.conv(b_, floats({1, 2160, 3840, 3}), 16, Window::of({3, 3}, 1, 1));
  const size_t whole = b_.type(wide).byte_size();
  const ValueId y = random_.conv(b_, wide, 16, Window::of({3, 3}, 2, 1), 16);
  EXPECT_LT(driver_->compile(finish({y}), cache_)->estimate().workspace_bytes, whole / 100);
}

TEST_F(CpuSegmentTest, RareNodesAndEmptyTensorsStillRun) {
  const ValueId x = floats({3, 5});
  const ValueId less = b_.add(Compare{CompareKind::kLess}, {x, b_.scalar(0)});
  const ValueId whole = input({DType::kInt64, {7}});
  check({b_.add(Select{}, {less, x, b_.scalar(2)}), b_.add(Binary{BinaryKind::kMul}, {whole, whole}),
         b_.add(Reduce{ReduceKind::kSum, {0}}, {floats({0, 4})}),
         b_.add(Clamp{0}, {random_.conv(b_, floats({0, 3, 3, 2}), 4, Window::of({1, 1}))})});
}

TEST_F(CpuSegmentTest, RefusesAnInstructionSetThatTheProcessorLacks) {
  const bool is_arm = std::ranges::count(instruction_sets(), InstructionSet::kNeon) > 0;
  EXPECT_THAT(test::error_of([&] { make_driver(1, is_arm ? InstructionSet::kAvx2 : InstructionSet::kNeon); }),
              testing::HasSubstr("does not have the instruction set"));
}

}  // namespace
}  // namespace avocet::cpu
