// Paddle's fake quantisation. Its tensors stay float: a quantiser gives whole numbers of steps, and a scale is the
// largest magnitude. An activation with a stored scale becomes a Quantize and Dequantize pair, whose steps are then
// only a factor that a dequantiser or a layer's weights take back.
#include "converter/lowering/quantisation.h"

#include "converter/importers/paddle/operators.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

double steps_in(int64_t bits) {
  require(bits >= 2 && bits <= 16, "it cannot have {} bits", bits);
  return (1 << (bits - 1)) - 1;
}

struct Grid {
  ValueId range;  // broadcasts against the tensor
  double steps;
  bool ties_to_even;  // and has one more step below zero
};

// "round_type" is 0 for ties to even, and 1 for ties away from zero.
Grid read_grid(Operation& node, ValueId range, int64_t usual_rounding) {
  const double steps = steps_in(node.integer("bit_length", 8));
  node.expect("qmax", steps);
  return {range, steps, node.integer("round_type", usual_rounding) == 0};
}

ValueId step_of(Builder& b, ValueId range, double steps) { return divide(b, range, number(b, range, steps)); }

// From a list with one entry, or with one for each index of an axis.
ValueId spread(Builder& b, ValueId ranges, ValueId x, int64_t axis) {
  ranges = ravel(b, ranges);
  return b.shape(ranges) == Shape{1} ? reshape(b, ranges, {}) : align_at(b, ranges, axis, rank_of(b, x));
}

ValueId to_steps(Builder& b, ValueId x, const Grid& grid) {
  const ValueId step = step_of(b, grid.range, grid.steps);
  const auto top = static_cast<int64_t>(grid.steps);
  const int64_t bottom = grid.ties_to_even ? -top - 1 : -top;
  const Tensor* known = b.constant_of(step);
  if (b.constant_of(x) == nullptr && known != nullptr && known->size() == 1 && known->to_doubles()[0] > 0) {
    return multiply(b, fake_quantize(b, x, {step}, bottom, top), unary(b, UnaryKind::kReciprocal, step));
  }
  const ValueId usable =
      select(b, less_equal(b, grid.range, number(b, x, 1e-30)), scale(b, grid.range, 1, 1e-6), grid.range);
  const ValueId real = grid.ties_to_even ? x
                                         : binary(b, BinaryKind::kMax, binary(b, BinaryKind::kMin, x, grid.range),
                                                  scale(b, grid.range, -1));
  const ValueId steps = multiply(b, real, scale(b, unary(b, UnaryKind::kReciprocal, usable), grid.steps));
  if (!grid.ties_to_even) return round_half_away(b, steps);
  return clamp(b, unary(b, UnaryKind::kRound, steps), number(b, x, -grid.steps - 1), number(b, x, grid.steps));
}

struct Steps {
  ValueId real;
  double factor;
};

// Recognises what to_steps() gives for an activation.
std::optional<Steps> as_steps(const Builder& b, ValueId x) {
  const Node* product = b.producer(x);
  if (product == nullptr || product->as<Binary>() == nullptr || product->as<Binary>()->kind != BinaryKind::kMul)
    return std::nullopt;
  const Node* source = b.producer(product->inputs[0]);
  const Tensor* factor = b.constant_of(product->inputs[1]);
  if (source == nullptr || source->as<Dequantize>() == nullptr || factor == nullptr || !factor->shape().empty())
    return std::nullopt;
  return Steps{product->inputs[0], factor->to_doubles()[0]};
}

ValueId from_steps(Builder& b, ValueId x, ValueId step) {
  const std::optional<Steps> steps = as_steps(b, x);
  const Tensor* known = b.constant_of(step);
  const bool cancels =
      steps && known != nullptr && known->size() == 1 && std::abs(known->to_doubles()[0] * steps->factor - 1) < 1e-6;
  return cancels ? steps->real : multiply(b, cast(b, x, b.type(step).dtype), step);
}

// Where a quantiser finds its scale.
enum class Source { kStored, kOfTensor, kOfChannels };

// The training state that these operators also take plays no part in inference.
void skip_training_state(Operation& node) {
  for (const char* slot : {"InAccum", "InState", "Iter"}) node.optional_input(slot);
}

template <Source kSource, bool kRestores>
Results quantise(Builder& b, Operation& node) {
  skip_training_state(node);
  const ValueId x = node.input("X");
  const int64_t axis =
      kSource == Source::kOfChannels ? resolve_axis_index(node.integer("quant_axis", 0), rank_of(b, x)) : -1;
  Shape others = axis_range(0, rank_of(b, x));
  std::erase(others, axis);
  const ValueId ranges = kSource == Source::kStored
                             ? node.input("InScale")
                             : ravel(b, reduce(b, ReduceKind::kMax, unary(b, UnaryKind::kAbs, x), others, false));
  const Grid grid = read_grid(node, spread(b, ranges, x, axis), 1);
  const ValueId steps = to_steps(b, x, grid);
  return std::vector{kRestores ? from_steps(b, steps, step_of(b, grid.range, grid.steps)) : steps, ranges};
}

