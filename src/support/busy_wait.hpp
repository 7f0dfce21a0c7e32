#pragma once

#include <algorithm>
#include <atomic>

#include "support/basics.hpp"

namespace redislock {

/// Looks out for an event that may come in less time than it takes to put a thread to sleep and wake it, and
/// keeps score. The event may well need this very core, as on a busy machine. Then hardly any call tries.
///
/// It never yields, which would give away a whole time slice. Any thread may use it.
class BusyWait {
 public:
  /// One hit makes up for `misses_per_hit`.
  constexpr BusyWait(std::chrono::microseconds limit, double misses_per_hit) noexcept
      : limit_{limit}, gain_of_a_hit_{static_cast<int>(misses_per_hit * cost_of_a_miss)} {}

  /// Whether to try this time.
  [[nodiscard]] bool pays() noexcept {
    if (credit_.load(std::memory_order_relaxed) >= 0) return true;
    earn(1);
    return false;
  }

  template <class Predicate>
  void until(Predicate happened) {
    const TimePoint end = Clock::now() + limit_;
    bool hit = happened();
    while (!hit && Clock::now() < end) hit = happened();
    earn(hit ? gain_of_a_hit_ : -cost_of_a_miss);
  }

 private:
  // In calls that go without.
  static constexpr int cost_of_a_miss = 256;
  static constexpr int most_credit = 16 * cost_of_a_miss;

  /// A race may lose a score, which does no harm.
  void earn(int amount) noexcept {
    const int credit = credit_.load(std::memory_order_relaxed);
    credit_.store(std::min(credit + amount, most_credit), std::memory_order_relaxed);
  }

  const std::chrono::microseconds limit_;
  const int gain_of_a_hit_;
  std::atomic<int> credit_{0};
};

}  // namespace redislock
