// One direction of one recurrent layer. graph/primitives.h gives the cells' equations and the order of their parts.
#pragma once

#include <functional>

#include "graph/builder.h"

namespace avocet::lowering {

using Activation = std::function<ValueId(Builder& b, ValueId x)>;

struct RecurrentLayer {
  CellKind kind = CellKind::kLstm;
  bool reverse = false;
  ValueId weights = 0;                  // [parts * H, H], for h
  std::optional<ValueId> bias = {};     // [parts * H], added to that product
  std::optional<ValueId> lengths = {};  // integers [N]
  std::optional<ValueId> h = {};        // [N, H]
  std::optional<ValueId> c = {};

  // With any of these, or in float64, the layer is a Loop rather than a Recurrent.
  Activation gate = {};                   // in place of the sigmoid
  Activation candidate = {};              // in place of the tanh of x + s, or of a plain cell's function
  Activation cell = {};                   // in place of an LSTM's tanh of c
  std::optional<double> clip = {};        // bounds the argument of `gate` and `candidate`
  std::optional<ValueId> peepholes = {};  // [3 * H]: an LSTM's weights of c in its gates i, f and o
  bool couples_gates = false;             // an LSTM's f is 1 - i
  bool resets_first = false;              // a GRU applies r to h before the product, not after it
  bool gates_candidate = false;           // a GRU's z is the share of n, not that of h
  bool gives_cells = false;               // an LSTM's steps are its c, not its h
};

struct RecurrentResults {
  ValueId steps;  // [T, N, H], with zeros past each length
  ValueId h;
  ValueId c;
};

// `gates` are [T, N, parts * H]: the inputs after their own fully connected layer.
RecurrentResults recur(Builder& b, ValueId gates, const RecurrentLayer& layer);

// Cuts an axis into equal parts, and puts part order[i] in place i.
ValueId reorder_parts(Builder& b, ValueId x, int64_t axis, const Shape& order);

}  // namespace avocet::lowering
