#include "drivers/fpga/resampling.h"

#include <numeric>

#include "drivers/fpga/rearrangement.h"

namespace avocet::fpga {
namespace {

constexpr int64_t kMaxPeriod = 64;                // of the patterns that are looked for among samples
constexpr int64_t kMaxSampledRuns = 1 << 17;      // over all rows of a layer
constexpr int64_t kMaxPhaseWeights = 1 << 28;     // bytes
constexpr int64_t kMaxTransposedChannels = 1024;  // whose selection takes their square in weights
constexpr int64_t kWovenRows = 8;
constexpr int64_t kMaxWovenSide = 1 << 20;

int64_t floor_div(int64_t value, int64_t divisor) { return (value - modulo(value, divisor)) / divisor; }

// Covers the samples with few runs, greedily.
std::vector<Outputs> find_runs(std::span<const Sample> samples) {
  std::vector<Outputs> runs;
  std::vector<bool> covered(samples.size());
  for (int64_t first = 0; first < std::ssize(samples); ++first) {
    if (covered[first]) continue;
    Outputs longest{.first = first};
    for (int64_t step = 1; step <= kMaxPeriod && first + step < std::ssize(samples); ++step) {
      const int64_t advance = samples[first + step].input - samples[first].input;
      Outputs run{first, 1, step};
      for (int64_t next = first + step; next < std::ssize(samples) && !covered[next]; next += step) {
        Sample expected = samples[first];
        expected.input += run.count * advance;
        if (samples[next] != expected || run.count * std::max<int64_t>(advance, 1) >= kMaxCount) break;
        ++run.count;
      }
      if (run.count > longest.count) longest = run;
    }
    for (int64_t i = 0; i < longest.count; ++i) covered[first + i * longest.step] = true;
    runs.push_back(longest);
  }
  return runs;
}

// One axis of a transposed convolution. Output o is phase (o + pad) % stride of cell (o + pad) / stride.
struct Phases {
  explicit Phases(const WindowAxis& transposed)
      : axis(transposed), first_cell(floor_div(axis.pad_before, axis.stride)) {}

  int64_t taps() const { return (axis.kernel - 1) * axis.dilation / axis.stride + 1; }
  int64_t cell(int64_t output) const { return floor_div(output + axis.pad_before, axis.stride) - first_cell; }

  // The ordinary window that gives the cells.
  Axis window() const {
    return {{.input = axis.input,
             .output = cell(axis.output - 1) + 1,
             .kernel = taps(),
             .pad_before = taps() - 1 - first_cell}};
  }

  // Where the transposed kernel's tap `k` goes.
  int64_t phase_of(int64_t k) const { return k * axis.dilation % axis.stride; }
  int64_t tap_of(int64_t k) const { return taps() - 1 - k * axis.dilation / axis.stride; }

  // Reads the cells, whose phases lie `channels` apart.
  Axis dealing(int64_t channels) const {
    std::vector<Sample> samples;
    samples.reserve(axis.output);
    for (int64_t output = 0; output < axis.output; ++output) {
      samples.push_back({.input = cell(output), .channel = modulo(output + axis.pad_before, axis.stride) * channels});
    }
    return sampled_axis(window().output, std::move(samples));
  }

