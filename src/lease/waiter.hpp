#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <redislock/detail/core.hpp>

#include "lease/protocol.hpp"
#include "lease/room.hpp"
#include "lease/task.hpp"
#include "lease/token.hpp"
#include "lease/vigil.hpp"
#include "support/backoff.hpp"

namespace redislock::lease {

class Hold;

/// One call to acquire, of any primitive and in any style, from its start to a hold or a failure. It has one
/// request in flight at most. For use within a `Step`.
///
///     in line ──► asking ──► a hold, or a failure
///                  ▲  │
///                  │  ├──► parked: busy, until a grant, a poll or the deadline
///                  └──┴──► pausing: an outage
///
/// Only Redis can say that a lock is busy, so every waiter asks it once more at its deadline.
class Waiter final : public Task, public Link<Waiter> {
 public:
  Waiter(TermsPtr terms, Completion<detail::HoldPtr> done);

  void start(const detail::Attempt& attempt);

  /// Asks Redis for the lock, as soon as this client's own releases cannot be in the way.
  void ask();

  /// Takes a grant until `deadline` on the server's clock, or with zero a hint to ask again.
  void tell(milliseconds deadline);

  /// Ends the wait with a hold, or with null if the job is done or the latch open.
  void admit(std::shared_ptr<Hold> hold);

  /// Gets the caller's thread up, for a hold that is about to come.
  void alert() const noexcept {
    if (blocker_ != nullptr) blocker_->alert();
  }

  [[nodiscard]] const TermsPtr& terms() const noexcept { return terms_; }
  [[nodiscard]] Owner owner() const noexcept { return owner_; }
  [[nodiscard]] bool parked() const noexcept { return state_ == State::parked; }
  [[nodiscard]] std::int64_t ticket() const noexcept { return ticket_; }
  [[nodiscard]] std::chrono::nanoseconds poll_pause() const noexcept;

 private:
  friend class Room;

  enum class State : std::uint8_t { idle, asking, reentering, parked, pausing };
  enum class Question : std::uint8_t { set, acquire, last_acquire };

  /// These return whether the call goes on to contend.
  [[nodiscard]] bool adopt_companion(const detail::HoldPtr& beside);
  [[nodiscard]] bool meet_own_holds(Owner stuck);

  [[nodiscard]] bool reentrant() const noexcept { return terms_->options.reentrant && owner_; }
  [[nodiscard]] bool owns(const Hold& hold) const noexcept;
  /// Stops contending and adds a level to the owner's hold, if there is one. Returns whether there is.
  bool reenter();
  /// Lets the owner's other calls into the hold that this one has won.
  void call_kin();

  void send();
  void answered(const net::Response& response);
  void take_grant(const net::Response& response);
  void park(const protocol::Status& status);
  void win(TimePoint valid_until, TimePoint renew_at);
  void suffer(const Failure& failure);
  /// Asks again after a pause, or gives up.
  void ride_out(const Failure& failure, TimePoint began);
  [[nodiscard]] TimePoint end_of_patience(TimePoint outage_began) const;
  void fail(const Failure& failure);
  void leave();
  void quit_room();

  /// Gives back what Redis may have under the token. The next request gets a new one.
  void disown_token();
  void unlist();

  void expire() override;
  void cancel() override;
  void close() override;
  void retry_now() override;
  void deliver() override;

  TermsPtr terms_;
  Completion<detail::HoldPtr> done_;
  std::shared_ptr<Hold> hold_;
  std::unique_ptr<Failure> failure_;
  Room* room_{nullptr};
  detail::Blocker* blocker_{nullptr};
  Token token_;
  /// A hold that the caller keeps meanwhile, and that those in the queue may be waiting for.
  std::shared_ptr<Hold> companion_;
  std::int64_t kept_permits_{0};
  Owner owner_;
  TimePoint since_;
  TimePoint deadline_;
  TimePoint sent_;
  TimePoint outage_since_{never};
  std::int64_t ticket_{0};
  /// What a message said while a request was in flight.
  std::optional<milliseconds> told_;
  std::optional<Vigil::Reviews::iterator> review_;
  Backoff backoff_;
  std::uint32_t held_for_{0};  ///< The count of the room's releases that it waits for.
  Room::Place place_{Room::Place::none};
  State state_{State::idle};
  Question question_{Question::set};
  bool listed_{false};      ///< In `Engine::queued`.
  bool left_trace_{false};  ///< Redis may have a hold or a place under the token.
  /// Redis may have seen the token twice, so a message may tell of a grant that was lost in between.
  bool asked_twice_{false};
  bool needs_companion_{false};
  bool blocks_handlers_{false};
  bool was_late_{false};
};

}  // namespace redislock::lease
