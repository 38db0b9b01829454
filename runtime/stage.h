// A graph with static shapes, placed and compiled, with the memory through which its segments pass values.
#pragma once

#include "base/arena.h"
#include "runtime/placement.h"
#include "runtime/summary.h"

namespace avocet {

// What all the stages of a model compile with. The drivers and the cache outlive the stages.
struct Backend {
  const Driver* host = nullptr;
  const Driver* accelerator = nullptr;  // may be null
  WeightCache* weights = nullptr;
};

// What all the stages of one request share.
struct Request {
  Deadline deadline = kNoDeadline;
  std::vector<LayerTime>* profile = nullptr;
  std::function<void(const Driver&, const Graph& segment, const Invocation&)> after_segment;
  uint64_t fpga_cycles = 0;
};

class Stage {
 public:
  Stage(Graph graph, const Backend& backend);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

  // Thread-safe. Once a workspace is free, it allocates only the outputs.
  std::vector<Tensor> run(std::span<const Tensor> inputs, Request& request) const;

  PlanSummary summarise() const;

 private:
  struct Step {
    const PlacedSegment* placed;
    const Driver* driver;
    Graph graph;
    std::unique_ptr<Segment> segment;
  };
  struct Workspace;

  // The values that pass between segments and for which `needs_room` holds, each with its place in one arena.
  std::pair<std::vector<ValueId>, ArenaPlan> plan_memory(const std::function<bool(ValueId)>& needs_room) const;
  std::unique_ptr<Workspace> take_workspace() const;

  Graph graph_;
  Placement placement_;
  std::vector<Step> steps_;
  std::vector<bool> is_returned_;  // made by a segment and given to the caller
  mutable std::mutex mutex_;
  mutable std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace avocet
