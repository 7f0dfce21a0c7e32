#pragma once

#include <chrono>
#include <optional>
#include <redislock/client.hpp>
#include <redislock/lockable.hpp>
#include <redislock/options.hpp>
#include <stop_token>
#include <string_view>
#include <system_error>
#include <utility>

namespace redislock {

/// Many readers or one writer. Each reader has a lease of its own. Redis serves waiters in arrival order,
/// a run of readers together, so a waiting writer bars new readers and neither side starves.
///
///     redislock::ReadWriteLock config{client, "config"};
///     redislock::LockGuard reading{config.read()};
///
/// As a `Lockable` it is its write side, and it meets SharedTimedLockable for `std::shared_lock`. With
/// `LockOptions::reentrant`, a writer may also read, and a reader's write is an upgrade. See `Lockable` for
/// what acquiring throws, and thread safety.
class ReadWriteLock : public detail::Primitive {
 public:
  /// No I/O. Throws `Errc::invalid_argument`.
  ReadWriteLock(const Client& client, std::string_view name, const LockOptions& options = {})
      : Primitive{side(client, name, detail::Role::write, options)},
        read_{side(client, name, detail::Role::read, options)} {}

  [[nodiscard]] const Lockable& read() const& noexcept { return read_; }
  [[nodiscard]] const Lockable& write() const& noexcept { return *this; }
  [[nodiscard]] Primitive read() const&& { return Primitive{read_}; }
  [[nodiscard]] Primitive write() const&& { return *this; }

  /// Trades a write hold for a read hold, with no writer in between. If it fails, `writing` is unchanged.
  /// Throws `Errc::lost` if the write hold is gone, and `Errc::invalid_argument` for a hold of anything else.
  [[nodiscard]] LockGuard downgrade(LockGuard&& writing) const {
    detail::HoldPtr reading = read_.hold(forever, {}, hold_of(writing)).or_throw();
    writing.release();
    return detail::Access::make<LockGuard>(std::move(reading));
  }
  [[nodiscard]] LockGuard downgrade(LockGuard&& writing, std::error_code& error) const {
    return detail::capture(error, [&] { return downgrade(std::move(writing)); });
  }

  /// Waits, ahead of all other waiters, until `reading` is the only reader, and adds a write hold to it.
  /// Empty means that other readers stayed. Throws `Errc::deadlock` at once if another reader is already
  /// waiting to upgrade: release `reading` to let that one through.
  [[nodiscard]] std::optional<LockGuard> try_upgrade(const LockGuard& reading, Duration wait = {},
                                                     std::stop_token stop = {}) const {
    return guard_for(try_hold(wait, std::move(stop), hold_of(reading)).or_throw());
  }
  [[nodiscard]] std::optional<LockGuard> try_upgrade(const LockGuard& reading, Duration wait,
                                                     std::stop_token stop, std::error_code& error) const {
    return detail::capture(error, [&] { return try_upgrade(reading, wait, std::move(stop)); });
  }
  [[nodiscard]] std::optional<LockGuard> try_upgrade(const LockGuard& reading, Duration wait,
                                                     std::error_code& error) const {
    return try_upgrade(reading, wait, {}, error);
  }
  [[nodiscard]] std::optional<LockGuard> try_upgrade(const LockGuard& reading, std::error_code& error) const {
    return try_upgrade(reading, {}, {}, error);
  }

  void lock_shared() const& { read_.lock(); }
  void lock_shared(std::error_code& error) const& { read_.lock(error); }
  [[nodiscard]] bool try_lock_shared() const& { return read_.try_lock(); }
  [[nodiscard]] bool try_lock_shared(std::error_code& error) const& { return read_.try_lock(error); }
  [[nodiscard]] bool try_lock_shared_for(Duration wait) const& { return read_.try_lock_for(wait); }
  [[nodiscard]] bool try_lock_shared_for(Duration wait, std::error_code& error) const& {
    return read_.try_lock_for(wait, error);
  }
  template <class Clock, class Span>
  [[nodiscard]] bool try_lock_shared_until(std::chrono::time_point<Clock, Span> deadline) const& {
    return read_.try_lock_until(deadline);
  }
  template <class Clock, class Span>
  [[nodiscard]] bool try_lock_shared_until(std::chrono::time_point<Clock, Span> deadline,
                                           std::error_code& error) const& {
    return read_.try_lock_until(deadline, error);
  }
  void lock_shared(auto&&...) const&& = delete;
  bool try_lock_shared(auto&&...) const&& = delete;
  bool try_lock_shared_for(auto&&...) const&& = delete;
  bool try_lock_shared_until(auto&&...) const&& = delete;
  void unlock_shared() const noexcept { read_.unlock(); }

 private:
  static Lockable side(const Client& client, std::string_view name, detail::Role role,
                       const LockOptions& options) {
    const detail::SessionPtr& session = detail::Access::session(client);
    return {detail::make_lock(session, name, {role}, options), session};
  }

  static detail::HoldPtr hold_of(const LockGuard& guard) {
    detail::HoldPtr hold = detail::Access::hold(guard);
    if (!hold) detail::Access::nothing_held(guard).raise();
    return hold;
  }

  Lockable read_;
};

}  // namespace redislock
