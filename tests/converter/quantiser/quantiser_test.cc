#include "converter/quantiser/quantiser.h"

#include "converter/passes/optimise.h"
#include "converter/passes/patterns.h"
#include "converter/quantiser/rounding.h"
#include "drivers/reference/reference.h"
#include "graph/verifier.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace avocet::converter {
namespace {

using Names = std::vector<std::string>;
using testing::HasSubstr;

const Shape kImage{1, 8, 8, 4};

Samples random_samples(size_t count) {
  return {count, [](size_t index) { return std::vector{test::Random(100 + index).tensor({.shape = kImage})}; }};
}

// The mean square of `expected` over that of the difference, in the channels from `first` up to `end`.
double decibels(const Tensor& actual, const Tensor& expected, int64_t first = 0, int64_t end = kMaxElements) {
  double signal = 0;
  double noise = 0;
  for (int64_t i = 0; i < expected.size(); ++i) {
    const int64_t channel = i % expected.shape().back();
    if (channel < first || channel >= end) continue;
    signal += std::pow(expected.elements<float>()[i], 2);
    noise += std::pow(expected.elements<float>()[i] - actual.elements<float>()[i], 2);
  }
  return 10 * std::log10(signal / noise);
}

class Quantiser : public testing::Test {
 protected:
  ValueId conv(ValueId x, int64_t channels, int64_t kernel = 1, int64_t groups = 1) {
    return random.conv(b, x, channels, Window::of({kernel, kernel}, 1, kernel / 2), groups);
  }

  // A 1x1 convolution with weight(output, input) and no bias.
  ValueId conv(ValueId x, int64_t channels, const std::function<double(int64_t, int64_t)>& weight) {
    const int64_t depth = b.shape(x).back();
    std::vector<float> weights(channels * depth);
    for (int64_t i = 0; i < channels * depth; ++i) weights[i] = static_cast<float>(weight(i / depth, i % depth));
    return b.add(Conv{Window::of({1, 1})}, {x, b.constant(Tensor::of({channels, 1, 1, depth}, weights)),
                                            b.constant(Tensor::of({channels}, std::vector<float>(channels)))});
  }

  double any() { return random.real(-1, 1); }
  ValueId relu(ValueId x) { return b.add(Clamp{.min = 0}, {x}); }
  ValueId unary(UnaryKind kind, ValueId x) { return b.add(Unary{kind, 0.1F, 0.5F}, {x}); }
  ValueId binary(BinaryKind kind, ValueId x, ValueId y) { return b.add(Binary{kind}, {x, y}); }
  ValueId channels(ValueId x, int64_t first, int64_t end) {
    return b.add(Slice{{3}, {1}}, {x, b.integers({first}), b.integers({end})});
  }

  // Quantises the network, and runs both forms on an input that calibration did not see.
  void finish(ValueId output, size_t samples = 12) {
    b.output("y", output);
    exact = optimise(std::move(b).finish());
    quantised = quantise(exact, random_samples(samples));
    verify(quantised.graph);
    const Tensor x = random.tensor({.shape = kImage});
    const auto run = [&](const Graph& graph) {
      return test::run_on(*reference::make_driver(), specialise(graph, {&kImage, 1}, reference::evaluate), {&x, 1})
          .at(0);
    };
    expected = run(exact);
    actual = run(quantised.graph);
  }

  // Integer nodes are marked with a star.
  Names layers() const {
    Names names;
    for (const Node& node : quantised.graph.nodes) {
      const bool is_integer = quantised.graph.type(node.outputs[0]).dtype == DType::kInt8 && !is_any<Quantize>(node);
      names.push_back(std::string(primitive_name(node.op)) + (is_integer ? "*" : ""));
    }
    return names;
  }

