#pragma once

#include <concepts>
#include <optional>
#include <redislock/detail/work.hpp>
#include <redislock/lockable.hpp>
#include <stop_token>
#include <system_error>
#include <type_traits>
#include <utility>

namespace redislock {

/// Why `with_lock` calls the fallback.
enum class Refusal {
  busy,         ///< Someone else had the lock for the whole wait.
  unavailable,  ///< Redis, or its replicas, did not answer. Whether anyone has the lock is unknown.
};

namespace detail {

template <class Callable, class Fallback>
using EitherResult = std::common_type_t<WorkResult<Callable>, std::invoke_result_t<Fallback&, Refusal>>;

template <class Callable, class Fallback>
EitherResult<Callable, Fallback> with_lock(const Lockable& lock, Duration wait, Callable& work,
                                           Fallback& fallback, std::stop_token stop, std::error_code* error) {
  Refusal refusal = Refusal::busy;
  const auto guard = report_to(error, [&]() -> std::optional<LockGuard> {
    try {
      return lock.try_acquire(wait, std::move(stop));
    } catch (const Error& failure) {
      if (failure.code() != Errc::unavailable && failure.code() != Errc::not_replicated) throw;
      refusal = Refusal::unavailable;
      return std::nullopt;
    }
  });
  if (guard) confirm_held(*guard, error);
  if constexpr (std::is_void_v<EitherResult<Callable, Fallback>> ||
                std::is_default_constructible_v<EitherResult<Callable, Fallback>>) {
    if (failed(error)) return EitherResult<Callable, Fallback>();
  }
  if (guard) return perform(work, *guard);
  return fallback(refusal);
}

}  // namespace detail

/// Runs `work` under `lock`, or else `fallback` without it, and returns the result of the one that ran.
///
///     return redislock::with_lock(lock, 200ms, [&] { return rebuild(); },
///                                 [&](redislock::Refusal) { return last_known(); });
///
/// `work` takes the `const LockGuard&`, or nothing. What it throws passes through, and never leads to the
/// fallback. Failures that are neither contention nor an outage, such as `Errc::denied`, are thrown.
template <detail::Work Work, std::invocable<Refusal> Fallback>
auto with_lock(const Lockable& lock, Duration wait, Work&& work, Fallback&& fallback,
               std::stop_token stop = {}) {
  return detail::with_lock(lock, wait, work, fallback, std::move(stop), nullptr);
}

/// If `error` is set, neither function ran, and the result is a default value.
template <detail::Work Work, std::invocable<Refusal> Fallback>
auto with_lock(const Lockable& lock, Duration wait, Work&& work, Fallback&& fallback, std::stop_token stop,
               std::error_code& error) {
  using Value = detail::EitherResult<Work, Fallback>;
  static_assert(std::is_void_v<Value> || std::is_default_constructible_v<Value>,
                "with an error_code, the result needs a default value");
  return detail::with_lock(lock, wait, work, fallback, std::move(stop), &error);
}
template <detail::Work Work, std::invocable<Refusal> Fallback>
auto with_lock(const Lockable& lock, Duration wait, Work&& work, Fallback&& fallback,
               std::error_code& error) {
  return with_lock(lock, wait, work, fallback, {}, error);
}

}  // namespace redislock
