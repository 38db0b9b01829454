#include "base/enum_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/error.h"

namespace avocet {

std::string kebab_case(std::string_view enumerator) {
  std::string name;
  for (const char letter : enumerator.substr(1)) {
    if (std::isupper(letter) != 0 && !name.empty()) name += '-';
    name += static_cast<char>(std::tolower(letter));
  }
  return name;
}

size_t index_of_name(std::span<const std::string> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) fail("{} is not one of {}", quote(name), fmt::join(names, ", "));
  return found - names.begin();
}

}  // namespace avocet
