#include "drivers/fpga/lowering.h"

#include <functional>
#include <set>
#include <utility>

#include "drivers/fpga/comparisons.h"
#include "drivers/fpga/product.h"
#include "drivers/fpga/rearrangement.h"
#include "drivers/fpga/resampling.h"

namespace avocet::fpga {
namespace {

constexpr int64_t kMaxChannelsCompared = 2048;

// The axes of `shape` that a source's y and x follow, or -1.
std::pair<int64_t, int64_t> spatial_axes(const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  return rank >= 4 ? std::pair{rank - 3, rank - 2} : std::pair{std::max<int64_t>(rank - 2, -1), int64_t{-1}};
}

// Whether each row of `result` has its own row of `operand`, or shares one with its neighbours.
bool rows_repeat(const Shape& operand, const Shape& result) {
  const auto end = operand.begin() + spatial_axes(result).first + 1;
  return std::all_of(std::mismatch(operand.begin(), end, result.begin()).first, end,
                     [](int64_t size) { return size == 1; });
}

bool covers_all(const Axis& axis) {
  return axis.output == 1 && axis.kernel == axis.input && axis.dilation == 1 && axis.pad_before == 0;
}

// The permutation that moves one axis to another place, and leaves the others in their order.
Shape moving_axis(int64_t rank, int64_t from, int64_t to) {
  Shape order;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (axis != from) order.push_back(axis);
  }
  order.insert(order.begin() + to, from);
  return order;
}

class Lowering {
 public:
  Lowering(const isa::Profile& profile, NetworkBuilder& builder, const Graph& graph)
      : builder_(builder), graph_(graph), lanes_(profile.vector_lanes) {}

  // `sole_reader` says that nothing else needs the node's first operand.
  void add(const Node& node, bool sole_reader) {
    node_ = &node;
    sole_reader_ = sole_reader;
    std::visit([this](const auto& op) { lower(op); }, node.op);
  }

 private:
  ValueId operand(size_t index) const { return node_->inputs[index]; }
  ValueId result() const { return node_->outputs[0]; }
  const Shape& shape(ValueId value) const { return graph_.type(value).shape; }
  int64_t zero_point(ValueId value) const { return graph_.type(value).quantization->zero_point(); }
  const View& input() { return builder_.view(operand(0)); }

  const Tensor& constant(size_t index, std::string_view what) const {
    const Tensor* tensor = graph_.constant(operand(index));
    require(tensor != nullptr, "its {} are computed while the model runs", what);
    return *tensor;
  }

  // A view brings its whole plane on chip. If that is too much, the first `operands` are copied out of theirs.
  void add_result(const std::function<Layer()>& make, size_t operands = 1) {
    const Plane plane = builder_.plane_for(result());
    try {
      builder_.bind(result(), builder_.add_layer(make(), plane));
    } catch (const TooLarge&) {
      for (size_t index = 0; index < operands; ++index) builder_.dense(operand(index));
      builder_.bind(result(), builder_.add_layer(make(), plane));
    }
    alone_in_plane_.insert(result());
  }

  // The rows and columns of a window. A depth along which it does nothing is more of the batch.
  static std::pair<WindowAxis, WindowAxis> image_axes(const Window& window, const WindowGeometry& geometry) {
    const auto& axes = geometry.axes;
    require(Axis{axes[0]}.is_identity(), "it slides along three spatial axes, and the FPGA along at most two");
    return window.rank() >= 2 ? std::pair{axes[1], axes[2]} : std::pair{axes[2], WindowAxis{}};
  }

  Source windowed(const Source& source, const Window& window) const {
    const auto [y, x] = image_axes(window, resolve_window(window, shape(operand(0))));
    return source.through({y}, {x});
  }

  // A convolution of either kind, without its window.
  Layer weighted(const Requantize& requantize, int64_t groups) {
    Layer layer{.kind = Kind::kConvolution,
                .sources = {builder_.pointwise(input())},
                .padding = zero_point(operand(0)),
                .weights = constant(1, "weights"),
                .groups = groups,
                .channel_map = input().channels,
                .range = requantize.range()};
    const auto biases = constant(2, "biases").elements<int32_t>();
    for (size_t channel = 0; channel < biases.size(); ++channel) {
      const Rescale rescale = requantize.rescales[channel];
      layer.channels.push_back({.bias = biases[channel], .multiplier = rescale.multiplier, .shift = rescale.shift});
    }
    return layer;
  }

