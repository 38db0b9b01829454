#include "converter/passes/optimise.h"

#include "converter/passes/passes.h"
#include "converter/passes/patterns.h"
#include "drivers/reference/reference.h"
#include "graph/verifier.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace avocet::converter {
namespace {

using Names = std::vector<std::string>;

// Builds channels-first networks in the way that importers do.
class Network {
 public:
  // `shape` is what the tests run with. `open` says which of its axes the graph leaves open.
  explicit Network(Shape shape, const Shape& open = {}, uint32_t seed = 1) : random(seed), shape_(shape) {
    for (const int64_t axis : open) shape[axis] = kOpen;
    input = b.input("x", {.shape = shape});
  }

  ValueId last(ValueId x) { return b.add(Transpose{{0, 2, 3, 1}}, {x}); }
  ValueId first(ValueId x) { return b.add(Transpose{{0, 3, 1, 2}}, {x}); }
  ValueId conv(ValueId x, int64_t channels, int64_t kernel = 1, int64_t pad = 0, int64_t groups = 1) {
    return first(random.conv(b, last(x), channels, Window::of({kernel, kernel}, 1, pad), groups));
  }
  ValueId dense(ValueId x, int64_t channels) { return random.conv(b, x, channels, Window::of({})); }
  ValueId unary(UnaryKind kind, ValueId x) { return b.add(Unary{kind}, {x}); }
  ValueId binary(BinaryKind kind, ValueId x, ValueId y) { return b.add(Binary{kind}, {x, y}); }
  ValueId with(BinaryKind kind, ValueId x, float c) { return binary(kind, x, b.scalar(c)); }
  ValueId mul(ValueId x, ValueId y) { return binary(BinaryKind::kMul, x, y); }
  ValueId per_channel(ValueId x) { return b.constant(random.tensor({.shape = {b.shape(x)[1], 1, 1}})); }
  ValueId batch_norm(ValueId x) { return binary(BinaryKind::kAdd, mul(x, per_channel(x)), per_channel(x)); }
  ValueId reshape(ValueId x, const Shape& sizes) { return b.add(Reshape{}, {x, b.integers(sizes)}); }
  ValueId slice(ValueId x, int64_t axis, int64_t start, int64_t end, int64_t step = 1) {
    return b.add(Slice{{axis}, {step}}, {x, b.integers({start}), b.integers({end})});
  }

  // With sizes worked out from the tensor's shape and passed through int32, as Paddle does.
  ValueId shuffle(ValueId x, int64_t groups) {
    const int64_t channels = b.shape(x)[1];
    const ValueId shape = b.add(Cast{DType::kInt32}, {b.add(ShapeOf{}, {x})});
    const auto sizes = [&](const Shape& middle) {
      const ValueId narrow = b.add(Cast{DType::kInt32}, {b.integers(middle)});
      return b.add(Cast{DType::kInt64}, {b.add(Concat{0}, {slice(shape, 0, 0, 1), narrow, slice(shape, 0, 2, 4)})});
    };
    const ValueId split = b.add(Reshape{}, {x, sizes({groups, channels / groups})});
    return b.add(Reshape{}, {b.add(Transpose{{0, 2, 1, 3, 4}}, {split}), sizes({channels})});
  }

  // Checks each pass against the original, and returns the primitives that are left.
  Names optimised(const std::vector<ValueId>& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) b.output("y" + std::to_string(i), outputs[i]);
    const Graph original = std::move(b).finish();
    const Tensor x = random.tensor({.shape = shape_});
    const auto run = [&](const Graph& graph) {
      return test::run_on(*reference::make_driver(), specialise(graph, {&shape_, 1}, reference::evaluate), {&x, 1});
    };
    const std::vector<Tensor> expected = run(original);
    Graph graph = original;
    for (const Pass& pass : optimising_passes()) {
      graph = pass.run(graph);
      verify(graph);
      EXPECT_EQ(graph.type(graph.inputs.at(0).value), original.type(original.inputs[0].value));
      const std::vector<Tensor> actual = run(graph);
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_EQ(graph.outputs.at(i).name, original.outputs[i].name);
        EXPECT_TRUE(test::matches(actual[i], expected[i], 1e-4)) << "after " << pass.name << " of\n"
                                                                 << to_string(original);
      }
    }
    Names names;
    for (const Node& node : graph.nodes) names.push_back(describe(node.op));
    return names;
  }

  Builder b{reference::evaluate};
  test::Random random;
  ValueId input = 0;

 private:
  Shape shape_;
};

