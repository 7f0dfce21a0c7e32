#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "session.hpp"

namespace redislock::group {

enum class Kind : std::uint8_t {
  multi_lock,  ///< All of several names.
  red_lock,    ///< One name on a majority of several servers.
};

/// One of the locks that make up a group.
struct Seat {
  std::shared_ptr<Core> core;
  std::weak_ptr<detail::Session> session;
  std::string name;
  detail::LockPtr lock;
};

using MemberPtr = std::shared_ptr<lease::Member>;

/// What a group lock, its pending calls and its holds share. It never changes.
struct Roster {
  Kind kind{};
  std::vector<Seat> seats{};  ///< Sorted by name, or by address.
  std::size_t quorum{0};
  LockOptions options{};
  Duration outage_timeout{forever};  ///< The shortest of its clients', so that no member gives up sooner.
  std::string title{};               ///< For events and messages.
  std::shared_ptr<Core> home{};      ///< Has the group's timers, events and handlers.
  observe::Tally* tally{nullptr};    ///< Null in a forked child, where no call gets as far as an event.

  /// How many seats the group can do without.
  [[nodiscard]] std::size_t spare() const noexcept { return seats.size() - quorum; }

  /// How many acquisitions by `owner` a quorum of the seats has.
  [[nodiscard]] std::size_t depth(Owner owner) const;

  [[nodiscard]] bool forked() const noexcept;
  [[nodiscard]] Failure failure(Errc code, std::string_view cause) const;
  void report(observe::Note note) const noexcept;
};
using RosterPtr = std::shared_ptr<const Roster>;

/// The greatest value that `quorum` of `values` reach; zero if they are too few.
template <class T>
[[nodiscard]] T reached_by(std::size_t quorum, std::vector<T> values) {
  if (values.size() < quorum) return T{};
  const auto nth = values.begin() + static_cast<std::ptrdiff_t>(quorum - 1);
  std::nth_element(values.begin(), nth, values.end(), std::greater<>{});
  return *nth;
}

}  // namespace redislock::group
