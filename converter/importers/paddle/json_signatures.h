// How each operator of a Paddle 3 JSON program is written in a Paddle 2 program.
#pragma once

#include <optional>
#include <string_view>

namespace avocet::importers::paddle {

// Lists are separated by spaces.
struct Signature {
  std::string_view type;

  // The slot of each operand; "-" drops one. An operand that Paddle 2 has as an attribute takes the attribute's name.
  std::string_view inputs;

  // "old>new" renames an attribute, "old>" drops it, and "new=1" adds one. The others stay as they are.
  std::string_view attributes = {};

  std::string_view outputs = "Out";
};

std::optional<Signature> find_signature(std::string_view name);

}  // namespace avocet::importers::paddle
