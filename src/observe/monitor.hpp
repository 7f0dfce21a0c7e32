#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <redislock/event.hpp>
#include <redislock/metrics.hpp>
#include <redislock/options.hpp>
#include <string_view>

#include "observe/feed.hpp"
#include "observe/groups.hpp"
#include "observe/note.hpp"
#include "observe/tally.hpp"
#include "support/basics.hpp"

namespace redislock::observe {

/// Counts a client's events, and passes them to its observer. Any thread may use it.
class Monitor {
 public:
  Monitor(MetricsOptions metrics, Observer observer);

  /// Called once per lock object, with no mutex held, as it may run the user's grouping function. The tally
  /// lasts as long as the monitor.
  [[nodiscard]] Tally& tally_of(std::string_view name) { return groups_.tally_of(name); }

  /// These two never block and run no user code, so they may be called under any mutex.
  void record(Tally& tally, const Note& note) noexcept {
    if (groups_.enabled()) tally.add(note.kind, note.wait, note.hold);
    if (feed_) feed_->push(note);
  }
  void record(const Note& note) noexcept;  ///< For what concerns no lock.

  [[nodiscard]] Metrics snapshot() const;

  /// Delivers the events that are left, and ends the observer's thread. Later events are only counted.
  void stop();

 private:
  Groups groups_;
  std::array<std::atomic<std::uint64_t>, event_kinds> client_events_{};
  std::optional<Feed> feed_;
};

}  // namespace redislock::observe
