#pragma once

#include <functional>

#include "support/basics.hpp"

namespace redislock {

/// Runs `shut_down` on a thread of its own. A process that exits meanwhile waits for it, until `limit` from
/// now at most, so that the last releases reach Redis. Returns false if the system has no thread to give.
[[nodiscard]] bool shut_down_in_background(std::function<void()> shut_down, Duration limit);

}  // namespace redislock
