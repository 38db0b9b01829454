#include "converter/quantiser/scales.h"

#include <numbers>

#include "converter/passes/float_weights.h"
#include "converter/quantiser/channels.h"
#include "converter/quantiser/sensitivity.h"
#include "drivers/reference/reference.h"

namespace avocet::converter {
namespace {

constexpr double kSteps = 255;
constexpr double kMaxGain = 256;
constexpr int kIterations = 200;
constexpr double kRate = 0.08;
constexpr double kForgetting = 0.15;
constexpr size_t kClippableBins = 20;

// Clipping strikes neighbouring values at once and in one direction, whereas rounding errors partly cancel in the next
// layer. So a clipped value's squared error counts this many times.
constexpr double kClippingWeight = 1.5;

// As many values as were seen are expected to hold this many beyond the extreme: one patch of an image.
constexpr double kUnseenExtremes = 8;

// A channel that was seldom active may yet go as far as the others. It is half trusted after this many values.
constexpr double kTrustedCount = 20;
constexpr double kWorthOfZero = 0.01;  // as evidence, beside an active value

// Heads are never clipped, since their extremes are the answers. Fewer samples need more room.
constexpr double kHeadRoom = 1.1;
constexpr double kHeadRoomForOneSample = 0.5;

// A head's channel may be quiet only because no sample showed its class, so it keeps this much room.
constexpr double kHeadChannelRoom = 8;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A positive quantity that is moved until two opposed costs balance.
struct Variable {
  double value = 0;
  double least = 0;
  double most = kInfinity;
  double rise = 0;    // how fast the costs that want it larger fall with its logarithm
  double fall = 0;    // how fast the others grow
  double recent = 0;  // a moving average of their sum

  // Clipping sets in abruptly, so the pulls balance only on average. Scaling the step by their recent size, and not by
  // the present one, keeps that average.
  void step(double rate) {
    recent = recent > 0 ? recent + kForgetting * (rise + fall - recent) : rise + fall;
    if (recent > 0 && std::isfinite(recent)) value *= std::exp(rate * (rise - fall) / recent);
    value = std::clamp(value, least, most);
    rise = fall = 0;
  }
};

struct Range {
  std::array<Variable, 2> ends;  // the magnitudes of the top and the bottom
  bool has_head = false;
  bool is_input = true;

  double width() const { return ends[0].value + ends[1].value; }

  // On the FPGA a matrix product takes half the passes if its first operand's zero point is zero, and more passes
  // if either is at an end of int8. Widens the range to suit, where that costs less than half a bit.
  void suit_product(bool is_first) {
    const double wider = std::max(ends[0].value, ends[1].value);
    const bool centres = is_first && width() >= 1.5 * wider;
    for (Variable& end : ends) end.value = std::max(end.value, centres ? wider : wider / (kSteps - 1));
  }
};

// One channel's values on one side of zero, and what errors in them cost.
struct Side {
  ValueId value = 0;
  int sign = 1;
  Range* range = nullptr;
  Variable* gain = nullptr;
  const Unary* activation = nullptr;  // the value's only reader, through which errors are seen
  double bound = kInfinity;           // that the value's producer imposes
  double extreme = 0;
  double rounding = 0;  // the cost of noise with unit variance

  // The largest values, as seen through the activation, and an exponential tail beyond them.
  struct Bin {
    double magnitude = 0;
    double seen = 0;
    double weight = 0;
  };
  std::vector<Bin> bins;
  double tail_length = 0;
  double tail_weight = 0;

  Variable& end() const { return range->ends[sign > 0 ? 0 : 1]; }
  double seen(double x) const { return activation != nullptr ? reference::apply(*activation, sign * x) : x; }
  double steepness(double x) const { return activation != nullptr ? std::abs(slope(*activation, sign * x)) : 1; }

  double rounding_cost() const { return rounding * std::pow(range->width() / kSteps / gain->value, 2) / 12; }

  // How fast the cost of clipping at `limit` falls with its logarithm.
  double clipping_pull(double limit) const {
    const double excess = extreme - limit;
    double pull = tail_weight * (excess > 0 ? tail_length + excess : tail_length * std::exp(excess / tail_length));
    if (excess > 0) {
      const double at_limit = seen(limit);
      // The chord, not the tangent: a limit on a flat stretch must still feel the values beyond it.
      for (const Bin& bin : bins) {
        if (bin.magnitude <= limit) break;
        pull += bin.weight * (bin.seen - at_limit) * (bin.seen - at_limit) / (bin.magnitude - limit);
      }
    }
    return 2 * limit * pull;
  }
};

double median_extreme(const Histogram& histogram, int sign) {
  std::vector<double> list = histogram.extremes(sign);
  std::ranges::sort(list);
  return list[(list.size() - 1) / 2];
}

double bound_of(const Node* producer, int sign) {
  if (const auto* clamp = match<Clamp>(producer)) return std::max(sign > 0 ? clamp->max : -clamp->min, 0.0F);
  const auto* unary = match<Unary>(producer);
  using enum UnaryKind;
  const bool squashes =
      unary != nullptr && (unary->kind == kSigmoid || unary->kind == kHardSigmoid || unary->kind == kTanh);
  return squashes || match<Softmax>(producer) != nullptr ? 1 : kInfinity;
}

// Channels that a node links share a gain, and those that a gain would spoil share the fixed gain, kUnity.
class Ties {
 public:
  static constexpr size_t kUnity = 0;

