// Undoes Paddle Lite's fusions. Its integer kernels become float ones between quantisers, with the same scales.
#include <set>

#include "base/error.h"
#include "converter/importers/paddle/program.h"

namespace avocet::importers::paddle {
namespace {

// "conv2d/int8_out/4/2/1": the operator, the kernel's name, and its processor, precision and layout.
constexpr std::string_view kKernel = "__@kernel_type_attr@__";
constexpr double kInt8Limit = 127;

// How a fused activation's settings are named in the node that holds it, and in a node of its own.
struct Setting {
  std::string_view activation;
  std::string_view fused;
  std::string_view plain;
};

constexpr auto kSettings = std::to_array<Setting>({{"relu6", "fuse_brelu_threshold", "threshold"},
                                                   {"relu6", "threshold", "threshold"},
                                                   {"relu6", "alpha", "threshold"},
                                                   {"leaky_relu", "leaky_relu_alpha", "alpha"},
                                                   {"leaky_relu", "alpha", "alpha"},
                                                   {"hard_swish", "hard_swish_threshold", "threshold"},
                                                   {"hard_swish", "hard_swish_scale", "scale"},
                                                   {"hard_swish", "hard_swish_offset", "offset"},
                                                   {"hard_sigmoid", "slope", "slope"},
                                                   {"hard_sigmoid", "offset", "offset"},
                                                   {"swish", "swish_scale", "beta"},
                                                   {"swish", "beta", "beta"},
                                                   {"prelu", "prelu_mode", "mode"}});

// One node, on its way into a block with the nodes that it stood for.
class Expansion {
 public:
  Expansion(file::Node node, file::Block& block, const std::set<std::string>& parameters, int64_t& count)
      : node_(std::move(node)), block_(block), parameters_(parameters), count_(count) {
    const std::string kernel = take(kKernel).text(kKernel, "");
    const std::vector<std::string_view> parts = split_text(kernel, '/');
    kernel_ = parts.size() > 1 ? parts[1] : "";
  }

  void write(bool has_integer_kernels) {
    if (node_.type() == "calib" || node_.type() == "calib_once") {
      if (write_conversion(has_integer_kernels)) return;
    }
    const bool is_integer = take("enable_int8").flag("enable_int8");
    const Reals output_scale = take_scales({"Output0_scale", "Out0_scale", "output_scale"});
    restore_weights(is_integer);
    const std::optional<file::Node> activation = take_activation();
    Attributes last_scale = take("fuse_scaleact scale1 bias1");
    drop_notes(is_integer);

    last_ = block_.add_nodes();
    *last_ = node_;
    if (activation) {
      file::Node& node = append(activation->type());
      node.mutable_attributes()->CopyFrom(activation->attributes());
      node.mutable_inputs()->MergeFrom(activation->inputs());
    }
    if (last_scale.flag("fuse_scaleact")) {
      file::Node& node = append("scale");
      add_attribute(node, "scale", Reals{last_scale.real("scale1")});
      add_attribute(node, "bias", Reals{last_scale.real("bias1")});
    }
    if (kernel_ == "int8_out" || kernel_ == "int8out") append_rounding(output_scale);
  }

 private:
  std::string fresh_name(const std::string& stem) { return fmt::format("{}/{}", stem, ++count_); }

  // Removes these attributes from the node.
  Attributes take(std::string_view names) {
    Attributes taken;
    erase_attributes([&](const file::Attribute& attribute) {
      if (!has_word(names, attribute.name())) return false;
      taken.set(attribute.name(), value_of(attribute));
      return true;
    });
    return taken;
  }

  template <typename Condition>
  void erase_attributes(const Condition& condition) {
    auto& attributes = *node_.mutable_attributes();
    attributes.erase(std::remove_if(attributes.begin(), attributes.end(), condition), attributes.end());
  }

  // The first of these that the node has.
  Reals take_scales(std::initializer_list<std::string_view> names) {
    Reals found;
    for (const std::string_view name : names) {
      Reals scales = take(name).reals(name);
      if (found.empty()) found = std::move(scales);
    }
    return found;
  }

