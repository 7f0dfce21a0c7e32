#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>

namespace redislock::net {

/// Where a server listens: a host and a port, or the path of a unix socket and port 0.
struct Address {
  std::string host{};
  std::uint16_t port{0};

  friend auto operator<=>(const Address&, const Address&) = default;
};

/// For messages: `host:port`, `[::1]:port` or the path.
[[nodiscard]] std::string to_string(const Address& address);

/// Empty unless it is from 1 to 65535.
[[nodiscard]] std::optional<std::uint16_t> to_port(std::optional<std::int64_t> number) noexcept;

}  // namespace redislock::net
