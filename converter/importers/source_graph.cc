#include "converter/importers/source_graph.h"

#include <unordered_set>

#include "base/error.h"
#include "drivers/reference/reference.h"

namespace avocet::importers {
namespace {

using Names = std::unordered_set<std::string_view>;

// Calls of functions count too, so this is more than the regions that the verifier allows.
constexpr int kMaxBlockDepth = 64;

// A few bytes of a file can ask for a vast constant. Past the size of VGG's largest layer, it is left as a node.
constexpr int64_t kMaxFoldedElements = int64_t{1} << 27;

std::vector<Tensor> fold(const Op& op, std::span<const Tensor> operands) {
  std::vector<Operand> known;
  for (const Tensor& operand : operands) known.push_back({&operand.type(), &operand});
  const int64_t size = element_count(infer_types(op, known).at(0).shape);
  if (size > std::max(kMaxFoldedElements, operands[0].size())) return {};
  return reference::evaluate(op, operands);
}

// A name from a file as it would be typed, unless it needs quotes.
std::string shown(const std::string& name) {
  const std::string quoted = quote(name);
  return quoted.size() == name.size() + 2 && !name.empty() && name.find(' ') == std::string::npos ? name : quoted;
}

// The outputs that an operator's results fill, in order. With no operator, all of them.
std::vector<const Argument*> filled_outputs(const SourceNode& node, const Operator* op) {
  std::vector<const Argument*> outputs;
  const bool all = op == nullptr || node.outputs.empty() || node.outputs[0].slot.empty();
  for (const std::string_view slot : all ? std::vector<std::string_view>(1) : split_text(op->slots, ' ')) {
    for (const Argument& output : node.outputs) {
      if (all || output.slot == slot) outputs.push_back(&output);
    }
  }
  return outputs;
}

struct Step {
  const SourceNode* node;
  const Operator* op;  // null if the table lacks it
};
using Steps = std::vector<Step>;

// Finds the nodes that are needed, in a graph and in the blocks of those nodes.
class Schedule {
 public:
  explicit Schedule(const OperatorTable& table) : table_(table) {}

  // The nodes that `live` depends on. It is left with the tensors that they read and do not make.
  Steps needed_steps(const std::vector<SourceNode>& nodes, Names& live, int depth = 0) {
    require(depth <= kMaxBlockDepth, "its blocks are nested more than {} deep", kMaxBlockDepth);
    Steps steps;
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      const auto found = table_.find(node->type);
      const Operator* op = found == table_.end() ? nullptr : &found->second;
      size_t wanted = 0;
      for (const Argument* output : filled_outputs(*node, op)) wanted += live.erase(output->tensor);
      if (wanted == 0) continue;
      for (const Argument& input : node->inputs) {
        if (!input.tensor.empty()) live.insert(input.tensor);
      }
      for (const Argument& output : node->outputs) {
        if (output.in_place) live.insert(output.tensor);
      }
      for (const SourceBlock& block : node->blocks) {
        Names inner(block.outputs.begin(), block.outputs.end());
        blocks_[&block] = needed_steps(block.nodes, inner, depth + 1);
        for (const std::string& name : block.inputs) inner.erase(name);
        live.merge(inner);
      }
      steps.push_back({&*node, op});
    }
    std::ranges::reverse(steps);
    return steps;
  }

  const Steps& steps_of(const SourceBlock& block) const { return blocks_.at(&block); }

  // Appends the step's node if the table lacks it, and else those of its blocks that the table lacks.
  void find_unsupported(const Step& step, std::vector<const SourceNode*>& unsupported) const {
    if (step.op == nullptr) return unsupported.push_back(step.node);
    for (const SourceBlock& block : step.node->blocks) {
      for (const Step& inner : steps_of(block)) find_unsupported(inner, unsupported);
    }
  }

