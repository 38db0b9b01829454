#include "converter/quantiser/channels.h"

#include "converter/passes/lower_quantized.h"
#include "converter/passes/patterns.h"
#include "graph/geometry.h"

namespace avocet::converter {
namespace {

// Calibration keeps a kilobyte for each channel.
constexpr int64_t kMaxChannels = 1 << 13;

// f(g * x) = g * f(x) for any positive g.
bool is_rectifier(const Node& node) {
  if (const auto* unary = node.as<Unary>()) return unary->kind == UnaryKind::kLeakyRelu;
  const auto* clamp = node.as<Clamp>();
  return clamp != nullptr && clamp->min == 0 && clamp->max > 0;
}

// For a node with one operand, the channel that each of the result's is made from.
Shape channel_sources(const Graph& graph, const Node& node) {
  const int64_t count = channel_count(graph, node.inputs[0]);
  const int64_t last = graph.type(node.inputs[0]).rank() - 1;
  const auto constant = [&](size_t operand) { return graph.constant(node.inputs[operand]); };
  if (const auto* gather = node.as<Gather>(); gather != nullptr && gather->axis == last) {
    if (constant(1) == nullptr || constant(1)->shape().size() != 1) return {};
    Shape sources = constant(1)->to_integers();
    for (int64_t& source : sources) source = (source + count) % count;
    return sources;
  }
  if (const auto* slice = node.as<Slice>(); slice != nullptr && std::ranges::count(slice->axes, last) > 0) {
    if (constant(1) == nullptr || constant(2) == nullptr) return {};
    const auto i = std::ranges::find(slice->axes, last) - slice->axes.begin();
    const SliceAxis axis =
        resolve_slice_axis(count, constant(1)->to_integers()[i], constant(2)->to_integers()[i], slice->steps[i]);
    Shape sources = count_up(axis.count);
    for (int64_t& source : sources) source = axis.start + source * axis.step;
    return sources;
  }
  bool keeps = is_rectifier(node) || is_any<Pool, Resize, Slice, Gather, Reshape>(node);
  if (const auto* transpose = node.as<Transpose>()) keeps = transpose->permutation[last] == last;
  if (const auto* pad = node.as<Pad>()) {
    keeps = pad->value == 0 && constant(1) != nullptr && constant(1)->to_integers()[last] == 0;
  }
  return keeps && channel_count(graph, node.outputs[0]) == count ? count_up(count) : Shape{};
}

}  // namespace

bool has_channels(const Graph& graph, ValueId value) {
  const TensorType& type = graph.type(value);
  return type.dtype == DType::kFloat32 && graph.constant(value) == nullptr && type.rank() >= 2 &&
         type.shape.back() > 0 && type.shape.back() <= kMaxChannels;
}

int64_t channel_count(const Graph& graph, ValueId value) {
  return has_channels(graph, value) ? graph.type(value).shape.back() : 1;
}

std::vector<ChannelLink> channel_links(const Graph& graph, const Node& node) {
  const ValueId result = node.outputs[0];
  if (!has_channels(graph, result) || !has_channels(graph, node.inputs[0])) return {};
  std::vector<ChannelLink> links;
  if (!is_any<Concat, Binary>(node)) {
    for (const int64_t from : channel_sources(graph, node)) links.push_back({node.inputs[0], from, std::ssize(links)});
    return links;
  }

  std::vector<ValueId> operands = node.inputs;
  if (const auto* binary = node.as<Binary>()) {
    if (!can_rescale(node) && moved_operands(node) == 0) return {};
    // In a product, the gain follows the features and not the gate that scales them.
    const bool first_is_whole = graph.type(operands[0]).shape == graph.type(result).shape;
    if (binary->kind == BinaryKind::kMul && operands[0] == operands[1]) return {};
    if (binary->kind == BinaryKind::kMul) operands = {operands[first_is_whole ? 0 : 1]};
  }
  const bool joins_channels = is_any<Concat>(node) && node.as<Concat>()->axis == graph.type(result).rank() - 1;
  for (const ValueId operand : operands) {
    const int64_t count = channel_count(graph, operand);
    if (!has_channels(graph, operand) || (!joins_channels && count != channel_count(graph, result))) return {};
    const int64_t offset = joins_channels ? std::ssize(links) : 0;
    for (int64_t c = 0; c < count; ++c) links.push_back({operand, c, offset + c});
  }
  return links;
}

}  // namespace avocet::converter
