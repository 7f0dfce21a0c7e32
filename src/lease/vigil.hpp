#pragma once

#include <algorithm>
#include <list>
#include <memory>

#include "lease/protocol.hpp"
#include "support/list.hpp"
#include "support/timers.hpp"

namespace redislock::lease {

class Channel;
class Engine;
class Room;

/// Watches Redis for the waiters of one room: it listens for their grants, and polls. One poll keeps them all
/// alive in the queue, and finds out what lost messages would have said. For use within a `Step`.
///
/// A Redlock can also come free on other servers, of which no message here will tell. So while the room
/// stands still, some polls have one of the waiting Redlocks review those, each in its turn.
class Vigil final : public Timer, public Link<Vigil> {
 public:
  explicit Vigil(Room& room);
  Vigil(const Vigil&) = delete;
  Vigil& operator=(const Vigil&) = delete;
  ~Vigil() override;

  /// Takes the news, asked for at `sent`, that a waiter has to wait on, and polls within about `pause`.
  void keep(const protocol::Status& status, TimePoint sent, std::chrono::nanoseconds pause);

  void poll_soon();

  /// The lock has been released to nobody in particular: every waiter asks for it.
  void rouse();

  [[nodiscard]] bool polling() const noexcept { return polling_; }

  /// The local time at which the server's clock reads `server_time` at the earliest, but no more than a
  /// waiter's lease after the last news was asked for.
  [[nodiscard]] TimePoint local_time(milliseconds server_time) const noexcept;

  /// Notes that a request sent at `sent` met an outage, and returns since when that has lasted. Those in line
  /// have sat through it too.
  TimePoint note_outage(TimePoint sent) noexcept { return outage_since_ = std::min(outage_since_, sent); }
  void end_outage() noexcept { outage_since_ = never; }

  using Reviews = std::list<std::shared_ptr<Function<void(Duration)>>>;
  [[nodiscard]] Reviews::iterator add_review(Reviews::value_type review);
  void remove_review(Reviews::iterator review) { reviews_.erase(review); }

  /// A waiter has got the lock, so Redis answers and the room moves.
  void note_grant() noexcept;
  /// A Redlock has stopped waiting here. What it has found elsewhere may serve the next one too.
  void note_desertion();

 private:
  void expire() override;
  void review();
  void note_movement(milliseconds pause) noexcept;
  void polled(const net::Response& response, TimePoint sent);

  Room& room_;
  Engine& engine_;
  Channel* channel_{nullptr};
  TimePoint asked_at_;
  milliseconds server_time_{};
  TimePoint outage_since_{never};
  Reviews reviews_;
  TimePoint moved_at_;
  TimePoint review_at_;
  bool polling_{false};
  bool poll_again_{false};
};

}  // namespace redislock::lease
