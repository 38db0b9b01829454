#include "converter/passes/dimensions.h"

#include <unordered_map>

#include "converter/passes/patterns.h"
#include "graph/geometry.h"

namespace avocet::converter {
namespace {

// An element of a size list about which nothing is known.
constexpr int64_t kUnknown = -2;

struct Count {
  explicit Count(std::span<const int64_t> shape) {
    for (const int64_t size : shape) {
      if (is_symbol(size)) {
        symbols.push_back(size);
      } else {
        factor *= static_cast<double>(size);
      }
    }
    std::ranges::sort(symbols);
  }
  bool operator==(const Count&) const = default;

  double factor = 1;
  Shape symbols;
};

// The dimension that a Reshape's -1 stands for, or kOpen.
int64_t remainder(std::span<const int64_t> from, std::span<const int64_t> others) {
  const Count have(from);
  const Count want(others);
  if (want.factor == 0 || !std::ranges::includes(have.symbols, want.symbols)) return kOpen;
  Shape left;
  std::ranges::set_difference(have.symbols, want.symbols, std::back_inserter(left));
  const double ratio = have.factor / want.factor;
  if (left.empty() && ratio == std::floor(ratio) && ratio <= kMaxElements) return static_cast<int64_t>(ratio);
  return left.size() == 1 && ratio == 1 ? left[0] : kOpen;
}

class Analysis {
 public:
  explicit Analysis(const Graph& graph) : graph_(graph), shapes_(graph.values.size()) {}

  std::vector<Shape> run() && {
    for (ValueId value = 0; value < graph_.values.size(); ++value) {
      if (graph_.constant(value) != nullptr) define(value, {});
    }
    for (const Port& port : graph_.inputs) define(port.value, {});
    for (const Node& node : graph_.nodes) {
      for (const ValueId output : node.outputs) define(output, node.outputs.size() == 1 ? inherited(node) : Shape{});
      if (node.outputs.size() == 1 && is_list(node.outputs[0])) lists_[node.outputs[0]] = traced(node);
    }
    return std::move(shapes_);
  }

 private:
  // Open axes take their entry of `known` if it has one, and a new symbol otherwise.
  void define(ValueId value, const Shape& known) {
    Shape& shape = shapes_[value] = graph_.type(value).shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == kOpen) shape[axis] = axis < known.size() && known[axis] >= 0 ? known[axis] : next_symbol_++;
    }
  }

  bool is_list(ValueId value) const {
    const TensorType& type = graph_.type(value);
    return (type.dtype == DType::kInt64 || type.dtype == DType::kInt32) && type.rank() <= 1 && is_static(type.shape) &&
           element_count(type.shape) <= 2 * kMaxRank;
  }

  Shape elements(ValueId value) const {
    if (const Tensor* constant = graph_.constant(value)) {
      Shape list = constant->to_integers();
      std::ranges::replace_if(list, [](int64_t element) { return element < -1 || element > kMaxElements; }, kUnknown);
      return list;
    }
    const auto found = lists_.find(value);
    return found != lists_.end() ? found->second : Shape(element_count(shapes_[value]), kUnknown);
  }

  Shape traced(const Node& node) const {
    if (is_any<ShapeOf>(node)) return shapes_[node.inputs[0]];
    if (!std::ranges::all_of(node.inputs, [&](ValueId input) { return is_list(input); })) {
      return elements(node.outputs[0]);
    }
    if (is_any<Cast, Reshape>(node)) return elements(node.inputs[0]);
    Shape list;
    if (is_any<Concat>(node)) {
      for (const ValueId input : node.inputs) std::ranges::copy(elements(input), std::back_inserter(list));
      return list;
    }
    const auto constant = [&](size_t operand) { return graph_.constant(node.inputs[operand]); };
    if (is_any<Gather>(node) && constant(1) != nullptr) {
      const Shape source = elements(node.inputs[0]);
      for (const int64_t index : constant(1)->to_integers()) {
        list.push_back(source.at(index < 0 ? index + std::ssize(source) : index));
      }
      return list;
    }
    const auto* slice = node.as<Slice>();
    if (slice != nullptr && slice->axes.size() == 1 && constant(1) != nullptr && constant(2) != nullptr) {
      const Shape source = elements(node.inputs[0]);
      const SliceAxis axis = resolve_slice(*slice, shapes_[node.inputs[0]], *constant(1), *constant(2))[0];
      for (int64_t i = 0; i < axis.count; ++i) list.push_back(source.at(axis.start + i * axis.step));
      return list;
    }
    return elements(node.outputs[0]);
  }

