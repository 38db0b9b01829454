// A segment as the accelerator sees it: layers that each read some planes and write all of one.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <vector>

#include "fpga_kernels/isa/isa.h"
#include "graph/geometry.h"

namespace avocet::fpga {

// The integers from `begin` up to, but without, `end`.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  static Interval of(int64_t begin, int64_t size) { return {begin, begin + size}; }

  // Share `index` of `count` nearly equal ones.
  Interval part(int64_t index, int64_t count) const {
    return {begin + size() * index / count, begin + size() * (index + 1) / count};
  }

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  int64_t overlap(Interval other) const {
    return std::max<int64_t>(std::min(end, other.end) - std::max(begin, other.begin), 0);
  }
  Interval hull(Interval other) const {
    if (empty() || other.empty()) return empty() ? other : *this;
    return {std::min(begin, other.begin), std::max(end, other.end)};
  }
};

inline constexpr size_t kNone = SIZE_MAX;

// The most that an instruction's loop counts, or that its window moves down, well within their fields.
inline constexpr int64_t kMaxCount = 16384;

inline int64_t modulo(int64_t value, int64_t divisor) { return (value % divisor + divisor) % divisor; }

// A dense tensor, as rows of pixels of channels. The images of a batch lie one below the other.
struct Plane {
  int64_t rows = 1;
  int64_t width = 1;
  int64_t channels = 1;

  size_t producer = kNone;     // a layer; kNone if the plane can only be read from DDR
  size_t last_reader = kNone;  // a layer
  size_t storage = kNone;      // the plane whose bytes in DDR are this one's: itself, unless it is a reshaped one
  bool must_store = false;     // it is an output, or is read in another shape
  isa::Region region = isa::Region::kScratch;
  int64_t offset = 0;  // in the region; among the constants if that is the program

  int64_t row_bytes() const { return width * channels; }
  int64_t bytes() const { return rows * row_bytes(); }
};

// Evenly spaced outputs along an axis that one instruction can cover.
struct Outputs {
  int64_t first = 0;
  int64_t count = 1;
  int64_t step = 1;

  Interval span() const { return Interval::of(first, (count - 1) * step + 1); }
};

// What one output reads along an axis that has no window.
struct Sample {
  int64_t input = 0;    // never less than the one before
  int64_t channel = 0;  // added to the source's
  int64_t reach = 0;    // of a blend, from `input` to its other input
  int64_t weight = 0;   // of that other input

  bool operator==(const Sample&) const = default;
};

struct Sampling {
  std::vector<Sample> samples;
  std::vector<Outputs> runs;  // each output is in one; within one, samples differ only in their evenly spaced inputs
};

// How a layer's outputs along one axis read a source. The pattern repeats for each image of `output` outputs.
struct Axis : WindowAxis {
  int64_t repeat = 1;                        // this many neighbouring outputs read the same inputs
  std::shared_ptr<const Sampling> sampling;  // if set, it replaces the window
  bool reaches = false;                      // it reads the other input of each sample

  static Axis identity(int64_t size) { return repeating(size, size); }
  static Axis repeating(int64_t input, int64_t output) { return {{.input = input, .output = output}, output / input}; }

  bool advances_by_one() const { return stride == 1 && repeat == 1 && !sampling; }
  bool is_identity() const { return advances_by_one() && input == output && kernel == 1 && pad_before == 0; }

  int64_t runs() const { return sampling ? std::ssize(sampling->runs) : 1; }
  Sample sample(int64_t i) const { return sampling ? sampling->samples[i % output] : Sample{}; }

  // Where output `i` has its first tap, within its image. It may be in the padding.
  int64_t start(int64_t i) const {
    return sampling ? sample(i).input + (reaches ? sample(i).reach : 0) : position(i % output / repeat, 0);
  }

