// Paddle's recurrent layers: `rnn` on padded batches, and the older ones on sequences whose gates are already computed.
#include "converter/lowering/recurrent.h"

#include "converter/importers/paddle/operators.h"
#include "converter/lowering/layers.h"
#include "converter/lowering/sequences.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

// The list holds both matrices of every cell, and then both biases of every cell.
Results stacked_layers(Builder& b, Operation& node) {
  const auto kind = static_cast<CellKind>(node.choice("mode", {"RNN_TANH", "RNN_RELU", "GRU", "LSTM"}));
  const int64_t directions = node.flag("is_bidirec") ? 2 : 1;
  const std::vector<ValueId> weights = node.inputs("WeightList");
  const std::vector<ValueId> first = node.inputs("PreState");
  const int64_t cells = std::ssize(weights) / 4;
  require(cells > 0 && weights.size() % 4 == 0 && cells % directions == 0 &&
              cells / directions == node.integer("num_layers", 1),
          "it needs four weights for each layer and direction");
  require(first.size() == (kind == CellKind::kLstm ? 2 : 1), "it has the wrong number of states");
  ValueId x = node.input("Input");
  std::vector<ValueId> steps;
  std::vector<ValueId> last_h;
  std::vector<ValueId> last_c;
  for (int64_t cell = 0; cell < cells; ++cell) {
    const auto state = [&](ValueId all) { return squeeze(b, slice(b, all, 0, cell, cell + 1), Shape{0}); };
    const ValueId gates = add(b, matrix_product(b, x, weights[2 * cell], {.right = true}), weights[2 * (cells + cell)]);
    const RecurrentResults results = recur(b, gates,
                                           {.kind = kind,
                                            .reverse = cell % directions == 1,
                                            .weights = weights[2 * cell + 1],
                                            .bias = weights[2 * (cells + cell) + 1],
                                            .lengths = node.optional_input("SequenceLength"),
                                            .h = state(first.front()),
                                            .c = state(first.back())});
    steps.push_back(results.steps);
    last_h.push_back(results.h);
    last_c.push_back(results.c);
    if (std::ssize(steps) == directions) x = concat(b, std::exchange(steps, {}), 2);
  }
  return std::vector{x, stack(b, last_h, 0), stack(b, last_c, 0)};
}

// Empty if it is the usual one, which leaves the layer a single primitive.
Activation read_activation(Operation& node, std::string_view attribute, std::string_view usual) {
  const std::string name = node.text(attribute, usual);
  if (name == usual) return {};
  return [name](Builder& b, ValueId x) { return activate(b, name, x); };
}

ValueId recur_over_rows(Builder& b, ValueId gates, ValueId offsets, RecurrentLayer layer) {
  layer.lengths = lengths_of(b, offsets);
  const ValueId steps = recur(b, move_axis(b, pad_sequences(b, gates, offsets), 1, 0), layer).steps;
  return unpad_sequences(b, move_axis(b, steps, 0, 1), offsets, sizes_of(b, gates, {0}));
}

// Completes the layer with what gru and lstm have in common.
Variable recur_over_sequences(Builder& b, Operation& node, ValueId gates, RecurrentLayer layer) {
  layer.reverse = node.flag("is_reverse");
  layer.h = node.optional_input("H0");
  layer.gate = read_activation(node, "gate_activation", "sigmoid");
  return {recur_over_rows(b, gates, read_offsets(b, node, "Input"), std::move(layer)), node.variable("Input").sides};
}

// Its parts are in the order g, i, f, o, and its bias may end in the peepholes.
Results lstm(Builder& b, Operation& node) {
  const Shape order{1, 2, 0, 3};
  const int64_t width = fixed_size(b, node.input("Weight"), 1);
  const ValueId bias = ravel(b, node.input("Bias"));
  const ValueId gates = reorder_parts(b, add(b, node.input("Input"), slice(b, bias, 0, 0, width)), 1, order);
  RecurrentLayer layer{.weights = reorder_parts(b, transpose(b, node.input("Weight"), {1, 0}), 0, order),
                       .c = node.optional_input("C0"),
                       .candidate = read_activation(node, "candidate_activation", "tanh"),
                       .cell = read_activation(node, "cell_activation", "tanh")};
  if (node.flag("use_peepholes", true)) layer.peepholes = slice(b, bias, 0, width, kEnd);
  const Variable hidden = recur_over_sequences(b, node, gates, layer);
  layer.gives_cells = true;
  return Variables{hidden, recur_over_sequences(b, node, gates, layer)};
}

