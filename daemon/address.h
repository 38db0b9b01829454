#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace avocet::daemon {

// Where to listen. The host is numeric, so whether it is loopback cannot depend on a name server.
struct Address {
  std::string host = "127.0.0.1";  // in brackets if it is IPv6
  uint16_t port = 0;               // zero lets the system choose
  bool loopback = true;
};

// HOST:PORT, where HOST is an IPv4 address, an IPv6 address in brackets, or "localhost".
Address parse_address(std::string_view text);

std::string to_string(const Address& address);

}  // namespace avocet::daemon
