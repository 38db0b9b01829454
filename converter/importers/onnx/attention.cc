// ONNX's layers over sequences: recurrent ones, attention, and rotary embeddings.
#include "converter/importers/onnx/operators.h"
#include "converter/lowering/control_flow.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/layers.h"
#include "converter/lowering/recurrent.h"

namespace avocet::importers::onnx {
namespace {

using namespace lowering;

// Hands out a node's activations in order. Each takes the alpha and beta that it needs from their lists.
class Activations {
 public:
  explicit Activations(Operation& node)
      : names_(node.texts("activations")),
        alphas_(node.reals("activation_alpha")),
        betas_(node.reals("activation_beta")) {}

  // Empty if it is the usual one.
  Activation next(std::string_view usual) {
    if (names_.empty()) return {};
    require(next_ < names_.size(), "it names too few activations");
    std::string name = names_[next_++];
    std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
    return name == usual ? Activation() : named(name);
  }

  bool all_are(std::string_view name) const {
    return !names_.empty() && std::ranges::count(names_, name) == std::ssize(names_);
  }

 private:
  static double take_first(std::vector<double>& list, double fallback) {
    if (list.empty()) return fallback;
    const double first = list.front();
    list.erase(list.begin());
    return first;
  }

  static Activation of(UnaryKind kind, double alpha = 0, double beta = 0) {
    return [op = Unary{kind, static_cast<float>(alpha), static_cast<float>(beta)}](Builder& b, ValueId x) {
      return b.add(op, {x});
    };
  }

  Activation named(const std::string& name) {
    if (name == "relu") return relu;
    if (name == "tanh") return of(UnaryKind::kTanh);
    if (name == "sigmoid") return of(UnaryKind::kSigmoid);
    if (name == "softplus") return of(UnaryKind::kSoftplus);
    if (name == "softsign")
      return [](Builder& b, ValueId x) { return divide(b, x, scale(b, unary(b, UnaryKind::kAbs, x), 1, 1)); };
    if (name == "leakyrelu") return of(UnaryKind::kLeakyRelu, take_first(alphas_, 0.01));
    if (name == "elu") return of(UnaryKind::kElu, take_first(alphas_, 1));
    if (name == "hardsigmoid") return of(UnaryKind::kHardSigmoid, take_first(alphas_, 0.2), take_first(betas_, 0.5));
    const double alpha = take_first(alphas_, 1);
    if (name == "thresholdedrelu")
      return [=](Builder& b, ValueId x) { return select(b, less(b, number(b, x, alpha), x), x, number(b, x, 0)); };
    const double beta = take_first(betas_, 0);
    if (name == "affine") return [=](Builder& b, ValueId x) { return scale(b, x, alpha, beta); };
    if (name == "scaledtanh")
      return [=](Builder& b, ValueId x) { return scale(b, unary(b, UnaryKind::kTanh, scale(b, x, beta)), alpha); };
    fail("the activation {} is not supported", quote(name));
  }

