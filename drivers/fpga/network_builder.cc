#include "drivers/fpga/network_builder.h"

#include <numeric>

#include "drivers/fpga/schedule.h"

namespace avocet::fpga {
namespace {

// These keep every field of an instruction within its bits, and the planner quick.
constexpr int64_t kMaxReach = 4096;  // of a window, its stride or its padding
constexpr int64_t kMaxStepBytes = 1 << 20;
constexpr int64_t kMaxSide = 1 << 20;
constexpr int64_t kMaxPlaneBytes = 1 << 28;

void check_size(const Plane& plane) {
  require(std::max({plane.rows, plane.width, plane.channels}) <= kMaxSide && plane.bytes() <= kMaxPlaneBytes,
          "{} rows of {} pixels of {} channels are past the FPGA's limits of {} for each and {} MiB in all", plane.rows,
          plane.width, plane.channels, kMaxSide, kMaxPlaneBytes >> 20);
}

}  // namespace

Interval View::span() const {
  const auto [lowest, highest] = std::ranges::minmax(channels);
  return {lowest, highest + 1};
}

bool View::is_run() const {
  const auto jumps = [](int64_t channel, int64_t next) { return next != channel + 1; };
  return channels[0] >= 0 && std::ranges::adjacent_find(channels, jumps) == channels.end();
}

Plane plane_of(const Shape& shape) {
  Plane plane;
  if (!shape.empty()) plane.channels = shape.back();
  if (shape.size() >= 4) plane.width = shape[shape.size() - 2];
  plane.rows = element_count(shape) / plane.row_bytes();
  return plane;
}

NetworkBuilder::NetworkBuilder(const isa::Profile& profile, const Graph& graph) : graph_(graph) {
  network_.profile = &profile;
}

void NetworkBuilder::add_input(ValueId value) { place(view(value).plane, isa::Region::kInputs, network_.inputs); }

void NetworkBuilder::add_output(ValueId value) {
  size_t plane = dense(value);
  if (network_.planes[plane].producer == kNone || network_.planes[plane].region != isa::Region::kScratch) {
    plane = select(view(value)).plane;
  }
  network_.planes[plane].must_store = true;
  place(plane, isa::Region::kOutputs, network_.outputs);
}

void NetworkBuilder::place(size_t plane, isa::Region region, std::vector<Interval>& ports) {
  Plane& placed = network_.planes[plane];
  placed.region = region;
  placed.offset = ports.empty() ? 0 : round_up<int64_t>(ports.back().end, isa::kBurstBytes);
  ports.push_back(Interval::of(placed.offset, placed.bytes()));
}

Plane NetworkBuilder::plane_for(ValueId value) const {
  const TensorType& type = graph_.type(value);
  require(type.dtype == DType::kInt8, "it works on {}, and the FPGA only on int8", to_string(type));
  require(element_count(type.shape) > 0, "it has an empty tensor");
  const Plane plane = plane_of(type.shape);
  check_size(plane);
  return plane;
}

Plane NetworkBuilder::plane_for(const View& view) const {
  const Plane& source = network_.planes[view.plane];
  return {.rows = source.rows, .width = source.width, .channels = std::ssize(view.channels)};
}

size_t NetworkBuilder::add_plane(Plane plane) {
  if (plane.storage == kNone) plane.storage = network_.planes.size();
  network_.planes.push_back(plane);
  return network_.planes.size() - 1;
}

const View& NetworkBuilder::view(ValueId value) {
  if (const auto known = views_.find(value); known != views_.end()) return known->second;
  Plane plane = plane_for(value);
  if (const Tensor* tensor = graph_.constant(value)) {
    std::vector<uint8_t>& constants = network_.constants;
    plane.region = isa::Region::kProgram;
    plane.offset = std::ssize(constants);
    constants.insert(constants.end(), tensor->bytes().text().begin(), tensor->bytes().text().end());
    constants.resize(round_up<size_t>(constants.size(), isa::kBurstBytes));
  }
  return views_[value] = whole(add_plane(plane));
}

View NetworkBuilder::whole(size_t plane) const {
  View all{plane, std::vector<int64_t>(network_.planes[plane].channels)};
  std::iota(all.channels.begin(), all.channels.end(), 0);
  return all;
}

Source NetworkBuilder::pointwise(const View& view) const {
  const Plane& plane = network_.planes[view.plane];
  return {view.plane, view.span(), Axis::identity(plane.rows), Axis::identity(plane.width)};
}

Source NetworkBuilder::run_of(ValueId value) {
  if (!view(value).is_run()) dense(value);
  return pointwise(view(value));
}

bool NetworkBuilder::is_whole(const View& view) const {
  return view.is_run() && view.span().size() == network_.planes[view.plane].channels;
}

size_t NetworkBuilder::dense(ValueId value) {
  if (!is_whole(view(value))) bind(value, select(view(value)));
  return view(value).plane;
}

// Scattered channels go through the array, as a convolution whose outputs each have one weight of 1.
View NetworkBuilder::select(const View& from, int64_t fill) {
  const Plane result = plane_for(from);
  if (from.is_run()) return add_layer({.sources = {pointwise(from)}}, result);
  Layer layer{.kind = Kind::kConvolution, .groups = result.channels};
  std::vector<int8_t> weights;
  for (const int64_t channel : from.channels) {
    const int64_t nearby = layer.channel_map.empty() ? 0 : layer.channel_map.back();
    weights.push_back(channel >= 0 ? 1 : 0);
    layer.channel_map.push_back(channel >= 0 ? channel : nearby);
    layer.channels.emplace_back(layer.uniform).bias = channel >= 0 ? 0 : fill;
  }
  layer.weights = Tensor::of({result.channels}, weights);
  layer.sources = {pointwise({from.plane, layer.channel_map})};
  return add_layer(std::move(layer), result);
}

View NetworkBuilder::reshaped(const View& view, Plane as) {
  if (network_.planes[view.plane].width == as.width && std::ssize(view.channels) == as.channels) return view;
  const View all = is_whole(view) ? view : select(view);
  as.storage = network_.planes[all.plane].storage;
  const Plane& home = storage_of(all);
  return whole(home.width == as.width && home.channels == as.channels ? as.storage : add_plane(as));
}

void NetworkBuilder::check_window(const Source& source) const {
  const auto step = [](const Axis& axis) {
    const int64_t overhang = axis.start(axis.output - 1) + (axis.kernel - 1) * axis.dilation - axis.input;
    return std::max({axis.stride, axis.dilation, axis.pad_before, overhang});
  };
  for (const Axis& axis : {source.y, source.x}) {
    if (std::max(step(axis), (axis.kernel - 1) * axis.dilation) > kMaxReach) {
      throw TooLarge(fmt::format("its window, stride or padding is over {} pixels", kMaxReach));
    }
  }
  if (step(source.x) * network_.planes[source.plane].channels > kMaxStepBytes) {
    throw TooLarge(fmt::format("its stride or padding is over {} bytes of a row", kMaxStepBytes));
  }
}

View NetworkBuilder::add_layer(Layer layer, Plane result) {
  check_size(result);
  if (!layer.streamed) std::ranges::for_each(layer.sources, [&](const Source& source) { check_window(source); });
  result.producer = network_.layers.size();
  layer.node = node_;
  layer.result = add_plane(result);
  network_.layers.push_back(std::move(layer));
  const int64_t needed = map_to_fit(network_, result.producer);
  const int64_t capacity = isa::activation_bytes(*network_.profile);
  if (needed <= capacity) return whole(network_.layers.back().result);
  network_.layers.pop_back();
  network_.planes.pop_back();
  throw TooLarge(fmt::format("one pixel of it needs {} KiB on chip, and the {} accelerator has {} KiB",
                             ceil_div<int64_t>(needed, 1024), network_.profile->name, capacity / 1024));
}

Network NetworkBuilder::finish() && {
  for (size_t index = 0; index < network_.layers.size(); ++index) {
    for (const Source& source : network_.layers[index].sources) {
      Plane& plane = network_.planes[source.plane];
      plane.last_reader = index;
      if (plane.storage != source.plane) network_.planes[plane.storage].must_store = true;
    }
  }
  return std::move(network_);
}

}  // namespace avocet::fpga