// A GRU's parts are in the order z, r, n. Whatever its shape says, its weight is two matrices, one after the other.
struct GruWeights {
  GruWeights(Builder& b, Operation& node) : hidden(fixed_size(b, node.input("Weight"), 0)) {
    const ValueId flat = ravel(b, node.input("Weight"));
    gates = reshape(b, slice(b, flat, 0, 0, 2 * hidden * hidden), {hidden, 2 * hidden});
    candidate = reshape(b, slice(b, flat, 0, 2 * hidden * hidden, kEnd), {hidden, hidden});
  }

  int64_t hidden;
  ValueId gates;
  ValueId candidate;
};

ValueId biased_input(Builder& b, Operation& node) {
  const std::optional<ValueId> bias = node.optional_input("Bias");
  return bias ? add(b, node.input("Input"), ravel(b, *bias)) : node.input("Input");
}

Results gru(Builder& b, Operation& node) {
  const Shape order{1, 0, 2};
  const GruWeights weights(b, node);
  const ValueId joined = transpose(b, concat(b, {weights.gates, weights.candidate}, 1), {1, 0});
  return recur_over_sequences(b, node, reorder_parts(b, biased_input(b, node), 1, order),
                              {.kind = CellKind::kGru,
                               .weights = reorder_parts(b, joined, 0, order),
                               .candidate = read_activation(node, "activation", "tanh"),
                               .resets_first = true,
                               .gates_candidate = !node.flag("origin_mode")});
}

Results gru_unit(Builder& b, Operation& node) {
  const auto apply = [&](std::string_view attribute, int64_t usual, ValueId x) {
    constexpr std::array<std::string_view, 4> kNames = {"identity", "sigmoid", "tanh", "relu"};
    const int64_t index = node.integer(attribute, usual);
    require(index >= 0 && index < std::ssize(kNames), "{} = {} is not supported", attribute, index);
    return activate(b, kNames[index], x);
  };
  const GruWeights weights(b, node);
  const ValueId x = biased_input(b, node);
  const ValueId h = node.input("HiddenPrev");
  const int64_t split = 2 * weights.hidden;
  const ValueId gates =
      apply("gate_activation", 1, add(b, slice(b, x, 1, 0, split), matrix_product(b, h, weights.gates)));
  const ValueId reset = multiply(b, slice(b, gates, 1, weights.hidden, split), h);
  const ValueId n =
      apply("activation", 2, add(b, slice(b, x, 1, split, kEnd), matrix_product(b, reset, weights.candidate)));
  const auto [from, to] = node.flag("origin_mode") ? std::pair(n, h) : std::pair(h, n);
  const ValueId next = add(b, from, multiply(b, slice(b, gates, 1, 0, weights.hidden), subtract(b, to, from)));
  return std::vector{next, concat(b, {gates, n}, 1), reset};
}

// Its matrices are [3, H, inputs], in the order n, r, z.
Results search_grnn(Builder& b, Operation& node) {
  const auto matrix = [&](std::string_view slot) { return flatten(b, gather(b, node.input(slot), {1, 2, 0}, 0), 2); };
  const ValueId offsets = read_offsets(b, node, "X");
  const ValueId gates = matrix_product(b, node.input("X"), matrix("Wi"), {.right = true});
  const RecurrentLayer layer{.kind = CellKind::kGru, .weights = matrix("Wh")};
  return recur_over_rows(b, gates, offsets, layer);
}

}  // namespace

std::vector<Operator> recurrent_operators() {
  return {
      {"gru", gru, kFloat, "", "Hidden"},
      {"gru_unit", gru_unit, kFloat, "", "Hidden Gate ResetHiddenPrev"},
      {"lstm", lstm, kFloat, "", "Hidden Cell"},
      {"rnn", stacked_layers, kFloat, "dropout_prob hidden_size input_size seed", "Out State"},
      {"search_grnn", search_grnn, kFloat, "num_hidden num_input"},
  };
}

}  // namespace avocet::importers::paddle
