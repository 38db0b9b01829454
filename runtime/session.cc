#include "runtime/session.h"

#include "runtime/program.h"

namespace avocet {

struct Session::State {
  State(Graph graph, std::shared_ptr<const Device> opened)
      : device(std::move(opened)),
        program(std::move(graph), {device->host.get(), device->accelerator.get(), &weights}) {
    if (device->accelerator) host_only.emplace(program.graph(), Backend{device->host.get(), nullptr, &weights});
  }

  std::shared_ptr<const Device> device;
  WeightCache weights;
  Program program;
  std::optional<Program> host_only;  // plans nothing until the accelerator fails
};

Session::Session(Graph graph, std::shared_ptr<const Device> device)
    : state_(std::make_unique<State>(std::move(graph), std::move(device))) {}

Session::~Session() = default;

const Graph& Session::graph() const { return state_->program.graph(); }

const Device& Session::device() const { return *state_->device; }

RunResult Session::run(std::span<const Tensor> inputs, const RunOptions& options) const {
  Request request{options.deadline, options.profile};
  RunResult result;
  try {
    result.outputs = state_->program.run(inputs, request);
    result.fpga_cycles = request.fpga_cycles;
  } catch (const DeviceFault& fault) {
    if (!options.fail_over || !state_->host_only) throw;
    // From the start, since values in the device's buffers can no longer be trusted.
    result.fault = fault.what();
    result.outputs = state_->host_only->run(inputs, request);
  }
  return result;
}

PlanSummary Session::summarise(std::span<const Shape> shapes) const { return state_->program.summarise(shapes); }

}  // namespace avocet
