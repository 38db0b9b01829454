#include "base/arena.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <queue>

#include "base/bytes.h"

namespace avocet {

// First fit in order of birth. The work per block grows with the number of gaps, not with the number of blocks.
ArenaPlan plan_arena(std::span<const ArenaBlock> blocks) {
  std::vector<size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return std::pair(blocks[i].first, ~blocks[i].bytes); });

  ArenaPlan plan{.offsets = std::vector<size_t>(blocks.size())};
  const auto size_of = [&](size_t i) { return round_up(blocks[i].bytes, kAlignment); };
  std::map<size_t, size_t> gaps{{0, SIZE_MAX}};  // begin to end; the last one is endless
  using Death = std::pair<size_t, size_t>;       // step and block
  std::priority_queue<Death, std::vector<Death>, std::greater<>> alive;

  const auto release = [&](size_t begin, size_t end) {
    auto next = gaps.lower_bound(begin);
    if (next->first == end) {
      end = next->second;
      next = gaps.erase(next);
    }
    if (next != gaps.begin() && std::prev(next)->second == begin) begin = std::prev(next)->first;
    gaps[begin] = end;
  };

  for (const size_t i : order) {
    for (; !alive.empty() && alive.top().first < blocks[i].first; alive.pop()) {
      const size_t dead = alive.top().second;
      release(plan.offsets[dead], plan.offsets[dead] + size_of(dead));
    }
    const size_t size = size_of(i);
    if (size == 0) continue;
    const auto gap = std::ranges::find_if(gaps, [&](const auto& g) { return g.second - g.first >= size; });
    const auto [begin, end] = *gap;
    gaps.erase(gap);
    if (begin + size < end) gaps[begin + size] = end;
    plan.offsets[i] = begin;
    plan.bytes = std::max(plan.bytes, begin + size);
    alive.emplace(blocks[i].last, i);
  }
  return plan;
}

}  // namespace avocet
