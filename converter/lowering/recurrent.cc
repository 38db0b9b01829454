#include "converter/lowering/recurrent.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/control_flow.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/layers.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {
namespace {

struct State {
  ValueId h;
  ValueId c;
};

// The layer has its bias.
State step(Builder& b, const RecurrentLayer& layer, ValueId x, State last) {
  const int64_t hidden = fixed_size(b, layer.weights, 1);
  const auto part = [&](ValueId whole, int64_t axis, int64_t i) {
    return slice(b, whole, axis, i * hidden, (i + 1) * hidden);
  };
  const auto product = [&](ValueId h, int64_t i) {
    return add(b, matrix_product(b, h, part(layer.weights, 0, i), {.right = true}), part(*layer.bias, 0, i));
  };
  const auto sum = [&](int64_t i) { return add(b, part(x, 1, i), product(last.h, i)); };
  const auto apply = [&](const Activation& activation, UnaryKind usual, ValueId value) {
    if (layer.clip) value = clamp(b, value, number(b, x, -*layer.clip), number(b, x, *layer.clip));
    if (activation) return activation(b, value);
    return layer.kind == CellKind::kRelu ? relu(b, value) : unary(b, usual, value);
  };
  const auto gate = [&](ValueId value) { return apply(layer.gate, UnaryKind::kSigmoid, value); };
  const auto candidate = [&](ValueId value) { return apply(layer.candidate, UnaryKind::kTanh, value); };

  if (layer.kind == CellKind::kGru) {
    const ValueId r = gate(sum(0));
    const ValueId past = layer.resets_first ? product(multiply(b, r, last.h), 2) : multiply(b, r, product(last.h, 2));
    const ValueId n = candidate(add(b, part(x, 1, 2), past));
    const auto [from, to] = layer.gates_candidate ? std::pair(last.h, n) : std::pair(n, last.h);
    return {add(b, from, multiply(b, gate(sum(1)), subtract(b, to, from))), last.c};
  }
  if (layer.kind != CellKind::kLstm) return {candidate(sum(0)), last.c};
  const auto peeping_gate = [&](int64_t i, int64_t peephole, ValueId c) {
    return gate(layer.peepholes ? add(b, sum(i), multiply(b, part(*layer.peepholes, 0, peephole), c)) : sum(i));
  };
  const ValueId i = peeping_gate(0, 0, last.c);
  const ValueId f = layer.couples_gates ? scale(b, i, -1, 1) : peeping_gate(1, 1, last.c);
  const ValueId c = add(b, multiply(b, f, last.c), multiply(b, i, candidate(sum(2))));
  return {multiply(b, peeping_gate(3, 2, c), layer.cell ? layer.cell(b, c) : unary(b, UnaryKind::kTanh, c)), c};
}

// The layer has its bias, lengths and first state.
RecurrentResults recur_in_loop(Builder& b, ValueId gates, const RecurrentLayer& layer) {
  const auto in_order = [&](ValueId x) { return layer.reverse ? reverse_sequences(b, x, *layer.lengths, 0, 1) : x; };
  const ValueId ordered = in_order(gates);
  const ValueId lengths = unsqueeze(b, *layer.lengths, {1});
  const auto body = [&](ValueId t, const Variables& carried) {
    const State last{carried[1].tensor(), carried[2].tensor()};
    const State next = step(b, layer, take(b, ordered, t, 0), last);
    const ValueId active = less(b, t, lengths);
    const ValueId row = unsqueeze(b, select(b, active, layer.gives_cells ? next.c : next.h, number(b, gates, 0)), {0});
    return Iteration{{scatter_elements(b, carried[0].tensor(), reshape(b, t, {1, 1, 1}), row, 0),
                      select(b, active, next.h, last.h), select(b, active, next.c, last.c)}};
  };
  const ValueId zeros = filled_like(b, slice(b, gates, 2, 0, fixed_size(b, layer.weights, 1)), 0);
  const Variables last = loop(b, {.count = sizes_of(b, gates, {0})}, {zeros, *layer.h, *layer.c}, body);
  return {in_order(last[0].tensor()), last[1].tensor(), last[2].tensor()};
}

}  // namespace

RecurrentResults recur(Builder& b, ValueId gates, const RecurrentLayer& layer) {
  require(rank_of(b, gates) == 3 && rank_of(b, layer.weights) == 2, "it needs inputs of rank 3 and weights of rank 2");
  const ValueId batch = sizes_of(b, gates, {1});
  const auto zeros = [&](std::vector<ValueId> sizes) {
    return b.add(Broadcast{}, {number(b, gates, 0), join_sizes(b, std::move(sizes))});
  };
  RecurrentLayer whole = layer;
  if (!whole.bias) whole.bias = zeros({sizes_of(b, layer.weights, {0})});
  if (!whole.h) whole.h = zeros({batch, sizes_of(b, layer.weights, {1})});
  if (!whole.c) whole.c = zeros({batch, sizes_of(b, layer.weights, {1})});
  whole.lengths =
      layer.lengths ? join_sizes(b, {*layer.lengths}) : b.add(Broadcast{}, {sizes_of(b, gates, {0}), batch});
  if (layer.gate || layer.candidate || layer.cell || layer.clip || layer.peepholes || layer.couples_gates ||
      layer.resets_first || layer.gates_candidate || layer.gives_cells || b.type(gates).dtype != DType::kFloat32) {
    return recur_in_loop(b, gates, whole);
  }
  const std::vector<ValueId> results = b.add_node(
      Recurrent{layer.kind, layer.reverse}, {gates, whole.weights, *whole.bias, *whole.lengths, *whole.h, *whole.c});
  return {results[0], results[1], results[2]};
}

ValueId reorder_parts(Builder& b, ValueId x, int64_t axis, const Shape& order) {
  const int64_t size = fixed_size(b, x, axis) / std::ssize(order);
  require(size * std::ssize(order) == fixed_size(b, x, axis), "an axis does not divide into {} parts", order.size());
  std::vector<ValueId> parts;
  parts.reserve(order.size());
  for (const int64_t i : order) parts.push_back(slice(b, x, axis, i * size, (i + 1) * size));
  return concat(b, std::move(parts), axis);
}

}  // namespace avocet::lowering
