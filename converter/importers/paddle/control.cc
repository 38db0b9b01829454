// Paddle's loops, branches and tensor arrays. A block's outputs are the names that it changes; see program.cc.
#include "converter/importers/paddle/operators.h"
#include "converter/lowering/control_flow.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

// Paddle's translator of Python gives a variable that only some paths assign this value, of any type and shape.
Variables without_placeholders(const Builder& b, Variables variables) {
  for (Variable& variable : variables) {
    const Tensor* constant = variable.is_tensor() ? b.constant_of(variable.tensor()) : nullptr;
    if (constant == nullptr || constant->size() != 1) continue;
    const double value = constant->to_doubles()[0];
    if (std::abs(value / 1.77113e27 - 1) < 1e-6 || value == 1.77113e279) variable = {};
  }
  return variables;
}

Results repeat(Builder& b, Operation& node) {
  const auto body = [&](ValueId /*iteration*/, const Variables& carried) {
    Variables next = without_placeholders(b, node.run_block(0, carried));
    const ValueId again = next.at(0).tensor();
    return Iteration{std::move(next), again};
  };
  return loop(b, {.condition = node.input("Condition")}, without_placeholders(b, node.previous("Out")), body);
}

ValueId is_empty(Builder& b, ValueId x) {
  return equal(b, reduce(b, ReduceKind::kProduct, b.add(ShapeOf{}, {x}), {0}, false), number(b, b.integers({}), 0));
}

// Unless its condition is a scalar, the block runs if none of the tensors in it is empty.
Results run_if(Builder& b, Operation& node) {
  std::vector<ValueId> conditions = node.inputs("Cond");
  if (!node.flag("is_scalar_condition")) {
    for (ValueId& condition : conditions) condition = logical_not(b, is_empty(b, condition));
  }
  Variables before = without_placeholders(b, node.previous("Out"));
  return branch(
      b, combine(b, BinaryKind::kMin, conditions), [&] { return without_placeholders(b, node.run_block(0, before)); },
      [&] { return before; });
}

// By halves, so that many choices do not nest deeply.
Variables choose(Builder& b, ValueId index, std::span<const Variable> choices, int64_t first) {
  if (choices.size() == 1) return {choices[0]};
  const int64_t half = std::ssize(choices) / 2;
  return branch(
      b, less(b, index, b.integers({first + half})), [&] { return choose(b, index, choices.first(half), first); },
      [&] { return choose(b, index, choices.subspan(half), first + half); });
}

Results select_input(Builder& b, Operation& node) {
  Variables choices = without_placeholders(b, node.variables("X"));
  require(!choices.empty(), "it has no inputs");
  if (std::ranges::all_of(choices, &Variable::is_unset)) return choices[0];
  // Since Paddle 2.5 one branch may give a scalar where another gives a list of one.
  const auto has_rank = [&](const Variable& choice, int64_t rank) {
    return choice.is_tensor() && rank_of(b, choice.tensor()) == rank;
  };
  const bool has_list = std::ranges::any_of(choices, [&](const Variable& choice) { return has_rank(choice, 1); });
  for (Variable& choice : choices) {
    if (has_list && has_rank(choice, 0)) choice = ravel(b, choice.tensor());
  }
  const ValueId index = take(b, b.integers(axis_range(0, std::ssize(choices))), join_sizes(b, {node.input("Mask")}), 0);
  return choose(b, index, choices, 0);
}

// The outputs that are not chosen are never read, so they may as well have the value too.
Results select_output(Builder& /*b*/, Operation& node) {
  node.input("Mask");
  return Variables(node.output_count("Out"), node.variable("X"));
}

Results write_to_array(Builder& b, Operation& node) {
  return array_write(b, node.previous("Out").at(0), node.variable("X"), node.input("I"));
}

Results array_to_tensor(Builder& b, Operation& node) {
  const Variable array = node.variable("X");
  const int64_t axis = node.integer("axis", 0);
  const bool stacks = node.flag("use_stack");
  const ValueId joined = stacks ? array_stack(b, array, axis) : array_concat(b, array, axis);
  if (axis >= std::ssize(array.array().element) || array.array().element.empty()) return joined;
  const int64_t own_axis = std::max(axis, -std::ssize(array.array().element));
  return std::vector{joined, cast(b, ravel(b, gather(b, array.array().shapes, {own_axis}, 1)), DType::kInt32)};
}

}  // namespace

std::vector<Operator> control_operators() {
  using Node = Operation;
  return {
      {"assign", [](Builder& /*b*/, Node& n) -> Results { return n.variable("X"); }, kFpga},
      {"conditional_block", run_if},
      {"create_array", [](Builder& /*b*/, Node& /*n*/) -> Results { return Variable(); }, kFloat, "dtype"},
      {"is_empty", [](Builder& b, Node& n) -> Results { return is_empty(b, n.input("X")); }},
      {"lod_array_length", [](Builder& b, Node& n) -> Results { return array_length(b, n.variable("X")); }},
      {"print", [](Builder& /*b*/, Node& n) -> Results { return n.variable("In"); }, kFpga,
       "first_n is_forward message print_phase print_tensor_layout print_tensor_lod print_tensor_name "
       "print_tensor_shape print_tensor_type summarize"},
      {"read_from_array", [](Builder& b, Node& n) -> Results { return array_read(b, n.variable("X"), n.input("I")); }},
      {"select_input", select_input},
      {"select_output", select_output},
      {"subgraph", [](Builder& /*b*/, Node& n) -> Results { return n.run_block(0, n.previous("Out")); }, kFpga,
       "input_data_names output_data_names input_data_scales output_data_scales"},
      {"tensor_array_to_tensor", array_to_tensor, kFloat, "", "Out OutIndex"},
      {"while", repeat},
      {"write_to_array", write_to_array},
  };
}

}  // namespace avocet::importers::paddle
