#include "graph/primitives.h"

#include <boost/preprocessor/stringize.hpp>
#include <iterator>
#include <sstream>

namespace avocet {

Window Window::of(Shape kernel, int64_t stride, int64_t pad) {
  const size_t rank = kernel.size();
  return {std::move(kernel), Shape(rank, stride), Shape(rank, 1), Shape(rank, pad), Shape(rank, pad)};
}

std::span<const std::string> primitive_names() {
  static const auto names = [] {
    std::string list = BOOST_PP_STRINGIZE(AVOCET_PRIMITIVES);
    std::erase(list, ',');
    std::istringstream words(list);
    return std::vector<std::string>(std::istream_iterator<std::string>(words), {});
  }();
  return names;
}

std::string_view primitive_name(const Op& op) { return primitive_names()[op.index()]; }

std::string describe(const Op& op) {
  std::string text(primitive_name(op));
  std::visit(
      [&](const auto& primitive) {
        if constexpr (requires { primitive.kind; }) text += " " + name_of(primitive.kind);
      },
      op);
  return text;
}

bool is_size_operand(const Op& op, size_t index) {
  if (std::holds_alternative<Range>(op) || std::holds_alternative<Random>(op)) return true;
  return index > 0 && (std::holds_alternative<Reshape>(op) || std::holds_alternative<Slice>(op) ||
                       std::holds_alternative<Pad>(op) || std::holds_alternative<Broadcast>(op) ||
                       std::holds_alternative<Resize>(op) || std::holds_alternative<TopK>(op));
}

int64_t gate_count(CellKind kind) {
  if (kind == CellKind::kLstm) return 4;
  return kind == CellKind::kGru ? 3 : 1;
}

const Requantize* requantize_of(const Op& op) {
  return std::visit(
      [](const auto& primitive) -> const Requantize* {
        if constexpr (requires { primitive.requantize; }) {
          if (primitive.requantize) return &*primitive.requantize;
        }
        return nullptr;
      },
      op);
}

}  // namespace avocet
