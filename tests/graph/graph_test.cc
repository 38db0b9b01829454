#include "drivers/reference/reference.h"
#include "graph/geometry.h"
#include "graph/verifier.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace avocet {
namespace {

using test::error_of;
using testing::HasSubstr;

Graph finish(Builder& b, ValueId output) {
  b.output("y", output);
  return std::move(b).finish();
}

TEST(Geometry, SamePaddingPutsTheOddUnitWhereItIsAsked) {
  Window window = Window::of({3}, 2);
  window.padding = Padding::kSameUpper;
  const WindowAxis upper = resolve_axis(window, 0, 10);
  EXPECT_EQ(std::tuple(upper.output, upper.pad_before, upper.pad_after), std::tuple(5, 0, 1));
  window.padding = Padding::kSameLower;
  EXPECT_EQ(resolve_axis(window, 0, 10).pad_before, 1);
}

TEST(Geometry, RoundingUpKeepsOrDropsAWindowThatStartsInThePadding) {
  Window window = Window::of({2}, 2, 1);
  window.rounding = WindowRounding::kCeil;
  EXPECT_EQ(resolve_axis(window, 0, 5).output, 4);
  window.rounding = WindowRounding::kCeilInside;
  EXPECT_EQ(resolve_axis(window, 0, 5).output, 3);
}

TEST(Builder, KeepsSizesStaticThroughAShapeWithAnOpenBatch) {
  Builder b(reference::evaluate);
  const ValueId x = b.input("x", {.shape = {kOpen, 6, 4}});
  const ValueId shape = b.add(Cast{DType::kInt32}, {b.add(ShapeOf{}, {x})});
  const ValueId batch = b.add(Slice{{0}, {1}}, {shape, b.integers({0}), b.integers({1})});
  const ValueId width = b.add(Gather{0}, {shape, b.integers({-1})});
  ASSERT_NE(b.constant_of(width), nullptr);
  const ValueId sizes = b.add(Concat{0}, {batch, width, b.constant(Tensor::of<int32_t>({1}, {6}))});
  const ValueId y = b.add(Reshape{}, {x, b.add(Cast{DType::kInt64}, {sizes})});
  EXPECT_EQ(b.shape(y), (Shape{kOpen, 4, 6}));

  const Graph graph = finish(b, y);
  verify(graph);
  const Graph fixed = specialise(graph, std::vector<Shape>{{5, 6, 4}}, reference::evaluate);
  EXPECT_EQ(fixed.nodes.size(), 1);
  EXPECT_EQ(fixed.type(fixed.outputs[0].value).shape, (Shape{5, 4, 6}));
}

TEST(Builder, InfersARemainderBesideACopiedOpenAxis) {
  Builder b;
  const ValueId x = b.input("x", {.shape = {kOpen, 6, 4}});
  EXPECT_EQ(b.shape(b.add(Reshape{}, {x, b.integers({0, -1, 2})})), (Shape{kOpen, 12, 2}));
}

TEST(Builder, DropsWhatNoOutputNeedsButKeepsInputs) {
  Builder b;
  const ValueId x = b.input("x", {.shape = {2}});
  b.add(Binary{}, {b.input("unused", {.shape = {2}}), b.scalar(1)});
  const Graph graph = finish(b, b.add(Clamp{.min = 0}, {x}));
  EXPECT_EQ(std::tuple(graph.nodes.size(), graph.inputs.size(), graph.values.size()), std::tuple(1, 2, 3));
}

TEST(Builder, ARefusedNodeIsNamedWithItsCause) {
  Builder b;
  const ValueId x = b.input("x", {.shape = {1, 4, 4, 3}});
  const ValueId bias = b.constant(Tensor({.shape = {8}}));
  b.set_name("stem");
  const auto refusal = [&](const Op& op, const std::vector<ValueId>& operands) {
    return error_of([&] { b.add(op, operands); });
  };
  EXPECT_THAT(refusal(Conv{Window::of({1, 1})}, {x, b.constant(Tensor({.shape = {8, 1, 1, 4}})), bias}),
              HasSubstr("Conv \"stem\": its input has 3 channels, but its weights take 4"));
  EXPECT_THAT(refusal(Pool{.window = Window::of({5, 5})}, {x}), HasSubstr("too small"));
  EXPECT_THAT(refusal(Pool{.window = Window::of({2, 2}, 0)}, {x}), HasSubstr("strides"));
  EXPECT_THAT(refusal(Binary{}, {x, bias}), HasSubstr("do not broadcast"));
  EXPECT_THAT(refusal(Reshape{}, {x, b.integers({5, -1})}), HasSubstr("cannot reshape"));
  EXPECT_THAT(refusal(Transpose{{0, 1, 1, 2}}, {x}), HasSubstr("twice"));
  EXPECT_THAT(refusal(Gather{3}, {x, b.integers({3})}), HasSubstr("outside an axis of 3"));
  EXPECT_THAT(refusal(Broadcast{}, {b.scalar(0), b.integers({1 << 20, 1 << 20})}), HasSubstr("exceeds the limit"));
  EXPECT_THAT(refusal(Concat{}, {}), HasSubstr("missing"));
}

Graph integer_layer(int64_t depth, int8_t weight, Rescale rescale) {
  const Quantization unit = Quantization::per_tensor(1, 0);
  Builder b;
  const ValueId x = b.input("x", {DType::kInt8, {1, depth}, unit});
  const ValueId weights = b.constant(Tensor::of({1, depth}, std::vector<int8_t>(depth, weight)));
  return finish(b, b.add(Conv{.requantize = Requantize{unit, {rescale}}},
                         {x, weights, b.constant(Tensor::of<int32_t>({1}, {0}))}));
}

TEST(Verifier, ProvesThatSumsFit32Bits) {
  constexpr int64_t kDeepest = 132104;  // 2^31 / (128 * 127)
  EXPECT_NO_THROW(verify(integer_layer(kDeepest, 127, make_rescale(1))));
  EXPECT_THAT(error_of([] { verify(integer_layer(kDeepest + 1, 127, make_rescale(1))); }), HasSubstr("32 bits"));
}

TEST(Verifier, RefusesWhatOneDspCannotCompute) {
  EXPECT_THAT(error_of([] { verify(integer_layer(4, -128, make_rescale(1))); }), HasSubstr("-128"));
  for (const Rescale r : {Rescale{1 << 17, 20}, Rescale{1, 34}, Rescale{1 << 16, 35}, Rescale{-1, 8}}) {
    EXPECT_THAT(error_of([&] { verify(integer_layer(4, 1, r)); }), HasSubstr("out of range"));
  }
}

TEST(Verifier, RefusesBrokenSsa) {
  const auto broken = [](const std::function<void(Graph&)>& damage) {
    Graph graph = integer_layer(4, 1, make_rescale(1));
    damage(graph);
    return error_of([&] { verify(graph); });
  };
  EXPECT_THAT(broken([](Graph& g) { g.nodes[0].inputs[0] = g.nodes[0].outputs[0]; }),
              HasSubstr("before it is defined"));
  EXPECT_THAT(broken([](Graph& g) { g.outputs[0].value = 99; }), HasSubstr("before it is defined"));
  EXPECT_THAT(broken([](Graph& g) { g.nodes.push_back(g.nodes[0]); }), HasSubstr("defined twice"));
  EXPECT_THAT(broken([](Graph& g) { g.values[g.outputs[0].value].type.shape = {1, 2}; }),
              HasSubstr("not the declared"));
  EXPECT_THAT(broken([](Graph& g) { g.outputs.push_back(g.outputs[0]); }), HasSubstr("two outputs"));
}

}  // namespace
}  // namespace avocet
