#include "group/acquisition.hpp"

#include <algorithm>
#include <optional>
#include <redislock/display.hpp>
#include <utility>

#include "group/hold.hpp"
#include "group/lookout.hpp"
#include "group/standing.hpp"
#include "group/strand.hpp"
#include "support/cork.hpp"

namespace redislock::group {
namespace {

using Grant = Result<detail::HoldPtr>;

// How long a multi-lock that does not wait stays for the loser of a split vote. It is short, since a member
// that is really held looks the same.
constexpr Duration multi_lock_grace = 20ms;

Duration time_until(TimePoint time) { return time == never ? forever : Duration{time - Clock::now()}; }

/// All of it runs on its strand.
class Acquisition : public std::enable_shared_from_this<Acquisition> {
 public:
  Acquisition(RosterPtr roster, detail::Attempt attempt, Completion<detail::HoldPtr> done)
      : roster_{std::move(roster)}, attempt_{std::move(attempt)}, done_{std::move(done)} {}

  void start() {
    if (attempt_.stop.stop_possible()) {
      on_stop_.emplace(attempt_.stop, [weak = weak_from_this()] {
        if (const auto self = weak.lock()) self->strand_.run([self] { self->cancel(); });
      });
    }
    strand_.run([this] { sweep(); });
  }

 private:
  enum class Phase : std::uint8_t { sweeping, resting, over };

  [[nodiscard]] bool is_red_lock() const { return roster_->kind == Kind::red_lock; }

  /// A completion that passes its value to `step` on the strand.
  template <class Value, class Step>
  Function<void(Value)> then(Step step) {
    return [self = shared_from_this(), step](Value value) {
      self->strand_.run([step, value = std::move(value)]() mutable { step(std::move(value)); });
    };
  }

  /// Runs `step` after `delay`, unless the call has entered a phase or set another alarm by then.
  void after(Duration delay, void (Acquisition::*step)()) {
    std::exchange(alarm_, {}).request_stop();
    auto fire = [this, step, stop = alarm_.get_token(), due = Clock::now() + delay] {
      if (stop.stop_requested()) return;
      if (Clock::now() < due && phase_ != Phase::over) return fail(Errc::closed, "the client is closed");
      (this->*step)();
    };
    roster_->home->after(
        delay, [self = shared_from_this(), fire] { self->strand_.run(fire); }, alarm_.get_token());
  }

  void enter(Phase phase) {
    phase_ = phase;
    alarm_.request_stop();
  }

  // Asking

  void sweep() {
    if (phase_ == Phase::over) return;
    enter(Phase::sweeping);
    const bool newcomer = standing_.swept_at() == TimePoint{};
    standing_.begin_sweep(attempt_.owner);
    if (Slot* line = newcomer && deadline_ > since_ ? standing_.line_to_join(attempt_) : nullptr) {
      line->answer = Answer::busy;
      return rest(line, {}, deadline_);
    }
    overdue_at_ = never;
    const Cork cork;
    for (Slot* slot : standing_.order()) {
      if (slot->member && slot->member->remaining() == Duration{}) give_back(*slot);
      if (slot->answer == Answer::pending) continue;
      if (slot == awaited_) {
        slot->answer = Answer::busy;
      } else if (standing_.reentering() && slot->seat->lock->depth(attempt_.owner) == 0) {
        slot->answer = Answer::none;
      } else if (!slot->member) {
        if (!standing_.pass_over(*slot)) ask(*slot);
      } else if (!roster_->options.watchdog) {
        refresh(*slot);
      }
    }
    if (standing_.passed_over()) after(patience, &Acquisition::sweep_all);
    decide();
  }

  /// For when the seats that were not passed over are too few, or too slow.
  void sweep_all() {
    standing_.stop_passing_over();
    sweep();
  }

