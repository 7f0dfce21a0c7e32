#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <stop_token>

#include "net/reactor.hpp"

namespace redislock {

/// Fires `LockGuard::lost()`. A stop source runs its callbacks in the call that fires it, and those are the
/// user's. So it has no thread until there is a loss, and twice as many whenever callbacks
/// hold up the next notice.
class LossNotifier {
 public:
  explicit LossNotifier(net::Reactor& reactor);

  void announce(std::stop_source lost);

 private:
  /// Shared with the threads, which are detached, since a callback may be what ends the client.
  struct Notices {
    std::mutex mutex;
    std::deque<std::stop_source> waiting;
    std::size_t threads{0};
    std::size_t firing{0};
    std::size_t fired{0};  ///< Since the last check that found all threads firing.
  };

  void check_progress();
  void add_thread();

  net::Reactor& reactor_;
  const std::shared_ptr<Notices> notices_ = std::make_shared<Notices>();
  const net::Reactor::Id alarm_;
};

}  // namespace redislock
