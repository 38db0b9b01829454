#include <atomic>
#include <thread>

#include "drivers/reference/reference.h"
#include "runtime/check.h"
#include "runtime/program.h"
#include "runtime/session.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace avocet {
namespace {

using test::error_of;
using testing::ElementsAre;
using testing::HasSubstr;

// The reference, posing as an accelerator that lacks Softmax and can be made to go wrong.
class FakeAccelerator : public Driver {
 public:
  mutable std::atomic<int> compiled{0};
  bool faulty = false;
  bool clamps_wrongly = false;

  std::string_view name() const override { return "fpga"; }
  std::string refusal(const Graph& /*graph*/, const Node& node) const override {
    return node.as<Softmax>() != nullptr ? "no softmax" : "";
  }
  std::unique_ptr<Segment> compile(Graph graph, WeightCache& cache) const override {
    if (faulty) throw DeviceFault("it hung");
    ++compiled;
    for (Node& node : graph.nodes) {
      if (clamps_wrongly && node.as<Clamp>() != nullptr) node.op = Clamp{.min = 0.01F};
    }
    return reference::make_driver()->compile(std::move(graph), cache);
  }
};

class Runtime : public testing::Test {
 protected:
  Runtime()
      : device_(std::make_shared<Device>(Device{"fake", reference::make_driver(), std::unique_ptr<Driver>(fake_)})) {}

  Graph finish(const std::vector<ValueId>& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) b_.output(std::to_string(i), outputs[i]);
    return std::move(b_).finish();
  }

  ValueId conv(ValueId x) { return random_.conv(b_, x, 4, Window::of({3, 3}, 1, 1)); }

  // Two branches with a softmax each, which should share one stay on the host.
  Graph split_network() {
    const ValueId x = conv(b_.input("x", {.shape = {1, kOpen, 5, 4}}));
    const ValueId left = conv(b_.add(Softmax{3}, {x}));
    const ValueId right = b_.add(Softmax{3}, {b_.add(Clamp{.min = 0}, {conv(x)})});
    const ValueId sum = b_.add(Binary{}, {b_.add(Binary{}, {left, right}), x});
    return finish({b_.add(Unary{UnaryKind::kNeg}, {b_.add(Softmax{3}, {sum})})});
  }

  static std::vector<Tensor> image(int64_t height) {
    return {test::Random(height).tensor({.shape = {1, height, 5, 4}})};
  }

  static Tensor expected(const Graph& graph, const std::vector<Tensor>& inputs) {
    const Graph fixed = specialise(graph, std::vector<Shape>{inputs[0].shape()}, reference::evaluate);
    return test::run_on(*reference::make_driver(), fixed, inputs)[0];
  }

  FakeAccelerator* fake_ = new FakeAccelerator;
  std::shared_ptr<const Device> device_;
  test::Random random_{1};
  Builder b_;
};

TEST_F(Runtime, PlacesInAsFewSegmentsAsTheGraphAllowsAndSaysWhy) {
  const Session session(split_network(), device_);
  const PlanSummary plan = session.summarise(std::vector<Shape>{{1, 6, 5, 4}});
  std::string drivers;
  for (const LayerPlacement& layer : plan.layers) drivers += layer.driver[0];
  EXPECT_EQ(drivers, "fffrrfffrr");
  EXPECT_EQ(plan.fpga_segments, 2);
  EXPECT_EQ(plan.fpga_mac_share, 1);
  EXPECT_EQ(plan.layers[3].reason, "no softmax");
  EXPECT_THAT(plan.layers.back().reason, HasSubstr("gain less"));
  EXPECT_TRUE(identical(session.run(image(6)).outputs[0], expected(session.graph(), image(6))));
  EXPECT_EQ(fake_->compiled, 2) << "the run must use the summary's plan";
}

TEST_F(Runtime, KeepsOnlyTheMostRecentPlans) {
  const Session session(finish({conv(b_.input("x", {.shape = {1, kOpen, 5, 4}}))}), device_);
  for (int64_t height = 1; height <= int64_t{kMaxCachedPlans} + 1; ++height) {
    session.run(image(1));
    session.run(image(height));
  }
  EXPECT_EQ(fake_->compiled, kMaxCachedPlans + 1);
  session.run(image(2));
  EXPECT_EQ(fake_->compiled, kMaxCachedPlans + 2);
}

TEST_F(Runtime, ServesThreadsAtOnce) {
  const Session session(split_network(), device_);
  std::vector<std::jthread> threads;
  for (const uint32_t seed : {0, 1, 2}) {
    threads.emplace_back([&, seed] {
      const std::vector inputs{test::Random(seed).tensor({.shape = {1, 3 + seed / 2, 5, 4}})};
      const Tensor want = expected(session.graph(), inputs);
      for (int i = 0; i < 50; ++i) EXPECT_TRUE(identical(session.run(inputs).outputs[0], want));
    });
  }
}