  void ask(Slot& slot) {
    slot.answer = Answer::pending;
    // A re-entry waits for nobody, so each member can ride out an outage by itself.
    const Duration wait =
        standing_.reentering() ? std::min(time_until(deadline_), roster_->outage_timeout) : Duration{};
    slot.seat->lock->acquire({wait, asking_.get_token(), attempt_.owner, attempt_.stuck},
                             then<Grant>([this, &slot, request = ++slot.request](Grant grant) {
                               if (request != slot.request) return discard(grant);
                               record(slot, std::move(grant));
                               // The order allows no more than what the sweep kept.
                               if (phase_ == Phase::resting) give_back(slot);
                               decide();
                             }));
  }

  /// Without the watchdog, a lease that began before a wait would be short or gone on return.
  void refresh(Slot& slot) {
    slot.answer = Answer::pending;
    slot.member->extend(roster_->options.lease,
                        then<Result<Done>>([this, &slot, request = ++slot.request](const Result<Done>&) {
                          if (request == slot.request) slot.answer = Answer::granted;
                          decide();
                        }));
  }

  void look(Slot& slot) {
    slot.answer = Answer::pending;
    look_at(*slot.seat, then<Result<Answer>>([this, &slot, request = ++slot.request](Result<Answer> seen) {
      if (request != slot.request) return;
      slot.answer = seen ? *seen : Answer::none;
      if (!seen) slot.failure = seen.failure();
      decide();
    }));
  }

  void record(Slot& slot, Grant grant) {
    if (!grant) {
      slot.failure = grant.failure();
      const bool taken = grant.failed_with(Errc::timeout) || grant.failed_with(Errc::deadlock);
      slot.answer = taken ? Answer::busy : Answer::none;
      return;
    }
    auto member = std::static_pointer_cast<lease::Member>(*grant);
    if (phase_ != Phase::over) {
      slot.member = std::move(member);
      slot.answer = Answer::granted;
    } else if (const auto hold = hold_.lock(); !hold || !hold->admit(member)) {
      discard(grant);
    }
  }

  static void discard(const Grant& grant) {
    if (grant) (*grant)->release({}, {});
  }

  void give_back(Slot& slot) {
    if (!slot.member) return;
    slot.answer = Answer::none;
    ++slot.request;
    ++returning_;
    std::exchange(slot.member, nullptr)->release({}, then<Release>([this](Release) {
                                                   if (--returning_ == 0) deliver_failure();
                                                 }));
  }

  void give_back(std::span<Slot* const> slots) {
    const Cork cork;
    for (Slot* slot : slots) give_back(*slot);
  }

  // Deciding

  void decide() {
    const auto verdict = phase_ == Phase::sweeping ? standing_.verdict(overdue_at_) : std::nullopt;
    if (!verdict) return;
    switch (*verdict) {
      case Verdict::won:
        return standing_.drop_false_reentry() ? sweep() : succeed();
      case Verdict::undecided:
        return overdue_at_ == never ? await_stragglers() : void();
      case Verdict::look:
        for (Slot* slot : standing_.order()) {
          if (slot->answer == Answer::busy) look(*slot);
        }
        return await_stragglers();
      case Verdict::contended:
        return contend();
      case Verdict::outage:
        return ride_out(standing_.outage());
      case Verdict::too_young:
        return ride_out(
            roster_->failure(Errc::unavailable,
                             "the majority needs a server that restarted less than a lease ago, and "
                             "another that could tell of an earlier holder does not answer"));
      case Verdict::duplicate:
        return fail(Errc::invalid_argument, "two of its clients reach the same server");
    }
  }

  void await_stragglers() {
    overdue_at_ = Clock::now() + patience;
    after(patience, &Acquisition::decide);
  }

  // Waiting

