// Translates a Paddle 3 JSON program into a Paddle 2 one. Its values are numbered; each gets the name of its operator
// and its number, such as "conv2d.148".
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "converter/importers/paddle/json_signatures.h"
#include "converter/importers/paddle/program.h"
#include "converter/importers/source_files.h"
#include "graph/verifier.h"

namespace avocet::importers::paddle {
namespace {

using Json = nlohmann::json;
using Names = std::vector<std::string>;

constexpr int64_t kNewestVersion = 4;  // of the format, as Paddle 3.3 writes it
constexpr int64_t kPaddle3 = 3'000'000;

// A type is spelled one way in a declaration, and another in an attribute.
int element_number(const std::string& name) {
  static const std::vector<std::pair<std::string_view, int>> types = {
      {"0.t_bool bool", 0},          {"0.t_i16 int16", 1},
      {"0.t_i32 int32", 2},          {"0.t_i64 int64", 3},
      {"0.t_f16 float16", kFloat16}, {"0.t_f32 float32", kFloat32},
      {"0.t_f64 float64", 6},        {"0.t_ui8 uint8", 20},
      {"0.t_i8 int8", 21},           {"0.t_bf16 bfloat16", kBfloat16},
      {"0.t_c64 complex64", 23},     {"0.t_c128 complex128", 24}};
  if (name.starts_with("Undefined")) return -1;
  for (const auto& [names, number] : types) {
    if (has_word(names, name)) return number;
  }
  fail("the element type {} is not supported", quote(name));
}

// A number, or a list of them that stays one of integers for as long as it can.
class Numbers {
 public:
  void add(const Json& attribute) {
    if (attribute.contains("VD")) {
      const std::string special = attribute["VD"];
      reals_.push_back(special == "INF" ? INFINITY : special == "-INF" ? -INFINITY : NAN);
    } else if (attribute.at("#") == "1.a_scalar") {
      add_number(attribute.at("D").at(1));
    } else {
      add_number(attribute.at("D"));
    }
  }

  void add_number(const Json& number) {
    if (number.is_boolean()) return add_number(number.get<bool>() ? 1 : 0);
    if (number.is_number_integer()) integers_.push_back(number);
    reals_.push_back(number);
  }

  Attribute attribute() const { return integers_.size() == reals_.size() ? Attribute(integers_) : Attribute(reals_); }

 private:
  Integers integers_;
  Reals reals_;
};

Attribute read_attribute(const Json& attribute) {
  const std::string kind = attribute.at("#");
  if (kind == "0.a_str") return attribute.at("D").get<std::string>();
  if (kind == "1.a_dtype") return Integers{element_number(attribute.at("D"))};
  Numbers numbers;
  const auto is_numeric = [](const Json& each) {
    return has_word("0.a_bool 0.a_i32 0.a_i64 0.a_index 0.a_f32 0.a_f64 1.a_scalar", each.at("#").get<std::string>());
  };
  if (kind == "1.a_intarray") {
    for (const Json& number : attribute.at("D")) numbers.add_number(number.get<int64_t>());
  } else if (kind == "0.a_array" && std::ranges::all_of(attribute.at("D"), is_numeric)) {
    for (const Json& element : attribute["D"]) numbers.add(element);
  } else if (is_numeric(attribute)) {
    numbers.add(attribute);
  } else {
    return {};
  }
  return numbers.attribute();
}

// Null if there is none such.
const Json* named(const Json& operation, const char* list, std::string_view name) {
  if (!operation.contains(list)) return nullptr;
  const auto found = std::ranges::find_if(operation[list], [&](const Json& each) { return each.at("N") == name; });
  return found == operation[list].end() ? nullptr : &found->at("AT");
}

Attributes attributes_of(const Json& operation) {
  Attributes attributes;
  for (const Json& each : operation.at("A")) attributes.set(each.at("N"), read_attribute(each.at("AT")));
  return attributes;
}

// Paddle 3 writes some lists of integers as reals.
Attribute as_integers(const Attribute& value) {
  const auto* reals = std::get_if<Reals>(&value);
  if (reals == nullptr) return value;
  return Tensor::from_doubles({DType::kInt64, {std::ssize(*reals)}}, *reals).to_integers();
}

// For a variable that only a later block sets, Paddle makes a scalar and declares it with that block's type. An empty
// array is the one thing in a Paddle 2 program that has no type yet.
bool is_placeholder(const Json& full) {
  const Json& type = full.at("O").at(0).at("TT");
  return type.at("#") != "0.t_dtensor" || type.at("D").at(1).size() != attributes_of(full).integers("shape").size();
}

void translate_attributes(const Json& operation, std::string_view rules, file::Node& node) {
  std::map<std::string_view, std::string_view> renamed = {{"place", ""}, {"stop_gradient", ""}};
  for (const std::string_view rule : split_text(rules, ' ')) {
    const size_t middle = rule.find_first_of(">=");
    if (rule[middle] == '>') renamed[rule.substr(0, middle)] = rule.substr(middle + 1);
    if (rule[middle] == '=') add_attribute(node, std::string(rule.substr(0, middle)), Integers{rule.back() - '0'});
  }
  const Json* type = named(operation, "A", "dtype");
  const bool holds_integers = type != nullptr && type->at("D").get<std::string>().find("float") == std::string::npos;
  for (const Json& each : operation.at("A")) {
    std::string name = each.at("N");
    if (const auto found = renamed.find(name); found != renamed.end()) name = found->second;
    if (name.empty()) continue;
    const Attribute value = read_attribute(each.at("AT"));
    add_attribute(node, name, name == "values" && holds_integers ? as_integers(value) : value);
  }
}

class Translator {
 public:
  file::Program translate(const Json& program) && {
    program_.mutable_version()->set_number(kPaddle3);
    read_block(only_block(program, 0), *program_.add_blocks(), 0);
    return std::move(program_);
  }

