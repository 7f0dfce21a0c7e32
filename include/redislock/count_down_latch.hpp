#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <redislock/client.hpp>
#include <redislock/detail/faces.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace redislock {

/// Lets any number of processes wait until a count reaches zero.
///
///     redislock::CountDownLatch ready{client, "shards-loaded"};
///     ready.arm(8);        // the coordinator
///     ready.count_down();  // each of eight workers
///     ready.wait();        // anyone
///
/// It is a cheap handle that any thread may use. Calls throw `Error`, unless they take a `std::error_code&`
/// or a handler. Every call but `arm` fails with `Errc::no_latch` if the latch was never armed, has expired
/// or was deleted: a missing latch is not an open one.
class CountDownLatch {
 public:
  static constexpr std::chrono::hours default_time_to_live{24};

  /// No I/O. Throws `Errc::invalid_argument`.
  CountDownLatch(const Client& client, std::string_view name)
      : session_{detail::Access::session(client)}, name_{name} {
    detail::check_name(name);
  }

  /// Starts a round, unless one is still counting, and returns whether it did. Waiters of an earlier round
  /// that has opened still pass. Redis keeps the latch for `time_to_live`. Throws `Errc::invalid_argument`
  /// unless that is at least 1 ms and `count` is from 0 to 1,000,000,000.
  bool arm(std::int64_t count, Duration time_to_live = default_time_to_live) const {
    return update({detail::LatchAction::arm, count, time_to_live}).changed;
  }
  bool arm(std::int64_t count, Duration time_to_live, std::error_code& error) const {
    return detail::capture(error, [&] { return arm(count, time_to_live); });
  }
  bool arm(std::int64_t count, std::error_code& error) const {
    return arm(count, default_time_to_live, error);
  }

  /// Takes one off, however often the request has to be sent, and returns what is left. It stops at zero.
  /// A call that fails with an outage may have counted.
  std::int64_t count_down() const { return update({detail::LatchAction::count_down}).count; }
  std::int64_t count_down(std::error_code& error) const {
    return detail::capture(error, [&] { return count_down(); });
  }

  [[nodiscard]] std::int64_t count() const { return update({}).count; }
  [[nodiscard]] std::int64_t count(std::error_code& error) const {
    return detail::capture(error, [&] { return count(); });
  }

  /// Returns whether the current round reached zero within `wait`. Throws `Errc::cancelled` if `stop`
  /// fires, and `Errc::unavailable` in an outage.
  [[nodiscard]] bool wait_for(Duration wait, std::stop_token stop = {}) const {
    auto outcome = detail::block_on<Outcome>([&](auto done) {
      detail::await_latch(session_, name_, detail::blocking_attempt(wait, std::move(stop)), done);
    });
    if (outcome.failed_with(Errc::timeout)) return false;
    std::move(outcome).or_throw();
    return true;
  }
  [[nodiscard]] bool wait_for(Duration wait, std::stop_token stop, std::error_code& error) const {
    return detail::capture(error, [&] { return wait_for(wait, std::move(stop)); });
  }
  [[nodiscard]] bool wait_for(Duration wait, std::error_code& error) const {
    return wait_for(wait, {}, error);
  }

  /// `wait_for` without limit. In a handler, it throws `Errc::deadlock` unless the latch is open.
  void wait(std::stop_token stop = {}) const { static_cast<void>(wait_for(forever, std::move(stop))); }
  void wait(std::stop_token stop, std::error_code& error) const {
    detail::capture(error, [&] { wait(std::move(stop)); });
  }
  void wait(std::error_code& error) const { wait({}, error); }

  /// Calls `handler(error)` by the rules of `Lockable::async_acquire`. Still shut is `Errc::timeout`.
  template <std::invocable<std::error_code> Handler>
  void async_wait(Duration wait, std::stop_token stop, Handler handler) const {
    auto deliver = [handler = std::move(handler)](const Outcome& outcome) mutable {
      handler(outcome.error());
    };
    const detail::SessionPtr session = session_;  // the handler may destroy this object before the call ends
    detail::await_latch(session, name_, {wait, std::move(stop)},
                        detail::dispatched<Outcome>(detail::dispatcher_of(session), std::move(deliver)));
  }
  template <std::invocable<std::error_code> Handler>
  void async_wait(Duration wait, Handler handler) const {
    async_wait(wait, {}, std::move(handler));
  }

 private:
  friend struct detail::Access;

  using Outcome = detail::Result<detail::Done>;

  [[nodiscard]] detail::LatchState update(const detail::LatchRequest& request) const {
    return detail::block_on<detail::Result<detail::LatchState>>(
               [&](auto done) { detail::update_latch(session_, name_, request, done); })
        .or_throw();
  }

  detail::SessionPtr session_;
  std::string name_;
};

}  // namespace redislock
