#include "graph/builder.h"

#include "base/error.h"
#include "graph/geometry.h"

namespace avocet {
namespace {

bool is_short_list(const TensorType& type) {
  return (type.dtype == DType::kInt64 || type.dtype == DType::kInt32) && !type.quantization && type.rank() <= 1 &&
         is_static(type.shape) && element_count(type.shape) <= 2 * kMaxRank;
}

bool changes_nothing(const Op& op, const TensorType& operand, const TensorType& result) {
  if (const auto* transpose = std::get_if<Transpose>(&op)) return std::ranges::is_sorted(transpose->permutation);
  if (std::holds_alternative<Cast>(op)) return operand == result;
  if (const auto* slice = std::get_if<Slice>(&op)) {
    return operand == result && is_static(result.shape) &&
           std::ranges::all_of(slice->steps, [](int64_t s) { return s > 0; });
  }
  return (std::holds_alternative<Reshape>(op) || std::holds_alternative<Broadcast>(op)) && operand == result &&
         is_static(result.shape);
}

// Removes what no output needs, and numbers the values that stay in the order of their first use.
Graph prune(Graph graph) {
  std::vector<bool> needed(graph.values.size());
  const auto is_needed = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](ValueId value) { return needed[value]; });
  };
  for (const Port& port : graph.outputs) needed[port.value] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!is_needed(*node)) continue;
    for (const ValueId input : node->inputs) needed[input] = true;
  }

  Graph pruned{.inputs = std::move(graph.inputs), .outputs = std::move(graph.outputs)};
  std::vector<std::optional<ValueId>> numbers(graph.values.size());
  const auto renumber = [&](ValueId& value) {
    if (!numbers[value]) {
      numbers[value] = pruned.values.size();
      pruned.values.push_back(std::move(graph.values[value]));
    }
    value = *numbers[value];
  };
  for (Port& port : pruned.inputs) renumber(port.value);
  for (Node& node : graph.nodes) {
    if (!is_needed(node)) continue;
    std::ranges::for_each(node.inputs, renumber);
    std::ranges::for_each(node.outputs, renumber);
    pruned.nodes.push_back(std::move(node));
  }
  for (Port& port : pruned.outputs) renumber(port.value);
  return pruned;
}

}  // namespace

ValueId Builder::add_value(Value value) {
  graph_.values.push_back(std::move(value));
  producers_.push_back(-1);
  return graph_.values.size() - 1;
}

ValueId Builder::input(std::string name, TensorType type) {
  with_context("input " + quote(name), [&] { check_type(type); });
  const ValueId value = add_value({std::move(type)});
  graph_.inputs.push_back({std::move(name), value});
  return value;
}

void Builder::output(std::string name, ValueId value) { graph_.outputs.push_back({std::move(name), value}); }

ValueId Builder::constant(Tensor tensor) {
  check_type(tensor.type());
  return add_value({tensor.type(), std::move(tensor)});
}

const Node* Builder::producer(ValueId value) const {
  return producers_.at(value) < 0 ? nullptr : &graph_.nodes[producers_[value]];
}

std::optional<PartialList> Builder::known_elements(ValueId value) const {
  if (!is_short_list(type(value))) return std::nullopt;
  if (const Tensor* tensor = constant_of(value)) {
    const std::vector<int64_t> elements = tensor->to_integers();
    return PartialList(elements.begin(), elements.end());
  }
  const auto found = partial_.find(value);
  return found != partial_.end() ? found->second : PartialList(element_count(shape(value)));
}

// Exported models compute sizes by picking apart a shape and joining the pieces. Following the elements through those
// nodes keeps channel counts and image sizes static when only the batch is open.
std::optional<PartialList> Builder::trace_elements(const Op& op, std::span<const ValueId> operands,
                                                   const TensorType& result) const {
  if (!is_short_list(result) || operands.empty()) return std::nullopt;
  PartialList list;
  if (std::holds_alternative<ShapeOf>(op)) {
    for (const int64_t size : shape(operands[0])) list.push_back(size == kOpen ? std::nullopt : std::optional(size));
    return list;
  }
  std::optional<PartialList> source = known_elements(operands[0]);
  if (!source || std::holds_alternative<Reshape>(op)) return source;
  if (std::holds_alternative<Cast>(op)) {
    for (auto& element : *source) {
      if (element && result.dtype == DType::kInt32) element = static_cast<int32_t>(*element);
    }
    return source;
  }
  if (std::holds_alternative<Concat>(op)) {
    for (const ValueId operand : operands) {
      const PartialList part = known_elements(operand).value();
      list.insert(list.end(), part.begin(), part.end());
    }
    return list;
  }
  if (operands.size() < 2 ||
      !std::ranges::all_of(operands.subspan(1), [&](ValueId v) { return constant_of(v) != nullptr; })) {
    return std::nullopt;
  }
  if (std::holds_alternative<Gather>(op)) {
    for (const int64_t index : constant_of(operands[1])->to_integers()) {
      list.push_back(source->at(index < 0 ? index + std::ssize(*source) : index));
    }
    return list;
  }
  if (const auto* slice = std::get_if<Slice>(&op); slice != nullptr && result.rank() == 1) {
    const SliceAxis axis =
        resolve_slice(*slice, shape(operands[0]), *constant_of(operands[1]), *constant_of(operands[2]))[0];
    for (int64_t i = 0; i < axis.count; ++i) list.push_back(source->at(axis.start + i * axis.step));
    return list;
  }
  return std::nullopt;
}

std::vector<ValueId> Builder::try_fold(const Op& op, std::span<const ValueId> operands) {
  if (folder_ == nullptr || std::holds_alternative<Random>(op)) return {};
  std::vector<Tensor> tensors;
  for (const ValueId operand : operands) {
    if (constant_of(operand) == nullptr) return {};
    tensors.push_back(*constant_of(operand));
  }
  std::vector<ValueId> results;
  for (Tensor& result : folder_(op, tensors)) results.push_back(constant(std::move(result)));
  return results;
}

