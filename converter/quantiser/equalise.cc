#include "converter/quantiser/equalise.h"

#include "converter/passes/float_weights.h"
#include "converter/passes/lower_quantized.h"
#include "graph/geometry.h"

namespace avocet::converter {
namespace {

// A channel's gain is its spare range to this power. The rest is headroom for inputs unlike the samples.
constexpr double kStrength = 0.7;
constexpr double kMaxSpare = 64;

constexpr double kSlack = 0.05;

// A head's channel may be quiet only because no sample showed its class, so it keeps this much of its spare range.
constexpr double kHeadMargin = 8;

// The least and greatest value of each channel, and zero.
struct Extremes {
  void add(const Tensor& tensor) {
    const auto elements = tensor.elements<float>();
    for (size_t first = 0; first < elements.size(); first += low.size()) {
      for (size_t c = 0; c < low.size(); ++c) {
        low[c] = std::min(low[c], elements[first + c]);
        high[c] = std::max(high[c], elements[first + c]);
      }
    }
  }

  std::vector<float> low;
  std::vector<float> high;
};

// f(g * x) = g * f(x) for any positive g, up to a Clamp's upper bound.
bool passes_gain(const Node& node) {
  if (const auto* unary = node.as<Unary>()) return unary->kind == UnaryKind::kLeakyRelu;
  const auto* clamp = node.as<Clamp>();
  return clamp != nullptr && clamp->min == 0 && clamp->max > 0;
}

// Each channel of each value has a gain. Nodes that pass channels on tie their gains together, and nodes that a gain
// would change tie them to kUnity. Only convolutions leave theirs free.
class Equaliser {
 public:
  explicit Equaliser(const Plan& plan)
      : plan_(plan), graph_(plan.graph()), first_gain_(number_gains()), ties_(first_gain_.back()) {
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      if (plan_.uses().producer[value] == nullptr || plan_.uses().is_output[value]) pin(value);
    }
    for (const Node& node : graph_.nodes) {
      if (tie(node)) continue;
      for (const ValueId value : node.inputs) pin(value);
      if (plan_.is_integer(&node) && is_any<Unary>(node)) {
        // A Table can apply a gain, though only one for all channels.
        for (int64_t c = 1; c < channels(node.outputs[0]); ++c) tie(node.outputs[0], 0, node.outputs[0], c);
      } else {
        for (const ValueId value : node.outputs) pin(value);
      }
    }
  }

  Graph run(const Calibration& calibration) && {
    measure(calibration);
    choose_gains();
    Rewriter rewriter(graph_);
    for (const Node& node : graph_.nodes) {
      if (has_float_weights(graph_, node)) {
        rewrite_convolution(rewriter, node);
        continue;
      }
      rewriter.copy(node);
      const ValueId result = node.outputs[0];
      if (is_any<Unary>(node) && !passes_gain(node) && gain(result, 0) != 1) {
        Builder& b = rewriter.builder();
        rewriter.replace(result, b.add(Binary{BinaryKind::kMul}, {rewriter[result], b.scalar(gain(result, 0))}));
      }
    }
    return std::move(rewriter).finish();
  }

 private:
  static constexpr size_t kUnity = 0;

  // Zero for a value that can have no gains.
  int64_t channels(ValueId value) const {
    const TensorType& type = graph_.type(value);
    const bool usable = type.dtype == DType::kFloat32 && type.rank() >= 2 && graph_.constant(value) == nullptr;
    return usable ? std::max<int64_t>(type.shape.back(), 0) : 0;
  }

  std::vector<size_t> number_gains() const {
    std::vector<size_t> first{kUnity + 1};
    for (ValueId value = 0; value < graph_.values.size(); ++value) first.push_back(first.back() + channels(value));
    return first;
  }

  size_t tied(ValueId value, int64_t channel) { return ties_.find(first_gain_[value] + channel); }
  float gain(ValueId value, int64_t channel) { return channels(value) > 0 ? gains_[tied(value, channel)] : 1; }

  void tie(ValueId a, int64_t a_channel, ValueId b, int64_t b_channel) {
    ties_.unite(first_gain_[a] + a_channel, first_gain_[b] + b_channel);
  }

  void pin(ValueId value) {
    for (int64_t c = 0; c < channels(value); ++c) ties_.unite(kUnity, first_gain_[value] + c);
  }

