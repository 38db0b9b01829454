#include "drivers/cpu/cpu_driver.h"

#include <sys/auxv.h>

#include <cstdlib>

#include "drivers/cpu/plan.h"

namespace avocet::cpu {
namespace {

struct Choice {
  InstructionSet instruction_set;
  Kernels kernels;
};

#define AVOCET_KERNELS(matrix, set) {matrix::kMatrix, set::kMap, set::kReduction, set::kMovement, set::kWinograd}

// Fastest first.
std::vector<Choice> choices() {
  std::vector<Choice> found;
#if defined(__x86_64__)
  const bool has_avx2 =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  if (has_avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni")) {
    found.push_back({InstructionSet::kAvx512, AVOCET_KERNELS(avx512, avx512)});
  }
  if (has_avx2) found.push_back({InstructionSet::kAvx2, AVOCET_KERNELS(avx2, avx2)});
#elif defined(__aarch64__)
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) {
    found.push_back({InstructionSet::kNeonDot, AVOCET_KERNELS(neon_dot, neon)});
  }
  found.push_back({InstructionSet::kNeon, AVOCET_KERNELS(neon, neon)});
#endif
  found.push_back({InstructionSet::kPortable, AVOCET_KERNELS(portable, portable)});
  return found;
}

size_t workspace_bytes(const Plan& plan, const ThreadPool& pool) {
  return plan.value_bytes + plan.needs.shared + pool.size() * plan.needs.scratch;
}

class CpuExecution : public Execution {
 public:
  CpuExecution(const Graph& graph, const Plan& plan, ThreadPool& pool)
      : plan_(plan),
        pool_(pool),
        workspace_(PageArena().allocate(workspace_bytes(plan, pool))),
        values_(plan.places.size()) {
    for (ValueId value = 0; value < values_.size(); ++value) {
      const auto [kind, index] = plan.places[value];
      if (kind == Place::Kind::kConstant) values_[value] = graph.constant(index)->bytes().data();
      if (kind == Place::Kind::kWorkspace) values_[value] = workspace_.data() + index;
      if (kind == Place::Kind::kInput || kind == Place::Kind::kOutput) ports_.push_back(value);
    }
  }

  void start(const Invocation& invocation) override {
    for (const ValueId value : ports_) {
      const auto [kind, port] = plan_.places[value];
      values_[value] =
          kind == Place::Kind::kInput ? const_cast<std::byte*>(invocation.inputs[port]) : invocation.outputs[port];
    }
    std::byte* shared = workspace_.data() + plan_.value_bytes;
    const Frame frame{values_, shared, shared + plan_.needs.shared, plan_.needs.scratch, pool_};
    for (const PlannedStep& planned : plan_.steps) {
      check_deadline(invocation.deadline);
      if (invocation.profile == nullptr) {
        planned.step->run(frame);
        continue;
      }
      const Clock::time_point began = Clock::now();
      planned.step->run(frame);
      const Clock::duration duration = Clock::now() - began;
      invocation.profile->push_back({planned.name, planned.primitives, "cpu", began, duration});
    }
  }

 private:
  const Plan& plan_;
  ThreadPool& pool_;
  Bytes workspace_;
  std::vector<std::byte*> values_;
  std::vector<ValueId> ports_;  // the values that lie in the caller's memory
};

class CpuSegment : public Segment {
 public:
  CpuSegment(Graph graph, const Kernels& kernels, ThreadPool& pool, WeightCache& cache)
      : graph_(std::move(graph)), pool_(pool), plan_(plan_for(kernels, cache)) {}

  Estimate estimate() const override {
    return {.weight_bytes = plan_.needs.weights, .workspace_bytes = workspace_bytes(plan_, pool_)};
  }

  std::unique_ptr<Execution> instantiate() const override {
    return std::make_unique<CpuExecution>(graph_, plan_, pool_);
  }

 private:
  Plan plan_for(const Kernels& kernels, WeightCache& cache) const {
    PageArena arena;
    return make_plan({graph_, kernels, pool_.size(), cache, arena});
  }

  Graph graph_;
  ThreadPool& pool_;
  Plan plan_;
};

class CpuDriver : public Driver {
 public:
  CpuDriver(int threads, const Kernels& kernels) : kernels_(kernels), pool_(threads) {}

  std::string_view name() const override { return "cpu"; }

  std::string refusal(const Graph& /*graph*/, const Node& node) const override {
    return node.regions.empty() ? "" : "the runtime runs branches and loops itself";
  }

  std::unique_ptr<Segment> compile(Graph graph, WeightCache& cache) const override {
    return std::make_unique<CpuSegment>(std::move(graph), kernels_, pool_, cache);
  }

 private:
  Kernels kernels_;
  mutable ThreadPool pool_;
};

}  // namespace

std::vector<InstructionSet> instruction_sets() {
  std::vector<InstructionSet> sets;
  for (const Choice& choice : choices()) sets.push_back(choice.instruction_set);
  return sets;
}

std::unique_ptr<Driver> make_driver(int threads) {
  constexpr const char* kVariable = "AVOCET_INSTRUCTION_SET";
  const char* name = std::getenv(kVariable);
  if (name == nullptr || *name == '\0') return make_driver(threads, instruction_sets().front());
  return make_driver(threads, with_context(kVariable, [&] { return parse_enum<InstructionSet>(name); }));
}

std::unique_ptr<Driver> make_driver(int threads, InstructionSet instruction_set) {
  for (const Choice& choice : choices()) {
    if (choice.instruction_set == instruction_set) return std::make_unique<CpuDriver>(threads, choice.kernels);
  }
  throw Error(fmt::format("this processor does not have the instruction set {}", name_of(instruction_set)),
              fmt::format("its fastest is {}", name_of(instruction_sets().front())));
}

}  // namespace avocet::cpu
