#include <numeric>

#include "tests/drivers/cpu/fixture.h"

namespace avocet::cpu {
namespace {

class CpuMovementTest : public CpuTest {
 protected:
  // Of one to four axes, one of them long, and of any element size.
  ValueId any_tensor() {
    Shape shape(random_.integer(1, 4));
    for (int64_t& size : shape) size = random_.integer(1, 5);
    shape[random_.chance(0.5) ? shape.size() - 1 : any_axis(shape)] = random_.integer(6, 140);
    return input({random_.pick({DType::kInt8, DType::kInt8, DType::kInt16, DType::kFloat32, DType::kInt64}), shape});
  }

  int64_t any_axis(const Shape& shape) { return random_.integer(0, std::ssize(shape) - 1); }

  void check_exactly(ValueId result) { check({result}, {}, 0); }
};

TEST_F(CpuMovementTest, TransposesInAnyOrder) {
  for (int i = 0; i < 150; ++i) {
    const ValueId x = any_tensor();
    Shape order(b_.shape(x).size());
    std::iota(order.begin(), order.end(), 0);
    for (int64_t& axis : order) std::swap(axis, order[any_axis(order)]);
    check_exactly(b_.add(Transpose{order}, {x}));
  }
  for (const bool integer : {false, true}) {
    for (const int64_t channels : {2, 3, 4, 70}) {
      check_exactly(b_.add(Transpose{{0, 2, 3, 1}}, {activations(integer, {2, channels, 19, 37})}));
      check_exactly(b_.add(Transpose{{0, 3, 1, 2}}, {activations(integer, {2, 19, 37, channels})}));
    }
  }
}

TEST_F(CpuMovementTest, SlicesWithAnyStep) {
  for (int i = 0; i < 150; ++i) {
    const ValueId x = any_tensor();
    Slice op;
    Shape starts;
    Shape ends;
    for (int64_t axis = 0; axis < b_.type(x).rank(); ++axis) {
      if (random_.chance(0.4)) continue;
      op.axes.push_back(axis);
      op.steps.push_back(random_.pick({1, 1, 2, 3, -1, -2}));
      const int64_t margin = random_.integer(0, b_.shape(x)[axis] / 2);
      starts.push_back(op.steps.back() > 0 ? margin : -1 - margin);
      ends.push_back(op.steps.back() > 0 ? random_.pick({-1, 1000}) : -1000);
    }
    check_exactly(b_.add(op, {x, b_.integers(starts), b_.integers(ends)}));
  }
}

TEST_F(CpuMovementTest, PadsAndCropsInEveryMode) {
  for (int i = 0; i < 120; ++i) {
    const ValueId x = any_tensor();
    Shape pads(2 * b_.shape(x).size());
    for (size_t side = 0; side < pads.size(); ++side) pads[side] = random_.pick({0, 0, 1, 3, side == 0 ? -1 : 0});
    check_exactly(b_.add(Pad{static_cast<PadMode>(i % 4), -7}, {x, b_.integers(pads)}));
  }
}

TEST_F(CpuMovementTest, GathersAlongAnyAxis) {
  for (int i = 0; i < 80; ++i) {
    const ValueId x = any_tensor();
    const int64_t axis = any_axis(b_.shape(x));
    Shape indices(random_.integer(1, 40));
    for (int64_t& index : indices) index = random_.integer(-b_.shape(x)[axis], b_.shape(x)[axis] - 1);
    check_exactly(b_.add(Gather{axis}, {x, b_.integers(indices)}));
  }
}

TEST_F(CpuMovementTest, ShufflesChannelsAsAGatherOrATranspose) {
  for (const bool integer : {false, true}) {
    for (const int64_t groups : {2, 3}) {
      for (const int64_t size : {4, 8, 12, 29, 58}) {
        Shape indices(groups * size);
        for (int64_t c = 0; c < groups * size; ++c) indices[c] = c % groups * size + c / groups;
        check_exactly(b_.add(Gather{2}, {activations(integer, {3, 5, groups * size}), b_.integers(indices)}));
        check_exactly(b_.add(Transpose{{0, 2, 1}}, {activations(integer, {15, groups, size})}));
      }
    }
  }
}

TEST_F(CpuMovementTest, ConcatenatesAndBroadcasts) {
  for (int i = 0; i < 80; ++i) {
    const ValueId x = any_tensor();
    TensorType other = b_.type(x);
    const int64_t axis = any_axis(other.shape);
    other.shape[axis] = random_.pick({0, 1, 1, 9, 70});
    const ValueId y = input(other);
    const ValueId joined = b_.add(Concat{axis}, {x, y, x});
    Shape larger = other.shape[axis] == 1 ? b_.shape(x) : other.shape;
    larger.insert(larger.begin(), 2);
    check({joined, b_.add(Broadcast{}, {y, b_.integers(larger)})}, {}, 0);
  }
}

TEST_F(CpuMovementTest, ResizesUpAndDown) {
  for (int i = 0; i < 100; ++i) {
    const Resize op{static_cast<Interpolation>(i % 2), static_cast<Coordinates>(random_.integer(0, 3)),
                    static_cast<NearestRounding>(random_.integer(0, 3))};
    Shape shape{random_.integer(1, 2)};
    Shape sizes(random_.pick({1, 2, 2, 3}));
    for (int64_t& size : sizes) {
      shape.push_back(random_.integer(1, 6));
      size = random_.chance(0.4) ? 2 * shape.back() : random_.integer(1, 9);
    }
    shape.push_back(random_.pick({1, 3, 16, 21, 69}));
    check({b_.add(op, {activations(i % 4 < 2, shape), b_.integers(sizes)})});
  }
  EXPECT_EQ(digest(), "4b74cc95aa717426");
}

}  // namespace
}  // namespace avocet::cpu
