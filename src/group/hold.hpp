#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "group/roster.hpp"

namespace redislock::group {

/// One acquisition of a group: the holds of its members, which the core renews, as one. It is valid for as
/// long as a quorum of them is.
class Hold final : public detail::Hold, public std::enable_shared_from_this<Hold> {
 public:
  /// `members` are at least a quorum.
  [[nodiscard]] static std::shared_ptr<Hold> make(RosterPtr roster, std::vector<MemberPtr> members);
  Hold(RosterPtr roster, std::vector<MemberPtr> members);

  /// Takes in a grant that came after the quorum. Returns false if the hold is over.
  [[nodiscard]] bool admit(const MemberPtr& member);

  [[nodiscard]] std::string_view id() const noexcept { return id_; }

  Duration remaining() const noexcept override;
  std::stop_token lost() override;
  bool covers(std::string_view name) const override;
  Failure about(const Failure& cause) const override { return roster_->failure(cause.code, cause.message); }
  void fence(Completion<std::uint64_t> done) override;
  void extend(Duration lease, Completion<Done> done) override;
  void release(Duration remember_for, Function<void(Release)> done) noexcept override;
  void pin(Owner thread) noexcept override;
  detail::KeepAlive keep_alive() override;
  detail::Dispatcher& dispatcher() override { return roster_->home->dispatcher(); }

 private:
  enum class State : std::uint8_t { held, lost, released };
  using Watch = std::stop_callback<Function<void()>>;

  void watch(lease::Member& member);
  void watch_limit();
  void on_member_lost();
  void raise(std::uint64_t token, Completion<std::uint64_t> done);
  [[nodiscard]] std::uint64_t settle(std::uint64_t token);
  [[nodiscard]] std::vector<MemberPtr> members() const;
  [[nodiscard]] Duration remaining_locked() const;
  [[nodiscard]] std::optional<Failure> refusal() const;
  void report(EventKind kind, Errc error = {}) const noexcept;

  const RosterPtr roster_;
  const std::string id_;
  const TimePoint since_{Clock::now()};
  const TimePoint limit_;
  std::stop_source lost_;
  std::stop_source limit_timer_{std::nostopstate};

  mutable std::mutex mutex_;
  std::vector<MemberPtr> members_;
  std::size_t casualties_{0};
  State state_{State::held};
  Owner pinned_;
  std::uint64_t token_{0};
  std::list<Watch> watches_;
};

}  // namespace redislock::group
