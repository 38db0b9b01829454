// The operators of Baidu's text-matching networks, which compare two batches of sentences word by word.
#include "converter/importers/paddle/operators.h"
#include "converter/lowering/layers.h"
#include "converter/lowering/sequences.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

Results fully_connected(Builder& b, Operation& node) {
  ValueId y = matrix_product(b, node.input("X"), node.input("W"), {.right = true});
  const std::optional<ValueId> bias = node.optional_input("b");
  if (node.flag("has_bias", true) && bias) y = add(b, y, *bias);
  return node.flag("fuse_relu") ? relu(b, y) : y;
}

// Where Y's sequence is the shorter, X's rows stay as they are.
Results sequence_arithmetic(Builder& b, Operation& node) {
  const int64_t operation = node.integer("op_type");
  require(operation >= 1 && operation <= 3, "op_type = {} is not supported", operation);
  const BinaryKind kind = std::array{BinaryKind::kAdd, BinaryKind::kSub, BinaryKind::kMul}[operation - 1];
  const ValueId x = node.input("X");
  const ValueId offsets = read_offsets(b, node, "X");
  const ValueId padded =
      pad_sequences(b, node.input("Y"), read_offsets(b, node, "Y"), longest(b, lengths_of(b, offsets)),
                    number(b, x, kind == BinaryKind::kMul ? 1 : 0));
  return binary(b, kind, x, unpad_sequences(b, padded, offsets, sizes_of(b, x, {0})));
}

// From [sequences, steps, width] to sequences of one length.
Variable as_sequences(Builder& b, ValueId x) {
  const ValueId offsets = multiply(b, count_up_to(b, scale(b, sizes_of(b, x, {0}), 1, 1)), sizes_of(b, x, {1}));
  return {merge_axes(b, x, 0, 2), {offsets}};
}

ValueId read_padded(Builder& b, Operation& node, std::string_view slot) {
  return pad_sequences(b, node.input(slot), read_offsets(b, node, slot));
}

// Gives the padded rows, a column of zeros that keeps the old offsets, and a column that marks the padding.
Results group_padding(Builder& b, Operation& node) {
  const ValueId offsets = read_offsets(b, node, "X");
  const ValueId zeros = filled_like(b, slice(b, node.input("X"), 1, 0, 1), 0);
  const ValueId marks = pad_sequences(b, zeros, offsets, {}, number(b, zeros, node.real("pad_id")));
  return Variables{as_sequences(b, read_padded(b, node, "X")), {zeros, {offsets}}, as_sequences(b, marks)};
}

Results depadding(Builder& b, Operation& node) {
  const ValueId offsets = read_offsets(b, node, "Src");
  return Variable(unpad_sequences(b, read_padded(b, node, "Pad"), offsets, sizes_of(b, node.input("Src"), {0})),
                  {offsets});
}

Results aligned_product(Builder& b, Operation& node) {
  const Transposed transposed{node.flag("transpose_X"), node.flag("transpose_Y")};
  const ValueId product = matrix_product(b, read_padded(b, node, "X"), read_padded(b, node, "Y"), transposed);
  return as_sequences(b, scale(b, product, node.real("alpha", 1)));
}

// Masks the columns that stand for the padding at the end of a sentence of Y. X's sequences take those in turn.
Results mask_attention(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const ValueId tokens = cast(b, flatten(b, read_padded(b, node, "Y"), 1), DType::kInt64);
  const ValueId is_padding = equal(b, tokens, b.integers({node.integer("pad_id")}));
  const ValueId ends = select(b, is_padding, b.integers({0}), scale(b, indices_along(b, tokens, 1), 1, 1));
  const ValueId lengths = reduce(b, ReduceKind::kMax, ends, {1}, false);
  const ValueId sequences = places_of(b, read_offsets(b, node, "X"), sizes_of(b, x, {0})).sequence;
  const ValueId sentences = binary(b, BinaryKind::kRemainder, sequences, sizes_of(b, lengths, {0}));
  const ValueId used = step_mask(b, take(b, lengths, sentences, 0), sizes_of(b, x, {1}));
  return std::vector{select(b, used, x, number(b, x, node.real("mask"))), cast(b, lengths, DType::kInt32)};
}

// For each pair of sentences, maps with a row for each word of one and a column for each word of the other. They are
// stored one after another in a single column, and worked on as a padded batch of images.
class MatchMaps {
 public:
  MatchMaps(Builder& b, ValueId heights, ValueId widths) : b_(b), heights_(heights), widths_(widths) {}

  // Paddle names the two batches. In Paddle Lite their offsets come along with the maps' own.
  static MatchMaps of(Builder& b, Operation& node) {
    if (node.optional_input("ROW")) {
      return {b, lengths_of(b, read_offsets(b, node, "ROW")), lengths_of(b, read_offsets(b, node, "COLUMN"))};
    }
    const Variables levels = node.variable("X").sides;
    const Variables sentences = levels.size() == 3 ? Variables{levels[1], levels[2]}
                                : levels.empty()   ? levels
                                                   : levels[0].sides;
    require(sentences.size() == 2, "its input ROW is missing");
    return {b, lengths_of(b, sentences[0].tensor()), lengths_of(b, sentences[1].tensor())};
  }

  MatchMaps strided(const Shape& strides) const {
    const auto shrink = [&](ValueId sizes, int64_t stride) {
      return divide(b_, add(b_, sizes, scale(b_, b_.integers({stride}), 1, -1)), b_.integers({stride}));
    };
    return {b_, shrink(heights_, strides[0]), shrink(widths_, strides[1])};
  }

