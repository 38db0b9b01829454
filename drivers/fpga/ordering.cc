#include "drivers/fpga/ordering.h"

#include <numeric>
#include <set>

namespace avocet::fpga {
namespace {

constexpr size_t kMostMovedTogether = 3;
constexpr size_t kFarthestMove = 256;  // keeps the time linear

class Ordering {
 public:
  explicit Ordering(const Network& network)
      : network_(network), readers_(network.planes.size()), order_(network.layers.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    positions_ = order_;
    for (size_t layer = 0; layer < order_.size(); ++layer) {
      for (const size_t plane : planes_read(layer)) readers_[plane].push_back(layer);
    }
  }

  std::vector<size_t> run() && {
    for (size_t layer = 0; layer < order_.size(); ++layer) raise(layer);
    for (size_t layer = order_.size(); layer-- > 0;) lower(layer);
    return std::move(order_);
  }

 private:
  // A reshaped plane counts as the one that holds its bytes.
  std::set<size_t> planes_read(size_t layer) const {
    std::set<size_t> planes;
    for (const Source& source : network_.layers[layer].sources) planes.insert(network_.planes[source.plane].storage);
    return planes;
  }

  int64_t result_bytes(size_t layer) const { return network_.planes[network_.layers[layer].result].bytes(); }

  // Moves the layers in [first, middle) behind those in [middle, end).
  void rotate(size_t first, size_t middle, size_t end) {
    const auto at = [&](size_t position) { return order_.begin() + static_cast<int64_t>(position); };
    std::rotate(at(first), at(middle), at(end));
    for (size_t position = first; position < end; ++position) positions_[order_[position]] = position;
  }

  // The last reader of larger planes goes right behind their other readers.
  void raise(size_t layer) {
    const size_t position = positions_[layer];
    size_t earliest = position > kFarthestMove ? position - kFarthestMove : 0;
    int64_t freed = 0;
    for (const size_t plane : planes_read(layer)) {
      const size_t producer = network_.planes[plane].producer;
      if (producer == kNone) return;
      earliest = std::max(earliest, positions_[producer] + 1);
      if (readers_[plane].back() != layer) continue;
      freed += network_.planes[plane].bytes();
      for (const size_t reader : readers_[plane]) {
        if (reader != layer) earliest = std::max(earliest, positions_[reader] + 1);
      }
    }
    if (freed > result_bytes(layer) && earliest < position) rotate(earliest, position, position + 1);
  }

  // The layer, with a few before it that only feed it, goes down to its first reader if no more bytes then wait.
  void lower(size_t layer) {
    const size_t end = positions_[layer] + 1;
    size_t target = kNone;
    for (const size_t reader : readers_[network_.layers[layer].result]) target = std::min(target, positions_[reader]);
    if (target == kNone || target == end || target - end > kFarthestMove) return;
    std::set<size_t> read;
    for (size_t count = 1; count <= std::min<size_t>(end, kMostMovedTogether); ++count) {
      const size_t first = end - count;
      const size_t result = network_.layers[order_[first]].result;
      const auto read_outside = [&](size_t reader) { return positions_[reader] >= end; };
      if (first + 1 < end && (read.erase(result) == 0 || std::ranges::any_of(readers_[result], read_outside))) return;
      read.merge(planes_read(order_[first]));
      int64_t waiting = 0;
      for (const size_t plane : read) {
        const auto is_later = [&](size_t reader) { return positions_[reader] >= target; };
        if (std::ranges::none_of(readers_[plane], is_later)) waiting += network_.planes[plane].bytes();
      }
      if (waiting > result_bytes(layer)) continue;
      rotate(first, end, target);
      return;
    }
  }

  const Network& network_;
  std::vector<std::vector<size_t>> readers_;  // of each plane, in the first order
  std::vector<size_t> order_;
  std::vector<size_t> positions_;  // of each layer in that
};

}  // namespace

void reorder(Network& network) {
  std::vector<Layer> layers;
  layers.reserve(network.layers.size());
  for (const size_t index : Ordering(network).run()) {
    const Layer& layer = network.layers[index];
    network.planes[layer.result].producer = layers.size();
    for (const Source& source : layer.sources) network.planes[source.plane].last_reader = layers.size();
    layers.push_back(std::move(network.layers[index]));
  }
  network.layers = std::move(layers);
}

}  // namespace avocet::fpga
