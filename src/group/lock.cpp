// `MultiLock` and `RedLock`: one lock over member locks, of which a quorum must be held.
#include <fmt/format.h>

#include <algorithm>
#include <redislock/display.hpp>
#include <tuple>
#include <utility>

#include "group/acquisition.hpp"

namespace redislock {
namespace group {
namespace {

constexpr std::size_t most_names = 1000;
constexpr std::size_t names_in_title = 3;

class Lock final : public detail::Lock {
 public:
  explicit Lock(Roster roster) : roster_{std::make_shared<const Roster>(std::move(roster))} {}

  void acquire(detail::Attempt attempt, Completion<detail::HoldPtr> done) override {
    group::acquire(roster_, std::move(attempt), std::move(done));
  }
  std::size_t depth(Owner owner) const override { return roster_->depth(owner); }
  detail::Dispatcher& dispatcher() override { return roster_->home->dispatcher(); }

 private:
  const RosterPtr roster_;
};

Roster empty_roster(Kind kind, std::size_t quorum, const detail::SessionPtr& home,
                    std::string_view first_name, const LockOptions& options) {
  detail::check_name(first_name);
  Roster roster{.kind = kind, .quorum = quorum, .options = options, .home = home->core()};
  if (!roster.home->forked()) roster.tally = &roster.home->monitor().tally_of(first_name);
  return roster;
}

/// Only a member can tell of its renewals, or why Redis refused its release. An error with an owner is a
/// renewal's.
lease::Reporter member_reporter(const Roster& roster) {
  return [home = roster.home, tally = roster.tally](observe::Note note) {
    if (note.kind == EventKind::released && note.error != Errc{} && !may_pass(note.error)) {
      note.kind = EventKind::error;
    }
    if (note.kind == EventKind::renewed || (note.kind == EventKind::error && !note.owner.empty())) {
      home->monitor().record(*tally, note);
    }
  };
}

void add_seat(Roster& roster, const detail::SessionPtr& session, std::string name) {
  LockOptions options = roster.options;
  // The group's hold keeps the limit. One that is out of range is left for the member to refuse.
  if (options.max_hold && *options.max_hold >= 1ms) options.max_hold.reset();
  const detail::Role role = roster.kind == Kind::red_lock ? detail::Role::redlock : detail::Role::lock;
  detail::LockPtr lock = session->core()->make_lock(name, {role}, std::move(options), lease::Reporting::quiet,
                                                    member_reporter(roster));
  const Duration outage_timeout = session->core()->dialer().settings().options.outage_timeout;
  roster.outage_timeout = std::min(roster.outage_timeout, outage_timeout);
  roster.seats.push_back({session->core(), session, std::move(name), std::move(lock)});
}

detail::LockPtr finish(Roster roster, std::string title) {
  roster.title = std::move(title);
  return std::make_shared<Lock>(std::move(roster));
}

std::string title_of(const std::vector<Seat>& seats) {
  std::string title = seats.front().name;
  for (std::size_t i = 1; i < std::min(seats.size(), names_in_title); ++i) title += ", " + seats[i].name;
  return seats.size() > names_in_title ? fmt::format("{} and {} more", title, seats.size() - names_in_title)
                                       : title;
}

/// Two databases or prefixes of one server fail together, so they are not told apart.
auto whereabouts(const Seat& seat) {
  const net::Settings& settings = seat.core->dialer().settings();
  return std::tie(settings.addresses, settings.service);
}

}  // namespace
}  // namespace group

detail::LockPtr detail::make_multi_lock(const SessionPtr& session, std::vector<std::string> names,
                                        const LockOptions& options) {
  if (names.empty() || names.size() > group::most_names) {
    throw Error{Errc::invalid_argument, fmt::format("a multi-lock takes from 1 to {} names, not {}",
                                                    group::most_names, names.size())};
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());

  group::Roster roster =
      group::empty_roster(group::Kind::multi_lock, names.size(), session, names.front(), options);
  for (std::string& name : names) group::add_seat(roster, session, std::move(name));
  std::string title = group::title_of(roster.seats);
  return group::finish(std::move(roster), std::move(title));
}

detail::LockPtr detail::make_red_lock(const std::vector<SessionPtr>& sessions, std::string_view name,
                                      const LockOptions& options) {
  if (sessions.empty()) throw Error{Errc::invalid_argument, "a Redlock needs at least one server"};
  group::Roster roster =
      group::empty_roster(group::Kind::red_lock, sessions.size() / 2 + 1, sessions.front(), name, options);
  for (const SessionPtr& session : sessions) group::add_seat(roster, session, std::string{name});

  auto& seats = roster.seats;
  std::sort(seats.begin(), seats.end(),
            [](auto& one, auto& other) { return group::whereabouts(one) < group::whereabouts(other); });
  const auto twice = std::adjacent_find(seats.begin(), seats.end(), [](auto& one, auto& other) {
    return group::whereabouts(one) == group::whereabouts(other);
  });
  if (twice != seats.end()) {
    throw Error{Errc::invalid_argument,
                fmt::format("Redlock \"{}\" is given the same server twice: {}", printable(name),
                            to_string(twice->core->dialer().settings()))};
  }
  return group::finish(std::move(roster), std::string{name});
}

}  // namespace redislock
