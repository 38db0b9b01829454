#include "converter/quantiser/quantiser.h"

#include <map>

#include "base/error.h"
#include "converter/passes/float_weights.h"
#include "converter/passes/lower_quantized.h"
#include "converter/passes/passes.h"
#include "converter/quantiser/equalise.h"
#include "converter/quantiser/fidelity.h"
#include "converter/quantiser/ranges.h"
#include "converter/quantiser/rounding.h"
#include "graph/verifier.h"

namespace avocet::converter {
namespace {

constexpr size_t kMostChecked = 8;
constexpr size_t kLeastToHoldOut = 20;
constexpr size_t kSamplesPerHeldOut = 10;

// Heads are never clipped, since their extremes are the answers.
constexpr double kHeadHeadroom = 1.1;

// Fewer samples show less of the range that other inputs will reach.
constexpr double kHeadroomOfOneSample = 0.5;
double headroom(size_t samples) { return 1 + kHeadroomOfOneSample / std::sqrt(static_cast<double>(samples)); }

// A per-channel affine function between integer nodes becomes a depthwise convolution.
Graph with_affines_as_convolutions(const Graph& graph) {
  const Plan plan(graph);
  Rewriter rewriter(graph);
  Builder& b = rewriter.builder();
  std::vector<bool> is_convolved(graph.values.size());
  for (const Node& node : graph.nodes) {
    const std::optional<Affine> affine = plan.is_integer(&node) ? match_affine(graph, &node) : std::nullopt;
    const bool folds = affine && is_convolved[affine->input] && plan.uses().only_reader(affine->input) != nullptr;
    is_convolved[node.outputs[0]] = folds || (affine && !affine->is_uniform());
    if (folds || !is_convolved[node.outputs[0]]) {
      rewriter.copy(node);
      continue;
    }
    const int64_t channels = std::ssize(affine->scales);
    Shape shape(graph.type(affine->input).rank(), 1);
    shape[0] = channels;
    b.set_name(node.name);
    rewriter.replace(node.outputs[0], b.add(Conv{Window::of(Shape(shape.size() - 2, 1)), channels},
                                            {rewriter[affine->input], b.constant(Tensor::of(shape, affine->scales)),
                                             b.constant(Tensor::of({channels}, affine->shifts))}));
  }
  return fold_into_convolutions(std::move(rewriter).finish());
}

// The graph with only some of its outputs, and the nodes that those need.
Graph with_outputs(Graph graph, size_t first, size_t end) {
  graph.outputs = {graph.outputs.begin() + static_cast<int64_t>(first),
                   graph.outputs.begin() + static_cast<int64_t>(end)};
  Rewriter rewriter(graph);
  for (const Node& node : graph.nodes) rewriter.copy(node);
  return std::move(rewriter).finish();
}

// Heads are where INT8 is compared with float, since what is decoded from them may differ in order and number. As
// outputs, they can be found again after the graph has been rewritten.
Graph with_heads_as_outputs(const Graph& graph) {
  const Plan plan(graph);
  Graph result = graph;
  for (ValueId value = 0; value < graph.values.size(); ++value) {
    if (plan.is_head(value)) result.outputs.push_back({fmt::format("head {}", value), value});
  }
  return result;
}

void check_quantisable(const Graph& graph) {
  if (is_quantized(graph)) throw Error("the model is already quantised", "leave out --calibrate");
  const Plan plan(graph);
  if (std::ranges::none_of(graph.nodes, [&](const Node& node) { return plan.is_integer(&node); })) {
    throw Error("the model has no convolution or fully connected layer to quantise", "leave out --calibrate");
  }
  for (const Node& node : graph.nodes) {
    if (!has_float_weights(graph, node)) continue;
    require(all_finite(*graph.constant(node.inputs[1])) && all_finite(*graph.constant(node.inputs[2])),
            "{} has weights that are infinite or not a number", describe(node));
  }
}

// Learns scales and weights from the samples, and writes them into the graph as Quantize and Dequantize nodes.
class Annotator {
 public:
  Annotator(const Plan& plan, const Calibration& calibration) : plan_(plan), graph_(plan.graph()) {
    observe(calibration);
    choose_scales(headroom(calibration.size()));
  }

