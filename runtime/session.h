#pragma once

#include "runtime/device.h"
#include "runtime/summary.h"

namespace avocet {

struct RunOptions {
  Deadline deadline = kNoDeadline;
  std::vector<LayerTime>* profile = nullptr;  // if set, each layer's time is appended
  bool fail_over = false;                     // after a DeviceFault, answer from the host driver instead of throwing
};

struct RunResult {
  std::vector<Tensor> outputs;  // in the graph's order
  uint64_t fpga_cycles = 0;     // from the accelerator's counter
  std::string fault;            // why the run failed over, if it did
};

// Runs a graph on a device. It plans for each set of input shapes when it first meets them, and keeps the most recent
// plans. Any number of threads may use it at once.
class Session {
 public:
  Session(Graph graph, std::shared_ptr<const Device> device);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  const Graph& graph() const;
  const Device& device() const;

  // `inputs` are in the graph's order. Throws InvalidInput if their number, types or shapes do not suit the model.
  RunResult run(std::span<const Tensor> inputs, const RunOptions& options = {}) const;

  // Plans for these input shapes without running.
  PlanSummary summarise(std::span<const Shape> shapes) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace avocet
