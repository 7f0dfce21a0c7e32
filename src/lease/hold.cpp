#include "lease/hold.hpp"

#include <algorithm>

#include "lease/engine.hpp"
#include "lease/protocol.hpp"
#include "lease/waiter.hpp"

namespace redislock::lease {
namespace {

using std::chrono::nanoseconds;

constexpr TimePoint ended = TimePoint::min();

/// It counts from the grant, and so includes the wake of the holder.
constexpr auto brief_hold = 40us;

/// Whether Redis could not tell a hold under the one from a hold under the other.
bool interchangeable(const Terms& one, const Terms& other) {
  return one.form == other.form && one.claim.role == other.claim.role && one.claim.role != Role::once &&
         one.lease == other.lease && one.options.watchdog && other.options.watchdog &&
         one.options.label == other.options.label;
}

}  // namespace

std::shared_ptr<Hold> Hold::open(TermsPtr terms, Room& room, Owner owner, Grant grant) {
  auto hold = std::make_shared<Hold>(std::move(terms), room, owner, std::move(grant));
  hold->self_ = hold;
  room.add(*hold);
  hold->schedule();
  return hold;
}

Hold::Hold(TermsPtr terms, Room& room, Owner owner, Grant grant)
    : terms_{std::move(terms)},
      token_{std::move(grant.token)},
      room_{&room},
      owner_{owner},
      since_{engine().now()},
      valid_until_{grant.valid_until},
      renew_at_{terms_->options.watchdog ? grant.renew_at : never},
      turn_ends_{grant.turn_ends},
      renewal_{terms_->options.watchdog ? terms_->lease : 0ms} {}

TimePoint Hold::next_renewal(TimePoint last_sent, milliseconds lease) noexcept {
  return on_grid(last_sent + nanoseconds{lease} / 3, std::min<nanoseconds>(nanoseconds{lease} / 32, 20ms));
}

Duration Hold::remaining() const noexcept {
  const Host& host = engine().host();
  // The end is read last, so that a renewal that comes in between cannot look like a loss.
  const TimePoint now = host.now();
  if (host.forked()) return 0ns;
  TimePoint end = this->end();
  // A hold that anyone has seen end stays ended, even if a renewal is being taken in at this moment.
  while (end <= now && !end_.compare_exchange_weak(end, ended)) continue;
  return std::max(end, now) - now;
}

bool Hold::valid() const noexcept { return engine().now() < end(); }

bool Hold::in_turn() const noexcept { return engine().now() < turn_ends_; }

std::shared_ptr<Hold> Hold::lend() {
  turn_ends_ = {};
  return shared_from_this();
}

void Hold::pin(Owner thread) noexcept {
  if (pinned_to() == thread || engine().host().forked()) return;
  if (!may_stand_by()) return pinned_to_.store(thread, std::memory_order_relaxed);
  const Step step{engine()};
  if (self_) room_->remove(*this);
  pinned_to_ = thread;
  if (self_) room_->add(*this);
}

detail::KeepAlive Hold::keep_alive() { return engine().host().keep_alive(); }

detail::Dispatcher& Hold::dispatcher() { return engine().host().dispatcher(); }

std::stop_token Hold::lost() {
  if (engine().host().forked()) return detail::fired_token();
  const Step step{engine()};
  if (!valid()) expire();
  if (!lost_.stop_possible()) {
    lost_ = {};
    if (was_lost_) lost_.request_stop();
  }
  return lost_.get_token();
}

TimePoint Hold::limit() const noexcept { return since_ + terms_->options.max_hold.value_or(forever); }

void Hold::schedule() {
  const TimePoint end = std::min(valid_until_, limit());
  TimePoint before = this->end();
  const bool goes_on = before != ended && end_.compare_exchange_strong(before, end);
  engine().timers().set(*this, goes_on ? std::min(end, renew_at_) : engine().now());
}

void Hold::expire() {
  if (valid()) return renew();
  if (limit() < valid_until_ && limit() <= engine().now()) return lose("it has been held for max_hold");
  lose(renewal_ > 0ms ? "no renewal got through within its lease" : "its lease has run out");
}

void Hold::recheck() {
  renew_at_ = engine().now();
  schedule();
}

void Hold::renew() {
  // The next attempt does not wait for this one to fail: its connection may hang for longer than the lease.
  const TimePoint now = engine().now();
  const nanoseconds soonest = nanoseconds{std::min(terms_->lease, waiter_lease)} / 20;
  renew_at_ = now + std::max<nanoseconds>((valid_until_ - now) / 4, soonest);
  schedule();

  net::Command command = protocol::renew(*terms_, token_, renewal_, depth_);
  command.traffic = net::Traffic::renewal;
  engine().transport().submit({command, [self = self_, now, lease = renewal_](const net::Response& response) {
                                 const Step step{self->engine()};
                                 self->renewed(protocol::read_held(response), now, lease);
                               }});
}

void Hold::renewed(const Result<bool>& held, TimePoint sent, milliseconds lease) {
  if (!valid()) return;
  if (!held) {
    const Failure& failure = held.failure();
    return terms_->record(
        {.kind = EventKind::error, .owner = id(), .error = failure.code, .message = failure.message});
  }
  if (!*held) return lose("Redis no longer has it");
  if (lease > 0ms) {
    terms_->record({.kind = EventKind::renewed, .owner = id(), .hold = engine().now() - since_});
  }
  if (lease == renewal_) renew_at_ = lease > 0ms ? next_renewal(sent, lease) : never;
  confirm(sent, lease);
}

void Hold::confirm(TimePoint sent, milliseconds lease) {
  valid_until_ = std::max(valid_until_, sent + lease - drift(lease));
  schedule();
}

void Hold::abandon() noexcept {
  if (engine().host().forked()) return;
  const Step step{engine()};
  lose("its holder has given it up");
}

void Hold::lose(std::string_view why) {
  if (!self_) return;
  was_lost_ = true;
  retire();
  if (lost_.stop_possible()) engine().host().announce_loss(lost_);
  terms_->record({.kind = EventKind::lost,
                  .owner = id(),
                  .hold = engine().now() - since_,
                  .error = Errc::lost,
                  .message = why});
}

void Hold::retire() {
  end_.store(ended, std::memory_order_release);
  engine().timers().cancel(*this);
  std::exchange(room_, nullptr)->remove(*this);
  Cork::defer([self = std::move(self_)] {});
}

void Hold::release(Duration remember_for, Function<void(Release)> done) noexcept {
  if (engine().host().forked()) {
    if (done) done(Release::lost);
    return;
  }
  const Step step{engine()};
  if (!valid()) expire();
  if (--depth_ > 0) return release_level(std::move(done));

  on_released_ = std::move(done);
  // Even a lost hold may still be in Redis, where it would keep others waiting.
  Room& room = room_ != nullptr ? *room_ : engine().room_for(terms_);
  if (self_) {
    retire();
    if (pass_on(room)) return report_release(Release::released);
  }
  room_ = &room;
  room.begin_release();
  const auto marker = std::chrono::ceil<milliseconds>(std::chrono::nanoseconds{remember_for});
  net::Command command = farewell(marker);
  if (room.vigil_if_any() != nullptr) command.traffic = net::Traffic::handover;
  engine().transport().submit({command, [self = shared_from_this(), marker](const net::Response& response) {
                                 const Step step{self->engine()};
                                 self->given_back(response, marker);
                               }});
}

bool Hold::pass_on(Room& room) {
  Waiter* const next = room.next_in_line();
  if (next == nullptr || !in_turn() || !interchangeable(*terms_, *next->terms())) return false;
  if (valid_until_ - engine().now() < nanoseconds{std::min(terms_->lease, waiter_lease)} / 4) return false;
  next->admit(open(next->terms(), room, next->owner(), {token_, valid_until_, renew_at_, turn_ends_}));
  // Where holds are over sooner than a thread wakes, the one after the next had better start waking now.
  const Waiter* const after = room.next_in_line();
  if (after != nullptr && engine().now() - since_ < brief_hold) after->alert();
  return true;
}

net::Command Hold::farewell(milliseconds remember_for) const {
  return remember_for > 0ms && !was_lost_ ? protocol::finish(*terms_, token_, remember_for)
                                          : protocol::release(*terms_, token_);
}

void Hold::given_back(const net::Response& response, milliseconds remember_for) {
  std::exchange(room_, nullptr)->end_release();
  const Result<bool> held = protocol::read_held(response);
  if (!held) {
    const nanoseconds lifetime =
        std::max<nanoseconds>(valid_until_ - engine().now(), 0s) + std::max(terms_->lease, renewal_);
    keep_trying(*terms_, farewell(remember_for), response, lifetime);
    return report_release(Release::unconfirmed, &held.failure());
  }
  if (*held || !response.in_doubt) return report_release(*held ? Release::released : Release::lost);
  const Failure doubt{Errc::unavailable,
                      "it was gone when the release was resent, perhaps by the first copy"};
  report_release(Release::unconfirmed, &doubt);
}

void Hold::report_release(Release outcome, const Failure* cause) {
  if (!was_lost_) {
    observe::Note note{.kind = EventKind::released, .owner = id(), .hold = engine().now() - since_};
    if (cause != nullptr) {
      note.error = cause->code;
      note.message = cause->message;
    }
    if (outcome == Release::lost) {
      note.kind = EventKind::lost;
      note.error = Errc::lost;
      note.message = "Redis no longer had it at its release";
    }
    terms_->record(note);
  }
  if (!on_released_) return;
  Cork::defer([self = shared_from_this(), outcome = was_lost_ ? Release::lost : outcome] {
    std::exchange(self->on_released_, {})(outcome);
  });
}

}  // namespace redislock::lease