  // The channel of the first operand that each channel of the result is made from, if the node passes gains on.
  std::optional<Shape> channel_sources(const Node& node) const {
    const int64_t count = channels(node.inputs[0]);
    const int64_t last = graph_.type(node.inputs[0]).rank() - 1;
    const auto constant = [&](size_t operand) { return graph_.constant(node.inputs[operand]); };
    if (const auto* gather = node.as<Gather>(); gather != nullptr && gather->axis == last) {
      if (constant(1) == nullptr || constant(1)->shape().size() != 1) return std::nullopt;
      Shape sources = constant(1)->to_integers();
      for (int64_t& source : sources) source = (source + count) % count;
      return sources;
    }
    if (const auto* slice = node.as<Slice>(); slice != nullptr && std::ranges::count(slice->axes, last) > 0) {
      if (constant(1) == nullptr || constant(2) == nullptr) return std::nullopt;
      const auto i = std::ranges::find(slice->axes, last) - slice->axes.begin();
      const SliceAxis axis =
          resolve_slice_axis(count, constant(1)->to_integers()[i], constant(2)->to_integers()[i], slice->steps[i]);
      Shape sources = count_up(axis.count);
      for (int64_t& source : sources) source = axis.start + source * axis.step;
      return sources;
    }
    bool keeps = passes_gain(node) || is_any<Pool, Resize, Slice, Gather, Reshape>(node);
    if (const auto* transpose = node.as<Transpose>()) keeps = transpose->permutation[last] == last;
    if (const auto* pad = node.as<Pad>()) {
      keeps = pad->value == 0 && constant(1) != nullptr && constant(1)->to_integers()[last] == 0;
    }
    return keeps && channels(node.outputs[0]) == count ? std::optional(count_up(count)) : std::nullopt;
  }

  // False if the node does not let gains through.
  bool tie(const Node& node) {
    if (has_float_weights(graph_, node) || is_any<ShapeOf>(node)) return true;
    const ValueId result = node.outputs[0];
    const int64_t count = channels(result);
    if (count == 0 || channels(node.inputs[0]) == 0) return false;
    const auto tie_all = [&](ValueId operand, int64_t offset) {
      for (int64_t c = 0; c < channels(operand); ++c) tie(operand, c, result, offset + c);
    };

    if (const auto* concat = node.as<Concat>()) {
      if (std::ranges::any_of(node.inputs, [&](ValueId operand) { return channels(operand) == 0; })) return false;
      int64_t offset = 0;
      for (const ValueId operand : node.inputs) {
        tie_all(operand, offset);
        if (concat->axis == graph_.type(result).rank() - 1) offset += channels(operand);
      }
      return true;
    }
    if (const auto* binary = node.as<Binary>()) {
      ValueId a = node.inputs[0];
      ValueId b = node.inputs[1];
      if (binary->kind == BinaryKind::kMul) {
        // The gain follows the features, not the gate that scales them.
        if (graph_.type(a).shape != graph_.type(result).shape) std::swap(a, b);
        if (channels(a) != count) return false;
        pin(b);
      } else if (can_rescale(node) && channels(a) == count && channels(b) == count) {
        tie_all(b, 0);
      } else {
        return false;
      }
      tie_all(a, 0);
      return true;
    }
    const std::optional<Shape> sources = channel_sources(node);
    for (int64_t c = 0; sources && c < count; ++c) tie(node.inputs[0], (*sources)[c], result, c);
    return sources.has_value();
  }

  void measure(const Calibration& calibration) {
    std::vector<ValueId> values;
    extremes_.resize(graph_.values.size());
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      if (channels(value) == 0) continue;
      if (!plan_.is_stored(value) && match<Clamp>(plan_.uses().producer[value]) == nullptr) continue;
      values.push_back(value);
      extremes_[value] = {std::vector<float>(channels(value)), std::vector<float>(channels(value))};
    }
    calibration.observe("equalising channels", graph_, values,
                        [&](size_t i, const Tensor& tensor) { extremes_[values[i]].add(tensor); });
  }

