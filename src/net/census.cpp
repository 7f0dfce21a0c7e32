#include "net/census.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace redislock::net {
namespace {

using Question = std::span<const std::string_view>;

constexpr std::array<std::string_view, 1> ask_role{"ROLE"};
constexpr std::array<std::string_view, 2> ask_info{"INFO", "replication"};
// No server has that many replicas, so it waits out its time and then tells how many answered.
constexpr std::array<std::string_view, 3> ask_by_waiting{"WAIT", "1000", "100"};

struct Method {
  Question words;
  Clock::duration fresh_for;
};

// The last one holds up its connection, so it is used sparingly.
constexpr std::array<Method, 3> methods{{{ask_role, 250ms}, {ask_info, 250ms}, {ask_by_waiting, 10s}}};
constexpr std::size_t probing = methods.size() - 1;

/// Far more than a deployment has. It bounds the work that a broken server can cause.
constexpr unsigned max_replicas = 1000;

std::size_t method_of(Question asked) noexcept {
  std::size_t index = 0;
  while (index < probing && methods[index].words.front() != asked.front()) ++index;
  return index;
}

bool cannot_lead(const Reply& error) {
  return error.complains("with replica") || error.complains("UNBLOCKED") ||
         to_failure(error, "ROLE").code == Errc::unavailable;
}

}  // namespace

Census::Census(std::optional<unsigned> fixed, std::atomic<bool>* counted_any)
    : fixed_{fixed.has_value()}, counted_any_{counted_any}, high_water_{fixed.value_or(0)} {
  publish();
}

Question Census::question(TimePoint now) {
  if (fixed_ || now < fresh_until_.load()) return {};
  return methods[method_].words;
}

Census::Verdict Census::answer(Question asked, const Reply& reply, TimePoint asked_at) {
  if (reply.is(Reply::Type::error) && cannot_lead(reply)) return Verdict::demoted;
  const std::size_t method = method_of(asked);
  const std::optional<Standing> state =
      reply.is(Reply::Type::string) ? parse_replication_info(reply.text) : parse_role(reply);
  if (state && state->role == Role::replica) return Verdict::demoted;

  const std::scoped_lock lock{mutex_};
  if (state && state->followers.size() <= max_replicas) {
    take_roll(*state, asked_at);
    probed_ = 0;
  } else if (method == probing && reply.is(Reply::Type::integer)) {
    probed_ = static_cast<unsigned>(std::clamp<std::int64_t>(reply.integer, 0, max_replicas));
    high_water_ = std::max(high_water_, probed_);
  } else if (method == probing) {
    method_ = 0;  // The rights may be granted later.
    return Verdict::unknowable;
  } else {
    method_ = std::max(method_.load(), method + 1);
    return Verdict::ask_again;
  }
  // In this order, so that whoever finds the count fresh also finds it raised.
  publish();
  fresh_until_ = std::max(fresh_until_.load(), asked_at + methods[method].fresh_for);
  return Verdict::counted;
}

Failure Census::refusal() {
  return {Errc::denied,
          "cannot tell whether the server has replicas, since ROLE, INFO and WAIT are all refused: allow "
          "ROLE, or set replica_acks=0 to go without replica acknowledgement"};
}

void Census::take_roll(const Standing& state, TimePoint now) {
  std::vector<Replica> unlisted = std::exchange(roll_, {});
  for (const Follower& follower : state.followers) {
    Replica replica{follower};
    const bool behind = follower.offset < state.offset;
    // Replicas behind one gateway can share an address, so each entry is matched only once.
    const auto same = [&](const Replica& one) { return one.last_seen.address == follower.address; };
    if (const auto known = std::ranges::find_if(unlisted, same); known != unlisted.end()) {
      if (behind && follower.offset == known->last_seen.offset) replica = *known;
      unlisted.erase(known);
    }
    if (behind && !replica.missing_since) replica.missing_since = now;
    replica.listed = true;
    roll_.push_back(std::move(replica));
  }

  const TimePoint before = std::exchange(rolled_at_, now);
  for (Replica& replica : unlisted) {
    // It may have kept up since the last count, so that time is not held against it.
    if (std::exchange(replica.listed, false)) {
      replica.missing_since = now - (before - replica.missing_since.value_or(before));
    }
    if (!replica.written_off && roll_.size() < max_replicas) roll_.push_back(std::move(replica));
  }

  const auto awaited = [](const Replica& replica) { return replica.missing_since && !replica.written_off; };
  if (on_roll() >= high_water_ && std::ranges::none_of(roll_, awaited)) short_since_.reset();
}

