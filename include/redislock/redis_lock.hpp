#pragma once

#include <redislock/client.hpp>
#include <redislock/lockable.hpp>
#include <redislock/options.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace redislock {

/// A lock that one holder has at a time, over all processes that use the same Redis and name.
///
///     redislock::RedisLock lock{client, "order:42"};
///     redislock::LockGuard guard{lock};
///
/// See `Lockable` for the ways to acquire it, what they throw, and thread safety.
class RedisLock : public detail::Primitive {
 public:
  /// No I/O. A name is 1 to 4096 bytes of any value. Throws `Errc::invalid_argument`.
  RedisLock(const Client& client, std::string_view name, LockOptions options = {})
      : Primitive{detail::make_lock(detail::Access::session(client), name, {}, std::move(options)),
                  detail::Access::session(client)},
        client_{client},
        name_{name} {}

  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  /// Whether anyone holds it. By the time that the answer is read, it may have changed.
  [[nodiscard]] bool is_locked() const { return !client_.inspect(name_).holders.empty(); }
  [[nodiscard]] bool is_locked(std::error_code& error) const {
    return detail::capture(error, [&] { return is_locked(); });
  }

  /// What is left of the lease in Redis, whoever holds it: zero if it is free, `forever` if it has no end.
  [[nodiscard]] Duration time_left() const {
    const LockInfo info = client_.inspect(name_);
    return info.holders.empty() ? Duration{} : info.time_left.value_or(forever);
  }
  [[nodiscard]] Duration time_left(std::error_code& error) const {
    return detail::capture(error, [&] { return time_left(); });
  }

  /// `Client::force_unlock` of this name. Returns whether it evicted anyone.
  bool force_unlock() const { return !client_.force_unlock(name_).empty(); }
  bool force_unlock(std::error_code& error) const {
    return detail::capture(error, [&] { return force_unlock(); });
  }

 private:
  Client client_;
  std::string name_;
};

}  // namespace redislock
