#pragma once

// The steps of `run_once`, which its blocking, callback, coroutine and Asio forms share.

#include <chrono>
#include <optional>
#include <redislock/client.hpp>
#include <redislock/detail/async_guard.hpp>
#include <redislock/detail/work.hpp>
#include <redislock/once.hpp>
#include <stop_token>
#include <string>
#include <string_view>
#include <system_error>
#include <type_traits>
#include <utility>

namespace redislock::detail {

[[nodiscard]] inline Once outcome_of(Release release) noexcept {
  return release == Release::released ? Once::ran : Once::ran_unrecorded;
}

struct OnceRequest {
  Client client;
  std::string key;
  Duration remember_for;
  Duration wait;
  LockOptions options;
};

template <class Callable>
void perform_job(Callable& work, const LockGuard& guard) {
  // A `false`, an error code or a coroutine that never started would be marked done.
  static_assert(std::is_void_v<WorkResult<Callable>>,
                "the work of run_once returns nothing, and fails by throwing");
  perform(work, guard);
}

/// The hold under which the work is to run, or the reason not to run it.
struct Admission {
  std::optional<LockGuard> guard{};
  Once otherwise{Once::in_progress};
};

/// The lock of one job.
class OnceLock {
 public:
  /// No I/O. Throws `Errc::invalid_argument`.
  OnceLock(const Client& client, std::string_view key, Duration remember_for, LockOptions options)
      : session_{Access::session(client)} {
    if (remember_for < std::chrono::milliseconds{1}) {
      about(session_, key, {Errc::invalid_argument, "run_once must remember a job for at least 1 ms"})
          .raise();
    }
    refuse_reentrant(session_, key, options, "run_once");
    lock_ = make_lock(session_, key, {Role::once}, std::move(options));
  }

  /// Returns a null hold, and sets `otherwise`, if the work is not to run.
  [[nodiscard]] HoldPtr admit(Duration wait, std::stop_token stop, Once& otherwise) const {
    return sort(block_for_hold(*lock_, blocking_attempt(wait, std::move(stop))), otherwise).or_throw();
  }

  /// Calls `handler(Result<Admission>)` on the handler thread. This object must outlive the call to start it.
  template <class Handler>
  void async_admit(Duration wait, std::stop_token stop, Handler handler) const {
    auto deliver = [handler = std::move(handler)](Result<HoldPtr> outcome) mutable {
      handler(admission_for(std::move(outcome)));
    };
    lock_->acquire({wait, std::move(stop)},
                   dispatched<Result<HoldPtr>>(lock_->dispatcher(), std::move(deliver)));
  }

 private:
  static Result<HoldPtr> sort(Result<HoldPtr> outcome, Once& otherwise) {
    if (outcome.failed_with(Errc::timeout)) {
      otherwise = Once::in_progress;
      return HoldPtr{};
    }
    if (outcome && !*outcome) otherwise = Once::duplicate;
    return outcome;
  }

  static Result<Admission> admission_for(Result<HoldPtr> outcome) {
    Admission admission;
    Result<HoldPtr> hold = sort(std::move(outcome), admission.otherwise);
    if (!hold) return hold.failure();
    auto guard = async_guard(std::move(*hold));
    if (!guard) return guard.failure();
    admission.guard = std::move(*guard);
    return admission;
  }

  SessionPtr session_;
  LockPtr lock_;
};

}  // namespace redislock::detail