void Census::acknowledged(unsigned wanted, unsigned got, TimePoint now) {
  if (fixed_) return;
  const std::scoped_lock lock{mutex_};
  if (got < required_) {
    if (got >= wanted) return;  // The count has risen since, so this says nothing of the newcomer.
    if (!short_since_) short_since_ = now;
    last_short_ = now;
    last_got_ = got;
    return;
  }
  short_since_.reset();
  if (got > required_) high_water_ = std::min(got, max_replicas);
  publish();
}

void Census::forget_freshness() noexcept {
  fresh_until_ = TimePoint::min();
  method_ = 0;
}

void Census::expect(const std::vector<Address>& replicas) {
  if (fixed_) return;
  const std::scoped_lock lock{mutex_};
  // Only a change counts, or a replica that the deployment still lists could never be written off.
  const auto before = static_cast<unsigned>(expected_.size());
  const auto after = static_cast<unsigned>(replicas.size());
  if (after > before) high_water_ = std::max(high_water_, std::min(after, high_water_ + after - before));
  if (after < before && method_ != probing) high_water_ = std::min(high_water_, after);
  expected_ = replicas;
  stranger_ = false;
  publish();
}

void Census::mark_stranger() {
  const std::scoped_lock lock{mutex_};
  stranger_ = !fixed_;
}

bool Census::stranger() const {
  const std::scoped_lock lock{mutex_};
  return stranger_;
}

void Census::introduce(unsigned replicas) {
  const std::scoped_lock lock{mutex_};
  if (!std::exchange(stranger_, false)) return;
  high_water_ = std::min(replicas, max_replicas);
  expected_.resize(high_water_);
  publish();
}

std::optional<TimePoint> Census::short_since() const {
  const std::scoped_lock lock{mutex_};
  return short_since_;
}

std::vector<Address> Census::missing() const {
  const std::scoped_lock lock{mutex_};
  std::vector<Address> addresses = expected_;
  for (const Replica& replica : roll_) std::erase(addresses, replica.last_seen.address);
  for (const Replica& replica : roll_) {
    if (replica.missing_since && replica.last_seen.address.port != 0) {
      addresses.push_back(replica.last_seen.address);
    }
  }
  return addresses;
}

void Census::write_off(TimePoint cutoff) {
  const std::scoped_lock lock{mutex_};
  if (!short_since_ || *short_since_ > cutoff) return;
  short_since_.reset();
  for (Replica& replica : roll_) {
    if (!replica.missing_since || replica.written_off) continue;
    replica.written_off = *replica.missing_since <= cutoff;
    if (!replica.written_off) short_since_ = std::min(short_since_.value_or(never), *replica.missing_since);
  }
  std::erase_if(roll_, [](const Replica& replica) { return replica.written_off && !replica.listed; });

  // A probe that follows no write can count a frozen replica, so a recent WAIT is the better witness.
  const unsigned answering = last_short_ > cutoff + 2s ? std::min(last_got_, probed_) : probed_;
  high_water_ = std::min(high_water_, std::max(on_roll(), answering));
  publish();
}

unsigned Census::on_roll() const noexcept {
  const auto counts = [](const Replica& replica) { return !replica.written_off; };
  return static_cast<unsigned>(std::count_if(roll_.begin(), roll_.end(), counts));
}

void Census::publish() noexcept {
  const unsigned count = std::max(high_water_, on_roll());
  if (count > 0 && counted_any_ != nullptr) *counted_any_ = true;
  required_ = count;
  if (count == 0) short_since_.reset();
}

}  // namespace redislock::net
