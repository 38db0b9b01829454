#include "base/error.h"

#include <fmt/format.h>

namespace avocet {

void Error::add_context(std::string_view where) { message_ = fmt::format("{}: {}", where, message_); }

void throw_formatted(fmt::string_view format, fmt::format_args args) { throw Error(fmt::vformat(format, args)); }

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 300;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

}  // namespace avocet
