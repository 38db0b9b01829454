// Paddle's operators that find, pick or place elements by their indices.
#include "converter/importers/paddle/operators.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

template <ReduceKind kKind>
Results arg_reduction(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const ArgReduction how{kKind, read_axis(b, node, -1), node.flag("keepdims")};
  const ValueId index =
      node.flag("flatten") || rank_of(b, x) == 0
          ? reshape(b, arg_reduce(b, ravel(b, x), {kKind}), Shape(how.keep_axis ? rank_of(b, x) : 0, 1))
          : arg_reduce(b, x, how);
  return cast(b, index, result_type(node, "dtype", DType::kInt64));
}

// Without a count, all of the axis.
Results ranked(Builder& b, Operation& node, std::optional<ValueId> count, bool largest) {
  const ValueId x = node.input("X");
  const int64_t axis = node.integer("axis", -1);
  if (rank_of(b, x) == 0) return std::vector{x, number(b, b.integers({}), 0)};
  const Ranked best = count ? top_k(b, x, *count, axis, largest) : sort(b, x, axis, largest);
  const Variables& offsets = node.variable("X").sides;
  return Variables{best.values, {best.indices, offsets}};
}

Results best_of(Builder& b, Operation& node) {
  return ranked(b, node, read_number(b, node, "k", 1, DType::kInt64, "K"), node.flag("largest", true));
}

// A column of indices counts as a list.
ValueId read_indices(Builder& b, Operation& node, std::string_view slot) {
  const ValueId indices = node.input(slot);
  return rank_of(b, indices) == 2 ? squeeze(b, indices, Shape{1}) : indices;
}

Results gather_slices(Builder& b, Operation& node) {
  return take(b, node.input("X"), read_indices(b, node, "Index"), read_axis(b, node, 0, "Axis"));
}

// Without "overwrite", a row that is named becomes the sum of its updates.
Results scatter_rows(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const ValueId rows = align_at(b, ravel(b, node.input("Ids")), 0, rank_of(b, x));
  ValueId updates = node.input("Updates");
  if (rank_of(b, updates) < rank_of(b, x)) updates = unsqueeze(b, updates, {0});
  if (node.flag("overwrite", true)) return scatter_elements(b, x, rows, updates, 0);
  const ValueId cleared = scatter_elements(b, x, rows, filled_like(b, updates, 0), 0);
  return scatter_elements(b, cleared, rows, updates, 0, BinaryKind::kAdd);
}

Results scatter_nd_add(Builder& b, Operation& node) {
  return scatter_nd(b, node.input("X"), node.input("Index"), node.input("Updates"), BinaryKind::kAdd);
}

// The first versions of one_hot and lookup_table take indices with a last axis of size 1.
template <int kVersion>
ValueId read_ids(Builder& b, Operation& node, std::string_view slot) {
  return cast(b, kVersion == 1 ? squeeze(b, node.input(slot), Shape{-1}) : node.input(slot), DType::kInt64);
}

ValueId checked_ids(Builder& b, ValueId ids, ValueId count) {
  const ValueId valid = logical_and(b, less_equal(b, number(b, ids, 0), ids), less(b, ids, count));
  return b.add(Assert{"an id lies outside its table or depth"}, {ids, valid});
}

template <int kVersion>
Results encode_one_hot(Builder& b, Operation& node) {
  const ValueId depth = read_number(b, node, "depth", -1, DType::kInt64, "depth_tensor");
  ValueId ids = read_ids<kVersion>(b, node, "X");
  if (!node.flag("allow_out_of_range")) ids = checked_ids(b, ids, depth);
  return cast(b, one_hot(b, ids, depth, -1), result_type(node, "dtype", DType::kFloat32));
}