 private:
  const OperatorTable& table_;
  std::unordered_map<const SourceBlock*, Steps> blocks_;
};

void check_supported(const SourceGraph& source, const Schedule& schedule, const Steps& steps) {
  Names inputs;
  for (const SourceInput& input : source.inputs) inputs.insert(input.name);
  Names convertible;  // computed from the inputs by supported operators alone
  Names lost;
  std::vector<const SourceNode*> unsupported;
  std::vector<std::string> cut;
  for (const auto& [node, op] : steps) {
    const auto reads = [&inputs = node->inputs](const Names& names) {
      return std::ranges::any_of(inputs, [&](const Argument& input) { return names.contains(input.tensor); });
    };
    const size_t known = unsupported.size();
    schedule.find_unsupported({node, op}, unsupported);
    const bool is_lost = unsupported.size() > known || reads(lost);
    const bool varies = reads(inputs) || reads(convertible);
    for (const Argument& input : node->inputs) {
      if (is_lost && convertible.erase(input.tensor) > 0) cut.push_back(input.tensor);
    }
    for (const Argument* output : filled_outputs(*node, op)) {
      if (!output->tensor.empty() && (is_lost || varies)) (is_lost ? lost : convertible).insert(output->tensor);
    }
  }
  if (!unsupported.empty()) refuse_operators(unsupported, cut);
}

std::string describe(const SourceNode& node) { return shown(node.type) + " " + quote(node.name); }

// Drops the inputs after the first `kept` that nothing reads.
void drop_unread_inputs(Graph& graph, size_t kept) {
  if (graph.inputs.size() == kept) return;
  const Uses uses(graph);
  const auto unread = std::ranges::remove_if(
      graph.inputs.begin() + static_cast<ptrdiff_t>(kept), graph.inputs.end(),
      [&](const Port& port) { return uses.readers[port.value].empty() && !uses.is_output[port.value]; });
  graph.inputs.erase(unread.begin(), unread.end());
}

}  // namespace

// What each of the source's names holds now. Writing a name again only rebinds it, which turns in-place writes into
// SSA.
class Environment {
 public:
  Environment(Builder& b, const SourceGraph& source, const Schedule& schedule)
      : b_(b), source_(source), schedule_(schedule), scopes_(1) {}

  int64_t version() const { return source_.version; }

  void define(const std::string& name, Variable value) { scopes_.back()[name] = {std::move(value)}; }

  std::optional<Variable> find(const std::string& name) {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      const auto found = scope->find(name);
      if (found == scope->end()) continue;
      if (const SourceNode* node = found->second.withheld_by) {
        fail("the output {} of {} is not supported", quote(name), describe(*node));
      }
      return found->second.variable;
    }
    std::optional<Tensor> weights = source_.find_weights(name);
    if (!weights) return std::nullopt;
    return (scopes_[0][name] = {b_.constant(std::move(*weights))}).variable;
  }

  Variable operator[](const std::string& name) {
    std::optional<Variable> found = find(name);
    if (!found) fail("the model does not define the tensor {}", quote(name));
    return std::move(*found);
  }

  void lower(const Steps& steps) {
    for (const Step& step : steps) with_context(describe(*step.node), [&] { lower(*step.node, *step.op); });
  }

  Variables run_block(const SourceNode& node, const SourceBlock& block, const Variables& arguments) {
    require(arguments.size() == block.inputs.size(), "its block takes {} inputs, not {}", block.inputs.size(),
            arguments.size());
    // A loop's body is lowered until its types settle, so nested loops multiply the work.
    constexpr int kMostRounds = 4096;
    require(++rounds_[&block] <= kMostRounds, "its loops are nested too deeply");
    scopes_.emplace_back();
    for (size_t i = 0; i < arguments.size(); ++i) define(block.inputs[i], arguments[i]);
    lower(schedule_.steps_of(block));
    Variables results;
    results.reserve(block.outputs.size());
    for (const std::string& name : block.outputs) results.push_back((*this)[name]);
    scopes_.pop_back();
    b_.set_name(node.name);
    return results;
  }

 private:
  struct Binding {
    Variable variable;
    const SourceNode* withheld_by = nullptr;  // its operator gives no such result
  };

  void lower(const SourceNode& node, const Operator& op) {
    std::vector<std::optional<Variable>> operands;
    operands.reserve(node.inputs.size());
    Variables lent;
    for (const Argument& input : node.inputs) {
      operands.push_back(input.tensor.empty() ? std::nullopt : std::optional((*this)[input.tensor]));
      if (input.lends_sides && lent.empty() && operands.back()) lent = operands.back()->sides;
    }
    b_.set_name(node.name);
    Operation operation(node, std::move(operands), *this);
    Variables results = op.lower(b_, operation).values;
    operation.check_all_read(op.harmless);
    operation.check_inputs_read();
    if (!results.empty() && results[0].sides.empty()) results[0].sides = std::move(lent);

    const std::vector<const Argument*> outputs = filled_outputs(node, &op);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (i >= results.size()) {
        scopes_.back()[outputs[i]->tensor] = {.withheld_by = &node};
        continue;
      }
      Variable& result = results[i];
      if (outputs[i]->scalar_is_list && result.is_tensor() && b_.type(result.tensor()).rank() == 0) {
        result.content = b_.add(Reshape{}, {result.tensor(), b_.integers({1})});
      }
      define(outputs[i]->tensor, std::move(result));
    }
  }

  Builder& b_;
  const SourceGraph& source_;
  const Schedule& schedule_;
  std::vector<std::unordered_map<std::string_view, Binding>> scopes_;  // the innermost last
  std::unordered_map<const SourceBlock*, int> rounds_;
};

