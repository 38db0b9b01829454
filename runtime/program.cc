#include "runtime/program.h"

#include "drivers/reference/reference.h"
#include "graph/builder.h"

namespace avocet {
namespace {

// A specialised graph, divided at the first sizes that depend on data.
struct Cut {
  std::vector<const Node*> head;
  std::vector<const Node*> controls;
  std::vector<const Node*> rest;
  std::vector<ValueId> head_outputs;
  std::vector<ValueId> rest_inputs;
  std::vector<bool> rest_input_is_size;
};

Cut cut(const Graph& graph) {
  enum class Part { kHead, kControl, kRest };
  std::vector<Part> made_in(graph.values.size(), Part::kHead);
  std::vector<bool> read_by_control(graph.values.size());
  std::vector<bool> read_by_rest(graph.values.size());
  std::vector<bool> is_size(graph.values.size());
  Cut result;
  for (const Node& node : graph.nodes) {
    Part part = node.regions.empty() ? Part::kHead : Part::kControl;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      const bool open_size = is_size_operand(node.op, i) && graph.constant(input) == nullptr;
      if (open_size) is_size[input] = true;
      if (open_size || made_in[input] != Part::kHead) part = Part::kRest;
    }
    for (const ValueId output : node.outputs) made_in[output] = part;
    (part == Part::kHead ? result.head : part == Part::kControl ? result.controls : result.rest).push_back(&node);
    if (part == Part::kHead) continue;
    for (const ValueId input : node.inputs) (part == Part::kControl ? read_by_control : read_by_rest)[input] = true;
  }
  for (const Port& port : graph.outputs) read_by_rest[port.value] = true;

  for (ValueId value = 0; value < graph.values.size(); ++value) {
    if (graph.constant(value) != nullptr || made_in[value] == Part::kRest) continue;
    if (made_in[value] == Part::kHead && (read_by_control[value] || read_by_rest[value]))
      result.head_outputs.push_back(value);
    if (read_by_rest[value]) {
      result.rest_inputs.push_back(value);
      result.rest_input_is_size.push_back(is_size[value]);
    }
  }
  return result;
}

std::vector<ValueId> values_of(std::span<const Port> ports) {
  std::vector<ValueId> values(ports.size());
  std::ranges::transform(ports, values.begin(), &Port::value);
  return values;
}

int64_t single_value(const Tensor& tensor) { return tensor.to_integers().at(0); }

std::vector<Tensor> run_loop(const Program& body, std::span<const Tensor> operands, Request& request) {
  const int64_t most = single_value(operands[0]);
  bool again = single_value(operands[1]) != 0;
  // The condition's place becomes the iteration's, so the body's results line up with its inputs.
  std::vector<Tensor> state(operands.begin() + 1, operands.end());
  for (int64_t iteration = 0; again && iteration < most; ++iteration) {
    require(iteration < kMaxLoopIterations, "a loop exceeds the limit of {} iterations", kMaxLoopIterations);
    check_deadline(request.deadline);
    state[0] = Tensor::of<int64_t>({}, {iteration});
    std::ranges::move(body.run(state, request), state.begin());
    again = single_value(state[0]) != 0;
  }
  return {state.begin() + 1, state.begin() + std::ssize(body.graph().outputs)};
}

void check_input_count(const Graph& graph, size_t count) {
  if (count == graph.inputs.size()) return;
  throw InvalidInput(fmt::format("the model takes {} inputs, but {} were given", graph.inputs.size(), count));
}

void check_input(const Graph& graph, size_t index, DType dtype, const Shape& shape) {
  const Port& port = graph.inputs[index];
  const TensorType& wanted = graph.type(port.value);
  if (dtype == wanted.dtype && is_static(shape) && compatible(shape, wanted.shape)) return;
  throw InvalidInput(fmt::format("input {} must be {}, not {}", quote(port.name), to_string(wanted),
                                 to_string(TensorType{dtype, shape})));
}

}  // namespace

class Program::Plan {
 public:
  Plan(Graph graph, const Backend& backend, int depth) : graph_(std::move(graph)), cut_(cut(graph_)) {
    if (cut_.head.size() == graph_.nodes.size()) {
      head_.emplace(graph_, backend);
      return;
    }
    head_.emplace(extract(graph_, cut_.head, values_of(graph_.inputs), cut_.head_outputs), backend);
    for (const Node* control : cut_.controls) {
      for (const Graph& region : control->regions)
        regions_[control].emplace_back(region, backend, std::vector<bool>(), depth + 1);
    }
    rest_.emplace(extract(graph_, cut_.rest, cut_.rest_inputs, values_of(graph_.outputs)), backend,
                  cut_.rest_input_is_size, depth + 1);
  }

