// A compiled segment is a list of steps. Each computes one node, or several that were fused.
#pragma once

#include "base/pages.h"
#include "base/thread_pool.h"
#include "drivers/cpu/kernels/kernels.h"
#include "drivers/driver.h"

namespace avocet::cpu {

// What steps are made with. All but the cache and the arena outlive them.
struct Workshop {
  const Graph& graph;
  const Kernels& kernels;
  int threads;
  WeightCache& cache;
  PageArena& arena;  // for packed weights
};

// The memory and threads of one run.
struct Frame {
  std::span<std::byte* const> values;  // by ValueId
  std::byte* shared;
  std::byte* scratches;
  size_t scratch_stride;
  ThreadPool& pool;

  std::byte* scratch(int thread) const { return scratches + thread * scratch_stride; }

  static constexpr int64_t kLeastTaskBytes = 32 << 10;

  // Covers [0, count) with calls of body(first, end), or of body(first, end, thread). `item_bytes` is the memory that
  // an item moves, or as much as would take as long: work that is done sooner than it is handed over stays on this
  // thread.
  template <typename Body>
  void for_each_range(int64_t count, int64_t item_bytes, const Body& body) const {
    constexpr int kTasksPerThread = 4;
    const int64_t most = pool.size() == 1 ? 1 : pool.size() * kTasksPerThread;
    const int64_t tasks = std::min({count, most, count * item_bytes / kLeastTaskBytes + 1});
    pool.parallel_for(tasks, [&](int64_t task, [[maybe_unused]] int thread) {
      if constexpr (std::is_invocable_v<Body, int64_t, int64_t>) {
        body(count * task / tasks, count * (task + 1) / tasks);
      } else {
        body(count * task / tasks, count * (task + 1) / tasks, thread);
      }
    });
  }
};

// In bytes.
struct Needs {
  size_t scratch = 0;  // for each thread
  size_t shared = 0;   // for all of them
  size_t weights = 0;
};

class Step {
 public:
  virtual ~Step() = default;

  virtual void run(const Frame& frame) const = 0;
  virtual Needs needs() const { return {}; }
};

using StepPointer = std::unique_ptr<const Step>;

// A step that is a function of the frame.
template <typename Body>
StepPointer make_step(Body body, Needs needs = {}) {
  struct Function : Step {
    Function(Body given_body, Needs given_needs) : function(std::move(given_body)), memory(given_needs) {}
    void run(const Frame& frame) const override { function(frame); }
    Needs needs() const override { return memory; }
    Body function;
    Needs memory;
  };
  return std::make_unique<Function>(std::move(body), needs);
}

inline int64_t aligned(int64_t bytes) { return round_up<int64_t>(bytes, kAlignment); }

// The size of the pieces when `total` is cut into as few equal ones of at most `most` as can be.
inline int64_t even_piece(int64_t total, int64_t most) { return ceil_div(total, ceil_div(total, most)); }

// Each gives null for a node that is not its kind, or that is rare enough to leave to the reference. No operand or
// result is empty.
StepPointer make_elementwise(const Workshop& shop, const Node& node);
StepPointer make_movement(const Workshop& shop, const Node& node);
StepPointer make_reduction(const Workshop& shop, const Node& node);
StepPointer make_indexing(const Workshop& shop, const Node& node);
StepPointer make_sampling(const Workshop& shop, const Node& node);
StepPointer make_recurrent(const Workshop& shop, const Node& node);

// Slow, and it allocates. A step also calls it on operands that it finds invalid, to have them refused.
void run_on_reference(const Graph& graph, const Node& node, const Frame& frame);

}  // namespace avocet::cpu
