#pragma once

#include <redislock/duration.hpp>
#include <redislock/error.hpp>
#include <string_view>
#include <system_error>

namespace redislock {

/// Reads a duration as people type it: `500ms`, `1.5s`, `2m`, `1h30m`. The units are `us`, `ms`, `s` (or
/// `sec`), `m` (or `min`), `h` and `d`, in either case. Huge values saturate. Anything else throws
/// `Errc::invalid_argument`, and so does a number without a unit, unless it is 0.
[[nodiscard]] Duration parse_duration(std::string_view text);
[[nodiscard]] inline Duration parse_duration(std::string_view text, std::error_code& error) {
  return detail::capture(error, [&] { return parse_duration(text); });
}

}  // namespace redislock