Results observe(Builder& /*b*/, Operation& node) {
  skip_training_state(node);
  return node.input("X");
}

Results dequantise(Builder& b, Operation& node) {
  return from_steps(b, node.input("X"), step_of(b, reshape(b, node.input("Scale"), {}), node.real("max_range")));
}

// One list of scales restores weights. Two restore a layer's result: its weights' scales, and its input's.
Results dequantise_channels(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const std::vector<ValueId> ranges = node.inputs("Scales");
  const Shape bits = node.integers("quant_bits", {8});
  require((ranges.size() == 1 || ranges.size() == 2) && bits.size() >= ranges.size(),
          "it needs one or two scales, and the bits of each");
  const int64_t weights_axis = node.integer("quant_axis", 0);
  const int64_t result_axis = node.integer("x_num_col_dims", 1);
  ValueId step =
      step_of(b, spread(b, ranges[0], x, ranges.size() == 1 ? weights_axis : result_axis), steps_in(bits[0]));
  if (ranges.size() == 2) step = multiply(b, step, step_of(b, reshape(b, ranges[1], {}), steps_in(bits[1])));
  return from_steps(b, x, step);
}

// Paddle stores a zero point, but its kernels take it to be zero.
template <bool kRestores>
Results linear(Builder& b, Operation& node) {
  skip_training_state(node);
  node.optional_input("ZeroPoint");
  const ValueId x = node.input("X");
  const Grid grid = read_grid(node, spread(b, node.input("Scale"), x, node.integer("quant_axis", 0)), 0);
  if (node.flag("only_observer")) return x;
  return kRestores ? from_steps(b, x, step_of(b, grid.range, grid.steps)) : to_steps(b, x, grid);
}

// Paddle Lite's own conversion between float32 and int8, in whichever direction its input allows.
Results calibrate(Builder& b, Operation& node) {
  const ValueId x = node.input("Input");
  const Levels levels{b.scalar(node.single("scale"))};
  if (b.type(x).dtype == DType::kInt8) return dequantize_linear(b, x, levels);
  const ValueId range = scale(b, levels.scale, kMaxWeight);
  return quantize_linear(b, clamp(b, x, scale(b, range, -1), range), levels, DType::kInt8);
}

}  // namespace

void move_step_to_weights(Builder& b, ValueId& x, ValueId& weights) {
  // Frozen weights may be stored as int8.
  if (is_float(b.type(x).dtype)) weights = cast(b, weights, b.type(x).dtype);
  const std::optional<Steps> steps = as_steps(b, x);
  if (!steps || b.constant_of(weights) == nullptr) return;
  x = steps->real;
  weights = scale(b, weights, steps->factor);
}

std::vector<Operator> quantisation_operators() {
  using enum Source;
  constexpr std::string_view kTraining = "moving_rate window_size qmin";
  constexpr std::string_view kWithScale = "Out OutScale";
  return {
      {"calib", calibrate, kFpga},
      {"calib_once", calibrate, kFpga},
      {"dequantize_linear", linear<true>, kFpga, kTraining, "Y"},
      {"fake_channel_wise_dequantize_max_abs", dequantise_channels, kFpga},
      {"fake_channel_wise_quantize_abs_max", quantise<kOfChannels, false>, kFpga, "", kWithScale},
      {"fake_channel_wise_quantize_dequantize_abs_max", quantise<kOfChannels, true>, kFpga, "", kWithScale},
      {"fake_dequantize_max_abs", dequantise, kFpga},
      {"fake_quantize_abs_max", quantise<kOfTensor, false>, kFpga, "", kWithScale},
      {"fake_quantize_dequantize_abs_max", quantise<kOfTensor, true>, kFpga, "", kWithScale},
      {"fake_quantize_dequantize_moving_average_abs_max", quantise<kStored, true>, kFpga, kTraining, kWithScale},
      {"fake_quantize_moving_average_abs_max", quantise<kStored, false>, kFpga, kTraining, kWithScale},
      {"fake_quantize_range_abs_max", quantise<kStored, false>, kFpga, kTraining, kWithScale},
      {"moving_average_abs_max_scale", observe, kFpga, kTraining},
      {"quantize_linear", linear<false>, kFpga, kTraining, "Y"},
  };
}

}  // namespace avocet::importers::paddle