  // The view's channels as runs, in the order of their plane.
  static std::vector<Interval> runs_of(const View& view) {
    std::vector<Interval> runs;
    for (const int64_t channel : std::set(view.channels.begin(), view.channels.end())) {
      if (runs.empty() || runs.back().end != channel) runs.push_back({channel, channel});
      ++runs.back().end;
    }
    return runs;
  }

  // Makes a depthwise layer over shuffled channels take them as they lie. Returns where each of its results is then.
  static std::vector<int64_t> follow_shuffle(Layer& layer) {
    std::vector<int64_t> places = layer.channel_map;
    for (int64_t& place : places) place -= layer.sources[0].channels.begin;
    if (std::ranges::is_sorted(places)) return places;
    const std::vector<isa::Channel> channels = layer.channels;
    const int64_t taps = layer.taps();
    std::vector<int8_t> weights(layer.weights.size());
    for (int64_t channel = 0; channel < layer.groups; ++channel) {
      std::copy_n(&layer.weights.elements<int8_t>()[channel * taps], taps, &weights[places[channel] * taps]);
      layer.channels[places[channel]] = channels[channel];
    }
    layer.weights = Tensor::of(layer.weights.shape(), weights);
    std::ranges::sort(layer.channel_map);
    return places;
  }

  // For a result whose layer wrote its channels in another order.
  void bind_places(std::vector<int64_t> places) {
    builder_.bind(result(), {builder_.view(result()).plane, std::move(places)});
  }

  Layer convolution(const Conv& op) {
    const bool depthwise = op.groups > 1 && op.groups == shape(operand(0)).back() &&
                           op.groups == shape(result()).back() &&
                           element_count(shape(operand(1))) <= op.groups * isa::kMaxDepthwiseTaps;
    if (depthwise && runs_of(input()).size() > 1) builder_.dense(operand(0));
    Layer layer = weighted(*op.requantize, op.groups);
    if (depthwise) layer.kind = Kind::kDepthwise;
    layer.sources[0] = windowed(layer.sources[0], op.window);
    return layer;
  }

  void lower(const Conv& op) {
    input();
    std::vector<int64_t> places;
    add_result([&] {
      Layer layer = convolution(op);
      if (layer.kind == Kind::kDepthwise) places = follow_shuffle(layer);
      return layer;
    });
    if (!places.empty()) bind_places(std::move(places));
  }

  void lower(const ConvTranspose& op) {
    input();
    const auto axes = image_axes(op.window, resolve_transposed_window(op.window, shape(operand(0))));
    add_result([&] {
      return add_transposed_convolution(builder_, weighted(*op.requantize, op.groups), axes.first, axes.second);
    });
  }

  Layer pool(const Pool& op) {
    Layer layer{.kind = Kind::kMax, .sources = {windowed(builder_.run_of(operand(0)), op.window)}, .padding = INT8_MIN};
    if (op.kind == PoolKind::kMax) return layer;
    const Rescale rescale = op.requantize->rescales[0];
    require(fits_one_dsp(divide(rescale, layer.taps())), "an average of {} values is finer than the FPGA's multiplier",
            layer.taps());
    layer.kind = Kind::kAverage;
    layer.padding = zero_point(operand(0));
    layer.uniform = {.bias = -layer.padding * layer.taps(), .multiplier = rescale.multiplier, .shift = rescale.shift};
    layer.count_padding = op.count_padding;
    layer.range = op.requantize->range();
    return layer;
  }

  // Few channels leave most lanes idle, but not down the columns, where a row is one run of bytes.
  bool is_quicker_down_first(const Layer& layer) const {
    const Source& source = layer.sources[0];
    const int64_t channels = source.channels.size();
    const int64_t down = ceil_div<int64_t>(source.x.stride * channels * std::max<int64_t>(source.y.kernel, 4), lanes_);
    return source.x.stride > 1 && source.y.output > 1 && 3 * (down + source.x.kernel) <= 2 * layer.taps() &&
           channels <= lanes_ / 2;
  }