  // bool [N, channels, H, W].
  ValueId mask(ValueId channels) const {
    const auto along = [&](ValueId sizes, const Shape& others) {
      return unsqueeze(b_, step_mask(b_, sizes, longest(b_, sizes)), others);
    };
    const ValueId both = logical_and(b_, along(heights_, {1, 3}), along(widths_, {1, 2}));
    return b_.add(Broadcast{}, {both, join_sizes(b_, {channels, b_.integers({1, 1})})});
  }

  ValueId unpack(ValueId column, int64_t channels, double fill) const {
    const ValueId used = mask(b_.integers({channels}));
    const ValueId blank = ravel(b_, broadcast_like(b_, number(b_, column, fill), used));
    return reshape_like(b_, scatter_elements(b_, blank, true_positions(b_, used), ravel(b_, column), 0), used);
  }

  Variable pack(ValueId images) const {
    const ValueId channels = sizes_of(b_, images, {1});
    const Variable offsets(offsets_of(b_, combine(b_, BinaryKind::kMul, {heights_, widths_, channels})),
                           {offsets_of(b_, heights_), offsets_of(b_, widths_)});
    return {unsqueeze(b_, take(b_, ravel(b_, images), true_positions(b_, mask(channels)), 0), {1}), {offsets}};
  }

 private:
  Builder& b_;
  ValueId heights_;
  ValueId widths_;
};

Variable with_fused_relu(Builder& b, Operation& node, Variable x) {
  if (node.flag("fuse_relu")) x.content = relu(b, x.tensor());
  return x;
}

Results match_matrix(Builder& b, Operation& node) {
  const ValueId rows = read_offsets(b, node, "X");
  const ValueId weights = node.input("W");
  const ValueId flat = matrix_product(b, node.input("X"), flatten(b, weights, 1));
  const ValueId mapped = reshape(b, flat, {0, node.integer("dim_t", 1), fixed_size(b, weights, 2)});
  const ValueId images = matrix_product(b, move_axis(b, pad_sequences(b, mapped, rows), 2, 1),
                                        unsqueeze(b, read_padded(b, node, "Y"), {1}), {.right = true});
  const MatchMaps maps(b, lengths_of(b, rows), lengths_of(b, read_offsets(b, node, "Y")));
  return Variables{with_fused_relu(b, node, maps.pack(images)), unsqueeze(b, ravel(b, flat), {1})};
}

Results convolve_maps(Builder& b, Operation& node) {
  const int64_t channels = node.integer("InputChannel", 1);
  Window window = Window::of({node.integer("KernelH", 1), node.integer("KernelW", 1)});
  window.strides = {node.integer("StrideH", 1), node.integer("StrideW", 1)};
  for (int64_t axis = 0; axis < 2; ++axis) {
    require(window.kernel[axis] > 0, "its kernel is empty");
    window.pads_before[axis] = window.kernel[axis] / 2;
    window.pads_after[axis] = (window.kernel[axis] - 1) / 2;
  }
  const ValueId weights =
      reshape(b, node.input("W"), {node.integer("OutputChannel", 1), channels, window.kernel[0], window.kernel[1]});
  const MatchMaps maps = MatchMaps::of(b, node);
  const ValueId images = convolve(b, maps.unpack(node.input("X"), channels, 0), weights, std::nullopt, window, 1);
  return with_fused_relu(b, node, maps.strided(window.strides).pack(images));
}

// For each word and channel, the sum of its k best matches over k, for several k.
Results average_best_matches(Builder& b, Operation& node) {
  constexpr float kNone = -std::numeric_limits<float>::infinity();
  const Shape counts = node.integers("topks");
  require(!counts.empty() && std::ranges::min(counts) > 0, "its topks must be positive");
  const ValueId most = b.integers({std::ranges::max(counts)});
  const ValueId images = MatchMaps::of(b, node).unpack(node.input("X"), node.integer("channel_num"), kNone);
  const ValueId wide = pad(b, images, {3}, join_sizes(b, {b.integers({0}), most}), {.value = kNone});
  const ValueId best = top_k(b, wide, most, 3, true).values;
  const ValueId sums =
      cumulate(b, select(b, equal(b, best, number(b, best, kNone)), number(b, best, 0), best), {.axis = 3});
  const ValueId means =
      divide(b, take(b, sums, scale(b, b.integers(counts), 1, -1), 3), cast(b, b.integers(counts), b.type(sums).dtype));
  const ValueId rows = read_offsets(b, node, "ROW");
  return Variable(unpad_sequences(b, merge_axes(b, move_axis(b, means, 1, 2), 2, 4), rows), {rows});
}

}  // namespace

std::vector<Operator> search_operators() {
  return {
      {"attention_padding_mask", mask_attention, kFloat, "", "Out pad_begin"},
      {"match_matrix_tensor", match_matrix, kFloat, "", "Out Tmp"},
      {"search_aligned_mat_mul", aligned_product},
      {"search_attention_padding_mask", mask_attention, kFloat, "", "Out pad_begin"},
      {"search_fc", fully_connected, kFpga, "out_size"},
      {"search_group_padding", group_padding, kFloat, "", "Out_emb_padding Out_new Out_padding"},
      {"search_seq_arithmetic", sequence_arithmetic},
      {"search_seq_depadding", depadding},
      {"search_seq_fc", fully_connected, kFpga, "out_size"},
      {"search_seq_softmax", [](Builder& b, Operation& n) -> Results { return softmax(b, n.input("X"), 1); }, kFloat,
       "alg"},
      {"sequence_arithmetic", sequence_arithmetic},
      {"sequence_topk_avg_pooling", average_best_matches},
      {"var_conv_2d", convolve_maps},
  };
}

}  // namespace avocet::importers::paddle