TEST(Optimise, FoldsBatchNormAndZeroPaddingIntoConvolutions) {
  Network n({2, 3, 6, 5}, {0, 2, 3});
  ValueId x = n.b.add(Pad{}, {n.mul(n.input, n.per_channel(n.input)), n.b.integers({0, 0, 1, 0, 0, 0, 2, 1})});
  x = n.b.add(Clamp{.min = 0}, {n.batch_norm(n.conv(x, 4, 3))});
  x = n.conv(n.batch_norm(x), 6, 1, 0, 2);
  EXPECT_EQ(n.optimised({x}), (Names{"Transpose", "Conv", "Clamp", "Conv", "Transpose"}));
}

TEST(Optimise, KeepsAShiftThatPaddingWouldNotSee) {
  Network n({1, 3, 5, 5});
  const ValueId x = n.conv(n.binary(BinaryKind::kSub, n.input, n.per_channel(n.input)), 4, 3, 1);
  EXPECT_EQ(n.optimised({x}), (Names{"Transpose", "Binary sub", "Conv", "Transpose"}));
}

TEST(Optimise, TurnsAShuffleWithComputedSizesIntoOneGather) {
  for (const Shape& open : {Shape{}, Shape{0}, Shape{0, 2, 3}}) {
    Network n({2, 6, 4, 3}, open);
    const ValueId x = n.conv(n.input, 12);
    const ValueId joined = n.b.add(Concat{1}, {n.slice(x, 1, 0, 6), n.conv(n.slice(x, 1, 6, 12), 6)});
    EXPECT_EQ(n.optimised({n.conv(n.shuffle(joined, 2), 5)}),
              (Names{"Transpose", "Conv", "Slice", "Slice", "Conv", "Concat", "Gather", "Conv", "Transpose"}));
  }
}

// As PyTorch writes them with open axes: each shuffle ends in a size of -1, and the next asks for the channels.
TEST(Optimise, FindsShufflesWhoseChannelsAreOnlyKnownThroughEarlierOnes) {
  Network n({2, 6, 4, 3}, {0, 2, 3});
  ValueId x = n.conv(n.input, 12);
  for (int i = 0; i < 3; ++i) {
    const ValueId shape = n.b.add(ShapeOf{}, {x});
    const auto sizes = [&](ValueId middle) {
      return n.b.add(Concat{0}, {n.slice(shape, 0, 0, 1), middle, n.slice(shape, 0, 2, 4)});
    };
    const ValueId half = n.binary(BinaryKind::kDiv, n.slice(shape, 0, 1, 2), n.b.integers({2}));
    const ValueId split = n.b.add(Reshape{}, {x, sizes(n.b.add(Concat{0}, {n.b.integers({2}), half}))});
    x = n.b.add(Reshape{}, {n.b.add(Transpose{{0, 2, 1, 3, 4}}, {split}), sizes(n.b.integers({-1}))});
    x = n.unary(UnaryKind::kTanh, x);
  }
  EXPECT_EQ(std::ranges::count(n.optimised({x}), "Gather"), 3);
}

TEST(Optimise, LeavesNoTransposeInASqueezeAndExciteBlock) {
  Network n({2, 3, 4, 5}, {0, 2, 3});
  const ValueId x = n.conv(n.input, 8);
  const ValueId gate = n.dense(n.b.add(Reduce{ReduceKind::kMean, {2, 3}, false}, {x}), 8);
  const ValueId y = n.conv(n.mul(n.reshape(n.unary(UnaryKind::kSigmoid, gate), {0, 8, 1, 1}), x), 2);
  EXPECT_EQ(n.optimised({y}), (Names{"Transpose", "Conv", "Pool average", "Reshape", "Conv", "Unary sigmoid", "Reshape",
                                     "Binary mul", "Conv", "Transpose"}));
}

TEST(Optimise, LeavesNothingBetweenConvolutionsOfOnePixel) {
  Network n({2, 3, 1, 1}, {0});
  EXPECT_EQ(n.optimised({n.conv(n.b.add(Clamp{.min = 0}, {n.conv(n.input, 4)}), 2)}),
            (Names{"Reshape", "Conv", "Clamp", "Conv", "Reshape"}));
}

TEST(Optimise, ReordersAFullyConnectedLayerInsteadOfItsInput) {
  Network n({2, 3, 4, 5}, {0});
  EXPECT_EQ(n.optimised({n.dense(n.reshape(n.conv(n.input, 6), {-1, 120}), 7)}),
            (Names{"Transpose", "Conv", "Reshape", "Conv"}));
}

TEST(Optimise, FoldsStridedSlicesIntoTheNextConvolution) {
  Network n({2, 3, 8, 6}, {0});
  const auto part = [&](int64_t row, int64_t column) {
    return n.slice(n.slice(n.input, 2, row, 99, 2), 3, column, 99, 2);
  };
  const ValueId packed = n.b.add(Concat{1}, {part(0, 0), part(1, 0), part(0, 1), part(1, 1)});
  EXPECT_EQ(n.optimised({n.conv(packed, 5, 3, 1)}), (Names{"Transpose", "Conv", "Transpose"}));
}

