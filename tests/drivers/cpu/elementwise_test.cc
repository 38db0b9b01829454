// Element-wise primitives, pools and reductions.
#include "drivers/reference/reference.h"
#include "tests/drivers/cpu/fixture.h"

namespace avocet::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

using CpuElementwiseTest = CpuTest;
using CpuReductionTest = CpuTest;

Tensor list_of(const std::vector<float>& values) { return Tensor::of({std::ssize(values)}, values); }

// Each value is held to its own size, since the fixture's tolerance is a share of the largest.
TEST_F(CpuElementwiseTest, UnaryFunctionsAreAccurateOverTheirWholeRange) {
  std::vector<float> values{0,     -0.0F, 0.5F,  -0.5F,  1.5F,      2.5F,       88.7F,
                            88.8F, -104,  1e30F, -1e30F, kInfinity, -kInfinity, NAN};
  for (int i = 0; i < 1000; ++i) {
    const double fraction = random_.real(-1, 1);
    values.push_back(
        static_cast<float>(std::ldexp(fraction, static_cast<int>(random_.integer(i < 50 ? -135 : -6, 6)))));
  }
  std::string ours;  // the later kinds are the C library's
  for (size_t kind = 0; kind < enum_names<UnaryKind>().size(); ++kind) {
    if (static_cast<UnaryKind>(kind) == UnaryKind::kSin) ours = digest();
    const Unary op{static_cast<UnaryKind>(kind), 0.2F, 0.5F};
    if (op.kind == UnaryKind::kNot) continue;
    const Tensor y = check({b_.add(op, {floats({std::ssize(values)})})}, {list_of(values)});
    // These end in a difference, whose error does not shrink with the result.
    const bool cancels =
        op.kind == UnaryKind::kGelu || op.kind == UnaryKind::kHardSigmoid || op.kind == UnaryKind::kHardSwish;
    for (size_t i = 0; i < values.size(); ++i) {
      const auto expected = static_cast<float>(reference::apply(op, values[i]));
      const float allowed = 1e-6F * std::abs(expected) + (cancels ? 1e-6F : 1e-35F);
      ASSERT_THAT(y.elements<float>()[i],
                  testing::NanSensitiveFloatNear(expected, std::isfinite(allowed) ? allowed : 0))
          << describe(op) << " of " << values[i];
    }
  }
  EXPECT_EQ(ours, "8225cea148e4328d");
}

TEST_F(CpuElementwiseTest, ComparisonsTreatNanAndZerosAsTheReferenceDoes) {
  std::vector<float> a;
  std::vector<float> b;
  const std::vector<float> special{0, -0.0F, 1, -1, kInfinity, -kInfinity, NAN};
  for (const float x : special) {
    a.insert(a.end(), special.size(), x);
    b.insert(b.end(), special.begin(), special.end());
  }
  for (const BinaryKind kind : {BinaryKind::kMin, BinaryKind::kMax, BinaryKind::kPrelu, BinaryKind::kDiv}) {
    check({b_.add(Binary{kind}, {floats({49}), floats({49})})}, {list_of(a), list_of(b)}, 0);
  }
  check({b_.add(Clamp{0, 0.5F}, {floats({49})})}, {list_of(b)}, 0);
  check({b_.add(Pool{.window = Window::of({2})}, {floats({1, 7, 7})})}, {list_of(a).reshaped({1, 7, 7})}, 0);
  for (const ReduceKind kind : {ReduceKind::kMin, ReduceKind::kMax}) {
    for (const int64_t axis : {0, 1}) {
      check({b_.add(Reduce{kind, {axis}}, {floats({7, 7})})}, {list_of(a).reshaped({7, 7})}, 0);
    }
  }
  EXPECT_EQ(digest(), "7e63132f6cb5a4fa");
}

