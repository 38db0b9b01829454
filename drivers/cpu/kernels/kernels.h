// The inner loops. This folder is compiled once for each instruction set, and knows nothing of graphs or threads.
//
// Strides count elements, unless the pointer is to std::byte. A `limit` is the end of the tensor that is being read:
// a kernel may load a whole vector that reaches past the elements it needs, but never past the limit.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "base/integer.h"

namespace avocet::cpu {

inline constexpr int64_t kMaxVectorBytes = 64;

// Floats and sums are words. The matrix and depthwise kernels also pack several narrow integers into one.
inline constexpr int64_t kWordBytes = 4;

// Output channels are computed and finished in blocks of this many.
inline constexpr int64_t kBlockColumns = 64;

struct Bounds {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
};

// A product takes at most this much of each left-hand row.
inline constexpr int64_t kMostDepthBytes = 1536;

// out = start + left * panel. Each float result is one chain of fused multiply-adds, in order of depth. An integer
// kernel may read kMaxVectorBytes past the panel and past each row, and a whole vector of `start`.
struct PanelProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth_bytes;  // of one row of `left`
  const std::byte* left;
  int64_t left_stride;
  const std::byte* panel;  // [depth / group][columns, rounded up to whole vectors][group]
  const std::byte* start;  // words
  int64_t start_stride;
  std::byte* out;  // words
  int64_t out_stride;
  const std::byte* residual;  // floats to add before the bounds, with the stride of `out`; or null
  const Bounds* bounds;       // may be null
  const std::byte* upcoming;  // the next panel to be used, if it does not follow this one
};

// Copies rows of activations into the form that a PanelProduct takes on its left. It may spoil the kMaxVectorBytes
// that follow each row of `out`.
struct RowCopy {
  int64_t rows;
  int64_t bytes;  // of one row of `in`
  const std::byte* in;
  int64_t in_stride;
  const std::byte* limit;
  std::byte* out;
  int64_t out_stride;
};

// Depthwise kernels compute this many pixels at a time, and read as if their count were a multiple of it.
inline constexpr int64_t kDepthwisePixels = 8;

// Turns part of one input line into words, [channels / lanes][plane_stride], with the padding in place. The word of a
// pixel holds the `taps_per_word` pixels that end there, the first in its low bits.
struct LineSpread {
  const std::byte* in;
  int64_t in_stride;
  const std::byte* limit;
  int64_t channels;
  int64_t before;  // pixels of padding
  int64_t pixels;
  int64_t after;
  int32_t padding;  // for integers
  std::byte* out;
  int64_t plane_stride;
};

// One line of a depthwise convolution over spread lines.
struct DepthwiseLine {
  int64_t pixels;
  int64_t channels;
  int64_t stride;
  const std::byte* planes;
  int64_t plane_stride;
  int64_t taps;
  const int64_t* tap_offsets;  // in bytes from `planes`, for the first pixel
  const std::byte* weights;    // words, [channels / lanes][taps][lanes]
  const std::byte* bias;       // words; both are padded to kBlockColumns channels
  std::byte* out;              // words
  int64_t out_stride;
  const Bounds* bounds;  // may be null
};

// One line of a depthwise convolution with no horizontal dilation, straight from the input. Taps in the padding are
// skipped, so integers have their zero point subtracted. The other fields are as in a DepthwiseLine.
struct DirectLine {
  int64_t pixels;
  int64_t channels;
  int64_t lines;        // of the window that lie inside the input
  const std::byte* in;  // the start of the first of them
  int64_t line_stride;
  int64_t pixel_stride;
  const std::byte* limit;
  int64_t first_tap;  // the position of the first pixel's, which may be negative
  int64_t width;      // of the input
  int32_t zero_point;
  int64_t taps;
  const std::byte* weights;  // from that line on
  const std::byte* bias;
  std::byte* out;
  int64_t out_stride;
  const Bounds* bounds;
};

using DirectKernel = void (*)(const DirectLine&);

