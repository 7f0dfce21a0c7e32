#pragma once

// `run_once` as a coroutine of its own, so that its work can be one too.

#include <coroutine>
#include <exception>
#include <optional>
#include <redislock/awaitable.hpp>
#include <redislock/detail/once.hpp>
#include <stop_token>
#include <system_error>
#include <type_traits>
#include <utility>

namespace redislock::detail {

/// A coroutine that starts when it is told whom to resume at its end, and that ends early if destroyed.
class OnceTask {
 public:
  struct promise_type {
    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) const noexcept {
        return self.promise().caller;
      }
    };

    OnceTask get_return_object() {
      return OnceTask{std::coroutine_handle<promise_type>::from_promise(*this)};
    }
    std::suspend_always initial_suspend() const noexcept { return {}; }
    ResumeCaller final_suspend() const noexcept { return {}; }
    void return_value(Once value) noexcept { outcome = value; }
    void unhandled_exception() noexcept { failure = std::current_exception(); }

    std::coroutine_handle<> caller;
    std::exception_ptr failure;
    Once outcome{};
  };

  OnceTask(OnceTask&& other) noexcept : self_{std::exchange(other.self_, nullptr)} {}
  OnceTask& operator=(OnceTask&&) = delete;
  ~OnceTask() {
    if (self_) self_.destroy();
  }

  [[nodiscard]] std::coroutine_handle<> start_for(std::coroutine_handle<> caller) const noexcept {
    self_.promise().caller = caller;
    return self_;
  }

  [[nodiscard]] Once outcome() const {
    if (self_.promise().failure) std::rethrow_exception(self_.promise().failure);
    return self_.promise().outcome;
  }

 private:
  explicit OnceTask(std::coroutine_handle<promise_type> self) noexcept : self_{self} {}

  std::coroutine_handle<promise_type> self_;
};

inline Awaitable<Admission> co_admit(OnceLock lock, Duration wait, std::stop_token stop) {
  return Awaitable<Admission>{
      [lock = std::move(lock), wait, stop = std::move(stop)](Resumer<Admission> resume) {
        std::stop_token cancelled = resume.cancelled_by(stop);
        lock.async_admit(wait, std::move(cancelled), std::move(resume));
      }};
}

inline Awaitable<Release> co_finish(LockGuard& guard, Duration remember_for) {
  return Awaitable<Release>{[&guard, remember_for](Resumer<Release> resume) {
    Access::start_finish(guard, remember_for, posted<Release>(Access::dispatcher(guard), std::move(resume)));
  }};
}

/// What `co_await` calls `await_resume` on. Only its type is of use.
template <class Awaited>
decltype(auto) awaiter_of(Awaited&& awaited) {
  if constexpr (requires { std::forward<Awaited>(awaited).operator co_await(); }) {
    return std::forward<Awaited>(awaited).operator co_await();
  } else if constexpr (requires { operator co_await(std::forward<Awaited>(awaited)); }) {
    return operator co_await(std::forward<Awaited>(awaited));
  } else {
    return std::forward<Awaited>(awaited);
  }
}

template <class Callable>
OnceTask run_once_task(OnceRequest request, Callable work, std::stop_token stop, Scheduler scheduler,
                       std::error_code* error) {
  std::optional<OnceLock> lock;
  report_to(error, [&] { lock.emplace(request.client, request.key, request.remember_for, request.options); });
  if (!lock) co_return Once::in_progress;

  auto admit = co_admit(std::move(*lock), request.wait, std::move(stop)).resume_on(scheduler);
  auto admitting = error != nullptr ? std::move(admit).report_to(*error) : std::move(admit);
  Admission admission = co_await admitting;
  if (!admission.guard) co_return admission.otherwise;
  if (!confirm_held(*admission.guard, error)) co_return Once::in_progress;

  std::exception_ptr failure;
  try {
    if constexpr (std::is_void_v<WorkResult<Callable>>) {
      perform(work, *admission.guard);
    } else {
      // A `false` or an error code would be marked done.
      static_assert(std::is_void_v<decltype(awaiter_of(perform(work, *admission.guard)).await_resume())>,
                    "the work of run_once returns nothing, and fails by throwing");
      co_await perform(work, *admission.guard);
    }
  } catch (...) {
    failure = std::current_exception();
  }

  // A failure waits for the release too, or a prompt retry would find the job still in progress.
  auto finishing =
      co_finish(*admission.guard, failure ? Duration{} : request.remember_for).resume_on(scheduler);
  const Release release = co_await finishing;
  if (failure) std::rethrow_exception(failure);
  co_return outcome_of(release);
}

template <class Callable>
class [[nodiscard]] OnceAwaitable : public AwaitOptions<OnceAwaitable<Callable>> {
 public:
  OnceAwaitable(OnceRequest request, Callable work, std::stop_token stop)
      : request_{std::move(request)}, work_{std::move(work)}, stop_{std::move(stop)} {}

  [[nodiscard]] bool await_ready() const noexcept { return false; }

  std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) {
    if (task_) throw Error{Errc::invalid_argument, "a call can be awaited only once"};
    task_.emplace(run_once_task(std::move(request_), std::move(work_), std::move(stop_),
                                std::move(this->scheduler_), this->error_));
    return task_->start_for(caller);
  }

  Once await_resume() const { return task_->outcome(); }

 private:
  OnceRequest request_;
  Callable work_;
  std::stop_token stop_;
  std::optional<OnceTask> task_;
};

}  // namespace redislock::detail
