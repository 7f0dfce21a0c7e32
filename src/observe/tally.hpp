#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <redislock/event.hpp>
#include <redislock/metrics.hpp>

#include "observe/counters.hpp"

namespace redislock::observe {

/// The counters of the names that share a label. Lock-free.
class Tally {
 public:
  void add(EventKind kind, Duration wait, Duration hold) noexcept;
  [[nodiscard]] GroupMetrics read() const noexcept;

 private:
  /// The events of one kind. Their count is the sum of the buckets, so it needs no write of its own.
  struct Counts {
    std::atomic<double> nanoseconds{0};  // ten thousand steady holds would overflow 64 bits in weeks
    std::array<std::atomic<std::uint64_t>, Histogram::bounds.size() + 1> buckets{};
  };

  /// Threads write to different stripes, so that cores do not pass cache lines to and fro.
  struct alignas(64) Stripe {
    std::array<Counts, event_kinds> counts{};
  };

  [[nodiscard]] Histogram read(EventKind kind) const noexcept;

  std::array<Stripe, 8> stripes_{};
};

}  // namespace redislock::observe
