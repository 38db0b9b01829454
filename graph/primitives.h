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

// (a [..., M, K], b [..., K, N]); the leading axes broadcast. A product with constant weights is a Conv.
struct MatMul {};
BOOST_DESCRIBE_STRUCT(MatMul, (), ())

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
                        kTanh, kSigmoid, kSoftplus, kLeakyRelu, kElu, kHardSigmoid, kHardSwish, kSilu, kMish, kGelu)

struct Unary {
  UnaryKind kind = UnaryKind::kAbs;
  float alpha = 0;
  float beta = 0;
};
BOOST_DESCRIBE_STRUCT(Unary, (), (kind, alpha, beta))

// Integer div truncates. prelu is a < 0 ? a * b : a. On bool, min is "and" and max is "or".
BOOST_DEFINE_ENUM_CLASS(BinaryKind, kAdd, kSub, kMul, kDiv, kMin, kMax, kPow, kPrelu)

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

// (x), float32.
struct Softmax {
  int64_t axis = 0;
};
BOOST_DESCRIBE_STRUCT(Softmax, (), (axis))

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
};
BOOST_DESCRIBE_STRUCT(Nms, (), (score_threshold, iou_threshold, max_candidates, max_per_class, max_per_image))

// (bool condition, captures...). Two regions, for true and for false, each take the captures and give the results.
struct If {};
BOOST_DESCRIBE_STRUCT(If, (), ())

// (int64 most iterations, bool condition, carried..., captures...) to the last carried values. One region takes
// (int64 scalar iteration, carried..., captures...) and gives (bool condition, carried...).
struct Loop {};
BOOST_DESCRIBE_STRUCT(Loop, (), ())

#define AVOCET_PRIMITIVES                                                                                          \
  Conv, ConvTranspose, MatMul, Pool, Unary, Binary, Compare, Select, Clamp, Cast, Reduce, Softmax, ShapeOf, Range, \
      Reshape, Transpose, Slice, Concat, Pad, Broadcast, Gather, Resize, Quantize, Dequantize, Table, Nms, If, Loop

using Op = std::variant<AVOCET_PRIMITIVES>;

// In the order of Op's alternatives.
std::span<const std::string> primitive_names();
std::string_view primitive_name(const Op& op);

// The primitive's name with its kind, such as "Unary sigmoid".
std::string describe(const Op& op);

bool is_size_operand(const Op& op, size_t index);

// Null unless the node rescales.
const Requantize* requantize_of(const Op& op);

}  // namespace avocet
