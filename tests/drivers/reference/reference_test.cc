// The integer primitives, against the real-number results that they stand for. The float primitives are checked
// against ONNX's conformance suite and the frameworks, through the importers.
#include "drivers/reference/reference.h"

#include "base/softmax.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

namespace avocet {
namespace {

using testing::ElementsAre;

Tensor evaluate(const Op& op, const std::vector<Tensor>& operands) { return reference::evaluate(op, operands).at(0); }

Tensor real(const Tensor& x) { return evaluate(Dequantize{}, {x}); }

// No integer result is further from the real one than rounding explains.
void expect_rounded(const Tensor& integer, const Tensor& exact, double steps = 0.505) {
  const Quantization& q = *integer.type().quantization;
  const std::vector<double> got = integer.to_doubles();
  const std::vector<double> want = exact.to_doubles();
  ASSERT_EQ(integer.shape(), exact.shape());
  for (size_t i = 0; i < got.size(); ++i) {
    ASSERT_NEAR(got[i], std::clamp(want[i] / q.scale() + q.zero_point(), -128.0, 127.0), steps) << i;
  }
}

TEST(Reference, AnIntegerConvolutionRoundsTheRealOneWithPaddingAsZero) {
  const Tensor x = test::Random(1).tensor({DType::kInt8, {2, 7, 5, 4}, Quantization::per_tensor(0.5F, -31)});
  const Tensor weights = test::Random(2).tensor({DType::kInt8, {6, 3, 2, 2}, Quantization::per_tensor(0.25F, 0)});
  std::vector<int32_t> bias(6, 800);
  for (int i = 0; i < weights.size(); ++i) bias[i / 12] += 31 * weights.elements<int8_t>()[i];
  const Window window{{3, 2}, {2, 1}, {1, 2}, {1, 2}, {2, 0}};
  const Requantize to{Quantization::per_tensor(40, 9), std::vector(6, make_rescale(0.125 / 40))};
  expect_rounded(evaluate(Conv{window, 2, to}, {x, weights, Tensor::of({6}, bias)}),
                 evaluate(Conv{window, 2}, {real(x), real(weights), Tensor::of({6}, std::vector(6, 100.0F))}));
}

TEST(Reference, AnIntegerTransposedConvolutionRoundsTheRealOne) {
  const Tensor x = test::Random(6).tensor({DType::kInt8, {1, 3, 4, 4}, Quantization::per_tensor(0.5F, 23)});
  const Tensor weights = test::Random(7).tensor({DType::kInt8, {6, 3, 4, 2}, Quantization::per_tensor(0.25F, 0)});
  const Window window{{3, 4}, {2, 3}, {1, 1}, {1, 0}, {0, -1}};
  const Requantize to{Quantization::per_tensor(30, -4), std::vector(6, make_rescale(0.125 / 30))};
  expect_rounded(evaluate(ConvTranspose{window, 2, to}, {x, weights, Tensor::of({6}, std::vector(6, 800))}),
                 evaluate(ConvTranspose{window, 2}, {real(x), real(weights), Tensor::of({6}, std::vector(6, 100.0F))}));
}

TEST(Reference, AnIntegerMatrixProductRoundsTheRealOne) {
  const Tensor a = test::Random(1).tensor({DType::kInt8, {2, 1, 5, 9}, Quantization::per_tensor(0.5F, -128)});
  const Tensor b = test::Random(2).tensor({DType::kInt8, {3, 9, 4}, Quantization::per_tensor(0.25F, 17)});
  const Requantize to{Quantization::per_tensor(120, 9), {make_rescale(0.125 / 120)}};
  expect_rounded(evaluate(MatMul{to}, {a, b}), evaluate(MatMul{}, {real(a), real(b)}));
}

TEST(Reference, AnIntegerSoftmaxIsWithinAStepAndAHalfOfTheRealOne) {
  for (const float scale : {0.004F, 0.05F, 0.5F}) {
    for (const int64_t length : {1, 2, 21, 1000}) {
      const Tensor x = test::Random(3).tensor({DType::kInt8, {40, length, 2}, Quantization::per_tensor(scale, 5)});
      Softmax op{1, Requantize{Quantization::per_tensor(1.0F / 256, -128), {make_rescale(1)}}};
      for (int i = 0; i <= kTopLevel; ++i) {
        op.exponentials.push_back(static_cast<int32_t>(std::lround(kExponentialOne * std::exp(-double{scale} * i))));
      }
      expect_rounded(evaluate(op, {x}), evaluate(Softmax{1}, {real(x)}), 1.5);
    }
  }
}

TEST(Reference, AnIntegerLinearResizeRoundsAfterEachAxis) {
  const Tensor x({DType::kInt8, {1, 2, 2, 1}, Quantization::per_tensor(1, 5)},
                 Tensor::of<int8_t>({4}, {0, 1, -100, 100}).bytes());
  const Tensor y =
      evaluate(Resize{Interpolation::kLinear, Coordinates::kAlignCorners}, {x, Tensor::of<int64_t>({2}, {3, 3})});
  // The centre is 0.25, but the 0.5 above it has already become 1.
  EXPECT_THAT(y.to_integers(), ElementsAre(0, 1, 1, -50, 1, 51, -100, 0, 100));
}

TEST(Reference, AnIntegerAverageRoundsTheRealOneForEachDivisor) {
  const Tensor x = test::Random(3).tensor({DType::kInt8, {1, 6, 7, 3}, Quantization::per_tensor(0.3F, 50)});
  const Requantize to{Quantization::per_tensor(0.25F, 40), {make_rescale(0.3 / 0.25)}};
  for (const bool count_padding : {false, true}) {
    for (Window window : {Window::of({3, 3}, 2, 1), Window::of({0, 0})}) {
      window.rounding = WindowRounding::kCeilInside;
      expect_rounded(evaluate(Pool{PoolKind::kAverage, window, count_padding, to}, {x}),
                     evaluate(Pool{PoolKind::kAverage, window, count_padding}, {real(x)}));
    }
  }
}

TEST(Reference, IntegerAddSubtractAndMultiplyRoundTheRealOnes) {
  const Tensor a = test::Random(4).tensor({DType::kInt8, {9, 11}, Quantization::per_tensor(0.3F, -20)});
  const Tensor b = test::Random(5).tensor({DType::kInt8, {11}, Quantization::per_tensor(0.07F, 100)});
  const AddRescale add = make_add_rescale(0.3 / 2, 0.07 / 2);
  for (const BinaryKind kind : {BinaryKind::kAdd, BinaryKind::kSub, BinaryKind::kMul}) {
    Requantize to{Quantization::per_tensor(2, 3), {add.a, add.b}};
    if (kind == BinaryKind::kMul) to.rescales = {make_rescale(0.3 * 0.07 / 2)};
    expect_rounded(evaluate(Binary{kind, to}, {a, b}), evaluate(Binary{kind}, {real(a), real(b)}));
  }
}

TEST(Reference, PlainIntegersKeepAll64BitsAndRefuseDivisionByZero) {
  constexpr int64_t kLarge = (int64_t{1} << 62) + 1;
  const Tensor x = Tensor::of<int64_t>({2}, {kLarge, -7});
  EXPECT_THAT(evaluate(Binary{BinaryKind::kDiv}, {x, Tensor::of<int64_t>({2}, {1, 2})}).to_integers(),
              ElementsAre(kLarge, -3));
  EXPECT_THROW(evaluate(Binary{BinaryKind::kDiv}, {x, Tensor::of<int64_t>({}, {0})}), InvalidInput);
}

TEST(Reference, NmsLimitsAnImageByScoreAndKeepsClassOrder) {
  const Tensor boxes = Tensor::of<float>({1, 3, 4}, {0, 0, 1, 1, 0, 0, 1, 0.9F, 5, 5, 6, 6});
  const Tensor scores = Tensor::of<float>({1, 2, 3}, {0.6F, 0.7F, 0.2F, 0.9F, 0.1F, 0.3F});
  const auto results =
      reference::evaluate(Nms{.score_threshold = 0.1F, .max_per_image = 3}, std::vector{boxes, scores});
  EXPECT_THAT(results[0].to_integers(), ElementsAre(0, 0, 1, 0, 1, 0, 0, 1, 2));
  EXPECT_THAT(results[1].to_integers(), ElementsAre(3));
}

TEST(WeightCache, SharesWhatIsHeldAndForgetsWhatIsNot) {
  WeightCache cache;
  const Tensor weights({.shape = {4}});
  int packs = 0;
  const auto get = [&](const char* layout) { return cache.get<int>(weights, layout, [&] { return ++packs; }); };
  auto held = get("a");
  EXPECT_EQ(*get("a"), 1);
  EXPECT_EQ(*get("b"), 2);
  held.reset();
  EXPECT_EQ(*get("a"), 3);
}

}  // namespace
}  // namespace avocet
