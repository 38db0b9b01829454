#include "tests/drivers/fpga/graphs.h"

#include <numeric>
#include <set>

#include "base/error.h"
#include "base/softmax.h"

namespace avocet::fpga {

ValueId GraphMaker::input(Shape shape) {
  return builder.input(fmt::format("input{}", inputs_++), random.int8_type(std::move(shape)));
}

ValueId GraphMaker::conv(ValueId x, int64_t channels, int64_t kernel, int64_t stride, int64_t groups) {
  const Shape kernels(builder.shape(x).size() - 2, kernel);
  return random.conv(builder, x, channels, Window::of(kernels, stride, kernel / 2), groups);
}

ValueId GraphMaker::depthwise(ValueId x, int64_t kernel, int64_t stride) {
  return conv(x, channels(x), kernel, stride, channels(x));
}

ValueId GraphMaker::global_pool(ValueId x, PoolKind kind) {
  return random.pool(builder, x, kind, Window::of(Shape(builder.shape(x).size() - 2, 0)));
}

ValueId GraphMaker::slice(ValueId x, int64_t axis, int64_t begin, int64_t end, int64_t step) {
  return builder.add(Slice{{axis}, {step}}, {x, builder.integers({begin}), builder.integers({end})});
}

ValueId GraphMaker::gather(ValueId x, const std::vector<int64_t>& channels) {
  return builder.add(Gather{builder.type(x).rank() - 1}, {x, builder.integers(channels)});
}

ValueId GraphMaker::shuffle(ValueId x, int64_t groups) {
  std::vector<int64_t> order;
  order.reserve(channels(x));
  for (int64_t i = 0; i < channels(x); ++i) order.push_back(i % groups * (channels(x) / groups) + i / groups);
  return gather(x, order);
}

ValueId GraphMaker::upsample(ValueId x, int64_t down, int64_t across) {
  return resize(x, {}, {builder.shape(x)[1] * down, builder.shape(x)[2] * across});
}

ValueId GraphMaker::extremum(BinaryKind kind, ValueId a, ValueId b) {
  return builder.add(Binary{kind}, {a, random.table(builder, b, builder.type(a).quantization)});
}

ValueId GraphMaker::concat(std::vector<ValueId> parts, std::optional<int64_t> axis) {
  const TensorType first = builder.type(parts[0]);
  for (ValueId& part : parts) {
    if (builder.type(part).quantization != first.quantization) part = random.table(builder, part, first.quantization);
  }
  return builder.add(Concat{axis.value_or(first.rank() - 1)}, std::move(parts));
}

ValueId GraphMaker::product(ValueId a, ValueId b) {
  const auto offset = [&](ValueId x) { return std::abs(builder.type(x).quantization->zero_point()); };
  const auto depth = static_cast<double>(channels(a));
  const double typical = depth * offset(a) * offset(b) + std::sqrt(depth) * (74 + offset(a)) * (74 + offset(b));
  const Requantize to{Quantization::per_tensor(1, static_cast<int32_t>(random.integer(-20, 20))),
                      {make_rescale(std::max(random.real(50, 100) / typical, kMinRescale))},
                      random.pick({-128, -128, -50})};
  return builder.add(MatMul{to}, {a, b});
}

ValueId GraphMaker::softmax(ValueId x, int64_t axis) {
  const Requantize to{Quantization::per_tensor(1, random.pick({-128, -128, -100})),
                      {make_rescale(random.pick({1.0, random.real(0.5, 2), random.real(2, 30)}))}};
  Softmax op{axis, to};
  const double scale = random.real(0.005, 0.1);
  for (int shortfall = 0; shortfall <= kTopLevel; ++shortfall) {
    op.exponentials.push_back(static_cast<int32_t>(kExponentialOne * std::exp(-scale * shortfall)));
  }
  return builder.add(std::move(op), {x});
}

Graph GraphMaker::finish(const std::vector<ValueId>& outputs) {
  for (const ValueId value : std::set(outputs.begin(), outputs.end()))
    builder.output(fmt::format("output{}", value), value);
  return std::move(builder).finish();
}

namespace {

class RandomGraph : public GraphMaker {
 public:
  RandomGraph(uint32_t seed, int64_t side, int64_t channels) : GraphMaker(seed), side_(side), most_channels_(channels) {
    const int64_t batch = random.chance(0.25) ? random.integer(2, 3) : 1;
    values_.push_back(input({batch, random.integer(1, side), random.integer(1, side), some_channels()}));
  }