  // A maximum over few channels is quicker down the columns and then along the rows, and a large one whose windows
  // overlap the other way round. Returns what is left.
  Layer separate(Layer layer) {
    const Source source = layer.sources[0];
    if (layer.kind == Kind::kMax && is_quicker_down_first(layer)) {
      Plane down = builder_.plane_for(result());
      down.width = source.x.input;
      layer.sources[0].x = Axis::identity(down.width);
      layer.sources[0] = builder_.pointwise(builder_.add_layer(layer, down));
      layer.sources[0].x = source.x;
      return layer;
    }
    const bool pays = source.y.output > 1 && 2 * (source.y.stride * source.x.kernel + source.y.kernel) <= layer.taps();
    if (layer.kind != Kind::kMax || !pays) return layer;
    Plane across = builder_.plane_for(result());
    across.rows = builder_.plane_for(operand(0)).rows;
    layer.sources[0].y = Axis::identity(across.rows);
    layer.sources[0] = builder_.pointwise(builder_.add_layer(layer, across));
    layer.sources[0].y = source.y;
    return layer;
  }

  // A maximum over whole rows of one channel would use one lane, so each row becomes the channels of a pixel.
  View maximum_of_rows() {
    const Plane from = builder_.plane_for(operand(0));
    const Plane home = builder_.storage_of(builder_.whole(builder_.dense(operand(0))));
    const int64_t width = home.channels == from.width ? home.width : 1;
    const View pixels = builder_.reshaped(input(), {from.rows / width, width, from.width});
    return builder_.reshaped(add_channel_maximum(builder_, pixels), builder_.plane_for(result()));
  }

  void lower(const Pool& op) {
    const Source whole = windowed(builder_.pointwise(input()), op.window);
    if (op.kind == PoolKind::kMax && input().channels.size() == 1 && whole.y.is_identity() && covers_all(whole.x) &&
        whole.x.input <= kMaxChannelsCompared) {
      builder_.bind(result(), maximum_of_rows());
      return;
    }
    try {
      add_result([&] { return separate(pool(op)); });
    } catch (const TooLarge&) {
      Layer layer = pool(op);
      const Source& source = layer.sources[0];
      if (!covers_all(source.x) || !(covers_all(source.y) || source.y.is_identity())) throw;
      layer.streamed = true;
      builder_.bind(result(), builder_.add_layer(std::move(layer), builder_.plane_for(result())));
    }
  }

  // An operand, repeated over the rows, columns and channels of the result that it lacks.
  Source broadcast(ValueId value) {
    const Shape& full = shape(result());
    Shape padded = shape(value);
    padded.insert(padded.begin(), full.size() - padded.size(), 1);
    View view;
    if (rows_repeat(padded, full)) {
      builder_.run_of(value);
      view = builder_.reshaped(builder_.view(value), plane_of(padded));
    } else {
      // No window repeats a whole image, so those are written out.
      const Shape strides = broadcast_strides(padded, padded.size());
      std::copy_n(full.begin(), spatial_axes(full).first + 1, padded.begin());
      const auto offsets = [&](size_t axis, int64_t i) { return i * strides[axis]; };
      view = add_rearrangement(builder_, builder_.dense(value), padded, offsets, plane_of(padded));
    }
    const Plane from = plane_of(padded);
    const Plane to = plane_of(full);
    if (from.channels != to.channels) view = builder_.select({view.plane, std::vector(to.channels, view.channels[0])});
    Source source = builder_.pointwise(view);
    source.y = Axis::repeating(from.rows, to.rows);
    source.x = Axis::repeating(from.width, to.width);
    return source;
  }

  void lower(const Broadcast& /*op*/) {
    input();
    add_result([&] { return Layer{.sources = {broadcast(operand(0))}}; });
  }

  // The sources of a Binary. Only the second may repeat, so they are swapped if the first operand does.
  std::pair<std::array<Source, 2>, bool> binary_sources() {
    const auto repeats = [](const Source& source) { return !source.y.is_identity() || !source.x.is_identity(); };
    std::array sources{broadcast(operand(0)), broadcast(operand(1))};
    const bool swapped = repeats(sources[0]);
    if (swapped) std::swap(sources[0], sources[1]);
    if (repeats(sources[0])) {
      sources[0] = builder_.pointwise(builder_.add_layer({.sources = {sources[0]}}, builder_.plane_for(result())));
    }
    return {sources, swapped};
  }