  Shape reshaped(const Node& node) const {
    const Shape& from = shapes_[node.inputs[0]];
    Shape to = elements(node.inputs[1]);
    for (size_t axis = 0; axis < to.size(); ++axis) {
      if (to[axis] == 0 && node.as<Reshape>()->copy_zeros) to[axis] = axis < from.size() ? from[axis] : kUnknown;
    }
    const auto is_missing = [](int64_t size) { return size < 0; };
    Shape others = to;
    if (std::erase_if(others, is_missing) == 1) *std::ranges::find_if(to, is_missing) = remainder(from, others);
    return to;
  }

  Shape broadcast(const Node& node) const {
    Shape result(graph_.type(node.outputs[0]).rank(), 1);
    for (const ValueId input : node.inputs) {
      const Shape& shape = shapes_[input];
      for (size_t i = 0; i < shape.size(); ++i) {
        int64_t& size = result[result.size() - shape.size() + i];
        if (shape[i] != 1 && shape[i] != size) size = size == 1 ? shape[i] : kOpen;
      }
    }
    return result;
  }

  // The result's leading dimensions, as far as they follow from the operands'. The others are negative.
  Shape inherited(const Node& node) const {
    if (is_any<Binary, Compare, Select>(node)) return broadcast(node);
    if (is_any<Reshape>(node)) return reshaped(node);
    Shape shape = shapes_[node.inputs[0]];
    if (is_any<Unary, Clamp, Cast, Softmax, Quantize, Dequantize, Table>(node)) return shape;
    if (is_any<Conv, ConvTranspose, Pool, Resize>(node)) return {shape[0]};
    if (const auto* transpose = node.as<Transpose>()) return permute(shape, transpose->permutation);
    if (const auto* concat = node.as<Concat>()) {
      shape[concat->axis] = kOpen;
    } else if (const auto* slice = node.as<Slice>()) {
      for (const int64_t axis : slice->axes) shape[axis] = kOpen;
    } else if (const auto* gather = node.as<Gather>()) {
      const Shape& indices = shapes_[node.inputs[1]];
      shape.insert(shape.erase(shape.begin() + gather->axis), indices.begin(), indices.end());
    } else if (const auto* reduce = node.as<Reduce>()) {
      for (const int64_t axis : reduce->axes) shape[axis] = kOpen;
      if (!reduce->keep_axes) std::erase(shape, kOpen);
    } else if (is_any<Pad>(node)) {
      const Shape pads = elements(node.inputs[1]);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (pads[axis] != 0 || pads[axis + shape.size()] != 0) shape[axis] = kOpen;
      }
    } else {
      return {};
    }
    return shape;
  }

  const Graph& graph_;
  std::vector<Shape> shapes_;
  std::unordered_map<ValueId, Shape> lists_;  // the elements of short integer lists
  int64_t next_symbol_ = kFirstSymbol;
};

}  // namespace

std::vector<Shape> symbolic_shapes(const Graph& graph) { return Analysis(graph).run(); }

bool same_count(std::span<const int64_t> a, std::span<const int64_t> b) { return Count(a) == Count(b); }

std::optional<Shape> constant_sizes(std::span<const int64_t> from, std::span<const int64_t> to) {
  Shape sizes(to.begin(), to.end());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (to[axis] == 0) return std::nullopt;
    if (is_symbol(to[axis])) sizes[axis] = axis < from.size() && from[axis] == to[axis] ? 0 : -1;
  }
  return std::ranges::count(sizes, -1) <= 1 ? std::optional(sizes) : std::nullopt;
}

}  // namespace avocet::converter
