#pragma once

#include <optional>
#include <string>

#include "support/basics.hpp"

namespace redislock::net {

/// What is known of a server without asking it. The facts are those of the latest connection, so they are
/// no older than any reply. They are empty before the first, and as far as INFO is denied.
struct Health {
  std::string run_id{};
  std::optional<TimePoint> started{};
  /// Since when it has owed an answer or been unreachable; `never` if neither.
  TimePoint silent_since{never};
};

}  // namespace redislock::net