  Layer arithmetic(const Binary& op) {
    const std::vector<Rescale>& rescales = op.requantize->rescales;
    const int64_t zero_a = zero_point(operand(0));
    const int64_t zero_b = zero_point(operand(1));
    const auto [sources, swapped] = binary_sources();
    Layer layer{.sources = {sources[0], sources[1]}, .range = op.requantize->range()};
    if (op.kind == BinaryKind::kMul) {
      layer.kind = Kind::kMultiply;
      layer.weight = -zero_b;
      layer.second_weight = -zero_a;
      layer.uniform = {.bias = zero_a * zero_b, .multiplier = rescales[0].multiplier, .shift = rescales[0].shift};
    } else {
      layer.kind = Kind::kAdd;
      layer.weight = rescales[0].multiplier;
      layer.second_weight = op.kind == BinaryKind::kSub ? -rescales[1].multiplier : rescales[1].multiplier;
      const int64_t bias = -zero_a * layer.weight - zero_b * layer.second_weight;
      layer.uniform = {.bias = bias, .multiplier = 1, .shift = rescales[0].shift};
    }
    if (swapped) std::swap(layer.weight, layer.second_weight);
    return layer;
  }

  Layer extremum(int64_t sign) {
    const auto [a, b] = binary_sources().first;
    return add_extremum(builder_, a, b, sign, builder_.plane_for(result()));
  }

  void lower(const Binary& op) {
    input();
    const bool picks = op.kind == BinaryKind::kMin || op.kind == BinaryKind::kMax;
    require(picks || op.requantize, "the FPGA only does arithmetic on quantised tensors");
    add_result([&] { return picks ? extremum(op.kind == BinaryKind::kMax ? 1 : -1) : arithmetic(op); }, 2);
  }

  void lower(const Table& op) {
    if (!sole_reader_ || !alone_in_plane_.contains(operand(0))) {
      add_result([&] { return Layer{.sources = {builder_.run_of(operand(0))}, .table = op.entries}; });
      return;
    }
    std::vector<int8_t>& table = builder_.producer(input()).table;
    for (int8_t& entry : table) entry = op.entries[entry - INT8_MIN];
    if (table.empty()) table = op.entries;
    builder_.bind(result(), input());
    alone_in_plane_.insert(result());
  }

  void lower(const MatMul& op) {
    builder_.plane_for(result());
    require(op.requantize.has_value(), "the FPGA only does arithmetic on quantised tensors");
    const auto factor = [&](ValueId value) { return Factor{builder_.dense(value), shape(value), zero_point(value)}; };
    const Factor a = factor(operand(0));
    builder_.bind(result(), add_product(builder_, a, factor(operand(1)), *op.requantize, shape(result())));
  }

  // The operand with an axis as its channels, and the other axes in their order.
  View along_channels(int64_t axis) {
    const int64_t rank = graph_.type(operand(0)).rank();
    const size_t plane = builder_.dense(operand(0));
    return builder_.adjacent(add_transposition(builder_, plane, shape(operand(0)), moving_axis(rank, axis, rank - 1)));
  }

  void lower(const Softmax& op) {
    const View x = along_channels(op.axis);
    const View y = builder_.add_layer(add_softmax(builder_, x, op), builder_.plane_for(x));
    Shape moved = shape(result());
    std::rotate(moved.begin() + op.axis, moved.begin() + op.axis + 1, moved.end());
    const int64_t rank = std::ssize(moved);
    builder_.bind(result(), add_transposition(builder_, y.plane, moved, moving_axis(rank, rank - 1, op.axis)));
  }

  void lower(const ArgReduce& op) { builder_.bind(result(), add_arg_reduction(builder_, along_channels(op.axis), op)); }

  // Each operand is a range of every row, where a row is all that lies within the axis.
  View join_in_memory(int64_t axis) {
    const int64_t rows = element_count(std::span(shape(result())).first(axis));
    const int64_t row_bytes = element_count(shape(result())) / rows;
    std::vector<size_t> planes;
    std::vector<Box> boxes;
    int64_t first = 0;
    for (const ValueId part : node_->inputs) {
      const int64_t bytes = element_count(shape(part)) / rows;
      boxes.push_back({.source = planes.size(), .to = first, .strides = {{rows, bytes, row_bytes}, {bytes, 1, 1}}});
      planes.push_back(builder_.dense(part));
      first += bytes;
    }
    return add_boxes(builder_, planes, std::move(boxes), builder_.plane_for(result()));
  }

