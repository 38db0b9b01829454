// What transformers and recurrent networks are made of.
#include "base/softmax.h"
#include "tests/drivers/cpu/fixture.h"

namespace avocet::cpu {
namespace {

using CpuSequenceTest = CpuTest;

TEST_F(CpuSequenceTest, NormalizeTakesAnyAxesAndFinishesItsFollowers) {
  for (const int64_t size : {2, 15, 16, 17, 33, 200, 2065}) {
    for (const Shape& axes : {Shape{3}, Shape{2, 3}, Shape{1}, Shape{1, 3}, Shape{0, 2}, Shape{0, 1, 2, 3}}) {
      Shape shape{2, 7, random_.pick({1, 3, 9}), random_.pick({1, 4})};
      shape[axes[0] == 0 ? 2 : axes[0]] = size;
      const ValueId x = floats(shape);
      const ValueId y = b_.add(Normalize{axes, 1e-2F, random_.chance(0.7)}, {x});
      const ValueId scaled = b_.add(Binary{BinaryKind::kMul}, {y, floats({shape[3]})});
      check({b_.add(Clamp{-1}, {b_.add(Binary{BinaryKind::kAdd}, {x, scaled})})});
    }
  }
  EXPECT_EQ(digest(), "fa09a11681349477");
}

TEST_F(CpuSequenceTest, NormalizeIsNotMisledByALargeMean) {
  for (const int64_t axis : {0, 1}) {
    const Tensor y =
        check({b_.add(Normalize{{axis}}, {floats({2, 2})})}, {Tensor::of<float>({2, 2}, {8191, 8193, 8193, 8191})});
    EXPECT_THAT(y.to_doubles(), testing::ElementsAre(-1, 1, 1, -1));
  }
}

TEST_F(CpuSequenceTest, AttentionIsOneStepAtEverySize) {
  for (const int64_t keys : {1, 7, 33, 70}) {
    for (const int64_t queries : {1, 13, 101}) {
      const int64_t batch = random_.integer(1, 2);
      const int64_t heads = random_.integer(1, 3);
      const int64_t width = random_.pick({1, 8, 19});
      const auto split = [&](int64_t tokens, const Shape& order) {
        return b_.add(Transpose{order}, {floats({batch, tokens, heads, width})});
      };
      const ValueId q = split(queries, {0, 2, 1, 3});
      const ValueId k = split(keys, {0, 2, 3, 1});
      ValueId y = b_.add(Binary{BinaryKind::kMul}, {b_.add(MatMul{}, {q, k}), b_.scalar(0.3F)});
      const auto mask = random_.pick<Shape>({{batch, 1, 1, keys}, {heads, queries, keys}, {queries, 1}});
      y = b_.add(Softmax{3}, {b_.add(Binary{BinaryKind::kSub}, {floats(mask), y})});
      if (random_.chance(0.8)) y = b_.add(MatMul{}, {y, split(keys, {0, 2, 1, 3})});
      check({b_.add(Transpose{{0, 2, 1, 3}}, {y})});
    }
  }
  EXPECT_EQ(digest(), "a4d194cc689e59e5");
}

TEST_F(CpuSequenceTest, AttentionNeverStoresItsScores) {
  const ValueId scores =
      b_.add(MatMul{}, {floats({4, 4096, 16}), b_.add(Transpose{{0, 2, 1}}, {floats({4, 4096, 16})})});
  const size_t whole = b_.type(scores).byte_size();
  const ValueId y = b_.add(MatMul{}, {b_.add(Softmax{2}, {scores}), floats({4, 4096, 16})});
  WeightCache cache;
  EXPECT_LT(make_driver(1)->compile(finish({y}), cache)->estimate().workspace_bytes, whole / 100);
}

TEST_F(CpuSequenceTest, ProductsMayFeedOneAnotherInAnyWay) {
  const auto product = [&](ValueId a, ValueId b) { return b_.add(MatMul{}, {a, b}); };
  const auto square = [&] { return product(floats({5, 5}), floats({5, 5})); };
  const auto turned = [&](ValueId x) { return b_.add(Transpose{{1, 0}}, {x}); };
  const ValueId shared = square();
  check({b_.add(Binary{BinaryKind::kSub}, {square(), square()}), product(square(), square()), product(shared, shared),
         product(turned(square()), turned(square())), product(product(square(), floats({5, 2})), floats({2, 9})),
         product(square(), floats({3, 5, 4})), b_.add(Softmax{0}, {square()})});
}

TEST_F(CpuSequenceTest, IntegerProductsAreExactAtEverySize) {
  for (const int64_t depth : {1, 19, 256, 515}) {
    for (const int64_t columns : {1, 17, 70}) {
      const ValueId a = activations(true, {2, 1, depth > 100 ? 5 : 101, depth});
      const ValueId b = activations(true, {random_.pick({1, 3}), depth, columns});
      check({b_.add(MatMul{Requantize{random_.quantization(), {make_rescale(0.01 / static_cast<double>(depth))}}},
                    {a, b})});
    }
  }
}

// The two halves of the depth cancel but for one product, after a sum that no float could hold.
TEST_F(CpuSequenceTest, IntegerProductsLoseNoBitOfALongSum) {
  std::vector<int8_t> left(1203, -128);
  std::vector<int8_t> right(1203, -127);
  std::fill_n(right.begin(), 601, 127);
  left.back() = 126;
  right.back() = -7;
  const ValueId a = input({DType::kInt8, {1, 1203}, Quantization::per_tensor(1, 127)});
  const ValueId b = input({DType::kInt8, {1203, 1}, Quantization::per_tensor(1, 0)});
  const std::vector<Tensor> given{{b_.type(a), Tensor::of({1203}, left).bytes()},
                                  {b_.type(b), Tensor::of({1203}, right).bytes()}};
  const Requantize to{Quantization::per_tensor(1, 0), {make_rescale(1)}};
  EXPECT_THAT(check({b_.add(MatMul{to}, {a, b})}, given).to_integers(), testing::ElementsAre(7));
}

TEST_F(CpuSequenceTest, IntegerSoftmaxTakesAnyAxis) {
  for (const int64_t size : {1, 2, 33, 130}) {
    for (const Shape& shape : {Shape{70, size, 1}, Shape{2, size, 67}}) {
      Softmax op{1, Requantize{Quantization::per_tensor(1, -128), {make_rescale(random_.real(0.5, 9))}}};
      for (int i = 0; i <= kTopLevel; ++i)
        op.exponentials.push_back(static_cast<int32_t>(kExponentialOne * std::exp(-0.04 * i)));
      check({b_.add(op, {activations(true, shape)})});
    }
  }
}

TEST_F(CpuSequenceTest, RecurrentCellsTakeAnyLengthsInEitherDirection) {
  for (const CellKind kind : {CellKind::kTanh, CellKind::kRelu, CellKind::kGru, CellKind::kLstm}) {
    for (const auto& [batch, hidden] : {std::pair<int64_t, int64_t>{1, 1}, {3, 17}, {13, 9}, {2, 100}}) {
      const int64_t width = gate_count(kind) * hidden;
      Tensor weights = random_.tensor({.shape = {width, hidden}});
      for (float& weight : weights.elements<float>()) weight /= 4;
      Shape lengths(batch, 4);
      for (int64_t n = 1; n < batch; ++n) lengths[n] = random_.integer(0, 4);
      const ValueId gates = floats({4, batch, width});
      const ValueId bias = floats({width});
      const ValueId h = floats({batch, hidden});
      check(b_.add_node(Recurrent{kind, random_.chance(0.5)},
                        {gates, b_.constant(weights), bias, b_.integers(lengths), h, floats({batch, hidden})}));
    }
  }
  EXPECT_EQ(digest(), "108c6ae5705f187f");
}

}  // namespace
}  // namespace avocet::cpu