  std::vector<std::string> names_;
  std::vector<double> alphas_;
  std::vector<double> betas_;
  size_t next_ = 0;
};

RecurrentLayer read_cell(Operation& node, CellKind kind, Activations& activations) {
  RecurrentLayer layer{.kind = kind};
  if (node.has("clip")) layer.clip = node.real("clip");
  if (kind == CellKind::kTanh && activations.all_are("Relu")) layer.kind = CellKind::kRelu;
  if (kind != CellKind::kTanh) layer.gate = activations.next("sigmoid");
  layer.candidate = activations.next(layer.kind == CellKind::kRelu ? "relu" : "tanh");
  if (kind == CellKind::kGru) layer.resets_first = !node.flag("linear_before_reset");
  if (kind == CellKind::kLstm) {
    layer.cell = activations.next("tanh");
    layer.couples_gates = node.flag("input_forget");
  }
  return layer;
}

template <CellKind kKind>
Results recurrent(Builder& b, Operation& node) {
  // ONNX has a GRU's parts as z, r, n, and an LSTM's as i, o, f, g.
  const Shape order = kKind == CellKind::kLstm  ? Shape{0, 2, 3, 1}
                      : kKind == CellKind::kGru ? Shape{1, 0, 2}
                                                : Shape{0};
  const bool batch_first = node.flag("layout");
  const auto swap_batch = [&](ValueId value) { return batch_first ? move_axis(b, value, 0, 1) : value; };
  const size_t direction = node.choice("direction", {"forward", "reverse", "bidirectional"});
  const ValueId x = swap_batch(node.input(0));
  node.expect("hidden_size", static_cast<double>(fixed_size(b, node.input(2), 2)));
  Activations activations(node);
  std::array<std::vector<ValueId>, 3> results;
  for (int64_t d = 0; d < (direction == 2 ? 2 : 1); ++d) {
    const auto own = [&](ValueId both) { return take(b, both, b.constant(Tensor::of<int64_t>({}, {d})), 0); };
    RecurrentLayer layer = read_cell(node, kKind, activations);
    layer.reverse = direction == 1 || d == 1;
    layer.weights = reorder_parts(b, own(node.input(2)), 0, order);
    layer.lengths = node.optional_input(4);
    ValueId gates = matrix_product(b, x, reorder_parts(b, own(node.input(1)), 0, order), {.right = true});
    if (const auto biases = node.optional_input(3)) {
      const std::vector<ValueId> halves = split_evenly(b, own(*biases), 0, 2);
      gates = add(b, gates, reorder_parts(b, halves[0], 0, order));
      layer.bias = reorder_parts(b, halves[1], 0, order);
    }
    if (const auto h = node.optional_input(5)) layer.h = own(swap_batch(*h));
    if (const auto c = node.optional_input(6)) layer.c = own(swap_batch(*c));
    if (const auto peepholes = node.optional_input(7))
      layer.peepholes = reorder_parts(b, own(*peepholes), 0, {0, 2, 1});
    const RecurrentResults last = recur(b, gates, layer);
    results[0].push_back(last.steps);
    results[1].push_back(last.h);
    results[2].push_back(last.c);
  }
  const ValueId steps = stack(b, results[0], 1);
  return std::vector{batch_first ? move_axis(b, steps, 2, 0) : steps, swap_batch(stack(b, results[1], 0)),
                     swap_batch(stack(b, results[2], 0))};
}

// To [N, heads, length, size], from that or from [N, length, heads * size].
ValueId split_heads(Builder& b, Operation& node, ValueId x, std::string_view attribute) {
  if (rank_of(b, x) == 4) return x;
  return move_axis(b, reshape(b, x, {0, 0, node.integer(attribute), -1}), 2, 1);
}

ValueId join_heads(Builder& b, ValueId x, ValueId like) {
  return rank_of(b, like) == 4 ? x : merge_axes(b, move_axis(b, x, 1, 2), 2, 4);
}

// Each head of the keys or values serves a run of the queries' heads.
ValueId share_heads(Builder& b, ValueId x, ValueId queries) {
  if (b.shape(x)[1] == b.shape(queries)[1] && b.shape(x)[1] != kOpen) return x;
  const ValueId group = divide(b, sizes_of(b, queries, {1}), sizes_of(b, x, {1}));
  return take(b, x, divide(b, indices_along(b, queries, 1), group), 1);
}

// What is added to the scores: the mask, and minus infinity for the keys that a query must not see.
std::optional<ValueId> attention_bias(Builder& b, Operation& node, ValueId scores) {
  const ValueId never = number(b, scores, -INFINITY);
  const ValueId zero = number(b, scores, 0);
  std::optional<ValueId> bias = node.optional_input(3);
  if (bias) {
    bias = b.type(*bias).dtype == DType::kBool ? select(b, *bias, zero, never) : cast(b, *bias, b.type(scores).dtype);
    const ValueId missing = subtract(b, sizes_of(b, scores, {3}), sizes_of(b, *bias, {-1}));
    if (node.version() >= 24)
      bias = pad(b, *bias, {-1}, join_sizes(b, {b.integers({0}), missing}), {.value = -INFINITY});
  }
  const auto allow = [&](ValueId allowed) { bias = select(b, allowed, bias.value_or(zero), never); };
  const ValueId keys = indices_along(b, scores, 3);
  ValueId queries = unsqueeze(b, indices_along(b, scores, 2), {1});
  if (const auto past = node.optional_input(4)) queries = add(b, queries, sizes_of(b, *past, {2}));
  if (const auto lengths = node.optional_input(6)) {
    allow(less(b, keys, align_at(b, *lengths, 0, 4)));
    queries = add(b, queries, subtract(b, align_at(b, *lengths, 0, 4), sizes_of(b, scores, {2})));
  }
  if (node.flag("is_causal")) allow(less_equal(b, keys, queries));
  if (const int64_t left = node.integer("left_window_size", -1); left >= 0)
    allow(less_equal(b, subtract(b, queries, keys), b.integers({left})));
  if (const int64_t right = node.integer("right_window_size", -1); right >= 0)
    allow(less_equal(b, subtract(b, keys, queries), b.integers({right})));
  return bias;
}

// ONNX corrected these points in place, so a file of an early operator set does not say which meaning it has.
void refuse_ambiguous_attention(Operation& node, bool has_bias) {
  if (node.version() >= 25) return;
  const bool gives_capped_scores = node.output_count() > 3 && node.integer("qk_matmul_output_mode", 0) == 1;
  if ((has_bias && (node.real("softcap", 0) > 0 || gives_capped_scores)) ||
      (node.flag("is_causal") && node.optional_input(4))) {
    throw Error("a softcap with a mask, or a causal mask with past keys, is not supported before operator set 25",
                "export the model with opset 25 or later");
  }
}

Results attention(Builder& b, Operation& node) {
  const ValueId queries = split_heads(b, node, node.input(0), "q_num_heads");
  const auto with_past = [&](size_t position) {
    const ValueId present = split_heads(b, node, node.input(position), "kv_num_heads");
    const std::optional<ValueId> past = node.optional_input(position + 3);
    return past ? concat(b, {*past, present}, 2) : present;
  };
  const ValueId keys = with_past(1);
  const ValueId values = with_past(2);
  const ValueId size = cast(b, sizes_of(b, queries, {3}), b.type(queries).dtype);
  const ValueId scaled =
      node.has("scale") ? scale(b, queries, node.real("scale")) : divide(b, queries, unary(b, UnaryKind::kSqrt, size));
  std::array<ValueId, 4> stages{matrix_product(b, scaled, share_heads(b, keys, queries), {.right = true})};
  const double cap = node.real("softcap", 0);
  stages[1] = cap > 0 ? scale(b, unary(b, UnaryKind::kTanh, scale(b, stages[0], 1 / cap)), cap) : stages[0];
  const std::optional<ValueId> bias = attention_bias(b, node, stages[0]);
  refuse_ambiguous_attention(node, bias.has_value());
  stages[2] = bias ? add(b, stages[1], *bias) : stages[1];
  stages[3] = softmax(b, stages[2], -1);
  if (bias) {
    const ValueId sees_nothing = equal(b, reduce(b, ReduceKind::kMax, *bias, {-1}, true), number(b, *bias, -INFINITY));
    stages[3] = select(b, sees_nothing, number(b, *bias, 0), stages[3]);
  }
  const ValueId y = matrix_product(b, cast(b, stages[3], b.type(values).dtype), share_heads(b, values, queries));
  return std::vector{join_heads(b, y, node.input(0)), keys, values,
                     stages[resolve_axis_index(node.integer("qk_matmul_output_mode", 0), 4)]};
}

// Each head's state is a matrix, to which every token adds the product of its key and value.
Results linear_attention(Builder& b, Operation& node) {
  const int64_t key_heads = node.integer("kv_num_heads");
  const int64_t heads = std::max(node.integer("v_num_heads", 0), key_heads);
  const auto by_head = [&](ValueId x, int64_t count) { return move_axis(b, reshape(b, x, {0, 0, count, -1}), 2, 1); };
  const ValueId values = by_head(node.input(2), heads);
  const ValueId keys = share_heads(b, by_head(node.input(1), key_heads), values);
  const int64_t query_heads = node.integer("q_num_heads");
  ValueId queries = by_head(node.input(0), query_heads);
  if (query_heads < heads) queries = share_heads(b, queries, values);
  const double factor = node.real("scale", 0);
  queries = scale(b, queries,
                  factor != 0 ? factor
                              : 1 / std::sqrt(static_cast<double>(fixed_size(b, node.input(0), 2)) /
                                              static_cast<double>(query_heads)));
  const size_t rule = node.choice("update_rule", {"gated_delta", "delta", "gated", "linear"});

  const auto step = [&](ValueId t, const Variables& carried) {
    const auto row = [&](ValueId x) { return take(b, x, reshape(b, t, {1}), 2); };
    const auto column = [&](ValueId x) { return move_axis(b, row(x), 2, 3); };
    ValueId state = carried[1].tensor();
    ValueId update = row(values);
    if (rule % 2 == 0) state = multiply(b, state, unary(b, UnaryKind::kExp, column(by_head(node.input(4), heads))));
    if (rule < 2) {
      const ValueId rate = row(unsqueeze(b, move_axis(b, node.input(5), 2, 1), {3}));
      update = multiply(b, rate, subtract(b, update, matrix_product(b, row(keys), state)));
    }
    state = add(b, state, multiply(b, column(keys), update));
    const ValueId read = matrix_product(b, row(queries), share_heads(b, state, queries));
    Iteration next{{array_insert(b, carried[0], read), state}};
    if (carried.size() > 2) next.carried.push_back(array_insert(b, carried[2], state));
    return next;
  };
  const ValueId sizes = join_sizes(b, {sizes_of(b, keys, {0, 1, 3}), sizes_of(b, values, {3})});
  Variables first{{}, node.optional_input(3).value_or(b.add(Broadcast{}, {number(b, values, 0), sizes}))};
  if (node.output_count() > 2) first.emplace_back();
  Variables last = loop(b, {.count = sizes_of(b, values, {2})}, first, step);
  last[0] = join_heads(b, array_concat(b, last[0], 2), node.input(0));
  if (last.size() > 2) last[2] = array_stack(b, last[2], 1);
  return last;
}

// A mixture of experts: each row meets the matrices that its indices name.
Results grouped_matmul(Builder& b, Operation& node) {
  const ValueId groups = node.input(2);
  const ValueId products = matrix_product(b, unsqueeze(b, node.input(0), {1, 2}), take(b, node.input(1), groups, 0),
                                          {.right = node.flag("transB")});
  const std::optional<ValueId> bias = node.optional_input(3);
  const ValueId y = squeeze(b, products, Shape{2});
  return bias ? add(b, y, take(b, *bias, groups, 0)) : y;
}

Results rotary_embedding(Builder& b, Operation& node) {
  const ValueId x = split_heads(b, node, node.input(0), "num_heads");
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const int64_t size = given != 0 ? given : fixed_size(b, x, 3);
  const auto table = [&](size_t position) {
    const std::optional<ValueId> ids = node.optional_input(3);
    const ValueId rows = ids ? take(b, node.input(position), *ids, 0) : node.input(position);
    return unsqueeze(b, slice(b, rows, -1, 0, size / 2), {1});
  };
  const bool interleaved = node.flag("interleaved");
  const auto half = [&](int64_t i) {
    if (interleaved) return slice(b, x, {3}, b.integers({i}), b.integers({size}), {2});
    return slice(b, x, 3, i * (size / 2), (i + 1) * (size / 2));
  };
  const ValueId cosines = table(1);
  const ValueId sines = table(2);
  const std::vector<ValueId> turned{subtract(b, multiply(b, half(0), cosines), multiply(b, half(1), sines)),
                                    add(b, multiply(b, half(0), sines), multiply(b, half(1), cosines))};
  const ValueId rotated = merge_axes(b, stack(b, turned, interleaved ? 4 : 3), 3, 5);
  return join_heads(b, concat(b, {rotated, slice(b, x, 3, size, kEnd)}, 3), node.input(0));
}

}  // namespace

std::vector<Operator> attention_operators() {
  return {
      {"Attention", attention, kFloat, "softmax_precision q_num_heads kv_num_heads"},
      {"GRU", recurrent<CellKind::kGru>},
      {"GroupedMatMul", grouped_matmul},
      {"LinearAttention", linear_attention, kFloat, "chunk_size"},
      {"LSTM", recurrent<CellKind::kLstm>},
      {"RNN", recurrent<CellKind::kTanh>},
      {"RotaryEmbedding", rotary_embedding, kFloat, "num_heads"},
  };
}

}  // namespace avocet::importers::onnx