  // The factor by which a channel could grow before it left [low, high].
  static double spare(const Extremes& extremes, size_t c, double low, double high) {
    // Both ends may move by a share of the whole range, so that a side which no channel uses much holds none back.
    const double slack = (high - low) * kSlack;
    double factor = std::numeric_limits<double>::infinity();
    if (extremes.high[c] > 0) factor = std::max(high, slack) / extremes.high[c];
    if (extremes.low[c] < 0) factor = std::min(factor, std::min(low, -slack) / extremes.low[c]);
    return factor >= 1 ? factor : 1;
  }

  void choose_gains() {
    std::vector<std::pair<float, float>> ranges(graph_.values.size());
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      auto& [low, high] = ranges[plan_.group(value)];
      for (const float x : extremes_[value].low) low = std::min(low, x);
      for (const float x : extremes_[value].high) high = std::max(high, x);
    }
    std::vector<double> spares(first_gain_.back(), kMaxSpare);
    std::vector<bool> is_stored(first_gain_.back());
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      auto [low, high] = ranges[plan_.group(value)];
      if (const auto* clamp = match<Clamp>(plan_.uses().producer[value])) high = std::min(high, clamp->max);
      for (size_t c = 0; c < extremes_[value].low.size(); ++c) {
        const size_t gain = tied(value, static_cast<int64_t>(c));
        spares[gain] = std::min(spares[gain], spare(extremes_[value], c, low, high));
        is_stored[gain] = is_stored[gain] || plan_.is_stored(value);
      }
    }
    for (size_t i = 0; i < spares.size(); ++i) {
      gains_.push_back(i != kUnity && is_stored[i] ? static_cast<float>(std::pow(spares[i], kStrength)) : 1);
    }
  }

  // Gains that a float multiplication after the head takes off again. Empty unless some channels are far narrower than
  // others, as when one convolution gives both boxes in pixels and scores.
  std::vector<float> head_gains(ValueId head) {
    const Extremes& extremes = extremes_[head];
    if (!plan_.is_head(head) || extremes.low.empty()) return {};
    const float widest = std::max(largest_magnitude(extremes.low), largest_magnitude(extremes.high));
    std::vector<float> gains;
    for (size_t c = 0; c < extremes.low.size(); ++c) {
      const double room = spare(extremes, c, -widest, widest) / kHeadMargin;
      gains.push_back(room >= 2 && std::isfinite(room) && gain(head, static_cast<int64_t>(c)) == 1
                          ? static_cast<float>(std::min(room, 1e6))
                          : 1);
    }
    return std::ranges::max(gains) >= kHeadMargin / 2 ? gains : std::vector<float>{};
  }

  void rewrite_convolution(Rewriter& rewriter, const Node& node) {
    const auto scaling = [](std::vector<float> scales) {
      const size_t count = scales.size();
      return Affine{.scales = std::move(scales), .shifts = std::vector<float>(count)};
    };
    const auto inverse = [](std::vector<float> scales) {
      for (float& scale : scales) scale = 1 / scale;
      return scales;
    };
    const auto gains_of = [&](ValueId value) {
      std::vector<float> gains(std::max<int64_t>(channels(value), 1));
      for (size_t c = 0; c < gains.size(); ++c) gains[c] = gain(value, static_cast<int64_t>(c));
      return gains;
    };
    const std::vector<float> extra = head_gains(node.outputs[0]);
    FloatWeights weights(graph_, node);
    weights.apply_before(scaling(inverse(gains_of(node.inputs[0]))));
    weights.apply_after(scaling(gains_of(node.outputs[0])));
    if (!extra.empty()) weights.apply_after(scaling(extra));

    Builder& b = rewriter.builder();
    b.set_name(node.name);
    ValueId result =
        b.add(node.op, {rewriter[node.inputs[0]], b.constant(weights.weights()), b.constant(weights.bias())});
    if (!extra.empty()) {
      result = b.add(Binary{BinaryKind::kMul}, {result, b.constant(Tensor::of({std::ssize(extra)}, inverse(extra)))});
    }
    rewriter.replace(node.outputs[0], result);
  }

  const Plan& plan_;
  const Graph& graph_;
  std::vector<size_t> first_gain_;  // for each value, and then the number of gains
  DisjointSets ties_;
  std::vector<Extremes> extremes_;
  std::vector<float> gains_;
};

}  // namespace

Graph equalise(const Plan& plan, const Calibration& calibration) { return Equaliser(plan).run(calibration); }

}  // namespace avocet::converter
