#pragma once

#include <atomic>
#include <cstdint>

namespace redislock::testing::detail {

/// Names the file that holds a `WallClockSetting`.
inline constexpr const char* wall_clock_variable = "REDISLOCK_TEST_WALL_CLOCK";

/// Shared memory. The time of day is `microseconds` after the true time, or after the epoch if frozen.
struct WallClockSetting {
  std::atomic<std::int64_t> microseconds;
  std::atomic<bool> frozen;
};

}  // namespace redislock::testing::detail