  /// The waiter of a member that failed does the retrying.
  void ride_out(Failure failure) {
    outage_since_ = std::min(outage_since_, standing_.swept_at());
    if (standing_.passed_over()) return sweep_all();
    const TimePoint until = std::min(deadline_, outage_since_ + roster_->outage_timeout);
    if (Clock::now() >= until || !may_pass(failure.code)) return fail(std::move(failure));
    stop_waiting();
    if (Slot* absent = standing_.unreachable()) return rest(absent, standing_.order(), until);
    if (!standing_.reentering() || roster_->depth(attempt_.owner) > 0) return fail(std::move(failure));
    give_back(standing_.order());
    sweep();  // as a new acquisition, since the hold to re-enter is gone
  }

  void contend() {
    outage_since_ = never;
    if (const Failure* deadlock = standing_.deadlock()) return fail(deadlock->code, deadlock->message);
    // Without this, calls that do not wait could all turn each other away.
    if (standing_.leads() && !std::exchange(had_grace_, true)) {
      deadline_ = std::max(deadline_, Clock::now() + (is_red_lock() ? patience : multi_lock_grace));
    }
    if (Clock::now() >= deadline_) return give_up();

    if (awaited_ != nullptr && !is_taken(awaited_->answer)) stop_waiting();
    // A waiter keeps nothing past a review, so not even clients that disagree on the order can deadlock.
    if (awaited_ != nullptr) return rest(nullptr, standing_.order(), deadline_);
    Slot& obstacle = standing_.obstacle();
    rest(&obstacle, standing_.from(obstacle), deadline_);
  }

  /// Gives back `surplus`, and waits for `obstacle`, or with null goes on waiting. A Redlock must not depend
  /// on one server to end its wait.
  void rest(Slot* obstacle, std::span<Slot* const> surplus, TimePoint until) {
    enter(Phase::resting);
    give_back(surplus);
    if (obstacle != nullptr) wait_for(*obstacle);
    if (is_red_lock()) after(time_until(until), &Acquisition::on_deadline);
  }

  void wait_for(Slot& slot) {
    awaited_ = &slot;
    waiting_ = std::stop_source{};
    detail::Attempt attempt{time_until(deadline_), waiting_.get_token(), attempt_.owner, attempt_.stuck};
    if (deadline_ != never) attempt.stuck = {};
    if (is_red_lock()) {
      attempt.review = std::make_shared<Function<void(Duration)>>(
          then<Duration>([this](Duration outage) { review(outage); }));
    } else if (outage_since_ != never) {
      attempt.outage = Clock::now() - outage_since_;
    }
    slot.seat->lock->acquire(std::move(attempt),
                             then<Grant>([this, &slot, stop = waiting_.get_token()](Grant grant) {
                               stop.stop_requested() ? discard(grant) : on_waited(slot, std::move(grant));
                             }));
  }

  void on_waited(Slot& slot, Grant grant) {
    awaited_ = nullptr;
    ++slot.request;
    const bool broken = !grant && !grant.failed_with(Errc::timeout);
    if (broken && (roster_->spare() == 0 || grant.failed_with(Errc::deadlock))) {
      return fail(grant.failure().code, grant.failure().message);
    }
    if (!grant && roster_->spare() == 0 && Clock::now() >= deadline_) return give_up();
    // A waiter that has outlasted an outage has seen it end.
    if (grant && outage_since_ <= Clock::now() - roster_->outage_timeout) outage_since_ = never;
    record(slot, std::move(grant));
    sweep();
  }

  /// The awaited server may be failing, as it has for `outage`, or silent, or hold a leftover while the
  /// majority is free. In an outage, another may have come back or come of age. A place in a queue is kept
  /// while it is of use.
  void review(Duration outage) {
    const TimePoint now = Clock::now();
    if (phase_ != Phase::resting || awaited_ == nullptr) return;
    // In an outage this gives up the wait, which calls for the next review. That must not go in circles.
    if (outage_since_ != never && now < standing_.swept_at() + patience) return;

    const Seat& seat = *awaited_->seat;
    const TimePoint absent_since = std::min(seat.core->health(seat.name).silent_since, now - outage);
    const bool absent = absent_since <= now - patience;
    if (absent) outage_since_ = std::min(outage_since_, std::max(absent_since, standing_.swept_at()));
    awaited_->failed_a_wait = roster_->options.fair && outage >= patience && is_taken(awaited_->answer);
    if (absent || !is_taken(awaited_->answer)) stop_waiting();
    sweep();
  }

