#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "base/error.h"
#include "base/files.h"
#include "vision/decoder_kind.h"
#include "vision/recipes.h"

namespace avocet::vision {
namespace {

constexpr size_t kMaxFileBytes = size_t{1} << 20;
// The parser recurses once for each part of a dotted key.
constexpr size_t kMaxKeyParts = 2'000;

void read(const toml::node& node, std::string& value) {
  require(node.is_string(), "expected text in quotes");
  value = node.as_string()->get();
}

void read(const toml::node& node, int64_t& value) {
  require(node.is_number() && node.value<int64_t>().has_value(), "expected a whole number");
  value = *node.value<int64_t>();
}

void read(const toml::node& node, double& value) {
  require(node.is_boolean() || node.value<double>().has_value(), "expected a number, true or false");
  value = node.is_boolean() ? static_cast<double>(node.as_boolean()->get()) : *node.value<double>();
}

void read(const toml::node& node, float& value) {
  require(node.value<float>().has_value(), "expected a number");
  value = *node.value<float>();
}

template <typename Enum>
  requires std::is_enum_v<Enum>
void read(const toml::node& node, Enum& value) {
  std::string name;
  read(node, name);
  value = parse_enum<Enum>(name);
}

// One value stands for a list of one, and lists within a list are joined.
template <typename T>
void read(const toml::node& node, std::vector<T>& list) {
  if (!node.is_array()) return read(node, list.emplace_back());
  for (const toml::node& element : *node.as_array()) read(element, list);
}

template <typename T>
void read(const toml::node& node, std::optional<T>& value) {
  read(node, value.emplace());
}

using Reader = std::function<void(const toml::node&)>;
using Fields = std::map<std::string, Reader>;

template <typename T>
Reader into(T& field) {
  return [&field](const toml::node& node) { read(node, field); };
}

// `sections` are the keys whose readers name the line of an error themselves.
void read_table(const toml::node& node, const Fields& fields, const Fields& sections = {}) {
  require(node.is_table(), "line {}: expected a [section]", node.source().begin.line);
  for (const auto& [key, value] : *node.as_table()) {
    const std::string name(key.str());
    const auto line = key.source().begin.line;
    if (sections.contains(name)) {
      sections.at(name)(value);
    } else if (fields.contains(name)) {
      with_context(fmt::format("line {}: {}", line, name), [&, &field = value] { fields.at(name)(field); });
    } else {
      std::vector<std::string> known;
      for (const auto& entry : fields) known.push_back(entry.first);
      for (const auto& entry : sections) known.push_back("[" + entry.first + "]");
      throw Error(fmt::format("line {}: unknown key {}", line, quote(name)),
                  fmt::format("the keys here are {}", fmt::join(known, ", ")));
    }
  }
}

void read_preprocessing(const toml::node& node, RecipeChanges& changes) {
  const Reader size_inputs = [&](const toml::node& table) {
    require(table.is_table(), "expected a [section]");
    for (const auto& [name, kind] : *table.as_table()) read(kind, changes.size_inputs[std::string(name.str())]);
  };
  read_table(node, {{"input", into(changes.input)},
                    {"layout", into(changes.layout)},
                    {"color", into(changes.color)},
                    {"mean", into(changes.mean)},
                    {"std", into(changes.std)},
                    {"resize", into(changes.resize)},
                    {"filter", into(changes.filter)},
                    {"width", into(changes.width)},
                    {"height", into(changes.height)},
                    {"size_multiple", into(changes.size_multiple)},
                    {"max_side", into(changes.max_side)},
                    {"align", into(changes.align)},
                    {"pad", into(changes.pad)},
                    {"crop_fraction", into(changes.crop_fraction)},
                    {"size_inputs", size_inputs}});
}

void read_decoding(const toml::node& node, Decoding& decoding) {
  Fields fields{{"decoder", into(decoding.decoder)}, {"outputs", into(decoding.outputs)}};
  const std::string named = toml::node_view(node)["decoder"].value_or("");
  const bool is_known = std::ranges::count(decoder_kinds(), named, &DecoderKind::name) != 0;
  for (const DecoderKind& kind : decoder_kinds()) {
    if (is_known && kind.name != named) continue;
    for (const Parameter& parameter : kind.parameters) {
      fields[parameter.name] = [&](const toml::node& value) { read(value, decoding.parameters[parameter.name]); };
    }
  }
  read_table(node, fields);
}

toml::table parse(std::string_view text) {
  require(text.size() <= kMaxFileBytes, "it is too large for a recipe");
  size_t parts = 0;
  for (const char c : text) {
    parts = c == '\n' ? 0 : parts + (c == '.' ? 1 : 0);
    require(parts <= kMaxKeyParts, "a line has more than {} dots; break it up", kMaxKeyParts);
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw Error(fmt::format("line {}: {}", error.source().begin.line, error.description()),
                "a recipe is TOML in UTF-8; docs/recipes.md has examples");
  }
}

std::string toml_text(const std::string& text) {
  std::ostringstream stream;
  stream << toml::toml_formatter(toml::value(text), toml::format_flags::allow_unicode_strings);
  return stream.str();
}

std::string preprocessing_toml(const Preprocessing& p) {
  std::string text = fmt::format(
      "[preprocessing]\ninput = {}\nlayout = \"{}\"\ncolor = \"{}\"\nmean = [{}]\nstd = [{}]\nresize = \"{}\"\n",
      toml_text(p.input), name_of(p.layout), name_of(p.color), fmt::join(p.mean, ", "), fmt::join(p.std, ", "),
      name_of(p.resize));
  if (p.resize == ResizeMode::kLetterbox) text += fmt::format("align = \"{}\"\npad = {}\n", name_of(p.align), p.pad);
  if (p.resize == ResizeMode::kCenterCrop) text += fmt::format("crop_fraction = {}\n", p.crop_fraction);
  text += fmt::format("filter = \"{}\"\n", name_of(p.filter));
  if (p.width != 0) text += fmt::format("width = {}\n", p.width);
  if (p.height != 0) text += fmt::format("height = {}\n", p.height);
  if (p.width == 0 || p.height == 0) {
    text += fmt::format("size_multiple = {}\nmax_side = {}\n", p.size_multiple, p.max_side);
  }
  for (const auto& [name, kind] : p.size_inputs) {
    text += fmt::format("size_inputs.{} = \"{}\"\n", toml_text(name), name_of(kind));
  }
  return text;
}

std::string decoding_toml(const Decoding& decoding) {
  std::string text = fmt::format("[decoding]\ndecoder = {}\n", toml_text(decoding.decoder));
  std::vector<std::string> outputs;
  std::ranges::transform(decoding.outputs, std::back_inserter(outputs), toml_text);
  if (!outputs.empty()) text += fmt::format("outputs = [{}]\n", fmt::join(outputs, ", "));
  for (const DecoderKind& kind : decoder_kinds()) {
    for (const Parameter& parameter : kind.parameters) {
      const auto found = decoding.parameters.find(parameter.name);
      if (kind.name != decoding.decoder || found == decoding.parameters.end()) continue;
      std::string value = fmt::to_string(fmt::join(found->second, ", "));
      if (parameter.kind == ParameterKind::kSwitch) value = value == "0" ? "false" : "true";
      const bool is_list = parameter.kind == ParameterKind::kNumbers || parameter.kind == ParameterKind::kIntegers;
      text +=
          is_list ? fmt::format("{} = [{}]\n", parameter.name, value) : fmt::format("{} = {}\n", parameter.name, value);
    }
  }
  return text;
}

}  // namespace

RecipeChanges read_recipe_file(const std::filesystem::path& path) {
  const Bytes file = map_file(path);
  RecipeChanges changes;
  const Reader labels = [&](const toml::node& node) {
    if (!node.is_string()) return read(node, changes.labels);
    changes.labels = read_labels(path.parent_path() / node.as_string()->get());
  };
  with_context(path.string(), [&] {
    read_table(parse(file.text()), {{"task", into(changes.task)}, {"labels", labels}},
               {{"preprocessing", [&](const toml::node& node) { read_preprocessing(node, changes); }},
                {"decoding", [&](const toml::node& node) { read_decoding(node, changes.decoding); }}});
  });
  return changes;
}

std::string to_toml(const Recipe& recipe) {
  std::string text = fmt::format("task = \"{}\"\n", name_of(recipe.task));
  if (!recipe.labels.empty()) {
    text += fmt::format("# {} labels, from {} to {}\n", recipe.labels.size(), quote(recipe.labels.front()),
                        quote(recipe.labels.back()));
  }
  if (recipe.preprocessing) text += preprocessing_toml(*recipe.preprocessing);
  if (recipe.task != Task::kRaw) text += decoding_toml(recipe.decoding);
  return text;
}

}  // namespace avocet::vision
