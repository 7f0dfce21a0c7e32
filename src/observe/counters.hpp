#pragma once

// Which event is counted where, and under what name Prometheus knows it.

#include <array>
#include <cstddef>
#include <cstdint>
#include <redislock/event.hpp>
#include <redislock/metrics.hpp>
#include <string_view>

namespace redislock::observe {

inline constexpr std::size_t event_kinds = static_cast<std::size_t>(EventKind::warning) + 1;

template <class Snapshot>
struct Counter {
  EventKind kind;
  std::uint64_t Snapshot::*field;
  std::string_view name;
  std::string_view help;
};

inline constexpr auto group_counters = std::to_array<Counter<GroupMetrics>>({
    {EventKind::acquired, &GroupMetrics::acquired, "acquired", "Calls that got the lock."},
    {EventKind::busy, &GroupMetrics::busy, "busy", "Calls that found the lock taken and did not wait."},
    {EventKind::timed_out, &GroupMetrics::timed_out, "timed_out", "Calls that waited in vain."},
    {EventKind::released, &GroupMetrics::released, "released", "Holds that their holder ended."},
    {EventKind::renewed, &GroupMetrics::renewed, "renewed", "Leases that were renewed."},
    {EventKind::lost, &GroupMetrics::lost, "lost", "Holds that ended before their release."},
    {EventKind::error, &GroupMetrics::errors, "errors",
     "Calls and renewals that failed, other than by contention."},
});

inline constexpr auto client_counters = std::to_array<Counter<Metrics>>({
    {EventKind::connected, &Metrics::connects, "connects", "Times that a server was reached."},
    {EventKind::disconnected, &Metrics::disconnects, "disconnects", "Times that a server was lost."},
    {EventKind::error, &Metrics::connection_errors, "connection_errors",
     "Failed attempts to find or reach a server."},
    {EventKind::warning, &Metrics::warnings, "warnings", "Checks or speed-ups that a server did not allow."},
});

}  // namespace redislock::observe
