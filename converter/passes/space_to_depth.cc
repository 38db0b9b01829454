// Exporters spell space-to-depth in many ways: strided slices and a concat, or reshapes around a transpose. Rather than
// match each, this sends the elements' indices through the nodes and looks at where they land.
#include "converter/passes/float_weights.h"
#include "converter/passes/passes.h"

namespace avocet::converter {
namespace {

constexpr int64_t kMaxBlock = 4;
constexpr size_t kMaxNodes = 48;
constexpr int64_t kMaxTracedElements = 1 << 25;

// Follows a convolution's input [N, H, W, C] back to an image [N, H * block, W * block, C / block^2].
class Tracer {
 public:
  Tracer(const Graph& graph, const Uses& uses, const Shape& packed, int64_t block)
      : graph_(graph),
        uses_(uses),
        image_{packed[0], packed[1] * block, packed[2] * block, packed[3] / block / block} {}

  // The value that holds the image, and whether it is channels-first.
  ValueId source() const { return source_.value(); }
  bool is_channels_first() const { return graph_.type(source()).shape != image_; }

  // For each element, its place in the channels-last image. Nothing if the value is made in any other way.
  std::optional<Tensor> trace(ValueId value) {
    if (const auto known = traced_.find(value); known != traced_.end()) return known->second;
    const Shape& shape = graph_.type(value).shape;
    if (shape == image_ || shape == permute(image_, kToChannelsFirst)) return start_at(value);
    const Node* node = uses_.producer[value];
    if (node == nullptr || !is_any<Slice, Concat, Reshape, Transpose>(*node) || ++nodes_ > kMaxNodes)
      return std::nullopt;
    std::vector<Tensor> operands;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const ValueId input = node->inputs[i];
      const std::optional<Tensor> operand = i < moved_operands(*node) ? trace(input) : graph_.values[input].constant;
      if (!operand) return std::nullopt;
      operands.push_back(*operand);
    }
    return traced_[value] = fold_constants(node->op, operands)[0];
  }

 private:
  static constexpr std::array<int64_t, 4> kToChannelsFirst{0, 3, 1, 2};

  std::optional<Tensor> start_at(ValueId value) {
    Shape shape = image_;
    shape[0] = std::max<int64_t>(shape[0], 1);
    if (source_ || element_count(shape) > kMaxTracedElements) return std::nullopt;
    source_ = value;
    Tensor places = Tensor::of(shape, count_up(element_count(shape)));
    if (is_channels_first()) {
      places = fold_constants(Transpose{{kToChannelsFirst.begin(), kToChannelsFirst.end()}}, {&places, 1})[0];
    }
    return traced_[value] = places;
  }

  const Graph& graph_;
  const Uses& uses_;
  Shape image_;
  std::optional<ValueId> source_;
  std::unordered_map<ValueId, Tensor> traced_;
  size_t nodes_ = 0;
};

// For each packed channel, its place within a block [block, block, channels], if that is the same for every pixel.
std::optional<Shape> places_in_block(const Tensor& places, int64_t block) {
  const int64_t width = places.shape()[2];
  const int64_t depth = places.shape()[3];
  const int64_t run = depth / block;  // the elements of one row of a block
  const auto elements = places.elements<int64_t>();
  for (int64_t i = 0; i < places.size(); ++i) {
    const int64_t pixel = i / depth;
    if (elements[i] != elements[i % depth] + pixel / width * width * depth + pixel % width * run) return std::nullopt;
  }
  Shape result;
  for (const int64_t place : elements.first(depth)) {
    if (place / (width * run) >= block || place % (width * run) >= run) return std::nullopt;
    result.push_back(place / (width * run) * run + place % (width * run));
  }
  return result;
}

// [O, H, W, packed channels] to [O, H * block, W * block, channels].
Tensor unpack_weights(const Tensor& weights, const Shape& places, int64_t block) {
  const Shape& shape = weights.shape();
  const int64_t width = shape[2];
  const int64_t depth = shape[3];
  const int64_t run = depth / block;
  std::vector<float> unpacked(weights.size());
  for (int64_t i = 0; i < weights.size(); ++i) {
    const int64_t tap = i / depth;
    const int64_t place = places[i % depth];
    unpacked[((tap / width * block + place / run) * width + tap % width) * run + place % run] +=
        weights.elements<float>()[i];
  }
  return Tensor::of({shape[0], shape[1] * block, width * block, run / block}, unpacked);
}

std::optional<ValueId> fold(Rewriter& rewriter, const Graph& graph, const Uses& uses, const Node& node) {
  if (!is_any<Conv>(node) || !has_float_weights(graph, node)) return std::nullopt;
  Conv op = *node.as<Conv>();
  Window& window = op.window;
  const Shape& packed = graph.type(node.inputs[0]).shape;
  if (op.groups != 1 || window.dilations != Shape{1, 1} || window.padding != Padding::kExplicit ||
      window.rounding != WindowRounding::kFloor || packed[0] == 0 || std::min({packed[1], packed[2], packed[3]}) <= 0) {
    return std::nullopt;
  }
  for (int64_t block = 2; block <= kMaxBlock; ++block) {
    if (packed[3] % (block * block) != 0) continue;
    Tracer tracer(graph, uses, packed, block);
    const std::optional<Tensor> traced = tracer.trace(node.inputs[0]);
    const std::optional<Shape> places = traced ? places_in_block(*traced, block) : std::nullopt;
    if (!places) continue;
    for (Shape* list : {&window.kernel, &window.strides, &window.pads_before, &window.pads_after}) {
      for (int64_t& entry : *list) entry *= block;
    }
    Builder& b = rewriter.builder();
    b.set_name(node.name);
    ValueId image = rewriter[tracer.source()];
    if (tracer.is_channels_first()) image = b.add(Transpose{{0, 2, 3, 1}}, {image});
    const Tensor weights = unpack_weights(*graph.constant(node.inputs[1]), *places, block);
    return b.add(op, {image, b.constant(weights), rewriter[node.inputs[2]]});
  }
  return std::nullopt;
}

}  // namespace

Graph fold_space_to_depth(const Graph& graph) {
  const Uses uses(graph);
  Rewriter rewriter(graph, fold_constants);
  for (const Node& node : graph.nodes) {
    if (const std::optional<ValueId> folded = fold(rewriter, graph, uses, node)) {
      rewriter.replace(node.outputs[0], *folded);
    } else {
      rewriter.copy(node);
    }
  }
  return std::move(rewriter).finish();
}

}  // namespace avocet::converter
