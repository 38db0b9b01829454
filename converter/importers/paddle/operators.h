// The families of Paddle's operators, and what they share. Slots and attributes have the names of Paddle 1 and 2.
#pragma once

#include "base/error.h"
#include "converter/importers/source_graph.h"
#include "converter/lowering/arithmetic.h"
#include "converter/lowering/indexing.h"
#include "converter/lowering/movement.h"

namespace avocet::importers::paddle {

std::vector<Operator> arithmetic_operators();
std::vector<Operator> constant_operators();
std::vector<Operator> control_operators();
std::vector<Operator> detection_operators();
std::vector<Operator> indexing_operators();
std::vector<Operator> layer_operators();
std::vector<Operator> lite_operators();
std::vector<Operator> movement_operators();
std::vector<Operator> quantisation_operators();
std::vector<Operator> recurrent_operators();
std::vector<Operator> region_operators();
std::vector<Operator> sampling_operators();
std::vector<Operator> search_operators();
std::vector<Operator> sequence_operators();

const OperatorTable& operators();

// Passes sequence offsets on through the operators that keep their input's rows, and gives a model of sequences those
// of its outputs.
void share_offsets(SourceGraph& source);

// That of the model's input or output which holds one level of a tensor's offsets.
std::string offsets_name(const std::string& tensor, size_t level);

// A program's version is major * 1,000,000 + minor * 1,000 + patch.
inline constexpr int64_t kPaddle2 = 2'000'000;
inline constexpr int64_t kPaddle3 = 3'000'000;

// From Paddle's number for an element type. Throws if it is not supported.
DType element_type(int64_t number);

// The type that an attribute names, unless it is absent or negative.
DType result_type(Operation& node, std::string_view attribute, DType fallback);

// An int64 list that may be given by an attribute, or by tensors in one of `slots` or in the slot with the attribute's
// name. The first slot in use wins.
ValueId read_list(Builder& b, Operation& node, std::string_view attribute,
                  std::initializer_list<std::string_view> slots = {});

// The same, for a list that must be known at conversion.
Shape read_constant_list(Builder& b, Operation& node, std::string_view attribute,
                         std::initializer_list<std::string_view> slots = {});

// The same, for a scalar of this type.
ValueId read_number(Builder& b, Operation& node, std::string_view attribute, double fallback, DType dtype,
                    std::string_view slot = {});

// The attribute "axis", or the constant that stands for it.
int64_t read_axis(Builder& b, Operation& node, int64_t fallback, std::string_view slot = {});

// The axis that holds the channels, 1 or -1, from "data_format" or "data_layout".
int64_t channel_axis(Operation& node);

// Adapts a lowering that takes and gives channels-first tensors to the node's layout.
template <ValueId (*kLower)(Builder&, Operation&, ValueId)>
Results in_any_layout(Builder& b, Operation& node) {
  const ValueId x = node.optional_input("Input") ? node.input("Input") : node.input("X");
  if (channel_axis(node) == 1) return kLower(b, node, x);
  return lowering::to_channels_last(b, kLower(b, node, lowering::to_channels_first(b, x)));
}

// From "strides", "dilations", "paddings" and "padding_algorithm".
Window read_window(Operation& node, Shape kernel);

// The same for operators that cut out patches, whose four paddings are the top, left, bottom and right ones.
Window read_patch_window(Operation& node, Shape kernel);

// The offsets of the sequences in a slot: those of its innermost level, or of all levels. The run checks them.
ValueId read_offsets(Builder& b, Operation& node, std::string_view slot);
Variable read_sequences(Builder& b, Operation& node, std::string_view slot);

// The offsets of each image's regions in `slot`, from the counts in `counts_slot` or else from its sequences.
ValueId read_region_offsets(Builder& b, Operation& node, std::string_view slot, std::string_view counts_slot);

// The operands X and Y, with the one of lower rank lined up from "axis" on.
std::pair<ValueId, ValueId> aligned_operands(Builder& b, Operation& node);

// One of the activations that fused and recurrent operators name. An empty name is the identity.
ValueId activate(Builder& b, std::string_view name, ValueId x);

// A frozen quantised layer multiplies whole numbers of steps. This gives x its real value again and divides the weights
// by its step, so that the layer reads a Dequantize.
void move_step_to_weights(Builder& b, ValueId& x, ValueId& weights);

}  // namespace avocet::importers::paddle
