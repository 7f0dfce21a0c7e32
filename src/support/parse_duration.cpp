#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <redislock/parse_duration.hpp>

#include "support/basics.hpp"
#include "support/text.hpp"

namespace redislock {
namespace {

struct Suffix {
  std::string_view name;
  std::chrono::nanoseconds length;
};
constexpr std::array units{Suffix{"us", 1us}, Suffix{"ms", 1ms},   Suffix{"s", 1s}, Suffix{"sec", 1s},
                           Suffix{"m", 1min}, Suffix{"min", 1min}, Suffix{"h", 1h}, Suffix{"d", 24h}};

/// Cuts the leading `characters` off `text`, with the space behind them.
std::string_view take_run(std::string_view& text, std::string_view characters) {
  const std::string_view run = text.substr(0, text.find_first_not_of(characters));
  text = trimmed(text.substr(run.size()));
  return run;
}

[[noreturn]] void refuse(std::string_view text, std::string_view why) {
  constexpr std::size_t longest_quote = 40;
  throw Error{Errc::invalid_argument, fmt::format("\"{}\" {}; write a duration such as 500ms, 1.5s, 2m or 1h",
                                                  printable(text.substr(0, longest_quote)), why)};
}

}  // namespace

Duration parse_duration(std::string_view text) {
  const std::string lower = lower_case(trimmed(text));
  if (lower == "0") return {};
  if (lower.starts_with('-')) refuse(text, "is negative");

  double nanoseconds = 0;
  std::string_view rest = lower;
  do {
    const std::string_view digits = take_run(rest, "0123456789.");
    const char* const end = digits.data() + digits.size();
    double count = 0;
    const auto parsed = std::from_chars(digits.data(), end, count);
    if (parsed.ec != std::errc{} || parsed.ptr != end) refuse(text, "is not a duration");
    if (rest.empty()) refuse(text, "has no unit");

    const std::string_view name = take_run(rest, "abcdefghijklmnopqrstuvwxyz");
    const auto unit =
        std::find_if(units.begin(), units.end(), [&](const Suffix& u) { return u.name == name; });
    if (unit == units.end()) refuse(text, name.empty() ? "is not a duration" : "has an unknown unit");
    nanoseconds += count * static_cast<double>(unit->length.count());
  } while (!rest.empty());
  return std::chrono::duration<double, std::nano>{std::round(nanoseconds)};
}

}  // namespace redislock