  Graph build(int64_t layers) {
    std::vector<ValueId> outputs;
    while (std::ssize(values_) <= layers) {
      const ValueId x = random.chance(0.75) ? values_.back() : values_[random.integer(0, std::ssize(values_) - 1)];
      const ValueId y = random.chance(0.08)   ? unwindowed_from(x)
                        : random.chance(0.55) ? computed_from(x)
                                              : moved_from(x);
      if (builder.producer(y) == nullptr) continue;
      // A value that the next layer does not read would otherwise be dropped.
      if (x != values_.back() && values_.size() > 1) outputs.push_back(values_.back());
      if (random.chance(0.1)) outputs.push_back(y);
      if (random.chance(0.02)) {
        outputs.push_back(builder.add(ArgReduce{random.pick({1, 3, 3}), random.chance(0.5), random.chance(0.5)}, {y}));
      }
      values_.push_back(y);
    }
    outputs.push_back(values_.back());
    return finish(outputs);
  }

 private:
  int64_t some_channels() {
    return std::min(
        random.chance(0.5) ? random.pick({1, 3, 4, 8, 16, 24, 32, 64, 96}) : random.integer(1, most_channels_),
        most_channels_);
  }

  int64_t some_divisor(int64_t number) {
    return std::gcd(number, random.chance(0.5) ? random.integer(2, 12) : random.integer(1, number));
  }

  Window some_window(ValueId x) {
    Window window = Window::of({1, 1});
    const bool same_size = random.chance(0.5);
    for (size_t axis = 0; axis < 2; ++axis) {
      const int64_t kernel = same_size ? random.pick({1, 3, 3, 5}) : random.integer(1, 4);
      window.kernel[axis] = kernel;
      window.dilations[axis] = random.chance(0.15) ? 2 : 1;
      const int64_t reach = (kernel - 1) * window.dilations[axis] + 1;
      window.strides[axis] = same_size ? 1 : random.pick({1, 1, 2, 2, 3});
      window.pads_before[axis] = same_size ? reach / 2 : random.integer(0, reach);
      const int64_t least = std::max<int64_t>(reach - window.pads_before[axis] - builder.shape(x)[axis + 1], 0);
      window.pads_after[axis] = same_size ? reach / 2 : random.integer(least, reach);
    }
    if (random.chance(0.2)) window.rounding = random.pick({WindowRounding::kCeil, WindowRounding::kCeilInside});
    return window;
  }

  // An earlier value with the same image, and if `whole` the same channels; or else x.
  ValueId sibling(ValueId x, bool whole) {
    const Shape& shape = builder.shape(x);
    for (const ValueId other : values_) {
      if (std::equal(shape.begin(), shape.end() - (whole ? 0 : 1), builder.shape(other).begin()) && random.chance(0.6))
        return other;
    }
    return x;
  }

  ValueId other_operand(ValueId x) {
    Shape shape = builder.shape(x);
    if (random.chance(0.6)) return sibling(x, true);
    if (random.chance(0.3)) return global_pool(x);
    for (int64_t axis = random.integer(0, 3); axis < 2; ++axis) shape[axis] = 1;
    if (random.chance(0.5)) shape[2] = 1;
    if (random.chance(0.2)) shape[3] = 1;
    while (shape.size() > 1 && shape[0] == 1 && random.chance(0.5)) shape.erase(shape.begin());
    return random.chance(0.5) ? input(shape) : builder.constant(random.tensor(random.int8_type(shape)));
  }

  ValueId transposed_convolution(ValueId x) {
    Window window = Window::of({random.integer(1, 4), random.integer(1, 4)});
    for (size_t axis = 0; axis < 2; ++axis) {
      window.strides[axis] = builder.shape(x)[axis + 1] > side_ / 2 ? 1 : random.integer(1, 3);
      window.dilations[axis] = random.pick({1, 1, 2});
      window.pads_before[axis] = random.integer(-2, (window.kernel[axis] - 1) / 2);
      window.pads_after[axis] = random.integer(-1, (window.kernel[axis] - 1) / 2);
    }
    const int64_t groups = random.chance(0.6) ? 1 : some_divisor(channels(x));
    return random.conv_transpose(builder, x, groups * ceil_div(some_channels(), 2 * groups), window, groups);
  }

