#pragma once

#include <optional>
#include <span>
#include <vector>

#include "group/ballot.hpp"
#include "group/roster.hpp"

namespace redislock::group {

/// How long a minority of the servers can hold up a call.
inline constexpr Duration patience = 250ms;

/// What one call knows of one seat.
struct Slot {
  const Seat* seat{nullptr};
  Answer answer{Answer::none};
  unsigned request{0};  ///< Counts them, so that an answer to an earlier one can be told.
  MemberPtr member{};
  Failure failure{};  ///< The latest.
  net::Health health{};
  /// Since the last sweep. A server that refuses writes can still say "busy", and would stop a fair lock.
  bool failed_a_wait{false};
};

/// What one call knows of all its seats, and what follows from that. It sends nothing.
class Standing {
 public:
  explicit Standing(const Roster& roster);

  /// The slots, in the order in which they may be waited for.
  [[nodiscard]] std::span<Slot* const> order() const noexcept { return order_; }
  [[nodiscard]] std::span<Slot* const> from(const Slot& slot) const;

  void begin_sweep(Owner owner);
  [[nodiscard]] TimePoint swept_at() const noexcept { return swept_at_; }

  /// The first slot, if other calls of its client are taking turns there; else null. A sweep would then only
  /// take seats from under the call whose turn it is.
  [[nodiscard]] Slot* line_to_join(const detail::Attempt& attempt) const;

  /// Counts the slot as absent from this sweep if it has failed a wait, or is one of a silent minority.
  [[nodiscard]] bool pass_over(Slot& slot);
  [[nodiscard]] bool passed_over() const noexcept { return passed_over_; }
  void stop_passing_over() noexcept { needs_everyone_ = true; }

  /// Whether the owner has the Redlock already. Then it re-enters the members that it has, and no others.
  [[nodiscard]] bool reentering() const noexcept { return reentering_; }

  /// For `Verdict::won`. If what was re-entered is no hold, but only what another call of the owner keeps
  /// while it waits, the call goes on as a new acquisition, and this returns true.
  [[nodiscard]] bool drop_false_reentry();

  /// Empty while a quorum has neither answered nor been ruled out.
  [[nodiscard]] std::optional<Verdict> verdict(TimePoint overdue_at);

  /// For `Verdict::outage`.
  [[nodiscard]] Failure outage() const;

  /// The slot to wait for in an outage; best one whose failure may pass. Null if waiting cannot help.
  [[nodiscard]] Slot* unreachable() const;

  // The rest are for `Verdict::contended`.

  [[nodiscard]] Slot& obstacle() const;
  [[nodiscard]] const Failure* deadlock() const;

  /// Whether the caller has the first seat, or a quorum that is in doubt. After a split vote, or a release
  /// that has not reached every server yet, it is the one to whom the others are about to give way.
  [[nodiscard]] bool leads() const;

 private:
  void survey();
  [[nodiscard]] bool is_silent(const Slot& slot) const;
  [[nodiscard]] Vote vote_of(Slot& slot, TimePoint now, TimePoint overdue_at) const;

  const Roster& roster_;
  std::vector<Slot> slots_;
  std::vector<Slot*> order_;
  TimePoint swept_at_{};
  bool reentering_{false};
  bool needs_everyone_{roster_.spare() == 0};
  bool passed_over_{false};
};

}  // namespace redislock::group