  explicit Ties(const Plan& plan) : graph_(plan.graph()), firsts_(number_channels()), sets_(firsts_.back()) {
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      if (plan.uses().producer[value] == nullptr || plan.uses().is_output[value] || !has_channels(graph_, value)) {
        tie_all(value, kUnity);
      }
    }
    for (const Node& node : graph_.nodes) {
      if (is_any<ShapeOf>(node) || (has_float_weights(graph_, node) && plan.is_integer(&node))) continue;
      const ValueId result = node.outputs[0];
      const std::vector<ChannelLink> links = channel_links(graph_, node);
      for (const ChannelLink& link : links) sets_.unite(firsts_[link.operand] + link.from, firsts_[result] + link.to);
      for (const ValueId operand : node.inputs) {
        if (std::ranges::count(links, operand, &ChannelLink::operand) == 0) tie_all(operand, kUnity);
      }
      // A Table can apply a gain, though only one for all channels. A float Clamp has no range to keep its bound safe.
      const bool is_integer = plan.is_integer(&node);
      if (links.empty() || (is_any<Clamp>(node) && !plan.is_stored(result))) {
        for (const ValueId value : node.outputs)
          tie_all(value, is_integer && is_any<Unary>(node) ? firsts_[value] : kUnity);
      }
    }
  }

  size_t size() const { return firsts_.back(); }
  size_t of(ValueId value, int64_t channel) { return sets_.find(firsts_[value] + channel); }

 private:
  std::vector<size_t> number_channels() const {
    std::vector<size_t> firsts{kUnity + 1};
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      firsts.push_back(firsts.back() + channel_count(graph_, value));
    }
    return firsts;
  }

  void tie_all(ValueId value, size_t to) {
    for (size_t channel = firsts_[value]; channel < firsts_[value + 1]; ++channel) sets_.unite(channel, to);
  }

  const Graph& graph_;
  std::vector<size_t> firsts_;  // the number of each value's first channel, and then the count
  DisjointSets sets_;
};

class Balancer {
 public:
  Balancer(const Plan& plan, const Histograms& histograms, size_t samples)
      : plan_(plan), histograms_(histograms), ties_(plan) {
    const auto sensitivities = estimate_sensitivities(plan, histograms);
    gains_[Ties::kUnity] = {.value = 1, .least = 1, .most = 1};
    for (const auto& [value, histogram] : histograms) add_sides(value, histogram, sensitivities);

    for (const Side& side : sides_) side.end().most = std::max(side.end().most, side.bound);
    for (auto& [group, range] : ranges_) {
      if (!range.has_head && !range.is_input) continue;
      // An image's range is known exactly, and covering no more keeps its pixels on whole steps.
      const double room = range.is_input ? 1 : kHeadRoom + kHeadRoomForOneSample / std::sqrt(samples);
      for (Variable& end : range.ends) end.least = end.most = end.value = std::min(end.value * room, end.most);
    }
  }

  Scales run() && {
    for (int iteration = 0; iteration < kIterations; ++iteration)
      balance(kRate * (kIterations - iteration) / kIterations);

    const Graph& graph = plan_.graph();
    Scales scales{.gains = std::vector<std::vector<float>>(graph.values.size())};
    for (ValueId value = 0; value < graph.values.size(); ++value) {
      for (int64_t c = 0; c < channel_count(graph, value); ++c) {
        const auto gain = gains_.find(ties_.of(value, c));
        scales.gains[value].push_back(gain != gains_.end() ? static_cast<float>(gain->second.value) : 1);
      }
    }
    for (const Node& node : graph.nodes) {
      if (!is_any<MatMul>(node) || !plan_.is_integer(&node)) continue;
      for (const ValueId x : plan_.activations(node)) ranges_.at(plan_.group(x)).suit_product(x == node.inputs[0]);
    }
    for (const auto& [group, range] : ranges_) {
      scales.quantizations[group] = spanning(range.ends[0].value, range.ends[1].value);
    }
    for (const Side& side : sides_) scales.noise[side.value] += side.rounding_cost();
    for (const auto& [value, histogram] : histograms_) {
      if (!plan_.is_head(value) || !has_float_weights(graph, *plan_.uses().producer[value])) continue;
      // Only a float reader can undo a head's gains.
      const auto is_integer = [&](const Node* reader) { return plan_.is_integer(reader); };
      if (std::ranges::any_of(plan_.uses().readers[value], is_integer)) continue;
      if (std::vector<float> gains = head_gains(histogram); !gains.empty()) scales.head_gains[value] = std::move(gains);
    }
    return scales;
  }