ValueId look_up(Builder& b, Operation& node, ValueId ids, const std::function<ValueId(ValueId ids)>& rows_of) {
  const ValueId rows = rows_of(checked_ids(b, ids, sizes_of(b, node.input("W"), {0})));
  const int64_t padding = node.integer("padding_idx", -1);
  if (padding == -1) return rows;
  return select(b, equal(b, unsqueeze(b, ids, {-1}), b.integers({padding})), number(b, rows, 0), rows);
}

template <int kVersion>
Results embed(Builder& b, Operation& node) {
  return look_up(b, node, read_ids<kVersion>(b, node, "Ids"),
                 [&](ValueId ids) { return take(b, node.input("W"), ids, 0); });
}

// A row holds its least and greatest value, and then bytes that divide that range into 256 steps.
Results embed_bytes(Builder& b, Operation& node) {
  const ValueId table = node.input("W");
  const Tensor& stored = require_constant(b, table, "table");
  require(stored.dtype() == DType::kFloat32 && stored.shape().size() == 2, "its table must be a float32 matrix");
  const Tensor bytes({DType::kUint8, {stored.shape()[0], 4 * stored.shape()[1]}}, stored.bytes());
  const ValueId steps = slice(b, b.constant(bytes), 1, 8, kEnd);
  const ValueId least = slice(b, table, 1, 0, 1);
  const ValueId step = scale(b, subtract(b, slice(b, table, 1, 1, 2), least), 1.0 / 256);
  return look_up(b, node, read_ids<1>(b, node, "Ids"), [&](ValueId ids) {
    return add(b, multiply(b, cast(b, take(b, steps, ids, 0), DType::kFloat32), take(b, step, ids, 0)),
               take(b, least, ids, 0));
  });
}

Results unique_with_counts(Builder& b, Operation& node) {
  const Uniques found = unique(b, node.input("X"), std::nullopt, false);
  const DType dtype = result_type(node, "dtype", DType::kInt32);
  return std::vector{found.values, cast(b, found.inverse, dtype), cast(b, found.counts, dtype)};
}

Results keep_triangle(Builder& b, Operation& node) {
  return triangle(b, node.input("X"), b.integers({node.integer("diagonal", 0)}), !node.flag("lower"));
}

}  // namespace

std::vector<Operator> indexing_operators() {
  using Node = Operation;
  constexpr std::string_view kParameterServer =
      "entry entry_config epmap grad_inplace height_sections is_distributed is_sparse remote_prefetch slot table_class "
      "table_names trainer_id";
  return {
      {"arg_max", arg_reduction<ReduceKind::kMax>, kFpga},
      {"arg_min", arg_reduction<ReduceKind::kMin>, kFpga},
      {"argsort", [](Builder& b, Node& n) { return ranked(b, n, std::nullopt, n.flag("descending")); }, kFloat,
       "stable", "Out Indices"},
      {"gather", gather_slices, kFpga, "overwrite"},
      {"gather_nd", [](Builder& b, Node& n) -> Results { return gather_nd(b, n.input("X"), n.input("Index")); }},
      {"index_select",
       [](Builder& b, Node& n) -> Results {
         return take(b, n.input("X"), ravel(b, n.input("Index")), n.integer("dim", 0));
       },
       kFpga},
      {"lookup_table", embed<1>, kFloat, kParameterServer},
      {"lookup_table_dequant", embed_bytes},
      {"lookup_table_v2", embed<2>, kFloat, kParameterServer},
      {"one_hot", encode_one_hot<1>},
      {"one_hot_v2", encode_one_hot<2>},
      {"scatter", scatter_rows},
      {"scatter_nd_add", scatter_nd_add},
      {"top_k", best_of, kFloat, "", "Out Indices"},
      {"top_k_v2", best_of, kFloat, "sorted", "Out Indices"},
      {"tril_triu", keep_triangle},
      {"unique_with_counts", unique_with_counts, kFloat, "", "Out Index Count"},
      {"where_index", [](Builder& b, Node& n) -> Results { return non_zero(b, n.input("Condition")); }},
  };
}

}  // namespace avocet::importers::paddle
