#include "converter/passes/lower_quantized.h"

#include "base/softmax.h"
#include "converter/passes/patterns.h"
#include "drivers/reference/reference.h"

namespace avocet::converter {
namespace {

constexpr int64_t kLevels = 256;

bool is_activation(const TensorType& type) {
  return type.dtype == DType::kInt8 && type.quantization && type.quantization->is_per_tensor();
}

int32_t stored_value(float x, const Quantization& q) { return quantize(x, q.scale(), {q.zero_point()}); }

// A factor below the least rescale turns no 17-bit operand into a whole step, so it may as well be the least.
std::optional<Rescale> small_rescale(double factor) {
  return factor <= kMaxRescale ? std::optional(make_rescale(std::max(factor, kMinRescale))) : std::nullopt;
}

// A float value that is a function of one int8 value.
struct Function {
  ValueId source = 0;
  Tensor results;  // float32 [256]
};

// The real values of a convolution's constant operand.
struct Constant {
  Tensor values;
  std::vector<float> scales;  // for each output channel, if the values came quantised that way
};

struct IntegerChannel {
  float scale = 0;
  int32_t bias = 0;
};

// Rounds one output channel at `scale`, or at a coarser one if its rescale or its sum needs that.
IntegerChannel round_channel(std::span<const float> weights, float bias, float scale, const Quantization& input,
                             float result_scale, bool folds_zero_point, std::span<int8_t> rounded) {
  const auto least = static_cast<float>(kMinRescale * 1.001 * result_scale / input.scale());
  for (scale = std::max({scale, least, std::numeric_limits<float>::min()});; scale *= 2) {
    int64_t sum = 0;
    int64_t magnitude = 0;
    for (size_t i = 0; i < weights.size(); ++i) {
      rounded[i] = static_cast<int8_t>(quantize(weights[i], scale, {0, -kMaxWeight, kMaxWeight}));
      sum += rounded[i];
      magnitude += std::abs(rounded[i]);
    }
    const double folded = std::nearbyint(bias / (double{scale} * input.scale())) -
                          static_cast<double>(folds_zero_point ? sum * input.zero_point() : 0);
    const int64_t largest_input = folds_zero_point ? 128 : 255;
    if (std::abs(folded) + static_cast<double>(largest_input * magnitude) <= std::numeric_limits<int32_t>::max()) {
      return {scale, static_cast<int32_t>(folded)};
    }
  }
}

class Lowering {
 public:
  explicit Lowering(const Graph& graph) : graph_(graph), uses_(graph), rewriter_(graph), b_(rewriter_.builder()) {}

  // Float nodes are copied too. Those that an integer node has replaced lose their readers, and are pruned.
  Graph run() && {
    for (const Node& node : graph_.nodes) {
      trace_function(node);
      if (const std::optional<ValueId> lowered = lower(node)) {
        rewriter_.replace(node.outputs[0], *lowered);
      } else {
        rewriter_.copy(node);
      }
    }
    return std::move(rewriter_).finish();
  }

 private:
  void trace_function(const Node& node) {
    std::optional<ValueId> source;
    std::vector<Tensor> operands;
    if (is_any<Dequantize>(node) && is_activation(graph_.type(node.inputs[0]))) {
      source = node.inputs[0];
      Shape levels = count_up(kLevels);
      for (int64_t& level : levels) level -= kLevels / 2;
      operands = {Tensor::from_integers({DType::kInt8, {kLevels}, graph_.type(*source).quantization}, levels)};
    } else if (is_uniform_function(graph_, node)) {
      for (const ValueId input : node.inputs) {
        if (const Tensor* constant = graph_.constant(input)) {
          operands.push_back(constant->reshaped({}));
          continue;
        }
        const auto function = functions_.find(input);
        if (function == functions_.end() || (source && source != function->second.source)) return;
        source = function->second.source;
        operands.push_back(function->second.results);
      }
    }
    if (source) functions_[node.outputs[0]] = {*source, reference::evaluate(node.op, operands)[0]};
  }

  // The new int8 value of which an old float one is the Dequantize.
  std::optional<ValueId> integer(ValueId old) {
    const Node* node = uses_.producer[old];
    if (match<Dequantize>(node) == nullptr || !is_activation(graph_.type(node->inputs[0]))) return std::nullopt;
    return rewriter_[node->inputs[0]];
  }

  const Quantization& quantization(ValueId value) const { return *b_.type(value).quantization; }

