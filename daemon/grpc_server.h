#pragma once

#include "daemon/service.h"

namespace avocet::daemon {

// Serves the Open Inference Protocol and Avocet's own service over gRPC.
class GrpcServer {
 public:
  // Throws if it cannot have the address to itself.
  GrpcServer(Service& service, const Address& address, size_t message_bytes);

  // Stop the service first. Replies get a moment to leave, then the calls that remain are cancelled.
  ~GrpcServer();

  // With the port that was chosen, if that was left to the system.
  const Address& address() const { return address_; }

 private:
  struct State;

  Address address_;
  std::unique_ptr<State> state_;
};

}  // namespace avocet::daemon
