#include "tests/support/support.h"

#include <cstdlib>

#include "drivers/reference/reference.h"
#include "graph/verifier.h"
#include "tests/support/random_graph.h"

namespace avocet::test {

std::filesystem::path shared_data(const std::filesystem::path& relative) {
  const char* root = std::getenv("AVOCET_SHARED");
  return std::filesystem::path(root != nullptr ? root : "../shared") / "data" / relative;
}

ScratchFolder::ScratchFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "avocet-test-XXXXXX";
  require(mkdtemp(pattern.data()) != nullptr, "cannot make {}", pattern);
  path_ = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string error_of(const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    return fmt::format("{}\n{}", error.what(), error.hint());
  }
  return "no error";
}

std::vector<Tensor> run_on(const Driver& driver, const Graph& graph, std::span<const Tensor> inputs) {
  verify(graph);
  for (const Node& node : graph.nodes) {
    const std::string refusal = driver.refusal(graph, node);
    require(refusal.empty(), "{} is refused: {}", describe(node), refusal);
  }
  std::vector<const std::byte*> sources;
  for (const Tensor& input : inputs) sources.push_back(input.bytes().data());
  std::vector<Tensor> outputs;
  std::vector<std::byte*> targets;
  for (const Port& port : graph.outputs) {
    const Bytes& bytes = outputs.emplace_back(graph.type(port.value)).bytes();
    std::ranges::fill(bytes.span(), std::byte{0x5a});
    targets.push_back(bytes.data());
  }
  WeightCache cache;
  const auto segment = driver.compile(graph, cache);
  const auto execution = segment->instantiate();
  execution->start({.inputs = sources, .outputs = targets});
  execution->wait();
  return outputs;
}

testing::AssertionResult matches(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (identical(actual, expected)) return testing::AssertionSuccess();
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << "got " << to_string(actual.type()) << ", not " << to_string(expected.type());
  }
  const std::vector<double> got = actual.to_doubles();
  const std::vector<double> want = expected.to_doubles();
  double largest = 0;
  for (const double value : want) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  const double allowed = is_float(actual.dtype()) ? tolerance * largest : 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == want[i] || std::abs(got[i] - want[i]) <= allowed || (std::isnan(got[i]) && std::isnan(want[i])))
      continue;
    return testing::AssertionFailure() << "element " << i << " of " << to_string(actual.type()) << " is " << got[i]
                                       << ", not " << want[i];
  }
  return is_float(actual.dtype()) ? testing::AssertionSuccess() : testing::AssertionFailure() << "the bytes differ";
}

testing::AssertionResult agrees_with_reference(const Driver& driver, const Graph& graph, uint32_t seed,
                                               double tolerance) {
  Random random(seed);
  const std::vector<Tensor> inputs = random.inputs(graph);
  const std::vector<Tensor> expected = run_on(*reference::make_driver(), graph, inputs);
  const std::vector<Tensor> actual = run_on(driver, graph, inputs);
  for (size_t i = 0; i < expected.size(); ++i) {
    if (auto result = matches(actual[i], expected[i], tolerance); !result) {
      return result << ", in output " << i << " of\n" << to_string(graph);
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace avocet::test
