#include "drivers/cpu/elementwise.h"

#include <cmath>

#include "drivers/cpu/loop_nest.h"
#include "graph/geometry.h"

namespace avocet::cpu {
namespace {

MapKernel unary_kernel(const MapKernels& k, UnaryKind kind) {
  using enum UnaryKind;
  const std::pair<UnaryKind, MapKernel> kernels[] = {{kAbs, k.abs},
                                                     {kNeg, k.neg},
                                                     {kFloor, k.floor},
                                                     {kCeil, k.ceil},
                                                     {kRound, k.round},
                                                     {kReciprocal, k.reciprocal},
                                                     {kSqrt, k.sqrt},
                                                     {kExp, k.exp},
                                                     {kLog, k.log},
                                                     {kErf, k.erf},
                                                     {kTanh, k.tanh},
                                                     {kSigmoid, k.sigmoid},
                                                     {kSoftplus, k.softplus},
                                                     {kLeakyRelu, k.leaky_relu},
                                                     {kElu, k.elu},
                                                     {kHardSigmoid, k.hard_sigmoid},
                                                     {kHardSwish, k.hard_swish},
                                                     {kSilu, k.silu},
                                                     {kMish, k.mish},
                                                     {kGelu, k.gelu}};
  const auto* found = std::ranges::find(kernels, kind, &std::pair<UnaryKind, MapKernel>::first);
  return found == std::end(kernels) ? nullptr : found->second;
}

MapCall float_binary(const Graph& graph, const MapKernels& k, const Node& node, BinaryKind kind) {
  switch (kind) {
    case BinaryKind::kAdd:
      return {k.add, {}, 2};
    case BinaryKind::kSub:
      return {k.sub, {}, 2};
    case BinaryKind::kMul:
      return {k.mul, {}, 2};
    case BinaryKind::kDiv:
      return {k.div, {}, 2};
    case BinaryKind::kMin:
      return {k.min, {}, 2};
    case BinaryKind::kMax:
      return {k.max, {}, 2};
    case BinaryKind::kPrelu:
      return {k.prelu, {}, 2};
    case BinaryKind::kPow:
      break;
    default:
      return {};
  }
  const Tensor* exponent = graph.constant(node.inputs[1]);
  if (exponent == nullptr || exponent->size() != 1) return {};
  const float power = exponent->elements<float>()[0];
  if (power == 2 || power == 3) return {power == 2 ? k.square : k.cube};
  const bool is_fraction = power != std::floor(power) && std::abs(power) < 4;
  return {is_fraction ? k.fractional_power : nullptr, {.alpha = power}};
}

MapCall integer_binary(const Graph& graph, const MapKernels& k, const Node& node, const Binary& op) {
  const std::vector<Rescale>& rescales = op.requantize->rescales;
  MapParameters parameters{.zero_a = graph.type(node.inputs[0]).quantization->zero_point(),
                           .zero_b = graph.type(node.inputs[1]).quantization->zero_point(),
                           .range = op.requantize->range()};
  if (op.kind == BinaryKind::kMul) {
    parameters.product = split(rescales[0]);
    return {k.mul_int8, parameters, 2};
  }
  parameters.add = {rescales[0], rescales[1]};
  if (op.kind == BinaryKind::kSub) parameters.add.b.multiplier *= -1;
  return {k.add_int8, parameters, 2};
}

MapCall bytes_to_floats(const MapKernels& k, DType from, const Quantization& quantization) {
  if (!quantization.is_per_tensor() || (from != DType::kInt8 && from != DType::kUint8)) return {};
  return {from == DType::kInt8 ? k.dequantize_int8 : k.dequantize_uint8,
          {.alpha = quantization.scale(), .zero_a = quantization.zero_point()}};
}

// The result is cut into rows of its last merged axis, and very long rows into pieces.
class MapStep : public Step {
 public:
  MapStep(const Graph& graph, const Node& node, const MapCall& call)
      : call_(call),
        operands_{node.inputs[call.operands / 3], node.inputs[call.operands - 1], node.inputs[0]},
        result_(node.outputs[0]),
        in_bytes_(static_cast<int64_t>(size_of(graph.type(operands_[0]).dtype))),
        out_bytes_(static_cast<int64_t>(size_of(graph.type(result_).dtype))) {
    const Shape& shape = graph.type(result_).shape;
    const auto strides = [&](size_t i) { return broadcast_strides(graph.type(operands_[i]).shape, shape.size()); };
    outer_ = LoopNest(shape, strides(0), strides(1), strides(2));
    columns_ = outer_.take_last();
    rows_ = outer_.take_last();
  }

