#include "converter/quantiser/fidelity.h"

#include "base/error.h"

namespace avocet::converter {
namespace {

constexpr double kCollapsedDb = 3;  // the error is half of all that the output has to say
constexpr double kRoughDb = 12;
constexpr double kExactDb = 100;
constexpr size_t kMostListed = 6;

// A classifier gives one row for each sample, and like samples give like rows. Its channels' means are its answer.
constexpr double kRowsForChannelMeans = 64;

class Comparison {
 public:
  explicit Comparison(const TensorType& type) : sums_(std::max<int64_t>(type.shape.back(), 1)) {}

  void add(const Tensor& exact, const Tensor& quantised) {
    const auto expected = exact.elements<float>();
    const auto actual = quantised.elements<float>();
    // Sizes differ only after a data-dependent choice, and then the elements do not correspond.
    if (expected.size() != actual.size()) return;
    for (size_t i = 0; i < expected.size(); ++i) {
      const double x = expected[i];
      sums_[i % sums_.size()] += x;
      squares_ += x * x;
      errors_ += (actual[i] - x) * (actual[i] - x);
    }
    count_ += static_cast<double>(expected.size());
  }

  // Each channel's mean is left out of the signal, since a collapsed model still gets its biases right.
  double decibels() const {
    if (errors_ == 0) return kExactDb;
    const double rows = count_ / static_cast<double>(sums_.size());
    double signal = squares_;
    for (const double sum : sums_) signal -= rows >= kRowsForChannelMeans ? sum * sum / rows : 0;
    // An output that never varies has nothing to lose but its value.
    if (signal <= 1e-9 * squares_) signal = squares_;
    const double ratio = 10 * std::log10(signal / errors_);
    return std::isnan(ratio) ? -kExactDb : std::clamp(ratio, -kExactDb, kExactDb);
  }

 private:
  std::vector<double> sums_;
  double squares_ = 0;
  double errors_ = 0;
  double count_ = 0;
};

std::vector<Fidelity> worst_first(std::vector<Fidelity> outputs) {
  std::ranges::stable_sort(outputs, {}, &Fidelity::signal_to_noise_db);
  return outputs;
}

}  // namespace

std::vector<Fidelity> measure_fidelity(Graph exact, Graph quantised, const Calibration& samples) {
  const Session expected(std::move(exact), samples.device());
  const Session actual(std::move(quantised), samples.device());
  const Graph& graph = expected.graph();
  std::vector<Comparison> comparisons;
  comparisons.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) comparisons.emplace_back(graph.type(port.value));
  samples.for_each_sample("checking against float", [&](std::span<const Tensor> inputs) {
    const std::vector<Tensor> wanted = expected.run(inputs).outputs;
    const std::vector<Tensor> got = actual.run(inputs).outputs;
    for (size_t i = 0; i < comparisons.size(); ++i) comparisons[i].add(wanted[i], got[i]);
  });

  const Uses uses(graph);
  std::vector<Fidelity> outputs;
  for (size_t i = 0; i < comparisons.size(); ++i) {
    const Node* layer = uses.producer[graph.outputs[i].value];
    outputs.push_back({layer->name.empty() ? describe(layer->op) : layer->name, comparisons[i].decibels()});
  }
  return outputs;
}

void judge_fidelity(QuantisationReport& report) {
  const std::vector<Fidelity> outputs = worst_first(report.outputs);
  if (outputs.empty()) return;
  if (outputs[(outputs.size() - 1) / 2].signal_to_noise_db < kCollapsedDb) {
    throw Error(fmt::format("the model collapses in INT8: at {} the signal is only {:.1f} dB above the error",
                            quote(outputs[0].name), outputs[0].signal_to_noise_db),
                "check that the calibration samples and their preprocessing are like those the model was trained on, "
                "or leave out --calibrate to keep it in float");
  }
  if (outputs[0].signal_to_noise_db < kRoughDb) {
    report.warnings.push_back(fmt::format("{} follows float only roughly ({:.1f} dB); compare the results before use",
                                          quote(outputs[0].name), outputs[0].signal_to_noise_db));
  }
}

std::string to_string(const QuantisationReport& report) {
  const auto list = [](const auto& items, const auto& line) {
    std::string lines;
    for (size_t i = 0; i < std::min(items.size(), kMostListed); ++i) lines += "  " + line(items[i]) + "\n";
    return items.size() > kMostListed ? lines + fmt::format("  and {} more\n", items.size() - kMostListed) : lines;
  };
  std::string text = fmt::format("INT8: {} integer layers, calibrated on {} samples\n", report.integer_layers,
                                 report.calibration_samples);
  if (!report.float_layers.empty()) {
    text += "Layers that stay in float:\n" + list(report.float_layers, [](const std::string& layer) { return layer; });
  }
  text += fmt::format("Signal over error against float, worst first, on {} {}:\n", report.checked_samples,
                      report.held_out ? "other samples" : "of the same samples (too few to hold any back)");
  text += list(worst_first(report.outputs), [](const Fidelity& output) {
    return fmt::format("{:5.1f} dB  {}", output.signal_to_noise_db, quote(output.name));
  });
  for (const std::string& warning : report.warnings) text += "warning: " + warning + "\n";
  return text;
}

}  // namespace avocet::converter
