#include "converter/importers/darknet/config.h"

#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cmath>

#include "base/error.h"

namespace avocet::importers::darknet {
namespace {

constexpr size_t kLongestText = size_t{16} << 20;

std::vector<std::string> trimmed_lines(std::string_view text) {
  require(text.size() <= kLongestText, "it is longer than the limit of {} bytes", kLongestText);
  if (text.find('\0') != std::string_view::npos) throw Error("it is not UTF-8 text", "save it as UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<std::string> lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    lines.push_back(boost::trim_copy(std::string(line)));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

// Darknet reads integers as 32-bit ones, which also keeps products of them within 64 bits.
template <typename Parsed, typename Stored>
std::optional<std::vector<Stored>> parse_numbers(std::string_view text) {
  std::vector<Stored> numbers;
  for (std::string_view piece : split_text(text, ',')) {
    if (piece.starts_with('+')) piece.remove_prefix(1);
    Parsed number{};
    const auto [end, error] = std::from_chars(piece.begin(), piece.end(), number);
    if (error != std::errc() || end != piece.end() || !std::isfinite(number)) return std::nullopt;
    numbers.push_back(number);
  }
  return numbers.empty() ? std::nullopt : std::optional(numbers);
}

Attribute parse_value(std::string_view text) {
  if (auto integers = parse_numbers<int32_t, int64_t>(text)) return std::move(*integers);
  if (auto reals = parse_numbers<float, double>(text)) return std::move(*reals);
  return std::string(text);
}

}  // namespace

std::vector<Section> parse_config(std::string_view text) {
  std::vector<Section> sections;
  int64_t number = 0;
  for (const std::string& written : trimmed_lines(text)) {
    ++number;
    // Darknet ignores white space, wherever it stands.
    std::string line = written.substr(0, written.find_first_of("#;"));
    std::erase_if(line, [](unsigned char letter) { return std::isspace(letter) != 0; });
    if (line.empty()) continue;
    const size_t equals = line.find('=');
    if (line.starts_with('[') && line.ends_with(']')) {
      sections.push_back({line.substr(1, line.size() - 2), number});
    } else if (sections.empty()) {
      fail("line {}: a Darknet .cfg file starts with [net], not {}", number, quote(written));
    } else if (equals == std::string::npos) {
      fail("line {}: {} is neither a [section] nor name=value", number, quote(written));
    } else {
      sections.back().options.set(line.substr(0, equals), parse_value(std::string_view(line).substr(equals + 1)));
    }
  }
  return sections;
}

std::vector<std::string> parse_labels(std::string_view text) {
  std::vector<std::string> labels = trimmed_lines(text);
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  return labels;
}

}  // namespace avocet::importers::darknet
