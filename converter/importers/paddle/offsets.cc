// Where sequence offsets go, which Paddle's programs leave to each operator's kernel.
#include "converter/importers/paddle/operators.h"

namespace avocet::importers::paddle {
namespace {

// Their results' rows are not those of their input.
constexpr std::string_view kNewRows =
    "arg_max arg_min beam_search_decode fill_constant_batch_size_like gather gather_nd is_empty lod_array_length mean "
    "merge_lod_tensor read_from_array roi_align roi_pool search_fc select_input sequence_expand sequence_mask "
    "sequence_pad "
    "sequence_pool shape shape64 size stack tensor_array_to_tensor transpose transpose2 where_index write_to_array";

constexpr std::string_view kOtherSequenceOperators =
    "attention_padding_mask beam_search beam_search_decode crf_decoding ctc_align gru im2sequence lod_reset lstm "
    "match_matrix_tensor merge_lod_tensor split_lod_tensor var_conv_2d";

bool keeps_rows(const SourceNode& node) {
  if (has_word(kNewRows, node.type)) return false;
  const bool is_reduction = node.type.starts_with("reduce_");
  if (!is_reduction && node.type != "slice" && node.type != "concat") return true;
  Attributes attributes = node.attributes;
  const Shape axes = attributes.integers(is_reduction ? "dim" : node.type == "slice" ? "axes" : "axis", {0});
  return std::ranges::count(axes, 0) == 0 && !attributes.flag("reduce_all");
}

// Gives whether any of the nodes works on sequences.
bool mark_lenders(std::vector<SourceNode>& nodes) {
  bool found = false;
  for (SourceNode& node : nodes) {
    for (SourceBlock& block : node.blocks) found = mark_lenders(block.nodes) || found;
    found = found || node.type.starts_with("sequence_") || node.type.starts_with("search_") ||
            has_word(kOtherSequenceOperators, node.type);
    for (const std::string_view slot : {"X", "Input", "Ids"}) {
      const auto main = std::ranges::find(node.inputs, slot, &Argument::slot);
      if (main == node.inputs.end()) continue;
      main->lends_sides = keeps_rows(node);
      break;
    }
  }
  return found;
}

}  // namespace

std::string offsets_name(const std::string& tensor, size_t level) {
  return tensor + ".lod" + (level == 0 ? "" : std::to_string(level));
}

void share_offsets(SourceGraph& source) {
  // A detector's results have offsets too, but its callers expect only the tensors.
  const bool gives_offsets = mark_lenders(source.nodes);
  source.add_output = [gives_offsets](Builder& b, const std::string& name, const Variable& output) {
    b.output(name, output.is_tensor() ? output.tensor() : lowering::array_stack(b, output, 0));
    for (size_t level = 0; gives_offsets && output.is_tensor() && level < output.sides.size(); ++level) {
      b.output(offsets_name(name, level), output.sides[level].tensor());
    }
  };
}

}  // namespace avocet::importers::paddle