  Graph annotated() const {
    Rewriter rewriter(graph_);
    Builder& b = rewriter.builder();
    std::vector<ValueId> exact(graph_.values.size());
    std::vector<ValueId> rounded(graph_.values.size());
    const auto define = [&](ValueId old) {
      exact[old] = rewriter[old];
      if (!plan_.is_stored(old)) return;
      rounded[old] = b.add(Dequantize{}, {b.add(Quantize{scales_.at(plan_.group(old))}, {exact[old]})});
      if (plan_.is_integer(plan_.uses().producer[old])) rewriter.replace(old, rounded[old]);
    };
    for (const Port& port : graph_.inputs) {
      b.set_name(port.name);
      define(port.value);
    }
    for (const Node& node : graph_.nodes) {
      if (plan_.is_integer(&node)) {
        b.set_name(node.name);
        std::vector<ValueId> operands = rewriter.operands(node);
        const std::vector<ValueId> activations = plan_.activations(node);
        for (size_t i = 0, next = 0; next < activations.size(); ++i) {
          const ValueId old = node.inputs[i];
          if (old != activations[next]) continue;
          operands[i] = plan_.is_fused(node, old) ? exact[old] : rounded[old];
          ++next;
        }
        if (is_any<Conv>(node)) {
          const RoundedWeights weights = rounders_.at(node.outputs[0]).round();
          operands[1] = b.add(Dequantize{}, {b.constant(weights.weights)});
          operands[2] = b.constant(weights.bias);
        }
        rewriter.replace(node.outputs[0], b.add(node.op, std::move(operands)));
      } else {
        rewriter.copy(node);
      }
      std::ranges::for_each(node.outputs, define);
    }
    return std::move(rewriter).finish();
  }

 private:
  void observe(const Calibration& calibration) {
    std::vector<ValueId> values;
    std::vector<std::function<void(const Tensor&)>> observers;
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      if (!plan_.is_stored(value)) continue;
      const Node* producer = plan_.uses().producer[value];
      const bool is_moved = plan_.is_integer(producer) && moved_operands(*producer) > 0;
      Histogram* histogram = is_moved ? nullptr : &histograms_[value];
      std::vector<WeightRounder*> rounders;
      for (const Node* reader : plan_.uses().readers[value]) {
        if (!plan_.is_integer(reader) || !is_any<Conv>(*reader)) continue;
        WeightRounder rounder(*reader->as<Conv>(), *graph_.constant(reader->inputs[1]),
                              *graph_.constant(reader->inputs[2]), calibration.size());
        rounders.push_back(&rounders_.emplace(reader->outputs[0], std::move(rounder)).first->second);
      }
      if (histogram == nullptr && rounders.empty()) continue;
      values.push_back(value);
      observers.emplace_back([histogram, rounders](const Tensor& tensor) {
        if (histogram != nullptr) histogram->add(tensor.elements<float>());
        for (WeightRounder* rounder : rounders) rounder->observe(tensor);
      });
    }
    calibration.observe("measuring ranges", graph_, values,
                        [&](size_t i, const Tensor& tensor) { observers[i](tensor); });
  }

  RangeSource range_source(ValueId value, const Histogram& histogram) const {
    const Node* producer = plan_.uses().producer[value];
    if (!histogram.is_finite()) {
      throw Error(fmt::format("on the calibration samples, {} has values that are infinite or not a number",
                              producer != nullptr ? describe(*producer) : "an input"),
                  "check the samples and their preprocessing");
    }
    RangeSource source{&histogram};
    if (const auto* clamp = match<Clamp>(producer)) source.bounds = *clamp;
    if (const auto* unary = match<Unary>(producer)) {
      using enum UnaryKind;
      if (unary->kind == kSigmoid || unary->kind == kHardSigmoid || unary->kind == kTanh) source.bounds = {-1, 1};
    }
    const Node* reader = plan_.uses().only_reader(value);
    if (plan_.is_integer(reader) && is_any<Unary>(*reader)) source.activation = *reader->as<Unary>();
    return source;
  }

