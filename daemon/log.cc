#include "daemon/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>
#include <array>

namespace avocet::daemon {
namespace {

spdlog::level::level_enum spdlog_level(LogLevel level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return kLevels.at(static_cast<size_t>(level));
}

// Never destroyed, since gRPC's threads may log while the process exits.
spdlog::logger& logger() {
  static auto* const instance = [] {
    auto* made = new spdlog::logger("avocetd", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("%Y-%m-%d %T.%e %l: %v");
    return made;
  }();
  return *instance;
}

}  // namespace

void set_log_level(LogLevel level) { logger().set_level(spdlog_level(level)); }

void write_log(LogLevel level, std::string_view text) {
  std::string line;
  for (const unsigned char character : text) {
    if (character == '\n') {
      line += "; ";
    } else {
      line += character < ' ' || character == '\x7f' ? '?' : static_cast<char>(character);
    }
  }
  logger().log(spdlog_level(level), spdlog::string_view_t(line));
}

}  // namespace avocet::daemon
