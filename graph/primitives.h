// The primitives that every framework is lowered onto, and all that drivers know.
//
// Given its operands' shapes and the values of its *size operands*, a primitive's result shapes are known; only If and
// Loop are exempt. Size operands are int64 unless stated. Axes are never negative. Primitives that only move elements
// take any type and keep its quantisation. Other primitives take a quantised operand only where they say so.
//
// Field and enumerator names are the .avm format: add to them, but never rename one.
#pragma once

#include <boost/describe/class.hpp>
#include <limits>
#include <string_view>
#include <variant>

#include "base/integer.h"
#include "graph/tensor.h"

namespace avocet {

BOOST_DESCRIBE_STRUCT(Quantization, (), (scales, zero_points, axis))

// Makes a node an integer one: quantised int8 operands in, sums rescaled to a quantised int8 result.
struct Requantize {
  Quantization result;
  std::vector<Rescale> rescales;
  int32_t min = -128;
  int32_t max = 127;

  OutputRange range() const { return {result.zero_point(), min, max}; }
};
BOOST_DESCRIBE_STRUCT(Requantize, (), (result, rescales, min, max))

// The `same` modes pad so that output = ceil(input / stride); an odd unit goes after (upper) or before (lower).
BOOST_DEFINE_ENUM_CLASS(Padding, kExplicit, kSameUpper, kSameLower)

// How a last, partial window counts: not at all; always; only if it starts before the end of the input; or only if it
// is also the first, as when a framework's integer division rounds toward zero.
BOOST_DEFINE_ENUM_CLASS(WindowRounding, kFloor, kCeil, kCeilInside, kTowardZero)

// Slides over the zero to three spatial axes of a channels-last tensor, [N, spatial..., C]. Every list has one entry
// for each spatial axis. graph/geometry.h resolves it for a given input.
struct Window {
  Shape kernel;  // in a Pool, 0 means the whole axis
  Shape strides;
  Shape dilations;
  Shape pads_before;
  Shape pads_after;
  Padding padding = Padding::kExplicit;
  WindowRounding rounding = WindowRounding::kFloor;

