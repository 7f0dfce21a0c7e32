// Waits for the handler of an async call, and checks the rules that every handler can rely on.
//
//   Handled<Release> released;
//   guard.async_release(released.handler());
//   EXPECT_EQ(released.get(), Release::released);
#pragma once

#include <gtest/gtest.h>

#include <future>
#include <memory>
#include <redislock/lockable.hpp>
#include <stdexcept>
#include <thread>

#include "support/eventually.hpp"

namespace redislock::testing {

/// `Value` is made from the handler's arguments.
template <class Value>
class Handled {
 public:
  /// A second call aborts the test.
  struct Handler {
    template <class... Arguments>
    void operator()(Arguments... arguments) const {
      EXPECT_NE(std::this_thread::get_id(), starter) << "the handler ran on the thread that made the call";
      [&]() noexcept { promise->set_value(Value{std::move(arguments)...}); }();
    }

    std::shared_ptr<std::promise<Value>> promise;
    std::thread::id starter = std::this_thread::get_id();
  };

  Handler handler() {
    Handler made{std::make_shared<std::promise<Value>>()};
    result_ = made.promise->get_future();
    return made;
  }

  [[nodiscard]] bool finishes(std::chrono::nanoseconds timeout = default_timeout) const {
    return result_.wait_for(timeout) == std::future_status::ready;
  }

  Value get() {
    if (!finishes(6 * default_timeout)) throw std::runtime_error{"the handler was not called"};
    return result_.get();
  }

 private:
  std::future<Value> result_;
};

/// Busy is `Errc::timeout`.
struct Acquired {
  std::error_code error;
  LockGuard guard;
};

inline Handled<Acquired> start_acquire(const Lockable& lock, Duration wait = {}, std::stop_token stop = {}) {
  Handled<Acquired> handled;
  lock.async_acquire(wait, std::move(stop), handled.handler());
  return handled;
}

}  // namespace redislock::testing
