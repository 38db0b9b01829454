// The daemon's log, on standard error.
#pragma once

#include <fmt/core.h>

#include <string_view>

#include "base/enum_names.h"

namespace avocet::daemon {

BOOST_DEFINE_ENUM_CLASS(LogLevel, kDebug, kInfo, kWarning, kError)

void set_log_level(LogLevel level);

// An entry is always one line, so text from a file or a client cannot pass for another entry.
void write_log(LogLevel level, std::string_view text);

template <typename... Args>
void log(LogLevel level, fmt::format_string<Args...> format, Args&&... args) {
  write_log(level, fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace avocet::daemon
