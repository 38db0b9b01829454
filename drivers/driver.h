// The one interface behind which the reference, the CPU and the FPGA run graphs.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "graph/graph.h"

namespace avocet {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;
inline constexpr Deadline kNoDeadline = Deadline::max();

// The device failed, not the model or the request: the same work can be done again on the CPU.
class DeviceFault : public Error {
 public:
  using Error::Error;
};

// Throws DeadlineExceeded if it has passed.
void check_deadline(Deadline deadline);

// A stretch in which one of a device's engines works for a layer.
struct EngineTime {
  std::string_view engine;
  Clock::time_point start;
  Clock::duration duration{};
};

// One timed piece of a run: a layer, or several that a driver fused.
struct LayerTime {
  std::string name;
  std::string primitive;
  std::string driver;
  Clock::time_point start;
  Clock::duration duration{};
  std::vector<EngineTime> engines;  // these may overlap other layers' times
};

struct Invocation {
  // One pointer for each of the segment's ports, aligned to the element type, with no room to spare at the end.
  std::span<const std::byte* const> inputs;
  std::span<std::byte* const> outputs;
  Deadline deadline = kNoDeadline;
  std::vector<LayerTime>* profile = nullptr;  // if set, the driver appends to it
};

// A segment with a workspace of its own. It serves one request at a time.
class Execution {
 public:
  virtual ~Execution() = default;

  // Where the device wants a port's elements, or null if any memory will do. Passing these pointers to start() saves
  // a copy.
  virtual std::byte* input_buffer(size_t /*port*/) { return nullptr; }
  virtual std::byte* output_buffer(size_t /*port*/) { return nullptr; }

  // Begins a run, which never writes to its inputs. A driver that computes on the calling thread finishes it here.
  virtual void start(const Invocation& invocation) = 0;

  // Returns when the outputs are written, with the cycles on the accelerator's counter if there is one. After a
  // DeviceFault the execution may only be destroyed.
  virtual uint64_t wait() { return 0; }
};

// The cycles that some work needs of each of the accelerator's resources, if none is wasted.
struct Bound {
  uint64_t matrix = 0;
  uint64_t vector = 0;
  uint64_t memory = 0;
};

// What a segment costs, by the driver's model of its device. Zero where the driver has no such figure.
struct Estimate {
  uint64_t cycles = 0;
  std::vector<uint64_t> node_cycles;  // empty, or each node's share of `cycles`
  size_t weight_bytes = 0;            // held once
  size_t workspace_bytes = 0;         // held by each execution
  std::vector<Bound> node_bounds;     // empty, or one for each node
};

// A compiled graph. It is immutable, and must outlive its executions.
class Segment {
 public:
  virtual ~Segment() = default;

  virtual Estimate estimate() const = 0;
  virtual std::unique_ptr<Execution> instantiate() const = 0;
};

// Lets a model's plans for different shapes share packed weights. An entry lives while some segment holds it.
class WeightCache {
 public:
  // What `pack` made of `weights`. `layout` names all else that the result depends on, its type included.
  template <typename Packed>
  std::shared_ptr<const Packed> get(const Tensor& weights, std::string layout, const std::function<Packed()>& pack) {
    return std::static_pointer_cast<const Packed>(
        get_erased(weights, std::move(layout), [&] { return std::make_shared<const Packed>(pack()); }));
  }

 private:
  using Erased = std::shared_ptr<const void>;

  Erased get_erased(const Tensor& weights, std::string layout, const std::function<Erased()>& pack);

  std::mutex mutex_;
  std::map<std::tuple<const std::byte*, Shape, std::string>, std::weak_ptr<const void>> entries_;
  size_t next_sweep_ = 0;
};

// What a device with a queue has done since it was opened.
struct QueueUsage {
  uint64_t runs = 0;
  uint64_t waiting_runs = 0;     // those that were in the queue when the one before them ended
  Clock::duration busy{};        // from each run's start until the host saw its end
  Clock::duration hand_overs{};  // from there to the start of each waiting run
};

// All methods may be called from any thread. A driver must outlive its segments.
class Driver {
 public:
  virtual ~Driver() = default;

  // "reference", "cpu" or "fpga".
  virtual std::string_view name() const = 0;

  // Why this driver cannot run the node, in words for the user; empty if it can. The node's shapes are static and its
  // size operands constant.
  virtual std::string refusal(const Graph& graph, const Node& node) const = 0;

  // `graph` is verified and made of nodes that this driver accepts, in any combination. Its outputs are distinct
  // results of its nodes, and other nodes may read them too.
  virtual std::unique_ptr<Segment> compile(Graph graph, WeightCache& cache) const = 0;

  // Roughly the seconds that each node of such a graph takes on a board, without compiling it. Empty if unknown.
  virtual std::vector<double> node_seconds(const Graph& /*graph*/) const { return {}; }

  virtual QueueUsage usage() const { return {}; }
};

}  // namespace avocet
