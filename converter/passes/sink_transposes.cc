// A Transpose is not copied but remembered: each old value is a new one with a *layout*, the permutation that is still
// owed to it. Nodes that can work in any layout pass the debt on, and the others settle it.
#include <set>

#include "converter/passes/dimensions.h"
#include "converter/passes/float_weights.h"
#include "converter/passes/passes.h"

namespace avocet::converter {
namespace {

// Axis i of the old value is axis layout[i] of the new one.
using Layout = Shape;

Shape invert(std::span<const int64_t> permutation) {
  Shape inverse(permutation.size());
  for (size_t i = 0; i < permutation.size(); ++i) inverse[permutation[i]] = static_cast<int64_t>(i);
  return inverse;
}

Layout without_axes(const Layout& layout, const Shape& axes) {
  Layout result;
  for (int64_t axis = 0; axis < std::ssize(layout); ++axis) {
    if (std::ranges::count(axes, axis) > 0) continue;
    result.push_back(layout[axis] - std::ranges::count_if(axes, [&](int64_t a) { return layout[a] < layout[axis]; }));
  }
  return result;
}

// How many leading operands share their layout with the result, in a node that can work in any layout.
size_t free_operands(const Graph& graph, const Node& node) {
  if (is_any<Binary, Compare, Select, Concat>(node)) return node.inputs.size();
  if (const auto* quantize = node.as<Quantize>()) return quantize->result.is_per_tensor() ? 1 : 0;
  if (is_any<Gather>(node)) return graph.type(node.inputs[1]).rank() <= 1 ? 1 : 0;
  return is_any<Unary, Clamp, Cast, Table, Dequantize, Softmax, Slice, Pad, Reduce, ArgReduce, Normalize>(node) ? 1 : 0;
}

// For each value, the layout in which no later node would need a transpose. Nothing where its readers disagree.
std::vector<std::optional<Layout>> wanted_layouts(const Graph& graph) {
  std::vector<std::optional<Layout>> wanted(graph.values.size());
  std::vector<bool> asked(graph.values.size());
  const auto ask = [&](ValueId value, const std::optional<Layout>& layout) {
    wanted[value] = !asked[value] || wanted[value] == layout ? layout : std::nullopt;
    asked[value] = true;
  };
  const auto ask_plain = [&](ValueId value) { ask(value, count_up(graph.type(value).rank())); };
  for (const Port& port : graph.outputs) ask_plain(port.value);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (is_any<ShapeOf>(*node)) continue;
    if (const auto* transpose = node->as<Transpose>()) {
      const std::optional<Layout>& after = wanted[node->outputs[0]];
      ask(node->inputs[0], after ? std::optional(permute(*after, invert(transpose->permutation))) : std::nullopt);
      continue;
    }
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const ValueId input = node->inputs[i];
      if (i < free_operands(graph, *node) && graph.type(input).rank() == graph.type(node->outputs[0]).rank()) {
        ask(input, wanted[node->outputs[0]]);
      } else {
        ask_plain(input);
      }
    }
  }
  return wanted;
}

// The layout of a Reshape's result that lets it work on an operand in `layout` without moving an element. There is one
// if each run of axes that it joins or splits lies together, and in order.
std::optional<Layout> reshaped_layout(const Shape& from, const Layout& layout, const Shape& to) {
  const auto long_axes = [](const Shape& shape) {
    Shape axes = count_up(std::ssize(shape));
    std::erase_if(axes, [&](int64_t axis) { return shape[axis] == 1; });
    return axes;
  };
  const Shape from_axes = long_axes(from);
  const Shape to_axes = long_axes(to);
  const Shape from_sizes = permute(from, from_axes);
  const Shape to_sizes = permute(to, to_axes);
  Shape unit_axes = count_up(std::ssize(from));
  std::erase_if(unit_axes, [&](int64_t axis) { return from[axis] != 1; });
  const Layout places = without_axes(layout, unit_axes);
  if (places.empty() || to_axes.empty()) return std::nullopt;

  // The operand falls into runs of axes that lie together. Each must end where an axis of the result ends.
  std::vector<std::pair<int64_t, int64_t>> order;  // where a result axis's run lies, and that axis
  size_t taken = 0;
  for (size_t first = 0, end = 1; end <= places.size(); ++end) {
    if (end < places.size() && places[end] == places[end - 1] + 1) continue;
    const auto ends_here = [&] {
      if (end == places.size()) return taken == to_sizes.size();
      return same_count(std::span(from_sizes).first(end), std::span(to_sizes).first(taken)) ||
             same_count(std::span(from_sizes).subspan(end), std::span(to_sizes).subspan(taken));
    };
    while (!ends_here()) {
      if (taken == to_axes.size()) return std::nullopt;
      order.emplace_back(places[first], to_axes[taken++]);
    }
    first = end;
  }
  std::ranges::sort(order);
  Layout result = count_up(std::ssize(to));
  for (size_t i = 0; i < order.size(); ++i) result[order[i].second] = to_axes[i];
  return result;
}

