#include "drivers/fpga/comparisons.h"

#include "base/softmax.h"

namespace avocet::fpga {
namespace {

constexpr int64_t kMaxSoftmaxLength = 8192;  // its weights take 510 bytes for each element
constexpr int64_t kMaxDirectSearch = 64;     // a search takes the square of its length in weights
constexpr int64_t kSearchGroup = 32;
constexpr OutputRange kZeroOrOne{.min = 0, .max = 1};

// a * weight + b * second_weight + bias, with nothing lost but by saturation.
Layer exact_add(const Source& a, const Source& b, int64_t weight, int64_t second_weight, int64_t bias) {
  Layer layer{.kind = Kind::kAdd, .sources = {a, b}, .weight = weight, .second_weight = second_weight};
  layer.uniform.bias = bias;
  return layer;
}

// Builds layers whose pixels are those of one view.
class Pixelwise {
 public:
  Pixelwise(NetworkBuilder& builder, const View& like) : builder_(builder), plane_(builder.plane_for(like)) {}

  Plane plane(int64_t channels) const { return {plane_.rows, plane_.width, channels}; }
  Source source(const View& view) const { return builder_.pointwise(view); }
  View add(Layer layer, int64_t channels) { return builder_.add_layer(std::move(layer), plane(channels)); }

  // Channel c of the result is the view's channel c / `copies`.
  View repeat(const View& view, int64_t copies) {
    View repeated{.plane = view.plane};
    for (const int64_t channel : view.channels) repeated.channels.insert(repeated.channels.end(), copies, channel);
    return builder_.select(repeated);
  }

  // Exact sums of the channels, in `groups`. The weight's arguments count within a group.
  View mix(const View& view, const std::vector<int64_t>& biases, OutputRange range,
           const std::function<int64_t(int64_t output, int64_t input)>& weight, int64_t groups = 1) {
    const int64_t outputs = std::ssize(biases);
    const int64_t inputs = std::ssize(view.channels) / groups;
    Layer layer{.kind = Kind::kConvolution,
                .sources = {source(view)},
                .weights = Tensor({DType::kInt8, {outputs, inputs}}),
                .groups = groups,
                .channel_map = view.channels,
                .range = range};
    const auto weights = layer.weights.elements<int8_t>();
    for (int64_t output = 0; output < outputs; ++output) {
      layer.channels.emplace_back(layer.uniform).bias = biases[output];
      for (int64_t input = 0; input < inputs; ++input) {
        weights[output * inputs + input] = static_cast<int8_t>(weight(output % (outputs / groups), input));
      }
    }
    return add(std::move(layer), outputs);
  }

  // Each pixel's maximum or minimum, in `copies` channels. In a round of the tournament, one convolution compares
  // neighbours. A winner passes on as two channels, a and the saturated excess, which the next round's weights add up.
  View best(View field, int64_t sign, int64_t copies) {
    int64_t parts = 1;
    int64_t bias = 0;
    const auto part_weight = [sign](int64_t part) { return part == 0 ? 1 : sign; };
    while (std::ssize(field.channels) > parts) {
      // The last of an odd number meets its neighbour again.
      std::vector<int64_t>& channels = field.channels;
      if (std::ssize(channels) / parts % 2 != 0) {
        const std::vector<int64_t> again(channels.end() - 2 * parts, channels.end() - parts);
        channels.insert(channels.end(), again.begin(), again.end());
      }
      const int64_t pairs = std::ssize(channels) / parts / 2;
      std::vector<int64_t> biases;
      for (int64_t pair = 0; pair < pairs; ++pair) biases.insert(biases.end(), {bias, INT8_MIN});
      const auto weight = [&](int64_t output, int64_t input) {
        const bool is_first = input < parts;
        if (output == 0) return is_first ? part_weight(input) : 0;
        return (is_first ? -sign : sign) * part_weight(input % parts);
      };
      field = mix(field, biases, {}, weight, pairs);
      parts = 2;
      bias = -sign * INT8_MIN;
    }
    return mix(field, Shape(copies, bias), {}, [&](int64_t /*copy*/, int64_t part) { return part_weight(part); });
  }

  // A layer that gives `bias` less how far each channel falls short of its pixel's maximum or minimum.
  Layer shortfall(const View& x, int64_t sign, int64_t bias) {
    return exact_add(source(x), source(best(x, sign, std::ssize(x.channels))), sign, -sign, bias);
  }

  // Clears all ones but the first, or the last. The result may have more channels, which are zero.
  View single_out(View marks, bool last) {
    const auto unless_preceded = [last](int64_t own, int64_t other) -> int64_t {
      if (other == own) return 1;
      return (other > own) == last ? -1 : 0;
    };
    const int64_t size = std::ssize(marks.channels);
    if (size <= kMaxDirectSearch) return mix(marks, Shape(size), kZeroOrOne, unless_preceded);
    const int64_t groups = ceil_div(size, kSearchGroup);
    const int64_t padded = groups * kSearchGroup;
    marks.channels.resize(padded, -1);
    marks = builder_.adjacent(marks);
    const View within = mix(marks, Shape(padded), kZeroOrOne, unless_preceded, groups);
    View among = single_out(mix(marks, Shape(groups), kZeroOrOne, one, groups), last);
    among.channels.resize(groups);
    Layer both = exact_add(source(within), source(repeat(among, kSearchGroup)), 1, 1, -1);
    both.range = kZeroOrOne;
    return add(std::move(both), padded);
  }

