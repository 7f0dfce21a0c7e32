#pragma once

// Finds and ends every process below this one. A process group would not do: daemons and shells leave it,
// and a command outside the caller's group could not use the terminal.

#include "posix.hpp"

namespace redislock::cli {

/// Makes this process the parent of every orphan below it, so that none gets away.
void adopt_orphans();

[[nodiscard]] bool has_children();

/// Sends SIGTERM to all, and SIGKILL to those that are left at `deadline`. Returns once they are gone, but
/// for those that this user may not signal. Their exit statuses are discarded.
void end_descendants(Clock::time_point deadline);

}  // namespace redislock::cli
