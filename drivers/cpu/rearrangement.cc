#include "drivers/cpu/rearrangement.h"

#include <cstring>
#include <utility>

namespace avocet::cpu {
namespace {

// Rows are worth shuffling if each window yields at least this many pieces on average.
constexpr int64_t kLeastPiecesPerWindow = 2;
constexpr int64_t kMostShuffledBytes = 16 << 10;

template <size_t kBytes>
void copy_exactly(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step, int64_t count) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, kBytes);
}

// For pieces of kBytes to twice that, as two moves that may overlap.
template <size_t kBytes>
void copy_short(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step, int64_t count,
                int64_t bytes) {
  if (bytes == kBytes) return copy_exactly<kBytes>(to, to_step, from, from_step, count);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step, from + i * from_step, kBytes);
    std::memcpy(to + i * to_step + bytes - kBytes, from + i * from_step + bytes - kBytes, kBytes);
  }
}

int64_t length_of(const Runs& runs) {
  int64_t length = 0;
  for (const Run& run : runs) length += run.count;
  return length;
}

// Calls visit(offset, filled) for each index.
template <typename Visit>
void for_each_index(const Runs& runs, const Visit& visit) {
  for (const Run& run : runs) {
    for (int64_t i = 0; i < run.count; ++i) visit(run.offset + i * run.step, run.filled);
  }
}

bool is_affine(const Runs& runs) { return runs.size() == 1 && !runs[0].filled; }

// Covers each 16 bytes of a row with as few 16-byte windows of the input as it can. The windows stay between the least
// and the greatest byte that the row reads. Empty if a shuffle cannot do the row, or would not pay.
std::vector<RowShuffle::Window> plan_shuffle(const Runs& row, int64_t piece_bytes) {
  constexpr int64_t kBytes = RowShuffle::kBytes;
  const int64_t bytes = length_of(row) * piece_bytes;
  if (bytes < kBytes || bytes > kMostShuffledBytes || std::ranges::any_of(row, &Run::filled)) return {};
  Shape sources;
  for_each_index(row, [&](int64_t offset, bool) {
    for (int64_t i = 0; i < piece_bytes; ++i) sources.push_back(offset + i);
  });
  const auto [least, greatest] = std::ranges::minmax(sources);
  if (greatest - least + 1 < kBytes) return {};
  std::vector<RowShuffle::Window> windows;
  for (int64_t next = 0; next < bytes; next += kBytes) {
    const int64_t to = std::min(next, bytes - kBytes);
    const std::span<const int64_t> wanted(&sources[to], kBytes);
    Shape pending(wanted.begin(), wanted.end());
    while (!pending.empty()) {
      RowShuffle::Window window{.from = std::min(std::ranges::min(pending), greatest + 1 - kBytes), .to = -1};
      const auto covered = [&](int64_t source) { return source >= window.from && source < window.from + kBytes; };
      for (int64_t i = 0; i < kBytes; ++i) {
        window.indices[i] = covered(wanted[i]) ? static_cast<uint8_t>(wanted[i] - window.from) : RowShuffle::kNone;
      }
      std::erase_if(pending, covered);
      windows.push_back(window);
    }
    windows.back().to = to;
  }
  if (std::ssize(windows) * kLeastPiecesPerWindow > length_of(row)) return {};
  return windows;
}