  WindowAxis axis;
  int64_t first_cell;
};

// Gives each phase its own output channels, and its own groups.
void split_into_phases(Layer& layer, const Phases& y, const Phases& x) {
  const int64_t phases = y.axis.stride * x.axis.stride;
  const int64_t outputs = std::ssize(layer.channels);
  const int64_t depth = std::ssize(layer.channel_map) / layer.groups;
  const Shape shape{phases * outputs, y.taps(), x.taps(), depth};
  require(element_count(shape) <= kMaxPhaseWeights, "its stride or dilation would take too many weights");
  std::vector<int8_t> weights(element_count(shape));
  std::vector<isa::Channel> channels;
  std::vector<int64_t> channel_map;
  for (int64_t phase = 0; phase < phases; ++phase) {
    channels.insert(channels.end(), layer.channels.begin(), layer.channels.end());
    channel_map.insert(channel_map.end(), layer.channel_map.begin(), layer.channel_map.end());
  }
  const int8_t* from = layer.weights.elements<int8_t>().data();
  for (int64_t output = 0; output < outputs; ++output) {
    for (int64_t tap = 0; tap < y.axis.kernel * x.axis.kernel; ++tap, from += depth) {
      const int64_t ky = tap / x.axis.kernel;
      const int64_t kx = tap % x.axis.kernel;
      const int64_t channel = (y.phase_of(ky) * x.axis.stride + x.phase_of(kx)) * outputs + output;
      std::copy_n(from, depth, &weights[((channel * y.taps() + y.tap_of(ky)) * x.taps() + x.tap_of(kx)) * depth]);
      // The padding is the input's zero point, which the bias must cancel. Sums wrap at 32 bits, so the bias may.
      const int64_t sum = std::accumulate(from, from + depth, int64_t{0});
      channels[channel].bias = static_cast<int32_t>(channels[channel].bias - layer.padding * sum);
    }
  }
  layer.weights = Tensor::of(shape, weights);
  layer.channels = std::move(channels);
  layer.channel_map = std::move(channel_map);
  layer.groups *= phases;
}

// A permutation without axes of size 1, and with axes that stay neighbours joined.
struct Transposition {
  Transposition(const Shape& shape, const Shape& permutation) {
    std::vector<std::pair<int64_t, int64_t>> axes;  // stride and size, in the result's order
    const Shape strides = row_major_strides(shape);
    for (const int64_t axis : permutation) {
      if (shape[axis] == 1) continue;
      if (!axes.empty() && axes.back().first == strides[axis] * shape[axis]) {
        axes.back() = {strides[axis], axes.back().second * shape[axis]};
      } else {
        axes.emplace_back(strides[axis], shape[axis]);
      }
    }
    sizes.resize(axes.size());
    for (const auto& axis : axes) {
      order.push_back(std::ranges::count_if(axes, [&](const auto& other) { return other.first > axis.first; }));
      sizes[order.back()] = axis.second;
    }
  }

  bool is_identity() const { return order.size() <= 1; }

