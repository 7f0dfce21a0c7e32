#pragma once

// `co_await` for every call that waits for Redis, in any coroutine type. `Awaitable` says where a coroutine
// resumes, and what destroying it does. Inside an `asio::awaitable`, use asio.hpp.
//
//     if (auto guard = co_await redislock::co_acquire(lock, 200ms)) {
//       ledger.charge(order, co_await redislock::co_fencing_token(*guard));
//     }

#include <cstdint>
#include <optional>
#include <redislock/awaitable.hpp>
#include <redislock/count_down_latch.hpp>
#include <redislock/detail/async_guard.hpp>
#include <redislock/detail/once_coroutine.hpp>
#include <redislock/lockable.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

namespace redislock {
namespace detail {

/// Awaits `start(hold, completion)`, a call to the hold of `guard`.
template <class T, class Start>
Awaitable<T> await_hold(const LockGuard& guard, Start start) {
  return Awaitable<T>{[&guard, start]<class Value>(Resumer<Value> resume) {
    auto done = posted<Result<Value>>(Access::dispatcher(guard), std::move(resume));
    const HoldPtr hold = Access::hold(guard);
    hold ? start(*hold, std::move(done)) : done(Access::nothing_held(guard));
  }};
}

}  // namespace detail

/// `Lockable::try_acquire`: an empty result means busy. The guard's destructor does not block.
inline Awaitable<std::optional<LockGuard>> co_acquire(const Lockable& lock, Duration wait,
                                                      std::stop_token stop = {}) {
  using Guard = std::optional<LockGuard>;
  return Awaitable<Guard>{[lock, wait, stop = std::move(stop)](detail::Resumer<Guard> resume) {
    using Outcome = detail::Result<detail::HoldPtr>;
    detail::Attempt attempt{wait, resume.cancelled_by(stop), detail::Access::owner(lock)};
    auto deliver = [resume = std::move(resume)](Outcome outcome) {
      if (outcome.failed_with(Errc::timeout)) return resume(Guard{});
      outcome ? resume(detail::async_guard(std::move(*outcome))) : resume(outcome.failure());
    };
    detail::Lock& core = *detail::Access::lock(lock);
    core.acquire(std::move(attempt), detail::posted<Outcome>(core.dispatcher(), std::move(deliver)));
  }};
}

// The next three refer to `guard`, which must neither move nor end before the call is awaited.

/// `LockGuard::release`.
inline Awaitable<Release> co_release(LockGuard& guard) { return detail::co_finish(guard, Duration{}); }

/// `LockGuard::fencing_token`.
inline Awaitable<std::uint64_t> co_fencing_token(const LockGuard& guard) {
  return detail::await_hold<std::uint64_t>(
      guard, [](detail::Hold& hold, auto done) { hold.fence(std::move(done)); });
}

/// `LockGuard::extend`.
inline Awaitable<void> co_extend(const LockGuard& guard, Duration lease) {
  return detail::await_hold<void>(
      guard, [lease](detail::Hold& hold, auto done) { hold.extend(lease, std::move(done)); });
}

/// `CountDownLatch::wait_for`: whether the latch opened within `wait`.
inline Awaitable<bool> co_wait(const CountDownLatch& latch, Duration wait = forever,
                               std::stop_token stop = {}) {
  return Awaitable<bool>{[latch, wait, stop = std::move(stop)](detail::Resumer<bool> resume) {
    using Outcome = detail::Result<detail::Done>;
    detail::Attempt attempt{wait, resume.cancelled_by(stop)};
    auto deliver = [resume = std::move(resume)](const Outcome& outcome) {
      if (outcome.failed_with(Errc::timeout)) return resume(false);
      outcome ? resume(true) : resume(outcome.failure());
    };
    const detail::SessionPtr& session = detail::Access::session(latch);
    detail::await_latch(session, detail::Access::name(latch), std::move(attempt),
                        detail::posted<Outcome>(detail::dispatcher_of(session), std::move(deliver)));
  }};
}

/// `run_once`, which gives a `Once`. `work` may also return something to await, such as a coroutine, that
/// gives no value; the job is then done when that is. Destroying the suspended caller ends the work, and
/// leaves the job undone.
template <detail::Work Work>
auto co_run_once(const Client& client, std::string_view key, Duration remember_for, Work work, Duration wait,
                 const LockOptions& options, std::stop_token stop = {}) {
  return detail::OnceAwaitable<Work>{
      {client, std::string{key}, remember_for, wait, options}, std::move(work), std::move(stop)};
}

// Not a default argument: GCC 12 destroys an aggregate twice if it is made inside a `co_await` expression.
template <detail::Work Work>
auto co_run_once(const Client& client, std::string_view key, Duration remember_for, Work work,
                 Duration wait = {}) {
  return co_run_once(client, key, remember_for, std::move(work), wait, LockOptions{});
}

}  // namespace redislock
