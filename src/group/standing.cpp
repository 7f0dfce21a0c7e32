#include "group/standing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace redislock::group {
namespace {

using Slots = std::span<Slot* const>;

template <class Predicate>
std::size_t count(Slots slots, Predicate predicate) {
  return static_cast<std::size_t>(std::count_if(slots.begin(), slots.end(), predicate));
}

template <class Predicate>
Slot* first(Slots slots, Predicate predicate) {
  const auto found = std::find_if(slots.begin(), slots.end(), predicate);
  return found == slots.end() ? nullptr : *found;
}

bool answered(const Slot* slot) { return is_answered(slot->answer); }
bool granted(const Slot* slot) { return slot->answer == Answer::granted; }
bool taken(const Slot* slot) { return is_taken(slot->answer); }
bool missing(const Slot* slot) { return slot->answer == Answer::none; }
bool failed(const Slot* slot) { return missing(slot) && slot->failure.code != Errc{}; }
bool failed_for_good(const Slot* slot) { return failed(slot) && !may_pass(slot->failure.code); }
bool failed_for_now(const Slot* slot) { return failed(slot) && may_pass(slot->failure.code); }
bool held_by_caller(const Slot* slot) { return taken(slot) && slot->failure.code == Errc::deadlock; }

bool worth_a_wait(const Slot* slot) {
  const bool refused = slot->failure.code == Errc::closed || slot->failure.code == Errc::overloaded;
  return !answered(slot) && !refused;
}

}  // namespace

Standing::Standing(const Roster& roster) : roster_{roster} {
  slots_.reserve(roster.seats.size());
  order_.reserve(roster.seats.size());
  for (const Seat& seat : roster.seats) order_.push_back(&slots_.emplace_back(Slot{&seat}));
}

Slots Standing::from(const Slot& slot) const {
  return {std::find(order_.begin(), order_.end(), &slot), order_.end()};
}

void Standing::begin_sweep(Owner owner) {
  // After the first sweep, the depth includes the members that this call has kept.
  const bool first_sweep = std::exchange(swept_at_, Clock::now()) == TimePoint{};
  if (first_sweep) reentering_ = owner && roster_.kind == Kind::red_lock && roster_.options.reentrant;
  reentering_ = reentering_ && roster_.depth(owner) > 0;
  passed_over_ = false;
  if (needs_everyone_) return;
  survey();
  needs_everyone_ = count(order_, [this](const Slot* slot) { return is_silent(*slot); }) > roster_.spare();
}

Slot* Standing::line_to_join(const detail::Attempt& attempt) const {
  const auto company = [&](const Slot* slot) { return slot->seat->core->company(slot->seat->name, attempt); };
  Slot* head = first(order_, [this](const Slot* slot) { return !is_silent(*slot); });
  if (roster_.options.fair || head == nullptr || company(head) != lease::Company::line) return nullptr;
  // It takes a sweep to re-enter a hold, or to find a deadlock.
  const auto own = [&](const Slot* slot) { return company(slot) == lease::Company::own; };
  return first(order_, own) == nullptr ? head : nullptr;
}

// Requests would pile up until the client's timeout. From then on it refuses them at once, or needs them to
// find out that the server is back.
bool Standing::pass_over(Slot& slot) {
  const Duration timeout = slot.seat->core->dialer().settings().options.command_timeout;
  const bool hangs = !needs_everyone_ && is_silent(slot) && swept_at_ < slot.health.silent_since + timeout;
  if (!std::exchange(slot.failed_a_wait, false) && !hangs) return false;
  slot.answer = Answer::none;
  return passed_over_ = true;
}

bool Standing::drop_false_reentry() {
  const auto proven = [](const Slot* slot) { return granted(slot) && slot->member->in_group; };
  return count(order_, proven) < roster_.quorum && std::exchange(reentering_, false);
}

std::optional<Verdict> Standing::verdict(TimePoint overdue_at) {
  const std::size_t answers = count(order_, answered);
  const std::size_t absent = count(order_, missing);
  Rules rules{roster_.quorum, roster_.options.lease};
  if (roster_.kind == Kind::multi_lock) {
    // Even a call that has failed hears everyone out, so that its rollback is complete.
    if (answers + absent < slots_.size()) return std::nullopt;
  } else {
    if (answers < roster_.quorum && absent <= roster_.spare()) return std::nullopt;
    if (!reentering_) rules.scrutiny = roster_.options.fair ? Scrutiny::turnstile : Scrutiny::restarts;
    survey();
  }

  const TimePoint now = Clock::now();
  std::vector<Vote> votes;
  votes.reserve(order_.size());
  for (Slot* slot : order_) votes.push_back(vote_of(*slot, now, overdue_at));
  return judge(votes, rules);
}

// Clients may know a server by different addresses, but they all see the same run id.
void Standing::survey() {
  for (Slot& slot : slots_) slot.health = slot.seat->core->health(slot.seat->name);
  std::sort(order_.begin(), order_.end(), [](const Slot* one, const Slot* other) {
    return std::tie(one->health.run_id, one) < std::tie(other->health.run_id, other);
  });
}

bool Standing::is_silent(const Slot& slot) const { return slot.health.silent_since <= swept_at_ - patience; }

Vote Standing::vote_of(Slot& slot, TimePoint now, TimePoint overdue_at) const {
  const auto strike = [&slot](const char* cause) {
    slot.answer = Answer::none;
    slot.failure = {Errc::unavailable, cause};
  };
  const bool silent = is_silent(slot);
  if (granted(&slot) && slot.member->remaining() == Duration{}) {
    strike("a lease ended before the last answer came");
  }
  // Only this client's own queue can have said that it is busy.
  if (silent && taken(&slot) && !held_by_caller(&slot)) strike("a server does not answer");

  Vote vote{slot.answer, slot.health.run_id};
  if (vote.answer == Answer::pending && (silent || now >= overdue_at)) vote.answer = Answer::overdue;
  if (slot.health.started) vote.uptime = now - *slot.health.started;
  return vote;
}

Failure Standing::outage() const {
  const bool lasting = count(order_, failed_for_good) > roster_.spare();
  const Slot* cause = first(order_, lasting ? failed_for_good : failed_for_now);
  if (cause == nullptr) {
    const Slot* refused = first(order_, failed);
    return roster_.failure(Errc::unavailable,
                           "too few servers of the hold could be re-entered" +
                               (refused != nullptr ? ": " + refused->failure.message : ""));
  }
  const auto& [code, message] = cause->failure;
  if (roster_.kind == Kind::multi_lock) return roster_.failure(code, message);
  return roster_.failure(
      code, fmt::format("{} of {} servers failed: {}", count(order_, failed), slots_.size(), message));
}

Slot* Standing::unreachable() const {
  Slot* const slot = first(order_, failed_for_now);
  return slot != nullptr || reentering_ ? slot : first(order_, worth_a_wait);
}

Slot& Standing::obstacle() const {
  Slot* rival = first(order_, [](const Slot* slot) { return slot->answer == Answer::rival; });
  return rival != nullptr && !roster_.options.fair ? *rival : *first(order_, taken);
}

const Failure* Standing::deadlock() const {
  return count(order_, held_by_caller) > roster_.spare() ? &first(order_, held_by_caller)->failure : nullptr;
}

bool Standing::leads() const {
  return granted(first(order_, answered)) || count(order_, granted) >= roster_.quorum;
}

}  // namespace redislock::group