  std::optional<ValueId> lower(const Node& node) {
    if (is_any<ShapeOf, ArgReduce>(node)) {
      b_.set_name(node.name);
      const std::optional<ValueId> x = integer(node.inputs[0]);
      return x ? std::optional(b_.add(node.op, {*x})) : std::nullopt;
    }
    if (!is_any<Quantize>(node) || !is_activation(graph_.type(node.outputs[0]))) return std::nullopt;
    Requantize to{.result = node.as<Quantize>()->result};
    const Node* producer = uses_.producer[node.inputs[0]];
    if (producer == nullptr) return std::nullopt;
    b_.set_name(producer->name);
    if (const auto function = functions_.find(node.inputs[0]); function != functions_.end()) {
      const auto results = function->second.results.elements<float>();
      return tabulate(rewriter_[function->second.source], to.result, [&](int level) { return results[level + 128]; });
    }
    if (moved_operands(*producer) > 0) return lower_movement(*producer, to.result);

    if (const auto* clamp = producer->as<Clamp>()) {
      to.max = stored_value(clamp->max, to.result);
      to.min = std::min(to.max, stored_value(clamp->min, to.result));
      producer = uses_.producer[producer->inputs[0]];
    }
    if (producer == nullptr || !can_rescale(*producer)) return std::nullopt;
    const std::optional<ValueId> x = integer(producer->inputs[0]);
    if (!x) return std::nullopt;
    b_.set_name(producer->name);
    if (is_any<Conv, ConvTranspose>(*producer)) return lower_conv(*producer, *x, std::move(to));
    if (is_any<Binary>(*producer)) return lower_binary(*producer, *x, std::move(to));
    if (is_any<MatMul>(*producer)) return lower_product(*producer, *x, std::move(to));
    if (is_any<Softmax>(*producer)) return lower_softmax(*producer->as<Softmax>(), *x, std::move(to));
    return lower_average(*producer->as<Pool>(), *x, std::move(to));
  }

  ValueId tabulate(ValueId x, const Quantization& result, const auto& function) {
    Table table{.result = result};
    bool changes = quantization(x) != result;
    for (int level = -128; level < 128; ++level) {
      table.entries.push_back(static_cast<int8_t>(stored_value(function(level), result)));
      changes = changes || table.entries.back() != level;
    }
    return changes ? b_.add(std::move(table), {x}) : x;
  }

  ValueId requantize(ValueId x, const Quantization& result) {
    const Quantization& from = quantization(x);
    return tabulate(x, result, [&](int level) { return dequantize(level, from.scale(), from.zero_point()); });
  }

  std::optional<ValueId> lower_movement(const Node& node, const Quantization& result) {
    std::vector<ValueId> operands = rewriter_.operands(node);
    for (size_t i = 0; i < moved_operands(node); ++i) {
      const std::optional<ValueId> x = integer(node.inputs[i]);
      if (!x) return std::nullopt;
      operands[i] = is_any<Concat, Pad, Binary>(node) ? requantize(*x, result) : *x;
    }
    Op op = node.op;
    if (auto* pad = std::get_if<Pad>(&op)) pad->value = stored_value(static_cast<float>(pad->value), result);
    return requantize(b_.add(std::move(op), std::move(operands)), result);
  }

  std::optional<ValueId> lower_average(Pool op, ValueId x, Requantize to) {
    const auto rescale = small_rescale(double{quantization(x).scale()} / to.result.scale());
    if (!rescale) return std::nullopt;
    to.rescales = {*rescale};
    op.requantize = std::move(to);
    return b_.add(std::move(op), {x});
  }

  std::optional<ValueId> lower_softmax(Softmax op, ValueId x, Requantize to) {
    const auto rescale = small_rescale(std::ldexp(1 / double{to.result.scale()}, -kProbabilityShift));
    if (!rescale) return std::nullopt;
    to.rescales = {*rescale};
    op.requantize = std::move(to);
    for (int shortfall = 0; shortfall < kLevels; ++shortfall) {
      const double exponential = std::exp(-shortfall * double{quantization(x).scale()});
      op.exponentials.push_back(static_cast<int32_t>(std::lround(kExponentialOne * exponential)));
    }
    return b_.add(std::move(op), {x});
  }

  std::optional<ValueId> lower_product(const Node& node, ValueId x, Requantize to) {
    const std::optional<ValueId> y = integer(node.inputs[1]);
    if (!y || b_.shape(x).back() > kMaxProductDepth) return std::nullopt;
    const double factor = double{quantization(x).scale()} * quantization(*y).scale() / to.result.scale();
    if (factor < kMinRescale || factor > kMaxRescale) return std::nullopt;
    to.rescales = {make_rescale(factor)};
    return b_.add(MatMul{std::move(to)}, {x, *y});
  }

