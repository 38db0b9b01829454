#include "tests/drivers/fpga/emulated_driver.h"

#include "drivers/fpga/compiler.h"
#include "drivers/fpga/lowering.h"
#include "tests/drivers/fpga/emulator.h"

namespace avocet::fpga {
namespace {

class EmulatedExecution final : public Execution {
 public:
  EmulatedExecution(const isa::Profile& profile, Program program, uint32_t seed)
      : profile_(profile), program_(std::move(program)), seed_(seed) {}

  void start(const Invocation& invocation) override {
    constexpr std::byte kJunk{0xa7};
    std::vector inputs(program_.input_bytes(), kJunk);
    std::vector outputs(program_.output_bytes(), kJunk);
    std::vector scratch(program_.scratch_bytes, kJunk);
    for (size_t port = 0; port < program_.inputs.size(); ++port) {
      std::copy_n(invocation.inputs[port], program_.inputs[port].size(), &inputs[program_.inputs[port].begin]);
    }
    emulate(profile_, {std::as_writable_bytes(std::span(program_.image)), inputs, outputs, scratch}, seed_);
    for (size_t port = 0; port < program_.outputs.size(); ++port) {
      std::copy_n(&outputs[program_.outputs[port].begin], program_.outputs[port].size(), invocation.outputs[port]);
    }
  }

 private:
  const isa::Profile& profile_;
  Program program_;
  uint32_t seed_;
};

class EmulatedSegment final : public Segment {
 public:
  explicit EmulatedSegment(EmulatedExecution execution) : execution_(std::move(execution)) {}

  Estimate estimate() const override { return {}; }
  std::unique_ptr<Execution> instantiate() const override { return std::make_unique<EmulatedExecution>(execution_); }

 private:
  EmulatedExecution execution_;
};

class EmulatedDriver final : public Driver {
 public:
  EmulatedDriver(const isa::Profile& profile, uint32_t seed, std::function<void(Program&)> tamper)
      : profile_(profile), seed_(seed), tamper_(std::move(tamper)) {}

  std::string_view name() const override { return "fpga"; }

  std::string refusal(const Graph& graph, const Node& node) const override {
    return fpga::refusal(profile_, graph, node);
  }

  std::unique_ptr<Segment> compile(Graph graph, WeightCache& /*cache*/) const override {
    Program program = fpga::compile(profile_, graph);
    if (tamper_) tamper_(program);
    return std::make_unique<EmulatedSegment>(EmulatedExecution(profile_, std::move(program), seed_));
  }

 private:
  const isa::Profile& profile_;
  uint32_t seed_;
  std::function<void(Program&)> tamper_;
};

}  // namespace

std::unique_ptr<Driver> make_emulated_driver(const isa::Profile& profile, uint32_t seed,
                                             std::function<void(Program&)> tamper) {
  return std::make_unique<EmulatedDriver>(profile, seed, std::move(tamper));
}

}  // namespace avocet::fpga
