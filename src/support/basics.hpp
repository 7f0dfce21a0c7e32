#pragma once

// The vocabulary of the compiled core.

#include <chrono>
#include <redislock/detail/function.hpp>
#include <redislock/detail/result.hpp>
#include <redislock/duration.hpp>

namespace redislock {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
inline constexpr TimePoint never = TimePoint::max();

using detail::Completion;
using detail::Done;
using detail::Failure;
using detail::Function;
using detail::Result;

using namespace std::chrono_literals;

/// Whether a call should try again while its wait lasts.
[[nodiscard]] constexpr bool may_pass(Errc code) noexcept {
  return code == Errc::unavailable || code == Errc::not_replicated;
}

}  // namespace redislock
