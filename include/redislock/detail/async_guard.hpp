#pragma once

#include <optional>
#include <redislock/guard.hpp>
#include <system_error>
#include <utility>

namespace redislock::detail {

/// The guard for an async call's hold, or none for a null one. It fails if the client or the hold has gone.
inline Result<std::optional<LockGuard>> async_guard(HoldPtr hold) {
  if (!hold) return std::optional<LockGuard>{};
  std::error_code error;
  std::optional guard{Access::make<LockGuard>(Result<HoldPtr>{std::move(hold)}, error)};
  if (error == Errc::lost) return lapsed(*guard);
  if (error) return Access::about(*guard, {Errc::closed, "the client is closed"});
  return guard;
}

}  // namespace redislock::detail
