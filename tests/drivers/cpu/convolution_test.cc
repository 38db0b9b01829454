#include "tests/drivers/cpu/fixture.h"

namespace avocet::cpu {
namespace {

// Each test runs once in float and once in integers.
class ConvolutionTest : public CpuTest, public testing::WithParamInterface<bool> {
 protected:
  ValueId tensor(Shape shape) { return activations(GetParam(), std::move(shape)); }

  Shape random_sizes(int64_t rank, int64_t largest) {
    Shape sizes(rank);
    for (int64_t& size : sizes) size = random_.integer(1, largest);
    return sizes;
  }

  ValueId image(Shape sizes, int64_t channels) {
    sizes.insert(sizes.begin(), random_.pick({1, 1, 2}));
    sizes.push_back(channels);
    return tensor(sizes);
  }

  ValueId activation(ValueId x) {
    if (GetParam()) return random_.table(b_, x);
    return b_.add(random_.chance(0.5) ? Op(Clamp{0, 0.75F}) : Op(Unary{UnaryKind::kSilu}), {x});
  }

  // Integers need none, since they are the reference's.
  void expect_float_digest(std::string_view expected) const {
    EXPECT_TRUE(GetParam() || digest() == expected) << digest();
  }
};

INSTANTIATE_TEST_SUITE_P(Cpu, ConvolutionTest, testing::Bool(),
                         [](const auto& kind) { return kind.param ? "Int8" : "Float"; });

TEST_P(ConvolutionTest, CoversEveryEdgeOfATile) {
  for (int64_t columns = 1; columns <= 68; ++columns) {
    for (int64_t rows = 1 + columns % 2; rows <= 14; rows += 2) {
      check({random_.conv(b_, tensor({rows, random_.integer(1, 35)}), columns, {})});
    }
  }
  expect_float_digest("ea52db2ad6631b58");
}

TEST_P(ConvolutionTest, CoversEveryEdgeOfABlockAndASlice) {
  for (const int64_t rows : {59, 60, 61, 95, 96, 97, 193}) check({random_.conv(b_, tensor({rows, 19}), 130, {})});
  for (const int64_t depth : {255, 256, 384, 385, 641, 768, 769, 1536, 1537, 2563}) {
    const ValueId y = random_.conv(b_, tensor({7, depth}), 70, {});
    check({activation(random_.binary(b_, BinaryKind::kAdd, y, tensor({7, 70})))});
  }
  check({random_.conv(b_, tensor({13, 300}), 200, {})});
  expect_float_digest("c52ceebbaf0b0806");
}

TEST_P(ConvolutionTest, TakesAnyWindowAndGroups) {
  for (int i = 0; i < 150; ++i) {
    const int64_t rank = random_.pick({1, 2, 2, 3});
    const Shape sizes = random_sizes(rank, rank == 3 ? 4 : 11);
    const int64_t groups = random_.pick({1, 1, 2, 3});
    const ValueId x = image(sizes, groups * random_.pick({1, 2, 3, 5, 17}));
    const Window window = random_window(sizes, rank == 3 ? 2 : 4);
    check({random_.conv(b_, x, groups * random_.pick({1, 4, 9, 18}), window, groups)});
  }
  expect_float_digest("8eed879f5114bf7c");
}

TEST_P(ConvolutionTest, DepthwiseTakesAnyWindowAndChannels) {
  for (int i = 0; i < 120; ++i) {
    const Shape sizes = random_sizes(random_.pick({1, 2, 2}), 10);
    const int64_t channels = random_.pick({1, 3, 4, 7, 8, 15, 16, 17, 33, 63, 64, 65, 130});
    const ValueId x = image(sizes, channels);
    const ValueId y = random_.conv(b_, x, channels, random_window(sizes, 6), channels);
    check({i % 2 == 0 ? y : activation(y)});
  }
  for (const int64_t width : {7, 8, 9, 31, 32, 33, 63, 64, 65, 131}) {
    for (const int64_t stride : {1, 2}) {
      for (const int64_t size : {3, 5}) {
        check({random_.conv(b_, tensor({1, 15, width, 19}), 19, Window::of({size, size}, stride, width % 3), 19)});
      }
    }
  }
  expect_float_digest("b8d9ec8f085c8bbd");
}

TEST_P(ConvolutionTest, TransposedTakesAnyWindowAndGroups) {
  for (int i = 0; i < 100; ++i) {
    const int64_t groups = random_.pick({1, 1, 2});
    Shape sizes(random_.pick({1, 2, 2, 3}));
    for (int64_t& size : sizes) size = random_.integer(3, sizes.size() == 3 ? 3 : 7);
    Window window = random_window(sizes, sizes.size() == 3 ? 2 : 4);
    for (int64_t& pad : window.pads_before) pad = random_.integer(-2, 1);
    for (int64_t& pad : window.pads_after) pad = random_.integer(-2, 1);
    const ValueId x = image(sizes, groups * random_.pick({1, 3, 8}));
    ValueId y = random_.conv_transpose(b_, x, groups * random_.pick({1, 5, 17}), window, groups);
    if (i % 3 == 0) y = random_.binary(b_, i % 2 == 0 ? BinaryKind::kAdd : BinaryKind::kMul, y, tensor(b_.shape(y)));
    check({i % 4 == 0 ? activation(y) : y});
  }
  expect_float_digest("9f3aca520a622819");
}

TEST_P(ConvolutionTest, FusesWhatFollowsWithAnyOperand) {
  for (int i = 0; i < 60; ++i) {
    const int64_t channels = random_.pick({1, 5, 16, 70});
    const ValueId x = tensor({2, 5, 6, channels});
    ValueId y = random_.conv(b_, x, channels, Window::of({3, 3}, 1, 1), i % 2 == 0 ? 1 : channels);
    for (int64_t count = random_.integer(1, 3); count > 0; --count) {
      const ValueId other =
          tensor(random_.pick<Shape>({b_.shape(x), b_.shape(x), {channels}, {}, {2, 1, 1, channels}}));
      const BinaryKind kind = random_.pick({BinaryKind::kAdd, BinaryKind::kAdd, BinaryKind::kSub, BinaryKind::kMul});
      y = random_.chance(0.5) ? random_.binary(b_, kind, y, other) : random_.binary(b_, kind, other, y);
      if (random_.chance(0.5)) y = activation(y);
    }
    check({y});
  }
  expect_float_digest("02b0a3bd78bfed73");
}

TEST_P(ConvolutionTest, AddsTwoBranchesInEitherOrder) {
  const ValueId x = tensor({1, 6, 6, 8});
  const ValueId first = random_.conv(b_, x, 8, Window::of({1, 1}));
  const ValueId second = random_.conv(b_, activation(x), 8, Window::of({3, 3}, 1, 1));
  check({activation(random_.binary(b_, BinaryKind::kAdd, second, first))});
}

TEST_P(ConvolutionTest, ChainsLayersThroughLargeTensors) {
  // Either way the expanded tensor has half a megabyte.
  const int64_t wide = GetParam() ? 136 : 34;
  for (const int64_t stride : {1, 2}) {
    const ValueId x = tensor({stride, 75, 51, 3});
    ValueId y = activation(random_.conv(b_, x, wide, Window::of({1, 1})));
    y = random_.conv(b_, y, wide, Window::of({3, 3}, stride, stride == 1 ? 1 : 4), wide);
    y = random_.conv(b_, y, 3, Window::of({1, 1}));
    check({stride == 1 ? random_.binary(b_, BinaryKind::kAdd, y, x) : y});
  }
  const ValueId y = random_.conv(b_, tensor({1, 75, 51, 1}), wide, Window::of({3, 3}, 1, 1));
  check({random_.conv(b_, y, 2, Window::of({2, 2}, 3, 3))});
  expect_float_digest("a08815e6eedbca68");
}

using CpuProductTest = CpuTest;

// Identity weights hand each input, plus its bias, to the rescale.
TEST_F(CpuProductTest, RescalesExactlyAtTiesAndAtEveryShift) {
  constexpr int64_t kChannels = 70;
  std::vector<int8_t> identity(kChannels * kChannels);
  for (int64_t c = 0; c < kChannels; ++c) identity[c * kChannels + c] = 1;
  for (int shift = kMinShift; shift <= kMaxShift; ++shift) {
    Requantize to{.result = random_.quantization()};
    std::vector<int32_t> bias;
    for (int64_t c = 0; c < kChannels; ++c) {
      const auto multiplier = static_cast<int32_t>(c % 3 == 0 ? 1 << 16 : random_.integer(1 << 16, (1 << 17) - 1));
      to.rescales.push_back({c == 5 ? 0 : multiplier, shift});
      const double tie = static_cast<double>(random_.integer(-128, 127) - to.result.zero_point()) + 0.5;
      bias.push_back(c % 16 == 7 ? random_.pick({-2'000'000'000, 2'000'000'000})
                                 : static_cast<int32_t>(std::ldexp(tie, shift) / multiplier));
    }
    const ValueId x = input({DType::kInt8, {256, kChannels}, Quantization::per_tensor(1, 0)});
    std::vector<int8_t> ramp(256 * kChannels);
    for (size_t i = 0; i < ramp.size(); ++i) ramp[i] = static_cast<int8_t>(i / kChannels);
    const Tensor values(b_.type(x), Tensor::of({256, kChannels}, ramp).bytes());
    check({b_.add(Conv{.requantize = to}, {x, b_.constant(Tensor::of({kChannels, kChannels}, identity)),
                                           b_.constant(Tensor::of({kChannels}, bias))})},
          {values});
  }
}

TEST_F(CpuProductTest, LargestProductsDoNotSaturate) {
  for (const int weight : {-127, 127}) {
    for (const int value : {-128, 127}) {
      for (const int64_t groups : {1, 32}) {
        const ValueId x = input({DType::kInt8, {1, 4, 4, 32}, Quantization::per_tensor(1, 0)});
        const int64_t depth = 16 * 32 / groups;
        const Tensor weights =
            Tensor::of({32, 4, 4, 32 / groups}, std::vector(32 * depth, static_cast<int8_t>(weight)));
        // The bias leaves 7 of the sum, so an error of one in any product would show.
        const Tensor bias = Tensor::of({32}, std::vector(32, static_cast<int32_t>(7 - depth * weight * value)));
        const Requantize to{Quantization::per_tensor(1, 0), std::vector(32, make_rescale(1))};
        const Tensor values = Tensor::from_integers(b_.type(x), Shape(512, value));
        const Tensor y = check(
            {b_.add(Conv{Window::of({4, 4}), groups, to}, {x, b_.constant(weights), b_.constant(bias)})}, {values});
        EXPECT_THAT(y.to_integers(), testing::Each(7));
      }
    }
  }
}

TEST_F(CpuProductTest, WinogradCoversEveryEdgeOfItsTiles) {
  for (int i = 0; i < 32; ++i) {
    const int64_t least = i % 2 == 0 ? 9 : 23;  // for tiles of 2 and of 4
    const ValueId x = floats({i % 5 == 0 ? 2 : 1, least + i / 2 % 4, least + i / 8, random_.pick({12, 16, 21})});
    const int64_t outputs = i < 4 ? 131 : random_.pick({12, 16, 19});
    ValueId y = random_.conv(b_, x, outputs, Window::of({3, 3}, 1, i % 3));
    if (random_.chance(0.5)) y = b_.add(Binary{BinaryKind::kAdd}, {y, floats(b_.shape(y))});
    if (random_.chance(0.5)) y = b_.add(Clamp{-1, 2}, {y});
    if (random_.chance(0.5)) y = b_.add(Binary{BinaryKind::kMul}, {y, floats(b_.shape(y))});
    check({y});
  }
  check({random_.conv(b_, floats({1, 24, 24, 400}), 12, Window::of({3, 3}, 1, 1))});
  EXPECT_EQ(digest(), "61b83ac5087a9174");
}

TEST_F(CpuProductTest, IntegerWinogradCoversEveryEdgeOfItsTiles) {
  for (int i = 0; i < 24; ++i) {
    const int64_t least = i % 2 == 0 ? 9 : 23;
    const int64_t width = i == 5 ? 70 : least + i / 6;
    const ValueId x = activations(true, {i % 5 == 0 ? 2 : 1, least + i / 2 % 4, width, random_.pick({12, 16, 21})});
    ValueId y = random_.conv(b_, x, i < 2 ? 67 : random_.pick({12, 16, 19}), Window::of({3, 3}, 1, i % 3));
    if (random_.chance(0.5))
      y = random_.binary(b_, BinaryKind::kAdd, random_.table(b_, y), activations(true, b_.shape(y)));
    check({y});
  }
}

// Tiles of 4 hold the sums of 229 channels, and those of one more are too large for them.
TEST_F(CpuProductTest, IntegerWinogradIsExactForTheLargestSums) {
  for (const int64_t channels : {229, 230}) {
    const ValueId x = input({DType::kInt8, {1, 6, 66, channels}, Quantization::per_tensor(1, 0)});
    const Tensor weights = Tensor::of({12, 3, 3, channels}, std::vector<int8_t>(108 * channels, -127));
    const Tensor bias = Tensor::of({12}, std::vector(12, static_cast<int32_t>(7 - 9 * channels * 127 * 128)));
    const Requantize to{Quantization::per_tensor(1, 0), std::vector(12, make_rescale(1))};
    const Tensor values = Tensor::from_integers(b_.type(x), Shape(396 * channels, -128));
    const Tensor y =
        check({b_.add(Conv{Window::of({3, 3}, 1, 1), 1, to}, {x, b_.constant(weights), b_.constant(bias)})}, {values});
    EXPECT_EQ(y.to_integers()[12 * 67], 7);
  }
}

TEST_F(CpuProductTest, MatMulBroadcastsItsLeadingAxes) {
  for (int i = 0; i < 40; ++i) {
    Shape a = random_.pick<Shape>({{}, {3}, {2, 1}, {2, 3}});
    Shape b = random_.pick<Shape>({{}, {3}, {1, 3}, {2, 1}});
    const int64_t depth = random_.pick({1, 7, 40});
    a.insert(a.end(), {random_.pick({1, 5, 13, 100}), depth});
    b.insert(b.end(), {depth, random_.pick({1, 15, 16, 67})});
    const ValueId left = floats(a);
    check({b_.add(MatMul{}, {left, floats(b)})});
  }
  EXPECT_EQ(digest(), "fa8a33ca364466c3");
}

TEST_F(CpuProductTest, WeightsMayBeInputs) {
  check({b_.add(Conv{Window::of({2, 2})}, {floats({1, 5, 5, 3}), floats({4, 2, 2, 3}), floats({4})})});
}

}  // namespace
}  // namespace avocet::cpu