  std::string add_constant(const std::string& stem, const Reals& values) {
    const std::string name = fresh_name(stem);
    file::Node& node = add_node(block_, "assign_value", {}, {{"Out", name}});
    add_attribute(node, "dtype", Integers{kFloat32});
    add_attribute(node, "shape", Integers{std::ssize(values)});
    add_attribute(node, "fp32_values", values);
    return name;
  }

  // Paddle's quantisers take the value of the largest integer where Paddle Lite takes that of 1.
  void add_quantiser(std::string_view type, const std::string& x, const std::string& y, Reals scales, int64_t axis) {
    require(!scales.empty(), "an integer {} has no scale", quote(node_.type()));
    if (std::ranges::count(scales, scales[0]) == std::ssize(scales)) scales.resize(1);
    for (double& scale : scales) scale *= kInt8Limit;
    const std::string scale = add_constant(y, scales);
    const std::string zero = add_constant(y, Reals(scales.size(), 0));
    last_ = &add_node(block_, type, {{"X", x}, {"Scale", scale}, {"ZeroPoint", zero}}, {{"Y", y}});
    add_attribute(*last_, "quant_axis", Integers{scales.size() == 1 ? -1 : axis});
    add_attribute(*last_, "bit_length", Integers{8});
    add_attribute(*last_, "round_type", Integers{1});
  }

  // Gives the last node's result a new name, and returns that with the old one.
  std::pair<std::string, std::string> divert_result() {
    for (file::Node::Slot& slot : *last_->mutable_outputs()) {
      if (!has_word("Out Output Y", slot.name()) || slot.tensors().empty()) continue;
      const std::string result = slot.tensors(0);
      slot.set_tensors(0, fresh_name(result));
      return {slot.tensors(0), result};
    }
    fail("a node of type {} has no result", quote(node_.type()));
  }

  file::Node& append(std::string_view type) {
    const auto [x, y] = divert_result();
    last_ = &add_node(block_, type, {{"X", x}}, {{"Out", y}});
    return *last_;
  }

  void append_rounding(const Reals& scale) {
    const auto [x, y] = divert_result();
    const std::string integers = fresh_name(y);
    add_quantiser("quantize_linear", x, integers, scale, -1);
    add_quantiser("dequantize_linear", integers, y, scale, -1);
  }

  // Tensors between integer kernels stay in float, rounded, and so do those between half-precision kernels.
  bool write_conversion(bool has_integer_kernels) {
    static const std::map<std::string_view, int64_t> types = {{"int32", 2}, {"int64", 3}, {"fp32", kFloat32}};
    const size_t middle = kernel_.find("_to_");
    const std::string* x = find_input(node_, "Input");
    const bool involves_int8 = kernel_.find("int8") != std::string::npos;
    if (middle == std::string::npos || x == nullptr || (involves_int8 && !has_integer_kernels)) return false;
    const std::string target = kernel_.substr(middle + 4);
    const bool is_cast = !involves_int8 && types.contains(target);
    last_ = &add_node(block_, is_cast ? "cast" : "assign", {{"X", *x}}, {});
    last_->mutable_outputs()->CopyFrom(node_.outputs());
    if (is_cast) add_attribute(*last_, "out_dtype", Integers{types.at(target)});
    if (target == "int8") append_rounding(take_scales({"scale"}));
    return true;
  }

  // The axis of a layer's weights that counts its outputs.
  int64_t output_axis() const {
    const file::Attribute* transposed = find_attribute(node_, node_.type() == "matmul" ? "transpose_Y" : "trans_y");
    const bool is_first = node_.type() == "conv2d" || node_.type().starts_with("depthwise_conv2d") ||
                          (transposed != nullptr && transposed->flag());
    return is_first ? 0 : 1;
  }

