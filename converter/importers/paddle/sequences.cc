// Paddle's operators on sequences of different lengths. A tensor's sides are its levels of offsets, which Paddle calls
// its LoD.
#include "converter/lowering/sequences.h"

#include "converter/importers/paddle/operators.h"
#include "converter/lowering/decoding.h"
#include "converter/lowering/layers.h"
#include "converter/lowering/patches.h"

namespace avocet::importers::paddle {
namespace {

using namespace lowering;

constexpr double kLowest = -std::numeric_limits<double>::infinity();

struct Sequences {
  Sequences(Builder& b, Operation& node, std::string_view slot = "X")
      : x(node.input(slot)),
        offsets(read_offsets(b, node, slot)),
        lengths(lengths_of(b, offsets)),
        places(places_of(b, offsets, sizes_of(b, x, {0}))) {}

  // Each row's entry of a list that has one for each sequence.
  ValueId for_rows(Builder& b, ValueId list) const { return take(b, list, places.sequence, 0); }

  ValueId combined(Builder& b, BinaryKind kind, ValueId rows, double initial) const {
    return combine_groups(b, kind, rows, places.sequence, sizes_of(b, lengths, {0}), initial);
  }

  ValueId x;
  ValueId offsets;
  ValueId lengths;
  Places places;
};

ValueId with_extra_row(Builder& b, ValueId x, double value = 0) {
  return pad(b, x, {0}, b.integers({0, 1}), {.value = value});
}

Variables outer_levels(Operation& node) {
  Variables levels = node.variable("X").sides;
  levels.pop_back();
  return levels;
}

Results pool_sequences(Builder& b, Operation& node) {
  enum Kind { kAverage, kSum, kSqrt, kMax, kFirst, kLast };
  const size_t kind = node.choice("pooltype", {"AVERAGE", "SUM", "SQRT", "MAX", "FIRST", "LAST"});
  const Sequences in(b, node);
  const auto along_rows = [&](ValueId list) { return align_at(b, list, 0, rank_of(b, in.x)); };
  ValueId y =
      kind == kMax ? in.combined(b, BinaryKind::kMax, in.x, kLowest) : in.combined(b, BinaryKind::kAdd, in.x, 0);
  const ValueId length = along_rows(cast(b, in.lengths, b.type(in.x).dtype));
  if (kind == kAverage || kind == kSqrt) y = divide(b, y, kind == kSqrt ? unary(b, UnaryKind::kSqrt, length) : length);
  if (kind >= kFirst) {
    const ValueId rows =
        kind == kFirst ? slice(b, in.offsets, 0, 0, -1) : scale(b, slice(b, in.offsets, 0, 1, kEnd), 1, -1);
    y = take(b, with_extra_row(b, in.x), rows, 0);
  }
  const ValueId is_empty = along_rows(equal(b, in.lengths, b.integers({0})));
  const Variable pooled(select(b, is_empty, number(b, y, node.real("pad_value", 0)), y), outer_levels(node));
  if (kind != kMax) return pooled;
  const ValueId rows =
      select(b, equal(b, in.x, in.for_rows(b, y)), along_rows(indices_along(b, in.x, 0)), b.integers({kMaxElements}));
  const ValueId winners = select(b, is_empty, b.integers({-1}), in.combined(b, BinaryKind::kMin, rows, kMaxElements));
  return Variables{pooled, cast(b, winners, DType::kInt32)};
}

Results sequence_softmax(Builder& b, Operation& node) {
  const Sequences in(b, node);
  const ValueId peaks = in.combined(b, BinaryKind::kMax, in.x, kLowest);
  const ValueId powers = unary(b, UnaryKind::kExp, subtract(b, in.x, in.for_rows(b, peaks)));
  return divide(b, powers, in.for_rows(b, in.combined(b, BinaryKind::kAdd, powers, 0)));
}

Results sequence_reverse(Builder& b, Operation& node) {
  const Sequences in(b, node);
  const ValueId last = scale(b, in.for_rows(b, slice(b, in.offsets, 0, 1, kEnd)), 1, -1);
  return take(b, in.x, subtract(b, last, in.places.step), 0);
}

Results sequence_reshape(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const int64_t width = node.integer("new_dim");
  const ValueId elements = multiply(b, read_offsets(b, node, "X"), sizes_of(b, x, {1}));
  const ValueId fits = equal(b, binary(b, BinaryKind::kRemainder, elements, b.integers({width})), b.integers({0}));
  const ValueId offsets =
      divide(b, b.add(Assert{"a sequence does not fill its last row"}, {elements, fits}), b.integers({width}));
  return Variable(reshape(b, x, {-1, width}), {offsets});
}

// Joins the first sequences of all inputs, then their second ones, and so on.
Results sequence_concat(Builder& b, Operation& node) {
  Variables parts;
  std::vector<ValueId> offsets;
  for (const Variable& part : node.variables("X")) {
    require(!part.sides.empty(), "an input has no sequence offsets (LoD)");
    offsets.push_back(checked_offsets(b, part.sides.back().tensor(), sizes_of(b, part.tensor(), {0})));
    parts.push_back({part.tensor(), {offsets.back()}});
  }
  const Variable joined = join_sequences(b, parts);
  const ValueId all = indices_along(b, lengths_of(b, joined.sides[0].tensor()), 0);
  const ValueId order = ravel(b, transpose(b, reshape(b, all, {std::ssize(parts), -1}), {1, 0}));
  return Variable(take_sequences(b, joined, order).tensor(), {combine(b, BinaryKind::kAdd, offsets)});
}

// Repeats each sequence of X, or each row if it has none, as often as a sequence of Y is long.
Results sequence_expand(Builder& b, Operation& node) {
  const Variables levels = read_sequences(b, node, "Y").sides;
  require(!levels.empty(), "its input Y has no sequence offsets (LoD)");
  const ValueId offsets = levels[resolve_axis_index(node.integer("ref_level", -1), std::ssize(levels))].tensor();
  return take_sequences(b, read_sequences(b, node, "X"), places_of(b, offsets).sequence);
}

Results sequence_expand_as(Builder& b, Operation& node) {
  const Sequences like(b, node, "Y");
  return Variable(like.for_rows(b, node.input("X")), {like.offsets});
}

Results sequence_pad(Builder& b, Operation& node) {
  const Sequences in(b, node);
  const int64_t given = node.integer("padded_length", -1);
  const ValueId needed = longest(b, in.lengths);
  const ValueId steps = given < 0 ? needed : b.integers({given});
  const ValueId x = b.add(Assert{"a sequence is longer than its padded length"}, {in.x, less_equal(b, needed, steps)});
  const ValueId fill = node.input("PadValue");
  return std::vector{pad_sequences(b, x, in.offsets, steps, b.shape(fill) == Shape{1} ? reshape(b, fill, {}) : fill),
                     in.lengths};
}

Results sequence_unpad(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const ValueId offsets = offsets_of(b, node.input("Length"));
  const ValueId rows = unpad_sequences(b, x, offsets);
  return Variable(rank_of(b, x) == 2 ? unsqueeze(b, rows, {1}) : rows, {offsets});
}

Results sequence_mask(Builder& b, Operation& node) {
  const ValueId lengths = cast(b, node.input("X"), DType::kInt64);
  ValueId steps = read_number(b, node, "maxlen", -1, DType::kInt64, "MaxLenTensor");
  if (b.constant_of(steps) != nullptr && constant_number(b, steps, "maxlen") < 0) steps = longest(b, lengths);
  return cast(b, step_mask(b, lengths, steps), result_type(node, "out_dtype", DType::kInt64));
}

Results lod_reset(Builder& b, Operation& node) {
  Variable x = node.variable("X");
  const ValueId listed = read_list(b, node, "target_lod");
  if (!node.flag("append")) x.sides.clear();
  const std::optional<ValueId> y = node.optional_input("Y");
  if (y && !node.variable("Y").sides.empty()) return Variable(x.tensor(), node.variable("Y").sides);
  x.sides.emplace_back(checked_offsets(b, y ? join_sizes(b, {*y}) : listed, sizes_of(b, x.tensor(), {0})));
  return x;
}

// Rows beyond a sequence's ends are zeros, or those of PaddingData: first the ones before it, and then those after.
Results sequence_conv(Builder& b, Operation& node) {
  node.expect("contextStride", 1);
  const Sequences in(b, node);
  const ValueId start = b.integers({node.integer("contextStart", 0)});
  const ValueId shifts = add(b, count_up_to(b, b.integers({node.integer("contextLength")})), start);
  const ValueId steps = add(b, unsqueeze(b, in.places.step, {1}), shifts);
  const ValueId past_end = subtract(b, steps, unsqueeze(b, in.for_rows(b, in.lengths), {1}));
  const ValueId is_before = less(b, steps, b.integers({0}));
  const ValueId is_inside = logical_and(b, logical_not(b, is_before), less(b, past_end, b.integers({0})));
  ValueId table = with_extra_row(b, in.x);
  ValueId outside = sizes_of(b, in.x, {0});
  const std::optional<ValueId> padding = node.optional_input("PaddingData");
  if (node.flag("paddingTrainable") && padding) {
    table = concat(b, {in.x, *padding}, 0);
    outside = add(b, add(b, outside, relu(b, scale(b, start, -1))), select(b, is_before, steps, past_end));
  }
  const ValueId rows = select(b, is_inside, add(b, unsqueeze(b, indices_along(b, in.x, 0), {1}), shifts), outside);
  return matrix_product(b, flatten(b, take(b, table, rows, 0), 1), node.input("Filter"));
}

// Each image becomes the sequence of its patches. In a batch, Y may give each image's real size.
Results image_to_sequence(Builder& b, Operation& node) {
  const ValueId x = node.input("X");
  const Window window = read_patch_window(node, node.integers("kernels"));
  const ValueId patches = transpose(b, extract_patches(b, x, window), {0, 3, 4, 1, 2});
  const ValueId rows = regroup(b, patches, {{0, 1, 2}, {3, 4}});
  const ValueId batch = sizes_of(b, x, {0});
  const ValueId shrinking = b.integers(node.integers("out_stride", {1, 1}));
  const std::optional<ValueId> real_sizes = node.optional_input("Y");
  if (!real_sizes) {
    const ValueId each = reduce(b, ReduceKind::kProduct, sizes_of(b, patches, {1, 2}), {0}, true);
    return Variable(rows, {multiply(b, count_up_to(b, scale(b, batch, 1, 1)), each)});
  }
  const ValueId shrunk = divide(b, add(b, cast(b, *real_sizes, DType::kInt64), scale(b, shrinking, 1, -1)), shrinking);
  const ValueId padded = add(b, shrunk, add(b, b.integers(window.pads_before), b.integers(window.pads_after)));
  const ValueId own =
      scale(b, divide(b, subtract(b, padded, b.integers(window.kernel)), b.integers(window.strides)), 1, 1);
  const ValueId sizes = select(b, less(b, b.integers({1}), batch), own, sizes_of(b, patches, {1, 2}));
  const auto within = [&](int64_t axis) {
    return step_mask(b, gather(b, sizes, {axis}, 1), sizes_of(b, patches, {axis + 1}));
  };
  const ValueId used = logical_and(b, transpose(b, within(0), {0, 2, 1}), within(1));
  const ValueId lengths = reduce(b, ReduceKind::kSum, cast(b, used, DType::kInt64), {1, 2}, false);
  return Variable(take(b, rows, true_positions(b, used), 0), {offsets_of(b, lengths)});
}

// The sequences of a slot, without the levels above "level".
Variable below_level(Builder& b, Operation& node, std::string_view slot, int64_t level) {
  Variable x = read_sequences(b, node, slot);
  require(level >= 0 && level <= std::ssize(x.sides), "its input has no level {}", level);
  x.sides.erase(x.sides.begin(), x.sides.begin() + level);
  return x;
}

Results split_by_mask(Builder& b, Operation& node) {
  const Variable x = below_level(b, node, "X", node.integer("level", 0));
  const ValueId mask = cast(b, node.input("Mask"), DType::kBool);
  return Variables{take_sequences(b, x, true_positions(b, mask)),
                   take_sequences(b, x, true_positions(b, logical_not(b, mask)))};
}

Results merge_by_mask(Builder& b, Operation& node) {
  const ValueId mask = ravel(b, cast(b, node.input("Mask"), DType::kInt64));
  const Variable both = join_sequences(b, {read_sequences(b, node, "InTrue"), read_sequences(b, node, "InFalse")});
  Variable merged = take_sequences(b, both, sort(b, sort(b, mask, 0, true).indices, 0, false).indices);
  const Variables outer = node.variable("X").sides;
  const int64_t level = node.integer("level", 0);
  require(level >= 0 && level <= std::ssize(outer), "its input has no level {}", level);
  merged.sides.insert(merged.sides.begin(), outer.begin(), outer.begin() + level);
  return merged;
}

// Which of the tokens along the last axis stay: those that are neither blank nor, unless they start a sequence,
// repeats.
ValueId are_emitted(Builder& b, Operation& node, ValueId tokens, ValueId steps) {
  const ValueId is_blank = equal(b, tokens, number(b, tokens, node.real("blank", 0)));
  if (!node.flag("merge_repeated", true)) return logical_not(b, is_blank);
  const ValueId repeats = equal(b, tokens, pad(b, tokens, {-1}, b.integers({1, -1}), {}));
  return logical_not(b, logical_or(b, is_blank, logical_and(b, repeats, less(b, b.integers({0}), steps))));
}

Results ctc_align(Builder& b, Operation& node) {
  const ValueId x = node.input("Input");
  const ValueId padding = number(b, x, node.real("padding_value", 0));
  if (const auto lengths = node.optional_input("InputLength")) {
    const ValueId emitted = logical_and(b, are_emitted(b, node, x, indices_along(b, x, 1)),
                                        step_mask(b, ravel(b, *lengths), sizes_of(b, x, {1})));
    const ValueId order = sort(b, emitted, 1, true).indices;
    return std::vector{gather_elements(b, select(b, emitted, x, padding), order, 1),
                       reduce(b, ReduceKind::kSum, cast(b, emitted, b.type(x).dtype), {1}, true)};
  }
  const Sequences in(b, node, "Input");
  const ValueId kept = true_positions(b, are_emitted(b, node, ravel(b, x), in.places.step));
  const ValueId lengths = group_sizes(b, take(b, in.places.sequence, kept, 0), sizes_of(b, in.lengths, {0}));
  // With no token at all, it gives a single -1.
  const ValueId rows = binary(b, BinaryKind::kMax, sizes_of(b, kept, {0}), b.integers({1}));
  const ValueId tokens = slice(b, with_extra_row(b, take(b, ravel(b, x), kept, 0), -1), {0}, b.integers({0}), rows, {});
  return Variable(unsqueeze(b, tokens, {1}), {offsets_of(b, lengths)});
}

// With a Label, it gives 1 where the best path agrees with it.
Results crf_decoding(Builder& b, Operation& node) {
  const ValueId weights = node.input("Transition");
  const Transitions transitions{ravel(b, slice(b, weights, 0, 0, 1)), ravel(b, slice(b, weights, 0, 1, 2)),
                                slice(b, weights, 0, 2, kEnd)};
  const auto judged = [&](ValueId path) {
    const std::optional<ValueId> labels = node.optional_input("Label");
    return labels ? cast(b, equal(b, path, reshape_like(b, *labels, path)), DType::kInt64) : path;
  };
  const ValueId emissions = node.input("Emission");
  if (const auto lengths = node.optional_input("Length")) {
    const ValueId used = step_mask(b, ravel(b, *lengths), sizes_of(b, emissions, {1}));
    return select(b, used, judged(viterbi(b, emissions, *lengths, transitions)), b.integers({0}));
  }
  const Sequences in(b, node, "Emission");
  const ValueId paths = viterbi(b, pad_sequences(b, emissions, in.offsets), in.lengths, transitions);
  return Variable(judged(unsqueeze(b, unpad_sequences(b, paths, in.offsets, sizes_of(b, emissions, {0})), {1})),
                  {in.offsets});
}

Results gather_tree(Builder& b, Operation& node) {
  const ValueId ids = node.input("Ids");
  const ValueId last = b.add(Broadcast{}, {indices_along(b, ids, 2), sizes_of(b, ids, {1, 2})});
  return gather_elements(b, ids, trace_back(b, node.input("Parents"), last), 2);
}

Beam read_beam(Operation& node) {
  const Beam beam{node.integer("beam_size"), node.integer("end_id")};
  require(beam.size > 0, "its beam is empty");
  return beam;
}

Results beam_search(Builder& b, Operation& node) {
  const Variables levels = read_sequences(b, node, "scores").sides;
  require(!levels.empty(), "its scores have no sequence offsets (LoD)");
  const int64_t level = resolve_axis_index(node.integer("level", 0), std::ssize(levels));
  ValueId sources = levels[level].tensor();
  for (int64_t i = level + 1; i < std::ssize(levels); ++i) sources = take(b, levels[i].tensor(), sources, 0);
  const ValueId last_scores = unsqueeze(b, ravel(b, node.input("pre_scores")), {1});
  ValueId scores = flatten(b, node.input("scores"), 1);
  if (!node.flag("is_accumulated", true)) scores = add(b, last_scores, unary(b, UnaryKind::kLog, scores));
  const std::optional<ValueId> ids = node.optional_input("ids");
  const BeamChoices chosen =
      extend_beams(b, node.input("pre_ids"), last_scores, ids ? flatten(b, *ids, 1) : indices_along(b, scores, 1),
                   scores, sources, read_beam(node));
  const Variables offsets{sources, offsets_of(b, group_sizes(b, chosen.parents, sizes_of(b, scores, {0})))};
  return Variables{{unsqueeze(b, chosen.ids, {1}), offsets},
                   {unsqueeze(b, chosen.scores, {1}), offsets},
                   cast(b, chosen.parents, DType::kInt32)};
}

Results beam_search_decode(Builder& b, Operation& node) {
  return collect_sentences(b, node.variable("Ids"), node.variable("Scores"), read_beam(node));
}

}  // namespace

std::vector<Operator> sequence_operators() {
  return {
      {"beam_search", beam_search, kFloat, "", "selected_ids selected_scores parent_idx"},
      {"beam_search_decode", beam_search_decode, kFloat, "", "SentenceIds SentenceScores"},
      {"crf_decoding", crf_decoding, kFloat, "", "ViterbiPath"},
      {"ctc_align", ctc_align, kFloat, "", "Output OutputLength"},
      {"gather_tree", gather_tree},
      {"im2sequence", image_to_sequence},
      {"lod_reset", lod_reset},
      {"merge_lod_tensor", merge_by_mask},
      {"sequence_concat", sequence_concat},
      {"sequence_conv", sequence_conv},
      {"sequence_expand", sequence_expand},
      {"sequence_expand_as", sequence_expand_as},
      {"sequence_mask", sequence_mask, kFloat, "", "Y"},
      {"sequence_pad", sequence_pad, kFloat, "", "Out Length"},
      {"sequence_pool", pool_sequences, kFloat, "", "Out MaxIndex"},
      {"sequence_reshape", sequence_reshape},
      {"sequence_reverse", sequence_reverse, kFloat, "", "Y"},
      {"sequence_softmax", sequence_softmax, kFloat, "data_format"},
      {"sequence_unpad", sequence_unpad},
      {"split_lod_tensor", split_by_mask, kFloat, "", "OutTrue OutFalse"},
  };
}

}  // namespace avocet::importers::paddle
