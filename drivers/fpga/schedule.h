// A stage is a run of layers that advance together, band by band, passing rows to each other on chip.
#pragma once

#include "drivers/fpga/network.h"

namespace avocet::fpga {

// A plane as one stage uses it.
struct Usage {
  struct Reader {
    size_t layer;  // counted from the stage's first
    const Source* source;
  };

  size_t plane = 0;
  size_t producer = kNone;  // counted likewise; kNone if the plane comes from before the stage
  std::vector<Reader> readers;
  bool read_later = false;  // by a later stage
  bool leaves = false;      // it is produced here and needed outside
  int64_t rows = 0;         // that a ring must hold

  // The usages whose whole buffers this result may take over, because it is written behind their last reads.
  std::vector<size_t> replaces;
};

// In each turn, every layer computes a band of rows from what earlier turns left. So no instruction waits for the one
// before it, and all engines work at once. Loads run one turn ahead.
class Schedule {
 public:
  // `band` counts rows of the stage's lowest plane; higher planes advance in proportion.
  Schedule(const Network& network, size_t first_layer, size_t end_layer, int64_t band);

  // The rows of the stage's lowest plane, single rows aside: the band that does everything in one.
  static int64_t lowest_rows(const Network& network, size_t first_layer, size_t end_layer);

  int64_t band_rows() const { return band_; }
  bool is_whole() const { return band_ == lowest_; }

  size_t first_layer() const { return first_; }
  size_t size() const { return size_; }
  const Layer& layer(size_t index) const { return network_->layers[first_ + index]; }
  const std::vector<Usage>& usages() const { return usages_; }
  size_t usage_of(size_t plane) const;

  int64_t turns() const { return turns_; }
  Interval band(int64_t turn, size_t layer) const { return {done(turn, layer), done(turn + 1, layer)}; }

  // From the first row that this or a later turn reads, to the last that this or an earlier one does.
  Interval rows_read(int64_t turn, const Usage& usage) const;

  // Rows too long for the chip are cut into strips, which run one after the other. These are the columns that strip
  // `index` holds of each usage. Neighbouring strips both compute the columns that both read.
  std::vector<Interval> columns(int64_t index, int64_t strips) const;

  // The columns of a leaving plane that the strip stores.
  Interval own_columns(const Usage& usage, int64_t index, int64_t strips) const;

  // The most columns that any strip holds of each usage.
  std::vector<int64_t> widths(int64_t strips) const;

  // More strips than this would not make any narrower.
  int64_t most_strips() const;

 private:
  int64_t done(int64_t turn, size_t layer) const {
    return done_[std::clamp<int64_t>(turn, 0, turns()) * size_ + layer];
  }
  int64_t first_read(int64_t turn, const Usage::Reader& reader) const;
  void find_usages();
  void find_bands();
  int64_t ring_rows(const Usage& usage) const;
  bool may_replace(size_t layer, const Source& source) const;

  const Network* network_;
  size_t first_;
  size_t size_;
  int64_t band_;
  int64_t lowest_;
  int64_t turns_ = 0;
  std::vector<Usage> usages_;  // those of the layers' results first, in their order
  std::vector<int64_t> done_;  // [turn, layer]: the rows finished before the turn
};

// Gives the layer its mapping, folded unless that takes too much memory. Returns the activation memory that it then
// needs in a stage of its own, with the smallest bands and strips.
int64_t map_to_fit(Network& network, size_t layer);

// What a buffer of so many bytes takes up.
inline int64_t allocated(int64_t bytes) { return round_up<int64_t>(bytes, kAlignment); }

}  // namespace avocet::fpga