  // Weights are integers for an integer kernel, or only to make the file smaller.
  void restore_weights(bool is_integer) {
    const bool is_shrunk = take("quantize_weight_bits").has("quantize_weight_bits");
    if (node_.type() == "sparse_conv2d") return;
    for (file::Node::Slot& slot : *node_.mutable_inputs()) {
      if (slot.tensors_size() != 1 || !parameters_.contains(slot.tensors(0))) continue;
      const std::string name = slot.tensors(0);
      const std::string restored = fresh_name(name);
      if (const Reals scales = take_scales({name + "_quant_scale"}); is_shrunk && !scales.empty()) {
        const std::string wide = fresh_name(name);
        add_attribute(add_node(block_, "cast", {{"X", name}}, {{"Out", wide}}), "out_dtype", Integers{kFloat32});
        const std::string factors = add_constant(name, scales);
        add_attribute(add_node(block_, "elementwise_mul", {{"X", wide}, {"Y", factors}}, {{"Out", restored}}), "axis",
                      Integers{output_axis()});
      } else if (is_integer && has_word("Filter W Weight Y", slot.name()) && !node_.type().starts_with("element")) {
        add_quantiser("dequantize_linear", name, restored, take_scales({slot.name() + "0_scale", "weight_scale"}),
                      output_axis());
      } else {
        continue;
      }
      slot.set_tensors(0, restored);
    }
  }

  std::optional<file::Node> take_activation() {
    file::Node activation;
    if (node_.type().find("conv") != std::string::npos) {
      Attributes fused = take("with_act act_type fuse_relu fuse_sigmoid fuse_tanh fuse_swish fuse_abs");
      activation.set_type(fused.flag("with_act") ? fused.text("act_type") : fused.flag("fuse_relu") ? "relu" : "");
    } else if (node_.type() == "scale" || node_.type() == "instance_norm") {
      activation.set_type(take("activation_type fuse_relu").text("activation_type", ""));
    }
    if (activation.type().empty()) return std::nullopt;
    for (const Setting& setting : kSettings) {
      if (setting.activation != activation.type()) continue;
      const Reals number = setting.plain == "mode" ? Reals{} : take_scales({setting.fused});
      if (!number.empty()) add_attribute(activation, std::string(setting.plain), number);
    }
    if (const std::string* slopes = find_input(node_, "Prelu_alpha")) {
      add_slot(*activation.mutable_inputs(), "Alpha", {slopes, 1});
      add_attribute(activation, "mode", take("prelu_mode").text("prelu_mode"));
      node_.mutable_inputs()->erase(std::ranges::find(node_.inputs(), "Prelu_alpha", &file::Node::Slot::name));
    }
    return activation;
  }

  // Scales that no kernel uses any more, marks on half-precision weights, and what a fused node inherited.
  void drop_notes(bool is_integer) {
    erase_attributes([&](const file::Attribute& attribute) {
      const std::string& name = attribute.name();
      if (name == "Filter0_scale" && node_.type() == "sparse_conv2d") return false;
      const bool is_scale = name.size() > 6 && name.ends_with("_scale") && std::isdigit(name[name.size() - 7]) != 0;
      return is_scale || name.ends_with("_fp16") || name.ends_with("input_scale") || name == "weight_scale" ||
             (name == "bit_length" && (is_integer || node_.type().find("quantize") == std::string::npos)) ||
             (node_.type() == "fc" && has_word("x_num_col_dims y_num_col_dims trans_x trans_y", name));
    });
  }

  file::Node node_;
  file::Block& block_;
  const std::set<std::string>& parameters_;
  int64_t& count_;
  std::string kernel_;
  file::Node* last_ = nullptr;
};

}  // namespace

void expand_lite_nodes(file::Program& program) {
  std::set<std::string> parameters;
  bool is_optimised = false;
  bool has_integer_kernels = false;
  for (const file::Block& block : program.blocks()) {
    for (const file::Variable& variable : block.variables()) {
      if (variable.is_parameter()) parameters.insert(variable.name());
    }
    for (const file::Node& node : block.nodes()) {
      is_optimised = is_optimised || find_attribute(node, kKernel) != nullptr ||
                     find_attribute(node, "quantize_weight_bits") != nullptr;
      const file::Attribute* integer = find_attribute(node, "enable_int8");
      has_integer_kernels = has_integer_kernels || (integer != nullptr && integer->flag());
    }
  }
  if (!is_optimised) return;
  int64_t count = 0;
  for (file::Block& block : *program.mutable_blocks()) {
    google::protobuf::RepeatedPtrField<file::Node> nodes;
    nodes.Swap(block.mutable_nodes());
    for (file::Node& node : nodes) Expansion(std::move(node), block, parameters, count).write(has_integer_kernels);
  }
}

}  // namespace avocet::importers::paddle
