#include "net/address.hpp"

#include <fmt/format.h>

#include <limits>
#include <redislock/display.hpp>

namespace redislock::net {

std::string to_string(const Address& address) {
  // A server may have announced the host.
  std::string host = printable(address.host);
  if (address.port == 0) return host;
  if (host.find(':') != std::string::npos) return fmt::format("[{}]:{}", host, address.port);
  return fmt::format("{}:{}", host, address.port);
}

std::optional<std::uint16_t> to_port(std::optional<std::int64_t> number) noexcept {
  if (!number || *number < 1 || *number > std::numeric_limits<std::uint16_t>::max()) return std::nullopt;
  return static_cast<std::uint16_t>(*number);
}

}  // namespace redislock::net