TEST_F(CpuElementwiseTest, BinaryBroadcastsEitherOperand) {
  using enum BinaryKind;
  for (int i = 0; i < 300; ++i) {
    const bool integer = i % 2 == 0;
    const Shape shape{2, 3, random_.integer(1, 4), random_.integer(1, 80)};
    const auto operand = [&] {
      Shape own(shape.begin() + random_.pick({0, 0, 0, 1, 3, 4}), shape.end());
      for (int64_t& size : own) size = random_.chance(0.25) ? 1 : size;
      return activations(integer, own);
    };
    const ValueId a = operand();
    const ValueId b = operand();
    const BinaryKind kind =
        integer ? random_.pick({kAdd, kSub, kMul}) : random_.pick({kAdd, kSub, kMul, kDiv, kMin, kMax, kPrelu});
    check({random_.binary(b_, kind, a, b)}, {}, 0);
  }
  check({b_.add(Binary{kPow}, {floats({70'001}), b_.scalar(2)})}, {}, 0);
  check({b_.add(Binary{kSub}, {floats({3, 701, 33}), floats({3, 1, 33})})}, {}, 0);
}

TEST_F(CpuElementwiseTest, IntegerSumsAndProductsAreExactAtExtremeScales) {
  for (const double factor : {kMinRescale, 1e-3, 0.5, 1.0, 37.0, kMaxRescale}) {
    const AddRescale add = make_add_rescale(factor, factor / 2);
    for (const BinaryKind kind : {BinaryKind::kAdd, BinaryKind::kSub, BinaryKind::kMul}) {
      const Requantize to{random_.quantization(),
                          kind == BinaryKind::kMul ? std::vector{make_rescale(factor)} : std::vector{add.a, add.b}};
      check({b_.add(Binary{kind, to}, {activations(true, {3000}), activations(true, {3000})})});
    }
  }
}

TEST_F(CpuElementwiseTest, IntegerMinAndMaxKeepTheirQuantization) {
  for (const BinaryKind kind : {BinaryKind::kMin, BinaryKind::kMax}) {
    for (const Shape& shape : {Shape{3, 77}, Shape{77}, Shape{3, 1}}) {
      const ValueId a = activations(true, {3, 77});
      check({b_.add(Binary{kind}, {a, input({DType::kInt8, shape, b_.type(a).quantization})})});
    }
  }
}

TEST_F(CpuElementwiseTest, ConversionsAndTablesAreExactAtEveryLength) {
  for (int64_t size = 1; size <= 140; ++size) {
    const ValueId quantized = b_.add(Quantize{random_.quantization()}, {floats({size})});
    const ValueId looked_up = random_.table(b_, activations(true, {size == 140 ? 5000 : size}));
    const ValueId bytes = input({DType::kUint8, {size}});
    check({quantized, looked_up, b_.add(Dequantize{}, {looked_up}), b_.add(Cast{DType::kFloat32}, {bytes})}, {}, 0);
  }
}

TEST_F(CpuElementwiseTest, QuantizeRoundsTiesToEvenAndSaturates) {
  const Tensor y = check({b_.add(Quantize{Quantization::per_tensor(2, -3)}, {floats({9})})},
                         {list_of({1, 3, 5, -1, -3, 1e30F, -kInfinity, NAN, 260})});
  EXPECT_THAT(y.to_integers(), testing::ElementsAre(-3, -1, -1, -3, -5, 127, -128, -3, 127));
}

TEST_F(CpuReductionTest, PoolsTakeAnyWindow) {
  for (int i = 0; i < 200; ++i) {
    Shape shape(random_.pick({1, 2, 2, 3}));
    for (int64_t& size : shape) size = random_.integer(1, shape.size() == 3 ? 4 : 9);
    Window window = random_window(shape, 4);
    window.rounding = random_.pick({WindowRounding::kFloor, WindowRounding::kCeil});
    shape.insert(shape.begin(), 1 + i % 2);
    shape.push_back(random_.pick({1, 3, 8, 17, 64, 67}));
    const ValueId x = activations(random_.chance(0.5), shape);
    const PoolKind kind = random_.pick({PoolKind::kMax, PoolKind::kAverage});
    check({random_.pool(b_, x, kind, window, random_.chance(0.5))});
  }
  for (const bool integer : {false, true}) {
    check({random_.pool(b_, activations(integer, {1, 40, 300, 5}), PoolKind::kAverage, Window::of({0, 0}))});
  }
  EXPECT_EQ(digest(), "db6969b6de81045c");
}

TEST_F(CpuReductionTest, ReductionsAndSoftmaxTakeAnyAxis) {
  for (const int64_t size : {1, 2, 15, 16, 17, 81, 129, 2047, 2065}) {
    for (const int64_t inner : {1, 3, 65}) {
      const ValueId x = floats({3, size, size > 200 ? inner % 4 : inner});
      std::vector<ValueId> results{b_.add(Softmax{1}, {x})};
      for (const ReduceKind kind : {ReduceKind::kSum, ReduceKind::kMean, ReduceKind::kMin, ReduceKind::kMax}) {
        results.push_back(b_.add(Reduce{kind, random_.pick<Shape>({{1}, {1}, {2, 1}, {0, 1}, {0, 2}}), false}, {x}));
      }
      check(results);
    }
  }
  EXPECT_EQ(digest(), "49e85411a12124c3");
}

TEST_F(CpuReductionTest, SoftmaxSurvivesLargeAndMaskedLogits) {
  const Tensor y = check({b_.add(Softmax{0}, {floats({4})})}, {list_of({1000, -kInfinity, 1000, -1000})});
  EXPECT_THAT(y.to_doubles(), testing::ElementsAre(0.5, 0, 0.5, 0));
}

}  // namespace
}  // namespace avocet::cpu
