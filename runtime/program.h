// A graph whose shapes may be open, with a bounded cache of plans for the shapes that it has met.
//
// A plan is a Stage of all the nodes whose sizes follow from the input shapes, then the If and Loop nodes that are
// ready after it, then another Program for the rest. That one takes the sizes that the data decided as constants.
#pragma once

#include <list>

#include "runtime/stage.h"

namespace avocet {

inline constexpr size_t kMaxCachedPlans = 16;
inline constexpr int kMaxStages = 256;
inline constexpr int64_t kMaxLoopIterations = 1'000'000;

class Program {
 public:
  // The inputs marked in `is_size` are planned for by their values, and the others by their shapes.
  Program(Graph graph, const Backend& backend, std::vector<bool> is_size = {}, int depth = 0);

  const Graph& graph() const { return graph_; }

  // Both are thread-safe, and throw InvalidInput for inputs that do not suit the graph. A summary is only for a
  // program that takes no sizes, and its plan is kept for the runs to come.
  std::vector<Tensor> run(std::span<const Tensor> inputs, Request& request) const;
  PlanSummary summarise(std::span<const Shape> shapes) const;

 private:
  class Plan;
  using Values = std::vector<std::optional<Tensor>>;
  using ShapeOfInput = std::function<const Shape&(size_t)>;
  struct CachedPlan {
    std::vector<Shape> shapes;
    Values values;
    std::shared_ptr<const Plan> plan;
  };

  // Of `inputs`, it reads only those that are sizes.
  std::shared_ptr<const Plan> plan_for(const ShapeOfInput& shape_of, std::span<const Tensor> inputs) const;
  std::shared_ptr<const Plan> make_plan(std::span<const Shape> shapes, const Values& values) const;

  Graph graph_;
  Backend backend_;
  std::vector<bool> is_size_;
  int depth_;
  mutable std::mutex mutex_;
  mutable std::list<CachedPlan> plans_;  // the most recently used first
};

}  // namespace avocet