  std::vector<Tensor> run(std::span<const Tensor> inputs, Request& request) const {
    std::vector<Tensor> results = head_->run(inputs, request);
    if (!rest_) return results;

    std::unordered_map<ValueId, Tensor> known;
    const auto keep = [&](std::span<const ValueId> values, std::vector<Tensor> tensors) {
      for (size_t i = 0; i < values.size(); ++i) known[values[i]] = std::move(tensors[i]);
    };
    const auto collect = [&](std::span<const ValueId> values) {
      std::vector<Tensor> tensors;
      for (const ValueId value : values)
        tensors.push_back(graph_.constant(value) != nullptr ? *graph_.constant(value) : known.at(value));
      return tensors;
    };
    keep(cut_.head_outputs, std::move(results));
    for (const Node* control : cut_.controls) {
      const std::vector<Tensor> operands = collect(control->inputs);
      const std::deque<Program>& regions = regions_.at(control);
      keep(control->outputs, with_context(describe(*control), [&] {
             if (control->as<Loop>() != nullptr) return run_loop(regions[0], operands, request);
             return regions[single_value(operands[0]) != 0 ? 0 : 1].run(std::span(operands).subspan(1), request);
           }));
    }
    return rest_->run(collect(cut_.rest_inputs), request);
  }

  PlanSummary summarise(const Driver& host) const {
    PlanSummary summary = head_->summarise();
    for (const auto* nodes : {&cut_.controls, &cut_.rest}) {
      for (const Node* node : *nodes) {
        summary.layers.push_back({node->name, describe(node->op), graph_.type(node->outputs[0]),
                                  std::string(host.name()),
                                  "it depends on the data, so it is placed only when it runs"});
      }
    }
    for (const Value& value : graph_.values)
      summary.weight_bytes += value.constant ? value.constant->bytes().size() : 0;
    return summary;
  }

 private:
  Graph graph_;
  Cut cut_;
  std::optional<Stage> head_;
  std::map<const Node*, std::deque<Program>> regions_;
  std::optional<Program> rest_;
};

Program::Program(Graph graph, const Backend& backend, std::vector<bool> is_size, int depth)
    : graph_(std::move(graph)), backend_(backend), is_size_(std::move(is_size)), depth_(depth) {
  require(depth < kMaxStages, "the model has more than {} sizes in a row that depend on its data", kMaxStages);
  is_size_.resize(graph_.inputs.size());
}

std::shared_ptr<const Program::Plan> Program::make_plan(std::span<const Shape> shapes, const Values& values) const {
  Graph specialised;
  try {
    specialised = specialise(graph_, shapes, reference::evaluate, values);
  } catch (const Error& error) {
    throw InvalidInput(fmt::format("the model cannot take inputs of this size: {}", error.what()));
  }
  return std::make_shared<const Plan>(std::move(specialised), backend_, depth_);
}

std::shared_ptr<const Program::Plan> Program::plan_for(const ShapeOfInput& shape_of,
                                                       std::span<const Tensor> inputs) const {
  const auto suits = [&](const CachedPlan& cached) {
    for (size_t i = 0; i < is_size_.size(); ++i) {
      if (is_size_[i] ? !identical(*cached.values[i], inputs[i]) : cached.shapes[i] != shape_of(i)) return false;
    }
    return true;
  };
  const std::lock_guard lock(mutex_);
  if (const auto found = std::ranges::find_if(plans_, suits); found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
    return found->plan;
  }
  CachedPlan cached;
  for (size_t i = 0; i < is_size_.size(); ++i) {
    cached.shapes.push_back(shape_of(i));
    cached.values.push_back(is_size_[i] ? std::optional(inputs[i].clone()) : std::nullopt);
  }
  cached.plan = make_plan(cached.shapes, cached.values);
  if (plans_.size() == kMaxCachedPlans) plans_.pop_back();
  return plans_.emplace_front(std::move(cached)).plan;
}

std::vector<Tensor> Program::run(std::span<const Tensor> inputs, Request& request) const {
  check_input_count(graph_, inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) check_input(graph_, i, inputs[i].dtype(), inputs[i].shape());
  return plan_for([&](size_t i) -> const Shape& { return inputs[i].shape(); }, inputs)->run(inputs, request);
}

PlanSummary Program::summarise(std::span<const Shape> shapes) const {
  check_input_count(graph_, shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i)
    check_input(graph_, i, graph_.type(graph_.inputs[i].value).dtype, shapes[i]);
  return plan_for([&](size_t i) -> const Shape& { return shapes[i]; }, {})->summarise(*backend_.host);
}

}  // namespace avocet
