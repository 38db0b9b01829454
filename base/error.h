// Errors are exceptions. They gain context on the way up and are caught at the command and request boundaries.
#pragma once

#include <fmt/core.h>

#include <exception>
#include <string>
#include <string_view>
#include <utility>

namespace avocet {

class Error : public std::exception {
 public:
  explicit Error(std::string message, std::string hint = {}) : message_(std::move(message)), hint_(std::move(hint)) {}

  const char* what() const noexcept override { return message_.c_str(); }

  // What the user can do next. May be empty.
  const std::string& hint() const { return hint_; }

  void add_context(std::string_view where);

 private:
  std::string message_;
  std::string hint_;
};

// The request is at fault, not the model or the machine: a wrong shape, an unreadable image.
class InvalidInput : public Error {
 public:
  using Error::Error;
};

class DeadlineExceeded : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void throw_formatted(fmt::string_view format, fmt::format_args args);

template <typename... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw_formatted(format, fmt::make_format_args(args...));
}

// The arguments are evaluated even when the condition holds, so keep them cheap.
template <typename... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
  if (!condition) [[unlikely]] {
    throw_formatted(format, fmt::make_format_args(args...));
  }
}

// Calls `body`, and puts "where: " before the message of an Error that it throws.
template <typename Body>
decltype(auto) with_context(std::string_view where, Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (Error& error) {
    error.add_context(where);
    throw;
  }
}

// Text from a file or a client, in quotes and with control characters escaped, fit for a message or a log.
std::string quote(std::string_view text);

}  // namespace avocet
