#include "converter/importers/darknet/layers.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/detection.h"
#include "converter/lowering/layers.h"
#include "converter/lowering/movement.h"

namespace avocet::importers::darknet {
namespace {

using namespace lowering;

// As in the original Darknet and in OpenCV.
constexpr double kEpsilon = 1e-6;

int64_t positive(Attributes& options, std::string_view name, int64_t fallback) {
  const int64_t value = options.integer(name, fallback);
  require(value > 0, "{} must be positive, not {}", name, value);
  return value;
}

ValueId activate(Builder& b, Attributes& options, ValueId x, std::string_view fallback) {
  static const std::map<std::string_view, Op> activations = {
      {"elu", Unary{UnaryKind::kElu, 1}},
      {"leaky", Unary{UnaryKind::kLeakyRelu, 0.1F}},
      {"logistic", Unary{UnaryKind::kSigmoid}},
      {"mish", Unary{UnaryKind::kMish}},
      {"relie", Unary{UnaryKind::kLeakyRelu, 0.01F}},
      {"relu", Clamp{.min = 0}},
      {"relu6", Clamp{0, 6}},
      {"swish", Unary{UnaryKind::kSilu}},
      {"tanh", Unary{UnaryKind::kTanh}},
  };
  const std::string name = options.text("activation", fallback);
  if (name == "linear") return x;
  if (!activations.contains(name)) fail("the activation {} is not supported", quote(name));
  return b.add(activations.at(name), {x});
}

// A negative index counts back from the layer that is being added.
ValueId earlier_layer(const Network& network, int64_t index) {
  const int64_t count = std::ssize(network.layers);
  require(index >= -count && index < count, "it names layer {}, but only {} come before it", index, count);
  return network.layers[index < 0 ? index + count : index];
}

ValueId as_image(Builder& b, ValueId x) {
  require(rank_of(b, x) == 4 || rank_of(b, x) == 2, "its input is the result of a detection layer");
  return align_at(b, x, 0, 4);
}

BatchNorm read_batch_norm(Builder& b, Network& network, ValueId bias) {
  const auto next = [&] { return b.constant(network.next_weights(b.shape(bias))); };
  return {.scale = next(), .bias = bias, .mean = next(), .variance = next(), .epsilon = kEpsilon};
}

Shape read_strides(Attributes& options) {
  const int64_t stride = positive(options, "stride", 1);
  return {positive(options, "stride_y", stride), positive(options, "stride_x", stride)};
}

ValueId convolutional(Builder& b, Attributes& options, Network& network) {
  const ValueId x = as_image(b, network.previous());
  const int64_t filters = positive(options, "filters", 1);
  const int64_t size = positive(options, "size", 1);
  const int64_t groups = positive(options, "groups", 1);
  const int64_t dilation = positive(options, "dilation", 1);
  const int64_t padding = options.integer("padding", 0);
  Window window = Window::of({size, size}, 1, (options.flag("pad") ? size / 2 : padding) * dilation);
  window.strides = read_strides(options);
  window.dilations = {dilation, dilation};

  const ValueId bias = b.constant(network.next_weights({filters}));
  std::optional<BatchNorm> norm;
  if (options.flag("batch_normalize")) norm = read_batch_norm(b, network, bias);
  const ValueId weights = b.constant(network.next_weights({filters, fixed_size(b, x, 1) / groups, size, size}));
  const ValueId y = convolve(b, x, weights, norm ? std::nullopt : std::optional(bias), window, groups);
  return activate(b, options, norm ? batch_norm(b, y, *norm) : y, "logistic");
}

ValueId connected(Builder& b, Attributes& options, Network& network) {
  const ValueId x = flatten(b, network.previous(), 1);
  const int64_t outputs = positive(options, "output", 1);
  const int64_t inputs = fixed_size(b, x, 1);
  const ValueId bias = b.constant(network.next_weights({outputs}));
  const Shape shape = network.transposed_matrices ? Shape{inputs, outputs} : Shape{outputs, inputs};
  ValueId y = matrix_product(b, x, b.constant(network.next_weights(shape)), {.right = !network.transposed_matrices});
  y = options.flag("batch_normalize") ? batch_norm(b, y, read_batch_norm(b, network, bias)) : add(b, y, bias);
  return activate(b, options, y, "logistic");
}

// "padding" is the total for both sides.
ValueId maxpool(Builder& b, Attributes& options, Network& network) {
  const int64_t size = positive(options, "size", options.integer("stride", 1));
  const int64_t padding = options.integer("padding", size - 1);
  Window window = Window::of({size, size}, 1, padding / 2);
  window.strides = read_strides(options);
  window.pads_after.assign(2, padding - padding / 2);
  return pool(b, as_image(b, network.previous()), {PoolKind::kMax, window});
}

ValueId avgpool(Builder& b, Attributes& /*options*/, Network& network) {
  return global_pool(b, as_image(b, network.previous()), PoolKind::kAverage);
}

ValueId route(Builder& b, Attributes& options, Network& network) {
  const int64_t groups = positive(options, "groups", 1);
  const int64_t group = options.integer("group_id", 0);
  std::vector<ValueId> parts;
  for (const int64_t index : options.integers("layers")) {
    const ValueId x = as_image(b, earlier_layer(network, index));
    const int64_t channels = fixed_size(b, x, 1);
    require(channels % groups == 0 && group >= 0 && group < groups, "{} channels have no group {} of {}", channels,
            group, groups);
    parts.push_back(groups == 1 ? x : slice(b, x, 1, channels / groups * group, channels / groups * (group + 1)));
  }
  return concat(b, std::move(parts), 1);
}

// Darknet subsamples a larger addend, and adds only the channels that both have.
ValueId fit_addend(Builder& b, ValueId addend, ValueId x) {
  const Shape& target = b.shape(x);
  if (!compatible(std::span(b.shape(addend)).subspan(2), std::span(target).subspan(2))) {
    const int64_t step = fixed_size(b, addend, 3) / std::max<int64_t>(fixed_size(b, x, 3), 1);
    require(step > 0, "adding a smaller layer to a larger one is not supported");
    addend = slice(b, addend, {2, 3}, b.integers({0, 0}), scale(b, sizes_of(b, x, {2, 3}), step), {step, step});
  }
  const int64_t missing = fixed_size(b, x, 1) - fixed_size(b, addend, 1);
  return missing == 0 ? addend : pad(b, addend, {1}, b.integers({0, missing}), {});
}

ValueId shortcut(Builder& b, Attributes& options, Network& network) {
  options.choice("weights_type", {"none"});
  std::vector<ValueId> addends = {as_image(b, network.previous())};
  for (const int64_t index : options.integers("from")) {
    addends.push_back(fit_addend(b, as_image(b, earlier_layer(network, index)), addends[0]));
  }
  require(addends.size() > 1, "it names no layer with from=");
  return activate(b, options, combine(b, BinaryKind::kAdd, addends), "linear");
}

// scale_channels and sam differ only in the shape of the previous layer, which broadcasts.
ValueId gate(Builder& b, Attributes& options, Network& network) {
  const ValueId x = as_image(b, earlier_layer(network, options.integer("from")));
  return activate(b, options, multiply(b, x, as_image(b, network.previous())), "linear");
}

ValueId upsample(Builder& b, Attributes& options, Network& network) {
  const auto stride = static_cast<double>(positive(options, "stride", 2));
  return scale(b, resize_by(b, as_image(b, network.previous()), {stride, stride}, {}), options.real("scale", 1));
}

// YOLOv2's reordering is not space-to-depth: it reads the elements as if there were fewer, larger channels.
ValueId reorg(Builder& b, Attributes& options, Network& network) {
  const ValueId x = as_image(b, network.previous());
  const int64_t stride = positive(options, "stride", 1);
  const int64_t height = fixed_size(b, x, 2);
  const int64_t width = fixed_size(b, x, 3);
  require(height % stride == 0 && width % stride == 0, "{}x{} does not divide by {}", height, width, stride);
  const ValueId moved = transpose(b, reshape(b, x, {0, -1, stride, width, stride}), {0, 2, 4, 1, 3});
  return reshape(b, moved, {0, -1, height / stride, width / stride});
}

ValueId pass_through(Builder& /*b*/, Attributes& /*options*/, Network& network) { return network.previous(); }

ValueId classify(Builder& b, Attributes& options, Network& network) {
  options.expect("groups", 1);
  const ValueId x = flatten(b, network.previous(), 1);
  network.classes = b.shape(x)[1];
  return softmax(b, scale(b, x, 1 / options.real("temperature", 1)), 1);
}

ValueId detect(Builder& b, Attributes& options, Network& network, YoloHead head) {
  const std::vector<double> anchors = options.reals("anchors");
  const int64_t count = positive(options, "num", 1);
  require(std::ssize(anchors) >= 2 * count, "num={} needs {} numbers in anchors, not {}", count, 2 * count,
          anchors.size());
  for (const int64_t index : options.integers("mask", axis_range(0, count))) {
    require(index >= 0 && index < count, "its mask names anchor {}, but num={}", index, count);
    head.anchors.insert(head.anchors.end(), {anchors[2 * index], anchors[2 * index + 1]});
  }
  network.classes = head.classes = positive(options, "classes", 20);
  return decode_yolo(b, as_image(b, network.previous()), network.image, head);
}

ValueId yolo(Builder& b, Attributes& options, Network& network) {
  return detect(b, options, network,
                {.kind = options.flag("new_coords") ? YoloHead::Kind::kScaled : YoloHead::Kind::kLogistic,
                 .centre_scale = options.real("scale_x_y", 1)});
}

ValueId region(Builder& b, Attributes& options, Network& network) {
  options.expect("coords", 4);
  require(options.flag("softmax"), "only softmax=1 is supported");
  return detect(b, options, network, {.kind = YoloHead::Kind::kRegion});
}

}  // namespace

const std::map<std::string_view, LayerType>& layer_types() {
  using enum converter::Acceleration;
  constexpr std::string_view kDetectorTraining =
      "absolute beta_nms bias_match class_scale cls_normalizer coord_scale counters_per_class delta_normalizer "
      "focal_loss ignore_thresh iou_loss iou_normalizer iou_thresh iou_thresh_kind jitter label_smooth_eps max "
      "max_delta nms_kind noobject_scale obj_normalizer object_scale objectness_smooth random rescore resize "
      "show_details thresh truth_thresh uc_normalizer";
  static const std::map<std::string_view, LayerType> types = {
      {"avgpool", {avgpool, kFpga, "pool"}},
      {"connected", {connected, kFpga, "FullyConnected"}},
      {"convolutional", {convolutional, kFpga, "conv", "assisted_excitation"}},
      {"cost", {pass_through, kFloat, "cost", "type scale ratio"}},
      {"dropout", {pass_through, kFpga, "dropout", "probability dropblock dropblock_size_abs dropblock_size_rel"}},
      {"maxpool", {maxpool, kFpga, "pool"}},
      {"region", {region, kFloat, "detection_out", kDetectorTraining, Task::kDetect}},
      {"reorg", {reorg, kInt8, "reorg"}},
      {"route", {route, kFpga, "concat"}},
      {"sam", {gate, kFpga, "sam"}},
      {"scale_channels", {gate, kFpga, "scale_channels", "scale_wh"}},
      {"shortcut", {shortcut, kFpga, "shortcut"}},
      {"softmax", {classify, kFloat, "softmax", "noloss", Task::kClassify}},
      {"upsample", {upsample, kFpga, "upsample"}},
      {"yolo", {yolo, kFloat, "yolo", kDetectorTraining, Task::kDetect}},
  };
  return types;
}

}  // namespace avocet::importers::darknet