class Sinker {
 public:
  explicit Sinker(const Graph& graph)
      : graph_(graph),
        uses_(graph),
        shapes_(symbolic_shapes(graph)),
        wanted_(wanted_layouts(graph)),
        rewriter_(graph, fold_constants),
        b_(rewriter_.builder()) {
    for (const Value& value : graph.values) layouts_.push_back(count_up(value.type.rank()));
  }

  Graph run() && {
    // Transposing an input at once lets whatever precedes the first convolution share that one's layout.
    for (const Port& port : graph_.inputs) {
      b_.set_name(port.name);
      if (const std::optional<Layout>& layout = wanted_[port.value])
        define(port.value, in(port.value, *layout), *layout);
    }
    for (const Node& node : graph_.nodes) {
      b_.set_name(node.name);
      if (!sink(node)) settle(node);
    }
    for (const Port& port : graph_.outputs) {
      b_.set_name(port.name);
      b_.output(port.name, plain(port.value));
    }
    return std::move(b_).finish();
  }

 private:
  void define(ValueId old, ValueId value, Layout layout) {
    rewriter_.replace(old, value);
    layouts_[old] = std::move(layout);
  }

  bool owes(ValueId old) const { return !std::ranges::is_sorted(layouts_[old]); }
  Shape stored_shape(ValueId old) const { return permute(shapes_[old], invert(layouts_[old])); }

  // The old value in a layout of its own rank. Equal transposes are left to merge_common().
  ValueId in(ValueId old, const Layout& layout) {
    return b_.add(Transpose{permute(layouts_[old], invert(layout))}, {rewriter_[old]});
  }

  ValueId plain(ValueId old) { return in(old, count_up(graph_.type(old).rank())); }

  // The same for an operand that may be broadcast from a lower rank.
  std::optional<ValueId> broadcast_in(ValueId old, const Layout& layout) {
    Shape shape = shapes_[old];
    if (shape.size() == layout.size()) return in(old, layout);
    if (same_count(shape, {})) return rewriter_[old];
    shape.insert(shape.begin(), layout.size() - shape.size(), 1);
    const std::optional<Shape> sizes = constant_sizes(shapes_[old], shape);
    if (!sizes) return std::nullopt;
    return b_.add(Transpose{invert(layout)}, {b_.add(Reshape{}, {plain(old), b_.integers(*sizes)})});
  }

  void settle(const Node& node) {
    std::vector<ValueId> operands;
    operands.reserve(node.inputs.size());
    for (const ValueId input : node.inputs) operands.push_back(plain(input));
    if (const auto columns = column_orders_.find(node.inputs[0]); columns != column_orders_.end()) {
      operands[1] = b_.add(Gather{1}, {operands[1], columns->second});
    }
    const std::vector<ValueId> results = b_.add_node(node.op, std::move(operands), node.regions);
    for (size_t i = 0; i < results.size(); ++i) rewriter_.replace(node.outputs[i], results[i]);
  }

  bool sink(const Node& node) {
    const ValueId x = node.inputs[0];
    if (const auto* transpose = node.as<Transpose>()) {
      define(node.outputs[0], rewriter_[x], permute(layouts_[x], transpose->permutation));
      return true;
    }
    if (is_any<ShapeOf>(node) && owes(x)) {
      const ValueId stored = b_.add(ShapeOf{}, {rewriter_[x]});
      rewriter_.replace(node.outputs[0], b_.add(Gather{0}, {stored, b_.integers(layouts_[x])}));
      return true;
    }
    if (is_any<Reshape>(node)) return owes(x) && (sink_reshape(node) || sink_flatten(node));
    const size_t count = free_operands(graph_, node);
    if (count == 0) return false;
    const Layout layout = count == 1 ? layouts_[x] : cheapest_layout(node);
    return !std::ranges::is_sorted(layout) && sink_in(node, count, layout);
  }

