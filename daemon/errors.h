// The kinds of refusal that the service layer adds to those of base/. Each adapter maps them to its own status codes.
#pragma once

#include "base/error.h"

namespace avocet::daemon {

class NotFound : public Error {
 public:
  using Error::Error;
};

class AlreadyExists : public Error {
 public:
  using Error::Error;
};

class Forbidden : public Error {
 public:
  using Error::Error;
};

// The same request may succeed later: a camera is down, a model did not load, the daemon is stopping.
class Unavailable : public Error {
 public:
  using Error::Error;
};

class Overloaded : public Error {
 public:
  using Error::Error;
};

// The message, with the hint on a line of its own if there is one.
inline std::string explain(const std::exception& exception) {
  const auto* error = dynamic_cast<const Error*>(&exception);
  if (error == nullptr || error->hint().empty()) return exception.what();
  return fmt::format("{}\nhint: {}", error->what(), error->hint());
}

}  // namespace avocet::daemon
