// Dinic's maximum flow.
#include "runtime/min_cut.h"

#include <algorithm>

namespace avocet {

size_t MinCut::add_vertex() {
  leaving_.emplace_back();
  return leaving_.size() - 1;
}

void MinCut::add_edge(size_t from, size_t to, int64_t cost) {
  if (from == to || cost <= 0) return;
  leaving_[from].push_back(edges_.size());
  edges_.push_back({to, cost});
  leaving_[to].push_back(edges_.size());
  edges_.push_back({from, 0});
}

bool MinCut::find_levels() {
  levels_.assign(leaving_.size(), -1);
  levels_[kSource] = 0;
  std::vector<size_t> queue{kSource};
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const size_t index : leaving_[queue[next]]) {
      const Edge& edge = edges_[index];
      if (edge.room == 0 || levels_[edge.to] >= 0) continue;
      levels_[edge.to] = levels_[queue[next]] + 1;
      queue.push_back(edge.to);
    }
  }
  return levels_[kSink] >= 0;
}

void MinCut::saturate_shortest_paths() {
  std::vector<size_t> tried(leaving_.size());
  std::vector<size_t> path;
  while (true) {
    const size_t at = path.empty() ? kSource : edges_[path.back()].to;
    if (at == kSink) {
      int64_t flow = kNever;
      for (const size_t index : path) flow = std::min(flow, edges_[index].room);
      for (const size_t index : path) {
        edges_[index].room -= flow;
        edges_[index ^ 1U].room += flow;
      }
      path.clear();
    } else if (tried[at] == leaving_[at].size()) {
      if (path.empty()) return;
      levels_[at] = -1;
      path.pop_back();
    } else if (const size_t index = leaving_[at][tried[at]];
               edges_[index].room > 0 && levels_[edges_[index].to] == levels_[at] + 1) {
      path.push_back(index);
    } else {
      ++tried[at];
    }
  }
}

std::vector<bool> MinCut::solve() && {
  while (find_levels()) saturate_shortest_paths();
  std::vector<bool> reached(levels_.size());
  for (size_t vertex = 0; vertex < levels_.size(); ++vertex) reached[vertex] = levels_[vertex] >= 0;
  return reached;
}

}  // namespace avocet
