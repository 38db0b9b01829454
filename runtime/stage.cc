#include "runtime/stage.h"

#include "graph/builder.h"

namespace avocet {

// All that one request needs for itself.
struct Stage::Workspace {
  std::vector<std::unique_ptr<Execution>> executions;  // one for each step
  Bytes arena;
  std::vector<std::byte*> places;  // of each value that crosses a segment's edge
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;
};

Stage::Stage(Graph graph, const Backend& backend)
    : graph_(std::move(graph)), placement_(place(graph_, backend.accelerator)), is_returned_(graph_.values.size()) {
  for (const PlacedSegment& placed : placement_.segments) {
    const Driver* driver = placed.accelerated ? backend.accelerator : backend.host;
    Graph part = extract(graph_, placed.nodes, placed.inputs, placed.outputs);
    std::unique_ptr<Segment> segment = driver->compile(part, *backend.weights);
    steps_.push_back({&placed, driver, std::move(part), std::move(segment)});
  }
  for (const Port& port : graph_.outputs) is_returned_[port.value] = graph_.constant(port.value) == nullptr;
  for (const Port& port : graph_.inputs) is_returned_[port.value] = false;
}

Stage::~Stage() = default;

std::pair<std::vector<ValueId>, ArenaPlan> Stage::plan_memory(const std::function<bool(ValueId)>& needs_room) const {
  std::vector<size_t> last_read(graph_.values.size());
  for (size_t step = 0; step < steps_.size(); ++step) {
    for (const ValueId value : steps_[step].placed->inputs) last_read[value] = step;
  }
  std::vector<ValueId> values;
  std::vector<ArenaBlock> blocks;
  for (size_t step = 0; step < steps_.size(); ++step) {
    for (const ValueId value : steps_[step].placed->outputs) {
      if (is_returned_[value] || !needs_room(value)) continue;
      values.push_back(value);
      blocks.push_back({graph_.type(value).byte_size(), step, last_read[value]});
    }
  }
  return {std::move(values), plan_arena(blocks)};
}

std::unique_ptr<Stage::Workspace> Stage::take_workspace() const {
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    std::unique_ptr<Workspace> workspace = std::move(idle_.back());
    idle_.pop_back();
    return workspace;
  }
  auto workspace = std::make_unique<Workspace>();
  std::vector<std::byte*>& places = workspace->places;
  places.resize(graph_.values.size());
  // A value lives in the first device buffer that is offered for it, so that the host reads and writes there directly.
  const auto offer = [&](ValueId value, std::byte* buffer) {
    if (places[value] == nullptr) places[value] = buffer;
  };
  for (const Step& step : steps_) {
    Execution& execution = *workspace->executions.emplace_back(step.segment->instantiate());
    for (size_t i = 0; i < step.placed->inputs.size(); ++i) offer(step.placed->inputs[i], execution.input_buffer(i));
    for (size_t i = 0; i < step.placed->outputs.size(); ++i) offer(step.placed->outputs[i], execution.output_buffer(i));
  }
  const auto [values, arena] = plan_memory([&](ValueId value) { return places[value] == nullptr; });
  workspace->arena = Bytes::allocate(arena.bytes);
  for (size_t i = 0; i < values.size(); ++i) places[values[i]] = workspace->arena.data() + arena.offsets[i];
  return workspace;
}

std::vector<Tensor> Stage::run(std::span<const Tensor> inputs, Request& request) const {
  // If the run throws, the workspace is destroyed with it: a device may not have finished with its buffers.
  std::unique_ptr<Workspace> workspace = take_workspace();
  std::vector<std::byte*>& places = workspace->places;
  for (size_t i = 0; i < inputs.size(); ++i) places[graph_.inputs[i].value] = inputs[i].bytes().data();
  std::vector<Tensor> outputs;
  outputs.reserve(graph_.outputs.size());
  for (const Port& port : graph_.outputs) {
    std::byte* elements = outputs.emplace_back(graph_.type(port.value)).bytes().data();
    if (is_returned_[port.value]) places[port.value] = elements;
  }

  for (size_t i = 0; i < steps_.size(); ++i) {
    check_deadline(request.deadline);
    const Step& step = steps_[i];
    workspace->inputs.clear();
    workspace->outputs.clear();
    for (const ValueId value : step.placed->inputs) workspace->inputs.push_back(places[value]);
    for (const ValueId value : step.placed->outputs) workspace->outputs.push_back(places[value]);
    const Invocation invocation{workspace->inputs, workspace->outputs, request.deadline, request.profile};
    workspace->executions[i]->start(invocation);
    request.fpga_cycles += workspace->executions[i]->wait();
    if (request.after_segment) request.after_segment(*step.driver, step.graph, invocation);
  }

  // An output that is also an input, a constant or another output has not been written yet.
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueId value = graph_.outputs[i].value;
    const std::byte* source =
        graph_.constant(value) != nullptr ? graph_.constant(value)->bytes().data() : places[value];
    const Bytes& target = outputs[i].bytes();
    if (source != target.data()) std::copy_n(source, target.size(), target.data());
  }
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(workspace));
  return outputs;
}

PlanSummary Stage::summarise() const {
  PlanSummary summary{.workspace_bytes = plan_memory([](ValueId) { return true; }).second.bytes};
  double all_work = 0;
  for (const Step& step : steps_) {
    const Estimate estimate = step.segment->estimate();
    const bool accelerated = step.placed->accelerated;
    summary.fpga_segments += accelerated ? 1 : 0;
    summary.fpga_cycles += estimate.cycles;
    summary.contiguous_bytes += accelerated ? estimate.weight_bytes + estimate.workspace_bytes : 0;
    summary.workspace_bytes += accelerated ? 0 : estimate.workspace_bytes;
    for (size_t i = 0; i < step.placed->nodes.size(); ++i) {
      const Node& node = *step.placed->nodes[i];
      const auto reason = placement_.reasons.find(&node);
      const int64_t work = multiply_adds(graph_, node);
      summary.layers.push_back({.name = node.name,
                                .primitive = describe(node.op),
                                .result = graph_.type(node.outputs[0]),
                                .driver = std::string(step.driver->name()),
                                .reason = reason == placement_.reasons.end() ? "" : reason->second,
                                .multiply_adds = work,
                                .cycles = estimate.node_cycles.empty() ? 0 : estimate.node_cycles[i],
                                .bound = estimate.node_bounds.empty() ? Bound{} : estimate.node_bounds[i]});
      all_work += static_cast<double>(work);
      summary.fpga_mac_share += accelerated ? static_cast<double>(work) : 0;
      summary.board_cpu_seconds += accelerated ? 0 : board_cpu_seconds(graph_, node);
    }
  }
  summary.fpga_mac_share /= std::max(all_work, 1.0);
  return summary;
}

}  // namespace avocet