  Shape sizes;  // of the operand
  Shape order;
};

// Puts the axes from the result's last one on into the result's order, as a shuffle of channels, and returns what is
// then left to do. That keeps the last axis.
Transposition shuffle_last_axes(NetworkBuilder& builder, View& view, const Transposition& all) {
  const int64_t first = all.order.back();
  const int64_t channels = element_count(std::span(all.sizes).subspan(first));
  if (channels > kMaxTransposedChannels) throw TooLarge("it shuffles too many channels");
  const Shape strides = row_major_strides(all.sizes);
  Shape sizes(all.sizes.begin(), all.sizes.begin() + first);
  Shape order;
  std::vector<int64_t> picks{0};
  for (const int64_t axis : all.order) {
    order.push_back(axis < first ? axis : std::ssize(sizes));
    if (axis < first) continue;
    sizes.push_back(all.sizes[axis]);
    std::vector<int64_t> longer;
    for (const int64_t pick : picks) {
      for (int64_t i = 0; i < all.sizes[axis]; ++i) longer.push_back(pick + i * strides[axis]);
    }
    picks = std::move(longer);
  }
  const int64_t pixels = element_count(all.sizes) / channels;
  const int64_t width = first > 1 ? all.sizes[first - 1] : 1;
  const Plane& home = builder.storage_of(view);
  view = builder.reshaped(view, home.channels == channels && home.bytes() == pixels * channels
                                    ? Plane{home.rows, home.width, channels}
                                    : Plane{pixels / width, width, channels});
  for (int64_t& pick : picks) pick = view.channels[pick];
  view.channels = std::move(picks);
  return {sizes, order};
}

// [outer, a, b, inner] to [outer, b, a, inner]. The smaller of a and b decides the number of copies.
View swap_axes(NetworkBuilder& builder, const View& view, int64_t outer, int64_t a, int64_t b, int64_t inner) {
  if (std::min(a, b) > kMaxPeriod) throw TooLarge("it swaps two long axes");
  Layer layer;
  if (a <= b) {
    Source source = builder.pointwise(builder.adjacent(builder.reshaped(view, {outer * a, b, inner})));
    for (int64_t row = 0; row < a; ++row) {
      source.y = {{.input = a, .output = 1, .pad_before = -row}};
      layer.sources.push_back(source);
    }
    return builder.add_layer(std::move(layer), {outer, b, a * inner});
  }
  Source source = builder.pointwise(builder.adjacent(builder.reshaped(view, {outer, a, b * inner})));
  std::vector<Sample> samples;
  samples.reserve(b);
  for (int64_t row = 0; row < b; ++row) samples.push_back({.channel = row * inner});
  source.channels = Interval::of(source.channels.begin, inner);
  source.y = sampled_axis(1, std::move(samples));
  layer.sources = {source};
  return builder.add_layer(std::move(layer), {outer * b, a, inner});
}

// With layers that can share a stage with their neighbours. Throws TooLarge if there are none for this permutation.
View transpose_on_chip(NetworkBuilder& builder, View from, Transposition left) {
  if (!left.is_identity() && left.order.back() + 1 != std::ssize(left.order)) {
    left = shuffle_last_axes(builder, from, left);
  }
  if (left.is_identity()) return from;
  if (left.order == Shape{1, 0, 2}) {
    left.sizes.insert(left.sizes.begin(), 1);
  } else if (left.order != Shape{0, 2, 1, 3}) {
    throw TooLarge("it does more than swap two neighbouring axes");
  }
  return swap_axes(builder, from, left.sizes[0], left.sizes[1], left.sizes[2], left.sizes[3]);
}

// [outer, rows, width] to [outer, rows / kWovenRows, width, kWovenRows], as a convolution. The last rows may be short.
size_t weave_rows(NetworkBuilder& builder, size_t plane, int64_t outer, int64_t rows, int64_t width) {
  const View image = builder.reshaped(builder.whole(plane), {outer * rows, width, 1});
  const Axis y{{.input = rows, .output = ceil_div(rows, kWovenRows), .kernel = kWovenRows, .stride = kWovenRows}};
  std::vector<int8_t> weights(kWovenRows * kWovenRows);
  for (int64_t row = 0; row < kWovenRows; ++row) weights[row * kWovenRows + row] = 1;
  Layer layer{.kind = Kind::kConvolution,
              .sources = {builder.pointwise(image).through(y, Axis::identity(width))},
              .weights = Tensor::of({kWovenRows, kWovenRows}, weights),
              .channel_map = image.channels};
  layer.channels.assign(kWovenRows, layer.uniform);
  return builder.add_layer(std::move(layer), {outer * y.output, width, kWovenRows}).plane;
}

// A rearrangement moves only one run of bytes a cycle. So where no neighbours stay together, the array first makes runs
// of the result's last axis. That pays if it can fold several pixels into one.
View transpose_in_memory(NetworkBuilder& builder, size_t plane, const Transposition& all, Plane result) {
  const int64_t last = all.order.back();
  const Shape strides = row_major_strides(all.sizes);
  const int64_t rows = all.sizes[last];
  const int64_t width = strides[last];
  const int64_t outer = result.bytes() / (rows * width);
  const bool weaves = width % 2 == 0 && rows >= kWovenRows && std::max(outer * rows, width) <= kMaxWovenSide;
  const int64_t run = weaves ? kWovenRows : 1;
  if (weaves) plane = weave_rows(builder, plane, outer, rows, width);

  Box others;
  for (int64_t place = std::ssize(all.order) - 2, step = rows; place >= 0; --place) {
    const int64_t axis = all.order[place];
    const int64_t from = axis > last ? strides[axis] * run : strides[axis] / rows * round_up(rows, run);
    others.strides.push_back({all.sizes[axis], from, step});
    step *= all.sizes[axis];
  }
  std::vector<Box> runs{{.strides = {{rows / run, width * run, run}, {run, 1, 1}}}};
  if (const int64_t rest = rows % run; rest > 0)
    runs.push_back({0, (rows - rest) * width, rows - rest, {{rest, 1, 1}}});
  return add_boxes(builder, {&plane, 1}, nest({&others, 1}, runs), result);
}

}  // namespace

Axis sampled_axis(int64_t input, std::vector<Sample> samples) {
  Axis axis{{.input = input, .output = std::ssize(samples)}};
  bool plain = axis.input == axis.output;
  for (int64_t i = 0; plain && i < axis.output; ++i) {
    plain = samples[i].input == i && samples[i].channel == 0 && samples[i].weight == 0;
  }
  if (plain) return axis;
  std::vector<Outputs> runs = find_runs(samples);
  axis.sampling = std::make_shared<Sampling>(Sampling{std::move(samples), std::move(runs)});
  return axis;
}

std::vector<Sample> resize_samples(const Resize& op, size_t spatial_axis, int64_t input, int64_t output) {
  const bool blends = op.interpolation == Interpolation::kLinear;
  std::vector<Sample> samples;
  for (const ResizeTap& tap : resize_taps(op, spatial_axis, input, output)) {
    require(samples.empty() || tap.low >= samples.back().input, "it reverses an image, which the FPGA cannot");
    samples.push_back(
        {.input = tap.low, .reach = blends ? tap.high - tap.low : 0, .weight = blends ? blend_weight(tap.weight) : 0});
  }
  return samples;
}

void check_regular(const Source& source, int64_t rows) {
  if (source.x.runs() > kMaxPeriod && source.x.runs() * rows > kMaxSampledRuns) {
    throw TooLarge(
        fmt::format("its columns follow {} different patterns, too many for {} rows", source.x.runs(), rows));
  }
}

Layer blend_layer(const Source& source) {
  Layer layer{.kind = Kind::kAdd, .sources = {source, source}, .uniform = {.multiplier = 1, .shift = kBlendShift}};
  layer.blends = layer.sources[1].y.reaches = layer.sources[1].x.reaches = true;
  return layer;
}

Layer add_transposed_convolution(NetworkBuilder& builder, Layer taps, const WindowAxis& y, const WindowAxis& x) {
  require(std::max(y.stride, x.stride) <= kMaxPeriod, "its stride is over {}", kMaxPeriod);
  const Phases rows(y);
  const Phases columns(x);
  const int64_t outputs = std::ssize(taps.channels);
  const int64_t images = taps.sources[0].y.input / y.input;
  split_into_phases(taps, rows, columns);
  taps.sources[0] = taps.sources[0].through(rows.window(), columns.window());
  const Plane cells{images * rows.window().output, columns.window().output, std::ssize(taps.channels)};
  Source source = builder.pointwise(builder.add_layer(std::move(taps), cells));
  source.channels = {0, outputs};
  return {.sources = {source.through(rows.dealing(x.stride * outputs), columns.dealing(outputs))}};
}

View add_transposition(NetworkBuilder& builder, size_t plane, const Shape& shape, const Shape& permutation) {
  Shape sizes;
  for (const int64_t axis : permutation) sizes.push_back(shape[axis]);
  try {
    return builder.reshaped(transpose_on_chip(builder, builder.whole(plane), {shape, permutation}), plane_of(sizes));
  } catch (const TooLarge&) {
    return transpose_in_memory(builder, plane, {shape, permutation}, plane_of(sizes));
  }
}

}  // namespace avocet::fpga
