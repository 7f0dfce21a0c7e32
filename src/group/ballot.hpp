#pragma once

// What the answers of a group's seats add up to. No I/O, and no clock of its own.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "support/basics.hpp"

namespace redislock::group {

enum class Answer : std::uint8_t {
  none,     ///< It failed, or was not asked.
  pending,  ///< Worth waiting for.
  overdue,  ///< Worth waiting for only if there is no quorum of answers without it.
  granted,
  busy,     ///< Nobody has looked at who holds it.
  foreign,  ///< Busy, but not with a Redlock.
  rival,    ///< Busy with a Redlock.
};

[[nodiscard]] constexpr bool is_answered(Answer answer) noexcept { return answer >= Answer::granted; }
[[nodiscard]] constexpr bool is_taken(Answer answer) noexcept { return answer >= Answer::busy; }

struct Vote {
  Answer answer{Answer::none};
  std::string_view run_id{};         ///< Empty if it is not known.
  std::optional<Duration> uptime{};  ///< At least this long.
};

enum class Scrutiny : std::uint8_t {
  none,       ///< Every grant counts.
  restarts,   ///< A server may have forgotten, in a restart, that it granted the lock to someone else.
  turnstile,  ///< As `restarts`, and the first server that answers must grant: its queue gives the order.
};

struct Rules {
  std::size_t quorum{0};
  Duration lease{};
  Scrutiny scrutiny{Scrutiny::none};
};

enum class Verdict : std::uint8_t {
  won,
  undecided,  ///< More answers are to come.
  look,       ///< It depends on who holds the seats that are `busy`.
  contended,
  outage,     ///< Too few seats answered.
  too_young,  ///< A server that restarted would be needed, and one that is silent could prove it wrong.
  duplicate,  ///< Two seats are one server.
};

/// `votes` are in the order in which the seats are waited for.
[[nodiscard]] Verdict judge(std::span<const Vote> votes, const Rules& rules);

}  // namespace redislock::group