  std::optional<ValueId> lower_binary(const Node& node, ValueId x, Requantize to) {
    const std::optional<ValueId> y = integer(node.inputs[1]);
    if (!y) return std::nullopt;
    const BinaryKind kind = node.as<Binary>()->kind;
    const double first = double{quantization(x).scale()} / to.result.scale();
    const double second = double{quantization(*y).scale()} / to.result.scale();
    if (kind == BinaryKind::kMul) {
      const auto rescale = small_rescale(first * quantization(*y).scale());
      if (!rescale) return std::nullopt;
      to.rescales = {*rescale};
    } else {
      if (std::max(first, second) > kMaxRescale) return std::nullopt;
      const AddRescale both = make_add_rescale(first, second);
      to.rescales = {both.a, both.b};
    }
    return b_.add(Binary{kind, std::move(to)}, {x, *y});
  }

  std::optional<Constant> real_constant(ValueId old) const {
    const Node* node = uses_.producer[old];
    const Tensor* stored = graph_.constant(match<Dequantize>(node) != nullptr ? node->inputs[0] : old);
    if (stored == nullptr) return std::nullopt;
    Constant constant{*stored};
    if (const std::optional<Quantization>& q = stored->type().quantization) {
      constant.values = reference::evaluate(Dequantize{}, {stored, 1})[0];
      if (q->is_per_tensor()) constant.scales.assign(stored->shape()[0], q->scale());
      if (!q->is_per_tensor() && q->axis == 0) constant.scales = q->scales;
    }
    return all_finite(constant.values) ? std::optional(constant) : std::nullopt;
  }

  std::optional<ValueId> lower_conv(const Node& node, ValueId x, Requantize to) {
    const std::optional<Constant> weights = real_constant(node.inputs[1]);
    const std::optional<Constant> bias = real_constant(node.inputs[2]);
    if (!weights || !bias) return std::nullopt;
    const int64_t outputs = bias->values.size();
    const int64_t depth = weights->values.size() / outputs;
    const Tensor rounded({DType::kInt8, weights->values.shape()});
    std::vector<int32_t> biases;
    Quantization weight_scales{.zero_points = std::vector<int32_t>(outputs)};
    for (int64_t o = 0; o < outputs; ++o) {
      const auto row = weights->values.elements<float>().subspan(o * depth, depth);
      // Weights that came quantised keep their integers, if those fit without a zero point.
      float scale = largest_magnitude(row) / kMaxWeight;
      if (!weights->scales.empty() && scale <= weights->scales[o] * 1.001F) scale = weights->scales[o];
      const IntegerChannel channel =
          round_channel(row, bias->values.elements<float>()[o], scale, quantization(x), to.result.scale(),
                        is_any<Conv>(node), rounded.elements<int8_t>().subspan(o * depth));
      const double factor = double{channel.scale} * quantization(x).scale() / to.result.scale();
      if (factor > kMaxRescale) return std::nullopt;
      to.rescales.push_back(make_rescale(factor));
      biases.push_back(channel.bias);
      weight_scales.scales.push_back(channel.scale);
    }
    Op op = node.op;
    (is_any<Conv>(node) ? std::get<Conv>(op).requantize : std::get<ConvTranspose>(op).requantize) = std::move(to);
    const Tensor kernel({DType::kInt8, rounded.shape(), std::move(weight_scales)}, rounded.bytes());
    return b_.add(std::move(op), {x, b_.constant(kernel), b_.constant(Tensor::of({outputs}, biases))});
  }

  const Graph& graph_;
  Uses uses_;
  Rewriter rewriter_;
  Builder& b_;
  std::unordered_map<ValueId, Function> functions_;
};

}  // namespace

bool can_rescale(const Node& node) {
  if (const auto* binary = node.as<Binary>()) {
    return binary->kind == BinaryKind::kAdd || binary->kind == BinaryKind::kSub || binary->kind == BinaryKind::kMul;
  }
  const auto* pool = node.as<Pool>();
  return is_any<Conv, ConvTranspose, MatMul, Softmax>(node) || (pool != nullptr && pool->kind == PoolKind::kAverage);
}

Graph lower_quantized(const Graph& graph) { return Lowering(graph).run(); }

}  // namespace avocet::converter
