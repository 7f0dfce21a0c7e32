#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace redislock {

/// A user's or a server's bytes, made safe for one line of a terminal or a log: control bytes, invalid
/// UTF-8 and backslashes are escaped.
[[nodiscard]] std::string printable(std::string_view bytes);

/// The whole of `text` as a decimal number.
[[nodiscard]] std::optional<std::int64_t> to_integer(std::string_view text) noexcept;

/// Cuts what comes before the first `separator` off `text`, and returns it. Without one, it takes all.
std::string_view take_word(std::string_view& text, char separator = ' ') noexcept;

/// `text` without the ASCII white space at its ends.
[[nodiscard]] std::string_view trimmed(std::string_view text) noexcept;

/// Changes ASCII letters only, whatever the locale.
[[nodiscard]] std::string lower_case(std::string_view text);

}  // namespace redislock