// The result is [outer axes..., rows, row, piece], where a piece is contiguous in the input and the rows are at even
// steps.
class Rearrangement : public Step {
 public:
  Rearrangement(const Workshop& shop, const Node& node, const std::vector<Runs>& given, double fill)
      : kernels_(shop.kernels.movement),
        input_(node.inputs[0]),
        result_(node.outputs[0]),
        fill_(Tensor::from_doubles({.dtype = shop.graph.type(result_).dtype}, {&fill, 1}).bytes()),
        piece_bytes_(static_cast<int64_t>(fill_.size())) {
    std::vector<Runs> axes = merged(given);
    if (!axes.empty() && is_affine(axes.back()) && axes.back()[0].step == piece_bytes_) {
      piece_bytes_ *= axes.back()[0].count;
      axes.pop_back();
    }
    if (!axes.empty()) {
      row_ = std::move(axes.back());
      axes.pop_back();
    }
    if (piece_bytes_ < RowShuffle::kBytes) plan_shuffles(axes);
    row_bytes_ = length_of(row_) * piece_bytes_;
    if (!axes.empty() && is_affine(axes.back())) {
      rows_ = axes.back()[0];
      axes.pop_back();
    }
    for (const Runs& axis : axes) {
      Shape& offsets = outer_.emplace_back();
      for_each_index(axis, [&](int64_t offset, bool filled) { offsets.push_back(filled ? kFilled : offset); });
      blocks_ *= std::ssize(offsets);
    }
  }

  void run(const Frame& frame) const override {
    frame.for_each_range(blocks_ * rows_.count, 2 * row_bytes_, [&](int64_t row, int64_t end) {
      for (int64_t count = 0; row < end; row += count) {
        count = std::min(end - row, rows_.count - row % rows_.count);
        copy_rows(frame, row, count);
      }
    });
  }

 private:
  // Far enough below zero that no sum of offsets brings it back, and no sum of such marks overflows.
  static constexpr int64_t kFilled = -(int64_t{1} << 48);

  // Joins neighbouring axes that are one run together, and moves the offsets of single runs into origin_.
  std::vector<Runs> merged(const std::vector<Runs>& given) {
    std::vector<Runs> axes;
    for (Runs axis : given) {
      if (is_affine(axis)) {
        Run& run = axis[0];
        origin_ += std::exchange(run.offset, 0);
        if (run.count == 1) continue;
        if (!axes.empty() && is_affine(axes.back()) && axes.back()[0].step == run.step * run.count) {
          run.count *= axes.back()[0].count;
          axes.pop_back();
        }
      }
      axes.push_back(std::move(axis));
    }
    return axes;
  }

  // A short row, such as the groups of a channel shuffle, may only be worth shuffling together with the axis before it.
  void plan_shuffles(std::vector<Runs>& axes) {
    windows_ = plan_shuffle(row_, piece_bytes_);
    if (!windows_.empty() || axes.empty()) return;
    if (length_of(axes.back()) * length_of(row_) * piece_bytes_ > kMostShuffledBytes) return;
    Runs both;
    for_each_index(axes.back(), [&](int64_t outer, bool outer_filled) {
      for_each_index(row_, [&](int64_t inner, bool filled) { extend(both, outer + inner, outer_filled || filled); });
    });
    windows_ = plan_shuffle(both, piece_bytes_);
    if (windows_.empty()) return;
    row_ = std::move(both);
    axes.pop_back();
  }

  void fill(std::byte* to, int64_t bytes) const {
    const auto size = static_cast<int64_t>(fill_.size());
    copy_pieces(to, size, fill_.data(), 0, bytes / size, size);
  }