// The kernels of one element type.
struct Arithmetic {
  int64_t lanes;          // words in a vector
  int64_t tile_rows;      // that one pass over a panel computes
  int64_t panel_columns;  // a divisor of kBlockColumns
  int64_t element_bytes;  // on the left of a panel
  int64_t weight_bytes;   // in it
  int64_t group;          // elements of depth that lie together in a panel
  int32_t offset;         // that copy_rows and spread_line add to each activation
  int64_t taps_per_word;
  void (*copy_rows)(const RowCopy&);
  void (*multiply)(const PanelProduct&);
  void (*spread_line)(const LineSpread&);
  void (*depthwise)(const DepthwiseLine&);
  DirectKernel (*direct)(int64_t kernel_width, int64_t stride);  // null where spread lines do better
};

// A Rescale as three 32-bit steps with the same result: shift left, saturating; keep the high word of the product with
// `multiplier`; shift right, rounding.
struct SplitRescale {
  int32_t left;
  int32_t multiplier;
  int32_t right;  // at least 1
};

SplitRescale split(Rescale rescale);

// The rescales of one block of channels.
struct RescaleBlock {
  std::array<int32_t, kBlockColumns> left;
  std::array<int32_t, kBlockColumns> multiplier;
  std::array<int32_t, kBlockColumns> right;
  std::array<float, kBlockColumns> factor;
  bool shifts_left;  // some factor is a quarter or more
  // No sum has more bits than a float, or else its factor is zero or takes it far outside int8.
  bool suits_floats;
};

struct SumRescale {
  int64_t rows;
  int64_t columns;      // at most kBlockColumns
  const int32_t* sums;  // each row is padded to whole vectors
  int64_t sums_stride;
  const RescaleBlock* rescales;
  OutputRange range;
  int8_t* out;
  int64_t out_stride;
};

struct MatrixKernels {
  Arithmetic floats;
  Arithmetic integers;
  Arithmetic wide_integers;  // the same, with weights as wide as the elements
  void (*rescale_sums)(const SumRescale&);
};

// An operand of a Map.
struct MapSource {
  const void* data = nullptr;
  int64_t stride = 0;
  bool splat = false;  // a row is one element, repeated
};

// An element-wise function of its operands. `out` may be one of them.
struct Map {
  int64_t rows;
  int64_t columns;
  MapSource a;
  MapSource b;
  void* out;
  int64_t out_stride;
  MapSource c;  // a Select's condition
};

struct MapParameters {
  float alpha = 0;  // also a lower bound, or a scale
  float beta = 0;   // also an upper bound
  int32_t zero_a = 0;
  int32_t zero_b = 0;
  AddRescale add;  // a subtraction has a negative second multiplier
  SplitRescale product{};
  OutputRange range;
  const int8_t* table = nullptr;
  int kind = 0;  // for a kernel that serves several
};

using MapKernel = void (*)(const Map&, const MapParameters&);

// One step of one sequence, as graph/primitives.h defines it. The states change in place, and `out` gets a copy of `h`.
struct Cell {
  int64_t hidden;
  const float* gates;
  const float* sums;
  float* h;
  float* c;
  float* out;
};

struct MapKernels {
  MapKernel abs, neg, floor, ceil, round, reciprocal, sqrt, square, exp, log, erf, tanh, sigmoid, softplus, leaky_relu,
      elu, hard_sigmoid, hard_swish, silu, mish, gelu, clamp, cube, fractional_power;
  MapKernel add, sub, mul, div, min, max, prelu;
  MapKernel add_int8, mul_int8, min_int8, max_int8, table, quantize, dequantize_int8, dequantize_uint8;
  std::array<void (*)(const Cell&), 4> cells;  // by CellKind
};

// Windows of one shape at even steps, each reduced channel by channel into one output pixel.
struct WindowRun {
  int64_t pixels;
  int64_t channels;
  const std::byte* in;  // the first tap of the first window
  int64_t pixel_stride;
  const std::byte* limit;
  std::array<int64_t, 3> taps;
  std::array<int64_t, 3> tap_strides;
  std::byte* out;
  float divisor = 1;  // of a float sum
  int32_t bias = 0;   // the rest are for an integer average
  SplitRescale rescale{};
  OutputRange range;
};

// One output line of a bilinear resize.
struct LineBlend {
  struct Tap {
    int64_t low;  // offsets in bytes
    int64_t high;
    float weight;
    int32_t integer_weight;
  };
  int64_t pixels;
  int64_t channels;
  const std::byte* image;
  const Tap* across;  // one for each pixel
  Tap down;
  std::byte* out;
};

