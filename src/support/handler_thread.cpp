#include "support/handler_thread.hpp"

#include <future>
#include <memory>
#include <redislock/detail/faces.hpp>

#include "support/thread.hpp"

namespace redislock {
namespace {

thread_local const HandlerThread* current = nullptr;

void run_handler(Function<void()> handler) noexcept {
  try {
    handler();
  } catch (...) {
    // There is nobody to tell, and the other handlers must still run.
  }
}

}  // namespace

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

bool HandlerThread::is_current() const noexcept { return current == this; }

void HandlerThread::catch_up() {
  std::promise<void> reached;
  const std::future<void> future = reached.get_future();
  post([reached = std::move(reached)]() mutable { reached.set_value(); });
  future.wait();
}

void HandlerThread::stop() {
  {
    const std::scoped_lock lock{mutex_};
    thread_.request_stop();
  }
  wake_.notify_one();
  thread_.join();
}

void HandlerThread::run(const std::stop_token& stop) {
  current = this;
  std::vector<Function<void()>> batch;
  std::unique_lock lock{mutex_};
  while (!queue_.empty() || !stop.stop_requested()) {
    if (queue_.empty()) {
      state_ = State::sleeping;
      wake_.wait(lock);
      continue;
    }
    batch.swap(queue_);
    lock.unlock();
    for (Function<void()>& handler : batch) run_handler(std::move(handler));
    batch.clear();
    lock.lock();
  }
  state_ = State::stopped;
}

detail::Dispatcher& detail::detached_dispatcher() noexcept {
  struct Detached final : Dispatcher {
    void post(Function<void()> handler) override {
      auto shared = std::make_shared<Function<void()>>(std::move(handler));
      start_thread("rl-handler", [shared](const std::stop_token&) {
        run_handler(std::move(*shared));
      }).detach();
    }
  };
  static Detached dispatcher;
  return dispatcher;
}

}  // namespace redislock