Operation::Operation(const SourceNode& node, std::vector<std::optional<Variable>> values, Environment& environment)
    : Attributes(node.attributes),
      node_(node),
      values_(std::move(values)),
      was_read_(values_.size()),
      environment_(environment) {}

int64_t Operation::version() const { return environment_.version(); }

Variable Operation::variable(size_t position) {
  require(position < values_.size() && values_[position], "its input {} is missing", position);
  was_read_[position] = true;
  return *values_[position];
}

Variables Operation::variables(std::string_view slot) {
  Variables found;
  for (size_t i = 0; i < values_.size(); ++i) {
    if (node_.inputs[i].slot == slot) found.push_back(variable(i));
  }
  return found;
}

Variable Operation::variable(std::string_view slot) {
  const Variables found = variables(slot);
  require(found.size() == 1, "its input {} {}", slot, found.empty() ? "is missing" : "must be one tensor");
  return found[0];
}

Variables Operation::previous(std::string_view slot) {
  Variables found;
  for (const Argument& output : node_.outputs) {
    if (output.slot == slot && output.in_place) found.push_back(environment_.find(output.tensor).value_or(Variable()));
  }
  return found;
}

Variables Operation::run_block(size_t index, const Variables& arguments) {
  require(index < node_.blocks.size(), "its block {} is missing", index);
  return environment_.run_block(node_, node_.blocks[index], arguments);
}

std::optional<ValueId> Operation::optional_input(size_t position) {
  if (position >= values_.size() || !values_[position]) return std::nullopt;
  return input(position);
}

ValueId Operation::input(size_t position) { return variable(position).tensor(); }

std::vector<ValueId> Operation::inputs(std::string_view slot) {
  std::vector<ValueId> values;
  for (const Variable& found : variables(slot)) values.push_back(found.tensor());
  return values;
}

std::optional<ValueId> Operation::optional_input(std::string_view slot) {
  const std::vector<ValueId> values = inputs(slot);
  require(values.size() <= 1, "its input {} must be one tensor", slot);
  return values.empty() ? std::nullopt : std::optional(values[0]);
}

ValueId Operation::input(std::string_view slot) { return variable(slot).tensor(); }

void Operation::check_inputs_read() const {
  for (size_t i = 0; i < values_.size(); ++i) {
    const std::string& slot = node_.inputs[i].slot;
    if (values_[i] && !was_read_[i])
      fail("its input {} is not supported", slot.empty() ? std::to_string(i) : shown(slot));
  }
}

const Tensor& require_constant(const Builder& b, ValueId value, std::string_view what) {
  require(b.constant_of(value) != nullptr, "its {} must be constant", what);
  return *b.constant_of(value);
}

double constant_number(const Builder& b, ValueId value, std::string_view what) {
  const Tensor& tensor = require_constant(b, value, what);
  require(tensor.size() == 1, "its {} must be one number", what);
  return tensor.to_doubles()[0];
}

OperatorTable make_table(std::initializer_list<std::vector<Operator>> families) {
  OperatorTable table;
  for (const std::vector<Operator>& family : families) {
    for (const Operator& op : family) require(table.emplace(op.name, op).second, "{} is listed twice", op.name);
  }
  return table;
}

Builder make_builder() { return Builder(fold); }

