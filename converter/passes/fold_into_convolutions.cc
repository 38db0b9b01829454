#include "converter/passes/float_weights.h"
#include "converter/passes/passes.h"

namespace avocet::converter {
namespace {

// The largest pad that is folded. A Window's own limit is far higher, so sums of these stay within it.
constexpr int64_t kMaxFoldedPad = 1 << 10;

bool all_zero(const auto& list) {
  return std::ranges::all_of(list, [](auto entry) { return entry == 0; });
}

bool never_reads_padding(const Window& window) {
  return window.padding == Padding::kExplicit && window.rounding == WindowRounding::kFloor &&
         all_zero(window.pads_before) && all_zero(window.pads_after);
}

// Adds the node to the window's own padding, if it pads only spatial axes, and with zeros.
bool absorb_pad(const Graph& graph, const Node& node, Window& window) {
  const auto* pad = node.as<Pad>();
  if (pad == nullptr || pad->mode != PadMode::kConstant || pad->value != 0 ||
      graph.constant(node.inputs[1]) == nullptr || window.padding != Padding::kExplicit ||
      window.rounding != WindowRounding::kFloor) {
    return false;
  }
  const auto pads = graph.constant(node.inputs[1])->elements<int64_t>();
  const auto before = pads.first(pads.size() / 2);
  const auto after = pads.last(pads.size() / 2);
  if (!all_zero(std::array{before.front(), before.back(), after.front(), after.back()}) || std::ranges::min(pads) < 0 ||
      std::ranges::max(pads) > kMaxFoldedPad) {
    return false;
  }
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    window.pads_before[axis] += before[axis + 1];
    window.pads_after[axis] += after[axis + 1];
  }
  return true;
}

class ConvolutionFolder {
 public:
  explicit ConvolutionFolder(const Graph& graph)
      : graph_(graph), uses_(graph), rewriter_(graph, fold_constants), absorbed_(graph.values.size()) {}

  Graph run() && {
    for (const Node& node : graph_.nodes) {
      if (has_float_weights(graph_, node)) {
        fold(node);
      } else if (node.outputs.empty() || !absorbed_[node.outputs[0]]) {
        rewriter_.copy(node);
      }
    }
    return std::move(rewriter_).finish();
  }

 private:
  void fold(const Node& node) {
    Op op = node.op;
    std::optional<FloatWeights> changed;
    const auto weights = [&]() -> FloatWeights& { return changed ? *changed : changed.emplace(graph_, node); };

    ValueId input = node.inputs[0];
    Conv* conv = std::get_if<Conv>(&op);
    while (conv != nullptr && uses_.producer[input] != nullptr && !absorbed_[input]) {
      const Node& before = *uses_.producer[input];
      if (absorb_pad(graph_, before, conv->window)) {
        input = before.inputs[0];
        continue;
      }
      const std::optional<Affine> affine = match_affine(graph_, &before);
      if (!affine || uses_.only_reader(input) == nullptr) break;
      if (!all_zero(affine->shifts) && !never_reads_padding(conv->window)) break;
      weights().apply_before(*affine);
      input = affine->input;
    }

    ValueId output = node.outputs[0];
    while (const std::optional<Affine> affine = match_affine(graph_, uses_.only_reader(output))) {
      weights().apply_after(*affine);
      output = uses_.only_reader(output)->outputs[0];
      absorbed_[output] = true;
    }

    Builder& b = rewriter_.builder();
    b.set_name(node.name);
    const ValueId kernel = changed ? b.constant(changed->weights()) : rewriter_[node.inputs[1]];
    const ValueId bias = changed ? b.constant(changed->bias()) : rewriter_[node.inputs[2]];
    rewriter_.replace(output, b.add(std::move(op), {rewriter_[input], kernel, bias}));
  }

  const Graph& graph_;
  Uses uses_;
  Rewriter rewriter_;
  std::vector<bool> absorbed_;  // results that the convolution before them now gives
};

}  // namespace

Graph fold_into_convolutions(const Graph& graph) { return ConvolutionFolder(graph).run(); }

}  // namespace avocet::converter
