#include "clients/cli/command.h"

#include <charconv>
#include <cmath>

namespace avocet::cli {

double parse_number(std::string_view option, std::string_view text) {
  double value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size() || !std::isfinite(value)) {
    throw UsageError(fmt::format("{}: {} is not a number", option, quote(text)));
  }
  return value;
}

const std::vector<std::string>& Arguments::list(std::string_view name) const {
  static const std::vector<std::string> none;
  const auto found = values_.find(name);
  return found == values_.end() ? none : found->second;
}

std::string Arguments::text(std::string_view name, std::string_view otherwise) const {
  return has(name) ? list(name).back() : std::string(otherwise);
}

std::optional<double> Arguments::number(std::string_view name, double least, double most) const {
  if (!has(name)) return std::nullopt;
  const double value = parse_number(name, text(name));
  if (value < least || value > most) {
    throw UsageError(fmt::format("{} is {}, and must be from {} to {}", name, value, least, most));
  }
  return value;
}

std::optional<int64_t> Arguments::integer(std::string_view name, int64_t least, int64_t most) const {
  const std::optional<double> value = number(name, static_cast<double>(least), static_cast<double>(most));
  if (!value) return std::nullopt;
  if (*value != std::floor(*value)) throw UsageError(fmt::format("{} is {}, and must be a whole number", name, *value));
  return static_cast<int64_t>(*value);
}

}  // namespace avocet::cli
