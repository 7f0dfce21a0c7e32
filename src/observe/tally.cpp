#include "observe/tally.hpp"

#include <algorithm>

namespace redislock::observe {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;

std::size_t thread_number() noexcept {
  static std::atomic<std::size_t> threads{0};
  thread_local const std::size_t number = threads.fetch_add(1, relaxed);
  return number;
}

/// A linear search, as the durations that come at a high rate are the short ones.
std::size_t bucket_of(Duration span) noexcept {
  std::size_t bucket = 0;
  while (bucket < Histogram::bounds.size() && span > Histogram::bounds[bucket]) ++bucket;
  return bucket;
}

}  // namespace

void Tally::add(EventKind kind, Duration wait, Duration hold) noexcept {
  const bool ends_hold = kind == EventKind::released || kind == EventKind::lost;
  const Duration span = std::max(ends_hold ? hold : wait, Duration{});
  Counts& counts = stripes_[thread_number() % stripes_.size()].counts[static_cast<std::size_t>(kind)];
  counts.buckets[bucket_of(span)].fetch_add(1, relaxed);
  counts.nanoseconds.fetch_add(static_cast<double>(span.count()), relaxed);
}

Histogram Tally::read(EventKind kind) const noexcept {
  Histogram histogram;
  for (const Stripe& stripe : stripes_) {
    const Counts& counts = stripe.counts[static_cast<std::size_t>(kind)];
    histogram.sum += std::chrono::duration<double, std::nano>{counts.nanoseconds.load(relaxed)};
    for (std::size_t bucket = 0; bucket < counts.buckets.size(); ++bucket) {
      histogram.buckets[bucket] += counts.buckets[bucket].load(relaxed);
    }
  }
  return histogram;
}

GroupMetrics Tally::read() const noexcept {
  GroupMetrics group;
  for (const auto& counter : group_counters) {
    const Histogram events = read(counter.kind);
    group.*counter.field = events.count();
    if (counter.kind == EventKind::acquired || counter.kind == EventKind::timed_out) group.wait += events;
    if (counter.kind == EventKind::released || counter.kind == EventKind::lost) group.hold += events;
  }
  return group;
}

}  // namespace redislock::observe