  // The first input that outputs from `i` on read, and the end of those that outputs before `i` read.
  int64_t first_read(int64_t i) const { return read_at(i, 0); }
  int64_t end_of_reads(int64_t i) const { return i == 0 ? 0 : read_at(i - 1, (kernel - 1) * dilation + 1); }
  int64_t read_at(int64_t i, int64_t offset) const {
    // The planner asks this millions of times, so the usual case goes without a division.
    if (i < output && repeat == 1 && !sampling) return std::clamp<int64_t>(position(i, 0) + offset, 0, input);
    return i / output * input + std::clamp<int64_t>(start(i) + offset, 0, input);
  }
  Interval reads(Interval outputs) const { return {first_read(outputs.begin), end_of_reads(outputs.end)}; }
};

struct Source {
  size_t plane = 0;
  Interval channels;  // of the plane's pixels
  Axis y;
  Axis x;

  // This source, which must be pointwise, read through these axes of one image.
  Source through(const Axis& rows, const Axis& columns) const {
    // Unless the window looks up or down, a batch stays one tall image.
    Source source{plane, channels, rows.is_identity() ? y : rows, columns};
    for (Axis* axis : {&source.y, &source.x}) {
      if (axis->kernel == 1) axis->dilation = 1;
      if (axis->output == 1) axis->stride = 1;
    }
    return source;
  }
};

// Up to two groups of output channels that the matrix engine computes together.
struct Block {
  Interval channels;   // of a folded pixel
  int64_t column = 0;  // of the first byte read, from the start of the window's first pixel
  int64_t chunks = 1;
};

// How a layer is laid onto its engine, whatever part of the image an instruction covers.
struct Mapping {
  int64_t fold = 1;  // neighbouring pixels that count as one with more channels; it divides the width

  // The matrix engine.
  std::vector<Block> blocks;
  int64_t taps_x = 1;        // 1 where a whole row of the kernel is read as one run of bytes
  int64_t paired_steps = 0;  // summed over the blocks of two groups
  int64_t single_steps = 0;  // and over those of one
  int64_t groups = 0;
  int64_t weight_bytes = 0;
  int64_t largest_block_bytes = 0;

  // The vector engine.
  int64_t lanes = 0;
  bool flat = false;         // a row is one run of bytes, whatever its channels
  int64_t buffer_bytes = 0;  // of activation memory, for depthwise constants or a streamed pool
};

class Assembler;
struct Layer;
struct Network;

// Writes all the instructions of a streamed layer. `buffer` is the address of the mapping's buffer.
struct Routine {
  std::function<void(const Network&, const Layer&, int64_t buffer, Assembler&)> write;
  int64_t cycles = 0;  // roughly
};

// A copy puts its sources side by side in each pixel.
enum class Kind : uint8_t { kConvolution, kDepthwise, kMax, kAverage, kAdd, kMultiply, kCopy };

struct Layer {
  Kind kind = Kind::kCopy;
  size_t node = 0;  // of the graph, which is charged with the layer's cycles
  std::vector<Source> sources;
  size_t result = 0;
  int64_t padding = 0;

  // Convolution and depthwise. Weights are [output, tap y, tap x, input of the group].
  Tensor weights;
  int64_t groups = 1;
  std::vector<int64_t> channel_map;  // where each input channel lies in the source's pixel
  std::vector<isa::Channel> channels;

  // The other kinds. An average's channel holds the rescale before it is divided.
  isa::Channel uniform{.bias = 0, .multiplier = 1 << kMinShift, .shift = kMinShift};
  int64_t weight = 1;
  int64_t second_weight = 0;
  bool blends = false;  // an add whose weights come from its samples
  bool count_padding = false;
  bool streamed = false;  // its sources pass through in pieces, from DDR to DDR: a global pool, or a routine
  Routine routine;

  OutputRange range;
  std::vector<int8_t> table;  // empty, or applied last
  Mapping mapping;

  bool on_matrix() const { return kind == Kind::kConvolution; }
  int64_t taps() const { return sources[0].y.kernel * sources[0].x.kernel; }
};

// Layers come after those whose results they read.
struct Network {
  const isa::Profile* profile = nullptr;
  std::vector<Plane> planes;
  std::vector<Layer> layers;
  std::vector<uint8_t> constants;  // the planes that are constant
  std::vector<Interval> inputs;    // each port's bytes in its region
  std::vector<Interval> outputs;
};

}  // namespace avocet::fpga
