#include "converter/lowering/einsum.h"

#include "base/error.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/layers.h"
#include "converter/lowering/movement.h"

namespace avocet::lowering {
namespace {

// The labels of an ellipsis's axes, aligned at the right.
constexpr std::string_view kUnnamed = "01234567";

// A tensor with a label for each axis.
struct Term {
  ValueId value;
  std::string labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

template <typename Keep>
std::string filter(std::string labels, const Keep& keep) {
  std::erase_if(labels, [&](char label) { return !keep(label); });
  return labels;
}

Shape axes_of(const Term& term, std::string_view labels) {
  Shape axes;
  for (const char label : labels) {
    require(has(term.labels, label), "no operand has the label {}", label);
    axes.push_back(static_cast<int64_t>(term.labels.find(label)));
  }
  return axes;
}

std::string expand_ellipsis(std::string labels, int64_t count) {
  const size_t at = labels.find("...");
  if (at != std::string::npos) labels.erase(at, 3);
  require(std::ranges::all_of(labels, [](unsigned char c) { return std::isalpha(c) != 0; }),
          "its equation is not valid");
  if (at != std::string::npos && count > 0) labels.insert(at, kUnnamed.substr(kUnnamed.size() - count));
  return labels;
}

// Takes the diagonal of each repeated label, and sums over those that are not `needed`.
Term simplify(Builder& b, Term term, std::string_view needed) {
  for (int64_t axis = std::ssize(term.labels) - 1; axis > 0; --axis) {
    const auto first = static_cast<int64_t>(term.labels.find(term.labels[axis]));
    if (first == axis) continue;
    const ValueId steps = indices_along(b, term.value, first);
    const ValueId diagonal = multiply(b, steps, scale(b, sizes_of(b, term.value, {first}), 1, 1));
    const ValueId square = merge_axes(b, move_axis(b, term.value, axis, first + 1), first, first + 2);
    term.value = b.add(Gather{first}, {square, diagonal});
    term.labels.erase(axis, 1);
  }
  const Shape summed = axes_of(term, filter(term.labels, [&](char label) { return !has(needed, label); }));
  return {reduce(b, ReduceKind::kSum, term.value, summed, false),
          filter(term.labels, [&](char label) { return has(needed, label); })};
}

// The labels of `term` without those that it only broadcasts against `other`.
std::string own_labels(const Builder& b, const Term& term, const Term& other) {
  return filter(term.labels, [&](char label) {
    return !has(other.labels, label) || b.shape(term.value)[term.labels.find(label)] != 1 ||
           b.shape(other.value)[other.labels.find(label)] == 1;
  });
}

ValueId as_matrices(Builder& b, const Term& term, const std::string& batch, const std::string& rows,
                    const std::string& columns) {
  const ValueId ordered = transpose(b, term.value, axes_of(term, batch + rows + columns));
  const int64_t first = std::ssize(batch);
  return merge_axes(b, merge_axes(b, ordered, first + std::ssize(rows), rank_of(b, ordered)), first,
                    first + std::ssize(rows));
}

Term contract(Builder& b, Term left, Term right, const std::string& needed) {
  left = simplify(b, left, own_labels(b, left, right));
  right = simplify(b, right, filter(own_labels(b, right, left), [&](char c) { return has(needed + left.labels, c); }));
  left = simplify(b, left, needed + right.labels);
  const std::string batch = filter(left.labels, [&](char c) { return has(right.labels, c) && has(needed, c); });
  const std::string summed = filter(left.labels, [&](char c) { return !has(needed, c); });
  const std::string rows = filter(left.labels, [&](char c) { return !has(right.labels, c); });
  const std::string columns = filter(right.labels, [&](char c) { return !has(left.labels, c); });
  const ValueId product =
      matrix_product(b, as_matrices(b, left, batch, rows, summed), as_matrices(b, right, batch, summed, columns));
  const ValueId sizes =
      join_sizes(b, {sizes_of(b, product, axis_range(0, std::ssize(batch))),
                     sizes_of(b, left.value, axes_of(left, rows)), sizes_of(b, right.value, axes_of(right, columns))});
  return {reshape_to(b, product, sizes), batch + rows + columns};
}

}  // namespace

ValueId einsum(Builder& b, std::string_view equation, const std::vector<ValueId>& operands) {
  const std::string text = filter(std::string(equation), [](char c) { return c != ' '; });
  const size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow) + ",";
  require(!operands.empty() && std::ranges::count(inputs, ',') == std::ssize(operands),
          "its equation does not have {} operands", operands.size());
  std::vector<Term> terms;
  std::string all;
  for (size_t start = 0; start < inputs.size();) {
    const std::string written = inputs.substr(start, inputs.find(',', start) - start);
    start += written.size() + 1;
    const ValueId x = operands[terms.size()];
    terms.push_back({x, expand_ellipsis(written, rank_of(b, x) + 3 - std::ssize(written))});
    require(std::ssize(terms.back().labels) == rank_of(b, x), "the term {} does not suit a tensor of rank {}",
            quote(written), rank_of(b, x));
    all += terms.back().labels;
  }
  const std::string unnamed = filter(std::string(kUnnamed), [&](char c) { return has(all, c); });
  std::string output = filter(all, [&](char c) { return !has(kUnnamed, c) && std::ranges::count(all, c) == 1; });
  std::ranges::sort(output);
  output = expand_ellipsis(arrow == std::string::npos ? "..." + output : text.substr(arrow + 2), std::ssize(unnamed));

  Term result = simplify(b, terms[0], all);
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string needed = output;
    for (size_t later = i + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = contract(b, result, simplify(b, terms[i], all), needed);
  }
  result = simplify(b, result, output);
  return transpose(b, result.value, axes_of(result, output));
}

}  // namespace avocet::lowering
