#pragma once

#include <redislock/client.hpp>
#include <redislock/lockable.hpp>
#include <redislock/options.hpp>
#include <string>
#include <utility>
#include <vector>

namespace redislock {

/// Several locks, all or none. It cannot deadlock with another `MultiLock`, whatever the order of their
/// names, and it excludes a `RedisLock` on any of them. The hold is lost if any member is.
///
///     redislock::MultiLock both{client, {"acct:1", "acct:2"}};
///     redislock::LockGuard guard{both};
///     accounts.debit(1, amount, guard.fencing_token("acct:1"));
///
/// See `Lockable` for the ways to acquire it, what they throw, and thread safety.
class MultiLock : public detail::Primitive {
 public:
  /// No I/O. From 1 to 1,000 names; one that is given twice counts once. Throws `Errc::invalid_argument`.
  MultiLock(const Client& client, std::vector<std::string> names, const LockOptions& options = {})
      : Primitive{detail::make_multi_lock(detail::Access::session(client), std::move(names), options),
                  detail::Access::session(client)} {}
};

}  // namespace redislock