std::vector<ValueId> Builder::add_node(Op op, std::vector<ValueId> operands, std::vector<Graph> regions) {
  Node node{.name = name_, .op = std::move(op), .inputs = std::move(operands), .regions = std::move(regions)};
  try {
    std::vector<Operand> known;
    for (const ValueId input : node.inputs) {
      const auto partial = partial_.find(input);
      known.push_back({&type(input), constant_of(input), partial == partial_.end() ? nullptr : &partial->second});
    }
    std::vector<TensorType> types = infer_types(node.op, known, node.regions);

    std::optional<PartialList> elements;
    if (node.regions.empty()) {
      if (changes_nothing(node.op, type(node.inputs[0]), types[0])) return {node.inputs[0]};
      if (std::vector<ValueId> folded = try_fold(node.op, node.inputs); !folded.empty()) return folded;
      elements = trace_elements(node.op, node.inputs, types[0]);
    }
    if (elements && std::ranges::count(*elements, std::optional<int64_t>()) == 0) {
      std::vector<int64_t> whole;
      for (const auto& element : *elements) whole.push_back(*element);
      return {constant(Tensor::from_integers(types[0], whole))};
    }

    for (TensorType& result : types) {
      node.outputs.push_back(add_value({std::move(result)}));
      producers_.back() = std::ssize(graph_.nodes);
    }
    if (elements) partial_[node.outputs[0]] = std::move(*elements);
  } catch (Error& error) {
    error.add_context(describe(node));
    throw;
  }
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

std::vector<ValueId> Builder::append(const Graph& graph, std::span<const ValueId> inputs) {
  require(inputs.size() == graph.inputs.size(), "the graph takes {} inputs, not {}", graph.inputs.size(),
          inputs.size());
  Rewriter rewriter(graph, std::move(*this));
  for (size_t i = 0; i < inputs.size(); ++i) rewriter.replace(graph.inputs[i].value, inputs[i]);
  for (const Node& node : graph.nodes) rewriter.copy(node);
  std::vector<ValueId> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) outputs.push_back(rewriter[port.value]);
  *this = std::move(rewriter.builder());
  return outputs;
}

Graph Builder::finish() && { return prune(std::move(graph_)); }

Rewriter::Rewriter(const Graph& source, Folder folder) : Rewriter(source, Builder(folder)) {
  for (const Port& port : source.inputs) replace(port.value, builder_.input(port.name, source.type(port.value)));
}

Rewriter::Rewriter(const Graph& source, Builder builder)
    : source_(source), builder_(std::move(builder)), mapped_(source.values.size()) {}

ValueId Rewriter::operator[](ValueId old) {
  if (!mapped_[old]) {
    require(source_.constant(old) != nullptr, "value {} is used before it is defined", old);
    mapped_[old] = builder_.constant(*source_.constant(old));
  }
  return *mapped_[old];
}

std::vector<ValueId> Rewriter::operands(const Node& node) {
  std::vector<ValueId> values;
  values.reserve(node.inputs.size());
  for (const ValueId input : node.inputs) values.push_back((*this)[input]);
  return values;
}

void Rewriter::copy(const Node& node) {
  builder_.set_name(node.name);
  const std::vector<ValueId> values = operands(node);
  const Tensor* condition = node.as<If>() != nullptr ? builder_.constant_of(values.at(0)) : nullptr;
  const std::vector<ValueId> results =
      condition != nullptr
          ? builder_.append(node.regions.at(condition->to_integers().at(0) != 0 ? 0 : 1), std::span(values).subspan(1))
          : builder_.add_node(node.op, values, node.regions);
  for (size_t i = 0; i < results.size(); ++i) replace(node.outputs.at(i), results[i]);
}

Graph Rewriter::finish() && {
  for (const Port& port : source_.outputs) builder_.output(port.name, (*this)[port.value]);
  return std::move(builder_).finish();
}

Graph specialise(const Graph& graph, std::span<const Shape> shapes, Folder folder,
                 std::span<const std::optional<Tensor>> values) {
  require(shapes.size() == graph.inputs.size(), "the model takes {} inputs, not {}", graph.inputs.size(),
          shapes.size());
  Rewriter rewriter(graph, Builder(folder));
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Port& port = graph.inputs[i];
    TensorType type = graph.type(port.value);
    type.shape = shapes[i];
    rewriter.replace(port.value, rewriter.builder().input(port.name, std::move(type)));
    if (i < values.size() && values[i]) rewriter.replace(port.value, rewriter.builder().constant(*values[i]));
  }
  for (const Node& node : graph.nodes) rewriter.copy(node);
  return std::move(rewriter).finish();
}

Graph extract(const Graph& graph, std::span<const Node* const> nodes, std::span<const ValueId> inputs,
              std::span<const ValueId> outputs) {
  Graph part;
  std::unordered_map<ValueId, ValueId> numbers;
  const auto renumber = [&](ValueId value) {
    const auto [entry, is_new] = numbers.try_emplace(value, part.values.size());
    if (is_new) part.values.push_back(graph.values[value]);
    return entry->second;
  };
  for (const ValueId value : inputs) part.inputs.push_back({std::to_string(value), renumber(value)});
  for (const Node* node : nodes) {
    Node& copy = part.nodes.emplace_back(*node);
    for (ValueId& value : copy.inputs) value = renumber(value);
    for (ValueId& value : copy.outputs) value = renumber(value);
  }
  for (const ValueId value : outputs) part.outputs.push_back({std::to_string(value), renumber(value)});
  return part;
}

}  // namespace avocet
