#pragma once

#include <pthread.h>

#include <atomic>

namespace redislock {

/// Tells whether this process is a forked copy of the one that made the object, without a system call.
class ForkDetector {
 public:
  ForkDetector() noexcept {
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  }

  [[nodiscard]] bool forked() const noexcept { return forks.load(std::memory_order_relaxed) != born_; }

 private:
  static inline std::atomic<unsigned> forks{0};

  unsigned born_{forks.load()};
};

}  // namespace redislock
