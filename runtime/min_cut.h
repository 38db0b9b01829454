// Divides vertices between two sides at the least cost.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace avocet {

class MinCut {
 public:
  static constexpr size_t kSource = 0;
  static constexpr size_t kSink = 1;
  static constexpr int64_t kNever = INT64_MAX / 4;

  size_t add_vertex();

  // The cost of having `from` on the source's side and `to` on the sink's. No path of kNever may join those two.
  void add_edge(size_t from, size_t to, int64_t cost);

  // Whether each vertex is on the source's side. Of equally cheap cuts, it is the one with the fewest there.
  std::vector<bool> solve() &&;

 private:
  struct Edge {
    size_t to;
    int64_t room;
  };

  bool find_levels();
  void saturate_shortest_paths();

  std::vector<Edge> edges_;  // each beside its reverse
  std::vector<std::vector<size_t>> leaving_{2};
  std::vector<int64_t> levels_;  // steps from the source over edges with room, or -1
};

}  // namespace avocet
