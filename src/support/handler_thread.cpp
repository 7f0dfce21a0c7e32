#include "support/handler_thread.hpp"

#include <pthread.h>

#include <future>
#include <new>
#include <optional>

#include "support/cork.hpp"
#include "support/thread.hpp"

namespace redislock {
namespace {

/// Set on a thread that runs handlers. A child that one of them forks has none.
thread_local std::optional<ForkDetector> runs_handlers;

/// Runs all of `queue` with the mutex free.
void run_batch(std::vector<Function<void()>>& queue, std::unique_lock<std::mutex>& lock) noexcept {
  thread_local std::vector<Function<void()>> batch;
  if (!runs_handlers) runs_handlers.emplace();
  batch.swap(queue);
  lock.unlock();
  for (Function<void()>& handler : batch) {
    const Series series{&handler == &batch.back() ? Series::Stage::last_handler
                                                  : Series::Stage::more_to_come};
    try {
      std::exchange(handler, {})();
    } catch (...) {
      // There is nobody to tell, and the other handlers must still run.
    }
  }
  batch.clear();
  lock.lock();
}

/// Has a thread only while it has handlers.
class Spare final : public detail::Dispatcher {
 public:
  void post(Function<void()> handler) override {
    const std::scoped_lock lock{mutex_};
    queue_.push_back(std::move(handler));
    if (running_) return;
    // If the system has no thread to give, the next handler tries again.
    auto thread = try_start_thread("rl-spare", [this](const std::stop_token& /*never*/) { run(); });
    running_ = static_cast<bool>(thread);
    if (thread) thread->detach();
  }

 private:
  void run() {
    std::unique_lock lock{mutex_};
    while (!queue_.empty()) run_batch(queue_, lock);
    running_ = false;
  }

  std::mutex mutex_;
  std::vector<Function<void()>> queue_;
  bool running_{false};
};

}  // namespace

bool on_handler_thread() noexcept { return runs_handlers && !runs_handlers->forked(); }

HandlerThread::HandlerThread()
    : thread_{start_thread("rl-handlers", [this](const std::stop_token& stop) { run(stop); })} {}

void HandlerThread::post(Function<void()> handler) {
  if (!fork_.forked()) {
    std::unique_lock lock{mutex_};
    if (state_ != State::stopped) {
      queue_.push_back(std::move(handler));
      // Under the mutex, since the handler may end the client, and this object with it.
      if (std::exchange(state_, State::running) == State::sleeping) wake_.notify_one();
      return;
    }
  }
  detail::detached_dispatcher().post(std::move(handler));
}

void HandlerThread::catch_up() {
  std::promise<void> reached;
  const std::future<void> future = reached.get_future();
  post([reached = std::move(reached)]() mutable { reached.set_value(); });
  future.wait();
}

void HandlerThread::stop() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock{mutex_};
    thread_.request_stop();
  }
  wake_.notify_one();
  thread_.join();
}

void HandlerThread::run(const std::stop_token& stop) {
  std::unique_lock lock{mutex_};
  while (!queue_.empty() || !stop.stop_requested()) {
    if (queue_.empty()) {
      state_ = State::sleeping;
      wake_.wait(lock);
      continue;
    }
    run_batch(queue_, lock);
  }
  state_ = State::stopped;
}

detail::Dispatcher& detail::detached_dispatcher() noexcept {
  // Never destroyed, since its thread may outlast `main`. A child starts afresh, as the mutex may be locked.
  static auto* const spare = [] {
    static auto* const made = new Spare;
    pthread_atfork(nullptr, nullptr, [] { new (made) Spare; });
    return made;
  }();
  return *spare;
}

}  // namespace redislock
