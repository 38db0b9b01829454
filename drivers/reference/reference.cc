#include "drivers/reference/reference.h"

#include "drivers/reference/kernels.h"
#include "graph/shape_rules.h"

namespace avocet::reference {
namespace {

class ReferenceExecution : public Execution {
 public:
  explicit ReferenceExecution(const Graph& graph) : graph_(graph), uses_(graph) {}

  void start(const Invocation& invocation) override {
    std::vector<Tensor> tensors(graph_.values.size());
    for (size_t i = 0; i < graph_.inputs.size(); ++i) {
      const ValueId value = graph_.inputs[i].value;
      tensors[value] = Tensor::borrow(graph_.type(value), invocation.inputs[i]);
    }
    const auto tensor = [&](ValueId value) { return graph_.values[value].constant.value_or(tensors[value]); };
    for (const Node& node : graph_.nodes) {
      check_deadline(invocation.deadline);
      const Clock::time_point began = Clock::now();
      std::vector<Tensor> operands(node.inputs.size());
      std::ranges::transform(node.inputs, operands.begin(), tensor);
      std::vector<Tensor> results = with_context(describe(node), [&] { return evaluate(node.op, operands); });
      for (size_t i = 0; i < results.size(); ++i) tensors[node.outputs[i]] = std::move(results[i]);
      for (const ValueId value : node.inputs) {
        if (uses_.readers[value].back() == &node && !uses_.is_output[value]) tensors[value] = {};
      }
      if (invocation.profile != nullptr) {
        invocation.profile->push_back({node.name, describe(node.op), "reference", began, Clock::now() - began});
      }
    }
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      std::ranges::copy(tensor(graph_.outputs[i].value).bytes().span(), invocation.outputs[i]);
    }
  }

 private:
  const Graph& graph_;
  Uses uses_;
};

class ReferenceSegment : public Segment {
 public:
  explicit ReferenceSegment(Graph graph) : graph_(std::move(graph)) {}

  Estimate estimate() const override { return {}; }
  std::unique_ptr<Execution> instantiate() const override { return std::make_unique<ReferenceExecution>(graph_); }

 private:
  Graph graph_;
};

class ReferenceDriver : public Driver {
 public:
  std::string_view name() const override { return "reference"; }
  std::string refusal(const Graph& /*graph*/, const Node& /*node*/) const override { return {}; }
  std::unique_ptr<Segment> compile(Graph graph, WeightCache& /*cache*/) const override {
    return std::make_unique<ReferenceSegment>(std::move(graph));
  }
};

}  // namespace

std::vector<Tensor> evaluate(const Op& op, std::span<const Tensor> operands) {
  std::vector<Operand> known;
  for (const Tensor& operand : operands) known.push_back({&operand.type(), &operand});
  const TensorType result = infer_types(op, known).at(0);
  return std::visit(
      [&](const auto& primitive) -> std::vector<Tensor> {
        if constexpr (requires { compute(primitive, operands, result); }) {
          return {compute(primitive, operands, result)};
        } else {
          fail("{} is run by the runtime, not by a driver", primitive_name(op));
        }
      },
      op);
}

void run_node(const Graph& graph, const Node& node, std::span<const std::byte* const> operands,
              std::span<std::byte* const> results) {
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (size_t i = 0; i < operands.size(); ++i)
    tensors.push_back(Tensor::borrow(graph.type(node.inputs[i]), operands[i]));
  const std::vector<Tensor> computed = with_context(describe(node), [&] { return evaluate(node.op, tensors); });
  for (size_t i = 0; i < results.size(); ++i) std::ranges::copy(computed[i].bytes().span(), results[i]);
}

std::unique_ptr<Driver> make_driver() { return std::make_unique<ReferenceDriver>(); }

}  // namespace avocet::reference