  void on_deadline() {
    stop_waiting();
    sweep();
  }

  void stop_waiting() {
    if (std::exchange(awaited_, nullptr) != nullptr) waiting_.request_stop();
  }

  // Ending

  void succeed() {
    enter(Phase::over);
    stop_waiting();
    std::vector<MemberPtr> members;
    for (Slot* slot : standing_.order()) {
      if (slot->member) members.push_back(std::move(slot->member));
    }
    const std::shared_ptr<Hold> hold = Hold::make(roster_, std::move(members));
    hold_ = hold;
    roster_->report({.kind = EventKind::acquired, .owner = hold->id(), .wait = Clock::now() - since_});
    std::exchange(done_, {})(detail::HoldPtr{hold});
  }

  void give_up() {
    if (blocks_handlers_) return fail(Errc::deadlock, "it is busy, and a handler may not wait without limit");
    fail(Errc::timeout, "it was busy for " + format_duration(Clock::now() - since_));
  }

  void cancel() {
    if (phase_ != Phase::over) fail(Errc::cancelled, "the wait was cancelled");
  }

  void fail(Errc code, std::string_view cause) { fail(roster_->failure(code, cause)); }

  /// The caller hears of it once the rollback is done, so that it finds the members free.
  void fail(Failure failure) {
    enter(Phase::over);
    stop_waiting();
    asking_.request_stop();  // so that the client's next call does not take a late grant for a rival's
    give_back(standing_.order());
    failure_ = std::move(failure);
    returning_ == 0 ? deliver_failure() : after(patience, &Acquisition::deliver_failure);
  }

  void deliver_failure() {
    if (!failure_ || !done_) return;
    alarm_.request_stop();
    observe::Note note{.kind = EventKind::error, .wait = Clock::now() - since_};
    if (failure_->code == Errc::timeout) {
      note.kind = attempt_.wait > Duration{} ? EventKind::timed_out : EventKind::busy;
    } else {
      note.error = failure_->code;
      note.message = failure_->message;
    }
    if (failure_->code != Errc::cancelled) roster_->report(note);
    std::exchange(done_, {})(*failure_);
  }

  const RosterPtr roster_;
  const detail::Attempt attempt_;
  const TimePoint since_{Clock::now()};
  const bool blocks_handlers_{attempt_.stuck && roster_->home->in_handler()};
  Completion<detail::HoldPtr> done_;
  Strand strand_;

  Standing standing_{*roster_};
  Phase phase_{Phase::resting};
  std::stop_source alarm_{std::nostopstate};
  TimePoint deadline_{blocks_handlers_ ? since_ : attempt_.wait == forever ? never : since_ + attempt_.wait};
  TimePoint overdue_at_{never};
  TimePoint outage_since_{never};
  bool had_grace_{false};
  std::stop_source asking_;
  Slot* awaited_{nullptr};
  std::stop_source waiting_{std::nostopstate};
  std::size_t returning_{0};
  std::optional<Failure> failure_;
  std::weak_ptr<Hold> hold_;
  std::optional<std::stop_callback<Function<void()>>> on_stop_;
};

}  // namespace

void acquire(RosterPtr roster, detail::Attempt attempt, Completion<detail::HoldPtr> done) {
  if (roster->forked()) {
    return done(roster->failure(Errc::forked, "the client belongs to the parent process"));
  }
  std::make_shared<Acquisition>(std::move(roster), std::move(attempt), std::move(done))->start();
}

}  // namespace redislock::group
