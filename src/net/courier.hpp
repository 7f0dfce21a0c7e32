#pragma once

#include <mutex>
#include <redislock/detail/dispatcher.hpp>
#include <vector>

#include "net/reactor.hpp"

namespace redislock::net {

/// Has the handler thread take in the replies to its own requests. All that they touch is in that thread's
/// cache, and moving it to the reactor and back can cost more than the work. If slow handlers keep the thread
/// from it, the reactor steps in. Any thread may use it.
class Courier {
 public:
  static constexpr auto patience = 10ms;

  /// Both must have stopped before this is destroyed.
  Courier(Reactor& reactor, detail::Dispatcher& handlers);

  /// Runs `delivery` once, under a `Cork`.
  void carry(Function<void()> delivery);

 private:
  void deliver();

  Reactor& reactor_;
  detail::Dispatcher& handlers_;
  const Reactor::Id alarm_;

  std::mutex mutex_;
  std::vector<Function<void()>> deliveries_;
};

}  // namespace redislock::net