  // With the same stride and padding on every axis and side.
  static Window of(Shape kernel, int64_t stride = 1, int64_t pad = 0);
  int64_t rank() const { return std::ssize(kernel); }
};
BOOST_DESCRIBE_STRUCT(Window, (), (kernel, strides, dilations, pads_before, pads_after, padding, rounding))

// (x [N, spatial..., C], weights [O, kernel..., C / groups], bias [O]). With no spatial axis it is a fully connected
// layer. Float32, or integer: constant int8 weights, a constant int32 bias that already holds -zero_point *
// sum(weights), padding that reads as x's zero point, and one rescale for each output channel.
struct Conv {
  Window window;
  int64_t groups = 1;
  std::optional<Requantize> requantize;
};
BOOST_DESCRIBE_STRUCT(Conv, (), (window, groups, requantize))

// Operands as for Conv. Input i and tap k add to output i * stride + k * dilation - pad_before, and the output has
// (input - 1) * stride + (kernel - 1) * dilation + 1 - pads elements. Pads are explicit and may be negative. Outputs
// differ in which taps reach them, so an integer bias holds no zero point: the sum is of (x - zero_point) * weight.
struct ConvTranspose {
  Window window;
  int64_t groups = 1;
  std::optional<Requantize> requantize;
};
BOOST_DESCRIBE_STRUCT(ConvTranspose, (), (window, groups, requantize))

// (a [..., M, K], b [..., K, N]); the leading axes broadcast. A product with constant weights is a Conv. An integer
// product has one rescale, for the sum of (a - zero_point) * (b - zero_point).
struct MatMul {
  std::optional<Requantize> requantize;
};
BOOST_DESCRIBE_STRUCT(MatMul, (), (requantize))

BOOST_DEFINE_ENUM_CLASS(PoolKind, kMax, kAverage)

// (x [N, spatial..., C]). A maximum ignores padding and keeps x's type. An integer average has one rescale, and applies
// divide(rescale, divisor) to the sum of x - zero_point.
struct Pool {
  PoolKind kind = PoolKind::kMax;
  Window window;
  bool count_padding = false;  // the divisor counts taps in the padding, though never those past it
  std::optional<Requantize> requantize;
};
BOOST_DESCRIBE_STRUCT(Pool, (), (kind, window, count_padding, requantize))

// leaky-relu is x < 0 ? alpha * x : x. elu is x < 0 ? alpha * (e^x - 1) : x. hard-sigmoid is clamp(alpha * x + beta, 0,
// 1), and hard-swish is x times that. round ties to even. Integers take abs, neg and sign; bool takes not.
BOOST_DEFINE_ENUM_CLASS(UnaryKind, kAbs, kNeg, kSign, kNot, kFloor, kCeil, kRound, kReciprocal, kSqrt, kExp, kLog, kErf,
                        kTanh, kSigmoid, kSoftplus, kLeakyRelu, kElu, kHardSigmoid, kHardSwish, kSilu, kMish, kGelu,
                        kSin, kCos, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kAsinh, kAcosh, kAtanh, kExpm1, kLog1p)

struct Unary {
  UnaryKind kind = UnaryKind::kAbs;
  float alpha = 0;
  float beta = 0;
};
BOOST_DESCRIBE_STRUCT(Unary, (), (kind, alpha, beta))

// Integer div truncates. prelu is a < 0 ? a * b : a. On bool, min is "and" and max is "or". A remainder has the sign of
// a, and a modulo that of b. atan2 takes floats, and the kinds after it integers.
BOOST_DEFINE_ENUM_CLASS(BinaryKind, kAdd, kSub, kMul, kDiv, kMin, kMax, kPow, kPrelu, kRemainder, kModulo, kAtan2,
                        kBitAnd, kBitOr, kBitXor, kShiftLeft, kShiftRight)

// (a, b) of one type, broadcast as in NumPy. Integer add and sub have two rescales, an AddRescale. Integer mul has one,
// for (a - zero_point) * (b - zero_point). Min and max take operands of one quantisation, and keep it.
struct Binary {
  BinaryKind kind = BinaryKind::kAdd;
  std::optional<Requantize> requantize;
};
BOOST_DESCRIBE_STRUCT(Binary, (), (kind, requantize))

BOOST_DEFINE_ENUM_CLASS(CompareKind, kEqual, kLess, kLessEqual)

// (a, b), broadcast, to bool.
struct Compare {
  CompareKind kind = CompareKind::kEqual;
};
BOOST_DESCRIBE_STRUCT(Compare, (), (kind))

// (condition, if_true, if_false), broadcast.
struct Select {};
BOOST_DESCRIBE_STRUCT(Select, (), ())

// (x), float: min(max(x, min), max). ReLU is Clamp{.min = 0}.
struct Clamp {
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();
};
BOOST_DESCRIBE_STRUCT(Clamp, (), (min, max))

// (x). Floats are truncated toward zero and saturate; integers wrap.
struct Cast {
  DType to = DType::kFloat32;
};
BOOST_DESCRIBE_STRUCT(Cast, (), (to))

BOOST_DEFINE_ENUM_CLASS(ReduceKind, kSum, kMean, kProduct, kMin, kMax)

// (x). Reduced axes stay, with size 1, unless `keep_axes` is false.
struct Reduce {
  ReduceKind kind = ReduceKind::kSum;
  Shape axes;
  bool keep_axes = true;
};
BOOST_DESCRIBE_STRUCT(Reduce, (), (kind, axes, keep_axes))

// (x), which may be quantised, to the int64 position of its largest or smallest element along an axis, which stays with
// size 1. NaN beats every number.
struct ArgReduce {
  int64_t axis = 0;
  bool largest = true;
  bool last_of_ties = false;
};
BOOST_DESCRIBE_STRUCT(ArgReduce, (), (axis, largest, last_of_ties))

// (x). Each element becomes the reduction of itself and those before it on the axis.
struct Cumulate {
  ReduceKind kind = ReduceKind::kSum;
  int64_t axis = 0;
};
BOOST_DESCRIBE_STRUCT(Cumulate, (), (kind, axis))

// (x, size operand [1]: k) to (values, int64 positions), best first. Ties keep their order, and NaN is the largest
// value. A sort takes all of the axis.
struct TopK {
  int64_t axis = 0;
  bool largest = true;
};
BOOST_DESCRIBE_STRUCT(TopK, (), (axis, largest))

// (x), float32, or quantised int8 with one rescale. Then e is exponentials[largest x - x], and the result is e rescaled
// by the reciprocal of the sum of e, as docs/arithmetic.md defines.
struct Softmax {
  int64_t axis = 0;
  std::optional<Requantize> requantize;
  std::vector<int32_t> exponentials;
};
BOOST_DESCRIBE_STRUCT(Softmax, (), (axis, requantize, exponentials))

// (x), float32, to (x - mean) / sqrt(mean((x - mean)^2) + epsilon) over the axes. Without `center`, the mean is zero.
struct Normalize {
  Shape axes;
  float epsilon = 0;
  bool center = true;
};
BOOST_DESCRIBE_STRUCT(Normalize, (), (axes, epsilon, center))

// With x a step's gates and s = h * weights + bias, cut into parts of H, and sig the sigmoid:
//   tanh, relu (1 part)     h = f(x + s)
//   gru (parts r, z, n)     n = tanh(xn + sig(xr + sr) * sn);  h = n + sig(xz + sz) * (h - n)
//   lstm (parts i, f, g, o) c = sig(xf + sf) * c + sig(xi + si) * tanh(xg + sg);  h = sig(xo + so) * tanh(c)
BOOST_DEFINE_ENUM_CLASS(CellKind, kTanh, kRelu, kGru, kLstm)

// (gates [T, N, parts * H], weights [parts * H, H], bias [parts * H], int64 lengths [N], h [N, H], c [N, H]), float32,
// to (every step's h [T, N, H], the last h, the last c). The gates are the inputs after their own fully connected
// layer. Steps past a sequence's length are skipped and give zeros. Only an LSTM changes c.
struct Recurrent {
  CellKind kind = CellKind::kLstm;
  bool reverse = false;
};
BOOST_DESCRIBE_STRUCT(Recurrent, (), (kind, reverse))

// (x) to its dimensions, int64 [rank].
struct ShapeOf {};
BOOST_DESCRIBE_STRUCT(ShapeOf, (), ())

// (start, end, step): size operands of one element each and of any one type. The end is left out.
struct Range {};
BOOST_DESCRIBE_STRUCT(Range, (), ())

// (x, size operand [rank]). One size may be -1, for what remains. With `copy_zeros`, 0 is x's size on that axis.
struct Reshape {
  bool copy_zeros = true;
};
BOOST_DESCRIBE_STRUCT(Reshape, (), (copy_zeros))

// (x). Axis i of the result is axis permutation[i] of x.
struct Transpose {
  Shape permutation;
};
BOOST_DESCRIBE_STRUCT(Transpose, (), (permutation))

// (x, size operand starts, size operand ends), with one entry for each of `axes`. As in Python, negative bounds count
// from the end and bounds out of range are clamped. A split is several of these.
struct Slice {
  Shape axes;
  Shape steps;
};
BOOST_DESCRIBE_STRUCT(Slice, (), (axes, steps))

// (x...), all of one type and quantisation.
struct Concat {
  int64_t axis = 0;
};
BOOST_DESCRIBE_STRUCT(Concat, (), (axis))

BOOST_DEFINE_ENUM_CLASS(PadMode, kConstant, kReflect, kEdge, kWrap)

// (x, size operand [2 * rank]: all pads before, then all after). Negative pads crop. `value` is a stored value: zero in
// a quantised tensor is its zero point.
struct Pad {
  PadMode mode = PadMode::kConstant;
  double value = 0;
};
BOOST_DESCRIBE_STRUCT(Pad, (), (mode, value))

// (x, size operand): x broadcast with that shape, as in NumPy.
struct Broadcast {};
BOOST_DESCRIBE_STRUCT(Broadcast, (), ())

// (x, int32 or int64 indices), as numpy.take; negative indices count from the end. A channel shuffle is one of these.
struct Gather {
  int64_t axis = 0;
};
BOOST_DESCRIBE_STRUCT(Gather, (), (axis))

// (x, int64 indices of x's rank), as torch.gather: the result has the indices' shape, which may fall short of x's on
// the other axes. Negative indices count from the end.
struct GatherElements {
  int64_t axis = 0;
};
BOOST_DESCRIBE_STRUCT(GatherElements, (), (axis))

// (x, int64 indices, updates), the inverse of GatherElements; the indices broadcast to the updates' shape. Updates are
// applied in row-major order. Each replaces its element, or else is combined with it.
struct Scatter {
  int64_t axis = 0;
  std::optional<BinaryKind> combine;
};
BOOST_DESCRIBE_STRUCT(Scatter, (), (axis, combine))

// (bool x [n]) to (int64 positions [n], count int64 [1]). The first `count` are where x is true; the rest are zero.
struct NonZero {};
BOOST_DESCRIBE_STRUCT(NonZero, (), ())

BOOST_DEFINE_ENUM_CLASS(Interpolation, kNearest, kLinear)
// Where output i lies in the input, as in ONNX's Resize.
BOOST_DEFINE_ENUM_CLASS(Coordinates, kAsymmetric, kHalfPixel, kPytorchHalfPixel, kAlignCorners)
BOOST_DEFINE_ENUM_CLASS(NearestRounding, kFloor, kCeil, kHalfDown, kHalfUp)

// (x [N, spatial..., C], size operand with the new spatial sizes). Nearest only moves elements. Linear takes float32,
// or quantised int8, whose quantisation it keeps: blend() is then applied along each axis in turn, the last one first.
struct Resize {
  Interpolation interpolation = Interpolation::kNearest;
  Coordinates coordinates = Coordinates::kAsymmetric;
  NearestRounding rounding = NearestRounding::kFloor;
  std::vector<float> scales;  // for coordinates, on each spatial axis; when empty, output / input
};
BOOST_DESCRIBE_STRUCT(Resize, (), (interpolation, coordinates, rounding, scales))

// Nearest ties to even. Cubic is Keys' with a = -0.75.
BOOST_DEFINE_ENUM_CLASS(Sampling, kNearest, kLinear, kCubic)
// What lies outside an image: zeros, its border, or its mirror image about the outer pixels' centres or edges.
BOOST_DEFINE_ENUM_CLASS(Outside, kZeros, kBorder, kMirrorAtCenters, kMirrorAtEdges)

// (x [N, spatial..., C], points [N, any..., spatial axes]), float32, to [N, any..., C]. Coordinates are in the order of
// x's axes and in pixels, whose centres are whole numbers.
struct GridSample {
  Sampling sampling = Sampling::kLinear;
  Outside outside = Outside::kZeros;
};
BOOST_DESCRIBE_STRUCT(GridSample, (), (sampling, outside))

// A region is cut into equal bins. The `cells` kinds reduce the whole pixels that a bin touches, as in Fast R-CNN, and
// give zero for none. The `samples` kinds reduce a grid of bilinear samples, as in Mask R-CNN. As in ONNX, the maximum
// is that of the samples' four weighted terms.
BOOST_DEFINE_ENUM_CLASS(RoiKind, kMaxOfCells, kMeanOfCells, kMaxOfSamples, kMeanOfSamples)

inline constexpr int64_t kMaxRoiSamples = 4096;

// (x [N, H, W, C]; regions [R, 4] as left, top, width and height in x's pixels; int64 images [R]), float32, to
// [R, height, width, C].
struct RoiPool {
  RoiKind kind = RoiKind::kMeanOfSamples;
  int64_t height = 1;
  int64_t width = 1;
  int64_t samples = 0;  // along each side of a bin; 0 means one for each pixel, rounded up
};
BOOST_DESCRIBE_STRUCT(RoiPool, (), (kind, height, width, samples))

// (size operand) to float32 noise of that shape: uniform in [0, 1), or standard normal. It is never folded. With a
// seed, every run gives the same values.
struct Random {
  bool normal = false;
  std::optional<int64_t> seed;
};
BOOST_DESCRIBE_STRUCT(Random, (), (normal, seed))

// (x, bool condition) to x. The request is refused with the message unless every element of the condition is true.
struct Assert {
  std::string message;
};
BOOST_DESCRIBE_STRUCT(Assert, (), (message))

// (x), float32, to a quantised integer type.
struct Quantize {
  Quantization result;
  DType to = DType::kInt8;
};
BOOST_DESCRIBE_STRUCT(Quantize, (), (result, to))

// (x), quantised, to float32.
struct Dequantize {};
BOOST_DESCRIBE_STRUCT(Dequantize, (), ())

// (x), quantised int8, to entries[x + 128]. Any one-input activation, and any change of scale, is one of these.
struct Table {
  Quantization result;
  std::vector<int8_t> entries;
};
BOOST_DESCRIBE_STRUCT(Table, (), (result, entries))

// (boxes [N, B, 4] as x1, y1, x2, y2; scores [N, C, B]), float32, to (rows int64 [most, 3], count int64 [1]). The first
// `count` rows are (image, class, box), by image, then class, then falling score; the rest are zero.
struct Nms {
  float score_threshold = -std::numeric_limits<float>::infinity();  // a score must exceed it
  float iou_threshold = 0.5F;
  int64_t max_candidates = kMaxElements;  // for each class
  int64_t max_per_class = kMaxElements;
  int64_t max_per_image = kMaxElements;
  float iou_decay = 1;             // after each box that is kept, a threshold above 0.5 is multiplied by this
  bool inclusive_corners = false;  // x2 and y2 name a box's last pixel, so its sides are one longer
};
BOOST_DESCRIBE_STRUCT(Nms, (),
                      (score_threshold, iou_threshold, max_candidates, max_per_class, max_per_image, iou_decay,
                       inclusive_corners))

// (bool condition, captures...). Two regions, for true and for false, each take the captures and give the results.
struct If {};
BOOST_DESCRIBE_STRUCT(If, (), ())

// (int64 most iterations, bool condition, carried..., captures...) to the last carried values. One region takes
// (int64 scalar iteration, carried..., captures...) and gives (bool condition, carried...).
struct Loop {};
BOOST_DESCRIBE_STRUCT(Loop, (), ())

#define AVOCET_PRIMITIVES                                                                                              \
  Conv, ConvTranspose, MatMul, Pool, Unary, Binary, Compare, Select, Clamp, Cast, Reduce, ArgReduce, Cumulate, TopK,   \
      Softmax, Normalize, Recurrent, ShapeOf, Range, Reshape, Transpose, Slice, Concat, Pad, Broadcast, Gather,        \
      GatherElements, Scatter, NonZero, Resize, GridSample, RoiPool, Random, Assert, Quantize, Dequantize, Table, Nms, \
      If, Loop

using Op = std::variant<AVOCET_PRIMITIVES>;

// In the order of Op's alternatives.
std::span<const std::string> primitive_names();
std::string_view primitive_name(const Op& op);

// The primitive's name with its kind, such as "Unary sigmoid".
std::string describe(const Op& op);

bool is_size_operand(const Op& op, size_t index);

// How many parts of H a cell's gates have.
int64_t gate_count(CellKind kind);

// Null unless the node rescales.
const Requantize* requantize_of(const Op& op);

}  // namespace avocet
