#pragma once

#include <mutex>
#include <utility>
#include <vector>

#include "support/basics.hpp"

namespace redislock::group {

/// Runs steps one at a time and in order, on the threads that bring them and with no mutex held. So a step
/// may make calls whose completions bring further steps, even from inside the call.
class Strand {
 public:
  /// The caller keeps the strand alive until this returns.
  void run(Function<void()> step) {
    std::unique_lock lock{mutex_};
    steps_.push_back(std::move(step));
    if (std::exchange(running_, true)) return;
    while (!steps_.empty()) {
      std::vector<Function<void()>> batch = std::exchange(steps_, {});
      lock.unlock();
      for (Function<void()>& next : batch) next();
      batch.clear();
      lock.lock();
    }
    running_ = false;
  }

 private:
  std::mutex mutex_;
  std::vector<Function<void()>> steps_;
  bool running_{false};
};

}  // namespace redislock::group
