#pragma once

// The async calls with Asio's completion tokens: a callback, `use_future`, `use_awaitable` or any other.
//
//     auto guard = co_await redislock::aio::async_acquire(lock, 200ms, asio::use_awaitable);
//
// This is for standalone Asio. For Boost.Asio, define REDISLOCK_USE_BOOST_ASIO first; error codes are then
// Boost's, and still compare with an `Errc`.
//
// A handler runs on its associated executor, which has work until then, or on the client's handler thread if
// it has none. Waits honour its cancellation slot, and then give `operation_aborted`. Destroying the
// executor's context cancels the call, and destroys the handler uncalled.

#include <concepts>
#include <cstdint>
#include <exception>
#include <memory>
#include <redislock/async_run_once.hpp>
#include <redislock/count_down_latch.hpp>
#include <redislock/detail/asio_operation.hpp>
#include <redislock/lockable.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>

namespace redislock {
namespace detail::REDISLOCK_ASIO_NAMESPACE {

#ifdef REDISLOCK_ASIO_HAS_AWAITABLE
/// In some versions of Asio, a spawned coroutine waits for the executor once more.
template <class Callable>
io::awaitable<void> perform_spawned(Callable& work, const LockGuard& guard) {
  confirm_held(guard);
  co_await perform(work, guard);
}
#endif

/// As `job_work`, and for work that is an Asio coroutine, which is spawned on the executor of `operation`.
template <class Handler, class Callable>
JobWork spawning([[maybe_unused]] Operation<Handler>& operation, Callable work) {
#ifdef REDISLOCK_ASIO_HAS_AWAITABLE
  if constexpr (requires { requires std::same_as<WorkResult<Callable>, io::awaitable<void>>; }) {
    return [&operation, work = std::move(work)](const LockGuard& guard, WorkDone done) mutable {
      io::co_spawn(operation.executor(), perform_spawned(work, guard), std::move(done));
    };
  } else
#endif
    return job_work(std::move(work));
}

template <class Handler, class Callable>
void start_once_on(const std::shared_ptr<Operation<Handler>>& operation, OnceRequest request,
                   std::stop_token stop, Callable work) {
  // The operation owns the work during the wait, so that it goes with the context. A running job shares it.
  auto borrowed = [waiting = operation->keep(spawning(*operation, std::move(work))),
                   running = std::shared_ptr<JobWork>{}](const LockGuard& guard, WorkDone done) mutable {
    running = waiting.lock();
    (*running)(guard, std::move(done));
  };
  start_once(
      std::move(request), operation->cancelled_by(std::move(stop)), std::move(borrowed),
      [operation](std::shared_ptr<Job> job) {
        operation->execute([job = std::move(job)] { Job::run(job); });
      },
      [operation](std::exception_ptr failure, Once outcome) {
        operation->complete(std::move(failure), outcome);
      });
}

}  // namespace detail::REDISLOCK_ASIO_NAMESPACE

namespace aio {
inline namespace REDISLOCK_ASIO_NAMESPACE {

namespace bridge = detail::REDISLOCK_ASIO_NAMESPACE;

/// Completes with `(error_code, LockGuard)`. Busy is `Errc::timeout`. The guard's destructor does not block.
template <class Token>
auto async_acquire(const Lockable& lock, Duration wait, std::stop_token stop, Token&& token) {
  return bridge::initiate<void(bridge::ErrorCode, LockGuard), Token>(
      token, [lock, wait, stop](auto operation) {
        lock.async_acquire(wait, operation->cancelled_by(stop), bridge::completion_of(operation));
      });
}
template <class Token>
auto async_acquire(const Lockable& lock, Duration wait, Token&& token) {
  return aio::async_acquire(lock, wait, {}, std::forward<Token>(token));
}

/// Completes with `(Release)`. Here and below, `guard` must live until the call has started.
template <class Token>
auto async_release(LockGuard& guard, Token&& token) {
  return bridge::initiate<void(Release), Token>(token, [&guard](auto operation) {
    guard.async_release([operation](Release release) { operation->complete(release); });
  });
}

/// Completes with `(error_code, std::uint64_t)`.
template <class Token>
auto async_fencing_token(const LockGuard& guard, Token&& token) {
  return bridge::initiate<void(bridge::ErrorCode, std::uint64_t), Token>(
      token, [&guard](auto operation) { guard.async_fencing_token(bridge::completion_of(operation)); });
}

/// Completes with `(error_code)`.
template <class Token>
auto async_extend(const LockGuard& guard, Duration lease, Token&& token) {
  return bridge::initiate<void(bridge::ErrorCode), Token>(token, [&guard, lease](auto operation) {
    guard.async_extend(lease, bridge::completion_of(operation));
  });
}

/// Completes with `(error_code)`. Still shut is `Errc::timeout`.
template <class Token>
auto async_wait(const CountDownLatch& latch, Duration wait, std::stop_token stop, Token&& token) {
  return bridge::initiate<void(bridge::ErrorCode), Token>(token, [latch, wait, stop](auto operation) {
    latch.async_wait(wait, operation->cancelled_by(stop), bridge::completion_of(operation));
  });
}
template <class Token>
auto async_wait(const CountDownLatch& latch, Duration wait, Token&& token) {
  return aio::async_wait(latch, wait, {}, std::forward<Token>(token));
}

/// `redislock::async_run_once`, which completes with `(std::exception_ptr, Once)` as `co_spawn`
/// does. `work` runs on the handler's executor, and may also return an `awaitable<void>`. A cancelled wait is
/// an `Error` with `Errc::cancelled`.
template <detail::AsyncWork Work, class Token>
auto async_run_once(const Client& client, std::string_view key, Duration remember_for, Work work,
                    Duration wait, const LockOptions& options, std::stop_token stop, Token&& token) {
  detail::OnceRequest request{client, std::string{key}, remember_for, wait, options};
  auto start = [request = std::move(request), work = std::move(work), stop](auto operation) mutable {
    bridge::start_once_on(operation, std::move(request), stop, std::move(work));
  };
  return bridge::initiate<void(std::exception_ptr, Once), Token>(token, std::move(start));
}
template <detail::AsyncWork Work, class Token>
auto async_run_once(const Client& client, std::string_view key, Duration remember_for, Work work,
                    Duration wait, Token&& token) {
  return aio::async_run_once(client, key, remember_for, std::move(work), wait, {}, {},
                             std::forward<Token>(token));
}
template <detail::AsyncWork Work, class Token>
auto async_run_once(const Client& client, std::string_view key, Duration remember_for, Work work,
                    Token&& token) {
  return aio::async_run_once(client, key, remember_for, std::move(work), {}, std::forward<Token>(token));
}

}  // namespace REDISLOCK_ASIO_NAMESPACE
}  // namespace aio
}  // namespace redislock
