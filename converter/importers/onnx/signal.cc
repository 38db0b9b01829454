// ONNX's generated signals and their transforms: noise, windows, Fourier transforms and mel filters.
#include <bit>
#include <numbers>

#include "converter/importers/onnx/operators.h"
#include "converter/lowering/control_flow.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/layers.h"

namespace avocet::importers::onnx {
namespace {

using namespace lowering;

constexpr double kTurn = 2 * std::numbers::pi;

ValueId wide(Builder& b, ValueId x) { return cast(b, x, DType::kFloat64); }

DType read_type(Operation& node, std::string_view name, DType fallback) {
  return node.has(name) ? element_type(node.integer(name)) : fallback;
}

std::optional<int64_t> read_seed(Operation& node) {
  if (!node.has("seed")) return std::nullopt;
  const double seed = node.real("seed");
  return std::abs(seed) < 0x1p62 && seed == std::floor(seed) ? static_cast<int64_t>(seed)
                                                             : std::bit_cast<int64_t>(seed);
}

template <bool kNormal, bool kLike>
Results noise(Builder& b, Operation& node) {
  const ValueId shape = kLike ? b.add(ShapeOf{}, {node.input(0)}) : b.integers(node.integers("shape"));
  const ValueId y = kNormal ? random_normal(b, shape, node.real("mean", 0), node.real("scale", 1), read_seed(node))
                            : random_uniform(b, shape, node.real("low", 0), node.real("high", 1), read_seed(node));
  return cast(b, y, read_type(node, "dtype", kLike ? b.type(node.input(0)).dtype : DType::kFloat32));
}

Results coin_flips(Builder& b, Operation& node) {
  return cast(b, bernoulli(b, node.input(0), read_seed(node)), read_type(node, "dtype", b.type(node.input(0)).dtype));
}

Results draws(Builder& b, Operation& node) {
  const ValueId classes =
      multinomial(b, softmax(b, node.input(0), -1), node.integer("sample_size", 1), read_seed(node));
  return cast(b, classes, read_type(node, "dtype", DType::kInt32));
}

Results dropout(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const ValueId ratio = reshape(b, cast(b, node.optional_input(1).value_or(b.scalar(0.5F)), DType::kFloat32), {});
  const bool has_mask = node.output_count() > 1;
  const auto in_training = [&] {
    const ValueId kept = less_equal(b, ratio, random_uniform(b, b.add(ShapeOf{}, {x}), 0, 1, read_seed(node)));
    const ValueId share = cast(b, scale(b, ratio, -1, 1), b.type(x).dtype);
    const ValueId y = select(b, kept, divide(b, x, share), number(b, x, 0));
    return has_mask ? Variables{y, kept} : Variables{y};
  };
  return branch(b, node.optional_input(2).value_or(truth(b, false)), in_training, [&] {
    if (!has_mask) return Variables{x};
    return Variables{x, broadcast_like(b, node.version() < 10 ? number(b, x, 1) : truth(b, true), x)};
  });
}

// The sum of coefficients[k] * cos(k * phase).
Results cosine_window(Builder& b, Operation& node, const std::vector<double>& coefficients) {
  const ValueId size = node.input(0);
  const ValueId period = scale(b, wide(b, size), 1, node.flag("periodic", true) ? 0 : -1);
  const ValueId turns = divide(b, wide(b, count_up_to(b, size)), period);
  std::vector<ValueId> terms;
  terms.reserve(coefficients.size());
  for (size_t k = 0; k < coefficients.size(); ++k) {
    terms.push_back(
        scale(b, unary(b, UnaryKind::kCos, scale(b, turns, kTurn * static_cast<double>(k))), coefficients[k]));
  }
  return cast(b, combine(b, BinaryKind::kAdd, terms), read_type(node, "output_datatype", DType::kFloat32));
}

Results hamming_window(Builder& b, Operation& node) {
  if (node.version() < 29) return cosine_window(b, node, {25.0 / 46, -21.0 / 46});
  return cosine_window(b, node, {node.real("alpha", 0.54), -node.real("beta", 0.46)});
}

struct Transform {
  std::optional<ValueId> length = {};
  bool inverse = false;
  bool one_sided = false;
};

// x is [..., samples, 1 or 2]. As a product with a table, it takes time in step with the square of the length.
ValueId fourier(Builder& b, ValueId x, const Transform& how) {
  const int64_t parts = fixed_size(b, x, -1);
  require(parts == 1 || parts == 2, "its last axis must hold a real or a complex number");
  const bool to_real = how.inverse && how.one_sided;
  const ValueId samples = sizes_of(b, x, {-2});
  const ValueId length = how.length ? join_sizes(b, {*how.length}) : to_real ? scale(b, samples, 2, -2) : samples;
  const ValueId half = scale(b, divide(b, length, b.integers({2})), 1, 1);
  const ValueId inputs = unsqueeze(b, count_up_to(b, samples), {1});
  const ValueId outputs = count_up_to(b, how.one_sided && !to_real ? half : length);
  const ValueId steps = binary(b, BinaryKind::kRemainder, multiply(b, inputs, outputs), length);
  const ValueId angles = scale(b, divide(b, wide(b, steps), wide(b, length)), how.inverse ? kTurn : -kTurn);
  ValueId weights = wide(b, less(b, inputs, to_real ? half : length));
  if (to_real) {
    // Every frequency but zero and Nyquist's also stands for its mirror image.
    const ValueId is_paired = logical_and(b, less(b, b.integers({0}), inputs), less(b, scale(b, inputs, 2), length));
    weights = multiply(b, weights, scale(b, wide(b, is_paired), 1, 1));
  }
  if (how.inverse) weights = divide(b, weights, wide(b, length));
  const ValueId cosines = multiply(b, unary(b, UnaryKind::kCos, angles), weights);
  const ValueId sines = multiply(b, unary(b, UnaryKind::kSin, angles), weights);
  const ValueId all = stack(b, {stack(b, {cosines, sines}, 2), stack(b, {scale(b, sines, -1), cosines}, 2)}, 1);
  const ValueId table = slice(b, slice(b, all, 1, 0, parts), 3, 0, to_real ? 1 : 2);
  const int64_t rank = rank_of(b, x);
  const ValueId y = matrix_product(b, merge_axes(b, x, rank - 2, rank), cast(b, flatten(b, table, 2), b.type(x).dtype));
  return reshape_to(b, y, join_sizes(b, {sizes_of(b, x, axis_range(0, rank - 2)), sizes_of(b, table, {2, 3})}));
}

Results dft(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const int64_t rank = rank_of(b, x);
  require(rank >= 2, "its input needs an axis of samples");
  const Transform how{node.optional_input(1), node.flag("inverse"), node.flag("onesided")};
  const ValueId given =
      node.optional_input(2).value_or(b.integers({node.integer("axis", node.version() < 20 ? 1 : -2)}));
  const ValueId chosen = take(b, b.integers(axis_range(0, rank)), given, 0);
  const std::function<Variables(int64_t)> from_axis = [&](int64_t axis) {
    const auto along = [&] { return Variables{move_axis(b, fourier(b, move_axis(b, x, axis, -2), how), -2, axis)}; };
    if (axis == rank - 2) return along();
    return branch(b, equal(b, chosen, b.integers({axis})), along, [&] { return from_axis(axis + 1); });
  };
  return from_axis(0);
}

Results stft(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const ValueId step = join_sizes(b, {node.input(1)});
  const std::optional<ValueId> window = node.optional_input(2);
  const std::optional<ValueId> given = node.optional_input(3);
  const ValueId length = window ? sizes_of(b, *window, {0}) : given ? join_sizes(b, {*given}) : sizes_of(b, x, {1});
  const ValueId starts =
      b.add(Range{}, {b.integers({0}), scale(b, subtract(b, sizes_of(b, x, {1}), length), 1, 1), step});
  ValueId frames = take(b, x, add(b, unsqueeze(b, starts, {1}), count_up_to(b, length)), 1);
  if (window) frames = multiply(b, frames, unsqueeze(b, *window, {1}));
  return fourier(b, frames, {.one_sided = node.flag("onesided", true)});
}

Results mel_weight_matrix(Builder& b, Operation& node) {
  const auto number_at = [&](size_t i) { return reshape(b, wide(b, node.input(i)), {}); };
  const auto to_mel = [&](size_t i) { return unary(b, UnaryKind::kLog1p, scale(b, number_at(i), 1.0 / 700)); };
  const ValueId points = scale(b, node.input(0), 1, 2);
  const ValueId step = divide(b, subtract(b, to_mel(4), to_mel(3)), wide(b, points));
  const ValueId mels = add(b, multiply(b, wide(b, count_up_to(b, points)), step), to_mel(3));
  const ValueId hertz = scale(b, unary(b, UnaryKind::kExpm1, mels), 700);
  const ValueId edges =
      unary(b, UnaryKind::kFloor, divide(b, multiply(b, hertz, scale(b, number_at(1), 1, 1)), number_at(2)));
  const ValueId count = scale(b, divide(b, join_sizes(b, {node.input(1)}), b.integers({2})), 1, 1);
  const ValueId bins = unsqueeze(b, wide(b, count_up_to(b, count)), {1});
  const ValueId centres = slice(b, edges, 0, 1, -1);
  const ValueId feet = select(b, less(b, bins, centres), slice(b, edges, 0, 0, -2), slice(b, edges, 0, 2, kEnd));
  const ValueId slopes = relu(b, divide(b, subtract(b, bins, feet), subtract(b, centres, feet)));
  const ValueId sides = select(b, equal(b, feet, centres), number(b, bins, 0), slopes);
  return cast(b, select(b, equal(b, bins, centres), number(b, bins, 1), sides),
              read_type(node, "output_datatype", DType::kFloat32));
}

}  // namespace

std::vector<Operator> signal_operators() {
  using Node = Operation;
  return {
      {"Bernoulli", coin_flips},
      {"BlackmanWindow", [](Builder& b, Node& n) { return cosine_window(b, n, {0.42, -0.5, 0.08}); }},
      {"DFT", dft},
      {"Dropout", dropout, kFpga, "ratio seed is_test"},
      {"HammingWindow", hamming_window},
      {"HannWindow", [](Builder& b, Node& n) { return cosine_window(b, n, {0.5, -0.5}); }},
      {"MelWeightMatrix", mel_weight_matrix},
      {"Multinomial", draws},
      {"RandomNormal", noise<true, false>},
      {"RandomNormalLike", noise<true, true>},
      {"RandomUniform", noise<false, false>},
      {"RandomUniformLike", noise<false, true>},
      {"STFT", stft},
  };
}

}  // namespace avocet::importers::onnx