 private:
  static const Json& only_block(const Json& owner, size_t region) {
    return owner.at("regions").at(region).at("blocks").at(0);
  }

  // The tensors of a value: none for an operand that is left out, and several for a list.
  const Names& tensors(const Json& operand) {
    const auto found = values_.find(operand.at("%"));
    require(found != values_.end(), "it reads the value {}, which nothing makes", operand["%"].get<int64_t>());
    return found->second;
  }

  std::string tensor(const Json& operand) {
    const Names& names = tensors(operand);
    require(names.size() == 1, "the value {} must be one tensor", operand["%"].get<int64_t>());
    return names[0];
  }

  Names all_operands(const Json& operation) {
    Names names;
    for (const Json& operand : operation.at("I")) std::ranges::copy(tensors(operand), std::back_inserter(names));
    return names;
  }

  const Names& define(const Json& result, std::string_view stem) {
    const int64_t number = result.at("%");
    Names names;
    if (number == 0) return values_[0];
    if (const Json& type = result.at("TT"); type.at("#") == "0.t_vec") {
      for (size_t i = 0; i < type.at("D").size(); ++i) names.push_back(fmt::format("{}.{}.{}", stem, number, i));
    } else {
      names.push_back(fmt::format("{}.{}", stem, number));
    }
    return values_[number] = std::move(names);
  }

  void declare(const Json& result, const std::string& name, bool is_parameter) {
    values_[result.at("%")] = {name};
    const Json& type = result.at("TT");
    require(type.at("#") == "0.t_dtensor", "{} is not a dense tensor", quote(name));
    file::Variable& variable = *program_.mutable_blocks(0)->add_variables();
    variable.set_name(name);
    variable.set_is_parameter(is_parameter);
    variable.mutable_type()->set_kind(kDenseTensor);
    file::TensorType& dense = *variable.mutable_type()->mutable_dense()->mutable_tensor();
    dense.set_element_type(element_number(type.at("D").at(0).at("#")));
    for (const Json& size : type["D"].at(1)) dense.add_shape(size);
  }

  // Gives the operands of the block's last operation, which yields them.
  Names read_block(const Json& source, file::Block& block, int depth) {
    require(depth <= kMaxRegionDepth, "its blocks are nested more than {} deep", kMaxRegionDepth);
    for (const Json& operation : source.at("ops")) {
      const std::string name = operation.at("#");
      if (name == "2.yield") return all_operands(operation);
      if (name == "1.if") {
        read_branches(operation, block, depth);
      } else if (name == "1.while") {
        read_loop(operation, block, depth);
      } else if (!read_structure(name, operation, block)) {
        read_operation(name, operation, block);
      }
    }
    return {};
  }

