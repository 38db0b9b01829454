// Paddle's operators that make tensors: constants, ranges and random numbers.
#include <charconv>

#include "converter/importers/paddle/operators.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

DType read_type(Operation& node) { return result_type(node, "dtype", DType::kFloat32); }

ValueId read_shape(Builder& b, Operation& node) {
  return read_list(b, node, "shape", {"ShapeTensor", "ShapeTensorList"});
}

// The elements of an attribute that may hold integers too large for a double.
Tensor read_elements(Operation& node, std::string_view name, const TensorType& type) {
  check_type(type);
  const std::vector<double> reals = node.reals(name);
  require(std::ssize(reals) == element_count(type.shape), "its values do not fill its shape");
  return is_float(type.dtype) ? Tensor::from_doubles(type, reals) : Tensor::from_integers(type, node.integers(name));
}

Results assign_value(Builder& b, Operation& node) {
  const TensorType type{element_type(node.integer("dtype")), node.integers("shape")};
  std::string_view source = "values";
  for (const char* name : {"bool_values", "fp32_values", "fp64_values", "int32_values", "int64_values", "values"}) {
    if (!node.reals(name).empty()) source = name;
  }
  return b.constant(read_elements(node, source, type));
}

// "value" is a float32, so the exporter also writes the number out in full.
Tensor read_fill_value(Operation& node, DType dtype) {
  double real = node.real("value", 0);
  const std::string text = node.text("str_value", "");
  const char* end = text.data() + text.size();
  if (int64_t whole = 0; !text.empty() && !is_float(dtype) && std::from_chars(text.data(), end, whole).ptr == end) {
    return Tensor::from_integers({dtype, {}}, {&whole, 1});
  }
  if (std::from_chars(text.data(), end, real).ptr != end) fail("its value {} is not a number", quote(text));
  return Tensor::from_doubles({dtype, {}}, {&real, 1});
}

Results fill_constant(Builder& b, Operation& node) {
  const DType dtype = read_type(node);
  ValueId value = b.constant(read_fill_value(node, dtype));
  if (const auto tensor = node.optional_input("ValueTensor")) value = cast(b, reshape(b, *tensor, {}), dtype);
  return b.add(Broadcast{}, {value, read_shape(b, node)});
}

Results fill_for_batch(Builder& b, Operation& node) {
  const Shape shape = node.integers("shape");
  const int64_t axis = resolve_axis_index(node.integer("output_dim_idx", 0), std::ssize(shape));
  const int64_t source = node.integer("input_dim_idx", 0);
  const Variable like = node.variable("Input");
  // The batch of a tensor of sequences is their number.
  const ValueId batch = source == 0 && !like.sides.empty()
                            ? scale(b, sizes_of(b, like.sides.back().tensor(), {0}), 1, -1)
                            : sizes_of(b, like.tensor(), {source});
  const ValueId sizes = join_sizes(b, {b.integers({shape.begin(), shape.begin() + axis}), batch,
                                       b.integers({shape.begin() + axis + 1, shape.end()})});
  return b.add(Broadcast{}, {b.constant(read_fill_value(node, read_type(node))), sizes});
}

Results fill_like(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  return broadcast_like(b, read_number(b, node, "value", 0, result_type(node, "dtype", b.type(x).dtype)), x);
}

Results range(Builder& b, Operation& node) {
  const DType dtype = result_type(node, "dtype", b.type(node.input("Start")).dtype);
  const auto bound = [&](std::string_view slot) { return cast(b, node.input(slot), dtype); };
  return b.add(Range{}, {bound("Start"), bound("End"), bound("Step")});
}

// Each half is counted from its own end, which shows when the result is cut to integers.
Results linspace(Builder& b, Operation& node) {
  const DType dtype = result_type(node, "dtype", b.type(node.input("Start")).dtype);
  const auto real = [&](ValueId x) { return cast(b, x, DType::kFloat64); };
  const ValueId start = real(cast(b, ravel(b, node.input("Start")), dtype));
  const ValueId stop = real(cast(b, ravel(b, node.input("Stop")), dtype));
  const ValueId count = join_sizes(b, {node.input("Num")});
  const ValueId last = binary(b, BinaryKind::kMax, scale(b, count, 1, -1), b.integers({1}));
  const ValueId step = divide(b, subtract(b, stop, start), real(last));
  const ValueId i = count_up_to(b, count);
  const ValueId is_early = less(b, i, divide(b, scale(b, last, 1, 1), b.integers({2})));
  return cast(b,
              select(b, is_early, add(b, start, multiply(b, step, real(i))),
                     subtract(b, stop, multiply(b, step, real(subtract(b, last, i))))),
              dtype);
}

// A seed of 0 asks for other values in each run.
std::optional<int64_t> read_seed(Operation& node) {
  const int64_t seed = node.integer("seed", 0);
  return seed == 0 ? std::nullopt : std::optional(seed);
}

Results gaussian(Builder& b, Operation& node) {
  return cast(b, random_normal(b, read_shape(b, node), node.real("mean", 0), node.real("std", 1), read_seed(node)),
              read_type(node));
}

Results uniform(Builder& b, Operation& node) {
  const ValueId low = read_number(b, node, "min", -1, DType::kFloat32);
  const ValueId span = subtract(b, read_number(b, node, "max", 1, DType::kFloat32), low);
  ValueId x = add(b, multiply(b, random_uniform(b, read_shape(b, node), 0, 1, read_seed(node)), span), low);
  const ValueId period = scale(b, b.integers({node.integer("diag_step", 0)}), 1, 1);
  const ValueId diagonal = b.scalar(node.single("diag_val", 1));
  if (const int64_t count = node.integer("diag_num", 0); count > 0) {
    const ValueId places = count_up_to(b, b.integers({count}));
    x = reshape_like(
        b, scatter_elements(b, ravel(b, x), multiply(b, places, period), broadcast_like(b, diagonal, places), 0), x);
  }
  return cast(b, x, read_type(node));
}

// The first class at which a row's running sum exceeds a uniform number, or else the last one.
Results sampling_id(Builder& b, Operation& node) {
  const ValueId sums = cumulate(b, cast(b, node.input("X"), DType::kFloat32), {.axis = 1});
  const ValueId shape = join_sizes(b, {sizes_of(b, sums, {0}), b.integers({1})});
  const ValueId draws = random_uniform(b, shape, node.real("min", 0), node.real("max", 1), read_seed(node));
  const ValueId passed = less_equal(b, slice(b, sums, 1, 0, -1), draws);
  return reduce(b, ReduceKind::kSum, cast(b, passed, DType::kInt64), {1}, false);
}

Results shape_of(Builder& b, Operation& node) {
  const Variable x = node.variable("Input");
  return cast(b, x.is_tensor() ? b.add(ShapeOf{}, {x.tensor()}) : array_length(b, x), DType::kInt32);
}

}  // namespace

std::vector<Operator> constant_operators() {
  return {
      {"assign_value", assign_value, kFpga},
      {"fill_any_like", fill_like},
      {"fill_constant", fill_constant, kFpga, "place_type"},
      {"fill_constant_batch_size_like", fill_for_batch},
      {"fill_zeros_like", fill_like},
      {"gaussian_random", gaussian},
      {"linspace", linspace},
      {"range", range},
      {"sampling_id", sampling_id},
      {"shape", shape_of},
      {"uniform_random", uniform},
  };
}

}  // namespace avocet::importers::paddle
