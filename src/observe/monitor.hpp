#pragma once

#include <redislock/event.hpp>
#include <redislock/metrics.hpp>
#include <redislock/options.hpp>
#include <string_view>

#include "support/basics.hpp"

namespace redislock::observe {

/// The counters of the names that share a label. It lasts as long as its monitor.
class Tally;

/// An `Event` that owns nothing, so that it is free to make when nobody observes.
struct Note {
  EventKind kind{};
  std::string_view name{};
  std::string_view owner{};
  std::string_view server{};
  Duration wait{};
  Duration hold{};
  Errc error{};  ///< Zero for none.
  std::string_view message{};
};

/// Counts a client's events, and passes them to its observer. Any thread may use it.
class Monitor {
 public:
  Monitor(MetricsOptions metrics, Observer observer);
  ~Monitor();

  /// Called once per lock object, with no mutex held, as it may run the user's grouping function.
  [[nodiscard]] Tally& tally_of(std::string_view name);

  /// These two never block and run no user code, so they may be called under any mutex.
  void record(Tally& tally, const Note& note) noexcept;
  void record(const Note& note) noexcept;  ///< For what concerns no lock.

  [[nodiscard]] Metrics snapshot() const;

  /// Delivers the events that are left, and ends the observer's thread. Later events are only counted.
  void stop();
};

}  // namespace redislock::observe