// Permutes the bytes of each row. A piece of 16 output bytes is the union of the shuffles that precede its store.
struct RowShuffle {
  static constexpr int64_t kBytes = 16;
  static constexpr uint8_t kNone = 0x80;
  struct Window {
    std::array<uint8_t, kBytes> indices;
    int64_t from;
    int64_t to;  // or -1 if the next window belongs to the same piece
  };
  int64_t rows;
  const std::byte* in;
  int64_t in_stride;
  std::byte* out;
  int64_t out_stride;
  const Window* windows;
  int64_t window_count;
};

struct ReductionKernels {
  using Window = void (*)(const WindowRun&);
  using Rows = void (*)(const float* in, float* out, int64_t rows, int64_t size);

  Window max_pool_int8, average_int8;
  Window max_pool;  // ignores NaN
  Window sum, min, max;
  Rows sum_rows, min_rows, max_rows, softmax_rows;
  void (*softmax_columns)(const float* in, float* out, int64_t size, int64_t columns, int64_t stride);
  void (*normalize_rows)(const float* in, float* out, int64_t rows, int64_t size, float epsilon, bool center);
  void (*add_whole_numbers)(const float* in, int32_t* sums, int64_t count);  // in whole vectors
};

// out = start + the weighted sum of four pixels.
struct PixelMix {
  int64_t channels;
  std::array<const float*, 4> pixels;
  std::array<float, 4> weights;
  const float* start;
  float* out;
};

struct MovementKernels {
  void (*mix)(const PixelMix&);
  void (*blend_floats)(const LineBlend&);
  void (*blend_int8)(const LineBlend&);
  void (*shuffle)(const RowShuffle&);
  // Turns three planes of bytes, or of words, into pixels.
  using Interleave = void (*)(const std::byte* in, int64_t plane_stride, std::byte* out, int64_t pixels);
  Interleave interleave_bytes, interleave_words;
};

// Takes one tile of the input to the points of Winograd's convolution.
struct WinogradInput {
  int64_t channels;
  std::array<const std::byte*, 36> pixels;  // row by row
  std::byte* out;                           // with room for whole vectors
  int64_t point_stride;
};

// Takes the products at those points to one tile of the result, or to as much of it as exists.
struct WinogradOutput {
  int64_t channels;
  int64_t height;
  int64_t width;
  const std::byte* in;
  int64_t point_stride;
  const std::byte* bias;
  std::byte* out;  // words
  int64_t line_stride;
  int64_t pixel_stride;
  const std::byte* residual;  // these two as in a PanelProduct
  const Bounds* bounds;
};

// For tiles of 2, at the points 0, 1, -1 and infinity; and of 4, at 0, kNear, -kNear, kFar, -kFar and infinity. Those
// lose fewer bits than the usual 1 and 2, and their powers are exact. Integers take the usual ones.
struct WinogradKernels {
  static constexpr float kNear = 0.625F;
  static constexpr float kFar = 1.5F;

  // Integer results come out times 4 or times 9 * 64, modulo 2^32. Nine has an inverse, so only the powers of two are
  // lost.
  static constexpr std::array<int64_t, 2> kExactBelow{1 << 29, 1 << 25};

  struct Transforms {
    void (*input)(const WinogradInput&);
    void (*output)(const WinogradOutput&);
  };

  std::array<Transforms, 2> floats;
  std::array<Transforms, 2> integers;  // null unless the matrix kernels multiply 16-bit numbers
};

struct Kernels {
  const MatrixKernels& matrix;
  const MapKernels& map;
  const ReductionKernels& reduction;
  const MovementKernels& movement;
  const WinogradKernels& winograd;
};

// Each set defines these in a namespace of its own. neon_dot has only the first.
#define AVOCET_DECLARE_KERNELS(set)         \
  namespace set {                           \
  extern const MatrixKernels kMatrix;       \
  extern const MapKernels kMap;             \
  extern const ReductionKernels kReduction; \
  extern const MovementKernels kMovement;   \
  extern const WinogradKernels kWinograd;   \
  }
AVOCET_DECLARE_KERNELS(avx512)
AVOCET_DECLARE_KERNELS(avx2)
AVOCET_DECLARE_KERNELS(neon_dot)
AVOCET_DECLARE_KERNELS(neon)
AVOCET_DECLARE_KERNELS(portable)
#undef AVOCET_DECLARE_KERNELS

}  // namespace avocet::cpu