 private:
  void add_sides(ValueId value, const Histogram& histogram, const std::vector<std::vector<double>>& sensitivities) {
    Range& range =
        ranges_.try_emplace(plan_.group(value), Range{{Variable{.most = 0}, Variable{.most = 0}}}).first->second;
    // A softmax is all about its extremes, on both of its sides.
    const auto is_softmax = [&](const Node* node) { return plan_.is_integer(node) && is_any<Softmax>(*node); };
    range.has_head = range.has_head || plan_.is_head(value) || is_softmax(plan_.uses().producer[value]) ||
                     std::ranges::any_of(plan_.uses().readers[value], is_softmax);
    range.is_input = range.is_input && !plan_.follows_integers(value);
    const Node* reader = plan_.uses().only_reader(value);
    const Unary* activation = plan_.is_integer(reader) ? reader->as<Unary>() : nullptr;

    const std::array typical{median_extreme(histogram, 1), median_extreme(histogram, -1)};
    for (int64_t c = 0; c < histogram.channels(); ++c) {
      const double sensitivity = sensitivities[activation != nullptr ? reader->outputs[0] : value][c];
      Variable& gain = gains_.try_emplace(ties_.of(value, c), Variable{1, 1, kMaxGain}).first->second;
      for (const int sign : {1, -1}) {
        const Spread spread = histogram.spread(c, sign);
        if (spread.extreme == 0) continue;
        Side& side = sides_.emplace_back(
            Side{value, sign, &range, &gain, activation, bound_of(plan_.uses().producer[value], sign), spread.extreme});
        side.end().value = std::max(side.end().value, spread.extreme);
        double share = 0;
        for (const Spread::Bin& bin : spread.bins) {
          share += bin.share;
          side.rounding += sensitivity * bin.share * std::pow(side.steepness(bin.magnitude), 2);
          if (side.bins.size() == kClippableBins) continue;
          side.bins.push_back({bin.magnitude, side.seen(bin.magnitude), sensitivity * kClippingWeight * bin.share});
        }
        // The largest of n exponential values lies about log(n) tail lengths out.
        const double seen = share * histogram.count();
        side.tail_length =
            spread.extreme / std::log(std::numbers::e + seen) +
            typical[sign > 0 ? 0 : 1] * kTrustedCount / (kTrustedCount + seen + kWorthOfZero * histogram.count());
        side.tail_weight = sensitivity * kClippingWeight * kUnseenExtremes / histogram.count() *
                           std::pow(side.steepness(spread.extreme), 2);
      }
    }
  }

  // Rounding pulls each gain up and each end of a range in. Clipping pulls them the other way.
  void balance(double rate) {
    for (const Side& side : sides_) {
      const double rounding = 2 * side.rounding_cost();
      side.gain->rise += rounding;
      for (Variable& end : side.range->ends) end.fall += rounding * end.value / side.range->width();
      const double clipping = side.clipping_pull(std::min(side.end().value, side.bound) / side.gain->value);
      side.gain->fall += clipping;
      if (side.end().value <= side.bound) side.end().rise += clipping;
    }
    for (auto& [tie, gain] : gains_) gain.step(rate);
    for (auto& [group, range] : ranges_) {
      for (Variable& end : range.ends) end.step(rate);
    }
  }

  // Empty unless some channels are far narrower than others, as when one convolution gives both boxes and scores.
  static std::vector<float> head_gains(const Histogram& histogram) {
    const std::vector<double> tops = histogram.extremes(1);
    const std::vector<double> bottoms = histogram.extremes(-1);
    // Whichever way a channel turns, it must stay within the nearer end.
    const auto [nearer, farther] = std::minmax({std::ranges::max(tops), std::ranges::max(bottoms)});
    std::vector<float> gains(tops.size(), 1);
    for (size_t c = 0; c < gains.size(); ++c) {
      const double needed = std::max(tops[c], bottoms[c]) * kHeadChannelRoom;
      if (needed > 0)
        gains[c] = static_cast<float>(std::clamp((nearer > 0 ? nearer : farther) / needed, 1.0, kMaxGain * kMaxGain));
    }
    return std::ranges::max(gains) >= 2 ? gains : std::vector<float>{};
  }

  const Plan& plan_;
  const Histograms& histograms_;
  Ties ties_;
  std::map<size_t, Variable> gains_;  // by tie
  std::map<ValueId, Range> ranges_;   // by group
  std::vector<Side> sides_;
};

}  // namespace

Quantization spanning(double top, double bottom) {
  auto scale = static_cast<float>((top + bottom) / kSteps);
  if (!std::isnormal(scale)) scale = 1 / kSteps;
  return Quantization::per_tensor(
      scale, top == bottom && top > 0 ? 0 : static_cast<int32_t>(std::lround(bottom / scale)) - 128);
}

Scales choose_scales(const Plan& plan, const Histograms& histograms, size_t samples) {
  return Balancer(plan, histograms, samples).run();
}

}  // namespace avocet::converter
