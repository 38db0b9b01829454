#include "runtime/check.h"

#include "drivers/reference/reference.h"
#include "runtime/program.h"

namespace avocet {
namespace {

// Adds the differences between two tensors of one type to `check`.
void compare(const Tensor& actual, const Tensor& expected, LayerCheck& check) {
  const bool exact = !is_float(expected.dtype());
  check.exact = check.exact && exact;
  if (identical(actual, expected)) return;
  const std::vector<double> got = actual.to_doubles();
  const std::vector<double> want = expected.to_doubles();
  double low = 0;
  double high = 0;
  for (const double value : want) {
    if (!std::isfinite(value)) continue;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  const double unit = exact ? 1 : std::max<double>(high - low, std::numeric_limits<float>::min());
  int64_t mismatches = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    const double error = std::abs(got[i] - want[i]) / unit;
    check.error = std::max(check.error, std::isnan(error) ? std::numeric_limits<double>::infinity() : error);
    if (exact || !(error <= kFloatTolerance)) ++mismatches;
  }
  // Doubles cannot tell all 64-bit integers apart, but the bytes have.
  check.mismatches += exact ? std::max<int64_t>(mismatches, 1) : mismatches;
}

// Every value of a segment, as `driver` computes it from the invocation's inputs.
std::vector<Tensor> all_values(const Driver& driver, const Graph& segment, const Invocation& invocation) {
  std::vector<Tensor> tensors(segment.values.size());
  for (ValueId value = 0; value < segment.values.size(); ++value) {
    if (segment.constant(value) != nullptr) tensors[value] = *segment.constant(value);
  }
  for (size_t i = 0; i < segment.inputs.size(); ++i) {
    const ValueId value = segment.inputs[i].value;
    tensors[value] = Tensor::borrow(segment.type(value), invocation.inputs[i]);
  }
  Graph exposed = segment;
  exposed.outputs.clear();
  std::vector<std::byte*> outputs;
  for (const Node& node : segment.nodes) {
    for (const ValueId value : node.outputs) {
      exposed.outputs.push_back({std::to_string(value), value});
      tensors[value] = Tensor(segment.type(value));
      outputs.push_back(tensors[value].bytes().data());
    }
  }
  WeightCache weights;
  const std::unique_ptr<Segment> compiled = driver.compile(std::move(exposed), weights);
  const std::unique_ptr<Execution> execution = compiled->instantiate();
  execution->start({invocation.inputs, outputs});
  execution->wait();
  return tensors;
}

void check_segment(const Driver& driver, const Graph& segment, const Invocation& invocation,
                   std::vector<LayerCheck>& checks) {
  const std::vector<Tensor> tensors = all_values(driver, segment, invocation);
  const std::string driver_name(driver.name());
  for (const Node& node : segment.nodes) {
    std::vector<Tensor> operands(node.inputs.size());
    std::ranges::transform(node.inputs, operands.begin(), [&](ValueId value) { return tensors[value]; });
    const std::vector<Tensor> expected = reference::evaluate(node.op, operands);
    LayerCheck& check = checks.emplace_back(LayerCheck{node.name, describe(node.op), driver_name, true});
    for (size_t i = 0; i < expected.size(); ++i) compare(tensors[node.outputs[i]], expected[i], check);
  }
  LayerCheck& whole = checks.emplace_back(LayerCheck{"the layers above, run as one", "Segment", driver_name, true});
  for (size_t i = 0; i < segment.outputs.size(); ++i) {
    const Tensor& expected = tensors[segment.outputs[i].value];
    compare(Tensor::borrow(expected.type(), invocation.outputs[i]), expected, whole);
  }
}

}  // namespace

std::vector<LayerCheck> check_layers(const Graph& graph, const std::shared_ptr<const Device>& device,
                                     std::span<const Tensor> inputs) {
  std::vector<LayerCheck> checks;
  Request request{.after_segment = [&](const Driver& driver, const Graph& segment, const Invocation& invocation) {
    check_segment(driver, segment, invocation, checks);
  }};
  WeightCache weights;
  Program(graph, {device->host.get(), device->accelerator.get(), &weights}).run(inputs, request);
  return checks;
}

}  // namespace avocet
