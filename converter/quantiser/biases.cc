#include "converter/quantiser/biases.h"

#include "converter/passes/patterns.h"

namespace avocet::converter {
namespace {

// A network's live tensors take about this many times the room of its input, counting both forms of each.
constexpr size_t kLiveBytesPerInputByte = 32;
constexpr size_t kMemoryBudget = size_t{1} << 30;

// Fewer samples cannot tell a shift from chance.
constexpr size_t kLeastSamples = 3;

// One sample's live tensors, by value.
struct Trace {
  std::unordered_map<ValueId, Tensor> exact;  // as if no activation were rounded
  std::unordered_map<ValueId, Tensor> rounded;
};

std::vector<double> mean_differences(const Tensor& a, const Tensor& b) {
  const size_t channels = a.shape().back();
  std::vector<double> means(channels);
  const auto x = a.elements<float>();
  const auto y = b.elements<float>();
  if (x.empty() || x.size() != y.size()) return means;
  for (size_t first = 0; first < x.size(); first += channels) {
    for (size_t c = 0; c < channels; ++c) means[c] += x[first + c] - y[first + c];
  }
  for (double& mean : means) mean *= static_cast<double>(channels) / static_cast<double>(x.size());
  return means;
}

// Adds `shifts` along the last axis.
void shift(const Tensor& tensor, std::span<const float> shifts) {
  const auto x = tensor.elements<float>();
  for (size_t first = 0; first < x.size(); first += shifts.size()) {
    for (size_t c = 0; c < shifts.size(); ++c) x[first + c] += shifts[c];
  }
}

class Corrector {
 public:
  Corrector(const Graph& graph, const Calibration& calibration)
      : graph_(graph), uses_(graph), calibration_(calibration) {
    size_t bytes = 0;
    calibration.for_each_sample("reading samples", [&](std::span<const Tensor> inputs) {
      for (const Tensor& input : inputs) bytes += input.bytes().size() * kLiveBytesPerInputByte;
      if (bytes > kMemoryBudget) return;
      Trace& trace = traces_.emplace_back();
      for (size_t i = 0; i < inputs.size(); ++i) trace.exact[graph.inputs[i].value] = inputs[i];
      trace.rounded = trace.exact;
    });
  }

  Graph run() && {
    if (traces_.size() < kLeastSamples) return graph_;
    const size_t count =
        graph_.nodes.rend() - std::ranges::find_if(graph_.nodes.rbegin(), graph_.nodes.rend(), is_any<Conv>);
    Graph result = graph_;
    for (size_t i = 0; i < count; ++i) {
      const Node& node = graph_.nodes[i];
      if (!has_quantised_constant(node)) compute(node);
      if (is_any<Conv>(node) && has_quantised_constant(*weights_source(node))) {
        const Tensor bias = graph_.constant(node.inputs[2])->clone();
        const std::vector<float> shifts = corrections(node.outputs[0]);
        shift(bias, shifts);
        for (const Trace& trace : traces_) shift(trace.rounded.at(node.outputs[0]), shifts);
        result.nodes[i].inputs[2] = result.values.size();
        result.values.push_back({bias.type(), bias});
      }
      calibration_.report("correcting biases", i + 1, count);
    }
    return result;
  }

 private:
  bool has_quantised_constant(const Node& node) const {
    return is_any<Dequantize>(node) && graph_.constant(node.inputs[0]) != nullptr;
  }

  // The node that makes a convolution's weights, or the convolution itself if they are a constant.
  const Node* weights_source(const Node& node) const {
    const Node* producer = uses_.producer[node.inputs[1]];
    return producer != nullptr ? producer : &node;
  }

  void compute(const Node& node) {
    std::vector<const Node*> nodes;
    std::vector<ValueId> inputs;
    for (const ValueId input : node.inputs) {
      const Node* producer = uses_.producer[input];
      if (producer != nullptr && has_quantised_constant(*producer)) {
        nodes.push_back(producer);
      } else if (graph_.constant(input) == nullptr && std::ranges::count(inputs, input) == 0) {
        inputs.push_back(input);
      }
    }
    nodes.push_back(&node);
    const Session session(extract(graph_, nodes, inputs, node.outputs), calibration_.device());
    const auto advance = [&](std::unordered_map<ValueId, Tensor>& live, bool skips) {
      std::vector<Tensor> tensors;
      tensors.reserve(inputs.size());
      for (const ValueId input : inputs) tensors.push_back(live.at(input));
      if (!skips) tensors = session.run(tensors).outputs;
      for (size_t i = 0; i < tensors.size(); ++i) live[node.outputs[i]] = std::move(tensors[i]);
      for (const ValueId input : inputs) {
        if (uses_.readers[input].back() == &node) live.erase(input);
      }
    };
    for (Trace& trace : traces_) {
      advance(trace.exact, is_any<Quantize, Dequantize>(node));
      advance(trace.rounded, false);
    }
  }

  // Each channel's mean error, less the part of it that the samples' disagreement puts down to chance.
  std::vector<float> corrections(ValueId value) const {
    const size_t channels = graph_.type(value).shape.back();
    std::vector<double> sums(channels);
    std::vector<double> squares(channels);
    for (const Trace& trace : traces_) {
      const std::vector<double> errors = mean_differences(trace.exact.at(value), trace.rounded.at(value));
      for (size_t c = 0; c < channels; ++c) {
        sums[c] += errors[c];
        squares[c] += errors[c] * errors[c];
      }
    }
    const auto count = static_cast<double>(traces_.size());
    std::vector<float> shifts(channels);
    for (size_t c = 0; c < channels; ++c) {
      const double mean = sums[c] / count;
      const double chance = (squares[c] / count - mean * mean) / (count - 1);
      if (mean * mean > std::max(chance, 0.0)) shifts[c] = static_cast<float>(mean - chance / mean);
    }
    return shifts;
  }

  const Graph& graph_;
  Uses uses_;
  const Calibration& calibration_;
  std::vector<Trace> traces_;
};

}  // namespace

Graph correct_biases(const Graph& graph, const Calibration& calibration) { return Corrector(graph, calibration).run(); }

}  // namespace avocet::converter