  ValueId computed_from(ValueId x) {
    switch (random.integer(0, 10)) {
      case 0:
        return conv(x, some_channels());
      case 1:
        return random.conv(builder, x, some_channels(), some_window(x));
      case 2: {
        const int64_t groups = some_divisor(channels(x));
        return random.conv(builder, x, groups * ceil_div(some_channels(), groups), some_window(x), groups);
      }
      case 3:
      case 4:
        return random.conv(builder, x, channels(x), some_window(x), channels(x));
      case 5:
        return random.pool(builder, x, random.pick({PoolKind::kMax, PoolKind::kAverage}), some_window(x),
                           random.chance(0.5));
      case 6:
        return random.table(builder, x);
      case 7:
        return transposed_convolution(x);
      case 8:
        return extremum(random.pick({BinaryKind::kMin, BinaryKind::kMax}), x, other_operand(x));
      default: {
        ValueId y = other_operand(x);
        if (random.chance(0.3)) std::swap(x, y);
        return random.binary(builder, random.pick({BinaryKind::kAdd, BinaryKind::kSub, BinaryKind::kMul}), x, y);
      }
    }
  }

  ValueId moved_from(ValueId x) {
    const Shape shape = builder.shape(x);
    switch (random.integer(0, 10)) {
      case 0:
        return shape[3] > most_channels_ ? x : concat({x, sibling(x, false)});
      case 1:
      case 2: {
        const int64_t axis = random.pick({1, 2, 3, 3, 3});
        const int64_t begin = random.integer(0, (shape[axis] - 1) / 2);
        return slice(x, axis, begin, random.integer((begin + shape[axis]) / 2 + 1, shape[axis]),
                     random.pick({1, 1, 2}));
      }
      case 3:
        return shuffle(x, some_divisor(shape[3]));
      case 4: {
        std::vector<int64_t> indices(some_channels());
        for (int64_t& index : indices) index = random.integer(-shape[3], shape[3] - 1);
        return gather(x, indices);
      }
      case 5:
        return upsample(x, random.integer(1, std::clamp<int64_t>(2 * side_ / shape[1], 1, 4)),
                        random.integer(1, std::clamp<int64_t>(2 * side_ / shape[2], 1, 4)));
      case 6: {
        const auto pad = [&](size_t axis) {
          return random.chance(0.3) ? 0 : random.integer(shape[axis] > 2 ? -1 : 0, 2);
        };
        return builder.add(Pad{.value = static_cast<double>(random.integer(-128, 127))},
                           {x, builder.integers({0, pad(1), pad(2), pad(3), 0, pad(1), pad(2), pad(3)})});
      }
      case 7:
      case 8: {
        const Resize op{random.pick({Interpolation::kNearest, Interpolation::kLinear}),
                        random.pick({Coordinates::kAsymmetric, Coordinates::kHalfPixel, Coordinates::kAlignCorners}),
                        random.pick({NearestRounding::kFloor, NearestRounding::kHalfUp})};
        const auto size = [&](int64_t from) { return random.chance(0.2) ? from : random.integer(1, side_); };
        return resize(x, op, {size(shape[1]), size(shape[2])});
      }
      case 9:
        return std::min(shape[1], shape[2]) > 8 ? x : transpose(x, {0, 2, 1, 3});
      default:
        return reshape(x, {shape[0], shape[2], shape[1], shape[3]});
    }
  }

  // The layers that no window describes.
  ValueId unwindowed_from(ValueId x) {
    const Shape shape = builder.shape(x);
    const int64_t axis = random.integer(0, 2);
    const int64_t most = axis == 0 ? 2 : side_;
    switch (random.integer(0, 5)) {
      case 0:
        return softmax(x, random.pick({1, 3, 3}));
      case 1:
        return product(x, input({random.pick<int64_t>({1, shape[0]}), 1, shape[3], some_channels()}));
      case 2:
        return shape[axis] > most ? x : concat({x, sibling(x, true)}, axis);
      case 3:
        return slice(x, axis, -1, -shape[axis] - 1, random.pick({-1, -2}));
      case 4:
        return builder.add(Pad{random.pick({PadMode::kReflect, PadMode::kEdge, PadMode::kWrap})},
                           {x, builder.integers({0, 1, random.integer(0, 2), 0, 0, random.integer(0, 2), 1, 0})});
      default:
        return shape[3] > side_ ? x : transpose(x, random.pick({Shape{0, 3, 1, 2}, Shape{0, 3, 2, 1}}));
    }
  }

