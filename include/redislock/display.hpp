#pragma once

// For showing locks to people.

#include <redislock/duration.hpp>
#include <string>
#include <string_view>

namespace redislock {

/// A user's or a server's bytes, made safe for one line of a terminal or a log: control bytes, invalid
/// UTF-8 and backslashes are escaped.
[[nodiscard]] std::string printable(std::string_view bytes);

/// To about three digits: `850us`, `12.5ms`, `1.5s`, `2m5s`, `3h20m`, `2d4h`.
[[nodiscard]] std::string format_duration(Duration span);

}  // namespace redislock
