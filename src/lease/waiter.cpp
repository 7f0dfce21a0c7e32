#include "lease/waiter.hpp"

#include <algorithm>
#include <redislock/display.hpp>

#include "lease/engine.hpp"
#include "lease/hold.hpp"

namespace redislock::lease {
namespace {

using net::Reply;

/// A grant from the queue is given its full lease after this long. Most holds are over by then.
constexpr auto first_renewal = 10ms;

}  // namespace

Waiter::Waiter(TermsPtr terms, Completion<detail::HoldPtr> done)
    : Task{*terms->engine, Kind::call}, terms_{std::move(terms)}, done_{std::move(done)} {}

void Waiter::start(const detail::Attempt& attempt) {
  since_ = engine_.now();
  owner_ = attempt.owner;
  blocker_ = attempt.blocker;
  blocks_handlers_ = attempt.stuck == Owner::this_thread() && engine_.host().in_handler();
  deadline_ = blocks_handlers_ ? since_ : attempt.wait == forever ? never : since_ + attempt.wait;
  room_ = &engine_.room_for(terms_);

  const std::optional<Failure> refusal = engine_.refusal();
  if (!begin()) return;
  if (refusal) return fail(*refusal);
  if (!adopt_companion(attempt.beside) || !meet_own_holds(attempt.stuck)) return;
  if (reentrant()) engine_.kin().emplace(std::pair{room_, owner_}, this);
  if (attempt.outage > Duration{}) room_->vigil().note_outage(since_ -= attempt.outage);
  if (attempt.review) review_ = room_->vigil().add_review(attempt.review);

  if (terms_->exclusive() && !terms_->options.fair && !companion_ && deadline_ > since_) {
    if (room_->crowded()) {
      room_->move(*this, Room::Place::line);
      return engine_.timers().set(*this, deadline_);
    }
    room_->lead(*this);
  }
  ask();
}

bool Waiter::adopt_companion(const detail::HoldPtr& beside) {
  if (!beside) return true;
  companion_ = std::dynamic_pointer_cast<Hold>(beside);
  const Role other_side = terms_->claim.role == Role::read ? Role::write : Role::read;
  if (!companion_ || companion_->terms().engine != terms_->engine || companion_->terms().key != terms_->key ||
      companion_->terms().claim.role != other_side) {
    fail({Errc::invalid_argument, "the guard is not for the other side of this read/write lock"});
    return false;
  }
  needs_companion_ = companion_->valid();
  if (!needs_companion_) fail({Errc::lost, "the hold that this one builds on is gone"});
  return needs_companion_;
}

bool Waiter::meet_own_holds(Owner stuck) {
  const detail::Claim& claim = terms_->claim;
  if (reenter()) return false;
  Hold* beside = companion_.get();
  bool in_the_way = false;

  const auto meet = [&](Hold& hold) {
    if (&hold == companion_.get() || !hold.valid()) return;
    const detail::Claim& held = hold.terms().claim;
    const bool sides = held.role != claim.role && held.limit == 0 && claim.limit == 0 &&
                       hold.terms().form == Form::shares && terms_->form == Form::shares;
    if (owns(hold) && sides) {
      beside = &hold;
    } else if (stuck && hold.pinned_to() == stuck) {
      // It shares with this claim, but must not queue behind those who wait for that hold to end.
      in_the_way |= terms_->exclusive() || held.role != claim.role;
      kept_permits_ += held.permits;
      if (beside == nullptr) beside = &hold;
    }
  };
  if (reentrant() || stuck) room_->for_each_hold_of_concern(meet);

  if (in_the_way) {
    fail({Errc::deadlock, "this thread holds it already, and would wait for ever"});
  } else if (beside != nullptr) {
    companion_ = beside->lend();
  }
  return !in_the_way;
}

bool Waiter::owns(const Hold& hold) const noexcept {
  return reentrant() && hold.terms().options.reentrant && hold.owner() == owner_ && hold.valid();
}

bool Waiter::reenter() {
  if (!reentrant()) return false;
  Hold* same = nullptr;
  room_->for_each_hold_of_concern([&](Hold& hold) {
    const detail::Claim& held = hold.terms().claim;
    if (owns(hold) && held.role == terms_->claim.role && held.permits == terms_->claim.permits) same = &hold;
  });
  if (same == nullptr) return false;

  quit_room();
  state_ = State::reentering;
  const Duration patience = std::min<std::chrono::nanoseconds>(deadline_ - engine_.now(), forever);
  same->reenter(*terms_, patience, [self = share(*this), hold = same->lend()](const Result<Done>& outcome) {
    {
      const Step step{self->engine_};
      if (!self->concluded() && outcome) return self->admit(hold);
      if (!self->concluded()) self->fail(outcome.failure());
    }
    hold->release({}, {});
  });
  room_ = nullptr;
  return true;
}

void Waiter::call_kin() {
  const auto [first, last] = engine_.kin().equal_range({room_, owner_});
  for (auto entry = first; entry != last;) {
    Waiter& other = *entry++->second;
    // One that is asking looks for the hold when it has its answer.
    if (other.state_ != State::asking) other.reenter();
  }
}

void Waiter::ask() {
  state_ = State::idle;
  const bool last = engine_.now() >= deadline_;
  engine_.timers().cancel(*this);
  // An upgrade must not meet its own earlier attempt. In Redisson's dialect there is no queue, and this gives
  // other clients their chance.
  if (room_->releasing() && (last || companion_ || terms_->dialect == Dialect::redisson)) {
    held_for_ = room_->releases_begun();
    return room_->move(*this, Room::Place::held_back);
  }
  send();
}

void Waiter::send() {
  room_->move(*this, Room::Place::redis);
  state_ = State::asking;
  sent_ = engine_.now();
  told_.reset();
  const bool fresh = token_.empty();
  if (fresh) {
    token_ = engine_.mint().make(*terms_, {companion_ ? companion_->token().text() : "", kept_permits_});
  }
  asked_twice_ = left_trace_;

  // SET is all that a free lock needs, but it tells nothing of one that is not.
  const bool plain = (terms_->form == Form::string || terms_->form == Form::once) && !terms_->options.fair;
  const bool hopeful =
      fresh && plain && !room_->has_holds() && !room_->releasing() && !engine_.was_busy(terms_->key);
  question_ = hopeful ? Question::set : sent_ < deadline_ ? Question::acquire : Question::last_acquire;
  if (question_ == Question::acquire && !std::exchange(listed_, true)) {
    engine_.queued().emplace(token_.id(), this);
  }

  const auto if_busy = question_ == Question::acquire ? protocol::IfBusy::queue : protocol::IfBusy::leave;
  engine_.transport().submit(
      {hopeful ? protocol::set(*terms_, token_) : protocol::acquire(*terms_, token_, if_busy),
       [self = share(*this)](const net::Response& response) {
         const Step step{self->engine_};
         self->answered(response);
       }});
}

void Waiter::answered(const net::Response& response) {
  state_ = State::idle;
  const Reply* const reply = response.reply;
  const bool by_set = question_ == Question::set;
  left_trace_ |= response.in_doubt || (reply != nullptr && (!by_set || reply->is(Reply::Type::status)));
  asked_twice_ |= response.in_doubt;
  if (concluded()) {
    // `leave` has begun a release, which keeps the room.
    return left_trace_ ? room_->withdraw(terms_, token_) : room_->end_release();
  }

  if (reply != nullptr && by_set) {
    if (reply->is(Reply::Type::status) && reply->text == "OK") return take_grant(response);
    if (reply->is(Reply::Type::nil)) return ask();
  } else if (reply != nullptr && reply->is(Reply::Type::integer)) {
    if (reply->integer == protocol::granted) return take_grant(response);
    if (reply->integer == protocol::done) return admit(nullptr);
  }
  if (by_set) return suffer(protocol::failure_of(response, "SET").value_or(protocol::nonsense()));
  const Result<protocol::Status> status = protocol::read_status(response);
  status ? park(*status) : suffer(status.failure());
}

void Waiter::take_grant(const net::Response& response) {
  const milliseconds lease = terms_->lease;
  const TimePoint valid_until = sent_ + lease - drift(lease);
  std::optional<Failure> failure = protocol::failure_of(response, "");
  if (!failure && engine_.now() < valid_until) {
    if (!terms_->exclusive() && reenter()) return;  // A call of the same owner was granted meanwhile.
    if (question_ != Question::set && ticket_ == 0) engine_.note_free(terms_->key);
    return win(valid_until, Hold::next_renewal(sent_, lease));
  }
  disown_token();
  // The first request may have had to wait for a connection.
  if (!failure && !std::exchange(was_late_, true)) return ask();
  if (failure) return suffer(*failure);
  ride_out({Errc::unavailable, "its answer took longer than the lease of " + format_duration(lease)}, sent_);
}

void Waiter::park(const protocol::Status& status) {
  engine_.note_busy(terms_->key);
  if (question_ == Question::last_acquire) left_trace_ = false;
  if (reenter()) return;
  if (question_ == Question::last_acquire) {
    // One script clears away only so many holders that have expired.
    const bool unfinished = status.next_expiry == 0ms;
    const TimePoint limit = std::max(since_, deadline_) + engine_.options().command_timeout;
    if (unfinished && engine_.now() < limit) return ask();
    if (Vigil* vigil = room_->vigil_if_any()) vigil->end_outage();
    if (blocks_handlers_) {
      return fail({Errc::deadlock, "it is busy, and a handler may not wait without limit"});
    }
    return fail({Errc::timeout, "it was busy for " + format_duration(engine_.now() - since_)});
  }
  state_ = State::parked;
  ticket_ = status.ticket;
  backoff_ = {};
  outage_since_ = never;
  room_->vigil().keep(status, sent_, poll_pause());
  engine_.timers().set(*this, deadline_);
  if (told_) return tell(*told_);
  // The next message is this waiter's grant. If its thread reads that, no other has to be woken in between.
  if (engine_.queued().size() == 1) {
    Cork::before_sleep([terms = terms_] { terms->engine->transport().await_message(terms->key); });
  }
}

// Polls start often, as another library's release sends no message, and grow rare. But a grant lasts for a
// lease at most, and must be found in that time even if its message is lost.
std::chrono::nanoseconds Waiter::poll_pause() const noexcept {
  return std::min<std::chrono::nanoseconds>(engine_.now() - since_, terms_->lease) / 2;
}

void Waiter::tell(milliseconds deadline) {
  if (state_ == State::asking) told_ = deadline;
  if (state_ != State::parked) return;
  // The deadline is on the server's clock, so it does not matter how long the message took.
  const Vigil& vigil = room_->vigil();
  const TimePoint now = engine_.now();
  const milliseconds longest = std::min(terms_->lease, waiter_lease);
  const TimePoint valid_until = std::min(vigil.local_time(deadline), now + longest) - drift(longest);
  // Asking gets the grant a full lease, and the word of the present primary and its replicas. One that has
  // just been promoted has none, and its predecessor's messages may still come.
  if (asked_twice_ || engine_.transport().counted_replicas()) return ask();
  if (!terms_->options.watchdog || valid_until - now < longest / 3 + 1ms) return ask();
  win(valid_until, now + std::min<std::chrono::nanoseconds>(first_renewal, (valid_until - now) / 3));
}

void Waiter::win(TimePoint valid_until, TimePoint renew_at) {
  unlist();
  if (Vigil* vigil = room_->vigil_if_any()) vigil->note_grant();
  if (terms_->exclusive() && !companion_) {
    room_->for_each_hold([](Hold& hold) { hold.lose("Redis has granted it again"); });
  }
  const TimePoint turn_ends = terms_->exclusive() && !companion_ ? engine_.now() + Hold::turn : TimePoint{};
  admit(Hold::open(terms_, *room_, owner_, {std::move(token_), valid_until, renew_at, turn_ends}));
}

void Waiter::admit(std::shared_ptr<Hold> hold) {
  if (hold && state_ != State::reentering) {
    terms_->record({.kind = EventKind::acquired, .owner = hold->id(), .wait = engine_.now() - since_});
  }
  hold_ = std::move(hold);
  left_trace_ = false;
  leave();
  if (reentrant() && room_ != nullptr) call_kin();
}

void Waiter::suffer(const Failure& failure) {
  if (failure.code == Errc::lost && !needs_companion_) {
    disown_token();
    Cork::defer([gone = std::move(companion_)] {});
    return ask();
  }
  if (!may_pass(failure.code) && !review_) return fail(failure);
  const TimePoint began = room_->vigil().note_outage(sent_);
  // A failure can take a second, so those in line must not each wait for one of their own.
  while (Waiter* next = room_->next_in_line()) {
    if (!may_pass(failure.code) || engine_.now() < next->end_of_patience(began)) break;
    next->fail(failure);
  }
  ride_out(failure, began);
}

void Waiter::ride_out(const Failure& failure, TimePoint began) {
  outage_since_ = std::min(outage_since_, began);
  const TimePoint give_up = std::min(deadline_, end_of_patience(outage_since_));
  if (engine_.now() >= give_up) return fail(failure);
  state_ = State::pausing;
  engine_.timers().set(*this, std::min(give_up, engine_.now() + backoff_.next()));
}

TimePoint Waiter::end_of_patience(TimePoint outage_began) const {
  return std::max(since_, outage_began) + (review_ ? forever : engine_.options().outage_timeout);
}

void Waiter::fail(const Failure& failure) {
  failure_ = std::make_unique<Failure>(engine_.about(terms_->name, failure));
  const Duration wait = engine_.now() - since_;
  if (failure.code == Errc::timeout) {
    terms_->record({.kind = deadline_ > since_ ? EventKind::timed_out : EventKind::busy, .wait = wait});
  } else if (failure.code != Errc::cancelled) {
    terms_->record(
        {.kind = EventKind::error, .wait = wait, .error = failure.code, .message = failure_->message});
  }
  leave();
}

void Waiter::leave() {
  if (room_ != nullptr) quit_room();
  conclude();
}

void Waiter::quit_room() {
  if (state_ == State::asking) {
    unlist();
    room_->begin_release();  // `answered` goes on with it, so that it cannot overtake the request.
  } else {
    disown_token();
  }
  room_->move(*this, Room::Place::none);
  engine_.timers().cancel(*this);
  if (review_) room_->vigil().remove_review(*std::exchange(review_, {}));
  if (!reentrant()) return;
  const auto [first, last] = engine_.kin().equal_range({room_, owner_});
  const auto entry = std::ranges::find(first, last, this, &Engine::Kin::value_type::second);
  if (entry != last) engine_.kin().erase(entry);
}

void Waiter::disown_token() {
  unlist();
  if (std::exchange(left_trace_, false)) {
    room_->begin_release();
    room_->withdraw(terms_, token_);
  }
  token_ = {};
  ticket_ = 0;
}

void Waiter::unlist() {
  if (std::exchange(listed_, false)) engine_.queued().erase(token_.id());
}

void Waiter::expire() {
  if (place_ != Room::Place::line || engine_.now() >= deadline_) return ask();
  engine_.timers().set(*this, deadline_);
  engine_.touch(*room_);
}

void Waiter::cancel() {
  if (review_) room_->vigil().note_desertion();
  fail({Errc::cancelled, "the wait was cancelled"});
}

void Waiter::close() { fail(*engine_.refusal()); }

void Waiter::retry_now() {
  if (state_ == State::pausing) ask();
}

void Waiter::deliver() {
  Completion<detail::HoldPtr> done = std::move(done_);
  failure_ ? done(std::move(*failure_)) : done(detail::HoldPtr{std::move(hold_)});
}

}  // namespace redislock::lease
