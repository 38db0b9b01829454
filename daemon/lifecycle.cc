#include "daemon/lifecycle.h"

#include <systemd/sd-daemon.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "daemon/log.h"

namespace avocet::daemon {
namespace {

constexpr std::chrono::seconds kGrace{3};

// A run cannot be interrupted from outside. The daemon writes no files, so leaving one behind loses only its answer.
[[noreturn]] void abandon(std::string_view reason) {
  log(LogLevel::kWarning, "stopped without waiting for the work in flight: {}", reason);
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace

void serve_until_signalled(const std::function<void()>& start, const std::function<void()>& stop) {
  boost::asio::io_context events;
  boost::asio::signal_set signals(events, SIGTERM, SIGINT);
  boost::asio::steady_timer grace(events);
  std::jthread stopper;

  signals.async_wait([&](const boost::system::error_code&, int number) {
    log(LogLevel::kInfo, "stopping on {}", number == SIGTERM ? "SIGTERM" : "SIGINT");
    sd_notify(0, "STOPPING=1");
    signals.async_wait([](const boost::system::error_code&, int) { abandon("a second signal came"); });
    grace.expires_after(kGrace);
    grace.async_wait([](const boost::system::error_code&) { abandon("it took too long"); });
    stopper = std::jthread([&] {
      stop();
      events.stop();
    });
  });
  start();
  sd_notify(0, "READY=1");
  events.run();
}

}  // namespace avocet::daemon