  // Of the operands' layouts, the one that leaves the fewest tensors to be moved.
  Layout cheapest_layout(const Node& node) const {
    const ValueId result = node.outputs[0];
    const auto differ = [&](ValueId value, const Layout& a, const Layout& b) {
      return !moves_only_unit_axes(permute(shapes_[value], invert(a)), permute(a, invert(b)));
    };
    const auto cost = [&](const Layout& layout) {
      int64_t moves = wanted_[result] && differ(result, layout, *wanted_[result]) ? 1 : 0;
      for (const ValueId input : node.inputs) {
        if (graph_.constant(input) != nullptr || layouts_[input].size() != layout.size()) continue;
        moves += differ(input, layouts_[input], layout) ? 1 : 0;
      }
      // A tie goes to a transposed layout, as the next convolution is likely to want it.
      return std::pair(moves, std::ranges::is_sorted(layout));
    };
    std::set<Layout> candidates{layouts_[result]};
    for (const ValueId input : node.inputs) {
      if (layouts_[input].size() == layouts_[result].size()) candidates.insert(layouts_[input]);
    }
    return *std::ranges::min_element(candidates, {}, cost);
  }

  bool sink_in(const Node& node, size_t count, Layout layout) {
    std::vector<ValueId> operands;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<ValueId> operand = i < count ? broadcast_in(node.inputs[i], layout) : plain(node.inputs[i]);
      if (!operand) return false;
      operands.push_back(*operand);
    }
    Op op = node.op;
    Shape dropped;
    if (auto* concat = std::get_if<Concat>(&op)) {
      concat->axis = layout[concat->axis];
    } else if (auto* softmax = std::get_if<Softmax>(&op)) {
      softmax->axis = layout[softmax->axis];
    } else if (auto* search = std::get_if<ArgReduce>(&op)) {
      search->axis = layout[search->axis];
    } else if (auto* normalize = std::get_if<Normalize>(&op)) {
      normalize->axes = permute(layout, normalize->axes);
      std::ranges::sort(normalize->axes);
    } else if (auto* slice = std::get_if<Slice>(&op)) {
      slice->axes = permute(layout, slice->axes);
    } else if (auto* gather = std::get_if<Gather>(&op)) {
      if (graph_.type(node.inputs[1]).rank() == 0) dropped = {gather->axis};
      gather->axis = layout[gather->axis];
    } else if (auto* reduce = std::get_if<Reduce>(&op)) {
      if (!reduce->keep_axes) dropped = reduce->axes;
      reduce->axes = permute(layout, reduce->axes);
      std::ranges::sort(reduce->axes);
    } else if (is_any<Pad>(node)) {
      Shape order = invert(layout);
      for (const int64_t axis : invert(layout)) order.push_back(axis + std::ssize(layout));
      operands[1] = b_.add(Gather{0}, {operands[1], b_.integers(order)});
    }
    define(node.outputs[0], b_.add(std::move(op), std::move(operands)), without_axes(layout, dropped));
    return true;
  }

  bool reshape_stored(const Node& node, const Layout& layout) {
    const ValueId x = node.inputs[0];
    const auto sizes = constant_sizes(stored_shape(x), permute(shapes_[node.outputs[0]], invert(layout)));
    if (sizes) define(node.outputs[0], b_.add(Reshape{}, {rewriter_[x], b_.integers(*sizes)}), layout);
    return sizes.has_value();
  }

  bool sink_reshape(const Node& node) {
    const ValueId x = node.inputs[0];
    const std::optional<Layout> layout = reshaped_layout(shapes_[x], layouts_[x], shapes_[node.outputs[0]]);
    return layout && reshape_stored(node, *layout);
  }

  // Fully connected layers take their input in any order, if their weights' columns are reordered to match.
  bool sink_flatten(const Node& node) {
    const ValueId x = node.inputs[0];
    const ValueId flat = node.outputs[0];
    const auto is_fully_connected = [&](const Node* reader) {
      return is_any<Conv>(*reader) && has_float_weights(graph_, *reader) && reader->as<Conv>()->groups == 1;
    };
    Shape item = stored_shape(x);
    item[0] = 1;
    if (shapes_[flat].size() != 2 || layouts_[x][0] != 0 || std::ranges::any_of(item, is_symbol) ||
        shapes_[flat][1] != element_count(item) || uses_.is_output[flat] ||
        !std::ranges::all_of(uses_.readers[flat], is_fully_connected) || !reshape_stored(node, {0, 1})) {
      return false;
    }
    const int64_t columns = element_count(item);
    const ValueId order = b_.constant(Tensor::of(permute(item, layouts_[x]), count_up(columns)));
    column_orders_[flat] = b_.add(Reshape{}, {b_.add(Transpose{invert(layouts_[x])}, {order}), b_.integers({columns})});
    return true;
  }

  const Graph& graph_;
  Uses uses_;
  std::vector<Shape> shapes_;
  std::vector<std::optional<Layout>> wanted_;
  Rewriter rewriter_;
  Builder& b_;
  std::vector<Layout> layouts_;
  std::unordered_map<ValueId, ValueId> column_orders_;  // for flattened values, the old column of each new one
};

}  // namespace

Graph sink_transposes(const Graph& graph) { return Sinker(graph).run(); }

}  // namespace avocet::converter
