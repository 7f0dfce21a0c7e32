#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>

#include "lease/errand.hpp"
#include "lease/member.hpp"
#include "lease/terms.hpp"
#include "lease/token.hpp"
#include "support/list.hpp"
#include "support/timers.hpp"

namespace redislock::lease {

class Room;

/// One tenure of one key. Its timer is the watchdog: it renews the hold, and declares it lost at the moment
/// when it can no longer be trusted, whatever the network does. The overrides take a `Step` of their own, and
/// the rest is for use within one.
///
/// hold.cpp has the life of a hold, and hold_errands.cpp what its holder can ask Redis meanwhile.
class Hold final : public Member, public Timer, public Link<Hold>, public std::enable_shared_from_this<Hold> {
 public:
  /// How long after a grant the lock may pass from thread to thread without Redis.
  static constexpr auto turn = 1ms;

  /// What Redis has granted. It passes from hold to hold during a turn.
  struct Grant {
    Token token;
    TimePoint valid_until;
    TimePoint renew_at;
    TimePoint turn_ends;
  };

  [[nodiscard]] static std::shared_ptr<Hold> open(TermsPtr terms, Room& room, Owner owner, Grant grant);
  Hold(TermsPtr terms, Room& room, Owner owner, Grant grant);

  [[nodiscard]] static TimePoint next_renewal(TimePoint last_sent, milliseconds lease) noexcept;

  [[nodiscard]] Duration remaining() const noexcept override;
  [[nodiscard]] std::stop_token lost() override;
  [[nodiscard]] bool covers(std::string_view name) const override { return name == terms_->name; }
  [[nodiscard]] Failure about(const Failure& cause) const override;
  [[nodiscard]] std::string_view id() const noexcept override { return token_.id(); }
  void fence(Completion<std::uint64_t> done) override;
  void fence_from(std::uint64_t floor, Completion<std::uint64_t> done) override;
  void extend(Duration lease, Completion<Done> done) override;
  void release(Duration remember_for, Function<void(Release)> done) noexcept override;
  void abandon() noexcept override;
  void pin(Owner thread) noexcept override;
  [[nodiscard]] detail::KeepAlive keep_alive() override;
  [[nodiscard]] detail::Dispatcher& dispatcher() override;

  [[nodiscard]] const Terms& terms() const noexcept { return *terms_; }
  [[nodiscard]] const Token& token() const noexcept { return token_; }
  [[nodiscard]] Owner owner() const noexcept { return owner_; }
  [[nodiscard]] Owner pinned_to() const noexcept { return pinned_to_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::uint32_t depth() const noexcept { return depth_; }
  [[nodiscard]] bool valid() const noexcept;
  [[nodiscard]] bool in_turn() const noexcept;
  /// Whether it is a shared hold that no call can re-enter, and that no thread would wait for itself.
  [[nodiscard]] bool bystander() const noexcept { return may_stand_by() && !pinned_to(); }

  /// For another acquisition to build on. The hold then never passes to another thread without Redis.
  [[nodiscard]] std::shared_ptr<Hold> lend();

  /// Adds a level, which the caller must release whatever the outcome. Failures name no lock.
  void reenter(const Terms& terms, Duration patience, Completion<Done> done);

  void recheck();
  void lose(std::string_view why);

 private:
  [[nodiscard]] Engine& engine() const noexcept { return *terms_->engine; }
  [[nodiscard]] TimePoint end() const noexcept { return end_.load(std::memory_order_acquire); }
  [[nodiscard]] TimePoint limit() const noexcept;
  [[nodiscard]] bool may_stand_by() const noexcept {
    return !terms_->exclusive() && !terms_->options.reentrant;
  }

  void expire() override;
  void renew();
  void renewed(const Result<bool>& held, TimePoint sent, milliseconds lease);
  void confirm(TimePoint sent, milliseconds lease);
  void schedule();
  void retire();
  [[nodiscard]] bool pass_on(Room& room);
  void given_back(const net::Response& response, milliseconds remember_for);
  [[nodiscard]] net::Command farewell(milliseconds remember_for) const;
  /// `cause` is why it is unconfirmed.
  void report_release(Release outcome, const Failure* cause = nullptr);
  void release_level(Function<void(Release)> done);

  /// Sends `command` until it gets through or the hold ends. A reply of 0 loses the hold. `done` runs within
  /// a step, and gets an answer only while the hold is valid.
  void ask(const net::Command& command, Duration patience, Completion<Answer> done);
  void lengthen(milliseconds lease, Duration patience, Completion<Done> done);
  void draw(std::uint64_t floor, Completion<std::uint64_t> done);

  template <class T>
  [[nodiscard]] Completion<T> for_user(Completion<T> done);

  const TermsPtr terms_;
  const Token token_;
  /// Null once the hold has ended and Redis has been told.
  Room* room_;
  /// Set for as long as the hold is neither lost nor released.
  std::shared_ptr<Hold> self_;
  const Owner owner_;
  std::atomic<Owner> pinned_to_{};
  const TimePoint since_;
  /// The earlier of the lease's end and `max_hold`; in the past once the hold has ended.
  mutable std::atomic<TimePoint> end_;
  TimePoint valid_until_;
  TimePoint renew_at_;
  TimePoint turn_ends_;
  milliseconds renewal_;  ///< Zero without the watchdog.
  std::uint64_t fencing_token_{0};
  std::stop_source lost_{std::nostopstate};
  Function<void(Release)> on_released_;
  std::uint32_t depth_{1};
  bool was_lost_{false};
};

}  // namespace redislock::lease
