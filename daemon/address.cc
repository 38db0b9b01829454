#include "daemon/address.h"

#include <arpa/inet.h>

#include <charconv>

#include "base/error.h"

namespace avocet::daemon {

Address parse_address(std::string_view text) {
  const auto refuse = [&](std::string_view reason) {
    return Error(fmt::format("cannot listen on {}: {}", quote(text), reason),
                 "write HOST:PORT, such as 127.0.0.1:8001 or [::1]:8001");
  };
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) throw refuse("it has no port");

  Address address{.host = std::string(text.substr(0, colon))};
  const std::string_view port = text.substr(colon + 1);
  const auto [end, error] = std::from_chars(port.begin(), port.end(), address.port);
  if (error != std::errc{} || end != port.end()) throw refuse("the port is not a number from 0 to 65535");

  if (address.host == "localhost") address.host = "127.0.0.1";
  const std::string& host = address.host;
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  in_addr version4{};
  in6_addr version6{};
  if (::inet_pton(AF_INET, host.c_str(), &version4) == 1) {
    address.loopback = ntohl(version4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  } else if (bracketed && ::inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &version6) == 1) {
    address.loopback = IN6_IS_ADDR_LOOPBACK(&version6);
  } else {
    throw refuse("the host is neither an IP address nor localhost");
  }
  return address;
}

std::string to_string(const Address& address) { return fmt::format("{}:{}", address.host, address.port); }

}  // namespace avocet::daemon
