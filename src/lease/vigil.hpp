#pragma once

#include <algorithm>

#include "lease/protocol.hpp"
#include "support/list.hpp"
#include "support/timers.hpp"

namespace redislock::lease {

class Channel;
class Engine;
class Room;

/// Watches Redis for the waiters of one room: it listens for their grants, and polls. One poll keeps them all
/// alive in the queue, and finds out what lost messages would have said. For use within a `Step`.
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

 private:
  void expire() override;
  void polled(const net::Response& response, TimePoint sent);

  Room& room_;
  Engine& engine_;
  Channel* channel_{nullptr};
  TimePoint asked_at_;
  milliseconds server_time_{};
  TimePoint outage_since_{never};
  bool polling_{false};
  bool poll_again_{false};
};

}  // namespace redislock::lease
