#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <redislock/detail/core.hpp>
#include <redislock/detail/faces.hpp>
#include <redislock/guard.hpp>
#include <redislock/owner.hpp>
#include <stop_token>
#include <system_error>
#include <utility>

namespace redislock {

/// Something that a `LockGuard` can hold: the calls that every primitive shares. It meets the standard's
/// TimedLockable, so it works with `std::unique_lock` and `std::scoped_lock` too.
///
///     if (auto guard = lock.try_acquire(200ms)) work();
///
/// It is a cheap handle: copies are the same lock, and any thread may call any member. Calls fail as the
/// constructor of `LockGuard` does, except that busy is not a failure.
class Lockable {
 public:
  /// Waits up to `wait`. An empty result means busy, and only that, unless `error` is set.
  [[nodiscard]] std::optional<LockGuard> try_acquire(Duration wait = {}, std::stop_token stop = {}) const {
    return guard_for(try_hold(wait, std::move(stop)).or_throw());
  }
  [[nodiscard]] std::optional<LockGuard> try_acquire(Duration wait, std::stop_token stop,
                                                     std::error_code& error) const {
    return guard_for(try_hold(wait, std::move(stop)).or_report(error));
  }
  [[nodiscard]] std::optional<LockGuard> try_acquire(Duration wait, std::error_code& error) const {
    return try_acquire(wait, {}, error);
  }
  [[nodiscard]] std::optional<LockGuard> try_acquire(std::error_code& error) const {
    return try_acquire({}, {}, error);
  }

  /// Returns at once, and calls `handler(error, guard)` exactly once. Busy is `Errc::timeout`, and a
  /// hold that ended before the handler could run is `Errc::lost`.
  ///
  /// A client's handlers run one at a time on a thread of their own, never inside the call that was given
  /// them. They may throw, start more calls and block, though one that would wait without limit gets
  /// `Errc::deadlock`. A slow one delays other handlers, and no renewal.
  /// This object need not outlive the call.
  template <std::invocable<std::error_code, LockGuard> Handler>
  void async_acquire(Duration wait, std::stop_token stop, Handler handler) const {
    using Outcome = detail::Result<detail::HoldPtr>;
    auto deliver = [handler = std::move(handler)](Outcome outcome) mutable {
      std::error_code error;
      LockGuard guard{std::move(outcome), error};
      handler(error, std::move(guard));
    };
    const detail::LockPtr lock = lock_;  // the handler may destroy this object before the call ends
    lock->acquire({wait, std::move(stop), owner_},
                  detail::dispatched<Outcome>(lock->dispatcher(), std::move(deliver)));
  }
  template <std::invocable<std::error_code, LockGuard> Handler>
  void async_acquire(Duration wait, Handler handler) const {
    async_acquire(wait, {}, std::move(handler));
  }

  /// The same lock, with `owner` in place of the calling thread as the one who may re-enter it.
  [[nodiscard]] Lockable owned_by(Owner owner) const& {
    Lockable copy{*this};
    copy.owner_ = owner;
    return copy;
  }

  /// How many of the holds that this thread, or the `Owner`, acquired are still held. No I/O.
  [[nodiscard]] std::size_t hold_count() const { return lock_->depth(caller()); }
  [[nodiscard]] bool held_by_this_thread() const { return hold_count() > 0; }

  // The standard's calls. They have no guard to tell of a loss, so prefer the ones above.
  void lock() const& { keep(hold(forever, {}).or_throw()); }
  void lock(std::error_code& error) const& { keep(hold(forever, {}).or_report(error)); }
  [[nodiscard]] bool try_lock() const& { return try_lock_for(Duration{}); }
  [[nodiscard]] bool try_lock(std::error_code& error) const& { return try_lock_for({}, error); }
  [[nodiscard]] bool try_lock_for(Duration wait) const& { return keep(try_hold(wait, {}).or_throw()); }
  [[nodiscard]] bool try_lock_for(Duration wait, std::error_code& error) const& {
    return keep(try_hold(wait, {}).or_report(error));
  }
  template <class Clock, class Span>
  [[nodiscard]] bool try_lock_until(std::chrono::time_point<Clock, Span> deadline) const& {
    return try_lock_for(time_until(deadline));
  }
  template <class Clock, class Span>
  [[nodiscard]] bool try_lock_until(std::chrono::time_point<Clock, Span> deadline,
                                    std::error_code& error) const& {
    return try_lock_for(time_until(deadline), error);
  }

