#include "clients/cli/output.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace avocet::cli {
namespace {

bool progress_is_shown = false;

void erase_progress() {
  if (std::exchange(progress_is_shown, false)) std::fputs("\r\x1b[K", stderr);
}

std::string escaped(std::string_view text, bool keep_newlines) {
  std::string shown;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_control = (byte < ' ' || byte == 0x7F) && !(keep_newlines && c == '\n');
    shown += is_control ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return shown;
}

void print_aside(std::string_view kind, std::string_view text) {
  erase_progress();
  std::fputs(fmt::format("{}: {}\n", kind, escaped(text, true)).c_str(), stderr);
}

// UTF-8's continuation bytes take no room.
size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char c) { return (c & 0xC0) != 0x80; });
}

}  // namespace

void print_line(std::string_view text) {
  erase_progress();
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fputc('\n', stdout);
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail("cannot write to standard output: {}", std::generic_category().message(errno));
  }
}

void print_json(const Json& value) { print_line(value.dump(-1, ' ', false, Json::error_handler_t::replace)); }

void print_table(const std::vector<std::vector<std::string>>& rows, const std::vector<size_t>& right_aligned) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(printable(row[i])));
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::string gap(widths[i] - width_of(cell), ' ');
      line += std::ranges::count(right_aligned, i) != 0 ? gap + cell : cell + gap;
      line += "  ";
    }
    print_line(line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

void print_error(const std::exception& error) {
  print_aside("error", dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what());
  const auto* ours = dynamic_cast<const Error*>(&error);
  if (ours != nullptr && !ours->hint().empty()) print_aside("hint", ours->hint());
}

void print_note(std::string_view text) { print_aside("note", text); }

std::string printable(std::string_view text) { return escaped(text, false); }

std::string format_bytes(size_t bytes) {
  constexpr double kKibi = 1024;
  const double kibibytes = static_cast<double>(bytes) / kKibi;
  return kibibytes < kKibi ? fmt::format("{:.1f} KiB", kibibytes) : fmt::format("{:.1f} MiB", kibibytes / kKibi);
}

Progress::~Progress() { erase_progress(); }

void Progress::show(std::string_view stage, int64_t done, int64_t total) {
  constexpr std::chrono::milliseconds kInterval(100);
  constexpr int64_t kBarWidth = 24;
  static const bool on_terminal = ::isatty(STDERR_FILENO) != 0;
  const auto now = std::chrono::steady_clock::now();
  if (!on_terminal || (stage == stage_ && now - shown_ < kInterval)) return;
  stage_ = stage;
  shown_ = now;
  std::string line = "\r\x1b[K" + printable(stage);
  if (total > 0) {
    const std::string bar(std::clamp<int64_t>(kBarWidth * done / total, 0, kBarWidth), '#');
    line += fmt::format(" [{:{}}] {}/{}", bar, kBarWidth, done, total);
  }
  std::fputs(line.c_str(), stderr);
  progress_is_shown = true;
}

}  // namespace avocet::cli