  // Parameters, inputs, outputs, and the making and taking apart of lists.
  bool read_structure(const std::string& name, const Json& operation, file::Block& block) {
    if (name == "p") {
      declare(operation.at("O"), operation.at("A").at(3), !operation.contains("OA") || operation["OA"].at(0) != 0);
    } else if (name == "1.data" || name == "1.feed") {
      const std::string input = attributes_of(operation).text("name");
      const Json* is_stored = named(operation, "OA", "persistable");
      const bool is_parameter = is_stored != nullptr && is_stored->at("D").at(0).at("D") == true;
      declare(operation.at("O").at(0), input, is_parameter);
      if (!is_parameter) add_attribute(add_node(block, "feed", {}, {{"Out", input}}), "col", Integers{inputs_++});
    } else if (name == "1.fetch") {
      Attributes attributes = attributes_of(operation);
      const std::string output = attributes.text("name");
      assign(block, tensor(operation.at("I").at(0)), output);
      add_attribute(add_node(block, "fetch", {{"X", output}}, {}), "col", Integers{attributes.integer("col")});
    } else if (name == "0.combine") {
      values_[operation.at("O").at(0).at("%")] = all_operands(operation);
    } else if (name == "0.split" || name == "0.slice") {
      const Names parts = all_operands(operation);
      size_t index = attributes_of(operation).integer("index", 0);
      for (const Json& result : operation.at("O")) {
        require(index < parts.size(), "it takes element {} of a list of {}", index, parts.size());
        values_[result.at("%")] = {parts[index++]};
      }
    } else if (name == "1.full" && is_placeholder(operation)) {
      add_node(block, "create_array", {}, {{"Out", define(operation["O"][0], "unset").at(0)}});
    } else if (name == "1.assign_out_") {
      const std::string target = tensor(operation.at("I").at(1));
      assign(block, tensor(operation["I"][0]), target);
      values_[operation.at("O").at(0).at("%")] = {target};
    } else {
      return false;
    }
    return true;
  }

  void read_operation(const std::string& full_name, const Json& operation, file::Block& block) {
    const bool is_ordinary = full_name.starts_with("1.");
    const std::string name = is_ordinary ? full_name.substr(2) : full_name;
    std::optional<Signature> signature = find_signature(name);
    // "relu_" is "relu", with the result written over the first operand.
    const bool is_in_place = !signature && name.ends_with('_') && !operation.at("I").empty();
    if (is_in_place) signature = find_signature(std::string_view(name).substr(0, name.size() - 1));
    file::Node& node = *block.add_nodes();
    if (!signature) return read_unknown(is_ordinary ? "pd_op." + name : name, operation, node);
    node.set_type(std::string(signature->type));

    const std::vector<std::string_view> inputs = split_text(signature->inputs, ' ');
    // "full_" and its like take the tensor that they fill.
    const size_t count = inputs.empty() && is_in_place ? 0 : operation.at("I").size();
    for (size_t i = 0; i < count; ++i) {
      const std::string slot = i < inputs.size() ? std::string(inputs[i]) : std::to_string(i);
      if (slot != "-") add_slot(*node.mutable_inputs(), slot, tensors(operation["I"][i]));
    }
    const std::vector<std::string_view> outputs = split_text(signature->outputs, ' ');
    for (size_t i = 0; i < operation.at("O").size(); ++i) {
      const Json& result = operation["O"][i];
      if (is_in_place && i == 0) values_[result.at("%")] = {tensor(operation["I"][0])};
      const Names& names = is_in_place && i == 0 ? tensors(result) : define(result, name);
      if (i < outputs.size()) add_slot(*node.mutable_outputs(), outputs[i], names);
    }
    translate_attributes(operation, signature->attributes, node);
    if (name == "full_int_array")
      add_attribute(node, "shape", Integers{std::ssize(attributes_of(operation).reals("value"))});
    if (name == "deformable_conv" && find_input(node, "Mask") == nullptr) node.set_type("deformable_conv_v1");
  }

