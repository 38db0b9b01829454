#include "converter/lowering/control_flow.h"

#include <map>
#include <set>

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {
namespace {

using Values = std::vector<ValueId>;

// A value of which only the type is known. Its node is never run: a region takes the value as an input instead, and the
// Builder drops the node as unused.
ValueId placeholder(Builder& b, TensorType type) {
  Graph region{.values = {{std::move(type)}}, .outputs = {{}}};
  return b.add_node(If{}, {truth(b, true)}, {region, region})[0];
}

Shape either(Shape first, const Shape& second) {
  if (first.size() != second.size()) {
    throw Error(fmt::format("a result has the shape {} on one path and {} on another, but its rank must be fixed",
                            to_string(first), to_string(second)),
                "if the choice follows from the inputs' sizes, fix them with --shape NAME=1x3x224x224");
  }
  for (size_t axis = 0; axis < first.size(); ++axis) {
    if (first[axis] != second[axis]) first[axis] = kOpen;
  }
  return first;
}

const Variable& side_of(const Variable& variable, size_t index) {
  static const Variable unset;
  return index < variable.sides.size() ? variable.sides[index] : unset;
}

// Placeholders that can stand for either variable.
Variable cover(Builder& b, const Variable& first, const Variable& second) {
  const auto both = [&](ValueId x, ValueId y) {
    TensorType type = b.type(x);
    require(type.dtype == b.type(y).dtype, "a result is {} on one path and {} on another", name_of(type.dtype),
            name_of(b.type(y).dtype));
    type.shape = either(type.shape, b.shape(y));
    return placeholder(b, std::move(type));
  };
  const Variable& x = first.is_unset() ? second : first;
  const Variable& y = second.is_unset() ? first : second;
  Variable result;
  if (x.is_tensor()) {
    result = both(x.tensor(), y.tensor());
  } else if (!x.is_unset()) {
    TensorArray array{x.array().stack, x.array().shapes, either(x.array().element, y.array().element)};
    if (first.is_unset() || second.is_unset()) {
      const auto emptied = [&](ValueId list) {
        TensorType type = b.type(list);
        type.shape[0] = 0;
        return placeholder(b, std::move(type));
      };
      array = {emptied(array.stack), emptied(array.shapes), array.element};
    }
    result = TensorArray{both(array.stack, y.array().stack), both(array.shapes, y.array().shapes), array.element};
  }
  for (size_t i = 0; i < std::max(first.sides.size(), second.sides.size()); ++i) {
    result.sides.push_back(cover(b, side_of(first, i), side_of(second, i)));
  }
  return result;
}

Variables cover(Builder& b, const Variables& first, const Variables& second) {
  require(first.size() == second.size(), "it has {} results on one path and {} on another", first.size(),
          second.size());
  Variables result;
  result.reserve(first.size());
  for (size_t i = 0; i < first.size(); ++i) result.push_back(cover(b, first[i], second[i]));
  return result;
}

// Calls visit(the form's tensor, the variable's or null) for each tensor that `form` is made of.
template <typename Visit>
void for_each_part(Variable& form, const Variable& variable, const Visit& visit) {
  if (auto* tensor = std::get_if<ValueId>(&form.content)) visit(*tensor, std::get_if<ValueId>(&variable.content));
  if (auto* array = std::get_if<TensorArray>(&form.content)) {
    const auto* given = std::get_if<TensorArray>(&variable.content);
    visit(array->stack, given != nullptr ? &given->stack : nullptr);
    visit(array->shapes, given != nullptr ? &given->shapes : nullptr);
  }
  for (size_t i = 0; i < form.sides.size(); ++i) for_each_part(form.sides[i], side_of(variable, i), visit);
}

// The tensors of `variables` in the order of `forms`, with zeros for those that are unset.
Values parts_of(Builder& b, Variables forms, const Variables& variables) {
  Values parts;
  for (size_t i = 0; i < forms.size(); ++i) {
    for_each_part(forms[i], variables[i], [&](ValueId form, const ValueId* part) {
      Shape shape = b.shape(form);
      std::ranges::replace(shape, kOpen, 0);
      parts.push_back(part != nullptr ? *part : b.add(Broadcast{}, {number(b, form, 0), b.integers(shape)}));
    });
  }
  return parts;
}

Variables assemble(Variables forms, const Values& parts) {
  size_t next = 0;
  for (Variable& form : forms) for_each_part(form, {}, [&](ValueId& part, const ValueId*) { part = parts[next++]; });
  return forms;
}

bool same_form(const Builder& b, const Variable& x, const Variable& y) {
  if (x.content.index() != y.content.index() || x.sides.size() != y.sides.size()) return false;
  for (size_t i = 0; i < x.sides.size(); ++i) {
    if (!same_form(b, x.sides[i], y.sides[i])) return false;
  }
  if (x.is_unset() || x.is_tensor()) return x.is_unset() || b.type(x.tensor()) == b.type(y.tensor());
  return x.array().element == y.array().element && b.type(x.array().stack) == b.type(y.array().stack) &&
         b.type(x.array().shapes) == b.type(y.array().shapes);
}

// The nodes behind a body's results. Values are numbered as they are made, so those before `first` are captures.
class Body {
 public:
  Body(const Builder& b, ValueId first, Values arguments, Values results, std::set<ValueId>& captures)
      : b_(b), arguments_(std::move(arguments)), results_(std::move(results)) {
    const std::set<ValueId> given(arguments_.begin(), arguments_.end());
    for (Values pending = results_; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (b.constant_of(value) != nullptr || given.contains(value)) continue;
      const Node* node = b.producer(value);
      if (value < first) {
        captures.insert(value);
      } else if (nodes_.emplace(node->outputs[0], node).second) {
        pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
      }
    }
  }

  Graph region(const std::set<ValueId>& captures) const {
    Graph graph;
    std::unordered_map<ValueId, ValueId> numbers;
    const auto renumber = [&](ValueId value) {
      const auto [entry, is_new] = numbers.try_emplace(value, graph.values.size());
      if (is_new) {
        const Tensor* constant = b_.constant_of(value);
        graph.values.push_back({b_.type(value), constant != nullptr ? std::optional(*constant) : std::nullopt});
      }
      return entry->second;
    };
    const auto add_ports = [&](std::vector<Port>& ports, const auto& values) {
      for (const ValueId value : values) ports.push_back({std::to_string(ports.size()), renumber(value)});
    };
    add_ports(graph.inputs, arguments_);
    add_ports(graph.inputs, captures);
    for (const auto& [first_output, node] : nodes_) {
      Node& copy = graph.nodes.emplace_back(*node);
      for (ValueId& value : copy.inputs) value = renumber(value);
      for (ValueId& value : copy.outputs) value = renumber(value);
    }
    add_ports(graph.outputs, results_);
    return graph;
  }

 private:
  const Builder& b_;
  Values arguments_;
  Values results_;
  std::map<ValueId, const Node*> nodes_;
};

ValueId as_condition(Builder& b, std::optional<ValueId> condition) {
  return condition ? cast(b, *condition, DType::kBool) : truth(b, true);
}

}  // namespace

Variables branch(Builder& b, ValueId condition, const std::function<Variables()>& if_true,
                 const std::function<Variables()>& if_false) {
  condition = as_condition(b, condition);
  if (const Tensor* known = b.constant_of(condition); known != nullptr && known->size() == 1) {
    return known->to_integers()[0] != 0 ? if_true() : if_false();
  }
  const ValueId first = truth(b, true);
  const Variables taken = if_true();
  const Variables other = if_false();
  const Variables forms = cover(b, taken, other);
  std::set<ValueId> captures;
  const Body on_true(b, first, {}, parts_of(b, forms, taken), captures);
  const Body on_false(b, first, {}, parts_of(b, forms, other), captures);
  Values operands{condition};
  operands.insert(operands.end(), captures.begin(), captures.end());
  return assemble(forms, b.add_node(If{}, operands, {on_true.region(captures), on_false.region(captures)}));
}

Variables loop(Builder& b, const LoopLimits& limits, const Variables& carried,
               const std::function<Iteration(ValueId iteration, const Variables& carried)>& body) {
  Values operands{limits.count ? cast(b, *limits.count, DType::kInt64) : b.integers({kEnd}),
                  as_condition(b, limits.condition)};
  const ValueId iteration = placeholder(b, {DType::kInt64, {}});
  // Each round opens a dimension or sets a variable, so this ends.
  for (Variables forms = cover(b, carried, carried);;) {
    const Iteration next = body(iteration, forms);
    Variables wider = cover(b, forms, next.carried);
    if (!std::ranges::equal(forms, wider, [&](const auto& x, const auto& y) { return same_form(b, x, y); })) {
      forms = std::move(wider);
      continue;
    }
    Values arguments = parts_of(b, forms, forms);
    Values results = parts_of(b, forms, next.carried);
    arguments.insert(arguments.begin(), iteration);
    results.insert(results.begin(), as_condition(b, next.again));
    std::set<ValueId> captures;
    const Body nodes(b, iteration, std::move(arguments), std::move(results), captures);
    std::ranges::copy(parts_of(b, forms, carried), std::back_inserter(operands));
    operands.insert(operands.end(), captures.begin(), captures.end());
    return assemble(forms, b.add_node(Loop{}, operands, {nodes.region(captures)}));
  }
}

}  // namespace avocet::lowering