  void choose_scales(double room) {
    struct Group {
      std::vector<RangeSource> sources;
      bool has_head = false;
      bool is_input = true;
    };
    std::map<ValueId, Group> groups;
    for (const auto& [value, histogram] : histograms_) {
      Group& group = groups[plan_.group(value)];
      group.sources.push_back(range_source(value, histogram));
      group.has_head = group.has_head || plan_.is_head(value);
      group.is_input = group.is_input && !plan_.follows_integers(value);
    }
    for (const auto& [name, group] : groups) {
      // An image's range is known exactly, and covering no more keeps its pixels on whole steps.
      if (group.is_input) {
        scales_[name] = cover_range(group.sources, 1);
      } else if (group.has_head) {
        scales_[name] = cover_range(group.sources, room * kHeadHeadroom);
      } else {
        scales_[name] = least_error_range(group.sources, room);
      }
    }
  }

  const Plan& plan_;
  const Graph& graph_;
  std::map<ValueId, Histogram> histograms_;
  std::map<ValueId, WeightRounder> rounders_;  // by their convolution's result
  std::map<ValueId, Quantization> scales_;     // by group
};

void count_layers(const Graph& graph, QuantisationReport& report) {
  const auto is_integer = [&](ValueId value) { return graph.type(value).quantization.has_value(); };
  std::vector<bool> follows(graph.values.size());
  std::vector<bool> feeds(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool fed = std::ranges::any_of(node->outputs, [&](ValueId v) { return feeds[v] || is_integer(v); });
    for (const ValueId input : node->inputs) feeds[input] = feeds[input] || (fed && !is_any<ShapeOf>(*node));
  }
  for (const Node& node : graph.nodes) {
    const bool after = std::ranges::any_of(node.inputs, [&](ValueId v) { return follows[v] || is_integer(v); });
    for (const ValueId output : node.outputs) follows[output] = after && !is_any<ShapeOf>(node);
    const ValueId result = node.outputs[0];
    if (is_any<Quantize, Dequantize>(node)) continue;
    if (is_integer(result)) {
      ++report.integer_layers;
    } else if (is_any<Conv, ConvTranspose>(node) || (follows[result] && feeds[result])) {
      report.float_layers.push_back(describe(node));
    }
  }
}

}  // namespace

Quantised quantise(const Graph& graph, const Samples& samples, const Progress& progress) {
  if (samples.count == 0) throw Error("there are no samples to calibrate on", "give a folder of 20 to 100 photos");
  check_quantisable(graph);

  QuantisationReport report{.held_out = samples.count >= kLeastToHoldOut};
  const size_t checked = std::min(kMostChecked, report.held_out ? samples.count / kSamplesPerHeldOut : samples.count);
  std::vector<size_t> to_check;
  std::vector<size_t> to_learn;
  for (size_t i = 0; i < samples.count; ++i) {
    const bool is_checked = i == (2 * to_check.size() + 1) * samples.count / (2 * checked);
    if (is_checked) to_check.push_back(i);
    if (!is_checked || !report.held_out) to_learn.push_back(i);
  }
  report.calibration_samples = to_learn.size();
  report.checked_samples = to_check.size();

  const Calibration calibration(samples, std::move(to_learn), progress);
  const Graph exact = with_heads_as_outputs(with_affines_as_convolutions(graph));
  const Graph equalised = equalise(Plan(exact), calibration);
  const Plan plan(equalised);
  const Graph integer = lower_quantized(Annotator(plan, calibration).annotated());

  const size_t outputs = graph.outputs.size();
  Graph result = with_outputs(integer, 0, outputs);
  verify(result);
  count_layers(result, report);
  report.outputs = measure_fidelity(with_outputs(exact, outputs, exact.outputs.size()),
                                    with_outputs(integer, outputs, exact.outputs.size()),
                                    Calibration(samples, std::move(to_check), progress));
  judge_fidelity(report);
  return {std::move(result), std::move(report)};
}

}  // namespace avocet::converter