TEST_F(Runtime, FailsOverWithTheSameAnswerOnlyWhenAsked) {
  const Session session(split_network(), device_);
  fake_->faulty = true;
  EXPECT_THROW(session.run(image(3)), DeviceFault);
  const RunResult result = session.run(image(3), {.fail_over = true});
  EXPECT_EQ(result.fault, "it hung");
  EXPECT_TRUE(identical(result.outputs[0], expected(session.graph(), image(3))));
}

TEST_F(Runtime, RefusesWrongInputsByName) {
  const Session session(split_network(), device_);
  EXPECT_THAT(error_of([&] { session.run(std::vector{Tensor({.shape = {1, 3, 4, 5}})}); }),
              HasSubstr("input \"x\" must be float32 1x?x5x4, not float32 1x3x4x5"));
  EXPECT_THROW(session.run(std::vector{Tensor({DType::kInt8, {1, 3, 5, 4}})}), InvalidInput);
  EXPECT_THROW(session.run({}), InvalidInput);
  EXPECT_THROW(session.run(image(0)), InvalidInput);
  EXPECT_THROW(session.run(image(3), {.deadline = Clock::now() - std::chrono::seconds(1)}), DeadlineExceeded);
}

TEST_F(Runtime, AnOutputMayBeAnInputAConstantOrAnotherOutput) {
  const ValueId x = b_.input("x", {.shape = {1}});
  const ValueId y = b_.add(Unary{UnaryKind::kNeg}, {x});
  const Session session(finish({x, b_.scalar(7), y, y}), device_);
  std::vector<double> values;
  for (const Tensor& t : session.run(std::vector{Tensor::of<float>({1}, {2})}).outputs)
    values.push_back(t.to_doubles()[0]);
  EXPECT_THAT(values, ElementsAre(2, 7, -2, -2));
}

TEST_F(Runtime, RunsOnPastSizesThatDependOnTheData) {
  const ValueId x = b_.input("x", {.shape = {4}});
  const ValueId count = b_.add(Reduce{.axes = {0}},
                               {b_.add(Cast{DType::kInt64}, {b_.add(Compare{CompareKind::kLess}, {b_.scalar(0), x})})});
  const ValueId first = b_.add(Slice{{0}, {1}}, {x, b_.integers({0}), count});
  const Session session(finish({b_.add(Binary{BinaryKind::kMul}, {first, first})}), device_);
  const auto run = [&](const std::vector<float>& values) {
    return session.run(std::vector{Tensor::of({4}, values)}).outputs[0].to_doubles();
  };
  EXPECT_THAT(run({3, 2, -1, -1}), ElementsAre(9, 4));
  EXPECT_THAT(run({1, 2, 3, -1}), ElementsAre(1, 4, 9));
  EXPECT_THAT(run({0, 0, 0, 0}), ElementsAre());
}

TEST_F(Runtime, RunsALoopThatGrowsATensorThroughAnIf) {
  const auto branch = [](bool append) {
    Builder b;
    const ValueId list = b.input("list", {DType::kInt64, {kOpen}});
    const ValueId item = b.add(Reshape{}, {b.input("i", {DType::kInt64, {}}), b.integers({1})});
    b.output("list", append ? b.add(Concat{0}, {list, item}) : list);
    return std::move(b).finish();
  };
  Builder body;
  const ValueId i = body.input("i", {DType::kInt64, {}});
  const ValueId list = body.input("list", {DType::kInt64, {kOpen}});
  const ValueId skipped = body.input("skipped", {DType::kInt64, {}});
  body.output("again", body.add(Compare{CompareKind::kLess}, {i, body.integers({3})}));
  body.output("list",
              body.add_node(If{}, {body.add(Compare{}, {i, skipped}), list, i}, {branch(false), branch(true)})[0]);

  const ValueId most = b_.input("most", {DType::kInt64, {}});
  const ValueId yes = b_.constant(Tensor::from_integers({DType::kBool, {}}, Shape{1}));
  const ValueId one = b_.constant(Tensor::of<int64_t>({}, {1}));
  const Session session(finish(b_.add_node(Loop{}, {most, yes, b_.integers({9}), one}, {std::move(body).finish()})),
                        device_);
  const auto run = [&](int64_t limit) {
    return session.run(std::vector{Tensor::of<int64_t>({}, {limit})}).outputs[0].to_integers();
  };
  EXPECT_THAT(run(100), ElementsAre(9, 0, 2, 3));
  EXPECT_THAT(run(3), ElementsAre(9, 0, 2));
  EXPECT_THAT(run(0), ElementsAre(9));
}

TEST_F(Runtime, CheckBlamesTheWrongLayerAndNoOther) {
  const Graph graph = split_network();
  const auto failed = [&] {
    std::vector<std::string> primitives;
    for (const LayerCheck& check : check_layers(graph, device_, image(4))) {
      if (!check.passed()) primitives.push_back(check.primitive);
    }
    return primitives;
  };
  EXPECT_THAT(failed(), ElementsAre());
  fake_->clamps_wrongly = true;
  EXPECT_THAT(failed(), ElementsAre("Clamp"));
}

TEST(Devices, AnUnknownOneIsRefusedWithTheChoices) {
  EXPECT_THAT(error_of([] { open_device("gpu"); }), HasSubstr("sim:"));
}

}  // namespace
}  // namespace avocet
