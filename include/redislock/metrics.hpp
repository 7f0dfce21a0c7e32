#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace redislock {

/// How a set of durations is spread.
struct Histogram {
  /// The longest duration of each bucket. The last bucket has no bound.
  static constexpr auto bounds = [] {
    using namespace std::chrono_literals;
    return std::to_array<std::chrono::microseconds>({100us, 500us, 1ms, 5ms, 10ms, 25ms, 50ms, 100ms, 250ms,
                                                     500ms, 1s, 2500ms, 5s, 10s, 30s, 1min, 5min});
  }();

  /// Each duration is counted once, in the first bucket that it fits.
  std::array<std::uint64_t, bounds.size() + 1> buckets{};
  std::chrono::duration<double> sum{};

  [[nodiscard]] std::uint64_t count() const noexcept;
  Histogram& operator+=(const Histogram& other) noexcept;
};

/// The events of the names in one group. Each counter is that of an `EventKind`.
struct GroupMetrics {
  std::uint64_t acquired{0};
  std::uint64_t busy{0};
  std::uint64_t timed_out{0};
  std::uint64_t released{0};
  std::uint64_t renewed{0};
  std::uint64_t lost{0};
  std::uint64_t errors{0};
  Histogram wait{};  ///< Of the calls that acquired or timed out.
  Histogram hold{};  ///< Of the holds that were released or lost.

  GroupMetrics& operator+=(const GroupMetrics& other) noexcept;
};

/// What a client has counted since it was made: a plain value, which later events do not change.
///
///     const redislock::Metrics metrics = client.metrics();
///     if (metrics.total().lost > 0) page();
///     response.body = redislock::to_prometheus(metrics);
struct Metrics {
  /// The group of the names for which `MetricsOptions::max_groups` leaves no room.
  static constexpr std::string_view other_group = "(other)";

  std::map<std::string, GroupMetrics, std::less<>> groups{};
  std::uint64_t connects{0};
  std::uint64_t disconnects{0};
  std::uint64_t connection_errors{0};  ///< Errors that concern no lock.
  std::uint64_t warnings{0};
  std::uint64_t dropped_events{0};  ///< Those that the observer was too slow for.

  /// All groups together.
  [[nodiscard]] GroupMetrics total() const noexcept;

  /// For a process that reports several clients as one.
  Metrics& operator+=(const Metrics& other);
};

/// The text that Prometheus scrapes, in version 0.0.4 of its format.
[[nodiscard]] std::string to_prometheus(const Metrics& metrics);

}  // namespace redislock
