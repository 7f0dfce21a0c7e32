#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "net/address.hpp"
#include "net/socket.hpp"

namespace redislock::net {

/// Finds the socket addresses of a server, and remembers none. Any thread may use it.
///
/// `getaddrinfo` cannot be interrupted, so a name is looked up on a detached thread that the caller can
/// walk away from.
class Resolver {
 public:
  /// With this many lookups of one address under way, a caller shares the latest one.
  static constexpr std::size_t max_lookups = 4;

  /// Never gives an empty list.
  [[nodiscard]] Result<std::vector<SocketAddress>> resolve(const Address& address, TimePoint deadline,
                                                           const std::stop_token& stop);

 private:
  struct Lookup;

  std::shared_ptr<Lookup> start_or_share(const Address& address);

  std::mutex mutex_;
  std::vector<std::shared_ptr<Lookup>> lookups_;
};

}  // namespace redislock::net
