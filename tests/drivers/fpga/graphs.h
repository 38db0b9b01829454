// Random int8 graphs for the accelerator's tests.
#pragma once

#include "tests/support/random_graph.h"

namespace avocet::fpga {

// Builds a graph layer by layer, with seeded weights.
class GraphMaker {
 public:
  explicit GraphMaker(uint32_t seed = 1) : random(seed) {}

  ValueId input(Shape shape);
  ValueId conv(ValueId x, int64_t channels, int64_t kernel = 1, int64_t stride = 1, int64_t groups = 1);
  ValueId depthwise(ValueId x, int64_t kernel, int64_t stride = 1);
  ValueId add(ValueId a, ValueId b) { return random.binary(builder, BinaryKind::kAdd, a, b); }
  ValueId global_pool(ValueId x, PoolKind kind = PoolKind::kAverage);
  ValueId reshape(ValueId x, const Shape& shape) { return builder.add(Reshape{}, {x, builder.integers(shape)}); }
  ValueId slice(ValueId x, int64_t axis, int64_t begin, int64_t end, int64_t step = 1);
  ValueId gather(ValueId x, const std::vector<int64_t>& channels);
  ValueId shuffle(ValueId x, int64_t groups);
  ValueId transpose(ValueId x, Shape permutation) { return builder.add(Transpose{std::move(permutation)}, {x}); }
  ValueId resize(ValueId x, const Resize& op, const Shape& sizes) {
    return builder.add(op, {x, builder.integers(sizes)});
  }

  // A table first brings `b` to the scale of `a`.
  ValueId extremum(BinaryKind kind, ValueId a, ValueId b);
  ValueId upsample(ValueId x, int64_t down, int64_t across);

  // Tables first bring the others to the scale of the first.
  ValueId concat(std::vector<ValueId> parts, std::optional<int64_t> axis = {});

  // Their results spread over much of int8.
  ValueId product(ValueId a, ValueId b);
  ValueId softmax(ValueId x, int64_t axis);

  int64_t channels(ValueId x) const { return builder.shape(x).back(); }
  Graph finish(const std::vector<ValueId>& outputs);

  test::Random random;
  Builder builder;

 private:
  int inputs_ = 0;
};

// Up to `layers` layers of every kind, with branches and several outputs, on an image of up to `side` by `side`.
Graph random_graph(uint32_t seed, int64_t layers, int64_t side, int64_t channels);

// The real architectures, at 224 by 224 unless `side` says otherwise.
Graph resnet(const std::vector<int>& repeats, bool bottleneck, int64_t side = 224);
Graph mobilenet_v1(int64_t side = 224);
Graph mobilenet_v2(int64_t side = 224);
Graph yolo_v3(int64_t height, int64_t width);

}  // namespace avocet::fpga
