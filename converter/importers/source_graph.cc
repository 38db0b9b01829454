#include "converter/importers/source_graph.h"

#include <unordered_set>

#include "base/error.h"
#include "drivers/reference/reference.h"

namespace avocet::importers {
namespace {

using Names = std::unordered_set<std::string_view>;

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

// The nodes that `live` depends on. It is left with the tensors that they read and do not make.
std::vector<Step> needed_steps(const SourceGraph& source, const OperatorTable& table, Names& live) {
  std::vector<Step> steps;
  for (auto node = source.nodes.rbegin(); node != source.nodes.rend(); ++node) {
    const auto found = table.find(node->type);
    const Operator* op = found == table.end() ? nullptr : &found->second;
    size_t wanted = 0;
    for (const Argument* output : filled_outputs(*node, op)) wanted += live.erase(output->tensor);
    if (wanted == 0) continue;
    for (const Argument& input : node->inputs) {
      if (!input.tensor.empty()) live.insert(input.tensor);
    }
    steps.push_back({&*node, op});
  }
  std::ranges::reverse(steps);
  return steps;
}

void check_supported(const SourceGraph& source, std::span<const Step> steps) {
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
    const bool is_lost = op == nullptr || reads(lost);
    const bool varies = reads(inputs) || reads(convertible);
    if (op == nullptr) unsupported.push_back(node);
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

// The value that each of the source's names holds now.
class Environment {
 public:
  Environment(Builder& b, const SourceGraph& source) : b_(b), source_(source) {}

  void define(const std::string& name, ValueId value) { values_[name] = value; }

  ValueId operator[](const std::string& name) {
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    if (const auto found = withheld_.find(name); found != withheld_.end()) {
      fail("the output {} of {} is not supported", quote(name), describe(*found->second));
    }
    std::optional<Tensor> weights = source_.find_weights(name);
    if (!weights) fail("the model does not define the tensor {}", quote(name));
    return values_[name] = b_.constant(std::move(*weights));
  }

  void lower(const SourceNode& node, const Operator& op) {
    std::vector<std::optional<ValueId>> operands;
    operands.reserve(node.inputs.size());
    for (const Argument& input : node.inputs) {
      operands.push_back(input.tensor.empty() ? std::nullopt : std::optional((*this)[input.tensor]));
    }
    b_.set_name(node.name);
    Operation operation(node, std::move(operands), source_.version);
    const std::vector<ValueId> results = op.lower(b_, operation).values;
    operation.check_all_read(op.harmless);
    operation.check_inputs_read();

    const std::vector<const Argument*> outputs = filled_outputs(node, &op);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Argument& output = *outputs[i];
      if (i >= results.size()) {
        values_.erase(output.tensor);
        withheld_[output.tensor] = &node;
      } else if (output.scalar_is_list && b_.type(results[i]).rank() == 0) {
        define(output.tensor, b_.add(Reshape{}, {results[i], b_.integers({1})}));
      } else {
        define(output.tensor, results[i]);
      }
    }
  }

 private:
  Builder& b_;
  const SourceGraph& source_;
  std::unordered_map<std::string_view, ValueId> values_;
  std::unordered_map<std::string_view, const SourceNode*> withheld_;
};

}  // namespace

Operation::Operation(const SourceNode& node, std::vector<std::optional<ValueId>> values, int64_t version)
    : Attributes(node.attributes),
      node_(node),
      values_(std::move(values)),
      was_read_(values_.size()),
      version_(version) {}

std::optional<ValueId> Operation::optional_input(size_t position) {
  if (position >= values_.size()) return std::nullopt;
  was_read_[position] = true;
  return values_[position];
}

ValueId Operation::input(size_t position) {
  const std::optional<ValueId> value = optional_input(position);
  require(value.has_value(), "its input {} is missing", position);
  return *value;
}

std::vector<ValueId> Operation::inputs(std::string_view slot) {
  std::vector<ValueId> values;
  for (size_t i = 0; i < values_.size(); ++i) {
    if (node_.inputs[i].slot == slot) values.push_back(input(i));
  }
  return values;
}

std::optional<ValueId> Operation::optional_input(std::string_view slot) {
  const std::vector<ValueId> values = inputs(slot);
  require(values.size() <= 1, "its input {} must be one tensor", slot);
  return values.empty() ? std::nullopt : std::optional(values[0]);
}

ValueId Operation::input(std::string_view slot) {
  const std::optional<ValueId> value = optional_input(slot);
  require(value.has_value(), "its input {} is missing", slot);
  return *value;
}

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
  bool is_quantised = false;
  for (const auto& [type, group] : by_type) {
    width = std::max(width, type.size());
    is_quantised = is_quantised || type.find("uantize") != std::string::npos;
  }
  std::string message =
      fmt::format("it {}uses {} operator{} that Avocet cannot convert",
                  is_quantised ? "is already quantised, and " : "", by_type.size(), by_type.size() == 1 ? "" : "s");
  for (const auto& [type, group] : by_type) {
    message += fmt::format("\n  {:{}}  {} {} {}", type, width, group.size(),
                           group.size() == 1 ? "node," : "nodes, first", quote(group[0]->name));
  }
  if (is_quantised) throw Error(message, "convert the float model instead, and quantise it with --calibrate");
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
  const std::vector<Step> steps = needed_steps(source, table, live);
  check_supported(source, steps);

  // A part of a model takes only the inputs that it reads.
  std::vector<SourceInput> inputs = source.inputs;
  std::erase_if(inputs, [&](const SourceInput& input) {
    return !options.outputs.empty() && !live.contains(input.name) && !options.shapes.contains(input.name);
  });
  Builder b = make_builder();
  Environment environment(b, source);
  const std::vector<ValueId> values = add_inputs(b, inputs, options);
  for (size_t i = 0; i < inputs.size(); ++i) environment.define(inputs[i].name, values[i]);
  for (const Step& step : steps) with_context(describe(*step.node), [&] { environment.lower(*step.node, *step.op); });
  for (const std::string& name : outputs) b.output(name, environment[name]);
  return std::move(b).finish();
}

}  // namespace avocet::importers
