// ONNX's control flow, functions, sequences and optional values. A subgraph's attribute holds the index of its block.
#include "converter/importers/onnx/operators.h"
#include "converter/lowering/control_flow.h"
#include "converter/lowering/indexing.h"

namespace avocet::importers::onnx {
namespace {

using namespace lowering;

Variable first_input(Operation& node) { return node.variable(size_t{0}); }

Variables run(Operation& node, std::string_view subgraph, const Variables& arguments = {}) {
  return node.run_block(node.integer(subgraph), arguments);
}

Results choose(Builder& b, Operation& node) {
  return branch(b, node.input(0), [&] { return run(node, "then_branch"); }, [&] { return run(node, "else_branch"); });
}

// A loop whose body gives `state.size()` carried values, and then values that are collected in arrays. The body sees
// only the first.
Variables collect(Builder& b, const LoopLimits& limits, Variables state, size_t results,
                  const std::function<Iteration(ValueId iteration, Variables state)>& body) {
  const size_t carried = state.size();
  require(results >= carried, "its body gives too few outputs");
  state.resize(results);
  return loop(b, limits, state, [&](ValueId i, const Variables& before) {
    Iteration next = body(i, {before.begin(), before.begin() + static_cast<ptrdiff_t>(carried)});
    for (size_t k = carried; k < results; ++k) next.carried[k] = array_insert(b, before[k], next.carried[k].tensor());
    return next;
  });
}

size_t outputs_of_body(Operation& node) {
  const auto block = static_cast<size_t>(node.integer("body"));
  require(block < node.source().blocks.size(), "its body is missing");
  return node.source().blocks[block].outputs.size();
}

Results repeat(Builder& b, Operation& node) {
  const LoopLimits limits{node.optional_input(0), node.optional_input(1)};
  Variables state;
  for (size_t i = 2; i < node.source().inputs.size(); ++i) state.push_back(node.variable(i));
  require(outputs_of_body(node) > 0, "its body gives no condition");
  Variables results = collect(b, limits, state, outputs_of_body(node) - 1, [&](ValueId i, Variables arguments) {
    arguments.insert(arguments.begin(), {i, truth(b, true)});
    const Variables outputs = run(node, "body", arguments);
    return Iteration{{outputs.begin() + 1, outputs.end()}, outputs[0].tensor()};
  });
  for (size_t k = state.size(); k < results.size(); ++k) results[k] = array_stack(b, results[k], 0);
  return results;
}

Shape scan_list(Operation& node, std::string_view name, size_t length) {
  Shape list = node.integers(name, Shape(length, 0));
  require(list.size() == length, "it needs {} {}", length, name);
  return list;
}

Variables scan_once(Builder& b, Operation& node, const Variables& inputs) {
  const int64_t count = node.integer("num_scan_inputs");
  require(count > 0 && count <= std::ssize(inputs), "it cannot scan {} inputs", count);
  const Variables state(inputs.begin(), inputs.end() - count);
  const Shape axes = scan_list(node, "scan_input_axes", count);
  const Shape backwards = scan_list(node, node.version() < 9 ? "directions" : "scan_input_directions", count);
  const auto scanned = [&](int64_t k) { return inputs[state.size() + k].tensor(); };
  Variables results =
      collect(b, {.count = sizes_of(b, scanned(0), {axes[0]})}, state, outputs_of_body(node),
              [&](ValueId i, Variables arguments) {
                for (int64_t k = 0; k < count; ++k)
                  arguments.emplace_back(take(b, scanned(k), backwards[k] != 0 ? scale(b, i, -1, -1) : i, axes[k]));
                return Iteration{run(node, "body", arguments)};
              });
  const size_t collected = results.size() - state.size();
  const Shape output_axes = scan_list(node, "scan_output_axes", collected);
  const Shape prepended = scan_list(node, "scan_output_directions", collected);
  for (size_t k = 0; k < collected; ++k) {
    const ValueId all = array_stack(b, results[state.size() + k], output_axes[k]);
    results[state.size() + k] = prepended[k] != 0 ? reverse(b, all, {output_axes[k]}) : all;
  }
  return results;
}

// In operator set 8, the first input is the lengths, and every tensor has a batch axis.
Results scan(Builder& b, Operation& node) {
  if (node.version() >= 9) return scan_once(b, node, node.variables());
  Variables results =
      collect(b, {.count = sizes_of(b, node.input(1), {0})}, {}, outputs_of_body(node), [&](ValueId i, Variables item) {
        for (size_t k = 1; k < node.source().inputs.size(); ++k) item.emplace_back(take(b, node.input(k), i, 0));
        return Iteration{scan_once(b, node, item)};
      });
  for (Variable& result : results) result = array_stack(b, result, 0);
  return results;
}

Results sequence_map(Builder& b, Operation& node) {
  const Variables inputs = node.variables();
  return collect(b, {.count = array_length(b, first_input(node))}, {}, outputs_of_body(node),
                 [&](ValueId i, Variables items) {
                   for (const Variable& input : inputs)
                     items.push_back(input.is_tensor() ? input : array_read(b, input, i));
                   return Iteration{run(node, "body", items)};
                 });
}

Results sequence_construct(Builder& b, Operation& node) {
  Variable sequence;
  for (const ValueId x : node.inputs()) sequence = array_insert(b, sequence, x);
  return sequence;
}

Results sequence_insert(Builder& b, Operation& node) {
  return array_insert(b, first_input(node), node.input(1), node.optional_input(2));
}

Results sequence_erase(Builder& b, Operation& node) {
  return array_erase(b, first_input(node), node.optional_input(1).value_or(b.integers({-1})));
}

Results concat_from_sequence(Builder& b, Operation& node) {
  return (node.flag("new_axis") ? array_stack : array_concat)(b, first_input(node), node.integer("axis"));
}

Results split_to_sequence(Builder& b, Operation& node) {
  const ValueId x = node.input(0);
  const int64_t axis = resolve_axis_index(node.integer("axis", 0), rank_of(b, x));
  const bool keeps_axis = node.flag("keepdims", true);
  const std::optional<ValueId> given = node.optional_input(1);
  if (!given) return array_unstack(b, keeps_axis ? unsqueeze(b, x, {axis + 1}) : x, axis);
  if (rank_of(b, *given) > 0) return array_split(b, x, axis, *given);
  const ValueId each = join_sizes(b, {*given});
  const ValueId remaining = b.add(Range{}, {sizes_of(b, x, {axis}), b.integers({0}), scale(b, each, -1)});
  return array_split(b, x, axis, binary(b, BinaryKind::kMin, remaining, each));
}

// An optional value that may be empty has one side, which says whether it is.
Results make_optional(Builder& b, Operation& node) {
  if (!node.source().inputs.empty() && !node.source().inputs[0].tensor.empty()) return first_input(node);
  Variable empty;
  empty.sides = {truth(b, true)};
  return empty;
}

Results optional_has_element(Builder& b, Operation& node) {
  const Variable optional = make_optional(b, node).values[0];
  return optional.sides.empty() ? truth(b, true) : logical_not(b, optional.sides[0].tensor());
}

Results optional_get_element(Builder& b, Operation& node) {
  Variable element = first_input(node);
  if (element.is_tensor() && !element.sides.empty()) {
    return b.add(Assert{"an optional value is empty"}, {element.tensor(), logical_not(b, element.sides[0].tensor())});
  }
  element.sides.clear();
  return element;
}

}  // namespace

std::vector<Operator> control_operators() {
  using Node = Operation;
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"If", choose, kFloat, "then_branch else_branch"},
      {"Loop", repeat},
      {"Optional", make_optional, kFloat, "type"},
      {"OptionalGetElement", optional_get_element},
      {"OptionalHasElement", optional_has_element},
      {"Scan", scan},
      {"SequenceAt", [](Builder& b, Node& n) -> Results { return array_read(b, first_input(n), n.input(1)); }},
      {"SequenceConstruct", sequence_construct},
      {"SequenceEmpty", [](Builder& /*b*/, Node& /*n*/) -> Results { return Variable(); }, kFloat, "dtype"},
      {"SequenceErase", sequence_erase},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength",
       [](Builder& b, Node& n) -> Results { return reshape(b, array_length(b, first_input(n)), {}); }},
      {"SequenceMap", sequence_map},
      {"SplitToSequence", split_to_sequence},
      {kCall, [](Builder& /*b*/, Node& n) -> Results { return n.run_block(0, n.variables()); }, kFpga},
  };
}

}  // namespace avocet::importers::onnx
