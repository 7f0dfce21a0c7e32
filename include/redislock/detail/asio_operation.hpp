#pragma once

// Carries one call's result from the client's handler thread to an Asio handler.

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <redislock/detail/asio_flavour.hpp>
#include <redislock/detail/faces.hpp>
#include <redislock/detail/stop_relay.hpp>
#include <redislock/guard.hpp>
#include <stop_token>
#include <type_traits>
#include <utility>

namespace redislock::detail::REDISLOCK_ASIO_NAMESPACE {

class Abandonable {
 public:
  /// Cancels the call, and destroys its handler uncalled.
  virtual void abandon() noexcept = 0;

 protected:
  ~Abandonable() = default;
};

/// The calls that will complete in one execution context. The client usually outlives the context, so they
/// end when that shuts down, as Asio's own operations do.
class Registry final : public io::execution_context::service {
 public:
  using Entries = std::list<std::shared_ptr<Abandonable>>;
  static inline io::execution_context::id id;

  explicit Registry(io::execution_context& context) : service{context} {}

  /// Asio does not shut down a service that was made while its context was shutting down.
  ~Registry() override { shutdown(); }

  /// Empty if the context has shut down.
  std::optional<Entries::iterator> add(std::shared_ptr<Abandonable> operation) {
    const std::scoped_lock guard{mutex_};
    if (shut_down_) return std::nullopt;
    return entries_.insert(entries_.end(), std::move(operation));
  }

  void remove(Entries::iterator entry) {
    const std::scoped_lock guard{mutex_};
    if (!shut_down_) entries_.erase(entry);
  }

  void count_posted() noexcept { ++posted_; }

  /// For a task that has been counted, and is about to run. A few others are not worth waiting for, as
  /// the loop may have much else to do first.
  [[nodiscard]] Series::Stage count_running() noexcept {
    constexpr std::size_t many = 32;
    return --posted_ >= many ? Series::Stage::more_to_come : Series::Stage::none;
  }

 private:
  void shutdown() override {
    Entries entries;
    {
      const std::scoped_lock guard{mutex_};
      shut_down_ = true;
      entries.swap(entries_);
    }
    for (const auto& operation : entries) operation->abandon();
  }

  std::mutex mutex_;
  Entries entries_;
  bool shut_down_{false};
  std::atomic<std::size_t> posted_{0};
};

/// Such as `io_context::strand`.
template <class Executor>
concept OlderExecutor = !io::execution::is_executor<Executor>::value;

/// Not so for the executor of a plain callback, which runs things on the spot.
template <class Executor>
concept HasLoop = OlderExecutor<Executor> ||(io::can_query<Executor, io::execution::context_t>::value &&
                                             !std::is_same_v<Executor, io::system_executor>);

template <HasLoop Executor>
io::execution_context& context_of(const Executor& executor) {
  if constexpr (OlderExecutor<Executor>) {
    return executor.context();
  } else {
    return io::query(executor, io::execution::context);
  }
}

/// Updates the results of a call that have waited for the executor.
inline void recheck(const auto&... /*lasting*/) noexcept {}
inline void recheck(ErrorCode& error, LockGuard& guard) noexcept {
  if (error || guard.held()) return;
  error = convert(Errc::lost);
  guard = LockGuard{};
}

template <class Handler>
class Operation final : public Abandonable, public std::enable_shared_from_this<Operation<Handler>> {
  using Executor = io::associated_executor_t<Handler>;

 public:
  /// Calls `begin(operation)`.
  template <class Begin>
  static void start(Handler handler, Begin& begin) {
    auto operation = std::make_shared<Operation>(std::move(handler));
    if constexpr (HasLoop<Executor>) {
      operation->registry_ = &io::use_service<Registry>(context_of(operation->executor()));
      operation->entry_ = operation->registry_->add(operation);
    }
    begin(operation);
    // A handler's destructor can make a call while the context shuts down.
    if (HasLoop<Executor> && !operation->entry_) operation->abandon();
  }

