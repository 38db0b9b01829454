#include "drivers/fpga/balance.h"

#include <future>
#include <map>
#include <utility>

#include "drivers/fpga/mapping.h"
#include "drivers/fpga/ordering.h"
#include "drivers/fpga/schedule.h"

namespace avocet::fpga {
namespace {

constexpr int64_t kWindow = 12;      // layers, about as many as overlap in a stage
constexpr int64_t kLeastGain = 100;  // a move must save one cycle in so many

struct Work {
  int64_t matrix = 0;
  int64_t vector = 0;
};

Work work_of(const Network& network, size_t index) {
  const Layer& layer = network.layers[index];
  const Plane& result = network.planes[layer.result];
  const int64_t cycles = layer_cycles(network, layer, result.rows, result.width);
  if (!layer.on_matrix()) return {.vector = cycles};
  return {.matrix = std::max(cycles, layer.mapping.weight_bytes / network.profile->ddr_bytes_per_cycle)};
}

// The cycles of every run of kWindow layers that holds layer `index`, if each run could keep both engines busy.
int64_t cycles_around(std::span<const Work> works, int64_t index) {
  int64_t cycles = 0;
  for (int64_t first = index - kWindow + 1; first <= index; ++first) {
    Work run;
    for (int64_t at = std::max<int64_t>(first, 0); at < std::min(first + kWindow, std::ssize(works)); ++at) {
      run.matrix += works[at].matrix;
      run.vector += works[at].vector;
    }
    cycles += std::max(run.matrix, run.vector);
  }
  return cycles;
}

// Moves the layer that gains most until none gains. Returns false if none did.
bool move_layers(Network& network) {
  Network moved = network;
  std::vector<Work> works;
  std::map<int64_t, Work> candidates;
  for (int64_t index = 0; index < std::ssize(network.layers); ++index) {
    works.push_back(work_of(network, index));
    if (network.layers[index].kind != Kind::kDepthwise) continue;
    // It needs no more memory than before, since its constants leave activation memory.
    moved.layers[index].kind = Kind::kConvolution;
    map_to_fit(moved, index);
    candidates[index] = work_of(moved, index);
  }
  const auto gain = [&](const auto& candidate) {
    const auto& [index, work] = candidate;
    const int64_t before = cycles_around(works, index);
    const Work kept = std::exchange(works[index], work);
    const int64_t after = cycles_around(works, index);
    works[index] = kept;
    return before - after - before / kLeastGain;
  };
  for (bool changed = false;; changed = true) {
    const auto best = std::ranges::max_element(candidates, {}, gain);
    if (best == candidates.end() || gain(*best) <= 0) return changed;
    works[best->first] = best->second;
    network.layers[best->first] = moved.layers[best->first];
    candidates.erase(best);
  }
}

}  // namespace

Plan plan_balanced(Network& network) {
  reorder(network);
  Network balanced = network;
  if (!move_layers(balanced)) return plan_stages(network);
  // A small network is planned sooner than a thread starts.
  std::future<Plan> second =
      std::async(std::ssize(network.layers) > kWindow ? std::launch::async : std::launch::deferred,
                 [&] { return plan_stages(balanced); });
  Plan plan = plan_stages(network);
  Plan other = second.get();
  if (other.cycles >= plan.cycles) return plan;
  network = std::move(balanced);
  return other;
}

}  // namespace avocet::fpga
