// Masks, indices, and what is picked or sampled by them.
#include "tests/drivers/cpu/fixture.h"

namespace avocet::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

class CpuIndexingTest : public CpuTest {
 protected:
  // Adds an input, and its value to `given_`.
  ValueId feed(const Tensor& tensor) { return input(given_.emplace_back(tensor).type()); }

  ValueId drawn(DType dtype, const Shape& shape, const std::function<double()>& draw) {
    std::vector<double> values(element_count(shape));
    std::ranges::generate(values, draw);
    return feed(Tensor::from_doubles({dtype, shape}, values));
  }

  // With many ties, and the values that order strangely.
  ValueId awkward(DType dtype, const Shape& shape) {
    return drawn(dtype, shape, [&] {
      return random_.chance(0.9) ? static_cast<double>(random_.integer(-9, 9)) / 2
                                 : random_.pick<double>({-0.0, NAN, kInfinity, -kInfinity, 300, 3e9, -1e19});
    });
  }

  ValueId indices(const Shape& shape, int64_t size, DType dtype = DType::kInt64) {
    return drawn(dtype, shape, [&] { return random_.integer(-size, size - 1); });
  }

  void check_given(const std::vector<ValueId>& outputs, double tolerance = 0) {
    check(outputs, std::exchange(given_, {}), tolerance);
  }

  std::vector<Tensor> given_;
};

TEST_F(CpuIndexingTest, ComparisonsSelectionsAndCastsTakeEveryUsualType) {
  const std::array types{DType::kFloat32, DType::kInt32, DType::kInt64, DType::kUint8, DType::kBool};
  for (const DType dtype : types) {
    for (const Shape& other : {Shape{3, 37}, Shape{37}, Shape{3, 1}}) {
      const ValueId a = awkward(dtype, {3, 37});
      const ValueId b = awkward(dtype, other);
      const ValueId mask = awkward(DType::kBool, random_.pick<Shape>({{2, 3, 1}, {37}}));
      std::vector<ValueId> results{b_.add(Select{}, {mask, a, b}),
                                   b_.add(Select{}, {b_.add(Unary{UnaryKind::kNot}, {mask}), b, a})};
      for (const CompareKind kind : {CompareKind::kEqual, CompareKind::kLess, CompareKind::kLessEqual}) {
        results.insert(results.end(), {b_.add(Compare{kind}, {a, b}), b_.add(Compare{kind}, {b, a})});
      }
      for (const DType to : types) {
        if (to != dtype) results.push_back(b_.add(Cast{to}, {a}));
      }
      using enum BinaryKind;
      for (const BinaryKind kind : {kMin, kMax, kAdd, kSub, kMul}) {
        if (dtype != DType::kBool || kind == kMin || kind == kMax) results.push_back(b_.add(Binary{kind}, {b, a}));
      }
      check_given(results);
    }
  }
}

TEST_F(CpuIndexingTest, ConstantPowersKeepTheirSpecialCases) {
  for (const float exponent : {3.0F, 0.5F, -0.75F, 1.5F}) {
    const ValueId x = feed(Tensor::of<float>({9}, {0, -0.0F, 0.3F, 1, 7, -2, kInfinity, -kInfinity, NAN}));
    check_given({b_.add(Binary{BinaryKind::kPow}, {x, b_.scalar(exponent)})}, 1e-6);
  }
}

TEST_F(CpuIndexingTest, ComputedIndicesGatherAndScatterAlongAnyAxis) {
  for (const DType dtype : {DType::kFloat32, DType::kUint8, DType::kInt64}) {
    for (const int64_t axis : {0, 1, 2}) {
      const Shape shape{4, 9, axis == 1 ? 300 : 5};
      Shape fewer{3, 9, shape[2] - 1};
      fewer[axis] = 11;
      const ValueId x = awkward(dtype, shape);
      const ValueId updates = awkward(dtype, fewer);
      const ValueId places = indices(fewer, shape[axis]);
      const ValueId list = indices({2, 3}, shape[axis], axis == 0 ? DType::kInt32 : DType::kInt64);
      const ValueId repeated = indices({fewer[1], 1}, shape[axis]);
      check_given({b_.add(Gather{axis}, {x, list}), b_.add(GatherElements{axis}, {x, places}),
                   b_.add(Scatter{axis}, {x, places, updates}), b_.add(Scatter{axis}, {x, repeated, updates})});
    }
  }
}

TEST_F(CpuIndexingTest, AnIndexOutOfRangeIsRefused) {
  for (const Op& op : {Op(Gather{}), Op(GatherElements{})}) {
    const ValueId x = awkward(DType::kFloat32, {3});
    const Graph graph = finish({b_.add(op, {x, feed(Tensor::of<int64_t>({2}, {0, -4}))})});
    EXPECT_THAT(test::error_of([&] { test::run_on(*make_driver(2), graph, std::exchange(given_, {})); }),
                testing::HasSubstr("index -4 is outside an axis of 3"));
  }
}

TEST_F(CpuIndexingTest, ExtremesAndRunningSumsFollowTheReferenceThroughTiesAndNan) {
  for (const Shape& shape : {Shape{2, 1, 3}, Shape{5, 70, 1}, Shape{2, 9, 260}}) {
    const ValueId x = awkward(DType::kFloat32, shape);
    const ValueId bytes = awkward(DType::kInt8, shape);
    std::vector<ValueId> results{b_.add(Cumulate{.axis = 1}, {x}),
                                 b_.add(Cumulate{.axis = 1}, {awkward(DType::kInt64, shape)})};
    for (const bool largest : {false, true}) {
      for (const bool last : {false, true}) {
        for (const ValueId operand : {x, bytes}) results.push_back(b_.add(ArgReduce{1, largest, last}, {operand}));
        const auto both = b_.add_node(TopK{1, largest}, {x, b_.integers({last ? shape[1] : shape[1] / 8 + 1})});
        results.insert(results.end(), both.begin(), both.end());
      }
    }
    check_given(results);
  }
}

TEST_F(CpuIndexingTest, SamplesMayLieAnywhere) {
  for (const int64_t channels : {1, 8, 19}) {
    const ValueId x = feed(random_.tensor({.shape = {2, 5, channels == 8 ? 1 : 7, channels}}));
    const ValueId points = awkward(DType::kFloat32, {2, 40, 2});
    const ValueId regions = drawn(DType::kFloat32, {9, 4}, [&] { return random_.real(-2, 9); });
    const ValueId images = drawn(DType::kInt64, {9}, [&] { return random_.integer(0, 1); });
    std::vector<ValueId> results;
    for (const bool first : {false, true}) {
      results.push_back(b_.add(RoiPool{RoiKind::kMeanOfSamples, 2, 3, first ? 0 : 2}, {x, regions, images}));
      for (const Outside outside : {Outside::kZeros, Outside::kBorder}) {
        results.push_back(b_.add(GridSample{first ? Sampling::kLinear : Sampling::kNearest, outside}, {x, points}));
      }
    }
    check_given(results, 1e-5);
  }
  EXPECT_EQ(digest(), "f83edb0c32a5126c");
}

}  // namespace
}  // namespace avocet::cpu
