#include "converter/importers/attributes.h"

#include <algorithm>

#include "base/error.h"

namespace avocet::importers {
namespace {

template <typename Kind>
const Kind& as(const Attribute& attribute, std::string_view name, std::string_view kind) {
  if (const auto* value = std::get_if<Kind>(&attribute)) return *value;
  const auto* text = std::get_if<std::string>(&attribute);
  fail("the attribute {} must be {}{}", quote(name), kind, text != nullptr ? ", not " + quote(*text) : "");
}

template <typename T>
T only(const std::vector<T>& list, std::string_view name) {
  if (list.size() != 1) fail("the attribute {} must be one number, not {}", quote(name), list.size());
  return list[0];
}

}  // namespace

void Attributes::set(std::string name, Attribute value) { entries_.emplace(std::move(name), Entry{std::move(value)}); }

const Attribute* Attributes::read(std::string_view name, bool required) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    if (required) fail("the attribute {} is missing", quote(name));
    return nullptr;
  }
  found->second.was_read = true;
  return &found->second.value;
}

int64_t Attributes::integer(std::string_view name, std::optional<int64_t> fallback) {
  return read(name, !fallback) != nullptr ? only(integers(name), name) : *fallback;
}

double Attributes::real(std::string_view name, std::optional<double> fallback) {
  return read(name, !fallback) != nullptr ? only(reals(name), name) : *fallback;
}

float Attributes::single(std::string_view name, std::optional<double> fallback) {
  return static_cast<float>(real(name, fallback));
}

std::string Attributes::text(std::string_view name, std::optional<std::string_view> fallback) {
  const Attribute* value = read(name, !fallback);
  return value != nullptr ? as<std::string>(*value, name, "text") : std::string(*fallback);
}

Tensor Attributes::tensor(std::string_view name) { return as<Tensor>(*read(name, true), name, "a tensor"); }

std::vector<int64_t> Attributes::integers(std::string_view name, std::vector<int64_t> fallback) {
  const Attribute* value = read(name, false);
  if (value == nullptr) return fallback;
  const auto& list = as<std::vector<int64_t>>(*value, name, "made of integers");
  if (list.empty()) return fallback;
  return list;
}

std::vector<double> Attributes::reals(std::string_view name, std::vector<double> fallback) {
  const Attribute* value = read(name, false);
  if (value == nullptr) return fallback;
  const auto* whole = std::get_if<std::vector<int64_t>>(value);
  std::vector<double> list = whole != nullptr ? std::vector<double>(whole->begin(), whole->end())
                                              : as<std::vector<double>>(*value, name, "made of numbers");
  if (list.empty()) return fallback;
  return list;
}

std::vector<std::string> Attributes::texts(std::string_view name, std::vector<std::string> fallback) {
  const Attribute* value = read(name, false);
  if (value == nullptr) return fallback;
  const auto& list = as<std::vector<std::string>>(*value, name, "a list of texts");
  if (list.empty()) return fallback;
  return list;
}

size_t Attributes::choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  const std::string value = text(name, *choices.begin());
  const auto* found = std::ranges::find(choices, value);
  if (found == choices.end()) fail("{} = {} is not supported", name, quote(value));
  return found - choices.begin();
}

void Attributes::expect(std::string_view name, double value) {
  const double actual = real(name, value);
  require(actual == value, "{} = {} is not supported", name, actual);
}

void Attributes::check_all_read(std::string_view harmless) const {
  for (const auto& [name, entry] : entries_) {
    if (!entry.was_read && !has_word(harmless, name)) fail("the attribute {} is not supported", quote(name));
  }
}

std::vector<std::string_view> split_text(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, text.find(separator));
    if (!piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(piece.size() + 1, text.size()));
  }
  return pieces;
}

bool has_word(std::string_view words, std::string_view word) {
  return std::ranges::count(split_text(words, ' '), word) > 0;
}

}  // namespace avocet::importers
