#pragma once

#include <map>
#include <variant>

#include "graph/tensor.h"

namespace avocet::importers {

// A single number is a list of one. std::monostate stands for a kind that no importer reads.
using Attribute = std::variant<std::monostate, std::vector<int64_t>, std::vector<double>, std::string,
                               std::vector<std::string>, Tensor>;

// A source node's attributes. It remembers which were read, since one that is silently ignored gives wrong answers.
// A getter throws if the attribute is of another kind, or is absent and has no fallback.
class Attributes {
 public:
  // The first value for a name stays.
  void set(std::string name, Attribute value);

  bool has(std::string_view name) const { return entries_.contains(name); }

  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {});
  bool flag(std::string_view name, bool fallback = false) { return integer(name, fallback ? 1 : 0) != 0; }
  double real(std::string_view name, std::optional<double> fallback = {});
  float single(std::string_view name, std::optional<double> fallback = {});
  std::string text(std::string_view name, std::optional<std::string_view> fallback = {});
  Tensor tensor(std::string_view name);

  // An absent list is an empty one, and an empty one gives the fallback.
  std::vector<int64_t> integers(std::string_view name, std::vector<int64_t> fallback = {});
  std::vector<double> reals(std::string_view name, std::vector<double> fallback = {});
  std::vector<std::string> texts(std::string_view name, std::vector<std::string> fallback = {});

  // The position of the attribute's text among `choices`. When it is absent, the first.
  size_t choice(std::string_view name, std::initializer_list<std::string_view> choices);

  // Throws unless the attribute is absent or has this value, the only one that is supported.
  void expect(std::string_view name, double value);

  // Throws if an attribute was not read, unless it is among the space-separated `harmless`.
  void check_all_read(std::string_view harmless) const;

 private:
  struct Entry {
    Attribute value;
    bool was_read = false;
  };

  // Null if the attribute is absent and not `required`.
  const Attribute* read(std::string_view name, bool required);

  std::map<std::string, Entry, std::less<>> entries_;
};

// The pieces between separators, without the empty ones.
std::vector<std::string_view> split_text(std::string_view text, char separator);

bool has_word(std::string_view words, std::string_view word);

}  // namespace avocet::importers
