#pragma once

#include <chrono>

namespace redislock {
namespace detail {

inline constexpr std::chrono::hours century{24 * 365 * 100};

template <class Rep, class Period>
constexpr std::chrono::nanoseconds saturate(std::chrono::duration<Rep, Period> span) noexcept {
  const double seconds = std::chrono::duration<double>{span}.count();
  constexpr double limit = std::chrono::duration<double>{century}.count();
  if (seconds >= limit) return century;
  if (seconds > -limit) return std::chrono::duration_cast<std::chrono::nanoseconds>(span);
  return -century;  // NaN ends up here too
}

}  // namespace detail

/// A span of time. Any `std::chrono::duration` converts to it without overflow: past a century, in
/// either direction, it saturates. It is a `std::chrono::nanoseconds` for every other purpose.
class Duration : public std::chrono::nanoseconds {
 public:
  constexpr Duration() noexcept : std::chrono::nanoseconds{0} {}

  template <class Rep, class Period>
  constexpr Duration(std::chrono::duration<Rep, Period> span) noexcept
      : std::chrono::nanoseconds{detail::saturate(span)} {}

  [[nodiscard]] static constexpr Duration max() noexcept;
};

/// As a wait: no limit.
inline constexpr Duration forever = detail::century;

constexpr Duration Duration::max() noexcept { return forever; }

}  // namespace redislock
