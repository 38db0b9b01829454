#include "converter/quantiser/sensitivity.h"

#include <numeric>

#include "converter/passes/float_weights.h"
#include "converter/quantiser/channels.h"
#include "drivers/reference/reference.h"

namespace avocet::converter {
namespace {

// No activation is taken to pass on less than this, since other inputs may wake a channel that the samples did not.
constexpr double kLeastTransmission = 0.005;

// Neighbouring pixels are often alike, and are then rounded alike. This share of the noise is the same under every tap.
constexpr double kCoherence = 0.3;

// The pixels of a global pool, where the graph leaves the image's size open.
constexpr double kTypicalPixels = 256;

class Estimator {
 public:
  Estimator(const Plan& plan, const Histograms& histograms) : graph_(plan.graph()), histograms_(histograms) {
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      sensitivities_.emplace_back(channel_count(graph_, value), plan.is_head(value) ? 1 : 0);
    }
  }

  std::vector<std::vector<double>> run() && {
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (is_any<ShapeOf>(*node)) continue;
      const ValueId result = node->outputs[0];
      const bool keeps_channels = has_channels(graph_, node->inputs[0]) && has_channels(graph_, result);
      if (keeps_channels && has_float_weights(graph_, *node)) {
        through_weights(*node);
        continue;
      }
      std::vector<ChannelLink> links = channel_links(graph_, *node);
      if (links.empty() && keeps_channels && is_any<Unary, Clamp>(*node)) {
        for (int64_t c = 0; c < channel_count(graph_, result); ++c) links.push_back({node->inputs[0], c, c});
      }
      for (const ChannelLink& link : links) {
        sensitivities_[link.operand][link.from] += sensitivities_[result][link.to] * transmission(*node, link.to);
      }
      // Elsewhere it is shared evenly among the operand's channels.
      const double total = std::reduce(sensitivities_[result].begin(), sensitivities_[result].end());
      for (const ValueId operand : node->inputs) {
        if (std::ranges::count(links, operand, &ChannelLink::operand) > 0) continue;
        for (double& channel : sensitivities_[operand])
          channel += total / static_cast<double>(channel_count(graph_, operand));
      }
    }
    return std::move(sensitivities_);
  }

 private:
  void through_weights(const Node& node) {
    const Tensor& weights = *graph_.constant(node.inputs[1]);
    const std::vector<double>& after = sensitivities_[node.outputs[0]];
    std::vector<double>& before = sensitivities_[node.inputs[0]];
    const int64_t outputs = std::ssize(after);
    const int64_t inputs = weights.shape().back();
    const int64_t depth = weights.size() / outputs;
    const int64_t groups = std::ssize(before) / inputs;
    const float* weight = weights.elements<float>().data();
    for (int64_t o = 0; o < outputs; ++o) {
      double* group = &before[o / (outputs / groups) * inputs];
      for (int64_t c = 0; c < inputs; ++c) {
        double sum = 0;
        double squares = 0;
        for (int64_t i = o * depth + c; i < (o + 1) * depth; i += inputs) {
          sum += weight[i];
          squares += double{weight[i]} * weight[i];
        }
        group[c] += after[o] * std::lerp(squares, sum * sum, kCoherence);
      }
    }
  }

  // The share of its operand's noise that a node passes on.
  double transmission(const Node& node, int64_t channel) const {
    if (const auto* pool = node.as<Pool>(); pool != nullptr && pool->kind == PoolKind::kAverage) {
      double count = 1;
      for (int64_t axis = 0; axis < pool->window.rank(); ++axis) {
        const int64_t kernel = pool->window.kernel[axis];
        const int64_t size = kernel > 0 ? kernel : graph_.type(node.inputs[0]).shape[axis + 1];
        count *= size > 0 ? static_cast<double>(size) : std::sqrt(kTypicalPixels);
      }
      return 1 / count;
    }
    if (!is_any<Unary, Clamp>(node)) return 1;
    // A Clamp's operand is seldom stored, but it passed wherever the result is not zero.
    const auto* unary = node.as<Unary>();
    const auto histogram = histograms_.find(unary != nullptr ? node.inputs[0] : node.outputs[0]);
    if (histogram == histograms_.end()) return 1;
    double sum = 0;
    for (const int sign : {1, -1}) {
      for (const Spread::Bin& bin : histogram->second.spread(channel, sign).bins) {
        sum += bin.share * (unary != nullptr ? std::pow(slope(*unary, sign * bin.magnitude), 2) : 1);
      }
    }
    return std::max(sum, kLeastTransmission);
  }

  const Graph& graph_;
  const Histograms& histograms_;
  std::vector<std::vector<double>> sensitivities_;
};

}  // namespace

std::vector<std::vector<double>> estimate_sensitivities(const Plan& plan, const Histograms& histograms) {
  return Estimator(plan, histograms).run();
}

double slope(const Unary& op, double x) {
  constexpr double kStep = 0.01;
  const double result = (reference::apply(op, x * (1 + kStep)) - reference::apply(op, x)) / (x * kStep);
  return std::isfinite(result) ? result : 0;
}

}  // namespace avocet::converter
