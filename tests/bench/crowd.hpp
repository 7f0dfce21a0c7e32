// Very many holds at once.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <latch>
#include <redislock/lockable.hpp>
#include <vector>

#include "lane.hpp"

namespace redislock::bench {

/// So many calls are in flight while a crowd gathers, so that their buffers do not count as its memory.
inline constexpr int crowd_batch = 1000;

/// Acquires `lock(index)`, which must be free, for each index below `count`.
inline std::vector<LockGuard> gather(int count, const std::function<Lockable(int)>& lock) {
  std::vector<LockGuard> guards(count);
  for (int first = 0; first < count; first += crowd_batch) {
    const int end = std::min(count, first + crowd_batch);
    std::latch granted{end - first};
    for (int index = first; index < end; ++index) {
      lock(index).async_acquire(10s, [&, index](std::error_code error, LockGuard guard) {
        if (error) fail("cannot gather a crowd: " + error.message());
        guards[index] = std::move(guard);
        granted.count_down();
      });
    }
    granted.wait();
  }
  return guards;
}

/// Releases all, and returns how many of them Redis did not confirm as held to the end.
[[nodiscard]] inline int disperse(std::vector<LockGuard>& guards) {
  std::atomic<int> lost = 0;
  std::latch answered{std::ssize(guards)};
  for (LockGuard& guard : guards) {
    guard.async_release([&](Release outcome) {
      if (outcome != Release::released) ++lost;
      answered.count_down();
    });
  }
  answered.wait();
  return lost;
}

}  // namespace redislock::bench
