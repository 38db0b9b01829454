#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "vision/recipes.h"

namespace avocet::vision {
namespace {

constexpr size_t kMaxFileBytes = size_t{16} << 20;
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

std::string_view trimmed(std::string_view line) {
  constexpr std::string_view kBlank = " \t\x1A";
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(kBlank)));
  return line.substr(0, line.find_last_not_of(kBlank) + 1);
}

bool is_text(std::string_view line) {
  if (std::ranges::any_of(line, [](unsigned char c) { return c < ' ' && c != '\t'; })) return false;
  try {
    return !nlohmann::json(line).dump().empty();
  } catch (const nlohmann::json::type_error&) {
    return false;
  }
}

}  // namespace

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  const Bytes file = map_file(path);
  require(file.size() <= kMaxFileBytes, "{} is too large for a list of labels", path.string());
  std::string_view text = file.text();
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<std::string> labels;
  for (size_t number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.size(), text.find_first_of("\r\n"));
    const std::string_view line = trimmed(text.substr(0, end));
    if (!is_text(line)) {
      throw Error(fmt::format("{}: line {} is not UTF-8 text", path.string(), number), "save the file as UTF-8");
    }
    labels.emplace_back(line);
    text.remove_prefix(std::min(text.size(), end + (text.substr(end).starts_with("\r\n") ? 2 : 1)));
  }
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  require(!labels.empty(), "{} has no labels", path.string());
  return labels;
}

}  // namespace avocet::vision
