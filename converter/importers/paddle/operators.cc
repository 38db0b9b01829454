#include "converter/importers/formats.h"
#include "converter/importers/paddle/extra_operators.h"
#include "converter/lowering/sequences.h"

namespace avocet::importers::paddle {

using namespace lowering;

const OperatorTable& operators() {
  static const OperatorTable table = make_table({
      arithmetic_operators(),
      constant_operators(),
      control_operators(),
      detection_operators(),
      indexing_operators(),
      layer_operators(),
      lite_operators(),
      movement_operators(),
      quantisation_operators(),
      recurrent_operators(),
      region_operators(),
      sampling_operators(),
      search_operators(),
      sequence_operators(),
      function_operators(),
      loss_operators(),
      placement_operators(),
      statistic_operators(),
  });
  return table;
}

Listing list_operators() {
  Listing listing = list_table(operators());
  // The readers turn these into the model's inputs and outputs.
  listing["feed"] = listing["fetch"] = {kFpga};
  add_not_applicable(
      listing,
      "__xpu__bigru __xpu__conv2d __xpu__dynamic_lstm_fuse_op __xpu__embedding_with_eltwise_add __xpu__fc "
      "__xpu__generate_sequence __xpu__logit __xpu__mmdnn_bid_emb_att __xpu__mmdnn_bid_emb_grnn_att "
      "__xpu__mmdnn_bid_emb_grnn_att2 __xpu__mmdnn_match_conv_topk __xpu__mmdnn_merge_all "
      "__xpu__mmdnn_search_attention __xpu__mmdnn_search_attention2 __xpu__multi_encoder __xpu__multi_softmax "
      "__xpu__resnet50 __xpu__resnet_cbam __xpu__sfa_head __xpu__softmax_topk __xpu__squeeze_excitation_block",
      "a fusion that exists only after Paddle Lite has compiled a model for Kunlunxin's XPU; convert the original");
  mark_stand_ins(listing,
                 "attention_padding_mask axpy calib calib_once decode_bboxes fusion_elementwise_pow_activation io_copy "
                 "io_copy_once layout layout_once negative subgraph "
                 "write_back");
  return listing;
}

DType element_type(int64_t number) {
  static const std::map<int64_t, DType> types = {{0, DType::kBool},    {1, DType::kInt16},   {2, DType::kInt32},
                                                 {3, DType::kInt64},   {4, DType::kFloat16}, {5, DType::kFloat32},
                                                 {6, DType::kFloat64}, {20, DType::kUint8},  {21, DType::kInt8}};
  require(types.contains(number), "the element type {} is not supported", number);
  return types.at(number);
}

DType result_type(Operation& node, std::string_view attribute, DType fallback) {
  const int64_t type = node.integer(attribute, -1);
  return type < 0 ? fallback : element_type(type);
}

ValueId read_list(Builder& b, Operation& node, std::string_view attribute,
                  std::initializer_list<std::string_view> slots) {
  std::vector<ValueId> parts = node.inputs(attribute);
  const ValueId listed = b.integers(node.integers(attribute));
  for (auto slot = std::rbegin(slots); slot != std::rend(slots); ++slot) {
    if (std::vector<ValueId> tensors = node.inputs(*slot); !tensors.empty()) parts = std::move(tensors);
  }
  return parts.empty() ? listed : join_sizes(b, std::move(parts));
}

Shape read_constant_list(Builder& b, Operation& node, std::string_view attribute,
                         std::initializer_list<std::string_view> slots) {
  return require_constant(b, read_list(b, node, attribute, slots), attribute).to_integers();
}

ValueId read_number(Builder& b, Operation& node, std::string_view attribute, double fallback, DType dtype,
                    std::string_view slot) {
  const double value = node.real(attribute, fallback);
  std::optional<ValueId> tensor = node.optional_input(attribute);
  if (const std::optional<ValueId> given = node.optional_input(slot)) tensor = given;
  return tensor ? cast(b, reshape(b, *tensor, {}), dtype) : b.constant(Tensor::from_doubles({dtype, {}}, {&value, 1}));
}

int64_t read_axis(Builder& b, Operation& node, int64_t fallback, std::string_view slot) {
  const Shape axis = read_constant_list(b, node, "axis", {slot});
  return axis.empty() ? fallback : axis[0];
}

int64_t channel_axis(Operation& node) {
  const size_t layout = node.choice(node.has("data_layout") ? "data_layout" : "data_format",
                                    {"NCHW", "AnyLayout", "NC", "NCL", "NCW", "NCDHW", "NHWC", "NLC", "NWC", "NDHWC"});
  return layout < 6 ? 1 : -1;
}

Variable read_sequences(Builder& b, Operation& node, std::string_view slot) {
  Variable x = node.variable(slot);
  ValueId count = sizes_of(b, x.tensor(), {0});
  for (auto level = x.sides.rbegin(); level != x.sides.rend(); ++level) {
    level->content = checked_offsets(b, level->tensor(), count);
    count = scale(b, sizes_of(b, level->tensor(), {0}), 1, -1);
  }
  return x;
}

ValueId read_offsets(Builder& b, Operation& node, std::string_view slot) {
  const Variable x = read_sequences(b, node, slot);
  if (x.sides.empty()) {
    throw Error(fmt::format("its input {} has no sequence offsets (LoD)", slot),
                "export the model with a lod_level on the input that they come from");
  }
  return x.sides.back().tensor();
}

ValueId read_region_offsets(Builder& b, Operation& node, std::string_view slot, std::string_view counts_slot) {
  const ValueId total = sizes_of(b, node.input(slot), {0});
  if (const auto counts = node.optional_input(counts_slot)) return checked_offsets(b, offsets_of(b, *counts), total);
  return node.variable(slot).sides.empty() ? offsets_of(b, total) : read_offsets(b, node, slot);
}

}  // namespace avocet::importers::paddle