  static int64_t one(int64_t /*output*/, int64_t /*input*/) { return 1; }

 private:
  NetworkBuilder& builder_;
  Plane plane_;
};

}  // namespace

// max(a, b) = a + relu(b - a), and min(a, b) = a - relu(a - b). Less 128, that ReLU is just what saturation does.
Layer add_extremum(NetworkBuilder& builder, const Source& a, const Source& b, int64_t sign, Plane result) {
  const View excess = builder.add_layer(exact_add(a, b, -sign, sign, INT8_MIN), result);
  return exact_add(a, builder.pointwise(excess), 1, sign, -sign * INT8_MIN);
}

View add_channel_maximum(NetworkBuilder& builder, const View& x) { return Pixelwise(builder, x).best(x, 1, 1); }

// An exponential passes as two bytes, its level and what that leaves. The division is a count: the peak is at least j
// exactly if the sum is at most 2 * dividend / (2 * j - 1), and one output channel tests that for each j.
Layer add_softmax(NetworkBuilder& builder, const View& x, const Softmax& op) {
  const int64_t size = std::ssize(x.channels);
  if (size > kMaxSoftmaxLength) {
    throw TooLarge(fmt::format("its axis has {} elements, and the FPGA takes {}", size, kMaxSoftmaxLength));
  }
  Pixelwise pixels(builder, x);
  Layer to_levels = pixels.shortfall(x, 1, INT8_MAX);
  Layer to_rests = to_levels;
  for (auto exponential = op.exponentials.rbegin(); exponential != op.exponentials.rend(); ++exponential) {
    const int32_t level = exponential_level(*exponential);
    to_levels.table.push_back(static_cast<int8_t>(level + INT8_MIN));
    to_rests.table.push_back(static_cast<int8_t>(*exponential - level * kExponentialLevel));
  }
  const Source levels = pixels.source(pixels.add(std::move(to_levels), size));
  const Source rests = pixels.source(pixels.add(std::move(to_rests), size));
  const View exponentials = pixels.add({.sources = {levels, rests}}, 2 * size);

  std::vector<int64_t> limits;
  for (int64_t peak = 1; peak <= kTopLevel; ++peak) {
    const int64_t most = 2 * softmax_dividend(op.requantize->rescales[0]) / (2 * peak - 1);
    limits.push_back(std::min(most, size * kExponentialOne) + 1 + size * INT8_MIN * kExponentialLevel);
  }
  const View reached = pixels.mix(exponentials, limits, kZeroOrOne, [&](int64_t /*peak*/, int64_t input) {
    return input < size ? -kExponentialLevel : -1;
  });
  const View peak = pixels.mix(reached, {INT8_MIN}, {}, Pixelwise::one);
  return {.kind = Kind::kMultiply,
          .sources = {levels, pixels.source(pixels.repeat(peak, size))},
          .uniform = {int64_t{INT8_MIN} * INT8_MIN, kOverTopLevel.multiplier, kOverTopLevel.shift},
          .weight = -INT8_MIN,
          .second_weight = -INT8_MIN,
          .range = op.requantize->range()};
}

// The winner's channel selects a weight for each byte of its index. No weight is -128, so those of a long axis
// pass as two halves.
View add_arg_reduction(NetworkBuilder& builder, const View& x, const ArgReduce& op) {
  constexpr int64_t kIndexBytes = 3;  // hold the most channels that a plane has
  Pixelwise pixels(builder, x);
  Layer is_best = pixels.shortfall(x, op.largest ? 1 : -1, 1);
  is_best.range = kZeroOrOne;
  const View winner = pixels.single_out(pixels.add(std::move(is_best), std::ssize(x.channels)), op.last_of_ties);
  if (std::ssize(winner.channels) <= kMaxWeight + 1) {
    return pixels.mix(winner, Shape(sizeof(int64_t)), {},
                      [](int64_t byte, int64_t index) { return byte == 0 ? index : 0; });
  }
  const View halves = pixels.mix(winner, Shape(2 * kIndexBytes), {}, [](int64_t half, int64_t index) {
    const int64_t byte = modulo((index >> (half / 2 * 8)) - INT8_MIN, 256) + INT8_MIN;
    return half % 2 == 0 ? byte / 2 : byte - byte / 2;
  });
  return pixels.mix(halves, Shape(sizeof(int64_t)), {},
                    [](int64_t byte, int64_t half) { return half / 2 == byte ? 1 : 0; });
}

}  // namespace avocet::fpga