  void run(const Frame& frame) const override {
    const int64_t traffic = 2 * (in_bytes_ + out_bytes_);
    const int64_t rows = outer_.count() * rows_.count;
    if (rows == 1) {
      frame.for_each_range(ceil_div(columns_.count, kPiece), kPiece * traffic, [&](int64_t first, int64_t end) {
        compute(frame, 0, 1, first * kPiece, std::min(end * kPiece, columns_.count));
      });
      return;
    }
    frame.for_each_range(rows, columns_.count * traffic, [&](int64_t row, int64_t end) {
      for (int64_t count = 0; row < end; row += count) {
        count = std::min(end - row, rows_.count - row % rows_.count);
        compute(frame, row, count, 0, columns_.count);
      }
    });
  }

 private:
  static constexpr int64_t kPiece = 256;

  void compute(const Frame& frame, int64_t row, int64_t rows, int64_t first, int64_t end) const {
    const LoopNest::Offsets offsets = outer_.offsets(row / rows_.count);
    const auto source = [&](size_t i) {
      const int64_t at = offsets[i] + row % rows_.count * rows_.strides[i] + first * columns_.strides[i];
      return MapSource{frame.values[operands_[i]] + at * (i == 2 ? 1 : in_bytes_), rows_.strides[i],
                       columns_.strides[i] == 0};
    };
    std::byte* out = frame.values[result_] + (row * columns_.count + first) * out_bytes_;
    call_.kernel({rows, end - first, source(0), source(1), out, columns_.count, source(2)}, call_.parameters);
  }

  MapCall call_;
  std::array<ValueId, 3> operands_;  // as in a Map
  ValueId result_;
  int64_t in_bytes_;
  int64_t out_bytes_;
  LoopNest outer_;
  LoopNest::Axis rows_;
  LoopNest::Axis columns_;
};

}  // namespace

MapCall map_call(const Graph& graph, const MapKernels& kernels, const Node& node) {
  const TensorType& x = graph.type(node.inputs[0]);
  const auto* binary = node.as<Binary>();
  if (binary != nullptr && binary->requantize) return integer_binary(graph, kernels, node, *binary);
  if (const auto* table = node.as<Table>()) return {kernels.table, {.table = table->entries.data()}};
  if (node.as<Dequantize>() != nullptr) return bytes_to_floats(kernels, x.dtype, *x.quantization);
  if (const auto* cast = node.as<Cast>(); cast != nullptr && cast->to == DType::kFloat32) {
    return bytes_to_floats(kernels, x.dtype, Quantization::per_tensor(1, 0));
  }
  if (binary != nullptr && x.dtype == DType::kInt8) {
    if (binary->kind == BinaryKind::kMin) return {kernels.min_int8, {}, 2};
    if (binary->kind == BinaryKind::kMax) return {kernels.max_int8, {}, 2};
  }
  if (x.dtype != DType::kFloat32) return {};
  if (binary != nullptr) return float_binary(graph, kernels, node, binary->kind);
  if (const auto* op = node.as<Unary>())
    return {unary_kernel(kernels, op->kind), {.alpha = op->alpha, .beta = op->beta}};
  if (const auto* op = node.as<Clamp>()) return {kernels.clamp, {.alpha = op->min, .beta = op->max}};
  if (const auto* op = node.as<Quantize>(); op != nullptr && op->to == DType::kInt8 && op->result.is_per_tensor()) {
    return {kernels.quantize, {.alpha = op->result.scale(), .range = {op->result.zero_point()}}};
  }
  return {};
}

StepPointer make_elementwise(const Workshop& shop, const Node& node) {
  MapCall call = map_call(shop.graph, shop.kernels.map, node);
  if (call.kernel == nullptr) call = typed_map_call(shop.graph, node);
  return call.kernel == nullptr ? nullptr : std::make_unique<MapStep>(shop.graph, node, call);
}

}  // namespace avocet::cpu
