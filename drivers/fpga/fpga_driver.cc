#include "drivers/fpga/fpga_driver.h"

#include <cstring>
#include <utility>

#include "drivers/fpga/compiler.h"
#include "drivers/fpga/costs.h"
#include "drivers/fpga/cycle_model.h"
#include "drivers/fpga/lowering.h"
#include "drivers/fpga/xrt/accelerator.h"

namespace avocet::fpga {
namespace {

constexpr double kAssumedClock = 300e6;
constexpr std::array<std::string_view, isa::kEngines> kEngineNames{"load", "prefetch", "matrix", "vector", "store"};

// What the executions of a segment share.
struct Loaded {
  Accelerator* accelerator = nullptr;  // null for a board that is not here
  std::shared_ptr<Buffer> image;
  Program program;  // without its steps and its image
  Estimate estimate;
  std::vector<LayerTime> layers;               // one for each node, without its times
  std::vector<std::vector<EngineSpan>> spans;  // likewise
};

class FpgaExecution final : public Execution {
 public:
  explicit FpgaExecution(const Loaded& loaded)
      : loaded_(loaded),
        run_{.program = loaded.image,
             .inputs = loaded.accelerator->allocate(loaded.program.input_bytes()),
             .outputs = loaded.accelerator->allocate(loaded.program.output_bytes()),
             .scratch = loaded.accelerator->allocate(loaded.program.scratch_bytes),
             .expected_cycles = loaded.estimate.cycles} {}

  std::byte* input_buffer(size_t port) override { return &run_.inputs->bytes()[loaded_.program.inputs[port].begin]; }
  std::byte* output_buffer(size_t port) override { return &run_.outputs->bytes()[loaded_.program.outputs[port].begin]; }

  void start(const Invocation& invocation) override {
    for (size_t port = 0; port < invocation.inputs.size(); ++port) {
      copy(invocation.inputs[port], input_buffer(port), loaded_.program.inputs[port]);
    }
    outputs_.assign(invocation.outputs.begin(), invocation.outputs.end());
    profile_ = invocation.profile;
    run_.deadline = invocation.deadline;
    pending_ = loaded_.accelerator->submit(run_);
  }

  uint64_t wait() override {
    PendingRun pending = std::exchange(pending_, std::nullopt).value();
    const uint64_t cycles = pending.wait();
    if (profile_ != nullptr) record_layers(pending.time());
    for (size_t port = 0; port < outputs_.size(); ++port) {
      copy(output_buffer(port), outputs_[port], loaded_.program.outputs[port]);
    }
    return cycles;
  }

 private:
  static void copy(const std::byte* from, std::byte* to, Interval port) {
    if (from != to) std::memcpy(to, from, port.size());
  }

  // The hardware times only whole runs, so each layer gets its share by the cycle model.
  void record_layers(const RunTime& run) {
    const auto time_at = [&](auto cycle) {
      const double share = static_cast<double>(cycle) / static_cast<double>(loaded_.estimate.cycles);
      return run.started + std::chrono::duration_cast<Clock::duration>((run.ended - run.started) * share);
    };
    uint64_t cycle = 0;
    for (size_t node = 0; node < loaded_.layers.size(); ++node) {
      if (loaded_.spans[node].empty() && loaded_.estimate.node_cycles[node] == 0) continue;
      LayerTime& layer = profile_->emplace_back(loaded_.layers[node]);
      layer.start = time_at(cycle);
      cycle += loaded_.estimate.node_cycles[node];
      layer.duration = time_at(cycle) - layer.start;
      for (const auto& [engine, cycles] : loaded_.spans[node]) {
        layer.engines.push_back(
            {kEngineNames.at(engine), time_at(cycles.begin), time_at(cycles.end) - time_at(cycles.begin)});
      }
    }
  }

  const Loaded& loaded_;
  Run run_;
  std::optional<PendingRun> pending_;
  std::vector<std::byte*> outputs_;
  std::vector<LayerTime>* profile_ = nullptr;
};

class FpgaSegment final : public Segment {
 public:
  FpgaSegment(const isa::Profile& profile, Accelerator* accelerator, const Graph& graph) {
    Program program = compile(profile, graph, accelerator != nullptr ? Image::kPacked : Image::kOmitted);
    const Timeline timeline = model_cycles(profile, program);
    loaded_.accelerator = accelerator;
    loaded_.program = {.inputs = program.inputs, .outputs = program.outputs, .scratch_bytes = program.scratch_bytes};
    loaded_.estimate = {
        .cycles = static_cast<uint64_t>(timeline.cycles),
        .node_cycles = cycles_by_node(program, timeline, graph.nodes.size()),
        .weight_bytes = static_cast<size_t>(program.image_bytes),
        .workspace_bytes = static_cast<size_t>(program.input_bytes() + program.output_bytes() + program.scratch_bytes),
        .node_bounds = node_bounds(profile, graph)};
    loaded_.spans = spans_by_node(program, timeline, graph.nodes.size());
    for (const Node& node : graph.nodes) loaded_.layers.push_back({node.name, describe(node.op), "fpga"});
    if (accelerator != nullptr) loaded_.image = accelerator->upload(std::as_bytes(std::span(program.image)));
  }

  Estimate estimate() const override { return loaded_.estimate; }

  std::unique_ptr<Execution> instantiate() const override {
    if (loaded_.accelerator == nullptr) {
      throw Error("this board is only modelled, so nothing can run on it", "use --device fpga or sim:PROFILE");
    }
    return std::make_unique<FpgaExecution>(loaded_);
  }

 private:
  Loaded loaded_;
};

class FpgaDriver final : public Driver {
 public:
  explicit FpgaDriver(const isa::Profile& profile) : profile_(profile) {}
  explicit FpgaDriver(std::unique_ptr<Accelerator> accelerator)
      : profile_(accelerator->profile()), accelerator_(std::move(accelerator)) {}

  std::string_view name() const override { return "fpga"; }

  std::string refusal(const Graph& graph, const Node& node) const override {
    return fpga::refusal(profile_, graph, node);
  }

  // Weights are laid out for the plan that they belong to and lie beside its instructions, so plans share none.
  std::unique_ptr<Segment> compile(Graph graph, WeightCache& /*cache*/) const override {
    return std::make_unique<FpgaSegment>(profile_, accelerator_.get(), graph);
  }

  std::vector<double> node_seconds(const Graph& graph) const override {
    std::vector<double> seconds = rough_node_cycles(lower(profile_, graph), graph.nodes.size());
    for (double& each : seconds) each /= kAssumedClock;
    return seconds;
  }

  QueueUsage usage() const override { return accelerator_ ? accelerator_->usage() : QueueUsage{}; }

 private:
  const isa::Profile& profile_;
  std::unique_ptr<Accelerator> accelerator_;
};

}  // namespace

std::unique_ptr<Driver> make_driver(std::string_view device) {
  return std::make_unique<FpgaDriver>(std::make_unique<Accelerator>(device));
}

std::unique_ptr<Driver> make_board_model(std::string_view profile) {
  return std::make_unique<FpgaDriver>(isa::profile_named(profile));
}

bool is_installed() { return Accelerator::installed(); }

}  // namespace avocet::fpga
