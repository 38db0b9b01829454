#include "converter/quantiser/quantiser.h"

#include <numeric>

#include "base/error.h"
#include "converter/passes/float_weights.h"
#include "converter/passes/lower_quantized.h"
#include "converter/quantiser/annotate.h"
#include "converter/quantiser/biases.h"
#include "converter/quantiser/channels.h"
#include "converter/quantiser/fidelity.h"
#include "converter/quantiser/repairs.h"
#include "converter/quantiser/rewrites.h"
#include "graph/verifier.h"

namespace avocet::converter {
namespace {

constexpr double kRepairBelowDb = 20;
constexpr size_t kMostProbed = 8;
constexpr size_t kMostForBiases = 32;
constexpr size_t kMostChecked = 8;
constexpr size_t kLeastToHoldOut = 20;
constexpr size_t kSamplesPerHeldOut = 10;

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

// Runs the samples through the float graph. With `rounders`, it also learns how each convolution's inputs vary.
Histograms observe(std::string_view stage, const Plan& plan, const Calibration& calibration, WeightRounders* rounders) {
  const Graph& graph = plan.graph();
  Histograms histograms;
  std::vector<ValueId> values;
  std::vector<std::function<void(const Tensor&)>> observers;
  for (ValueId value = 0; value < graph.values.size(); ++value) {
    if (!plan.is_stored(value)) continue;
    // The operands' histograms cover moved elements, unless some are constants.
    const Node* producer = plan.uses().producer[value];
    const bool is_moved = plan.keeps_scale(producer) && plan.activations(*producer).size() == moved_operands(*producer);
    Histogram* histogram =
        is_moved ? nullptr : &histograms.try_emplace(value, channel_count(graph, value)).first->second;
    std::vector<WeightRounder*> readers;
    for (const Node* reader : plan.uses().readers[value]) {
      if (rounders == nullptr || !plan.is_integer(reader) || !is_any<Conv>(*reader)) continue;
      WeightRounder rounder(*reader->as<Conv>(), graph.type(reader->inputs[1]).shape, calibration.size());
      readers.push_back(&rounders->emplace(reader->outputs[0], std::move(rounder)).first->second);
    }
    if (histogram == nullptr && readers.empty()) continue;
    values.push_back(value);
    observers.emplace_back([histogram, readers](const Tensor& tensor) {
      if (histogram != nullptr) histogram->add(tensor);
      for (WeightRounder* rounder : readers) rounder->observe(tensor);
    });
  }
  calibration.observe(stage, graph, values, [&](size_t i, const Tensor& tensor) { observers[i](tensor); });

  for (const auto& [value, histogram] : histograms) {
    if (histogram.is_finite()) continue;
    const Node* producer = plan.uses().producer[value];
    throw Error(fmt::format("on the calibration samples, {} has values that are infinite or not a number",
                            producer != nullptr ? describe(*producer) : "an input"),
                "check the samples and their preprocessing");
  }
  return histograms;
}

// Repairs cost time, so a model that follows float well without them gets none. Its heads are the outputs from
// `first_head` on.
Graph with_repairs(const Graph& graph, size_t first_head, const Calibration& few) {
  const Plan plan(graph);
  if (repairable_activations(plan).empty()) return graph;
  const Histograms histograms = observe("finding fragile layers", plan, few, nullptr);
  const Scales scales = choose_scales(plan, histograms, few.size());
  const std::vector<Fidelity> heads =
      measure_fidelity(with_outputs(graph, first_head, graph.outputs.size()),
                       with_outputs(annotate(plan, scales, {}), first_head, graph.outputs.size()), few);
  const auto is_poor = [](const Fidelity& head) { return head.signal_to_noise_db < kRepairBelowDb; };
  return std::ranges::any_of(heads, is_poor) ? repair(plan, histograms, scales) : graph;
}

Graph annotated(const Graph& graph, const Calibration& calibration) {
  const Plan plan(graph);
  WeightRounders rounders;
  const Histograms histograms = observe("calibrating", plan, calibration, &rounders);
  return annotate(plan, choose_scales(plan, histograms, calibration.size()), rounders);
}

// `count` of the indices, evenly spaced.
std::vector<size_t> pick(std::span<const size_t> indices, size_t count) {
  count = std::min(count, indices.size());
  std::vector<size_t> picked(count);
  for (size_t i = 0; i < count; ++i) picked[i] = indices[(2 * i + 1) * indices.size() / (2 * count)];
  return picked;
}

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
    if (is_integer(is_any<ArgReduce>(node) ? node.inputs[0] : result)) {
      ++report.integer_layers;
    } else if (is_any<Conv, ConvTranspose>(node) || (follows[result] && feeds[result])) {
      report.float_layers.push_back(describe(node));
    }
  }
}

}  // namespace

Quantised quantise(const Graph& graph, const Samples& samples, const Progress& progress, Repairs repairs) {
  if (samples.count == 0) throw Error("there are no samples to calibrate on", "give a folder of 20 to 100 photos");
  check_quantisable(graph);

  QuantisationReport report{.held_out = samples.count >= kLeastToHoldOut};
  std::vector<size_t> to_learn(samples.count);
  std::iota(to_learn.begin(), to_learn.end(), 0);
  const std::vector<size_t> to_check =
      pick(to_learn, std::min(kMostChecked, report.held_out ? samples.count / kSamplesPerHeldOut : samples.count));
  if (report.held_out) std::erase_if(to_learn, [&](size_t i) { return std::ranges::binary_search(to_check, i); });
  report.calibration_samples = to_learn.size();
  report.checked_samples = to_check.size();

  const size_t outputs = graph.outputs.size();
  const Graph exact = with_heads_as_outputs(convolve_affines(expand_prelus(pool_reductions(search_logits(graph)))));
  const Graph repaired = repairs == Repairs::kNever
                             ? exact
                             : with_repairs(exact, outputs, {samples, pick(to_learn, kMostProbed), progress});
  const Graph simulated = annotated(repaired, {samples, to_learn, progress});
  const Graph integer = lower_quantized(correct_biases(simulated, {samples, pick(to_learn, kMostForBiases), progress}));

  Graph result = with_outputs(integer, 0, outputs);
  verify(result);
  count_layers(result, report);
  report.outputs =
      measure_fidelity(with_outputs(exact, outputs, exact.outputs.size()),
                       with_outputs(integer, outputs, exact.outputs.size()), {samples, to_check, progress});
  judge_fidelity(report);
  return {std::move(result), std::move(report)};
}

}  // namespace avocet::converter