  void copy_rows(const Frame& frame, int64_t row, int64_t rows) const {
    std::byte* out = frame.values[result_] + row * row_bytes_;
    int64_t offset = origin_ + row % rows_.count * rows_.step;
    for (int64_t axis = std::ssize(outer_) - 1, block = row / rows_.count; axis >= 0; --axis) {
      offset += outer_[axis][block % std::ssize(outer_[axis])];
      block /= std::ssize(outer_[axis]);
    }
    if (offset < kFilled / 2) return fill(out, rows * row_bytes_);
    const std::byte* in = frame.values[input_] + offset;
    if (!windows_.empty()) {
      return kernels_.shuffle({rows, in, rows_.step, out, row_bytes_, windows_.data(), std::ssize(windows_)});
    }
    // Most image models begin by turning three planes into pixels.
    if (is_affine(row_) && row_[0].count == 3 && rows_.step == piece_bytes_ &&
        (piece_bytes_ == 1 || (piece_bytes_ == kWordBytes && fill_.size() == kWordBytes))) {
      return (piece_bytes_ == 1 ? kernels_.interleave_bytes : kernels_.interleave_words)(in + row_[0].offset,
                                                                                         row_[0].step, out, rows);
    }
    // A few rows at a time, so that the input of a transpose is still in the cache when its next column is read.
    constexpr int64_t kRowsAtOnce = 64;
    for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
      std::byte* to = out + first * row_bytes_;
      for (const Run& run : row_) {
        copy_run(run, in + first * rows_.step, to, std::min(kRowsAtOnce, rows - first));
        to += run.count * piece_bytes_;
      }
    }
  }

  void copy_run(const Run& run, const std::byte* in, std::byte* to, int64_t rows) const {
    if (run.filled) {
      for (int64_t r = 0; r < rows; ++r) fill(to + r * row_bytes_, run.count * piece_bytes_);
    } else if (run.step == piece_bytes_) {
      copy_pieces(to, row_bytes_, in + run.offset, rows_.step, rows, run.count * piece_bytes_);
    } else if (run.count < rows && run.count * piece_bytes_ <= kMaxVectorBytes) {
      for (int64_t i = 0; i < run.count; ++i) {
        copy_pieces(to + i * piece_bytes_, row_bytes_, in + run.offset + i * run.step, rows_.step, rows, piece_bytes_);
      }
    } else {
      constexpr int64_t kPiecesAtOnce = 64;
      for (int64_t i = 0; i < run.count; i += kPiecesAtOnce) {
        for (int64_t r = 0; r < rows; ++r) {
          copy_pieces(to + r * row_bytes_ + i * piece_bytes_, piece_bytes_,
                      in + r * rows_.step + run.offset + i * run.step, run.step, std::min(kPiecesAtOnce, run.count - i),
                      piece_bytes_);
        }
      }
    }
  }

  const MovementKernels& kernels_;
  ValueId input_;
  ValueId result_;
  Bytes fill_;  // one element
  int64_t piece_bytes_;
  int64_t origin_ = 0;
  Runs row_{Run{}};
  int64_t row_bytes_;
  std::vector<RowShuffle::Window> windows_;
  Run rows_;
  std::vector<Shape> outer_;  // the offset of each index of each axis
  int64_t blocks_ = 1;
};

}  // namespace

void extend(Runs& runs, int64_t offset, bool filled) {
  if (!runs.empty() && runs.back().filled == filled) {
    Run& last = runs.back();
    if (last.count == 1) last.step = offset - last.offset;
    if (filled || offset == last.offset + last.count * last.step) {
      ++last.count;
      return;
    }
  }
  runs.push_back({.offset = offset, .filled = filled});
}

StepPointer make_rearrangement(const Workshop& shop, const Node& node, const std::vector<Runs>& axes, double fill) {
  return std::make_unique<Rearrangement>(shop, node, axes, fill);
}

void copy_pieces(std::byte* to, int64_t to_step, const std::byte* from, int64_t from_step, int64_t count,
                 int64_t bytes) {
  if (bytes > 64) {
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, bytes);
  } else if (bytes >= 32) {
    copy_short<32>(to, to_step, from, from_step, count, bytes);
  } else if (bytes >= 16) {
    copy_short<16>(to, to_step, from, from_step, count, bytes);
  } else if (bytes >= 8) {
    copy_short<8>(to, to_step, from, from_step, count, bytes);
  } else if (bytes >= 4) {
    copy_short<4>(to, to_step, from, from_step, count, bytes);
  } else if (bytes >= 2) {
    copy_short<2>(to, to_step, from, from_step, count, bytes);
  } else if (bytes == 1) {
    copy_exactly<1>(to, to_step, from, from_step, count);
  }
}

}  // namespace avocet::cpu
