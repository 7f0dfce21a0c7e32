#pragma once

#include <redislock/async_run_once.hpp>
#include <redislock/client.hpp>
#include <redislock/detail/once.hpp>
#include <redislock/detail/work.hpp>
#include <redislock/once.hpp>
#include <stop_token>
#include <string_view>
#include <system_error>
#include <utility>

namespace redislock {
namespace detail {

template <class Callable>
Once run_once(const Client& client, std::string_view key, Duration remember_for, Callable& work,
              Duration wait, LockOptions options, std::stop_token stop, std::error_code* error) {
  Once otherwise = Once::in_progress;
  HoldPtr hold = report_to(error, [&] {
    return OnceLock{client, key, remember_for, std::move(options)}.admit(wait, std::move(stop), otherwise);
  });
  if (!hold) return otherwise;

  auto guard = Access::make<LockGuard>(std::move(hold));
  if (!confirm_held(guard, error)) return Once::in_progress;
  perform_job(work, guard);
  return outcome_of(Access::finish(guard, remember_for));
}

}  // namespace detail

/// Runs `work` unless the job `key` is running elsewhere, or was done within `remember_for`.
///
///     const redislock::Once outcome = redislock::run_once(
///         client, "charge:42", 24h, [&](const redislock::LockGuard& guard) {
///           ledger.charge(order, guard.fencing_token());
///         });
///
/// `work` takes the guard, or nothing. When it returns, the job is marked done in the step that releases the
/// hold, and only if the hold is still valid. If it throws, which passes through, or its process dies, a
/// later delivery runs it. So a crash after its last write repeats it: the store still needs a unique key or
/// a fencing check. The call waits up to `wait` for a run elsewhere to end, and fails as `try_acquire` does.
/// It throws `Errc::invalid_argument` for `LockOptions::reentrant`, and for a `remember_for` under 1 ms.
template <detail::Work Work>
Once run_once(const Client& client, std::string_view key, Duration remember_for, Work&& work,
              Duration wait = {}, LockOptions options = {}, std::stop_token stop = {}) {
  return detail::run_once(client, key, remember_for, work, wait, std::move(options), std::move(stop),
                          nullptr);
}

/// If `error` is set, `work` did not run. What `work` throws still passes through.
template <detail::Work Work>
Once run_once(const Client& client, std::string_view key, Duration remember_for, Work&& work, Duration wait,
              LockOptions options, std::stop_token stop, std::error_code& error) {
  return detail::run_once(client, key, remember_for, work, wait, std::move(options), std::move(stop), &error);
}
template <detail::Work Work>
Once run_once(const Client& client, std::string_view key, Duration remember_for, Work&& work, Duration wait,
              LockOptions options, std::error_code& error) {
  return run_once(client, key, remember_for, work, wait, std::move(options), {}, error);
}
template <detail::Work Work>
Once run_once(const Client& client, std::string_view key, Duration remember_for, Work&& work, Duration wait,
              std::error_code& error) {
  return run_once(client, key, remember_for, work, wait, {}, {}, error);
}
template <detail::Work Work>
Once run_once(const Client& client, std::string_view key, Duration remember_for, Work&& work,
              std::error_code& error) {
  return run_once(client, key, remember_for, work, {}, error);
}

}  // namespace redislock