  test::Random random{1};
  Builder b;
  ValueId input = b.input("x", {.shape = {kOpen, kOpen, kOpen, 4}});
  Graph exact;
  Quantised quantised;
  Tensor expected;
  Tensor actual;
};

TEST_F(Quantiser, MakesOneUnbrokenIntegerRunAndLeavesTheTailInFloat) {
  ValueId x = relu(conv(input, 8, 3));
  x = b.add(Concat{3}, {channels(x, 0, 4), unary(UnaryKind::kLeakyRelu, conv(channels(x, 4, 8), 4, 3, 4))});
  x = b.add(Gather{3}, {x, b.integers({0, 4, 1, 5, 2, 6, 3, 7})});
  x = relu(binary(BinaryKind::kAdd, x, conv(x, 8)));
  x = b.add(Resize{}, {b.add(Pool{PoolKind::kMax, Window::of({2, 2}, 2)}, {x}), b.integers({8, 8})});
  const ValueId mean = b.add(Pool{PoolKind::kAverage, Window::of({0, 0})}, {x});
  x = binary(BinaryKind::kMul, x, unary(UnaryKind::kHardSigmoid, conv(mean, 8)));
  finish(unary(UnaryKind::kSigmoid, b.add(Transpose{{0, 3, 1, 2}}, {conv(x, 5)})));

  const Names names = layers();
  EXPECT_EQ(names.front(), "Quantize");
  EXPECT_EQ(Names(names.end() - 4, names.end()), (Names{"Conv*", "Dequantize", "Unary", "Transpose"}));
  EXPECT_THAT(Names(names.begin() + 1, names.end() - 3), testing::Each(testing::EndsWith("*")));
  EXPECT_EQ(std::ranges::count(names, "Table*"), 2) << "a Concat's inputs get their common scale at the source";
  EXPECT_THAT(quantised.report.float_layers, testing::IsEmpty());
  EXPECT_EQ(quantised.graph.type(quantised.graph.inputs[0].value), exact.type(exact.inputs[0].value));
  EXPECT_GT(decibels(actual, expected), 40);
}

TEST_F(Quantiser, TurnsAnyFunctionOfOneValueIntoOneTable) {
  const ValueId x = conv(input, 6);
  const ValueId bent = binary(BinaryKind::kAdd, unary(UnaryKind::kAbs, x), b.scalar(1));
  finish(conv(binary(BinaryKind::kDiv, x, bent), 3));
  EXPECT_EQ(layers(), (Names{"Quantize", "Conv*", "Table*", "Conv*", "Dequantize"}));
  EXPECT_GT(decibels(actual, expected), 32);
}

TEST_F(Quantiser, RunsABatchNormThatCannotBeFoldedAsADepthwiseConvolution) {
  const auto per_channel = [&] { return b.constant(random.tensor({.shape = {6}})); };
  const ValueId scaled = binary(BinaryKind::kMul, relu(conv(input, 6)), per_channel());
  finish(conv(relu(binary(BinaryKind::kAdd, scaled, per_channel())), 3, 3));
  EXPECT_EQ(layers(), (Names{"Quantize", "Conv*", "Conv*", "Conv*", "Dequantize"}));
  EXPECT_GT(decibels(actual, expected), 32);
}

TEST_F(Quantiser, TurnsAThresholdIntoOneTable) {
  const ValueId x = conv(input, 6);
  finish(conv(b.add(Select{}, {b.add(Compare{CompareKind::kLess}, {b.scalar(0.1F), x}), x, b.scalar(0)}), 3));
  EXPECT_EQ(layers(), (Names{"Quantize", "Conv*", "Table*", "Conv*", "Dequantize"}));
  EXPECT_GT(decibels(actual, expected), 30);
}

TEST_F(Quantiser, RunsPreluInIntegers) {
  const auto prelu = [&](ValueId x, float steepest) {
    return binary(BinaryKind::kPrelu, x, b.constant(Tensor::of<float>({4}, {0.2F, -0.3F, 0, steepest})));
  };
  finish(conv(prelu(conv(prelu(conv(input, 4), 0.9F), 4), 1.5F), 3));
  EXPECT_THAT(quantised.report.float_layers, testing::IsEmpty());
  EXPECT_GT(decibels(actual, expected), 30);
}

TEST_F(Quantiser, RunsAUNetsDecoderInIntegers) {
  const ValueId skip = relu(conv(input, 4, 3));
  const ValueId small = relu(conv(b.add(Pool{PoolKind::kMax, Window::of({2, 2}, 2)}, {skip}), 8, 3));
  const ValueId learnt = relu(random.conv_transpose(b, small, 4, Window::of({4, 4}, 2, 1)));
  const ValueId blended = b.add(Resize{Interpolation::kLinear, Coordinates::kHalfPixel}, {small, b.integers({8, 8})});
  finish(conv(b.add(Concat{3}, {skip, learnt, blended}), 2, 3));
  EXPECT_THAT(quantised.report.float_layers, testing::IsEmpty());
  EXPECT_THAT(layers(), testing::IsSupersetOf({"ConvTranspose*", "Resize*"}));
  EXPECT_GT(decibels(actual, expected), 32);
}

TEST_F(Quantiser, DividesAConvolutionWhoseActivationPinsUnevenChannels) {
  const auto size = [](int64_t channel) { return channel % 2 == 0 ? 0.3 : 60.0; };
  const ValueId x = unary(UnaryKind::kSilu, conv(input, 8, [&](int64_t o, int64_t) { return any() * size(o); }));
  finish(conv(conv(conv(x, 64, [&](int64_t, int64_t i) { return any() / size(i); }), 64), 4));
  EXPECT_THAT(layers(), testing::IsSupersetOf({"Concat*", "Gather*"}));
  EXPECT_GT(decibels(actual, expected), 28);
}

TEST_F(Quantiser, KeepsALayerWithNoIntegerFormInFloatAndSaysSo) {
  const ValueId x = conv(input, 6);
  b.set_name("mix");
  finish(conv(b.add(Cumulate{ReduceKind::kSum, 3}, {x}), 3));
  EXPECT_EQ(layers(), (Names{"Quantize", "Conv*", "Dequantize", "Cumulate", "Quantize", "Conv*", "Dequantize"}));
  EXPECT_THAT(quantised.report.float_layers, testing::ElementsAre(HasSubstr("mix")));
  EXPECT_GT(decibels(actual, expected), 24);
}

TEST_F(Quantiser, DecodesBoxesFromADistributionInFloat) {
  finish(conv(b.add(Softmax{3}, {conv(input, 16)}), 1));
  EXPECT_EQ(layers(), (Names{"Quantize", "Conv*", "Dequantize", "Softmax", "Conv"}));
}

TEST_F(Quantiser, RunsAttentionInIntegers) {
  const ValueId keys = b.add(Transpose{{0, 1, 3, 2}}, {conv(input, 6)});
  const ValueId scores = binary(BinaryKind::kMul, b.add(MatMul{}, {conv(input, 6), keys}), b.scalar(0.4F));
  finish(conv(b.add(MatMul{}, {b.add(Softmax{3}, {scores}), conv(input, 5)}), 3));
  EXPECT_THAT(quantised.report.float_layers, testing::IsEmpty());
  EXPECT_THAT(layers(), testing::IsSupersetOf({"MatMul*", "Softmax*", "MatMul*"}));
  std::vector<int32_t> first_zero_points;
  for (const Node& node : quantised.graph.nodes) {
    if (is_any<MatMul>(node))
      first_zero_points.push_back(quantised.graph.type(node.inputs[0]).quantization->zero_point());
  }
  EXPECT_THAT(first_zero_points, testing::ElementsAre(0, -127)) << "these take the fewest passes of the array";
  EXPECT_GT(decibels(actual, expected), 32);
}

TEST_F(Quantiser, AddsAMaskToLogitsInFloat) {
  const ValueId mask = b.constant(Tensor::of<float>({8, 1}, {0, 0, 0, 0, 0, -1e9F, -1e9F, 0}));
  finish(conv(b.add(Softmax{2}, {binary(BinaryKind::kAdd, conv(input, 4), mask)}), 3));
  EXPECT_GT(decibels(actual, expected), 32);
}

TEST_F(Quantiser, RoundsConstantsThatAreAddedOrJoined) {
  ValueId x = binary(BinaryKind::kAdd, conv(input, 4), b.constant(random.tensor({.shape = kImage})));
  x = b.add(Concat{1}, {x, b.constant(Tensor::of({1, 1, 8, 4}, std::vector(32, 9.0F)))});
  finish(conv(x, 3));
  EXPECT_THAT(quantised.report.float_layers, testing::IsEmpty());
  EXPECT_GT(decibels(actual, expected), 32);
}

TEST_F(Quantiser, ReducesAnyAxesInIntegers) {
  ValueId sum = conv(input, 4);
  const ValueId x = conv(input, 4);
  for (const Reduce& op :
       {Reduce{ReduceKind::kMean, {0, 3}}, Reduce{ReduceKind::kMax, {3}}, Reduce{ReduceKind::kSum, {3}},
        Reduce{ReduceKind::kMax, {1}}, Reduce{ReduceKind::kMean, {0, 2}, false}}) {
    sum = binary(BinaryKind::kAdd, sum, b.add(op, {x}));
  }
  finish(conv(sum, 3));
  EXPECT_THAT(quantised.report.float_layers, testing::IsEmpty());
  EXPECT_GT(decibels(actual, expected), 30);
}

TEST_F(Quantiser, TakesTheMeanOfSquaresInFloat) {
  const ValueId x = conv(input, 8);
  const ValueId variance = b.add(Reduce{ReduceKind::kMean, {3}}, {binary(BinaryKind::kMul, x, x)});
  finish(conv(binary(BinaryKind::kMul, x, unary(UnaryKind::kReciprocal, unary(UnaryKind::kSqrt, variance))), 3));
  EXPECT_THAT(layers(), testing::Contains("Reduce"));
  EXPECT_GT(decibels(actual, expected), 28);
}

TEST_F(Quantiser, KeepsASegmentationIntegerToItsEnd) {
  const ValueId logits = b.add(Resize{Interpolation::kLinear}, {conv(input, 5), b.integers({16, 16})});
  finish(b.add(ArgReduce{3}, {b.add(Softmax{3}, {logits})}));
  EXPECT_EQ(layers(), (Names{"Quantize", "Conv*", "Resize*", "ArgReduce"}));
  int64_t same = 0;
  for (int64_t i = 0; i < expected.size(); ++i)
    same += actual.elements<int64_t>()[i] == expected.elements<int64_t>()[i] ? 1 : 0;
  EXPECT_GT(same, expected.size() * 9 / 10);
}

TEST_F(Quantiser, FindsTheBestOfScoresThatAreJoinedToBoxesInFloat) {
  const ValueId boxes = binary(BinaryKind::kMul, conv(input, 4), b.scalar(640));
  finish(b.add(ArgReduce{3}, {channels(b.add(Concat{3}, {boxes, conv(input, 3)}), 4, 7)}));
  EXPECT_THAT(layers(), testing::Contains("Concat"));
}

TEST_F(Quantiser, KeepsVeryUnevenChannelsAccurate) {
  const auto size = [](int64_t channel) { return channel % 2 == 0 ? 1.0 : 60.0; };
  const ValueId x = relu(conv(input, 8, [&](int64_t o, int64_t) { return any() * size(o); }));
  finish(conv(x, 4, [&](int64_t, int64_t i) { return any() / size(i); }));
  EXPECT_GT(decibels(actual, expected), 28);
}

TEST_F(Quantiser, SpendsNoStepsOnWhatAnActivationIgnores) {
  const ValueId x =
      binary(BinaryKind::kAdd, conv(input, 4, [&](int64_t, int64_t) { return 10 * any(); }), b.scalar(-5));
  finish(conv(b.add(Unary{UnaryKind::kHardSwish, 1.0F / 6, 0.5F}, {x}), 3));
  const auto table = std::ranges::find_if(quantised.graph.nodes, is_any<Table>);
  const Quantization& q = *quantised.graph.type(table->inputs[0]).quantization;
  EXPECT_NEAR(dequantize(-128, q.scale(), q.zero_point()), -3, 1);
}

TEST_F(Quantiser, SplitsALeakyReluWhoseNegativeSideTakesMostSteps) {
  // The sums reach far below zero and a little above, where the answer lies. The wide layers leave time for the repair.
  const ValueId sums = conv(relu(input), 4, [](int64_t o, int64_t i) { return o == i ? -127 : 1; });
  const ValueId leaky = b.add(Unary{UnaryKind::kLeakyRelu, 0.01F}, {sums});
  const ValueId wide = relu(conv(leaky, 64, [](int64_t o, int64_t i) { return o % 4 == i ? 1 : 0; }));
  finish(conv(conv(wide, 64, [&](int64_t, int64_t) { return any(); }), 2));
  EXPECT_THAT(layers(), testing::AllOf(testing::Contains("Binary*"), testing::Not(testing::Contains("Table*"))));
  EXPECT_GT(decibels(actual, expected), 25);
}

TEST_F(Quantiser, AddsNoWorkToAModelThatIsAlreadyAccurate) {
  finish(conv(conv(conv(unary(UnaryKind::kLeakyRelu, conv(input, 4)), 64), 64), 2));
  EXPECT_EQ(layers(), (Names{"Quantize", "Conv*", "Table*", "Conv*", "Conv*", "Conv*", "Dequantize"}));
}

TEST_F(Quantiser, KeepsBothSidesOfAConcatOfVeryDifferentRanges) {
  const ValueId wide = unary(UnaryKind::kSilu, conv(input, 4, [&](int64_t, int64_t) { return 40 * any(); }));
  const ValueId x = b.add(Concat{3}, {wide, unary(UnaryKind::kSilu, conv(input, 4))});
  finish(conv(x, 4, [&](int64_t, int64_t i) { return i < 4 ? any() / 40 : any(); }));
  EXPECT_GT(decibels(actual, expected), 24);
}

TEST_F(Quantiser, KeepsScoresThatAreJoinedToBoxes) {
  const ValueId x = relu(conv(input, 8));
  const ValueId boxes = binary(BinaryKind::kMul, conv(x, 4), b.scalar(640));
  finish(b.add(Concat{3}, {boxes, unary(UnaryKind::kSigmoid, conv(x, 2))}));
  EXPECT_GT(decibels(actual, expected, 4, 6), 35);
}

TEST_F(Quantiser, KeepsScoresThatShareAConvolutionWithBoxes) {
  finish(conv(input, 6, [&](int64_t o, int64_t) { return o < 4 ? 640 * any() : any(); }));
  EXPECT_GT(decibels(actual, expected, 0, 4), 35);
  EXPECT_GT(decibels(actual, expected, 4, 6), 18);
}

TEST_F(Quantiser, KeepsDeadChannelsWithinTheArithmeticsRange) {
  const ValueId x = conv(input, 4, [&](int64_t o, int64_t) { return std::array{0.0, 1e-30, 1e-9, 1.0}[o] * any(); });
  finish(conv(unary(UnaryKind::kSilu, x), 3));
  EXPECT_THAT(quantised.report.float_layers, testing::IsEmpty());
  EXPECT_GT(decibels(actual, expected), 32);
}

TEST_F(Quantiser, GivesTheSameBytesEachTimeAndChecksOnOtherSamples) {
  finish(conv(relu(conv(input, 8, 3)), 4), 30);
  EXPECT_TRUE(quantised.report.held_out);
  EXPECT_EQ(quantised.report.calibration_samples + quantised.report.checked_samples, 30);
  EXPECT_GT(quantised.report.outputs.at(0).signal_to_noise_db, 25);
  const Graph again = quantise(exact, random_samples(30)).graph;
  ASSERT_EQ(again.values.size(), quantised.graph.values.size());
  for (ValueId value = 0; value < again.values.size(); ++value) {
    EXPECT_EQ(again.type(value), quantised.graph.type(value));
    if (const Tensor* constant = again.constant(value)) {
      EXPECT_TRUE(identical(*constant, *quantised.graph.constant(value)));
    }
  }
}

TEST_F(Quantiser, RefusesAModelThatCollapses) {
  // The answer is the tiny difference of two large values.
  const ValueId x = conv(input, 2, [](int64_t o, int64_t i) { return i == 0 ? 1.0 : 0.001 * static_cast<double>(o); });
  const ValueId y = conv(x, 1, [](int64_t, int64_t i) { return i == 0 ? 1000.0 : -1000.0; });
  EXPECT_THAT(test::error_of([&] { finish(y); }), HasSubstr("collapses in INT8"));
}

TEST_F(Quantiser, RefusesWhatItCannotCalibrate) {
  finish(conv(input, 2), 1);
  EXPECT_THAT(test::error_of([&] { quantise(exact, random_samples(0)); }), HasSubstr("no samples"));
  EXPECT_THAT(test::error_of([&] { quantise(quantised.graph, random_samples(1)); }), HasSubstr("already quantised"));
  const Tensor bad = random.tensor({.shape = kImage});
  bad.elements<float>()[5] = std::numeric_limits<float>::quiet_NaN();
  EXPECT_THAT(test::error_of([&] { quantise(exact, {1, [&](size_t) { return std::vector{bad}; }}); }),
              HasSubstr("not a number"));
  const Tensor misshapen = random.tensor({.shape = {3}});
  EXPECT_THAT(test::error_of([&] { quantise(exact, {1, [&](size_t) { return std::vector{misshapen}; }}); }),
              HasSubstr("calibration sample 1"));
}

TEST_F(Quantiser, RefusesAModelWithoutWeights) {
  EXPECT_THAT(test::error_of([&] { finish(relu(input)); }), HasSubstr("no convolution"));
}

TEST(WeightRounder, HalvesTheErrorOfRoundingToNearestOnCorrelatedInputs) {
  test::Random random(1);
  const Conv op{Window::of({3, 3}, 2, 1), 2};
  const auto image = [&] {
    Tensor x = random.tensor({.shape = {1, 21, 21, 8}});
    float level = 0;
    for (int64_t i = 0; i < x.size(); ++i) {
      if (i % 8 == 0) level = static_cast<float>(random.real(0, 4));
      x.elements<float>()[i] = 0.2F * x.elements<float>()[i] + level;
    }
    return x;
  };
  const Tensor weights = random.tensor({.shape = {16, 3, 3, 4}});
  const Tensor bias = random.tensor({.shape = {16}});
  WeightRounder rounder(op, weights.shape(), 10);
  for (int i = 0; i < 10; ++i) rounder.observe(image());
  const RoundedWeights rounded = rounder.round(weights, bias, std::array{1.0F});
  const Tensor nearest = reference::evaluate(Quantize{*rounded.weights.type().quantization}, {&weights, 1})[0];

  const Tensor x = image();
  const Tensor expected = reference::evaluate(op, std::array{x, weights, bias})[0];
  const auto quality = [&](const Tensor& kernel, const Tensor& offsets) {
    const Tensor real = reference::evaluate(Dequantize{}, {&kernel, 1})[0];
    return decibels(reference::evaluate(op, std::array{x, real, offsets})[0], expected);
  };
  EXPECT_GT(quality(rounded.weights, rounded.bias), quality(nearest, bias) + 6);
}

}  // namespace
}  // namespace avocet::converter
