#include <algorithm>
#include <numeric>
#include <redislock/metrics.hpp>

#include "observe/counters.hpp"

namespace redislock {

std::uint64_t Histogram::count() const noexcept {
  return std::accumulate(buckets.begin(), buckets.end(), std::uint64_t{0});
}

Histogram& Histogram::operator+=(const Histogram& other) noexcept {
  std::transform(buckets.begin(), buckets.end(), other.buckets.begin(), buckets.begin(), std::plus{});
  sum += other.sum;
  return *this;
}

GroupMetrics& GroupMetrics::operator+=(const GroupMetrics& other) noexcept {
  for (const auto& counter : observe::group_counters) this->*counter.field += other.*counter.field;
  wait += other.wait;
  hold += other.hold;
  return *this;
}

GroupMetrics Metrics::total() const noexcept {
  GroupMetrics all;
  for (const auto& [label, group] : groups) all += group;
  return all;
}

Metrics& Metrics::operator+=(const Metrics& other) {
  for (const auto& [label, group] : other.groups) groups[label] += group;
  for (const auto& counter : observe::client_counters) this->*counter.field += other.*counter.field;
  dropped_events += other.dropped_events;
  return *this;
}

}  // namespace redislock
