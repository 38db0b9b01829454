// Operators that only Paddle Lite has: those that its optimiser makes, and those that came from Caffe models.
#include "converter/importers/paddle/operators.h"
#include "converter/lowering/detection.h"
#include "converter/lowering/layers.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

template <BinaryKind kKind>
Results fused_elementwise(Builder& b, Operation& node) {
  const auto [x, y] = aligned_operands(b, node);
  return activate(b, node.text("act_type"), binary(b, kKind, x, y));
}

// A copy to another device or memory order leaves the tensor what it is.
Results pass_on(Builder& /*b*/, Operation& node) {
  require(node.source().inputs.size() == 1, "it needs one input");
  return node.variable(size_t{0});
}

Results axpy(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const ValueId factors = align_at(b, flatten(b, node.input("Scale"), 1), 0, rank_of(b, x));
  return add(b, multiply(b, x, factors), node.input("Bias"));
}

// As in Caffe's SSD, Prior holds all the boxes and then all their variances.
Results decode_bboxes(Builder& b, Operation& node) {
  const int64_t count = node.integer("num_priors");
  const ValueId both = reshape(b, node.input("Prior"), {2, count, 1, 4});
  const ValueId priors = slice(b, both, 0, 0, 1);
  const int64_t classes = node.integer("num_loc_classes", 1);
  ValueId offsets = reshape(b, node.input("Loc"), {-1, count, node.flag("share_location", true) ? 1 : classes, 4});
  if (!node.flag("variance_encoded_in_target")) offsets = multiply(b, offsets, slice(b, both, 0, 1, 2));
  const size_t code = node.choice("code_type", {"corner", "corner_size", "center_size"});
  const ValueId sizes = box_sizes(b, priors, BoxEdges::kExclusive);
  if (code == 1) offsets = multiply(b, offsets, concat(b, {sizes, sizes}, -1));
  const ValueId boxes = code == 2 ? decode_boxes(b, offsets, priors, BoxEdges::kExclusive) : add(b, priors, offsets);
  return reshape_like(b, boxes, node.input("Loc"));
}

// The weights of a pruned 1 by 1 convolution, [outputs, inputs]. Rows are stored alone, or in pairs that share their
// columns. OcNonZeros says where each one's entries end. Diffs has the bytes from an entry's input channel to the next
// one's, except that a row's last entry has those from "first_ic" to the next row's first.
std::vector<double> unpack_sparse(Builder& b, Operation& node, const Shape& shape, int64_t pixels) {
  const Tensor& stored = require_constant(b, node.input("NonZeroWeights"), "weights");
  const std::vector<double> values = stored.to_doubles();
  const Shape ends = require_constant(b, node.input("OcNonZeros"), "counts").to_integers();
  const Shape jumps = require_constant(b, node.input("Diffs"), "offsets").to_integers();
  const bool is_paired = node.flag("flag_semi");
  const int64_t alignment = !is_paired && is_float(stored.dtype()) ? 4 : 1;
  const int64_t plane = pixels * static_cast<int64_t>(size_of(stored.dtype()));
  const int64_t first = node.integer("first_ic");
  const auto check = [](bool condition) { require(condition, "its sparse weights do not suit its input's size"); };
  check(plane > 0 && first >= 0 && first < shape[1] && std::ssize(ends) == shape[0]);

  constexpr int64_t kMostWeights = 1 << 26;
  require(element_count(shape) <= kMostWeights, "it has more than {} weights", kMostWeights);
  std::vector<double> dense(element_count(shape));
  int64_t next_value = 0;
  int64_t end = 0;
  for (int64_t block = 0, row = 0; row < shape[0]; ++block) {
    const int64_t rows = is_paired && row + 1 < shape[0] ? 2 : 1;
    check(ends[block] >= end && ends[block] <= std::ssize(jumps));
    int64_t offset = end == 0 ? 0 : jumps[end - 1];
    next_value = round_up(next_value, alignment);
    for (int64_t entry = round_up(end, alignment); entry < ends[block]; offset += jumps[entry++]) {
      const int64_t column = first + offset / plane;
      check(offset % plane == 0 && column >= 0 && column < shape[1] && next_value + rows <= std::ssize(values));
      for (int64_t i = 0; i < rows; ++i) dense[(row + i) * shape[1] + column] = values[next_value++];
    }
    end = ends[block];
    row += rows;
  }
  return dense;
}

Results sparse_convolution(Builder& b, Operation& node) {
  const ValueId x = node.input("Input");
  const Shape shape{fixed_size(b, node.input("OcNonZeros"), 0), fixed_size(b, x, 1), 1, 1};
  const ValueId stored = b.constant(
      Tensor::from_doubles({.shape = shape}, unpack_sparse(b, node, shape, fixed_size(b, x, 2) * fixed_size(b, x, 3))));
  const ValueId weights = multiply(b, stored, align_at(b, floats(b, node.reals("Filter0_scale", {1})), 0, 4));
  std::optional<ValueId> bias = node.optional_input("Bias");
  if (bias) bias = ravel(b, *bias);
  return convolve(b, x, weights, bias, read_window(node, {1, 1}), node.integer("groups", 1));
}

}  // namespace

std::vector<Operator> lite_operators() {
  using Node = Operation;
  constexpr std::string_view kCopies = "Out OutArray";
  return {
      {"axpy", axpy, kFpga},
      {"decode_bboxes", decode_bboxes, kFloat, "batch_num background_label_id", "Bbox"},
      {"fusion_elementwise_add_activation", fused_elementwise<BinaryKind::kAdd>, kFpga},
      {"fusion_elementwise_div_activation", fused_elementwise<BinaryKind::kDiv>},
      {"fusion_elementwise_max_activation", fused_elementwise<BinaryKind::kMax>, kFpga},
      {"fusion_elementwise_min_activation", fused_elementwise<BinaryKind::kMin>, kFpga},
      {"fusion_elementwise_mul_activation", fused_elementwise<BinaryKind::kMul>, kFpga},
      {"fusion_elementwise_pow_activation", fused_elementwise<BinaryKind::kPow>},
      {"fusion_elementwise_sub_activation", fused_elementwise<BinaryKind::kSub>, kFpga},
      {"io_copy", pass_on, kFpga, "process_type", kCopies},
      {"io_copy_once", pass_on, kFpga, "process_type", kCopies},
      {"layout", pass_on, kFpga, "process_type"},
      {"layout_once", pass_on, kFpga, "process_type"},
      {"negative", [](Builder& b, Node& n) -> Results { return unary(b, UnaryKind::kNeg, n.input("X")); }, kFpga},
      {"relu_clipped",
       [](Builder& b, Node& n) -> Results { return b.add(Clamp{0, n.single("Relu_clipped_coef", 6)}, {n.input("X")}); },
       kFpga},
      {"sparse_conv2d", sparse_convolution, kFpga, "data_format", "Output"},
      {"write_back", pass_on, kFpga, "tensor_array_copy"},
  };
}

}  // namespace avocet::importers::paddle