  // It is refused, with all the others, if an output needs it or a tensor that it overwrites.
  void read_unknown(const std::string& type, const Json& operation, file::Node& node) {
    node.set_type(type);
    const Names operands = all_operands(operation);
    add_slot(*node.mutable_inputs(), "X", operands);
    if (type.ends_with('_') && !operands.empty()) add_slot(*node.mutable_outputs(), "Out", {operands.data(), 1});
    for (const Json& result : operation.at("O")) {
      add_slot(*node.mutable_outputs(), "Out", define(result, type.substr(type.find('.') + 1)));
    }
  }

  static void assign(file::Block& block, const std::string& from, const std::string& to) {
    add_node(block, "assign", {{"X", from}}, {{"Out", to}});
  }

  // All at once, since one value may be another's target.
  static void assign_all(file::Block& block, const Names& from, const Names& to) {
    require(from.size() == to.size(), "a block gives or takes {} values, not {}", from.size(), to.size());
    for (size_t i = 0; i < to.size(); ++i) assign(block, from[i], to[i] + ".next");
    for (const std::string& name : to) assign(block, name + ".next", name);
  }

  file::Block& add_body(file::Node& owner) {
    file::Attribute& attribute = *owner.add_attributes();
    attribute.set_name("sub_block");
    attribute.set_kind(static_cast<int>(AttributeKind::kBlock));
    attribute.set_block(program_.blocks_size());
    return *program_.add_blocks();
  }

  Names define_results(const Json& operation, std::string_view stem) {
    Names names;
    for (const Json& result : operation.at("O")) std::ranges::copy(define(result, stem), std::back_inserter(names));
    return names;
  }

  // Paddle 2 has no "else": two blocks with opposite conditions write the same results.
  void read_branches(const Json& operation, file::Block& block, int depth) {
    const std::string condition = tensor(operation.at("I").at(0));
    const std::string opposite = fmt::format("else.{}", program_.blocks_size());
    add_node(block, "logical_not", {{"X", condition}}, {{"Out", opposite}});
    const Names results = define_results(operation, "if");
    for (const size_t side : {0, 1}) {
      if (operation.at("regions").at(side).at("blocks").empty()) continue;
      file::Node& node = add_node(block, "conditional_block", {{"Cond", side == 0 ? condition : opposite}}, {});
      add_attribute(node, "is_scalar_condition", Integers{1});
      file::Block& body = add_body(node);
      assign_all(body, read_block(only_block(operation, side), body, depth + 1), results);
    }
  }

  // The operands, and what the body yields, are the condition and then the carried values.
  void read_loop(const Json& operation, file::Block& block, int depth) {
    const Json& source = only_block(operation, 0);
    Names state = define_results(operation, "while");
    require(source.at("args").size() == state.size(), "a loop's body does not take what the loop gives");
    for (size_t i = 0; i < state.size(); ++i) values_[source["args"][i].at("#")] = {state[i]};
    state.insert(state.begin(), fmt::format("again.{}", program_.blocks_size()));
    assign_all(block, all_operands(operation), state);
    file::Block& body = add_body(add_node(block, "while", {{"Condition", state[0]}}, {}));
    assign_all(body, read_block(source, body, depth + 1), state);
  }

  file::Program program_;
  std::unordered_map<int64_t, Names> values_ = {{0, {}}};
  int64_t inputs_ = 0;
};

}  // namespace

file::Program read_json_program(const Bytes& content) {
  try {
    const Json json = Json::parse(content.text());
    if (json.at("base_code").at("magic") != "pir") refuse_damaged("a Paddle 3 program");
    if (const int64_t version = json["base_code"].at("version"); version < 0 || version > kNewestVersion) {
      throw Error(
          fmt::format("it is version {} of Paddle's JSON format, and Avocet reads up to {}, which Paddle 3.3 writes",
                      version, kNewestVersion),
          "export it with Paddle 3.3 or earlier, or as ONNX");
    }
    return Translator().translate(json.at("program"));
  } catch (const Json::exception&) {
    refuse_damaged("a Paddle 3 program");
  }
}

}  // namespace avocet::importers::paddle
