// The process around the service: signals, the stop, and what systemd is told.
#pragma once

#include <functional>

namespace avocet::daemon {

// Calls `start`, reports that the daemon is ready, waits for SIGTERM or SIGINT, and calls `stop`. If that takes more
// than a few seconds, or a second signal comes, the process exits without waiting for it.
void serve_until_signalled(const std::function<void()>& start, const std::function<void()>& stop);

}  // namespace avocet::daemon
