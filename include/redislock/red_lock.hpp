#pragma once

#include <memory>
#include <redislock/client.hpp>
#include <redislock/lockable.hpp>
#include <redislock/options.hpp>
#include <string_view>
#include <vector>

namespace redislock {

/// One lock on a majority of independent servers, so that it outlasts the failure of a minority. They are
/// asked in parallel, and a call returns at quorum, unless that needs a server that has just started. The
/// hold is lost when fewer than a majority are left.
///
///     redislock::RedLock quorum{std::vector{a, b, c, d, e}, "order:42"};
///     redislock::LockGuard guard{quorum};
///
/// See `Lockable` for the ways to acquire it, what they throw, and thread safety.
/// Handlers run on the first client.
class RedLock : public detail::Primitive {
 public:
  /// No I/O. Throws `Errc::invalid_argument`, also for an empty list and for two clients of one server. If
  /// their URLs do not show that, acquiring does.
  RedLock(const std::vector<Client>& servers, std::string_view name, const LockOptions& options = {})
      : Primitive{detail::make_red_lock(sessions_of(servers), name, options),
                  std::make_shared<std::vector<Client>>(servers)} {}

 private:
  static std::vector<detail::SessionPtr> sessions_of(const std::vector<Client>& servers) {
    std::vector<detail::SessionPtr> sessions;
    sessions.reserve(servers.size());
    for (const Client& server : servers) sessions.push_back(detail::Access::session(server));
    return sessions;
  }
};

}  // namespace redislock
