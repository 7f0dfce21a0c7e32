#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <redislock/client.hpp>
#include <redislock/lockable.hpp>
#include <redislock/options.hpp>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace redislock {

/// Up to `limit` permits, each with an owner and a lease, so those of a crashed holder come back. Waiters
/// are served in arrival order, so small requests cannot starve a large one.
///
///     redislock::Semaphore pool{client, "db", 10};
///     if (auto guard = pool.permits(3).try_acquire(1s)) query();
///
/// As a `Lockable` it is one permit. Acquiring fails with `Errc::limit_mismatch` while the name is in use
/// with another limit, and with `Errc::invalid_argument` for more permits than the limit. See `Lockable` for
/// its other failures, and thread safety.
class Semaphore : public detail::Primitive {
 public:
  /// No I/O. A limit is from 1 to 1,000,000,000. Throws `Errc::invalid_argument`.
  Semaphore(const Client& client, std::string_view name, std::int64_t limit, LockOptions options = {})
      : Primitive{share(detail::Access::session(client), name, 1, limit, options),
                  detail::Access::session(client)},
        session_{detail::Access::session(client)},
        name_{name},
        limit_{limit},
        options_{std::move(options)} {}

  /// `count` permits, taken and returned together. No I/O. Throws `Errc::invalid_argument` unless `count` is
  /// from 1 to 1,000,000,000. What `permits(3).lock()` takes stays until `permits(3).unlock()`.
  [[nodiscard]] Lockable permits(std::int64_t count) const& {
    return with_permits(count, share(session_, name_, count, limit_, options_));
  }
  [[nodiscard]] Primitive permits(std::int64_t count) const&& { return Primitive{permits(count)}; }
  /// Empty if `error` is set.
  [[nodiscard]] std::optional<Lockable> permits(std::int64_t count, std::error_code& error) const& {
    return detail::capture(error, [&] { return std::optional{permits(count)}; });
  }

  /// Changes the limit for every client. Growth admits waiters; after a cut, holders keep their permits.
  /// Clients may go on declaring any earlier limit. Redis forgets the change after 30 days without use.
  void set_limit(std::int64_t limit) const {
    share(session_, name_, 1, limit, options_);  // throws for a limit that no semaphore may have
    update(limit);
  }
  void set_limit(std::int64_t limit, std::error_code& error) const {
    detail::capture(error, [&] { set_limit(limit); });
  }

  /// The limit that Redis applies now.
  [[nodiscard]] std::int64_t limit() const { return update(0).limit; }
  [[nodiscard]] std::int64_t limit(std::error_code& error) const {
    return detail::capture(error, [&] { return limit(); });
  }

  /// How many permits nobody holds.
  [[nodiscard]] std::int64_t available() const {
    const detail::PoolState state = update(0);
    return std::max<std::int64_t>(0, state.limit - state.used);
  }
  [[nodiscard]] std::int64_t available(std::error_code& error) const {
    return detail::capture(error, [&] { return available(); });
  }

 private:
  static detail::LockPtr share(const detail::SessionPtr& session, std::string_view name, std::int64_t permits,
                               std::int64_t limit, const LockOptions& options) {
    return detail::make_lock(session, name, {detail::Role::permit, permits, limit}, options);
  }

  detail::PoolState update(std::int64_t new_limit) const {
    return detail::block_on<detail::Result<detail::PoolState>>(
               [&](auto done) { detail::update_pool(session_, name_, limit_, new_limit, done); })
        .or_throw();
  }

  detail::SessionPtr session_;
  std::string name_;
  std::int64_t limit_;
  LockOptions options_;
};

}  // namespace redislock