TEST(Optimise, FoldsSpaceToDepthButNotItsLookalike) {
  for (const Shape& sizes : {Shape{1, 4, 3, 3, 2, 3}, Shape{1, 4, 3, 3, 3, 2}}) {
    Network n({1, 3, 9, 6});
    const ValueId blocks = n.b.add(Transpose{{0, 3, 5, 1, 2, 4}}, {n.reshape(n.conv(n.input, 4), sizes)});
    const Names names = n.optimised({n.conv(n.reshape(blocks, {1, 36, 3, 2}), 5, 3, 1)});
    EXPECT_EQ(names == (Names{"Transpose", "Conv", "Conv", "Transpose"}), sizes.back() == 3);
  }
}

TEST(Optimise, CancelsTheTransposesOfADetectionHead) {
  Network n({1, 3, 4, 5}, {2, 3});
  const ValueId a = n.reshape(n.conv(n.input, 6), {0, 6, -1});
  const ValueId c = n.reshape(n.conv(n.input, 6, 3), {0, 6, -1});
  EXPECT_EQ(n.optimised({n.b.add(Transpose{{0, 2, 1}}, {n.b.add(Concat{2}, {a, c})})}),
            (Names{"Transpose", "Conv", "Reshape", "Conv", "Reshape", "Concat"}));
}

TEST(Optimise, RecognisesActivationsInEachSpelling) {
  using enum BinaryKind;
  using enum UnaryKind;
  const auto relu6 = [](Network& n) { return n.b.add(Clamp{0, 6}, {n.with(kAdd, n.input, 3)}); };
  const auto erf = [](Network& n) { return n.with(kAdd, n.unary(kErf, n.with(kDiv, n.input, 1.4142135F)), 1); };
  const std::vector<std::pair<std::string, std::function<ValueId(Network&)>>> cases{
      {"silu", [](Network& n) { return n.mul(n.unary(kSigmoid, n.input), n.input); }},
      {"mish", [](Network& n) { return n.mul(n.input, n.unary(kTanh, n.unary(kSoftplus, n.input))); }},
      {"hard-sigmoid", [&](Network& n) { return n.with(kDiv, relu6(n), 6); }},
      {"hard-swish", [&](Network& n) { return n.with(kDiv, n.mul(n.input, relu6(n)), 6); }},
      {"hard-swish", [&](Network& n) { return n.mul(n.input, n.with(kMul, relu6(n), 1.0F / 6)); }},
      {"hard-swish", [](Network& n) { return n.mul(n.input, n.b.add(Unary{kHardSigmoid, 0.2F, 0.5F}, {n.input})); }},
      {"gelu", [&](Network& n) { return n.with(kMul, n.mul(n.input, erf(n)), 0.5F); }},
      {"gelu", [&](Network& n) { return n.mul(n.with(kMul, n.input, 0.5F), erf(n)); }}};
  for (const auto& [name, spell] : cases) {
    Network n({3, 7});
    EXPECT_EQ(n.optimised({spell(n)}), Names{"Unary " + name});
  }
  Network n({3, 7});
  EXPECT_EQ(n.optimised({n.with(kDiv, n.mul(n.input, relu6(n)), 5)}).size(), 4);
}

TEST(Optimise, MergesOnlyNodesWithEqualAttributes) {
  Network n({4});
  const auto leaky = [&](float alpha) { return n.b.add(Unary{UnaryKind::kLeakyRelu, alpha}, {n.input}); };
  const auto doubled = [&](float alpha) { return n.with(BinaryKind::kMul, leaky(alpha), 2); };
  EXPECT_EQ(n.optimised({doubled(0.1F), doubled(0.1F), doubled(0.2F)}).size(), 4);
}

// One layer on a channels-first tensor, which leaves it with four axes and a known channel count.
ValueId random_layer(Network& n, ValueId x, ValueId earlier) {
  test::Random& r = n.random;
  const int64_t channels = n.b.shape(x)[1];
  switch (r.integer(0, 13)) {
    case 0:
      return n.conv(x, r.integer(1, 6), 3, 1);
    case 1:
      return n.conv(x, r.integer(1, 6));
    case 2:
      return n.batch_norm(x);
    case 3:
      return n.b.add(Clamp{static_cast<float>(r.real(-1, 0)), static_cast<float>(r.real(0.5, 2))}, {x});
    case 4:
      return n.binary(r.pick({BinaryKind::kAdd, BinaryKind::kSub, BinaryKind::kMax}), n.conv(earlier, channels), x);
    case 5:
      return n.b.add(Concat{1}, {x, earlier});
    case 6:
      return n.slice(x, 1, r.integer(0, channels - 1), channels, r.integer(1, 2));
    case 7:
      return n.shuffle(x, channels % 2 == 0 ? 2 : 1);
    case 8:
      return n.b.add(Softmax{r.integer(1, 3)}, {x});
    case 9:
      return n.mul(x,
                   n.b.add(Reduce{r.pick({ReduceKind::kMean, ReduceKind::kMax}), r.pick<Shape>({{2, 3}, {1}})}, {x}));
    case 10:
      return n.conv(n.b.add(Pad{r.pick({PadMode::kConstant, PadMode::kEdge}), r.pick({0.0, 1.0})},
                            {x, n.b.integers({0, r.integer(0, 1), 2, 1, 0, 0, 0, 1})}),
                    3, 3);
    case 11:
      return n.b.add(Gather{1}, {x, n.b.integers({-1, 0, r.integer(0, channels - 1)})});
    case 12:
      return n.b.add(Reshape{}, {n.b.add(Softmax{2}, {n.reshape(x, {0, 0, -1})}), n.b.add(ShapeOf{}, {x})});
    default:
      return n.binary(BinaryKind::kSub, n.per_channel(x), n.mul(x, n.unary(UnaryKind::kSigmoid, x)));
  }
}

