#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>

#include "converter/passes/passes.h"
#include "converter/passes/patterns.h"

namespace avocet::converter {
namespace {

// Appends bytes that are the same for two attributes exactly when the attributes are.
template <typename T>
void append(std::string& key, const T& field) {
  if constexpr (std::has_unique_object_representations_v<T> || std::is_floating_point_v<T>) {
    key.append(reinterpret_cast<const char*>(&field), sizeof field);
  } else if constexpr (requires { field.has_value(); }) {
    append(key, field.has_value());
    if (field) append(key, *field);
  } else if constexpr (requires { field.size(); }) {
    append(key, field.size());
    for (const auto& element : field) append(key, element);
  } else {
    boost::mp11::mp_for_each<boost::describe::describe_members<T, boost::describe::mod_public>>(
        [&](auto member) { append(key, field.*member.pointer); });
  }
}

std::string key_of(const Tensor& constant) {
  std::string key;
  append(key, constant.dtype());
  append(key, constant.shape());
  append(key, constant.type().quantization);
  const auto bytes = constant.bytes().span();
  append(key, std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  return key;
}

std::string key_of(const Op& op, const std::vector<ValueId>& operands) {
  std::string key;
  append(key, op.index());
  append(key, operands);
  std::visit([&](const auto& primitive) { append(key, primitive); }, op);
  return key;
}

}  // namespace

Graph merge_common(const Graph& graph) {
  Rewriter rewriter(graph, fold_constants);
  std::unordered_map<std::string, ValueId> constants;
  for (ValueId value = 0; value < graph.values.size(); ++value) {
    const Tensor* constant = graph.constant(value);
    if (constant == nullptr) continue;
    const auto [first, is_new] = constants.try_emplace(key_of(*constant), value);
    if (!is_new && identical(*constant, *graph.constant(first->second))) {
      rewriter.replace(value, rewriter[first->second]);
    }
  }

  std::unordered_map<std::string, const Node*> nodes;
  for (const Node& node : graph.nodes) {
    const Node* first = &node;
    if (node.regions.empty() && node.as<Random>() == nullptr) {
      first = nodes.try_emplace(key_of(node.op, rewriter.operands(node)), &node).first->second;
    }
    if (first == &node) {
      rewriter.copy(node);
    } else {
      for (size_t i = 0; i < node.outputs.size(); ++i) rewriter.replace(node.outputs[i], rewriter[first->outputs[i]]);
    }
  }
  return std::move(rewriter).finish();
}

}  // namespace avocet::converter