  int64_t side_;
  int64_t most_channels_;
  std::vector<ValueId> values_;
};

Graph classify(GraphMaker& g, ValueId x) {
  return g.finish({g.conv(g.reshape(g.global_pool(x), {1, g.channels(x)}), 1000)});
}

}  // namespace

Graph random_graph(uint32_t seed, int64_t layers, int64_t side, int64_t channels) {
  return RandomGraph(seed, side, channels).build(1 + seed % layers);
}

Graph resnet(const std::vector<int>& repeats, bool bottleneck, int64_t side) {
  GraphMaker g;
  ValueId x = g.conv(g.input({1, side, side, 3}), 64, 7, 2);
  x = g.random.pool(g.builder, x, PoolKind::kMax, Window::of({3, 3}, 2, 1));
  for (size_t level = 0; level < repeats.size(); ++level) {
    const int64_t width = 64 << level;
    for (int index = 0; index < repeats[level]; ++index) {
      const int64_t stride = level > 0 && index == 0 ? 2 : 1;
      const ValueId y = bottleneck ? g.conv(g.conv(g.conv(x, width), width, 3, stride), 4 * width)
                                   : g.conv(g.conv(x, width, 3, stride), width, 3);
      x = g.add(y, g.channels(x) == g.channels(y) ? x : g.conv(x, g.channels(y), 1, stride));
    }
  }
  return classify(g, x);
}

Graph mobilenet_v1(int64_t side) {
  GraphMaker g;
  ValueId x = g.conv(g.input({1, side, side, 3}), 32, 3, 2);
  for (const int64_t width : {64, 128, 128, 256, 256, 512, 512, 512, 512, 512, 512, 1024, 1024}) {
    x = g.conv(g.depthwise(x, 3, width > 64 && width != g.channels(x) ? 2 : 1), width);
  }
  return classify(g, x);
}

Graph mobilenet_v2(int64_t side) {
  GraphMaker g;
  ValueId x = g.conv(g.depthwise(g.conv(g.input({1, side, side, 3}), 32, 3, 2), 3), 16);
  for (const int64_t width : {24, 24, 32, 32, 32, 64, 64, 64, 64, 96, 96, 96, 160, 160, 160, 320}) {
    const bool same = width == g.channels(x);
    const ValueId y =
        g.conv(g.depthwise(g.conv(x, 6 * g.channels(x)), 3, same || width == 96 || width == 320 ? 1 : 2), width);
    x = same ? g.add(y, x) : y;
  }
  return classify(g, g.conv(x, 1280));
}

Graph yolo_v3(int64_t height, int64_t width) {
  GraphMaker g;
  const auto leaky = [&](ValueId x, int64_t channels, int64_t kernel, int64_t stride = 1) {
    return g.random.table(g.builder, g.conv(x, channels, kernel, stride));
  };
  ValueId x = leaky(g.input({1, height, width, 3}), 32, 3);
  std::vector<ValueId> levels;
  for (const int repeats : {1, 2, 8, 8, 4}) {
    const int64_t narrow = g.channels(x);
    x = leaky(x, 2 * narrow, 3, 2);
    for (int i = 0; i < repeats; ++i) x = g.add(leaky(leaky(x, narrow, 1), 2 * narrow, 3), x);
    levels.push_back(x);
  }
  std::vector<ValueId> outputs;
  for (const int64_t narrow : {512, 256, 128}) {
    if (!outputs.empty()) x = g.concat({levels.back(), g.upsample(leaky(x, narrow, 1), 2, 2)});
    levels.pop_back();
    x = leaky(x, narrow, 1);
    for (int i = 0; i < 2; ++i) x = leaky(leaky(x, 2 * narrow, 3), narrow, 1);
    outputs.push_back(g.conv(leaky(x, 2 * narrow, 3), 255));
  }
  return g.finish(outputs);
}

}  // namespace avocet::fpga
