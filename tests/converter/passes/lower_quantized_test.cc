#include "converter/passes/lower_quantized.h"

#include "converter/passes/optimise.h"
#include "converter/passes/patterns.h"
#include "drivers/reference/reference.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace avocet::converter {
namespace {

using Names = std::vector<std::string>;

// Graphs as they arrive from a framework that quantised them, with every scale its own.
class LowerQuantized : public testing::Test {
 protected:
  ValueId input() {
    const std::string name = std::to_string(inputs_++);
    return b.add(Dequantize{}, {b.input(name, random.int8_type({1, 5, 5, 4}))});
  }

  ValueId conv(ValueId x, const Tensor& weights) {
    const ValueId bias = b.constant(random.tensor({.shape = {weights.shape()[0]}}));
    return b.add(Conv{Window::of({3, 3}, 1, 1)}, {x, b.add(Dequantize{}, {b.constant(weights)}), bias});
  }

  // Checks that the lowered graph is within one step of the float one, and returns its primitives.
  Names lower(ValueId result, float scale = 0.1F) {
    b.output("y", b.add(Quantize{Quantization::per_tensor(scale, -9)}, {result}));
    const Graph original = std::move(b).finish();
    lowered = lower_quantized(optimise(original));
    const std::vector<Tensor> inputs = random.inputs(original);
    const auto run = [&](const Graph& graph) {
      return test::run_on(*reference::make_driver(), graph, inputs)[0].to_doubles();
    };
    EXPECT_THAT(run(lowered), testing::Pointwise(testing::DoubleNear(1), run(original)));
    Names names;
    for (const Node& node : lowered.nodes) names.emplace_back(primitive_name(node.op));
    return names;
  }

  test::Random random{1};
  Builder b;
  Graph lowered;

 private:
  int inputs_ = 0;
};

TEST_F(LowerQuantized, KeepsAConvolutionsIntegersAndFusesItsClamp) {
  const Tensor weights = random.tensor({DType::kInt8, {2, 3, 3, 4}, Quantization{{0.002F, 0.001F}, {0, 0}}});
  for (int8_t& weight : weights.elements<int8_t>()) weight /= 2;
  ASSERT_EQ(lower(b.add(Clamp{0, 2}, {conv(input(), weights)})), Names{"Conv"});
  EXPECT_TRUE(identical(*lowered.constant(lowered.nodes[0].inputs[1]), weights));
}

TEST_F(LowerQuantized, TakesTheZeroPointOutOfWeights) {
  const Tensor weights = random.tensor({DType::kUint8, {2, 3, 3, 4}, Quantization::per_tensor(0.001F, 90)});
  EXPECT_EQ(lower(conv(input(), weights)), Names{"Conv"});
}

TEST_F(LowerQuantized, CoarsensAChannelWhoseBiasWouldOverflow) {
  const Tensor weights = random.tensor({DType::kInt8, {2, 3, 3, 4}, Quantization{{1e-20F, 1e-12F}, {0, 0}}});
  EXPECT_EQ(lower(conv(input(), weights), 1e-5F), Names{"Conv"});
}

TEST_F(LowerQuantized, Subtracts) {
  EXPECT_EQ(lower(b.add(Binary{BinaryKind::kSub}, {input(), input()})), Names{"Binary"});
}

TEST_F(LowerQuantized, Multiplies) {
  EXPECT_EQ(lower(b.add(Binary{BinaryKind::kMul}, {input(), input()}), 0.5F), Names{"Binary"});
}

TEST_F(LowerQuantized, MultipliesMatrices) {
  const ValueId a = input();
  EXPECT_EQ(lower(b.add(MatMul{}, {a, b.add(Transpose{{0, 1, 3, 2}}, {input()})}), 2), (Names{"Transpose", "MatMul"}));
}

TEST_F(LowerQuantized, TakesASoftmax) { EXPECT_EQ(lower(b.add(Softmax{2}, {input()}), 1.0F / 255), Names{"Softmax"}); }

TEST_F(LowerQuantized, Averages) {
  EXPECT_EQ(lower(b.add(Pool{PoolKind::kAverage, Window::of({3, 3}, 2, 1)}, {input()})), Names{"Pool"});
}

TEST_F(LowerQuantized, BringsAConcatsInputsToOneScale) {
  EXPECT_EQ(lower(b.add(Concat{3}, {input(), input()})), (Names{"Table", "Table", "Concat"}));
}

TEST_F(LowerQuantized, PadsWithTheStoredValue) {
  const ValueId pads = b.integers({0, 1, 0, 0, 0, 0, 2, 0});
  EXPECT_EQ(lower(b.add(Pad{.value = 1.5}, {input(), pads})), (Names{"Table", "Pad"}));
}

TEST_F(LowerQuantized, LeavesARescaleThatIsOutOfRangeInFloat) {
  EXPECT_EQ(lower(b.add(Binary{BinaryKind::kAdd}, {input(), input()}), 1e-6F),
            (Names{"Dequantize", "Dequantize", "Binary", "Quantize"}));
}

}  // namespace
}  // namespace avocet::converter
