#include "net/address.hpp"

#include <fmt/format.h>

#include "support/text.hpp"

namespace redislock::net {

std::string to_string(const Address& address) {
  // A server may have announced the host.
  std::string host = printable(address.host);
  if (address.port == 0) return host;
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, address.port);
  return fmt::format("{}:{}", host, address.port);
}

}  // namespace redislock::net