std::vector<ValueId> add_inputs(Builder& b, std::span<const SourceInput> inputs,
                                const converter::ImportOptions& options) {
  for (const auto& [name, shape] : options.shapes) {
    if (std::ranges::count(inputs, name, &SourceInput::name) > 0) continue;
    std::string names;
    for (const SourceInput& input : inputs) names += (names.empty() ? "" : ", ") + quote(input.name);
    throw Error(fmt::format("--shape names {}, which is not an input", quote(name)), "the inputs are " + names);
  }
  std::vector<ValueId> values;
  Names seen;
  for (const SourceInput& input : inputs) {
    if (!seen.insert(input.name).second) fail("two inputs are named {}", quote(input.name));
    const auto given = options.shapes.find(input.name);
    if (given == options.shapes.end() && !input.shape) {
      throw Error(fmt::format("the input {} declares no shape", quote(input.name)),
                  fmt::format("give it one, such as --shape {}=1x3x224x224", shown(input.name)));
    }
    const Shape& shape = given == options.shapes.end() ? *input.shape : given->second;
    if (input.shape && shape.size() != input.shape->size()) {
      fail("the input {} is {}, so --shape cannot make it {}", quote(input.name), to_string(*input.shape),
           to_string(shape));
    }
    values.push_back(b.input(input.name, {input.dtype, shape}));
  }
  return values;
}

void refuse_operators(std::span<const SourceNode* const> nodes, std::span<const std::string> cut) {
  std::map<std::string, std::vector<const SourceNode*>> by_type;
  for (const SourceNode* node : nodes) by_type[shown(node->type)].push_back(node);
  size_t width = 0;
  for (const auto& [type, group] : by_type) width = std::max(width, type.size());
  std::string message =
      fmt::format("it uses {} operator{} that Avocet cannot convert", by_type.size(), by_type.size() == 1 ? "" : "s");
  for (const auto& [type, group] : by_type) {
    message += fmt::format("\n  {:{}}  {} {} {}", type, width, group.size(),
                           group.size() == 1 ? "node," : "nodes, first", quote(group[0]->name));
  }
  constexpr size_t kLongestHint = 12;
  if (cut.empty() || cut.size() > kLongestHint) throw Error(message, "avocet ops lists the supported operators");
  std::string hint = fmt::format("to convert the part before {}, add", nodes.size() == 1 ? "it" : "them");
  for (const std::string& name : cut) hint += " --output " + shown(name);
  throw Error(message, hint);
}

Graph lower_graph(const SourceGraph& source, const OperatorTable& table, const converter::ImportOptions& options) {
  const std::vector<std::string>& outputs = options.outputs.empty() ? source.outputs : options.outputs;
  require(!outputs.empty(), "it has no outputs");
  Names live(outputs.begin(), outputs.end());
  require(live.size() == outputs.size(), "an output is named twice");
  Schedule schedule(table);
  const Steps steps = schedule.needed_steps(source.nodes, live);
  check_supported(source, schedule, steps);

  // A part of a model takes only the inputs that it reads.
  std::vector<SourceInput> inputs = source.inputs;
  std::erase_if(inputs, [&](const SourceInput& input) {
    return !options.outputs.empty() && !live.contains(input.name) && !options.shapes.contains(input.name);
  });
  std::vector<SourceInput> with_sides = inputs;
  for (const SourceInput& input : inputs) std::ranges::copy(input.sides, std::back_inserter(with_sides));
  Builder b = make_builder();
  Environment environment(b, source, schedule);
  const std::vector<ValueId> values = add_inputs(b, with_sides, options);
  size_t next_side = inputs.size();
  for (size_t i = 0; i < inputs.size(); ++i) {
    Variable input = source.adapt_input ? source.adapt_input(b, values[i]) : values[i];
    while (input.sides.size() < inputs[i].sides.size()) input.sides.emplace_back(values[next_side++]);
    environment.define(inputs[i].name, std::move(input));
  }
  environment.lower(steps);
  for (const std::string& name : outputs) {
    const Variable output = environment[name];
    with_context("output " + quote(name), [&] {
      if (source.add_output) return source.add_output(b, name, output);
      b.output(name, output.tensor());
    });
  }
  Graph graph = std::move(b).finish();
  drop_unread_inputs(graph, inputs.size());
  return graph;
}

}  // namespace avocet::importers
