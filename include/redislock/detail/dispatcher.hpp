#pragma once

#include <redislock/detail/function.hpp>

namespace redislock::detail {

/// Runs users' handlers, one at a time, on a thread that no renewal depends on.
class Dispatcher {
 public:
  virtual void post(Function<void()> handler) = 0;

 protected:
  ~Dispatcher() = default;
};

/// For calls that have no running client behind them. They share one thread, which comes and goes.
[[nodiscard]] Dispatcher& detached_dispatcher() noexcept;

}  // namespace redislock::detail