  explicit Operation(Handler handler) : waiting_{std::make_unique<Waiting>(std::move(handler))} {}

  /// Fires with `stop`, on a signal to the handler's cancellation slot, and when the context shuts down.
  /// A cancelled wait leaves nothing behind, so every type of cancellation is honoured.
  [[nodiscard]] std::stop_token cancelled_by(std::stop_token stop) {
    cancel_ = std::stop_source{};
    if (stop.stop_possible()) relay_.emplace(std::move(stop), cancel_);
#ifdef REDISLOCK_ASIO_HAS_SLOTS
    if (auto slot = io::get_associated_cancellation_slot(waiting_->handler); slot.is_connected()) {
      slot.assign([cancel = cancel_](io::cancellation_type type) mutable {
        if (type != io::cancellation_type::none) cancel.request_stop();
      });
    }
#endif
    return cancel_.get_token();
  }

  /// Only while the context cannot shut down. A copy must not outlive it.
  [[nodiscard]] Executor executor() const { return waiting_->work.get_executor(); }

  /// Owns `value`, which may own sockets, no longer than the handler.
  template <class T>
  [[nodiscard]] std::weak_ptr<T> keep(T value) {
    auto kept = std::make_shared<T>(std::move(value));
    waiting_->kept = kept;
    return kept;
  }

  /// Has the handler's executor call `task`, unless its context has shut down.
  template <class Task>
  void execute(Task task) {
    if constexpr (HasLoop<Executor>) {
      const std::scoped_lock guard{mutex_};
      if (!waiting_) return;
      registry_->count_posted();
      io::post(executor(), [registry = registry_, task = std::move(task)]() mutable {
        const Series series{registry->count_running()};
        task();
      });
    } else if constexpr (std::is_same_v<Executor, io::system_executor>) {
      task();  // It would run the task here too, but end the process if that threw.
    } else {
      io::dispatch(executor(), std::move(task));
    }
  }

  template <class... Values>
  void complete(Values... values) {
    execute([self = this->shared_from_this(), ... values = std::move(values)]() mutable {
      const std::unique_ptr<Waiting> waiting = self->take();
      if (self->entry_) self->registry_->remove(*self->entry_);
      waiting->kept.reset();
      recheck(values...);
      std::move(waiting->handler)(std::move(values)...);
    });
  }

  void abandon() noexcept override {
    const std::unique_ptr<Waiting> waiting = take();
    cancel_.request_stop();
  }

 private:
  /// All that must not outlive the context.
  struct Waiting {
    explicit Waiting(Handler given) : work{io::get_associated_executor(given)}, handler{std::move(given)} {}

    io::executor_work_guard<Executor> work;
    Handler handler;
    std::shared_ptr<void> kept;
  };

  std::unique_ptr<Waiting> take() {
    const std::scoped_lock guard{mutex_};
    return std::move(waiting_);
  }

  std::mutex mutex_;
  std::unique_ptr<Waiting> waiting_;
  Registry* registry_{nullptr};
  std::optional<Registry::Entries::iterator> entry_;
  std::stop_source cancel_{std::nostopstate};
  std::optional<StopRelay> relay_;
};

/// Calls `start(operation)` when `token` says so.
template <class Signature, class Token, class Start>
auto initiate(Token& token, Start start) {
  return io::async_initiate<Token, Signature>(
      []<class Handler>(Handler&& handler, Start begin) {
        Operation<std::decay_t<Handler>>::start(std::forward<Handler>(handler), begin);
      },
      token, std::move(start));
}

/// The library's handler for a call whose result is an error code and any more values.
template <class Handler>
auto completion_of(std::shared_ptr<Operation<Handler>> operation) {
  return [operation = std::move(operation)](std::error_code error, auto... values) {
    const ErrorCode code =
        error == Errc::cancelled ? ErrorCode{io::error::operation_aborted} : convert(error);
    operation->complete(code, std::move(values)...);
  };
}

}  // namespace redislock::detail::REDISLOCK_ASIO_NAMESPACE