  void lower(const Concat& op) {
    builder_.plane_for(result());
    if (op.axis != graph_.type(result()).rank() - 1) {
      builder_.bind(result(), join_in_memory(op.axis));
      return;
    }
    // Shuffled channels that lie in a few runs are copied as they lie, which saves putting them in order.
    constexpr size_t kMostRuns = 4;
    std::vector<int64_t> places;
    const auto make = [&] {
      Layer layer;
      places.clear();
      for (const ValueId part : node_->inputs) {
        if (runs_of(builder_.view(part)).size() > kMostRuns) builder_.dense(part);
        const View& view = builder_.view(part);
        const size_t first = places.size();
        int64_t place = std::ssize(places);
        places.resize(first + view.channels.size());
        for (const Interval run : runs_of(view)) {
          layer.sources.emplace_back(builder_.pointwise(view)).channels = run;
          for (size_t i = 0; i < view.channels.size(); ++i) {
            const int64_t channel = view.channels[i];
            if (channel >= run.begin && channel < run.end) places[first + i] = place + channel - run.begin;
          }
          place += run.size();
        }
      }
      return layer;
    };
    add_result(make, node_->inputs.size());
    bind_places(std::move(places));
  }

  // Index i of each axis of `sizes` takes the operand's index(axis, i) on that axis, or `fill` if that is -1.
  void pick(const Shape& sizes, const std::function<int64_t(size_t, int64_t)>& index, int64_t fill = 0) {
    const Plane plane = builder_.plane_for(result());
    const Shape strides = row_major_strides(shape(operand(0)));
    const auto offsets = [&](size_t axis, int64_t i) { return index(axis, i) * strides[axis]; };
    builder_.bind(result(), add_rearrangement(builder_, builder_.dense(operand(0)), sizes, offsets, plane, fill));
  }

  // The result is the operand's channels at `indices`, and `fill` where an index is -1, through a window of one tap.
  // `along` gives that window for each axis before the channels.
  void move(const std::vector<int64_t>& indices, const std::function<Axis(int64_t)>& along, int64_t fill = 0) {
    builder_.plane_for(result());
    const auto [y, x] = spatial_axes(shape(operand(0)));
    // A window leaves the batch alone, and goes forwards.
    const size_t last = shape(result()).size() - 1;
    for (int64_t axis = 0; axis <= std::max(y, x); ++axis) {
      if (axis < y ? along(axis).is_identity() : along(axis).stride > 0) continue;
      const auto index = [&](size_t at, int64_t i) {
        return at == last ? indices[i] : index_read(along(static_cast<int64_t>(at)), i);
      };
      pick(shape(result()), index, fill);
      return;
    }
    const Axis rows = y >= 0 ? along(y) : Axis{};
    const Axis columns = x >= 0 ? along(x) : Axis{};
    const auto picked = [&] {
      View view{.plane = input().plane};
      for (const int64_t index : indices) view.channels.push_back(index >= 0 ? input().channels[index] : -1);
      return view;
    };
    // A convolution can read a view only if no two of its weights fall on the same byte.
    const std::set distinct(indices.begin(), indices.end());
    const bool is_view = distinct.size() == indices.size() && !distinct.contains(-1);
    if (!is_view) builder_.dense(operand(0));
    const View channels = is_view ? picked() : builder_.select(picked(), fill);
    if (rows.is_identity() && columns.is_identity()) {
      builder_.bind(result(), channels);
      return;
    }
    add_result([&] {
      const Source source = builder_.pointwise(builder_.adjacent(is_view ? picked() : channels));
      return Layer{.sources = {source.through(rows, columns)}, .padding = fill};
    });
  }

  // What an output of a window of one tap reads, or -1 for padding.
  static int64_t index_read(const Axis& axis, int64_t i) {
    return axis.start(i) >= 0 && axis.start(i) < axis.input ? axis.start(i) : -1;
  }

  void move(const std::function<Axis(int64_t)>& along, int64_t fill = 0) {
    builder_.plane_for(result());
    const int64_t rank = graph_.type(result()).rank();
    const Axis channels = rank > 0 ? along(rank - 1) : Axis{};
    std::vector<int64_t> indices(channels.output);
    for (int64_t i = 0; i < channels.output; ++i) indices[i] = index_read(channels, i);
    move(indices, along, fill);
  }

  void lower(const Slice& op) {
    const Shape& from = shape(operand(0));
    const std::vector<SliceAxis> axes = resolve_slice(op, from, constant(1, "bounds"), constant(2, "bounds"));
    move([&](int64_t axis) {
      const SliceAxis& slice = axes[axis];
      return Axis{{.input = from[axis], .output = slice.count, .stride = slice.step, .pad_before = -slice.start}};
    });
  }