TEST(Optimise, KeepsTheResultsOfRandomNetworks) {
  for (uint32_t seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Shape open = std::vector<Shape>{{}, {0}, {0, 2, 3}}[seed % 3];
    Network n({1 + seed % 2, 3, 4, 5}, open, seed);
    std::vector<ValueId> values{n.input};
    const auto any = [&] { return values[n.random.integer(0, std::ssize(values) - 1)]; };
    for (int i = 0; i < 10; ++i) values.push_back(random_layer(n, values.back(), any()));
    n.optimised({values.back(), any()});
  }
}

TEST(Optimise, KeepsTheResultsOfRandomReshapesAndTransposes) {
  for (uint32_t seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Network n({2, 3, 2, 4}, {}, seed);
    ValueId x = n.input;
    for (int i = 0; i < 6; ++i) {
      Shape order = count_up(n.b.type(x).rank());
      for (int64_t k = 1; k < std::ssize(order); ++k) std::swap(order[k], order[n.random.integer(0, k)]);
      Shape sizes(n.random.integer(1, 5), 1);
      for (const int64_t factor : {2, 2, 2, 2, 3}) sizes[n.random.integer(0, std::ssize(sizes) - 1)] *= factor;
      x = n.random.chance(0.5) ? n.b.add(Transpose{order}, {x}) : n.reshape(x, sizes);
      if (n.random.chance(0.2)) x = n.mul(x, n.b.constant(n.random.tensor({.shape = {n.b.shape(x).back()}})));
    }
    const int64_t axis = n.random.integer(0, n.b.type(x).rank() - 1);
    n.optimised({x, n.b.add(Reduce{ReduceKind::kMean, {axis}, false}, {x}),
                 n.b.add(Gather{axis}, {x, n.b.constant(Tensor::of<int64_t>({}, {-1}))})});
  }
}

TEST(Optimise, HandlesAVeryDeepNetwork) {
  Network n({1, 2, 2, 2}, {0});
  ValueId x = n.input;
  for (int i = 0; i < 3000; ++i) x = n.binary(BinaryKind::kAdd, x, n.batch_norm(n.conv(x, 2)));
  n.b.output("y", x);
  EXPECT_EQ(optimise(std::move(n.b).finish()).nodes.size(), 2 * 3000 + 2);
}

TEST(Optimise, RecognisesSpelledOutNormalisationsAndKeepsThemChannelsLast) {
  using enum BinaryKind;
  for (int form = 0; form < 8; ++form) {
    Network n({2, 3, 4, 5});
    const auto mean = [&](ValueId x, int64_t axis = 1) { return n.b.add(Reduce{ReduceKind::kMean, {axis}}, {x}); };
    const ValueId x = n.conv(n.input, 6);
    const ValueId c = form % 4 == 3 ? x : n.binary(kSub, x, mean(x, form == 6 ? 2 : 1));
    const ValueId variance = n.with(kAdd, mean(form % 2 == 0 ? n.with(kPow, c, 2) : n.mul(c, c)), 1e-3F);
    const ValueId root = n.unary(UnaryKind::kSqrt, variance);
    const ValueId y = form % 3 == 0   ? n.binary(kDiv, c, root)
                      : form % 3 == 1 ? n.mul(n.unary(UnaryKind::kReciprocal, root), c)
                                      : n.mul(c, n.with(kPow, variance, -0.5F));
    const Names left = n.optimised({n.conv(n.batch_norm(y), 2)});
    EXPECT_EQ(std::ranges::count(left, "Normalize"), 1) << form;
    // A mean over another axis is no part of the normalisation.
    EXPECT_EQ(left.size(), form == 6 ? 7 : 5) << form;
  }
}

}  // namespace
}  // namespace avocet::converter
