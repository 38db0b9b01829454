#include "converter/quantiser/repairs.h"

#include <queue>

#include "converter/passes/float_weights.h"
#include "converter/quantiser/channels.h"
#include "converter/quantiser/sensitivity.h"

namespace avocet::converter {
namespace {

// Repairs may add this share to the network's work, and each must remove that share of the noise that is left.
constexpr double kBudget = 0.15;
constexpr double kLeastBenefit = 0.02;

// In the time that an accelerator takes to write one element, it does about this many multiply-adds.
constexpr double kMultiplyAddsPerElement = 64;

// The share of a leaky ReLU's noise, and of its operand's, that two convolutions avoid.
constexpr double kMirrorBenefit = 0.6;

// Activations are flat, or nearly, this far below zero.
constexpr double kActiveDepth = 8;

bool is_leaky(const Node& node) { return node.as<Unary>()->kind == UnaryKind::kLeakyRelu; }

// Some channels of an activation, as far as rounding goes, before and after it.
struct Channels {
  std::array<double, 2> tops{};
  std::array<double, 2> bottoms{};
  std::array<double, 2> sensitivities{};

  void add(const Channels& other) {
    for (int i = 0; i < 2; ++i) {
      tops[i] = std::max(tops[i], other.tops[i]);
      bottoms[i] = std::max(bottoms[i], other.bottoms[i]);
      sensitivities[i] += other.sensitivities[i];
    }
  }

  // If they have their scales to themselves.
  double noise() const {
    const auto step = [&](int i) { return (tops[i] + bottoms[i]) / 255; };
    return (sensitivities[0] * step(0) * step(0) + sensitivities[1] * step(1) * step(1)) / 12;
  }
};

// An activation's channels from the narrowest to the widest.
struct Layer {
  Shape order;
  std::vector<Channels> channels;  // in that order
  double elements = 0;
  double noise_factor = 1;  // what clipping leaves of the noise that the extremes predict
  Shape cuts;               // where each part but the first begins
};

// Cuts [first, end) of a layer's order at `cut`, or mirrors a leaky ReLU.
struct Step {
  ValueId result = 0;
  double benefit = 0;
  double work = 0;
  int64_t first = 0;
  int64_t cut = 0;
  int64_t end = 0;

  bool operator<(const Step& other) const { return benefit * other.work < other.benefit * work; }
};

class Chooser {
 public:
  Chooser(const Plan& plan, const Histograms& histograms, const Scales& scales)
      : plan_(plan),
        histograms_(histograms),
        scales_(scales),
        sensitivities_(estimate_sensitivities(plan, histograms)) {}

  // By the activation's result. A leaky ReLU's entry is empty.
  std::map<ValueId, Layer> run() && {
    double budget = 0;
    double noise = 0;
    for (const auto& [value, share] : scales_.noise) {
      budget += kBudget * work(value);
      noise += share;
    }
    for (const Node* node : repairable_activations(plan_)) propose(*node);

    std::map<ValueId, Layer> chosen;
    while (!steps_.empty()) {
      const Step step = steps_.top();
      steps_.pop();
      if (step.work > budget || step.benefit <= kLeastBenefit * noise) continue;
      budget -= step.work;
      noise -= step.benefit;
      Layer& layer = chosen.try_emplace(step.result, layers_[step.result]).first->second;
      if (layer.order.empty()) continue;
      layer.cuts.insert(std::ranges::lower_bound(layer.cuts, step.cut), step.cut);
      propose_cut(step.result, step.first, step.cut);
      propose_cut(step.result, step.cut, step.end);
    }
    return chosen;
  }

 private:
  double elements(ValueId value) const {
    return histograms_.at(value).count() * static_cast<double>(histograms_.at(value).channels());
  }

  double work(ValueId value) const {
    const Node* node = plan_.uses().producer[value];
    if (match<Clamp>(node) != nullptr) node = plan_.uses().producer[node->inputs[0]];
    if (match<Conv>(node) == nullptr) return elements(value);
    const int64_t depth = element_count(std::span(plan_.graph().type(node->inputs[1]).shape).subspan(1));
    return elements(value) * (1 + static_cast<double>(depth) / kMultiplyAddsPerElement);
  }

  void propose(const Node& node) {
    const std::array values{node.inputs[0], node.outputs[0]};
    if (!scales_.noise.contains(values[0]) || !scales_.noise.contains(values[1])) return;
    const double noise = scales_.noise.at(values[0]) + scales_.noise.at(values[1]);
    if (is_leaky(node)) {
      steps_.push({values[1], kMirrorBenefit * noise, work(values[0]) + work(values[1])});
      return;
    }

    std::vector<Channels> channels(histograms_.at(values[1]).channels());
    for (int i = 0; i < 2; ++i) {
      const std::vector<double> tops = histograms_.at(values[i]).extremes(1);
      const std::vector<double> bottoms = histograms_.at(values[i]).extremes(-1);
      for (size_t c = 0; c < channels.size(); ++c) {
        channels[c].tops[i] = tops[c];
        channels[c].bottoms[i] = std::min(bottoms[c], kActiveDepth);
        channels[c].sensitivities[i] = sensitivities_[values[i]][c];
      }
    }
    Layer& layer = layers_[values[1]] = {.order = count_up(std::ssize(channels)), .elements = elements(values[1])};
    std::ranges::stable_sort(layer.order, {}, [&](int64_t c) { return channels[c].tops[0] + channels[c].bottoms[0]; });
    Channels whole;
    for (const int64_t c : layer.order) whole.add(layer.channels.emplace_back(channels[c]));
    layer.noise_factor = std::min(1.0, noise / whole.noise());
    propose_cut(values[1], 0, std::ssize(channels));
  }

