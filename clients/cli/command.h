// Subcommands are data, so that only main.cc sees the argument parser.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"

namespace avocet::cli {

// Ends the program with status 2. Any other exception ends it with status 1.
class UsageError : public Error {
 public:
  using Error::Error;
};

struct Option {
  // "--json", "-o,--out", or a positional such as "MODEL". Arguments knows it by the part after the last comma.
  std::string names;
  std::string value;  // what help calls the value, such as "FILE"; empty for a switch or a positional
  std::string help;
  bool required = false;
  bool repeats = false;
};

// What the user gave. Every command has --json.
class Arguments {
 public:
  using Values = std::map<std::string, std::vector<std::string>, std::less<>>;

  explicit Arguments(Values values) : values_(std::move(values)) {}

  bool has(std::string_view name) const { return !list(name).empty(); }
  bool json() const { return has("--json"); }
  const std::vector<std::string>& list(std::string_view name) const;
  std::string text(std::string_view name, std::string_view otherwise = {}) const;

  // These throw UsageError unless the value is a number from `least` to `most`.
  std::optional<double> number(std::string_view name, double least, double most) const;
  std::optional<int64_t> integer(std::string_view name, int64_t least, int64_t most) const;

 private:
  Values values_;
};

struct Command {
  std::string name;  // "run", or "camera watch" after a command "camera" that has no `run`
  std::string summary;
  std::vector<Option> options;
  std::function<void(const Arguments&)> run;
};

// Throws UsageError, naming the option, unless all of `text` is a finite number.
double parse_number(std::string_view option, std::string_view text);

}  // namespace avocet::cli
