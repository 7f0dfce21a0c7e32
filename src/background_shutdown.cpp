#include "background_shutdown.hpp"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <thread>
#include <utility>

#include "support/thread.hpp"

namespace redislock {
namespace {

// Atomics, since they have no destructors and a fork cannot leave them locked.
std::atomic<unsigned> running{0};
std::atomic<TimePoint> deadline{TimePoint{}};
std::atomic<bool> awaited_at_exit{false};

void await_shutdowns() {
  awaited_at_exit = false;  // a static guard that is destroyed after this may start another
  while (running > 0 && Clock::now() < deadline.load()) std::this_thread::sleep_for(1ms);
}

}  // namespace

bool shut_down_in_background(std::function<void()> shut_down, Duration limit) {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { running = 0; });
  const TimePoint until = Clock::now() + limit;
  for (TimePoint seen = deadline; seen < until && !deadline.compare_exchange_weak(seen, until);) {
  }
  ++running;
  if (!awaited_at_exit.exchange(true)) std::atexit(await_shutdowns);
  auto thread = try_start_thread(
      "rl-shutdown", [shut_down = std::move(shut_down)](const std::stop_token& /*never*/) mutable {
        std::exchange(shut_down, nullptr)();
        --running;
      });
  if (thread) {
    thread->detach();
  } else {
    --running;
  }
  return static_cast<bool>(thread);
}

}  // namespace redislock
