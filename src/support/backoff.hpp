#pragma once

#include <algorithm>

#include "support/basics.hpp"

namespace redislock {

/// The pauses between attempts that keep failing: from 25 ms, doubling up to a second.
class Backoff {
 public:
  [[nodiscard]] std::chrono::milliseconds next() noexcept {
    return pause_ = std::clamp<std::chrono::milliseconds>(2 * pause_, 25ms, 1s);
  }

 private:
  std::chrono::milliseconds pause_{0};
};

}  // namespace redislock
