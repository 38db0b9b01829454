#include "drivers/fpga/lowering.h"

#include <functional>
#include <numeric>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "drivers/fpga/mapping.h"
#include "drivers/fpga/schedule.h"

namespace avocet::fpga {
namespace {

// These keep every field of an instruction within its bits, and the planner quick.
constexpr int64_t kMaxReach = 4096;  // of a window, its stride or its padding
constexpr int64_t kMaxStepBytes = 1 << 20;
constexpr int64_t kMaxSide = 1 << 20;
constexpr int64_t kMaxPlaneBytes = 1 << 28;

// A value as some channels of a plane.
struct View {
  size_t plane = 0;
  std::vector<int64_t> channels;

  Interval span() const {
    const auto [lowest, highest] = std::ranges::minmax(channels);
    return {lowest, highest + 1};
  }
  bool is_run() const { return std::ranges::is_sorted(channels) && span().size() == std::ssize(channels); }
};

// Images are [..., height, width, channels]. A tensor of lower rank is one pixel wide, so that its rows are short.
Plane plane_of(const Shape& shape) {
  Plane plane;
  if (!shape.empty()) plane.channels = shape.back();
  if (shape.size() >= 4) plane.width = shape[shape.size() - 2];
  plane.rows = element_count(shape) / plane.row_bytes();
  return plane;
}

// The axes of `shape` that a source's y and x follow, or -1.
std::pair<int64_t, int64_t> spatial_axes(const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  return rank >= 4 ? std::pair{rank - 3, rank - 2} : std::pair{std::max<int64_t>(rank - 2, -1), int64_t{-1}};
}

// How `operand` is repeated to fill `result`, if it keeps the channels and some leading axes of the rows.
bool repeats_simply(Shape operand, const Shape& result) {
  operand.insert(operand.begin(), result.size() - operand.size(), 1);
  if (result.empty()) return true;
  const int64_t row_axes = spatial_axes(result).first + 1;
  const auto kept = std::mismatch(operand.begin(), operand.begin() + row_axes, result.begin()).first;
  return operand.back() == result.back() &&
         std::all_of(kept, operand.begin() + row_axes, [](int64_t size) { return size == 1; });
}

std::vector<int64_t> count_to(int64_t end) {
  std::vector<int64_t> numbers(end);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

class Lowering {
 public:
  Lowering(const isa::Profile& profile, const Graph& graph) : graph_(graph) { network_.profile = &profile; }

  void add_input(ValueId value) { place(view(value).plane, isa::Region::kInputs, network_.inputs); }

  // `fusable` says that nothing else needs the node's first operand.
  void add_node(const Node& node, size_t index, bool fusable) {
    node_ = &node;
    node_index_ = index;
    fusable_ = fusable;
    std::visit([this](const auto& op) { lower(op); }, node.op);
  }

  void add_output(ValueId value) {
    size_t plane = dense(value);
    if (network_.planes[plane].producer == kNone || network_.planes[plane].region != isa::Region::kScratch) {
      plane = add_layer({.sources = {pointwise(view(value))}}, value);
    }
    network_.planes[plane].must_store = true;
    place(plane, isa::Region::kOutputs, network_.outputs);
  }

  Network finish() && {
    for (size_t index = 0; index < network_.layers.size(); ++index) {
      for (const Source& source : network_.layers[index].sources) {
        Plane& plane = network_.planes[source.plane];
        plane.last_reader = index;
        if (plane.storage != source.plane) network_.planes[plane.storage].must_store = true;
      }
    }
    return std::move(network_);
  }

 private:
  // A layer needs more activation memory than there is.
  struct TooLarge : Error {
    using Error::Error;
  };

  ValueId operand(size_t index) const { return node_->inputs[index]; }
  ValueId result() const { return node_->outputs[0]; }
  const Shape& shape(ValueId value) const { return graph_.type(value).shape; }
  int64_t zero_point(ValueId value) const { return graph_.type(value).quantization->zero_point(); }

  const Tensor& constant(size_t index, std::string_view what) const {
    const Tensor* tensor = graph_.constant(operand(index));
    require(tensor != nullptr, "its {} are computed while the model runs", what);
    return *tensor;
  }

  void place(size_t index, isa::Region region, std::vector<Interval>& ports) {
    Plane& plane = network_.planes[index];
    plane.region = region;
    plane.offset = ports.empty() ? 0 : round_up<int64_t>(ports.back().end, isa::kBurstBytes);
    ports.push_back(Interval::of(plane.offset, plane.bytes()));
  }

  Plane checked_plane(ValueId value) const {
    const TensorType& type = graph_.type(value);
    require(type.dtype == DType::kInt8, "it works on {}, and the FPGA only on int8", to_string(type));
    require(element_count(type.shape) > 0, "it has an empty tensor");
    const Plane plane = plane_of(type.shape);
    require(std::max({plane.rows, plane.width, plane.channels}) <= kMaxSide && plane.bytes() <= kMaxPlaneBytes,
            "{} is past the FPGA's limits of {} MiB, and of {} rows, columns or channels", to_string(type),
            kMaxPlaneBytes >> 20, kMaxSide);
    return plane;
  }

  size_t add_plane(Plane plane) {
    if (plane.storage == kNone) plane.storage = network_.planes.size();
    network_.planes.push_back(plane);
    return network_.planes.size() - 1;
  }

  View& bind(ValueId value, size_t plane) { return views_[value] = {plane, count_to(network_.planes[plane].channels)}; }

  // A value that no node has made is a constant or an input.
  const View& view(ValueId value) {
    if (const auto known = views_.find(value); known != views_.end()) return known->second;
    Plane plane = checked_plane(value);
    if (const Tensor* tensor = graph_.constant(value)) {
      std::vector<uint8_t>& constants = network_.constants;
      plane.region = isa::Region::kProgram;
      plane.offset = std::ssize(constants);
      constants.insert(constants.end(), tensor->bytes().text().begin(), tensor->bytes().text().end());
      constants.resize(round_up<size_t>(constants.size(), isa::kBurstBytes));
    }
    return bind(value, add_plane(plane));
  }

  Source pointwise(const View& from) const {
    const Plane& plane = network_.planes[from.plane];
    return {from.plane, from.span(), Axis::identity(plane.rows), Axis::identity(plane.width)};
  }

  // Copies any channels of a plane, as a convolution whose outputs each have one weight of 1.
  size_t select(const View& from, ValueId value) {
    Layer layer{.sources = {pointwise(from)}};
    if (std::ranges::adjacent_find(from.channels, [](int64_t a, int64_t b) { return b != a + 1; }) !=
        from.channels.end()) {
      layer.kind = Kind::kConvolution;
      layer.groups = std::ssize(from.channels);
      layer.weights = Tensor::of({layer.groups}, std::vector<int8_t>(layer.groups, 1));
      layer.channel_map = from.channels;
      layer.channels.assign(layer.groups, layer.uniform);
    }
    return add_layer(std::move(layer), value);
  }

  // The plane that holds the value and nothing else.
  size_t dense(ValueId value) {
    const View& from = view(value);
    if (from.is_run() && from.span().size() == network_.planes[from.plane].channels) return from.plane;
    return bind(value, select(from, value)).plane;
  }

  // The value as adjacent channels, which is all that the vector engine can read.
  Source run_of(ValueId value) {
    if (!view(value).is_run()) dense(value);
    return pointwise(view(value));
  }

  void check_window(const Source& source) const {
    for (const Axis& axis : {source.y, source.x}) {
      const int64_t overhang = axis.position(axis.output / axis.repeat - 1, 0) - axis.input;
      const int64_t reach = std::max({(axis.kernel - 1) * axis.dilation, axis.stride, axis.pad_before, overhang});
      if (reach > kMaxReach) throw TooLarge(fmt::format("its window, stride or padding is over {} pixels", kMaxReach));
    }
    const Axis& x = source.x;
    const int64_t overhang = x.position(x.output / x.repeat - 1, x.kernel - 1) - x.input;
    const int64_t step = std::max({x.stride, x.dilation, x.pad_before, overhang});
    if (step * network_.planes[source.plane].channels > kMaxStepBytes) {
      throw TooLarge(fmt::format("its stride or padding is over {} bytes of a row", kMaxStepBytes));
    }
  }

  // Adds a layer whose result is shaped like `value`, if it fits the chip at worst in a stage of its own.
  size_t add_layer(Layer layer, ValueId value) {
    Plane plane = checked_plane(value);
    if (!layer.streamed) std::ranges::for_each(layer.sources, [&](const Source& source) { check_window(source); });
    plane.producer = network_.layers.size();
    layer.node = node_index_;
    layer.result = add_plane(plane);
    Layer& added = network_.layers.emplace_back(std::move(layer));
    const int64_t capacity = isa::activation_bytes(*network_.profile);
    int64_t needed = 0;
    for (const bool may_fold : {true, false}) {
      added.mapping = map_layer(network_, added, may_fold);
      network_.planes.back().must_store = true;
      needed = added.streamed ? 0 : least_memory(network_, plane.producer);
      network_.planes.back().must_store = false;
      if (needed <= (may_fold ? capacity / 4 : capacity)) return added.result;
    }
    network_.layers.pop_back();
    network_.planes.pop_back();
    throw TooLarge(fmt::format("one pixel of it needs {} KiB on chip, and the {} accelerator has {} KiB",
                               ceil_div<int64_t>(needed, 1024), network_.profile->name, capacity / 1024));
  }

  // A view drags its whole plane on chip. If that is too much, its channels are first copied out.
  void add_result(const std::function<Layer()>& make) {
    try {
      bind(result(), add_layer(make(), result()));
    } catch (const TooLarge&) {
      for (const ValueId input : node_->inputs) {
        if (views_.contains(input)) dense(input);
      }
      bind(result(), add_layer(make(), result()));
    }
    made_by_layer_.insert(result());
  }

  // Without a window that looks up or down, a batch is one tall image.
  static Source with_window(Source source, const WindowAxis& y, const WindowAxis& x) {
    if (!Axis{y}.is_identity()) source.y = {y};
    source.x = {x};
    for (Axis* axis : {&source.y, &source.x}) {
      if (axis->kernel == 1) axis->dilation = 1;
      if (axis->output == 1) axis->stride = 1;
    }
    return source;
  }

  Source windowed(const Source& source, const Window& window) const {
    require(window.rank() <= 2, "it has three spatial axes, and the FPGA takes at most two");
    const auto axes = resolve_window(window, shape(operand(0))).axes;
    return window.rank() == 2 ? with_window(source, axes[1], axes[2]) : with_window(source, axes[2], {});
  }

  void lower(const Conv& op) {
    view(operand(0));
    add_result([&] {
      Layer layer{.kind = Kind::kConvolution,
                  .padding = zero_point(operand(0)),
                  .weights = constant(1, "weights"),
                  .groups = op.groups,
                  .range = op.requantize->range()};
      const auto biases = constant(2, "biases").elements<int32_t>();
      for (size_t channel = 0; channel < biases.size(); ++channel) {
        const Rescale rescale = op.requantize->rescales[channel];
        layer.channels.push_back({.bias = biases[channel], .multiplier = rescale.multiplier, .shift = rescale.shift});
      }
      const bool depthwise = op.groups > 1 && op.groups == shape(operand(0)).back() &&
                             op.groups == std::ssize(biases) &&
                             layer.weights.size() <= op.groups * isa::kMaxDepthwiseTaps;
      if (depthwise) layer.kind = Kind::kDepthwise;
      layer.sources = {windowed(depthwise ? run_of(operand(0)) : pointwise(view(operand(0))), op.window)};
      layer.channel_map = view(operand(0)).channels;
      return layer;
    });
  }

  Layer pool_layer(const Pool& op) {
    Layer layer{.kind = Kind::kMax, .sources = {windowed(run_of(operand(0)), op.window)}, .padding = INT8_MIN};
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

  void lower(const Pool& op) {
    try {
      add_result([&] { return pool_layer(op); });
    } catch (const TooLarge&) {
      Layer layer = pool_layer(op);
      const auto is_whole = [](const Axis& axis) {
        return axis.output == 1 && axis.kernel == axis.input && axis.dilation == 1 && axis.pad_before == 0;
      };
      const Source& source = layer.sources[0];
      if (!is_whole(source.x) || !(is_whole(source.y) || source.y.is_identity())) throw;
      layer.streamed = true;
      bind(result(), add_layer(std::move(layer), result()));
    }
  }

  // An operand of a Binary, repeated over the rows and columns that it lacks.
  Source broadcast(ValueId value) {
    const Shape& full = shape(result());
    require(repeats_simply(shape(value), full), "it broadcasts {} to {}, and the FPGA only repeats whole pixels",
            to_string(shape(value)), to_string(full));
    Shape padded = shape(value);
    padded.insert(padded.begin(), full.size() - padded.size(), 1);
    const Plane from = plane_of(padded);
    const Plane to = plane_of(full);
    Source source = from.width == plane_of(shape(value)).width ? run_of(value) : pointwise(reshaped(value, from));
    source.y = Axis::repeating(from.rows, to.rows);
    source.x = Axis::repeating(from.width, to.width);
    return source;
  }

  void lower(const Binary& op) {
    view(operand(0));
    require(op.requantize.has_value(), "the FPGA only adds, subtracts and multiplies quantised tensors");
    const bool swapped = element_count(shape(operand(0))) != element_count(shape(result()));
    require(!swapped || element_count(shape(operand(1))) == element_count(shape(result())),
            "it broadcasts both operands, and the FPGA only one");
    const std::vector<Rescale>& rescales = op.requantize->rescales;
    const int64_t zero_a = zero_point(operand(0));
    const int64_t zero_b = zero_point(operand(1));
    add_result([&] {
      Layer layer{.sources = {broadcast(operand(0)), broadcast(operand(1))}, .range = op.requantize->range()};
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
      if (swapped) {
        std::swap(layer.sources[0], layer.sources[1]);
        std::swap(layer.weight, layer.second_weight);
      }
      return layer;
    });
  }

  void lower(const Table& op) {
    const size_t plane = view(operand(0)).plane;
    if (!fusable_ || !made_by_layer_.contains(operand(0))) {
      add_result([&] { return Layer{.sources = {run_of(operand(0))}, .table = op.entries}; });
      return;
    }
    std::vector<int8_t>& table = network_.layers[network_.planes[plane].producer].table;
    for (int8_t& entry : table) entry = op.entries[entry - INT8_MIN];
    if (table.empty()) table = op.entries;
    bind(result(), plane);
    made_by_layer_.insert(result());
  }

  void lower(const Concat& op) {
    view(operand(0));
    require(op.axis == graph_.type(result()).rank() - 1, "it joins along axis {}, and the FPGA only along the channels",
            op.axis);
    add_result([&] {
      Layer layer;
      for (const ValueId input : node_->inputs) layer.sources.push_back(run_of(input));
      return layer;
    });
  }

  View pick_channels(std::span<const int64_t> indices) {
    const View& from = view(operand(0));
    View picked{.plane = from.plane};
    for (const int64_t index : indices) picked.channels.push_back(from.channels[index]);
    return picked;
  }

  // A copy of the operand's `channels` through a window of one tap. `along` gives that window for an axis.
  void copy_through(const std::function<WindowAxis(int64_t)>& along, std::span<const int64_t> channels,
                    int64_t padding) {
    const Shape& from = shape(operand(0));
    const auto [y, x] = spatial_axes(from);
    for (int64_t axis = 0; axis < y; ++axis) {
      require(Axis{along(axis)}.is_identity(), "it changes the batch, which the FPGA cannot");
    }
    const WindowAxis rows = y >= 0 ? along(y) : WindowAxis{};
    const WindowAxis columns = x >= 0 ? along(x) : WindowAxis{};
    checked_plane(result());
    if (Axis{rows}.is_identity() && Axis{columns}.is_identity()) {
      views_[result()] = pick_channels(channels);
      return;
    }
    require(rows.stride > 0 && columns.stride > 0 && View{0, {channels.begin(), channels.end()}}.is_run(),
            "it reverses an image, or takes every few channels of a part of one");
    add_result([&] {
      run_of(operand(0));
      Source source = pointwise(view(operand(0)));
      source.channels = pick_channels(channels).span();
      return Layer{.sources = {with_window(source, rows, columns)}, .padding = padding};
    });
  }

  void lower(const Slice& op) {
    view(operand(0));
    const Shape& from = shape(operand(0));
    const std::vector<SliceAxis> axes = resolve_slice(op, from, constant(1, "bounds"), constant(2, "bounds"));
    const SliceAxis last = axes.empty() ? SliceAxis{.count = 1} : axes.back();
    std::vector<int64_t> channels = count_to(last.count);
    for (int64_t& channel : channels) channel = last.start + channel * last.step;
    const auto along = [&](int64_t axis) {
      return WindowAxis{
          .input = from[axis], .output = axes[axis].count, .stride = axes[axis].step, .pad_before = -axes[axis].start};
    };
    copy_through(along, channels, 0);
  }

  void lower(const Pad& op) {
    const int64_t channels = std::ssize(view(operand(0)).channels);
    const Shape& from = shape(operand(0));
    const std::vector<int64_t> pads = constant(1, "pads").to_integers();
    require(op.mode == PadMode::kConstant && op.value >= INT8_MIN && op.value <= INT8_MAX,
            "the FPGA only pads with a constant");
    require(!from.empty() && pads[from.size() - 1] == 0 && pads.back() == 0,
            "it pads the channels, and the FPGA only rows and columns");
    const auto along = [&](int64_t axis) {
      return WindowAxis{.input = from[axis], .output = shape(result())[axis], .pad_before = pads[axis]};
    };
    copy_through(along, count_to(channels), static_cast<int64_t>(op.value));
  }

  void lower(const Gather& op) {
    const int64_t channels = std::ssize(view(operand(0)).channels);
    const Tensor& given = constant(1, "indices");
    require(op.axis == graph_.type(operand(0)).rank() - 1 && given.shape().size() == 1,
            "the FPGA only gathers a list of channels");
    checked_plane(result());
    std::vector<int64_t> indices = given.to_integers();
    for (int64_t& index : indices) {
      require(index >= -channels && index < channels, "its index {} is out of range", index);
      if (index < 0) index += channels;
    }
    // A convolution could not read a view with a repeated channel, whose weights would have to be added.
    if (std::set(indices.begin(), indices.end()).size() == indices.size()) {
      views_[result()] = pick_channels(indices);
    } else {
      dense(operand(0));
      bind(result(), select(pick_channels(indices), result()));
    }
  }

  void lower(const Resize& op) {
    view(operand(0));
    const Shape& from = shape(operand(0));
    require(op.interpolation == Interpolation::kNearest && from.size() <= 4,
            "the FPGA only resizes one or two axes, by nearest neighbours");
    const Plane to = checked_plane(result());
    for (size_t axis = 1; axis + 1 < from.size(); ++axis) {
      const int64_t size = shape(result())[axis];
      const std::vector<ResizeTap> taps = resize_taps(op, axis - 1, from[axis], size);
      for (int64_t i = 0; i < size; ++i) {
        require(size % from[axis] == 0 && taps[i].low == i / (size / from[axis]),
                "from {} to {} it does not repeat each pixel equally often, which is all that the FPGA does",
                from[axis], size);
      }
    }
    add_result([&] {
      Source source = run_of(operand(0));
      source.y = Axis::repeating(source.y.input, to.rows);
      source.x = Axis::repeating(source.x.input, to.width);
      return Layer{.sources = {source}};
    });
  }

  // The same bytes as another shape. They pass through DDR, where every plane is dense.
  View reshaped(ValueId value, Plane as) {
    const int64_t channels = as.channels;
    as.storage = network_.planes[dense(value)].storage;
    return {add_plane(as), count_to(channels)};
  }

  void lower(const Reshape& /*op*/) {
    const Plane from = checked_plane(operand(0));
    const Plane to = checked_plane(result());
    View same = from.width == to.width && from.channels == to.channels ? view(operand(0)) : reshaped(operand(0), to);
    views_[result()] = std::move(same);
  }

  template <typename Primitive>
  void lower(const Primitive& /*op*/) {
    fail("the FPGA has no {} operation", primitive_name(node_->op));
  }

  const Graph& graph_;
  Network network_;
  std::unordered_map<ValueId, View> views_;
  std::set<ValueId> made_by_layer_;  // the values that have their planes to themselves
  const Node* node_ = nullptr;
  size_t node_index_ = 0;
  bool fusable_ = false;
};

}  // namespace

std::string refusal(const isa::Profile& profile, const Graph& graph, const Node& node) {
  try {
    Lowering lowering(profile, graph);
    lowering.add_node(node, 0, false);
    lowering.add_output(node.outputs[0]);
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

Network lower(const isa::Profile& profile, const Graph& graph) {
  const Uses uses(graph);
  Lowering lowering(profile, graph);
  for (const Port& port : graph.inputs) lowering.add_input(port.value);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    with_context(describe(node), [&] {
      lowering.add_node(node, index, !node.inputs.empty() && uses.only_reader(node.inputs[0]) == &node);
    });
  }
  for (const Port& port : graph.outputs) lowering.add_output(port.value);
  return std::move(lowering).finish();
}

}  // namespace avocet::fpga
