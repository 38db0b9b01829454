#include "converter/import.h"
#include "converter/passes/adopt_quantisation.h"
#include "converter/passes/optimise.h"
#include "graph/verifier.h"
#include "runtime/session.h"
#include "tests/conformance/case.h"

namespace avocet::conformance {
namespace {

// Two samples of one distribution fail this once in 10^9 times.
void check_distribution(std::vector<double> got, std::vector<double> want) {
  std::ranges::sort(got);
  std::ranges::sort(want);
  const auto count = static_cast<double>(want.size());
  const double limit = std::sqrt(std::log(2e9) / count);
  require(limit < 0.2, "a sample of {} elements is too small to judge", want.size());
  for (const std::vector<double>* sample : {&got, &want}) {
    for (const double x : *sample) {
      const auto share = [&](const auto& list) {
        return static_cast<double>(std::ranges::upper_bound(list, x) - list.begin()) / count;
      };
      require(std::abs(share(got) - share(want)) <= limit, "{} of its elements are at most {}, not {}", share(got), x,
              share(want));
    }
  }
}

void check_output(const Tensor& actual, const Expected& expected, const Tolerance& tolerance) {
  if (!expected.tensor) return;
  const Tensor& wanted = *expected.tensor;
  if (actual.dtype() != wanted.dtype() || actual.shape() != wanted.shape()) {
    fail("it is {}, not {}", to_string(actual.type()), to_string(wanted.type()));
  }
  if (expected.is_random) return check_distribution(actual.to_doubles(), wanted.to_doubles());
  if (!is_float(wanted.dtype())) {
    const std::vector<int64_t> got = actual.to_integers();
    const std::vector<int64_t> want = wanted.to_integers();
    for (size_t i = 0; i < got.size(); ++i) {
      const uint64_t distance = static_cast<uint64_t>(std::max(got[i], want[i])) - std::min(got[i], want[i]);
      require(std::cmp_less_equal(distance, tolerance.steps), "element {} is {}, not {}", i, got[i], want[i]);
    }
    return;
  }
  const std::vector<double> got = actual.to_doubles();
  const std::vector<double> want = wanted.to_doubles();
  for (size_t i = 0; i < got.size(); ++i) {
    const bool close = std::isfinite(want[i])
                           ? std::abs(got[i] - want[i]) <= tolerance.absolute + tolerance.relative * std::abs(want[i])
                           : got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]));
    require(close, "element {} is {}, not {}", i, got[i], want[i]);
  }
}

void check_run(const Session& session, const Run& run, const Tolerance& tolerance) {
  const Graph& graph = session.graph();
  std::vector<Tensor> inputs;
  for (const Port& port : graph.inputs) {
    require(run.inputs.contains(port.name), "the case has no input {}", quote(port.name));
    inputs.push_back(run.inputs.at(port.name));
  }
  const std::vector<Tensor> outputs = session.run(inputs).outputs;
  require(outputs.size() == run.outputs.size(), "it has {} outputs, not {}", outputs.size(), run.outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    with_context("output " + quote(graph.outputs[i].name),
                 [&] { check_output(outputs[i], run.outputs[i], tolerance); });
  }
}

}  // namespace

Outcome replay(const std::filesystem::path& model, const std::filesystem::path& avm, std::span<const Run> runs,
               const Tolerance& tolerance) {
  static const std::map<std::string, std::shared_ptr<const Device>> devices{{"reference", open_device("reference", 1)},
                                                                            {"cpu", open_device("cpu", 1)}};
  Outcome::Kind on_error = Outcome::kRefused;
  try {
    Model converted = converter::import_model(model);
    on_error = Outcome::kFailed;
    verify(converted.graph);
    converted.graph = converter::adopt_quantisation(converter::optimise(converted.graph)).graph;
    if (std::getenv("AVOCET_PRINT_GRAPH") != nullptr) std::fputs(to_string(converted.graph).c_str(), stdout);
    save_model(converted, avm);
    const Model loaded = load_model(avm);
    for (const auto& [name, device] : devices) {
      const Session session(loaded.graph, device);
      for (size_t i = 0; i < runs.size(); ++i) {
        with_context(fmt::format("run {} on {}", i, name), [&] { check_run(session, runs[i], tolerance); });
      }
    }
    return {};
  } catch (const Error& error) {
    return {on_error, error.what()};
  } catch (const std::exception& error) {
    return {Outcome::kFailed, fmt::format("an exception of the library: {}", error.what())};
  }
}

}  // namespace avocet::conformance
