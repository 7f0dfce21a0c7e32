#pragma once

#include <algorithm>

#include "support/basics.hpp"

namespace redislock::net {

/// Looks out for a reply for a moment instead of sleeping, for as long as that pays. A server on the same
/// machine answers in less time than it takes to put a thread to sleep and wake it. One that is farther away,
/// or needs this very core, does not, and then hardly any call tries.
///
/// It never yields: on a busy machine that would give away a whole time slice.
class BusyWait {
 public:
  template <class Predicate>
  void until(Predicate arrived) {
    if (credit_ < 0) {
      ++credit_;
      return;
    }
    const TimePoint end = Clock::now() + limit;
    bool hit = arrived();
    while (!hit && Clock::now() < end) hit = arrived();
    credit_ = hit ? std::min(credit_ + gain_of_a_hit, most_credit) : credit_ - cost_of_a_miss;
  }

 private:
  static constexpr std::chrono::microseconds limit{40};
  // In calls that go without.
  static constexpr int cost_of_a_miss = 256;
  static constexpr int gain_of_a_hit = cost_of_a_miss / 8;
  static constexpr int most_credit = cost_of_a_miss * 8;

  int credit_{0};
};

}  // namespace redislock::net