  /// Releases the latest hold that this thread took through this handle with the calls above, if any.
  /// Destroying the last copy of the handle releases those that are left.
  void unlock() const noexcept {
    std::list<Kept> released;  // destroyed after the mutex is free
    const std::scoped_lock guard{state_->mutex};
    auto& kept = state_->kept;
    const auto mine = std::ranges::find(kept, std::pair{caller(), permits_}, &Kept::taker);
    if (mine != kept.end()) released.splice(released.end(), kept, mine);
  }

 protected:
  Lockable(detail::LockPtr lock, detail::KeepAlive keep_alive)
      : state_{std::make_shared<State>()}, lock_{std::move(lock)} {
    state_->keep_alive = std::move(keep_alive);
  }

  /// A handle for `lock`, which is `permits` of this one. The holds of its `lock()` outlast it, as a copy's
  /// do.
  [[nodiscard]] Lockable with_permits(std::int64_t permits, detail::LockPtr lock) const {
    Lockable copy{*this};
    copy.lock_ = std::move(lock);
    copy.permits_ = permits;
    return copy;
  }

 private:
  friend class LockGuard;
  friend class ReadWriteLock;
  friend struct detail::Access;

  struct Kept {
    Kept(Owner by, std::int64_t permits, detail::HoldPtr hold)
        : taker{by, permits}, guard{LockGuard::Key{}, std::move(hold), LockGuard::Origin::blocking} {}
    std::pair<Owner, std::int64_t> taker;
    LockGuard guard;
  };

  struct State {
    detail::KeepAlive keep_alive;
    std::mutex mutex;
    std::list<Kept> kept;  // latest first
  };

  [[nodiscard]] Owner caller() const noexcept { return owner_ ? owner_ : Owner::this_thread(); }

  [[nodiscard]] detail::Result<detail::HoldPtr> hold(Duration wait, std::stop_token stop,
                                                     detail::HoldPtr beside = {}) const {
    detail::Attempt attempt = detail::blocking_attempt(wait, std::move(stop), owner_);
    attempt.beside = std::move(beside);
    return detail::block_for_hold(*lock_, std::move(attempt));
  }

  /// As `hold`, but busy is a null hold.
  [[nodiscard]] detail::Result<detail::HoldPtr> try_hold(Duration wait, std::stop_token stop,
                                                         detail::HoldPtr beside = {}) const {
    auto outcome = hold(wait, std::move(stop), std::move(beside));
    if (outcome.failed_with(Errc::timeout)) return detail::HoldPtr{};
    return outcome;
  }

  [[nodiscard]] static std::optional<LockGuard> guard_for(detail::HoldPtr hold) {
    if (!hold) return std::nullopt;
    return std::optional<LockGuard>{std::in_place, LockGuard::Key{}, std::move(hold),
                                    LockGuard::Origin::blocking};
  }

  bool keep(detail::HoldPtr hold) const {
    if (!hold) return false;
    const std::scoped_lock guard{state_->mutex};
    state_->kept.emplace_front(caller(), permits_, std::move(hold));
    return true;
  }

  template <class Clock, class Span>
  [[nodiscard]] static Duration time_until(std::chrono::time_point<Clock, Span> deadline) {
    using Seconds = std::chrono::duration<long double>;  // `time_point::max()` must not overflow
    return Seconds{deadline.time_since_epoch()} - Seconds{Clock::now().time_since_epoch()};
  }

  std::shared_ptr<State> state_;
  detail::LockPtr lock_;
  Owner owner_;
  std::int64_t permits_{1};
};

namespace detail {

/// A lock that users make from a name. As a temporary it would release what the standard's calls took at the
/// end of the statement, and the work would run unlocked. So that does not compile: give the lock a name, or
/// use a `LockGuard`.
class Primitive : public Lockable {
 public:
  explicit Primitive(Lockable lock) : Lockable{std::move(lock)} {}

  using Lockable::owned_by;
  [[nodiscard]] Primitive owned_by(Owner owner) const&& { return Primitive{Lockable::owned_by(owner)}; }

  using Lockable::lock;
  using Lockable::try_lock;
  using Lockable::try_lock_for;
  using Lockable::try_lock_until;
  void lock(auto&&...) const&& = delete;
  bool try_lock(auto&&...) const&& = delete;
  bool try_lock_for(auto&&...) const&& = delete;
  bool try_lock_until(auto&&...) const&& = delete;

 protected:
  using Lockable::Lockable;
};

}  // namespace detail

inline LockGuard::LockGuard(const Lockable& lock, Duration wait, std::stop_token stop)
    : LockGuard{lock.hold(wait, std::move(stop)).or_throw()} {}

inline LockGuard::LockGuard(const Lockable& lock, Duration wait, std::stop_token stop, std::error_code& error)
    : LockGuard{lock.hold(wait, std::move(stop)).or_report(error)} {}

}  // namespace redislock
