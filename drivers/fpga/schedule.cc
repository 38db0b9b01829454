#include "drivers/fpga/schedule.h"

#include <utility>

#include "drivers/fpga/mapping.h"

namespace avocet::fpga {

Schedule::Schedule(const Network& network, size_t first_layer, size_t end_layer, int64_t band)
    : network_(&network),
      first_(first_layer),
      size_(end_layer - first_layer),
      band_(band),
      lowest_(lowest_rows(network, first_layer, end_layer)) {
  find_usages();
  find_bands();
  for (Usage& usage : usages_) usage.rows = ring_rows(usage);
  for (size_t index = 0; index < size_; ++index) {
    for (const Source& source : layer(index).sources) {
      if (may_replace(index, source)) usages_[index].replaces.push_back(usage_of(source.plane));
    }
  }
}

int64_t Schedule::lowest_rows(const Network& network, size_t first_layer, size_t end_layer) {
  int64_t lowest = INT64_MAX;
  for (size_t index = first_layer; index < end_layer; ++index) {
    const int64_t rows = network.planes[network.layers[index].result].rows;
    if (rows > 1) lowest = std::min(lowest, rows);
  }
  return lowest == INT64_MAX ? 1 : lowest;
}

size_t Schedule::usage_of(size_t plane) const {
  return std::ranges::find(usages_, plane, &Usage::plane) - usages_.begin();
}

void Schedule::find_usages() {
  usages_.reserve(2 * size_ + 1);
  for (size_t index = 0; index < size_; ++index) usages_.push_back({.plane = layer(index).result, .producer = index});
  for (size_t index = 0; index < size_; ++index) {
    for (const Source& source : layer(index).sources) {
      const size_t usage = usage_of(source.plane);
      if (usage == usages_.size()) usages_.push_back({.plane = source.plane});
      usages_[usage].readers.push_back({index, &source});
    }
  }
  for (Usage& usage : usages_) {
    const Plane& plane = network_->planes[usage.plane];
    usage.read_later = plane.last_reader != kNone && plane.last_reader >= first_ + size_;
    usage.leaves = usage.producer != kNone && (usage.read_later || plane.must_store);
  }
}

// Works back from the end, so that every row is computed as late as it can be and rings stay small.
void Schedule::find_bands() {
  std::vector<int64_t> bands;
  bands.reserve(size_);
  done_.reserve((lowest_ / band_ + size_ + 2) * size_);
  for (size_t index = 0; index < size_; ++index) {
    const int64_t rows = network_->planes[layer(index).result].rows;
    done_.push_back(rows);
    bands.push_back(ceil_div(rows * band_, lowest_));
  }
  for (bool started = true; started;) {
    const size_t after = done_.size() - size_;
    started = false;
    for (size_t index = 0; index < size_; ++index) {
      int64_t needed = 0;
      for (const Usage::Reader& reader : usages_[index].readers) {
        needed = std::max(needed, reader.source->y.end_of_reads(done_[after + reader.layer]));
      }
      // A sliver of a first band would waste the array, and load the weights once more.
      const int64_t rest = done_[after + index] - bands[index];
      done_.push_back(std::max(needed, rest > bands[index] / 3 ? rest : 0));
      started = started || done_.back() > 0;
    }
  }
  turns_ = std::ssize(done_) / static_cast<int64_t>(size_) - 1;
  for (int64_t turn = 0; turn < turns() - turn; ++turn) {
    std::swap_ranges(&done_[turn * size_], &done_[turn * size_] + size_, &done_[(turns() - turn) * size_]);
  }
}

int64_t Schedule::first_read(int64_t turn, const Usage::Reader& reader) const {
  const int64_t next = done(turn, reader.layer);
  return next < done(turns(), reader.layer) ? reader.source->y.first_read(next) : INT32_MAX;
}

Interval Schedule::rows_read(int64_t turn, const Usage& usage) const {
  Interval rows{INT32_MAX, 0};
  for (const Usage::Reader& reader : usage.readers) {
    rows.begin = std::min(rows.begin, first_read(turn, reader));
    rows.end = std::max(rows.end, reader.source->y.end_of_reads(done(turn + 1, reader.layer)));
  }
  return rows;
}

// A ring holds what a turn reads beside what it writes, so that neither waits for the other.
int64_t Schedule::ring_rows(const Usage& usage) const {
  int64_t most = 1;
  int64_t first_before = INT32_MAX;
  for (int64_t turn = 0; turn < turns(); ++turn) {
    const Interval read = rows_read(turn, usage);
    if (usage.producer == kNone) {
      most = std::max(most, read.end - std::min(first_before, read.begin));
    } else {
      const int64_t unstored = done(usage.leaves ? turn - 1 : turn, usage.producer);
      most = std::max(most, done(turn + 1, usage.producer) - std::min(read.begin, unstored));
    }
    first_before = read.begin;
  }
  return most;
}

bool Schedule::may_replace(size_t index, const Source& source) const {
  const Usage& usage = usages_[usage_of(source.plane)];
  if (!layer(index).mapping.flat || !source.y.is_identity() || usage.leaves || usage.read_later) return false;
  for (const Usage::Reader& reader : usage.readers) {
    if (reader.layer == index && reader.source->y.is_identity()) continue;
    for (int64_t turn = 0; turn < turns(); ++turn) {
      if (done(turn + 1, index) > first_read(turn, reader)) return false;
    }
  }
  return true;
}

Interval Schedule::own_columns(const Usage& usage, int64_t index, int64_t strips) const {
  const int64_t fold = layer(usage.producer).mapping.fold;
  const Interval folded = Interval{0, network_->planes[usage.plane].width / fold}.part(index, strips);
  return {folded.begin * fold, folded.end * fold};
}

std::vector<Interval> Schedule::columns(int64_t index, int64_t strips) const {
  std::vector<Interval> columns(usages_.size());
  if (strips == 1) {
    for (size_t usage = 0; usage < usages_.size(); ++usage)
      columns[usage].end = network_->planes[usages_[usage].plane].width;
    return columns;
  }
  for (size_t result = size_; result-- > 0;) {
    Interval& computed = columns[result];
    if (usages_[result].leaves) computed = computed.hull(own_columns(usages_[result], index, strips));
    if (computed.empty()) continue;
    const int64_t fold = layer(result).mapping.fold;
    computed = {computed.begin / fold * fold, round_up(computed.end, fold)};
    for (const Source& source : layer(result).sources) {
      Interval& read = columns[usage_of(source.plane)];
      read = read.hull(source.x.reads(computed));
    }
  }
  return columns;
}

std::vector<int64_t> Schedule::widths(int64_t strips) const {
  std::vector<int64_t> widths(usages_.size(), 1);
  for (int64_t index = 0; index < strips; ++index) {
    const std::vector<Interval> held = columns(index, strips);
    for (size_t usage = 0; usage < held.size(); ++usage) widths[usage] = std::max(widths[usage], held[usage].size());
  }
  return widths;
}

int64_t Schedule::most_strips() const {
  return network_->planes[layer(size_ - 1).result].width / layer(size_ - 1).mapping.fold;
}

namespace {

int64_t least_memory(const Network& network, size_t layer) {
  const Schedule schedule(network, layer, layer + 1, 1);
  const std::vector<int64_t> widths = schedule.widths(schedule.most_strips());
  int64_t bytes = allocated(network.layers[layer].mapping.buffer_bytes);
  for (size_t index = 0; index < widths.size(); ++index) {
    const Usage& usage = schedule.usages()[index];
    bytes += allocated(usage.rows * widths[index] * network.planes[usage.plane].channels);
  }
  return bytes;
}

}  // namespace

int64_t map_to_fit(Network& network, size_t layer) {
  Layer& mapped = network.layers[layer];
  // At worst the result has to leave the chip.
  bool& must_store = network.planes[mapped.result].must_store;
  const bool was_stored = std::exchange(must_store, true);
  int64_t needed = 0;
  for (const bool may_fold : {true, false}) {
    mapped.mapping = map_layer(network, mapped, may_fold);
    needed = mapped.streamed ? mapped.mapping.buffer_bytes : least_memory(network, layer);
    if (mapped.mapping.fold == 1 || needed <= isa::activation_bytes(*network.profile) / 4) break;
  }
  must_store = was_stored;
  return needed;
}

}  // namespace avocet::fpga
