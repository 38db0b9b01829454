// Results go to standard output. Errors, notes and progress go to standard error.
#pragma once

#include <chrono>
#include <exception>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace avocet::cli {

using Json = nlohmann::ordered_json;

// Both end the line and flush it, and throw if it cannot be written.
void print_line(std::string_view text);
void print_json(const Json& value);

// Aligns the columns. Those whose numbers are in `right_aligned` are aligned to the right.
void print_table(const std::vector<std::vector<std::string>>& rows, const std::vector<size_t>& right_aligned = {});

// "error: ..." and, if it has one, "hint: ...".
void print_error(const std::exception& error);
void print_note(std::string_view text);

// Text from a model or a server, with control characters escaped so that it cannot drive the terminal.
std::string printable(std::string_view text);

// "3.4 MiB".
std::string format_bytes(size_t bytes);

// One line that is rewritten in place, and only on a terminal. It is erased by any other output and at the end.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // With a total of zero, shows the stage alone.
  void show(std::string_view stage, int64_t done = 0, int64_t total = 0);

 private:
  std::string stage_;
  std::chrono::steady_clock::time_point shown_;
};

}  // namespace avocet::cli
