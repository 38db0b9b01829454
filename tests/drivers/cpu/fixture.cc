#include "tests/drivers/cpu/fixture.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "drivers/reference/reference.h"

namespace avocet::cpu {
namespace {

// Sanitizers do not see masked loads or assembly, but the kernel sees this.
Tensor guarded(const TensorType& type) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t usable = round_up(type.byte_size(), page);
  auto* memory =
      static_cast<std::byte*>(mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  require(memory != MAP_FAILED && mprotect(memory + usable, page, PROT_NONE) == 0, "cannot map a guarded tensor");
  std::memset(memory, 0x5a, usable);
  const std::shared_ptr<void> owner(memory, [=](void* mapped) { munmap(mapped, usable + page); });
  return {type, Bytes(owner, memory + usable - type.byte_size(), type.byte_size())};
}

std::vector<Tensor> run_guarded(const Driver& driver, const Graph& graph, std::span<const std::byte* const> inputs) {
  std::vector<Tensor> outputs;
  std::vector<std::byte*> targets(graph.outputs.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    targets[i] = outputs.emplace_back(guarded(graph.type(graph.outputs[i].value))).bytes().data();
  }
  WeightCache cache;
  driver.compile(graph, cache)->instantiate()->start({.inputs = inputs, .outputs = targets});
  // Processors differ in the sign and payload of a NaN.
  for (const Tensor& output : outputs) {
    if (output.dtype() != DType::kFloat32) continue;
    for (float& x : output.elements<float>()) x = std::isnan(x) ? NAN : x;
  }
  return outputs;
}

using NamedDrivers = std::vector<std::pair<std::string, std::unique_ptr<Driver>>>;

NamedDrivers make_drivers() {
  NamedDrivers drivers;
  for (const InstructionSet set : instruction_sets()) drivers.emplace_back(name_of(set), make_driver(1, set));
  drivers.emplace_back("three threads", make_driver(3, instruction_sets().front()));
  return drivers;
}

}  // namespace

Window CpuTest::random_window(const Shape& sizes, int64_t largest_kernel) {
  Window window;
  for (const int64_t size : sizes) {
    window.kernel.push_back(random_.integer(1, largest_kernel));
    window.strides.push_back(random_.pick({1, 1, 2, 3}));
    window.dilations.push_back(random_.pick({1, 1, 1, 2, 3}));
    window.pads_before.push_back(random_.pick({0, 0, 1, 1, 2, 5}));
    const int64_t missing = (window.kernel.back() - 1) * window.dilations.back() + 1 - size - window.pads_before.back();
    window.pads_after.push_back(std::max<int64_t>(missing, random_.pick({0, 0, 1, 1, 2, 5})));
  }
  return window;
}

Graph CpuTest::finish(const std::vector<ValueId>& outputs) {
  for (size_t i = 0; i < outputs.size(); ++i) b_.output(fmt::format("output{}", i), outputs[i]);
  return std::exchange(b_, Builder()).finish();
}

Tensor CpuTest::check(const std::vector<ValueId>& outputs, std::vector<Tensor> inputs, double tolerance) {
  static const NamedDrivers drivers = make_drivers();
  const Graph graph = finish(outputs);
  if (graph.nodes.empty()) return {};  // the builder drops a node that changes nothing
  if (inputs.empty()) inputs = random_.inputs(graph);
  const std::vector<Tensor> expected = test::run_on(*reference::make_driver(), graph, inputs);
  std::vector<const std::byte*> sources;
  for (Tensor& input : inputs) {
    const Tensor copy = guarded(input.type());
    std::ranges::copy(input.bytes().span(), copy.bytes().data());
    input = copy;
    sources.push_back(copy.bytes().data());
  }
  std::vector<Tensor> first;
  for (const auto& [name, driver] : drivers) {
    const std::vector<Tensor> actual = run_guarded(*driver, graph, sources);
    for (size_t i = 0; i < actual.size(); ++i) {
      if (!first.empty() && identical(actual[i], first[i])) continue;
      EXPECT_TRUE(test::matches(actual[i], expected[i], tolerance)) << name << "\n" << to_string(graph);
      EXPECT_TRUE(first.empty()) << name << " differs from " << drivers[0].first << "\n" << to_string(graph);
    }
    if (first.empty()) first = actual;
  }
  for (const Tensor& output : first) {
    digest_ = digest_ * 31 + std::hash<std::string_view>()(output.bytes().text());
  }
  return first[0];
}

}  // namespace avocet::cpu
