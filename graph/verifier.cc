#include "graph/verifier.h"

#include <set>

#include "base/error.h"
#include "base/softmax.h"
#include "graph/shape_rules.h"

namespace avocet {
namespace {

// Bounds each channel's sum for any input of at most this magnitude, and any order of addition.
void verify_sums(const Tensor& weights, const Tensor& bias, int64_t input) {
  const auto biases = bias.elements<int32_t>();
  const size_t depth = weights.size() / biases.size();
  for (size_t channel = 0; channel < biases.size(); ++channel) {
    int64_t magnitude = 0;
    int largest = 0;
    for (const int8_t weight : weights.elements<int8_t>().subspan(channel * depth, depth)) {
      magnitude += std::abs(weight);
      largest = std::max(largest, std::abs(weight));
    }
    require(largest <= kMaxWeight, "channel {} has a weight of -128", channel);
    require(std::abs(int64_t{biases[channel]}) + input * magnitude <= std::numeric_limits<int32_t>::max(),
            "the sum of channel {} may not fit 32 bits", channel);
  }
}

void verify_arithmetic(const Graph& graph, const Node& node) {
  const Requantize* requantize = requantize_of(node.op);
  if (requantize == nullptr) return;
  const auto* binary = node.as<Binary>();
  const bool is_add = binary != nullptr && binary->kind != BinaryKind::kMul;
  for (const Rescale r : requantize->rescales) {
    const bool valid = is_add ? r.multiplier >= 0 && r.multiplier < (1 << kMultiplierBits) && r.shift >= kMinShift &&
                                    r.shift <= kMaxAddShift && r.shift == requantize->rescales[0].shift
                              : fits_one_dsp(r);
    require(valid, "the rescale {} / 2^{} is out of range", r.multiplier, r.shift);
  }
  if (const auto* softmax = node.as<Softmax>()) {
    const std::vector<int32_t>& table = softmax->exponentials;
    require(table.size() == kTopLevel + 1 && table[0] == kExponentialOne && table.back() >= 0 &&
                std::ranges::is_sorted(table, std::greater<>()),
            "it needs {} exponentials that fall from {} toward zero", kTopLevel + 1, kExponentialOne);
  }
  if (is_convolution(node)) {
    verify_sums(*graph.constant(node.inputs[1]), *graph.constant(node.inputs[2]),
                node.as<Conv>() != nullptr ? 128 : 255);
  }
}

void verify_names(std::span<const Port> ports, std::string_view kind) {
  std::set<std::string_view> names;
  for (const Port& port : ports) {
    if (!names.insert(port.name).second) fail("two {} are named {}", kind, quote(port.name));
  }
}

class Verifier {
 public:
  Verifier(const Graph& graph, int depth) : graph_(graph), depth_(depth), defined_(graph.values.size()) {}

  void run() {
    require(depth_ <= kMaxRegionDepth, "regions are nested more than {} deep", kMaxRegionDepth);
    for (ValueId id = 0; id < graph_.values.size(); ++id) {
      check_type(graph_.type(id));
      if (const Tensor* constant = graph_.constant(id)) {
        require(constant->type() == graph_.type(id), "constant {} does not have its value's type", id);
        define(id);
      }
    }
    for (const Port& port : graph_.inputs) define(port.value);
    for (const Node& node : graph_.nodes) with_context(describe(node), [&] { verify_node(node); });
    for (const Port& port : graph_.outputs) use(port.value);
  }

 private:
  void define(ValueId id) {
    require(id < defined_.size() && !defined_[id], "value {} does not exist, or is defined twice", id);
    defined_[id] = true;
  }

  void use(ValueId id) const {
    require(id < defined_.size() && defined_[id], "value {} is used before it is defined", id);
  }

  void verify_node(const Node& node) {
    std::vector<Operand> operands;
    for (const ValueId id : node.inputs) {
      use(id);
      operands.push_back({&graph_.type(id), graph_.constant(id)});
    }
    for (const Graph& region : node.regions) Verifier(region, depth_ + 1).run();
    const std::vector<TensorType> types = infer_types(node.op, operands, node.regions);
    require(types.size() == node.outputs.size(), "it has {} results, not {}", types.size(), node.outputs.size());
    for (size_t i = 0; i < types.size(); ++i) {
      define(node.outputs[i]);
      // A declared shape may know more than the rule. Nothing runs on it: specialise() infers every shape again.
      const TensorType& declared = graph_.type(node.outputs[i]);
      if (declared.dtype != types[i].dtype || declared.quantization != types[i].quantization ||
          !compatible(declared.shape, types[i].shape)) {
        fail("it gives {}, which is not the declared {}", to_string(types[i]), to_string(declared));
      }
    }
    verify_arithmetic(graph_, node);
  }

  const Graph& graph_;
  int depth_;
  std::vector<bool> defined_;
};

}  // namespace

void verify(const Graph& graph) {
  verify_names(graph.inputs, "inputs");
  verify_names(graph.outputs, "outputs");
  Verifier(graph, 0).run();
}

}  // namespace avocet
