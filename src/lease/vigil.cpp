#include "lease/vigil.hpp"

#include <algorithm>

#include "lease/engine.hpp"
#include "lease/waiter.hpp"

namespace redislock::lease {
namespace {

// The longest pause keeps the promise of a second, and leaves a waiter's lease room for one late poll.
constexpr std::chrono::nanoseconds shortest_pause = 25ms;
constexpr std::chrono::nanoseconds longest_pause = 900ms;

/// A review takes members from under those whose turn it is, so there is none until the room looks stuck.
constexpr auto standstill = 250ms;

}  // namespace

Vigil::Vigil(Room& room) : room_{room}, engine_{*room.terms()->engine} {}

Vigil::~Vigil() {
  engine_.timers().cancel(*this);
  if (channel_ != nullptr) engine_.channels().leave(*channel_, *this);
}

void Vigil::keep(const protocol::Status& status, TimePoint sent, std::chrono::nanoseconds pause) {
  end_outage();
  asked_at_ = sent;
  server_time_ = status.server_time;
  if (channel_ == nullptr) {
    const Terms& terms = *room_.terms();
    channel_ = &engine_.channels().join(
        terms.channel ? *terms.channel : engine_.grant_channel(engine_.transport().tag_for(terms.key)),
        *this);
  }

  const TimePoint now = engine_.now();
  pause = std::clamp(pause, shortest_pause, longest_pause);
  TimePoint due = pause > 4 * shortest_pause ? on_grid(sent + pause, shortest_pause) : now + pause;
  if (status.next_expiry) due = std::min(due, now + *status.next_expiry + 1ms);
  engine_.timers().hasten(*this, due);
}

void Vigil::poll_soon() { engine_.timers().hasten(*this, engine_.now()); }

void Vigil::rouse() {
  room_.for_each_contender([](Waiter& waiter) { waiter.tell(0ms); });
}

TimePoint Vigil::local_time(milliseconds server_time) const noexcept {
  // The span can be far longer than the lease, whose own margin would then not cover the drift.
  const std::chrono::nanoseconds span = std::clamp(server_time - server_time_, 0ms, waiter_lease);
  return asked_at_ + span - span / 100;
}

Vigil::Reviews::iterator Vigil::add_review(Reviews::value_type review) {
  if (reviews_.empty()) note_movement(standstill);
  engine_.timers().hasten(*this, review_at_);
  // First, since a newcomer may be keeping members from the others until its review.
  return reviews_.insert(reviews_.begin(), std::move(review));
}

void Vigil::note_grant() noexcept {
  end_outage();
  note_movement(standstill);
}

void Vigil::note_desertion() {
  note_movement(0ms);
  if (!reviews_.empty()) poll_soon();
}

void Vigil::note_movement(milliseconds pause) noexcept {
  moved_at_ = engine_.now();
  review_at_ = moved_at_ + pause;
}

// This does not wait for the reply to a poll, as a server that has frozen is one reason to look elsewhere.
void Vigil::review() {
  const TimePoint now = engine_.now();
  if (now >= review_at_) {
    Cork::defer(
        [review = reviews_.front(), outage = now - std::min(now, outage_since_)] { (*review)(outage); });
    reviews_.splice(reviews_.end(), reviews_, reviews_.begin());
    review_at_ = now + std::clamp((now - moved_at_) / 2, shortest_pause, longest_pause);
  }
  engine_.timers().hasten(*this, review_at_);
}

void Vigil::expire() {
  if (!reviews_.empty()) review();
  poll_again_ = polling_;
  if (polling_) return;
  room_.for_each_contender([&](Waiter& waiter) {
    if (waiter.parked() && waiter.ticket() == 0) waiter.ask();
    polling_ |= waiter.parked();
  });
  if (!polling_) return;
  engine_.transport().submit({protocol::poll(*room_.terms(), engine_.client_id()),
                              [this, sent = engine_.now()](const net::Response& response) {
                                const Step step{engine_};
                                polled(response, sent);
                              }});
}

void Vigil::polled(const net::Response& response, TimePoint sent) {
  polling_ = false;
  engine_.touch(room_);
  const Result<protocol::Status> status = protocol::read_status(response);
  if (!status && may_pass(status.failure().code)) note_outage(sent);

  // Whoever has left the queue, or cannot be sure, finds out why by asking for the lock.
  constexpr auto nobody_waits = std::chrono::nanoseconds::max();
  auto pause = nobody_waits;
  room_.for_each_contender([&](Waiter& waiter) {
    if (!waiter.parked()) return;
    if (!status || status->ticket == 0 || waiter.ticket() < status->ticket) return waiter.ask();
    pause = std::min(pause, waiter.poll_pause());
  });
  if (pause != nobody_waits) keep(*status, sent, pause);
  if (std::exchange(poll_again_, false)) poll_soon();
}

}  // namespace redislock::lease
