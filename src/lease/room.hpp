#pragma once

#include <cstdint>
#include <memory>

#include "lease/terms.hpp"
#include "lease/token.hpp"
#include "support/list.hpp"

namespace redislock::lease {

class Hold;
class Vigil;
class Waiter;

/// Everyone in one client who holds one name or waits for it. For use within a `Step`.
///
/// Waiters for a lock that is exclusive and not fair stand in line here, and only the first contends in
/// Redis. Once it has the lock, that passes down the line without a round trip until the client's turn ends.
class Room {
 public:
  explicit Room(TermsPtr terms);
  Room(const Room&) = delete;
  Room& operator=(const Room&) = delete;
  ~Room();

  /// Those of whoever came first. They serve for the key and the engine.
  [[nodiscard]] const TermsPtr& terms() const noexcept { return terms_; }

  enum class Place : std::uint8_t {
    none,
    line,
    redis,     ///< Contending there.
    held_back  ///< Until this client's own releases have arrived.
  };
  void move(Waiter& waiter, Place place);

  /// Whether a newcomer would have to stand in line.
  [[nodiscard]] bool crowded() const noexcept { return leader_ != nullptr || !line_.empty() || in_turn(); }
  [[nodiscard]] Company company(const detail::Attempt& attempt) const;
  /// Makes `waiter` the one that contends for the line.
  void lead(Waiter& waiter) noexcept { leader_ = &waiter; }
  [[nodiscard]] Waiter* next_in_line() const noexcept { return line_.empty() ? nullptr : &line_.front(); }

  void add(Hold& hold);
  void remove(Hold& hold);
  [[nodiscard]] bool has_holds() const noexcept { return !holds_.empty() || !bystanders_.empty(); }

  template <class Visit>
  void for_each_hold(Visit visit) const {
    holds_.for_each(visit);
    bystanders_.for_each(visit);
  }
  /// Leaves out the holds that are `Hold::bystander`, of which there may be thousands.
  template <class Visit>
  void for_each_hold_of_concern(Visit visit) const {
    holds_.for_each(visit);
  }
  template <class Visit>
  void for_each_contender(Visit visit) const {
    contenders_.for_each(visit);
  }

  // A contender must not take this client's own release, which is on its way, for someone else's hold.
  void begin_release() noexcept { ++releases_begun_; }
  void end_release();
  [[nodiscard]] bool releasing() const noexcept { return releases_begun_ != releases_ended_; }
  [[nodiscard]] std::uint32_t releases_begun() const noexcept { return releases_begun_; }

  /// Takes back whatever Redis may have under `token`, and ends a release that the caller has begun.
  void withdraw(const TermsPtr& terms, const Token& token);

  /// Made when a waiter first finds the lock busy, or Redis away.
  [[nodiscard]] Vigil& vigil();
  [[nodiscard]] Vigil* vigil_if_any() const noexcept { return vigil_.get(); }

  /// Asks Redis whether the holds and the places in the queue are still there.
  void recheck();

 private:
  friend class Engine;

  /// Sends on the waiters that the step has freed.
  void settle();
  [[nodiscard]] bool empty() const noexcept;
  [[nodiscard]] bool in_turn() const noexcept;
  [[nodiscard]] List<Waiter>& list_at(Place place) noexcept;

  TermsPtr terms_;
  List<Waiter> line_;
  List<Waiter> contenders_;
  List<Waiter> held_back_;
  Waiter* leader_{nullptr};
  List<Hold> holds_;
  List<Hold> bystanders_;
  TimePoint last_held_{TimePoint::min()};
  std::unique_ptr<Vigil> vigil_;
  std::uint32_t releases_begun_{0};
  std::uint32_t releases_ended_{0};
  bool touched_{false};
};

}  // namespace redislock::lease
