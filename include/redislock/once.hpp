#pragma once

#include <string_view>

namespace redislock {

/// What became of one delivery of a job. Acknowledge it unless it is `in_progress`, which is also the value
/// beside an error.
enum class Once {
  in_progress,     ///< Someone else is running the job, and may yet fail. Deliver it again later.
  duplicate,       ///< The job was done before.
  ran,             ///< This call did the job, and Redis remembers that.
  ran_unrecorded,  ///< This call did the job, but lost the hold or got no confirmation: it may run again.
};

[[nodiscard]] constexpr std::string_view to_string(Once outcome) noexcept {
  switch (outcome) {
    case Once::in_progress:
      return "in_progress";
    case Once::duplicate:
      return "duplicate";
    case Once::ran:
      return "ran";
    case Once::ran_unrecorded:
      return "ran_unrecorded";
  }
  return "unknown";
}

}  // namespace redislock