  void propose_cut(ValueId result, int64_t first, int64_t end) {
    const Layer& layer = layers_.at(result);
    std::vector<double> rest(end - first);  // the noise of the channels from each on
    Channels wide;
    for (int64_t c = end - 1; c >= first; --c) {
      wide.add(layer.channels[c]);
      rest[c - first] = wide.noise();
    }
    // The first cut also pays for the Gather.
    const bool is_first = end - first == std::ssize(layer.order);
    Step best{.result = result, .work = layer.elements * (is_first ? 2 : 1), .first = first, .end = end};
    Channels narrow;
    for (int64_t cut = first + 1; cut < end; ++cut) {
      narrow.add(layer.channels[cut - 1]);
      const double benefit = (rest[0] - narrow.noise() - rest[cut - first]) * layer.noise_factor;
      if (benefit > best.benefit) std::tie(best.benefit, best.cut) = std::pair(benefit, cut);
    }
    if (best.benefit > 0) steps_.push(best);
  }

  const Plan& plan_;
  const Histograms& histograms_;
  const Scales& scales_;
  std::vector<std::vector<double>> sensitivities_;
  std::map<ValueId, Layer> layers_;
  std::priority_queue<Step> steps_;
};

ValueId mirror(Rewriter& rewriter, const Graph& graph, const Node& conv, const Unary& leaky) {
  Builder& b = rewriter.builder();
  FloatWeights mirrored(graph, conv);
  mirrored.apply_after({.scales = {-leaky.alpha}, .shifts = {0}});
  const ValueId above = b.add(Clamp{.min = 0}, {rewriter[conv.outputs[0]]});
  const ValueId sums =
      b.add(conv.op, {rewriter[conv.inputs[0]], b.constant(mirrored.weights()), b.constant(mirrored.bias())});
  return b.add(Binary{BinaryKind::kSub}, {above, b.add(Clamp{.min = 0}, {sums})});
}

ValueId divide_channels(Rewriter& rewriter, const Node& conv, const Unary& activation, const Layer& layer) {
  Builder& b = rewriter.builder();
  const std::vector<ValueId> operands = rewriter.operands(conv);
  const int64_t last = b.type(operands[0]).rank() - 1;
  std::vector<ValueId> parts;
  Shape places(layer.order.size());
  for (size_t part = 0; part <= layer.cuts.size(); ++part) {
    const int64_t first = part > 0 ? layer.cuts[part - 1] : 0;
    const int64_t end = part < layer.cuts.size() ? layer.cuts[part] : std::ssize(layer.order);
    Shape channels(layer.order.begin() + first, layer.order.begin() + end);
    std::ranges::sort(channels);
    for (int64_t i = first; i < end; ++i) places[channels[i - first]] = i;
    const auto take = [&](size_t operand, int64_t axis) {
      return b.add(Gather{axis}, {operands[operand], b.integers(channels)});
    };
    Conv op = *conv.as<Conv>();
    const bool is_depthwise = op.groups > 1;
    if (is_depthwise) op.groups = end - first;
    parts.push_back(
        b.add(activation, {b.add(op, {is_depthwise ? take(0, last) : operands[0], take(1, 0), take(2, 0)})}));
  }
  return b.add(Gather{last}, {b.add(Concat{last}, parts), b.integers(places)});
}

}  // namespace

std::vector<const Node*> repairable_activations(const Plan& plan) {
  const Graph& graph = plan.graph();
  std::vector<const Node*> activations;
  for (const Node& node : graph.nodes) {
    if (!is_any<Conv>(node) || !plan.is_integer(&node)) continue;
    const Node* reader = plan.uses().only_reader(node.outputs[0]);
    if (!plan.is_integer(reader) || !is_any<Unary>(*reader) || !has_channels(graph, node.outputs[0])) continue;
    const int64_t groups = node.as<Conv>()->groups;
    const Shape& weights = graph.type(node.inputs[1]).shape;
    // Gathering a depthwise layer's input is cheap only if that is int8 already.
    const bool is_depthwise =
        groups == weights.front() && weights.back() == 1 && plan.is_integer(plan.uses().producer[node.inputs[0]]);
    if (is_leaky(*reader) ? reader->as<Unary>()->alpha > 0 : groups == 1 || is_depthwise) activations.push_back(reader);
  }
  return activations;
}

Graph repair(const Plan& plan, const Histograms& histograms, const Scales& scales) {
  const std::map<ValueId, Layer> layers = Chooser(plan, histograms, scales).run();
  const Graph& graph = plan.graph();
  Rewriter rewriter(graph, fold_constants);
  for (const Node& node : graph.nodes) {
    const auto layer = layers.find(node.outputs[0]);
    if (layer == layers.end()) {
      rewriter.copy(node);
      continue;
    }
    const Node& conv = *plan.uses().producer[node.inputs[0]];
    const Unary& activation = *node.as<Unary>();
    rewriter.builder().set_name(conv.name);
    rewriter.replace(node.outputs[0], is_leaky(node) ? mirror(rewriter, graph, conv, activation)
                                                     : divide_channels(rewriter, conv, activation, layer->second));
  }
  return std::move(rewriter).finish();
}

}  // namespace avocet::converter