  void lower(const Pad& op) {
    input();
    const std::vector<int64_t> pads = constant(1, "pads").to_integers();
    if (op.mode != PadMode::kConstant) {
      pick(shape(result()),
           [&](size_t axis, int64_t i) { return pad_source(op.mode, shape(operand(0))[axis], pads[axis], i); });
      return;
    }
    require(op.value >= INT8_MIN && op.value <= INT8_MAX, "it pads with {}, which is no int8", op.value);
    const auto along = [&](int64_t axis) {
      return Axis{{.input = shape(operand(0))[axis], .output = shape(result())[axis], .pad_before = pads[axis]}};
    };
    move(along, static_cast<int64_t>(op.value));
  }

  // A linear one blends along the rows and then down the columns.
  Layer resize(const Resize& op, const Axis& y, const Axis& x) {
    const Source source = builder_.run_of(operand(0));
    Plane across = builder_.plane_for(result());
    if (op.interpolation == Interpolation::kNearest || (y.is_identity() && x.is_identity())) {
      check_regular(source.through(y, x), across.rows);
      return {.sources = {source.through(y, x)}};
    }
    if (x.is_identity()) return blend_layer(source.through(y, x));
    across.rows = source.y.input;
    Layer first = blend_layer(source.through({}, x));
    check_regular(first.sources[0], across.rows);
    if (y.is_identity()) return first;
    const Source blended = builder_.pointwise(builder_.add_layer(std::move(first), across));
    return blend_layer(blended.through(y, blended.x));
  }

  void lower(const Resize& op) {
    input();
    builder_.plane_for(result());
    const Shape& from = shape(operand(0));
    require(from.size() == 3 || from.size() == 4, "the FPGA only resizes one or two axes");
    const auto along = [&](size_t axis) {
      return sampled_axis(from[axis], resize_samples(op, axis - 1, from[axis], shape(result())[axis]));
    };
    add_result([&] { return resize(op, along(1), from.size() == 4 ? along(2) : Axis{}); });
  }

  void lower(const Transpose& op) {
    builder_.plane_for(result());
    builder_.bind(result(), add_transposition(builder_, builder_.dense(operand(0)), shape(operand(0)), op.permutation));
  }

  void lower(const Gather& op) {
    input();
    const Tensor& given = constant(1, "indices");
    Shape sizes = shape(operand(0));
    const int64_t size = std::exchange(sizes[op.axis], given.size());
    std::vector<int64_t> indices = given.to_integers();
    for (int64_t& index : indices) {
      require(index >= -size && index < size, "its index {} is out of range", index);
      if (index < 0) index += size;
    }
    if (op.axis == std::ssize(sizes) - 1 && given.shape().size() == 1) {
      move(indices, [&](int64_t axis) { return Axis::identity(sizes[axis]); });
    } else {
      pick(sizes, [&](size_t axis, int64_t i) { return std::cmp_equal(axis, op.axis) ? indices[i] : i; });
    }
  }

  void lower(const Reshape& /*op*/) {
    const Plane plane = builder_.plane_for(result());
    builder_.bind(result(), builder_.reshaped(input(), plane));
  }

  template <typename Primitive>
  void lower(const Primitive& /*op*/) {
    fail("the FPGA has no {} operation", primitive_name(node_->op));
  }

  NetworkBuilder& builder_;
  const Graph& graph_;
  int64_t lanes_;                     // of the vector engine
  std::set<ValueId> alone_in_plane_;  // the values whose layers may still take a table
  const Node* node_ = nullptr;
  bool sole_reader_ = false;
};

}  // namespace

std::string refusal(const isa::Profile& profile, const Graph& graph, const Node& node) {
  try {
    NetworkBuilder builder(profile, graph);
    Lowering(profile, builder, graph).add(node, false);
    builder.add_output(node.outputs[0]);
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

Network lower(const isa::Profile& profile, const Graph& graph) {
  const Uses uses(graph);
  NetworkBuilder builder(profile, graph);
  Lowering lowering(profile, builder, graph);
  for (const Port& port : graph.inputs) builder.add_input(port.value);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    builder.set_node(index);
    with_context(describe(node),
                 [&] { lowering.add(node, !node.inputs.empty() && uses.only_reader(node.inputs[0]) == &node); });
  }
  for (const Port& port : graph.outputs) builder.add_output(port.value);
  return std::move(builder).finish();
}

}  // namespace avocet::fpga
